//! One turn, from the prompt to its end: reporting on it, passing controls into it, and stopping it when it must stop.

use std::{collections::HashSet, time::Duration};

use harness_proto::{
    Result,
    limits::TEXT_BYTES,
    text::clip,
    v1::{self, ControlKind, ControlState, Spend, TurnOutcome, report_request::Report},
};
use tokio::time::{MissedTickBehavior, interval};

use super::{
    ledger::{self, Ledger},
    task::Session,
};
use crate::{
    config::Price,
    provider::{self, Ending, Event, Provider, Usage},
    workspace::Occupancy,
};

/// Time is counted in ticks that were really seen, so that time asleep does not count.
const TICK: Duration = Duration::from_secs(1);
/// How long a provider gets to end a turn when asked, before it is stopped.
const INTERRUPT_TICKS: u32 = 10;
/// How long a turn that has spent its share waits to hear of more, if its Node is connected.
const SHARE_TICKS: u32 = 3;

pub struct TurnDriver<'a> {
    session: &'a mut Session,
    turn: &'a v1::DesiredTurn,
    ledger: &'a Ledger,
    price: Option<Price>,
    /// What was last reported.
    progress: v1::TurnProgress,
    /// The prompt and the steers that the provider has acknowledged.
    confirmed: HashSet<String>,
    /// The controls that have been acted on.
    handled: HashSet<String>,
    open_questions: HashSet<String>,
    /// The log's activity, and for how many ticks it has been the same.
    silence: (u64, u32),
    /// Once it has been asked to stop: the ticks that it has left.
    stopping: Option<u32>,
    /// Its share, and for how many ticks it has been past that.
    overdrawn: (Option<v1::Allowance>, u32),
}

impl<'a> TurnDriver<'a> {
    pub(super) fn new(
        session: &'a mut Session,
        turn: &'a v1::DesiredTurn,
        ledger: &'a Ledger,
        price: Option<Price>,
        priced: bool,
    ) -> Self {
        let progress = v1::TurnProgress {
            turn_id: turn.id.clone(),
            spent: Some(Spend::default()),
            priced,
            ..Default::default()
        };
        let (confirmed, handled, open_questions, silence) = Default::default();
        Self {
            session,
            turn,
            ledger,
            price,
            progress,
            confirmed,
            handled,
            open_questions,
            silence,
            stopping: None,
            overdrawn: (None, 0),
        }
    }

    /// Returns how it ended, and what the provider acknowledged. An error is the journal's.
    pub async fn run(
        mut self,
        provider: &mut dyn Provider,
        prompt: String,
        occupancy: &Occupancy,
    ) -> Result<(Ending, HashSet<String>)> {
        provider.start_turn(&self.turn.id, prompt);
        let (mut ticks, mut desired) = (interval(TICK), self.session.desired.clone());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        desired.mark_changed();
        let ending = loop {
            // The provider comes last, so that one which never stops talking cannot put off the rest.
            tokio::select! {
                biased;
                () = self.ledger.exhausted(), if self.stopping.is_none() => self.stop(provider),
                () = occupancy.evicted.cancelled(), if self.stopping.is_none() => self.stop(provider),
                Ok(()) = desired.changed(), if self.stopping.is_none() => self.follow(provider).await?,
                _ = ticks.tick() => self.tick().await?,
                event = provider.next_event() => if let Some(ending) = self.take(provider, event).await? {
                    break ending;
                },
            }
            let may_get_more =
                self.overdrawn.1 < SHARE_TICKS && self.session.node.gateway.uplink.current().is_ok();
            if self.stopping.is_none() && !may_get_more && self.is_overdrawn() {
                self.stop(provider);
            }
            if self.stopping == Some(0) {
                break Ending::interrupted();
            }
        };
        self.report(ending.used, self.progress.action.clone()).await?;
        Ok((ending, self.confirmed))
    }

    fn share(&self) -> Option<v1::Allowance> {
        self.session.desired.borrow().turn.as_ref().and_then(|turn| turn.share)
    }

    fn is_overdrawn(&self) -> bool {
        self.share()
            .is_some_and(|share| ledger::is_exhausted(&v1::Allowance { spent: self.progress.spent, ..share }))
    }

    fn stop(&mut self, provider: &mut dyn Provider) {
        self.stopping = Some(if provider.interrupt() { INTERRUPT_TICKS } else { 0 });
    }

