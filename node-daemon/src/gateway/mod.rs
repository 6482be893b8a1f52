//! The agents' socket. It turns a capability into a session, and forwards the call over the Node's connection.
//!
//! It forwards bytes, and so knows nothing of most RPCs. The control plane decides what a session may do.

mod token;
mod worktree_calls;

use std::{convert::Infallible, sync::Arc};

use harness_proto::{Error, Result, identity::CAPABILITY_HEADER, trace};
use http::{Request, Response};
use tonic::{Status, body::Body, transport::Server};
use tracing::{Instrument, info_span};

pub use self::token::{Grant, Granted, SessionToken, SessionTokens};
use self::worktree_calls::Caller;
use crate::{
    config::home::{self, NodeHome},
    uplink::Uplink,
};

pub struct Gateway {
    pub tokens: SessionTokens,
    pub uplink: Arc<Uplink>,
}

pub async fn serve(home: &NodeHome, gateway: Arc<Gateway>) -> Result<()> {
    let incoming = home::listen(&home.gateway_socket()?)?;
    let service = tower::service_fn(move |request| {
        let answer = forward(gateway.clone(), request);
        async { Ok::<_, Infallible>(answer.await.unwrap_or_else(|error| Status::from(error).into_http())) }
    });
    Server::builder().serve_with_incoming(service, incoming).await.map_err(Error::internal)
}

async fn forward(gateway: Arc<Gateway>, mut request: Request<Body>) -> Result<Response<Body>> {
    let capability = request.headers_mut().remove(CAPABILITY_HEADER);
    let grant = gateway.tokens.look_up(capability.as_ref().map_or(&[], |value| value.as_bytes()))?;
    grant.log.touch();
    let mut connection = gateway.uplink.current()?;
    connection.session = Some(grant.claim);
    let caller = Caller { grant, connection: connection.clone() };
    let parent = request.headers().get(trace::HEADER).and_then(|value| value.to_str().ok());
    let span =
        trace::under(parent, info_span!("gateway", otel.kind = "server", rpc.method = request.uri().path()));
    match caller.intercept(request).instrument(span).await {
        Ok(response) => Ok(response),
        Err(request) => connection.forward(*request).await,
    }
}
