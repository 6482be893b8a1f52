//! The tools for governing a run.

use harness_proto::{
    Result,
    json::{self, ToJson},
    text::clip,
    v1,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Role,
    tool::{Audience, Call, Effect, Tool, action, retain, to_object},
};
use crate::{
    commands::{control::Confirmation, run, team::Placement},
    input::{Budget, NextBudget},
};

const EVENTS: u32 = 100;
/// Clients give up on a call after a minute.
pub const CONFIRMATION: Confirmation = Confirmation { timeout: 30 };
const ACTIONS: [&str; 10] =
    ["pause", "resume", "budget", "complete", "cancel", "steer", "interrupt", "close", "reopen", "retire"];

/// Open a run, with you as its Host. Set a budget: members cost money. Then give them Work with work_create.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["objective"]))]
pub struct RunCreate {
    objective: String,
    /// Managed members to add, each as name:role:provider[:model][@path1,path2]. Providers: claude, codex, kimi, gemini,
    /// opencode, or the Node's own.
    members: Vec<String>,
    budget_usd: Option<f64>,
    budget_tokens: Option<i64>,
    budget_turns: Option<i64>,
    /// Drop the Team's last limits, which otherwise hold. Only if your user says so.
    no_budget: bool,
    /// For a new Team. Default: this machine.
    node: Option<String>,
    /// For a new Team. Default: the current repository.
    project: Option<String>,
    /// For a new Team; workspace_write by default. With full_access, its agents can do whatever your user can.
    #[schemars(extend("enum" = ["read_only", "workspace_write", "full_access"]))]
    permission: String,
}

impl Tool for RunCreate {
    const NAME: &'static str = "team_run_create";
    const AUDIENCE: Audience = Audience::Hosts;
    const EFFECT: Effect = Effect::Creates;

    fn narrow_schema(properties: &mut Value, role: Role) {
        if role.person {
            properties["team"] =
                json!({"type": "string", "description": "An existing Team. Without it, a new one is made."});
        } else {
            retain(properties, |key| !["no_budget", "node", "project", "permission"].contains(&key));
        }
    }

    async fn call(self, call: Call) -> Result<Value> {
        let permission = Some(json::argument("permission", "Permission", &self.permission)?);
        let Self { objective, members, budget_usd, budget_tokens, budget_turns, no_budget, .. } = self;
        let placement =
            Placement { node: self.node, project: self.project, permission, ..Placement::default() };
        let budget = NextBudget {
            limits: Budget { budget_usd, budget_tokens, budget_turns, ..Budget::default() },
            no_budget,
        };
        let run = run::open(&call.context, call.named_team, placement, objective, &members, budget).await?;
        Ok(run.to_json())
    }
}

/// Show the run: what each member is doing, what it has cost, and what needs somebody.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunStatus {}

impl Tool for RunStatus {
    const NAME: &'static str = "team_run_status";
    const AUDIENCE: Audience = Audience::Hosts;
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        to_object(call.read(v1::GetRunRequest { scope: call.scope.clone() }).await?.run)
    }
}

/// List what has happened in the run, in order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunEvents {
    /// The cursor of the last page.
    after_seq: i64,
}

impl Tool for RunEvents {
    const NAME: &'static str = "team_run_events";
    const AUDIENCE: Audience = Audience::Hosts;
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, after_seq) = (call.scope.clone(), self.after_seq);
        let mut page =
            call.read(v1::ListEventsRequest { scope, after_seq, limit: EVENTS, wait_ms: 0 }).await?;
        page.events.iter_mut().for_each(|event| event.detail = clip(&event.detail, 300).into_owned());
        Ok(page.to_json())
    }
}

/// Sum up the board in at most 500 characters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BoardSummary {}

impl Tool for BoardSummary {
    const NAME: &'static str = "team_run_board_summary";
    const AUDIENCE: Audience = Audience::Hosts;
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        Ok(call.read(v1::GetBoardSummaryRequest { scope: call.scope.clone() }).await?.to_json())
    }
}

/// Pause, resume, complete or cancel the run, or change its budget. Or act on a managed member: steer adds text to its
/// running turn, interrupt ends that turn, close stops it until reopen, and retire is for good.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["action"]))]
pub struct RunControl {
    #[schemars(extend("enum" = ACTIONS))]
    action: String,
    member: String,
    /// For complete, your closing report; for steer, the input; otherwise a reason.
    text: String,
    budget_usd: Option<f64>,
    budget_tokens: Option<i64>,
    budget_turns: Option<i64>,
}

impl Tool for RunControl {
    const NAME: &'static str = "team_run_control";
    const AUDIENCE: Audience = Audience::Hosts;

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, idempotency_key) = call.scope_and_key();
        let Self { member, text, budget_usd, budget_tokens, budget_turns, .. } = self;
        to_object(match action(&self.action, &ACTIONS)? {
            "pause" => call.send(v1::PauseRunRequest { scope, idempotency_key, interrupt: false }).await?.run,
            "resume" => call.send(v1::ResumeRunRequest { scope, idempotency_key }).await?.run,
            "complete" => {
                call.send(v1::CompleteRunRequest { scope, idempotency_key, summary: text }).await?.run
            }
            "cancel" => call.send(v1::CancelRunRequest { scope, idempotency_key, reason: text }).await?.run,
            "budget" => {
                let budget = Budget { budget_usd, budget_tokens, budget_turns, ..Budget::default() }.given();
                call.send(v1::SetBudgetRequest { scope, idempotency_key, budget, clear: false }).await?.run
            }
            of_a_member => {
                let kind =
                    json::argument("action", "ControlKind", of_a_member)?.try_into().unwrap_or_default();
                return Ok(CONFIRMATION.send(&call.context, scope, member, kind, text).await?.to_json());
            }
        })
    }
}
