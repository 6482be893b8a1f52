//! What a daemon reports of a turn: its receipt, its progress, its questions and its end.

use std::time::Duration;

use harness_proto::{
    Result, limits,
    v1::{self, Arrival, TurnOutcome},
};

use crate::{
    convert::parse::{self, storable},
    domain::{
        alert,
        budget::Usage,
        control::State,
        delivery::Proof,
        event::EventKind,
        loop_counters::Told,
        message::{self, Content, Draft, Urgency},
        roster::HARNESS,
        session,
        team::{Driver, InTurn},
        turn::{Failing, Fault, History, Outcome},
    },
    health,
    service::call::{Dirty, TeamTx},
    store::{self, read_if, session::LiveSession, turn::Turn},
};

const ACTION_BYTES: usize = 200;
/// No turn spends this much, and sums of it cannot overflow.
const MOST_SPENT: i64 = 1 << 40;

impl TeamTx {
    /// `None` if it has already ended: a late report is an ordinary event, and changes nothing.
    async fn open_turn(&self, session: &LiveSession, id: &str) -> Result<Option<Turn>> {
        let found = store::turn::find(&self.db, self.team.id, id.parse()?).await?;
        Ok(found.map(|(_, turn, _)| turn).filter(|turn| turn.member == session.member))
    }

    pub(crate) fn end_turn(&mut self, turn: &Turn, outcome: Outcome) {
        self.db.write(store::turn::end(self.team.id, turn.id, outcome));
        self.team.set_turn(turn.member, InTurn::No);
        self.mark(Dirty::Turns);
    }

    pub(crate) async fn turn_started(
        &mut self,
        session: &LiveSession,
        started: v1::TurnStarted,
    ) -> Result<()> {
        let Some(turn) = self.open_turn(session, &started.turn_id).await?.filter(|turn| !turn.started) else {
            return Ok(());
        };
        let (team, one) =
            (self.team.id, Usage { turns: 1, unpriced_turns: (!started.priced).into(), ..Usage::default() });
        self.db.write(store::turn::start(team, turn.id, started.priced));
        self.db.write(store::usage::add(team, &turn, one));
        self.follow_branch(session, &turn).await?;
        self.db.write(store::delivery::prove(team, turn.deliveries.clone(), Proof::Receipt));
        let native = started.native_session_id.map(|native| storable(&native, limits::ENTRY_BYTES));
        let native = native.filter(|native| session.native_session_id.as_ref() != Some(native));
        // Of all that the Node is told, only a provider's own goal depends on the turn's having started.
        if native.is_some() || session.fixed.driver == Driver::ProviderDriven {
            self.mark(Dirty::Node);
        }
        self.db.write_all(native.map(|native| store::session::set_native(session.fixed.id, native)));
        let about = turn.work.map(|work| format!(", {}", work.handle)).unwrap_or_default();
        self.record(&session.member_name, EventKind::TurnStarted, None, format!("{}{about}", turn.cause));
        Ok(())
    }

    /// It is no event, unless it shows that the member has begun on its Work. The turn rules hear of it only if the run has a limit that it could reach.
    pub(crate) async fn turn_progressed(
        &mut self,
        session: &LiveSession,
        progress: v1::TurnProgress,
    ) -> Result<()> {
        let Some(mut turn) = self.open_turn(session, &progress.turn_id).await? else { return Ok(()) };
        if progress.acted {
            self.note_beginning(&mut turn).await?;
        }
        let (team, action) = (self.team.id, storable(&progress.action, ACTION_BYTES));
        let total = progress.spent.unwrap_or_default();
        let since = |total: i64, counted: i64| (total.clamp(0, MOST_SPENT) - counted).max(0);
        let more = Usage {
            turns: 0,
            unpriced_turns: -i64::from(turn.started && progress.priced && !turn.priced),
            tokens: since(total.tokens, turn.spent.tokens),
            microdollars: since(total.microdollars, turn.spent.microdollars),
        };
        if more != Usage::default() {
            self.db.write(store::usage::add(team, &turn, more));
            let budget = store::run::get(&self.db, turn.run).await?.budget;
            self.mark(if budget.limits_spending() { Dirty::Node } else { Dirty::Nothing });
        }
        if let Some(member) = self.team.member(turn.member).filter(|_| progress.stalled && !turn.flagged) {
            let alert = alert::turn_stalled(&self.team, member, &action);
            self.raise(&alert);
            // If the run now stands still, it is the owners who have yet to hear.
            self.team.counters.stall_told = self.team.counters.stall_told.max(Told::Host);
        }
        if turn.stalled && !progress.stalled {
            self.mark(Dirty::Node);
            self.resolve(&[alert::Kind::TurnStalled], Some(turn.member.0));
        }
        self.db.write(store::turn::progress(team, turn.id, action, progress.priced, progress.stalled));
        Ok(())
    }

