//! Calls a unary RPC given only its request, so that retrying and the like can be written once.

use prost::{
    Message,
    bytes::{Buf, BufMut, Bytes},
};
use tonic::{
    Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    codegen::http::uri::PathAndQuery,
    transport::Channel,
};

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
    let own = [(version::HEADER, Some(version::OWN.to_owned())), (trace::HEADER, trace::current())];
    for (name, value) in own {
        let value = value.filter(|_| !metadata.contains_key(name)).and_then(|value| value.parse().ok());
        if let Some(value) = value {
            metadata.insert(name, value);
        }
    }
    request
}

/// Whatever can make a call: a client, or the console on behalf of its reader.
pub trait Calls {
    fn call<R: Rpc>(&self, request: R) -> impl Future<Output = Result<R::Response>>;
}

pub async fn call<R: Rpc>(channel: &Channel, request: Request<R>) -> Result<R::Response> {
    let reply = call_encoded(channel, R::PATH, request.map(|message| message.encode_to_vec().into())).await?;
    R::Response::decode(reply).map_err(Error::internal)
}

/// The same, for any RPC, with its messages encoded.
pub async fn call_encoded(channel: &Channel, path: &'static str, request: Request<Bytes>) -> Result<Bytes> {
    let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES);
    grpc.ready().await.map_err(|error| Error::from_transport(&error))?;
    Ok(grpc.unary(introduce(request), PathAndQuery::from_static(path), Encoded).await?.into_inner())
}

/// A codec for messages that are encoded already. With it, gRPC's machinery is compiled once and not for each RPC.
pub struct Encoded;

impl Codec for Encoded {
    type Decode = Bytes;
    type Decoder = Self;
    type Encode = Bytes;
    type Encoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Error = Status;
    type Item = Bytes;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Error = Status;
    type Item = Bytes;

    fn decode(&mut self, input: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(input.copy_to_bytes(input.remaining())))
    }
}
