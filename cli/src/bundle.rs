//! Getting a Work's commit into a repository on this machine, as a git bundle from the Team's Node if need be.

use std::path::{Path, PathBuf};

use harness_node_daemon::Git;
use harness_proto::{Code, Result, file, v1};

use crate::client::Client;

/// A new repository in `folder`, with the history of the one that is `here`, if there is one.
pub async fn start(folder: PathBuf, here: Option<&Path>, commit: &str) -> Result<PathBuf> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Code::AlreadyExists
            .because(format!("{} is not empty", folder.display()), "Name a new folder with --into."));
    }
    let folder = std::path::absolute(&folder).map_err(file::at(&folder))?;
    let format = format!("--object-format={}", if commit.len() > 40 { "sha256" } else { "sha1" });
    match here {
        Some(here) => {
            Git::at(here)
                .run([&"clone", &"--quiet", &"--shared", &"--no-checkout", &"--", &here, &folder])
                .await?
        }
        None => Git::at(Path::new(".")).run([&"init", &"--quiet", &format, &"--", &folder]).await?,
    };
    Ok(folder)
}

/// Returns how many bytes had to travel. `folder` has the history of `here`, unless that is shallow. `wanted` has the
/// commit, and the Work or the lease that gives a right to it.
pub async fn fetch(
    client: &Client,
    folder: &Path,
    here: Option<&Path>,
    wanted: v1::ReadBundleRequest,
) -> Result<u64> {
    let read = |haves: Vec<String>, offset: u64| {
        client.call(v1::ReadBundleRequest { haves, offset, ..wanted.clone() })
    };
    Git::at(folder).fetch_bundle(&wanted.commit, Git::at(here.unwrap_or(folder)), read).await
}

pub async fn check_out(folder: &Path, commit: &str) -> Result<()> {
    Git::at(folder).run([&"checkout", &"--quiet", &"--no-overwrite-ignore", &"--detach", &commit]).await?;
    Ok(())
}
