//! A Request: one state machine for questions, authorizations and delegations. Who may move it, and who is told.

pub mod delegation;
mod news;
#[cfg(test)]
mod table;

use std::time::SystemTime;

use harness_proto::{
    Code, Result,
    ids::{Handle, PersonId, RequestId, TeamId, Version, WorkId},
};
use serde::{Deserialize, Serialize};

use super::{
    check_version,
    cross_team::{Address, CrossTeamMessage},
    delivery::Wakes,
    message::{DesiredResponse, Urgency},
    team::Team,
    words,
};

/// For one asker.
pub const MOST_OPEN: usize = 200;

words! {
    pub enum Kind { Question, Authorization, Delegation }
    pub enum Status { Requested, Accepted, InProgress, Blocked, Completed, Declined, Cancelled }
}

impl Status {
    pub fn next(self) -> &'static [Self] {
        use Status::*;
        match self {
            Requested => &[Accepted, Declined, Cancelled],
            Accepted => &[InProgress, Blocked, Cancelled],
            InProgress => &[Blocked, Completed, Cancelled],
            Blocked => &[InProgress, Cancelled],
            Completed | Declined | Cancelled => &[],
        }
    }

    pub fn is_final(self) -> bool {
        self.next().is_empty()
    }

    /// The command that leads to it.
    fn verb(self) -> &'static str {
        match self {
            Self::Requested => "ask",
            Self::Accepted => "accept",
            Self::InProgress => "start",
            Self::Blocked => "block",
            Self::Completed => "complete",
            Self::Declined => "decline",
            Self::Cancelled => "cancel",
        }
    }
}

words! {
    pub enum Answer { Act, Defer, Context }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Response {
    pub answer: Answer,
    pub text: String,
    pub by: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub status: Status,
    pub version: Version,
    pub from: Address,
    /// For a delegation, the Host at the time. Whoever governs that Team speaks for it.
    pub to: Address,
    pub asked: Asked,
    pub work: Option<(WorkId, Handle)>,
    pub notified: bool,
    pub response: Option<Response>,
    /// What came with its latest change of status.
    pub reason: String,
    pub evidence: Vec<String>,
    pub delegation: delegation::Progress,
    pub created_at: SystemTime,
}

/// The part that is stored as its asker gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub kind: Kind,
    pub body: String,
    pub urgency: Urgency,
    pub desired_response: DesiredResponse,
    pub blast_radius: String,
    pub options: Vec<String>,
    pub limits: String,
    pub expected_evidence: String,
    pub input_revision: Option<String>,
}

/// What a caller is to one Request.
#[derive(Clone, Debug)]
pub struct RequestActor {
    pub who: Address,
    /// A person, and no agent on their login.
    pub in_person: bool,
    /// The Teams that it is a member of, and those that it governs.
    pub teams: Vec<TeamId>,
    pub governs: Vec<TeamId>,
}

#[derive(Clone, Debug, Default)]
pub struct Grounds {
    pub reason: String,
    pub evidence: Vec<String>,
}

/// A Request as it is afterwards, and who is to hear of that.
pub type Change = (Request, Vec<CrossTeamMessage>);

impl RequestActor {
    pub fn new<'a>(who: Address, in_person: bool, teams: impl IntoIterator<Item = &'a Team>) -> Self {
        let mut actor = Self { who, in_person, teams: Vec::new(), governs: Vec::new() };
        for team in teams {
            let placed = actor.who.place.as_ref().and_then(|place| team.member(place.member));
            let Some(member) = actor.who.person.map_or(placed, |id| team.person(id)) else { continue };
            actor.teams.push(team.id);
            actor.governs.extend(team.governed_by(member).then_some(team.id));
        }
        actor
    }

    fn governs(&self, party: &Address) -> bool {
        party.team().is_some_and(|team| self.governs.contains(&team))
    }

    pub fn is_with(&self, party: &Address) -> bool {
        self.who.id() == party.id() || party.team().is_some_and(|team| self.teams.contains(&team))
    }
}

impl Request {
    pub fn new(
        from: Address,
        to: Address,
        asked: Asked,
        work: Option<(WorkId, Handle)>,
        now: SystemTime,
    ) -> Result<Self> {
        if asked.kind == Kind::Authorization && to.person.is_none() {
            return Err(Code::InvalidArgument
                .because("only a person can decide an authorization", "Name one, with --to-person."));
        }
        if from.person.is_none() && from.id() == to.id() {
            return Err(Code::InvalidArgument.because("that address is your own", "Ask somebody else."));
        }
        Ok(Self {
            id: RequestId::generate(),
            status: Status::Requested,
            version: Version(1),
            from,
            to,
            asked,
            work,
            notified: false,
            response: None,
            reason: String::new(),
            evidence: Vec::new(),
            delegation: Default::default(),
            created_at: now,
        })
    }

