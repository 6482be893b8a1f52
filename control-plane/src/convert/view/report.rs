//! What a report says of each Work, and of what needs its reader.

use harness_proto::{
    report_form::{self, Reported},
    text::{clip, counted, some_of},
    v1::{self, ConcernKind, WorkOutcome},
};

use super::{alert, request_briefly, usage};
use crate::{
    domain::{
        delivery::{Class, DeliveryContent},
        integration::Integration,
        node::Node,
        request::Request,
        team::Team,
        work::{
            Source, Status, Work,
            assessment::{GateStatus, Size, Verdict},
        },
    },
    store::result::Finished,
};

const TEXT_BYTES: usize = 1500;
/// Past either of these, a diff is unusually large. Lock files' lines do not count.
const MOST_LINES: i64 = 500;
const MOST_FILES: i64 = 25;

pub fn work_report(team: &Team, work: &Work, finished: &Finished) -> v1::WorkReport {
    let (assessment, account) = (&work.assessment, &finished.account);
    let outcome = match work.status() {
        Status::Cancelled => WorkOutcome::Cancelled,
        _ if work.reverted_by.is_some() => WorkOutcome::Reverted,
        _ if assessment.landed.is_some() => WorkOutcome::Landed,
        _ => WorkOutcome::Done,
    };
    let summary =
        if outcome == WorkOutcome::Cancelled { account.clone() } else { report_form::summary(account) };
    let passed = assessment.with(GateStatus::Passed).filter(|it| it.gate.runs_code() && it.is_evidence());
    let Size { files, added, removed, .. } = assessment.changes.size;
    let stays = matches!(outcome, WorkOutcome::Landed | WorkOutcome::Done);
    v1::WorkReport {
        id: work.id.to_string(),
        handle: work.handle.to_string(),
        title: work.terms.title.clone(),
        outcome: outcome.into(),
        summary: clip(&summary, TEXT_BYTES).into_owned(),
        owner: work.owner().map(|owner| owner.name.to_string()),
        created_by: work.creator.name.to_string(),
        files,
        added,
        removed,
        checks: passed.map(|it| clip(&it.gate.to_string(), 200).into_owned()).collect(),
        returns: finished.returns,
        usage: Some(usage(work.usage)),
        seconds: finished.seconds,
        concerns: if stays { concerns(team, work, finished) } else { Vec::new() },
        new_tests_fail_without_code: finished.tests_fail_alone,
        new_tests_untried: finished.tests_untried,
        reverted_by: work.reverted_by.map(|by| by.to_string()),
        closes: work.source.as_ref().and_then(Source::issue),
    }
}

