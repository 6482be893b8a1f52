//! Pools: making them, changing their size, and letting go of those who are leaving.

use harness_proto::{
    Code, Name, Result,
    ids::{MembershipId, TeamId},
    v1,
};

use super::team::change_team;
use crate::{
    convert::parse,
    domain::{
        ceiling::{Asker, Update},
        event::EventKind,
        pool::Pool,
        roster::{self, Spec},
        team::{Actor, InTurn, Member, Permission},
    },
    service::call::{Call, TeamTx},
    store,
};

pub async fn scale_pool(call: Call, request: v1::ScalePoolRequest) -> Result<v1::ScalePoolResponse> {
    let size = parse::pool_size(request.size)?;
    let team = change_team(&call, async |tx, actor| {
        tx.team.require_host(actor, "change a pool's size")?;
        let place = request.node.map(|node| tx.place_on(&node)).transpose()?;
        tx.scale(actor, &request.pool, place, size).await?;
        tx.let_leavers_go().await
    });
    Ok(v1::ScalePoolResponse { team: team.await? })
}

impl TeamTx {
    /// The helper on the Node with this name, or `None` for the Team's own Node.
    fn place_on(&self, node: &str) -> Result<Option<TeamId>> {
        let helper =
            self.team.active_helpers().find(|it| it.node_name.matches(node) || node.parse() == Ok(it.node));
        if helper.is_none() && !self.team.node_name.matches(node) && node.parse() != Ok(self.team.node) {
            let cause = format!("Team {} is neither on {node:.80} nor helped from there", self.team.name);
            return Err(Code::NotFound.because(cause, "Give it a helper with `harness team also-on NODE`."));
        }
        Ok(helper.map(|helper| helper.team))
    }

    /// A new one, on the Team's own Node.
    pub(super) async fn add_pool(&mut self, actor: &Member, pool: Pool, size: usize) -> Result<()> {
        let name = &pool.spec.name;
        if self.team.in_pool(name).any(|member| !member.leaving) || self.team.named(name).is_ok() {
            return Err(Code::AlreadyExists.because(
                format!("Team {} already has a pool or a member named {name}", self.team.name),
                format!("Choose another name, or change its size with `harness team scale {name} N`."),
            ));
        }
        self.resize(actor, &pool, None, size).await
    }

    /// For a SPEC that has a size or fallbacks, and may name what is there already: makes the roster so.
    pub(super) async fn bring_about(
        &mut self,
        actor: &Member,
        spec: Spec,
        ceiling: Permission,
    ) -> Result<()> {
        let is_alike = |member: &Member| {
            member.session().is_some_and(|it| it.provider.matches(&spec.provider) && it.model == spec.model)
        };
        let present = self.team.pool_or_member(&spec.name).unwrap_or_default();
        if !present.iter().any(|it| is_alike(it) && !it.leaving)
            || (spec.pool_size.is_none() && spec.fallbacks.is_empty())
        {
            return self.admit_agents(actor, vec![spec], ceiling).await;
        }
        if !spec.fallbacks.is_empty() {
            let update = Update { fallbacks: Some(spec.fallbacks), ..Update::default() };
            self.update_members(Asker { member: actor, in_person: false }, &spec.name, update).await?;
        }
        let Some(size) = spec.pool_size else { return Ok(()) };
        self.scale(actor, &spec.name, None, size).await
    }

    /// With no `place`, on the Team's own Node and wherever else the pool is.
    async fn scale(
        &mut self,
        actor: &Member,
        name: &str,
        place: Option<Option<TeamId>>,
        size: usize,
    ) -> Result<()> {
        let pool = self.pool(actor, name)?;
        let helpers = self.team.active_helpers().map(|helper| Some(helper.team));
        let elsewhere = helpers.filter(|helper| pool.present(&self.team, *helper).next().is_some());
        let places: Vec<Option<TeamId>> =
            place.map_or_else(|| [None].into_iter().chain(elsewhere).collect(), |it| vec![it]);
        for helper in places {
            self.resize(actor, &pool, helper, size).await?;
        }
        Ok(())
    }

    /// The pool with this name. A member that is in none becomes the first of one.
    pub(super) fn pool(&mut self, actor: &Member, name: &str) -> Result<Pool> {
        let members = self.team.pool_or_member(name)?;
        let first =
            members.iter().min_by_key(|it| (it.leaving, it.helper().is_some())).unwrap_or(&members[0]);
        let pool = Pool::of(first)?;
        if first.pool.is_none() {
            self.set_pool(first.id, pool.spec.name.clone(), false);
            self.record(&actor.name, EventKind::PoolScaled, None, format!("{} is now a pool", first.name));
        }
        Ok(pool)
    }

    pub(super) async fn resize(
        &mut self,
        actor: &Member,
        pool: &Pool,
        helper: Option<TeamId>,
        size: usize,
    ) -> Result<()> {
        let (node, present) = (self.node_of(helper).await?, pool.present(&self.team, helper).count());
        for _ in present..size {
            roster::check_ceiling(&self.team, actor, pool.ceiling)?;
            self.admit(actor, pool.newcomer(&self.team, actor, &node, helper)?)?;
        }
        for member in pool.surplus(&self.team, helper, size)? {
            self.set_pool(member, pool.spec.name.clone(), true);
        }
        if present != size && present > 0 {
            let detail = format!("{} on {}: from {present} to {size}", pool.spec.name, node.name);
            self.record(&actor.name, EventKind::PoolScaled, None, detail);
        }
        Ok(())
    }

    /// The caller records an event that changes the roster.
    pub(super) fn set_pool(&mut self, member: MembershipId, pool: Name, leaving: bool) {
        let team = self.team.id;
        let Some(member) = self.team.member_mut(member) else { return };
        (member.pool, member.leaving) = (Some(pool), leaving);
        self.db.write(store::team::set_pool(team, member));
    }

    /// Removes those who are leaving, and have no Work left.
    pub(crate) async fn let_leavers_go(&mut self) -> Result<()> {
        let is_free = |it: &&Member| {
            it.turn == InTurn::No || self.team.helper(it.helper()).is_some_and(|it| it.has_ended)
        };
        let leavers: Vec<Member> =
            self.team.members.iter().filter(|it| it.leaving).filter(is_free).cloned().collect();
        for member in leavers {
            self.db.flush().await?;
            if !store::work::owned_by(&self.db, self.team.id, member.id, Some(1)).await?.is_empty() {
                continue;
            }
            self.wants_lock = !self.is_locked;
            if self.is_locked {
                self.take_off_roster(Actor::Harness, &member).await?;
            }
        }
        Ok(())
    }
}
