//! From review to done: what members may rule about gates, and what Harness does by itself once verdicts are in.

use harness_proto::{
    Code, Gate, Result,
    ids::{MembershipId, Version},
    report_form::{self, Reported},
    text::{clip, ending, one_line, some_of},
};

use super::{
    Change, Holder, State, Step, Work,
    assessment::{GateStatus, Stage, Verdict},
    require_version,
};
use crate::domain::{
    alert,
    delivery::Kind,
    event::EventKind,
    node::Landing,
    team::{Actor, Member, Team},
};

/// How much of a log goes back with the Work. With its quoting, it fits a prompt's share for a reason.
pub(super) const LOG_ENDING_BYTES: usize = 5000;
pub const DETAIL_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub enum Ruling {
    Review {
        approve: bool,
        reason: String,
    },
    Waive {
        gate: String,
        reason: String,
    },
    /// One gate, or all that the Node judges.
    Rerun {
        gate: Option<String>,
    },
}

pub fn rule(
    team: &Team,
    actor: &Member,
    work: &Work,
    expected: Option<Version>,
    ruling: Ruling,
) -> Result<Change> {
    let act = match ruling {
        Ruling::Review { .. } => "review",
        Ruling::Waive { .. } => "waive a gate of",
        Ruling::Rerun { .. } => "rerun the gates of",
    };
    let is_review = matches!(ruling, Ruling::Review { .. });
    if !is_review {
        team.require_host(actor, &format!("{act} Work"))?;
    }
    if work.is_owned_by(actor) && (is_review || (actor.is_agent() && matches!(ruling, Ruling::Waive { .. })))
    {
        return Err(Code::NotAuthorized
            .because(format!("you cannot {act} your own Work"), "Leave that to somebody else in the Team."));
    }
    require_version(actor, work, expected)?;
    if !matches!(work.state, State::Review(_)) {
        return Err(Code::InvalidTransition.because(
            format!("cannot {act} {}: it is {}, not in review", work.handle, work.status()),
            "Verdicts and waivers belong to one submission. Wait for the next.",
        ));
    }

    let mut after = work.clone();
    let by_actor = |old: &Verdict, status: GateStatus, reason: &str| Verdict {
        status,
        detail: one_line(&clip(reason, DETAIL_BYTES)),
        evaluator: Some(actor.name.to_string()),
        commit: work.submission.candidate.clone(),
        ..old.clone()
    };
    Ok(match ruling {
        Ruling::Review { approve, reason } => {
            let status = if approve { GateStatus::Passed } else { GateStatus::Failed };
            let mut change = Change::of_record(after, EventKind::GateJudged, String::new());
            for old in reviews_by(team, actor, work)? {
                let verdict = Verdict { has_log: !reason.is_empty(), ..by_actor(old, status, &reason) };
                change.detail = verdict.line();
                change.logs.push((verdict.gate.clone(), reason.clone()));
                change.work.assessment.set(verdict);
            }
            if !approve {
                change.work.note_request(actor.id, &reason);
            }
            change
        }
        Ruling::Waive { gate, reason } => {
            let verdict = by_actor(work.assessment.named(&gate)?, GateStatus::Waived, &reason);
            let detail = format!("{}: {reason}", verdict.gate);
            after.assessment.set(verdict);
            Change::of_record(after, EventKind::GateWaived, detail)
        }
        Ruling::Rerun { gate } => {
            let named =
                gate.map(|gate| work.assessment.named(&gate).map(|it| it.gate.clone())).transpose()?;
            match &named {
                Some(gate) => after.assessment.verdicts.retain(|verdict| verdict.gate != *gate),
                None => after.assessment.void_findings(),
            }
            if after.assessment.of(&Gate::PullRequest).is_none() {
                after.assessment.pull_request = None;
            }
            after.reassess(team);
            after.assessment.rerun = after.assessment.round;
            Change::of_record(after, EventKind::GateRerun, named.map(String::from).unwrap_or_default())
        }
    })
}

