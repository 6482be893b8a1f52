//! The task that owns one session's provider. It journals each intent before it acts on it.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use harness_proto::{
    Code, Error, Name, Result,
    ids::SessionGeneration,
    text::{clip, inert},
    trace,
    v1::{self, Capability, ControlKind, ControlState, TurnOutcome, report_request::Report},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use tracing::{Instrument, info_span, warn};

use super::{
    Sessions,
    attach::AttachCall,
    finishing,
    launching::{Running, SessionConfig},
    ledger::Ledger,
    turn::TurnDriver,
};
use crate::{
    config::{Config, Kind},
    journal::{Record, Subject},
    log::Log,
    machine,
    provider::{self, Ending, Event, Logins},
    workspace::{self, Contents, Wanted, Workspace},
};

pub async fn run(
    node: Arc<Sessions>,
    subject: Subject,
    record: Record,
    desired: watch::Receiver<v1::DesiredSession>,
) -> Result<()> {
    let mut session = Session {
        subject,
        record: Record { team_id: subject.team.to_string(), ..record },
        desired,
        log: Log::of(&node.home, subject.session),
        attach_calls: node.attachments.register(subject.session),
        generation: SessionGeneration(0),
        running: None,
        logins: None,
        stop_at: Instant::now(),
        halted: HashSet::new(),
        recalled: Vec::new(),
        contents: None,
        node,
    };
    // Stopping leaves the journal as a crash would, so the next start takes the one path that there is.
    let outcome = session.node.stopping.clone().run_until_cancelled(session.follow()).await;
    session.stop_process().await;
    if outcome.is_none() && session.record.turn_is_open {
        session.record.was_stopped = true;
        session.save(None).await.ok();
    }
    outcome.unwrap_or(Ok(()))
}

pub(super) struct Session {
    pub node: Arc<Sessions>,
    pub subject: Subject,
    pub record: Record,
    pub desired: watch::Receiver<v1::DesiredSession>,
    pub log: Log,
    pub generation: SessionGeneration,
    pub running: Option<Running>,
    /// For as long as it has processes.
    pub logins: Option<Logins>,
    attach_calls: mpsc::Receiver<AttachCall>,
    /// When an idle process is stopped.
    stop_at: Instant,
    /// The closes and stops that are done, and that the control plane has yet to stop asking for.
    halted: HashSet<String>,
    /// The last recall that it answered.
    recalled: Vec<String>,
    /// What its worktree held when the last turn ended, or this one began. Asking git would double a prompt's delay.
    pub contents: Option<Contents>,
}

impl Session {
    pub(super) async fn save(&mut self, report: Option<Report>) -> Result<()> {
        self.node.journal.save(self.subject, &self.record, report).await
    }

    /// Leaves the record as it is.
    pub(super) async fn report(&mut self, report: Report) -> Result<()> {
        self.node.journal.report(self.subject, report).await
    }

    async fn follow(&mut self) -> Result<()> {
        if self.record.turn_is_open {
            let lost = Ending::new(TurnOutcome::Lost, "the daemon stopped during the turn");
            self.abandon_turn(&self.latest(), lost).await?;
        }
        loop {
            let desired = self.desired.borrow_and_update().clone();
            if let Some(turn) = desired.turn.as_ref().filter(|turn| turn.id != self.record.last_turn_id) {
                let (team, member, provider) = (&desired.team, &desired.member, &desired.provider);
                let span = info_span!(parent: None, "turn", otel.kind = "consumer", team, member, provider);
                self.take_turn(&desired, turn).instrument(trace::under(turn.trace.as_deref(), span)).await?;
            } else if desired.retired {
                return self.retire(&desired).await;
            } else {
                self.recall(&desired.recall).await?;
                self.halt(&desired.controls).await?;
                self.wait_idle(&desired).await?;
            }
            if let Ok(call) = self.attach_calls.try_recv() {
                self.attach(&self.latest(), call).await?;
            }
        }
    }

    fn latest(&self) -> v1::DesiredSession {
        self.desired.borrow().clone()
    }

    /// Tells a restored control plane which of its queued deliveries have been given since the backup.
    async fn recall(&mut self, asked: &[String]) -> Result<()> {
        if std::mem::replace(&mut self.recalled, asked.to_vec()) == asked || asked.is_empty() {
            return Ok(());
        }
        let given = self.node.journal.given_among(asked.to_vec()).await?;
        self.report(Report::Recalled(v1::Recalled { given })).await
    }

    /// A close or a stop is applied once the session's processes are gone.
    async fn halt(&mut self, controls: &[v1::DesiredControl]) -> Result<()> {
        self.halted.retain(|id| controls.iter().any(|control| control.id == *id));
        for control in controls {
            let is_halt = matches!(control.kind(), ControlKind::Close | ControlKind::Stop);
            if is_halt && self.halted.insert(control.id.clone()) {
                self.stop_process().await;
                self.end_control(&control.id, ControlState::Applied, "").await?;
            }
        }
        Ok(())
    }

