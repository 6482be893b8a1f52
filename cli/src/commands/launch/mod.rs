//! `harness run`: from one sentence in a repository to a Team at work. Repeating it picks the same run up again.

mod outcome;
mod plan;
mod setup;
mod team;

use std::{path::PathBuf, time::SystemTime};

use clap::{ArgGroup, Args};
use harness_proto::{
    Gate, Result,
    page::page,
    text::{clip, one_line, some_of},
    v1,
};

use self::{outcome::Objective, setup::Setup};
use super::{backlog, follow::Follower, inbox, project, report, team::Placement, work};
use crate::{
    client::Client,
    context::Context,
    exit::Exit,
    input::{
        self, NextBudget, run_scope,
        spec::{self, Staffing},
    },
    output::{self, BOLD, render},
    stack::{Up, service},
};

/// A Node that goes offline leaves no event, so the run is looked at this often even when nothing has happened.
const LOOK_MS: u32 = 5000;
const MOVE_MS: u32 = 200;

#[derive(Args)]
#[command(
    group(ArgGroup::new("backlog")),
    after_help = "Exit status: 0 the objective's Work is done, 4 the run needs you, 5 it stopped at a limit, \
                        6 it failed or was cancelled, 130 detached."
)]
pub struct Launch {
    /// What the Team is to do. Leave it out with a plan, or to follow the latest run.
    objective: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "objective")]
    objective_file: Option<PathBuf>,
    /// A managed member: name:role:provider[:model][@path1,path2] [default: one, on the first provider found].
    #[arg(long, value_name = "SPEC")]
    member: Vec<String>,
    #[command(flatten)]
    staffing: Staffing,
    /// Have as many agents again on this Node, which you operate and which has the project. Repeatable.
    #[arg(long, value_name = "NODE")]
    also_on: Vec<String>,
    /// Work through this backlog, instead of having the objective split: a Markdown list, CSV or TOML.
    #[arg(long, value_name = "FILE", group = "backlog")]
    plan: Option<PathBuf>,
    /// The same, for the open issues that have this label in the current repository's GitHub remote.
    #[arg(long, value_name = "LABEL", group = "backlog")]
    github_label: Option<String>,
    /// Only show what would become of each item of the backlog.
    #[arg(long, requires = "backlog")]
    dry_run: bool,
    /// A shell command that each Work must pass, besides the project's checks.
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Accept Work yourself. Otherwise, if you are the Host, Work that passes its checks is accepted for you.
    #[arg(long)]
    ask_me: bool,
    /// Tell the agents that nobody will answer, and follow the run until nothing more can happen without you.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    unattended: Option<bool>,
    /// Start no new Work after this time: 07:00 for the next time that it is that here, or 2027-01-31T07:00Z.
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    until: Option<SystemTime>,
    /// Do it anew, though the latest run was given the same, or the backlog's items are done.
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
        let plan =
            backlog::read(context, self.plan.as_deref(), self.github_label.as_deref(), self.again).await?;
        let objective = objective.or_else(|| plan.as_ref().map(|plan| format!("Work through {}", plan.name)));
        self.check.iter().try_for_each(|command| Gate::inline(command).map(drop))?;
        let is_placed =
            self.team.is_some() || self.placement.project.is_some() || context.current_project().is_some();
        if !is_placed && project::repository_root().is_none() {
            return Err(project::not_in_a_project());
        }

        if let Some(plan) = plan.as_ref().filter(|plan| plan.drafts.is_empty()) {
            context.out.hint(plan.summary(&[]) + " There is nothing to do.");
            return context.out.show(&v1::ImportWorksResponse::default(), |_| String::new());
        }
        if let Some(plan) =
            plan.as_ref().filter(|_| self.dry_run && !is_placed && self.placement.is_on_this_machine())
        {
            return backlog::show(context, plan, &harness_control_plane::first_import(&plan.drafts)?, true);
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
            staffing: self.staffing,
            also_on: self.also_on,
            plan,
            budget: self.budget.limits.given(),
            no_budget: self.budget.no_budget,
            again: self.again,
            ask_me: self.ask_me,
            settings: v1::RunSettings {
                unattended: self.unattended,
                until: self.until.map(Into::into),
                accept_when_green: None,
            },
            checks: self.check,
        };
        if self.dry_run {
            return setup.rehearse(self.team, self.placement).await;
        }
        let alone = context.home()?.lock_runs()?;
        let (run, since, objective) = setup.carry_out(self.team, self.placement).await?;
        drop(alone);
        if !is_open(&run) {
            return conclude(context, &client, run, &me, &objective).await;
        }
        run.warnings.iter().for_each(output::note);
        let roster = run.members.iter().filter(|member| member.provider.is_some()).map(|member| &member.name);
        let (team, roster, host) = (&run.team, some_of(roster, 10), &run.host);
        context.out.hint(format!("Team {team} is on it: {roster}, with {host} as Host. Ctrl-C detaches."));
        context.out.hint(terms(&run, &me, since == 0));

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

fn is_branch_moving(run: &v1::Run) -> bool {
    run.node_online && run.integration.iter().any(|it| it.head.is_some() && !it.moved && it.trouble.is_none())
}

