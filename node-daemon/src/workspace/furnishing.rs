//! What a worktree needs besides its commit: submodules, and copies of the user's untracked files.
//!
//! A submodule is a worktree of the one in the user's checkout. So nothing is downloaded, the repository's
//! configuration stays as it is, and what an agent commits there can be checked and merged.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Code, Result, file};

use super::{
    git::{Git, pathspecs},
    project::Source,
};

struct Submodule {
    /// In the user's checkout.
    source: PathBuf,
    path: PathBuf,
    commit: String,
}

/// Those that the user's checkout has initialised. The others stay empty, as they are there.
async fn submodules(source: &Path, worktree: &Path) -> Result<Vec<Submodule>> {
    if !worktree.join(".gitmodules").exists() {
        return Ok(Vec::new());
    }
    let entries = Git(worktree).list([&"ls-files", &"-z", &"--stage"], &[]).await?;
    let links = entries.iter().filter_map(|entry| {
        let (commit, path) = entry.strip_prefix("160000 ")?.split_once(" 0\t")?;
        Some(Submodule { source: source.join(path), path: worktree.join(path), commit: commit.to_owned() })
    });
    Ok(links.filter(|link| link.source.join(".git").exists() && is_inside(&link.path, worktree)).collect())
}

pub async fn add_submodules(source: &Path, worktree: &Path) -> Result<()> {
    for Submodule { source, path, commit } in submodules(source, worktree).await? {
        let git = Git(&source);
        if !path.join(".git").exists() {
            if git.commit(&commit).await?.is_none() {
                git.run([&"fetch", &"--quiet", &"--no-tags", &"--no-write-fetch-head", &"origin", &commit])
                    .await?;
            }
            git.run([&"worktree", &"add", &"--force", &"--force", &"--detach", &path, &commit]).await?;
        }
        Box::pin(add_submodules(&source, &path)).await?;
    }
    Ok(())
}

/// The submodules that [`add_submodules`] has put in, innermost first, each after its source. A repository that an
/// agent has put in the place of one is not among them, because its configuration could run anything.
pub async fn added_submodules(source: &Path, worktree: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut added: Vec<(PathBuf, PathBuf)> = Vec::new();
    let home = async |folder: &Path| {
        Git(folder).ask([&"rev-parse", &"--path-format=absolute", &"--git-common-dir"]).await
    };
    for Submodule { source, path, .. } in submodules(source, worktree).await? {
        if path.join(".git").is_file() && home(&path).await? == home(&source).await? {
            added.extend(Box::pin(added_submodules(&source, &path)).await?);
            added.push((source, path));
        }
    }
    Ok(added)
}

/// Leaves an empty folder, as for a submodule that is not initialised. Whatever was in it is lost.
pub async fn remove_submodule(source: &Path, path: &Path) -> Result<()> {
    Git(source).run([&"worktree", &"remove", &"--force", &"--force", &path]).await?;
    fs::create_dir_all(path).map_err(file::at(path))
}

impl Source {
    /// The untracked files of the user's checkout that the settings name.
    pub async fn files_to_copy(&self) -> Result<Vec<String>> {
        match self.settings.copied() {
            [] => Ok(Vec::new()),
            globs => {
                self.git().list([&"ls-files", &"-z", &"--others", &"--"], &pathspecs("glob", globs)).await
            }
        }
    }

    /// Patterns, as in `.gitignore`, for the untracked files that belong in a worktree.
    pub(super) fn expected_files(&self) -> Vec<String> {
        let copied = self.settings.copied().iter().map(|glob| format!("/{}", glob.trim_start_matches("./")));
        copied.chain(self.settings.caches().iter().cloned()).collect()
    }

    /// A file that the worktree already has is left as it is.
    pub(super) async fn furnish(&self, worktree: &Path) -> Result<()> {
        add_submodules(&self.project.path, worktree).await?;
        for name in self.files_to_copy().await? {
            let (original, copy) = (self.project.path.join(&name), worktree.join(&name));
            if !original.is_file() || fs::symlink_metadata(&copy).is_ok() {
                continue;
            }
            if !is_inside(&copy, worktree) {
                return Err(Code::InvalidArgument.because(
                    format!("a link in the commit would put the copy of {name} outside the worktree"),
                    "Remove the link, or stop copying that file.",
                ));
            }
            let copied = fs::create_dir_all(copy.parent().unwrap_or(worktree))
                .and_then(|()| fs::copy(&original, &copy));
            copied.map_err(file::at(&original))?;
        }
        Ok(())
    }
}

/// Whether `path`, which need not exist, is still under `folder` once links are followed.
fn is_inside(path: &Path, folder: &Path) -> bool {
    let real = path.ancestors().find_map(|existing| existing.canonicalize().ok());
    real.zip(folder.canonicalize().ok()).is_some_and(|(real, folder)| real.starts_with(folder))
}
