//! WorkDeliveries: how an owner learns that somebody else changed their Work, and when.

use std::time::SystemTime;

use harness_proto::ids::{DeliveryId, Handle, MembershipId, Seq};

use super::{event::Subject, words};

words! {
    pub enum Kind {
        Assigned,
        Resumed,
        ChangesRequested,
        Rebound,
        Blocked,
        Updated,
        Accepted,
        Reassigned,
        Released,
        Cancelled,
    }
}

impl Kind {
    /// Whether it asks the recipient to act. The other kinds start no turn, and ride along with the next.
    pub fn gives_work(self) -> bool {
        matches!(self, Self::Assigned | Self::Resumed | Self::ChangesRequested | Self::Rebound)
    }
}

words! {
    pub enum State { Queued, Delivered, Acknowledged, Expired, Uncertain }
}

words! {
    /// What shows that a delivery arrived.
    pub enum Proof { Receipt, Pull }
}

/// A delivery to be queued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub to: MembershipId,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: DeliveryId,
    pub seq: Seq,
    pub to: MembershipId,
    pub kind: Kind,
    pub from: String,
    pub reason: String,
    pub state: State,
    pub proof: Option<Proof>,
    pub created_at: SystemTime,
    /// The Work as it stands now.
    pub work: Subject,
    pub title: String,
    pub ready: bool,
}

impl Delivery {
    /// Work is handed over only when it is ready and its owner is free, or already on it.
    pub fn is_due(&self, working_on: Option<Handle>) -> bool {
        !self.kind.gives_work() || (self.ready && working_on.is_none_or(|handle| handle == self.work.handle))
    }
}
