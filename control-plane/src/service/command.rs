//! The one path of every command: authenticate, lock the Team, load, ask the rules, write rows, events,
//! deliveries and the receipt, commit, and send wake-up hints.
//!
//! It takes two round trips. The first holds `BEGIN`, the lock and the reads, each a statement of its own so that
//! it sees what the lock waited for. The second holds the writes and the `COMMIT`.

use harness_proto::{
    Code, Error, Result,
    ids::{PersonId, RunId, Seq, TeamId},
    v1::Scope,
};
use prost::Message;
use uuid::Uuid;

use super::{
    Service,
    attempt::{Attempt, Recalled},
    locate,
};
use crate::{
    domain::{
        event::{Event, EventKind, Subject},
        team::{Member, Team},
        work::{Work, WorkRef},
    },
    identity::{Caller, Claim, Credential},
    store::{self, Isolation, Tx},
};

/// Who calls, and what about.
pub struct Call {
    credential: Credential,
    scope: Scope,
    about: About,
    attempt: Attempt,
}

/// The object of a call. An idempotency key is scoped to it.
#[derive(Clone, Copy)]
pub enum About {
    Team,
    Run,
    Work(WorkRef),
}

impl Call {
    pub fn new(credential: Credential, scope: Option<Scope>, about: About) -> Self {
        Self { credential, scope: scope.unwrap_or_default(), about, attempt: Attempt::default() }
    }

    /// Makes a repeat with the same key and payload return the first reply.
    pub fn once<M: Message + prost::Name>(self, key: &str, payload: &M) -> Result<Self> {
        Ok(self.attempting(Attempt::new(key, payload)?))
    }

    pub fn attempting(self, attempt: Attempt) -> Self {
        Self { attempt, ..self }
    }

    fn work(&self) -> Option<WorkRef> {
        match self.about {
            About::Work(reference) => Some(reference),
            About::Team | About::Run => None,
        }
    }
}

/// One unit of work: a Team, as one transaction sees it and changes it.
pub struct Unit {
    pub tx: Tx,
    pub team: Team,
    /// The run that the caller named, or else the latest.
    pub run: Option<RunId>,
    work: Option<Result<Work>>,
    events: Vec<Event>,
}

impl Unit {
    pub fn new(tx: Tx, team: Team) -> Self {
        Self { tx, run: team.latest_run, team, work: None, events: Vec::new() }
    }

    /// Takes the Work that the call is about.
    pub fn work(&mut self) -> Result<Work> {
        self.work.take().unwrap_or_else(|| Err(Error::internal("this call is not about a Work")))
    }

    pub fn run(&self) -> Result<RunId> {
        self.run.map_or_else(|| self.team.require_open(None), Ok)
    }

    /// Numbers an event. The Team's lock is held, so the numbers have no gaps and commit in order.
    pub fn record(
        &mut self,
        actor: &str,
        kind: EventKind,
        subject: Option<Subject>,
        detail: impl Into<String>,
    ) -> Seq {
        self.team.seq = self.team.seq.next();
        let (seq, actor, detail) = (self.team.seq, actor.to_owned(), detail.into());
        self.events.push(Event { seq, kind, actor, subject, detail, at: None });
        seq
    }

    /// Hands the transaction back, with the events and the Team's row among its writes.
    pub fn into_tx(mut self) -> Tx {
        if !self.events.is_empty() {
            self.tx.write(store::event::append(&self.team, &self.events));
        }
        self.tx
    }
}

/// For a call that needs no more than the Team and the object.
pub async fn nothing(_: &Tx, _: TeamId) -> Result<()> {
    Ok(())
}

