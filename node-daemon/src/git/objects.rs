//! Reads and writes a repository's objects, with no worktree.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::PathBuf,
};

use harness_proto::{Error, Result, file};
use tokio::task::spawn_blocking;

use super::{Git, Words};

#[derive(Clone, PartialEq, Eq)]
pub struct Blob {
    pub mode: String,
    pub id: String,
}

pub struct Difference {
    pub path: String,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

impl Git<'_> {
    pub async fn tree(self, commit: &str) -> Result<String> {
        self.run([&Words("rev-parse --verify --end-of-options"), &format!("{commit}^{{tree}}")]).await
    }

    pub async fn files(self, commit: &str) -> Result<Vec<String>> {
        self.list([&Words("ls-tree -r -z --name-only"), &commit], &[]).await
    }

    /// Empty if the commit has no such file.
    pub async fn text(self, commit: &str, path: &str) -> Result<String> {
        Ok(self.ask([&"cat-file", &"blob", &format!("{commit}:{path}")]).await?.unwrap_or_default())
    }

    /// A rename is two of them.
    pub async fn differences(self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let flags = Words("diff-tree -r -z --no-renames --ignore-submodules=none");
        let fields = self.list([&flags, &from, &to], &[]).await?;
        let differences = fields.as_chunks().0.iter().filter_map(|[entry, path]| {
            let [before, after] = sides(entry)?;
            Some(Difference { path: path.clone(), before, after })
        });
        Ok(differences.collect())
    }

    /// What each renamed file was, by its new name.
    pub async fn renames(self, from: &str, to: &str) -> Result<HashMap<String, Blob>> {
        let fields = self.list([&Words("diff-tree -r -z -M --diff-filter=R"), &from, &to], &[]).await?;
        let rename = |[entry, _, path]: &[String; 3]| Some((path.clone(), sides(entry)?[0].take()?));
        Ok(fields.as_chunks().0.iter().filter_map(rename).collect())
    }

    /// By id: those of the objects named that are files of at most `most_bytes`.
    pub async fn contents(self, names: Vec<String>, most_bytes: u64) -> Result<HashMap<String, Vec<u8>>> {
        let asked: String =
            names.iter().filter(|name| !name.contains('\n')).map(|name| format!("{name}\n")).collect();
        let described = self.feed([&"cat-file", &"--batch-check"], asked.as_bytes()).await?;
        let blob = |line: &str| {
            let (id, length) = line.split_once(" blob ")?;
            Some((id.to_owned(), length.parse::<usize>().ok().filter(|length| *length as u64 <= most_bytes)?))
        };
        let wanted: Vec<(String, usize)> =
            String::from_utf8_lossy(&described).lines().filter_map(blob).collect();
        if wanted.is_empty() {
            return Ok(HashMap::new());
        }
        let ids: String = wanted.iter().map(|(id, _)| format!("{id}\n")).collect();
        let (all, mut start) = (self.feed([&"cat-file", &"--batch="], ids.as_bytes()).await?, 0);
        // Each has a line end before it, and one after.
        let contents = wanted.into_iter().map(|(id, length)| {
            start += length + 2;
            Some((id, all.get(start - length - 1..start - 1)?.to_vec()))
        });
        contents.collect::<Option<_>>().ok_or_else(|| Error::internal("git cut a file short"))
    }

    /// Returns the id of a file with this content.
    pub async fn store(self, content: &str) -> Result<String> {
        let id = self.feed([&Words("hash-object -w --stdin")], content.as_bytes()).await?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// A child of `commit` in which these files are replaced, or removed.
    pub async fn amend(
        self,
        commit: &str,
        mut files: Vec<(String, Option<Blob>)>,
        message: &str,
    ) -> Result<String> {
        let folder = tempfile::tempdir().map_err(Error::internal)?;
        let index = folder.path().join("index");
        let git = Git { index: Some(&index), ..self };
        // A folder may have to go before a file can take its place.
        files.sort_by_key(|(_, blob)| blob.is_some());
        let entries = files.iter().map(|(path, blob)| match blob {
            Some(Blob { mode, id }) => format!("{mode} {id}\t{path}\0"),
            None => format!("0 {}\t{path}\0", "0".repeat(commit.len())),
        });
        git.run([&Words("-c core.sparseCheckout=false -c core.splitIndex=false read-tree"), &commit]).await?;
        let update = Words("-c core.splitIndex=false update-index -z --replace --index-info");
        git.feed([&update], entries.collect::<String>().as_bytes()).await?;
        self.commit_tree(&git.run([&"write-tree"]).await?, &[commit], message).await
    }

    /// The ids of the objects in the history of `commit` that `known` do not have, each with a path if it has one.
    pub async fn new_objects(self, commit: &str, known: &[String]) -> Result<Vec<(String, String)>> {
        let listed =
            self.run_with([&Words("rev-list --objects --ignore-missing"), &commit, &"--not"], known).await?;
        let objects = listed.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
        Ok(objects.map(|(id, path)| (id.to_owned(), path.to_owned())).collect())
    }

    /// git syncs its packs to disk, but not loose objects unless it is told to, and never their folders.
    pub async fn make_durable(self, objects: &[(String, String)]) -> Result<()> {
        let store = self.common_folder().await?.join("objects");
        let names = objects.iter().filter_map(|(id, _)| id.split_at_checked(2));
        let loose = names.map(|(first, rest)| store.join(first).join(rest));
        let loose: Vec<PathBuf> = loose.filter(|path| path.exists()).collect();
        let folders: HashSet<PathBuf> =
            loose.iter().filter_map(|path| path.parent()).map(PathBuf::from).collect();
        let all = loose.into_iter().chain(folders).chain([store.join("pack"), store]);
        // One that has gone meanwhile has been packed.
        let sync =
            |path: PathBuf| File::open(&path).map_or(Ok(()), |it| it.sync_all()).map_err(file::at(&path));
        spawn_blocking(move || all.into_iter().try_for_each(sync)).await.map_err(Error::internal)?
    }
}

/// Of a raw diff's `:MODE MODE ID ID STATUS`.
fn sides(entry: &str) -> Option<[Option<Blob>; 2]> {
    let parts: Vec<&str> = entry.strip_prefix(':')?.split(' ').collect();
    let [old_mode, new_mode, old, new, _] = parts[..] else { return None };
    let blob = |mode: &str, id: &str| (mode != "000000").then(|| Blob { mode: mode.into(), id: id.into() });
    Some([blob(old_mode, old), blob(new_mode, new)])
}
