//! The three ways into the database: a command in a Team, a query of one, and a person's command outside any.
//!
//! Most commands take two round trips, after one to look up a Team that is given by name.
//! The first holds `BEGIN`, the lock and the reads, each a statement of its own so that
//! it sees what the lock waited for. The second holds the writes and the `COMMIT`.
//!
//! The futures that every call shares are boxed. Otherwise the compiler checks them again inside each handler's.

use futures::future::{BoxFuture, try_join_all};
use harness_proto::{
    Code, Error, Result,
    ids::{NodeId, TeamId},
};
use prost::Message;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    About, Call, Dirty, Nodes, Person, TeamTx,
    caller::{Role, member, not_a_member},
    idempotency::Receipts,
    locate,
    replica::Service,
};
use crate::{
    domain::{
        team::{Member, Team},
        work::WorkRef,
    },
    identity::{Caller, Claim},
    store::{self, Isolation, Row, Tx, team_cache::TeamRow},
};

impl Call {
    /// Authenticates, locks the Team, has `decide` say what to write, commits, and sends wake-up hints.
    pub async fn command<A: Role, R: Message + Default>(
        &self,
        decide: impl AsyncFnOnce(&mut TeamTx, &A) -> Result<R>,
    ) -> Result<R> {
        let (mut tx, row, caller, receipts) = self.enter(Isolation::Command).await?;
        tx.by_person = matches!(caller, Caller::Person { .. });
        let (team, actor) = (tx.team.id, A::identify(self, &tx.team, caller)?);
        let object = match (self.about, &tx.work) {
            (About::Work(_), Some(Ok(work))) => Some(work.id.0),
            (About::Work(WorkRef::Current), _) => None,
            (About::Message(id), _) => Some(id.0),
            (About::Session(id), _) => Some(id.0),
            (About::Run, _) => Some(tx.run.map_or(team.0, |run| run.0)),
            _ => Some(team.0),
        };
        if let Some(first) = receipts.replay(object)? {
            return Ok(first);
        }
        actor.check_may_act(&tx.team)?;
        let reply = decide(&mut tx, &actor).await?;
        if !self.is_poll || tx.db.has_writes() {
            tx.receipt = receipts.receipt(object.unwrap_or(team.0), &reply);
        }
        self.service.commit(tx, row).await.map(|()| reply)
    }

    /// A consistent look at a Team, which takes no lock. It is for members and administrators.
    pub async fn query(&self) -> Result<(TeamTx, Option<Member>)> {
        let (tx, _, caller, _) = self.unkeyed().enter(Isolation::Snapshot).await?;
        let reader = member(&tx.team, &caller).cloned();
        match (&reader, caller) {
            (Some(reader), _) => tx.team.check_acting_as(reader, &self.scope.acting_as)?,
            (_, Caller::Person { admin: true, .. }) if self.scope.acting_as.is_empty() => {}
            (_, Caller::Person { id, .. }) if self.is_for_operators => {
                let others = tx.team.helpers.iter().map(|helper| store::node::get(&tx.db, helper.node));
                if !try_join_all(others).await?.iter().any(|node| node.is_operator(id)) {
                    tx.node().await?.require_operator(id, "look at that")?;
                }
            }
            _ => return Err(not_a_member()),
        }
        Ok((tx, reader))
    }

    /// Repeats a query whenever the Team may have changed, until `look` says that the wait is over or time is up.
    pub async fn watch<T, F>(&self, deadline: Instant, look: impl Fn(TeamTx) -> F) -> Result<T>
    where
        F: Future<Output = Result<(bool, T)>>,
    {
        let query = async || {
            let (tx, _) = self.query().await?;
            let team = tx.team.id;
            look(tx).await.map(|(is_over, seen)| (team, is_over, seen))
        };
        self.service.wait_until(deadline, query).await
    }

    /// A person's command outside any Team. Their own row is the lock.
    pub async fn space_command<R: Message + Default>(
        &self,
        decide: impl AsyncFnOnce(Tx, Person) -> Result<(Tx, R)>,
    ) -> Result<R> {
        let Self { credential, key, .. } = self;
        let tx = self.service.db.connect().await?;
        let locked = tx.begin(Isolation::Command, store::person::lock(credential.person()?)).await?;
        let (_, person, receipts) =
            futures::try_join!(locked, self.person(&tx), key.recall(&tx, Uuid::nil(), credential))?;
        if let Some(first) = receipts.replay(Some(Uuid::nil()))? {
            return Ok(first);
        }
        let (mut tx, reply) = decide(tx, person).await?;
        tx.write_all(receipts.receipt(Uuid::nil(), &reply).map(store::receipt::insert));
        tx.commit().await?;
        Ok(reply)
    }

