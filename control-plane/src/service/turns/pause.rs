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
    service::call::{About, Call, Dirty, TeamTx},
    store,
};

pub async fn pause_run(call: Call, request: v1::PauseRunRequest) -> Result<v1::PauseRunResponse> {
    let run = change_run(&call, |tx, actor, run, _| {
        tx.team.require_host(actor, "pause a run")?;
        if run.pause_reason.is_some() {
            tx.mark(Dirty::Node);
            tx.db.write_all(request.interrupt.then(|| store::turn::interrupt(tx.team.id, None, None)));
            return Ok(());
        }
        tx.pause(&actor.name, run.id, PauseReason::Requested, request.interrupt);
        if actor.is_agent() {
            tx.raise(&run::pause_alert(&tx.team, &format!("its Host, {}, paused it", actor.name)));
        }
        Ok(())
    });
    Ok(v1::PauseRunResponse { run: Some(run.await?) })
}

pub async fn resume_run(call: Call, _: v1::ResumeRunRequest) -> Result<v1::ResumeRunResponse> {
    let run = change_run(&call, |tx, actor, run, used| {
        run::check_resume(&tx.team, actor, run.budget, used)?;
        tx.resume(actor, run.id);
        Ok(())
    });
    Ok(v1::ResumeRunResponse { run: Some(run.await?) })
}

pub async fn set_budget(call: Call, request: v1::SetBudgetRequest) -> Result<v1::SetBudgetResponse> {
    let asked = parse::budget(request.budget)?;
    let run =
        change_run(&call, |tx, actor, run, used| tx.set_budget(actor, &run, used, asked, request.clear));
    Ok(v1::SetBudgetResponse { run: Some(run.await?) })
}

/// A command on the open run. Its reply shows what the turn rules make of the change.
async fn change_run(
    call: &Call,
    change: impl FnOnce(&mut TeamTx, &Member, Run, Usage) -> Result<()>,
) -> Result<v1::Run> {
    let call = call.about(About::Run);
    call.command(async |tx, actor: &Member| {
        let id = tx.team.require_open(tx.run)?;
        let (run, used) = tx.run_and_usage(id).await?;
        change(tx, actor, run, used)?;
        tx.supervise_now().await?;
        tx.show_run(id).await
    })
    .await
}

impl TeamTx {
    /// With `clear`, the limits that are not `asked` for are dropped.
    pub(crate) fn set_budget(
        &mut self,
        actor: &Member,
        run: &Run,
        used: Usage,
        asked: Budget,
        clear: bool,
    ) -> Result<()> {
        let budget = asked.or(if clear { Budget::default() } else { run.budget });
        run::check_budget(&self.team, actor, run.budget, budget)?;
        if budget == run.budget {
            return Ok(());
        }
        self.record(&actor.name, EventKind::BudgetChanged, None, budget.to_string());
        self.db.write(store::run::set_budget(run.id, budget));
        self.resolve(&[Kind::BudgetWarning, Kind::WorkBudget], None);
        if run.pause_reason == Some(PauseReason::Budget) && budget.reached(used).is_none() {
            self.resume(actor, run.id);
        }
        Ok(())
    }

    fn resume(&mut self, actor: &Member, run: RunId) {
        self.record(&actor.name, EventKind::RunResumed, None, "");
        self.db.write(store::run::set_pause(run, None));
        self.db.write(store::history::clear(self.team.id, run, None));
        self.resolve(&[Kind::Paused, Kind::Failure, Kind::NoProgress, Kind::ReportParked], None);
    }
}
