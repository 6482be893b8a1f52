//! What every gRPC call passes through on its way to a handler.

use std::{
    str::FromStr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router, extract,
    routing::{MethodRouter, post},
};
use futures::{StreamExt, future::ready};
use harness_proto::{
    Code, Encoded, Error, Result, Rpc,
    identity::{BY_AGENT_HEADER, NODE_GENERATION_HEADER, SESSION_HEADER},
    limits::MESSAGE_BYTES,
    trace, v1, version,
};
use prost::{Message, bytes::Bytes};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;
use tracing::{Instrument, debug, error, field, info_span};

use super::rates::Limiter;
use crate::{
    health,
    identity::Credential,
    service::{
        Service,
        access::enrolment,
        routes::{ROUTES, decode},
    },
};

/// Only a database that has stopped answering takes this long.
const CALL_DEADLINE: Duration = Duration::from_secs(60);
const ENROLMENT_BYTES: usize = 16 << 10;

pub struct Edge {
    pub service: Arc<Service>,
    pub limiter: Limiter,
}

pub fn credential<T>(request: &Request<T>) -> Result<Credential> {
    fn header<T, V: FromStr<Err = Error>>(request: &Request<T>, name: &str) -> Result<Option<V>> {
        request.metadata().get(name).map(|value| value.to_str().unwrap_or_default().parse()).transpose()
    }
    let chain = request.peer_certs().unwrap_or_default();
    let certificate = chain.first().ok_or_else(|| {
        Code::NotAuthorized
            .because("this call needs a client certificate", "Get one with `harness login TOKEN`.")
    })?;
    let (generation, session) = (header(request, NODE_GENERATION_HEADER)?, header(request, SESSION_HEADER)?);
    let by_agent = request.metadata().contains_key(BY_AGENT_HEADER);
    Ok(Credential { by_agent, ..Credential::read(certificate, generation, session)? })
}

/// Gives every call its version check, its span, its deadline, its measurement and its line in the log.
async fn answer<T, R, F: Future<Output = Result<R>>>(
    rpc: &'static str,
    request: Request<T>,
    call: impl FnOnce(Request<T>) -> F,
) -> Result<Response<R>, Status> {
    let header = |name: &str| request.metadata().get(name).and_then(|value| value.to_str().ok());
    header(version::HEADER).map_or(Ok(()), version::admit)?;
    let span = trace::under(
        header(trace::HEADER),
        info_span!("rpc", otel.name = rpc, otel.kind = "server", rpc.method = rpc, error.code = field::Empty),
    );
    let began = Instant::now();
    let outcome = tokio::time::timeout(CALL_DEADLINE, call(request).instrument(span.clone())).await;
    let outcome = outcome.unwrap_or_else(|_| Err(Error::unavailable("the control plane ran out of time")));
    health::count_call(rpc, outcome.as_ref().err().map(|refusal| refusal.code), began.elapsed());
    outcome.map(Response::new).map_err(|refusal| {
        span.record("error.code", field::display(refusal.code));
        match refusal.code {
            Code::Internal => error!(parent: &span, cause = refusal.message, "a call failed"),
            _ => debug!(parent: &span, "a call was refused"),
        }
        refusal.into()
    })
}

impl Edge {
    /// Those that need a certificate.
    pub fn calls(self: &Arc<Self>) -> Router {
        ROUTES.iter().fold(Router::new(), |router, (path, route)| {
            let handle = self.unary(route.name, MESSAGE_BYTES, move |edge, request| async move {
                let credential = edge.limiter.call(credential(&request)?)?;
                (route.handle)(edge.service.clone(), credential, request.into_inner()).await
            });
            router.route(path, handle)
        })
    }

    /// Anyone can call these, so they take no more than a signing request needs.
    pub fn enrolment(self: &Arc<Self>) -> Router {
        let enrol = self.unary("enrol", ENROLMENT_BYTES, |edge, request| async move {
            edge.limiter.enrolment(request.remote_addr().map(|peer| peer.ip()))?;
            Ok(enrolment::enrol(&edge.service, decode(request.into_inner())?).await?.encode_to_vec().into())
        });
        let renew = self.unary("renew_certificate", ENROLMENT_BYTES, |edge, request| async move {
            edge.limiter.renewal(request.remote_addr().map(|peer| peer.ip()))?;
            let renewed = enrolment::renew_certificate(&edge.service, decode(request.into_inner())?).await?;
            Ok(renewed.encode_to_vec().into())
        });
        Router::new().route(v1::EnrolRequest::PATH, enrol).route(v1::RenewCertificateRequest::PATH, renew)
    }

    /// A Node's stream.
    pub fn link(&self) -> Router {
        let service = self.service.clone();
        let link = tower::service_fn(move |request: Request<Streaming<v1::LinkRequest>>| {
            let service = service.clone();
            async move {
                let credential = credential(&request)?;
                // A frame that this version does not know is skipped; a broken stream has ended.
                let request = request.map(|inbound| {
                    let whole = inbound.take_while(|item| ready(item.is_ok()));
                    whole.filter_map(|item| ready(item.ok().and_then(|request| request.frame)))
                });
                let frames =
                    answer("link", request, |request| service.link(credential, request.into_inner())).await?;
                let down = |frame: Result<_>| Ok::<_, Status>(v1::LinkResponse { frame: Some(frame?) });
                Ok(frames.map(|frames| ReceiverStream::new(frames).map(down)))
            }
        });
        let serve = move |request: extract::Request| async move {
            let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MESSAGE_BYTES);
            grpc.streaming(link, request).await
        };
        Router::new().route("/harness.v1.LinkService/Link", post(serve))
    }

    fn unary<F: Future<Output = Result<Bytes>> + Send + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        most_bytes: usize,
        handle: impl Fn(Arc<Self>, Request<Bytes>) -> F + Copy + Send + Sync + 'static,
    ) -> MethodRouter {
        let edge = self.clone();
        let call = tower::service_fn(move |request: Request<Bytes>| {
            let edge = edge.clone();
            answer(name, request, move |request| handle(edge, request))
        });
        post(move |request: extract::Request| async move {
            Grpc::new(Encoded).max_decoding_message_size(most_bytes).unary(call, request).await
        })
    }
}
