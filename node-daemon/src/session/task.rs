//! The task that owns one session's provider. It journals each intent before it acts on it.

use std::{sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Result,
    backoff::Backoff,
    identity::SessionClaim,
    ids::SessionGeneration,
    v1::{self, TurnOutcome, report_request::Report},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tracing::{info, warn};

use super::{envelope::Envelope, ledger::Ledger, turn::Watch};
use crate::{
    Daemon,
    config::{self, Config},
    gateway::{Capability, Grant, Granted},
    journal::{Record, Subject},
    process::Mark,
    provider::{self, Ending, Event, Launch, Provider},
    workspace::Workspace,
};

/// An idle process is stopped after this long. Shorter frees memory sooner, and makes more turns wait for a start.
const IDLE_STOP: Duration = Duration::from_mins(5);

pub async fn run(
    daemon: Arc<Daemon>,
    subject: Subject,
    record: Record,
    desired: watch::Receiver<v1::DesiredSession>,
) -> Result<()> {
    let record = Record { team_id: subject.team.to_string(), ..record };
    let stopping = daemon.stopping.clone();
    let mut session =
        Session { daemon, subject, record, desired, generation: SessionGeneration(0), running: None };
    // Stopping leaves the journal as a crash would, so the next start takes the one path that there is.
    let outcome = stopping.run_until_cancelled(session.follow()).await;
    session.stop_process().await;
    outcome.unwrap_or(Ok(()))
}

struct Session {
    daemon: Arc<Daemon>,
    subject: Subject,
    record: Record,
    desired: watch::Receiver<v1::DesiredSession>,
    generation: SessionGeneration,
    running: Option<Running>,
}

struct Running {
    provider: Box<dyn Provider>,
    /// What its envelope says. A process cannot be given a new one.
    member_run_id: String,
    work: Option<v1::TurnWork>,
    _capability: Granted,
}

impl Running {
    /// Whether its envelope will do for `turn`. Only a turn that hands Work over promises the current version.
    fn fits(&self, turn: &v1::DesiredTurn) -> bool {
        let same_work = |theirs: &v1::TurnWork| {
            self.work.as_ref().is_some_and(|ours| {
                ours.id == theirs.id && (!turn.delivers_work || ours.version == theirs.version)
            })
        };
        self.member_run_id == turn.member_run_id && turn.work.as_ref().is_none_or(same_work)
    }
}

/// A turn for which everything short of touching the provider has been done.
struct Prepared {
    workspace: Workspace,
    provider: config::Provider,
    prompt: String,
}

impl Session {
    async fn follow(&mut self) -> Result<()> {
        loop {
            let desired = self.desired.borrow_and_update().clone();
            match &desired.turn {
                Some(turn) if turn.id != self.record.last_turn_id => self.take_turn(&desired, turn).await?,
                _ if desired.retired => return self.retire(&desired).await,
                _ => self.rest(desired.in_run).await,
            }
        }
    }

    /// Returns when there is news.
    async fn rest(&mut self, keep_process: bool) {
        let stop_at = Instant::now() + if keep_process { IDLE_STOP } else { Duration::ZERO };
        while let Some(running) = &mut self.running {
            tokio::select! {
                _ = self.desired.changed() => return,
                () = sleep_until(stop_at) => self.stop_process().await,
                event = running.provider.next_event() => if let Event::Died(_) = event {
                    self.stop_process().await;
                },
            }
        }
        if self.desired.changed().await.is_err() {
            self.daemon.stopping.cancelled().await;
        }
    }

    async fn take_turn(&mut self, desired: &v1::DesiredSession, turn: &v1::DesiredTurn) -> Result<()> {
        self.record.last_turn_id.clone_from(&turn.id);
        let not_given = |ending: Ending| v1::TurnEnded { not_applied: true, ..report_of(turn, ending) };
        let ledger = self.daemon.ledgers.of(desired, turn);
        let ended = if turn.started {
            report_of(turn, Ending::new(TurnOutcome::Lost, "this Node has no record of the turn"))
        } else if turn.interrupt || ledger.is_exhausted() {
            not_given(Ending::new(TurnOutcome::Interrupted, ""))
        } else {
            match self.prepare(desired, turn).await {
                Err(error) => not_given(failure(&error)),
                Ok(_) if self.desired.borrow().turn.as_ref().is_none_or(|now| now.interrupt) => {
                    not_given(Ending::new(TurnOutcome::Interrupted, ""))
                }
                Ok(prepared) => self.give_turn(desired, turn, prepared, &ledger).await?,
            }
        };
        info!(turn = turn.id, outcome = ?ended.outcome(), detail = ended.detail, "a turn ended");
        self.record.turn_is_open = false;
        self.daemon.journal.save(self.subject, &self.record, Some(Report::TurnEnded(ended))).await
    }

    async fn prepare(&mut self, desired: &v1::DesiredSession, turn: &v1::DesiredTurn) -> Result<Prepared> {
        if desired.permission() != v1::Permission::FullAccess {
            return Err(Code::CapabilityUnsupported
                .because("this Node cannot enforce that ceiling", "Use full_access."));
        }
        let config = Config::load(&self.daemon.home)?;
        let workspace = Workspace::of(&self.daemon, &config, self.subject, desired)?;
        if !self.running.as_ref().is_some_and(|running| running.fits(turn)) {
            self.stop_process().await;
            workspace.tidy(&self.daemon).await?;
        }
        let mut prompt = turn.prompt.clone();
        if let Some(v1::TurnWork { id, branch: Some(branch), .. }) = &turn.work {
            workspace.switch(&self.daemon, id.parse()?, branch).await?;
            for saved in workspace.saved_from(branch).await? {
                prompt += &format!("\nFiles left uncommitted on this Work earlier are saved in {saved}.\n");
            }
        } else {
            workspace.park(&self.daemon, &turn.team_run_id).await?;
        }
        Ok(Prepared { workspace, provider: config.provider(&desired.provider)?, prompt })
    }

    /// An error is the journal's. The provider's failures are outcomes.
    async fn give_turn(
        &mut self,
        desired: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        prepared: Prepared,
        ledger: &Ledger,
    ) -> Result<v1::TurnEnded> {
        let Prepared { workspace, provider, prompt } = prepared;
        let (head, priced) = (workspace.head().await, provider.kind.reports_usage());
        let launch = match &self.running {
            Some(_) => Ok(None),
            None => self.plan_launch(desired, turn, &workspace, provider).await.map(Some),
        };
        let occupancy = workspace.occupy(&self.daemon.workspaces);

        self.record.turn_is_open = true;
        self.daemon.journal.save(self.subject, &self.record, None).await?;
        let opened = async {
            let Some((launch, capability)) = launch? else { return Ok(()) };
            let (member_run_id, work) = (turn.member_run_id.clone(), turn.work.clone());
            self.running = Some(Running {
                provider: provider::open(launch).await?,
                member_run_id,
                work,
                _capability: capability,
            });
            Ok(())
        };
        let ended = match (opened.await, &mut self.running) {
            (Err(error), _) => v1::TurnEnded { not_applied: true, ..report_of(turn, failure(&error)) },
            (Ok(()), None) => return Err(Error::internal("the turn has no provider")),
            (Ok(()), Some(running)) => {
                let (journal, subject, desired) = (&self.daemon.journal, self.subject, &mut self.desired);
                let watch = Watch { journal, subject, turn, desired, occupancy: &occupancy, ledger, priced };
                report_of(turn, watch.run(&mut *running.provider, prompt).await?)
            }
        };
        // Only after a clean end is nothing of the turn still running.
        if ended.outcome() != TurnOutcome::Completed
            || !self.running.as_ref().is_some_and(|r| r.provider.outlives_turns())
        {
            self.stop_process().await;
        }
        Ok(v1::TurnEnded { committed: workspace.head().await != head, ..ended })
    }

    /// Takes the session's next generation, and puts the mark of the processes to come in the record.
    async fn plan_launch(
        &mut self,
        session: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        workspace: &Workspace,
        provider: config::Provider,
    ) -> Result<(Launch, Granted)> {
        let capability = Capability::generate()?;
        self.open_generation(SessionGeneration(session.generation), &capability).await?;
        let (daemon, mark) = (&*self.daemon, &*self.record.processes.insert(Mark::generate()));
        let envelope = Envelope { daemon, session, turn, workspace, capability: &capability, mark };
        let launch = Launch {
            environment: envelope.environment(&provider).await?,
            provider,
            model: session.model.clone(),
            directory: workspace.directory()?,
            log: workspace.log(),
            resume: session.native_session_id.clone().map(|id| (id, session.native_session_confirmed)),
        };
        let claim = SessionClaim {
            team: self.subject.team,
            session: self.subject.session,
            generation: self.generation,
        };
        let grant = Grant { claim, member: session.member.clone(), workspace: workspace.clone() };
        Ok((launch, daemon.capabilities.grant(&capability, grant)))
    }

    /// Waits for the control plane, however long that takes: no process starts unless it fences the last.
    async fn open_generation(
        &mut self,
        last_known: SessionGeneration,
        capability: &Capability,
    ) -> Result<()> {
        self.generation = self.generation.max(last_known).next();
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        loop {
            let request = v1::OpenSessionRequest {
                team_id: self.subject.team.to_string(),
                session_id: self.subject.session.to_string(),
                generation: self.generation.0,
                capability_hash: capability.hash().into(),
            };
            let connection = self.daemon.uplink.wait().await;
            match connection.within(connection.client().open_session(request)).await {
                Ok(_) => return Ok(()),
                Err(error) => match error.number("session_generation") {
                    Some(taken) => self.generation = SessionGeneration(taken).next(),
                    None if error.retryable() => backoff.wait().await,
                    None => return Err(error),
                },
            }
        }
    }

    /// Ends the provider and everything that it started. Its capability goes first.
    async fn stop_process(&mut self) {
        let mut provider = self.running.take().map(|running| running.provider);
        if let Some(provider) = &mut provider {
            provider.close().await;
        }
        if let Some(mark) = self.record.processes.clone() {
            mark.end_processes().await;
            self.record.processes = None;
        }
    }

    async fn retire(&mut self, desired: &v1::DesiredSession) -> Result<()> {
        self.stop_process().await;
        let removed = async {
            Workspace::of(&self.daemon, &Config::load(&self.daemon.home)?, self.subject, desired)?
                .remove(&self.daemon)
                .await
        };
        if let Err(error) = removed.await {
            warn!(%error, "a departed member's worktree was left in place");
        }
        self.daemon.journal.forget(self.subject, Report::SessionRetired(v1::SessionRetired {})).await
    }
}

fn failure(error: &Error) -> Ending {
    Ending::new(TurnOutcome::Failed, format!("{error}. {}", error.next_step))
}

fn report_of(turn: &v1::DesiredTurn, Ending { outcome, detail, .. }: Ending) -> v1::TurnEnded {
    v1::TurnEnded { turn_id: turn.id.clone(), outcome: outcome.into(), detail, ..Default::default() }
}
