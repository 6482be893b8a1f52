//! Fresh Work from Work that was cancelled or reverted. What is final stays so.

use std::collections::HashMap;

use harness_proto::{
    Code, Result,
    ids::WorkId,
    limits::{ENTRY_BYTES, TEXT_BYTES},
    text::clip,
};

use super::{
    Change, ClaimMode, Holder, State, Status, Work, WorkSummary, draft,
    edit::{self, DependencyEdit},
    offer, reverting,
};
use crate::domain::{
    delivery::Kind,
    team::{Member, Team},
};

/// The latest copy of each Work that has one which is not cancelled.
pub type Copies = HashMap<WorkId, WorkSummary>;

pub fn check(work: &Work, copies: &Copies) -> Result<()> {
    let handle = work.handle;
    if reverting::stands(work) {
        return Err(Code::InvalidTransition.because(
            format!("cannot retry {handle}: it is {}, not cancelled or reverted", work.status()),
            "Cancel or revert it first.",
        ));
    }
    if !work.reverts.is_empty() {
        let cause = format!("cannot retry {handle}: it is a revert");
        return Err(Code::InvalidTransition.because(cause, "Run `harness work revert` again."));
    }
    let Some(copy) = copies.get(&work.id) else { return Ok(()) };
    Err(Code::AlreadyExists.because(
        format!("{handle} has been retried, as {}", copy.handle),
        format!("See `harness work show {}`.", copy.handle),
    ))
}

/// Each waits for `after`, and for what its original did: for the copy of that if it has one, and not at all if that is
/// cancelled. They are added to `copies`.
pub fn copy(
    team: &mut Team,
    actor: &Member,
    originals: &[&Work],
    (reason, after): (&str, Option<WorkSummary>),
    copies: &mut Copies,
) -> Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for original in originals {
        let mut terms = original.terms.clone();
        let fate = if original.status() == Status::Done { "reverted" } else { "cancelled" };
        let why = if reason.is_empty() {
            String::new()
        } else {
            format!(" {} says: {}", actor.name, clip(reason, ENTRY_BYTES))
        };
        let context = clip(&terms.context, TEXT_BYTES - 2 * ENTRY_BYTES);
        terms.context = format!("This was {}, which was {fate}.{why}\n\n{context}", original.handle)
            .trim_end()
            .to_owned();
        terms.adopt(ClaimMode::TeamClaim, true);
        let change = draft::add(team, terms, actor.into())?;
        copies.insert(original.id, change.work.summary());
        changes.push(change);
    }
    for (original, Change { work, notices, .. }) in originals.iter().zip(&mut changes) {
        let owner =
            team.owner_of(original).filter(|owner| owner.pool.is_none() && owner.check_present().is_ok());
        let needed = original.dependencies.iter().map(|link| *copies.get(&link.id).unwrap_or(link));
        let needed: Vec<WorkSummary> =
            needed.filter(|link| link.status != Status::Cancelled).chain(after).collect();
        (work.state, work.dependencies) =
            (State::Open(owner.map(Holder::from)), draft::with_added(Vec::new(), &needed)?);
        (work.original, work.parent, work.source) =
            (Some(original.id), original.parent, original.source.clone());
        notices.extend(owner.and_then(|owner| offer(owner, actor.into(), work, Kind::Assigned)));
    }
    Ok(changes)
}

/// Has Work that waits, or has not begun, wait for the copies instead of their originals.
pub fn follow_copies(team: &Team, actor: &Member, work: &Work, copies: &Copies) -> Result<Option<Change>> {
    if work.status() != Status::Open && !work.is_stranded() {
        return Ok(None);
    }
    let (remove, add) =
        work.dependencies.iter().filter_map(|link| Some((*link, *copies.get(&link.id)?))).unzip();
    edit::depend(team, actor, work, None, DependencyEdit { add, remove, reachable: Vec::new() })
}
