//! The one path that every call takes: who makes it, about which Team, in what transaction, and with what key.

mod caller;
mod entry;
mod idempotency;
pub mod locate;
pub mod replica;
mod team_tx;

use std::sync::Arc;

use harness_proto::{
    Result, Rpc,
    ids::{MessageId, SessionId, Version},
    v1::{Scope, WorkCommand},
};

pub use self::{
    caller::{Checker, Person, Role, not_a_member},
    team_tx::{Dirty, TeamTx},
};
use self::{idempotency::IdempotencyKey, replica::Service};
use crate::{domain::work::WorkRef, identity::Credential};

/// Who calls, and what about: all that a request says besides its payload.
#[derive(Clone)]
pub struct Call {
    pub service: Arc<Service>,
    pub credential: Credential,
    pub scope: Scope,
    /// The version of the Work that a command on one expects.
    pub expected: Option<Version>,
    pub(super) about: About,
    pub(super) key: IdempotencyKey,
    /// A call that changes nothing leaves no receipt, so that its repeat polls again.
    pub(super) is_poll: bool,
    /// A query that the operators of the Team's Node, or of a helper's, may make too.
    pub(super) is_for_operators: bool,
    pub(super) nodes: Nodes,
}

/// The Nodes that may make a call about a Team.
#[derive(Clone, Copy)]
pub(super) enum Nodes {
    Own,
    OwnAndHelpers,
    /// The handler says which.
    Any,
}

/// The object of a call. An idempotency key is scoped to it.
#[derive(Clone, Copy)]
pub enum About {
    Team,
    Run,
    Work(WorkRef),
    Message(MessageId),
    Session(SessionId),
}

impl Call {
    /// Takes all but the payload out of `request`. A repeat with the same key and payload gets the first reply.
    pub fn of<R: Rpc>(service: &Arc<Service>, credential: Credential, request: &mut R) -> Result<Self> {
        let WorkCommand { scope, work, expected_version, idempotency_key } = request.take_command();
        let (scope, key) = (scope.unwrap_or_default(), IdempotencyKey::new(idempotency_key, request)?);
        let mut call =
            Self { scope, key, expected: expected_version.map(Version), ..Self::new(service, credential) };
        if R::IS_ON_A_WORK {
            call.key = call.key.including(&expected_version.unwrap_or(0).to_be_bytes());
            call.about = About::Work(work.parse()?);
        }
        Ok(call)
    }

    /// About the caller's only Team, and with no key.
    pub fn new(service: &Arc<Service>, credential: Credential) -> Self {
        let (service, (scope, key)) = (service.clone(), Default::default());
        Self {
            service,
            credential,
            scope,
            expected: None,
            about: About::Team,
            key,
            is_poll: false,
            is_for_operators: false,
            nodes: Nodes::Own,
        }
    }

    pub fn about(&self, about: About) -> Self {
        Self { about, ..self.clone() }
    }

    /// `team` is its id.
    pub fn in_team(&self, team: impl ToString) -> Self {
        Self { scope: Scope { team: team.to_string(), ..Scope::default() }, ..self.clone() }
    }

    /// The same, for a call that only the daemon of the Team's Node may make.
    pub fn by_daemon(&self, team: impl ToString) -> Result<Self> {
        self.credential.daemon().map(|_| self.in_team(team))
    }

    pub fn for_operators(self) -> Self {
        Self { is_for_operators: true, ..self }
    }

    pub fn for_checkers(self) -> Self {
        Self { nodes: Nodes::Any, ..self }
    }

    pub fn for_helpers(self) -> Self {
        Self { nodes: Nodes::OwnAndHelpers, ..self }
    }

    /// See [`IdempotencyKey::about`].
    pub fn keyed_to(self, object: &str) -> Self {
        Self { key: self.key.about(object), ..self }
    }

    pub fn unkeyed(&self) -> Self {
        Self { key: IdempotencyKey::default(), ..self.clone() }
    }

    pub fn polling(self) -> Self {
        Self { is_poll: true, ..self }
    }
}
