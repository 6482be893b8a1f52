//! Deleting rows that have expired, and indexing those that a search would miss.

use std::time::Duration;

use tokio::time::sleep;
use tracing::warn;

use crate::store::{self, Db};

#[derive(Clone, Copy)]
pub struct Retention {
    pub receipt_days: u16,
    pub log_days: u16,
}

pub async fn run(db: &Db, retention: Retention) {
    loop {
        for statement in [
            store::receipt::expire(retention.receipt_days),
            store::gate_log::expire(retention.log_days),
            store::queue::expire_results(),
            store::console::expire(),
            store::node_query::expire(),
            store::ticket::forget_ended_keys(),
        ] {
            if let Err(error) = db.execute(statement).await {
                warn!(%error, "cannot delete rows that have expired");
            }
        }
        if let Err(error) = store::search::catch_up(db).await {
            warn!(%error, "cannot index earlier events");
        }
        sleep(Duration::from_mins(10)).await;
    }
}
