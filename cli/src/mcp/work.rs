//! The tools for the board.

use std::time::Duration;

use harness_proto::{
    Result, WorkAction, WorkUpdate,
    json::{self, ToJson},
    limits,
    plan::WorkInput,
    text::{clip, ending},
    v1,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::{
    Role,
    tool::{Call, Effect, Tool, action, retain, to_object},
};
use crate::commands::work::{check, landed, resolve_revision};

/// Clients cut a result off at about twice this.
const TEXT_BYTES: usize = 40 << 10;
/// Clients give up on a call after a minute.
const CHECK_PATIENCE: Duration = Duration::from_secs(35);
const PAGE: u32 = 100;
const PROGRESS_STATUSES: [&str; 3] = ["in_progress", "blocked", "completed"];
const PARTS: [&str; 4] = ["history", "why", "diff", "log"];
const IN_A_LIST: [&str; 7] = ["id", "handle", "title", "status", "version", "owner", "ready"];

/// The caller has just written the long texts, or has read them before.
fn changed(work: Option<v1::Work>) -> Result<Value> {
    let more = ["gates", "stage", "candidate_revision", "landed_revision", "pull_request", "branch"];
    Ok(brief(&work.unwrap_or_default(), &more))
}

/// The fields that a list has, and `more`.
fn brief(work: &v1::Work, more: &[&str]) -> Value {
    let mut object = work.to_json();
    retain(&mut object, |key| IN_A_LIST.contains(&key) || more.contains(&key));
    object
}

/// List the run's Work, a line each. While has_more is true, call again with `since` set to the cursor.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkList {
    #[schemars(extend("enum" = ["open", "in_progress", "blocked", "review", "done", "cancelled"]))]
    status: String,
    /// A member's name.
    owner: String,
    /// Only open Work whose dependencies are done.
    ready: bool,
    /// Only what has changed since a list gave this cursor.
    since: i64,
}

impl Tool for WorkList {
    const NAME: &'static str = "work_list";
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        let (Self { status, owner, ready, since }, scope) = (self, call.scope.clone());
        let status = json::argument("status", "WorkStatus", &status)?;
        let statuses = if status == 0 { Vec::new() } else { vec![status] };
        let request = v1::ListWorksRequest { scope, since, statuses, owner, ready, brief: true, limit: PAGE };
        let page = call.read(request).await?;
        let works = page.works.iter().map(|work| brief(work, &[])).collect::<Vec<Value>>();
        Ok(json!({"works": works, "cursor": page.cursor, "has_more": page.has_more}))
    }
}

/// Read one Work in full, with its version and gates. Do so before you act on it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkShow {
    /// A handle such as W12, or an id. Default: your current Work.
    work_id: String,
    /// Instead: its events, what it waits for, its changes, or a gate's log.
    #[schemars(extend("enum" = PARTS))]
    part: String,
    /// For log. Default: one that did not pass.
    gate: String,
    /// For history: the cursor of the last page.
    after_seq: i64,
}

impl Tool for WorkShow {
    const NAME: &'static str = "work_show";
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        let (Self { work_id: work, part, gate, after_seq }, scope) = (self, call.scope.clone());
        if part.is_empty() {
            return to_object(call.read(v1::GetWorkRequest { scope, work, wait_ms: 0 }).await?.work);
        }
        match action(&part, &PARTS)? {
            "history" => Ok(call.read(v1::GetWorkHistoryRequest { scope, work, after_seq }).await?.to_json()),
            "why" => Ok(call.read(v1::ExplainWorkRequest { scope, work }).await?.to_json()),
            "diff" => {
                let all = call.read(v1::ReadDiffRequest { scope, work, ..Default::default() }).await?;
                let (diff, truncated) =
                    (clip(&all.diff, TEXT_BYTES).into_owned(), all.diff.len() > TEXT_BYTES);
                Ok(v1::ReadDiffResponse { diff, truncated, ..all }.to_json())
            }
            _ => {
                let all = call.read(v1::ReadGateLogRequest { scope, work, gate }).await?;
                let (log, truncated) = (ending(&all.log, TEXT_BYTES), all.log.len() > TEXT_BYTES);
                Ok(json!({"gate": all.gate, "log": log, "truncated": truncated}))
            }
        }
    }
}

