//! A Work with its gates, and the branch that it lands on.

use harness_proto::{report_form, v1};

use super::usage;
use crate::domain::{
    integration::{Integration, Take},
    paths,
    team::Team,
    work::{
        Status, Work,
        assessment::{Assessment, Verdict},
    },
};

pub fn work(team: &Team, work: Work) -> v1::Work {
    let dependencies = work.dependencies.iter().map(|link| v1::Dependency {
        id: link.id.to_string(),
        handle: link.handle.to_string(),
        status: v1::WorkStatus::from(link.status).into(),
    });
    let is_accepted_by_run =
        team.accepts_green_work() && !work.terms.needs_acceptance && team.latest_run == Some(work.run);
    v1::Work {
        id: work.id.to_string(),
        handle: work.handle.to_string(),
        status: v1::WorkStatus::from(work.status()).into(),
        version: work.version.0,
        owner: work.owner().map(|owner| owner.name.to_string()),
        ready: work.is_ready(),
        result: report_form::result(&work.submission.summary)
            .map(|result| result.to_string())
            .or(work.submission.brief_result.clone()),
        gates: gates(team, &work),
        changed_tests: work.assessment.changed_tests(),
        tests_ruled_by: work.assessment.tests_ruled_by.clone(),
        unchecked: work.is_submitted() && work.has_commit(team) && work.assessment.is_unchecked(),
        accept_when_green: work.terms.pre_accepted_by.is_some() || is_accepted_by_run,
        waits_for: work.assessment.wait.as_ref().map(|wait| wait.describe(team)),
        plan_first: work.terms.plan_first,
        earlier_summaries: work.submission.earlier_summaries.clone(),
        stage: (work.status() == Status::Review).then(|| v1::Stage::from(work.assessment.stage).into()),
        priority: v1::Priority::from(work.terms.priority).into(),
        claim_mode: v1::ClaimMode::from(work.terms.claim_mode).into(),
        eligible_roles: work.terms.eligible_roles.iter().map(ToString::to_string).collect(),
        parent: work.parent.map(|handle| handle.to_string()),
        dependencies: dependencies.collect(),
        paths: paths::strings(&work.terms.paths),
        branch: team.branch(work.id, work.handle),
        team_id: team.id.to_string(),
        team_run_id: work.run.to_string(),
        created_by: work.creator.name.to_string(),
        usage: Some(usage(work.usage)),
        title: work.terms.title,
        context: work.terms.context,
        completion_criteria: work.terms.completion_criteria,
        result_summary: work.submission.summary,
        artifact_refs: work.submission.artifact_refs,
        check_refs: work.submission.check_refs,
        candidate_revision: work.submission.candidate,
        reason: work.reason,
        trouble: work.assessment.trouble,
        pull_request: work.assessment.pull_request,
        landed_revision: work.assessment.landed,
        request_id: work.request.map(|id| id.to_string()),
        source_work_id: work.original.map(|id| id.to_string()),
        source: work.source.map(|source| source.name),
        reverts: work.reverts.iter().rev().map(|it| it.handle.to_string()).collect(),
        reverted_by: work.reverted_by.map(|by| by.to_string()),
    }
}

/// Submitted Work shows the gates that it faced. Other Work shows those that it will, with the last verdicts.
fn gates(team: &Team, work: &Work) -> Vec<v1::Gate> {
    let gate = |verdict: Verdict| gate(&work.assessment, verdict);
    if work.is_submitted() {
        return work.assessment.verdicts.iter().cloned().map(gate).collect();
    }
    let last_verdict = |gate| work.assessment.of(&gate).cloned().unwrap_or_else(|| Verdict::pending(gate, 0));
    work.gates(team, team.landing().is_some()).into_iter().map(last_verdict).map(gate).collect()
}

pub fn gate(assessment: &Assessment, verdict: Verdict) -> v1::Gate {
    let status = if verdict.is_skipped() { v1::GateStatus::Skipped } else { verdict.status.into() };
    let evidence =
        if assessment.is_verified(&verdict) { v1::Evidence::Verified } else { v1::Evidence::Claimed };
    v1::Gate {
        name: verdict.gate.to_string(),
        status: status.into(),
        evidence: verdict.is_evidence().then_some(evidence.into()),
        evaluator: verdict.evaluator,
        commit: verdict.commit,
        detail: verdict.detail,
        has_log: verdict.has_log,
        flaky: verdict.flaky,
    }
}

pub fn integration(team: &Team, integration: Integration) -> v1::Integration {
    v1::Integration {
        branch: team.integration_branch(),
        moved: integration.head.is_some() && integration.seen.tip == integration.head,
        head: integration.head,
        base: integration.seen.base,
        behind: integration.seen.behind,
        syncing: integration.sync.is_some(),
        last_sync: integration.last_sync,
        sync_failed: integration.sync_failed,
        trouble: integration.seen.trouble,
        base_commit: integration.base_commit,
        remote_ahead: integration.seen.remote_ahead,
        takes: integration.taken.unmerged.into_iter().map(take).collect(),
        merged_head: integration.taken.merged_head,
    }
}

fn take(Take { head, base_commit, branch, commit, pushed_to }: Take) -> v1::Take {
    v1::Take { head, base_commit, branch, commit, pushed_to }
}

pub fn proposal(work: Work) -> v1::ProposedWork {
    v1::ProposedWork {
        handle: work.handle.to_string(),
        title: work.terms.title,
        by: work.creator.name.to_string(),
    }
}
