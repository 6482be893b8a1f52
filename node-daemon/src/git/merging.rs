//! Makes commits and merges, with no worktree.

use std::{ffi::OsString, fs};

use harness_proto::{Error, Result, file};

use super::{Git, Words, command::printed};

const AS_HARNESS: Words = Words("-c user.name=Harness -c user.email=harness@harness.invalid commit-tree");

impl Git<'_> {
    /// A commit of Harness's own, on no branch. It is on disk before anybody is told of it.
    pub async fn commit_tree(self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        self.run_with([&AS_HARNESS, &"-m", &message, &tree], &flags(parents)).await
    }

    /// The same, for one that is to stay in the user's history. If they sign their commits it is signed, in their name.
    pub async fn commit_for_user(self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        match self.signs_commits().await? {
            true => self.commit_as_user(tree, parents, message).await,
            false => self.commit_tree(tree, parents, message).await,
        }
    }

    /// One that is the user's own, as `git commit` would make it; or Harness's, if git does not know who they are.
    pub async fn commit_as_user(self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        match self.signs_commits().await? {
            true => self.run_with([&Words("commit-tree -S -m"), &message, &tree], &flags(parents)).await,
            false if self.ask([&Words("var GIT_COMMITTER_IDENT")]).await?.is_none() => {
                self.commit_tree(tree, parents, message).await
            }
            false => self.run_with([&Words("commit-tree -m"), &message, &tree], &flags(parents)).await,
        }
    }

    /// Makes to the files of `onto` the change that leads from `from` to `to`. It returns what [`Self::merge`] does.
    pub async fn apply(self, from: &str, to: &str, onto: &str) -> Result<(String, Option<Vec<String>>)> {
        let (before, after, start) = tokio::try_join!(self.tree(from), self.tree(to), self.tree(onto))?;
        if before == start {
            return Ok((after, None));
        }
        let (parents, message) = ([from], "Stand in for one side of a change");
        let (ours, theirs) = tokio::try_join!(
            self.commit_tree(&start, &parents, message),
            self.commit_tree(&after, &parents, message)
        )?;
        self.merge(&ours, &theirs).await
    }

    pub async fn signs_commits(self) -> Result<bool> {
        Ok(self.ask([&Words("config --type=bool commit.gpgsign")]).await?.is_some_and(|it| it == "true"))
    }

    /// The tree of a merge, or the files that conflict.
    pub async fn merge_tree(self, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
        self.merge(ours, theirs).await.map(|(tree, conflicts)| conflicts.map_or(Ok(tree), Err))
    }

    /// The same, with a tree either way. It has markers in the files that conflict.
    pub async fn merge(self, ours: &str, theirs: &str) -> Result<(String, Option<Vec<String>>)> {
        // git takes a merge's attributes from the files that are checked out. Those of `ours` are the ones that count.
        let folder = tempfile::tempdir().map_err(Error::internal)?;
        let search = Words("grep -z -l --text -e .");
        let found = self.ask([&search, &ours, &"--", &":(glob)**/.gitattributes"]).await?.unwrap_or_default();
        let names = found.split('\0').filter_map(|entry| Some(entry.split_once(':')?.1));
        for name in names.filter(|name| !name.split('/').any(|part| matches!(part, "" | ".."))) {
            let (path, text) = (folder.path().join(name), self.text(ours, name).await?);
            let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
            parent.and_then(|()| fs::write(&path, text)).map_err(file::at(&path))?;
        }
        let (index, repository) = (folder.path().join(".index"), self.folder.join(".git"));
        let repository = OsString::from_iter(["--git-dir=".as_ref(), repository.as_os_str()]);
        let apart = Git { index: Some(&index), ..Git::at(folder.path()) };
        let flags = Words("--work-tree=. merge-tree --write-tree --name-only --no-messages -z");
        let output = apart.output([&repository, &flags, &ours, &theirs], &[]).await?;
        let printed = printed(&output);
        let mut entries = printed.split_terminator('\0').map(str::to_owned);
        let tree = entries.next().ok_or_else(|| self.complaint(&output))?;
        Ok((tree, (!output.status.success()).then(|| entries.collect())))
    }
}

fn flags(parents: &[&str]) -> Vec<String> {
    parents.iter().flat_map(|parent| ["-p", parent]).map(str::to_owned).collect()
}