/// Run a Work's gates now, as Harness will. A submission of the same files reuses the verdicts. While busy, call again.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkCheck {
    /// Default: your current Work.
    work_id: String,
    /// Default: its branch.
    candidate_revision: String,
}

impl Tool for WorkCheck {
    const NAME: &'static str = "work_check";

    async fn call(self, call: Call) -> Result<Value> {
        let candidate_revision = resolve_revision(&call.context, self.candidate_revision).await;
        let request = v1::CheckWorkRequest { scope: call.scope, work: self.work_id, candidate_revision };
        Ok(check::verdicts(&call.context.client().await?, request, CHECK_PATIENCE).await?.to_json())
    }
}

impl Tool for WorkInput {
    const NAME: &'static str = "work_create";
    const EFFECT: Effect = Effect::Creates;

    fn narrow_schema(properties: &mut Value, role: Role) {
        retain(properties, |key| role.host || key != "accept_when_green");
    }

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, idempotency_key) = call.scope_and_key();
        let request = v1::CreateWorkRequest { scope, idempotency_key, work: Some(self.draft()) };
        changed(call.send(request).await?.work)
    }
}

impl Tool for WorkUpdate {
    const NAME: &'static str = "work_update";

    fn narrow_schema(properties: &mut Value, role: Role) {
        let actions = WorkAction::iter().filter(|action| role.host || !action.is_hosts());
        properties["action"]["enum"] = actions.map(|action| action.to_string()).collect();
        retain(properties, |key| role.host || !["owner", "gate"].contains(&key));
    }

    async fn call(mut self, call: Call) -> Result<Value> {
        let (action, (scope, key), client) =
            (self.action()?, call.scope_and_key(), call.context.client().await?);
        self.candidate_revision = resolve_revision(&call.context, self.candidate_revision).await;
        let work = self.send(&client, scope, key).await?;
        let is_landing = action == WorkAction::Accept && work.stage() == v1::Stage::Landing;
        changed(if is_landing { landed(&client, &work, 1).await?.work } else { Some(work) })
    }
}

/// Say how your Work is going. in_progress starts or resumes it, blocked blocks it, and completed submits it with the
/// note as its summary. None of them accepts it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Progress {
    note: String,
    #[schemars(extend("enum" = PROGRESS_STATUSES))]
    status: Option<String>,
    work_id: Option<String>,
}

impl Tool for Progress {
    const NAME: &'static str = "teamwork_progress";

    async fn call(self, call: Call) -> Result<Value> {
        let status =
            self.status.filter(|it| !it.is_empty()).map(|it| action(&it, &PROGRESS_STATUSES)).transpose()?;
        let note = limits::required_text("the note", "`note`", self.note)?;
        let ((scope, key), work) = (call.scope_and_key(), self.work_id.unwrap_or_default());
        let reply = call.read(v1::GetWorkRequest { scope: scope.clone(), work, wait_ms: 0 }).await?;
        let mut work = reply.work.unwrap_or_default();

        let is_open = work.status() == v1::WorkStatus::Open;
        if is_open && status.is_some()
            || work.status() == v1::WorkStatus::Blocked && status.is_some_and(|it| it != "blocked")
        {
            let (expected_version, idempotency_key) = (Some(work.version), format!("{key} start"));
            let command = Some(v1::WorkCommand { scope, work: work.id, expected_version, idempotency_key });
            let taken_up = match is_open {
                true => call.send(v1::StartWorkRequest { command }).await?.work,
                false => call.send(v1::ResumeWorkRequest { command, reason: note.clone() }).await?.work,
            };
            work = taken_up.unwrap_or_default();
        }
        let action = match status {
            Some("completed") => "submit",
            Some("blocked") => "block",
            _ => "report",
        };
        let update = WorkUpdate {
            action: action.to_owned(),
            work_id: work.id,
            expected_version: Some(work.version),
            reason: note.clone(),
            result_summary: note,
            ..WorkUpdate::default()
        };
        update.call(call).await
    }
}
