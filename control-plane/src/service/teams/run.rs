//! Runs: opening, watching and ending them.

use harness_proto::{
    Gate, Result,
    ids::{RunId, Seq},
    limits,
    text::clip,
    v1,
};

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        budget::{Budget, Usage},
        event::EventKind,
        run::{self, Run, Status},
        summary,
        team::Member,
        work::terms,
    },
    service::{
        call::{About, Call, TeamTx},
        nodes::queries::survey,
    },
    store::{self, Page},
};

pub async fn create_run(call: Call, request: v1::CreateRunRequest) -> Result<v1::CreateRunResponse> {
    let (objective, specs) = (parse::objective(request.objective)?, parse::specs(request.members)?);
    let budget = parse::budget(request.budget)?;
    let checks = parse::checks(request.checks)?;
    let has_check = |work: &v1::WorkDraft| {
        !work.checks.is_empty()
            || work.gates.iter().any(|gate| gate.parse().is_ok_and(|gate: Gate| gate.runs_code()))
    };
    let is_checked = !request.works.is_empty() && request.works.iter().all(has_check);
    let drafts = if request.works.is_empty() { Vec::new() } else { parse::plan(request.works)? };
    let opened = call.command(async |tx, actor: &Member| {
        tx.team.require_host(actor, "open a run")?;
        let node = tx.node().await?;
        tx.admit_agents(actor, specs, tx.team.permission, &node)?;
        let last = tx.last_run().await?;
        let (budget, notice) = run::inherit(&tx.team, actor, budget, request.no_budget, last)?;
        let id = tx.open_run(actor, objective, budget, checks).await?;
        tx.create(actor, drafts).await?;
        let mut run = tx.show_run(id).await?;
        run.warnings.extend(notice);
        Ok(v1::CreateRunResponse { run: Some(run) })
    });
    let mut run = opened.await?.run.unwrap_or_default();
    survey(&call.service, &mut run, is_checked).await;
    Ok(v1::CreateRunResponse { run: Some(run) })
}

pub async fn list_runs(call: Call, request: v1::ListRunsRequest) -> Result<v1::ListRunsResponse> {
    let (tx, _) = call.query().await?;
    let page = store::run::list(&tx.db, tx.team.id, request.before).await?;
    let Page { items, has_more } = page.map(view::run_summary);
    Ok(v1::ListRunsResponse { runs: items, has_more })
}

pub async fn get_run(call: Call, _: v1::GetRunRequest) -> Result<v1::GetRunResponse> {
    let (mut tx, _) = call.about(About::Run).query().await?;
    Ok(v1::GetRunResponse { run: Some(tx.show_run(tx.run()?).await?) })
}

pub async fn get_board_summary(
    call: Call,
    _: v1::GetBoardSummaryRequest,
) -> Result<v1::GetBoardSummaryResponse> {
    let (tx, _) = call.about(About::Run).query().await?;
    tx.board(tx.run()?).await
}

pub async fn list_events(call: Call, request: v1::ListEventsRequest) -> Result<v1::ListEventsResponse> {
    let (call, after, limit) = (call.about(About::Run), Seq(request.after_seq), parse::limit(request.limit));
    call.watch(parse::deadline(request.wait_ms), async |tx| {
        tx.events(after, limit).await.map(|page| (!page.events.is_empty() || page.ended, page))
    })
    .await
}

pub async fn complete_run(call: Call, _: v1::CompleteRunRequest) -> Result<v1::CompleteRunResponse> {
    let call = call.about(About::Run);
    call.command(async |tx, actor: &Member| {
        let counts = store::run::counts(&tx.db, &tx.team, tx.run()?).await?;
        let id = run::complete(&mut tx.team, actor, tx.run, counts)?;
        let seq = tx.record(&actor.name, EventKind::RunCompleted, None, "");
        tx.db.write(store::run::end(id, Status::Completed, seq));
        tx.db.write_all(store::delivery::end_run(tx.team.id));
        tx.db.write(store::turn::interrupt_unanswerable(tx.team.id));
        Ok(v1::CompleteRunResponse { run: Some(tx.show_run(id).await?) })
    })
    .await
}

pub async fn cancel_run(call: Call, request: v1::CancelRunRequest) -> Result<v1::CancelRunResponse> {
    let call = call.about(About::Run);
    let reason = limits::text("the reason", request.reason)?;
    call.command(async |tx, actor: &Member| {
        let id = run::cancel(&mut tx.team, actor, tx.run)?;
        tx.end_by_cancelling(actor, id, reason);
        Ok(v1::CancelRunResponse { run: Some(tx.show_run(id).await?) })
    })
    .await
}

