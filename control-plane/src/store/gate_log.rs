//! The logs of verdicts.

use harness_proto::{
    Gate, Result,
    identity::sha256,
    ids::{TeamId, WorkId},
};

use super::{Statement, Tx, sql};

fn hash(gate: &Gate) -> Vec<u8> {
    sha256(gate.to_string().as_bytes()).to_vec()
}

pub fn save(team: TeamId, work: WorkId, gate: &Gate, log: String) -> Statement {
    sql!(
        "INSERT INTO gate_log VALUES ($1, $2, $3, $4) ON CONFLICT (team_id, work_id, gate_hash) DO UPDATE SET log = $4, saved_at = now()",
        team,
        work,
        hash(gate),
        log,
    )
}

pub async fn get(tx: &Tx, team: TeamId, work: WorkId, gate: &Gate) -> Result<Option<String>> {
    let statement = sql!(
        "SELECT log FROM gate_log WHERE team_id = $1 AND work_id = $2 AND gate_hash = $3",
        team,
        work,
        hash(gate)
    );
    tx.optional(statement).await
}

/// Unfinished Work keeps its logs, however old.
pub fn expire(days: u16) -> Statement {
    sql!(
        "DELETE FROM gate_log g USING work w WHERE g.saved_at < now() - make_interval(days => $1)
         AND w.id = g.work_id AND w.status IN ('done', 'cancelled')",
        i32::from(days),
    )
}
