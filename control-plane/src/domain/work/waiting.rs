//! What Harness does by itself with Work that waits, so that its member need not.

use harness_proto::text::some_of;

use super::{Change, State, Step, Work};
use crate::domain::{
    delivery::Kind,
    event::EventKind,
    team::{Actor, Team},
};

/// Work in progress that waits for an answer makes way for its owner's next. It stays the owner's.
pub fn set_aside(team: &Team, work: &Work) -> Option<Change> {
    let State::InProgress(owner) = &work.state else { return None };
    let change = by_harness(
        team,
        work,
        State::Open(Some(owner.clone())),
        EventKind::WorkSetAside,
        "it waits for an answer",
    );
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
