//! One turn, from the prompt to its end: reporting on it, and stopping it when it must stop.

use std::time::Duration;

use harness_proto::{
    Result,
    v1::{self, Spend, TurnOutcome, report_request::Report},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::ledger::Ledger;
use crate::{
    journal::{Journal, Subject},
    provider::{Ending, Event, Provider},
    workspace::Occupancy,
};

/// How long a provider gets to end a turn when asked, before it is stopped.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    pub journal: &'a Journal,
    pub subject: Subject,
    pub turn: &'a v1::DesiredTurn,
    pub desired: &'a mut watch::Receiver<v1::DesiredSession>,
    pub occupancy: &'a Occupancy,
    pub ledger: &'a Ledger,
    pub priced: bool,
}

impl Watch<'_> {
    /// An error is the journal's.
    pub async fn run(mut self, provider: &mut dyn Provider, prompt: String) -> Result<Ending> {
        provider.start_turn(self.turn.id.parse()?, prompt);
        let (mut spent, mut give_up_at): (Spend, Option<Instant>) = Default::default();
        let ending = loop {
            let event = match give_up_at {
                Some(deadline) => timeout_at(deadline, provider.next_event()).await.ok(),
                // The ledger comes first, so that a provider that never stops talking cannot outrun it.
                None => tokio::select! {
                    biased;
                    () = self.ledger.exhausted() => None,
                    event = provider.next_event() => Some(event),
                    () = must_stop(self.desired, self.occupancy) => None,
                },
            };
            match event {
                None if give_up_at.is_none() => {
                    let patience = if provider.interrupt() { INTERRUPT_DEADLINE } else { Duration::ZERO };
                    give_up_at = Some(Instant::now() + patience);
                }
                Some(Event::Accepted { native_session_id }) => {
                    let started = v1::TurnStarted {
                        turn_id: self.turn.id.clone(),
                        native_session_id,
                        priced: self.priced,
                    };
                    self.journal.report(self.subject, Report::TurnStarted(started)).await?;
                }
                Some(Event::Progress { spent: total, action }) => {
                    self.progress(&mut spent, total, action).await?
                }
                Some(Event::Ended(ending)) => break ending,
                Some(Event::Died(last_words)) if give_up_at.is_none() => {
                    break Ending::new(TurnOutcome::Lost, last_words);
                }
                Some(Event::Died(_)) | None => break Ending::new(TurnOutcome::Interrupted, ""),
            }
        };
        if spent.max(ending.spent) != spent {
            self.progress(&mut spent, ending.spent, String::new()).await?;
        }
        Ok(ending)
    }

    /// The journal has it before the ledger does, so the control plane hears why before it hears of a stop.
    async fn progress(&mut self, spent: &mut Spend, total: Spend, action: String) -> Result<()> {
        let more = total.since(*spent);
        *spent = spent.plus(more);
        let progress = v1::TurnProgress { turn_id: self.turn.id.clone(), spent: Some(*spent), action };
        self.journal.report(self.subject, Report::TurnProgress(progress)).await?;
        self.ledger.add(more);
        Ok(())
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
