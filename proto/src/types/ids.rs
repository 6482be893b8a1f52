//! A type for each kind of id and counter, so that one cannot be passed for another.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Code, Error};

macro_rules! ids {
    ($($name:ident: $noun:literal),+ $(,)?) => {$(
        #[doc = concat!("The id of ", $noun, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
        #[cfg_attr(feature = "postgres", derive(postgres_types::ToSql, postgres_types::FromSql), postgres(transparent))]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }

            /// A few random characters, to keep apart files and branches that share a name.
            pub fn suffix(self) -> String {
                format!("{:06x}", self.0.as_u128() & 0xff_ffff)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                text.parse().map(Self).map_err(|_| {
                    Code::InvalidArgument.because(format!("{text:?} is not the id of {}", $noun), "Give a UUID.")
                })
            }
        }
    )+};
}

ids! {
    AgentId: "an AgentMember",
    ControlId: "a control",
    DeliveryId: "a delivery",
    NodeQueryId: "an errand",
    InsightId: "an Insight",
    InstanceId: "a daemon process",
    InvitationId: "an invitation",
    LeaseId: "a lease",
    LinkId: "a Node's stream",
    MemberRunId: "a MemberRun",
    MembershipId: "a membership",
    MessageId: "a Message",
    NodeId: "a Node",
    NotificationId: "a notification",
    NotifierId: "a notifier",
    PersonId: "a person",
    ProjectId: "a project",
    RequestId: "a Request",
    RunId: "a run",
    SessionId: "a session",
    TeamId: "a Team",
    TicketId: "a ticket",
    TurnId: "a turn",
    WorkId: "a Work",
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident: $prefix:literal),+ $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
        #[cfg_attr(feature = "postgres", derive(postgres_types::ToSql, postgres_types::FromSql), postgres(transparent))]
        #[display("{}{}", $prefix, self.0)]
        pub struct $name(pub i64);

        impl $name {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }
    )+};
}

counters! {
    /// A Work's short name within its Team.
    Handle: "W",
    /// A Message's short name within its Team: the number of the event that sent it.
    MessageHandle: "M",
    /// Rises with each start of a Node's daemon.
    NodeGeneration: "",
    /// Rises with every write to a Team, whether or not it has an event.
    Revision: "",
    /// An event's number within its Team.
    Seq: "",
    /// Rises with each provider process of a session.
    SessionGeneration: "",
    /// Rises by one with each change of a Work, a Request or an Insight.
    Version: "",
}

impl Handle {
    pub fn parse(text: &str) -> Option<Self> {
        number_after(['W', 'w'], text).map(Self)
    }
}

impl MessageHandle {
    pub fn parse(text: &str) -> Option<Self> {
        number_after(['M', 'm'], text).map(Self)
    }
}

fn number_after(prefix: [char; 2], text: &str) -> Option<i64> {
    text.strip_prefix(prefix).filter(|rest| rest.bytes().all(|b| b.is_ascii_digit()))?.parse().ok()
}
