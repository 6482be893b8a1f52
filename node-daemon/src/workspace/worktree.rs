//! One git worktree, a member's or for checks, and the note beside it that says which Work it is on.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file, ids::WorkId};
use serde::{Deserialize, Serialize};

use super::{furnishing, git::Git, project::Source};

const VERSION: u32 = 1;

/// Made from the folder that holds it and its note.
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
    /// Whether the project's set-up has run since then.
    #[serde(default)]
    pub set_up: bool,
    /// While it is on no Work: the run for which it was last parked, and the commit.
    pub parked_for: Option<String>,
    pub parked_at: Option<String>,
    /// Patterns for the untracked files that Harness put there, or keeps as caches.
    #[serde(default)]
    pub expected: Vec<String>,
}

impl Worktree {
    pub fn path(&self) -> PathBuf {
        self.0.join("worktree")
    }

    pub fn note(&self) -> Result<Option<Note>> {
        let note = file::read_toml(&self.0.join("worktree.toml"), VERSION)?;
        Ok(note.filter(|_| self.path().join(".git").exists()))
    }

    /// It may have moved on to other Work meanwhile.
    pub fn note_set_up(&self, work: WorkId) -> Result<()> {
        let note = self.note()?.filter(|note| note.work == Some(work));
        note.map_or(Ok(()), |note| self.write_note(Note { set_up: true, ..note }))
    }

    fn write_note(&self, note: Note) -> Result<()> {
        file::write_toml(&self.0.join("worktree.toml"), &Note { version: VERSION, ..note })
    }

    /// Makes the worktree, in place of what a crash left of an earlier try. No agent has been in that.
    pub async fn create(&self, repository: Git<'_>, commit: &str) -> Result<()> {
        fs::remove_file(self.0.join("worktree.toml")).ok();
        fs::remove_dir_all(self.path()).ok();
        fs::create_dir_all(&self.0).map_err(file::at(&self.0))?;
        repository
            .run([&"worktree", &"add", &"--force", &"--force", &"--detach", &self.path(), &commit])
            .await?;
        self.write_note(Note::default())
    }

    /// Puts whatever leaving would lose under refs, and says where. Its submodules are taken out.
    pub async fn save(&self, repository: Git<'_>, note: &Note) -> Result<Vec<String>> {
        let (path, mut places) = (self.path(), Vec::new());
        for (source, submodule) in furnishing::added_submodules(repository.0, &path).await? {
            let saved = save(&submodule, note).await?;
            places.extend(saved.map(|git_ref| format!("{git_ref} of {}", source.display())));
            furnishing::remove_submodule(&source, &submodule).await?;
        }
        places.extend(save(&path, note).await?);
        Ok(places)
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
    pub async fn park(&self, source: &Source, commit: &str, run: &str) -> Result<()> {
        Git(&self.path()).run([&"checkout", &"--quiet", &"--detach", &commit]).await?;
        source.furnish(&self.path()).await?;
        let (parked_for, parked_at) = (Some(run.to_owned()), Some(commit.to_owned()));
        self.write_note(Note { parked_for, parked_at, expected: source.expected_files(), ..Note::default() })
    }

    /// Checks out the Work's branch, which starts at `start` if it is new.
    pub async fn enter(
        &self,
        source: &Source,
        work: WorkId,
        branch: &str,
        start: Option<String>,
    ) -> Result<()> {
        let path = self.path();
        let note = |arrived| Note {
            work: Some(work),
            branch: branch.to_owned(),
            arrived,
            expected: source.expected_files(),
            ..Note::default()
        };
        self.write_note(note(false))?;
        if let Some(start) = start {
            Git(&path).run([&"branch", &"--no-track", &"--", &branch, &start]).await?;
        }
        Git(&path).run([&"checkout", &"--quiet", &branch, &"--"]).await?;
        source.furnish(&path).await?;
        self.write_note(note(true))
    }

    /// Makes it hold `commit`, the copied files and the caches, and nothing else. For checks only: nothing is saved.
    pub async fn reset(&self, source: &Source, commit: &str) -> Result<()> {
        let path = self.path();
        let reused = async {
            self.break_stale_lock().await?;
            self.drop_submodules(source.git()).await?;
            Git(&path).run([&"checkout", &"--quiet", &"--force", &"--detach", &commit]).await?;
            let kept: Vec<String> =
                source.settings.caches().iter().map(|cache| format!("--exclude={cache}")).collect();
            Git(&path).run_with([&"clean", &"--quiet", &"-ffdx"], &kept).await
        };
        if self.note()?.is_none() || reused.await.is_err() {
            self.create(source.git(), commit).await?;
        }
        source.furnish(&path).await
    }

    /// For checks only: nothing is saved.
    pub async fn discard(&self, repository: Git<'_>) -> Result<()> {
        if self.note()?.is_some() {
            self.drop_submodules(repository).await?;
            repository.run([&"worktree", &"remove", &"--force", &"--force", &self.path()]).await?;
        }
        fs::remove_dir_all(&self.0).map_err(file::at(&self.0))
    }

    async fn drop_submodules(&self, repository: Git<'_>) -> Result<()> {
        for (source, submodule) in furnishing::added_submodules(repository.0, &self.path()).await? {
            furnishing::remove_submodule(&source, &submodule).await?;
        }
        Ok(())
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

async fn save(path: &Path, note: &Note) -> Result<Option<String>> {
    let git = Git(path);
    let on_a_ref = !git.run([&"for-each-ref", &"--count=1", &"--contains=HEAD"]).await?.is_empty();
    if on_a_ref && git.dirty_files(&note.expected).await?.is_empty() {
        return Ok(None);
    }
    git.run([&"add", &"--all"]).await?;
    let tree = git.run([&"write-tree"]).await?;
    let commit =
        git.commit_tree(&tree, &["HEAD"], "Files that were uncommitted when the worktree moved on").await?;
    set_aside(git, &note.branch, &commit).await.map(Some)
}

/// Keeps a commit that `branch` does not, and returns the ref that it is under.
pub async fn set_aside(git: Git<'_>, branch: &str, commit: &str) -> Result<String> {
    let saved = format!("{}/{commit:.12}", saved_refs(branch));
    git.persist([&"update-ref", &saved, &commit]).await.map(|_| saved)
}

/// Where the files saved from `branch` are kept.
pub fn saved_refs(branch: &str) -> String {
    format!("refs/harness/saved/{}", branch.strip_prefix("harness/").unwrap_or("no-work"))
}
