//! What Harness does by itself with Work that waits, for a member or for anything else.

use harness_proto::text::some_of;

use super::{Change, ClaimMode, State, Step, Work};
use crate::domain::{
    delivery::Kind,
    event::EventKind,
    team::{Actor, Member, Team},
};

/// Work in progress that cannot go on makes way for its owner's next. It stays the owner's.
pub fn set_aside(team: &Team, work: &Work, why: &str) -> Option<Change> {
    let State::InProgress(owner) = &work.state else { return None };
    let change = by_harness(team, work, State::Open(Some(owner.clone())), EventKind::WorkSetAside, why);
    // An alert about it still holds.
    Some(Change { settles: None, ..change })
}

/// Undoes [`set_aside`].
pub fn bring_back(team: &Team, work: &Work) -> Option<Change> {
    let State::Open(Some(owner)) = &work.state else { return None };
    Some(by_harness(
        team,
        work,
        State::InProgress(owner.clone()),
        EventKind::WorkResumed,
        "it no longer waits",
    ))
}

/// Puts unowned Work in progress with a pool's member.
pub fn give(team: &Team, work: &Work, member: &Member) -> Option<Change> {
    let State::Open(None) = work.state else { return None };
    let mut change =
        by_harness(team, work, State::InProgress(member.into()), EventKind::WorkAssigned, &member.name);
    change.work.binding = member.session().map(|session| session.id);
    Some(change)
}

/// Returns a member's Work to the board, for its pool. Its branch stays as it is, for whoever is next.
pub fn take_back(team: &Team, work: &Work, why: &str) -> Option<Change> {
    let (owner, step) = (team.owner_of(work)?, Step { team, actor: Actor::Harness, before: work });
    let reason = format!("It was taken back from {}: {why}.\n\n{}", owner.name, work.reason);
    let mut change =
        step.take_away(State::Open(None), EventKind::WorkTakenBack, reason.trim().to_owned(), Kind::Released);
    change.detail = format!("from {}: {why}", owner.name);
    let terms = &mut change.work.terms;
    if terms.claim_mode == ClaimMode::HostAssign {
        (terms.claim_mode, terms.eligible_roles) = (ClaimMode::TeamClaim, vec![owner.role.clone()]);
    }
    Some(change)
}

/// For Work that is blocked on other Work, once that is done.
pub fn unblock(team: &Team, work: &Work) -> Option<Change> {
    let State::Blocked(owner) = &work.state else { return None };
    let reason = format!("What it was blocked on is done: {}.", some_of(work.dependency_handles(), 10));
    let step = Step { team, actor: Actor::Harness, before: work };
    work.is_ready().then(|| step.send_back(owner.clone(), EventKind::WorkResumed, reason, Kind::Resumed))
}

/// The reason that last sent the Work back stays in view.
fn by_harness(team: &Team, work: &Work, state: State, event: EventKind, detail: &str) -> Change {
    let step = Step { team, actor: Actor::Harness, before: work };
    Change { detail: detail.to_owned(), ..step.to(state, event, work.reason.clone(), None) }
}
