//! Queries for a Node, and its answers, in rows of `errand` that expire.

use std::time::Duration;

use harness_proto::{
    Result,
    ids::{NodeId, NodeQueryId, TeamId},
};

use super::{Statement, Tx, sql};

/// `helper` is the Node that is asked, unless that is the Team's own.
pub fn insert(
    team: TeamId,
    helper: Option<NodeId>,
    id: NodeQueryId,
    request: Vec<u8>,
    lifetime: Duration,
) -> Statement {
    sql!(
        "INSERT INTO errand (team_id, id, request, expires_at, node_id) VALUES ($1, $2, $3, now() + make_interval(secs => $4), $5)",
        team,
        id,
        request,
        lifetime.as_secs_f64(),
        helper,
    )
}

pub async fn unanswered(tx: &Tx, team: TeamId) -> Result<Vec<(Option<NodeId>, Vec<u8>)>> {
    let statement = sql!(
        "SELECT node_id, request FROM errand WHERE team_id = $1 AND answer IS NULL AND expires_at > now()",
        team
    );
    tx.all(statement).await
}

pub fn answer(team: TeamId, helper: Option<NodeId>, id: NodeQueryId, answer: Vec<u8>) -> Statement {
    sql!(
        "UPDATE errand SET answer = $3 WHERE team_id = $1 AND id = $2 AND node_id IS NOT DISTINCT FROM $4",
        team,
        id,
        answer,
        helper
    )
}

/// The answer, if it has come. The row goes with it.
pub async fn take(tx: &Tx, team: TeamId, id: NodeQueryId) -> Result<Option<Vec<u8>>> {
    let statement = sql!(
        "DELETE FROM errand WHERE team_id = $1 AND id = $2 AND answer IS NOT NULL RETURNING answer",
        team,
        id
    );
    tx.optional(statement).await
}

pub fn expire() -> Statement {
    sql!("DELETE FROM errand WHERE expires_at < now()")
}
