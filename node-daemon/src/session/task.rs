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
    time::{Instant, sleep_until, timeout_at},
};
use tracing::{info, warn};

use super::envelope::Envelope;
use crate::{
    Daemon,
    config::{self, Config},
    gateway::{Capability, Grant, Granted},
    journal::{Record, Subject},
    process::Mark,
    provider::{self, Ending, Event, Launch, Provider},
    workspace::{Occupancy, Workspace},
};

/// An idle process is stopped after this long. Shorter frees memory sooner, and makes more turns wait for a start.
const IDLE_STOP: Duration = Duration::from_mins(5);
/// How long a provider gets to end a turn when asked, before it is stopped.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(10);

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
        let ended = if turn.started {
            report_of(turn, Ending::new(TurnOutcome::Lost, "this Node has no record of the turn"))
        } else if turn.interrupt {
            not_given(Ending::new(TurnOutcome::Interrupted, ""))
        } else {
            match self.prepare(desired, turn).await {
                Err(error) => not_given(failure(&error)),
                Ok(_) if self.desired.borrow().turn.as_ref().is_none_or(|now| now.interrupt) => {
                    not_given(Ending::new(TurnOutcome::Interrupted, ""))
                }
                Ok(prepared) => self.give_turn(desired, turn, prepared).await?,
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
        let fits =
            |running: &Running| running.member_run_id == turn.member_run_id && running.work == turn.work;
        if turn.delivers_work || !self.running.as_ref().is_some_and(fits) {
            self.stop_process().await;
            workspace.tidy(&self.daemon).await?;
        }
        let mut prompt = turn.prompt.clone();
        if let Some(v1::TurnWork { id, branch: Some(branch), .. }) = &turn.work {
            workspace.switch(&self.daemon, id.parse()?, branch).await?;
            for saved in workspace.saved_from(branch).await? {
                prompt += &format!("\nFiles left uncommitted on this Work earlier are saved in {saved}.\n");
            }
        }
        Ok(Prepared { workspace, provider: config.provider(&desired.provider)?, prompt })
    }

    /// An error is the journal's. The provider's failures are outcomes.
    async fn give_turn(
        &mut self,
        desired: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        prepared: Prepared,
    ) -> Result<v1::TurnEnded> {
        let Prepared { workspace, provider, prompt } = prepared;
        let head = workspace.head().await;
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
        let ended = match opened.await {
            Err(error) => v1::TurnEnded { not_applied: true, ..report_of(turn, failure(&error)) },
            Ok(()) => report_of(turn, self.watch_turn(turn, prompt, &occupancy).await?),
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

    async fn watch_turn(
        &mut self,
        turn: &v1::DesiredTurn,
        prompt: String,
        occupancy: &Occupancy,
    ) -> Result<Ending> {
        let provider =
            &mut self.running.as_mut().ok_or_else(|| Error::internal("the turn has no provider"))?.provider;
        provider.start_turn(turn.id.parse()?, prompt);
        let interrupted = || Ending::new(TurnOutcome::Interrupted, "");
        let mut give_up_at: Option<Instant> = None;
        loop {
            let event = match give_up_at {
                Some(deadline) => timeout_at(deadline, provider.next_event()).await.ok(),
                None => tokio::select! {
                    biased;
                    event = provider.next_event() => Some(event),
                    () = must_stop(&mut self.desired, occupancy) => {
                        let patience = if provider.interrupt() { INTERRUPT_DEADLINE } else { Duration::ZERO };
                        give_up_at = Some(Instant::now() + patience);
                        continue;
                    }
                },
            };
            match event {
                Some(Event::Accepted { native_session_id }) => {
                    let started = v1::TurnStarted { turn_id: turn.id.clone(), native_session_id };
                    self.daemon.journal.report(self.subject, Report::TurnStarted(started)).await?;
                }
                Some(Event::Ended(ending)) => return Ok(ending),
                Some(Event::Died(last_words)) if give_up_at.is_none() => {
                    return Ok(Ending::new(TurnOutcome::Lost, last_words));
                }
                Some(Event::Died(_)) | None => return Ok(interrupted()),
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

/// Completes when the control plane wants the turn over, or another member needs its branch.
async fn must_stop(desired: &mut watch::Receiver<v1::DesiredSession>, occupancy: &Occupancy) {
    let unwanted =
        async { desired.wait_for(|now| now.turn.as_ref().is_none_or(|turn| turn.interrupt)).await.is_ok() };
    tokio::select! {
        true = unwanted => {}
        () = occupancy.evicted.cancelled() => {}
    }
}

fn failure(error: &Error) -> Ending {
    Ending::new(TurnOutcome::Failed, format!("{error}. {}", error.next_step))
}

fn report_of(turn: &v1::DesiredTurn, Ending { outcome, detail, tokens }: Ending) -> v1::TurnEnded {
    v1::TurnEnded { turn_id: turn.id.clone(), outcome: outcome.into(), detail, tokens, ..Default::default() }
}
