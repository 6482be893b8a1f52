//! `harness work checkout`: the candidate, from this machine's own repository or as a bundle from the Team's Node.

use std::path::{Path, PathBuf};

use clap::Args;
use harness_node_daemon::Git;
use harness_proto::{
    Code, Error, Result,
    text::{is_commit_id, one_line, some_of},
    v1,
};
use serde_json::json;

use super::read::{Which, settled};
use crate::{
    bundle::{self, start},
    client::Client,
    commands::project::repository_root,
    context::Context,
};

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
        if work.stage() == v1::Stage::Inspecting && !is_commit_id(work.candidate_revision()) {
            work = settled(client, &work, 1).await?.work.unwrap_or_default();
        }
        let commit = work.candidate_revision();
        if work.branch.is_none() || !is_commit_id(commit) {
            let cause = format!("{} has no candidate commit", work.handle);
            return Err(Code::NotFound.because(cause, "Wait until its owner has submitted one."));
        }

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
        let wanted =
            v1::ReadBundleRequest { work: work.id.clone(), commit: commit.to_owned(), ..Default::default() };
        let bundle_bytes = bundle::fetch(client, &folder, here.as_deref(), wanted).await?;
        let switched = bundle::check_out(&folder, commit).await;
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

async fn require_clean(repository: &Path) -> Result<PathBuf> {
    let changed = Git::at(repository).dirty_files(&["*".to_owned()]).await?;
    if changed.is_empty() {
        return Ok(repository.to_owned());
    }
    Err(Code::WorkspaceDirty.because(
        format!("this checkout has uncommitted changes: {}", some_of(changed, 10)),
        "Commit or stash them, or leave it alone with --into FOLDER.",
    ))
}
