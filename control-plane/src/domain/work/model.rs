//! What a Work is made of.

use std::{fmt, str::FromStr};

use harness_proto::{
    Code, Error, Gate, Name, Result,
    identity::sha256,
    ids::{Handle, MembershipId, NodeId, RequestId, RunId, SessionId, Version, WorkId},
    text::web_address,
};
use serde::{Deserialize, Serialize};

use super::assessment::Assessment;
use crate::domain::{
    budget::Usage, check_version, not_found, paths::OwnedPath, roster::HARNESS, team::Member, words,
};

words! {
    pub enum Status { Open, InProgress, Blocked, Review, Done, Cancelled }
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Open, Self::InProgress, Self::Blocked, Self::Review, Self::Done, Self::Cancelled];

    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

words! {
    /// The schema and `store/live.rs` have this order too.
    #[derive(Default)]
    pub enum Priority { Low, #[default] Normal, High, Urgent }

    #[derive(Default)]
    pub enum ClaimMode {
        #[default]
        TeamClaim,
        HostAssign,
        /// A managed member has filed it. It is offered to nobody, and no run waits for it.
        Proposal,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    /// The span that created it, if that was traced.
    pub trace: Option<String>,
    pub id: WorkId,
    pub handle: Handle,
    pub run: RunId,
    pub version: Version,
    pub state: State,
    /// The WorkExecutionBinding: the session of the managed owner that started it.
    pub binding: Option<SessionId>,
    /// The reason or feedback that came with its latest change of status.
    pub reason: String,
    pub submission: Submission,
    pub assessment: Assessment,
    pub terms: Terms,
    pub parent: Option<Handle>,
    pub dependencies: Vec<WorkSummary>,
    pub creator: Holder,
    /// The delegation that it was made for.
    pub request: Option<RequestId>,
    /// What it is a copy of: Work that is retried, or Work of an earlier Team.
    pub original: Option<WorkId>,
    pub source: Option<Source>,
    /// The helper's Node on which its branch was last worked on.
    pub helper_node: Option<NodeId>,
    pub usage: Usage,
    /// What it takes out again, the last to have landed first.
    pub reverts: Vec<Landed>,
    pub reverted_by: Option<Handle>,
}

/// A Work, and its merge into the integration branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landed {
    pub id: WorkId,
    pub handle: Handle,
    pub commit: String,
}

/// The item of a plan, or the issue, that a Work was imported from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    /// Of the item as it was last read.
    pub digest: Vec<u8>,
}

impl Source {
    /// The form in which sources are compared.
    pub fn key(&self) -> Vec<u8> {
        sha256(self.name.to_lowercase().as_bytes()).into()
    }