    pub(crate) fn enter(
        &self,
        isolation: Isolation,
    ) -> BoxFuture<'_, Result<(TeamTx, TeamRow, Caller, Receipts)>> {
        Box::pin(async move {
            let Self { credential, scope, key, .. } = self;
            let db = self.service.db.connect().await?;
            let id = match locate::team(&db, credential, scope, self.about).await {
                Ok(id) => id,
                Err(unlocated) => return credential.verify(&db).await.and(Err(unlocated)),
            };
            let work = async {
                let About::Work(reference) = self.about else { return Ok::<_, Error>(None) };
                let found = store::work::find(&db, id, reference, credential.caller_id()).await?;
                Ok(Some(found.ok_or_else(|| reference.not_found())))
            };
            let selected = db.begin(isolation, store::team_cache::select(id, isolation)).await?;
            let (team, caller, receipts, work) = futures::join!(
                self.service.team(&db, id, selected),
                credential.verify(&db),
                key.recall(&db, id.0, credential),
                work
            );
            // The credential first, so that a caller who is refused learns nothing else.
            let (caller, (team, row), receipts, work) = (caller?, team?, receipts?, work?);
            if team.is_helper {
                return Err(Code::InvalidArgument.because(
                    "that Team is a helper, and has no board of its own",
                    "Name the Team that it helps; `harness team list` has it.",
                ));
            }
            let may_call = |node: NodeId| match self.nodes {
                Nodes::Own => node == team.node,
                Nodes::OwnAndHelpers => node == team.node || team.helper_on(node).is_some(),
                Nodes::Any => true,
            };
            if matches!(credential.claim, Claim::Node(node, _) if !may_call(node)) {
                let cause = "that Team is on another Node";
                return Err(Code::NotAuthorized.because(cause, "Act for this Node's own Teams."));
            }
            let run = locate::run(&db, credential, scope, &team).await?;
            let mut tx = TeamTx::new(db, team);
            (tx.run, tx.work, tx.revision, tx.now) = (run, work, row.revision, Some(row.now));
            tx.is_locked = matches!(isolation, Isolation::Command);
            Ok((tx, row, caller, receipts))
        })
    }
}

impl Service {
    /// A command with no caller: Harness's own.
    pub(crate) async fn own_command<R>(
        &self,
        id: TeamId,
        decide: impl AsyncFnOnce(&mut TeamTx) -> Result<R>,
    ) -> Result<R> {
        let db = self.db.connect().await?;
        let locked = db.begin(Isolation::Command, store::team_cache::select(id, Isolation::Command)).await?;
        let (team, row) = self.team(&db, id, locked).await?;
        let mut tx = TeamTx::new(db, team);
        tx.now = Some(row.now);
        let decided = decide(&mut tx).await?;
        self.commit(tx, row).await.map(|()| decided)
    }

    async fn team(
        &self,
        db: &Tx,
        id: TeamId,
        selected: impl Future<Output = Result<Option<Row>>>,
    ) -> Result<(Team, TeamRow)> {
        let row: TeamRow = selected.await?.ok_or_else(|| locate::no_team(&id.to_string()))?.read()?;
        Ok((Team { bounds: self.bounds, ..self.teams.get(db, id, row).await? }, row))
    }

    fn commit(&self, mut tx: TeamTx, row: TeamRow) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // Only what is read from the database is a whole roster, and that waits for the commit.
            let plan = if tx.dirty == Dirty::Turns && !tx.changes_roster() {
                Some(tx.plan(false).await?)
            } else {
                None
            };
            tx.send_reports().await?;
            let keeps_roster = !tx.changes_roster();
            let (team, is_dirty, revision) =
                (tx.team.clone(), tx.dirty != Dirty::Nothing, row.revision.next());
            // The hint goes when this is dropped, so also if the caller hangs up while the commit is under way.
            let mut hint = (tx.has_events() || is_dirty || plan.is_some())
                .then(|| self.wakeups.on_drop(team.node, team.id, is_dirty || plan.is_some()));
            if !tx.is_changed() {
                return Ok(());
            }
            tx.into_tx().commit().await?;
            if let Some(hint) = &mut hint {
                hint.plan = plan.filter(|_| !is_dirty).map(|plan| (revision, plan));
            }
            if keeps_roster {
                self.teams.put(row, revision, team);
            }
            Ok(())
        })
    }
}
