//! What can be done to a Work: the one list behind the commands, the `work_update` tool and the console's buttons.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumIter, EnumMessage, EnumProperty, EnumString, IntoEnumIterator};

use crate::{Calls, Code, Result, json, text::clip, v1};

/// One with `flags` is a command of the same name, whose help is its comment. The others have commands of their own.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Display, EnumIter, EnumMessage, EnumProperty, EnumString,
)]
#[strum(serialize_all = "snake_case")]
pub enum WorkAction {
    /// Take unowned, ready Work, and start it.
    #[strum(props(flags = ""))]
    Claim,
    /// Start your own Work. Your worktree is put on its branch.
    #[strum(props(flags = ""))]
    Start,
    /// Say that Work cannot go on, and why.
    #[strum(props(flags = "reason on"))]
    Block,
    /// Let blocked Work go on.
    #[strum(props(flags = "reason"))]
    Resume,
    Report,
    Submit,
    /// Return Work to the board, unowned.
    #[strum(props(flags = "reason"))]
    Release,
    Approve,
    Reject,
    Edit,
    /// Give open Work to a member. It is delivered when it is ready and the member is free.
    #[strum(props(flags = "owner"))]
    Assign,
    /// Give unfinished Work, with its branch, to another member.
    #[strum(props(flags = "owner"))]
    Rebind,
    Accept,
    /// Return submitted Work to its owner, with what must change.
    #[strum(props(flags = "reason"))]
    RequestChanges,
    Cancel,
    Waive,
    Rerun,
}

impl WorkAction {
    /// Those from `Assign` on are of no use to other members.
    pub fn is_hosts(self) -> bool {
        self >= Self::Assign
    }
}

/// Move a Work on. Claim or start it before you act, and submit when you are done; submitted is not accepted. approve
/// and reject rule on its review gate. After VERSION_CONFLICT reread it; after CLAIM_LOST leave it alone.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["action", "expected_version"]))]
pub struct WorkUpdate {
    pub action: String,
    /// A handle such as W12, or an id. Default: your current Work.
    pub work_id: String,
    /// The version that you last saw.
    pub expected_version: Option<i64>,
    /// Why; for report, what you found; for accept, feedback.
    pub reason: String,
    /// For submit. Headings: RESULT (done, blocked, failed or partial), SUMMARY, FILES CHANGED, COMMANDS & TESTS,
    /// EVIDENCE, BLOCKERS, SUGGESTED NEXT.
    pub result_summary: String,
    /// For submit: the commit. Default: the HEAD of a worktree that Harness gave you.
    pub candidate_revision: String,
    /// For submit: what you made.
    pub artifact_refs: Vec<String>,
    /// For submit: what you ran.
    pub check_refs: Vec<String>,
    /// For report.
    #[schemars(extend("enum" = ["progress", "finding", "failure"]))]
    pub kind: String,
    /// For edit.
    pub title: Option<String>,
    /// For edit.
    pub context: Option<String>,
    /// For edit.
    pub completion_criteria: Option<String>,
    /// For edit: all that it may change.
    pub paths: Option<Vec<String>>,
    /// For edit.
    pub checks: Option<Vec<String>>,
    /// For edit.
    pub plan_first: Option<bool>,
    /// For block: Work that it needs. It resumes when that is done.
    pub depends_on: Vec<String>,
    /// For assign and rebind.
    pub owner: String,
    /// For waive and rerun.
    pub gate: String,
}

impl WorkUpdate {
    /// In any letter case, and with `-` for `_`.
    pub fn action(&self) -> Result<WorkAction> {
        self.action.trim().to_lowercase().replace('-', "_").parse().map_err(|_| {
            let all = Vec::from_iter(WorkAction::iter().map(|action| action.to_string())).join(", ");
            Code::InvalidArgument
                .because(format!("{:?} is not one of {all}", clip(&self.action, 80)), "Use one of those.")
        })
    }

    /// Makes the action's call, and returns the Work as it then is.
    pub async fn send(
        self,
        client: &impl Calls,
        scope: Option<v1::Scope>,
        idempotency_key: String,
    ) -> Result<v1::Work> {
        use WorkAction::*;
        let action = self.action()?;
        let Self { work_id: work, expected_version, reason, owner, gate, kind, .. } = self;
        let command = Some(v1::WorkCommand { scope, work, expected_version, idempotency_key });
        macro_rules! send {
            ($Request:ident { $($fields:tt)* }) => {
                client.call(v1::$Request { command, $($fields)* }).await?.work.unwrap_or_default()
            };
        }
        Ok(match action {
            Claim => send!(ClaimWorkRequest {}),
            Start => send!(StartWorkRequest {}),
            Block => {
                let depends_on = self.depends_on;
                send!(BlockWorkRequest { reason, depends_on })
            }
            Resume => send!(ResumeWorkRequest { reason }),
            Report => {
                let kind =
                    json::argument("kind", "ReportKind", if kind.is_empty() { "progress" } else { &kind })?;
                send!(ReportWorkRequest { kind, body: reason })
            }
            Submit => {
                let Self { result_summary, candidate_revision, artifact_refs, check_refs, .. } = self;
                let worktree = None;
                send!(SubmitWorkRequest {
                    result_summary,
                    candidate_revision,
                    artifact_refs,
                    check_refs,
                    worktree
                })
            }
            Release => send!(ReleaseWorkRequest { reason }),
            Approve | Reject => send!(ReviewWorkRequest { approve: action == Approve, reason }),
            Edit => {
                let Self { title, context, completion_criteria, plan_first, .. } = self;
                let [paths, checks] =
                    [self.paths, self.checks].map(|list| list.map(|values| v1::TextList { values }));
                send!(UpdateWorkRequest {
                    title,
                    context,
                    completion_criteria,
                    paths,
                    checks,
                    plan_first,
                    ..Default::default()
                })
            }
            Assign => send!(AssignWorkRequest { owner }),
            Rebind => send!(RebindWorkRequest { owner }),
            Accept => send!(AcceptWorkRequest { feedback: reason, only_if_green: false }),
            RequestChanges => send!(RequestChangesRequest { reason }),
            Cancel => send!(CancelWorkRequest { reason }),
            Waive => send!(WaiveGateRequest { gate, reason }),
            Rerun => send!(RerunGatesRequest { gate }),
        })
    }
}
