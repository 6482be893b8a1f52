//! Which provider a member's next turn is on, and in which native session.

use harness_proto::{
    Result,
    text::{clip, span},
};

use crate::{
    domain::{
        alert,
        event::EventKind,
        fallback,
        roster::HARNESS,
        turn::{History, Plan},
    },
    service::call::TeamTx,
    store::{self, read_if, session::LiveSession, turn::Turn},
};

impl TeamTx {
    /// In a pool, and in a Team that asks for it, each Work has a native session of its own.
    pub(super) async fn choose_native(&mut self, session: &mut LiveSession, plan: &Plan) -> Result<()> {
        let is_pooled = self.team.member(plan.member).is_some_and(|member| member.pool.is_some());
        let is_other = |work: &_| (is_pooled || self.team.fresh_sessions) && session.last_work != Some(*work);
        let Some(work) = plan.work.map(|work| work.id).filter(is_other) else { return Ok(()) };
        let shelved =
            read_if(!plan.offered && !plan.gives, store::shelf::find(&self.db, session.fixed.id, work))
                .await?;
        if shelved.is_none() && session.last_work.is_none() {
            return Ok(());
        }
        self.db.write_all(store::shelf::put(session));
        session.forget_native();
        if let Some((native, is_confirmed)) = shelved {
            (session.native_session_id, session.last_work) = (Some(native), Some(work));
            (session.native_confirmed, session.briefed) = (is_confirmed, is_confirmed);
        }
        self.db.write(store::session::save(session));
        Ok(())
    }

    /// After a turn that failed: moves on to the next fallback, if that is called for. The caller stores both.
    pub(super) async fn fall_back(
        &mut self,
        session: &mut LiveSession,
        turn: &Turn,
        history: &mut History,
    ) -> Result<()> {
        let failing = history.failing.as_ref().filter(|_| !session.fixed.fallbacks.is_empty());
        let Some((failing, away)) =
            failing.and_then(|it| Some((it, fallback::time_away(it, self.team.bounds)?)))
        else {
            return Ok(());
        };
        let (node, run) =
            futures::try_join!(self.node_of(session.fixed.helper), store::run::get(&self.db, turn.run))?;
        let Some(next) = session.fixed.next_fallback(session.fallback, &node, run.budget) else {
            return Ok(());
        };
        let (from, to) = (session.fixed.on(session.fallback), session.fixed.on(next));
        let until = if session.fallback == 0 { format!(" for {}", span(away)) } else { String::new() };
        let detail = format!(
            "{}: from {from} to {to}{until}, after: {}",
            session.member_name,
            clip(&failing.cause, 300)
        );
        self.record(HARNESS, EventKind::MemberFellBack, None, detail);
        session.fallback_until = session.fallback_until.or(self.now.map(|now| now + away));
        self.change_provider(session, next);
        (history.failing, history.cleared, history.left_provider) = (None, true, Some(from.to_string()));
        self.resolve(&[alert::Kind::Failure], Some(turn.member.0));
        Ok(())
    }

    /// For a member on a fallback, whose own provider should be back.
    pub(super) fn go_back(&mut self, mut session: LiveSession) {
        let (member, from) = (session.member, session.fixed.on(session.fallback));
        let detail = format!("{}: from {from} to {}", session.member_name, session.fixed.on(0));
        self.record(HARNESS, EventKind::MemberWentBack, None, detail);
        session.fallback_until = None;
        self.change_provider(&mut session, 0);
        self.db.write(store::session::save(&session));
        self.clear_failures(member);
        let run = self
            .team
            .open_run()
            .filter(|_| self.team.member(member).is_some_and(|it| it.working_on.is_some()));
        self.db.write_all(
            run.map(|run| store::history::set_left_provider(self.team.id, run, member, from.to_string())),
        );
    }

    /// One provider cannot resume another's sessions.
    fn change_provider(&mut self, session: &mut LiveSession, place: i64) {
        (session.fallback, session.generation) = (place, session.generation.next());
        session.forget_native();
        self.db.write(store::shelf::clear(session.fixed.id));
    }
}