    /// Returns when there is news.
    async fn wait_idle(&mut self, desired: &v1::DesiredSession) -> Result<()> {
        let is_fenced = self.running.as_ref().is_some_and(|running| running.is_fenced(desired));
        let stop_at = if desired.in_run && !is_fenced { self.stop_at } else { Instant::now() };
        loop {
            let idle = async {
                let Some(running) = &mut self.running else { return std::future::pending().await };
                // No budget or pause covers what it would do between turns.
                let ends_or_acts = async {
                    while !matches!(running.provider.next_event().await, Event::Died(_) | Event::Unprompted) {
                    }
                };
                tokio::select! {
                    () = ends_or_acts => {}
                    () = sleep_until(stop_at) => {}
                    () = machine::until_full(&self.node.home.0) => {}
                }
            };
            tokio::select! {
                Ok(()) = self.desired.changed() => return Ok(()),
                Some(call) = self.attach_calls.recv() => return self.attach(desired, call).await,
                () = idle => self.stop_process().await,
            }
        }
    }

    /// An error is the journal's. The provider's failures are outcomes.
    async fn take_turn(&mut self, desired: &v1::DesiredSession, turn: &v1::DesiredTurn) -> Result<()> {
        (self.record.last_turn_id, self.record.turn_is_open) = (turn.id.clone(), true);
        if turn.started || !self.node.journal.given_among(vec![turn.id.clone()]).await?.is_empty() {
            // The journal or the database has been restored from a backup. The history may still tell.
            (self.record.given, self.record.native_session_id) =
                (vec![turn.id.clone()], desired.native_session_id.clone());
            let cause = "this Node and the control plane disagree about the turn";
            return self.abandon_turn(desired, Ending::new(TurnOutcome::Lost, cause)).await;
        }
        let (ledger, _busy) = (self.node.ledgers.of(desired, turn), self.node.workspaces.activity.begin());
        let mut unwanted = self.desired.clone();
        let unwanted = async {
            unwanted.wait_for(|now| now.turn.as_ref().is_none_or(|turn| turn.interrupt)).await.is_ok()
        };
        let prepared = match turn.interrupt || ledger.is_exhausted() {
            true => Err(Ending::interrupted()),
            false => self.prepare(desired, turn, unwanted).await,
        };
        match prepared {
            Ok((config, prompt)) => self.give_turn(desired, turn, &config, prompt, &ledger).await,
            Err(ending) => {
                self.stop_process().await;
                self.abandon_turn(desired, ending).await
            }
        }
    }

    /// Everything short of giving the prompt. The set-up and a provider's start are given up when the turn is
    /// `unwanted`; git is not.
    async fn prepare(
        &mut self,
        desired: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        unwanted: impl Future<Output = bool>,
    ) -> Result<(SessionConfig, String), Ending> {
        let mut unwanted = pin!(unwanted.fuse());
        let config = self.config(desired)?;
        let (home, folder) = (self.node.home.clone(), config.workspace.folder());
        let places = [&*home.0, folder];
        if machine::require_room(places, machine::LEAST_FREE_BYTES).is_err() {
            self.stop_process().await;
        }
        let fetched = async {
            machine::wait_for_room(&places).await?;
            fetch(&self.node, self.subject, desired, turn).await
        };
        let arrived = tokio::select! {
            biased;
            arrived = fetched => arrived?,
            true = &mut unwanted => return Err(Ending::interrupted()),
        };
        // A helper's has the settings that have just come.
        let config = if desired.is_helping { self.config(desired)? } else { config };
        if self.contents.is_none()
            || arrived.is_some()
            || !self.running.as_ref().is_some_and(|running| running.fits(desired, turn))
        {
            self.stop_process().await;
            config.workspace.tidy().await?;
        }
        let (workspace, mut prompt) = (&config.workspace, turn.prompt.clone());
        let work = turn.work.as_ref().filter(|work| work.branch.is_some());
        let mut has_moved = enter(workspace, turn, arrived.as_deref()).await?;
        let is_new = turn.delivers_work || self.running.is_none();
        if let Some(work) = work.filter(|_| is_new && !has_moved) {
            let refreshed = workspace.refresh(work.branch()).await;
            has_moved = refreshed.inspect_err(|error| warn!(%error, "a worktree is not up to date")).is_ok();
        }
        if has_moved || self.running.is_none() {
            self.contents = finishing::contents(workspace).await;
        }
        if self.contents.is_none() {
            self.stop_process().await;
            workspace.mend().await?;
            // It may have had to be moved aside.
            enter(workspace, turn, None).await?;
            self.contents = finishing::contents(workspace).await;
        }
        // A process that has no Work has heard all this.
        if work.is_some() || is_new {
            prompt += &workspace.describe(work, desired.native_session_id.is_none()).await?;
        }
        let started = async {
            if let Some(failure) = workspace.set_up().await? {
                self.log.entry("set-up", &failure);
                prompt +=
                    &format!("\nIn your worktree, {}\n", clip(&inert(&failure).replace('\n', "\n> "), 1000));
            }
            if self.running.is_none() {
                self.running = Some(self.start_process(desired, turn, &config).await?);
            }
            Ok::<(), Error>(())
        };
        tokio::select! {
            biased;
            true = unwanted => return Err(Ending::interrupted()),
            started = started => started?,
        }
        Ok((config, prompt))
    }

