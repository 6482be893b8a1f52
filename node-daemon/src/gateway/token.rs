//! Session tokens: the random strings by which provider processes are known to their gateway.

use std::{collections::HashMap, sync::Arc};

use harness_proto::{
    Code, Result,
    identity::{SessionClaim, random_secret, sha256},
};
use parking_lot::Mutex;

use crate::{log::Log, workspace::Workspace};

const PREFIX: &str = "harness1-capability-";

type Table = Arc<Mutex<HashMap<[u8; 32], Grant>>>;

pub struct SessionToken(pub String);

impl SessionToken {
    pub fn generate() -> Result<Self> {
        Ok(Self(format!("{PREFIX}{}", hex::encode(random_secret()?))))
    }

    pub fn hash(&self) -> [u8; 32] {
        sha256(self.0.as_bytes())
    }
}

/// What a capability stands for.
#[derive(Clone)]
pub struct Grant {
    pub claim: SessionClaim,
    pub member: String,
    pub workspace: Workspace,
    pub log: Log,
}

/// Kept only in memory, so none outlives its daemon.
#[derive(Default)]
pub struct SessionTokens(Table);

/// The capability works until this is dropped.
pub struct Granted(Table, [u8; 32]);

impl SessionTokens {
    pub fn grant(&self, capability: &SessionToken, grant: Grant) -> Granted {
        self.0.lock().insert(capability.hash(), grant);
        Granted(self.0.clone(), capability.hash())
    }

    pub(super) fn look_up(&self, presented: &[u8]) -> Result<Grant> {
        self.0.lock().get(&sha256(presented)).cloned().ok_or_else(|| {
            if presented.starts_with(PREFIX.as_bytes()) {
                let cause =
                    "this capability is stale: the process that it was given to has ended or been replaced";
                Code::GenerationFenced
                    .because(cause, "Stop; the session's current process carries on the Work.")
            } else {
                Code::NotAuthorized
                    .because("the call has no capability", "Keep HARNESS_CAPABILITY as it was given.")
            }
        })
    }
}

impl Drop for Granted {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}
