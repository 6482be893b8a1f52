//! Whatever has been done to a worktree, the next turn gets a good one. What git cannot read is moved aside, whole.

use std::time::Duration;

use backon::Retryable;
use harness_proto::{Error, Result, backoff, file};
use tracing::warn;

use super::{Workspace, Worktree, git_folder::GitFolder, worktree::Note};
use crate::{
    git::{Source, Words},
    machine,
};

/// For steps in the user's repository, where their own git may take a lock or prune an object at any moment.
pub async fn persistently<T, F: Future<Output = Result<T>>>(steps: impl FnMut() -> F) -> Result<T> {
    steps.retry(backoff(Duration::from_secs(1)).with_max_times(2)).when(machine::may_pass).await
}

impl Workspace {
    /// For when the session has no process: removes what the last one left behind, or in the way.
    pub async fn tidy(&self) -> Result<()> {
        file::remove(&self.all.runner.home.temporary(self.folder())?).ok();
        let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?) else { return Ok(()) };
        let own = self.git_folder(project).await?;
        let _alone = self.all.lock(&project.path).await;
        match self.worktree.repair(&own).await {
            Err(error) if project.path.join(".git").exists() => {
                self.abandon(&self.worktree, &note, error).await
            }
            repaired => repaired,
        }
    }

    /// For when the session has no process, and git has failed in the worktree. Its files stay as they are.
    pub async fn mend(&self) -> Result<()> {
        let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?) else { return Ok(()) };
        let own = self.git_folder(project).await?;
        if own.git().ask([&Words("status --porcelain")]).await?.is_none() {
            self.report_saved(note.work, self.worktree.move_out(&own, vec![".git".to_owned()])?).await?;
        }
        self.tidy().await
    }

    pub(super) async fn vacate(&self, worktree: &Worktree, its_git: &GitFolder) -> Result<()> {
        let Some(note) = worktree.note()? else { return Ok(()) };
        self.all.runner.end_leftovers(&worktree.path()).await;
        match persistently(|| worktree.leave(its_git)).await {
            Ok(places) => self.report_saved(note.work, places).await,
            Err(error) => self.abandon(worktree, &note, error).await,
        }
    }

    /// If what is left in the worktree keeps `head` out, it begins again from nothing.
    pub(super) async fn check_out(
        &self,
        own: &GitFolder,
        source: &Source,
        head: &str,
        note: Note,
    ) -> Result<Option<String>> {
        let old = self.worktree.note()?;
        match (self.worktree.check_out(own, source, head, note.clone()).await, old) {
            (Err(error), Some(old)) => {
                self.abandon(&self.worktree, &old, error).await?;
                self.worktree.check_out(own, source, head, note).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn abandon(&self, worktree: &Worktree, note: &Note, error: Error) -> Result<()> {
        let is_full =
            machine::require_room([&*worktree.0, &*worktree.path()], machine::LEAST_FREE_BYTES).is_err();
        if is_full || machine::tells_of_full_disk(&error.message) {
            return Err(error);
        }
        warn!(%error, "a worktree is moved aside");
        self.report_saved(note.work, [worktree.abandon()?]).await
    }
}
