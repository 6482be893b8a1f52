//! Logs, traces and metrics. Nothing is sent anywhere unless the standard `OTEL_` variables say where.

use std::{
    io::{IsTerminal, stderr},
    time::Duration,
};

use harness_proto::{Code, Error, Result, version};
use opentelemetry::{KeyValue, global, trace::TracerProvider};
use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tracing_subscriber::{
    EnvFilter, Layer, Registry, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::env::variable;

/// The longest that a collector which is down holds up an exit.
const FLUSH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Cli,
    ControlPlane { is_scraped: bool },
    Daemon,
}

/// Sends what remains when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>, Option<SdkMeterProvider>);

/// Whether `TRACES` or `METRICS` go out over OTLP.
pub fn exports(signal: &str) -> bool {
    let says = |name: &str, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"))
        .or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"))
        .is_some()
        && !says("OTEL_SDK_DISABLED", "true")
        && !says(&format!("OTEL_{signal}_EXPORTER"), "none")
}

/// The metrics, in Prometheus's text format.
pub fn scrape() -> String {
    prometheus::TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}

pub fn start(part: Part) -> Result<Telemetry> {
    let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| match part {
        Part::Cli => "harness-cli".to_owned(),
        Part::ControlPlane { .. } => "harness-control-plane".to_owned(),
        Part::Daemon => "harness-node-daemon".to_owned(),
    });
    let resource = Resource::builder().with_service_name(name);
    let resource = resource.with_attribute(KeyValue::new("service.version", version::OWN)).build();

    let spans =
        exports("TRACES").then(|| SpanExporter::builder().build()).transpose().map_err(misconfigured)?;
    let tracer = spans.map(|spans| {
        SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(spans).build()
    });
    // Only the spans that are made for export, and no log line.
    let ours = filter_fn(|metadata| metadata.is_span() && metadata.fields().field("otel.kind").is_some());
    let traces = tracer.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("harness"));
        layer.with_location(false).with_threads(false).with_filter(ours)
    });
    let log = (part != Part::Cli).then(log).transpose()?;
    tracing_subscriber::registry().with(log).with(traces).try_init().map_err(Error::internal)?;

    let meter = match part {
        Part::ControlPlane { is_scraped } if is_scraped || exports("METRICS") => {
            Some(meter(resource, is_scraped)?)
        }
        _ => None,
    };
    Ok(Telemetry(tracer, meter))
}

fn log() -> Result<Box<dyn Layer<Registry> + Send + Sync>> {
    let level = variable("HARNESS_LOG").unwrap_or_else(|| "warn,harness=info".to_owned());
    // At its lower levels the PostgreSQL driver prints the parameters of statements.
    let level = EnvFilter::new(format!("{level},tokio_postgres=warn"));
    let log = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    match variable("HARNESS_LOG_FORMAT").map(|format| format.to_lowercase()).as_deref() {
        None | Some("text") => Ok(log.with_ansi(stderr().is_terminal()).with_filter(level).boxed()),
        Some("json") => Ok(log.json().flatten_event(true).with_span_list(false).with_filter(level).boxed()),
        Some(other) => Err(Code::InvalidArgument
            .because(format!("HARNESS_LOG_FORMAT is {other:?}"), "Set it to text or json.")),
    }
}

fn meter(resource: Resource, is_scraped: bool) -> Result<SdkMeterProvider> {
    let mut builder = SdkMeterProvider::builder().with_resource(resource);
    if exports("METRICS") {
        builder = builder.with_periodic_exporter(MetricExporter::builder().build().map_err(misconfigured)?);
    }
    if is_scraped {
        let reader =
            opentelemetry_prometheus::exporter().with_registry(prometheus::default_registry().clone());
        builder = builder.with_reader(reader.build().map_err(Error::internal)?);
    }
    let provider = builder.build();
    global::set_meter_provider(provider.clone());
    Ok(provider)
}

fn misconfigured(error: ExporterBuildError) -> Error {
    Code::InvalidArgument.because(format!("cannot export telemetry: {error}"), "Correct the OTEL_ variables.")
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.iter().for_each(|traces| drop(traces.shutdown_with_timeout(FLUSH)));
        self.1.iter().for_each(|metrics| drop(metrics.shutdown_with_timeout(FLUSH)));
    }
}