impl Service {
    /// A command by a member. `load` shares the first round trip, and `decide` gets what it read.
    pub(super) async fn command<L, R: Message + Default>(
        &self,
        call: Call,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut Unit, &Member, L) -> Result<R>,
    ) -> Result<R> {
        let (unit, caller, recalled, loaded) = self.enter(&call, Isolation::Command, load).await?;
        let actor = member(&unit.team, &caller)?.clone();
        unit.team.check_acting_as(&actor, &call.scope.acting_as)?;
        self.conclude(&call, unit, recalled, async |unit| {
            unit.team.require_active()?;
            decide(unit, &actor, loaded).await
        })
        .await
    }

    /// A command by the daemon of the Team's Node.
    pub(super) async fn node_command<L, R: Message + Default>(
        &self,
        call: Call,
        load: impl AsyncFnOnce(&Tx, TeamId) -> Result<L>,
        decide: impl AsyncFnOnce(&mut Unit, L) -> Result<R>,
    ) -> Result<R> {
        call.credential.daemon()?;
        let (unit, _, recalled, loaded) = self.enter(&call, Isolation::Command, load).await?;
        self.conclude(&call, unit, recalled, async |unit| decide(unit, loaded).await).await
    }

    /// A consistent look at a Team, for a member or an administrator. It takes no lock.
    pub(super) async fn query(&self, call: Call) -> Result<(Unit, Option<Member>)> {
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
    pub(super) async fn space_command<R: Message + Default>(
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
        tx.write_all(recalled.receipt(Uuid::nil(), &reply));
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
        let id = match locate::team(&tx, credential, scope, call.work()).await {
            Ok(id) => id,
            Err(unlocated) => return credential.verify(&tx).await.and(Err(unlocated)),
        };
        let work = async {
            let Some(reference) = call.work() else { return Ok(None) };
            let found = store::work::find(&tx, id, reference, credential.caller_id()).await?;
            Ok(Some(found.ok_or_else(|| reference.not_found())))
        };
        let (row, caller, busy, recalled, work, loaded) = futures::try_join!(
            tx.begin(isolation, store::team::select(id, isolation)).await?,
            credential.verify(&tx),
            store::work::in_progress(&tx, id),
            attempt.recall(&tx, id.0, credential),
            work,
            load(&tx, id),
        )?;
        let row = row.ok_or_else(|| locate::no_team(&id.to_string()))?;
        let mut team = store::team::read(&row, self.rosters.of(&tx, &row).await?)?;
        for member in &mut team.members {
            member.working_on = busy.iter().find(|(owner, _)| *owner == member.id).map(|(_, handle)| *handle);
        }
        if matches!(credential.claim, Claim::Node(node, _) if node != team.node) {
            return Err(
                Code::NotAuthorized.because("that Team is on another Node", "Act for this Node's own Teams.")
            );
        }
        let run = locate::run(&tx, credential, scope, &team).await?;
        Ok((Unit { run, work, ..Unit::new(tx, team) }, caller, recalled, loaded))
    }

    async fn conclude<R: Message + Default>(
        &self,
        call: &Call,
        mut unit: Unit,
        recalled: Recalled,
        decide: impl AsyncFnOnce(&mut Unit) -> Result<R>,
    ) -> Result<R> {
        let (team, node) = (unit.team.id, unit.team.node);
        let object = match (call.about, &unit.work) {
            (About::Work(_), Some(Ok(work))) => Some(work.id.0),
            (About::Work(WorkRef::Current), _) => None,
            (About::Run, _) => Some(unit.run.map_or(team.0, |run| run.0)),
            _ => Some(team.0),
        };
        if let Some(first) = recalled.replay(object)? {
            return Ok(first);
        }
        let has_agents = |team: &Team| team.members.iter().any(Member::is_agent);
        let had_agents = has_agents(&unit.team);
        let reply = decide(&mut unit).await?;

        // The hint goes when this is dropped, so also if the caller hangs up while the commit is under way.
        let wakes = !unit.events.is_empty() && (had_agents || has_agents(&unit.team));
        let _hint = wakes.then(|| self.hints.on_drop(node, team));
        let mut tx = unit.into_tx();
        tx.write_all(recalled.receipt(object.unwrap_or(team.0), &reply));
        if tx.has_writes() {
            tx.commit().await?;
        }
        Ok(reply)
    }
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
        Caller::Node { .. } | Caller::Session(_) => Err(Credential::revoked()),
    }
}

fn member<'a>(team: &'a Team, caller: &Caller) -> Result<&'a Member> {
    let found = team.members.iter().find(|member| match caller {
        Caller::Person { id, .. } => member.person() == Some(*id),
        Caller::Session(id) => member.session().is_some_and(|session| session.id == *id),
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
