//! A Team's merge queue.

use std::time::{Duration, SystemTime};

use harness_proto::{Name, v1};
use uuid::Uuid;

use crate::domain::{
    lease::{self, Lease, Term},
    queue::{Board, Queue},
    team::Team,
};

const MOST_SHOWN: usize = 50;

/// `None` if there is nothing to say. `nodes` has the other Nodes that may hold a lease.
pub fn queue(
    team: &Team,
    queue: &Queue,
    board: &Board,
    leases: &[Lease],
    nodes: &[(Uuid, Name)],
) -> Option<v1::Queue> {
    let works = queue.places(board).into_iter().take(MOST_SHOWN).map(|place| v1::QueuedWork {
        work: place.work.to_string(),
        place: place.number as u32,
        standing: place.standing.to_string(),
        wait_seconds: place.wait.map(|wait| wait.as_secs_f64().ceil() as u32),
    });
    let holder = |job: String| {
        let lease = leases.iter().find(|lease| lease.job == job)?;
        match (lease.term, lease.node) {
            (Term::Offered, _) => None,
            (Term::Lasting, _) => Some(team.node_name.to_string()),
            (_, Some(node)) => nodes.iter().find(|(id, _)| *id == node.0).map(|(_, name)| name.to_string()),
            (_, None) => Some(team.name_of(lease.member?).to_owned()),
        }
    };
    let checks = queue.checks(&lease::taken(leases)).into_iter().take(MOST_SHOWN).map(|(batch, check)| {
        v1::QueuedCheck {
            gate: check.gate.to_string(),
            works: batch.works_in(check).iter().map(ToString::to_string).collect(),
            checker: holder(check.job()),
        }
    });
    let flaky = queue.flakes(board.now).map(|flake| v1::FlakyCheck {
        gate: flake.gate.to_string(),
        flakes: flake.count,
        last_at: Some((SystemTime::UNIX_EPOCH + Duration::from_secs(flake.last_at)).into()),
    });
    let shown = v1::Queue {
        works: works.collect(),
        length: board.entries.len() as u32,
        checks: checks.collect(),
        checkers: board.checkers as u32,
        flaky: flaky.collect(),
        red: queue.red_gates(board).iter().map(ToString::to_string).collect(),
        repair: queue
            .repair
            .as_ref()
            .map(|(work, _)| work.to_string())
            .filter(|_| !queue.red_gates(board).is_empty()),
    };
    (shown.length > 0 || !shown.flaky.is_empty() || !shown.red.is_empty()).then_some(shown)
}
