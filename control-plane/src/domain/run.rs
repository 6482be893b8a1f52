//! A run: one attempt at an objective, and the conditions for opening and ending it.

use std::time::SystemTime;

use harness_proto::{
    Code, Result,
    ids::{MemberRunId, RunId},
};

use super::{
    team::{Member, Team},
    words,
};

words! {
    pub enum Status { Running, Completed, Cancelled }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub number: i64,
    pub objective: String,
    pub status: Status,
    pub created_at: SystemTime,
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
    (team.latest_run, team.run_is_open) = (Some(id), true);
    for member in &mut team.members {
        member.member_run = Some(MemberRunId::generate());
    }
    Ok(id)
}

pub fn complete(team: &mut Team, actor: &Member, meant: Option<RunId>, counts: Counts) -> Result<RunId> {
    team.require_host(actor, "complete a run")?;
    let id = team.require_open(meant)?;
    let Counts { open, in_progress, blocked, review, .. } = counts;
    if open + in_progress + blocked + review > 0 {
        return Err(Code::InvalidTransition.because(
            format!(
                "the run has unfinished Work: {open} open, {in_progress} in progress, {blocked} blocked, {review} in review"
            ),
            "Accept or cancel it, or end the run with `harness team-run cancel`, which keeps it for the next.",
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
