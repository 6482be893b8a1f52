//! Reads a database URL: which hosts to try, and how to be sure of them.

use std::{error::Error as _, fmt::Display, net::IpAddr, time::Duration};

use harness_proto::{Code, Error, Result, tls};
use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For each host in turn, so that a dead one leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a primary that has vanished without a word holds on to a connection.
const SILENCE: Duration = Duration::from_secs(10);

/// TLS is always verified. It is used for every host beyond this machine, unless the URL says `sslmode=disable`.
pub fn parse(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    // tokio-postgres knows neither `sslrootcert` nor the modes that verify.
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut root, mut rest) = (None, None, Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", path)) => root = Some(percent_decode_str(path).decode_utf8_lossy()),
            _ => rest.push(parameter),
        }
    }
    let url = if rest.is_empty() { start.to_owned() } else { format!("{start}?{}", rest.join("&")) };
    let mut config: Config =
        url.parse().map_err(|error: tokio_postgres::Error| invalid(error.source().unwrap_or(&error)))?;
    let is_encrypted = match mode {
        Some("require" | "verify-ca" | "verify-full") => true,
        Some("disable") => false,
        None | Some("allow" | "prefer") => match config.get_ssl_mode() {
            SslMode::Prefer => root.is_some() || !is_local(&config),
            mode => mode == SslMode::Require,
        },
        Some(other) => return Err(invalid(format!("there is no sslmode {other:?}"))),
    };
    config
        .ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable })
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .application_name("harness")
        .keepalives_idle(SILENCE)
        .keepalives_interval(SILENCE / 3)
        .tcp_user_timeout(SILENCE);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match root.as_deref() {
        _ if !is_encrypted => Vec::new(),
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| invalid(format!("cannot read its sslrootcert, {path}: {error}")))?,
    });
    let verifying = ClientConfig::builder_with_provider(tls::crypto())
        .with_safe_default_protocol_versions()
        .map_err(Error::internal)?
        .with_root_certificates(roots);
    Ok((config, MakeRustlsConnect::new(verifying.with_no_client_auth())))
}

fn is_local(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        })
}

fn invalid(cause: impl Display) -> Error {
    Code::InvalidArgument.because(
        format!("the database URL is not valid: {cause}"),
        "Give one like postgres://USER:PASSWORD@HOST/DATABASE.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_beyond_this_machine_unless_it_is_declined() {
        for (url, mode) in [
            ("postgres://a@db.example/x", SslMode::Require),
            ("postgres://a@localhost,db.example/x?sslmode=prefer", SslMode::Require),
            ("postgres://a@localhost/x?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://a@127.0.0.1/x?sslmode=verify-full&port=1", SslMode::Require),
            ("host=db.example", SslMode::Require),
            ("host=db.example sslmode=disable", SslMode::Disable),
            ("postgres://a@db.example/x?sslmode=disable", SslMode::Disable),
            ("postgres://a@localhost,[::1]/x", SslMode::Disable),
            ("postgres:///x?host=/run/postgresql", SslMode::Disable),
        ] {
            assert_eq!(parse(url).unwrap().0.get_ssl_mode(), mode, "{url}");
        }
        assert!(parse("postgres://db.example/x?sslmode=requir").is_err());
    }
}
