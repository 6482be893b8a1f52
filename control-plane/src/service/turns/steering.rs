//! Holding a run back and letting it go on: pauses and budgets.

use harness_proto::{Result, ids::RunId, v1};

use crate::{
    convert::parse,
    domain::{
        alert::Kind,
        budget::{Budget, Usage},
        event::EventKind,
        run::{self, PauseReason, Run},
        team::Member,
    },
    identity::Credential,
    service::{
        Service,
        call::{
            entry::{About, Call, nothing},
            team_tx::Unit,
        },
    },
    store,
};

impl Service {
    pub async fn pause_run(
        &self,
        credential: Credential,
        mut request: v1::PauseRunRequest,
    ) -> Result<v1::PauseRunResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let run = self.steer(call, |unit, actor, run, _| {
            unit.team.require_host(actor, "pause a run")?;
            if run.pause_reason.is_some() {
                unit.stirred = true;
                unit.tx
                    .write_all(request.interrupt.then(|| store::turn::interrupt(unit.team.id, None, None)));
                return Ok(());
            }
            unit.pause(&actor.name, run.id, PauseReason::Requested, request.interrupt);
            if actor.is_agent() {
                unit.raise(&run::pause_alert(&unit.team, &format!("its Host, {}, paused it", actor.name)));
            }
            Ok(())
        });
        Ok(v1::PauseRunResponse { run: Some(run.await?) })
    }

    pub async fn resume_run(
        &self,
        credential: Credential,
        mut request: v1::ResumeRunRequest,
    ) -> Result<v1::ResumeRunResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let run = self.steer(call, |unit, actor, run, used| {
            run::check_resume(&unit.team, actor, run.budget, used)?;
            unit.resume(actor, run.id);
            Ok(())
        });
        Ok(v1::ResumeRunResponse { run: Some(run.await?) })
    }

    pub async fn set_budget(
        &self,
        credential: Credential,
        mut request: v1::SetBudgetRequest,
    ) -> Result<v1::SetBudgetResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let asked = parse::budget(request.budget)?;
        let run = self.steer(call, |unit, actor, run, used| {
            let budget = asked.or(if request.clear { Budget::default() } else { run.budget });
            run::check_budget(&unit.team, actor, run.budget, budget)?;
            if budget == run.budget {
                return Ok(());
            }
            unit.record(&actor.name, EventKind::BudgetChanged, None, budget.to_string());
            unit.tx.write(store::run::set_budget(run.id, budget));
            unit.tx.write(store::delivery::resolve(unit.team.id, &[Kind::BudgetWarning], None));
            if run.pause_reason == Some(PauseReason::Budget) && budget.reached(used).is_none() {
                unit.resume(actor, run.id);
            }
            Ok(())
        });
        Ok(v1::SetBudgetResponse { run: Some(run.await?) })
    }

    /// A command on the open run. Its reply shows what the turn rules make of the change.
    async fn steer(
        &self,
        call: Call,
        change: impl FnOnce(&mut Unit, &Member, Run, Usage) -> Result<()>,
    ) -> Result<v1::Run> {
        self.command(call, nothing, async |unit, actor, ()| {
            let id = unit.team.require_open(unit.run)?;
            let (run, used) = futures::try_join!(
                store::run::get(&unit.tx, id),
                store::usage::of_run(&unit.tx, unit.team.id, id)
            )?;
            change(unit, actor, run, used)?;
            unit.look_now().await?;
            unit.show_run(id).await
        })
        .await
    }
}

impl Unit {
    fn resume(&mut self, actor: &Member, run: RunId) {
        self.record(&actor.name, EventKind::RunResumed, None, "");
        self.tx.write(store::run::set_pause(run, None));
        self.tx.write(store::situation::clear(self.team.id, run, None));
        self.tx.write(store::delivery::resolve(
            self.team.id,
            &[Kind::Paused, Kind::Failure, Kind::NoProgress],
            None,
        ));
    }
}
