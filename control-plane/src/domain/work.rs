//! The lifecycle of a Work: who may move it, from where to where, and who is told.

pub mod assessment;
pub mod candidate;
pub mod draft;
pub mod edit;
pub mod graph;
pub mod import;
pub mod job;
pub mod judging;
mod model;
pub mod performing;
#[cfg(test)]
mod properties;
pub mod queued;
pub mod retrying;
pub mod reverting;
pub mod terms;
pub mod waiting;

use harness_proto::{
    Code, Error, Gate, Result,
    ids::{MembershipId, Version},
    text::some_of,
};

use self::assessment::Stage;
pub use self::model::{
    ClaimMode, Holder, Landed, Priority, Source, State, Status, Submission, Terms, Work, WorkRef,
    WorkSummary, suits,
};
use super::{
    delivery::{self, Kind, Notice},
    event::EventKind,
    team::{Actor, InTurn, Member, Team},
};

#[derive(Clone, Debug)]
pub enum Verb {
    Assign { owner: String },
    Claim,
    Start,
    Block { reason: String },
    Resume { reason: String },
    Submit(candidate::Proposal),
    RequestChanges { reason: String },
    Accept { feedback: String },
    Release { reason: String },
    Rebind { owner: String },
    Cancel { reason: String },
}

/// One event's worth of change to a Work, with everything that follows from it.
#[derive(Clone, Debug)]
pub struct Change {
    pub work: Work,
    pub event: EventKind,
    pub detail: String,
    pub notices: Vec<Notice>,
    /// What becomes of earlier deliveries that asked the owner to act on it.
    pub settles: Option<delivery::State>,
    /// The member whose turn must stop, because the Work was taken from it.
    pub interrupts: Option<MembershipId>,
    /// The logs of new verdicts.
    pub logs: Vec<(Gate, String)>,
}

impl Change {
    /// One that is only put on record: nobody is told or interrupted.
    fn of_record(work: Work, event: EventKind, detail: String) -> Self {
        Self { work, event, detail, notices: Vec::new(), settles: None, interrupts: None, logs: Vec::new() }
    }
}

fn require_version(actor: &Member, work: &Work, expected: Option<Version>) -> Result<()> {
    if actor.is_agent() && expected.is_none() {
        let handle = work.handle;
        return Err(Code::InvalidArgument.because(
            "an agent must say which version of the Work it is acting on",
            format!("Read it with `harness work show --work-id {handle}`, and pass --expected-version."),
        ));
    }
    work.check_version(expected)
}

/// Applies a lifecycle command. `None` means that it succeeds and changes nothing.
pub fn apply(
    team: &Team,
    actor: &Member,
    work: &Work,
    expected: Option<Version>,
    verb: Verb,
) -> Result<Option<Change>> {
    use {EventKind as Event, State::*};

    authorize(team, actor, work, &verb)?;
    require_version(actor, work, expected)?;

    if matches!(verb, Verb::Claim | Verb::Start) && work.status() == Status::Open {
        team.require_branch_at_hand(actor, work)?;
    }
    let step = Step { team, actor: actor.into(), before: work };
    let unfinished = !work.status().is_final();
    Ok(Some(match (verb, work.state.clone()) {
        (Verb::Assign { owner }, Open(_)) => step.hand_to(&owner, Event::WorkAssigned, Kind::Assigned)?,
        (Verb::Claim, Open(None)) => step.begin(actor, Event::WorkClaimed)?,
        (Verb::Start | Verb::Claim, Open(Some(_))) => step.begin(actor, Event::WorkStarted)?,
        (Verb::Start | Verb::Claim, InProgress(_)) => return Ok(None),
        (Verb::Block { reason }, InProgress(owner)) => {
            step.to(Blocked(owner), Event::WorkBlocked, reason, Some(Kind::Blocked))
        }
        (Verb::Resume { reason }, Blocked(owner)) => {
            step.send_back(owner, Event::WorkResumed, reason, Kind::Resumed)
        }
        (Verb::Submit(proposal), InProgress(owner)) => step.submit(actor, owner, proposal)?,
        (Verb::Submit(proposal), Open(Some(owner)) | Blocked(owner))
            if owner.id != actor.id && work.is_ready() =>
        {
            step.submit(actor, owner, proposal)?
        }
        (Verb::RequestChanges { reason }, Review(owner)) => {
            let mut change =
                step.send_back(owner, Event::WorkChangesRequested, reason, Kind::ChangesRequested);
            change.work.assessment.returns = 0;
            change.work.note_request(actor.id, &change.detail);
            change
        }
        (Verb::Accept { .. }, Review(_)) if work.assessment.stage == Stage::Landing => return Ok(None),
        (Verb::Accept { feedback }, Review(owner)) => step.accept(owner, feedback)?,
        (Verb::Release { reason }, Open(Some(_)) | InProgress(_) | Blocked(_)) => {
            step.take_away(Open(None), Event::WorkReleased, reason, Kind::Released)
        }
        (Verb::Rebind { owner }, _) if unfinished => {
            step.hand_to(&owner, Event::WorkRebound, Kind::Rebound)?
        }
        (Verb::Cancel { reason }, _) if unfinished => {
            step.take_away(Cancelled(work.owner().cloned()), Event::WorkCancelled, reason, Kind::Cancelled)
        }
        (verb, _) => return Err(wrong_status(work, &verb)),
    }))
}

