//! The logs of the control plane and the daemon, and their traces. Nothing is sent anywhere unless
//! `OTEL_EXPORTER_OTLP_ENDPOINT` says where.

use std::io::{IsTerminal, stderr};

use harness_proto::{Code, Error, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing_subscriber::{
    EnvFilter, Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::input::variable;

/// Sends the remaining spans when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

pub fn start(service: &'static str) -> Result<Telemetry> {
    let configured =
        ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].into_iter().find_map(variable);
    let provider = configured.map(|endpoint| exporter(service, &endpoint)).transpose()?;
    // Only spans: log lines may quote a provider's output.
    let ours = filter_fn(|metadata| metadata.is_span() && metadata.target().starts_with("harness"));
    let traces = provider
        .as_ref()
        .map(|p| tracing_opentelemetry::layer().with_tracer(p.tracer("harness")).with_filter(ours));

    let level = EnvFilter::new(variable("HARNESS_LOG").unwrap_or_else(|| "warn,harness=info".to_owned()));
    let log = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false);
    tracing_subscriber::registry()
        .with(log.with_filter(level))
        .with(traces)
        .try_init()
        .map_err(Error::internal)?;
    Ok(Telemetry(provider))
}

fn exporter(service: &'static str, endpoint: &str) -> Result<SdkTracerProvider> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().build().map_err(|error| {
        Code::InvalidArgument
            .because(format!("cannot export traces to {endpoint}: {error}"), "Correct the OTEL_ variables.")
    })?;
    let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| service.to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = self.0.take() {
            provider.shutdown().ok();
        }
    }
}
