//! The merge queue's jobs, as a Node or a runner is told them.

use std::collections::BTreeMap;

use harness_proto::{
    ids::Handle,
    text::{one_line, some_of},
    v1::{self, job::Task},
};

use super::candidate;
use crate::{
    convert::view,
    domain::{
        lease::{self, Lease, Term},
        queue::{Batch, Build, Check, CheckKind, Landing, Queue},
        team::Team,
        work::Work,
    },
};

type Works = BTreeMap<Handle, Work>;

/// Those of the Team's own Node.
pub(super) fn jobs(team: &Team, queue: &Queue, leases: &[Lease], works: &Works) -> Vec<v1::Job> {
    let submitted = |handle: &Handle| {
        let work = works.get(handle)?;
        Some(candidate(team, work, work.submission.candidate.clone()?))
    };
    let job = |id: String, batch: &Batch, candidate: Option<v1::Candidate>, task: Task| v1::Job {
        id,
        candidate,
        permission: v1::Permission::from(batch.class.permission).into(),
        task: Some(task),
    };
    let landing =
        queue.landing().map(|it| job(it.job.clone(), it.batch, None, Task::Land(land_task(&it, works))));
    let builds = queue.builds().map(|Build { job: id, batch, head, onto, works, resolving }| {
        let steps = works
            .iter()
            .map(|(work, gives_way)| v1::BuildStep { candidate: submitted(work), gives_way: *gives_way });
        let task = v1::BuildTask {
            batch: batch.id,
            head: head.map(str::to_owned),
            onto: onto.map(str::to_owned),
            settings: batch.class.settings.clone(),
            steps: steps.collect(),
            resolving: resolving.into_iter().map(str::to_owned).collect(),
        };
        job(id, batch, None, Task::Build(task))
    });
    let is_own =
        |check: &Check| leases.iter().any(|lease| lease.term == Term::Lasting && lease.job == check.job());
    let checks = queue.checks(&lease::taken(leases)).into_iter().filter(|(_, check)| is_own(check));
    let checks = checks.map(|(batch, check)| {
        job(check.job(), batch, submitted(&check.work), Task::Check(check_task(batch, check)))
    });
    landing.into_iter().chain(builds).chain(checks).collect()
}

fn land_task(
    Landing { batch, onto, start_tree, end, works: landing, .. }: &Landing,
    works: &Works,
) -> v1::LandTask {
    let landing =
        || landing.iter().filter(|(_, merge)| merge.is_some()).filter_map(|(handle, _)| works.get(handle));
    let titles: String =
        landing().map(|work| format!("\n{}: {:.200}", work.handle, one_line(&work.terms.title))).collect();
    v1::LandTask {
        onto: Some((*onto).to_owned()),
        settings: batch.class.settings.clone(),
        commit: end.commit.clone(),
        start_tree: (*start_tree).to_owned(),
        message: format!("Land {}\n{titles}", some_of(landing().map(|work| work.handle), 8)),
        ..Default::default()
    }
}

fn check_task(batch: &Batch, check: &Check) -> v1::CheckTask {
    v1::CheckTask {
        gate: check.gate.to_string(),
        commit: check.point.commit.clone(),
        base: check.base.clone(),
        ruled: batch.class.ruled,
        rules: Some(check.rules.into()),
        settings: Some(v1::ProjectSettings { digest: batch.class.settings.clone(), ..Default::default() }),
        find_clash: check.kind == CheckKind::FindClash,
        is_rerun: check.is_rerun,
        is_candidate: check.kind == CheckKind::Candidate,
    }
}

/// Without its id and its term. `work` is the first that has the gate.
pub fn leased_check(team: &Team, queue: &Queue, batch: &Batch, check: &Check, work: &Work) -> v1::Lease {
    let (mut task, is_ci) = (check_task(batch, check), check.gate.is_ci());
    task.settings = queue.settings.clone().filter(|_| !is_ci).map(|it| v1::ProjectSettings {
        digest: it.digest,
        json: it.json,
        folder: it.folder,
    });
    v1::Lease {
        kind: (if is_ci { v1::LeaseKind::Evaluation } else { v1::LeaseKind::Check }).into(),
        work: is_ci.then(|| view::work(team, work.clone())),
        works: batch.works_in(check).iter().map(Handle::to_string).collect(),
        commit: Some(task.commit.clone()),
        fork: Some(task.base.clone()),
        tests: work.assessment.tests.clone(),
        permission: v1::Permission::from(batch.class.permission).into(),
        check: Some(task),
        ..Default::default()
    }
}