fn authorize(team: &Team, actor: &Member, work: &Work, verb: &Verb) -> Result<()> {
    let (owns, handle, (name, _)) = (work.is_owned_by(actor), work.handle, verb.describe());
    match verb {
        Verb::Claim => check_claim(actor, work),
        Verb::Start | Verb::Submit(_) if owns => Ok(()),
        Verb::Submit(_)
            if team.governed_by(actor)
                && let Some(agent) = team.owner_of(work).filter(|it| it.session().is_some()) =>
        {
            match agent.turn == InTurn::About(handle) {
                true => Err(Code::NotAuthorized.because(
                    format!("you cannot submit {handle}: {} is in a turn on it", agent.name),
                    format!("Wait, or end that with `harness team-run interrupt --member {}`.", agent.name),
                )),
                false => Ok(()),
            }
        }
        Verb::Block { .. } | Verb::Resume { .. } | Verb::Release { .. }
            if owns || team.governed_by(actor) =>
        {
            Ok(())
        }
        Verb::Start | Verb::Submit(_) | Verb::Block { .. } | Verb::Resume { .. } | Verb::Release { .. } => {
            let (whose, next_step) = match work.owner() {
                Some(owner) => (format!("belongs to {}", owner.name), "Leave it to them."),
                None => ("has no owner".to_owned(), "Claim it first, with `harness member work claim`."),
            };
            Err(Code::NotAuthorized.because(format!("you cannot {name} {handle}: it {whose}"), next_step))
        }
        Verb::Accept { .. } if owns && actor.is_agent() => Err(Code::NotAuthorized.because(
            "an agent never accepts its own Work",
            "Leave it to the Host, or to an owner of the Team.",
        )),
        Verb::Assign { .. }
        | Verb::RequestChanges { .. }
        | Verb::Accept { .. }
        | Verb::Rebind { .. }
        | Verb::Cancel { .. } => team.require_host(actor, &format!("{name} Work")),
    }
}

/// Comes before the version is compared, so that every loser of a race hears the same thing.
fn check_claim(actor: &Member, work: &Work) -> Result<()> {
    let (handle, roles) = (work.handle, &work.terms.eligible_roles);
    Err(match work.owner() {
        Some(owner) if owner.id == actor.id => return Ok(()),
        Some(owner) => Code::ClaimLost.because(
            format!("{handle} belongs to {}", owner.name),
            "Leave it alone; `harness work list --ready` shows what else there is.",
        ),
        None if work.terms.claim_mode == ClaimMode::HostAssign => Code::NotAuthorized
            .because(format!("{handle} cannot be claimed"), "Wait for the Host to assign it."),
        None if !suits(roles, actor) => Code::NotAuthorized.because(
            format!("{handle} is for the role {}, and yours is {}", some_of(roles, 10), actor.role),
            "Choose other Work, or ask the Host to assign it to you.",
        ),
        None => return Ok(()),
    })
}

