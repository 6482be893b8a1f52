//! Keeps a replica's readiness and gauges up to date.

use std::{convert::Infallible, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{
    health::{Health, gauge, start_counting_turns},
    service::Service,
    store,
};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// A pool that is merely busy is waited for.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// The totals take one query over the open runs.
const TOTALS_INTERVAL: Duration = Duration::from_secs(10);

pub async fn probe(service: &Service) -> Infallible {
    let Health { ready, draining } = &service.health;
    let probing = async {
        loop {
            let reached = timeout(PROBE_DEADLINE, async { service.db.connect().await?.now().await }).await;
            let is_up = matches!(reached, Ok(Ok(_)));
            ready.send_replace(is_up);
            gauge("harness.database.up", "Whether PostgreSQL answers", is_up);
            gauge("harness.database.waiting", "Calls that wait for a connection", service.db.waiting());
            gauge("harness.nodes.connected", "Nodes connected to this replica", service.streams.len());
            sleep(PROBE_INTERVAL).await;
        }
    };
    draining.run_until_cancelled(probing).await;
    ready.send_replace(false);
    std::future::pending().await
}

/// For as long as anybody collects metrics.
pub async fn report_totals(service: &Service) -> Infallible {
    start_counting_turns();
    loop {
        if let Ok(totals) = async { store::space::totals(&service.db.connect().await?).await }.await {
            gauge("harness.runs.stranded", "Open runs whose Node is offline", totals.stranded);
            gauge("harness.runs.paused", "Paused runs", totals.paused);
            gauge("harness.alerts.open", "Alerts that are outstanding", totals.alerts);
        }
        sleep(TOTALS_INTERVAL).await;
    }
}
