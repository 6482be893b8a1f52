//! Advances a Team's merge queue within a transaction, and carries out what it concludes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use harness_proto::{Error, Result, ids::Handle, text::some_of, v1};

use crate::{
    convert::view,
    domain::{
        event::EventKind,
        integration::{self, Integration},
        lease::{self, Lease, Term},
        node::Landing,
        queue::{self, Act, Board, Check, Entry, Found, Queue, Seconds},
        roster::HARNESS,
        team::{Actor, Team},
        work::{Change, Status, Work, draft, job, queued},
    },
    service::call::{Dirty, TeamTx},
    store::{self, queue::Stored, read_if},
};

/// Each round of acts moves some Work on for good, so this is reached only through a fault of Harness's own.
const MOST_ROUNDS: usize = 10_000;

/// A queue with all that it is decided against.
#[derive(Default)]
pub struct LiveQueue {
    pub queue: Queue,
    pub integration: Integration,
    /// Those that have jobs, and those that the queue waits for.
    pub works: BTreeMap<Handle, Work>,
    pub leases: Vec<Lease>,
    pub now: Seconds,
    entries: BTreeMap<Handle, Entry>,
    /// How many checks the Team's Node runs at once.
    places: usize,
    stored: (Stored, Vec<Lease>),
}

impl LiveQueue {
    /// Lends the queue, with the board as it is now.
    pub fn with<T>(&mut self, team: &Team, act: impl FnOnce(&mut Queue, &Board) -> T) -> T {
        let is_under_way = |handle: &Handle| {
            let is_repair = self.queue.repair.as_ref().is_some_and(|(repair, _)| repair == handle);
            self.works.get(handle).is_some_and(|work| {
                let is_at_it = work.owner().is_some() && work.status() != Status::Blocked;
                !work.status().is_final() && (is_repair || is_at_it)
            })
        };
        let under_way: BTreeSet<Handle> = self.queue.awaited().into_iter().filter(is_under_way).collect();
        let board = Board {
            entries: &self.entries.values().cloned().collect(),
            head: self.integration.head.as_deref(),
            has_branch: team.landing() == Some(Landing::Branch),
            is_syncing: self.integration.sync.is_some(),
            checkers: self.places + self.queue.checkers.count(self.now),
            taken: &lease::taken(&self.leases),
            under_way: &under_way,
            now: self.now,
        };
        act(&mut self.queue, &board)
    }

    /// The check of a lease.
    pub fn check(&self, job: &str) -> Option<(&queue::Batch, &Check)> {
        self.queue.checks(&lease::taken(&self.leases)).into_iter().find(|(_, check)| check.job() == job)
    }

    /// Whether the Team's Node could run one more check than the queue has for it.
    pub fn has_free_place(&self) -> bool {
        self.leases.iter().filter(|lease| lease.term == Term::Lasting).count() < self.places.max(1)
    }

    fn put(&mut self, team: &Team, work: Work) {
        self.entries.remove(&work.handle);
        self.entries.extend(Entry::of(team, &work).map(|entry| (work.handle, entry)));
        self.works.insert(work.handle, work);
    }
}

impl TeamTx {
    pub(crate) fn seconds(&self) -> Seconds {
        let now = self.now.unwrap_or_else(SystemTime::now);
        now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }

    /// It does not see writes that have not been flushed.
    pub(crate) async fn live_queue(&self) -> Result<LiveQueue> {
        let (db, team) = (&self.db, self.team.id);
        let (integration, stored, jobs, leases, places) = futures::try_join!(
            store::integration::get(db, team),
            store::queue::get(db, team),
            store::work::with_jobs(db, team),
            store::lease::list(db, team),
            store::node::checks_at_once(db, self.team.node),
        )?;
        let mut live = LiveQueue {
            queue: stored.queue.clone(),
            integration: integration.unwrap_or_default(),
            leases: leases.clone(),
            now: self.seconds(),
            places: places.try_into().unwrap_or(1),
            stored: (stored, leases),
            ..LiveQueue::default()
        };
        jobs.into_iter().for_each(|work| live.put(&self.team, work));
        let mut awaited = live.queue.awaited();
        awaited.retain(|handle| !live.works.contains_key(handle));
        for work in store::work::whole(db, team, awaited).await? {
            live.put(&self.team, work);
        }
        Ok(live)
    }

