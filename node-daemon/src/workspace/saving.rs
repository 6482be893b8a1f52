//! What leaves a worktree for the user's repository: its Work's branch, and all that moving on would lose.

use std::{fs, path::PathBuf};

use harness_proto::{Error, Result, file, text::megabytes};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::{Worktree, git_folder::GitFolder, populate::is_inside, worktree::Note};
use crate::git::{Words, pathspecs, refs::set_aside};

/// Of one untracked file or folder that Harness itself puts into git.
const MOST_BYTES: u64 = 20_000_000;

impl Worktree {
    /// Moves the Work's branch in the user's repository to where it is here. Returns the ref of any commits that are
    /// left off it: the user's own, or these while the user has it checked out.
    pub async fn publish(&self, own: &GitFolder) -> Result<Option<String>> {
        let Some(note) = self.note()?.filter(|note| note.work.is_some() && note.arrived) else {
            return Ok(None);
        };
        let (checkout, name) = (own.checkout(), format!("refs/heads/{}", note.branch));
        let Some(tip) = own.git().commit(&name).await?.filter(|tip| note.published.as_ref() != Some(tip))
        else {
            return Ok(None);
        };
        own.export(&tip).await?;
        let saved = if checkout.checked_out_in(&name).await?.is_some() {
            Some(set_aside(checkout, &note.branch, &tip).await?)
        } else {
            let saved = match checkout.commit(&name).await?.filter(|old| note.published.as_ref() != Some(old))
            {
                Some(theirs) if !checkout.contains(&tip, &theirs).await? => {
                    Some(set_aside(checkout, &note.branch, &theirs).await?)
                }
                _ => None,
            };
            checkout
                .run_retrying([&"update-ref", &"-m", &"harness: follow its worktree", &name, &tip])
                .await?;
            saved
        };
        self.write_note(Note { published: Some(tip), ..note }).map(|()| saved)
    }

    /// Lets go of the branch, and empties the worktree of all but ignored files. Returns where it has put whatever
    /// that would have lost: refs, and a folder for other repositories.
    pub async fn leave(&self, own: &GitFolder) -> Result<Vec<String>> {
        let (note, path) = (self.note()?.unwrap_or_default(), self.path());
        spawn_blocking(move || file::open_up(&path)).await.map_err(Error::internal)?;
        let mut places: Vec<String> = self.publish(own).await?.into_iter().collect();
        let (large, sizes): (Vec<String>, Vec<u64>) = too_large(own).await?.into_iter().unzip();
        let size = megabytes(sizes.iter().sum());
        places.extend(self.move_out(own, large)?.map(|folder| format!("{folder} ({size})")));
        let submodules = own.added_submodules().await?;
        for inner in &submodules {
            let (saved, _) = save(inner, &note).await?;
            places.extend(saved.iter().map(|git_ref| format!("{git_ref} of {}", inner.checkout.display())));
        }
        let (saved, uncommitted) = save(own, &note).await?;
        places.extend(saved);
        note.work.zip(uncommitted).map_or(Ok(()), |(work, commit)| self.note_uncommitted(work, &commit))?;
        for inner in submodules {
            places.extend(self.move_repositories_out(&inner).await?);
            file::remove(&inner.worktree)
                .and_then(|()| fs::create_dir(&inner.worktree))
                .map_err(file::at(&inner.worktree))?;
        }
        own.git().run([&Words("reset --quiet --hard")]).await?;
        places.extend(self.move_repositories_out(own).await?);
        self.write_note(Note { confined: note.confined, ..Note::default() }).map(|()| places)
    }

    async fn move_repositories_out(&self, own: &GitFolder) -> Result<Option<String>> {
        self.move_out(own, repositories_in(own).await?)
    }

    /// Those that are neither tracked nor ignored.
    pub(super) async fn move_untracked_out(&self, own: &GitFolder) -> Result<Option<String>> {
        self.move_out(own, own.git().untracked(&[]).await?)
    }

