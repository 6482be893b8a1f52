//! Who may set a Work's gates and paths, and who may weaken them.

use harness_proto::{Code, Gate, Result, limits};

use super::{Holder, Terms};
use crate::domain::team::{Member, Permission, Team};

/// Holds `new` terms against the `old`, which a new Work does not have, and notes what they mean for its checks.
pub(super) fn admit(
    team: &Team,
    actor: &Member,
    owner: Option<&Holder>,
    old: Option<&Terms>,
    new: &mut Terms,
) -> Result<()> {
    let had = |gate: &Gate| old.is_some_and(|old| old.gates.contains(gate));
    limits::at_most("the Work", new.gates.len(), limits::GATES, "gates and checks")?;
    for gate in new.gates.iter().filter(|gate| !had(gate)) {
        check_possible(team, owner, gate)?;
        if actor.is_ticketed() && matches!(gate, Gate::Check(_)) && !team.run_checks.contains(gate) {
            return Err(Code::NotAuthorized.because(
                format!("an inline check is a command on Node {}, where you cannot run any", team.node_name),
                "Use a check of the project's, as in `--gate check-pass:NAME`.",
            ));
        }
        let is_lower = actor.session().is_some_and(|session| session.permission < Permission::FullAccess);
        new.confined |= is_lower && matches!(gate, Gate::Check(_)) && !team.run_checks.contains(gate);
    }

    let is_pre_accepted =
        new.pre_accepted_by.is_some() && old.is_none_or(|old| old.pre_accepted_by.is_none());
    let can_be_verified =
        team.landing().is_some() || new.gates.iter().any(|gate| matches!(gate, Gate::Review(_)));
    if is_pre_accepted && !can_be_verified {
        return Err(Code::InvalidArgument.because(
            "Work with no gate that Harness can verify is never green",
            "Add `--gate review`, or leave out --accept-when-green.",
        ));
    }
    let drops_a_gate = old.is_some_and(|old| old.gates.iter().any(|gate| !new.gates.contains(gate)));
    // Paths may always be narrowed: those that it had, or else the actor's own.
    let bounds = old.map(|old| &old.paths).filter(|paths| !paths.is_empty()).unwrap_or(&actor.owned_paths);
    let paths = if new.paths.is_empty() { &actor.owned_paths } else { &new.paths };
    let widens = old.map_or(&[][..], |old| &old.paths) != new.paths
        && !bounds.is_empty()
        && (paths.is_empty() || !paths.iter().all(|path| bounds.iter().any(|bound| bound.contains(path))));

    let weakenings = [
        (is_pre_accepted, "accept Work in advance"),
        (drops_a_gate, "drop a gate"),
        (widens, "widen the paths"),
        (old.is_some_and(|old| old.needs_acceptance && !new.needs_acceptance), "accept Work in advance"),
        (old.is_some_and(|old| old.plan_first && !new.plan_first), "waive the plan"),
    ];
    let Some((_, act)) = weakenings.into_iter().find(|(does, _)| *does) else { return Ok(()) };
    team.require_host(actor, act)?;
    if actor.is_agent() && owner.is_some_and(|owner| owner.id == actor.id) {
        return Err(Code::NotAuthorized.because(
            format!("an agent cannot {act} when the Work is its own"),
            "Ask an owner of the Team.",
        ));
    }
    Ok(())
}

pub fn check_possible(team: &Team, owner: Option<&Holder>, gate: &Gate) -> Result<()> {
    if gate.needs_commit() && team.landing().is_none() {
        return Err(Code::InvalidArgument.because(
            format!("a {} gate judges a commit, and Team {} has no git project", gate.kind(), team.name),
            "Use `review`, or make a Team on a git repository.",
        ));
    }
    if let Gate::Review(Some(name)) | Gate::Ci(name) = gate
        && let Some(why) = team.named(name).ok().and_then(|judge| why_unfit(gate, judge))
    {
        return Err(Code::InvalidArgument
            .because(why, "Use `ci:MEMBER` for a CI runner, and `review:MEMBER` for anybody else."));
    }
    let Gate::Review(Some(name)) = gate else { return Ok(()) };
    if owner.map(|owner| owner.id) == Some(team.named(name)?.id) {
        return Err(Code::InvalidArgument
            .because(format!("{name} owns the Work, and cannot review it"), "Name another member."));
    }
    Ok(())
}

/// Why `judge`, whom `gate` names, cannot give that kind of verdict.
pub(super) fn why_unfit(gate: &Gate, judge: &Member) -> Option<String> {
    let is = if judge.is_ci() { "is" } else { "is not" };
    (judge.is_ci() != matches!(gate, Gate::Ci(_))).then(|| format!("{} {is} a CI runner", judge.name))
}
