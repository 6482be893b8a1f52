//! Messages: who gets one, whom it wakes, and what it answers and acknowledges.

use std::time::SystemTime;

use harness_proto::{
    Code, Name, Result,
    ids::{DeliveryId, MembershipId, MessageHandle, MessageId, Seq, WorkId},
    report_form,
    text::some_of,
};
use uuid::Uuid;

use super::{
    alert,
    cross_team::Origin,
    delivery::{Class, Delivery, State, Wakes},
    event::Subject,
    roster::ALL,
    team::{Member, Team},
    words,
    work::Holder,
};

words! {
    pub enum Kind {
        Note,
        Question,
        Answer,
        Progress,
        Blocker,
        Handoff,
        ReviewRequest,
        ReviewResult,
        Control,
        Broadcast,
    }

    pub enum Urgency { Low, Normal, High }
    pub enum DesiredResponse { Action, Context, Review }
}

#[derive(Clone, Debug)]
pub struct Message {
    pub id: MessageId,
    pub seq: Seq,
    pub sender: Holder,
    pub kind: Kind,
    pub content: Content,
    pub work: Option<Subject>,
    pub correlation: Uuid,
    pub causation: Option<MessageId>,
    pub copies: Vec<Copy>,
    /// Set if it came as a cross-Team message.
    pub origin: Option<Origin>,
    /// The database's time, once it is stored.
    pub created_at: Option<SystemTime>,
}

/// The part that is stored as its sender gave it.
#[derive(Clone, Debug)]
pub struct Content {
    pub body: String,
    pub urgency: Urgency,
    pub desired_response: Option<DesiredResponse>,
    pub response_required: bool,
    pub options: Vec<String>,
    pub recommended: Option<String>,
}

impl Content {
    /// It asks for nothing.
    pub fn plain(body: String) -> Self {
        let (urgency, options) = (Urgency::Normal, Vec::new());
        Self { body, urgency, desired_response: None, response_required: false, options, recommended: None }
    }
}

/// One recipient's.
#[derive(Clone, Debug)]
pub struct Copy {
    pub delivery: Delivery,
    pub to: Name,
    /// It is in the prompt of the recipient's open turn, whose receipt may still be on its way.
    pub in_turn: bool,
}

/// A Message to be sent, with what it refers to.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: MessageId,
    pub to: Vec<String>,
    pub kind: Option<Kind>,
    pub content: Content,
    pub work: Option<Subject>,
    pub correlation: Option<Uuid>,
    pub cause: Option<Message>,
    /// The sender's own Work that it concerns, or else the one that the sender is on.
    pub own_work: Option<WorkId>,
}

/// A Message, and what follows from sending it.
#[derive(Clone, Debug)]
pub struct Sending {
    pub message: Message,
    /// The Messages whose senders now have their answer.
    pub answers: Vec<Uuid>,
    /// The sender's own copy of what it replies to. To reply, it must have read that somewhere.
    pub acknowledges: Option<DeliveryId>,
}

impl Message {
    pub fn handle(&self) -> MessageHandle {
        MessageHandle(self.seq.0)
    }

    /// Whether its sender stops to wait for an answer.
    pub fn asks(&self) -> bool {
        matches!(self.kind, Kind::Question | Kind::Blocker | Kind::ReviewRequest)
            || self.content.response_required
            || self.content.desired_response.is_some()
    }

    pub fn needs_acknowledgement(&self) -> bool {
        self.asks() || self.kind == Kind::Handoff
    }

    pub fn copy_for(&self, member: MembershipId) -> Option<&Copy> {
        self.copies.iter().find(|copy| copy.delivery.to == member)
    }

    /// Changes one recipient's copy.
    pub fn mark(&mut self, member: MembershipId, change: impl Fn(&mut Delivery)) {
        self.copies.iter_mut().map(|copy| &mut copy.delivery).filter(|own| own.to == member).for_each(change);
    }

    pub fn check_reader(&self, team: &Team, reader: &Member) -> Result<()> {
        if self.sender.id == reader.id || self.copy_for(reader.id).is_some() {
            return Ok(());
        }
        team.require_host(reader, "read other members' mail")
    }
}

impl Draft {
    /// One that replies to nothing, and is about no Work.
    pub fn new(to: &[MembershipId], kind: Kind, content: Content) -> Self {
        let (id, to) = (MessageId::generate(), to.iter().map(ToString::to_string).collect());
        Self { id, to, kind: Some(kind), content, work: None, correlation: None, cause: None, own_work: None }
    }

    /// A question about the sender's own `work`, which waits for the answer.
    pub fn question(to: &[MembershipId], content: Content, work: Option<Subject>) -> Self {
        let content = Content { response_required: true, ..content };
        Self { work, own_work: work.map(|work| work.id), ..Self::new(to, Kind::Question, content) }
    }
}

impl Copy {
    fn can_be_acknowledged(&self) -> bool {
        self.delivery.state == State::Delivered || (self.in_turn && self.delivery.is_outstanding())
    }
}

