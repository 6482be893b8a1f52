//! The Execution Space's certificate authority.

use std::{sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Result,
    identity::{CLOCK_SLACK, Principal, SERVER_NAME, sha256},
    tls,
};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKey, PublicKeyData, SanType,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use time::OffsetDateTime;

use super::Secret;

const CA_LIFETIME: Duration = Duration::from_hours(24 * 365 * 30);

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pem: String,
    pub der: CertificateDer<'static>,
}

/// A public key whose holder has proved that they hold it. Whatever else the request asked for is dropped.
pub struct SigningRequest(PublicKey);

impl SigningRequest {
    pub fn parse(pem: &str) -> Result<Self> {
        let request = CertificateSigningRequestParams::from_pem(pem).map_err(|error| {
            Code::InvalidArgument.because(
                format!("the signing request is not valid: {error}"),
                "Send a signed PKCS #10 request as PEM.",
            )
        })?;
        Ok(Self(request.public_key))
    }

    pub fn key_hash(&self) -> [u8; 32] {
        sha256(self.0.der_bytes())
    }
}

impl Authority {
    /// A new CA: its certificate as PEM, and its key, sealed.
    pub fn generate(space: &str, secret: &Secret) -> Result<(String, Vec<u8>)> {
        let key = tls::new_key()?;
        let mut params = params(&format!("Harness CA for {space}"), CA_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = params.self_signed(&key).map_err(Error::internal)?;
        Ok((certificate.pem(), secret.seal(key.serialize_der())?))
    }

    pub fn open(pem: String, sealed_key: &[u8], secret: &Secret) -> Result<Self> {
        let key = KeyPair::try_from(secret.unseal(sealed_key)?).map_err(Error::internal)?;
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).map_err(Error::internal)?;
        Ok(Self { issuer: Issuer::from_ca_cert_der(&der, key).map_err(Error::internal)?, pem, der })
    }

    pub fn fingerprint(&self) -> [u8; 32] {
        sha256(&self.der)
    }

    /// A client certificate, as PEM.
    pub fn certify(
        &self,
        request: &SigningRequest,
        principal: Principal,
        lifetime: Duration,
    ) -> Result<String> {
        let mut params = params("Harness client", lifetime);
        params.subject_alt_names =
            vec![SanType::URI(principal.to_string().try_into().map_err(Error::internal)?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&request.0, &self.issuer).map_err(Error::internal)?.pem())
    }

    /// A new key and certificate for this replica. The chain includes the CA, for clients that have only its fingerprint.
    pub fn certify_server(&self, names: &[String], lifetime: Duration) -> Result<Arc<CertifiedKey>> {
        let key = tls::new_key()?;
        let mut params = params("Harness control plane", lifetime);
        params.subject_alt_names = CertificateParams::new([&[SERVER_NAME.to_owned()], names].concat())
            .map_err(Error::internal)?
            .subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&key, &self.issuer).map_err(Error::internal)?;
        let (chain, key) = (vec![certificate.der().clone(), self.der.clone()], key.serialize_der());
        CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.into()), &tls::crypto())
            .map(Arc::new)
            .map_err(Error::internal)
    }
}

fn params(common_name: &str, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SLACK;
    params.not_after = OffsetDateTime::now_utc() + lifetime;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}