    pub fn kind(&self) -> Kind {
        self.asked.kind
    }

    pub fn addressee(&self) -> String {
        let team = self.to.place.as_ref().filter(|_| self.kind() == Kind::Delegation);
        team.map_or_else(|| self.to.to_string(), |place| place.team_name.to_string())
    }

    /// Whether its asker still has something to wait for.
    pub fn is_awaited(&self) -> bool {
        let is_unanswered = match self.kind() {
            Kind::Question => self.answer().is_none_or(|answer| answer == Answer::Defer),
            Kind::Authorization => self.status == Status::Requested && !self.is_approved(),
            Kind::Delegation => true,
        };
        is_unanswered && !self.status.is_final()
    }

    fn answer(&self) -> Option<Answer> {
        self.response.as_ref().map(|response| response.answer)
    }

    /// Whether it is waiting for that person to do something.
    pub fn needs(&self, person: PersonId) -> bool {
        let is_under_way = self.delegation.target.is_some() && !self.delegation.cancellation_requested;
        self.to.person == Some(person) && self.is_awaited() && !is_under_way
    }

    fn is_approved(&self) -> bool {
        self.status == Status::Accepted
            || (self.status == Status::Requested && self.answer() == Some(Answer::Act))
    }

    fn is_for(&self, actor: &RequestActor) -> bool {
        if self.kind() == Kind::Delegation { actor.governs(&self.to) } else { actor.who.id() == self.to.id() }
    }

    fn is_from(&self, actor: &RequestActor) -> bool {
        actor.governs(&self.from) || (actor.who.id() == self.from.id() && self.kind() != Kind::Delegation)
    }

    pub fn check_reader(&self, actor: &RequestActor) -> Result<()> {
        if actor.is_with(&self.from) || actor.is_with(&self.to) {
            return Ok(());
        }
        Err(Code::NotAuthorized
            .because("you have no part in that Request", "`harness request list` shows yours."))
    }

    fn check_addressee(&self, actor: &RequestActor) -> Result<()> {
        if self.kind() == Kind::Authorization && !actor.in_person {
            return Err(Code::NotAuthorized.because(
                "no agent decides an authorization, not even on a person's login",
                format!(
                    "{} must accept or decline {} themselves, in their own terminal. Silence is not approval.",
                    self.to, self.id
                ),
            ));
        }
        if !self.is_for(actor) {
            let whom = if self.kind() == Kind::Delegation { "the Host of " } else { "" };
            return Err(Code::NotAuthorized
                .because(format!("that Request is for {whom}{}", self.addressee()), "Leave it to them."));
        }
        Ok(())
    }

    fn check_version(&self, expected: Option<Version>) -> Result<()> {
        check_version("that Request", self.version, expected, || {
            "Reread it with `harness request show`.".to_owned()
        })
    }

    fn changed(&self) -> Self {
        Self { version: self.version.next(), ..self.clone() }
    }

    pub fn respond(
        &self,
        actor: &RequestActor,
        expected: Option<Version>,
        answer: Answer,
        text: String,
    ) -> Result<Change> {
        self.check_addressee(actor)?;
        self.check_version(expected)?;
        if self.status.is_final() {
            return Err(Code::InvalidTransition.because(
                format!("that Request is {}", self.status),
                "Write to its asker with `harness send`.",
            ));
        }
        if self.kind() == Kind::Authorization && self.status != Status::Requested && answer == Answer::Defer {
            return Err(Code::InvalidTransition.because(
                "that authorization has been approved, so it cannot be put off",
                format!("Take the approval back with `harness request cancel {} --reason R`.", self.id),
            ));
        }
        let after =
            Self { response: Some(Response { answer, text, by: actor.who.to_string() }), ..self.changed() };
        let messages = news::for_asker(&after, &actor.who, true);
        Ok((after, messages))
    }

