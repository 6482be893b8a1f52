//! Handing jobs to runners and to other Nodes, one each, and taking in what they report.

use harness_proto::{
    Code, Error, Result,
    ids::{LeaseId, NodeId},
    limits,
    text::one_line,
    v1,
};
use uuid::Uuid;

use super::{
    job::{LOG_BYTES, found, lines},
    queue::LiveQueue,
};
use crate::{
    convert::{desired, parse, view},
    domain::{
        event::EventKind,
        lease::{self, Lease, Term},
        queue::{Found, checkers::REST},
        team::Member,
        work::{
            assessment::{GateStatus, Verdict},
            judging::DETAIL_BYTES,
        },
    },
    service::call::{Call, Checker, TeamTx},
    store,
};

pub async fn take_lease(call: Call, request: v1::TakeLeaseRequest) -> Result<v1::TakeLeaseResponse> {
    let call = call.polling().for_checkers();
    let attempt = async || {
        let (mut team, mut is_coming) = (None, false);
        let reply = call.command(async |tx, checker: &Checker| {
            team = Some(tx.team.id);
            Ok(v1::TakeLeaseResponse { lease: tx.grant_lease(checker, &request, &mut is_coming).await? })
        });
        let reply = reply.await?;
        let is_over = reply.lease.is_some() || (request.wait_ms == 0 && !is_coming);
        Ok::<_, Error>((team, is_over, reply))
    };
    let (team, is_over, first) = attempt().await?;
    let Some(team) = team.filter(|_| !is_over) else { return Ok(first) };
    let look = async || {
        // A look at the leases takes no lock, so any number of checkers can wait.
        let is_worth_it = !request.only_checks || request.wait_ms == 0 || {
            let leases = store::lease::list(&call.service.db.connect().await?, team).await?;
            leases.iter().any(|lease| lease.term == Term::Offered && lease.member.is_none())
        };
        let (_, is_over, reply) = if is_worth_it { attempt().await? } else { Default::default() };
        Ok((team, is_over, reply))
    };
    // One that would not wait does so for a merge that is being built.
    let wait_ms = if request.wait_ms == 0 { limits::WAIT_MS } else { request.wait_ms };
    call.service.wait_until(parse::deadline(wait_ms), look).await
}

pub async fn renew_lease(call: Call, request: v1::RenewLeaseRequest) -> Result<v1::RenewLeaseResponse> {
    let (call, deadline) = (call.for_checkers(), parse::deadline(request.wait_ms));
    let mut renewed = None;
    call.command(async |tx, checker: &Checker| {
        let lease = tx.held(checker, &request.lease_id).await?;
        if !lease.is_check() {
            tx.performed(checker, &lease).await?;
        }
        let mut stored = store::queue::get(&tx.db, tx.team.id).await?;
        let before = stored.clone();
        stored.queue.checkers.note_renewal(&checker.instance(&request.instance_id), tx.seconds());
        tx.db.write_all((stored != before).then(|| store::queue::save(tx.team.id, stored)));
        tx.db.write(store::lease::save(tx.team.id, &lease, tx.team.bounds.lease));
        renewed = Some((tx.team.id, lease.id));
        Ok(())
    })
    .await?;
    let Some((team, id)) = renewed.filter(|_| request.wait_ms > 0) else {
        return Ok(v1::RenewLeaseResponse {});
    };
    let is_over = call.service.wait_until(deadline, async || {
        let leases = store::lease::list(&call.service.db.connect().await?, team).await?;
        let is_over = leases.iter().all(|lease| (lease.id, lease.term) != (id, Term::Running));
        Ok((team, is_over, is_over))
    });
    if is_over.await? { Err(unwanted()) } else { Ok(v1::RenewLeaseResponse {}) }
}

pub async fn settle_lease(call: Call, request: v1::SettleLeaseRequest) -> Result<v1::SettleLeaseResponse> {
    let status = parse::gate_status(request.status)?
        .filter(|status| matches!(status, GateStatus::Passed | GateStatus::Failed | GateStatus::Error))
        .ok_or_else(|| parse::missing("status that a runner can give"))?;
    let (detail, log) =
        (one_line(&parse::storable(&request.detail, DETAIL_BYTES)), parse::storable(&request.log, LOG_BYTES));
    let call = call.for_checkers();
    call.command(async |tx, checker: &Checker| {
        let lease = tx.held(checker, &request.lease_id).await?;
        if !lease.is_check() {
            let work = tx.settle_work(checker, &lease, status, detail, log).await?;
            return Ok(v1::SettleLeaseResponse { work: Some(view::work(&tx.team, work)) });
        }
        let mut live = tx.live_queue().await?;
        tx.advance(&mut live).await?;
        let (_, check) = live.check(&lease.job).ok_or_else(unwanted)?;
        let verdict = Verdict {
            status,
            detail,
            evaluator: Some(checker.name().to_string()),
            has_log: !log.is_empty(),
            vacuous: request.vacuous,
            changed_tests: lines(&request.changed_tests),
            ran_tests: request.ran_tests,
            ..Verdict::pending(check.gate.clone(), 0)
        };
        let (work, is_ci, (found, millis)) = (check.work, check.gate.is_ci(), found(verdict, request.runs));
        // Whether that is the machine's fault or the base's is for the Team's own Node to say.
        if !is_ci && (status == GateStatus::Error || found.tally.has_red_base()) {
            tx.send_home(&mut live, checker, &lease, &request.instance_id, &found);
        } else {
            tx.take_in(&mut live, &lease.job, found, log, millis).await?;
        }
        tx.advance(&mut live).await?;
        let work = live.works.remove(&work).filter(|_| is_ci);
        Ok(v1::SettleLeaseResponse { work: work.map(|work| view::work(&tx.team, work)) })
    })
    .await
}

