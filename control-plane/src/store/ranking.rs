//! How much waits for each unfinished Work, which decides among those of one priority.

use harness_proto::{
    Result,
    ids::{Handle, TeamId},
};

use super::{Statement, Tx, sql};

/// Each unfinished Work, with each that it still waits for.
pub async fn edges(tx: &Tx, team: TeamId) -> Result<Vec<(Handle, Handle)>> {
    let statement = sql!(
        "SELECT w.handle, needed.handle FROM work w,
             LATERAL (SELECT depends_on_id FROM work_dependency WHERE team_id = $1 AND work_id = w.id OFFSET 0) edge,
             LATERAL (SELECT handle, status FROM work WHERE id = depends_on_id OFFSET 0) needed
         WHERE w.team_id = $1 AND w.status NOT IN ('done', 'cancelled') AND NOT w.ready
           AND needed.status NOT IN ('done', 'cancelled')",
        team
    );
    tx.all(statement).await
}

/// Those that are not zero.
pub async fn stored(tx: &Tx, team: TeamId) -> Result<Vec<(Handle, i64)>> {
    tx.all(sql!(
        "SELECT handle, waiting FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled') AND waiting > 0",
        team
    ))
    .await
}

pub fn save(team: TeamId, work: Handle, waiting: i64) -> Statement {
    sql!("UPDATE work SET waiting = $3 WHERE team_id = $1 AND handle = $2", team, work, waiting)
}
