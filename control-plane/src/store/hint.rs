//! `NOTIFY` and `LISTEN`, which carry wake-up hints between replicas.

use std::convert::Infallible;

use futures::future::poll_fn;
use harness_proto::{Error, Result};
use tokio_postgres::AsyncMessage;

use super::{Db, Statement, db::failure, sql};

/// Never part of a command: a transaction that notifies holds a cluster-wide lock until it has committed,
/// which would put every command in one queue for the disk.
pub fn notify(payloads: Vec<String>) -> Statement {
    sql!("SELECT pg_notify('harness', payload) FROM unnest($1::text[]) payload", payloads)
}

/// Calls `listening` once hints can no longer be missed, and `heard` for each, until the connection fails.
pub async fn listen(db: &Db, listening: impl FnOnce(), heard: impl Fn(&str)) -> Result<Infallible> {
    let (client, mut connection) = db.dedicated().await?;
    let subscribe = async {
        client.batch_execute("LISTEN harness").await.map_err(failure)?;
        listening();
        std::future::pending().await
    };
    let receive = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message.map_err(failure)? {
                heard(notification.payload());
            }
        }
        Err(Error::unavailable("PostgreSQL closed the listening connection"))
    };
    tokio::select! {
        failed = subscribe => failed,
        failed = receive => failed,
    }
}
