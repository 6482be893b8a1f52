//! Works out what a Team's Node should be doing, starting the turns that the rules call for.

use harness_proto::{Error, Result, ids::RunId, v1};
use prost::Message;

use crate::{
    convert::desired::{self, Desired},
    domain::{
        alert,
        delivery::{Class, DeliveryContent},
        prompt::{self, Material},
        team::InTurn,
        turn::{Cause, Plan, Situation},
    },
    identity::Caller,
    service::call::{Call, Dirty, TeamTx},
    store::{self, Isolation, live::Live, read_if, session::LiveSession, turn::Turn},
    wakeups::Planned,
};

/// For the Node's stream, which makes `call`. It takes the Team's lock only if there is something to write.
pub async fn reconcile(call: Call) -> Result<Planned> {
    let (mut tx, ..) = call.enter(Isolation::Snapshot).await?;
    let mut planned = (tx.revision, tx.plan(true).await?);
    if tx.is_changed() {
        drop(tx);
        call.command(async |tx, _: &Caller| {
            tx.plan(true).await.map(|desired| planned = (tx.revision, desired))
        })
        .await?;
    }
    Ok(planned)
}

impl TeamTx {
    /// It takes in this transaction's writes so far. Unless the Node `is_connected`, that is looked up.
    pub(crate) async fn plan(&mut self, is_connected: bool) -> Result<Desired> {
        // What this leaves dirty is for the next look.
        self.dirty = Dirty::Nothing;
        let (team, live) = (self.team.id, self.live().await?);
        let Live { situation, integration, mut sessions, mut turns, .. } = live;
        let is_syncing = integration.as_ref().is_some_and(|it| it.sync.is_some());
        let (controls, queries, jobs, succession) = futures::try_join!(
            read_if(live.has_controls, store::control::unsettled(&self.db, team, None)),
            read_if(live.has_queries, store::node_query::unanswered(&self.db, team)),
            read_if(live.has_jobs, store::work::with_jobs(&self.db, team)),
            read_if(is_syncing, store::succession::get(&self.db, team)),
        )?;
        let mut ask_again_in = None;
        if let Some((run, situation)) = self.team.open_run().zip(situation.as_ref()) {
            let decision = self.supervise(situation, is_connected || situation.node_online).await?;
            self.refresh_sessions(&mut sessions, &decision.turns);
            let drafts = decision.turns.iter().map(|plan| self.draft_turn(run, situation, &sessions, plan));
            for turn in futures::future::try_join_all(drafts).await? {
                self.db.write(store::turn::insert(team, &turn));
                self.team.set_turn(turn.member, InTurn::about(turn.work.map(|work| work.handle)));
                turns.push(turn);
            }
            let interrupts = decision.pause.is_some_and(|pause| pause.interrupt);
            turns.iter_mut().for_each(|turn| turn.interrupt |= interrupts);
            ask_again_in = decision.retry_in;
        }
        let (team, succession) = (&self.team, succession.map(|(_, succession)| succession));
        let desire =
            |session: LiveSession| desired::session(team, situation.as_ref(), session, &turns, &controls);
        Ok(Desired {
            link: live.link,
            repository: integration.and_then(|it| desired::repository(team, it, &jobs, succession)),
            sessions: sessions.into_iter().map(desire).collect(),
            queries: queries.iter().filter_map(|bytes| v1::Errand::decode(&**bytes).ok()).collect(),
            ask_again_in,
        })
    }

    /// In a Team that asks for it, a turn that brings new Work begins a fresh native session.
    fn refresh_sessions(&mut self, sessions: &mut [LiveSession], plans: &[Plan]) {
        let brings_work = |plan: &&Plan| plan.offered || plan.cause == Cause::Delivery;
        for plan in plans.iter().filter(brings_work).filter(|_| self.team.fresh_sessions) {
            let Some(session) = sessions.iter_mut().find(|it| it.member == plan.member) else { continue };
            if session.last_work.zip(plan.work).is_some_and(|(last, work)| work.id != last) {
                session.forget_native();
                self.db.write(store::session::save(session));
            }
        }
    }

    /// Reads what the plan refers to, and writes the prompt.
    async fn draft_turn(
        &self,
        run: RunId,
        situation: &Situation,
        sessions: &[LiveSession],
        plan: &Plan,
    ) -> Result<Turn> {
        let (tx, team) = (&self.db, &self.team);
        let unknown = || Error::internal("a turn was planned for a member that is not in the run");
        let member = team.member(plan.member).ok_or_else(unknown)?;
        let last_outcome = situation.members.get(&member.id).ok_or_else(unknown)?.history.last_outcome;
        let with_briefing = !sessions.iter().any(|session| session.member == member.id && session.briefed);
        let is_told_to_host =
            situation.inbox(member.id).any(|d| d.class == Class::Alert(alert::Kind::Objective));

        let work = async {
            let Some(work) = plan.work else { return Ok(None) };
            store::work::get(tx, team.id, work.id).await.map(Some)
        };
        let needs_objective = with_briefing || last_outcome.is_none() || is_told_to_host;
        let objective =
            read_if(needs_objective, async { Ok(Some(store::run::get(tx, run).await?.objective)) });
        let planned = situation.deliveries.iter().filter(|delivery| plan.deliveries.contains(&delivery.id));
        let (work, objective, mut contents, messages, board) = futures::try_join!(
            work,
            objective,
            store::delivery::contents(tx, team.id, plan.deliveries.clone()),
            store::message::delivered_by(tx, team.id, planned),
            self.board_for(member, run),
        )?;
        DeliveryContent::enclose(&mut contents, messages);
        let material = Material {
            plan,
            with_briefing,
            last_outcome,
            objective: objective.as_deref(),
            board: board.as_deref(),
            work: work.as_ref(),
            contents: &contents,
        };
        let (prompt, deliveries) = prompt::turn(team, member, &material);
        Ok(Turn {
            id: plan.id,
            run,
            member: member.id,
            member_run: member.member_run.ok_or_else(unknown)?,
            cause: plan.cause,
            work: plan.work,
            offered: plan.offered,
            charged: plan.work.filter(|_| !plan.offered).map(|work| work.id),
            spent: Default::default(),
            deliveries,
            prompt,
            started: false,
            priced: false,
            stalled: false,
            flagged: false,
            questions: Vec::new(),
            interrupt: false,
            trace: work.and_then(|work| work.trace),
        })
    }
}