    pub fn step(
        &self,
        actor: &RequestActor,
        expected: Option<Version>,
        to: Status,
        grounds: Grounds,
    ) -> Result<Change> {
        // Whoever is on both sides cancels as the addressee, which needs nobody's consent.
        let is_withdrawal =
            to == Status::Cancelled && self.is_from(actor) && self.check_addressee(actor).is_err();
        if !is_withdrawal {
            self.check_addressee(actor)?;
        }
        self.check_version(expected)?;
        self.check_move(to, &grounds)?;

        if is_withdrawal && self.delegation.target.is_some() {
            let mut after = Self { reason: grounds.reason, ..self.changed() };
            after.delegation.cancellation_requested = true;
            let messages =
                (!self.delegation.cancellation_requested).then(|| news::for_addressee(&after, &actor.who));
            return Ok((after, Vec::from_iter(messages)));
        }
        let (after, mut messages) = self.moved(&actor.who, to, grounds);
        messages.extend(is_withdrawal.then(|| news::for_addressee(&after, &actor.who)));
        Ok((after, messages))
    }

    fn check_move(&self, to: Status, grounds: &Grounds) -> Result<()> {
        let follows_work = matches!(to, Status::InProgress | Status::Blocked | Status::Completed);
        if !self.status.next().contains(&to) {
            let verbs: Vec<&str> = self.status.next().iter().map(|next| next.verb()).collect();
            let next_step = if verbs.is_empty() {
                "That is final.".to_owned()
            } else {
                format!("From there: {}.", verbs.join(", "))
            };
            return Err(Code::InvalidTransition
                .because(format!("cannot {} a Request that is {}", to.verb(), self.status), next_step));
        }
        if let Some((_, handle)) = self.delegation.target.filter(|_| follows_work) {
            return Err(Code::InvalidTransition.because(
                format!("the status of that delegation follows {handle}"),
                "Move the Work instead.",
            ));
        }
        match (to, grounds.reason.trim().is_empty()) {
            (Status::Declined, true) => {
                Err(Code::InvalidArgument.because("declining needs a reason", "Give one with --reason."))
            }
            (Status::Completed, true) if grounds.evidence.is_empty() => Err(Code::EvidenceMissing.because(
                "completing a Request needs evidence",
                "Give --evidence, or --no-evidence-because.",
            )),
            _ => Ok(()),
        }
    }

    /// The move itself. An ending is a response if there has been none, and so is a person's decision.
    pub fn moved(&self, by: &Address, status: Status, grounds: Grounds) -> Change {
        let mut after = Self { status, reason: grounds.reason, evidence: grounds.evidence, ..self.changed() };
        let so_far = self.answer().filter(|answer| *answer != Answer::Defer);
        let is_authorization = self.kind() == Kind::Authorization;
        let answer = match status {
            Status::Accepted if is_authorization && so_far != Some(Answer::Act) => Some(Answer::Act),
            Status::Completed if so_far.is_none() => Some(Answer::Act),
            Status::Declined | Status::Cancelled if so_far.is_none() || is_authorization => {
                Some(Answer::Context)
            }
            _ => None,
        };
        if let Some(answer) = answer {
            let text = after.explanation();
            let text = if text.is_empty() { after.status_word().to_owned() } else { text };
            after.response = Some(Response { answer, text, by: by.to_string() });
        }
        let messages = news::for_asker(&after, by, answer.is_some());
        (after, messages)
    }

    /// For when one of its parties is gone.
    pub fn abandoned(&self, gone: &Address, reason: &str) -> Change {
        let (after, mut messages) =
            self.moved(gone, Status::Cancelled, Grounds { reason: reason.to_owned(), evidence: Vec::new() });
        messages.push(news::for_addressee(&after, gone));
        (after, messages)
    }

    /// For when what it was about is given up. That is no cause for a turn.
    pub fn lapsed(&self, by: &Address, reason: &str) -> Change {
        let (after, messages) = self.abandoned(by, reason);
        (
            after,
            messages.into_iter().map(|message| CrossTeamMessage { wakes: Wakes::Never, ..message }).collect(),
        )
    }

    /// What its addressee is first sent.
    pub fn announcement(&self) -> CrossTeamMessage {
        news::for_addressee(self, &self.from)
    }

    fn explanation(&self) -> String {
        let parts = [&self.delegation.summary, &self.reason].into_iter().chain(&self.evidence);
        parts.filter(|part| !part.is_empty()).cloned().collect::<Vec<String>>().join("\n")
    }

    /// Its status, in the word that says most.
    fn status_word(&self) -> &'static str {
        match (self.kind(), self.status) {
            (Kind::Authorization, _) if self.is_approved() => "approved",
            (Kind::Authorization, Status::Requested) => "not decided",
            (_, Status::Requested) => "open",
            (_, status) => status.word(),
        }
    }
}
