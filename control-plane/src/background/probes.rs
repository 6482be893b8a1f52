//! Plain HTTP for a load balancer and for Prometheus. It shows nothing of any Team.

use axum::{Router, http::StatusCode, routing::get};
use harness_proto::{Error, Result};
use tokio::{net::TcpListener, sync::watch};

pub struct Probes {
    pub listener: TcpListener,
    /// The metrics, in Prometheus's text format.
    pub metrics: fn() -> String,
}

impl Probes {
    pub(crate) async fn serve(self, ready: watch::Receiver<bool>) -> Result<()> {
        let Self { listener, metrics } = self;
        let readiness = async move || match *ready.borrow() {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "draining, or without PostgreSQL\n"),
        };
        let routes = Router::new()
            .route("/healthz", get(async || "alive\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(async move || metrics()));
        axum::serve(listener, routes).await.map_err(Error::internal)
    }
}
