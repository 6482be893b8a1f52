//! The tools that reach across Teams: the directory, direct messages, and Requests.

use harness_proto::{
    Result,
    json::{self, ToJson},
    v1::{self, RequestKind, RequestStatus},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Role,
    tool::{Audience, Call, Effect, Tool, action, retain, to_object},
};
use crate::{commands::request, output::render};

const ACTIONS: [&str; 12] = [
    "authorize",
    "delegate",
    "respond",
    "accept",
    "decline",
    "start",
    "block",
    "complete",
    "cancel",
    "show",
    "list",
    "fetch",
];
const FOR_DELEGATION: [&str; 3] = ["to_team", "limits", "owner"];

/// Find the people and agents, in any Team, who know about a topic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Who {
    topic: String,
}

impl Tool for Who {
    const NAME: &'static str = "teamwork_who";
    const AUDIENCE: Audience = Audience::Insiders;
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        Ok(call.read(v1::WhoRequest { topic: self.topic, ..Default::default() }).await?.to_json())
    }
}

/// Send up to 4,000 characters to one party in any Team. It wakes nobody, and carries no authority.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["text"]))]
pub struct Send {
    to_agent_id: String,
    /// Reaches that person's agent.
    to_person: String,
    /// Reaches the agent on it.
    node: String,
    text: String,
}

impl Tool for Send {
    const NAME: &'static str = "teamwork_send";
    const AUDIENCE: Audience = Audience::Insiders;
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let (Self { to_agent_id: agent, to_person: agent_of, node, text: body }, (scope, idempotency_key)) =
            (self, call.scope_and_key());
        let to = Some(v1::Address { agent, agent_of, node, ..Default::default() });
        Ok(call.send(v1::SendDirectRequest { scope, idempotency_key, to, body }).await?.to_json())
    }
}

/// Put a question to one person, or one agent. The response comes as mail.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["text"]))]
pub struct Ask {
    to_person: String,
    to_agent_id: String,
    text: String,
    #[schemars(extend("enum" = ["low", "normal", "high"]))]
    urgency: String,
    #[schemars(extend("enum" = ["action", "context", "review"]))]
    desired_response: String,
}

impl Tool for Ask {
    const NAME: &'static str = "teamwork_ask";
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let asked = v1::RaiseRequestRequest {
            to: Some(v1::Address { person: self.to_person, agent: self.to_agent_id, ..Default::default() }),
            body: self.text,
            urgency: json::argument("urgency", "Urgency", &self.urgency)?,
            desired_response: json::argument("desired_response", "DesiredResponse", &self.desired_response)?,
            ..Default::default()
        };
        raise(&call, RequestKind::Question, asked).await
    }
}

/// Raise or move a Request. authorize asks a person to approve an effect outside the workspace; no agent can decide
/// that. fetch gets a delegation's commit.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["action"]))]
pub struct Request {
    action: String,
    request_id: String,
    /// The exact change, the outcome, the response or the reason.
    text: String,
    /// For authorize: what it could affect.
    blast_radius: String,
    options: Vec<String>,
    to_person: String,
    work_id: String,
    #[schemars(extend("enum" = ["act", "defer", "context"]))]
    response: String,
    /// For complete: what shows it. Without any, say why in text.
    evidence: Vec<String>,
    /// For delegate, with the evidence that you expect.
    to_team: String,
    /// For delegate.
    limits: String,
    /// For accepting a delegation: who gets its Work.
    owner: String,
}

impl Tool for Request {
    const NAME: &'static str = "teamwork_request";
    const EFFECT: Effect = Effect::Creates;

    fn narrow_schema(properties: &mut Value, role: Role) {
        properties["action"]["enum"] =
            ACTIONS.into_iter().filter(|it| role.host || *it != "delegate").collect();
        retain(properties, |key| role.host || !FOR_DELEGATION.contains(&key));
    }

    async fn call(self, call: Call) -> Result<Value> {
        let Self { request_id, text: body, blast_radius, options, evidence, to_team, limits, .. } = self;
        let (scope, idempotency_key) = call.scope_and_key();
        let asked = v1::RaiseRequestRequest { body: body.clone(), work: self.work_id, ..Default::default() };
        let status = match action(&self.action, &ACTIONS)? {
            "authorize" => {
                let to = Some(v1::Address { person: self.to_person, ..Default::default() });
                let asked = v1::RaiseRequestRequest { to, blast_radius, options, ..asked };
                return raise(&call, RequestKind::Authorization, asked).await;
            }
            "delegate" => {
                let expected_evidence = evidence.join("\n");
                let asked = v1::RaiseRequestRequest { to_team, limits, expected_evidence, ..asked };
                return raise(&call, RequestKind::Delegation, asked).await;
            }
            "respond" => {
                let response = json::argument("response", "ResponseKind", &self.response)?;
                let answered = request::respond(&call.context, request_id, None, response, body).await?;
                return Ok(answered.to_json());
            }
            "show" => return to_object(call.read(v1::GetRequestRequest { request_id }).await?.request),
            "list" => {
                let request = v1::ListRequestsRequest { scope, ..Default::default() };
                return Ok(call.read(request).await?.to_json());
            }
            "fetch" => return request::fetch(&call.context, request_id, false).await,
            "accept" => RequestStatus::Accepted,
            "decline" => RequestStatus::Declined,
            "start" => RequestStatus::InProgress,
            "block" => RequestStatus::Blocked,
            "complete" => RequestStatus::Completed,
            _ => RequestStatus::Cancelled,
        };
        let request = v1::MoveRequestRequest {
            idempotency_key,
            request_id,
            status: status.into(),
            no_evidence_because: if evidence.is_empty() { body.clone() } else { String::new() },
            reason: body,
            evidence,
            owner: self.owner,
            expected_version: None,
        };
        to_object(call.send(request).await?.request)
    }
}

async fn raise(call: &Call, kind: RequestKind, rest: v1::RaiseRequestRequest) -> Result<Value> {
    let (scope, idempotency_key) = call.scope_and_key();
    let request = v1::RaiseRequestRequest { scope, idempotency_key, kind: kind.into(), ..rest };
    let raised = call.send(request).await?.request.unwrap_or_default();
    let mut shown = raised.to_json();
    if let Some(notice) = render::unnotified(&raised) {
        shown["notice"] = notice.into();
    }
    Ok(shown)
}

/// Say what you are waiting for and what that costs, then end your turn. Nobody is told.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    reason: String,
    /// To wait until this Request's response.
    request_id: Option<String>,
}

impl Tool for Wait {
    const NAME: &'static str = "teamwork_wait";

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, idempotency_key) = call.scope_and_key();
        let (reason, request_id) = (self.reason, self.request_id.unwrap_or_default());
        Ok(call.send(v1::WaitRequest { scope, idempotency_key, reason, request_id }).await?.to_json())
    }
}
