//! The leases of ci members' runners.

use std::time::Duration;

use harness_proto::{Result, ids::TeamId};

use super::{Row, Statement, Tx, rows, sql};
use crate::domain::work::lease::{Lease, Term};

rows! { Lease { id, work: work_id, member: member_id, job, commit, expiries, term: (term) } }

fn term(row: &Row) -> Result<Term> {
    let is_running: Option<bool> = row.get("running")?;
    Ok(is_running.map_or(Term::Counted, |is_running| if is_running { Term::Running } else { Term::Over }))
}

/// There is at most one for each Work that a ci member has in hand.
pub async fn list(tx: &Tx, team: TeamId) -> Result<Vec<Lease>> {
    let statement = sql!(
        "SELECT id, work_id, member_id, job, commit, expiries, expires_at > clock_timestamp() AS running
         FROM lease WHERE team_id = $1",
        team
    );
    tx.all(statement).await
}

/// A running lease lasts for `length` from now.
pub fn save(team: TeamId, lease: &Lease, length: Duration) -> Statement {
    sql!(
        "INSERT INTO lease (team_id, work_id, member_id, job, id, commit, expiries, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, clock_timestamp() + make_interval(secs => $8))
         ON CONFLICT (team_id, work_id, member_id) DO UPDATE
         SET job = $4, id = $5, commit = $6, expiries = $7, expires_at = excluded.expires_at",
        team,
        lease.work,
        lease.member,
        lease.job.clone(),
        lease.id,
        lease.commit.clone(),
        lease.expiries,
        (lease.term == Term::Running).then_some(length.as_secs_f64()),
    )
}

pub fn delete(team: TeamId, lease: &Lease) -> Statement {
    sql!(
        "DELETE FROM lease WHERE team_id = $1 AND work_id = $2 AND member_id = $3",
        team,
        lease.work,
        lease.member
    )
}
