//! What becomes of a job whose runner has vanished.

use harness_proto::Result;

use super::{job::found, queue::LiveQueue};
use crate::{
    domain::{
        event::EventKind,
        lease::{Lease, Term},
        queue::Check,
        roster::HARNESS,
        team::Actor,
        work::{
            assessment::{GateStatus, Verdict},
            performing,
        },
    },
    service::call::{Checker, TeamTx},
    store,
};

impl TeamTx {
    /// Has each job whose runner has vanished offered again, or left for the Host, or for the Team's Node.
    pub(crate) async fn count_expiries(&mut self) -> Result<()> {
        let mut over = store::lease::list(&self.db, self.team.id).await?;
        over.retain(|lease| lease.term == Term::Over);
        if over.is_empty() {
            return Ok(());
        }
        let mut live = self.live_queue().await?;
        for lease in over {
            let again =
                Lease { node: None, term: Term::Offered, expiries: lease.expiries + 1, ..lease.clone() };
            live.leases.retain(|other| other.job != lease.job);
            let kept = match lease.is_check() {
                false => self.expire_work(again).await?,
                true => self.expire_check(&mut live, again).await?,
            };
            live.leases.extend(kept);
        }
        self.advance(&mut live).await.map(drop)
    }

    fn vanished(&self, lease: &Lease) -> Option<String> {
        let (runner, most) = (self.team.name_of(lease.member?), self.team.bounds.expiries);
        (lease.expiries >= most)
            .then(|| format!("{most} runners of {runner} took it, and vanished without a result"))
    }

    async fn expire_work(&mut self, lease: Lease) -> Result<Option<Lease>> {
        let Some(runner) = lease.member.and_then(|id| self.team.member(id)) else { return Ok(None) };
        let checker = Checker::Runner(runner.clone());
        let Ok((runner, work)) = self.performed(&checker, &lease).await else { return Ok(None) };
        self.record(HARNESS, EventKind::LeaseExpired, Some((&work).into()), lease.id.to_string());
        let Some(why) = self.vanished(&lease) else { return Ok(Some(lease)) };
        let blocked = performing::give_up(&self.team, runner, &work, why);
        self.carry_out(Actor::Harness, &work, blocked).await.map(|_| None)
    }

    async fn expire_check(&mut self, live: &mut LiveQueue, lease: Lease) -> Result<Option<Lease>> {
        let is_its = |check: &&mut Check| check.job() == lease.job;
        let Some(check) = live.queue.open_checks().find(is_its) else { return Ok(None) };
        if !check.gate.is_ci() && lease.expiries >= self.team.bounds.expiries {
            check.sent_home_by = Some(String::new());
        }
        let (gate, work) = (check.gate.clone(), live.works.get(&check.work));
        self.record(HARNESS, EventKind::LeaseExpired, work.map(Into::into), lease.id.to_string());
        match self.vanished(&lease) {
            _ if !gate.is_ci() => Ok(Some(Lease { member: None, ..lease })),
            None => Ok(Some(lease)),
            Some(detail) => {
                let (found, _) =
                    found(Verdict { status: GateStatus::Error, detail, ..Verdict::pending(gate, 0) }, None);
                self.take_in(live, &lease.job, found, String::new(), 0).await.map(|()| None)
            }
        }
    }
}