impl TeamTx {
    pub(crate) fn end_by_cancelling(&mut self, actor: &Member, id: RunId, reason: String) {
        let seq = self.record(&actor.name, EventKind::RunCancelled, None, reason);
        self.db.write(store::run::end(id, Status::Cancelled, seq));
        self.db.write_all(store::delivery::end_run(self.team.id));
        self.interrupt(None);
    }

    /// The Team's latest run and what it used, if that has ended.
    async fn last_run(&self) -> Result<Option<(Run, Usage)>> {
        let Some(id) = self.team.latest_run.filter(|_| !self.team.run_is_open) else { return Ok(None) };
        self.run_and_usage(id).await.map(Some)
    }

    pub(crate) async fn run_and_usage(&self, id: RunId) -> Result<(Run, Usage)> {
        futures::try_join!(store::run::get(&self.db, id), store::usage::of_run(&self.db, self.team.id, id))
    }

    /// `None` unless the Team has an open run.
    pub(crate) async fn open_run_status(&self) -> Result<Option<Status>> {
        let Some(id) = self.team.open_run() else { return Ok(None) };
        Ok(Some(store::run::get(&self.db, id).await?.status))
    }

    pub(crate) async fn open_run(
        &mut self,
        actor: &Member,
        objective: String,
        budget: Budget,
        checks: Vec<Gate>,
    ) -> Result<RunId> {
        if !checks.is_empty() {
            self.team.require_owner(actor, "give a whole run a check")?;
            self.admit_checks(actor, checks.iter().collect()).await?;
            checks.iter().try_for_each(|check| terms::check_possible(&self.team, None, check))?;
        }
        // An agent cannot shed the last run's checks by opening another.
        if !actor.is_agent() {
            self.team.run_checks = checks;
        }
        let id = run::open(&mut self.team, actor)?;
        self.run = Some(id);
        self.record(&actor.name, EventKind::RunCreated, None, clip(&objective, limits::ENTRY_BYTES));
        self.db.write_all(store::run::open(&self.team, id, objective));
        self.db.write(store::run::set_budget(id, budget));
        alert::objective(&self.team).inspect(|alert| self.alert(alert));
        self.open_integration().await?;
        Ok(id)
    }

    /// The run, with this transaction's own writes in it.
    pub(crate) async fn show_run(&mut self, id: RunId) -> Result<v1::Run> {
        self.db.flush().await?;
        let (integration, run, counts, members, node, mut alerts, mut requests, console) = futures::try_join!(
            self.integration(),
            store::run::get(&self.db, id),
            store::run::counts(&self.db, &self.team, id),
            store::run::members(&self.db, self.team.id, id),
            self.node(),
            store::delivery::alerts(&self.db, self.team.id),
            store::request::list(&self.db, vec![self.team.id.0], false, None),
            store::space::console_url(&self.db),
        )?;
        alerts.retain(|_| self.team.open_run() == Some(id));
        requests.items.retain(|_| self.team.open_run() == Some(id));
        Ok(v1::Run {
            requests: requests.map(view::request_briefly).items,
            alerts: alerts.into_iter().rev().map(|alert| view::alert(&self.team, alert)).collect(),
            integration: integration.map(|integration| view::integration(&self.team, integration)),
            dashboard_url: console.map(|console| view::dashboard_url(&console, &self.team, id)),
            ..view::run(&self.team, &node, run, counts, &members)
        })
    }

    /// The board's summary, if `member` is the Host.
    pub(crate) async fn board_for(&self, member: &Member, run: RunId) -> Result<Option<String>> {
        if member.id != self.team.host {
            return Ok(None);
        }
        Ok(Some(self.board(run).await?.summary))
    }

    pub(crate) async fn board(&self, run: RunId) -> Result<v1::GetBoardSummaryResponse> {
        let (counts, members) = futures::try_join!(
            store::run::counts(&self.db, &self.team, run),
            store::run::members(&self.db, self.team.id, run)
        )?;
        Ok(v1::GetBoardSummaryResponse {
            summary: summary::board(counts, &members),
            works: Some(view::counts(counts)),
        })
    }

    async fn events(&self, after: Seq, limit: i64) -> Result<v1::ListEventsResponse> {
        let ((start, end), in_turn) = match self.run {
            Some(run) => futures::try_join!(
                store::run::event_range(&self.db, run),
                store::turn::any_open(&self.db, self.team.id, run)
            )?,
            None => ((Seq(0), self.team.seq), false),
        };
        let after = start.max(after);
        let page = store::event::between(&self.db, self.team.id, after, end, limit).await?;
        Ok(v1::ListEventsResponse {
            cursor: page.items.last().map_or(after, |event| event.seq).0,
            events: page.items.into_iter().map(view::event).collect(),
            has_more: page.has_more,
            ended: self.run.is_some() && self.run != self.team.open_run() && !in_turn,
        })
    }
}
