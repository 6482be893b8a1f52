//! Takes in the outcomes of the jobs in a Team's repository.

use harness_proto::{
    Gate, Result,
    ids::{Handle, WorkId},
    limits,
    tally::{Subject, Tally},
    text::one_line,
    v1::{self, report_job_request::Outcome as Reported},
};

use super::queue::LiveQueue;
use crate::{
    convert::parse,
    domain::{
        integration::Base,
        queue::{Act, Built, Found, Point, Settings, Step},
        team::Team,
        work::{
            assessment::{Changes, GateStatus, Size, Verdict, Wait},
            job::{self, Finding, Inspection, Job, Outcome},
            judging::DETAIL_BYTES,
        },
    },
    identity::Caller,
    service::call::{Call, Dirty, TeamTx},
    store,
};

/// With room for the line that says what was left out, and for bytes that were not text.
pub(crate) const LOG_BYTES: usize = 7 * limits::LOG_END_BYTES;
const OBSTACLE_BYTES: usize = 7 << 10;

pub async fn report_job(call: Call, request: v1::ReportJobRequest) -> Result<v1::ReportJobResponse> {
    call.by_daemon(&request.team_id)?
        .command(async |tx, _: &Caller| {
            let integration = store::integration::get(&tx.db, tx.team.id).await?;
            let Some(integration) = integration.filter(|_| !tx.team.archived) else { return Ok(()) };
            let (job, reported) =
                (&*request.job_id, request.outcome.ok_or_else(|| parse::missing("outcome"))?);
            let reported = match reported {
                Reported::Inherited(found) => return tx.end_inheritance(integration, found).await,
                Reported::TriedTests(tried) => {
                    let work = request.work_id.unwrap_or_default().parse()?;
                    tx.db.write(store::result::set_tests_tried(tx.team.id, work, tried.fail));
                    tx.mark(Dirty::Node);
                    return Ok(());
                }
                reported if integration.sync_job().as_deref() == Some(job) => {
                    tx.end_sync(integration, outcome(&tx.team, reported)?)?;
                    tx.db.flush().await.map(|()| None)?
                }
                reported => Some(reported),
            };
            // First, so that no result is taken for Work that has been cancelled meanwhile.
            let mut live = tx.live_queue().await?;
            tx.advance(&mut live).await?;
            match (reported, request.work_id) {
                (None, _) => return Ok(()),
                (Some(reported), Some(work)) => {
                    tx.end_own_job(&mut live, work.parse()?, job, reported).await?
                }
                (Some(reported), None) => tx.end_queued_job(&mut live, job, reported).await?,
            }
            tx.advance(&mut live).await.map(drop)
        })
        .await?;
    Ok(v1::ReportJobResponse {})
}

impl TeamTx {
    async fn end_own_job(
        &mut self,
        live: &mut LiveQueue,
        work: WorkId,
        job: &str,
        reported: Reported,
    ) -> Result<()> {
        let Some(work) = live.works.values().find(|own| own.id == work) else { return Ok(()) };
        let Some(Job { task, .. }) = job::wanted(work).into_iter().find(|it| it.id == job) else {
            return Ok(());
        };
        if let Reported::Inspected(v1::Inspection { project_settings: Some(settings), .. }) = &reported {
            let v1::ProjectSettings { digest, json, folder } = settings.clone();
            live.queue.settings = Some(Settings { digest, json, folder });
        }
        let (handle, outcome) = (work.handle, outcome(&self.team, reported)?);
        self.change(live, handle, |team, work| job::conclude(team, work, &task, outcome)).await
    }

    async fn end_queued_job(&mut self, live: &mut LiveQueue, job: &str, reported: Reported) -> Result<()> {
        let build = live.queue.builds().find(|build| build.job == job);
        let (landing, check) = (live.queue.landing().filter(|landing| landing.job == job), live.check(job));
        let (is_landing, is_check) = (landing.is_some(), check.is_some());
        let works: Vec<Handle> = match (build, landing, check) {
            (Some(build), ..) => build.works.iter().map(|(work, _)| *work).collect(),
            (_, Some(landing), _) => landing.works.iter().map(|(work, _)| *work).collect(),
            (.., Some((batch, check))) => batch.works_in(check),
            _ => return Ok(()),
        };
        let acts: Vec<Act> = match reported {
            Reported::Built(built) => {
                live.with(&self.team, |queue, board| queue.take_built(board, job, self::built(built)))
            }
            Reported::Merged(merge) if is_landing => {
                return self.record_landing(live, parse::non_empty(entry(&merge.commit))).await;
            }
            Reported::Judged(verdict) if is_check => {
                let (own, log) = finding(&self.team, &verdict)?;
                let (found, millis) = found(own, verdict.runs);
                self.take_in(live, job, found, log, millis).await?;
                let wait = Some(Wait::Conflict { files: lines(&verdict.conflicts) });
                let conflicting = works.into_iter().filter(|_| !verdict.conflicts.is_empty());
                conflicting.map(|work| Act::Wait { work, wait: wait.clone() }).collect()
            }
            Reported::Outdated(_) => works.into_iter().map(|work| Act::Inspect { work }).collect(),
            Reported::Trouble(cause) => {
                works.into_iter().map(|work| Act::HoldUp { work, cause: entry(&cause) }).collect()
            }
            _ => return Err(parse::missing("outcome of that job")),
        };
        self.act(live, acts).await
    }
}

