//! Gives a git folder of its own to a worktree whose note is of version 1, and which is linked to the user's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file};
use walkdir::WalkDir;

use super::{
    Worktree,
    git_folder::{GitFolder, Start},
    worktree::{Note, VERSION},
};
use crate::git::{Git, Words};

/// What ties a linked worktree's state to the repository.
const LINK_FILES: [&str; 6] = ["commondir", "gitdir", "locked", "config.worktree", "info", "refs"];

impl Worktree {
    /// For a worktree of checks that is about to be removed: takes it off the lists in the user's repository.
    pub async fn forget_links(&self, repository: Git<'_>) -> Result<()> {
        if self.note()?.is_none_or(|note| note.version == VERSION) {
            return Ok(());
        }
        let shared = repository.common_folder().await?;
        let links = WalkDir::new(self.path()).into_iter().flatten().filter(|it| it.file_name() == ".git");
        let states = links.filter_map(|link| linked_state(link.path(), &shared));
        Vec::from_iter(states).iter().try_for_each(|state| fs::remove_dir_all(state).map_err(file::at(state)))
    }

    /// Its files, index and HEAD stay as they are, and so does a merge or a rebase that is under way.
    pub(super) async fn unlink(&self, own: &GitFolder) -> Result<()> {
        let Some(note) = self.note()?.filter(|note| note.version < VERSION) else { return Ok(()) };
        unlink(own, &self.draft(), &note.expected).await?;
        let published = own.checkout().commit(&format!("refs/heads/{}", note.branch)).await?;
        self.write_note(Note { published, confined: own.is_confined(), ..note })
    }
}

async fn unlink(own: &GitFolder, draft: &Path, ignored: &[String]) -> Result<()> {
    let shared = own.checkout().common_folder().await?;
    if let Some(state) = linked_state(&own.path(), &shared) {
        if state.join("info/sparse-checkout").exists() {
            Git::at(&own.worktree).run([&"sparse-checkout", &"disable"]).await?;
        }
        // Copies are moved in, so that after a crash this can be done again.
        let (copies, mut inherited) = (draft.with_extension("linked"), Vec::<PathBuf>::new());
        for entry in WalkDir::new(&state).into_iter().flatten() {
            let copy = copies.join(entry.path().strip_prefix(&state).unwrap_or(entry.path()));
            let made = if entry.file_type().is_dir() {
                fs::create_dir_all(&copy)
            } else {
                fs::copy(entry.path(), &copy).map(drop)
            };
            made.map_err(file::at(&copy))?;
            let is_own = entry.depth() == 1 && !LINK_FILES.iter().any(|name| entry.file_name() == *name);
            inherited.extend(is_own.then_some(copy));
        }
        let linked = Git::at(&own.worktree);
        let head = match linked.ask([&Words("symbolic-ref --quiet HEAD")]).await? {
            Some(branch) => format!("ref: {branch}"),
            None => linked.run([&"rev-parse", &"HEAD"]).await?,
        };
        inherited.retain(|path| !path.ends_with("HEAD") && !path.ends_with("reftable"));
        own.renew(draft, Start { head: &head, ignored, inherited: &inherited }).await?;
        fs::remove_dir_all(&state).and_then(|()| fs::remove_dir_all(copies)).map_err(file::at(&state))?;
    }
    if own.path().is_dir() {
        for (inner, _) in own.submodules().await? {
            Box::pin(unlink(&inner, draft, &[])).await?;
        }
    }
    Ok(())
}

/// The folder in `shared` that a linked worktree's `.git` file names, if that names it in turn.
fn linked_state(link: &Path, shared: &Path) -> Option<PathBuf> {
    let named = link.with_file_name(fs::read_to_string(link).ok()?.trim_end().strip_prefix("gitdir: ")?);
    let state = named.canonicalize().ok().filter(|state| state.starts_with(shared))?;
    let back = state.join(fs::read_to_string(state.join("gitdir")).ok()?.trim_end());
    (back.canonicalize().ok()? == link.canonicalize().ok()?).then_some(state)
}
