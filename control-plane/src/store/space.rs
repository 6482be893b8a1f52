//! The one row that describes the Execution Space.

use harness_proto::{Name, Result};

use super::{Statement, Tx, sql};

pub struct Space {
    pub name: Name,
    /// The `host:port` that invitations carry.
    pub address: String,
    pub ca_certificate: String,
    pub ca_key_sealed: Vec<u8>,
}

pub async fn get(tx: &Tx) -> Result<Option<Space>> {
    tx.optional(sql!("SELECT name, address, ca_certificate, ca_key_sealed FROM space"), |row| {
        Ok(Space {
            name: row.get("name")?,
            address: row.get("address")?,
            ca_certificate: row.get("ca_certificate")?,
            ca_key_sealed: row.get("ca_key_sealed")?,
        })
    })
    .await
}

pub fn lock() -> Statement {
    sql!("LOCK TABLE space IN EXCLUSIVE MODE")
}

pub fn insert(space: Space) -> Statement {
    sql!(
        "INSERT INTO space (name, address, ca_certificate, ca_key_sealed) VALUES ($1, $2, $3, $4)",
        space.name,
        space.address,
        space.ca_certificate,
        space.ca_key_sealed,
    )
}

pub fn set_address(address: String) -> Statement {
    sql!("UPDATE space SET address = $1", address)
}

pub async fn console_url(tx: &Tx) -> Result<Option<String>> {
    tx.one(sql!("SELECT console_url FROM space"), |row| row.get("console_url")).await
}

pub fn set_console_url(url: String) -> Statement {
    sql!("UPDATE space SET console_url = $1", url)
}