/// The review gates that `actor` speaks for. Nobody's approval overrules another's rejection.
fn reviews_by<'a>(team: &Team, actor: &Member, work: &'a Work) -> Result<Vec<&'a Verdict>> {
    let is_its_own = |verdict: &&Verdict| match &verdict.gate {
        Gate::Review(Some(name)) => team.named(name).is_ok_and(|reviewer| reviewer.id == actor.id),
        Gate::Review(None) if !actor.is_ci() => {
            verdict.status != GateStatus::Failed || verdict.evaluator.as_deref() == Some(&actor.name)
        }
        _ => false,
    };
    let reviews: Vec<&Verdict> = work.assessment.verdicts.iter().filter(is_its_own).collect();
    if reviews.is_empty() {
        return Err(Code::NotAuthorized.because(
            format!("{} has no review gate for you to rule on", work.handle),
            "Tell the Host what you found, with `harness member message send --to host --kind review_result`.",
        ));
    }
    Ok(reviews)
}

/// Who is woken for a review gate. If it names nobody, that is a member whose role says so, or else the Host.
pub fn reviewers(team: &Team, author: MembershipId, gate: &Gate) -> Vec<MembershipId> {
    if let Gate::Review(Some(name)) = gate {
        return team.named(name).into_iter().map(|reviewer| reviewer.id).collect();
    }
    let can = |member: &&Member| member.id != author && member.takes_mail();
    let by_role = team.members.iter().filter(can).filter(|member| member.role.key().contains("review"));
    let idlest = by_role.min_by_key(|member| member.working_on.is_some());
    idlest.map_or_else(|| alert::judges(team, author), |reviewer| vec![reviewer.id])
}

/// For a member that is leaving, and whose verdict on `work` nobody else could give. The Host is to hear of that, or
/// if the member can be kept, to deal with it first.
pub fn on_judge_leaving(member: &Member, work: &Work) -> Result<Option<Change>> {
    let names_it = |it: &&Verdict| matches!(&it.gate, Gate::Review(Some(name)) | Gate::Ci(name) if member.name.matches(name));
    // A runner is asked again for the merge.
    let is_awaited = |it: &&Verdict| {
        it.status == GateStatus::Pending || (it.status == GateStatus::Passed && it.gate.is_ci())
    };
    let awaited = work.assessment.verdicts.iter().filter(is_awaited).find(names_it);
    let Some(awaited) = awaited.filter(|_| matches!(work.state, State::Review(_))) else { return Ok(None) };
    if !member.is_ticketed() {
        let (handle, gate) = (work.handle, &awaited.gate);
        return Err(Code::InvalidTransition.because(
            format!("{handle} waits for a verdict from {}", member.name),
            format!("Wait for it, or `harness work waive {handle} --gate {gate} --reason R`."),
        ));
    }
    Ok(Some(record_error(work, awaited, format!("{} has left the Team", member.name))))
}

/// Puts on record that a verdict cannot be had.
pub(super) fn record_error(work: &Work, pending: &Verdict, detail: String) -> Change {
    record(work, Verdict { status: GateStatus::Error, detail, ..pending.clone() }, String::new())
}

/// Puts one verdict on record.
pub(super) fn record(work: &Work, verdict: Verdict, log: String) -> Change {
    let (detail, logs) = (verdict.line(), vec![(verdict.gate.clone(), log)]);
    let mut change = Change { logs, ..Change::of_record(work.clone(), EventKind::GateJudged, detail) };
    change.work.assessment.set(verdict);
    change
}