    /// Takes every step that the queue can, and stores it. Returns when it is to be looked at again.
    /// Without the Team's lock it stops at the first step that would write, and leaves the transaction changed.
    pub(crate) async fn advance(&mut self, live: &mut LiveQueue) -> Result<Option<Duration>> {
        let mut looked_up: BTreeSet<String> = live.leases.iter().map(|lease| lease.job.clone()).collect();
        for round in 0..=MOST_ROUNDS {
            let acts = live.with(&self.team, Queue::advance);
            if round == MOST_ROUNDS {
                return Err(Error::internal("the merge queue does not come to rest"));
            } else if !acts.is_empty() && !self.is_locked {
                self.wants_lock = true;
                return Ok(None);
            } else if !acts.is_empty() {
                self.act(live, acts).await?;
            } else if !self.recall_results(live, &mut looked_up).await? {
                break;
            }
        }
        live.leases = lease::share_out(&self.team, &live.queue, &live.works, &live.leases, live.places);
        let (is_stuck, next) =
            live.with(&self.team, |queue, board| (queue.is_stuck(board), queue.next_look(board)));
        self.store_queue(live, is_stuck);
        Ok(next.map(|next| Duration::from_secs(next.saturating_sub(live.now).max(1))))
    }

    fn store_queue(&mut self, live: &mut LiveQueue, is_stuck: bool) {
        let (team, stored) = (self.team.id, Stored { queue: live.queue.clone(), is_stuck });
        let (before, leases) = std::mem::replace(&mut live.stored, (stored.clone(), live.leases.clone()));
        let ended = leases.iter().filter(|old| live.leases.iter().all(|lease| lease.job != old.job));
        let changed = live.leases.iter().filter(|lease| !leases.contains(lease));
        let writes: Vec<_> = ended
            .map(|lease| store::lease::delete(team, lease))
            .chain(changed.map(|lease| store::lease::save(team, lease, self.team.bounds.lease)))
            .chain((stored != before).then(|| store::queue::save(team, stored)))
            .collect();
        if !writes.is_empty() {
            self.mark(Dirty::Node);
        }
        self.db.write_all(writes);
    }

    /// Answers new checks that have been run on the same tree before. True if there was any.
    async fn recall_results(
        &mut self,
        live: &mut LiveQueue,
        looked_up: &mut BTreeSet<String>,
    ) -> Result<bool> {
        let is_new = |check: &&mut Check| !looked_up.contains(&check.job());
        let mut new: Vec<&mut Check> = live.queue.open_checks().filter(is_new).collect();
        if new.is_empty() {
            return Ok(false);
        }
        let keys = new.iter().map(|check| check.key.clone()).collect();
        let (results, mut is_any) =
            (store::queue::recent_results(&self.db, self.team.id, keys).await?, false);
        for check in &mut new {
            match results.iter().find(|(key, found)| *key == check.key && check.is_answered_by(found)) {
                Some((_, found)) => {
                    check.fill(found);
                    is_any = true;
                }
                None => drop(looked_up.insert(check.job())),
            }
        }
        Ok(is_any)
    }

    /// Takes in what a checker has found, and ends its lease.
    pub(crate) async fn take_in(
        &mut self,
        live: &mut LiveQueue,
        job: &str,
        found: Found,
        log: String,
        millis: u32,
    ) -> Result<()> {
        let Some((batch, check)) = live.check(job) else { return Ok(()) };
        let (key, works) = (check.key.clone(), batch.works_in(check));
        if found.verdict.flaky {
            let detail = format!("{} with {}: {}", check.gate, some_of(works, 10), found.verdict.detail);
            self.record(HARNESS, EventKind::CheckFlaky, None, detail);
        }
        live.queue.take_in(job, &found, millis, live.now);
        live.leases.retain(|lease| lease.job != job);
        self.db.write(store::queue::save_result(self.team.id, key, found, log));
        self.db.flush().await
    }

