//! Controls: what the Host may do to a managed member, and what becomes of each.

use harness_proto::{
    Code, Result,
    ids::{ControlId, DeliveryId, MembershipId, MessageId, TurnId},
    text::some_of,
};

use super::{
    node::{Capability, Node},
    prompt,
    session::how_to_resolve,
    team::{Member, Team},
    turn::Outcome,
    words,
    work::Work,
};

words! {
    pub enum Kind { Steer, Interrupt, Close, Reopen, Retire, Stop, Answer }
    pub enum State { Pending, Applied, NotApplied, RecoveryRequired }
}

#[derive(Clone, Debug)]
pub struct Control {
    pub id: ControlId,
    pub member: MembershipId,
    pub kind: Kind,
    /// The turn that it is for.
    pub turn: Option<TurnId>,
    /// What the provider is to be given.
    pub text: String,
    /// For a steer: who gave it, and their own words.
    pub steer: Option<(MembershipId, String)>,
    /// For an answer: the question, and the copy of the reply that it delivers.
    pub answers: Option<(MessageId, DeliveryId)>,
    pub state: State,
    pub detail: String,
}

impl Control {
    pub fn pending(member: MembershipId, kind: Kind, turn: Option<TurnId>) -> Self {
        let (id, text, detail) = (ControlId::generate(), String::new(), String::new());
        Self { id, member, kind, turn, text, steer: None, answers: None, state: State::Pending, detail }
    }

    pub fn is_pending_in(&self, turn: TurnId) -> bool {
        self.turn == Some(turn) && self.state == State::Pending
    }

    /// What became of a control that was still pending when its turn ended. The daemon reports on whatever it has
    /// passed to a provider before it reports the end, so this one never got that far.
    pub fn outlived(&self, outcome: Outcome) -> (State, &'static str) {
        match (self.kind, outcome) {
            (Kind::Interrupt, Outcome::Interrupted) => (State::Applied, ""),
            _ => (State::NotApplied, "the turn ended first"),
        }
    }
}

/// How the member stands.
pub struct Target<'a> {
    pub member: &'a Member,
    pub turn: Option<TurnId>,
    pub unfinished: &'a [Work],
    pub needs_recovery: bool,
    pub node: &'a Node,
    /// The place of the fallback that it is on, or 0.
    pub fallback: i64,
}

pub fn request(team: &Team, actor: &Member, kind: Kind, body: &str, target: &Target) -> Result<Control> {
    team.require_host(actor, &format!("{kind} a member"))?;
    let (member, name) = (target.member, &target.member.name);
    let session = member.session().ok_or_else(|| {
        Code::CapabilityUnsupported.because(
            format!("{name} is not a managed agent, so Harness has nothing to {kind}"),
            "Send mail instead, or use `harness team remove-member`.",
        )
    })?;
    let refuse = |cause: String, next_step: &str| Err(Code::InvalidTransition.because(cause, next_step));
    let control = Control::pending(member.id, kind, None);
    match kind {
        Kind::Steer | Kind::Interrupt => {
            if kind == Kind::Steer {
                let instead = "Send mail, and interrupt it if that cannot wait.";
                target.node.require_capability(
                    &session.on(target.fallback).provider,
                    Capability::Steer,
                    instead,
                )?;
            }
            if target.turn.is_none() {
                let next_step = format!("Mail wakes it: `harness team-run send --to {name}`.");
                return refuse(format!("{name} is not in a turn"), &next_step);
            }
            let steer = (kind == Kind::Steer).then(|| (actor.id, body.to_owned()));
            let text = steer.as_ref().map(|_| prompt::steer(team, actor, body)).unwrap_or_default();
            Ok(Control { turn: target.turn, text, steer, ..control })
        }
        Kind::Close | Kind::Retire if member.id == team.host => refuse(
            format!("{name} is the Host"),
            "Pause the run, or choose another with `harness team set-host`.",
        ),
        Kind::Close => Ok(control),
        Kind::Reopen if !member.closed => refuse(format!("{name} is not closed"), "Leave it as it is."),
        Kind::Reopen if target.needs_recovery => Err(Code::RecoveryRequired.because(
            format!("a crash has left {name}'s last prompt in doubt"),
            format!(
                "An operator of Node {} settles it with {}.",
                team.node_name_of(member),
                how_to_resolve(session.id)
            ),
        )),
        Kind::Retire if !target.unfinished.is_empty() => refuse(
            format!("{name} still owns {}", some_of(target.unfinished.iter().map(|work| work.handle), 10)),
            "Accept, rebind, release or cancel it first.",
        ),
        Kind::Reopen | Kind::Retire => Ok(Control { state: State::Applied, ..control }),
        Kind::Stop | Kind::Answer => Err(Code::InvalidArgument.because(
            format!("a Host cannot ask for a {kind}"),
            "Use steer, interrupt, close, reopen or retire.",
        )),
    }
}
