//! The record of what happened in a Team.

use std::time::SystemTime;

use harness_proto::ids::{Handle, Seq, Version, WorkId};

use super::{words, work::Work};

words! {
    pub enum EventKind {
        TeamCreated,
        TeamArchived,
        TeamSucceeded,
        TeamCeilingChanged,
        TeamInstructed,
        DelegationAllowed,
        DelegationWithdrawn,
        MemberAdded,
        MemberJoined,
        MemberUpdated,
        MemberRemoved,
        MemberClosed,
        MemberReopened,
        MemberFellBack,
        MemberWentBack,
        PoolScaled,
        HelperAdded,
        HelperRemoved,
        HelperOffline,
        HelperOnline,
        OwnerAdded,
        HostChanged,
        TicketCreated,
        TicketRevoked,
        RunCreated,
        RunUpdated,
        RunPaused,
        RunResumed,
        BudgetChanged,
        RunCompleted,
        RunCancelled,
        WorkCreated,
        WorkAssigned,
        WorkClaimed,
        WorkStarted,
        WorkBlocked,
        WorkResumed,
        WorkSetAside,
        WorkSubmitted,
        WorkChangesRequested,
        WorkReturned,
        WorkAccepted,
        WorkLanded,
        WorkReleased,
        WorkTakenBack,
        WorkRebound,
        WorkCancelled,
        WorkUpdated,
        WorkDependenciesChanged,
        WorkReady,
        WorkReverted,
        WorkDependencyCancelled,
        WorkProgress,
        WorkFinding,
        WorkFailure,
        WorkFilesSaved,
        WorkInspected,
        WorkHeldUp,
        WorkQueued,
        GateJudged,
        GateWaived,
        GateRerun,
        CheckFlaky,
        CheckerAdded,
        CheckerRemoved,
        CheckerFailed,
        LeaseTaken,
        LeaseExpired,
        SyncRequested,
        SyncEnded,
        IntegrationRestored,
        ResultTaken,
        DatabaseRestored,
        MessageSent,
        MessageReceived,
        MessageAcknowledged,
        MessageRepeated,
        MemberWaiting,
        MemberSaid,
        RequestRaised,
        RequestUpdated,
        InsightRecorded,
        AlertRaised,
        TurnStarted,
        TurnEnded,
        ControlRequested,
        ControlEnded,
        SessionStopped,
        SessionStarted,
        SessionReset,
        SessionResolved,
        SessionAttached,
        SessionDetached,
    }
}

impl EventKind {
    /// Whether it raises a Work's version.
    pub fn changes_work(self) -> bool {
        (Self::WorkCreated..=Self::WorkDependenciesChanged).contains(&self)
    }

    /// Whether it is only for the record, and gives neither the turn rules nor the Node anything new.
    pub fn is_inert(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            TurnStarted
                | WorkProgress
                | WorkFinding
                | WorkFailure
                | WorkFilesSaved
                | InsightRecorded
                | MemberSaid
        )
    }

    /// Whether it changes what replicas keep in memory with the roster.
    pub fn changes_roster(self) -> bool {
        matches!(
            self,
            Self::MemberAdded
                | Self::MemberJoined
                | Self::MemberUpdated
                | Self::TeamCeilingChanged
                | Self::MemberRemoved
                | Self::MemberClosed
                | Self::MemberReopened
                | Self::PoolScaled
                | Self::HelperAdded
                | Self::HelperRemoved
                | Self::TeamArchived
                | Self::OwnerAdded
                | Self::TeamInstructed
                | Self::RunCreated
                | Self::RunUpdated
        )
    }
}

/// The Work that an event is about, as it stood afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub id: WorkId,
    pub handle: Handle,
    pub version: Version,
}

impl From<&Work> for Subject {
    fn from(work: &Work) -> Self {
        Self { id: work.id, handle: work.handle, version: work.version }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub seq: Seq,
    pub kind: EventKind,
    pub actor: String,
    pub subject: Option<Subject>,
    pub detail: String,
    /// What else a search is to find it by, such as a Message's body. It is not read back.
    pub searched: String,
    /// The database's time, once it is stored.
    pub at: Option<SystemTime>,
}
