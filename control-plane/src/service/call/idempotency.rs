//! Idempotency: a repeated command gets the reply of its first attempt.

use harness_proto::{Code, Error, Result, identity::sha256, limits};
use prost::{Message, Name};
use uuid::Uuid;

use crate::{
    identity::Credential,
    store::{
        self, Tx,
        receipt::{Key, Receipt},
    },
};

/// One try at a command. Without a key, every try is a first.
#[derive(Clone, Default)]
pub struct Attempt {
    key: String,
    payload_hash: [u8; 32],
}

/// An attempt, and the receipts that its caller already has for its key.
pub struct Recalled {
    key: Option<Key>,
    payload_hash: [u8; 32],
    receipts: Vec<Receipt>,
}

impl Attempt {
    /// `payload` is the request without its scope, so that two ways of naming the same thing are the same payload.
    pub fn new<M: Message + Name>(key: &str, payload: &M) -> Result<Self> {
        let key = limits::sized("the idempotency key", key.to_owned(), limits::IDEMPOTENCY_KEY_BYTES)?;
        Ok(Self { key, payload_hash: sha256(&[M::NAME.as_bytes(), &[0], &payload.encode_to_vec()].concat()) })
    }

    /// For an object that is no Team's, to which the key is scoped all the same.
    pub fn about<M: Message + Name>(key: &str, object: &str, payload: &M) -> Result<Self> {
        let attempt = Self::new(key, payload)?;
        let key = if key.is_empty() { attempt.key } else { format!("{key} {:.36}", object.to_lowercase()) };
        Ok(Self { key, ..attempt })
    }

    /// Makes `more` part of the payload.
    pub fn including(self, more: &[u8]) -> Self {
        Self { payload_hash: sha256(&[&self.payload_hash, more].concat()), ..self }
    }

    /// `team` is nil for a command outside any Team.
    pub async fn recall(&self, tx: &Tx, team: Uuid, credential: &Credential) -> Result<Recalled> {
        let key = (!self.key.is_empty()).then(|| Key {
            team,
            caller: credential.caller_id(),
            text: self.key.clone(),
        });
        let receipts = match &key {
            Some(key) => store::receipt::find(tx, key.clone()).await?,
            None => Vec::new(),
        };
        Ok(Recalled { key, payload_hash: self.payload_hash, receipts })
    }
}

impl Recalled {
    /// The first reply, if this is a repeat. `object` is `None` when the caller meant its current Work and has
    /// none, which may be because the first attempt finished it.
    pub fn replay<R: Message + Default>(&self, object: Option<Uuid>) -> Result<Option<R>> {
        let same_payload = |receipt: &Receipt| receipt.payload_hash == self.payload_hash;
        let first = self
            .receipts
            .iter()
            .find(|receipt| object.map_or(same_payload(receipt), |id| receipt.object == id));
        match first {
            None => Ok(None),
            Some(first) if same_payload(first) => R::decode(&*first.reply).map(Some).map_err(Error::internal),
            Some(_) => Err(Code::IdempotencyKeyReused.because(
                "you have already used this idempotency key here, for a different request",
                "Use a new key for a new request, or leave the key out.",
            )),
        }
    }

    pub fn receipt(self, object: Uuid, reply: &impl Message) -> Option<(Key, Receipt)> {
        let receipt =
            Receipt { object, payload_hash: self.payload_hash.to_vec(), reply: reply.encode_to_vec() };
        Some((self.key?, receipt))
    }
}