    pub(crate) async fn act(&mut self, live: &mut LiveQueue, acts: Vec<Act>) -> Result<()> {
        for act in acts {
            let head = live.integration.head.clone().unwrap_or_default();
            match act {
                Act::Pass { works, checks } => {
                    for check in &checks {
                        let log = self.log_of(check).await?;
                        for work in &works {
                            self.change(live, *work, |_, work| queued::pass(work, check, &works, &log))
                                .await?;
                        }
                    }
                }
                Act::Judge { work, check, context } => {
                    let log = self.log_of(&check).await?;
                    self.change(live, work, |team, work| queued::judge(team, work, &check, &context, log))
                        .await?;
                }
                Act::Wait { work, wait } => {
                    self.change(live, work, |team, work| Some(queued::wait(team, work, wait))).await?;
                }
                Act::Resolve { work } => {
                    self.change(live, work, |team, work| queued::resolve(team, work, &head)).await?
                }
                Act::Inspect { work } => {
                    self.change(live, work, |team, work| Some(queued::inspect_again(team, work))).await?;
                }
                Act::HoldUp { work, cause } => {
                    self.change(live, work, |_, work| Some(job::held_up(work, cause))).await?
                }
                Act::Repair { check } if self.team.run_is_open => {
                    let terms = queue::repair_work(&self.team, &check, &self.log_of(&check).await?)?;
                    let change = draft::create_unowned(&mut self.team, terms)?;
                    self.save(Actor::Harness, None, &change);
                    self.mark(Dirty::Turns);
                    live.queue.note_repair(change.work.handle, check.gate);
                    live.put(&self.team, change.work);
                }
                Act::Repair { .. } => {}
                Act::Mended { repair } => {
                    let withdraw = |team: &Team, work: &Work| {
                        (!work.status().is_final()).then(|| queued::withdraw(team, work))
                    };
                    self.change(live, repair, withdraw).await?;
                }
            }
        }
        Ok(())
    }

    async fn log_of(&self, check: &Check) -> Result<String> {
        store::queue::log(&self.db, self.team.id, check.key.clone()).await
    }

    pub(crate) async fn change(
        &mut self,
        live: &mut LiveQueue,
        handle: Handle,
        decide: impl FnOnce(&Team, &Work) -> Option<Change>,
    ) -> Result<()> {
        let Some(work) = live.works.get(&handle) else { return Ok(()) };
        let Some(change) = decide(&self.team, work) else { return Ok(()) };
        let after = self.carry_out(Actor::Harness, work, change).await?;
        // What follows from the next one's end depends on it.
        if after.status().is_final() {
            self.db.flush().await?;
        }
        live.put(&self.team, after);
        Ok(())
    }

    /// The new head and each Work's `done` are written together.
    pub(crate) async fn record_landing(&mut self, live: &mut LiveQueue, head: Option<String>) -> Result<()> {
        let Some(landing) = live.queue.landing() else { return Ok(()) };
        let (branch, all) =
            (self.team.integration_branch(), Vec::from_iter(landing.works.iter().map(|(work, _)| *work)));
        let describe = |(work, merge): &(Handle, Option<&str>)| {
            let others = some_of(all.iter().filter(|other| *other != work), 5);
            let detail = match (merge, all.len(), landing.was_checked) {
                (None, ..) => format!("there was nothing to land: {branch} already has all of it"),
                (Some(merge), 1, false) => format!("on {branch} as {merge:.12}"),
                (Some(merge), 1, true) => format!("on {branch} as {merge:.12}, whose checks passed"),
                (Some(merge), _, false) => format!("on {branch} as {merge:.12}, together with {others}"),
                (Some(merge), _, true) => {
                    format!("on {branch} as {merge:.12}, checked together with {others}")
                }
            };
            (*work, merge.map(str::to_owned), detail)
        };
        let landed: Vec<(Handle, Option<String>, String)> = landing.works.iter().map(describe).collect();
        if head.is_some() {
            let works = all.iter().filter_map(|work| live.works.get(work));
            (live.integration.head, live.integration.checks) =
                (head, integration::checks_of(&self.team, works));
            self.save_integration(live.integration.clone());
        }
        let acts = live.queue.take_landed(live.integration.head.clone());
        self.act(live, acts).await?;
        let changes = all.iter().filter_map(|work| live.works.get(work)).map(|work| &work.assessment.changes);
        let files: Vec<String> = changes.flat_map(|changes| changes.files.clone()).collect();
        for (work, merge, detail) in landed {
            self.change(live, work, |team, work| queued::land(team, work, merge, detail)).await?;
        }
        for work in
            read_if(self.team.host_is_agent(), store::work::awaiting_host(&self.db, self.team.id)).await?
        {
            if let Some(change) = queued::inspect_beside(&self.team, &work, &files) {
                let after = self.carry_out(Actor::Harness, &work, change).await?;
                live.put(&self.team, after);
            }
        }
        Ok(())
    }

    /// Those of the Team's Works that are waiting.
    pub(crate) async fn places(&self) -> Result<Vec<queue::outlook::Place>> {
        Ok(self.live_queue().await?.with(&self.team, |queue, board| queue.places(board)))
    }

    pub(crate) async fn show_queue(&self) -> Result<Option<v1::Queue>> {
        let (mut live, nodes) =
            futures::try_join!(self.live_queue(), store::queue::checkers(&self.db, self.team.id))?;
        let leases = live.leases.clone();
        Ok(live.with(&self.team, |queue, board| view::queue(&self.team, queue, board, &leases, &nodes)))
    }
}