impl TeamTx {
    /// Verdicts come before Work, because somebody's Work waits for each.
    async fn grant_lease(
        &mut self,
        checker: &Checker,
        request: &v1::TakeLeaseRequest,
        is_coming: &mut bool,
    ) -> Result<Option<v1::Lease>> {
        let takes_checks = request.checks || request.only_checks || checker.runner().is_none();
        if takes_checks {
            self.require_checker(checker).await?;
        }
        let own = checker.runner().filter(|_| !request.only_checks);
        // The commit comes from the Node, and a runner that waited for a laptop to wake would be paid for.
        if self.team.landing().is_some() && !self.node().await?.online {
            return Ok(None);
        }
        if let Checker::Node { id, .. } = checker
            && store::node::get(&self.db, *id).await?.draining
        {
            return Ok(None);
        }
        if self.team.landing().is_some() {
            let (mut live, instance) = (self.live_queue().await?, checker.instance(&request.instance_id));
            live.queue.checkers.note_call(&instance, checker.name(), takes_checks, live.now);
            self.advance(&mut live).await?;
            let takes_checks = takes_checks && !live.queue.checkers.is_resting(&instance, live.now);
            let lease = self.grant_check(&mut live, checker, own, takes_checks);
            *is_coming = live.queue.is_building_for(checker.name(), takes_checks);
            if lease.is_none() && request.wait_ms == 0 && !*is_coming {
                live.queue.checkers.note_exit(&instance);
            }
            self.advance(&mut live).await?;
            if lease.is_some() {
                return Ok(lease);
            }
        }
        match own {
            Some(runner) => self.grant_work(runner).await,
            None => Ok(None),
        }
    }

    async fn require_checker(&self, checker: &Checker) -> Result<()> {
        let (id, name): (Uuid, _) = (checker.id(), checker.name());
        match store::queue::is_checker(&self.db, self.team.id, id).await? {
            true => Ok(()),
            false => Err(Code::NotAuthorized.because(
                format!("{name} may not take this Team's checks"),
                format!("Have an owner of the Team run `harness team check-on {name}`."),
            )),
        }
    }

    fn grant_check(
        &mut self,
        live: &mut LiveQueue,
        checker: &Checker,
        own: Option<&Member>,
        takes_checks: bool,
    ) -> Option<v1::Lease> {
        let offered =
            |job: &str| live.leases.iter().position(|lease| lease.job == job && lease.term == Term::Offered);
        let checks = live.queue.checks(&lease::taken(&live.leases));
        let (number, batch, check) = checks.into_iter().find_map(|(batch, check)| {
            let number = offered(&check.job())?;
            let is_for_it = match check.gate.is_ci() {
                true => own.is_some_and(|runner| live.leases[number].member == Some(runner.id)),
                false => takes_checks && live.queue.may_travel(batch, check),
            };
            is_for_it.then_some((number, batch, check))
        })?;
        let (id, work) = (LeaseId::generate(), live.works.get(&check.work)?);
        let lease = v1::Lease {
            id: id.to_string(),
            term_ms: self.team.bounds.lease.as_millis().try_into().unwrap_or(u32::MAX),
            ..desired::leased_check(&self.team, &live.queue, batch, check, work)
        };
        if check.gate.is_ci() {
            self.record(checker.name(), EventKind::LeaseTaken, Some(work.into()), id.to_string());
        }
        let (member, node) = (checker.runner().map(|runner| runner.id), checker.node());
        live.leases[number] = Lease {
            id,
            member,
            node,
            commit: lease.commit.clone(),
            term: Term::Running,
            ..live.leases[number].clone()
        };
        Some(lease)
    }

    pub(crate) async fn held(&self, checker: &Checker, id: &str) -> Result<Lease> {
        if checker.node().is_some() {
            self.require_checker(checker).await?;
        }
        let (id, leases): (LeaseId, _) = (id.parse()?, store::lease::list(&self.db, self.team.id).await?);
        let holder: (_, Option<NodeId>) = (checker.runner().map(|runner| runner.id), checker.node());
        let lease = leases
            .into_iter()
            .find(|it| (it.id, (it.member, it.node), it.term) == (id, holder, Term::Running));
        lease.ok_or_else(|| lease::lost("it was not renewed in time, or its result is no longer needed"))
    }

    fn send_home(
        &mut self,
        live: &mut LiveQueue,
        checker: &Checker,
        lease: &Lease,
        instance: &str,
        found: &Found,
    ) {
        live.queue
            .open_checks()
            .filter(|check| check.job() == lease.job)
            .for_each(|check| check.sent_home_by = Some(checker.instance(instance)));
        live.leases.retain(|other| other.job != lease.job);
        live.queue.checkers.rest(&checker.instance(instance), live.now);
        let why = if found.tally.has_red_base() { ", and fails there on the base too" } else { "" };
        let detail = format!("{}{why}. It is given no check for {} min", found.verdict.line(), REST / 60);
        self.record(checker.name(), EventKind::CheckerFailed, None, detail);
    }
}

pub(super) fn unwanted() -> Error {
    lease::lost("the Work has moved on, and no longer needs its result")
}
