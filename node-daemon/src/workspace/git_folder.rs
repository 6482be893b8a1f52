//! A worktree's own `.git`. It borrows the objects of the user's repository, and has copies of its refs, hooks and
//! settings, so nothing done in it reaches the user's.
//!
//! Whoever works there can make git run anything, so the daemon's git runs there in the same sandbox.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use harness_proto::{Error, Result, file, identity::sha256};
use walkdir::WalkDir;

use crate::{
    exec::launcher::Launcher,
    git::{Git, GitSettings, Words},
};

const COPIED_REFS: Words = Words("refs/heads refs/tags refs/remotes refs/harness/saved");

pub struct GitFolder {
    /// The user's checkout, of the project or of one of its submodules.
    pub checkout: PathBuf,
    pub worktree: PathBuf,
    pub launcher: Launcher,
}

/// What a new one starts with.
pub struct Start<'a> {
    /// A commit, or `ref: NAME`.
    pub head: &'a str,
    /// Lines for `info/exclude`.
    pub ignored: &'a [String],
    /// Files that are moved into it, such as an index.
    pub inherited: &'a [PathBuf],
}

impl GitFolder {
    pub fn git(&self) -> Git<'_> {
        Git { launcher: Some(&self.launcher), ..Git::at(&self.worktree) }
    }

    pub fn checkout(&self) -> Git<'_> {
        Git::at(&self.checkout)
    }

    pub fn is_confined(&self) -> bool {
        self.launcher.sandbox.is_some()
    }

    pub fn path(&self) -> PathBuf {
        self.worktree.join(".git")
    }

    /// Puts a new one in the place of whatever is there. It is made at `draft`, where no sandbox can write.
    pub async fn renew(&self, draft: &Path, start: Start<'_>) -> Result<()> {
        let (shared, config, refs) =
            tokio::try_join!(self.checkout().common_folder(), self.settings(), self.checkout_refs())?;
        let theirs = fs::read_to_string(shared.join("info/exclude")).unwrap_or_default();
        let files: [(&str, OsString); 5] = [
            ("HEAD", format!("{}\n", start.head).into()),
            ("config", config.into()),
            ("packed-refs", refs.into()),
            ("info/exclude", format!("{theirs}\n{}\n", start.ignored.join("\n")).into()),
            ("objects/info/alternates", shared.join("objects").into()),
        ];
        let copied = ["hooks", "git-crypt/keys"].into_iter().flat_map(|folder| {
            file::entries(&shared.join(folder)).map(move |entry| Path::new(folder).join(entry.file_name()))
        });
        let copied = copied.filter(|name| name.extension() != Some("sample".as_ref()));
        let copied = copied.chain(["shallow".into(), "info/attributes".into()]);

        let made = || -> io::Result<()> {
            file::remove(draft)?;
            for folder in ["objects/info", "refs/heads", "info", "hooks"] {
                fs::create_dir_all(draft.join(folder))?;
            }
            for (name, content) in &files {
                fs::write(draft.join(name), content.as_encoded_bytes())?;
            }
            for name in copied.filter(|name| shared.join(name).is_file()) {
                name.parent().map_or(Ok(()), |folder| fs::create_dir_all(draft.join(folder)))?;
                fs::copy(shared.join(&name), draft.join(&name))?;
            }
            for path in start.inherited {
                path.file_name().map(|name| fs::rename(path, draft.join(name)));
            }
            fs::create_dir_all(&self.worktree)?;
            file::remove(&self.path())?;
            fs::rename(draft, self.path())
        };
        made().map_err(file::at(&self.path()))
    }

    /// For when its member's ceiling has changed, and with it whether the settings may have secrets in them.
    pub async fn renew_settings(&self, draft: &Path) -> Result<()> {
        let config = self.settings().await?;
        let replaced = file::remove(draft)
            .and_then(|()| fs::write(draft, config))
            .and_then(|()| fs::rename(draft, self.path().join("config")));
        replaced.map_err(file::at(&self.path()))
    }

    async fn settings(&self) -> Result<String> {
        Ok(GitSettings::of(self.checkout()).await?.for_a_copy(self.is_confined()))
    }

    /// Brings its copies of the user's refs up to date, but for the branch that it is working on.
    pub async fn refresh_refs(&self, own: &str) -> Result<()> {
        let (refs, own) = (self.checkout_refs().await?, format!("refs/heads/{own}"));
        let current = self.git().ask([&Words("symbolic-ref --quiet HEAD")]).await?.unwrap_or_default();
        let all = refs.lines().filter_map(|line| line.split_once(' '));
        let others = all.filter(|(_, name)| *name != own && *name != current);
        let updates: String = others.map(|(commit, name)| format!("update {name} {commit}\n")).collect();
        self.git().feed([&Words("update-ref --no-deref --stdin")], updates.as_bytes()).await.map(drop)
    }

    /// As in `packed-refs`: a line for each, with its object and its name.
    async fn checkout_refs(&self) -> Result<String> {
        let format = "--format=%(objectname) %(refname)";
        let listed = self.checkout().run([&"for-each-ref", &format, &COPIED_REFS]).await?;
        Ok(listed.lines().map(|line| format!("{line}\n")).collect())
    }

    /// Copies a commit to the user's repository, where the caller gives it a ref.
    pub async fn export(&self, commit: &str) -> Result<()> {
        self.export_large_files().await?;
        self.checkout().fetch_from(self.git(), commit).await
    }

    /// Those of Git LFS, each of which is named by its hash.
    async fn export_large_files(&self) -> Result<()> {
        let own = self.path().join("lfs/objects");
        if !own.is_dir() {
            return Ok(());
        }
        let shared = self.checkout().common_folder().await?.join("lfs/objects");
        let copy = move || -> io::Result<()> {
            for entry in WalkDir::new(&own).into_iter().flatten().filter(|entry| entry.file_type().is_file())
            {
                let target = shared.join(entry.path().strip_prefix(&own).map_err(io::Error::other)?);
                let Some(folder) = target.parent().filter(|_| !target.exists()) else { continue };
                let content = fs::read(entry.path())?;
                if entry.file_name() == hex::encode(sha256(&content)).as_str() {
                    fs::create_dir_all(folder)?;
                    let draft = tempfile::NamedTempFile::new_in(folder)?;
                    fs::write(&draft, content).and_then(|()| draft.as_file().sync_all())?;
                    draft.persist(target)?;
                }
            }
            Ok(())
        };
        tokio::task::spawn_blocking(copy).await.map_err(Error::internal)?.map_err(file::at(&self.path()))
    }

    /// The tips of its branches and stashes that the user's repository does not have.
    pub async fn only_here(&self) -> Result<Vec<String>> {
        let git = self.git();
        let branches = git.run([&Words("for-each-ref --format=%(objectname) refs/heads")]).await?;
        let stashes = git.ask([&Words("rev-list --walk-reflogs refs/stash --")]).await?.unwrap_or_default();
        let tips: String = branches.lines().chain(stashes.lines()).map(|tip| format!("{tip}\n")).collect();
        let known = self.checkout().feed([&"cat-file", &"--batch-check"], tips.as_bytes()).await?;
        let known = String::from_utf8_lossy(&known);
        Ok(known.lines().filter_map(|line| line.strip_suffix(" missing")).map(str::to_owned).collect())
    }
}
