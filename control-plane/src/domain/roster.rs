//! Who may join, leave and lead a Team.

use harness_proto::{
    Code, Name, Result,
    ids::{MemberRunId, MembershipId, PersonId, SessionId, TeamId},
    limits,
};

use super::{
    fallback::Fallback,
    node::{Capability, Node},
    paths::OwnedPath,
    team::{Driver, HOST, InTurn, Member, Party, Permission, Session, Team},
};

/// Stands for every member wherever recipients are named.
pub const ALL: &str = "all";
/// The actor of events that no member caused.
pub const HARNESS: &str = "harness";

/// A managed member to be created.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: Name,
    pub role: Name,
    pub provider: Name,
    pub model: Option<String>,
    pub fallbacks: Vec<Fallback>,
    pub driver: Driver,
    pub owned_paths: Vec<OwnedPath>,
    /// Makes it a pool.
    pub pool_size: Option<usize>,
}

impl Spec {
    /// What would make another like `member`, and its ceiling. `None` unless it is managed.
    pub fn like(member: &Member) -> Option<(Self, Permission)> {
        let Member { name, role, owned_paths, .. } = member.clone();
        let Session { provider, model, fallbacks, driver, permission, .. } = member.session()?.clone();
        Some((
            Self { name, role, provider, model, fallbacks, driver, owned_paths, pool_size: None },
            permission,
        ))
    }
}

pub fn person(id: PersonId, name: Name, role: Name, is_owner: bool) -> Member {
    newcomer(name, role, Party::Person { id, is_owner }, Vec::new())
}

/// The agent that `spec` describes, if `sponsor` may create it and `node` can run it. That is `helper`'s Node, or else
/// the Team's.
pub fn agent(
    spec: Spec,
    ceiling: Permission,
    sponsor: &Member,
    node: &Node,
    helper: Option<TeamId>,
) -> Result<Member> {
    if sponsor.session().is_some_and(|own| ceiling > own.permission) {
        return Err(Code::NotAuthorized.because(
            format!("an agent cannot add a member with more permission ({ceiling}) than its own"),
            "Ask an owner of the Team.",
        ));
    }
    let Spec { name, role, provider, model, fallbacks, driver, owned_paths, .. } = spec;
    let session = Session {
        id: SessionId::generate(),
        provider,
        model,
        fallbacks,
        driver,
        permission: ceiling,
        helper,
    };
    Ok(newcomer(name, role, Party::Managed(runnable(session, node)?), owned_paths))
}

/// Refuses unless `node` can run it on its provider and on each fallback. They come back as the Node spells them.
pub fn runnable(mut session: Session, node: &Node) -> Result<Session> {
    let fallbacks = session.fallbacks.iter_mut().map(|fallback| &mut fallback.provider);
    for provider in [&mut session.provider].into_iter().chain(fallbacks) {
        *provider = node.provider(provider, session.permission)?.name.clone();
        match session.driver {
            Driver::HostDriven => {}
            Driver::ProviderDriven => {
                node.require_capability(provider, Capability::Goals, "Leave out --driver.")?
            }
            Driver::UserDriven => {
                return Err(Code::InvalidArgument.because(
                    "a managed member cannot be user_driven",
                    "Use host_driven or provider_driven.",
                ));
            }
        }
    }
    Ok(session)
}

pub(super) fn newcomer(name: Name, role: Name, party: Party, owned_paths: Vec<OwnedPath>) -> Member {
    Member {
        id: MembershipId::generate(),
        name,
        role,
        party,
        owned_paths,
        pool: None,
        leaving: false,
        member_run: None,
        closed: false,
        revoked: false,
        notifiable: false,
        working_on: None,
        turn: InTurn::No,
    }
}

/// An external Host has no ceiling of its own on the Node, so the Team's stands in for it.
pub fn check_ceiling(team: &Team, sponsor: &Member, ceiling: Permission) -> Result<()> {
    if sponsor.is_ticketed() && ceiling > team.permission {
        return Err(Code::NotAuthorized.because(
            format!("an agent cannot add a member with more permission ({ceiling}) than the Team's"),
            "Ask an owner of the Team.",
        ));
    }
    Ok(())
}

