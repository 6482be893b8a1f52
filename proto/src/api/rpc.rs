//! Calls a unary RPC given only its request, so that retrying and the like can be written once.

use prost::Message;
use tonic::{Request, client::Grpc, codegen::http::uri::PathAndQuery, transport::Channel};
use tonic_prost::ProstCodec;

use crate::{Error, Result, limits::MESSAGE_BYTES, trace, v1, version};

/// The request of a unary RPC. The build script implements it for each, from its fields' names.
pub trait Rpc: Message + prost::Name + Clone + Default + 'static {
    type Response: Message + Default + 'static;
    const PATH: &'static str;
    /// It has a [`v1::WorkCommand`] of its own.
    const IS_ON_A_WORK: bool;

    /// Takes that out; or else its scope, and copies its idempotency key.
    fn take_command(&mut self) -> v1::WorkCommand;

    /// What must be the same in a repeat: not how long it waits, nor what the daemon has added. Receipts hold its hash.
    fn payload(&self) -> Vec<u8>;
}

include!(concat!(env!("OUT_DIR"), "/rpcs.rs"));

/// Adds this version of Harness and the current trace, unless the call is another process's and has its own.
pub fn introduce<T>(mut request: Request<T>) -> Request<T> {
    let metadata = request.metadata_mut();
    for (name, value) in [(version::HEADER, Some(version::OWN.to_owned())), (trace::HEADER, trace::current())]
    {
        if let Some(value) =
            value.and_then(|value| value.parse().ok()).filter(|_| !metadata.contains_key(name))
        {
            metadata.insert(name, value);
        }
    }
    request
}

pub async fn call<R: Rpc>(channel: &Channel, request: Request<R>) -> Result<R::Response> {
    let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES);
    grpc.ready().await.map_err(|error| Error::from_transport(&error))?;
    Ok(grpc
        .unary(introduce(request), PathAndQuery::from_static(R::PATH), ProstCodec::default())
        .await?
        .into_inner())
}
