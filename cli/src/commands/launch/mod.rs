//! `harness run`: from one sentence in a repository to a Team at work. Repeating it picks the same run up again.

mod outcome;
mod setup;
mod team;

use std::path::PathBuf;

use clap::Args;
use harness_proto::{Gate, Result, limits::WAIT_MS, text::some_of, v1};

use self::{outcome::Objective, setup::Setup};
use super::{follow::Follower, inbox, project, team::Placement, work};
use crate::{
    client::Client,
    context::Context,
    exit::Exit,
    input::{self, NextBudget, plan, run_scope, spec},
    output::{self, BOLD, render},
    stack::{Up, service},
};

#[derive(Args)]
#[command(
    after_help = "Exit status: 0 the objective's Work is done, 4 the run needs you, 5 it stopped at a limit, \
                        6 it failed or was cancelled, 130 detached."
)]
pub struct Launch {
    /// What the Team is to do. Leave it out to follow the latest run.
    objective: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "objective")]
    objective_file: Option<PathBuf>,
    /// A managed member: name:role:provider[:model][@path1,path2] [default: one, on the first provider found].
    #[arg(long, value_name = "SPEC")]
    member: Vec<String>,
    /// Put this plan's Work on the board, instead of having the objective split.
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// A shell command that each Work must pass. If you are the Host, Work that does is accepted for you.
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Accept Work yourself, even though it passes --check.
    #[arg(long)]
    ask_me: bool,
    /// Do it anew, though the latest run was given the same.
    #[arg(long)]
    again: bool,
    /// The Team to use [default: this repository's, or a new one].
    #[arg(long, conflicts_with_all = ["node", "project"])]
    team: Option<String>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    budget: NextBudget,
}

impl Launch {
    pub async fn run(self, context: &Context) -> Result<()> {
        // Whatever can be refused here is, before anything is started.
        let objective = input::optional_text(self.objective, self.objective_file)?;
        let (host, members) =
            (self.placement.host.as_deref().map(spec::parse).transpose()?, spec::parse_all(&self.member)?);
        let plan = self.plan.as_deref().map(plan::read).transpose()?;
        self.check.iter().try_for_each(|command| Gate::inline(command).map(drop))?;
        let is_placed =
            self.team.is_some() || self.placement.project.is_some() || context.current_project().is_some();
        if !is_placed && project::repository_root().is_none() {
            return Err(project::not_in_a_project());
        }

        Up::start_missing(context).await?;
        let client = context.client().await?;
        let me = client.read(v1::WhoAmIRequest {}).await?.name;
        let setup = Setup {
            context,
            client: &client,
            me: &me,
            objective,
            host,
            members,
            plan,
            budget: self.budget.limits.given(),
            no_budget: self.budget.no_budget,
            again: self.again,
            accepts: !self.check.is_empty() && !self.ask_me,
            checks: self.check,
        };
        let (run, since, objective) = setup.carry_out(self.team, self.placement).await?;
        if !is_open(&run) {
            return conclude(context, &client, run, &me, &objective).await;
        }
        run.warnings.iter().for_each(output::note);
        let roster = run.members.iter().filter(|member| member.provider.is_some()).map(|member| &member.name);
        let (team, roster, host) = (&run.team, some_of(roster, 10), &run.host);
        context.out.hint(format!("Team {team} is on it: {roster}, with {host} as Host. Ctrl-C detaches."));

        let (mut follower, detached) = (Follower::new(&client, &run, since), service::termination()?);
        tokio::select! {
            stopped = follow(context, &client, &mut follower, &me) => conclude(context, &client, stopped?, &me, &objective).await,
            () = detached => detach(context, &client, run).await,
        }
    }
}

fn is_open(run: &v1::Run) -> bool {
    matches!(run.status(), v1::RunStatus::Running | v1::RunStatus::Paused)
}

async fn detach(context: &Context, client: &Client, run: v1::Run) -> Result<()> {
    context.exit.set(Exit::Detached);
    output::note(format!("Detached. Team {} goes on; `harness run` picks it up again.", run.team));
    let now =
        client.read(v1::GetRunRequest { scope: run_scope(&run) }).await.ok().and_then(|reply| reply.run);
    context.out.show(&now.unwrap_or(run), |_| String::new())
}

/// Prints the events until the run is over or needs `me`, and returns the run as it then is.
async fn follow(
    context: &Context,
    client: &Client,
    follower: &mut Follower<'_>,
    me: &str,
) -> Result<v1::Run> {
    let mut wait_ms = 0;
    loop {
        let (events, over) = follower.events(wait_ms).await?;
        events.iter().for_each(|event| context.out.say(render::event_line(event)));
        let run = follower.run().await?;
        let mut mine = run.alerts.iter().filter(|alert| alert.to == me && alert.kind != "budget_warning");
        let is_asked = run.members.iter().any(|member| member.name == me && member.unacked > 0);
        // What needs the user is shown only once the events that led to it have been.
        let caught_up = follower.cursor >= run.cursor;
        let needs_me = is_asked || run.pause_reason.is_some() || mine.clone().next().is_some();
        if run.host == me && !is_asked && mine.any(|alert| alert.kind == "board_finished") {
            let request = v1::CompleteRunRequest { scope: run_scope(&run), idempotency_key: context.key() };
            client.call(request).await?;
        } else if over || (is_open(&run) && caught_up && needs_me) {
            return Ok(run);
        }
        wait_ms = WAIT_MS;
    }
}

async fn conclude(
    context: &Context,
    client: &Client,
    run: v1::Run,
    me: &str,
    objective: &Objective,
) -> Result<()> {
    let exit = outcome::judge(client, &run, me, objective).await?;
    context.exit.set(exit);
    let without_alerts = v1::Run { alerts: Vec::new(), ..run.clone() };
    context.out.show(&run, |_| format!("\n{}", render::run(&without_alerts)))?;
    // A program reads the inbox for itself. Reading it here would deliver mail that nobody is shown.
    if context.out.json {
        return Ok(());
    }
    let scope = run_scope(&run);
    if matches!(run.status(), v1::RunStatus::Completed | v1::RunStatus::Cancelled) {
        let statuses = vec![v1::WorkStatus::Done.into()];
        let done = v1::ListWorksRequest { scope, statuses, brief: true, ..Default::default() };
        let done = client.read_all(done).await?.works;
        output::print(render::results(&done));
        if let Some(landed) = done.iter().find(|work| work.landed_revision.is_some())
            && let Some(integration) = work::settled(client, landed, 1).await?.integration
        {
            context.out.hint(render::next_merge(&integration));
        }
        if exit != Exit::Success && run.status() == v1::RunStatus::Completed {
            context.out.hint(
                "The objective's Work was cancelled, or none was done. `harness work list` shows the board.",
            );
        }
        return Ok(());
    }
    let request = v1::ReadInboxRequest { scope, idempotency_key: context.key(), ..Default::default() };
    let waiting = client.call(request).await?;
    let headline = match exit {
        Exit::AtLimit => "The run has stopped at a limit, and needs you.",
        Exit::FailedOrCancelled => "A member has failed, and the run needs you.",
        _ => "The run needs you.",
    };
    output::print(format!("\n{BOLD}{headline}{BOLD:#}"));
    if waiting != v1::ReadInboxResponse::default() {
        inbox::show(context, &waiting, false)?;
    }
    context.out.hint(match run.pause_reason {
        Some(_) => "Once it is resumed, `harness run` follows it again.",
        None => "The Team goes on meanwhile. Afterwards, `harness run` follows it again.",
    });
    Ok(())
}
