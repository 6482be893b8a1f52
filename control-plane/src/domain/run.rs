//! A run: one attempt at an objective, and the conditions for opening, pausing and ending it.

use std::time::SystemTime;

use harness_proto::{
    Code, Result,
    ids::{MemberRunId, RunId},
};

use super::{
    alert::{self, Alert},
    budget::{Budget, Usage},
    team::{Member, Team},
    turn::{self, Situation},
    words,
};

words! {
    pub enum Status { Running, Paused, Completed, Cancelled }
    pub enum PauseReason { Requested, Budget, NoProgress, Restored }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub number: i64,
    pub objective: String,
    pub status: Status,
    pub pause_reason: Option<PauseReason>,
    pub budget: Budget,
    pub unattended: bool,
    /// No new Work starts after this.
    pub until: Option<SystemTime>,
    /// The Host's closing report.
    pub summary: String,
    pub created_at: SystemTime,
}

/// How a run goes on without people. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub accept_when_green: Option<bool>,
    pub unattended: Option<bool>,
    pub until: Option<SystemTime>,
}

/// A run's Work, by status.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub open: i64,
    pub in_progress: i64,
    pub blocked: i64,
    pub review: i64,
    pub done: i64,
    pub cancelled: i64,
}

/// Opens a run, and gives every member a part in it.
pub fn open(team: &mut Team, actor: &Member) -> Result<RunId> {
    team.require_host(actor, "open a run")?;
    if let Some(open) = team.open_run() {
        return Err(Code::InvalidTransition.because(
            format!("Team {} already has an open run, {open}", team.name),
            "Add Work to that run, or end it with `harness team-run complete` or `harness team-run cancel`.",
        ));
    }
    let id = RunId::generate();
    (team.latest_run, team.run_is_open, team.run_accepted_by) = (Some(id), true, None);
    for member in &mut team.members {
        (member.member_run, member.closed) = (Some(MemberRunId::generate()), false);
    }
    Ok(id)
}

/// The budget of a run that `actor` opens after `last`, and what to tell them if it is not what they `asked` for.
///
/// A person's keeps each limit that they do not give anew, unless they say `no_budget`. An agent's cannot pass what
/// the last had left, and is no way out of a pause.
pub fn inherit(
    team: &Team,
    actor: &Member,
    asked: Budget,
    no_budget: bool,
    last: Option<(Run, Usage)>,
) -> Result<(Budget, Option<String>)> {
    if no_budget && actor.is_agent() {
        team.require_owner(actor, "drop a budget")?;
    }
    let Some((last, used)) = last.filter(|_| !no_budget) else { return Ok((asked, None)) };
    if !actor.is_agent() {
        let budget = asked.or(last.budget);
        let notice = budget.besides(asked).map(|kept| {
            format!(
                "This run keeps the last run's budget of {kept}, counted from zero. `harness team-run budget` changes \
                 it, and --no-budget opens a run without it."
            )
        });
        return Ok((budget, notice));
    }
    if last.pause_reason.is_some() {
        team.require_owner(actor, "open a run after one that was paused")?;
    }
    let budget = asked.within(last.budget.left(used));
    let notice = budget.besides(asked).map(|left| {
        format!("This run gets what the last run's budget had left: {left}. Only a person can raise it.")
    });
    Ok((budget, notice))
}

pub fn check_budget(team: &Team, actor: &Member, old: Budget, new: Budget) -> Result<()> {
    team.require_host(actor, "change a budget")?;
    if actor.is_agent() && new.within(old) != new {
        team.require_owner(actor, "raise a budget")?;
    }
    Ok(())
}

/// A pause is the last line of defence against an agent, so no agent ends one.
pub fn check_resume(team: &Team, actor: &Member, budget: Budget, used: Usage) -> Result<()> {
    team.require_host(actor, "resume a run")?;
    if actor.is_agent() {
        team.require_owner(actor, "resume a run")?;
    }
    budget.reached(used).map_or(Ok(()), |gauge| {
        Err(Code::BudgetExhausted.because(
            format!("the run has used {gauge}"),
            "Raise it with `harness team-run budget`, which resumes the run too.",
        ))
    })
}

/// `why` completes "The run is paused: …".
pub fn pause_alert(team: &Team, why: &str) -> Alert {
    let text = format!("The run is paused: {why}.");
    Alert::new(alert::Kind::Paused, alert::people_in_charge(team), team.id.0, text)
}

/// Takes in the part of `settings` that the Team holds.
pub fn configure(team: &mut Team, actor: &Member, settings: Settings) -> Result<()> {
    team.require_host(actor, "change a run's settings")?;
    if actor.is_agent() {
        team.require_owner(actor, "change a run's settings")?;
    }
    if let Some(accepts) = settings.accept_when_green {
        team.run_accepted_by = accepts.then_some(actor.id);
    }
    Ok(())
}

/// Work that is left over stays on the board. Work that is moving would be cut off, and that takes a cancellation.
pub fn complete(
    team: &mut Team,
    actor: &Member,
    meant: Option<RunId>,
    situation: &Situation,
) -> Result<RunId> {
    team.require_host(actor, "complete a run")?;
    let id = team.require_open(meant)?;
    let in_turns = situation.members.iter().filter(|(_, state)| {
        state
            .live_turn()
            .is_some_and(|turn| !turn.asking && (turn.offered.is_some() || !state.works.is_empty()))
    });
    let due = turn::decide(team, situation, situation.node_online)
        .turns
        .into_iter()
        .filter(|plan| plan.work.is_some());
    let mut at_work = in_turns.map(|(id, _)| *id).chain(due.map(|plan| plan.member));
    let moving = match at_work.find(|id| *id != actor.id) {
        Some(member) => Some(format!("{} is at work", team.name_of(member))),
        None if situation.runner_is_busy || (situation.has_jobs && situation.node_is_busy) => {
            Some("Work is being checked or landed".to_owned())
        }
        None => None,
    };
    if let Some(moving) = moving.filter(|_| situation.has_unfinished_work) {
        return Err(Code::InvalidTransition.because(
            format!("the run has unfinished Work, and {moving}"),
            "Wait for that, or stop it with `harness team-run cancel`. Either way the next run takes up what is left.",
        ));
    }
    team.run_is_open = false;
    Ok(id)
}

pub fn cancel(team: &mut Team, actor: &Member, meant: Option<RunId>) -> Result<RunId> {
    team.require_host(actor, "cancel a run")?;
    let id = team.require_open(meant)?;
    team.run_is_open = false;
    Ok(id)
}
