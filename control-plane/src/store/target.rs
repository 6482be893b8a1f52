//! Reads a database URL: which hosts to try, and how to be sure of them.

mod chain;

use std::{error::Error as _, fmt::Display, net::IpAddr, time::Duration};

use harness_proto::{Code, Error, Result, tls};
use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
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
    // tokio-postgres knows neither the files nor the modes that verify.
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut root, mut certificate, mut key, mut rest) = (None, None, None, None, Vec::new());
    let decoded = |path: &str| Some(percent_decode_str(path).decode_utf8_lossy().into_owned());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", path)) => root = decoded(path),
            Some(("sslcert", path)) => certificate = decoded(path),
            Some(("sslkey", path)) => key = decoded(path),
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
            SslMode::Prefer => root.is_some() || certificate.is_some() || !is_local(&config),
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

    let own_root = root.as_deref().filter(|root| *root != "system");
    let authorities = match own_root {
        _ if !is_encrypted => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => certificates("sslrootcert", path)?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.clone());
    let builder = ClientConfig::builder_with_provider(tls::crypto()).with_safe_default_protocol_versions();
    let verifying = match (builder.map_err(Error::internal)?, mode) {
        // Anybody can get a certificate from a public authority, so with those the name is always checked.
        (builder, Some("verify-ca")) if own_root.is_some() => {
            builder.dangerous().with_custom_certificate_verifier(chain::verifier(roots, authorities))
        }
        (builder, _) => builder.with_root_certificates(roots),
    };
    let tls = match certificate.filter(|_| is_encrypted) {
        None => verifying.with_no_client_auth(),
        Some(path) => {
            let key = key.as_ref().unwrap_or(&path);
            let secret = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| invalid(format!("cannot read its sslkey, {key}: {error}")))?;
            verifying.with_client_auth_cert(certificates("sslcert", &path)?, secret).map_err(invalid)?
        }
    };
    Ok((config, MakeRustlsConnect::new(tls)))
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    read.map_err(|error| invalid(format!("cannot read its {parameter}, {path}: {error}")))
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
