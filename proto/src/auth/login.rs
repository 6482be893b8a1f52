//! A person's, Node's or member's credential: getting one, keeping it fresh, and connecting with it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use backon::Retryable;
use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tonic::transport::Channel;
use uuid::Uuid;
use x509_parser::time::ASN1Time;

use crate::{
    Error, Result, backoff, file,
    identity::{CLOCK_SLACK, sha256},
    invitation::Invitation,
    tls,
    v1::{
        EnrolRequest, EnrolResponse, RenewCertificateRequest,
        enrolment_service_client::EnrolmentServiceClient,
    },
};

const VERSION: u32 = 1;
/// Written last: a folder without it holds no login.
const PROFILE: &str = "login.toml";
/// The private key and the certificate, in one file so that they change together.
const IDENTITY: &str = "identity.pem";
const CA: &str = "ca.pem";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    version: u32,
    /// The control plane, as `host:port`.
    pub address: String,
    pub space: String,
    /// The id of the person, Node or membership.
    pub id: Uuid,
    pub name: String,
    /// A member's Team.
    pub team: Option<String>,
}

#[derive(Clone)]
pub struct Login {
    pub profile: Profile,
    /// `None` for one that is kept only in memory.
    folder: Option<PathBuf>,
    identity: String,
    ca_fingerprint: [u8; 32],
}

impl Login {
    pub fn load(folder: &Path) -> Result<Option<Self>> {
        let Some(profile) = file::read_toml(&folder.join(PROFILE), VERSION)? else { return Ok(None) };
        let read = |name: &str| fs::read_to_string(folder.join(name)).map_err(file::at(&folder.join(name)));
        let ca_fingerprint = sha256(&certificate_in(&read(CA)?)?);
        Ok(Some(Self { profile, folder: Some(folder.to_owned()), identity: read(IDENTITY)?, ca_fingerprint }))
    }

    /// [`Self::obtain`], with the result stored in `folder`.
    pub async fn enrol(
        folder: &Path,
        invitation: &Invitation,
        naming: EnrolRequest,
        patience: Duration,
    ) -> Result<Self> {
        file::private_folder(folder)?;
        let (login, reply) = Self::obtain(invitation, naming, patience).await?;
        login.store(folder, &reply)
    }

    /// `reply` is the one that it was obtained with.
    pub fn store(self, folder: &Path, reply: &EnrolResponse) -> Result<Self> {
        file::private_folder(folder)?;
        file::replace(&folder.join(CA), &reply.ca_certificate)?;
        file::replace(&folder.join(IDENTITY), &self.identity)?;
        file::write_toml(&folder.join(PROFILE), &self.profile)?;
        Ok(Self { folder: Some(folder.to_owned()), ..self })
    }

    /// Makes a key, and has the invitation register it. `naming` names a Node, or a ticket's Team.
    /// It keeps trying for `patience`, with the same key, so that a lost reply does not waste the invitation.
    pub async fn obtain(
        invitation: &Invitation,
        naming: EnrolRequest,
        patience: Duration,
    ) -> Result<(Self, EnrolResponse)> {
        let key = tls::new_key()?;
        let request = EnrolRequest {
            secret: invitation.secret.to_vec(),
            signing_request: signing_request(&key)?,
            ..naming
        };
        let channel = tls::channel(&invitation.address, invitation.ca_fingerprint, None)?;
        let deadline = Instant::now() + patience;
        let enrol =
            || async { Ok(EnrolmentServiceClient::new(channel.clone()).enrol(request.clone()).await?) };
        let reply = enrol
            .retry(backoff(Duration::from_secs(1)))
            .when(|error: &Error| error.retryable() && Instant::now() < deadline)
            .await?
            .into_inner();

        let profile = Profile {
            version: VERSION,
            address: invitation.address.clone(),
            space: reply.space.clone(),
            id: reply.id.parse().map_err(Error::internal)?,
            name: reply.name.clone(),
            team: reply.team.clone(),
        };
        let identity = key.serialize_pem() + &reply.certificate;
        Ok((Self { profile, folder: None, identity, ca_fingerprint: invitation.ca_fingerprint }, reply))
    }

    pub fn set_address(&mut self, address: &str) -> Result<()> {
        address.clone_into(&mut self.profile.address);
        self.folder.iter().try_for_each(|folder| file::write_toml(&folder.join(PROFILE), &self.profile))
    }

    pub fn shares_space_with(&self, other: &Self) -> bool {
        self.trusts(other.ca_fingerprint)
    }

    pub fn trusts(&self, ca_fingerprint: [u8; 32]) -> bool {
        self.ca_fingerprint == ca_fingerprint
    }

    /// A new connection, after renewing the certificate if half of its life is over.
    pub async fn connect(&mut self) -> Result<Channel> {
        if self.until_renewal()?.is_zero() {
            self.renew().await?;
        }
        tls::channel(&self.profile.address, self.ca_fingerprint, Some(&self.identity))
    }

    /// When its certificate begins and ends, in seconds since the epoch.
    pub fn validity(&self) -> Result<(i64, i64)> {
        let der = certificate_in(&self.identity)?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).map_err(Error::internal)?;
        Ok((certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp()))
    }

    /// How long until half of its certificate's life is over.
    pub fn until_renewal(&self) -> Result<Duration> {
        let (begins, ends) = self.validity()?;
        let due = (begins + CLOCK_SLACK.as_secs().cast_signed()).midpoint(ends);
        Ok(Duration::from_secs((due - ASN1Time::now().timestamp()).try_into().unwrap_or(0)))
    }

    pub async fn renew(&mut self) -> Result<()> {
        let key = KeyPair::from_pem(&self.identity).map_err(Error::internal)?;
        let request = RenewCertificateRequest { signing_request: signing_request(&key)? };
        let anonymous = tls::channel(&self.profile.address, self.ca_fingerprint, None)?;
        let reply = EnrolmentServiceClient::new(anonymous).renew_certificate(request).await?.into_inner();
        let identity = key.serialize_pem() + &reply.certificate;
        // Building a channel proves that the certificate parses and fits the key, before the old one goes.
        tls::channel(&self.profile.address, self.ca_fingerprint, Some(&identity))?;
        self.folder.iter().try_for_each(|folder| file::replace(&folder.join(IDENTITY), &identity))?;
        self.identity = identity;
        Ok(())
    }
}

fn signing_request(key: &KeyPair) -> Result<String> {
    let request = CertificateParams::default().serialize_request(key).map_err(Error::internal)?;
    request.pem().map_err(Error::internal)
}

fn certificate_in(pem: &str) -> Result<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(pem.as_bytes())
        .map_err(|error| Error::internal(format!("a stored certificate is damaged: {error}")))
}
