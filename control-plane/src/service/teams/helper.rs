//! Helpers: giving a Team one, ending it, and passing commits between their Nodes.

use harness_proto::{
    Code, Name, Result,
    ids::NodeId,
    text::is_commit_id,
    v1::{self, answer_errand_request::Answer, errand::Task},
};

use super::team::choose_name;
use crate::{
    convert::{desired, parse},
    domain::{
        event::EventKind,
        helper::Helper,
        node::Node,
        roster::HARNESS,
        team::{Member, Team},
    },
    identity::Caller,
    service::{
        call::{Call, TeamTx},
        landing::checker::Consenting,
        nodes::queries::{another_answer, await_answer},
    },
    store::{self, session::LiveSession, turn::Turn},
};

pub async fn set_helper(call: Call, request: v1::SetHelperRequest) -> Result<v1::SetHelperResponse> {
    call.command(async |tx, caller: &Caller| {
        match Consenting::identify(&call, tx, caller, request.remove.then_some(&request.node)).await? {
            Consenting::Owner(owner) if !request.remove => tx.add_helper(&owner, &request.node).await?,
            actor => tx.end_helper(actor.name(), &request.node).await?,
        }
        Ok(v1::SetHelperResponse { team: tx.show_team_to(&call, caller).await? })
    })
    .await
}

pub async fn read_start(call: Call, request: v1::ReadStartRequest) -> Result<v1::ReadStartResponse> {
    let (call, (asker, _)) = (call.by_daemon(&request.team_id)?.for_helpers(), call.credential.daemon()?);
    let sent = call.command(async |tx, _: &Caller| {
        require_working(&tx.team, asker)?;
        tx.ask_node(tx.team.node, Task::Start(v1::StartErrand {})).await
    });
    let Answer::Start(start) = await_answer(&call.service, sent.await?).await? else {
        return Err(another_answer());
    };
    Ok(start)
}

/// Either end may have only a Work's branch, and commits whose ids it has been told. The rest of a clone stays private.
pub async fn read_helper_bundle(
    call: Call,
    request: v1::ReadHelperBundleRequest,
) -> Result<v1::ReadHelperBundleResponse> {
    let (call, (asker, _)) = (call.by_daemon(&request.team_id)?.for_helpers(), call.credential.daemon()?);
    let sent = call.command(async |tx, _: &Caller| {
        require_working(&tx.team, asker)?;
        let (team, mut wanted) = (&tx.team, request.wanted.unwrap_or_default());
        let work = tx.find_work(request.work_id.map(|id| id.parse()).transpose()?).await?;
        let candidate = work.as_ref().map(|work| desired::candidate(team, work, String::new()));
        let is_branch = candidate
            .as_ref()
            .is_some_and(|it| wanted.commit.strip_prefix("refs/heads/") == Some(&it.branch));
        let mut holder = work.map_or(team.node, |work| team.branch_node(&work, asker));
        // The Team's own Node has what was last submitted.
        if ![holder, asker].contains(&team.node) && !store::node::get(&tx.db, holder).await?.online {
            holder = team.node;
        }
        if holder == asker || !(is_branch || is_commit_id(&wanted.commit)) {
            return Err(
                Code::NotFound.because("no other Node has that for this Team", "Go on with what is here.")
            );
        }
        wanted.with_uncommitted = wanted.with_uncommitted.and(candidate.filter(|_| is_branch));
        tx.ask_node(holder, tx.bundle_task(holder, wanted)?).await
    });
    let Answer::Bundle(part) = await_answer(&call.service, sent.await?).await? else {
        return Err(another_answer());
    };
    Ok(v1::ReadHelperBundleResponse { part: Some(part) })
}

fn require_working(team: &Team, node: NodeId) -> Result<()> {
    if team.helper_on(node).is_some_and(|helper| helper.has_ended) {
        return Err(Code::NotAuthorized.because("this Node no longer helps that Team", "Stop."));
    }
    Ok(())
}

