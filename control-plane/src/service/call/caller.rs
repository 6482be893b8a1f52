//! What a caller must be for a handler to be given the call.

use harness_proto::{
    Code, Error, Name, Result,
    ids::{NodeId, PersonId},
};
use uuid::Uuid;

use super::Call;
use crate::{
    domain::team::{Member, Team},
    identity::{Caller, Credential},
    store::Tx,
};

/// Who may give a command. A handler says which by the type of its second parameter.
pub trait Role: Sized {
    /// Whoever fails this does not even get the reply to an earlier attempt.
    fn identify(call: &Call, team: &Team, caller: Caller) -> Result<Self>;

    fn check_may_act(&self, _: &Team) -> Result<()> {
        Ok(())
    }
}

/// Anybody whose credential holds. The handler decides the rest.
impl Role for Caller {
    fn identify(_: &Call, _: &Team, caller: Caller) -> Result<Self> {
        Ok(caller)
    }
}

impl Role for Member {
    fn identify(call: &Call, team: &Team, caller: Caller) -> Result<Self> {
        let member = member(team, &caller).ok_or_else(not_a_member)?;
        team.check_acting_as(member, &call.scope.acting_as).map(|()| member.clone())
    }

    fn check_may_act(&self, team: &Team) -> Result<()> {
        team.require_active()?;
        if self.closed {
            let cause = "the Host has closed your part in this run";
            return Err(Code::NotAuthorized.because(cause, "Stop; you will be woken if it is reopened."));
        }
        Ok(())
    }
}

/// Who holds leases.
pub enum Checker {
    Runner(Member),
    Node { id: NodeId, name: Name },
}

impl Role for Checker {
    fn identify(call: &Call, team: &Team, caller: Caller) -> Result<Self> {
        match caller {
            Caller::Node { name } => Ok(Self::Node { id: call.credential.daemon()?.0, name }),
            caller => Some(Member::identify(call, team, caller)?)
                .filter(Member::is_ci)
                .map(Self::Runner)
                .ok_or_else(|| {
                    Code::NotAuthorized.because(
                        "only a ci member holds leases",
                        "Use a ticket from `harness ticket create --ci`.",
                    )
                }),
        }
    }

    fn check_may_act(&self, team: &Team) -> Result<()> {
        self.runner().map_or_else(|| team.require_active(), |runner| runner.check_may_act(team))
    }
}

impl Checker {
    pub fn runner(&self) -> Option<&Member> {
        if let Self::Runner(runner) = self { Some(runner) } else { None }
    }

    pub fn node(&self) -> Option<NodeId> {
        if let Self::Node { id, .. } = self { Some(*id) } else { None }
    }

    pub fn id(&self) -> Uuid {
        match self {
            Self::Runner(runner) => runner.id.0,
            Self::Node { id, .. } => id.0,
        }
    }

    pub fn name(&self) -> &Name {
        match self {
            Self::Runner(Member { name, .. }) | Self::Node { name, .. } => name,
        }
    }

    /// Names one of its processes, which none of another's can pass for.
    pub fn instance(&self, own_id: &str) -> String {
        format!("{} {own_id:.64}", self.id())
    }
}

pub(super) fn member<'a>(team: &'a Team, caller: &Caller) -> Option<&'a Member> {
    team.members.iter().find(|member| match caller {
        Caller::Person { id, .. } => member.person() == Some(*id),
        Caller::Session(id) => member.session().is_some_and(|session| session.id == *id),
        Caller::Member(id) => member.id == *id,
        Caller::Node { .. } => false,
    })
}

pub fn not_a_member() -> Error {
    Code::NotAuthorized.because(
        "you are not a member of that Team",
        "Ask its Host to add you with `harness team add-member --person`.",
    )
}

/// A person whose credential holds.
pub struct Person {
    pub id: PersonId,
    pub name: Name,
    pub admin: bool,
}

impl Person {
    /// `act` completes "only an administrator can …".
    pub fn require_admin(&self, act: &str) -> Result<()> {
        if self.admin {
            return Ok(());
        }
        Err(Code::NotAuthorized.because(
            format!("only an administrator can {act}"),
            "Ask one; `harness person list` shows who they are.",
        ))
    }

    /// Whose things they may list: their own, or everyone's.
    pub fn sees_only(&self) -> Option<PersonId> {
        (!self.admin).then_some(self.id)
    }
}

impl Call {
    /// A connection, for a person's call outside any Team.
    pub async fn connect_as_person(&self) -> Result<(Tx, Person)> {
        let tx = self.service.db.connect().await?;
        self.person(&tx).await.map(|person| (tx, person))
    }

    pub async fn person(&self, tx: &Tx) -> Result<Person> {
        self.credential.person()?;
        match self.credential.verify(tx).await? {
            Caller::Person { id, name, admin } => Ok(Person { id, name, admin }),
            Caller::Node { .. } | Caller::Session(_) | Caller::Member(_) => Err(Credential::revoked()),
        }
    }
}
