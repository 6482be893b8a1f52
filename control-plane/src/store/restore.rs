//! What is rewritten, and what is listed, once a backup has been restored.

use harness_proto::{
    Result,
    ids::{SessionId, TeamId},
};

use super::{Statement, Tx, sql};

/// Links, browsers' logins and invitations go, because any of them may have been spent or withdrawn since.
pub fn begin_epoch() -> Statement {
    sql!(
        "WITH logins AS (DELETE FROM console_login), invitations AS (DELETE FROM invitation WHERE used_by IS NULL),
              links AS (UPDATE node SET link_id = NULL, online_until = NULL)
         UPDATE space SET epoch = gen_random_uuid()"
    )
}

pub async fn teams(tx: &Tx) -> Result<Vec<TeamId>> {
    tx.all(sql!("SELECT id FROM team WHERE NOT archived AND home_id IS NULL ORDER BY id")).await
}

/// Raises the Team's session generations to `floor`, and holds back what its managed members had queued.
pub fn doubt_sessions(team: TeamId, floor: i64) -> Statement {
    sql!(
        "WITH doubted AS (
             UPDATE delivery SET state = 'uncertain' WHERE team_id = $1 AND outstanding AND state = 'queued'
             AND member_id IN (SELECT member_id FROM agent_session WHERE board_id = $1 AND ended_at IS NULL)
             RETURNING id, member_id)
         UPDATE agent_session s SET generation = greatest(generation, $2), briefed = false, attached = false,
                recall = recall || ARRAY(SELECT id FROM doubted WHERE member_id = s.member_id)
         WHERE board_id = $1 AND ended_at IS NULL",
        team,
        floor,
    )
}

pub fn end_recall(session: SessionId) -> Statement {
    sql!("UPDATE agent_session SET recall = '{}' WHERE id = $1", session)
}

/// Whatever grants access, and may have been taken back since the backup: its kind and its name.
pub async fn grants(tx: &Tx) -> Result<Vec<(String, String)>> {
    let statement = sql!(
        "SELECT CASE WHEN admin THEN 'administrator' ELSE 'person' END AS kind, name FROM person WHERE revoked_at IS NULL
         UNION ALL SELECT 'node', name FROM node WHERE revoked_at IS NULL
         UNION ALL SELECT 'ticket', t.name || '/' || m.name FROM ticket k JOIN team t ON t.id = k.team_id
                   JOIN membership m ON m.team_id = k.team_id AND m.id = k.member_id
                   WHERE NOT k.revoked AND (k.keys_end_at IS NULL OR k.keys_end_at > now())
         UNION ALL SELECT 'request', id::text FROM request WHERE status NOT IN ('completed', 'declined', 'cancelled')
         ORDER BY 1, 2"
    );
    tx.all(statement).await
}
