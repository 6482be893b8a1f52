//! Lends the current connection to the rest of the daemon.

use harness_proto::{
    Error, Result,
    identity::{NODE_GENERATION_HEADER, SESSION_HEADER, SessionClaim},
    ids::NodeGeneration,
    v1::link_service_client::LinkServiceClient,
};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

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
    lost: CancellationToken,
}

/// The connection is lent out until this is dropped.
pub struct Connected<'a>(&'a Uplink);

impl Uplink {
    pub fn connected(&self, channel: Channel, generation: NodeGeneration) -> Connected<'_> {
        self.current.send_replace(Some(Connection { channel, generation, lost: CancellationToken::new() }));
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
}

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.0.current.send_replace(None) {
            connection.lost.cancel();
        }
    }
}

pub type Stamped = InterceptedService<Channel, Stamp>;

impl Connection {
    /// For the daemon's own calls.
    pub fn client(&self) -> LinkServiceClient<Stamped> {
        LinkServiceClient::new(self.stamped(None))
    }

    /// The channel, with this daemon's generation and the session that it speaks for on every call.
    pub fn stamped(&self, session: Option<SessionClaim>) -> Stamped {
        InterceptedService::new(self.channel.clone(), Stamp { generation: self.generation, session })
    }

    /// Gives up on `call` when the stream's heartbeats show that the connection is dead.
    pub async fn within<T, E: Into<Error>>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T> {
        self.lost.run_until_cancelled(call).await.ok_or_else(disconnected)?.map_err(Into::into)
    }
}

#[derive(Clone)]
pub struct Stamp {
    generation: NodeGeneration,
    session: Option<SessionClaim>,
}

impl Interceptor for Stamp {
    /// Replaces whatever an agent put under these names.
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(NODE_GENERATION_HEADER, self.generation.0.into());
        if let Some(session) = self.session {
            request
                .metadata_mut()
                .insert(SESSION_HEADER, session.to_string().parse().map_err(Error::internal)?);
        }
        Ok(harness_proto::introduce(request))
    }
}

fn disconnected() -> Error {
    Error::unavailable("this machine's daemon is not connected to the control plane")
}
