//! `harness team-run`: opening, watching and ending runs.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use harness_proto::{Code, Result, v1};

use super::{
    all_pages, project,
    team::{Placement, warn_of_full_access},
    work,
};
use crate::{
    context::Context,
    input::{self, Scope, spec},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Open a run. Without --team, it makes a Team on this machine's Node, for the current repository.
    Create(Create),
    /// List a Team's runs, newest first.
    List(Scope),
    /// Show a run, and what each member is doing.
    Status(Scope),
    /// Sum up the board in at most 500 characters.
    BoardSummary(Scope),
    /// List what has happened, in order.
    Events {
        /// Only events after this number.
        #[arg(long, default_value_t = 0, value_name = "N")]
        after_seq: i64,
        /// Print one page of at most this many.
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        scope: Scope,
    },
    /// End a run whose Work is all done or cancelled.
    Complete(Scope),
    /// End a run and stop its turns. Unfinished Work stays on the board for the next run.
    Cancel {
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// The board.
    #[command(subcommand)]
    Work(work::Command),
}

#[derive(Args)]
pub struct Create {
    /// What the run is for.
    #[arg(long, value_name = "TEXT", required_unless_present = "objective_file")]
    objective: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "objective")]
    objective_file: Option<PathBuf>,
    /// An existing Team.
    #[arg(long, conflicts_with_all = ["node", "project", "host", "permission"])]
    team: Option<String>,
    /// A managed member to add: name:role:provider[:model][@path1,path2].
    #[arg(long, value_name = "SPEC")]
    member: Vec<String>,
    #[command(flatten, next_help_heading = "For a new Team")]
    placement: Placement,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (async || context.client().await, context.key());
        let run = match self {
            Self::Work(command) => return command.run(context).await,
            Self::Create(create) => return create.run(context).await,
            Self::List(scope) => {
                let first = v1::ListRunsRequest { scope: scope.resolve(context), before: None };
                let all = all_pages!(client().await?, first, runs, |request, last| request.before =
                    Some(last.number));
                return context.out.show(&all, |all| render::runs(&all.runs));
            }
            Self::BoardSummary(scope) => {
                let board = client()
                    .await?
                    .read(v1::GetBoardSummaryRequest { scope: scope.resolve(context) })
                    .await?;
                return context.out.show(&board, |board| board.summary.clone());
            }
            Self::Events { after_seq, limit, scope } => {
                let first = v1::ListEventsRequest {
                    scope: scope.resolve(context),
                    after_seq,
                    limit: limit.unwrap_or(0),
                };
                let all = match limit {
                    Some(_) => client().await?.read(first).await?,
                    None => all_pages!(client().await?, first, events, |request, last| request.after_seq =
                        last.seq),
                };
                return context.out.show(&all, |all| render::events(&all.events));
            }
            Self::Status(scope) => {
                client().await?.read(v1::GetRunRequest { scope: scope.resolve(context) }).await?.run
            }
            Self::Complete(scope) => {
                client()
                    .await?
                    .call(v1::CompleteRunRequest { scope: scope.resolve(context), idempotency_key })
                    .await?
                    .run
            }
            Self::Cancel { reason, scope } => {
                let (scope, reason) = (scope.resolve(context), reason.unwrap_or_default());
                client().await?.call(v1::CancelRunRequest { scope, idempotency_key, reason }).await?.run
            }
        };
        context.out.show(&run.unwrap_or_default(), render::run)
    }
}

impl Create {
    async fn run(mut self, context: &Context) -> Result<()> {
        let objective = input::text(self.objective, self.objective_file.as_deref())?.unwrap_or_default();
        let members = spec::parse_all(&self.member)?;
        let client = context.client().await?;
        let run = if self.team.is_some() || context.has_envelope() {
            let scope = Scope::of_team(self.team).resolve(context);
            client
                .call(v1::CreateRunRequest { scope, idempotency_key: context.key(), objective, members })
                .await?
                .run
        } else {
            if self.placement.project.is_none() && self.placement.is_on_this_machine() {
                self.placement.project = Some(current_repository(context).await?);
            }
            let request = v1::CreateTeamRequest {
                objective: Some(objective),
                ..self.placement.request(context, &self.member)?
            };
            let created = client.call(request).await?;
            warn_of_full_access(&created.team.unwrap_or_default());
            created.run
        };
        let run = run.unwrap_or_default();
        context.out.show(&run, render::run)?;
        context
            .out
            .hint(format!("Next: `harness work create --team {} --title TEXT --owner MEMBER`.", run.team));
        Ok(())
    }
}

/// The id of the project that the current folder is in. A repository that is not one yet becomes one.
async fn current_repository(context: &Context) -> Result<String> {
    if context.own_node()?.is_none() {
        return Err(Code::NotFound.because(
            "this machine is not a Node",
            "Name a Team with --team, or a Node for a new one with --node.",
        ));
    }
    if std::env::current_dir().is_ok_and(|here| here.ancestors().any(|folder| folder.join(".git").exists())) {
        return Ok(project::add(context, Path::new("."), None, None).await?.id);
    }
    context.current_project().map(|id| id.to_string()).ok_or_else(|| {
        Code::InvalidArgument.because(
            "the current folder is not in a git repository or a project",
            "Run this in your repository, or name a Team with --team or a project with --project.",
        )
    })
}
