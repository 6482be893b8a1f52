//! Governing a run, its members and its roster.

use harness_proto::{Calls, Code, Result, v1};

use crate::console::page_request::PageRequest;

/// How long a person waits to hear what became of a control.
const CONTROL_WAIT_MS: u32 = 5000;

/// Each of these sets a state, so a repeat does no harm. With a key, a repeat that is meant anew would do nothing.
pub async fn change(form: &PageRequest, action: &str) -> Result<&'static str> {
    let (scope, idempotency_key) = (form.scope(), String::new());
    Ok(match action {
        "pause" | "halt" => {
            let interrupt = action == "halt";
            form.call(v1::PauseRunRequest { scope, idempotency_key, interrupt }).await?;
            if interrupt {
                "Paused. Turns that are running are being stopped."
            } else {
                "Paused. Turns that are running will finish."
            }
        }
        "resume_run" => {
            form.call(v1::ResumeRunRequest { scope, idempotency_key }).await.map(|_| "Resumed.")?
        }
        "complete" => {
            form.call(v1::CompleteRunRequest { scope, idempotency_key, summary: String::new() }).await?;
            "The run is completed."
        }
        "cancel_run" => {
            form.call(v1::CancelRunRequest { scope, idempotency_key, reason: String::new() }).await?;
            "The run is cancelled."
        }
        _ => {
            let budget = budget(form)?;
            form.call(v1::SetBudgetRequest { scope, idempotency_key, budget: Some(budget), clear: true })
                .await?;
            if budget == v1::Budget::default() { "The run has no limits." } else { "The budget is set." }
        }
    })
}

/// The whole of it: an empty field is no limit.
pub fn budget(form: &PageRequest) -> Result<v1::Budget> {
    Ok(v1::Budget {
        usd: form.number("usd")?,
        tokens: form.number("tokens")?,
        turns: form.number("turns")?,
        work_usd: form.number("work_usd")?,
        work_turns: form.number("work_turns")?,
    })
}

/// An interrupt's text goes as mail, which begins the member's next turn.
pub async fn control(form: &PageRequest, steers: bool) -> Result<String> {
    let (member, text, key) = (form.get("target"), form.get("text"), form.get("key"));
    let (kind, body) = if steers {
        (v1::ControlKind::Steer, text.clone())
    } else {
        (v1::ControlKind::Interrupt, String::new())
    };
    let asked = v1::ControlMemberRequest {
        scope: form.scope(),
        idempotency_key: key.clone(),
        member: member.clone(),
        kind: kind.into(),
        body,
    };
    let control_id = form.call(asked).await?.control.unwrap_or_default().id;
    let mut more = "";
    if !steers && !text.trim().is_empty() {
        let (scope, idempotency_key, to) = (form.scope(), format!("{key} mail"), vec![member.clone()]);
        form.call(v1::SendMessageRequest { scope, idempotency_key, to, body: text, ..Default::default() })
            .await?;
        more = " Your text begins its next turn.";
    }
    let ended = form
        .call(v1::GetControlRequest { scope: form.scope(), control_id, wait_ms: CONTROL_WAIT_MS })
        .await?;
    let (control, what) = (ended.control.unwrap_or_default(), if steers { "steer" } else { "interrupt" });
    Ok(match control.state() {
        v1::ControlState::Applied => format!("The {what} is applied.{more}"),
        v1::ControlState::NotApplied => format!("The {what} was not applied: {}.{more}", control.detail),
        _ if steers => {
            format!("{member} has yet to confirm it. If it does not get into this turn, it goes as mail.")
        }
        _ => format!("{member} has yet to stop.{more}"),
    })
}

pub async fn settle(form: &PageRequest, applied: bool) -> Result<&'static str> {
    form.call(v1::ResolveSessionRequest {
        idempotency_key: form.get("key"),
        session_id: form.get("target"),
        applied,
        turn_id: form.filled("turn"),
    })
    .await?;
    Ok("Settled.")
}

pub async fn change_roster(form: &PageRequest, action: &str) -> Result<String> {
    use v1::add_member_request::Member;
    let (scope, idempotency_key, name) =
        (form.scope(), form.get("key"), form.get("target").trim().to_owned());
    match action {
        "add_agent" | "add_person" => {
            let newcomer = match action {
                "add_agent" => Member::Spec(spec(form, name.clone())?),
                _ => Member::Person(name.clone()),
            };
            form.call(v1::AddMemberRequest {
                scope,
                idempotency_key,
                member: Some(newcomer),
                ..Default::default()
            })
            .await?;
            Ok(format!("{name} is added."))
        }
        "remove_member" => {
            form.call(v1::RemoveMemberRequest { scope, idempotency_key, member: name }).await?;
            Ok("Removed. Its unfinished Work is back on the board.".to_owned())
        }
        "scale" => {
            let size = form
                .number("agents")?
                .ok_or_else(|| Code::InvalidArgument.because("the size is empty", "Give a number."))?;
            form.call(v1::ScalePoolRequest {
                scope,
                idempotency_key: String::new(),
                pool: name.clone(),
                size,
                node: None,
            })
            .await?;
            Ok(format!("The size of {name} is {size}. Any who leave finish their Work first."))
        }
        "add_helper" | "remove_helper" => {
            let remove = action == "remove_helper";
            form.call(v1::SetHelperRequest { scope, idempotency_key, node: name.clone(), remove }).await?;
            Ok(format!("{name} {}.", if remove { "no longer helps" } else { "helps" }))
        }
        _ => {
            form.call(v1::InstructTeamRequest {
                scope,
                idempotency_key: String::new(),
                instructions: form.get("text"),
            })
            .await?;
            Ok("The instructions are saved.".to_owned())
        }
    }
}

/// More than one agent is a pool.
pub fn spec(form: &PageRequest, name: String) -> Result<v1::MemberSpec> {
    Ok(v1::MemberSpec {
        name,
        role: form.filled("role").unwrap_or("developer".to_owned()),
        provider: form.get("provider"),
        model: form.filled("model"),
        pool_size: form.number("agents")?.filter(|size| *size > 1).unwrap_or_default(),
        ..Default::default()
    })
}
