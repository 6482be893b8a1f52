//! `harness work checkout`: the candidate, from this machine's own repository or as a bundle from the Team's Node.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use harness_node_daemon::Git;
use harness_proto::{
    Code, Error, Result, file,
    text::{one_line, some_of},
    v1,
};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::time::Instant;

use super::read::{Which, settled};
use crate::{client::Client, commands::project::repository_root, context::Context};

/// How long the Node may take to make a bundle.
const PATIENCE: Duration = Duration::from_mins(15);

#[derive(Args)]
pub struct Checkout {
    /// A new folder to put it in [default: the repository that you are in; for an agent, a temporary folder].
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
    #[command(flatten)]
    which: Which,
}

impl Checkout {
    pub async fn run(self, context: &Context, client: &Client) -> Result<()> {
        let (scope, work) = self.which.split(context);
        let mut work =
            client.read(v1::GetWorkRequest { scope, work, wait_ms: 0 }).await?.work.unwrap_or_default();
        if work.stage() == v1::Stage::Inspecting && !is_hash(work.candidate_revision()) {
            work = settled(client, &work, 1).await?.work.unwrap_or_default();
        }
        let commit = Some(work.candidate_revision())
            .filter(|it| work.branch.is_some() && is_hash(it))
            .ok_or_else(|| {
                Code::NotFound.because(
                    format!("{} has no candidate commit", work.handle),
                    "Wait until its owner has submitted one.",
                )
            })?;

        let here = repository_root();
        // An agent's worktree has to stay on its own Work's branch.
        let folder = match (self.into, &here) {
            (None, _) if context.has_envelope() => {
                let made = tempfile::Builder::new().prefix(&format!("harness-{}-", work.handle)).tempdir();
                start(made.map_err(Error::internal)?.keep(), here.as_deref(), commit).await?
            }
            (None, Some(here)) => require_clean(here).await?,
            (into, _) => {
                start(into.unwrap_or_else(|| work.handle.clone().into()), here.as_deref(), commit).await?
            }
        };
        let git = Git(&folder);
        let mut bundle_bytes = 0;
        if git.commit(commit).await?.is_none() {
            let request = v1::ReadBundleRequest {
                work: work.id.clone(),
                commit: commit.to_owned(),
                haves: haves(git).await?,
                ..Default::default()
            };
            let bundle = download(client, request).await?;
            bundle_bytes = bundle.as_file().metadata().map_err(file::at(bundle.path()))?.len();
            git.run([&"bundle", &"unbundle", &bundle.path()]).await?;
        }
        let switched =
            git.run([&"checkout", &"--quiet", &"--no-overwrite-ignore", &"--detach", &commit]).await;
        switched.map_err(|error| Code::WorkspaceDirty.because(error.message, "Use --into FOLDER."))?;
        context.out.report(
            &json!({"work": work.handle, "commit": commit, "path": folder, "bundle_bytes": bundle_bytes}),
            one_line(&format!("{} ({commit:.12}) is checked out in {}", work.handle, folder.display())),
        );
        if here == Some(folder) {
            context.out.hint("`git switch -` takes you back.");
        }
        Ok(())
    }
}

fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

async fn require_clean(repository: &Path) -> Result<PathBuf> {
    let changed = Git(repository).dirty_files(&["*".to_owned()]).await?;
    if changed.is_empty() {
        return Ok(repository.to_owned());
    }
    Err(Code::WorkspaceDirty.because(
        format!("this checkout has uncommitted changes: {}", some_of(changed, 10)),
        "Commit or stash them, or leave it alone with --into FOLDER.",
    ))
}

/// A new repository in `folder`, with the history of the one that is `here`, if there is one.
async fn start(folder: PathBuf, here: Option<&Path>, commit: &str) -> Result<PathBuf> {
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