    /// It becomes a Message to the Host, or from the Host to the owners. If nobody can answer, the turn is stopped.
    pub(crate) async fn question_asked(
        &mut self,
        session: &LiveSession,
        asked: v1::QuestionAsked,
    ) -> Result<()> {
        let turn = self.open_turn(session, &asked.turn_id).await?;
        let Some((mut turn, sender)) = turn.zip(self.team.member(session.member).cloned()) else {
            return Ok(());
        };
        let to = alert::askable(&self.team, sender.id);
        if self.team.open_run() != Some(turn.run) || to.is_empty() {
            self.interrupt(Some(sender.id));
            self.mark(Dirty::Node);
            return Ok(());
        }
        let work = self.note_beginning(&mut turn).await?;
        let options = asked.options.iter().take(limits::LIST_ENTRIES);
        let content = Content {
            urgency: Urgency::High,
            options: options.map(|option| storable(option, limits::ENTRY_BYTES)).collect(),
            ..Content::plain(storable(&asked.text, limits::TEXT_BYTES))
        };
        let work = work.or(turn.work.filter(|work| Some(work.id) == turn.charged));
        let draft = Draft {
            id: asked.question_id.parse()?,
            own_work: turn.charged,
            ..Draft::question(&to, content, work)
        };
        turn.questions.push(draft.id);
        self.db.write(store::turn::set_questions(self.team.id, turn.id, turn.questions));
        let sending = message::send(&self.team, &sender, draft, &[])?;
        self.send(&sender, &sending).await
    }

    pub(crate) async fn turn_ended(&mut self, mut session: LiveSession, ended: v1::TurnEnded) -> Result<()> {
        let found = store::turn::find(&self.db, self.team.id, ended.turn_id.parse()?).await?;
        let Some((has_controls, mut turn, mut history)) =
            found.filter(|(_, turn, _)| turn.member == session.member)
        else {
            return Ok(());
        };
        // With no Work in hand, a native session holds nothing that its member could miss.
        let is_free = self.team.member(turn.member).is_some_and(|member| member.working_on.is_none());
        let starts_afresh = ended.session_missing && is_free;
        if starts_afresh {
            let detail =
                format!("{}'s provider no longer has its session, so a new one begins", session.member_name);
            self.record(HARNESS, EventKind::SessionReset, None, detail);
        }
        let outcome = match ended.outcome() {
            _ if starts_afresh => Outcome::Interrupted,
            TurnOutcome::Completed => Outcome::Completed,
            TurnOutcome::Interrupted => Outcome::Interrupted,
            TurnOutcome::Failed => Outcome::Failed,
            TurnOutcome::Lost => Outcome::Lost,
            TurnOutcome::Unspecified => return Err(parse::missing("outcome")),
        };
        let (team, before) = (self.team.id, session.clone());
        if outcome == Outcome::Completed {
            self.note_late_result(&session, &turn, &ended).await?;
            history.missing = self.take_last_words(&mut turn, &ended).await?;
        }
        // A turn that ran out of its share has not failed to make progress.
        history.cleared |= outcome == Outcome::Interrupted && turn.share.is_used_up(turn.spent);
        self.end_turn(&turn, outcome);
        health::count_turn(outcome);
        self.remember(&session, &turn, &mut history, outcome, &ended);

        let controls =
            read_if(has_controls, store::control::unsettled(&self.db, team, Some(turn.member))).await?;
        for control in controls.iter().filter(|it| it.is_pending_in(turn.id)) {
            let (state, detail) = control.outlived(outcome);
            self.end_control(control, &session.member_name, state, detail.to_owned()).await?;
        }
        let seen = if ended.was_stopped { Outcome::Interrupted } else { outcome };
        let in_doubt = self.settle_deliveries(&turn, seen, ended.arrival()).await?
            || controls.iter().any(|control| control.state == State::RecoveryRequired);
        if let Some(member) = self.team.member(turn.member).filter(|_| in_doubt) {
            session.unsettled_turn = Some(turn.id);
            self.raise(&session::recovery_alert(&self.team, member, session.fixed.id));
        }

        session.native_confirmed |= outcome == Outcome::Completed || ended.arrival() == Arrival::Arrived;
        session.briefed = outcome == Outcome::Completed || (session.briefed && outcome != Outcome::Lost);
        session.last_work = turn.charged.or(session.last_work);
        if session.reset_due || starts_afresh {
            session.forget_native();
        } else {
            self.fall_back(&mut session, &turn, &mut history).await?;
        }
        self.db.write(store::history::save(team, turn.run, turn.member, history));
        self.db.write_all((session != before).then(|| store::session::save(&session)));
        Ok(())
    }

