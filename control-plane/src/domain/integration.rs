//! A Team's integration branch, as the board has it, and bringing the project's base into it.

use harness_proto::{
    Code, Gate, Result,
    ids::{Seq, WorkId},
};
use serde::{Deserialize, Serialize};

use super::{
    alert::{self, Alert},
    node::Landing,
    paths::OwnedPath,
    team::{Member, Team},
    work::{Priority, Terms, Work, assessment::GateStatus, job},
};

const MOST_TAKES: usize = 10;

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
    /// The commit of the base that the last sync was about.
    pub base_commit: String,
    /// Those that the last landing passed. A sync that has to merge is held to them too.
    pub checks: Vec<Gate>,
    pub taken: Taken,
    /// The landed Work whose new tests are next to be tried without its code.
    pub untried: Option<WorkId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taken {
    /// Work that was final by this event needs no more reporting.
    pub through: Seq,
    /// The latest, oldest first.
    pub unmerged: Vec<Take>,
    /// The head of the last take that was found in the base.
    pub merged_head: Option<String>,
}

/// A branch that a person has made, with the files of `head` on top of `base_commit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Take {
    pub head: String,
    pub base_commit: String,
    pub branch: String,
    pub commit: String,
    pub pushed_to: Option<String>,
}

/// What a sync has seen of the base.
#[derive(Clone, Debug, Default)]
pub struct Base {
    pub commit: String,
    pub remote_ahead: i64,
    /// The head of a take that is in it.
    pub merged_head: Option<String>,
}

impl Taken {
    pub fn add(&mut self, take: Take, through: Seq) {
        self.unmerged.retain(|earlier| *earlier != take);
        self.unmerged.push(take);
        self.unmerged.drain(..self.unmerged.len().saturating_sub(MOST_TAKES));
        self.through = self.through.max(through);
    }

    /// The takes before that one have nothing more.
    pub fn note_merged(&mut self, head: String) {
        self.unmerged
            .drain(..self.unmerged.iter().rposition(|take| take.head == head).map_or(0, |last| last + 1));
        self.merged_head = Some(head);
    }
}

/// What the Node last saw.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BranchStatus {
    pub tip: Option<String>,
    pub base: String,
    pub behind: i64,
    /// How many commits the base's remote is known to have that the base lacks.
    pub remote_ahead: i64,
    pub trouble: Option<String>,
}

impl Integration {
    /// What a successor's branch starts with. The events that `through` counts stay behind.
    pub fn inherited(self) -> Self {
        Self { checks: self.checks, taken: Taken { through: Seq(0), ..self.taken }, ..Self::default() }
    }

    pub fn sync_job(&self) -> Option<String> {
        self.sync.map(|seq| format!("sync {seq} {}", self.head.as_deref().unwrap_or_default()))
    }

    /// Whether a branch that is missing has been deleted on purpose. It is the user's from the end of one run until
    /// the next has looked for it.
    pub fn may_be_deleted(&self, team: &Team) -> bool {
        (self.opening || !team.run_is_open) && self.seen.tip.is_some()
    }

    /// Whether the Node has yet to move the branch, and can.
    pub fn is_moving(&self) -> bool {
        self.seen.tip != self.head && self.head.is_some() && self.seen.trouble.is_none()
    }
}

/// The checks that `works` have passed, and that may run under the Team's own ceiling.
pub fn checks_of<'a>(team: &Team, works: impl Iterator<Item = &'a Work>) -> Vec<Gate> {
    let mut checks: Vec<Gate> = Vec::new();
    for work in works.filter(|work| job::permission(team, work) >= team.permission) {
        let passed =
            work.assessment.with(GateStatus::Passed).filter(|it| it.gate.is_check() && it.is_evidence());
        let new: Vec<Gate> = passed.map(|it| it.gate.clone()).filter(|gate| !checks.contains(gate)).collect();
        checks.extend(new);
    }
    checks
}

/// What has landed is for people to take, to revert and to clear away.
pub fn require_person(team: &Team, actor: &Member, act: &str) -> Result<()> {
    if actor.is_agent() { team.require_owner(actor, act) } else { team.require_host(actor, act) }
}

pub fn require_branch(team: &Team) -> Result<()> {
    let why = match team.landing() {
        Some(Landing::Branch) => return Ok(()),
        Some(Landing::Pr) => "its Work lands by pull request, and starts from the base as it is then",
        None => "it has no git project",
    };
    Err(Code::InvalidTransition.because(
        format!("Team {} has no integration branch: {why}", team.name),
        "Use git on its results themselves.",
    ))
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

pub fn loss_alert(team: &Team, cause: &str) -> Alert {
    let text = "After a change of the base, the integration branch no longer has all that had landed. Take what you \
                want from the old branch; `harness team sync` then ends this alert.";
    alert::from_node(team, alert::Kind::SyncFailed, text, cause)
}
