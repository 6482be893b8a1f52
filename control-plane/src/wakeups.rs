//! Wake-ups for the streams of Nodes, and for calls that are waiting for news.
//! A hint says only that a Team may have changed; whoever gets it rereads.
//!
//! It goes to this replica's own streams directly, and to other replicas by a coalesced `NOTIFY`.
//! A slow sweep covers any that are lost.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use harness_proto::{
    Result,
    backoff::Backoff,
    ids::{InstanceId, NodeId, TeamId},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::{debug, warn};

use crate::store::{self, Db, session::Mark};

/// The longest that a lost hint delays a turn. Each sweep is one query.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Bounds how often a replica takes PostgreSQL's `NOTIFY` lock; a hint for another replica may wait this long.
const NOTIFY_PAUSE: Duration = Duration::from_millis(2);

/// The longest that a lost hint delays a call that is waiting. Each look is one query.
const WAITER_INTERVAL: Duration = Duration::from_secs(2);

/// A set that can be waited on. Adding what is already in it changes nothing, which is what bounds it.
pub struct Mailbox<T> {
    items: Mutex<HashSet<T>>,
    changed: Notify,
}

impl<T: Eq + std::hash::Hash> Mailbox<T> {
    fn new() -> Self {
        Self { items: Mutex::default(), changed: Notify::new() }
    }

    fn put(&self, item: T) {
        self.items.lock().insert(item);
        self.changed.notify_one();
    }

    pub fn take(&self) -> HashSet<T> {
        std::mem::take(&mut self.items.lock())
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

pub struct Wakeups {
    replica: InstanceId,
    /// A Node can have two streams here for a moment, and the one that subscribed last need not be the live one.
    streams: Mutex<HashMap<NodeId, Vec<Weak<Mailbox<TeamId>>>>>,
    waiters: Mutex<HashMap<TeamId, watch::Sender<()>>>,
    outgoing: Mailbox<(NodeId, TeamId)>,
    sweep: Notify,
}

/// Sends its hint when it is dropped.
pub struct Hint<'a> {
    wakeups: &'a Wakeups,
    node: NodeId,
    team: TeamId,
    /// Whether the Node may care. If not, only this replica's waiters are woken; others find out at their next look.
    travels: bool,
}

impl Drop for Hint<'_> {
    fn drop(&mut self) {
        if self.travels {
            self.wakeups.poke(self.node, self.team);
            self.wakeups.outgoing.put((self.node, self.team));
        } else {
            self.wakeups.wake_waiters(self.team);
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
            sweep: Notify::new(),
        }
    }

    /// Collects hints about a Node's Teams for as long as the mailbox lives.
    pub fn subscribe(&self, node: NodeId) -> Arc<Mailbox<TeamId>> {
        let mailbox = Arc::new(Mailbox::new());
        self.streams.lock().entry(node).or_default().push(Arc::downgrade(&mailbox));
        mailbox
    }

    pub fn waiter(&self, team: TeamId) -> Waiter {
        Waiter(self.waiters.lock().entry(team).or_default().subscribe())
    }

    pub fn on_drop(&self, node: NodeId, team: TeamId, travels: bool) -> Hint<'_> {
        Hint { wakeups: self, node, team, travels }
    }

    pub fn sweep_now(&self) {
        self.sweep.notify_one();
    }

    fn wake_waiters(&self, team: TeamId) {
        if let Some(waiters) = self.waiters.lock().get(&team) {
            waiters.send_replace(());
        }
    }

    fn poke(&self, node: NodeId, team: TeamId) {
        self.wake_waiters(team);
        for mailbox in self.streams.lock().get(&node).into_iter().flatten().filter_map(Weak::upgrade) {
            mailbox.put(team);
        }
    }

    pub async fn run(&self, db: &Db) -> Infallible {
        futures::join!(self.publish(db), self.listen(db), self.sweep(db)).0
    }

    async fn publish(&self, db: &Db) -> Infallible {
        loop {
            self.outgoing.changed().await;
            let payloads = self
                .outgoing
                .take()
                .into_iter()
                .map(|(node, team)| format!("{} {node} {team}", self.replica));
            if let Err(error) = db.execute(store::hint::notify(payloads.collect())).await {
                debug!(%error, "hints were lost; the other replicas' sweeps will cover them");
            }
            sleep(NOTIFY_PAUSE).await;
        }
    }

    async fn listen(&self, db: &Db) -> Infallible {
        let heard = |payload: &str| {
            if let [replica, node, team] = payload.split(' ').collect::<Vec<&str>>()[..]
                && replica.parse() != Ok(self.replica)
                && let (Ok(node), Ok(team)) = (node.parse(), team.parse())
            {
                self.poke(node, team);
            }
        };
        let mut backoff = Backoff::up_to(SWEEP_INTERVAL);
        loop {
            let listening = || {
                backoff.reset();
                self.sweep_now();
            };
            let Err(error) = store::hint::listen(db, listening, heard).await;
            warn!(%error, "not listening for hints; trying again");
            backoff.wait().await;
        }
    }

    async fn sweep(&self, db: &Db) -> Infallible {
        let mut seen: HashSet<Mark> = HashSet::new();
        loop {
            timeout(SWEEP_INTERVAL, self.sweep.notified()).await.ok();
            self.waiters.lock().retain(|_, waiters| !waiters.is_closed());
            match self.marks(db).await {
                Ok(marks) => {
                    marks.difference(&seen).for_each(|mark| self.poke(mark.node, mark.team));
                    seen = marks;
                }
                Err(error) => debug!(%error, "a sweep failed"),
            }
        }
    }

    async fn marks(&self, db: &Db) -> Result<HashSet<Mark>> {
        let nodes: Vec<NodeId> = {
            let mut streams = self.streams.lock();
            streams.retain(|_, mailboxes| {
                mailboxes.retain(|mailbox| mailbox.strong_count() > 0);
                !mailboxes.is_empty()
            });
            streams.keys().copied().collect()
        };
        Ok(store::session::marks(&db.connect().await?, nodes).await?.into_iter().collect())
    }
}
