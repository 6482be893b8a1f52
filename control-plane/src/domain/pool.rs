//! A pool: managed members that are alike, share their paths, and are given Work without being asked.

use harness_proto::{
    Code, Name, Result,
    ids::{MembershipId, TeamId},
    limits,
};

use super::{
    node::Node,
    roster::{self, Spec},
    team::{InTurn, Member, Permission, Team},
};

/// A pool, as its next member would be.
#[derive(Clone, Debug)]
pub struct Pool {
    /// It has the pool's name.
    pub spec: Spec,
    pub ceiling: Permission,
}

impl Team {
    pub fn in_pool<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Member> {
        self.members.iter().filter(move |member| member.pool.as_ref().is_some_and(|own| own.matches(pool)))
    }

    /// The members of the pool with this name, or else the one member.
    pub fn pool_or_member(&self, name: &str) -> Result<Vec<Member>> {
        let pool: Vec<Member> = self.in_pool(name).cloned().collect();
        Ok(if pool.is_empty() { vec![self.named(name)?.clone()] } else { pool })
    }
}

impl Pool {
    /// The one that `member` is in, or would be the first of.
    pub fn of(member: &Member) -> Result<Self> {
        let (spec, ceiling) = Spec::like(member).ok_or_else(|| {
            Code::CapabilityUnsupported.because(
                format!("{} is not a managed agent, so Harness cannot make more of it", member.name),
                "Name a pool, or a member that has a provider in `harness team show`.",
            )
        })?;
        Ok(Self { spec: Spec { name: member.pool.clone().unwrap_or(spec.name.clone()), ..spec }, ceiling })
    }

    /// Those that are to stay, on that helper's Node or on the Team's own.
    pub fn present<'a>(&'a self, team: &'a Team, helper: Option<TeamId>) -> impl Iterator<Item = &'a Member> {
        team.in_pool(&self.spec.name).filter(move |member| member.helper() == helper && !member.leaving)
    }

    /// One more, with the lowest number that is free: `dev-1`, or on a helper's Node `dev-box-1`.
    pub fn newcomer(
        &self,
        team: &Team,
        sponsor: &Member,
        node: &Node,
        helper: Option<TeamId>,
    ) -> Result<Member> {
        let pool = &self.spec.name;
        let stem = if helper.is_some() {
            Name::derive(&format!("{pool}-{}", node.name), "agent")
        } else {
            pool.clone()
        };
        let is_free = |name: &String| team.members.iter().all(|member| !member.name.matches(name));
        let name = (1..=limits::TEAM_MEMBERS + 1).map(|number| format!("{stem}-{number}")).find(is_free);
        let spec = Spec { name: Name::parse("member name", &name.unwrap_or_default())?, ..self.spec.clone() };
        Ok(Member { pool: Some(pool.clone()), ..roster::agent(spec, self.ceiling, sponsor, node, helper)? })
    }

    /// Who is to leave, so that `size` stay there: the idle before the busy, and the newest first.
    pub fn surplus(&self, team: &Team, helper: Option<TeamId>, size: usize) -> Result<Vec<MembershipId>> {
        let mut present: Vec<&Member> = self.present(team, helper).collect();
        present.sort_by_key(|member| {
            (member.id != team.host, member.turn == InTurn::No && member.working_on.is_none())
        });
        let surplus: Vec<MembershipId> = present.iter().skip(size).map(|member| member.id).collect();
        if surplus.contains(&team.host) {
            return Err(Code::InvalidTransition.because(
                format!("{} is the Host", team.host_name()),
                "An owner must choose another first, with `harness team set-host`.",
            ));
        }
        Ok(surplus)
    }
}
