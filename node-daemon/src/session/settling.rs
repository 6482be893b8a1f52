//! Reporting a turn's end, with what became of all that was given in it.
//!
//! Where a crash or a failure leaves that open, the provider's own history is asked. If it cannot say, nor does the
//! daemon: nothing is given again on a guess.

use std::collections::HashSet;

use harness_proto::{
    Code, Result,
    limits::ENTRY_BYTES,
    text::clip,
    v1::{self, Arrival, ControlState, TurnOutcome, report_request::Report},
};
use tokio::time::timeout;
use tracing::{info, warn};

use super::{finishing::Leavings, task::Session};
use crate::{
    config::Kind,
    gateway::SessionToken,
    journal::Record,
    provider::{self, Ending},
};

impl Session {
    /// Ends a turn of which this daemon has seen no receipt and no commit.
    pub(super) async fn abandon_turn(&mut self, session: &v1::DesiredSession, ending: Ending) -> Result<()> {
        self.end_turn(session, ending, HashSet::new(), Leavings::default()).await
    }

    /// `confirmed` is what the provider acknowledged. A crash or a failure may have lost it since.
    pub(super) async fn end_turn(
        &mut self,
        session: &v1::DesiredSession,
        ending: Ending,
        confirmed: HashSet<String>,
        left: Leavings,
    ) -> Result<()> {
        let (turn_id, given) = (self.record.last_turn_id.clone(), self.record.given.clone());
        let all_confirmed =
            self.record.native_session_id.is_some() && given.iter().all(|id| confirmed.contains(id));
        let has_receipt = confirmed.contains(&turn_id)
            || session.turn.as_ref().is_some_and(|turn| turn.id == turn_id && turn.started);
        let is_acp = self.config(session).is_ok_and(|config| config.provider.kind == Kind::Acp);
        let history = match ending.outcome {
            _ if given.is_empty() => None,
            // A prompt that ran to its end needs no other proof, and a steer that it never acknowledged was not in it.
            TurnOutcome::Completed => Some(confirmed.iter().chain([&turn_id]).cloned().collect()),
            TurnOutcome::Interrupted if all_confirmed && !is_acp => Some(confirmed.clone()),
            // Gemini forgets a prompt that was cancelled mid-reply. To give it again would undo the interrupt.
            TurnOutcome::Interrupted if all_confirmed => {
                self.history(session, true).await.filter(|history| history.contains(&turn_id))
            }
            // An ACP agent reports a session that it never stored as it does any failure to load one.
            _ => self.history(session, is_acp && has_receipt).await,
        };
        // Providers store their history late. One that lacks a prompt which the agent acted on proves nothing.
        let history = history.filter(|history| !self.record.acted || history.contains(&turn_id));
        let arrived = |id: &String| history.as_ref().map(|history| history.contains(id));

        for steer in given.iter().skip(1).filter(|id| !confirmed.contains(*id)) {
            let (state, detail) = match arrived(steer) {
                Some(true) => (ControlState::Applied, ""),
                Some(false) => (ControlState::NotApplied, "the turn ended first"),
                None => (ControlState::RecoveryRequired, "the provider cannot show whether it arrived"),
            };
            self.end_control(steer, state, detail).await?;
        }
        let arrival = match given.first().map_or(Some(false), arrived) {
            Some(true) => Arrival::Arrived,
            Some(false) => Arrival::NotArrived,
            None => Arrival::Unspecified,
        };
        if arrival == Arrival::Arrived && !confirmed.contains(&turn_id) {
            // The control plane takes only the first receipt for a turn.
            self.report_receipt(false).await?;
        }

        self.log.entry("turn", &format!("{:?}. {}", ending.outcome, ending.detail));
        ending.resets_in.inspect(|delay| self.node.workspaces.activity.expect_more_in(*delay));
        let ended = v1::TurnEnded {
            turn_id: turn_id.clone(),
            outcome: ending.outcome.into(),
            detail: clip(&ending.detail, ENTRY_BYTES).into_owned(),
            committed: left.has_changed,
            last_words: ending.last_words,
            worktree: left.finding,
            commit_failure: left.commit_failure,
            session_missing: ending.session_missing,
            was_stopped: std::mem::take(&mut self.record.was_stopped),
            arrival: arrival.into(),
            fault: ending.fault.into(),
            resets_in_seconds: ending.resets_in.map(|delay| delay.as_secs().try_into().unwrap_or(u32::MAX)),
        };
        let deliveries = std::mem::take(&mut self.record.deliveries);
        if arrival == Arrival::NotArrived && !deliveries.is_empty() {
            self.node.journal.take_back(deliveries).await?;
        }
        (self.record.turn_is_open, self.record.given, self.record.acted) = Default::default();
        self.save(Some(Report::TurnEnded(ended))).await?;
        info!(turn = turn_id, outcome = ?ending.outcome, ?arrival, "a turn ended");
        Ok(())
    }

    /// Says that the provider has the turn's prompt.
    pub(super) async fn report_receipt(&mut self, priced: bool) -> Result<()> {
        let Record { last_turn_id: turn_id, native_session_id, .. } = self.record.clone();
        self.report(Report::TurnStarted(v1::TurnStarted { turn_id, native_session_id, priced })).await
    }

    pub(super) async fn end_control(&mut self, id: &str, state: ControlState, detail: &str) -> Result<()> {
        let ended =
            v1::ControlEnded { control_id: id.to_owned(), state: state.into(), detail: detail.to_owned() };
        self.report(Report::ControlEnded(ended)).await
    }

    /// The prompts in the native session, from a process that is started for nothing else.
    /// One that cannot be found counts as empty, unless it is known to exist or `may_exist`.
    async fn history(&mut self, session: &v1::DesiredSession, may_exist: bool) -> Option<HashSet<String>> {
        let native = self.record.native_session_id.clone()?;
        let may_exist = may_exist
            || (session.native_session_confirmed && session.native_session_id.as_ref() == Some(&native));
        let read = async {
            let config = self.config(session)?;
            let mut launch = self.plan_launch(session, None, &config, &SessionToken::generate()?).await?;
            (launch.resume, launch.for_history) = (Some(native), true);
            let mut provider = provider::open(&launch).await?;
            let history = timeout(launch.start_deadline, provider.history()).await.ok().flatten();
            provider.close().await;
            Ok(history)
        };
        let outcome: Result<Option<HashSet<String>>> = read.await;
        self.stop_process().await;
        match outcome {
            Err(error) if error.code == Code::NativeSessionMissing && !may_exist => Some(HashSet::new()),
            outcome => outcome.inspect_err(|error| warn!(%error, "cannot read a session's history")).ok()?,
        }
    }
}
