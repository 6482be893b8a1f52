//! The tools for mail.

use std::time::Duration;

use harness_proto::{
    Code, Result,
    json::{self, ToJson},
    v1,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::tool::{Call, Effect, Tool, to_object};
use crate::commands::inbox;

/// What a client cuts off would count as delivered all the same.
const PAGE_BYTES: u32 = 24 << 10;

/// Read your new mail, Work deliveries and alerts. Each comes once. Call again while has_more is true.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadMessages {
    /// If nothing is new, wait this long for something.
    wait_seconds: u32,
    /// Also what you have read before.
    all: bool,
}

impl Tool for ReadMessages {
    const NAME: &'static str = "read_messages";

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, all, page_bytes) = (call.scope, self.all, PAGE_BYTES);
        let request =
            v1::ReadInboxRequest { scope, all, unread_only: !all, page_bytes, ..Default::default() };
        let (context, patience) = (&call.context, Duration::from_secs(self.wait_seconds.into()));
        let is_a_person = context.is_person()?;
        match inbox::read(context, request, patience).await {
            // A person need not have a Team.
            Err(error) if is_a_person && error.code == Code::NotFound && call.named_team.is_none() => {
                let personal = inbox::read_personal(context, all).await?;
                Ok(v1::ReadInboxResponse { requests: Vec::new(), ..personal }.to_json())
            }
            inbox => Ok(inbox?.to_json()),
        }
    }
}

/// Send mail to members of your Team. It is queued, and only a reply shows that it was read. It never changes Work.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    /// Members' names with commas between, `host` or `all`.
    to: Option<String>,
    /// Instead: the Message that it answers, such as M57.
    reply_to: Option<String>,
    text: String,
    #[schemars(extend("enum" = ["note", "question", "answer", "progress", "blocker", "handoff", "review_request", "review_result"]))]
    kind: Option<String>,
    /// The Work that it is about.
    work_id: Option<String>,
    /// You will wait for an answer.
    response_required: Option<bool>,
    #[schemars(extend("enum" = ["low", "normal", "high"]))]
    urgency: Option<String>,
    #[schemars(extend("enum" = ["action", "context", "review"]))]
    desired_response: Option<String>,
}

impl Tool for SendMessage {
    const NAME: &'static str = "send_message";
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let desired_response = self.desired_response.unwrap_or_default();
        let request = v1::SendMessageRequest {
            to: self
                .to
                .unwrap_or_default()
                .split_terminator(',')
                .map(|name| name.trim().to_owned())
                .collect(),
            causation_id: self.reply_to.unwrap_or_default(),
            body: self.text,
            kind: json::argument("kind", "MessageKind", &self.kind.unwrap_or_default())?,
            work: self.work_id,
            response_required: self.response_required.unwrap_or_default(),
            urgency: json::argument("urgency", "Urgency", &self.urgency.unwrap_or_default())?,
            desired_response: json::argument("desired_response", "DesiredResponse", &desired_response)?,
            ..Default::default()
        };
        send(&call, request).await
    }
}

/// Answer a Message, which also acknowledges it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplyMessage {
    message_id: String,
    text: String,
}

impl Tool for ReplyMessage {
    const NAME: &'static str = "reply_message";
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let Self { message_id: causation_id, text: body } = self;
        send(&call, v1::SendMessageRequest { causation_id, body, ..Default::default() }).await
    }
}

/// Ask the Host to choose; a Host asks the owners. The answer comes as mail.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestDecision {
    /// The question, and what you have tried.
    text: String,
    options: Vec<String>,
    /// The option that you would take.
    recommend: Option<String>,
    work_id: Option<String>,
}

impl Tool for RequestDecision {
    const NAME: &'static str = "request_decision";
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let request = v1::SendMessageRequest {
            body: self.text,
            options: self.options,
            recommended: self.recommend.unwrap_or_default(),
            work: self.work_id,
            response_required: true,
            ..Default::default()
        };
        send(&call, request).await
    }
}

/// Say that you have seen a Message that needs acknowledgement. That is not an answer, and not agreement.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    message_id: String,
}

impl Tool for Acknowledge {
    const NAME: &'static str = "team_message_acknowledge";

    async fn call(self, call: Call) -> Result<Value> {
        let ((scope, idempotency_key), message_id) = (call.scope_and_key(), self.message_id);
        let request = v1::AcknowledgeMessageRequest { scope, idempotency_key, message_id };
        to_object(call.send(request).await?.message)
    }
}

async fn send(call: &Call, rest: v1::SendMessageRequest) -> Result<Value> {
    let (scope, idempotency_key) = call.scope_and_key();
    to_object(call.send(v1::SendMessageRequest { scope, idempotency_key, ..rest }).await?.message)
}