/// `questions` are the deliveries to `sender` whose own senders are still waiting.
pub fn send(team: &Team, sender: &Member, draft: Draft, questions: &[Delivery]) -> Result<Sending> {
    if let Some(cause) = &draft.cause {
        cause.check_reader(team, sender)?;
        if let Some(origin) = cause.origin.as_ref().filter(|_| draft.to.is_empty()) {
            let cause = "that Message came from a Request or from outside the Team, so a reply would not reach its sender";
            return Err(Code::InvalidArgument.because(cause, &origin.notice));
        }
    }
    let (recipients, kind) = (recipients(team, sender, &draft)?, kind_of(&draft));
    check_content(kind, &draft.content)?;

    let Draft { id, content, work, correlation, cause, own_work, .. } = draft;
    let work = work.or(cause.as_ref().and_then(|cause| cause.work));
    let inherited = cause.as_ref().map(|cause| cause.correlation);
    let mut message = Message {
        id,
        seq: team.seq.next(),
        sender: sender.into(),
        kind,
        content,
        work,
        correlation: correlation.or(inherited).or(work.map(|work| work.id.0)).unwrap_or(id.0),
        causation: cause.as_ref().map(|cause| cause.id),
        copies: Vec::new(),
        origin: None,
        created_at: None,
    };

    let is_answered = |question: &&Delivery| {
        recipients.iter().any(|it| Some(it.id) == question.from) && answers(team, sender, &message, question)
    };
    let answered: Vec<&Delivery> = questions.iter().filter(is_answered).collect();
    for recipient in recipients {
        let replies_to_theirs =
            cause.as_ref().is_some_and(|cause| cause.asks() && cause.sender.id == recipient.id);
        let is_answer = (replies_to_theirs && kind != Kind::Progress)
            || answered.iter().any(|question| question.from == Some(recipient.id));
        let delivery = Delivery {
            from: Some(sender.id),
            urgency: message.content.urgency,
            wakes: wakes(team, sender, recipient, &message, is_answer),
            lasts: message.needs_acknowledgement(),
            awaited: message.asks() && recipient.id != sender.id,
            holds: own_work.filter(|_| message.asks()),
            ..Delivery::queued(message.seq, recipient.id, Class::Mail(kind), id.0)
        };
        message.copies.push(Copy { delivery, to: recipient.name.clone(), in_turn: false });
    }
    let own_copy = cause.as_ref().and_then(|cause| cause.copy_for(sender.id));
    Ok(Sending {
        message,
        answers: answered.iter().map(|question| question.topic).collect(),
        acknowledges: own_copy
            .filter(|copy| copy.delivery.is_outstanding() || copy.can_be_acknowledged())
            .map(|copy| copy.delivery.id),
    })
}

/// The copy to mark, or `None` if that has been done already.
pub fn acknowledge(actor: &Member, message: &Message) -> Result<Option<DeliveryId>> {
    let copy = message.copy_for(actor.id).ok_or_else(|| {
        Code::NotAuthorized.because("only a recipient can acknowledge a Message", "Leave it to them.")
    })?;
    match copy.delivery.state {
        State::Acknowledged => Ok(None),
        _ if copy.can_be_acknowledged() => Ok(Some(copy.delivery.id)),
        state => Err(Code::InvalidTransition.because(
            format!("your copy of that Message is {state}, not delivered"),
            format!("Read it first, with `harness member message show --message-id {}`.", message.handle()),
        )),
    }
}

fn recipients<'a>(team: &'a Team, sender: &Member, draft: &Draft) -> Result<Vec<&'a Member>> {
    let mut ids: Vec<MembershipId> = Vec::new();
    for name in &draft.to {
        if name.eq_ignore_ascii_case(ALL) {
            let others = team.members.iter().filter(|member| member.id != sender.id && member.takes_mail());
            ids.extend(others.map(|member| member.id));
        } else {
            ids.push(team.named(name)?.id);
        }
    }
    match (&draft.to[..], &draft.cause) {
        ([], Some(cause)) if cause.sender.id == sender.id => {
            ids.extend(cause.copies.iter().map(|c| c.delivery.to))
        }
        ([], Some(cause)) if team.member(cause.sender.id).is_none() => {
            return Err(Code::NotFound.because(
                format!("{}, who sent that Message, has left the Team", cause.sender.name),
                "Acknowledge it instead, with `harness member message ack`.",
            ));
        }
        ([], Some(cause)) => ids.push(cause.sender.id),
        ([], None) if !draft.content.options.is_empty() => ids = alert::askable(team, sender.id),
        _ => {}
    }
    let recipients: Vec<&Member> = team.members.iter().filter(|member| ids.contains(&member.id)).collect();
    recipients.iter().try_for_each(|member| member.check_present())?;
    if let Some(runner) = recipients.iter().find(|member| member.is_ci()) {
        return Err(Code::InvalidArgument.because(
            format!("{} is a CI runner, and reads no mail", runner.name),
            format!("Assign it Work, or put the gate ci:{} on one.", runner.name),
        ));
    }
    if let Some(closed) = recipients.iter().find(|member| member.closed) {
        let open = team.members.iter().filter(|member| member.takes_mail()).map(|member| &member.name);
        return Err(Code::InvalidTransition.because(
            format!("{} is closed, and takes no mail (those who do: {})", closed.name, some_of(open, 40)),
            format!("Write to another, or run `harness team-run reopen --member {}`.", closed.name),
        ));
    }
    if recipients.is_empty() {
        return Err(Code::InvalidArgument.because(
            "there is nobody for this Message to go to",
            "Name another member with --to; `harness team show` lists them.",
        ));
    }
    Ok(recipients)
}

