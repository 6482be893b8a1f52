//! A Team's integration branch, as the board has it, and bringing the project's base into it.

use harness_proto::{
    Code, Result,
    ids::{Seq, WorkId},
};

use super::{
    alert::{self, Alert},
    node::Landing,
    paths::OwnedPath,
    team::{Member, Team},
    work::{Priority, Terms},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Integration {
    /// It changes only in the transaction that lands a Work or ends a sync. The branch follows.
    pub head: Option<String>,
    /// The event that asked for the sync that is under way.
    pub sync: Option<Seq>,
    /// That sync opens a run, whose turns wait for it.
    pub opening: bool,
    pub last_sync: String,
    pub sync_failed: bool,
    /// The unfinished Work that an earlier sync made of its conflict.
    pub sync_work: Option<WorkId>,
    pub seen: BranchStatus,
}

/// What the Node last saw.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BranchStatus {
    pub tip: Option<String>,
    pub base: String,
    pub behind: i64,
    pub trouble: Option<String>,
}

impl Integration {
    pub fn sync_job(&self) -> Option<String> {
        self.sync.map(|seq| format!("sync {seq} {}", self.head.as_deref().unwrap_or_default()))
    }

    /// Whether the Node has yet to move the branch, and can.
    pub fn is_moving(&self) -> bool {
        self.seen.tip != self.head && self.head.is_some() && self.seen.trouble.is_none()
    }
}

pub fn check_sync(team: &Team, actor: &Member) -> Result<()> {
    team.require_host(actor, "bring the base in")?;
    let why = match team.landing() {
        Some(Landing::Branch) => return Ok(()),
        Some(Landing::Pr) => "its Work lands by pull request, and starts from the base as it is then",
        None => "it has no git project",
    };
    Err(Code::InvalidTransition
        .because(format!("Team {} has no integration branch: {why}", team.name), "There is nothing to sync."))
}

/// The Work that a sync becomes if the base does not merge cleanly, or fails the checks once it has.
pub fn merging_work(team: &Team, commit: &str, obstacle: &str) -> Result<Terms> {
    Ok(Terms {
        context: format!(
            "Harness could not bring the project's base into {}. Run `git merge {commit}` on this Work's branch, put \
             right what stands in the way, commit, and submit.\n\n{obstacle}",
            team.integration_branch()
        ),
        completion_criteria: format!("The candidate contains {commit}, and keeps what both sides meant."),
        priority: Priority::High,
        paths: vec![OwnedPath::parse(".")?],
        ..Terms::titled("Merge the base into the integration branch")
    })
}

pub fn sync_alert(team: &Team, cause: &str) -> Alert {
    let text = "The base could not be brought into the integration branch. `harness team sync` tries again.";
    alert::from_node(team, alert::Kind::SyncFailed, text, cause)
}

pub fn rewrite_alert(team: &Team, cause: &str) -> Alert {
    let text = "The base was rewritten, and the integration branch no longer has all that had landed. Take what you \
                want from the old branch; `harness team sync` then ends this alert.";
    alert::from_node(team, alert::Kind::SyncFailed, text, cause)
}
