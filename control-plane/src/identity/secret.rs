//! The secret that every replica is given. It seals the CA's key and derives the secrets of invitations and tickets.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    hmac,
};
use harness_proto::{
    Code, Error, Result,
    identity::sha256,
    ids::{InvitationId, TicketId},
};

const LEAST_CHARS: usize = 32;
/// The first byte of sealed data.
const SEAL_VERSION: u8 = 1;

#[derive(Clone)]
pub struct Secret(hmac::Key);

impl Secret {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < LEAST_CHARS {
            return Err(Code::InvalidArgument.because(
                format!("the control plane's secret is shorter than {LEAST_CHARS} characters"),
                "Use a random one, such as the output of `openssl rand -hex 32`.",
            ));
        }
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes())))
    }

    /// Derived, not stored, so that a repeated call can return the same token while the database holds only a hash.
    pub(crate) fn for_invitation(&self, id: InvitationId) -> [u8; 32] {
        self.derive(&format!("invitation {id}"))
    }

    pub(crate) fn for_ticket(&self, id: TicketId) -> [u8; 32] {
        self.derive(&format!("ticket {id}"))
    }

    pub(super) fn seal(&self, mut plain: Vec<u8>) -> Result<Vec<u8>> {
        let key = self.sealing_key()?;
        let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut plain).map_err(Error::internal)?;
        Ok([&[SEAL_VERSION][..], nonce.as_ref(), &plain].concat())
    }

    pub(super) fn unseal(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        let key = self.sealing_key()?;
        let open = || -> Option<Vec<u8>> {
            let (nonce, body) = sealed.strip_prefix(&[SEAL_VERSION])?.split_first_chunk::<NONCE_LEN>()?;
            Some(key.open_in_place(Nonce::from(nonce), Aad::empty(), &mut body.to_vec()).ok()?.to_vec())
        };
        open().ok_or_else(|| {
            Code::NotAuthorized.because(
                "this secret does not open the CA's key in this database",
                "Give the secret that `harness server init` used, with --secret-file or HARNESS_SECRET.",
            )
        })
    }

    fn sealing_key(&self) -> Result<RandomizedNonceKey> {
        RandomizedNonceKey::new(&AES_256_GCM, &self.derive("CA key")).map_err(Error::internal)
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        sha256(hmac::sign(&self.0, purpose.as_bytes()).as_ref())
    }
}
