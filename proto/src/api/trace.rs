//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const HEADER: &str = "traceparent";
pub const VARIABLE: &str = "TRACEPARENT";

/// `None` unless this process exports traces.
pub fn current() -> Option<String> {
    let mut carrier: HashMap<String, String> = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(HEADER)
}

/// `span`, which has not been entered yet, as a child of a span in another process.
pub fn under(parent: Option<&str>, span: Span) -> Span {
    if let Some(parent) = parent {
        let carrier = HashMap::from([(HEADER.to_owned(), parent.to_owned())]);
        span.set_parent(TraceContextPropagator::new().extract(&carrier)).ok();
    }
    span
}
