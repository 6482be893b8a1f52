//! One worktree, a member's or for checks, and the note beside it that says which Work it is on.

use std::{fs, path::PathBuf};

use harness_proto::{Result, file, ids::WorkId};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::git_folder::{GitFolder, Start};
use crate::{
    config::{Ceiling, Project},
    git::{Source, Words},
    runner::{CacheUser, CommandRunner},
};

/// In the first, the worktree was linked to the user's repository.
pub const VERSION: u32 = 2;

/// Made from the folder that holds it and its note.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Worktree(pub PathBuf);

/// It exists only once the worktree is whole. The branch that is checked out cannot stand in for it, because an
/// agent may be rebasing, or on a branch of its own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub version: u32,
    pub work: Option<WorkId>,
    pub branch: String,
    /// The commit that the user's repository was last given for that branch.
    pub published: Option<String>,
    /// The saved commit whose files were put back with that branch.
    pub restored: Option<String>,
    /// False while the branch is being checked out.
    pub arrived: bool,
    /// Whether the project's set-up has run since then.
    #[serde(default)]
    pub set_up: bool,
    /// While it is on no Work: the run for which it was last parked, and the commit.
    pub parked_for: Option<String>,
    pub parked_at: Option<String>,
    /// Patterns for the untracked files that Harness put there, or keeps as caches.
    #[serde(default)]
    pub expected: Vec<String>,
    /// Whether its member is in a sandbox.
    #[serde(default)]
    pub confined: bool,
}

impl Worktree {
    pub fn path(&self) -> PathBuf {
        self.0.join("worktree")
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.0.join("git-draft")
    }

    /// It comes with the environment and the sandbox for the daemon's git, a set-up or a check. Those write the
    /// worktree, also for a `read_only` member.
    pub async fn git_folder(
        &self,
        runner: &CommandRunner,
        project: &Project,
        ceiling: Ceiling,
        users: CacheUser,
    ) -> Result<GitFolder> {
        let ceiling = ceiling.max(Ceiling::WorkspaceWrite);
        let site = runner.site(&self.0, &self.path(), Some(project), ceiling, users)?;
        let launcher = site.launcher(runner.program.clone()).await?;
        Ok(GitFolder { checkout: project.path.clone(), worktree: self.path(), launcher })
    }

    pub fn note(&self) -> Result<Option<Note>> {
        Ok(self.last_note()?.filter(|_| self.path().exists()))
    }

    /// The same, even if the worktree has been deleted since.
    pub(super) fn last_note(&self) -> Result<Option<Note>> {
        file::read_toml(&self.0.join("worktree.toml"), VERSION)
    }

    /// It may have moved on to other Work meanwhile.
    pub fn note_set_up(&self, work: WorkId) -> Result<()> {
        let note = self.note()?.filter(|note| note.work == Some(work));
        note.map_or(Ok(()), |note| self.write_note(Note { set_up: true, ..note }))
    }

    pub(super) fn write_note(&self, note: Note) -> Result<()> {
        file::write_toml(&self.0.join("worktree.toml"), &Note { version: VERSION, ..note })
    }

    /// Gives it a new git folder and the files of `head`, so that nothing of its last Work is left but ignored files.
    /// Returns where it has put those that `head` no longer ignores. Call [`Self::leave`] first.
    pub async fn check_out(
        &self,
        own: &GitFolder,
        source: &Source,
        head: &str,
        note: Note,
    ) -> Result<Option<String>> {
        let copies = tokio::try_join!(source.files_to_copy(), source.untracked_hooks())?;
        let copies = [copies.0, copies.1].concat();
        let note = Note { expected: source.expected_files(&copies), confined: own.is_confined(), ..note };
        if self.note()?.is_none() {
            // No agent has been in what a crash left of an earlier try.
            file::remove(&self.path()).map_err(file::at(&self.path()))?;
        } else {
            self.write_note(Note { confined: note.confined, ..Note::default() })?;
        }
        let start = Start { head, ignored: &note.expected, inherited: &[own.path().join("index")] };
        own.renew(&self.draft(), start).await?;
        if own.git().ask([&Words("reset --quiet --hard")]).await?.is_none() {
            file::remove(&own.path().join("index")).map_err(file::at(&own.path()))?;
            own.git().run([&Words("reset --quiet --hard")]).await?;
        }
        own.keep_line_ends().await?;
        let moved = self.move_untracked_out(own).await?;
        own.populate(&self.draft(), &copies).await?;
        self.write_note(note).map(|()| moved)
    }

    /// Makes it hold `commit`, the copied files and the caches, and nothing else. For checks only: nothing is saved.
    pub async fn reset(&self, own: &GitFolder, source: &Source, commit: &str) -> Result<()> {
        let (copies, git) = (source.files_to_copy().await?, own.git());
        // The last check could have marked files in the index as not to be looked at, so one from before it is used.
        let index = self.0.join("index");
        let fill = async || {
            let (ignored, inherited) = (&source.expected_files(&copies), std::slice::from_ref(&index));
            own.renew(&self.draft(), Start { head: commit, ignored, inherited }).await?;
            git.run([&Words("reset --quiet --hard")]).await?;
            let kept: Vec<String> =
                source.settings.caches().iter().map(|cache| format!("--exclude={cache}")).collect();
            git.run_with([&Words("clean --quiet -ffdx")], &kept).await?;
            for inner in own.added_submodules().await? {
                file::remove(&inner.worktree).map_err(file::at(&inner.worktree))?;
            }
            fs::copy(own.path().join("index"), &index).map_err(file::at(&index))?;
            own.populate(&self.draft(), &copies).await
        };
        if !index.exists() || fill().await.is_err() {
            self.forget_links(own.checkout()).await?;
            file::remove(&self.0)
                .and_then(|()| fs::create_dir_all(self.path()))
                .map_err(file::at(&self.0))?;
            fill().await?;
        }
        Ok(())
    }

    /// For when nothing can be running in it: gives it a git folder if it has lost its own, and removes the locks
    /// that a killed git leaves behind.
    pub async fn repair(&self, own: &GitFolder) -> Result<()> {
        self.unlink(own).await?;
        let Some(note) = self.note()? else { return Ok(()) };
        let is_folder = fs::symlink_metadata(own.path()).is_ok_and(|found| found.is_dir());
        if !is_folder || !own.path().join("HEAD").exists() {
            let name = format!("refs/heads/{}", note.branch);
            if let Some(tip) = &note.published {
                // Only if the user has deleted it.
                own.checkout().ask([&"update-ref", &name, &tip, &""]).await?;
            }
            let on_branch = note.work.map(|_| format!("ref: {name}"));
            let head = match on_branch.or(note.parked_at.clone()) {
                Some(head) => head,
                None => own.checkout().run([&"rev-parse", &"HEAD"]).await?,
            };
            own.renew(&self.draft(), Start { head: &head, ignored: &note.expected, inherited: &[] }).await?;
            own.git().run([&"reset", &"--quiet"]).await?;
        }
        let confined = own.is_confined();
        if note.confined != confined {
            own.renew_settings(&self.draft()).await?;
            self.write_note(Note { confined, ..note })?;
        }
        let entries =
            WalkDir::new(own.path()).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        for lock in entries.flatten().filter(|entry| entry.path().extension() == Some("lock".as_ref())) {
            fs::remove_file(lock.path()).ok();
        }
        Ok(())
    }
}