fn kind_of(draft: &Draft) -> Kind {
    draft.kind.unwrap_or(match &draft.cause {
        _ if !draft.content.options.is_empty() => Kind::Question,
        Some(cause) if cause.kind == Kind::ReviewRequest => Kind::ReviewResult,
        Some(cause) if cause.asks() => Kind::Answer,
        _ if draft.to.iter().any(|name| name.eq_ignore_ascii_case(ALL)) => Kind::Broadcast,
        _ => Kind::Note,
    })
}

fn check_content(kind: Kind, content: &Content) -> Result<()> {
    if kind == Kind::Handoff && report_form::lacks_evidence(&content.body) {
        return Err(Code::EvidenceMissing.because(
            "this handoff states a RESULT, and gives no EVIDENCE",
            "Add an EVIDENCE section: the commands that you ran, and what they printed.",
        ));
    }
    if content.recommended.as_ref().is_some_and(|choice| !content.options.contains(choice)) {
        return Err(Code::InvalidArgument.because(
            "the recommendation is not one of the options",
            "Give --recommend the same text as one --option.",
        ));
    }
    Ok(())
}

/// A reply answers what it replies to. Mail that replies to nothing answers everything that its recipient has asked,
/// if it is called an answer, or if it comes from somebody in charge who has seen the question.
fn answers(team: &Team, sender: &Member, message: &Message, question: &Delivery) -> bool {
    match (message.kind, message.causation) {
        (Kind::Progress, _) | (Kind::Broadcast, None) => false,
        (_, Some(cause)) => cause.0 == question.topic,
        (Kind::Answer | Kind::ReviewResult, None) => true,
        (_, None) => speaks_with_authority(team, sender) && question.state != State::Queued,
    }
}

fn wakes(team: &Team, sender: &Member, recipient: &Member, message: &Message, is_answer: bool) -> Wakes {
    let needs_acknowledgement = message.needs_acknowledgement();
    let mere_progress = message.kind == Kind::Progress && recipient.id == team.host && !needs_acknowledgement;
    let calls_for_a_turn = needs_acknowledgement || is_answer || speaks_with_authority(team, sender);
    if recipient.id == sender.id || mere_progress || !calls_for_a_turn {
        Wakes::Never
    } else if sender.is_agent() {
        Wakes::UnlessLooping
    } else {
        Wakes::Always
    }
}

fn speaks_with_authority(team: &Team, sender: &Member) -> bool {
    sender.id == team.host || !sender.is_agent()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::examples::{self, mail};

    #[test]
    fn mail_wakes_only_those_whom_it_gives_a_cause() {
        use {Kind::*, Wakes::*};
        let team = examples::team();
        let table = [
            ("dev", "qa", Note, Never),
            ("dev", "qa", Answer, Never),
            ("dev", "lead", Note, Never),
            ("owner", "lead", Progress, Never),
            ("dev", "dev", Question, Never),
            ("dev", "qa", Question, UnlessLooping),
            ("dev", "qa", Handoff, UnlessLooping),
            ("dev", "lead", Blocker, UnlessLooping),
            ("lead", "dev", Note, UnlessLooping),
            ("owner", "dev", Note, Always),
        ];
        for (from, to, kind, expected) in table {
            let sent = send(&team, team.named(from).unwrap(), mail(to, kind), &[]).unwrap();
            assert_eq!(sent.message.copies[0].delivery.wakes, expected, "{kind} from {from} to {to}");
        }
    }

    #[test]
    fn a_reply_goes_back_in_the_same_conversation_and_wakes_the_asker() {
        let team = examples::team();
        let (dev, qa) = (team.named("dev").unwrap(), team.named("qa").unwrap());
        let mut question = send(&team, dev, mail("qa", Kind::Question), &[]).unwrap().message;
        question.copies[0].delivery.state = State::Delivered;
        let asked = [question.copies[0].delivery.clone()];

        let aside = send(&team, qa, mail("dev", Kind::Note), &asked).unwrap();
        assert!(aside.answers.is_empty());

        let draft = Draft { to: vec![], kind: None, cause: Some(question.clone()), ..mail("", Kind::Note) };
        let Sending { message, answers, acknowledges } = send(&team, qa, draft, &asked).unwrap();
        assert_eq!((message.kind, message.correlation), (Kind::Answer, question.id.0));
        assert_eq!((answers, acknowledges), (vec![question.id.0], Some(asked[0].id)));
        assert_eq!(message.copy_for(dev.id).unwrap().delivery.wakes, Wakes::UnlessLooping);
    }
}
