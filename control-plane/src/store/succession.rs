//! Which Team has succeeded which, and what it has taken over.

use harness_proto::{
    Result,
    ids::{TeamId, WorkId},
};

use super::{Statement, Tx, rows, sql};
use crate::domain::succession::{Landed, Succession};

rows! { Landed { work: id, handle, title, commit, reopened_as: () } }

/// With the predecessor's id.
pub async fn get(tx: &Tx, successor: TeamId) -> Result<Option<(TeamId, Succession)>> {
    let statement = sql!("SELECT predecessor_id, record FROM succession WHERE team_id = $1", successor);
    tx.optional(statement).await
}

pub async fn successor(tx: &Tx, predecessor: TeamId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM succession WHERE predecessor_id = $1", predecessor)).await
}

pub fn save(successor: TeamId, predecessor: TeamId, succession: Succession) -> Statement {
    sql!(
        "INSERT INTO succession (team_id, predecessor_id, record) VALUES ($1, $2, $3)
         ON CONFLICT (team_id) DO UPDATE SET record = $3",
        successor,
        predecessor,
        succession
    )
}

/// The last thousand Works that have landed on a Team's branch, oldest first.
pub async fn landed(tx: &Tx, team: TeamId) -> Result<Vec<Landed>> {
    let statement = sql!(
        "SELECT * FROM (
             SELECT id, handle, seq, title, assessment->>'landed' AS commit FROM work
             WHERE team_id = $1 AND status = 'done' AND assessment->>'landed' IS NOT NULL
               AND reverts IS NULL AND reverted_by IS NULL ORDER BY seq DESC LIMIT 1000) last
         ORDER BY seq",
        team
    );
    tx.all(statement).await
}

/// Each of the successor's open copies whose source depends on one of `sources`, with that one.
pub async fn dependents(
    tx: &Tx,
    successor: TeamId,
    predecessor: TeamId,
    sources: Vec<WorkId>,
) -> Result<Vec<(WorkId, WorkId)>> {
    let statement = sql!(
        "SELECT w.id, edge.depends_on_id FROM work w JOIN work_dependency edge ON edge.team_id = $2 AND edge.work_id = w.source_id
         WHERE w.team_id = $1 AND w.status = 'open' AND edge.depends_on_id = ANY($3)",
        successor,
        predecessor,
        sources
    );
    tx.all(statement).await
}

/// The successor allows delegation with the Teams that its predecessor did, and they with it.
pub fn inherit_allowed(successor: TeamId, predecessor: TeamId) -> Statement {
    sql!(
        "INSERT INTO delegation_leave
         SELECT $1::uuid, other_id FROM delegation_leave WHERE team_id = $2
         UNION SELECT team_id, $1 FROM delegation_leave WHERE other_id = $2",
        successor,
        predecessor
    )
}