fn wrong_status(work: &Work, verb: &Verb) -> Error {
    let (name, needs) = verb.describe();
    let next_step = match work.status() {
        Status::Open if work.owner().is_none() => "It has to be claimed or assigned first.",
        Status::Open => "Its owner has to start it first, with `harness member work start`.",
        Status::InProgress => "Let its owner submit it, or move it with `harness work rebind`.",
        Status::Blocked => "Resume it first, with `harness work resume`.",
        Status::Review => {
            "The Host decides next, with `harness work accept` or `harness work request-changes`."
        }
        Status::Done => "That is final. Create new Work for what remains, or see `harness work revert`.",
        Status::Cancelled => "That is final. `harness work retry` makes fresh Work of it.",
    };
    Code::InvalidTransition
        .because(format!("cannot {name} {}: it is {}, not {needs}", work.handle, work.status()), next_step)
}

impl Verb {
    /// What it is called, and what it applies to.
    fn describe(&self) -> (&'static str, &'static str) {
        match self {
            Self::Assign { .. } => ("assign", "open"),
            Self::Claim => ("claim", "open"),
            Self::Start => ("start", "open"),
            Self::Block { .. } => ("block", "in_progress"),
            Self::Resume { .. } => ("resume", "blocked"),
            Self::Submit(_) => ("submit", "in_progress"),
            Self::RequestChanges { .. } => ("request changes to", "in review"),
            Self::Accept { .. } => ("accept", "in review"),
            Self::Release { .. } => ("release", "owned and still to be submitted"),
            Self::Rebind { .. } => ("rebind", "unfinished"),
            Self::Cancel { .. } => ("cancel", "unfinished"),
        }
    }
}

/// The ways in which one actor moves one Work.
struct Step<'a> {
    team: &'a Team,
    actor: Actor<'a>,
    before: &'a Work,
}