/// What follows from `change` without anybody's asking: a failed gate returns the Work. Changed tests, and files outside
/// its paths, do so once; after that they are for somebody else to allow. Green gates may accept it.
pub fn consequence(team: &Team, change: &Change) -> Option<Change> {
    let (work, assessment) = (&change.work, &change.work.assessment);
    let State::Review(owner) = &work.state else { return None };
    let step = Step { team, actor: Actor::Harness, before: work };
    let log_of = |is_it: &dyn Fn(&Gate) -> bool| {
        change.logs.iter().find(|(gate, _)| is_it(gate)).map_or("", |(_, log)| log)
    };
    let is_news = |failed: &&Verdict| failed.gate != Gate::OwnedPaths || !assessment.told_of_paths;
    if let Some(failed) = assessment.with(GateStatus::Failed).find(is_news) {
        let mut returned =
            step.return_to_owner(owner, failure_reason(work, log_of(&|gate| *gate == failed.gate)))?;
        returned.work.assessment.told_of_paths |= has_strayed(work);
        return Some(returned);
    }
    if has_strayed(work) {
        return None;
    }
    let is_checked = !assessment.with(GateStatus::Pending).any(|verdict| verdict.gate.is_check());
    if is_checked
        && !assessment.told_of_tests
        && !assessment.changed_tests().is_empty()
        && team.owner_of(work).is_some()
    {
        let log = log_of(&|gate| assessment.of(gate).is_some_and(|it| !it.changed_tests.is_empty()));
        let reason = tell_of_tests(work, log);
        let mut returned = step.send_back(owner.clone(), EventKind::WorkReturned, reason, Kind::Returned);
        returned.work.assessment.told_of_tests = true;
        return Some(returned);
    }
    let is_judged = assessment.stage == Stage::Judging && assessment.trouble.is_none();
    let is_accepted = is_judged && (assessment.stays_accepted || is_pre_accepted(team, work) == Some(Ok(())));
    is_accepted.then(|| step.accept(owner.clone(), String::new()).ok())?
}

/// Whether it would be accepted, and land on the integration branch, if its pending checks were to pass.
pub fn lacks_only_checks(team: &Team, work: &Work) -> bool {
    let mut hoped = Change::of_record(work.clone(), EventKind::GateJudged, String::new());
    for verdict in &mut hoped.work.assessment.verdicts {
        if verdict.status == GateStatus::Pending && verdict.gate.is_check() {
            (verdict.status, verdict.evaluator) = (GateStatus::Passed, Some(String::new()));
        }
    }
    hoped.work.assessment.wait = None;
    team.landing() == Some(Landing::Branch)
        && consequence(team, &hoped).is_some_and(|next| next.event == EventKind::WorkAccepted)
}

fn has_strayed(work: &Work) -> bool {
    work.assessment.with(GateStatus::Failed).any(|verdict| verdict.gate == Gate::OwnedPaths)
}

fn tell_of_tests(work: &Work, log: &str) -> String {
    let changes = clip(&some_of(work.assessment.changed_tests(), 20), DETAIL_BYTES).into_owned();
    let log = match ending(log, LOG_ENDING_BYTES) {
        "" => format!("\n`harness work log {}` has the run with the earlier tests.", work.handle),
        end => format!("\nThe end of the log with the earlier tests:\n{end}"),
    };
    format!(
        "Its checks pass, but it changes the tests that were there before it: {changes}.\nTake that back and make those \
         tests pass. Or, if they are meant to change, submit again and say why in the summary: somebody else will then \
         rule on it.{log}"
    )
}

fn failure_reason(work: &Work, log: &str) -> String {
    let failures: Vec<String> = work.assessment.with(GateStatus::Failed).map(Verdict::line).collect();
    let mut failures = clip(&failures.join("\n"), 2 * DETAIL_BYTES).into_owned();
    if has_strayed(work) {
        failures += "\nTake back what is outside its paths. Or submit again and say why it is needed: the Host is then asked.";
    }
    let (end, handle) = (ending(log, LOG_ENDING_BYTES), work.handle);
    // A short review is both the detail and the log.
    if end.is_empty() || work.assessment.with(GateStatus::Failed).any(|it| it.detail == end) {
        return failures;
    }
    format!("{failures}\nThe end of its log (`harness work log {handle}` has the rest):\n{end}")
}

