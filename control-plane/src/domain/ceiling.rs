//! Who may change what a member runs on and under, or the ceiling of a Team, and to what.

use harness_proto::{Code, Name, Result};

use super::{
    fallback::Fallback,
    node::Node,
    roster,
    team::{Member, Permission, Session, Team},
};

/// Who asks for a change.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub member: &'a Member,
    /// False also for an agent that acts with a person's login.
    pub in_person: bool,
}

/// What to change of a managed member. What is `None` stays.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Update {
    pub permission: Option<Permission>,
    pub provider: Option<Name>,
    pub model: Option<Option<String>>,
    pub fallbacks: Option<Vec<Fallback>>,
}

/// The session that `member` has, and what `update` makes of it. `node` is where it runs.
pub fn updated(
    team: &Team,
    asker: Asker,
    member: &Member,
    update: Update,
    node: &Node,
) -> Result<(Session, Session)> {
    team.require_host(asker.member, "change a member")?;
    let old = member.session().cloned().ok_or_else(|| {
        Code::CapabilityUnsupported.because(
            format!(
                "{} is not a managed agent, so Harness chooses no provider or ceiling for it",
                member.name
            ),
            "Name a member that has a provider in `harness team show`.",
        )
    })?;
    let permission = update.permission.unwrap_or(old.permission);
    if permission != old.permission {
        check_direction(team, asker, old.permission, permission)?;
    }
    let provider = update.provider.unwrap_or(old.provider.clone());
    // One provider's model means nothing to another.
    let model = update.model.unwrap_or(old.model.clone().filter(|_| provider.matches(&old.provider)));
    let fallbacks = update.fallbacks.unwrap_or(old.fallbacks.clone());
    let new = Session { permission, provider, model, fallbacks, ..old.clone() };
    let new = if new == old { new } else { roster::runnable(new, node)? };
    Ok((old, new))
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