/// What will be checked, and who accepts. Only the call that opens a run knows the project's checks.
fn terms(run: &v1::Run, me: &str, is_new: bool) -> String {
    let commands = some_of(run.checks.iter().map(|command| format!("`{}`", one_line(&clip(command, 80)))), 5);
    let checked = match (run.checks.is_empty(), is_new) {
        (false, true) => format!("Each Work must pass {commands}."),
        (false, false) => format!("Each Work must pass {commands}, and the project's checks."),
        (true, true) => "A Work is checked only if it has a check of its own.".to_owned(),
        (true, false) => "Each Work must pass the project's checks.".to_owned(),
    };
    let (host, accepts) = (
        if run.host == me { "you" } else { &run.host },
        run.settings.unwrap_or_default().accept_when_green(),
    );
    match accepts {
        true => format!(
            "{checked} Work that passes a check lands by itself; any other waits for {host} to accept it."
        ),
        false => format!("{checked} It then waits for {host} to accept it."),
    }
}

async fn detach(context: &Context, client: &Client, run: v1::Run) -> Result<()> {
    context.exit.set(Exit::Detached);
    output::note(format!("Detached. Team {} goes on; `harness run` picks it up again.", run.team));
    let now =
        client.read(v1::GetRunRequest { scope: run_scope(&run) }).await.ok().and_then(|reply| reply.run);
    context.out.show(&now.unwrap_or(run), |_| String::new())
}

/// Prints the events until the run is over or needs `me`, and returns the run as it then is. An unattended one needs
/// nobody until nothing more can happen.
async fn follow(
    context: &Context,
    client: &Client,
    follower: &mut Follower<'_>,
    me: &str,
) -> Result<v1::Run> {
    let (mut wait_ms, mut was_online) = (0, true);
    loop {
        let (events, over) = follower.events(wait_ms).await?;
        events.iter().for_each(|event| context.out.say(render::event_line(event)));
        let run = follower.run().await?;
        match (std::mem::replace(&mut was_online, run.node_online), run.node_online) {
            (true, false) => output::note(inbox::offline(&run.node)),
            (false, true) => output::note(format!("Node {} is back.", run.node)),
            _ => {}
        }
        let mine = || run.alerts.iter().filter(|alert| alert.to == me).map(|alert| &*alert.kind);
        let is_asked = run.members.iter().any(|member| member.name == me && member.unacked > 0);
        let is_finished = mine().any(|kind| kind == "board_finished");
        let needs_me = match run.settings.unwrap_or_default().unattended() {
            true => is_finished || mine().any(|kind| kind == "stall"),
            false => is_asked || mine().any(|kind| kind != "budget_warning"),
        };
        // What needs the user is shown only once the events that led to it have been, and what has landed is on the branch.
        let is_moving = is_branch_moving(&run);
        let caught_up = follower.cursor >= run.cursor && !is_moving;
        if run.host == me && !is_asked && is_finished {
            let (scope, idempotency_key) = (run_scope(&run), context.key());
            // Another `harness run` may have completed it since, or given it more to do.
            let _alone = context.home()?.lock_runs()?;
            let now = follower.run().await?;
            if is_open(&now) && now.alerts.iter().any(|alert| alert.kind == "board_finished") {
                client
                    .call(v1::CompleteRunRequest { scope, idempotency_key, summary: String::new() })
                    .await?;
            }
        } else if over || (is_open(&run) && caught_up && (needs_me || run.pause_reason.is_some())) {
            return Ok(run);
        }
        // The branch moves with no event.
        wait_ms = if is_moving { MOVE_MS } else { LOOK_MS };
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
    if !is_open(&run) {
        show_report(context, client, &run).await?;
        if has_unfinished_work(&run) {
            context.out.hint(
                "Work is left on the board: `harness work list` shows it, and the next run takes it up.",
            );
        } else if exit != Exit::Success && run.status() == v1::RunStatus::Completed {
            context.out.hint(
                "The objective's Work was cancelled, or none was done. `harness work list` shows the board.",
            );
        }
        return Ok(());
    }
    let headline = match exit {
        Exit::AtLimit => "The run has stopped at a limit, and needs you.",
        Exit::FailedOrCancelled => "A member has failed, and the run needs you.",
        _ => "The run needs you.",
    };
    output::print(format!("\n{BOLD}{headline}{BOLD:#}"));
    if run.settings.unwrap_or_default().unattended() {
        show_report(context, client, &run).await?;
    } else {
        let (scope, idempotency_key) = (run_scope(&run), context.key());
        let waiting =
            client.call(v1::ReadInboxRequest { scope, idempotency_key, ..Default::default() }).await?;
        if waiting != v1::ReadInboxResponse::default() {
            inbox::show(context, &waiting, false)?;
        }
    }
    context.out.hint(match run.pause_reason {
        Some(_) => "Once it is resumed, `harness run` follows it again.",
        None if outcome::is_out_of_time(&run, me) => {
            "Its time for new Work is over. `harness run --until TIME` moves that."
        }
        None => "The Team goes on meanwhile. Afterwards, `harness run` follows it again.",
    });
    Ok(())
}

async fn show_report(context: &Context, client: &Client, run: &v1::Run) -> Result<()> {
    let report = report::read(client, &run.team_id, None).await?;
    output::print(format!("\n{}", page(std::slice::from_ref(&report), render::TERMINAL)));
    // It ends only once the branch is where the board says.
    if let Some(landed) = report.works.iter().rfind(|work| work.outcome() == v1::WorkOutcome::Landed)
        && let Some(integration) =
            work::settled(client, &v1::Work { id: landed.id.clone(), ..Default::default() }, 1)
                .await?
                .integration
    {
        context.out.hint(render::next_take(&integration, None));
    }
    Ok(())
}

/// Proposals do not count.
fn has_unfinished_work(run: &v1::Run) -> bool {
    let v1::WorkCounts { open, in_progress, blocked, review, .. } = run.works.unwrap_or_default();
    open + in_progress + blocked + review > run.proposals.len() as i64
}
