//! Idempotency: a repeated command gets the reply of its first attempt.

use harness_proto::{Code, Error, Result, Rpc, identity::sha256, limits};
use prost::Message;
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
pub struct IdempotencyKey {
    key: String,
    payload_hash: [u8; 32],
}

/// An attempt, and the receipts that its caller already has for its key.
pub struct Receipts {
    key: Option<Key>,
    payload_hash: [u8; 32],
    receipts: Vec<Receipt>,
}

impl IdempotencyKey {
    /// `request` is without its scope, so that two ways of naming the same thing are the same payload.
    pub fn new<R: Rpc>(key: String, request: &R) -> Result<Self> {
        let key = limits::sized("the idempotency key", key, limits::IDEMPOTENCY_KEY_BYTES)?;
        let hash = || sha256(&[R::NAME.as_bytes(), &[0], &request.payload()].concat());
        Ok(Self { payload_hash: if key.is_empty() { [0; 32] } else { hash() }, key })
    }

    /// For an object that is no Team's, to which the key is scoped all the same.
    pub fn about(mut self, object: &str) -> Self {
        if !self.key.is_empty() {
            self.key += &format!(" {:.36}", object.to_lowercase());
        }
        self
    }

    /// Makes `more` part of the payload.
    pub fn including(self, more: &[u8]) -> Self {
        Self { payload_hash: sha256(&[&self.payload_hash, more].concat()), ..self }
    }

    /// `team` is nil for a command outside any Team.
    pub async fn recall(&self, tx: &Tx, team: Uuid, credential: &Credential) -> Result<Receipts> {
        let (caller, text) = (credential.caller_id(), self.key.clone());
        let key = Key { team, caller, text };
        let receipts = store::read_if(!self.key.is_empty(), store::receipt::find(tx, key.clone())).await?;
        let key = (!self.key.is_empty()).then_some(key);
        Ok(Receipts { key, payload_hash: self.payload_hash, receipts })
    }
}

impl Receipts {
    /// The first reply, if this is a repeat. `object` is `None` when the caller meant its current Work and has
    /// none, which may be because the first attempt finished it.
    pub fn replay<R: Message + Default>(&self, object: Option<Uuid>) -> Result<Option<R>> {
        let same_payload = |receipt: &Receipt| receipt.payload_hash == self.payload_hash;
        let is_first = |receipt: &&Receipt| object.map_or(same_payload(receipt), |id| receipt.object == id);
        match self.receipts.iter().find(is_first) {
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
