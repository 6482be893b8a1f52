//! The one path of every command: authenticate, lock the Team, load, ask the rules, write rows, events,
//! deliveries and the receipt, commit, and send wake-up hints.
//!
//! Most commands take two round trips, after one to look up a Team that is given by name.
//! The first holds `BEGIN`, the lock and the reads, each a statement of its own so that
//! it sees what the lock waited for. The second holds the writes and the `COMMIT`.

use harness_proto::{
    Code, Error, Result,
    ids::{MessageId, PersonId, SessionId, TeamId},
    v1::Scope,
};
use prost::Message;
use uuid::Uuid;

use super::{
    idempotency::{Attempt, Recalled},
    locate,
    team_tx::Unit,
};
use crate::{
    domain::{
        team::{Member, Team},
        work::WorkRef,
    },
    identity::{Caller, Claim, Credential},
    service::Service,
    store::{self, Isolation, Row, Tx, work::Occupation},
};

/// Who calls, and what about.
#[derive(Clone)]
pub struct Call {
    credential: Credential,
    scope: Scope,
    about: About,
    attempt: Attempt,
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

impl Call {
    pub fn new(credential: Credential, scope: Option<Scope>, about: About) -> Self {
        Self {
            credential,
            scope: scope.unwrap_or_default(),
            about,
            attempt: Attempt::default(),
            is_a_look: false,
        }
    }

    /// Makes a repeat with the same key and payload return the first reply.
    pub fn once<M: Message + prost::Name>(self, key: &str, payload: &M) -> Result<Self> {
        Ok(self.attempting(Attempt::new(key, payload)?))
    }

    pub fn attempting(self, attempt: Attempt) -> Self {
        Self { attempt, ..self }
    }

    pub fn about(self, about: About) -> Self {
        Self { about, ..self }
    }

    pub fn looking(self) -> Self {
        Self { is_a_look: true, ..self }
    }
}

/// For a call that needs no more than the Team and the object.
pub async fn nothing(_: &Tx, _: TeamId) -> Result<()> {
    Ok(())
}

impl Service {
    /// A command by a member. `load` shares the first round trip, and `decide` gets what it read.
    pub(crate) async fn command<L, R: Message + Default>(
        &self,
        call: Call,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut Unit, &Member, L) -> Result<R>,
    ) -> Result<R> {
        let (mut unit, caller, recalled, loaded) = self.enter(&call, Isolation::Command, load).await?;
        let actor = member(&unit.team, &caller)?.clone();
        unit.team.check_acting_as(&actor, &call.scope.acting_as)?;
        unit.by_person = !actor.is_agent();
        self.conclude(&call, unit, recalled, async |unit| {
            unit.team.require_active()?;
            if actor.closed {
                return Err(Code::NotAuthorized.because(
                    "the Host has closed your part in this run",
                    "Stop; you will be woken if it is reopened.",
                ));
            }
            decide(unit, &actor, loaded).await
        })
        .await
    }

    /// A command by a person or an agent who need not be in the Team. `decide` says who may give it.
    pub(crate) async fn outsider_command<R: Message + Default>(
        &self,
        call: Call,
        decide: impl AsyncFnOnce(&mut Unit, Caller) -> Result<R>,
    ) -> Result<R> {
        let (mut unit, caller, recalled, ()) = self.enter(&call, Isolation::Command, nothing).await?;
        unit.by_person = matches!(caller, Caller::Person { .. });
        self.conclude(&call, unit, recalled, async |unit| decide(unit, caller).await).await
    }

    /// The same as [`Self::query`], and also for the operators of the Team's Node.
    pub(crate) async fn operator_query(&self, call: Call) -> Result<Unit> {
        let (unit, caller, ..) = self.enter(&call, Isolation::Snapshot, nothing).await?;
        match (member(&unit.team, &caller), caller) {
            (Ok(_), _) | (_, Caller::Person { admin: true, .. }) => {}
            (Err(_), Caller::Person { id, .. }) => {
                store::node::get(&unit.tx, unit.team.node).await?.require_operator(id, "look at that")?
            }
            (Err(refusal), _) => return Err(refusal),
        }
        Ok(unit)
    }