    async fn take(&mut self, provider: &mut dyn Provider, event: Event) -> Result<Option<Ending>> {
        let (turn_id, session) = (self.turn.id.clone(), &mut *self.session);
        match event {
            Event::Accepted => {
                self.confirmed.insert(turn_id);
                session.report_receipt(self.progress.priced).await?;
                if self.stopping.is_none() {
                    self.follow(provider).await?;
                }
            }
            Event::Steered(id) if session.record.given.contains(&id) => {
                session.end_control(&id, ControlState::Applied, "").await?;
                self.confirmed.insert(id);
            }
            Event::Steered(_) | Event::Unprompted => {}
            Event::Calls(action) => {
                if !std::mem::replace(&mut session.record.acted, true) {
                    session.save(None).await?;
                }
                self.send(v1::TurnProgress { action, acted: true, ..self.progress.clone() }).await?;
            }
            Event::Progress { used, action } => self.report(used, action).await?,
            Event::Question { id, text, options } => {
                session.log.entry("asks", &text);
                self.open_questions.insert(id.clone());
                let text = clip(&text, TEXT_BYTES).into_owned();
                let asked = v1::QuestionAsked { turn_id, question_id: id, text, options };
                session.report(Report::QuestionAsked(asked)).await?;
            }
            Event::Ended(ending) => return Ok(Some(ending)),
            Event::Died(_) if self.stopping.is_some() => return Ok(Some(Ending::interrupted())),
            Event::Died(exit_cause) => return Ok(Some(Ending::new(TurnOutcome::Lost, exit_cause))),
        }
        Ok(None)
    }

    /// Does what the control plane now wants of the turn.
    async fn follow(&mut self, provider: &mut dyn Provider) -> Result<()> {
        let desired = self.session.desired.borrow().clone();
        let Some(turn) = desired.turn.filter(|turn| turn.id == self.turn.id && !turn.interrupt) else {
            self.stop(provider);
            return Ok(());
        };
        // Before its receipt, a goal or a steer could be taken for the start of another turn.
        if !self.confirmed.contains(&turn.id) && self.open_questions.is_empty() {
            return Ok(());
        }
        provider.set_goal(turn.goal.as_deref());
        for control in desired.controls {
            match control.kind() {
                ControlKind::Steer if self.handled.insert(control.id.clone()) => {
                    self.steer(provider, control).await?
                }
                ControlKind::Answer if self.handled.insert(control.id.clone()) => {
                    self.answer(provider, control).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn steer(&mut self, provider: &mut dyn Provider, control: v1::DesiredControl) -> Result<()> {
        self.session.record.given.push(control.id.clone());
        self.session.save(None).await?;
        self.session.log.entry("steer", &control.text);
        if provider.steer(&control.id, control.text + &provider::signature(&control.id)) {
            return Ok(());
        }
        self.session.record.given.pop();
        let why = "this provider cannot be steered";
        self.session.end_control(&control.id, ControlState::NotApplied, why).await
    }

    /// An answer that the provider cannot take ends the turn, so that the next can bring it as mail.
    async fn answer(&mut self, provider: &mut dyn Provider, control: v1::DesiredControl) -> Result<()> {
        self.session.log.entry("answer", &control.text);
        self.open_questions.remove(&control.question_id);
        if provider.answer(&control.question_id, &control.text) {
            return self.session.end_control(&control.id, ControlState::Applied, "").await;
        }
        self.stop(provider);
        let why = "the provider cannot take that answer in its turn";
        self.session.end_control(&control.id, ControlState::NotApplied, why).await
    }

    async fn tick(&mut self) -> Result<()> {
        self.stopping = self.stopping.map(|left| left.saturating_sub(1));
        let is_still = self.is_overdrawn() && self.share() == self.overdrawn.0;
        self.overdrawn = (self.share(), if is_still { self.overdrawn.1 + 1 } else { 0 });
        let activity = self.session.log.activity();
        let is_silent = activity == self.silence.0 && self.open_questions.is_empty();
        self.silence = (activity, if is_silent { self.silence.1.saturating_add(1) } else { 0 });
        let stalled = self.silence.1 >= self.turn.stall_seconds.max(1);
        self.send(v1::TurnProgress { stalled, ..self.progress.clone() }).await
    }

    /// The journal has it before the ledger does, so the control plane hears why before it hears of a stop.
    async fn report(&mut self, used: Usage, action: String) -> Result<()> {
        let ((total, priced), counted) = (used.spend(self.price), self.progress.spent.unwrap_or_default());
        let (spent, priced) = (Some(total.max(counted)), priced || self.progress.priced);
        self.send(v1::TurnProgress { spent, action, priced, ..self.progress.clone() }).await?;
        self.ledger.add(total.since(counted));
        Ok(())
    }

    async fn send(&mut self, progress: v1::TurnProgress) -> Result<()> {
        let last = std::mem::replace(&mut self.progress, progress.clone());
        let (journal, subject) = (&self.session.node.journal, self.session.subject);
        if progress.spent != last.spent {
            journal.report(subject, Report::TurnProgress(progress)).await?;
        } else if progress != last {
            journal.report_in_memory(subject, progress);
        }
        Ok(())
    }
}
