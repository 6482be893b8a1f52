//! Reporting on Work and submitting it, and what every command on one Work takes.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use harness_node_daemon::Git;
use harness_proto::{Result, v1};

use super::read::Which;
use crate::{
    context::Context,
    input::{self, words_of},
    output::{self, render},
};

#[derive(Subcommand)]
pub enum Command {
    /// Record progress, a finding or a failure. Status and version stay as they are.
    Report {
        /// progress, finding or failure.
        #[arg(long, default_value = "progress", value_parser = words_of("ReportKind"))]
        kind: i32,
        #[arg(long, value_name = "TEXT", required_unless_present = "body_file")]
        body: Option<String>,
        /// The body from a file, or `-` for standard input.
        #[arg(long, value_name = "FILE", conflicts_with = "body")]
        body_file: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
    /// Hand your Work in for review. The Host can hand in what a managed member has left.
    Submit(Submit),
}

#[derive(Args)]
pub struct Submit {
    /// What came of it: free text, or the report form.
    #[arg(long, value_name = "TEXT", required_unless_present = "result_summary_file")]
    result_summary: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "result_summary")]
    result_summary_file: Option<PathBuf>,
    /// The commit to submit [default: an agent's HEAD, or else the Work's branch].
    #[arg(long, value_name = "REV")]
    candidate_revision: Option<String>,
    /// Something that you made.
    #[arg(long, value_name = "REF")]
    artifact_ref: Vec<String>,
    /// Something that you ran.
    #[arg(long, value_name = "TEXT")]
    check_ref: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Target {
    /// Refuse if the Work is not at this version. An agent must give it, unless its turn is about that Work.
    #[arg(long, value_name = "V")]
    expected_version: Option<i64>,
    #[command(flatten)]
    which: Which,
}

impl Target {
    pub fn command(self, context: &Context) -> Option<v1::WorkCommand> {
        let ((scope, work), expected_version) = (self.which.split(context), self.expected_version);
        Some(v1::WorkCommand { scope, work, expected_version, idempotency_key: context.key() })
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let work = match self {
            Self::Report { kind, body, body_file, target } => {
                let (command, body) = (target.command(context), input::text(body, body_file)?);
                client.call(v1::ReportWorkRequest { command, kind, body }).await?.work.unwrap_or_default()
            }
            Self::Submit(submit) => {
                let revision = submit.candidate_revision.unwrap_or_default();
                let request = v1::SubmitWorkRequest {
                    command: submit.target.command(context),
                    result_summary: input::text(submit.result_summary, submit.result_summary_file)?,
                    candidate_revision: resolve_revision(context, revision).await,
                    artifact_refs: submit.artifact_ref,
                    check_refs: submit.check_ref,
                    worktree: None,
                };
                let work = client.call(request).await?.work.unwrap_or_default();
                if work.branch.is_some() && work.candidate_revision.is_none() {
                    output::note(
                        "It has no branch and no --candidate-revision, so no check runs, and nothing lands.",
                    );
                }
                work
            }
        };
        context.out.show(&work, render::work_line)
    }
}

/// A person's `HEAD` is that of the clone that they are in, not that of the repository on the Team's Node.
pub async fn resolve_revision(context: &Context, revision: String) -> String {
    if context.has_envelope() || revision.is_empty() {
        return revision;
    }
    Git::at(Path::new(".")).commit(&revision).await.ok().flatten().unwrap_or(revision)
}
