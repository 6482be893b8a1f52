//! Runs: opening, watching and ending them.

use harness_proto::{
    Gate, Result,
    ids::{RunId, Seq},
    limits,
    text::clip,
    v1,
};
use prost_types::Timestamp;

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        budget::{Budget, Usage},
        event::EventKind,
        message::{self, Content, DesiredResponse},
        prompt::Board,
        run::{self, Run, Settings, Status},
        summary,
        team::Member,
        work::{draft::Draft, terms},
    },
    service::{
        call::{About, Call, TeamTx},
        landing::checker::require_in_person,
        nodes::queries::{require_checks, survey},
    },
    store::{self, Page, read_if},
};

pub async fn create_run(call: Call, request: v1::CreateRunRequest) -> Result<v1::CreateRunResponse> {
    require_checks(&call, request.works.iter().flat_map(|work| &work.gates)).await?;
    request.also_on.iter().try_for_each(|_| require_in_person(&call))?;
    let is_checked = is_checked(&request);
    let opened = call.command(async |tx, actor: &Member| {
        Ok(v1::CreateRunResponse { run: Some(tx.create_run(actor, request).await?) })
    });
    let mut run = opened.await?.run.unwrap_or_default();
    survey(&call.service, &mut run, is_checked).await;
    Ok(v1::CreateRunResponse { run: Some(run) })
}

/// Whether it has Work, all of which has a check of its own.
pub(super) fn is_checked(request: &v1::CreateRunRequest) -> bool {
    let has_check = |work: &v1::WorkDraft| {
        !work.checks.is_empty()
            || work.gates.iter().any(|gate| gate.parse().is_ok_and(|gate: Gate| gate.runs_code()))
    };
    !request.works.is_empty() && request.works.iter().all(has_check)
}

pub async fn extend_run(call: Call, request: v1::ExtendRunRequest) -> Result<v1::ExtendRunResponse> {
    let (call, budget) = (call.about(About::Run), parse::budget(request.budget)?);
    require_checks(&call, request.works.iter().flat_map(|work| &work.gates)).await?;
    request.also_on.iter().try_for_each(|_| require_in_person(&call))?;
    let (drafts, objective) = (drafts(request.works)?, limits::text("the objective", request.objective)?);
    let extended = call.command(async |tx, actor: &Member| {
        tx.team.require_host(actor, "add to a run")?;
        let id = tx.team.require_open(tx.run)?;
        let (run, used) = tx.run_and_usage(id).await?;
        tx.fill_roster(actor, request.members, request.permission, &request.host).await?;
        tx.add_helpers(actor, &request.also_on).await?;
        tx.set_budget(actor, &run, used, budget, request.no_budget)?;
        tx.configure(actor, id, parse::settings(request.settings)?)?;
        tx.import(actor, &drafts).await?;
        if !objective.is_empty() {
            let content =
                Content { desired_response: Some(DesiredResponse::Action), ..Content::plain(objective) };
            let mail = message::Draft::new(&[tx.team.host], message::Kind::Note, content);
            tx.send(actor, &message::send(&tx.team, actor, mail, &[])?).await?;
        }
        tx.supervise_now().await?;
        tx.show_run(id).await
    });
    Ok(v1::ExtendRunResponse { run: Some(extended.await?) })
}

