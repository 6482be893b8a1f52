//! Connects to a control plane over TLS 1.3, trusting one CA that is known by its fingerprint.

use std::{io, path::Path, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::{
    net::{TcpStream, UnixStream},
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::transport::{Channel, Endpoint};

use crate::{
    Code, Error, Result,
    identity::{SERVER_NAME, sha256},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How soon a call on a dead connection fails. Shorter would drop calls to a busy server.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// Every command shakes hands, which on rcgen's default curve, P-384, costs both ends several times as much.
pub fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(Error::internal)
}

pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// A channel that connects on first use, and again whenever it has to.
/// `identity` is a PEM key and certificate; only enrolment works without one.
pub fn channel(address: &str, ca_fingerprint: [u8; 32], identity: Option<&str>) -> Result<Channel> {
    let crypto = crypto();
    let builder = ClientConfig::builder_with_provider(crypto.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(Error::internal)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedCa { fingerprint: ca_fingerprint, crypto }));
    let mut config = match identity.map(str::as_bytes) {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let certificate = CertificateDer::from_pem_slice(pem).map_err(unusable_identity)?;
            let key = PrivateKeyDer::from_pem_slice(pem).map_err(unusable_identity)?;
            builder.with_client_auth_cert(vec![certificate], key).map_err(unusable_identity)?
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];

    let (connector, address) = (TlsConnector::from(Arc::new(config)), address.to_owned());
    Ok(endpoint().connect_with_connector_lazy(tower::service_fn(move |_| {
        let (connector, address) = (connector.clone(), address.clone());
        async move { dial(&connector, &address).await.map(TokioIo::new) }
    })))
}

/// A channel to a daemon on this machine, whose socket's permissions stand in for TLS.
pub fn local_channel(socket: &Path) -> Channel {
    let socket = socket.to_owned();
    endpoint().connect_with_connector_lazy(tower::service_fn(move |_| {
        let socket = socket.clone();
        async move {
            UnixStream::connect(&socket).await.map(TokioIo::new).map_err(|error| {
                Code::Unavailable.because(
                    format!("cannot reach this machine's daemon at {}: {error}", socket.display()),
                    "Start it with `harness up` or `harness node run`.",
                )
            })
        }
    }))
}

/// Accepts `host:port`.
pub fn check_address(address: &str) -> Result<()> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(())
        }
        _ => Err(Code::InvalidArgument.because(
            format!("{address:?} is not an address"),
            "Give HOST:PORT, as in harness.example:7420.",
        )),
    }
}

/// Accepts a DNS name or an IP address.
pub fn check_server_name(name: &str) -> Result<String> {
    ServerName::try_from(name).map(|_| name.to_owned()).map_err(|_| {
        Code::InvalidArgument
            .because("it is neither a DNS name nor an IP address", "Give one, without a port.")
    })
}

fn endpoint() -> Endpoint {
    // The connector decides where to go; this only supplies the `:authority`.
    Endpoint::from_static("http://harness").http2_keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE)
}

async fn dial(connector: &TlsConnector, address: &str) -> Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(SERVER_NAME).map_err(Error::internal)?;
    let handshake = async {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        connector.connect(name, tcp).await
    };
    timeout(CONNECT_TIMEOUT, handshake).await.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(
        |error| match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            Some(rustls::Error::InvalidCertificate(why)) => Code::NotAuthorized.because(
                format!(
                    "the server at {address} is not the control plane that issued this credential ({why})"
                ),
                "Check the address and this machine's clock, or get a new invitation.",
            ),
            _ => Error::unavailable(format!("cannot reach the control plane at {address}: {error}")),
        },
    )
}

fn unusable_identity(error: impl std::error::Error) -> Error {
    Code::NotAuthorized
        .because(format!("the stored key or certificate is damaged: {error}"), "Get a new invitation.")
}

/// Finds the CA among the certificates that the server sent, then verifies as usual with it as the only root.
#[derive(Debug)]
struct PinnedCa {
    fingerprint: [u8; 32],
    crypto: Arc<CryptoProvider>,
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let ca = intermediates.iter().find(|certificate| sha256(certificate) == self.fingerprint);
        let mut roots = RootCertStore::empty();
        roots.add(ca.ok_or(CertificateError::UnknownIssuer)?.clone())?;
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), self.crypto.clone())
            .build()
            .map_err(|error| rustls::Error::General(error.to_string()))?
            .verify_server_cert(end_entity, &[], server_name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.crypto.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}
