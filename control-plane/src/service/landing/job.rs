//! Takes in the outcomes of the jobs in a Team's repository.

use harness_proto::{
    Gate, Result, limits,
    text::one_line,
    v1::{self, report_job_request::Outcome as Reported},
};

use crate::{
    convert::parse,
    domain::{
        integration::Integration,
        team::{Actor, Team},
        work::{
            assessment::{Changes, GateStatus, Verdict},
            job::{self, Finding, Inspection, Job, Outcome, Task},
            judging::DETAIL_BYTES,
        },
    },
    identity::Caller,
    service::call::{About, Call},
    store,
};

/// With room for the line that says what was left out, and for bytes that were not text.
pub(crate) const LOG_BYTES: usize = 7 * limits::LOG_END_BYTES;
const OBSTACLE_BYTES: usize = 7 << 10;

/// A landing's new head and its Work's `done` are written here, together or not at all.
pub async fn report_job(call: Call, request: v1::ReportJobRequest) -> Result<v1::ReportJobResponse> {
    let work = request.work_id.map(|work| work.parse()).transpose()?;
    let call = call.by_daemon(&request.team_id)?.about(work.map_or(About::Team, About::Work));
    call.command(async |tx, _: &Caller| {
        let integration = store::integration::get(&tx.db, tx.team.id).await?;
        let Some(integration) = integration.filter(|_| !tx.team.archived) else { return Ok(()) };
        let outcome = match request.outcome.ok_or_else(|| parse::missing("outcome"))? {
            Reported::Inherited(found) => return tx.end_inheritance(integration, found).await,
            reported => outcome(&tx.team, reported)?,
        };
        if work.is_none() {
            let is_wanted = integration.sync_job() == Some(request.job_id);
            return if is_wanted { tx.end_sync(integration, outcome) } else { Ok(()) };
        }
        let work = tx.work()?;
        let wanted = job::wanted(&work, integration.head.as_deref());
        let Some(Job { task, .. }) = wanted.iter().find(|job| job.id == request.job_id) else {
            return Ok(());
        };
        let Some(change) = job::conclude(&tx.team, &work, task, outcome) else { return Ok(()) };
        if let (Task::Land, Some(landed)) = (task, &change.work.assessment.landed) {
            tx.save_integration(Integration { head: Some(landed.clone()), ..integration });
        }
        tx.carry_out(Actor::Harness, &work, change).await.map(drop)
    })
    .await?;
    Ok(v1::ReportJobResponse {})
}

fn outcome(team: &Team, reported: Reported) -> Result<Outcome> {
    let entry = |text: &str| parse::storable(text, limits::ENTRY_BYTES);
    Ok(match reported {
        Reported::Inspected(found) => {
            limits::at_most("the project", found.default_gates.len(), limits::GATES, "default gates")?;
            let defaults = found.default_gates.iter().map(|gate| Gate::parse_wanted(gate));
            let findings = found.verdicts.iter().map(|verdict| finding(team, verdict));
            Outcome::Inspected(Inspection {
                commit: entry(&found.commit),
                fork: entry(&found.fork),
                settings: entry(&found.settings),
                empty: found.empty,
                tests: limits::list("the globs of tests", found.tests)?,
                defaults: defaults.collect::<Result<_>>()?,
                findings: findings.collect::<Result<_>>()?,
                changes: found.changes.map(changes).unwrap_or_default(),
            })
        }
        Reported::Judged(verdict) => Outcome::Judged {
            finding: finding(team, &verdict)?,
            pull_request: verdict.pull_request.as_deref().map(entry),
        },
        Reported::Merged(merge) => Outcome::Merged {
            commit: parse::non_empty(entry(&merge.commit)),
            detail: entry(&merge.detail),
            warning: merge.warning.as_deref().map(entry),
        },
        Reported::Obstructed(merge) => Outcome::Obstructed {
            commit: entry(&merge.commit),
            detail: parse::storable(&merge.detail, OBSTACLE_BYTES),
        },
        Reported::Trouble(cause) => Outcome::Trouble(entry(&cause)),
        Reported::Outdated(_) => Outcome::Outdated,
        Reported::Inherited(_) => return Err(parse::missing("outcome of that job")),
    })
}

fn changes(v1::Changes { files, stat, diff, is_since_review }: v1::Changes) -> Changes {
    let [stat, diff] = [stat, diff].map(|text| parse::storable(&text, 2 * limits::ENTRY_BYTES));
    Changes { files: changed_tests(&files), stat, diff, is_since_review }
}

pub(crate) fn finding(team: &Team, verdict: &v1::Verdict) -> Result<Finding> {
    let status = parse::gate_status(verdict.status)?.filter(|status| *status != GateStatus::Waived);
    let found = Verdict {
        status: status.ok_or_else(|| parse::missing("status that a Node can give"))?,
        detail: one_line(&parse::storable(&verdict.detail, DETAIL_BYTES)),
        evaluator: Some(team.node_name.to_string()),
        commit: parse::non_empty(parse::storable(&verdict.commit, limits::NAME_CHARS)),
        has_log: !verdict.log.is_empty(),
        vacuous: verdict.vacuous,
        changed_tests: changed_tests(&verdict.changed_tests),
        ran_tests: verdict.ran_tests,
        ..Verdict::pending(verdict.gate.parse()?, 0)
    };
    Ok((found, parse::storable(&verdict.log, LOG_BYTES)))
}

pub(crate) fn changed_tests(reported: &[String]) -> Vec<String> {
    reported.iter().take(limits::LIST_ENTRIES).map(|change| one_line(&parse::storable(change, 300))).collect()
}
