//! Who may change the ceiling of a member or of a Team, and to what.

use harness_proto::{Code, Result};

use super::{
    node::Node,
    team::{Member, Party, Permission, Team},
};

/// Who asks for a change.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub member: &'a Member,
    /// False also for an agent that acts with a person's login.
    pub in_person: bool,
}

/// Gives a managed member the ceiling `to`. Returns the member as it was, or `None` if that changes nothing.
pub fn set_for_member(
    team: &mut Team,
    asker: Asker,
    named: &str,
    to: Permission,
    node: &Node,
) -> Result<Option<Member>> {
    team.require_host(asker.member, "change a member's ceiling")?;
    let before = team.named(named)?.clone();
    let session = before.session().ok_or_else(|| {
        Code::CapabilityUnsupported.because(
            format!("{} is not a managed agent, so Harness holds it to no ceiling", before.name),
            "Name a member that has a provider in `harness team show`.",
        )
    })?;
    if to == session.permission {
        return Ok(None);
    }
    check_direction(team, asker, session.permission, to)?;
    node.provider(&session.provider, to)?;
    if let Some(Member { party: Party::Managed(session), .. }) =
        team.members.iter_mut().find(|member| member.id == before.id)
    {
        session.permission = to;
    }
    Ok(Some(before))
}

/// Sets what the Team's new members get. Returns what that was, or `None` if nothing changes.
pub fn set_for_team(
    team: &mut Team,
    asker: Asker,
    to: Permission,
    node: &Node,
) -> Result<Option<Permission>> {
    team.require_owner(asker.member, "change its ceiling")?;
    if to == team.permission {
        return Ok(None);
    }
    check_direction(team, asker, team.permission, to)?;
    // A Node offers ceilings only by provider, so one with none has not said what it can enforce.
    let providers = &node.offer.providers;
    if !providers.is_empty() && !providers.iter().any(|provider| provider.permissions.contains(&to)) {
        return Err(Code::CapabilityUnsupported.because(
            format!("Node {} does not allow or cannot enforce {to}", node.name),
            "Choose another level. `harness doctor`, on that machine, says why.",
        ));
    }
    Ok(Some(std::mem::replace(&mut team.permission, to)))
}

fn check_direction(team: &Team, asker: Asker, from: Permission, to: Permission) -> Result<()> {
    if to < from {
        return Ok(());
    }
    team.require_owner(asker.member, "raise a ceiling")?;
    if asker.in_person {
        return Ok(());
    }
    Err(Code::NotAuthorized.because(
        "an agent cannot raise a ceiling, even with an owner's login",
        "Ask your user to run this in a terminal of their own.",
    ))
}
