//! The socket on which the machine's owner talks to the daemon. A member runs as the same user, so it takes a secret too.

use std::{ffi::OsString, sync::Arc};

use harness_proto::{
    Code, Error, Result, file,
    identity::{random_secret, sha256},
    v1::{
        self,
        daemon_service_server::{DaemonService, DaemonServiceServer},
    },
    version,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, transport::Server};

use crate::{
    config::home::{self, NodeHome},
    exec,
    machine::Activity,
    session::Attachments,
    uplink::Uplink,
};

pub struct AdminSocket {
    pub home: NodeHome,
    pub uplink: Arc<Uplink>,
    pub attachments: Arc<Attachments>,
    pub activity: Activity,
}

pub async fn serve(admin: AdminSocket) -> Result<()> {
    let secret = hex::encode(random_secret()?);
    file::replace(&admin.home.control_secret(), &secret)?;
    let admit = move |request: Request<()>| match request.metadata().get(home::SECRET_HEADER) {
        Some(given) if sha256(given.as_bytes()) == sha256(secret.as_bytes()) => Ok(request),
        _ => Err(Status::from(Code::NotAuthorized.because(
            "this socket is for the machine's owner, and the call lacks the daemon's secret",
            "Use the `harness` command, as the daemon's user.",
        ))),
    };
    let incoming = home::listen(&admin.home.control_socket()?)?;
    let service = DaemonServiceServer::with_interceptor(admin, admit);
    Server::builder().serve_with_incoming(service, incoming).await.map_err(Error::internal)
}

#[tonic::async_trait]
impl DaemonService for AdminSocket {
    type AttachStream = ReceiverStream<Result<v1::AttachResponse, Status>>;

    async fn attach(
        &self,
        request: Request<v1::AttachRequest>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (keyboard, replies) = mpsc::channel(1);
        self.attachments.ask(request.get_ref().session_id.parse()?, keyboard)?;
        Ok(Response::new(ReceiverStream::new(replies)))
    }

    async fn refresh(&self, _: Request<v1::RefreshRequest>) -> Result<Response<v1::RefreshResponse>, Status> {
        let _in_order = self.uplink.publishing.lock().await;
        let offer = Some(exec::offer(&self.home)?);
        let request = v1::PublishOfferRequest { offer: offer.clone() };
        let published = match async { self.uplink.current()?.call(request).await }.await {
            Ok(_) => true,
            Err(error) if error.retryable() => false,
            Err(error) => return Err(error.into()),
        };
        let text = |text: OsString| text.into_string().ok();
        let environment =
            std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
        let (version, busy) = (version::OWN.to_owned(), self.activity.is_busy());
        Ok(Response::new(v1::RefreshResponse { offer, published, version, environment, busy }))
    }
}
