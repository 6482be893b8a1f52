//! The jobs in a Team's repository: describing them to its Node, and taking in their outcomes.

use harness_proto::{
    Gate, Result,
    ids::Seq,
    limits,
    text::{clip, one_line},
    v1::{self, report_job_request::Outcome as Reported},
};

use crate::{
    convert::{parse, view},
    domain::{
        integration::Integration,
        node::Landing,
        paths,
        succession::Succession,
        team::{Actor, Team},
        work::{
            Work,
            assessment::{GateStatus, Verdict},
            job::{self, Finding, Inspection, Job, Outcome, Task},
            judging::DETAIL_BYTES,
        },
    },
    service::call::entry::{About, Call},
    store,
};

/// GitHub takes 65,536 characters for a pull request's description.
const DESCRIPTION_BYTES: usize = 60_000;
/// With room for the line that says what was left out, and for bytes that were not text.
pub(crate) const LOG_BYTES: usize = 7 * limits::LOG_END_BYTES;
const OBSTACLE_BYTES: usize = 7 << 10;

/// `works` are those with jobs, oldest first.
pub fn describe(
    team: &Team,
    integration: Integration,
    works: &[(Work, Seq)],
    succession: Option<Succession>,
) -> Option<v1::DesiredRepository> {
    let head = &integration.head;
    let jobs = works.iter().flat_map(|(work, seq)| {
        job::wanted(work, head.as_deref())
            .into_iter()
            .map(move |job| (*seq, describe_job(team, head, work, job)))
    });
    let sync = integration.sync.zip(integration.sync_job()).map(|(seq, id)| {
        let may_restart = (integration.opening || !team.run_is_open) && integration.seen.tip == *head;
        let task = Some(v1::job::Task::Sync(v1::SyncTask { onto: head.clone(), may_restart }));
        (seq, v1::Job { id, candidate: None, permission: v1::Permission::from(team.permission).into(), task })
    });
    let is_merge = |job: &v1::Job| matches!(job.task, Some(v1::job::Task::Land(_) | v1::job::Task::Sync(_)));
    let (merges, others): (Vec<(Seq, v1::Job)>, _) = jobs.chain(sync).partition(|(_, job)| is_merge(job));
    // One at a time, because each builds on the last.
    let first_merge = merges.into_iter().min_by_key(|(seq, _)| *seq);
    let mut jobs: Vec<v1::Job> = first_merge.into_iter().chain(others).map(|(_, job)| job).collect();
    if let Some(Succession { head, branches, landed, .. }) = succession.filter(|it| it.pending) {
        let branches =
            branches.into_iter().map(|(revision, branch)| v1::InheritedBranch { revision, branch }).collect();
        let task =
            v1::InheritTask { head, branches, landed: landed.into_iter().map(|it| it.commit).collect() };
        jobs = vec![v1::Job {
            id: Succession::JOB.to_owned(),
            task: Some(v1::job::Task::Inherit(task)),
            ..Default::default()
        }];
    }
    jobs.retain(|_| !team.archived);
    Some(v1::DesiredRepository {
        team_id: team.id.to_string(),
        team: team.name.to_string(),
        project_id: team.project.as_ref()?.id.to_string(),
        in_run: team.run_is_open,
        retired: team.archived,
        jobs,
        integration: (team.landing() == Some(Landing::Branch))
            .then(|| view::integration(team, integration.clone())),
    })
}

fn describe_job(team: &Team, head: &Option<String>, work: &Work, Job { id, task }: Job) -> v1::Job {
    let assessment = &work.assessment;
    let task = match task {
        Task::Inspect => v1::job::Task::Inspect(v1::InspectTask {
            gates: assessment.verdicts.iter().map(|verdict| verdict.gate.to_string()).collect(),
            paths: paths::strings(work.confines(team)),
        }),
        Task::Evaluate(gate) => v1::job::Task::Evaluate(gate.into()),
        Task::Follow { accepted, waived } => v1::job::Task::Follow(v1::FollowTask {
            pull_request: assessment.pull_request.clone(),
            summary: clip(&work.submission.summary, DESCRIPTION_BYTES).into_owned(),
            accepted,
            waived,
        }),
        Task::Land => {
            let passed = assessment.with(GateStatus::Passed).map(|verdict| &verdict.gate);
            let gates = passed.filter(|gate| gate.is_check()).map(Gate::to_string).collect();
            v1::job::Task::Land(v1::LandTask {
                onto: head.clone(),
                gates,
                settings: assessment.settings.clone(),
                ruled: assessment.tests_ruled_by.is_some(),
            })
        }
    };
    let candidate = v1::Candidate {
        work_id: work.id.to_string(),
        handle: work.handle.to_string(),
        title: one_line(&work.terms.title),
        branch: team.branch(work.id, work.handle).unwrap_or_default(),
        revision: work.submission.candidate.clone().unwrap_or_default(),
        fork: assessment.fork.clone().unwrap_or_default(),
        artifact_refs: work.submission.artifact_refs.clone(),
        trace: work.trace.clone(),
    };
    let permission = v1::Permission::from(job::permission(team, work)).into();
    v1::Job { id, candidate: Some(candidate), permission, task: Some(task) }
}

/// A landing's new head and its Work's `done` are written here, together or not at all.
pub async fn report_job(call: Call, request: v1::ReportJobRequest) -> Result<v1::ReportJobResponse> {
    let work = request.work_id.map(|work| work.parse()).transpose()?;
    let call = call.in_team(request.team_id.clone()).about(work.map_or(About::Team, About::Work));
    call.node_command(store::integration::get, async |tx, integration| {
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
            Outcome::Inspected(Inspection {
                commit: entry(&found.commit),
                fork: entry(&found.fork),
                settings: entry(&found.settings),
                empty: found.empty,
                tests: limits::list("the globs of tests", found.tests)?,
                defaults: found
                    .default_gates
                    .iter()
                    .map(|gate| Gate::parse_wanted(gate))
                    .collect::<Result<_>>()?,
                findings: found
                    .verdicts
                    .iter()
                    .map(|verdict| finding(team, verdict))
                    .collect::<Result<_>>()?,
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

fn finding(team: &Team, verdict: &v1::Verdict) -> Result<Finding> {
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
