//! Mail whose sender need not be in its recipient's Team. Direct messages and all news of Requests go this way.
//!
//! Sending it only adds a row, and the recipient's Team takes that in under its own lock. So no command holds two Teams.

use std::fmt;

use harness_proto::{
    Code, Name, Result,
    ids::{MembershipId, MessageId, PersonId, RequestId, TeamId, WorkId},
    text::some_of,
};
use serde::{Deserialize, Serialize};

use super::{
    delivery::{Class, Delivery, Wakes},
    event::Subject,
    message::{self, Content, Copy, Message, Urgency},
    team::{Member, Team},
    work::Holder,
};

/// A person, an agent, or a person as the member of a Team.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub name: Name,
    pub person: Option<PersonId>,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub team: TeamId,
    pub team_name: Name,
    pub member: MembershipId,
}

impl Address {
    pub fn member(team: &Team, member: &Member) -> Self {
        let place = Place { team: team.id, team_name: team.name.clone(), member: member.id };
        Self { name: member.name.clone(), person: member.person(), place: Some(place) }
    }

    /// As a member of `team`, if they are one.
    pub fn person(id: PersonId, name: Name, team: Option<&Team>) -> Self {
        let placed = team.and_then(|team| Some(Self::member(team, team.person(id)?)));
        placed.unwrap_or(Self { name, person: Some(id), place: None })
    }

    /// A person is the same in every Team.
    pub fn id(&self) -> uuid::Uuid {
        self.person.map(|id| id.0).or(self.place.as_ref().map(|place| place.member.0)).unwrap_or_default()
    }

    pub fn team(&self) -> Option<TeamId> {
        self.place.as_ref().map(|place| place.team)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) if self.person.is_none() => write!(f, "{}/{}", place.team_name, self.name),
            _ => self.name.fmt(f),
        }
    }
}

/// The one that an address stands for. `what` completes "there is no …".
pub fn only(mut matches: Vec<Address>, what: &str) -> Result<Address> {
    if matches.len() > 1 {
        let candidates = some_of(matches.iter().map(|it| format!("{it} ({})", it.id())), 12);
        return Err(Code::AmbiguousRecipient.because(
            format!("there is more than one {what}: {candidates}"),
            "Name one of them, with --to-agent.",
        ));
    }
    matches
        .pop()
        .ok_or_else(|| Code::NotFound.because(format!("there is no {what}"), "`harness who` lists everyone."))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossTeamMessage {
    pub id: MessageId,
    pub to: Address,
    /// Who stands in for `to` in its Team.
    pub reader: Reader,
    pub kind: message::Kind,
    pub body: String,
    pub urgency: Urgency,
    pub wakes: Wakes,
    /// It is outstanding until its Request is dealt with.
    pub lasts: bool,
    /// Its Request has its response, or has ended.
    pub ends_waits: bool,
    /// The Work of the recipient's Team that it is about.
    pub work: Option<WorkId>,
    #[serde(rename = "mark")]
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    Itself,
    /// Whoever is the Host when it arrives.
    Host,
    /// The Work's owner, or else the Host.
    Owner,
    /// The Host, unless that is who `Owner` stands for.
    HostToo,
    /// It only ends waits.
    Nobody,
}

/// What a Message that came this way has besides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub from: Address,
    pub request: Option<RequestId>,
    /// Only Harness's own words, names and numbers.
    pub notice: String,
}

impl CrossTeamMessage {
    /// One that wakes nobody.
    pub fn note(origin: Origin, to: Address, body: String) -> Self {
        Self {
            id: MessageId::generate(),
            to,
            reader: Reader::Itself,
            kind: message::Kind::Note,
            body,
            urgency: Urgency::Normal,
            wakes: Wakes::Never,
            lasts: false,
            ends_waits: false,
            work: None,
            origin,
        }
    }

    pub fn direct(from: Address, to: Address, body: String, can_answer: bool) -> Self {
        let whom = if from.person.is_some() {
            format!("--to-person {from} --personally")
        } else {
            format!("--to-agent {from}")
        };
        let answer = match can_answer {
            true => format!("To answer: `harness send {whom} --body TEXT`."),
            false => "You can write only to the members of your own Team.".to_owned(),
        };
        let notice = format!("A direct message, which carries no authority. {answer}");
        Self::note(Origin { from, request: None, notice }, to, body)
    }

    /// What was unread in `old` when that was succeeded. An open Request is asked again, or cancelled, by itself.
    pub fn forwarded(message: Message, old: &Team, to: Address) -> Option<Self> {
        let Message { sender, content, kind, work, origin, .. } = message;
        let about = work.map(|work| format!(", about its {}", work.handle)).unwrap_or_default();
        let notice = format!("It was unread in Team {}{about}. To answer, send new mail.", old.name);
        let origin = match origin {
            Some(origin) if origin.request.is_some() && content.response_required => return None,
            Some(origin) => origin,
            None => {
                let gone = || Address { name: sender.name, person: None, place: None };
                let from = old.member(sender.id).map_or_else(gone, |it| Address::member(old, it));
                Origin { from, request: None, notice }
            }
        };
        let body =
            content.options.iter().fold(content.body, |all, option| format!("{all}\n\nOption: {option}"));
        let is_kept = matches!(kind, message::Kind::Answer | message::Kind::Progress);
        let kind = if is_kept { kind } else { message::Kind::Note };
        Some(Self { kind, ..Self::note(origin, to, body) })
    }

    /// `owner` is that of its Work. `None` if nobody in `team` is to have it.
    pub fn recipient<'a>(&self, team: &'a Team, owner: Option<MembershipId>) -> Option<&'a Member> {
        let owner = owner.and_then(|id| team.member(id)).filter(|owner| !owner.is_ci());
        match self.reader {
            Reader::Itself => team.member(self.to.place.as_ref()?.member),
            Reader::Host => team.member(team.host),
            Reader::Owner => owner.or(team.member(team.host)),
            Reader::HostToo => owner.filter(|owner| owner.id != team.host).and(team.member(team.host)),
            Reader::Nobody => None,
        }
    }

    /// The Message that it becomes, as the Team's latest event.
    pub fn into_message(self, team: &Team, to: &Member, work: Option<Subject>) -> Message {
        let Self { id, kind, body, urgency, wakes, lasts, origin, .. } = self;
        let sender = origin.from.place.as_ref().map_or(MembershipId(origin.from.id()), |place| place.member);
        let delivery = Delivery {
            from: team.member(sender).map(|member| member.id),
            urgency,
            wakes,
            lasts,
            ..Delivery::queued(team.seq, to.id, Class::Mail(kind), id.0)
        };
        Message {
            id,
            seq: team.seq,
            sender: Holder { id: sender, name: origin.from.name.clone() },
            kind,
            content: Content { urgency, response_required: lasts, ..Content::plain(body) },
            work,
            correlation: origin.request.map_or(id.0, |request| request.0),
            causation: None,
            copies: vec![Copy { delivery, to: to.name.clone(), in_turn: false }],
            origin: Some(origin),
            created_at: None,
        }
    }
}
