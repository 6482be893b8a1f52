//! Lends the current connection to the rest of the daemon.

use std::time::Duration;

use backon::Retryable;
use harness_proto::{
    Error, Result, Rpc, backoff,
    identity::{NODE_GENERATION_HEADER, SESSION_HEADER, SessionClaim},
    ids::NodeGeneration,
};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tonic::{Request, body::Body, service::interceptor::InterceptedService, transport::Channel};
use tower::ServiceExt;

/// The longest wait between attempts: how late a Node can be in noticing that the control plane is back.
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Uplink {
    current: watch::Sender<Option<Connection>>,
    /// Held from reading the configuration until its offer is published, so that an older one cannot win.
    pub publishing: Mutex<()>,
}

#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    generation: NodeGeneration,
    /// The session that its calls speak for, unless they are the daemon's own.
    pub session: Option<SessionClaim>,
    lost: CancellationToken,
}

/// The connection is lent out until this is dropped.
pub struct Connected<'a>(&'a Uplink);

impl Uplink {
    pub fn connected(&self, channel: Channel, generation: NodeGeneration) -> Connected<'_> {
        let lost = CancellationToken::new();
        self.current.send_replace(Some(Connection { channel, generation, session: None, lost }));
        Connected(self)
    }

    pub fn current(&self) -> Result<Connection> {
        self.current.borrow().clone().ok_or_else(disconnected)
    }

    pub async fn wait(&self) -> Connection {
        let mut changes = self.current.subscribe();
        loop {
            if let Some(connection) = changes.borrow_and_update().clone() {
                return connection;
            }
            // The sender is `self`, so this cannot fail.
            changes.changed().await.ok();
        }
    }

    /// It waits for a connection.
    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.wait().await.call(request).await
    }

    /// Keeps trying until the control plane takes the call or refuses it.
    pub async fn call_until_answered<R: Rpc>(&self, request: R) -> Result<R::Response> {
        (|| self.call(request.clone())).retry(backoff(LONGEST_BACKOFF)).when(Error::retryable).await
    }
}

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.0.current.send_replace(None) {
            connection.lost.cancel();
        }
    }
}

impl Connection {
    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.unless_lost(harness_proto::call(&self.channel, self.identify(Request::new(request))?)).await
    }

    /// Passes an agent's call on as it is, but for its metadata.
    pub async fn forward(&self, request: http::Request<Body>) -> Result<http::Response<Body>> {
        let identify = |request| Ok(harness_proto::introduce(self.identify(request)?));
        let sent = InterceptedService::new(self.channel.clone(), identify).oneshot(request);
        let reply = self.unless_lost(async { sent.await.map_err(|error| Error::from_transport(&error)) });
        Ok(reply.await?.map(Body::new))
    }

    /// Adds this daemon's generation and the session, in place of whatever an agent put under those names.
    fn identify<T>(&self, mut request: Request<T>) -> Result<Request<T>> {
        let metadata = request.metadata_mut();
        metadata.insert(NODE_GENERATION_HEADER, self.generation.0.into());
        if let Some(session) = self.session {
            metadata.insert(SESSION_HEADER, session.to_string().parse().map_err(Error::internal)?);
        }
        Ok(request)
    }

    /// Gives up on `call` when the stream's heartbeats show that the connection is dead.
    async fn unless_lost<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.lost.run_until_cancelled(call).await.ok_or_else(disconnected)?
    }
}

fn disconnected() -> Error {
    Error::unavailable("this machine's daemon is not connected to the control plane")
}
