//! Idempotency receipts: the first reply to each key.

use harness_proto::Result;
use uuid::Uuid;

use super::{Statement, Tx, insert, rows, sql};

/// Whose key it is, and where.
#[derive(Clone)]
pub struct Key {
    /// Nil outside any Team.
    pub team: Uuid,
    pub caller: Uuid,
    pub text: String,
}

pub struct Receipt {
    pub object: Uuid,
    pub payload_hash: Vec<u8>,
    pub reply: Vec<u8>,
}

rows! { Receipt { object: object_id, payload_hash, reply } }

/// The receipts for this key, whatever object they are about.
pub async fn find(tx: &Tx, key: Key) -> Result<Vec<Receipt>> {
    let statement = sql!(
        "SELECT object_id, payload_hash, reply FROM receipt WHERE team_id = $1 AND caller_id = $2 AND key = $3",
        key.team,
        key.caller,
        key.text,
    );
    tx.all(statement).await
}

pub fn insert((key, receipt): (Key, Receipt)) -> Statement {
    insert! { receipt {
        team_id: key.team, caller_id: key.caller, key: key.text,
        object_id: receipt.object, payload_hash: receipt.payload_hash, reply: receipt.reply,
    } }
}

pub fn expire(days: u16) -> Statement {
    sql!("DELETE FROM receipt WHERE created_at < now() - make_interval(days => $1)", i32::from(days))
}
