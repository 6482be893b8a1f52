//! The one path of every command: authenticate, lock the Team, load, ask the rules, write rows, events,
//! deliveries and the receipt, commit, and send wake-up hints.
//!
//! Most commands take two round trips, after one to look up a Team that is given by name.
//! The first holds `BEGIN`, the lock and the reads, each a statement of its own so that
//! it sees what the lock waited for. The second holds the writes and the `COMMIT`.

use std::sync::Arc;

use harness_proto::{
    Code, Error, Result, Rpc,
    ids::{MessageId, PersonId, SessionId, TeamId, Version},
    v1::{Scope, WorkCommand},
};
use prost::Message;
use uuid::Uuid;

use super::{
    idempotency::{IdempotencyKey, Receipts},
    locate,
    replica::Service,
    team_tx::TeamTx,
};
use crate::{
    domain::{
        team::{Member, Team},
        work::WorkRef,
    },
    identity::{Caller, Claim, Credential},
    store::{self, Isolation, Row, Tx, work::Occupation},
};

/// Who calls, and what about: all that a request says besides its payload.
#[derive(Clone)]
pub struct Call {
    pub service: Arc<Service>,
    pub credential: Credential,
    pub scope: Scope,
    /// The version of the Work that a command on one expects.
    pub expected: Option<Version>,
    about: About,
    key: IdempotencyKey,
    /// A call that changes nothing leaves no receipt, so that its repeat looks again.
    is_a_look: bool,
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

impl Service {
    /// Hands `request` to its handler. A repeat with the same key and payload gets the first reply.
    pub async fn call<R: Rpc, F: Future<Output = Result<R::Response>>>(
        self: &Arc<Self>,
        credential: Credential,
        handler: fn(Call, R) -> F,
        mut request: R,
    ) -> Result<R::Response> {
        let WorkCommand { scope, work, expected_version, idempotency_key } = request.take_command();
        let (scope, key) = (scope.unwrap_or_default(), IdempotencyKey::new(idempotency_key, &request)?);
        let mut call =
            Call { scope, key, expected: expected_version.map(Version), ..Call::new(self, credential) };
        if R::IS_ON_A_WORK {
            call.key = call.key.including(&expected_version.unwrap_or(0).to_be_bytes());
            call.about = About::Work(work.parse()?);
        }
        handler(call, request).await
    }
}

impl Call {
    /// About the caller's only Team, and with no key.
    pub fn new(service: &Arc<Service>, credential: Credential) -> Self {
        let (service, (scope, key)) = (service.clone(), Default::default());
        Self { service, credential, scope, expected: None, about: About::Team, key, is_a_look: false }
    }

    pub fn about(&self, about: About) -> Self {
        Self { about, ..self.clone() }
    }

    /// `team` is its id.
    pub fn in_team(&self, team: impl ToString) -> Self {
        Self { scope: Scope { team: team.to_string(), ..Scope::default() }, ..self.clone() }
    }

    /// See [`IdempotencyKey::about`].
    pub fn keyed_to(self, object: &str) -> Self {
        Self { key: self.key.about(object), ..self }
    }

    pub fn unkeyed(&self) -> Self {
        Self { key: IdempotencyKey::default(), ..self.clone() }
    }

    pub fn looking(self) -> Self {
        Self { is_a_look: true, ..self }
    }
}

/// For a call that needs no more than the Team and the object.
pub async fn nothing(_: &Tx, _: TeamId) -> Result<()> {
    Ok(())
}

impl Call {
    /// A command by a member. `load` shares the first round trip, and `decide` gets what it read.
    pub async fn command<L, R: Message + Default>(
        &self,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut TeamTx, &Member, L) -> Result<R>,
    ) -> Result<R> {
        let (mut tx, caller, recalled, loaded) = self.enter(Isolation::Command, load).await?;
        let actor = member(&tx.team, &caller)?.clone();
        tx.team.check_acting_as(&actor, &self.scope.acting_as)?;
        tx.by_person = !actor.is_agent();
        self.conclude(tx, recalled, async |tx| {
            tx.team.require_active()?;
            if actor.closed {
                return Err(Code::NotAuthorized.because(
                    "the Host has closed your part in this run",
                    "Stop; you will be woken if it is reopened.",
                ));
            }
            decide(tx, &actor, loaded).await
        })
        .await
    }