    /// Records the end, and what the turn rules are to make of it.
    fn remember(
        &mut self,
        session: &LiveSession,
        turn: &Turn,
        history: &mut History,
        outcome: Outcome,
        ended: &v1::TurnEnded,
    ) {
        let detail = storable(&ended.detail, limits::ENTRY_BYTES);
        let summary = if detail.is_empty() { outcome.to_string() } else { format!("{outcome}: {detail}") };
        let seq = self.record(&session.member_name, EventKind::TurnEnded, None, summary);
        let fault = match ended.fault() {
            v1::Fault::Unspecified => Fault::Passing,
            v1::Fault::Lasting => Fault::Lasting,
            v1::Fault::Limit => Fault::Limit,
        };
        let resets_in = ended.resets_in_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let failure = matches!(outcome, Outcome::Failed | Outcome::Lost)
            .then(|| Failing::first(detail, seq, fault, resets_in));

        let given_up = |failing: &Option<Failing>| failing.as_ref().is_some_and(|failing| failing.given_up);
        let had_given_up = given_up(&history.failing);
        if ended.committed {
            self.team.counters.stall_told = Told::Nobody;
            self.resolve(&[alert::Kind::Stall], None);
            let continued = history.continued.filter(|so_far| turn.current_work() == Some(so_far.work));
            continued.inspect(|so_far| self.resolve(&[alert::Kind::NoProgress], Some(so_far.work.0)));
        }
        history.end_turn(outcome, ended.committed, failure);
        if had_given_up && !given_up(&history.failing) {
            self.resolve(&[alert::Kind::Failure], Some(turn.member.0));
        }
        if turn.stalled {
            self.resolve(&[alert::Kind::TurnStalled], Some(turn.member.0));
        }
        // A member that claimed something else has not turned the offer down.
        let has_chosen = outcome == Outcome::Completed || history.held.is_some();
        let passed_over = turn.work.filter(|_| has_chosen && turn.charged.is_none());
        self.db.write_all(passed_over.map(|work| store::work::decline(work.id, turn.member)));
    }

    /// True if it takes a person to say what became of something that the turn was started for.
    async fn settle_deliveries(&mut self, turn: &Turn, outcome: Outcome, arrival: Arrival) -> Result<bool> {
        let (team, carried) = (self.team.id, || turn.deliveries.clone());
        match (arrival, outcome) {
            (Arrival::NotArrived, _) => self.db.write(store::delivery::requeue(team, carried())),
            (Arrival::Unspecified, Outcome::Lost) => {
                self.db.write(store::delivery::doubt(team, carried()));
                self.db.flush().await?;
                return store::delivery::any_in_doubt(&self.db, team, carried()).await;
            }
            // The process was seen to end, so the next turn need only find these in its inbox.
            (Arrival::Unspecified, Outcome::Failed | Outcome::Interrupted) => {
                self.db.write(store::delivery::doubt(team, carried()))
            }
            _ => {}
        }
        Ok(false)
    }
}
