//! Leases on Work that a ci member owns.

use harness_proto::{Result, limits, text::ending, v1};

use super::lease::unwanted;
use crate::{
    convert::view,
    domain::{
        event::EventKind,
        lease::{Lease, Term},
        run,
        team::Member,
        work::{Work, assessment::GateStatus, performing},
    },
    service::call::{Checker, TeamTx},
    store,
};

impl TeamTx {
    pub(super) async fn grant_work(&mut self, runner: &Member) -> Result<Option<v1::Lease>> {
        let team = self.team.id;
        let (works, leases, status) = futures::try_join!(
            store::work::for_runner(&self.db, team, runner),
            store::lease::list(&self.db, team),
            self.open_run_status(),
        )?;
        let earlier =
            |work: &Work| leases.iter().find(|it| Some(&it.job) == performing::job(runner, work).as_ref());
        let is_free = |work: &&Work| match performing::job(runner, work) {
            Some(_) => earlier(work).is_none_or(|lease| lease.term == Term::Offered),
            None => performing::take_up(&self.team, runner, work).is_some(),
        };
        let Some(chosen) = works.iter().find(is_free).filter(|_| status == Some(run::Status::Running)) else {
            return Ok(None);
        };
        let mut work = store::work::get(&self.db, team, chosen.id).await?;
        if let Some(change) = performing::take_up(&self.team, runner, &work) {
            work = self.carry_out(runner.into(), &work, change).await?;
        }
        let lease = Lease {
            member: Some(runner.id),
            term: Term::Running,
            expiries: earlier(&work).map_or(0, |earlier| earlier.expiries),
            ..Lease::offer(
                performing::job(runner, &work).ok_or_else(unwanted)?,
                work.id,
                self.integration_head().await?,
            )
        };
        let (term, outdated) =
            (self.team.bounds.lease, leases.iter().filter(|old| old.work == lease.work && !old.is_check()));
        self.db.write_all(outdated.map(|old| store::lease::delete(team, old)));
        self.db.write(store::lease::save(team, &lease, term));
        self.record(&runner.name, EventKind::LeaseTaken, Some((&work).into()), lease.id.to_string());
        Ok(Some(v1::Lease {
            id: lease.id.to_string(),
            kind: v1::LeaseKind::Work.into(),
            works: vec![work.handle.to_string()],
            work: Some(view::work(&self.team, work)),
            commit: lease.commit,
            term_ms: term.as_millis().try_into().unwrap_or(u32::MAX),
            ..Default::default()
        }))
    }

    /// The Work of a lease, if the board still wants that carried out.
    pub(super) async fn performed<'a>(
        &self,
        checker: &'a Checker,
        lease: &Lease,
    ) -> Result<(&'a Member, Work)> {
        let found = checker.runner().zip(self.find_work(Some(lease.work)).await?);
        found
            .filter(|(runner, work)| performing::job(runner, work).as_ref() == Some(&lease.job))
            .ok_or_else(unwanted)
    }

    pub(super) async fn settle_work(
        &mut self,
        checker: &Checker,
        lease: &Lease,
        status: GateStatus,
        detail: String,
        log: String,
    ) -> Result<Work> {
        let (runner, work) = self.performed(checker, lease).await?;
        self.db.write(store::lease::delete(self.team.id, lease));
        // A Work's log has no verdict to go with, so it goes into the history.
        if !log.is_empty() {
            let kind =
                if status == GateStatus::Passed { EventKind::WorkFinding } else { EventKind::WorkFailure };
            self.record(&runner.name, kind, Some((&work).into()), ending(&log, limits::TEXT_BYTES));
        }
        match performing::conclude(&self.team, runner, &work, status, detail, &log)? {
            Some(change) => self.carry_out(runner.into(), &work, change).await,
            None => Ok(work),
        }
    }
}