    /// `OWNER/NAME#NUMBER`, if it is an issue on GitHub.
    pub fn issue(&self) -> Option<String> {
        let address = web_address(&self.name)?;
        let parts: Vec<&str> = address.path_segments()?.collect();
        let [owner, name, "issues", number] = parts[..] else { return None };
        number.parse::<u64>().ok().map(|number| format!("{owner}/{name}#{number}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Open(Option<Holder>),
    InProgress(Holder),
    Blocked(Holder),
    Review(Holder),
    Done(Holder),
    Cancelled(Option<Holder>),
}

/// A member as Work remembers it, also after it has left the Team.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub id: MembershipId,
    pub name: Name,
}

/// What is asked for: the part that `update` edits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub title: String,
    pub context: String,
    pub completion_criteria: String,
    pub priority: Priority,
    pub claim_mode: ClaimMode,
    pub eligible_roles: Vec<Name>,
    pub paths: Vec<OwnedPath>,
    pub gates: Vec<Gate>,
    /// An agent with a lower ceiling wrote one of its inline checks, so they never run with full access.
    pub confined: bool,
    /// Who has accepted it in advance, for when its gates have passed.
    pub pre_accepted_by: Option<MembershipId>,
    /// A run's acceptance in advance does not cover it.
    pub needs_acceptance: bool,
    /// Its owner is told to send the Host a plan before it changes anything.
    pub plan_first: bool,
}

impl Terms {
    pub fn titled(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Makes a proposal ordinary Work. If the Host does that, it is as good as the Host's own.
    pub(super) fn adopt(&mut self, mode: ClaimMode, by_host: bool) {
        if self.claim_mode == ClaimMode::Proposal {
            (self.claim_mode, self.needs_acceptance) = (mode, !by_host);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Submission {
    pub summary: String,
    pub candidate: Option<String>,
    pub artifact_refs: Vec<String>,
    pub check_refs: Vec<String>,
    /// The starts of the summaries before this one, oldest first.
    pub earlier_summaries: Vec<String>,
    /// Only in Work that was read without its long texts: what the summary gives as its result.
    pub brief_result: Option<String>,
}

/// Another Work, seen from one that refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkSummary {
    pub id: WorkId,
    pub handle: Handle,
    pub status: Status,
}

impl WorkSummary {
    /// For Work that is about to be created.
    pub(super) fn new(handle: Handle) -> Self {
        Self { id: WorkId::generate(), handle, status: Status::Open }
    }
}

/// How a caller names a Work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkRef {
    Id(WorkId),
    Handle(Handle),
    /// The one that the caller is on.
    Current,
}

impl Work {
    pub fn status(&self) -> Status {
        match self.state {
            State::Open(_) => Status::Open,
            State::InProgress(_) => Status::InProgress,
            State::Blocked(_) => Status::Blocked,
            State::Review(_) => Status::Review,
            State::Done(_) => Status::Done,
            State::Cancelled(_) => Status::Cancelled,
        }
    }

    pub fn owner(&self) -> Option<&Holder> {
        match &self.state {
            State::Open(owner) | State::Cancelled(owner) => owner.as_ref(),
            State::InProgress(owner) | State::Blocked(owner) | State::Review(owner) | State::Done(owner) => {
                Some(owner)
            }
        }
    }

    pub fn is_owned_by(&self, member: &Member) -> bool {
        self.owner().is_some_and(|owner| owner.id == member.id)
    }

    /// Whether no member has worked on it: it is a revert, or a commit of the user's, that Harness has submitted.
    pub fn is_harness_own(&self) -> bool {
        self.owner().is_some_and(|owner| owner.id.0.is_nil())
    }

    pub fn dependency_handles(&self) -> Vec<Handle> {
        self.dependencies.iter().map(|dependency| dependency.handle).collect()
    }

    pub fn waits_for(&self) -> impl Iterator<Item = &WorkSummary> {
        self.dependencies.iter().filter(|dependency| dependency.status != Status::Done)
    }

    pub fn is_ready(&self) -> bool {
        self.waits_for().next().is_none()
    }

    /// Whether it waits for something that will never be done.
    pub fn is_stranded(&self) -> bool {
        !self.status().is_final() && self.waits_for().any(|link| link.status == Status::Cancelled)
    }

    pub fn summary(&self) -> WorkSummary {
        WorkSummary { id: self.id, handle: self.handle, status: self.status() }
    }

    pub fn check_version(&self, expected: Option<Version>) -> Result<()> {
        check_version(self.handle, self.version, expected, || {
            format!("Reread it with `harness work show --work-id {}`, then decide again.", self.handle)
        })
    }
}

/// Whether a Work that is for `roles` is open to `member`.
pub fn suits(roles: &[Name], member: &Member) -> bool {
    roles.is_empty() || roles.iter().any(|role| role.matches(&member.role))
}

impl State {
    /// `None` for a status that needs an owner and has none.
    pub fn from_parts(status: Status, owner: Option<Holder>) -> Option<Self> {
        Some(match status {
            Status::Open => Self::Open(owner),
            Status::InProgress => Self::InProgress(owner?),
            Status::Blocked => Self::Blocked(owner?),
            Status::Review => Self::Review(owner?),
            Status::Done => Self::Done(owner?),
            Status::Cancelled => Self::Cancelled(owner),
        })
    }
}

impl Holder {
    pub fn harness() -> Self {
        Self { id: MembershipId(uuid::Uuid::nil()), name: Name::derive(HARNESS, HARNESS) }
    }
}

impl From<&Member> for Holder {
    fn from(member: &Member) -> Self {
        Self { id: member.id, name: member.name.clone() }
    }
}

impl WorkRef {
    pub fn names(self, link: &WorkSummary) -> bool {
        self == Self::Id(link.id) || self == Self::Handle(link.handle)
    }

    pub fn not_found(self) -> Error {
        match self {
            Self::Current => Code::NotFound.because("you have no current Work", "Name one with --work-id."),
            _ => Code::NotFound.because(format!("there is no Work {self}"), "See `harness work list`."),
        }
    }
}

impl FromStr for WorkRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::Current);
        }
        let found = Handle::parse(text).map(Self::Handle).or_else(|| text.parse().ok().map(Self::Id));
        let next_step = "Give a handle such as W12, or an id; `harness work list` shows them.";
        found.ok_or_else(|| not_found("there is no Work", text, next_step))
    }
}

impl fmt::Display for WorkRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Handle(handle) => handle.fmt(f),
            Self::Current => f.write_str("(current)"),
        }
    }
}
