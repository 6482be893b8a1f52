//! Handing a ci member's jobs to its runners, one each, and taking in what they report.

use harness_proto::{
    Code, Result,
    ids::LeaseId,
    limits,
    text::{ending, one_line},
    v1,
};

use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        roster::HARNESS,
        run,
        team::{Actor, Member},
        work::{
            Work,
            assessment::GateStatus,
            judging::DETAIL_BYTES,
            lease::{self, Job, Lease, Outcome, Term},
        },
    },
    service::{
        call::{Call, TeamTx},
        landing::job::{LOG_BYTES, changed_tests},
    },
    store,
};

pub async fn take_lease(call: Call, request: v1::TakeLeaseRequest) -> Result<v1::TakeLeaseResponse> {
    let (call, deadline) = (call.polling(), parse::deadline(request.wait_ms));
    let team = call.credential.team().ok_or_else(not_a_runner)?;
    call.service
        .wait_until(deadline, async || {
            let taken = call.command(async |tx, runner: &Member| {
                require_runner(runner)?;
                Ok(v1::TakeLeaseResponse { lease: tx.grant_lease(runner).await? })
            });
            taken.await.map(|reply| (team, reply.lease.is_some(), reply))
        })
        .await
}

pub async fn renew_lease(call: Call, request: v1::RenewLeaseRequest) -> Result<v1::RenewLeaseResponse> {
    call.command(async |tx, runner: &Member| {
        let (lease, work) = tx.held(runner, &request.lease_id).await?;
        lease.wanted(runner, &work).ok_or_else(unwanted)?;
        tx.db.write(store::lease::save(tx.team.id, &lease, tx.team.bounds.lease));
        Ok(v1::RenewLeaseResponse {})
    })
    .await
}

pub async fn settle_lease(call: Call, request: v1::SettleLeaseRequest) -> Result<v1::SettleLeaseResponse> {
    let status = parse::gate_status(request.status)?;
    let outcome = Outcome {
        status: status
            .filter(|status| matches!(status, GateStatus::Passed | GateStatus::Failed | GateStatus::Error))
            .ok_or_else(|| parse::missing("status that a runner can give"))?,
        detail: one_line(&parse::storable(&request.detail, DETAIL_BYTES)),
        log: parse::storable(&request.log, LOG_BYTES),
        changed_tests: changed_tests(&request.changed_tests),
        ran_tests: request.ran_tests,
    };
    call.command(async |tx, runner: &Member| {
        let (lease, work) = tx.held(runner, &request.lease_id).await?;
        let job = lease.wanted(runner, &work).ok_or_else(unwanted)?;
        tx.db.write(store::lease::delete(tx.team.id, &lease));
        // A Work's log has no verdict to go with, so it goes into the history.
        if matches!(job, Job::Perform(_)) && !outcome.log.is_empty() {
            let has_passed = outcome.status == GateStatus::Passed;
            let kind = if has_passed { EventKind::WorkFinding } else { EventKind::WorkFailure };
            tx.record(&runner.name, kind, Some((&work).into()), ending(&outcome.log, limits::TEXT_BYTES));
        }
        let after = match lease::conclude(&tx.team, runner, &work, job, outcome)? {
            Some(change) => tx.carry_out(runner.into(), &work, change).await?,
            None => work,
        };
        Ok(v1::SettleLeaseResponse { work: Some(view::work(&tx.team, after)) })
    })
    .await
}

