//! Accepts TLS 1.3 connections. tonic's own TLS cannot change its certificate, and this one renews itself.

use std::{convert::Infallible, fmt, sync::Arc, time::SystemTime};

use futures::{Stream, StreamExt};
use harness_proto::{Error, Result, tls};
use parking_lot::Mutex;
use rustls::{
    RootCertStore, ServerConfig,
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tracing::warn;

use crate::{handshakes, service::Service};

pub fn accept(
    service: Arc<Service>,
    listener: TcpListener,
    names: Vec<String>,
) -> Result<impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>>> {
    let mut roots = RootCertStore::empty();
    roots.add(service.authority.der.clone()).map_err(Error::internal)?;
    // Enrolment comes without a certificate, so every other RPC checks for one itself.
    let clients =
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), tls::crypto()).allow_unauthenticated();
    let mut config = ServerConfig::builder_with_provider(tls::crypto())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(Error::internal)?
        .with_client_cert_verifier(clients.build().map_err(Error::internal)?)
        .with_cert_resolver(Arc::new(SelfRenewing { service, names, current: Mutex::new(None) }));
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.send_tls13_tickets = 0;

    Ok(handshakes::accept(listener, config).map(Ok))
}

struct SelfRenewing {
    service: Arc<Service>,
    names: Vec<String>,
    /// The certificate, and when half of its life is over.
    current: Mutex<Option<(Arc<CertifiedKey>, SystemTime)>>,
}

impl ResolvesServerCert for SelfRenewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if current.as_ref().is_none_or(|(_, renew_at)| *renew_at <= SystemTime::now()) {
            let lifetime = self.service.timing.certificate_lifetime;
            match self.service.authority.certify_server(&self.names, lifetime) {
                Ok(key) => *current = Some((key, SystemTime::now() + lifetime / 2)),
                Err(error) => warn!(%error, "cannot renew the server's certificate"),
            }
        }
        current.as_ref().map(|(key, _)| key.clone())
    }
}

impl fmt::Debug for SelfRenewing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SelfRenewing")
    }
}