impl TeamTx {
    /// Gives each pool as many agents there as it has at home, unless it has some. The caller has seen to it that `owner`
    /// acts in person.
    pub(super) async fn add_helper(&mut self, owner: &Member, node: &str) -> Result<()> {
        self.team.require_owner(owner, "give it a helper")?;
        let node = store::node::find(&self.db, node).await?;
        let helper = match self.team.helper_on(node.id).filter(|helper| !helper.has_ended) {
            Some(helper) => helper.team,
            None => {
                let like = Name::derive(&format!("{}-on-{}", self.team.name, node.name), "helper");
                let (name, person) = (choose_name(&self.db, "", Some(&like)).await?, owner.person());
                let helper =
                    Helper::new(&self.team, &node, person.ok_or_else(|| parse::missing("person"))?, name)?;
                self.db.write_all(store::helper::insert(&self.team, &helper, owner));
                self.db.write(store::queue::set_checker(self.team.id, node.id.0, true));
                self.record(
                    &owner.name,
                    EventKind::HelperAdded,
                    None,
                    format!("{}, on {}", helper.name, node.name),
                );
                self.team.helpers.push_mut(helper).team
            }
        };
        let works_here = |it: &&Member| {
            it.session().is_some() && it.id != self.team.host && it.helper().is_none() && !it.leaving
        };
        let names: Vec<Name> = self
            .team
            .members
            .iter()
            .filter(works_here)
            .map(|it| it.pool.clone().unwrap_or(it.name.clone()))
            .collect();
        for name in &names {
            let pool = self.pool(owner, name)?;
            if pool.present(&self.team, Some(helper)).next().is_none() {
                self.resize(owner, &pool, Some(helper), pool.present(&self.team, None).count()).await?;
            }
        }
        if self.team.members.iter().all(|member| member.helper() != Some(helper)) {
            return Err(Code::InvalidTransition.because(
                format!(
                    "Team {} has no agents besides its Host, so a helper would have none",
                    self.team.name
                ),
                "Add some first, with `harness team add-member SPEC --agents N`.",
            ));
        }
        Ok(())
    }

    /// Its turns stop, and its Work is then taken back as from a draining Node.
    async fn end_helper(&mut self, actor: &Name, node: &str) -> Result<()> {
        let node = store::node::find(&self.db, node).await?;
        let helper = self.team.helpers.iter_mut().find(|helper| helper.node == node.id && !helper.has_ended);
        let helper = helper.ok_or_else(|| {
            Code::NotFound
                .because(format!("that Team has no helper on {}", node.name), "There is nothing to undo.")
        })?;
        helper.has_ended = true;
        let (id, detail) = (helper.team, format!("{}, on {}", helper.name, node.name));
        self.db.write(store::helper::end(self.team.id, Some(id)));
        self.record(actor, EventKind::HelperRemoved, None, detail);
        for member in
            Vec::from_iter(self.team.members.iter().filter(|member| member.helper() == Some(id)).cloned())
        {
            self.set_pool(member.id, member.pool.unwrap_or(member.name), true);
            self.interrupt(Some(member.id));
        }
        self.remove_checker(node.id.0, &node.name).await?;
        self.let_leavers_go().await
    }

    /// For a turn that has started: its Node now has its Work's branch, unless that Work has gone to another meanwhile.
    pub(crate) async fn follow_branch(&mut self, session: &LiveSession, turn: &Turn) -> Result<()> {
        let here = self.team.helper(session.fixed.helper).map(|helper| helper.node);
        let Some(work) =
            self.find_work(turn.work.filter(|_| turn.helper_node != here).map(|it| it.id)).await?
        else {
            return Ok(());
        };
        if work.owner().map_or(turn.interrupt, |owner| owner.id != turn.member) {
            return Ok(());
        }
        self.note_branch_node(work.id, session.fixed.helper);
        if let Some(last) = work.helper_node
            && let Node { online: false, name, .. } = store::node::get(&self.db, last).await?
        {
            let detail =
                format!("whatever was not handed in stays on {name}, which is offline, and is not built on");
            self.record(HARNESS, EventKind::WorkFilesSaved, Some((&work).into()), detail);
        }
        Ok(())
    }

    /// For a completed turn of a helper's agent. If its Work has gone to another meanwhile, says where its commit is.
    pub(crate) async fn note_late_result(
        &mut self,
        session: &LiveSession,
        turn: &Turn,
        ended: &v1::TurnEnded,
    ) -> Result<()> {
        let commit = ended.worktree.as_ref().map(|found| &found.commit).filter(|commit| is_commit_id(commit));
        let node = self.team.helper(session.fixed.helper).map(|helper| helper.node_name.clone());
        let Some((commit, node)) = commit.zip(node).filter(|_| turn.interrupt) else { return Ok(()) };
        let work = self.find_work(turn.charged).await?;
        if let Some(work) = work.filter(|work| work.owner().is_none_or(|owner| owner.id != turn.member)) {
            let detail = format!(
                "{}'s result came too late to be used; it is on {node}, in refs/harness/submitted/{commit}",
                session.member_name
            );
            self.record(HARNESS, EventKind::WorkFilesSaved, Some((&work).into()), detail);
        }
        Ok(())
    }
}
