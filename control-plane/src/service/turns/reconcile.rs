//! Works out what a Team's Node and its helpers' should be doing, starting the turns that the rules call for.

use std::collections::BTreeMap;

use harness_proto::{Result, ids::NodeId, v1};
use prost::Message;

use crate::{
    convert::desired::{self, Desired, Other, Part},
    domain::{team::InTurn, turn::Share},
    identity::Caller,
    service::call::{Call, Dirty, TeamTx},
    store::{self, Isolation, live::Live, read_if},
    wakeups::Planned,
};

/// For the Node's stream, which makes `call`. It takes the Team's lock only if there is something to write.
pub async fn reconcile(call: Call) -> Result<Planned> {
    let (mut tx, ..) = call.clone().for_checkers().enter(Isolation::Snapshot).await?;
    let (node, _) = call.credential.node()?;
    if node != tx.team.node {
        return Ok((tx.revision, tx.plan_for_other(node).await?));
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
        self.let_leavers_go().await?;
        let (team, mut live) = (self.team.id, self.live().await?);
        let is_syncing = live.integration.as_ref().is_some_and(|it| it.sync.is_some());
        let (mut queue, succession) = futures::try_join!(
            read_if(live.has_jobs, self.live_queue()),
            read_if(is_syncing, store::succession::get(&self.db, team)),
        )?;
        let mut ask_again_in = None;
        if let Some((run, situation)) = self.team.open_run().zip(live.situation.as_ref()) {
            let decision = self.supervise(situation, is_connected || situation.node_online).await?;
            let share_of =
                |member| decision.shares.iter().find(|(id, _)| *id == member).map(|(_, share)| *share);
            // First, so that each prompt can say what the others are about to begin.
            for plan in &decision.turns {
                self.team.set_turn(plan.member, InTurn::about(plan.work.map(|work| work.handle)));
                for session in live.sessions.iter_mut().filter(|session| session.member == plan.member) {
                    self.choose_native(session, plan).await?;
                }
            }
            for plan in &decision.turns {
                let share: Share = share_of(plan.member).unwrap_or_default();
                let turn = self.draft_turn(run, situation, &live.sessions, plan, share).await?;
                self.db.write(store::turn::insert(team, &turn));
                live.turns.push(turn);
            }
            for turn in &mut live.turns {
                turn.interrupt |= decision.pause.is_some_and(|pause| pause.interrupt);
                turn.share = share_of(turn.member).unwrap_or(turn.share);
            }
            ask_again_in = decision.retry_in;
        }
        if live.has_jobs {
            ask_again_in = ask_again_in.into_iter().chain(self.advance(&mut queue).await?).min();
        }
        let (link, succession) = (live.link, succession.map(|(_, succession)| succession));
        let mut repository = live.integration.as_ref().and_then(|it| {
            desired::repository(&self.team, it, (&queue.queue, &queue.leases), &queue.works, succession)
        });
        let untried = live.integration.as_ref().and_then(|it| it.untried);
        let untried = self
            .find_work(untried.filter(|_| queue.has_free_place() && !is_syncing && !self.team.archived))
            .await?;
        if let Some((repository, work)) = repository.as_mut().zip(untried) {
            repository.jobs.push(desired::try_tests_job(&self.team, &work));
        }
        let mut parts = self.parts(live).await?;
        let part = parts.remove(&self.team.node).unwrap_or_default();
        let others = parts.into_iter().map(|(node, part)| (node, Other::Helper(part))).collect();
        Ok(Desired { link, part, repository, checking: None, others, ask_again_in })
    }

    /// For a helper's Node, or one that takes checks. It only reads: the stream of the Team's own Node starts the turns.
    async fn plan_for_other(&mut self, node: NodeId) -> Result<Desired> {
        let is_allowed = store::queue::is_checker(&self.db, self.team.id, node.0).await?;
        let team = &self.team;
        let project =
            team.git_project().filter(|_| is_allowed && team.run_is_open).map(|it| it.name.to_string());
        let checking =
            v1::DesiredChecking { team_id: team.id.to_string(), team: team.name.to_string(), project };
        let mut desired = Desired { checking: Some(checking), ..Desired::default() };
        if let Some(helper) = team.helper_on(node).map(|helper| helper.team) {
            let live = self.live().await?;
            let mut helpers = live.situation.iter().flat_map(|situation| &situation.helpers);
            let is_draining = helpers.any(|state| state.team == helper && state.draining);
            desired.others.insert(self.team.node, Other::Home { is_draining });
            desired.part = self.parts(live).await?.remove(&node).unwrap_or_default();
        }
        Ok(desired)
    }

    async fn parts(&self, live: Live) -> Result<BTreeMap<NodeId, Part>> {
        let (team, mut parts) = (&self.team, BTreeMap::<NodeId, Part>::new());
        let (controls, queries) = futures::try_join!(
            read_if(live.has_controls, store::control::unsettled(&self.db, team.id, None)),
            read_if(live.has_queries, store::node_query::unanswered(&self.db, team.id)),
        )?;
        for session in live.sessions {
            let part = parts.entry(team.node_of(session.fixed.helper)).or_default();
            part.sessions.push(desired::session(
                team,
                live.situation.as_ref(),
                session,
                &live.turns,
                &controls,
            ));
        }
        for (helper, bytes) in queries {
            parts
                .entry(helper.unwrap_or(team.node))
                .or_default()
                .queries
                .extend(v1::Errand::decode(&*bytes).ok());
        }
        Ok(parts)
    }
}
