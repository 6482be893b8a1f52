//! Runs: opening, watching and ending them.

use harness_proto::{
    Result,
    ids::{RunId, Seq},
    limits,
    text::clip,
    v1,
};

use super::{
    Service,
    command::{About, Call, Unit, nothing},
    parse, view,
};
use crate::{
    domain::{
        event::EventKind,
        run::{self, Status},
        summary,
        team::Member,
    },
    identity::Credential,
    store,
};

impl Service {
    pub async fn create_run(
        &self,
        credential: Credential,
        mut request: v1::CreateRunRequest,
    ) -> Result<v1::CreateRunResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let (objective, specs) = (parse::objective(request.objective)?, parse::specs(request.members)?);
        self.command(call, nothing, async |unit, actor, ()| {
            unit.team.require_host(actor, "open a run")?;
            let node = store::node::get(&unit.tx, unit.team.node).await?;
            unit.admit_agents(actor, specs, unit.team.permission, &node)?;
            Ok(v1::CreateRunResponse { run: Some(unit.open_run(actor, objective).await?) })
        })
        .await
    }

    pub async fn list_runs(
        &self,
        credential: Credential,
        request: v1::ListRunsRequest,
    ) -> Result<v1::ListRunsResponse> {
        let (unit, _) = self.query(Call::new(credential, request.scope, About::Team)).await?;
        let page = store::run::list(&unit.tx, unit.team.id, request.before).await?;
        Ok(v1::ListRunsResponse {
            runs: page.items.into_iter().map(view::run_summary).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn get_run(
        &self,
        credential: Credential,
        request: v1::GetRunRequest,
    ) -> Result<v1::GetRunResponse> {
        let (mut unit, _) = self.query(Call::new(credential, request.scope, About::Run)).await?;
        Ok(v1::GetRunResponse { run: Some(unit.show_run(unit.run()?).await?) })
    }

    pub async fn get_board_summary(
        &self,
        credential: Credential,
        request: v1::GetBoardSummaryRequest,
    ) -> Result<v1::GetBoardSummaryResponse> {
        let (unit, _) = self.query(Call::new(credential, request.scope, About::Run)).await?;
        let (tx, run) = (&unit.tx, unit.run()?);
        let (counts, members) =
            futures::try_join!(store::run::counts(tx, run), store::run::members(tx, unit.team.id, run))?;
        Ok(v1::GetBoardSummaryResponse {
            summary: summary::board(counts, &members),
            works: Some(view::counts(counts)),
        })
    }

    pub async fn list_events(
        &self,
        credential: Credential,
        request: v1::ListEventsRequest,
    ) -> Result<v1::ListEventsResponse> {
        let (unit, _) = self.query(Call::new(credential, request.scope, About::Run)).await?;
        let (start, end) = match unit.run {
            Some(run) => store::run::event_range(&unit.tx, run).await?,
            None => (Seq(0), unit.team.seq),
        };
        let after = start.max(Seq(request.after_seq));
        let page =
            store::event::between(&unit.tx, unit.team.id, after, end, parse::limit(request.limit)).await?;
        Ok(v1::ListEventsResponse {
            cursor: page.items.last().map_or(after, |event| event.seq).0,
            events: page.items.into_iter().map(view::event).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn complete_run(
        &self,
        credential: Credential,
        mut request: v1::CompleteRunRequest,
    ) -> Result<v1::CompleteRunResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        self.command(call, nothing, async |unit, actor, ()| {
            let counts = store::run::counts(&unit.tx, unit.run()?).await?;
            let id = run::complete(&mut unit.team, actor, unit.run, counts)?;
            let seq = unit.record(&actor.name, EventKind::RunCompleted, None, "");
            unit.tx.write(store::run::end(id, Status::Completed, seq));
            Ok(v1::CompleteRunResponse { run: Some(unit.show_run(id).await?) })
        })
        .await
    }

    pub async fn cancel_run(
        &self,
        credential: Credential,
        mut request: v1::CancelRunRequest,
    ) -> Result<v1::CancelRunResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let reason = limits::text("the reason", request.reason)?;
        self.command(call, nothing, async |unit, actor, ()| {
            let id = run::cancel(&mut unit.team, actor, unit.run)?;
            let seq = unit.record(&actor.name, EventKind::RunCancelled, None, reason);
            unit.tx.write(store::run::end(id, Status::Cancelled, seq));
            unit.tx.write(store::turn::interrupt(unit.team.id, None, None));
            Ok(v1::CancelRunResponse { run: Some(unit.show_run(id).await?) })
        })
        .await
    }
}

impl Unit {
    pub(super) async fn open_run(&mut self, actor: &Member, objective: String) -> Result<v1::Run> {
        let id = run::open(&mut self.team, actor)?;
        self.record(&actor.name, EventKind::RunCreated, None, clip(&objective, limits::ENTRY_BYTES));
        self.tx.write_all(store::run::open(&self.team, id, objective));
        self.show_run(id).await
    }

    /// The run, with this unit's own writes in it.
    async fn show_run(&mut self, id: RunId) -> Result<v1::Run> {
        self.tx.flush().await?;
        let (run, counts, members, node) = futures::try_join!(
            store::run::get(&self.tx, id),
            store::run::counts(&self.tx, id),
            store::run::members(&self.tx, self.team.id, id),
            store::node::get(&self.tx, self.team.node),
        )?;
        Ok(view::run(&self.team, &node, run, counts, &members))
    }
}