/// `None` if nobody has accepted it in advance. An error says why that does not apply to this submission.
pub fn is_pre_accepted(team: &Team, work: &Work) -> Option<Result<(), &'static str>> {
    // A run accepts only what a check has passed on.
    let by_run = team.accepts_green_work() && !work.terms.needs_acceptance && !work.assessment.is_unchecked();
    let by = work.terms.pre_accepted_by.or(by_run.then_some(team.host))?;
    Some(match team.member(by).is_some_and(|by| by.is_agent() && work.is_owned_by(by)) {
        true => Err("an agent cannot accept its own Work"),
        false => is_green(work),
    })
}

/// Whether it can be accepted unread, once its gates are clear.
fn is_green(work: &Work) -> Result<(), &'static str> {
    let vouches =
        |verdict: &Verdict| work.assessment.is_verified(verdict) && verdict.gate != Gate::PullRequest;
    if report_form::result(&work.submission.summary).is_some_and(|result| result != Reported::Done) {
        Err("its author does not say that it is done")
    } else if work.assessment.empty {
        Err("it changes nothing")
    } else if !work.assessment.changed_tests().is_empty() {
        Err("it changes tests")
    } else if !work.assessment.with(GateStatus::Passed).any(vouches) {
        Err("none of its gates is verified")
    } else {
        Ok(())
    }
}

pub fn require_green(work: &Work) -> Result<()> {
    is_green(work).map_err(|why| {
        let handle = work.handle;
        Code::GateNotPassed
            .because(format!("{handle} needs reading: {why}"), format!("See `harness work show {handle}`."))
    })
}

impl Step<'_> {
    /// Work with a commit stays in review until it has landed.
    pub(super) fn accept(&self, owner: Holder, feedback: String) -> Result<Change> {
        let (handle, assessment) = (self.before.handle, &self.before.assessment);
        let refuse = |cause: String, next_step: String| Err(Code::GateNotPassed.because(cause, next_step));
        if let Some(wait) = &assessment.wait {
            return refuse(
                format!(
                    "{handle} cannot be accepted yet. {}",
                    wait.describe(self.team).trim_end_matches('.')
                ),
                format!("`harness work why {handle}` says what happens next."),
            );
        }
        if assessment.unclear().next().is_some() {
            let unclear = some_of(assessment.unclear().map(Verdict::line), 3);
            return refuse(
                format!("{handle} has gates that have not passed: {unclear}"),
                format!(
                    "Wait with `harness work show {handle} --wait`, request changes, or \
                     `harness work waive {handle} --gate GATE --reason R`."
                ),
            );
        }
        if assessment.stage == Stage::Inspecting {
            let why = assessment.trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
            return refuse(
                format!("Node {} has not inspected the candidate of {handle}{why}", self.team.node_name),
                format!("`harness work why {handle}` says what to do."),
            );
        }
        let lands = self.before.has_commit(self.team);
        let tell = (!feedback.is_empty()).then_some(Kind::Accepted);
        let state = if lands { State::Review(owner) } else { State::Done(owner) };
        let mut change = self.to(state, EventKind::WorkAccepted, feedback, tell);
        change.work.assessment.stage = if lands { Stage::Landing } else { Stage::Judging };
        if self.actor.id().is_some() && !assessment.changed_tests().is_empty() {
            change.work.assessment.tests_ruled_by = Some(self.actor.name().to_string());
        }
        let is_ruled = change.work.assessment.tests_ruled_by.is_some();
        let notes = [
            (is_ruled, "Its changes to the tests are accepted with it."),
            (lands && assessment.is_unchecked(), "No check has passed on it."),
        ];
        for (_, note) in notes.into_iter().filter(|(holds, _)| *holds) {
            change.detail = format!("{}\n{note}", change.detail).trim_start().to_owned();
        }
        Ok(change)
    }

    /// `None` once it has been returned as often as Harness may do so.
    pub(super) fn return_to_owner(&self, owner: &Holder, reason: String) -> Option<Change> {
        let returns = self.before.assessment.returns;
        (returns < self.team.bounds.returns).then(|| {
            let mut change = self.send_back(owner.clone(), EventKind::WorkReturned, reason, Kind::Returned);
            change.work.assessment.returns = returns + 1;
            change
        })
    }
}
