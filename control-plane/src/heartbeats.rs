//! Records the Nodes' heartbeats, many in one statement. A commit for each would be most of an idle fleet's cost.

use std::{convert::Infallible, time::Duration};

use harness_proto::Error;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};
use tracing::warn;

use crate::store::{self, Db, node::Link};

/// A heartbeat waits for at most this part of the time until the next.
const BATCHES_IN_AN_INTERVAL: u32 = 20;

#[derive(Default)]
pub struct Heartbeats {
    /// Each stream has one here at the most.
    waiting: Mutex<Vec<(Link, oneshot::Sender<bool>)>>,
    arrived: Notify,
}

impl Heartbeats {
    /// False if `link` is known to be no longer its Node's stream.
    pub async fn record(&self, link: Link) -> bool {
        let (answer, is_current) = oneshot::channel();
        self.waiting.lock().push((link, answer));
        self.arrived.notify_one();
        is_current.await.unwrap_or(true)
    }

    pub async fn run(&self, db: &Db, interval: Duration) -> Infallible {
        loop {
            self.arrived.notified().await;
            let batch = std::mem::take(&mut *self.waiting.lock());
            let links: Vec<Link> = batch.iter().map(|(link, _)| *link).collect();
            let stored =
                timeout(interval, async { store::node::heartbeats(&db.connect().await?, &links).await });
            match stored.await.unwrap_or_else(|_| Err(Error::unavailable("PostgreSQL took too long"))) {
                Ok(replaced) => {
                    for (link, answer) in batch {
                        answer.send(!replaced.contains(&link.id)).ok();
                    }
                }
                Err(error) => warn!(%error, "heartbeats were not recorded"),
            }
            sleep(interval / BATCHES_IN_AN_INTERVAL).await;
        }
    }
}
