//! How a replica is doing: whether it is ready for calls, and its metrics.

use std::{convert::Infallible, sync::LazyLock, time::Duration};

use harness_proto::Code;
use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Histogram, Meter},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{domain::turn::Outcome, service::Service, store};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// A pool that is merely busy is waited for.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// Each census is one query over the open runs.
const CENSUS_INTERVAL: Duration = Duration::from_secs(10);
const SECONDS: [f64; 13] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

static METER: LazyLock<Meter> = LazyLock::new(|| global::meter("harness"));
static CALLS: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    let calls = METER.f64_histogram("harness.rpc.duration").with_description("How long calls take");
    calls.with_unit("s").with_boundaries(SECONDS.into()).build()
});
static TURNS: LazyLock<Counter<u64>> =
    LazyLock::new(|| METER.u64_counter("harness.turns").with_description("Turns that have ended").build());

#[derive(Default)]
pub struct Vitals {
    /// It can reach the primary, and has not been told to stop.
    pub ready: watch::Sender<bool>,
    pub draining: CancellationToken,
}

pub fn count_call(rpc: &'static str, refusal: Option<Code>, took: Duration) {
    let code: &'static str = refusal.map_or("OK", Into::into);
    CALLS.record(took.as_secs_f64(), &[KeyValue::new("rpc", rpc), KeyValue::new("code", code)]);
}

pub fn count_turn(outcome: Outcome) {
    TURNS.add(1, &[KeyValue::new("outcome", outcome.word())]);
}

fn gauge(name: &'static str, description: &'static str, value: impl TryInto<i64>) {
    METER
        .i64_gauge(name)
        .with_description(description)
        .build()
        .record(value.try_into().unwrap_or_default(), &[]);
}

pub async fn probe(service: &Service) -> Infallible {
    let Vitals { ready, draining } = &service.vitals;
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
pub async fn take_censuses(service: &Service) -> Infallible {
    // A series that began at 1 would hide its first increase.
    for outcome in [Outcome::Completed, Outcome::Interrupted, Outcome::Failed, Outcome::Lost] {
        TURNS.add(0, &[KeyValue::new("outcome", outcome.word())]);
    }
    loop {
        if let Ok(census) = async { store::space::census(&service.db.connect().await?).await }.await {
            gauge("harness.runs.stranded", "Open runs whose Node is offline", census.stranded);
            gauge("harness.runs.paused", "Paused runs", census.paused);
            gauge("harness.alerts.open", "Alerts that are outstanding", census.alerts);
        }
        sleep(CENSUS_INTERVAL).await;
    }
}
