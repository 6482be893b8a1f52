//! `harness team-run`: opening, watching and ending runs.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use harness_proto::{Result, v1};

use super::{
    control, follow, message, project,
    team::{Placement, warn_of_full_access},
    work,
};
use crate::{
    context::Context,
    input::{self, Budget, NextBudget, Scope, spec},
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
    /// Keep the status and the latest events on the screen, until the run is over.
    Watch(Scope),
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
        /// Go on printing them until the run is over; with --json, one document on each line.
        #[arg(long, conflicts_with = "limit")]
        follow: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Send mail to members; the same as `harness member message send`.
    Send(message::Send),
    /// Start no more turns. Those that are running may finish.
    Pause {
        /// Stop running turns too.
        #[arg(long)]
        interrupt: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// End a pause. It also resets the loop breakers, and gives members that were given up on another try.
    Resume(Scope),
    /// Show or change the run's limits. Raising one that was reached resumes the run.
    Budget {
        /// Drop the limits that are not given here.
        #[arg(long)]
        clear: bool,
        #[command(flatten)]
        budget: Budget,
        #[command(flatten)]
        scope: Scope,
    },
    /// End a run in which no Work is moving. What is left over stays on the board for the next run.
    Complete {
        /// A closing report for the Team's owners.
        #[arg(long, value_name = "TEXT")]
        summary: Option<String>,
        /// The same, from a file, or `-` for standard input.
        #[arg(long, value_name = "FILE", conflicts_with = "summary")]
        summary_file: Option<PathBuf>,
        #[command(flatten)]
        scope: Scope,
    },
    /// End a run and stop its turns. Unfinished Work stays on the board for the next run.
    Cancel {
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    #[command(flatten)]
    Control(control::Command),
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
    #[arg(long, conflicts_with_all = ["node", "project", "host", "permission", "fresh_sessions"])]
    team: Option<String>,
    /// A managed member to add: name:role:provider[:model][@path1,path2].
    #[arg(long, value_name = "SPEC")]
    member: Vec<String>,
    #[command(flatten)]
    budget: NextBudget,
    #[command(flatten, next_help_heading = "For a new Team")]
    placement: Placement,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let idempotency_key = context.key();
        let run = match self {
            Self::Work(command) => return command.run(context).await,
            Self::Control(command) => return command.run(context).await,
            Self::Create(create) => return create.run(context).await,
            Self::List(scope) => {
                let first = v1::ListRunsRequest { scope: scope.resolve(context), before: None };
                return context.out.show(&context.read_all(first).await?, |all| render::runs(&all.runs));
            }
            Self::BoardSummary(scope) => {
                let request = v1::GetBoardSummaryRequest { scope: scope.resolve(context) };
                return context.out.show(&context.read(request).await?, |board| board.summary.clone());
            }
            Self::Send(send) => return send.run(context).await,
            Self::Watch(scope) => return follow::watch(context, scope.resolve(context)).await,
            Self::Events { after_seq, follow: true, scope, .. } => {
                return follow::events(context, scope.resolve(context), after_seq).await;
            }
            Self::Events { after_seq, limit, scope, .. } => {
                let scope = scope.resolve(context);
                let first = v1::ListEventsRequest { scope, after_seq, limit: limit.unwrap_or(0), wait_ms: 0 };
                let all = match limit {
                    Some(_) => context.read(first).await?,
                    None => context.read_all(first).await?,
                };
                return context.out.show(&all, |all| render::events(&all.events));
            }
            Self::Status(scope) => {
                context.read(v1::GetRunRequest { scope: scope.resolve(context) }).await?.run
            }
            Self::Pause { interrupt, scope } => {
                let scope = scope.resolve(context);
                context.call(v1::PauseRunRequest { scope, idempotency_key, interrupt }).await?.run
            }
            Self::Resume(scope) => {
                let scope = scope.resolve(context);
                context.call(v1::ResumeRunRequest { scope, idempotency_key }).await?.run
            }
            Self::Budget { clear, budget, scope } => match (scope.resolve(context), budget.given()) {
                (scope, None) if !clear => context.read(v1::GetRunRequest { scope }).await?.run,
                (scope, budget) => {
                    context.call(v1::SetBudgetRequest { scope, idempotency_key, budget, clear }).await?.run
                }
            },
            Self::Complete { summary, summary_file, scope } => {
                let (scope, summary) = (scope.resolve(context), input::text(summary, summary_file)?);
                context.call(v1::CompleteRunRequest { scope, idempotency_key, summary }).await?.run
            }
            Self::Cancel { reason, scope } => {
                let (scope, reason) = (scope.resolve(context), reason.unwrap_or_default());
                context.call(v1::CancelRunRequest { scope, idempotency_key, reason }).await?.run
            }
        };
        context.out.show(&run.unwrap_or_default(), render::run)
    }
}

/// Opens a run in `team`, or in an agent's own; failing both, in a new Team.
pub async fn open(
    context: &Context,
    team: Option<String>,
    mut placement: Placement,
    objective: String,
    members: &[String],
    budget: NextBudget,
) -> Result<v1::Run> {
    let (budget, no_budget) = (budget.limits.given(), budget.no_budget);
    let (specs, client) = (spec::parse_all(members)?, context.client().await?);
    let run = if team.is_some() || !context.is_person()? {
        let request = v1::CreateRunRequest {
            scope: Scope::of_team(team).resolve(context),
            idempotency_key: context.key(),
            objective,
            members: specs,
            budget,
            no_budget,
            ..Default::default()
        };
        client.call(request).await?.run
    } else {
        if placement.project.is_none() && placement.is_on_this_machine() {
            placement.project = Some(project::current(context).await?.id);
        }
        let team = placement.request(context, members)?;
        let created =
            client.call(v1::CreateTeamRequest { objective: Some(objective), budget, ..team }).await?;
        warn_of_full_access(&created.team.unwrap_or_default());
        created.run
    };
    let run = run.unwrap_or_default();
    context.host(&run.team_id).map(|()| run)
}

pub fn host_is_managed(run: &v1::Run) -> bool {
    run.members.iter().any(|member| member.name == run.host && member.provider.is_some())
}

impl Create {
    async fn run(self, context: &Context) -> Result<()> {
        let objective = input::text(self.objective, self.objective_file)?;
        let run = open(context, self.team, self.placement, objective, &self.member, self.budget).await?;
        context.out.show(&run, render::run)?;
        context.out.hint(match host_is_managed(&run) {
            _ if context.has_envelope() => "Next: end your turn. Your next one is in the new run.".to_owned(),
            true => format!("Next: `harness team-run watch --team {}`.", run.team),
            false => format!("Next: `harness work create --team {} --title TEXT --owner MEMBER`.", run.team),
        });
        Ok(())
    }
}
