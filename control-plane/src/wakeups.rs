//! Wake-ups for the streams of Nodes, and for calls that are waiting for news.
//! A hint says that a Team may have changed, and whoever gets it rereads, unless it comes with its command's plan.
//!
//! It goes to this replica's own streams directly, and to other replicas, once any is heard, by a coalesced `NOTIFY`.
//! A slow sweep covers any that are lost.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::BackoffBuilder;
use harness_proto::{
    Result, backoff,
    ids::{InstanceId, NodeId, Revision, TeamId},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::{debug, warn};

use crate::{
    convert::desired::Desired,
    store::{self, Db, session::TeamVersion},
};

/// The longest that a lost hint delays a turn. Each sweep is one query.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Bounds how often a replica takes PostgreSQL's `NOTIFY` lock; a hint for another replica may wait this long.
const NOTIFY_PAUSE: Duration = Duration::from_millis(2);

/// The longest that a lost hint delays a call that is waiting. Each look is one query.
const WAITER_INTERVAL: Duration = Duration::from_secs(2);

/// What a command worked out for the Node, and the Team's revision that it committed.
pub type Planned = (Revision, Desired);

/// A map that can be waited on. A key that is added twice has no value, and that is what bounds it.
pub struct Mailbox<K, V> {
    items: Mutex<HashMap<K, Option<V>>>,
    changed: Notify,
}

impl<K: Eq + std::hash::Hash, V> Mailbox<K, V> {
    fn new() -> Self {
        Self { items: Mutex::default(), changed: Notify::new() }
    }

    fn put(&self, key: K, value: Option<V>) {
        self.items.lock().entry(key).and_modify(|old| *old = None).or_insert(value);
        self.changed.notify_one();
    }

    pub fn take(&self) -> HashMap<K, Option<V>> {
        std::mem::take(&mut self.items.lock())
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

type Hints = Mailbox<TeamId, Planned>;

pub struct Wakeups {
    replica: InstanceId,
    /// A Node can have two streams here for a moment, and the one that subscribed last need not be the live one.
    streams: Mutex<HashMap<NodeId, Vec<Weak<Hints>>>>,
    waiters: Mutex<HashMap<TeamId, watch::Sender<()>>>,
    /// For other replicas: `NODE TEAM`; `- TEAM` for waiters alone; `hello` on beginning to listen, and `here` in reply.
    outgoing: Mailbox<String, ()>,
    has_peers: AtomicBool,
    sweep: Notify,
}

/// Sends its hint when it is dropped.
pub struct Hint<'a> {
    wakeups: &'a Wakeups,
    node: NodeId,
    team: TeamId,
    /// Whether the Node may care. If not, only waiting calls are woken.
    is_for_node: bool,
    pub plan: Option<Planned>,
}

impl Drop for Hint<'_> {
    fn drop(&mut self) {
        let (wakeups, node) = (self.wakeups, self.is_for_node.then_some(self.node));
        wakeups.wake(node, self.team, self.plan.take());
        if wakeups.has_peers.load(Ordering::Relaxed) {
            let node = node.map_or("-".to_owned(), |node| node.to_string());
            wakeups.outgoing.put(format!("{node} {}", self.team), None);
        }
    }
}

/// A call's interest in one Team.
pub struct Waiter(watch::Receiver<()>);

impl Waiter {
    /// Returns when the Team may have changed since the last time, or false at `deadline`.
    pub async fn news_before(&mut self, deadline: Instant) -> bool {
        timeout_at(deadline, timeout(WAITER_INTERVAL, self.0.changed())).await.is_ok()
            && Instant::now() < deadline
    }
}

impl Wakeups {
    pub fn new() -> Self {
        Self {
            replica: InstanceId::generate(),
            streams: Mutex::default(),
            waiters: Mutex::default(),
            outgoing: Mailbox::new(),
            has_peers: AtomicBool::new(false),
            sweep: Notify::new(),
        }
    }

    /// Collects hints about a Node's Teams for as long as the mailbox lives.
    pub fn subscribe(&self, node: NodeId) -> Arc<Hints> {
        let mailbox = Arc::new(Mailbox::new());
        self.streams.lock().entry(node).or_default().push(Arc::downgrade(&mailbox));
        mailbox
    }

    pub fn waiter(&self, team: TeamId) -> Waiter {
        Waiter(self.waiters.lock().entry(team).or_default().subscribe())
    }

    pub fn on_drop(&self, node: NodeId, team: TeamId, is_for_node: bool) -> Hint<'_> {
        Hint { wakeups: self, node, team, is_for_node, plan: None }
    }

    pub fn sweep_now(&self) {
        self.sweep.notify_one();
    }

    fn wake(&self, node: Option<NodeId>, team: TeamId, mut plan: Option<Planned>) {
        let streams = self.streams.lock();
        let mailboxes = node.and_then(|node| streams.get(&node)).into_iter().flatten();
        for mailbox in mailboxes.filter_map(Weak::upgrade) {
            mailbox.put(team, plan.take());
        }
        if let Some(waiters) = self.waiters.lock().get(&team) {
            waiters.send_replace(());
        }
    }

    pub async fn run(&self, db: &Db) -> Infallible {
        futures::join!(self.publish(db), self.listen(db), self.sweep(db)).0
    }

    async fn publish(&self, db: &Db) -> Infallible {
        loop {
            self.outgoing.changed().await;
            let payloads = self.outgoing.take().into_keys().map(|text| format!("{} {text}", self.replica));
            if let Err(error) = db.execute(store::hint::notify(payloads.collect())).await {
                debug!(%error, "hints were lost; the other replicas' sweeps will cover them");
            }
            sleep(NOTIFY_PAUSE).await;
        }
    }

    async fn listen(&self, db: &Db) -> Infallible {
        let heard = |payload: &str| {
            let from_peer = payload.split_once(' ').filter(|(from, _)| from.parse() != Ok(self.replica));
            let Some((_, text)) = from_peer else { return };
            self.has_peers.store(true, Ordering::Relaxed);
            match text.split_once(' ') {
                Some((node, team)) if let Ok(team) = team.parse() => self.wake(node.parse().ok(), team, None),
                None if text == "hello" => self.outgoing.put("here".to_owned(), None),
                _ => {}
            }
        };
        // No plain retry: a connection that has worked starts the delays afresh when it fails.
        let mut delays = backoff(SWEEP_INTERVAL).build();
        loop {
            let listening = || {
                delays = backoff(SWEEP_INTERVAL).build();
                self.outgoing.put("hello".to_owned(), None);
                self.sweep_now();
            };
            let Err(error) = store::hint::listen(db, listening, heard).await;
            warn!(%error, "not listening for hints; trying again");
            sleep(delays.next().unwrap_or(SWEEP_INTERVAL)).await;
        }
    }

    async fn sweep(&self, db: &Db) -> Infallible {
        let mut seen: HashSet<TeamVersion> = HashSet::new();
        loop {
            timeout(SWEEP_INTERVAL, self.sweep.notified()).await.ok();
            self.waiters.lock().retain(|_, waiters| !waiters.is_closed());
            match self.team_versions(db).await {
                Ok(team_versions) => {
                    team_versions
                        .difference(&seen)
                        .for_each(|version| self.wake(Some(version.node), version.team, None));
                    seen = team_versions;
                }
                Err(error) => debug!(%error, "a sweep failed"),
            }
        }
    }

    async fn team_versions(&self, db: &Db) -> Result<HashSet<TeamVersion>> {
        let nodes: Vec<NodeId> = {
            let mut streams = self.streams.lock();
            streams.retain(|_, mailboxes| {
                mailboxes.retain(|mailbox| mailbox.strong_count() > 0);
                !mailboxes.is_empty()
            });
            streams.keys().copied().collect()
        };
        Ok(store::session::team_versions(&db.connect().await?, nodes).await?.into_iter().collect())
    }
}
