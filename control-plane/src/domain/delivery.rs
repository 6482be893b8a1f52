//! Deliveries: one recipient's copy of a change to its Work, of a Message or of an alert, and how far it has come.

use std::time::{Duration, SystemTime};

use harness_proto::ids::{DeliveryId, MembershipId, Seq, WorkId};
use uuid::Uuid;

use super::{
    alert,
    event::Subject,
    message::{self, Message, Urgency},
    team::Actor,
    words,
    work::Work,
};

words! {
    /// What somebody else did to the recipient's Work.
    pub enum Kind {
        Assigned,
        Resumed,
        ChangesRequested,
        Returned,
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
        matches!(
            self,
            Self::Assigned | Self::Resumed | Self::ChangesRequested | Self::Returned | Self::Rebound
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Work(Kind),
    Mail(message::Kind),
    Alert(alert::Kind),
}

impl Class {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Work(kind) => kind.word(),
            Self::Mail(kind) => kind.word(),
            Self::Alert(kind) => kind.word(),
        }
    }
}

words! {
    pub enum State { Queued, Delivered, Acknowledged, Expired, Uncertain, Failed }

    /// What shows that a delivery arrived.
    pub enum Proof { Receipt, Pull, Operator }

    /// Whether it is cause for a turn.
    pub enum Wakes {
        Never,
        /// Agents' mail, which the loop breaker can mute.
        UnlessLooping,
        Always,
    }

    /// What has been done about mail that was left unacknowledged.
    pub enum Reminder {
        None,
        /// It is to be given once more.
        Due,
        Repeated,
        Escalated,
    }
}

/// A change to Work that its owner is to hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub to: MembershipId,
    pub kind: Kind,
}

/// All that the rules need, and none of the text.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: DeliveryId,
    pub seq: Seq,
    pub to: MembershipId,
    pub from: Option<MembershipId>,
    pub class: Class,
    /// The id of its Work, of its Message, or of whatever its alert is about.
    pub topic: Uuid,
    pub urgency: Urgency,
    pub wakes: Wakes,
    /// Whether it is outstanding even after it is delivered: until it is acknowledged, or its cause is gone.
    pub lasts: bool,
    /// Whether its sender is waiting for an answer.
    pub awaited: bool,
    /// The sender's Work that gets no continuation until then.
    pub holds: Option<WorkId>,
    pub state: State,
    pub proof: Option<Proof>,
    pub reminder: Reminder,
    /// Since it was last queued, delivered or reminded of.
    pub age: Duration,
}

impl Delivery {
    /// One that wakes nobody, and is over once it is delivered.
    pub fn queued(seq: Seq, to: MembershipId, class: Class, topic: Uuid) -> Self {
        Self {
            id: DeliveryId::generate(),
            seq,
            to,
            from: None,
            class,
            topic,
            urgency: Urgency::Normal,
            wakes: Wakes::Never,
            lasts: false,
            awaited: false,
            holds: None,
            state: State::Queued,
            proof: None,
            reminder: Reminder::None,
            age: Duration::ZERO,
        }
    }

    pub fn gives_work(&self) -> bool {
        matches!(self.class, Class::Work(kind) if kind.gives_work())
    }

    pub fn is_outstanding(&self) -> bool {
        matches!(self.state, State::Queued | State::Uncertain)
            || (self.lasts && self.state == State::Delivered)
    }

    /// Whether a turn may carry it. What may already have arrived is never pushed again, except as the one reminder.
    pub fn is_to_push(&self) -> bool {
        self.state == State::Queued
            || (self.reminder == Reminder::Due && (self.is_outstanding() || self.is_owed()))
    }

    /// Whether its recipient has it, and its sender is still waiting for the answer.
    pub fn is_owed(&self) -> bool {
        self.awaited && matches!(self.state, State::Delivered | State::Acknowledged)
    }

    /// The recipient has read it for itself.
    pub fn pull(&mut self) {
        (self.state, self.proof) = (State::Delivered, self.proof.or(Some(Proof::Pull)));
        if self.reminder == Reminder::Due {
            self.reminder = Reminder::Repeated;
        }
    }

    pub fn is_unread(&self) -> bool {
        self.is_to_push() || self.state == State::Uncertain
    }
}

/// A delivery with its words.
#[derive(Clone, Debug)]
pub struct DeliveryContent {
    pub delivery: Delivery,
    /// Who wrote `quote`.
    pub sender: String,
    /// Harness's own words, in an alert.
    pub text: String,
    pub quote: String,
    /// The Work as it stands now, and its title.
    pub work: Option<Subject>,
    pub title: String,
    pub message: Option<Message>,
    /// The database's time, once it is stored.
    pub created_at: Option<SystemTime>,
}

impl DeliveryContent {
    /// Puts each Message into the delivery that brings it.
    pub fn enclose(contents: &mut [Self], messages: Vec<Message>) {
        for message in messages {
            if let Some(content) = contents.iter_mut().find(|content| content.delivery.topic == message.id.0)
            {
                content.message = Some(message);
            }
        }
    }

    /// How much of other parties' text it has.
    pub fn bytes(&self) -> usize {
        self.quote.len() + self.message.as_ref().map_or(0, |message| message.content.body.len())
    }

    pub fn blank(delivery: Delivery, sender: &str, work: Option<Subject>) -> Self {
        Self {
            delivery,
            sender: sender.to_owned(),
            text: String::new(),
            quote: String::new(),
            work,
            title: String::new(),
            message: None,
            created_at: None,
        }
    }
}

impl Notice {
    pub fn delivery(&self, seq: Seq, actor: Actor, work: &Work) -> DeliveryContent {
        let gives_work = self.kind.gives_work();
        let delivery = Delivery {
            from: actor.id(),
            wakes: if gives_work { Wakes::Always } else { Wakes::Never },
            lasts: gives_work,
            ..Delivery::queued(seq, self.to, Class::Work(self.kind), work.id.0)
        };
        let blank = DeliveryContent::blank(delivery, actor.name(), Some(work.into()));
        DeliveryContent { quote: work.reason.clone(), ..blank }
    }
}
