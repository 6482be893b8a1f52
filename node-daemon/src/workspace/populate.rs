//! What a worktree needs besides its commit: submodules, and copies of the user's untracked files.
//!
//! A submodule borrows from the one in the user's checkout. So nothing is downloaded, and what an agent commits there
//! can be checked and merged.

use std::{fs, path::Path};

use harness_proto::{Code, Result, file};
use serde_json::json;

use super::git_folder::{GitFolder, Start};
use crate::{
    git::{GitSettings, Source, Words, pathspecs},
    pattern::{self, Globs},
};

impl GitFolder {
    /// Those that the user's checkout has initialised, with their commits. The others stay empty, as they are there.
    pub async fn submodules(&self) -> Result<Vec<(Self, String)>> {
        if !self.worktree.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let entries = self.git().list([&Words("ls-files -z --stage")], &[]).await?;
        let links = entries.iter().filter_map(|entry| {
            let (commit, path) = entry.strip_prefix("160000 ")?.split_once(" 0\t")?;
            let (checkout, worktree) = (self.checkout.join(path), self.worktree.join(path));
            Some((Self { checkout, worktree, launcher: self.launcher.clone() }, commit.to_owned()))
        });
        let is_ours = |inner: &Self| {
            inner.checkout.join(".git").exists()
                && is_inside(&inner.checkout, &self.checkout)
                && is_inside(&inner.worktree, &self.worktree)
        };
        Ok(links.filter(|(inner, _)| is_ours(inner)).collect())
    }

    async fn add_submodules(&self, draft: &Path) -> Result<()> {
        for (inner, commit) in self.submodules().await? {
            if !inner.path().exists() {
                if inner.checkout().commit(&commit).await?.is_none() {
                    let fetch = Words("fetch --quiet --no-tags --no-write-fetch-head origin");
                    inner.checkout().run([&fetch, &commit]).await?;
                }
                inner.renew(draft, Start { head: &commit, ignored: &[], inherited: &[] }).await?;
                inner.git().run([&Words("reset --quiet --hard")]).await?;
            }
            Box::pin(inner.add_submodules(draft)).await?;
        }
        Ok(())
    }

    /// The submodules that have been put in, innermost first.
    pub async fn added_submodules(&self) -> Result<Vec<Self>> {
        let mut added: Vec<Self> = Vec::new();
        for (inner, _) in self.submodules().await?.into_iter().filter(|(inner, _)| inner.path().exists()) {
            added.extend(Box::pin(inner.added_submodules()).await?);
            added.push(inner);
        }
        Ok(added)
    }

    /// A file that was committed with CRLF before it was declared text differs from its commit the moment that it is
    /// checked out. Such files are taken as they are.
    pub async fn keep_line_ends(&self) -> Result<()> {
        let declared = Words("ls-files -z --eol -- :(attr:text) :(attr:eol=crlf) :(attr:eol=lf)");
        let entries = self.git().list([&declared], &[]).await?;
        let odd = entries.iter().filter(|entry| entry.starts_with("i/crlf") || entry.starts_with("i/mixed"));
        let odd =
            odd.filter_map(|entry| entry.split_once('\t')).filter(|(facts, _)| !facts.contains("text=auto"));
        let names: Vec<String> = odd.map(|(_, name)| name.to_owned()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let lines: String =
            names.iter().map(|name| format!("\n{} -text", json!(pattern::literal(name)))).collect();
        let path = self.path().join("info/attributes");
        fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + &lines + "\n")
            .map_err(file::at(&path))?;
        self.git().run_with([&Words("checkout-index --force --index --")], &names).await.map(drop)
    }

    /// `copies` are names in the user's checkout. A file that the worktree already has is left as it is.
    pub async fn populate(&self, draft: &Path, copies: &[String]) -> Result<()> {
        self.add_submodules(draft).await?;
        for name in copies {
            let (original, copy) = (self.checkout.join(name), self.worktree.join(name));
            if !original.is_file() || fs::symlink_metadata(&copy).is_ok() {
                continue;
            }
            if !is_inside(&copy, &self.worktree) {
                return Err(Code::InvalidArgument.because(
                    format!("a link in the commit would put the copy of {name} outside the worktree"),
                    "Remove the link, or stop copying that file.",
                ));
            }
            let copied = fs::create_dir_all(copy.parent().unwrap_or(&self.worktree))
                .and_then(|()| fs::copy(&original, &copy));
            copied.map_err(file::at(&original))?;
        }
        Ok(())
    }
}

impl Source {
    /// The untracked files of the user's checkout that the settings name. A wholly untracked folder, such as
    /// `node_modules`, is searched only by a glob that leads into it.
    pub async fn files_to_copy(&self) -> Result<Vec<String>> {
        let lines = self.settings.copied();
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let (git, globs) = (self.git(), Globs::new(lines)?);
        let untracked = git.list([&Words("ls-files -z --others --directory")], &[]).await?;
        let (mut folders, mut files): (Vec<String>, Vec<String>) =
            untracked.into_iter().partition(|entry| entry.ends_with('/'));
        let paths = lines.iter().map(|line| line.trim_start_matches("./").trim_start_matches('/'));
        let starts: Vec<&str> = paths.filter_map(|path| path.split(['*', '?', '[', '{']).next()).collect();
        let reaches_all = lines.iter().any(|line| line.starts_with('*') && line.contains('/'));
        folders.retain(|folder| {
            let leads_into = starts.iter().any(|start| start.starts_with(folder.as_str()));
            leads_into || reaches_all || globs.matches(&format!("{folder}-"))
        });
        if !folders.is_empty() {
            files.extend(
                git.list([&Words("ls-files -z --others --")], &pathspecs("literal", &folders)).await?,
            );
        }
        files.retain(|name| globs.matches(name) && !name.ends_with('/'));
        Ok(files)
    }

    /// The untracked files of a hooks folder that is inside the user's checkout, as husky's is.
    pub(super) async fn untracked_hooks(&self) -> Result<Vec<String>> {
        let settings = GitSettings::of(self.git()).await?;
        let is_inside =
            |folder: &&str| !folder.starts_with(['/', '~']) && !folder.contains("..") && !folder.is_empty();
        let Some(folder) = settings.get("core.hookspath").filter(is_inside) else { return Ok(Vec::new()) };
        self.git().list([&Words("ls-files -z --others --"), &format!(":(literal){folder}")], &[]).await
    }

    /// Lines, as in `.gitignore`, for the untracked files that belong in a worktree.
    pub(super) fn expected_files(&self, copies: &[String]) -> Vec<String> {
        copies
            .iter()
            .map(|name| pattern::literal(name))
            .chain(self.settings.caches().iter().cloned())
            .collect()
    }
}

/// Whether `path`, which need not exist, is still under `folder` once links are followed.
pub fn is_inside(path: &Path, folder: &Path) -> bool {
    let real = path.ancestors().find_map(|existing| existing.canonicalize().ok());
    real.zip(folder.canonicalize().ok()).is_some_and(|(real, folder)| real.starts_with(folder))
}
