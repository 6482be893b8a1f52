//! The tools as a managed member sees them: few, with few arguments, and answering in short text. Every word is paid for
//! in each of its requests, and its report does the rest. What is not listed here still works when it is called.

use harness_proto::{
    Result,
    text::{both_ends, clip},
};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::{Role, tool::retain};

const RESULT_BYTES: usize = 16 << 10;
/// Of one text among several, such as a Work's context.
const FIELD_BYTES: usize = 6 << 10;
const LONG_FIELDS: [&str; 2] = ["diff", "log"];
/// A handle or a name says the same, or it is of no use to an agent.
const LEFT_OUT: &str = "id team team_id team_run_id member_run_id session_id native_session_id work_id correlation_id \
                        causation_id seq created_at last_heartbeat dashboard_url deliveries delivery has_log evaluator";

pub struct Listing {
    name: &'static str,
    about: &'static str,
    /// Its arguments, and the actions among them, for any member. `None` if it is for the Host alone.
    members: Option<(&'static str, &'static str)>,
    hosts: (&'static str, &'static str),
}

const LISTINGS: [Listing; 10] = [
    Listing {
        name: "work_show",
        about: "Read a Work, or its history, diff or log. Your prompt already has your own.",
        members: Some(("work_id part", "")),
        hosts: ("work_id part", ""),
    },
    Listing {
        name: "work_check",
        about: "Run your Work's gates on its files now, as Harness will. While busy, call again.",
        members: Some(("", "")),
        hosts: ("work_id", ""),
    },
    Listing {
        name: "work_create",
        about: "Put Work on the board. A member's is a proposal for the Host.",
        members: Some(("title context", "")),
        hosts: ("title context owner depends_on paths checks plan_first accept_when_green", ""),
    },
    Listing {
        name: "work_update",
        about: "Rule on a Work, or move it. To finish your own, end your turn with a report instead.",
        members: Some(("action work_id expected_version reason", "approve reject release")),
        hosts: (
            "action work_id expected_version reason owner context paths checks result_summary",
            "accept request_changes approve reject resume edit assign rebind submit cancel rerun",
        ),
    },
    Listing {
        name: "send_message",
        about: "Write to members of your Team, or reply to one. It never changes Work.",
        members: Some(("to reply_to text response_required", "")),
        hosts: ("to reply_to text response_required", ""),
    },
    Listing {
        name: "teamwork_request",
        about: "Ask a person to approve an effect outside the workspace, or respond to a Request.",
        members: Some(("action text blast_radius request_id response", "authorize respond")),
        hosts: ("action text blast_radius request_id response", "authorize respond accept decline"),
    },
    Listing {
        name: "work_list",
        about: "List the run's Work, a line each.",
        members: None,
        hosts: ("status", ""),
    },
    Listing {
        name: "read_messages",
        about: "Read the mail and alerts that have come during this turn.",
        members: None,
        hosts: ("", ""),
    },
    Listing {
        name: "team_run_status",
        about: "Show what each member is doing, and the cost.",
        members: None,
        hosts: ("", ""),
    },
    Listing {
        name: "team_run_control",
        about: "Complete or pause the run, or steer or interrupt a member's turn.",
        members: None,
        hosts: ("action member text", "complete pause steer interrupt"),
    },
];

/// `None` if `role` is not offered that tool, or is not managed.
pub fn listing(name: &str, role: Role) -> Option<&'static Listing> {
    LISTINGS.iter().find(|it| role.managed && it.name == name && (role.host || it.members.is_some()))
}

pub fn has(name: &str) -> bool {
    LISTINGS.iter().any(|it| it.name == name)
}

impl Listing {
    pub fn narrow(&self, schema: &mut Value, role: Role) {
        let (arguments, actions) = self.members.filter(|_| !role.host).unwrap_or(self.hosts);
        retain(&mut schema["properties"], |key| arguments.split(' ').any(|kept| kept == key));
        if !actions.is_empty() {
            schema["properties"]["action"]["enum"] = actions.split(' ').collect();
            schema["required"] = json!(["action"]);
        }
        schema["description"] = self.about.into();
    }
}

pub fn result(outcome: Result<Value>) -> CallToolResult {
    match outcome {
        Ok(value) => {
            CallToolResult::success(vec![ContentBlock::text(both_ends(&lines(&value), RESULT_BYTES))])
        }
        Err(error) => {
            CallToolResult::error(vec![ContentBlock::text(format!("{error}. {}", error.next_step))])
        }
    }
}

/// A line for each field that says something. What spans lines is indented, so that it cannot pass for a field.
fn lines(value: &Value) -> String {
    let indented = |text: &str| text.trim_end().replace('\n', "\n  ");
    match value {
        Value::Object(fields) => {
            let has_handle = fields.get("handle").is_some_and(|handle| !handle.is_null());
            let is_left_out =
                |key: &str| LEFT_OUT.split(' ').any(|it| it == key) && (key != "id" || has_handle);
            let line = |(key, value): (&String, &Value)| {
                let most_bytes = if value.is_string() && !LONG_FIELDS.contains(&&**key) {
                    FIELD_BYTES
                } else {
                    RESULT_BYTES
                };
                let text = Some(lines(value)).filter(|text| !text.is_empty() && !is_left_out(key))?;
                let gap = if text.contains('\n') { "\n  " } else { " " };
                Some(format!("{key}:{gap}{}\n", indented(&clip(&text, most_bytes))))
            };
            fields.iter().filter_map(line).collect()
        }
        Value::Array(items) => items.iter().map(|item| format!("- {}\n", indented(&lines(item)))).collect(),
        Value::String(text) => text.clone(),
        Value::Null | Value::Bool(false) => String::new(),
        Value::Number(number) if number.as_f64() == Some(0.0) => String::new(),
        other => other.to_string(),
    }
}
