//! What the console's forms do. Each makes the call that its command does, and says what came of it.

mod mail;
mod run;
mod start;
mod work;

use std::collections::HashMap;

use axum::{
    Form, Json,
    extract::rejection::FormRejection,
    response::{IntoResponse, Response},
};
use harness_proto::{Code, Result};
use serde::Serialize;

use super::page_request::PageRequest;

type Fields = Form<HashMap<String, String>>;

/// What the script is to do afterwards.
#[derive(Default, Serialize)]
struct Done {
    notice: String,
    /// The page to go to.
    #[serde(skip_serializing_if = "Option::is_none")]
    go: Option<String>,
    /// Markup for the form's preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<String>,
}

impl<T: Into<String>> From<T> for Done {
    fn from(notice: T) -> Self {
        Self { notice: notice.into(), ..Self::default() }
    }
}

pub async fn take(page_request: PageRequest, form: Result<Fields, FormRejection>) -> Response {
    let outcome = async {
        let mut form_request = page_request.by_person().await?;
        let Form(fields) =
            form.map_err(|error| Code::InvalidArgument.because(error.body_text(), "Send less, as a form."))?;
        // A browser sends every line end of a form as CRLF.
        form_request.parameters =
            fields.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect();
        carry_out(&form_request).await
    };
    match outcome.await {
        Ok(done) => Json(done).into_response(),
        Err(error) => page_request.refuse(error),
    }
}

async fn carry_out(form: &PageRequest) -> Result<Done> {
    let action = form.get("do");
    Ok(match &*action {
        "preview" => start::preview(form).await?,
        "create_run" => start::start(form).await?,
        "send" => mail::send(form).await?.into(),
        "reply" => mail::reply(form).await?.into(),
        "read" => mail::read(form).await?.into(),
        "accept_request" | "decline_request" | "cancel_request" => mail::decide(form, &action).await?.into(),
        "answer_request" | "defer_request" => mail::respond(form, action == "defer_request").await?.into(),
        "accept_insight" | "reject_insight" => mail::rule(form, action == "accept_insight").await?.into(),
        "steer" | "interrupt" => run::control(form, action == "steer").await?.into(),
        "applied" | "not_applied" => run::settle(form, action == "applied").await?.into(),
        "pause" | "halt" | "resume_run" | "complete" | "cancel_run" | "budget" => {
            run::change(form, &action).await?.into()
        }
        "add_agent" | "add_person" | "remove_member" | "scale" | "add_helper" | "remove_helper"
        | "instruct" => run::change_roster(form, &action).await?.into(),
        "create_work" => work::create(form).await?.into(),
        "revert" => work::revert(form).await?.into(),
        _ => work::change(form).await?.into(),
    })
}
