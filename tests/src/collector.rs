//! An OTLP receiver, on loopback.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::Uri};
use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::any_value::Value,
    trace::v1::Span,
};
use prost::Message;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{RUNTIME, block_on};

pub struct Collector {
    pub endpoint: String,
    /// The path and the body of each.
    posts: Arc<Mutex<Vec<(String, Bytes)>>>,
    server: JoinHandle<()>,
}

impl Default for Collector {
    fn default() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let posts: Arc<Mutex<Vec<_>>> = Arc::default();
        let kept = posts.clone();
        let take = async move |uri: Uri, body: Bytes| kept.lock().unwrap().push((uri.to_string(), body));
        let serving = axum::serve(listener, Router::new().fallback(take));
        Self { endpoint, posts, server: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }
}

impl Collector {
    /// Every span, with the name of its service.
    pub fn spans(&self) -> Vec<(String, Span)> {
        let mut found = Vec::new();
        for batch in self.take::<ExportTraceServiceRequest>("/v1/traces").flat_map(|it| it.resource_spans) {
            let name = batch.resource.unwrap().attributes.into_iter().find(|it| it.key == "service.name");
            let Some(Value::StringValue(service)) = name.unwrap().value.unwrap().value else { panic!() };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            found.extend(spans.map(|span| (service.clone(), span)));
        }
        found
    }

    pub fn has_metric(&self, name: &str) -> bool {
        let batches =
            self.take::<ExportMetricsServiceRequest>("/v1/metrics").flat_map(|it| it.resource_metrics);
        batches.flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics).any(|metric| metric.name == name)
    }

    /// All that it was sent, for searching.
    pub fn text(&self) -> String {
        self.posts.lock().unwrap().iter().map(|(_, body)| String::from_utf8_lossy(body)).collect()
    }

    fn take<M: Message + Default>(&self, path: &str) -> impl Iterator<Item = M> {
        let posts = self.posts.lock().unwrap().clone();
        posts.into_iter().filter(move |(to, _)| to == path).map(|(_, body)| M::decode(body).unwrap())
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.server.abort();
    }
}