fn concerns(team: &Team, work: &Work, finished: &Finished) -> Vec<v1::Concern> {
    let (assessment, changes, size) =
        (&work.assessment, &work.assessment.changes, work.assessment.changes.size);
    let list = |items: &[String]| (!items.is_empty()).then(|| some_of(items, 5));
    let gates = |is_it: fn(&Verdict) -> bool, tell: fn(&Verdict) -> String| {
        list(&Vec::from_iter(assessment.verdicts.iter().filter(|it| is_it(it)).map(tell)))
    };
    let name = |verdict: &Verdict| clip(&verdict.gate.to_string(), 80).into_owned();
    let waiver = |it: &Verdict| {
        format!(
            "{}, by {}: {}",
            clip(&it.gate.to_string(), 80),
            it.evaluator.as_deref().unwrap_or_default(),
            it.detail
        )
    };
    let ruling =
        assessment.tests_ruled_by.as_ref().map(|by| format!(" (accepted by {by})")).unwrap_or_default();
    // What a revert undoes is what was asked for.
    let is_asked_for = work.is_harness_own() && !work.reverts.is_empty();
    let of_files = |detail: Option<String>| detail.filter(|_| !is_asked_for);
    let tests = list(&assessment.changed_tests()).or(list(&changes.edited_tests));
    let is_large = size.files > MOST_FILES || size.added + size.removed - size.generated > MOST_LINES;
    let result = report_form::result(&finished.account).filter(|result| *result != Reported::Done);
    let all = [
        (ConcernKind::ChangedTests, of_files(tests.map(|tests| tests + &ruling))),
        (ConcernKind::WaivedGate, gates(|it| it.status == GateStatus::Waived, waiver)),
        (ConcernKind::Unchecked, (work.has_commit(team) && assessment.is_unchecked()).then(String::new)),
        (ConcernKind::NotDone, result.map(|result| format!("RESULT: {result}"))),
        (ConcernKind::IdleTests, (finished.tests_fail_alone == Some(false)).then(String::new)),
        (ConcernKind::Permissions, of_files(list(&changes.permissions))),
        (ConcernKind::Ci, of_files(list(&changes.ci))),
        (ConcernKind::Dependencies, of_files(list(&changes.dependencies))),
        (ConcernKind::FlakyCheck, gates(|it| it.flaky, name)),
        (
            ConcernKind::Large,
            of_files(is_large.then(|| {
                format!("{} in {}", counted(size.added + size.removed, "line"), counted(size.files, "file"))
            })),
        ),
        (ConcernKind::Assumptions, report_form::assumptions(&finished.account)),
        (ConcernKind::SkippedGate, gates(Verdict::is_skipped, name)),
    ];
    let concern = |(kind, detail): (ConcernKind, Option<String>)| {
        Some(v1::Concern { kind: kind.into(), detail: clip(&detail?, TEXT_BYTES).into_owned() })
    };
    all.into_iter().filter_map(concern).collect()
}

/// `None` for what stands for a Request, which is shown as that.
pub fn need(team: &Team, content: DeliveryContent) -> Option<v1::Need> {
    let work = content.work.map(|work| work.handle.to_string());
    if matches!(content.delivery.class, Class::Alert(_)) {
        let alert = alert(team, content);
        let text = clip(format!("{} {}", alert.text, alert.gist()).trim_end(), TEXT_BYTES).into_owned();
        return Some(v1::Need { command: alert.next_step().0, kind: alert.kind, text, work });
    }
    let message =
        content.message.filter(|it| it.origin.as_ref().is_none_or(|origin| origin.request.is_none()))?;
    let about = work.as_ref().map(|work| format!(" about {work}")).unwrap_or_default();
    Some(v1::Need {
        kind: "question".to_owned(),
        text: format!("{} asks{about}: {}", message.sender.name, clip(&message.content.body, TEXT_BYTES)),
        command: format!(
            "harness member message reply --message-id {} --team {} --body TEXT",
            message.handle(),
            team.name
        ),
        work,
    })
}

pub fn request_need(request: Request) -> v1::Need {
    let v1::Request { id, from, body, work, .. } = request_briefly(request);
    let (text, command) = (format!("{from} requests: {body}"), format!("harness request show {id}"));
    v1::Need { kind: "request".to_owned(), text, work, command }
}

pub fn offline_need(node: &Node) -> v1::Need {
    let text = format!("Node {} is offline, so nothing that is left can go on. Run this there:", node.name);
    v1::Need { kind: "node_offline".to_owned(), text, work: None, command: "harness doctor".to_owned() }
}

/// For a revert, or a commit of the user's, that no open run is there to finish.
pub fn correction_need(team: &Team, work: &Work) -> v1::Need {
    let (handle, title) = (work.handle, clip(&work.terms.title, 100));
    v1::Need {
        kind: "take_held_up".to_owned(),
        text: format!(
            "{handle} ({title}) could not land by itself. Nothing can be taken until a run has finished it, or it is cancelled."
        ),
        work: Some(handle.to_string()),
        command: format!("harness work show {handle} --team {}", team.name),
    }
}

pub fn base_need(team: &Team, integration: &Integration) -> v1::Need {
    v1::Need {
        kind: "take_held_up".to_owned(),
        text: format!(
            "Nothing can be taken until the base is brought in. {}",
            clip(&integration.last_sync, TEXT_BYTES)
        ),
        work: None,
        command: format!("harness team sync --team {}", team.name),
    }
}
