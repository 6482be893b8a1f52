//! Works out what a Team's Node should be doing, starting the turns that the rules call for.

use harness_proto::{Result, v1};
use prost::Message;

use crate::{
    convert::desired::{self, Desired},
    domain::{
        team::InTurn,
        turn::{Cause, Plan},
    },
    identity::Caller,
    service::call::{Call, Dirty, TeamTx},
    store::{self, Isolation, live::Live, read_if, session::LiveSession},
    wakeups::Planned,
};

/// For the Node's stream, which makes `call`. It takes the Team's lock only if there is something to write.
pub async fn reconcile(call: Call) -> Result<Planned> {
    let (mut tx, ..) = call.clone().for_checkers().enter(Isolation::Snapshot).await?;
    let (node, _) = call.credential.node()?;
    if node != tx.team.node {
        let is_allowed =
            store::queue::checkers(&tx.db, tx.team.id).await?.iter().any(|(id, _)| *id == node.0);
        let project =
            tx.team.git_project().filter(|_| is_allowed && tx.team.run_is_open).map(|it| it.name.to_string());
        let checking =
            v1::DesiredChecking { team_id: tx.team.id.to_string(), team: tx.team.name.to_string(), project };
        return Ok((tx.revision, Desired { checking: Some(checking), ..Desired::default() }));
    }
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
        let (controls, queries, mut queue, succession) = futures::try_join!(
            read_if(live.has_controls, store::control::unsettled(&self.db, team, None)),
            read_if(live.has_queries, store::node_query::unanswered(&self.db, team)),
            read_if(live.has_jobs, self.live_queue()),
            read_if(is_syncing, store::succession::get(&self.db, team)),
        )?;
        let mut ask_again_in = None;
        if let Some((run, situation)) = self.team.open_run().zip(situation.as_ref()) {
            let decision = self.supervise(situation, is_connected || situation.node_online).await?;
            self.refresh_sessions(&mut sessions, &decision.turns);
            // First, so that each prompt can say what the others are about to begin.
            for plan in &decision.turns {
                self.team.set_turn(plan.member, InTurn::about(plan.work.map(|work| work.handle)));
            }
            for plan in &decision.turns {
                let turn = self.draft_turn(run, situation, &sessions, plan).await?;
                self.db.write(store::turn::insert(team, &turn));
                turns.push(turn);
            }
            let interrupts = decision.pause.is_some_and(|pause| pause.interrupt);
            turns.iter_mut().for_each(|turn| turn.interrupt |= interrupts);
            ask_again_in = decision.retry_in;
        }
        if live.has_jobs {
            ask_again_in = ask_again_in.into_iter().chain(self.advance(&mut queue).await?).min();
        }
        let (team, succession) = (&self.team, succession.map(|(_, succession)| succession));
        let desire =
            |session: LiveSession| desired::session(team, situation.as_ref(), session, &turns, &controls);
        Ok(Desired {
            link: live.link,
            repository: integration.and_then(|it| {
                desired::repository(team, &it, (&queue.queue, &queue.leases), &queue.works, succession)
            }),
            checking: None,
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
}
