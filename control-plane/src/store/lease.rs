//! Who has each check, and each Work of a ci member's.

use std::time::Duration;

use harness_proto::{Result, ids::TeamId};

use super::{Row, Statement, Tx, rows, sql};
use crate::domain::lease::{Lease, Term};

rows! { Lease { id, job, work: work_id, member: member_id, node: node_id, commit, expiries, term: (term) } }

fn term(row: &Row) -> Result<Term> {
    Ok(match row.get::<Option<bool>>("running")? {
        Some(true) => Term::Running,
        Some(false) => Term::Over,
        None if row.get("is_held")? => Term::Lasting,
        None => Term::Offered,
    })
}

pub async fn list(tx: &Tx, team: TeamId) -> Result<Vec<Lease>> {
    let statement = sql!(
        "SELECT id, job, work_id, member_id, node_id, commit, expiries, expires_at > clock_timestamp() AS running,
                node_id IS NOT NULL AS is_held
         FROM lease WHERE team_id = $1 ORDER BY job",
        team
    );
    tx.all(statement).await
}

/// A running lease lasts for `length` from now.
pub fn save(team: TeamId, lease: &Lease, length: Duration) -> Statement {
    sql!(
        "INSERT INTO lease (team_id, job, id, work_id, member_id, node_id, commit, expiries, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, clock_timestamp() + make_interval(secs => $9))
         ON CONFLICT (team_id, job) DO UPDATE
         SET id = $3, work_id = $4, member_id = $5, node_id = $6, commit = $7, expiries = $8, expires_at = excluded.expires_at",
        team,
        lease.job.clone(),
        lease.id,
        lease.work,
        lease.member,
        lease.node,
        lease.commit.clone(),
        lease.expiries,
        (lease.term == Term::Running).then_some(length.as_secs_f64()),
    )
}

pub fn delete(team: TeamId, lease: &Lease) -> Statement {
    sql!("DELETE FROM lease WHERE team_id = $1 AND job = $2", team, lease.job.clone())
}
