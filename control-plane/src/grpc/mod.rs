//! The gRPC edge: it reads the credential off the connection, and hands each call to the service.

mod listener;
mod rates;
mod rpc;

use std::{sync::Arc, time::Duration};

use harness_proto::{DESCRIPTORS, Error, Result, limits::MESSAGE_BYTES, v1};
use tokio::net::TcpListener;
use tonic::{
    Request, Status,
    service::{Routes, interceptor::InterceptedService},
    transport::Server,
};
use tonic_health::{ServingStatus, server::HealthReporter};

pub use self::rates::Rates;
use self::{rates::Limiter, rpc::Edge};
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
    let edge = Edge { service: service.clone(), limiter: Arc::new(Limiter::new(rates)) };
    macro_rules! routes {
        ($($module:ident::$server:ident),+) => {
            Routes::default()$(.add_service(
                v1::$module::$server::new(edge.clone()).max_decoding_message_size(MESSAGE_BYTES)
            ))+
        };
    }
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = routes!(
        control_service_server::ControlServiceServer,
        directory_service_server::DirectoryServiceServer,
        insight_service_server::InsightServiceServer,
        lease_service_server::LeaseServiceServer,
        link_service_server::LinkServiceServer,
        member_service_server::MemberServiceServer,
        message_service_server::MessageServiceServer,
        node_service_server::NodeServiceServer,
        notification_service_server::NotificationServiceServer,
        person_service_server::PersonServiceServer,
        request_service_server::RequestServiceServer,
        review_service_server::ReviewServiceServer,
        run_service_server::RunServiceServer,
        session_service_server::SessionServiceServer,
        succession_service_server::SuccessionServiceServer,
        team_service_server::TeamServiceServer,
        ticket_service_server::TicketServiceServer,
        view_service_server::ViewServiceServer,
        work_service_server::WorkServiceServer
    )
    // Anyone can call this one, so it takes no more than a signing request needs.
    .add_service(
        v1::enrolment_service_server::EnrolmentServiceServer::new(edge.clone())
            .max_decoding_message_size(16 << 10),
    )
    .add_service(health)
    .add_service(InterceptedService::new(
        reflection().build_v1().map_err(Error::internal)?,
        needs_certificate,
    ))
    .add_service(InterceptedService::new(
        reflection().build_v1alpha().map_err(Error::internal)?,
        needs_certificate,
    ));

    let serving = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .add_routes(routes)
        .serve_with_incoming_shutdown(
            listener::accept(service.clone(), listener, names)?,
            service.stopping.cancelled(),
        );
    tokio::select! {
        served = serving => served.map_err(Error::internal),
        () = report_health(&service, reporter) => Ok(()),
        () = edge.limiter.forget_the_quiet() => Ok(()),
    }
}

fn needs_certificate(request: Request<()>) -> Result<Request<()>, Status> {
    rpc::credential(&request)?;
    Ok(request)
}

async fn report_health(service: &Service, reporter: HealthReporter) {
    let mut ready = service.vitals.ready.subscribe();
    loop {
        let status =
            if *ready.borrow_and_update() { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status("", status).await;
        ready.changed().await.ok();
    }
}
