//! What the console's forms do. Each makes the call that its command does, and says what came of it.

use std::{collections::HashMap, str::FromStr};

use axum::{
    Form, Json,
    extract::rejection::FormRejection,
    response::{IntoResponse, Response},
};
use harness_proto::{Calls, Code, Result, WorkUpdate, text::clip, v1, word};
use serde_json::json;

use super::page_request::PageRequest;

/// How long a person waits to hear what became of a control.
const CONTROL_WAIT_MS: u32 = 5000;

type Fields = Form<HashMap<String, String>>;

pub async fn take(page_request: PageRequest, form: Result<Fields, FormRejection>) -> Response {
    let outcome = async {
        let mut page_request = page_request.by_person().await?;
        let Form(fields) =
            form.map_err(|error| Code::InvalidArgument.because(error.body_text(), "Send less, as a form."))?;
        // A browser sends every line end of a form as CRLF.
        page_request.parameters =
            fields.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect();
        carry_out(&page_request).await
    };
    match outcome.await {
        Ok(notice) => Json(json!({ "notice": notice })).into_response(),
        Err(error) => page_request.refuse(error),
    }
}

async fn carry_out(form: &PageRequest) -> Result<String> {
    let (scope, idempotency_key) = (form.scope(), form.get("key"));
    let (action, id, text, expected_version) =
        (form.get("do"), form.get("target"), form.get("text"), number(form, "version")?);
    macro_rules! call {
        ($Request:ident $fields:tt) => { form.call(v1::$Request $fields).await? };
    }
    let with_option = || [form.get("option"), form.get("text")].join("\n\n").trim().to_owned();
    let notice = match &*action {
        "create_work" => {
            let handles = |name: &str| {
                form.get(name).split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned).collect()
            };
            let work = Some(v1::WorkDraft {
                title: form.get("title"),
                context: text,
                completion_criteria: form.get("criteria"),
                owner: form.get("owner"),
                priority: number(form, "priority")?.unwrap_or_default(),
                depends_on: handles("depends_on"),
                checks: Vec::from_iter(Some(form.get("check")).filter(|check| !check.trim().is_empty())),
                ..Default::default()
            });
            let created = call!(CreateWorkRequest { scope, idempotency_key, work });
            return Ok(format!("Created {}.", created.work.unwrap_or_default().handle));
        }
        "send" => {
            let (to, work) = (vec![form.get("to")], form.parameters.get("work").cloned());
            call!(SendMessageRequest { scope, idempotency_key, to, work, body: text, ..Default::default() });
            "Sent."
        }
        "read" if form.get("team").is_empty() => {
            call!(ReadPersonalInboxRequest { idempotency_key, message_id: id, all: false });
            "Marked as read."
        }
        // Looking at a page delivers nothing, so these do that first.
        "reply" | "read" => {
            let seen = call!(GetMessageRequest { scope: scope.clone(), message_id: id.clone() });
            if action == "reply" {
                let (causation_id, body) = (id, with_option());
                call!(SendMessageRequest {
                    scope,
                    idempotency_key,
                    causation_id,
                    body,
                    ..Default::default()
                });
                return Ok("Replied.".to_owned());
            }
            if seen.message.is_some_and(|message| message.needs_acknowledgement) {
                call!(AcknowledgeMessageRequest { scope, idempotency_key, message_id: id });
            }
            "Marked as read."
        }
        "steer" | "interrupt" => {
            let kind = if action == "steer" { v1::ControlKind::Steer } else { v1::ControlKind::Interrupt };
            let (kind, member, body) = (kind.into(), id, text);
            let asked =
                call!(ControlMemberRequest { scope: form.scope(), idempotency_key, member, kind, body });
            let control_id = asked.control.unwrap_or_default().id;
            let ended = call!(GetControlRequest { scope, control_id, wait_ms: CONTROL_WAIT_MS });
            let control = ended.control.unwrap_or_default();
            let state = word!(ControlState, control.state()).replace('_', " ");
            return match control.state() {
                v1::ControlState::NotApplied => Err(Code::InvalidTransition.because(
                    format!("the {action} was not applied: {}", control.detail),
                    "Send mail instead.",
                )),
                _ => Ok(format!("The {action} is {state}.")),
            };
        }
        "pause" => {
            call!(PauseRunRequest { scope, idempotency_key, interrupt: false });
            "Paused. Turns that are running will finish."
        }
        "resume_run" => {
            call!(ResumeRunRequest { scope, idempotency_key });
            "Resumed."
        }
        "complete" => {
            call!(CompleteRunRequest { scope, idempotency_key, summary: String::new() });
            "The run is completed."
        }
        "budget" => {
            let budget = Some(v1::Budget {
                usd: number(form, "usd")?,
                tokens: number(form, "tokens")?,
                turns: number(form, "turns")?,
                ..Default::default()
            });
            call!(SetBudgetRequest { scope, idempotency_key, budget, clear: false });
            "The budget is set."
        }
        "accept_request" | "decline_request" | "cancel_request" => {
            let status = match &*action {
                "accept_request" => v1::RequestStatus::Accepted,
                "decline_request" => v1::RequestStatus::Declined,
                _ => v1::RequestStatus::Cancelled,
            };
            call!(MoveRequestRequest {
                idempotency_key,
                request_id: id,
                status: status.into(),
                reason: with_option(),
                expected_version,
                ..Default::default()
            });
            return Ok(format!("It is {}.", word!(RequestStatus, status)));
        }
        "answer_request" | "defer_request" => {
            let kind =
                if action == "defer_request" { v1::ResponseKind::Defer } else { v1::ResponseKind::Context };
            let (request_id, response, body) = (id, kind.into(), text);
            call!(RespondToRequestRequest { idempotency_key, request_id, response, body, expected_version });
            "Your response is sent."
        }
        "accept_insight" | "reject_insight" => {
            let accept = action == "accept_insight";
            call!(DecideInsightRequest { idempotency_key, insight_id: id, accept, expected_version });
            if accept { "The correction is current." } else { "The correction is rejected." }
        }
        "applied" | "not_applied" => {
            call!(ResolveSessionRequest { idempotency_key, session_id: id, applied: action == "applied" });
            "Settled."
        }
        _ => return change_work(form, expected_version).await,
    };
    Ok(notice.to_owned())
}

/// Each goes with the version that its page showed, so that a stale page overwrites nothing.
async fn change_work(form: &PageRequest, expected_version: Option<i64>) -> Result<String> {
    let [action, work_id, reason, owner, gate] =
        ["do", "work", "text", "owner", "target"].map(|name| form.get(name));
    let update = WorkUpdate { action, work_id, expected_version, reason, owner, gate, ..Default::default() };
    let work = update.send(form, form.scope(), form.get("key")).await?;
    let status = match work.stage() {
        v1::Stage::Landing => "accepted, and is landing".to_owned(),
        _ => word!(WorkStatus, work.status()).replace('_', " ").replace("review", "in review"),
    };
    Ok(format!("{} is {status}.", work.handle))
}

fn number<N: FromStr>(form: &PageRequest, name: &str) -> Result<Option<N>> {
    let text = form.get(name);
    let not_one =
        |_| Code::InvalidArgument.because(format!("{name} is {:?}", clip(&text, 80)), "Give a number.");
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| text.parse().map_err(not_one)).transpose()
}
