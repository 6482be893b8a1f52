//! Creating and editing Work.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use harness_proto::{Result, v1};

use super::lifecycle::Target;
use crate::{
    context::Context,
    input::{self, Scope, plan, words_of},
    output::{render, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Put Work on the board.
    #[command(
        after_help = "A good context has six parts: What, Mental Model, Workspace, Boundary, Gates and Evidence."
    )]
    Create {
        /// One line that says what is wanted.
        #[arg(long)]
        title: String,
        #[command(flatten)]
        terms: Terms,
        /// The member to give it to. Without one, it waits to be claimed or assigned.
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        /// The Work that it is part of.
        #[arg(long, value_name = "W")]
        parent: Option<String>,
        /// Work that must be done first.
        #[arg(long, value_name = "W", value_delimiter = ',')]
        depends_on: Vec<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Create all the Work in a plan file, or none of it.
    Import {
        /// TOML, with a [[work]] table for each Work; `-` for standard input.
        file: PathBuf,
        #[command(flatten)]
        scope: Scope,
    },
    /// Edit unfinished Work. A list that is given replaces the old one, and an empty value clears it.
    Update {
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        target: Target,
    },
    /// Add or drop dependencies.
    #[command(group(ArgGroup::new("change").required(true).multiple(true)))]
    Depend {
        /// Work to wait for.
        #[arg(long, visible_aliases = ["on", "add"], value_name = "W", value_delimiter = ',', group = "change")]
        depends_on: Vec<String>,
        /// Work to stop waiting for.
        #[arg(long, value_name = "W", value_delimiter = ',', group = "change")]
        remove: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct Terms {
    /// What its owner needs to know, in Markdown.
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "context")]
    context_file: Option<PathBuf>,
    /// What the Host will check before accepting it.
    #[arg(long, value_name = "TEXT")]
    completion_criteria: Option<String>,
    /// low, normal, high or urgent.
    #[arg(long, value_parser = words_of("Priority"))]
    priority: Option<i32>,
    /// team_claim, or host_assign to keep members from claiming it.
    #[arg(long, value_name = "MODE", value_parser = words_of("ClaimMode"))]
    claim_mode: Option<i32>,
    /// A role that may claim it [default: any].
    #[arg(long, value_delimiter = ',')]
    role: Vec<String>,
    /// A path that it may change, instead of its owner's.
    #[arg(long)]
    path: Vec<String>,
    /// A condition of acceptance: artifact-exists[:PATH], check-pass[:NAME], owned-paths, review[:MEMBER], ci:MEMBER,
    /// github-checks[:NAME] or pr-merged.
    #[arg(long)]
    gate: Vec<String>,
    /// A shell command that must succeed on a clean checkout of the candidate.
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Accept it once its gates have passed, if one of them is verified. `=false` withdraws that.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    accept_when_green: Option<bool>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (async || context.client().await, context.key());
        let work = match self {
            Self::Create { title, terms, owner, parent, depends_on, scope } => {
                let work = Some(v1::WorkDraft {
                    title,
                    context: input::text(terms.context, terms.context_file.as_deref())?.unwrap_or_default(),
                    completion_criteria: terms.completion_criteria.unwrap_or_default(),
                    priority: terms.priority.unwrap_or_default(),
                    owner: owner.unwrap_or_default(),
                    claim_mode: terms.claim_mode.unwrap_or_default(),
                    eligible_roles: terms.role,
                    parent: parent.unwrap_or_default(),
                    depends_on,
                    paths: terms.path,
                    key: String::new(),
                    gates: terms.gate,
                    checks: terms.check,
                    accept_when_green: terms.accept_when_green.unwrap_or_default(),
                });
                let request = v1::CreateWorkRequest { scope: scope.resolve(context), idempotency_key, work };
                let work = client().await?.call(request).await?.work.unwrap_or_default();
                context.out.show(&work, render::work_line)?;
                context.out.hint(match work.owner {
                    Some(_) => "Next: `harness team-run status` shows how it is going.".to_owned(),
                    None => format!(
                        "Next: claim it, or `harness work assign --work-id {} --owner NAME`.",
                        work.handle
                    ),
                });
                return Ok(());
            }
            Self::Import { file, scope } => {
                let request = v1::ImportWorksRequest {
                    scope: scope.resolve(context),
                    idempotency_key,
                    works: plan::read(&file)?,
                };
                context.out.show(&client().await?.call(request).await?, |imported| {
                    let rows = imported
                        .works
                        .iter()
                        .map(|work| [&work.handle, &work.key, &work.title].map(String::clone));
                    table(["WORK", "KEY", "TITLE"], rows)
                })?;
                context.out.hint("Next: `harness work list` shows the board.");
                return Ok(());
            }
            Self::Update { title, terms, target } => {
                let request = v1::UpdateWorkRequest {
                    command: target.command(context),
                    title,
                    context: input::text(terms.context, terms.context_file.as_deref())?,
                    completion_criteria: terms.completion_criteria,
                    priority: terms.priority.unwrap_or_default(),
                    claim_mode: terms.claim_mode.unwrap_or_default(),
                    eligible_roles: input::replacement(terms.role),
                    paths: input::replacement(terms.path),
                    gates: input::replacement(terms.gate),
                    checks: input::replacement(terms.check),
                    accept_when_green: terms.accept_when_green,
                };
                client().await?.call(request).await?.work
            }
            Self::Depend { depends_on, remove, target } => {
                client()
                    .await?
                    .call(v1::DependWorkRequest { command: target.command(context), add: depends_on, remove })
                    .await?
                    .work
            }
        };
        context.out.show(&work.unwrap_or_default(), render::work_line)
    }
}