    /// A command by a person or an agent who need not be in the Team. `decide` says who may give it.
    pub async fn outsider_command<R: Message + Default>(
        &self,
        decide: impl AsyncFnOnce(&mut TeamTx, Caller) -> Result<R>,
    ) -> Result<R> {
        let (mut tx, caller, recalled, ()) = self.enter(Isolation::Command, nothing).await?;
        tx.by_person = matches!(caller, Caller::Person { .. });
        self.conclude(tx, recalled, async |tx| decide(tx, caller).await).await
    }

    /// The same as [`Self::query`], and also for the operators of the Team's Node.
    pub async fn operator_query(&self) -> Result<TeamTx> {
        let (tx, caller, ..) = self.unkeyed().enter(Isolation::Snapshot, nothing).await?;
        match (member(&tx.team, &caller), caller) {
            (Ok(_), _) | (_, Caller::Person { admin: true, .. }) => {}
            (Err(_), Caller::Person { id, .. }) => {
                store::node::get(&tx.db, tx.team.node).await?.require_operator(id, "look at that")?
            }
            (Err(refusal), _) => return Err(refusal),
        }
        Ok(tx)
    }

    /// A command by the daemon of the Team's Node.
    pub async fn node_command<L, R: Message + Default>(
        &self,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut TeamTx, L) -> Result<R>,
    ) -> Result<R> {
        self.credential.daemon()?;
        let (tx, _, recalled, loaded) = self.enter(Isolation::Command, load).await?;
        self.conclude(tx, recalled, async |tx| decide(tx, loaded).await).await
    }

    /// A consistent look at a Team, for a member or an administrator. It takes no lock.
    pub async fn query(&self) -> Result<(TeamTx, Option<Member>)> {
        let (tx, caller, ..) = self.unkeyed().enter(Isolation::Snapshot, nothing).await?;
        let reader = match (member(&tx.team, &caller), caller) {
            (Ok(reader), _) => Some(reader.clone()),
            (Err(_), Caller::Person { admin: true, .. }) if self.scope.acting_as.is_empty() => None,
            (Err(refusal), _) => return Err(refusal),
        };
        if let Some(reader) = &reader {
            tx.team.check_acting_as(reader, &self.scope.acting_as)?;
        }
        Ok((tx, reader))
    }

    /// A person's command outside any Team. Their own row is the lock.
    pub async fn space_command<R: Message + Default>(
        &self,
        decide: impl AsyncFnOnce(Tx, Person) -> Result<(Tx, R)>,
    ) -> Result<R> {
        let Self { credential, key, .. } = self;
        let tx = self.service.db.connect().await?;
        let locked = tx.begin(Isolation::Command, store::person::lock(credential.person()?)).await?;
        let (_, person, recalled) =
            futures::try_join!(locked, person(&tx, *credential), key.recall(&tx, Uuid::nil(), credential))?;
        if let Some(first) = recalled.replay(Some(Uuid::nil()))? {
            return Ok(first);
        }
        let (mut tx, reply) = decide(tx, person).await?;
        tx.write_all(recalled.receipt(Uuid::nil(), &reply).map(store::receipt::insert));
        tx.commit().await?;
        Ok(reply)
    }

    async fn enter<L>(
        &self,
        isolation: Isolation,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
    ) -> Result<(TeamTx, Caller, Receipts, L)> {
        let Self { credential, scope, key, .. } = self;
        let tx = self.service.db.connect().await?;
        let id = match locate::team(&tx, credential, scope, self.about).await {
            Ok(id) => id,
            Err(unlocated) => return credential.verify(&tx).await.and(Err(unlocated)),
        };
        let work = async {
            let About::Work(reference) = self.about else { return Ok::<_, Error>(None) };
            let found = store::work::find(&tx, id, reference, credential.caller_id()).await?;
            Ok(Some(found.ok_or_else(|| reference.not_found())))
        };
        let locked = tx.begin(isolation, store::team::select(id, isolation)).await?;
        let (team, caller, recalled, work, loaded) = futures::join!(
            self.service.team(&tx, id, locked),
            credential.verify(&tx),
            key.recall(&tx, id.0, credential),
            work,
            load(&tx, id),
        );
        // The credential first, so that a caller who is refused learns nothing else.
        let (caller, team, recalled, work, loaded) = (caller?, team?, recalled?, work?, loaded?);
        if matches!(credential.claim, Claim::Node(node, _) if node != team.node) {
            return Err(
                Code::NotAuthorized.because("that Team is on another Node", "Act for this Node's own Teams.")
            );
        }
        let run = locate::run(&tx, credential, scope, &team).await?;
        let mut tx = TeamTx::new(tx, team);
        (tx.run, tx.work) = (run, work);
        Ok((tx, caller, recalled, loaded))
    }

    async fn conclude<R: Message + Default>(
        &self,
        mut tx: TeamTx,
        recalled: Receipts,
        decide: impl AsyncFnOnce(&mut TeamTx) -> Result<R>,
    ) -> Result<R> {
        let team = tx.team.id;
        let object = match (self.about, &tx.work) {
            (About::Work(_), Some(Ok(work))) => Some(work.id.0),
            (About::Work(WorkRef::Current), _) => None,
            (About::Message(id), _) => Some(id.0),
            (About::Session(id), _) => Some(id.0),
            (About::Run, _) => Some(tx.run.map_or(team.0, |run| run.0)),
            _ => Some(team.0),
        };
        if let Some(first) = recalled.replay(object)? {
            return Ok(first);
        }
        let had_agents = has_agents(&tx.team);
        let reply = decide(&mut tx).await?;
        if !self.is_a_look || tx.db.has_writes() {
            tx.receipt = recalled.receipt(object.unwrap_or(team.0), &reply);
        }
        self.service.commit(tx, had_agents).await?;
        Ok(reply)
    }
}

