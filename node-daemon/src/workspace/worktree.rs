//! One member's git worktree, and the note beside it that says which Work it is on.

use std::{fs, path::PathBuf};

use harness_proto::{Result, file, ids::WorkId};
use serde::{Deserialize, Serialize};

use super::git::Git;

const VERSION: u32 = 1;

/// Made from the member's folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Worktree(pub PathBuf);

/// It exists only once the worktree is whole. The branch that is checked out cannot stand in for it, because an
/// agent may be rebasing, or on a branch of its own.
#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    version: u32,
    pub work: Option<WorkId>,
    branch: String,
    /// False while the branch is being checked out.
    pub arrived: bool,
    /// While it is on no Work: the run for which it was last put on the base.
    pub parked_for: Option<String>,
}

impl Worktree {
    pub fn path(&self) -> PathBuf {
        self.0.join("worktree")
    }

    pub fn note(&self) -> Result<Option<Note>> {
        let note = file::read_toml(&self.0.join("worktree.toml"), VERSION)?;
        Ok(note.filter(|_| self.path().exists()))
    }

    fn write_note(&self, note: Note) -> Result<()> {
        file::write_toml(&self.0.join("worktree.toml"), &Note { version: VERSION, ..note })
    }

    /// Makes the worktree, in place of what a crash left of an earlier try. No agent has been in that.
    pub async fn create(&self, repository: Git<'_>, commit: &str) -> Result<()> {
        fs::remove_file(self.0.join("worktree.toml")).ok();
        fs::remove_dir_all(self.path()).ok();
        repository
            .run([&"worktree", &"add", &"--force", &"--force", &"--detach", &self.path(), &commit])
            .await?;
        self.write_note(Note::default())
    }

    /// Puts whatever leaving would lose under a ref, and returns the ref.
    pub async fn save(&self, note: &Note) -> Result<Option<String>> {
        let path = self.path();
        let git = Git(&path);
        let on_a_ref = !git.run([&"for-each-ref", &"--count=1", &"--contains=HEAD"]).await?.is_empty();
        if on_a_ref && git.dirty_files().await?.is_empty() {
            return Ok(None);
        }
        git.run([&"add", &"--all"]).await?;
        let tree = git.run([&"write-tree"]).await?;
        let (name, email) = ("user.name=Harness", "user.email=harness@harness.invalid");
        let message = "Files that were uncommitted when the worktree moved on";
        let commit = git
            .run([&"-c", &name, &"-c", &email, &"commit-tree", &"-p", &"HEAD", &"-m", &message, &tree])
            .await?;
        let saved = format!("{}/{commit:.12}", saved_refs(&note.branch));
        git.run([&"update-ref", &saved, &commit]).await?;
        Ok(Some(saved))
    }

    /// Lets go of the branch, and empties the worktree of all but ignored files. Call [`Self::save`] first.
    pub async fn leave(&self) -> Result<()> {
        let path = self.path();
        let git = Git(&path);
        git.ask([&"rebase", &"--quit"]).await?;
        git.run([&"checkout", &"--quiet", &"--force", &"--detach"]).await?;
        self.write_note(Note::default())
    }

    /// Checks out `commit`, on no branch. Call [`Self::leave`] first.
    pub async fn park(&self, commit: &str, run: &str) -> Result<()> {
        Git(&self.path()).run([&"checkout", &"--quiet", &"--detach", &commit]).await?;
        self.write_note(Note { parked_for: Some(run.to_owned()), ..Note::default() })
    }

    /// Checks out the Work's branch, which starts at `start` if it is new.
    pub async fn enter(&self, work: WorkId, branch: &str, start: Option<String>) -> Result<()> {
        let path = self.path();
        let note = |arrived| Note {
            version: VERSION,
            work: Some(work),
            branch: branch.to_owned(),
            arrived,
            parked_for: None,
        };
        self.write_note(note(false))?;
        if let Some(start) = start {
            Git(&path).run([&"branch", &"--no-track", &"--", &branch, &start]).await?;
        }
        Git(&path).run([&"checkout", &"--quiet", &branch, &"--"]).await?;
        self.write_note(note(true))
    }

    /// A git that was killed leaves its lock behind. Call this only when nothing can be running in the worktree.
    pub async fn break_stale_lock(&self) -> Result<()> {
        let lock = Git(&self.path())
            .run([&"rev-parse", &"--path-format=absolute", &"--git-path", &"index.lock"])
            .await?;
        fs::remove_file(lock).ok();
        Ok(())
    }
}

/// Where the files saved from `branch` are kept.
pub fn saved_refs(branch: &str) -> String {
    format!("refs/harness/saved/{}", branch.strip_prefix("harness/").unwrap_or("no-work"))
}
