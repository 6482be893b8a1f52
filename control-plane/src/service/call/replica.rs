//! What the calls on one replica share.

use std::time::Duration;

use harness_proto::{Name, Result, ids::TeamId};
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    domain::bounds::Bounds,
    egress::Egress,
    health::Health,
    heartbeats::Heartbeats,
    identity::{Authority, Secret},
    store::{Db, team_cache::TeamCache},
    wakeups::Wakeups,
};

/// One replica. It keeps nothing that another replica would need.
pub struct Service {
    pub db: Db,
    pub space: Name,
    pub authority: Authority,
    pub secret: Secret,
    pub wakeups: Wakeups,
    pub heartbeats: Heartbeats,
    pub teams: TeamCache,
    pub timing: Timing,
    pub bounds: Bounds,
    pub egress: Egress,
    pub health: Health,
    /// Ends the Nodes' streams, which `streams` owns.
    pub stopping: CancellationToken,
    pub streams: TaskTracker,
}

impl Service {
    /// Repeats `look` whenever its Team may have changed, until it is satisfied or time is up, and returns what it saw
    /// last. Between looks it holds no connection.
    pub async fn wait_until<T, F>(&self, deadline: Instant, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<(TeamId, bool, T)>>,
    {
        let mut waiter = None;
        loop {
            let (team, satisfied, seen) = look().await?;
            if satisfied || deadline <= Instant::now() {
                return Ok(seen);
            }
            // The first look only finds the Team. It may have changed since, so the look is repeated at once.
            let Some(waiter) = &mut waiter else {
                waiter = Some(self.wakeups.waiter(team));
                continue;
            };
            if !self.stopping.run_until_cancelled(waiter.news_before(deadline)).await.unwrap_or(false) {
                return Ok(seen);
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Three missed heartbeats end a stream. Shorter notices a dead Node sooner, and costs a write each time.
    pub heartbeat_interval: Duration,
    /// Longer means fewer renewals. Revocation does not wait for it.
    pub certificate_lifetime: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(5),
            certificate_lifetime: Duration::from_hours(7 * 24),
        }
    }
}
