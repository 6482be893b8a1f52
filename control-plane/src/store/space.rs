//! The one row that describes the Execution Space.

use harness_proto::{Name, Result};
use uuid::Uuid;

use super::{Statement, Tx, insert, rows, sql};

pub struct Space {
    pub name: Name,
    /// The `host:port` that invitations carry.
    pub address: String,
    pub ca_certificate: String,
    pub ca_key_sealed: Vec<u8>,
}

rows! {
    Space { name, address, ca_certificate, ca_key_sealed }
    Totals { stranded, paused, alerts }
}

pub async fn get(tx: &Tx) -> Result<Option<Space>> {
    tx.optional(sql!("SELECT name, address, ca_certificate, ca_key_sealed FROM space")).await
}

pub fn lock() -> Statement {
    sql!("LOCK TABLE space IN EXCLUSIVE MODE")
}

pub fn insert(space: Space) -> Statement {
    insert! { space {
        name: space.name, address: space.address, ca_certificate: space.ca_certificate, ca_key_sealed: space.ca_key_sealed,
    } }
}

pub fn set_address(address: String) -> Statement {
    sql!("UPDATE space SET address = $1", address)
}

pub async fn console_url(tx: &Tx) -> Result<Option<String>> {
    tx.one(sql!("SELECT console_url FROM space")).await
}

pub fn set_console_url(url: String) -> Statement {
    sql!("UPDATE space SET console_url = $1", url)
}

pub async fn epoch(tx: &Tx) -> Result<Uuid> {
    tx.one(sql!("SELECT epoch FROM space")).await
}

/// What an operator watches in the whole space.
pub struct Totals {
    /// Open runs whose Node is offline.
    pub stranded: i64,
    pub paused: i64,
    pub alerts: i64,
}

pub async fn totals(tx: &Tx) -> Result<Totals> {
    let statement = sql!(
        "SELECT count(*) FILTER (WHERE n.online_until IS NULL OR n.online_until < now()) AS stranded,
                count(*) FILTER (WHERE r.status = 'paused') AS paused,
                (SELECT count(*) FROM delivery WHERE outstanding AND class = 'alert') AS alerts
         FROM team_run r JOIN team t ON t.id = r.team_id JOIN node n ON n.id = t.node_id WHERE r.ended_seq IS NULL"
    );
    tx.one(statement).await
}