    async fn give_turn(
        &mut self,
        desired: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        config: &SessionConfig,
        mut prompt: String,
        ledger: &Ledger,
    ) -> Result<()> {
        let Some(mut running) = self.running.take() else { return Ok(()) };
        let (workspace, is_exec, can) =
            (&config.workspace, config.provider.kind == Kind::Exec, config.profile.capabilities());
        let (occupancy, began_on) = (workspace.occupy(), workspace.work().unwrap_or_default());
        self.record.native_session_id = running.provider.native_session_id().map(str::to_owned);
        (self.record.given, self.record.deliveries) = (vec![turn.id.clone()], turn.delivery_ids.clone());
        self.save(None).await?;

        self.log.entry("prompt", &prompt);
        prompt.extend((!is_exec).then(|| provider::signature(&turn.id)));
        let names =
            desired.model.as_deref().into_iter().chain(running.provider.model()).chain([&*desired.provider]);
        let price = config.node.price(names).filter(|_| can.contains(&Capability::Tokens));
        let priced = price.is_some() || config.provider.kind == Kind::Claude;
        let driver = TurnDriver::new(self, turn, ledger, price, priced);
        let driven = driver.run(&mut *running.provider, prompt, &occupancy).await;
        self.running = Some(running);
        let (mut ending, confirmed) = driven?;

        // Only after a clean end is nothing of the turn still running.
        if ending.outcome != TurnOutcome::Completed || is_exec {
            self.stop_process().await;
        }
        let left = self.finish(workspace, turn, began_on, &mut ending, occupancy).await;
        self.stop_at = Instant::now() + Duration::from_secs(config.node.idle_seconds.into());
        self.end_turn(desired, ending, confirmed, left).await
    }

    async fn retire(&mut self, desired: &v1::DesiredSession) -> Result<()> {
        self.stop_process().await;
        self.halt(&desired.controls).await?;
        let workspace = Config::load(&self.node.home).and_then(|config| self.workspace(&config, desired));
        if let Err(error) = async { workspace?.remove().await }.await {
            warn!(%error, "a departed member's worktree was left in place");
        }
        self.node.journal.forget(self.subject, Report::SessionRetired(v1::SessionRetired {})).await
    }
}

/// Brings here what the turn needs from other Nodes. Returns where its Work's branch is, if one of them had that last and
/// is online.
async fn fetch(
    node: &Sessions,
    subject: Subject,
    desired: &v1::DesiredSession,
    turn: &v1::DesiredTurn,
) -> Result<Option<String>> {
    let work = turn.work.as_ref().filter(|work| work.is_elsewhere && work.branch.is_some());
    if !desired.is_helping && work.is_none() {
        return Ok(None);
    }
    let (team, project) = (subject.team, Config::load(&node.home)?.project(desired.project_id())?);
    if desired.is_helping {
        let name = Name::parse("Team name", &desired.team)?;
        let fetched = workspace::patiently(|| node.workspaces.fetch_start(team, &name, &project));
        tokio::time::timeout(Duration::from_secs(turn.stall_seconds.into()), fetched).await.map_err(
            |_| Error::unavailable("the Team's own Node has not sent the commits to start from"),
        )??;
    }
    let Some(work) = work else { return Ok(None) };
    let wanted = Wanted {
        team,
        work: &work.id,
        revision: &format!("refs/heads/{}", work.branch()),
        with_uncommitted: true,
    };
    match node.workspaces.fetch_work(&project, wanted).await {
        Err(error) if error.code == Code::NotReady => Ok(None),
        fetched => fetched,
    }
}

/// Puts the worktree where the turn is to be. Returns whether it moved.
async fn enter(workspace: &Workspace, turn: &v1::DesiredTurn, arrived: Option<&str>) -> Result<bool> {
    match turn.work.as_ref().filter(|work| work.branch.is_some()) {
        Some(work) => workspace.switch(work.id.parse()?, work.branch(), arrived).await,
        None => workspace.park(&turn.team_run_id).await,
    }
}
