//! Registered keys, and the invitations that register them.

use std::time::{Duration, SystemTime};

use harness_proto::{
    Name, Result,
    identity::Principal,
    ids::{InvitationId, NodeGeneration, NodeId, PersonId, SessionGeneration, SessionId, TeamId, TicketId},
};

use super::{Row, Statement, Tx, insert, rows, sql};

/// What the database says now about a key, and about a session that its Node speaks for.
pub struct Registration {
    pub principal: Principal,
    pub name: Name,
    pub revoked: bool,
    pub node_generation: Option<NodeGeneration>,
    /// `None` if that Node holds no such session.
    pub session: Option<HeldSession>,
}

pub struct HeldSession {
    pub team: TeamId,
    pub generation: SessionGeneration,
    pub opened_by: NodeGeneration,
}

rows! {
    Registration { principal: (principal), name, revoked, node_generation, session: [team_id] }
    HeldSession { team: team_id, generation, opened_by }
    Invitation { id, person: person_id, inviter: inviter_id, expired, used_by }
}

fn principal(row: &Row) -> Result<Principal> {
    Ok(match (row.get("person_id")?, row.get("node_id")?) {
        (Some(person), _) => Principal::Person(person),
        (_, Some(node)) => Principal::Node(node),
        _ => Principal::Member(row.get("member_of")?, row.get("member_id")?),
    })
}

pub async fn registration(
    tx: &Tx,
    key_hash: [u8; 32],
    session: Option<SessionId>,
) -> Result<Option<Registration>> {
    let statement = sql!(
        "SELECT c.person_id, c.node_id, coalesce(p.name, n.name, m.name) AS name,
                c.revoked_at IS NOT NULL OR coalesce(t.keys_end_at <= now(), false) AS revoked,
                n.generation AS node_generation, t.team_id AS member_of, t.member_id,
                s.board_id AS team_id, s.generation, s.node_generation AS opened_by
         FROM credential c
         LEFT JOIN person p ON p.id = c.person_id
         LEFT JOIN node n ON n.id = c.node_id
         LEFT JOIN ticket t ON t.id = c.ticket_id
         LEFT JOIN membership m ON m.team_id = t.team_id AND m.id = t.member_id
         LEFT JOIN agent_session s ON s.id = $2 AND s.node_id = c.node_id
         WHERE c.key_hash = $1",
        key_hash,
        session,
    );
    tx.optional(statement).await
}

/// The name and rank of the person whose unrevoked key this is.
pub async fn login(tx: &Tx, key_hash: [u8; 32], person: PersonId) -> Result<Option<(Name, bool)>> {
    let statement = sql!(
        "SELECT name, admin FROM person WHERE id = $2
         AND EXISTS (SELECT FROM credential WHERE key_hash = $1 AND person_id = $2 AND revoked_at IS NULL)",
        key_hash,
        person,
    );
    tx.optional(statement).await
}

/// A member's key is registered with the `ticket` that it came by.
pub fn register(key_hash: [u8; 32], principal: Principal, ticket: Option<TicketId>) -> Statement {
    let (person, node) = match principal {
        Principal::Person(id) => (Some(id), None),
        Principal::Node(id) => (None, Some(id)),
        Principal::Member(..) => (None, None),
    };
    insert! { credential { key_hash: key_hash, person_id: person, node_id: node, ticket_id: ticket } }
}

/// Ends a person's logins, and the unspent invitations for them or by them.
pub fn revoke_person(person: PersonId) -> [Statement; 2] {
    [
        sql!("DELETE FROM invitation WHERE used_by IS NULL AND $1 IN (person_id, inviter_id)", person),
        sql!("UPDATE credential SET revoked_at = now() WHERE person_id = $1 AND revoked_at IS NULL", person),
    ]
}

pub fn revoke_node(node: NodeId) -> Statement {
    sql!("UPDATE credential SET revoked_at = now() WHERE node_id = $1 AND revoked_at IS NULL", node)
}

pub struct Invitation {
    pub id: InvitationId,
    /// `None` for a Node's invitation.
    pub person: Option<PersonId>,
    pub inviter: Option<PersonId>,
    pub expired: bool,
    pub used_by: Option<Vec<u8>>,
}

pub fn lock_invitation(secret_hash: [u8; 32]) -> Statement {
    sql!(
        "SELECT id, person_id, inviter_id, expires_at < now() AS expired, used_by
         FROM invitation WHERE secret_hash = $1 FOR UPDATE",
        secret_hash,
    )
}

/// Returns when it expires.
pub async fn invite(
    tx: &Tx,
    id: InvitationId,
    secret_hash: [u8; 32],
    (person, inviter): (Option<PersonId>, Option<PersonId>),
    lifetime: Duration,
) -> Result<SystemTime> {
    let statement = sql!(
        "INSERT INTO invitation (id, secret_hash, person_id, inviter_id, expires_at)
         VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5)) RETURNING expires_at",
        id,
        secret_hash,
        person,
        inviter,
        lifetime.as_secs_f64(),
    );
    tx.one(statement).await
}

pub fn spend(invitation: InvitationId, key_hash: [u8; 32]) -> Statement {
    sql!("UPDATE invitation SET used_by = $2 WHERE id = $1", invitation, key_hash)
}