fn entry(text: &str) -> String {
    parse::storable(text, limits::ENTRY_BYTES)
}

fn built(v1::Built { start, steps, landed_since }: v1::Built) -> Built {
    use v1::built_step::Outcome::*;

    let point = |point: v1::Point| Point { commit: entry(&point.commit), tree: entry(&point.tree) };
    let step = |step: v1::BuiltStep| match step.outcome {
        Some(Merged(merge)) => Step::Merged(point(merge)),
        Some(Conflict(conflict)) => Step::Conflict(lines(&conflict.files)),
        Some(ConflictInBatch(_)) => Step::ConflictInBatch,
        Some(GivesWayTo(candidate)) => Step::GivesWay(candidate),
        Some(Outdated(_)) => Step::Outdated,
        Some(Trouble(cause)) => Step::Trouble(entry(&cause)),
        None => Step::Trouble("the Node did not say what came of its merge".to_owned()),
    };
    let (start, since) = (point(start.unwrap_or_default()), lines(&landed_since));
    Built { start, since, steps: steps.into_iter().map(step).collect() }
}

/// With how long a run took. A checker that gives no tally has run it once.
pub(super) fn found(verdict: Verdict, runs: Option<v1::CheckRuns>) -> (Found, u32) {
    let v1::CheckRuns { tally, millis, clash } = runs.unwrap_or_default();
    let mut found =
        Found { verdict, tally: Tally::default(), clash: clash.map(|name| one_line(&entry(&name))) };
    match tally {
        Some(tally) => found.tally = tally.into(),
        None => found.tally.count(Subject::Change, found.is_pass()),
    }
    found.verdict.flaky = found.is_pass() && found.tally.failures > 0;
    (found, millis)
}

fn outcome(team: &Team, reported: Reported) -> Result<Outcome> {
    Ok(match reported {
        Reported::Inspected(found) => {
            limits::at_most("the project", found.default_gates.len(), limits::GATES, "default gates")?;
            let defaults = found.default_gates.iter().map(|gate| Gate::parse_wanted(gate));
            let findings = found.verdicts.iter().map(|verdict| finding(team, verdict));
            Outcome::Inspected(Box::new(Inspection {
                tree: entry(&found.tree),
                fork_tree: entry(&found.fork_tree),
                definitions: found
                    .definitions
                    .iter()
                    .take(2 * limits::GATES)
                    .map(|(gate, digest)| (entry(gate), entry(digest)))
                    .collect(),
                conflicts: lines(&found.conflicts),
                commit: entry(&found.commit),
                fork: entry(&found.fork),
                settings: entry(&found.settings),
                empty: found.empty,
                tests: limits::list("the globs of tests", found.tests)?,
                defaults: defaults.collect::<Result<_>>()?,
                findings: findings.collect::<Result<_>>()?,
                changes: found.changes.map(changes).unwrap_or_default(),
            }))
        }
        Reported::Judged(verdict) => Outcome::Judged {
            finding: finding(team, &verdict)?,
            pull_request: verdict.pull_request.as_deref().map(entry),
        },
        Reported::Merged(merge) => Outcome::Merged {
            commit: parse::non_empty(entry(&merge.commit)),
            detail: entry(&merge.detail),
            warning: merge.warning.as_deref().map(entry),
            base: Base {
                commit: entry(&merge.base_commit),
                remote_ahead: merge.remote_ahead,
                merged_head: merge.merged_head.as_deref().map(entry),
            },
        },
        Reported::Obstructed(merge) => Outcome::Obstructed {
            commit: entry(&merge.commit),
            detail: parse::storable(&merge.detail, OBSTACLE_BYTES),
        },
        Reported::Trouble(cause) => Outcome::Trouble(entry(&cause)),
        Reported::Outdated(_) => Outcome::Outdated,
        Reported::Inherited(_) | Reported::Built(_) | Reported::TriedTests(_) => {
            return Err(parse::missing("outcome of that job"));
        }
    })
}

fn changes(found: v1::Changes) -> Changes {
    let [stat, diff] = [found.stat, found.diff].map(|text| parse::storable(&text, 2 * limits::ENTRY_BYTES));
    let v1::Changes { file_count, added, removed, generated, is_since_review, has_new_tests, .. } = found;
    Changes {
        files: lines(&found.files),
        stat,
        diff,
        is_since_review,
        size: Size { files: file_count, added, removed, generated },
        edited_tests: lines(&found.edited_tests),
        has_new_tests,
        ci: lines(&found.ci),
        dependencies: lines(&found.dependencies),
        permissions: lines(&found.permissions),
    }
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
        changed_tests: lines(&verdict.changed_tests),
        ran_tests: verdict.ran_tests,
        ..Verdict::pending(verdict.gate.parse()?, 0)
    };
    Ok((found, parse::storable(&verdict.log, LOG_BYTES)))
}

/// A list of names, each fit to be stored and shown.
pub(crate) fn lines(reported: &[String]) -> Vec<String> {
    reported.iter().take(limits::LIST_ENTRIES).map(|change| one_line(&parse::storable(change, 300))).collect()
}
