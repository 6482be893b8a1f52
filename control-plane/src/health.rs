//! How a replica is doing: whether it is ready for calls, and its metrics.

use std::{sync::LazyLock, time::Duration};

use harness_proto::Code;
use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Histogram, Meter},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::domain::turn::Outcome;

const SECONDS: [f64; 13] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

static METER: LazyLock<Meter> = LazyLock::new(|| global::meter("harness"));
static CALLS: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    let calls = METER.f64_histogram("harness.rpc.duration").with_description("How long calls take");
    calls.with_unit("s").with_boundaries(SECONDS.into()).build()
});
static TURNS: LazyLock<Counter<u64>> =
    LazyLock::new(|| METER.u64_counter("harness.turns").with_description("Turns that have ended").build());

#[derive(Default)]
pub struct Health {
    /// It can reach the primary, and has not been told to stop.
    pub ready: watch::Sender<bool>,
    pub draining: CancellationToken,
}

pub fn count_call(rpc: &'static str, refusal: Option<Code>, took: Duration) {
    let code: &'static str = refusal.map_or("OK", Into::into);
    CALLS.record(took.as_secs_f64(), &[KeyValue::new("rpc", rpc), KeyValue::new("code", code)]);
}

/// A series that began at 1 would hide its first increase.
pub fn start_counting_turns() {
    for outcome in [Outcome::Completed, Outcome::Interrupted, Outcome::Failed, Outcome::Lost] {
        TURNS.add(0, &[KeyValue::new("outcome", outcome.word())]);
    }
}

pub fn count_turn(outcome: Outcome) {
    TURNS.add(1, &[KeyValue::new("outcome", outcome.word())]);
}

pub fn gauge(name: &'static str, description: &'static str, value: impl TryInto<i64>) {
    let gauge = METER.i64_gauge(name).with_description(description).build();
    gauge.record(value.try_into().unwrap_or_default(), &[]);
}