impl TeamTx {
    /// Evaluations come first, because somebody's Work waits for each.
    async fn grant_lease(&mut self, runner: &Member) -> Result<Option<v1::Lease>> {
        let team = self.team.id;
        let (mut works, leases) = futures::try_join!(
            store::work::for_runner(&self.db, team, runner),
            store::lease::list(&self.db, team)
        )?;
        works.sort_by_key(|work| !matches!(Job::of(runner, work), Some(Job::Evaluate(_))));
        let may_work = self.open_run_status().await? == Some(run::Status::Running);
        let earlier = |work: &Work| {
            let mut own = leases.iter().filter(|it| (it.work, it.member) == (work.id, runner.id));
            own.find(|it| it.wanted(runner, work).is_some())
        };
        let is_free = |work: &&Work| match Job::of(runner, work) {
            Some(Job::Perform(_)) if !may_work => false,
            Some(_) => earlier(work).is_none_or(|lease| lease.term == Term::Counted),
            None => may_work && lease::take_up(&self.team, runner, work).is_some(),
        };
        let Some(chosen) = works.iter().find(is_free) else { return Ok(None) };
        // The commit comes from the Node, and a runner that waited for a laptop to wake would be paid for.
        if self.team.landing().is_some() && !self.node().await?.online {
            return Ok(None);
        }

        let mut work = store::work::get(&self.db, team, chosen.id).await?;
        if let Some(change) = lease::take_up(&self.team, runner, &work) {
            work = self.carry_out(runner.into(), &work, change).await?;
        }
        let (kind, job, commit) = match Job::of(runner, &work).ok_or_else(unwanted)? {
            job @ Job::Evaluate(_) => (v1::LeaseKind::Evaluation, job, work.submission.candidate.clone()),
            job => (v1::LeaseKind::Work, job, self.integration_head().await?),
        };
        let lease = Lease {
            id: LeaseId::generate(),
            work: work.id,
            member: runner.id,
            job: job.name(),
            commit,
            term: Term::Running,
            expiries: earlier(&work).map_or(0, |earlier| earlier.expiries),
        };
        let term = self.team.bounds.lease;
        self.db.write(store::lease::save(team, &lease, term));
        self.record(&runner.name, EventKind::LeaseTaken, Some((&work).into()), lease.id.to_string());
        Ok(Some(v1::Lease {
            id: lease.id.to_string(),
            kind: kind.into(),
            fork: work.assessment.fork.clone().filter(|_| kind == v1::LeaseKind::Evaluation),
            tests: work.assessment.tests.clone(),
            work: Some(view::work(&self.team, work)),
            commit: lease.commit,
            term_ms: term.as_millis().try_into().unwrap_or(u32::MAX),
        }))
    }

    async fn held(&self, runner: &Member, id: &str) -> Result<(Lease, Work)> {
        require_runner(runner)?;
        let (id, leases): (LeaseId, _) = (id.parse()?, store::lease::list(&self.db, self.team.id).await?);
        let lease =
            leases.into_iter().find(|it| (it.id, it.member, it.term) == (id, runner.id, Term::Running));
        let lease = lease.ok_or_else(|| {
            lease::lost("it was not renewed in time, or its job has gone to another runner")
        })?;
        let work = store::work::get(&self.db, self.team.id, lease.work).await?;
        Ok((lease, work))
    }

    /// Has each job whose runner has vanished offered again, or left for the Host.
    pub(crate) async fn count_expiries(&mut self) -> Result<()> {
        let team = self.team.id;
        let leases = store::lease::list(&self.db, team).await?;
        for lease in leases.into_iter().filter(|lease| lease.term == Term::Over) {
            self.db.flush().await?;
            let work = store::work::get(&self.db, team, lease.work).await?;
            let runner = self.team.member(lease.member).cloned();
            let wanted = runner.as_ref().and_then(|runner| Some((runner, lease.wanted(runner, &work)?)));
            let Some((runner, job)) = wanted else {
                self.db.write(store::lease::delete(team, &lease));
                continue;
            };
            self.record(HARNESS, EventKind::LeaseExpired, Some((&work).into()), lease.id.to_string());
            let lease = Lease { term: Term::Counted, expiries: lease.expiries + 1, ..lease };
            if lease.expiries < self.team.bounds.expiries {
                self.db.write(store::lease::save(team, &lease, self.team.bounds.lease));
            } else {
                self.db.write(store::lease::delete(team, &lease));
                self.carry_out(Actor::Harness, &work, lease::give_up(&self.team, runner, &work, job)).await?;
            }
        }
        Ok(())
    }
}

fn require_runner(member: &Member) -> Result<()> {
    if member.is_ci() { Ok(()) } else { Err(not_a_runner()) }
}

fn not_a_runner() -> harness_proto::Error {
    Code::NotAuthorized
        .because("only a ci member holds leases", "Use a ticket from `harness ticket create --ci`.")
}

fn unwanted() -> harness_proto::Error {
    lease::lost("the Work has moved on, and no longer needs its result")
}
