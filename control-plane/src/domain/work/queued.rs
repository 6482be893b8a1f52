//! What the merge queue's conclusions mean for a Work.

use harness_proto::{
    ids::Handle,
    text::{clip, ending, some_of},
};

use super::{
    Change, State, Status, Step, Work,
    assessment::{GateStatus, Stage, Verdict, Wait},
    job::held_up,
    judging::{self, DETAIL_BYTES},
};
use crate::domain::{
    delivery::Kind,
    event::EventKind,
    queue::{self, Check, Context},
    team::{Actor, Team},
};

/// What each Work keeps of the log of a batch that passed.
const BATCH_LOG_BYTES: usize = 16 << 10;

fn remedy(head: &str) -> String {
    format!("Commit what you have, run `git merge {head:.12}`, put that right, and submit again.")
}

fn verdict_of(check: &Check) -> Option<Verdict> {
    let (commit, tree) = (Some(check.point.commit.clone()), Some(check.point.tree.clone()));
    Some(Verdict { commit, tree, ..check.found.as_ref()?.verdict.clone() })
}

/// A gate that has passed before keeps that verdict, and only hears of a flake.
pub fn pass(work: &Work, check: &Check, batch: &[Handle], log: &str) -> Option<Change> {
    let (old, mut new) = (work.assessment.of(&check.gate)?, verdict_of(check)?);
    let log = if batch.len() > 1 { ending(log, BATCH_LOG_BYTES) } else { log };
    if batch.len() > 1 {
        new.detail +=
            &format!(", in a batch with {}", some_of(batch.iter().filter(|it| **it != work.handle), 5));
    }
    new.has_log = !log.is_empty();
    match old.status {
        GateStatus::Pending => Some(judging::record(work, new, log.to_owned())),
        GateStatus::Passed if new.flaky => {
            let log = if old.changed_tests.is_empty() { log } else { "" };
            let detail = format!("once it was merged, {}", new.detail);
            Some(judging::record(
                work,
                Verdict { flaky: true, detail, has_log: old.has_log || !log.is_empty(), ..old.clone() },
                log.to_owned(),
            ))
        }
        _ => None,
    }
}

/// For a check that the Work has not passed, or only with tests that it has changed.
pub fn judge(team: &Team, work: &Work, check: &Check, context: &Context, log: String) -> Option<Change> {
    work.assessment.of(&check.gate).filter(|old| old.status != GateStatus::Waived)?;
    let mut verdict = verdict_of(check)?;
    let (branch, found) = (team.integration_branch(), clip(&verdict.detail, DETAIL_BYTES / 2).into_owned());
    let merged = |head: &str, names: String| match verdict.status {
        GateStatus::Failed => format!("once it was merged with {branch}, {found}. {names}{}", remedy(head)),
        _ => format!("once it was merged with {branch}, {found}"),
    };
    verdict.detail = match context {
        Context::Alone => verdict.detail.clone(),
        Context::Merged { head, since } if since.is_empty() => merged(head, String::new()),
        Context::Merged { head, since } => {
            merged(head, format!("Since it began, {} landed. ", some_of(since, 20)))
        }
        Context::Clash { head, with } => merged(head, format!("It clashes with {with}. ")),
        Context::RedBase => {
            verdict.status = GateStatus::Error;
            format!(
                "{found}, and fails without this change too. Once the base passes, the Work has to merge that in"
            )
        }
    };
    Some(judging::record(work, verdict, log))
}

pub fn wait(team: &Team, work: &Work, wait: Option<Wait>) -> Change {
    let detail = wait.as_ref().map_or("it goes on".to_owned(), |wait| wait.describe(team));
    let mut after = work.clone();
    after.assessment.wait = wait;
    Change::of_record(after, EventKind::WorkQueued, detail)
}

/// A conflict is no failure, and is not counted among the Work's returns, unless it has been told of this very one.
pub fn resolve(team: &Team, work: &Work, head: &str) -> Option<Change> {
    let (State::Review(owner), Some(wait)) = (&work.state, &work.assessment.wait) else { return None };
    let (step, reason) = (
        Step { team, actor: Actor::Harness, before: work },
        format!("{} {}", wait.describe(team), remedy(head)),
    );
    let mut change = match work.assessment.conflicted_with.as_deref() == Some(head) {
        true => step.return_to_owner(owner, reason.clone()).unwrap_or_else(|| held_up(work, reason)),
        false => step.send_back(owner.clone(), EventKind::WorkReturned, reason, Kind::Returned),
    };
    change.work.assessment.conflicted_with = Some(head.to_owned());
    Some(change)
}

/// For Work that was inspected under other settings, or on a base that has been rewritten.
pub fn inspect_again(team: &Team, work: &Work) -> Change {
    let (mut after, was) = (work.clone(), &work.assessment);
    after.reassess(team);
    after.assessment.stays_accepted = was.stays_accepted || was.stage == Stage::Landing;
    Change::of_record(
        after,
        EventKind::GateRerun,
        "the project's settings or its base have changed".to_owned(),
    )
}

/// For Work that waits for an agent's review, once others have landed in `files`. If it conflicts now, it goes back
/// before a turn is spent on reviewing it.
pub fn inspect_beside(team: &Team, work: &Work, files: &[String]) -> Option<Change> {
    let assessment = &work.assessment;
    let is_waiting =
        work.status() == Status::Review && assessment.stage == Stage::Judging && assessment.trouble.is_none();
    let overlaps = assessment.changes.files.iter().any(|file| files.contains(file));
    (is_waiting && overlaps && !queue::has_entry(work)).then(|| {
        let mut after = work.clone();
        after.reassess(team);
        Change::of_record(after, EventKind::GateRerun, "other Work has landed in its files".to_owned())
    })
}

/// `commit` is its own merge, if there was anything to land.
pub fn land(team: &Team, work: &Work, commit: Option<String>, detail: String) -> Option<Change> {
    let State::Review(owner) = &work.state else { return None };
    let step = Step { team, actor: Actor::Harness, before: work };
    let mut change = step.to(State::Done(owner.clone()), EventKind::WorkLanded, work.reason.clone(), None);
    (change.work.assessment.landed, change.detail) = (commit, detail);
    Some(change)
}

/// For the Work that was to mend a red base, once something else has.
pub fn withdraw(team: &Team, work: &Work) -> Change {
    let (step, reason) =
        (Step { team, actor: Actor::Harness, before: work }, "the integration branch passes again");
    step.take_away(
        State::Cancelled(work.owner().cloned()),
        EventKind::WorkCancelled,
        reason.to_owned(),
        Kind::Cancelled,
    )
}
