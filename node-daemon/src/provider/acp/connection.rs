//! The ACP crate's connection to one agent, as a queue of incoming messages.
//!
//! Requests are built from the protocol's types. What comes back is kept as JSON, because an agent may send values that
//! those types do not know yet, and fields that they would drop.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use agent_client_protocol::{
    Agent, Client, JsonRpcMessage, Lines, UntypedMessage, on_receive_notification, on_receive_request,
    v1::{ConnectionTo, Responder},
};
use futures::{sink, stream};
use harness_proto::{Error, Result};
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use crate::provider::{launch::Process, wire};

const QUEUE: usize = 64;

pub enum Incoming {
    /// The `update` of a `session/update`.
    Update(Value),
    Request(UntypedMessage, Box<Responder>),
    /// To the one request that is ever outstanding.
    Reply(Reply),
}

/// A result, or an error's code and words.
pub type Reply = Result<Value, (i64, String)>;

pub struct Connection {
    process: Process,
    agent: ConnectionTo<Agent>,
    /// It ends with `None`.
    incoming: mpsc::Receiver<Option<Incoming>>,
    replies: mpsc::Sender<Option<Incoming>>,
    /// Set when the agent's output has ended: to why, if it was cut off.
    ended: Arc<OnceLock<Option<String>>>,
    is_over: bool,
    /// Dropping it closes the agent's standard input.
    task: Option<AbortOnDropHandle<()>>,
}

impl Connection {
    pub async fn to(mut process: Process) -> Result<Self> {
        let ((stdin, frames), ended) = (wire::pipes(&mut process)?, Arc::new(OnceLock::new()));
        let lines_out = sink::unfold(stdin, async |mut stdin, line: String| {
            // An agent that has stopped reading has ended, or soon will. Its output says how.
            stdin.write_all((line + "\n").as_bytes()).await.ok();
            Ok::<_, io::Error>(stdin)
        });
        let lines_in =
            stream::unfold((frames, ended.clone()), async |(mut frames, ended)| match frames.next().await {
                Some(frame) => Some((Ok(frame.to_string()), (frames, ended))),
                None => ended.set(frames.fault).ok().and(None),
            });

        let ((replies, incoming), (connected, agent)) = (mpsc::channel(QUEUE), oneshot::channel());
        let (updates, requests, last) = (replies.clone(), replies.clone(), replies.clone());
        let client = Client
            .v1()
            .on_receive_notification(
                async move |mut notification: UntypedMessage, _| {
                    let is_update = notification.method == "session/update";
                    if is_update && let Some(update) = notification.params.get_mut("update") {
                        updates.send(Some(Incoming::Update(update.take()))).await.ok();
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: UntypedMessage, responder, _| {
                    requests.send(Some(Incoming::Request(request, Box::new(responder)))).await.ok();
                    Ok(())
                },
                on_receive_request!(),
            );
        let task = tokio::spawn(async move {
            let hold_open = async |agent: ConnectionTo<Agent>| {
                connected.send(agent.clone()).ok();
                agent.incoming_closed().await;
                Ok(())
            };
            client.connect_with(Lines::new(lines_out, lines_in), hold_open).await.ok();
            last.send(None).await.ok();
        });
        let task = Some(AbortOnDropHandle::new(task));
        let agent = agent.await.map_err(|_| Error::internal("the ACP connection did not open"))?;
        Ok(Self { process, agent, incoming, replies, ended, is_over: false, task })
    }

    /// Its reply is queued after everything that the agent sent before it.
    pub fn request(&self, request: &impl JsonRpcMessage) {
        let replies = self.replies.clone();
        let on_reply = async move |reply: Result<Value, agent_client_protocol::Error>| {
            let reply = reply.map_err(|error| {
                let details = error.data.as_ref().and_then(|data| data["details"].as_str());
                let details = details.map(|text| format!(": {text}")).unwrap_or_default();
                (i32::from(error.code).into(), error.message + &details)
            });
            replies.send(Some(Incoming::Reply(reply))).await.ok();
            Ok(())
        };
        // It fails only once the connection has ended, which is queued too.
        let request = request.to_untyped_message();
        request.and_then(|request| self.agent.prepare_request(request).on_receiving_result(on_reply)).ok();
    }

    pub fn notify(&self, notification: &impl JsonRpcMessage) {
        notification.to_untyped_message().and_then(|message| self.agent.send_notification(message)).ok();
    }

    /// The next message, or why there will be no more. Safe to cancel.
    pub async fn next(&mut self) -> Result<Incoming, String> {
        while !self.is_over {
            match self.incoming.recv().await.flatten() {
                // The crate's own, for a request that the end of the output has left unanswered.
                Some(Incoming::Reply(Err(_))) if self.ended.get().is_some() => {}
                Some(incoming) => return Ok(incoming),
                None => self.is_over = true,
            }
        }
        match self.ended.get() {
            Some(Some(fault)) => Err(fault.clone()),
            _ => Err(self.process.exit_cause().await),
        }
    }

    pub async fn close(&mut self) {
        self.task = None;
        self.process.settle().await;
    }
}