/// Puts `member` on the roster, and into the open run if there is one.
pub fn admit(team: &mut Team, mut member: Member) -> Result<Member> {
    limits::at_most("the Team", team.members.len() + 1, limits::TEAM_MEMBERS, "members")?;
    let name = &member.name;
    if name.matches(ALL) || name.matches(HARNESS) || (name.matches(HOST) && member.id != team.host) {
        return Err(Code::InvalidArgument
            .because(format!("the member name \"{name}\" is reserved"), "Choose another name."));
    }
    for other in &team.members {
        if other.name.matches(name) {
            return Err(Code::AlreadyExists.because(
                format!("Team {} already has a member named {}", team.name, other.name),
                "Choose another name; letter case does not tell names apart.",
            ));
        }
        if member.pool.is_some() && member.pool == other.pool {
            continue;
        }
        if other.pool.as_ref().is_some_and(|pool| pool.matches(name)) {
            return Err(Code::AlreadyExists.because(
                format!("Team {} already has a pool named {name}", team.name),
                format!("Choose another name, or change its size with `harness team scale {name} N`."),
            ));
        }
        for theirs in &other.owned_paths {
            if let Some(path) = member.owned_paths.iter().find(|path| path.overlaps(theirs)) {
                return Err(Code::PathsOverlap.because(
                    format!("{name}'s path {path} overlaps {}'s path {theirs}", other.name),
                    "Give each member paths of its own.",
                ));
            }
        }
    }
    member.member_run = team.open_run().map(|_| MemberRunId::generate());
    team.members.push(member.clone());
    Ok(member)
}

pub fn check_removal(team: &Team, actor: &Member, member: &Member) -> Result<()> {
    if !(member.is_ticketed() && member.id == actor.id) {
        team.require_host(actor, "remove a member")?;
    }
    if member.id == team.host {
        return Err(Code::InvalidTransition.because(
            format!("{} is the Host", member.name),
            "An owner must choose another first, with `harness team set-host`.",
        ));
    }
    if member.is_owner() {
        team.require_owner(actor, "remove an owner")?;
        if team.owners().count() == 1 {
            return Err(Code::InvalidTransition.because(
                format!("{} is the Team's only owner", member.name),
                "Add another first, with `harness team add-owner`.",
            ));
        }
    }
    Ok(())
}

pub fn set_host(team: &mut Team, actor: &Member, successor: &str) -> Result<()> {
    team.require_owner(actor, "choose the Host")?;
    let successor = team.named(successor)?;
    if successor.is_ci() {
        return Err(Code::InvalidArgument.because(
            format!("{} is a CI runner, and cannot host", successor.name),
            "Choose a person or an agent.",
        ));
    }
    if successor.helper().is_some() || successor.leaving {
        return Err(Code::InvalidArgument.because(
            format!("{} is a helper's agent, or is leaving, and cannot host", successor.name),
            "Choose a person, or an agent that stays on the Team's own Node.",
        ));
    }
    if successor.closed && team.run_is_open {
        return Err(
            Code::InvalidTransition.because(format!("{} is closed", successor.name), "Reopen it first.")
        );
    }
    let successor = successor.id;
    if team.members.iter().any(|member| member.name.matches(HOST) && member.id != successor) {
        return Err(Code::InvalidTransition.because(
            "the Host's own name is `host`, which would then stand for two members",
            "Keep this Host, or make a new Team.",
        ));
    }
    team.host = successor;
    Ok(())
}

pub fn archive(team: &mut Team, actor: &Member) -> Result<()> {
    team.require_owner(actor, "archive it")?;
    if team.run_is_open {
        return Err(Code::InvalidTransition.because(
            format!("Team {} has an open run", team.name),
            "End it first, with `harness team-run complete` or `harness team-run cancel`.",
        ));
    }
    team.archived = true;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::examples;

    #[test]
    fn a_full_team_takes_nobody_else() {
        let mut team = examples::team();
        while team.members.len() < limits::TEAM_MEMBERS {
            let next = examples::agent(&format!("m{}", team.members.len()), "dev");
            admit(&mut team, next).unwrap();
        }
        assert_eq!(admit(&mut team, examples::agent("late", "dev")).unwrap_err().code, Code::LimitExceeded);
    }

    #[test]
    fn an_agent_cannot_add_a_member_above_its_own_ceiling() {
        let mut sponsor = examples::agent("lead", "lead");
        let Party::Managed(session) = &mut sponsor.party else { panic!() };
        session.permission = Permission::WorkspaceWrite;
        let (spec, ceiling) = Spec::like(&examples::agent("x", "dev")).unwrap();
        let refusal = agent(spec, ceiling, &sponsor, &examples::node(), None).unwrap_err();
        assert_eq!(refusal.code, Code::NotAuthorized);
    }
}