fn drafts(works: Vec<v1::WorkDraft>) -> Result<Vec<Draft>> {
    if works.is_empty() { Ok(Vec::new()) } else { parse::plan(works) }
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

pub async fn complete_run(call: Call, request: v1::CompleteRunRequest) -> Result<v1::CompleteRunResponse> {
    let (call, summary) = (call.about(About::Run), limits::text("the summary", request.summary)?);
    // A script's next step may be to merge the branch. Whatever refuses this wait is for the command to say.
    let has_moved = async |tx: TeamTx| Ok((!tx.is_branch_moving().await?, ()));
    call.watch(parse::deadline(limits::WAIT_MS), has_moved).await.ok();
    call.command(async |tx, actor: &Member| {
        let id = tx.complete(actor, summary).await?;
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
        tx.withdraw_authorizations(actor.into(), None, "the run is cancelled").await?;
        Ok(v1::CancelRunResponse { run: Some(tx.show_run(id).await?) })
    })
    .await
}

impl TeamTx {
    pub(super) async fn create_run(
        &mut self,
        actor: &Member,
        request: v1::CreateRunRequest,
    ) -> Result<v1::Run> {
        let (objective, budget) = (parse::objective(request.objective)?, parse::budget(request.budget)?);
        let (checks, drafts) = (parse::checks(request.checks)?, drafts(request.works)?);
        self.team.require_host(actor, "open a run")?;
        if request.complete_last && self.team.run_is_open {
            self.complete(actor, String::new()).await?;
            self.db.flush().await?;
        }
        self.fill_roster(actor, request.members, request.permission, &request.host).await?;
        self.add_helpers(actor, &request.also_on).await?;
        let (budget, notice) =
            run::inherit(&self.team, actor, budget, request.no_budget, self.last_run().await?)?;
        let id = self.open_run(actor, objective, budget, checks).await?;
        let settings = parse::settings(request.settings)?;
        if settings != Settings::default() {
            run::configure(&mut self.team, actor, settings)?;
            self.db.write(store::run::configure(&self.team, id, settings));
        }
        self.import(actor, &drafts).await?;
        let mut run = self.show_run(id).await?;
        run.warnings.extend(notice);
        Ok(run)
    }

    async fn fill_roster(
        &mut self,
        actor: &Member,
        members: Vec<v1::MemberSpec>,
        permission: i32,
        host: &str,
    ) -> Result<()> {
        let ceiling = parse::permission(permission)?.unwrap_or(self.team.permission);
        for spec in parse::specs(members)? {
            self.bring_about(actor, spec, ceiling).await?;
        }
        if host.is_empty() { Ok(()) } else { self.set_host(actor, host).await }
    }

    fn configure(&mut self, actor: &Member, id: RunId, settings: Settings) -> Result<()> {
        let Settings { accept_when_green, unattended, until } = settings;
        let flags = [("accept_when_green", accept_when_green), ("unattended", unattended)];
        let flags = flags.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?)));
        let changed: Vec<String> =
            flags.chain(until.map(|at| format!("until {}", Timestamp::from(at)))).collect();
        if !changed.is_empty() {
            run::configure(&mut self.team, actor, settings)?;
            self.db.write(store::run::configure(&self.team, id, settings));
            self.record(&actor.name, EventKind::RunUpdated, None, changed.join(", "));
        }
        Ok(())
    }

    async fn complete(&mut self, actor: &Member, summary: String) -> Result<RunId> {
        let situation = self.live().await?.situation.unwrap_or_default();
        let id = run::complete(&mut self.team, actor, self.run, &situation)?;
        let seq =
            self.record(&actor.name, EventKind::RunCompleted, None, clip(&summary, limits::ENTRY_BYTES));
        self.db.write(store::run::end(id, Status::Completed, seq));
        self.db.write(store::run::set_summary(id, summary));
        self.db.write_all(store::delivery::end_run(self.team.id));
        self.db.write(store::turn::interrupt_unanswerable(self.team.id));
        self.tell_of_end(actor, "completed");
        Ok(id)
    }

    pub(crate) fn end_by_cancelling(&mut self, actor: &Member, id: RunId, reason: String) {
        let seq = self.record(&actor.name, EventKind::RunCancelled, None, reason);
        self.db.write(store::run::end(id, Status::Cancelled, seq));
        self.db.write_all(store::delivery::end_run(self.team.id));
        self.interrupt(None);
        self.tell_of_end(actor, "cancelled");
    }

    /// A person who ends a run is there to see it.
    fn tell_of_end(&mut self, actor: &Member, how: &str) {
        for person in alert::people_in_charge(&self.team).into_iter().filter(|_| actor.is_agent()) {
            self.notify_with_report(person, format!("{} has {how} the run.", actor.name));
        }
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
            if actor.is_agent() {
                self.team.require_owner(actor, "give a whole run a check")?;
            }
            self.admit_checks(actor, checks.iter().collect()).await?;
            checks.iter().try_for_each(|check| terms::check_possible(&self.team, None, check))?;
        }
        // An agent cannot shed the last run's checks by opening another.
        if !actor.is_agent() {
            self.team.run_checks = checks;
        }
        if self.team.run_accepted_by.is_none() {
            self.db.write(store::work::keep_for_the_host(self.team.id));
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
        let (
            integration,
            run,
            counts,
            members,
            node,
            others,
            mut alerts,
            mut requests,
            console,
            proposals,
            partly_done,
        ) = futures::try_join!(
            self.integration(),
            store::run::get(&self.db, id),
            store::run::counts(&self.db, &self.team, id),
            store::run::members(&self.db, self.team.id, id),
            self.node(),
            read_if(!self.team.helpers.is_empty(), store::helper::nodes(&self.db, self.team.id)),
            store::delivery::alerts(&self.db, self.team.id),
            store::request::waiting_in(&self.db, self.team.id),
            store::space::console_url(&self.db),
            read_if(self.team.latest_run == Some(id), store::work::proposals(&self.db, self.team.id)),
            store::result::count_partly_done(&self.db, id),
        )?;
        alerts.retain(|_| self.team.open_run() == Some(id));
        requests.retain(|_| self.team.open_run() == Some(id));
        let has_queue = self.team.latest_run == Some(id) && self.team.landing().is_some();
        Ok(v1::Run {
            queue: read_if(has_queue, self.show_queue()).await?,
            proposals: proposals.into_iter().map(view::proposal).collect(),
            requests: requests.into_iter().map(view::request_briefly).collect(),
            partly_done,
            alerts: alerts.into_iter().rev().map(|alert| view::alert(&self.team, alert)).collect(),
            integration: integration.map(|integration| view::integration(&self.team, integration)),
            dashboard_url: console.map(|console| view::dashboard_url(&console, &self.team, id)),
            ..view::run(&self.team, (&node, &others), run, counts, &members)
        })
    }

    /// `None` unless `member` is the Host.
    pub(crate) async fn board_for(&self, member: &Member, run: RunId) -> Result<Option<Board>> {
        if member.id != self.team.host {
            return Ok(None);
        }
        let (board, proposals) =
            futures::try_join!(self.board(run), store::work::proposals(&self.db, self.team.id))?;
        Ok(Some(Board { summary: board.summary, proposals }))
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
            ended: self.run.is_some()
                && self.run != self.team.open_run()
                && !in_turn
                && !self.is_branch_moving().await?,
        })
    }
}
