//! AgentSessions: their generations, and the provider threads behind them.

use harness_proto::{
    Name, Result,
    ids::{MembershipId, NodeGeneration, NodeId, Seq, SessionGeneration, SessionId, TeamId},
};

use super::{Statement, Tx, sql};
use crate::domain::{team::Session, turn::Outcome};

pub struct LiveSession {
    pub fixed: Session,
    pub member: MembershipId,
    pub member_name: Name,
    pub generation: SessionGeneration,
    pub capability_hash: Option<Vec<u8>>,
    pub native_session_id: Option<String>,
    pub native_confirmed: bool,
    pub briefed: bool,
}

/// The Team's sessions that its Node has not reported gone, those of removed members included.
pub async fn live(tx: &Tx, team: TeamId, only: Option<SessionId>) -> Result<Vec<LiveSession>> {
    let statement = sql!(
        "SELECT s.*, m.name FROM agent_session s JOIN membership m ON m.team_id = $1 AND m.id = s.member_id
         WHERE s.team_id = $1 AND s.ended_at IS NULL AND ($2::uuid IS NULL OR s.id = $2)",
        team,
        only,
    );
    tx.all(statement, |row| {
        Ok(LiveSession {
            fixed: Session {
                id: row.get("id")?,
                provider: row.get("provider")?,
                model: row.get("model")?,
                permission: row.word("permission")?,
            },
            member: row.get("member_id")?,
            member_name: row.get("name")?,
            generation: row.get("generation")?,
            capability_hash: row.get("capability_hash")?,
            native_session_id: row.get("native_session_id")?,
            native_confirmed: row.get("native_confirmed")?,
            briefed: row.get("briefed")?,
        })
    })
    .await
}

/// Everything that a Team's turns depend on changes one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark {
    pub node: NodeId,
    pub team: TeamId,
    seq: Seq,
    draining: bool,
}

/// The Teams with live sessions on these Nodes.
pub async fn marks(tx: &Tx, nodes: Vec<NodeId>) -> Result<Vec<Mark>> {
    let statement = sql!(
        "SELECT t.node_id, t.id, t.seq, n.draining FROM team t JOIN node n ON n.id = t.node_id
         WHERE t.id IN (SELECT team_id FROM agent_session WHERE node_id = ANY($1) AND ended_at IS NULL)",
        nodes,
    );
    tx.all(statement, |row| {
        Ok(Mark {
            node: row.get("node_id")?,
            team: row.get("id")?,
            seq: row.get("seq")?,
            draining: row.get("draining")?,
        })
    })
    .await
}

pub fn open(
    id: SessionId,
    generation: SessionGeneration,
    by: NodeGeneration,
    capability_hash: Vec<u8>,
) -> Statement {
    sql!(
        "UPDATE agent_session SET generation = $2, node_generation = $3, capability_hash = $4
         WHERE id = $1 AND generation < $2",
        id,
        generation,
        by,
        capability_hash,
    )
}

pub fn set_native(id: SessionId, native_session_id: String) -> Statement {
    sql!(
        "UPDATE agent_session SET native_session_id = $2, native_confirmed = false
         WHERE id = $1 AND native_session_id IS DISTINCT FROM $2",
        id,
        native_session_id,
    )
}

pub fn after_turn(id: SessionId, outcome: Outcome) -> Statement {
    sql!(
        "UPDATE agent_session SET native_confirmed = native_confirmed OR $2 = 'completed',
                                  briefed = $2 = 'completed' OR (briefed AND $2 <> 'lost')
         WHERE id = $1",
        id,
        outcome.word(),
    )
}

/// Their next turns open with the briefing again.
pub fn unbrief(team: TeamId, members: Vec<MembershipId>) -> Statement {
    sql!(
        "UPDATE agent_session SET briefed = false WHERE team_id = $1 AND ended_at IS NULL AND member_id = ANY($2)",
        team,
        members
    )
}

pub fn end(id: SessionId) -> Statement {
    sql!("UPDATE agent_session SET ended_at = now(), capability_hash = NULL WHERE id = $1", id)
}
