//! Frees the worktrees of a Team's members, between runs. Each is made again when it is next needed.

use std::{fs, path::Path};

use harness_proto::{Error, Result, file, v1};
use tokio::task::spawn_blocking;

use super::{Workspaces, Worktree, worktree::Note, worktrees_in};
use crate::{config::Project, machine};

impl Workspaces {
    /// `is_kept` says whether the Work with some branch is still wanted.
    pub async fn clear(
        &self,
        project: &Project,
        team_folder: &Path,
        request: &v1::ClearWorksRequest,
        is_kept: impl Fn(&str) -> bool,
    ) -> Result<v1::ClearWorksResponse> {
        let mut cleared = v1::ClearWorksResponse::default();
        for (worktree, note) in worktrees_in(team_folder) {
            if (note.work.is_some() && is_kept(&note.branch)) || self.if_vacant(&worktree, || ()).is_none() {
                continue;
            }
            if !request.force
                && !self.has_nothing_of_its_own(project, &worktree, &note).await.unwrap_or(false)
            {
                cleared.keep(worktree.path().display().to_string());
                continue;
            }
            let (bytes, doomed) = (machine::size(worktree.path()).await?, worktree.0.join("cleared"));
            if !request.dry_run {
                remove(&doomed).await?;
                self.runner.end_leftovers(&worktree.path()).await;
                let Some(moved) = self.if_vacant(&worktree, || fs::rename(worktree.path(), &doomed)) else {
                    continue;
                };
                moved.map_err(file::at(&doomed))?;
                remove(&doomed).await?;
            }
            (cleared.worktrees, cleared.bytes) = (cleared.worktrees + 1, cleared.bytes + bytes);
        }
        Ok(cleared)
    }

    /// Frees the folders of files that were too large or too broken for git, which are always the only copy.
    pub async fn clear_saved(
        &self,
        team_folder: &Path,
        remove_them: bool,
        dry_run: bool,
    ) -> Result<v1::ClearWorksResponse> {
        let mut cleared = v1::ClearWorksResponse::default();
        for saved in file::entries(team_folder).flat_map(|member| file::entries(&member.path().join("saved")))
        {
            if !remove_them {
                cleared.keep(saved.path().display().to_string());
                continue;
            }
            cleared.bytes += machine::size(saved.path()).await?;
            if !dry_run {
                remove(&saved.path()).await?;
            }
        }
        Ok(cleared)
    }

    /// Whether the project's repository has all of it, but for ignored files.
    async fn has_nothing_of_its_own(
        &self,
        project: &Project,
        worktree: &Worktree,
        note: &Note,
    ) -> Result<bool> {
        let own = self.git_folder_of(project, worktree, note).await?;
        let head = own.git().commit("HEAD").await?;
        let mut is_clean =
            own.git().dirty_files(&note.expected).await?.is_empty() && own.only_here().await?.is_empty();
        for inner in own.added_submodules().await? {
            is_clean &= inner.git().dirty_files(&[]).await?.is_empty() && inner.only_here().await?.is_empty();
        }
        Ok(is_clean && own.checkout().commit(&head.unwrap_or_default()).await?.is_some())
    }
}

async fn remove(path: &Path) -> Result<()> {
    let path = path.to_owned();
    spawn_blocking(move || file::remove(&path).map_err(file::at(&path))).await.map_err(Error::internal)?
}
