//! What every part of Harness agrees on: the `harness.v1` API, its errors, limits and identities,
//! and the mTLS client that the CLI and the Node daemon share.

pub mod backoff;
mod error;
pub mod file;
mod gate;
pub mod identity;
pub mod ids;
mod inbox;
pub mod insight;
pub mod invitation;
pub mod json;
pub mod limits;
pub mod login;
mod name;
mod rpc;
mod spend;
pub mod text;
pub mod tls;
pub mod trace;
pub mod version;

pub use error::{Code, Error, Result};
pub use gate::Gate;
pub use name::Name;
pub use rpc::{Rpc, call, introduce};

/// The messages, clients and servers generated from the protobuf files.
#[allow(clippy::all, unused_qualifications)]
pub mod v1 {
    tonic::include_proto!("harness.v1");
}

/// The encoded `FileDescriptorSet` of [`v1`], with its comments.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
