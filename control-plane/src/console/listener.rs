//! Where a console listens. Plain HTTP is for loopback, or for a declared proxy; anything else needs a certificate.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use axum::serve::Listener;
use futures::{StreamExt, stream::BoxStream};
use harness_proto::{Code, Error, Result, text::web_address, tls};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tracing::warn;

use crate::handshakes;

pub struct ConsoleSettings {
    pub listen: String,
    /// Where browsers reach it, if that is not `listen`.
    pub url: Option<String>,
    /// PEM files: the chain, and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// A proxy in front of it ends TLS.
    pub behind_proxy: bool,
}

/// One that is ready to be served.
pub struct Console {
    pub url: String,
    pub(super) listener: TcpListener,
    pub(super) tls: Option<ServerConfig>,
}

impl Console {
    pub async fn bind(settings: ConsoleSettings) -> Result<Self> {
        let invalid = |cause: String, next_step: &str| Code::InvalidArgument.because(cause, next_step);
        let ConsoleSettings { listen, url, certificate, behind_proxy } = settings;
        let listener = TcpListener::bind(&listen).await.map_err(|error| {
            let cause = format!("the console cannot listen on {listen}: {error}");
            invalid(cause, "Choose another address with --console-listen.")
        })?;
        let bound = listener.local_addr().map_err(Error::internal)?;
        let is_protected = certificate.is_some() || behind_proxy;
        if !bound.ip().is_loopback() && !is_protected {
            return Err(invalid(
                format!("a console on {listen} would send logins over the network in plain HTTP"),
                "Give --console-certificate and --console-key, or --console-behind-proxy; or listen on loopback.",
            ));
        }

        let scheme = if is_protected { "https" } else { "http" };
        let own = (!behind_proxy && !bound.ip().is_unspecified()).then(|| format!("{scheme}://{bound}"));
        let url = url.or(own).as_deref().and_then(web_address);
        let url = url.filter(|url| url.scheme() == scheme && url.path() == "/" && url.query().is_none());
        let url = url.ok_or_else(|| {
            let cause = format!("the console needs an {scheme}:// address with no path");
            invalid(cause, "Say where browsers reach it, with --console-url.")
        })?;
        let tls = certificate.map(|(chain, key)| server_config(chain, key)).transpose()?;
        Ok(Self { url: url.origin().ascii_serialization(), listener, tls })
    }
}

fn server_config(chain: PathBuf, key: PathBuf) -> Result<ServerConfig> {
    let current = Mutex::new((changed_at(&chain), load(&chain, &key)?));
    let mut config = ServerConfig::builder_with_provider(tls::crypto())
        .with_safe_default_protocol_versions()
        .map_err(Error::internal)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(FromFiles { chain, key, current }));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

pub(super) fn secure(listener: TcpListener, config: ServerConfig) -> Secured {
    Secured(handshakes::accept(listener, config).boxed())
}

pub(super) struct Secured(BoxStream<'static, TlsStream<TcpStream>>);

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = Option<SocketAddr>;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        let Some(stream) = self.0.next().await else { return std::future::pending().await };
        let peer = stream.get_ref().0.peer_addr().ok();
        (stream, peer)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        Ok(None)
    }
}

/// A certificate that is renewed on disk is taken up without a restart.
#[derive(Debug)]
struct FromFiles {
    chain: PathBuf,
    key: PathBuf,
    current: Mutex<(Option<SystemTime>, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for FromFiles {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (mut current, changed) = (self.current.lock(), changed_at(&self.chain));
        if current.0 != changed {
            match load(&self.chain, &self.key) {
                Ok(renewed) => *current = (changed, renewed),
                Err(error) => warn!(%error, "the console keeps its old certificate"),
            }
        }
        Some(current.1.clone())
    }
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|it| it.modified()).ok()
}

fn load(chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let unusable = |path: &Path, error: &dyn std::fmt::Display| {
        Code::InvalidArgument.because(
            format!("cannot use {}: {error}", path.display()),
            "Give a certificate chain and its key, as PEM files.",
        )
    };
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(chain, &error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
    CertifiedKey::from_der(certificates, private, &tls::crypto())
        .map(Arc::new)
        .map_err(|error| unusable(chain, &error))
}