    /// For when git can do nothing with it: moves all of it out of the way, and returns where to.
    pub(super) fn abandon(&self) -> Result<String> {
        let folder = self.new_saved_folder();
        let parent = folder.parent().map_or(Ok(()), fs::create_dir_all);
        parent.and_then(|()| fs::rename(self.path(), &folder)).map_err(file::at(&self.path()))?;
        Ok(folder.display().to_string())
    }

    fn new_saved_folder(&self) -> PathBuf {
        self.0.join("saved").join(Uuid::now_v7().to_string())
    }

    pub(super) fn move_out(&self, own: &GitFolder, names: Vec<String>) -> Result<Option<String>> {
        let folder = self.new_saved_folder();
        for name in names.iter().map(|name| name.trim_end_matches('/')) {
            let (from, to) = (own.worktree.join(name), folder.join(name));
            if from.parent().is_some_and(|parent| is_inside(parent, &own.worktree)) {
                fs::create_dir_all(to.parent().unwrap_or(&folder))
                    .and_then(|()| fs::rename(&from, to))
                    .map_err(file::at(&from))?;
            }
        }
        Ok(folder.exists().then(|| folder.display().to_string()))
    }
}

/// The untracked files and folders that nobody would want in a repository for good, with their sizes.
pub(super) async fn too_large(own: &GitFolder) -> Result<Vec<(String, u64)>> {
    let names = own.git().list([&Words("ls-files -z --others --exclude-standard")], &[]).await?;
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let size_of =
        |name: &String| fs::symlink_metadata(own.worktree.join(name)).map_or(0, |found| found.len());
    let (mut large, small): (Vec<(String, u64)>, Vec<_>) = names
        .into_iter()
        .map(|name| (size_of(&name), name))
        .map(|(size, name)| (name, size))
        .partition(|it| it.1 > MOST_BYTES);
    if small.iter().map(|(_, size)| size).sum::<u64>() > MOST_BYTES {
        for folder in own.git().untracked(&[]).await?.into_iter().filter(|name| name.ends_with('/')) {
            let size: u64 =
                small.iter().filter(|(name, _)| name.starts_with(&folder)).map(|(_, size)| size).sum();
            large.extend((size > MOST_BYTES).then_some((folder, size)));
        }
    }
    Ok(large)
}

/// The untracked ones, of which git would save no more than a commit's id.
pub(super) async fn repositories_in(own: &GitFolder) -> Result<Vec<String>> {
    let mut names = own.git().list([&Words("ls-files -z --others --exclude-standard")], &[]).await?;
    names.retain(|name| name.ends_with('/'));
    Ok(names)
}

/// Returns the refs, and among their commits the one that has the uncommitted files.
async fn save(own: &GitFolder, note: &Note) -> Result<(Vec<String>, Option<String>)> {
    let (git, checkout, repositories) = (own.git(), own.checkout(), repositories_in(own).await?);
    let mut commits = own.only_here().await?;
    let (head, mut uncommitted) = (git.commit("HEAD").await?, None);
    if git.dirty_files(&note.expected).await?.iter().any(|name| !repositories.contains(name)) {
        git.run_with([&Words("add --all -- .")], &pathspecs("exclude,literal", &repositories)).await?;
        let (tree, parents) = (git.run([&"write-tree"]).await?, Vec::from_iter(head.as_deref()));
        commits.retain(|tip| Some(tip) != head.as_ref());
        let message = "Files that were uncommitted when the worktree moved on";
        commits.push(uncommitted.insert(git.commit_tree(&tree, &parents, message).await?).clone());
    } else if let Some(head) = head.filter(|head| !commits.contains(head))
        && checkout.commit(&head).await?.is_none()
    {
        commits.push(head);
    }
    let mut refs: Vec<String> = Vec::new();
    for commit in commits {
        own.export(&commit).await?;
        refs.push(set_aside(checkout, &note.branch, &commit).await?);
    }
    Ok((refs, uncommitted))
}
