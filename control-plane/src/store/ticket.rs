//! Tickets, and the end of the keys that were registered with them.

use std::time::Duration;

use harness_proto::{
    Result,
    ids::{MembershipId, TeamId, TicketId},
};

use super::{Statement, Tx, rows, sql};
use crate::domain::ticket::Ticket;

macro_rules! select_ticket {
    () => {
        "SELECT id, member_id, note, expires_at, expires_at <= now() AS expired, revoked FROM ticket WHERE "
    };
}

rows! { Ticket { id, member: member_id, note, expires_at, expired, revoked } }

pub async fn locate(tx: &Tx, secret_hash: [u8; 32]) -> Result<Option<(TeamId, TicketId)>> {
    let statement = sql!("SELECT team_id, id FROM ticket WHERE secret_hash = $1", secret_hash);
    tx.optional(statement).await
}

pub async fn get(tx: &Tx, id: TicketId) -> Result<Ticket> {
    tx.one(sql!(concat!(select_ticket!(), "id = $1"), id)).await
}

/// Those that have not been revoked, oldest first.
pub async fn list(tx: &Tx, team: TeamId) -> Result<Vec<Ticket>> {
    tx.all(sql!(concat!(select_ticket!(), "team_id = $1 AND NOT revoked ORDER BY id"), team)).await
}

pub struct New {
    pub id: TicketId,
    pub member: MembershipId,
    pub secret_hash: [u8; 32],
    pub note: String,
    pub lifetime: Duration,
    /// Its keys end when it expires.
    pub bounds_keys: bool,
}

pub fn insert(team: TeamId, ticket: New) -> Statement {
    sql!(
        "INSERT INTO ticket (team_id, id, member_id, secret_hash, note, expires_at, keys_end_at)
         SELECT $1, $2, $3, $4, $5, ending, CASE WHEN $7 THEN ending END
         FROM (SELECT now() + make_interval(secs => $6) AS ending) term",
        team,
        ticket.id,
        ticket.member,
        ticket.secret_hash,
        ticket.note,
        ticket.lifetime.as_secs_f64(),
        ticket.bounds_keys,
    )
}

/// One of a member's tickets, or all of them.
pub fn revoke(team: TeamId, member: MembershipId, id: Option<TicketId>) -> Statement {
    // Not `now()`: a command that began earlier, and is waiting for the Team's lock, must see it too.
    sql!(
        "UPDATE ticket SET revoked = true, keys_end_at = '-infinity'
         WHERE team_id = $1 AND member_id = $2 AND id = coalesce($3, id) AND NOT revoked",
        team,
        member,
        id,
    )
}

pub fn mark_joined(team: TeamId, member: MembershipId) -> Statement {
    sql!(
        "UPDATE agent SET joined = true WHERE id = (SELECT agent_id FROM membership WHERE team_id = $1 AND id = $2)",
        team,
        member
    )
}

/// Each CI job registers a key, so they add up.
pub fn forget_ended_keys() -> Statement {
    sql!("DELETE FROM credential WHERE ticket_id IN (SELECT id FROM ticket WHERE keys_end_at <= now())")
}
