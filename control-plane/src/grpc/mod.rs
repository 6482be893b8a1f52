//! The gRPC edge: it reads the credential off the connection, and hands each call to the service.

mod edge;
mod listener;
mod rates;

use std::{sync::Arc, time::Duration};

use harness_proto::{DESCRIPTORS, Error, Result};
use tokio::net::TcpListener;
use tonic::{
    Request, Status,
    service::{Routes, interceptor::InterceptedService},
    transport::Server,
};
use tonic_health::{ServingStatus, server::HealthReporter};

pub use self::rates::Rates;
use self::{edge::Edge, rates::Limiter};
use crate::service::Service;

/// Frees what a vanished peer holds. The Nodes' streams have their own, shorter, deadline.
const KEEPALIVE: Duration = Duration::from_secs(20);
const CALLS_PER_CONNECTION: u32 = 1024;

/// Serves until the service is stopping and the calls under way have ended.
pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    names: Vec<String>,
    rates: Rates,
) -> Result<()> {
    let edge = Arc::new(Edge { service: service.clone(), limiter: Limiter::new(rates) });
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let current = reflection().build_v1().map_err(Error::internal)?;
    let alpha = reflection().build_v1alpha().map_err(Error::internal)?;
    let own = edge.calls().merge(edge.enrolment()).merge(edge.link());
    let routes = Routes::from(Routes::default().into_axum_router().merge(own))
        .add_service(health)
        .add_service(InterceptedService::new(current, needs_certificate))
        .add_service(InterceptedService::new(alpha, needs_certificate));

    let incoming = listener::accept(service.clone(), listener, names)?;
    let serving = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .add_routes(routes)
        .serve_with_incoming_shutdown(incoming, service.stopping.cancelled());
    tokio::select! {
        served = serving => served.map_err(Error::internal),
        () = report_health(&service, reporter) => Ok(()),
        () = edge.limiter.prune() => Ok(()),
    }
}

fn needs_certificate(request: Request<()>) -> Result<Request<()>, Status> {
    edge::credential(&request)?;
    Ok(request)
}

async fn report_health(service: &Service, reporter: HealthReporter) {
    let mut ready = service.health.ready.subscribe();
    loop {
        let status =
            if *ready.borrow_and_update() { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status("", status).await;
        ready.changed().await.ok();
    }
}