impl Service {
    /// A command by Harness itself.
    pub(crate) async fn own_command<L, R>(
        &self,
        id: TeamId,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut TeamTx, L) -> Result<R>,
    ) -> Result<R> {
        let tx = self.db.connect().await?;
        let locked = tx.begin(Isolation::Command, store::team::select(id, Isolation::Command)).await?;
        let (team, loaded) = futures::try_join!(self.team(&tx, id, locked), load(&tx, id))?;
        let mut tx = TeamTx::new(tx, team);
        let decided = decide(&mut tx, loaded).await?;
        self.commit(tx, true).await.map(|()| decided)
    }

    /// The Team whose row `selected` gives, with its roster.
    async fn team(
        &self,
        tx: &Tx,
        id: TeamId,
        selected: impl Future<Output = Result<Option<Row>>>,
    ) -> Result<Team> {
        let (row, busy) = futures::try_join!(selected, store::work::occupations(tx, id))?;
        let row = row.ok_or_else(|| locate::no_team(&id.to_string()))?;
        let mut team = Team { bounds: self.bounds, ..self.rosters.team(tx, id, &row).await? };
        for (id, occupation) in busy {
            let Some(member) = team.members.iter_mut().find(|member| member.id == id) else { continue };
            match occupation {
                Occupation::Work(handle) => member.working_on = Some(handle),
                Occupation::Turn(turn) => member.turn = turn,
            }
        }
        Ok(team)
    }

    async fn commit(&self, tx: TeamTx, had_agents: bool) -> Result<()> {
        let (team, travels) = (&tx.team, tx.dirty || had_agents || has_agents(&tx.team));
        // The hint goes when this is dropped, so also if the caller hangs up while the commit is under way.
        let _hint = (tx.has_events() || tx.dirty).then(|| self.wakeups.on_drop(team.node, team.id, travels));
        let tx = tx.into_tx();
        if tx.has_writes() { tx.commit().await } else { Ok(()) }
    }
}

fn has_agents(team: &Team) -> bool {
    team.members.iter().any(Member::is_agent)
}

/// A person whose credential holds.
pub struct Person {
    pub id: PersonId,
    pub name: harness_proto::Name,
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

pub async fn person(tx: &Tx, credential: Credential) -> Result<Person> {
    credential.person()?;
    match credential.verify(tx).await? {
        Caller::Person { id, name, admin } => Ok(Person { id, name, admin }),
        Caller::Node { .. } | Caller::Session(_) | Caller::Member(_) => Err(Credential::revoked()),
    }
}

fn member<'a>(team: &'a Team, caller: &Caller) -> Result<&'a Member> {
    let found = team.members.iter().find(|member| match caller {
        Caller::Person { id, .. } => member.person() == Some(*id),
        Caller::Session(id) => member.session().is_some_and(|session| session.id == *id),
        Caller::Member(id) => member.id == *id,
        Caller::Node { .. } => false,
    });
    found.ok_or_else(not_a_member)
}

pub fn not_a_member() -> Error {
    Code::NotAuthorized.because(
        "you are not a member of that Team",
        "Ask its Host to add you with `harness team add-member --person`.",
    )
}
