//! Writing to members, and answering what they have asked.

use harness_proto::{Calls, Code, Result, v1, word};

use crate::console::page_request::PageRequest;

/// In a Work's thread, it answers what the page showed that its recipient had asked there.
pub async fn send(form: &PageRequest) -> Result<&'static str> {
    let (to, asks) = (form.get("to"), form.get("asks"));
    let asked = asks.split(' ').find_map(|entry| entry.strip_prefix(&format!("{to}="))?.split_once(':'));
    let (scope, idempotency_key, body) = (form.scope(), form.get("key"), form.get("text"));
    if let Some(("request", id)) = asked {
        let (request_id, response) = (id.to_owned(), v1::ResponseKind::Context.into());
        form.call(v1::RespondToRequestRequest {
            idempotency_key,
            request_id,
            response,
            body,
            expected_version: None,
        })
        .await?;
    } else {
        let (work, causation_id) =
            (form.parameters.get("work").cloned(), asked.unwrap_or_default().1.to_owned());
        let to = vec![to];
        form.call(v1::SendMessageRequest {
            scope,
            idempotency_key,
            to,
            work,
            body,
            causation_id,
            ..Default::default()
        })
        .await?;
    }
    Ok(if asked.is_some() { "Sent, as the answer." } else { "Sent." })
}

/// Looking at a page delivers nothing, so whatever is done to a Message does that first.
async fn deliver(form: &PageRequest) -> Result<v1::Message> {
    let seen =
        form.call(v1::GetMessageRequest { scope: form.scope(), message_id: form.get("target") }).await?;
    Ok(seen.message.unwrap_or_default())
}

pub async fn reply(form: &PageRequest) -> Result<&'static str> {
    let (scope, idempotency_key, causation_id) = (form.scope(), form.get("key"), deliver(form).await?.id);
    let body = with_option(form);
    form.call(v1::SendMessageRequest { scope, idempotency_key, causation_id, body, ..Default::default() })
        .await?;
    Ok("Replied.")
}

pub async fn read(form: &PageRequest) -> Result<&'static str> {
    let (scope, idempotency_key, message_id) = (form.scope(), form.get("key"), form.get("target"));
    if form.get("team").is_empty() {
        form.call(v1::ReadPersonalInboxRequest { idempotency_key, message_id, all: false }).await?;
    } else if deliver(form).await?.needs_acknowledgement {
        form.call(v1::AcknowledgeMessageRequest { scope, idempotency_key, message_id }).await?;
    }
    Ok("Marked as read.")
}

/// An option goes only with a yes, and a yes needs one if there are any.
pub async fn decide(form: &PageRequest, action: &str) -> Result<String> {
    let request_id = form.get("target");
    let (status, reason) = match action {
        "accept_request" => (v1::RequestStatus::Accepted, with_option(form)),
        "decline_request" => (v1::RequestStatus::Declined, form.get("text")),
        _ => (v1::RequestStatus::Cancelled, form.get("text")),
    };
    let options = form
        .call(v1::GetRequestRequest { request_id: request_id.clone() })
        .await?
        .request
        .unwrap_or_default()
        .options;
    if status == v1::RequestStatus::Accepted && !options.is_empty() && form.get("option").is_empty() {
        return Err(Code::InvalidArgument.because("no option is chosen", "Choose the one that you approve."));
    }
    let asked = v1::MoveRequestRequest {
        idempotency_key: form.get("key"),
        request_id,
        status: status.into(),
        reason,
        expected_version: form.number("version")?,
        ..Default::default()
    };
    form.call(asked).await.map(|_| format!("It is {}.", word!(RequestStatus, status)))
}

pub async fn respond(form: &PageRequest, defers: bool) -> Result<&'static str> {
    let (kind, body, notice) = match (defers, form.get("text")) {
        (true, text) if text.trim().is_empty() => {
            (v1::ResponseKind::Defer, "Not now.".to_owned(), "Deferred.")
        }
        (true, text) => (v1::ResponseKind::Defer, text, "Deferred."),
        (false, _) => (v1::ResponseKind::Context, with_option(form), "Your answer is sent."),
    };
    let (idempotency_key, request_id, expected_version) =
        (form.get("key"), form.get("target"), form.number("version")?);
    form.call(v1::RespondToRequestRequest {
        idempotency_key,
        request_id,
        response: kind.into(),
        body,
        expected_version,
    })
    .await?;
    Ok(notice)
}

pub async fn rule(form: &PageRequest, accept: bool) -> Result<&'static str> {
    let (idempotency_key, insight_id, expected_version) =
        (form.get("key"), form.get("target"), form.number("version")?);
    form.call(v1::DecideInsightRequest { idempotency_key, insight_id, accept, expected_version }).await?;
    Ok(if accept { "The correction is current." } else { "The correction is rejected." })
}

fn with_option(form: &PageRequest) -> String {
    [form.get("option"), form.get("text")].join("\n\n").trim().to_owned()
}
