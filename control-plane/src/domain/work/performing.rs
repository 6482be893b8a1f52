//! Work that a ci member owns, and its runners carry out.

use harness_proto::{Result, text::ending};

use super::{
    Change, ClaimMode, State, Step, Submission, Verb, Work, apply, assessment::GateStatus,
    candidate::Proposal, judging::LOG_ENDING_BYTES, suits,
};
use crate::domain::{
    event::EventKind,
    team::{Actor, Member, Team},
};

/// The name of its lease, while the runner has it in progress.
pub fn job(runner: &Member, work: &Work) -> Option<String> {
    matches!(&work.state, State::InProgress(owner) if owner.id == runner.id)
        .then(|| format!("perform {} {}", work.version, work.id))
}

/// Starts open Work that is the runner's own, or that asks for its role. `None` for any other.
pub fn take_up(team: &Team, runner: &Member, work: &Work) -> Option<Change> {
    let roles = &work.terms.eligible_roles;
    let is_offered =
        work.terms.claim_mode == ClaimMode::TeamClaim && !roles.is_empty() && suits(roles, runner);
    let verb = match &work.state {
        State::Open(Some(owner)) if owner.id == runner.id => Verb::Start,
        State::Open(None) if is_offered => Verb::Claim,
        _ => return None,
    };
    apply(team, runner, work, Some(work.version), verb).ok().flatten()
}

/// A failure is a result like any other. Work whose command could not even be run is blocked.
pub fn conclude(
    team: &Team,
    runner: &Member,
    work: &Work,
    status: GateStatus,
    detail: String,
    log: &str,
) -> Result<Option<Change>> {
    if status == GateStatus::Error {
        return apply(team, runner, work, Some(work.version), Verb::Block { reason: detail });
    }
    let result = if status == GateStatus::Passed { "done" } else { "failed" };
    // Set off, so that no line of the output can pass for a heading of the report.
    let evidence: String = ending(log, LOG_ENDING_BYTES).lines().map(|line| format!("> {line}\n")).collect();
    let summary = format!("RESULT: {result}\nSUMMARY: {detail}\nEVIDENCE:\n{evidence}");
    let submission = Submission { summary, check_refs: vec![detail], ..Submission::default() };
    apply(team, runner, work, Some(work.version), Verb::Submit(Proposal { submission, worktree: None }))
}

/// Leaves Work whose runners keep vanishing for the Host, who can have it offered again.
pub fn give_up(team: &Team, runner: &Member, work: &Work, why: String) -> Change {
    let step = Step { team, actor: Actor::Harness, before: work };
    step.to(State::Blocked(runner.into()), EventKind::WorkBlocked, why, None)
}
