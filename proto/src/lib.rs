//! What every part of Harness agrees on: the `harness.v1` API, its errors, limits and identities,
//! and the mTLS client that the CLI and the Node daemon share.

mod api;
mod auth;
pub mod file;
pub mod plan;
mod types;

pub use api::{
    insight, json, page,
    rpc::{Calls, Encoded, Rpc, call, call_encoded, introduce},
    trace, version,
    work_action::{WorkAction, WorkUpdate},
};
pub use auth::{invitation, login, tls};
pub use types::{
    backoff::backoff,
    error::{Code, Error, Result},
    gate::Gate,
    identity, ids, limits,
    name::Name,
    report_form, tally, text,
};

/// The messages, clients and servers generated from the protobuf files.
#[allow(clippy::all, unused_qualifications)]
pub mod v1 {
    tonic::include_proto!("harness.v1");
}

/// The encoded `FileDescriptorSet` of [`v1`], with its comments.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
