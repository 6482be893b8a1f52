//! Keeps a confined provider's copy of a login in step with the user's. Renewing one ends the old one, so whichever
//! side renews it, the other must hear at once.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

const INTERVAL: Duration = Duration::from_secs(1);
const MOST_BYTES: u64 = 1 << 20;

/// The user's files, each with its copy.
pub struct Logins {
    pairs: Vec<(PathBuf, PathBuf)>,
    _task: Option<AbortOnDropHandle<()>>,
}

impl Logins {
    pub fn keep(mut pairs: Vec<(PathBuf, PathBuf)>) -> Self {
        sync_pairs(&pairs);
        pairs.retain(|(real, _)| real.exists());
        let watched = pairs.clone();
        let watch = async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                sync_pairs(&watched);
            }
        };
        Self { _task: (!pairs.is_empty()).then(|| AbortOnDropHandle::new(tokio::spawn(watch))), pairs }
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        sync_pairs(&self.pairs);
    }
}

fn sync_pairs(pairs: &[(PathBuf, PathBuf)]) {
    for (real, copy) in pairs {
        if let Err(error) = sync(real, copy) {
            warn!(%error, file = %real.display(), "cannot keep a provider's login in step");
        }
    }
}

/// The later one counts. If the user has logged out, so has the copy.
fn sync(real: &Path, copy: &Path) -> io::Result<()> {
    let Ok(real) = real.canonicalize() else { return harness_proto::file::remove(copy) };
    let (target, (changed, content)) = match (read(&real), read(copy)) {
        (Some(theirs), Some(own)) if own.0 > theirs.0 => (&*real, own),
        (Some(theirs), own) if own.as_ref() != Some(&theirs) => (copy, theirs),
        _ => return Ok(()),
    };
    let folder = target.parent().filter(|folder| !folder.is_symlink()).ok_or(io::ErrorKind::NotADirectory)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&content)?;
    draft.as_file().set_modified(changed).and_then(|()| draft.as_file().sync_all())?;
    draft.persist(target).map(drop).map_err(Into::into)
}

/// Only a whole JSON document counts, and no link or pipe that a member has put in its place.
fn read(path: &Path) -> Option<(SystemTime, Vec<u8>)> {
    path.parent().filter(|folder| !folder.is_symlink())?;
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path).ok()?;
    let (changed, mut content) = (file.metadata().and_then(|it| it.modified()).ok()?, Vec::new());
    file.take(MOST_BYTES).read_to_end(&mut content).ok()?;
    serde_json::from_slice::<serde::de::IgnoredAny>(&content).ok().map(|_| (changed, content))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_renewal_on_either_side_reaches_the_other_and_a_link_reaches_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [real, copy, key] = ["real", "copy", "key"].map(|name| folder.path().join(name));
        let write = |path: &Path, content: &str, second: u64| {
            fs::write(path, content).unwrap();
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second))
                .unwrap();
        };
        let synced = || {
            sync(&real, &copy)
                .map(|()| [&real, &copy].map(|it| fs::read_to_string(it).unwrap_or_default()))
                .unwrap()
        };

        for (second, (side, content, expected)) in
            [(&real, "1", "1"), (&copy, "2", "2"), (&real, "3", "3"), (&copy, "{half", "3")]
                .into_iter()
                .enumerate()
        {
            write(side, content, second as u64);
            assert_eq!(synced(), [expected; 2]);
        }
        write(&key, "\"secret\"", 10);
        fs::remove_file(&copy).and_then(|()| std::os::unix::fs::symlink(&key, &copy)).unwrap();
        assert_eq!(synced(), ["3"; 2]);
        fs::remove_file(&real).unwrap();
        assert_eq!(synced(), [""; 2]);
    }
}