impl Step<'_> {
    /// The plain move. The owner so far hears `tell`, unless it is their own act.
    fn to(&self, state: State, event: EventKind, reason: String, tell: Option<Kind>) -> Change {
        let owner = self.before.owner().map(|owner| owner.id);
        let own_act = owner == self.actor.id();
        let mut work = Work { version: self.before.version.next(), state, reason, ..self.before.clone() };
        if work.status().is_final() || work.owner().map(|owner| owner.id) != owner {
            let assessment = &mut work.assessment;
            (work.binding, assessment.returns, assessment.told_of_tests, assessment.told_of_paths) =
                (None, 0, false, false);
        }
        if work.status() != Status::Review {
            work.assessment.changes.diff.clear();
        }
        (work.assessment.stage, work.assessment.trouble, work.assessment.wait) = (Stage::Judging, None, None);
        let told = owner.filter(|owner| !own_act && self.team.member(*owner).is_some());
        let notices = Vec::from_iter(told.zip(tell).map(|(to, kind)| Notice { to, kind }));
        let settled = if own_act { delivery::State::Acknowledged } else { delivery::State::Expired };
        let detail = work.reason.clone();
        Change { notices, settles: owner.and(Some(settled)), ..Change::of_record(work, event, detail) }
    }

    fn begin(&self, actor: &Member, event: EventKind) -> Result<Change> {
        let handle = self.before.handle;
        if !self.before.is_ready() {
            let waits = self.before.waits_for().map(|link| format!("{} ({})", link.handle, link.status));
            return Err(Code::NotReady.because(
                format!("{handle} waits for {}", some_of(waits, 10)),
                "Take it up once they are done, or have the Host drop the dependency.",
            ));
        }
        if let Some(other) = actor.working_on {
            return Err(Code::MemberBusy.because(
                format!("you already have {other} in progress"),
                format!("Submit, block or release {other} before taking up {handle}."),
            ));
        }
        // Starting is no news: the reason that sent the Work back stays in view.
        let mut change = self.to(State::InProgress(actor.into()), event, self.before.reason.clone(), None);
        change.detail.clear();
        change.work.binding = actor.session().map(|session| session.id);
        change.work.terms.adopt(ClaimMode::TeamClaim, self.team.governed_by(actor));
        Ok(change)
    }

    fn submit(&self, actor: &Member, owner: Holder, proposal: candidate::Proposal) -> Result<Change> {
        let binding = self.team.member(owner.id).and_then(Member::session).map(|session| session.id);
        let mut change = self.to(State::Review(owner), EventKind::WorkSubmitted, String::new(), None);
        change.work.submission = proposal.into_submission(self.team, actor, self.before)?;
        change.detail.clone_from(&change.work.submission.summary);
        (change.work.binding, change.work.assessment) = (binding, self.before.assessment.carried_over());
        if change.work.assessment.place == 0 {
            change.work.assessment.place = self.team.seq.next().0;
        }
        change.work.reassess(self.team);
        Ok(change)
    }

    /// Back into progress; or, if the owner cannot take it up now, to the front of their queue; or, if they have left,
    /// to the board.
    fn send_back(&self, owner: Holder, event: EventKind, reason: String, kind: Kind) -> Change {
        let Some(member) = self.team.member(owner.id) else {
            return self.to(State::Open(None), event, reason, None);
        };
        // A turn's envelope and worktree belong to its own Work. They follow only the member's own `resume`.
        let is_own_resume = kind == Kind::Resumed && self.actor.id() == Some(owner.id);
        let suits_turn = [InTurn::No, InTurn::About(self.before.handle)].contains(&member.turn);
        if can_take_up(member, self.before) && (suits_turn || is_own_resume) {
            return self.to(State::InProgress(owner), event, reason, Some(kind));
        }
        let notices = vec![Notice { to: owner.id, kind }];
        Change { notices, ..self.to(State::Open(Some(owner)), event, reason, None) }
    }

    fn take_away(&self, state: State, event: EventKind, reason: String, kind: Kind) -> Change {
        let interrupts = self
            .team
            .owner_of(self.before)
            .filter(|owner| owner.working_on.is_none_or(|handle| handle == self.before.handle))
            .filter(|owner| owner.session().is_some() && Some(owner.id) != self.actor.id())
            .map(|owner| owner.id);
        Change { interrupts, ..self.to(state, event, reason, Some(kind)) }
    }

    fn hand_to(&self, owner: &str, event: EventKind, kind: Kind) -> Result<Change> {
        let owner = self.team.named(owner)?;
        owner.check_present()?;
        let mut change =
            self.take_away(State::Open(Some(owner.into())), event, String::new(), Kind::Reassigned);
        change.detail = owner.name.to_string();
        change.work.terms.adopt(ClaimMode::TeamClaim, true);
        change.notices.retain(|notice| notice.to != owner.id);
        change.notices.extend(offer(owner, self.actor, &change.work, kind));
        Ok(change)
    }
}

fn can_take_up(owner: &Member, work: &Work) -> bool {
    work.is_ready() && owner.working_on.is_none_or(|handle| handle == work.handle)
}

/// Nobody is told of their own act, unless they cannot follow it up yet and must hear when they can.
fn offer(owner: &Member, actor: Actor, work: &Work, kind: Kind) -> Option<Notice> {
    (Some(owner.id) != actor.id() || !can_take_up(owner, work)).then_some(Notice { to: owner.id, kind })
}

/// Returns the Work of a member that is being removed to the board. `None` if it stays in review: nothing can keep a
/// member that came by a ticket from going, and what it has submitted can still be accepted.
pub fn orphan(team: &Team, actor: Actor, member: &Member, work: &Work) -> Result<Option<Change>> {
    if work.status() == Status::Review && member.is_ticketed() {
        return Ok(None);
    }
    if work.status() == Status::Review {
        return Err(Code::InvalidTransition.because(
            format!("that member's {} is in review", work.handle),
            "Accept, rebind or cancel it first, so that its submission is not left in the air.",
        ));
    }
    let (step, reason) = (Step { team, actor, before: work }, "its owner left the Team");
    Ok(Some(step.to(State::Open(None), EventKind::WorkReleased, reason.to_owned(), None)))
}
