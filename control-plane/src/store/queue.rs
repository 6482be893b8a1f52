//! Teams' merge queues, the results of their checks, and who may run those.

use harness_proto::{Name, Result, ids::TeamId};
use uuid::Uuid;

use super::{Statement, Tx, rows, sql};
use crate::domain::queue::{Found, Queue};

#[derive(Clone, Default, PartialEq)]
pub struct Stored {
    pub queue: Queue,
    pub is_stuck: bool,
}

rows! { Stored { queue: state, is_stuck } }

pub async fn get(tx: &Tx, team: TeamId) -> Result<Stored> {
    tx.optional(sql!("SELECT state, is_stuck FROM queue WHERE team_id = $1", team))
        .await
        .map(Option::unwrap_or_default)
}

pub fn save(team: TeamId, Stored { queue, is_stuck }: Stored) -> Statement {
    sql!(
        "INSERT INTO queue (team_id, is_active, state, is_stuck) VALUES ($1, $2, $3, $4)
         ON CONFLICT (team_id) DO UPDATE SET is_active = $2, state = $3, is_stuck = $4",
        team,
        queue.is_active(),
        queue,
        is_stuck,
    )
}

/// Those of the last hour. What is copied from the user's checkout, and the machines, can change under older ones.
pub async fn recent_results(tx: &Tx, team: TeamId, keys: Vec<String>) -> Result<Vec<(String, Found)>> {
    let statement = sql!(
        "SELECT key, found FROM check_result WHERE team_id = $1 AND key = ANY($2) AND ended_at > now() - interval '1 hour'",
        team,
        keys,
    );
    tx.all(statement).await
}

/// With no log of its own it keeps the one that is there, which is that of the failure that it has tried again.
pub fn save_result(team: TeamId, key: String, found: Found, log: String) -> Statement {
    sql!(
        "INSERT INTO check_result (team_id, key, found, log) VALUES ($1, $2, $3, $4) ON CONFLICT (team_id, key)
         DO UPDATE SET found = $3, log = CASE WHEN $4 = '' THEN check_result.log ELSE $4 END, ended_at = now()",
        team,
        key,
        found,
        log,
    )
}

pub async fn log(tx: &Tx, team: TeamId, key: String) -> Result<String> {
    let statement = sql!("SELECT log FROM check_result WHERE team_id = $1 AND key = $2", team, key);
    tx.optional(statement).await.map(Option::unwrap_or_default)
}

/// By then each Work has its own copy of what concerns it.
pub fn expire_results() -> Statement {
    sql!("DELETE FROM check_result WHERE ended_at < now() - interval '2 days'")
}

/// The ids and names of the Nodes and ci members that may take the Team's checks.
pub async fn checkers(tx: &Tx, team: TeamId) -> Result<Vec<(Uuid, Name)>> {
    let statement = sql!(
        "SELECT c.id, coalesce(n.name, m.name) FROM checker c LEFT JOIN node n ON n.id = c.id AND n.revoked_at IS NULL
         LEFT JOIN membership m ON m.team_id = $1 AND m.id = c.id AND m.removed_at IS NULL
         WHERE c.team_id = $1 AND c.is_allowed AND coalesce(n.name, m.name) IS NOT NULL ORDER BY 2",
        team
    );
    tx.all(statement).await
}

pub async fn is_checker(tx: &Tx, team: TeamId, id: Uuid) -> Result<bool> {
    Ok(checkers(tx, team).await?.iter().any(|(allowed, _)| *allowed == id))
}

pub fn set_checker(team: TeamId, id: Uuid, is_allowed: bool) -> Statement {
    sql!(
        "INSERT INTO checker VALUES ($1, $2, $3) ON CONFLICT (team_id, id) DO UPDATE SET is_allowed = $3",
        team,
        id,
        is_allowed
    )
}
