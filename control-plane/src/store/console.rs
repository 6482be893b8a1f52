//! What a caller over HTTP presents: a console's links and logins, and members' capabilities.

use std::time::{Duration, SystemTime};

use harness_proto::{Error, Result, identity::SessionClaim};

use super::{Row, Statement, Tx, rows, sql};
use crate::identity::{Claim, Credential};

/// Returns when it expires.
pub async fn insert(
    tx: &Tx,
    secret_hash: [u8; 32],
    is_link: bool,
    maker: Credential,
    lifetime: Duration,
) -> Result<SystemTime> {
    let statement = sql!(
        "INSERT INTO console_login VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5)) RETURNING expires_at",
        secret_hash,
        is_link,
        maker.key_hash,
        maker.by_agent,
        lifetime.as_secs_f64(),
    );
    tx.one(statement).await
}

/// Turns a link into a login with another secret. False if there is no such link any more.
pub async fn spend(tx: &Tx, link_hash: [u8; 32], login_hash: [u8; 32], lifetime: Duration) -> Result<bool> {
    let statement = sql!(
        "UPDATE console_login SET secret_hash = $2, is_link = false, expires_at = now() + make_interval(secs => $3)
         WHERE secret_hash = $1 AND is_link AND expires_at > now() RETURNING true",
        link_hash,
        login_hash,
        lifetime.as_secs_f64(),
    );
    Ok(tx.optional::<()>(statement).await?.is_some())
}

/// The credential that a login or a capability stands in for. It has yet to be verified.
pub async fn bearer(tx: &Tx, login_hash: [u8; 32], capability_hash: [u8; 32]) -> Result<Option<Credential>> {
    let statement = sql!(
        "SELECT key_hash, by_agent, person_id, NULL AS id, NULL AS team_id, NULL AS node_id, NULL AS generation,
                NULL AS node_generation
         FROM console_login JOIN credential USING (key_hash)
         WHERE secret_hash = $1 AND NOT is_link AND expires_at > now() AND revoked_at IS NULL
         UNION ALL
         SELECT c.key_hash, true, NULL, s.id, s.board_id, s.node_id, s.generation, s.node_generation
         FROM agent_session s JOIN credential c ON c.node_id = s.node_id WHERE s.capability_hash = $2
         ORDER BY person_id LIMIT 1",
        login_hash,
        capability_hash,
    );
    tx.optional(statement).await
}

rows! {
    Credential {
        key_hash: (|row| row.get::<&[u8]>("key_hash")?.try_into().map_err(Error::internal)), claim: (claim), by_agent,
    }
    SessionClaim { team: team_id, session: id, generation }
}

fn claim(row: &Row) -> Result<Claim> {
    Ok(match row.get("person_id")? {
        Some(person) => Claim::Person(person),
        None => Claim::Session(row.get("node_id")?, row.get("node_generation")?, row.read()?),
    })
}

pub fn delete(secret_hash: [u8; 32]) -> Statement {
    sql!("DELETE FROM console_login WHERE secret_hash = $1", secret_hash)
}

pub fn expire() -> Statement {
    sql!("DELETE FROM console_login WHERE expires_at < now()")
}