    /// A command by the daemon of the Team's Node.
    pub(crate) async fn node_command<L, R: Message + Default>(
        &self,
        call: Call,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut Unit, L) -> Result<R>,
    ) -> Result<R> {
        call.credential.daemon()?;
        let (unit, _, recalled, loaded) = self.enter(&call, Isolation::Command, load).await?;
        self.conclude(&call, unit, recalled, async |unit| decide(unit, loaded).await).await
    }

    /// A command by Harness itself.
    pub(crate) async fn own_command<L, R>(
        &self,
        id: TeamId,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut Unit, L) -> Result<R>,
    ) -> Result<R> {
        let tx = self.db.connect().await?;
        let locked = tx.begin(Isolation::Command, store::team::select(id, Isolation::Command)).await?;
        let (team, loaded) = futures::try_join!(self.team(&tx, id, locked), load(&tx, id))?;
        let mut unit = Unit::new(tx, team);
        let decided = decide(&mut unit, loaded).await?;
        self.commit(unit, true).await.map(|()| decided)
    }

    /// A consistent look at a Team, for a member or an administrator. It takes no lock.
    pub(crate) async fn query(&self, call: Call) -> Result<(Unit, Option<Member>)> {
        let (unit, caller, ..) = self.enter(&call, Isolation::Snapshot, nothing).await?;
        let reader = match (member(&unit.team, &caller), caller) {
            (Ok(reader), _) => Some(reader.clone()),
            (Err(_), Caller::Person { admin: true, .. }) if call.scope.acting_as.is_empty() => None,
            (Err(refusal), _) => return Err(refusal),
        };
        if let Some(reader) = &reader {
            unit.team.check_acting_as(reader, &call.scope.acting_as)?;
        }
        Ok((unit, reader))
    }

    /// A person's command outside any Team. Their own row is the lock.
    pub(crate) async fn space_command<R: Message + Default>(
        &self,
        credential: Credential,
        attempt: Attempt,
        decide: impl AsyncFnOnce(Tx, Person) -> Result<(Tx, R)>,
    ) -> Result<R> {
        let tx = self.db.connect().await?;
        let locked = tx.begin(Isolation::Command, store::person::lock(credential.person()?)).await?;
        let (_, person, recalled) = futures::try_join!(
            locked,
            person(&tx, credential),
            attempt.recall(&tx, Uuid::nil(), &credential)
        )?;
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
        call: &Call,
        isolation: Isolation,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
    ) -> Result<(Unit, Caller, Recalled, L)> {
        let Call { credential, scope, attempt, .. } = call;
        let tx = self.db.connect().await?;
        let id = match locate::team(&tx, credential, scope, call.about).await {
            Ok(id) => id,
            Err(unlocated) => return credential.verify(&tx).await.and(Err(unlocated)),
        };
        let work = async {
            let About::Work(reference) = call.about else { return Ok::<_, Error>(None) };
            let found = store::work::find(&tx, id, reference, credential.caller_id()).await?;
            Ok(Some(found.ok_or_else(|| reference.not_found())))
        };
        let locked = tx.begin(isolation, store::team::select(id, isolation)).await?;
        let (team, caller, recalled, work, loaded) = futures::join!(
            self.team(&tx, id, locked),
            credential.verify(&tx),
            attempt.recall(&tx, id.0, credential),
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
        let mut unit = Unit::new(tx, team);
        (unit.run, unit.work) = (run, work);
        Ok((unit, caller, recalled, loaded))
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

    async fn conclude<R: Message + Default>(
        &self,
        call: &Call,
        mut unit: Unit,
        recalled: Recalled,
        decide: impl AsyncFnOnce(&mut Unit) -> Result<R>,
    ) -> Result<R> {
        let team = unit.team.id;
        let object = match (call.about, &unit.work) {
            (About::Work(_), Some(Ok(work))) => Some(work.id.0),
            (About::Work(WorkRef::Current), _) => None,
            (About::Message(id), _) => Some(id.0),
            (About::Session(id), _) => Some(id.0),
            (About::Run, _) => Some(unit.run.map_or(team.0, |run| run.0)),
            _ => Some(team.0),
        };
        if let Some(first) = recalled.replay(object)? {
            return Ok(first);
        }
        let had_agents = has_agents(&unit.team);
        let reply = decide(&mut unit).await?;
        if !call.is_a_look || unit.tx.has_writes() {
            unit.receipt = recalled.receipt(object.unwrap_or(team.0), &reply);
        }
        self.commit(unit, had_agents).await?;
        Ok(reply)
    }

    async fn commit(&self, unit: Unit, had_agents: bool) -> Result<()> {
        let (team, travels) = (&unit.team, unit.stirred || had_agents || has_agents(&unit.team));
        // The hint goes when this is dropped, so also if the caller hangs up while the commit is under way.
        let _hint =
            (unit.has_events() || unit.stirred).then(|| self.hints.on_drop(team.node, team.id, travels));
        let tx = unit.into_tx();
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
