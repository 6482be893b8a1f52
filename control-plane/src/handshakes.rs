//! Turns a listener's connections into TLS streams, so that no slow handshake holds up another.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::ready};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::TcpListenerStream;
use tracing::{info, warn};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 512;

pub fn accept(listener: TcpListener, config: ServerConfig) -> impl Stream<Item = TlsStream<TcpStream>> {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let handshakes =
        TcpListenerStream::new(listener).map(move |accepted| handshake(acceptor.clone(), accepted));
    handshakes.buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(ready)
}

async fn handshake(
    acceptor: TlsAcceptor,
    accepted: std::io::Result<TcpStream>,
) -> Option<TlsStream<TcpStream>> {
    let tcp = match accepted {
        Ok(tcp) => tcp,
        Err(error) => {
            warn!(%error, "cannot accept a connection");
            sleep(Duration::from_secs(1)).await;
            return None;
        }
    };
    tcp.set_nodelay(true).ok()?;
    let peer = tcp.peer_addr().ok()?;
    let outcome = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(tcp)).await.ok()?;
    outcome.inspect_err(|error| info!(%peer, %error, "a TLS handshake failed")).ok()
}
