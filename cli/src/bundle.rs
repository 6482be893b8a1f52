//! Getting a Work's commit into a repository on this machine, as a git bundle from the Team's Node if need be.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_node_daemon::Git;
use harness_proto::{Code, Error, Result, file, v1};
use tempfile::NamedTempFile;
use tokio::time::Instant;

use crate::client::Client;

/// How long the Node may take to make a bundle.
const PATIENCE: Duration = Duration::from_mins(15);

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
            Git(here)
                .run([&"clone", &"--quiet", &"--shared", &"--no-checkout", &"--", &here, &folder])
                .await?
        }
        None => Git(Path::new(".")).run([&"init", &"--quiet", &format, &"--", &folder]).await?,
    };
    Ok(folder)
}

/// Returns how many bytes had to travel. `folder` has the history of `here`, unless that is shallow.
pub async fn fetch(
    client: &Client,
    folder: &Path,
    here: Option<&Path>,
    work: &str,
    commit: &str,
) -> Result<u64> {
    let git = Git(folder);
    if git.commit(commit).await?.is_some() {
        return Ok(0);
    }
    let haves = haves(Git(here.unwrap_or(folder))).await?;
    let request = v1::ReadBundleRequest {
        work: work.to_owned(),
        commit: commit.to_owned(),
        haves,
        ..Default::default()
    };
    let bundle = download(client, request).await?;
    git.run([&"bundle", &"unbundle", &bundle.path()]).await?;
    Ok(bundle.as_file().metadata().map_err(file::at(bundle.path()))?.len())
}

pub async fn check_out(folder: &Path, commit: &str) -> Result<()> {
    Git(folder).run([&"checkout", &"--quiet", &"--no-overwrite-ignore", &"--detach", &commit]).await.map(drop)
}

/// A shallow clone cannot vouch for the history of any commit.
async fn haves(git: Git<'_>) -> Result<Vec<String>> {
    if git.run([&"rev-parse", &"--is-shallow-repository"]).await? == "true" {
        return Ok(Vec::new());
    }
    Ok(git.run([&"rev-list", &"--max-count=100", &"--all"]).await?.lines().map(str::to_owned).collect())
}

async fn download(client: &Client, mut request: v1::ReadBundleRequest) -> Result<NamedTempFile> {
    let (mut bundle, began) = (NamedTempFile::new().map_err(Error::internal)?, Instant::now());
    loop {
        let part = client.call(request.clone()).await?;
        bundle.write_all(&part.data).map_err(file::at(bundle.path()))?;
        request.offset += part.data.len() as u64;
        if !part.has_more {
            return Ok(bundle);
        }
        if request.offset == 0 && began.elapsed() > PATIENCE {
            return Err(Error::unavailable("the Team's Node has not finished making the bundle"));
        }
    }
}
