//! A Node's stream: generations, heartbeats, and sending what its sessions should be doing.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use harness_proto::{
    Code, Error, Result,
    ids::{LinkId, NodeGeneration, TeamId},
    v1::{self, link_request::Frame as Up, link_response::Frame as Down},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::JoinMap;
use tracing::{info, warn};

use crate::{
    convert::{
        desired::{Desired, Part},
        parse,
    },
    identity::{Caller, Credential},
    service::{
        Service,
        call::Call,
        turns::{reconcile::reconcile, supervise::TEAMS_AT_ONCE},
    },
    store::{self, Isolation, node::Link},
    wakeups::{Planned, Wakeups},
};

const MISSED_HEARTBEATS: u32 = 3;
/// Frames waiting for the network. When it is full the dispatcher waits, and later changes coalesce.
const OUTBOUND_FRAMES: usize = 16;
/// After a Team could not be worked out.
const RETRY: Duration = Duration::from_secs(1);

/// What goes down a stream. An error is its last item.
pub type Frames = mpsc::Receiver<Result<Down>>;
type Outbound = mpsc::Sender<Result<Down>>;

impl Service {
    pub async fn link(
        self: Arc<Self>,
        credential: Credential,
        mut inbound: impl Stream<Item = Up> + Send + Unpin + 'static,
    ) -> Result<Frames> {
        let (node, _) = credential.node()?;
        let deadline = self.timing.heartbeat_interval * MISSED_HEARTBEATS;
        let Ok(Some(Up::Hello(hello))) = timeout(deadline, inbound.next()).await else {
            return Err(Error::unavailable("the stream did not begin with a Hello"));
        };
        let generation = NodeGeneration(hello.generation);
        let link =
            Link { id: LinkId::generate(), node, generation, instance: hello.instance_id.parse()?, deadline };
        let epoch = self.welcome(credential, link, hello.offer).await?;
        info!(%node, %generation, "a Node connected");

        let (outbound, frames) = mpsc::channel(OUTBOUND_FRAMES);
        let credential = credential.at_generation(node, generation);
        self.streams.clone().spawn(async move {
            let Err(end) = self.serve(credential, link, epoch, inbound, &outbound).await;
            info!(%node, %generation, cause = end.message, "a Node's stream ended");
            outbound.try_send(Err(end)).ok();
            // If this fails, the Node goes offline when its last heartbeat runs out.
            timeout(deadline, self.db.execute(store::node::hang_up(link))).await.ok();
        });
        Ok(frames)
    }

    /// Returns the epoch.
    async fn welcome(&self, credential: Credential, link: Link, offer: Option<v1::Offer>) -> Result<String> {
        let mut tx = self.db.connect().await?;
        let taking_over = tx.begin(Isolation::Command, store::node::take_over(link)).await?;
        let (taken, caller, epoch) =
            futures::try_join!(taking_over, credential.verify(&tx), store::space::epoch(&tx))?;
        if let (None, Caller::Node { name }) = (taken, caller) {
            let current = store::node::get(&tx, link.node).await?.generation;
            return Err(Credential::superseded(&name, link.generation, current));
        }
        tx.write_all(store::node::replace_offer(link.node, parse::offer(offer)?));
        tx.commit().await.map(|()| epoch.to_string())
    }

    /// Its parts run side by side, so that no heartbeat waits for the database or for a Team's lock.
    async fn serve(
        self: &Arc<Self>,
        credential: Credential,
        link: Link,
        epoch: String,
        mut inbound: impl Stream<Item = Up> + Unpin,
        outbound: &Outbound,
    ) -> Result<Infallible> {
        let heartbeat_deadline_ms = link.deadline.as_millis().try_into().unwrap_or(u32::MAX);
        send(outbound, Down::Welcome(v1::Welcome { heartbeat_deadline_ms, epoch })).await?;

        let (heard, mut to_record) = watch::channel(());
        let ping = async {
            loop {
                sleep(self.timing.heartbeat_interval).await;
                send(outbound, Down::Heartbeat(v1::Heartbeat {})).await?;
            }
        };
        let listen = async {
            loop {
                let frame = timeout(link.deadline, inbound.next()).await;
                frame.map_err(|_| Error::unavailable("its heartbeats stopped"))?.ok_or_else(hung_up)?;
                heard.send_replace(());
            }
        };
        let record = async {
            loop {
                to_record.changed().await.map_err(Error::internal)?;
                if !self.heartbeats.record(link).await {
                    // Unless the daemon has been fenced or revoked, it has reconnected.
                    credential.verify(&self.db.connect().await?).await?;
                    return Err(Error::unavailable("a newer stream replaced it"));
                }
            }
        };
        tokio::select! {
            end = ping => end,
            end = listen => end,
            end = record => end,
            end = self.dispatch(credential, link, outbound) => end,
            () = self.stopping.cancelled() => Err(Error::unavailable("the control plane is stopping")),
        }
    }

    /// Works out each Team once, and again whenever it may have changed. Each has a task of its own for that, so that one
    /// whose lock is held keeps no other waiting.
    async fn dispatch(
        self: &Arc<Self>,
        credential: Credential,
        link: Link,
        outbound: &Outbound,
    ) -> Result<Infallible> {
        let mailbox = self.wakeups.subscribe(link.node);
        let team_versions = store::session::team_versions(&self.db.connect().await?, vec![link.node]).await?;
        let due = team_versions.iter().map(|version| (version.team, Instant::now())).collect();
        let (mut teams, mut under_way) = (
            Teams { wakeups: &self.wakeups, due, sent: HashMap::new() },
            JoinMap::<TeamId, Result<Planned>>::new(),
        );
        loop {
            for (team, plan) in mailbox.take() {
                // A command's plan must not overtake a later one, nor reach a daemon that has been replaced.
                let is_next = |(revision, desired): &Planned| {
                    let is_later = teams.sent.get(&team).is_some_and(|(sent, _)| sent < revision);
                    is_later && desired.link == Some(link.id) && !under_way.contains_key(&team)
                };
                match plan.filter(is_next) {
                    Some(plan) => teams.bring_up_to(team, plan, outbound).await?,
                    None => teams.look_in(team, Duration::ZERO),
                }
            }
            let is_free = |team: &TeamId| under_way.len() < TEAMS_AT_ONCE && !under_way.contains_key(team);
            let next =
                teams.due.iter().filter(|(team, _)| is_free(team)).map(|(team, at)| (*at, *team)).min();
            if let Some((_, team)) = next.filter(|(at, _)| *at <= Instant::now()) {
                teams.due.remove(&team);
                under_way.spawn(team, reconcile(Call::new(self, credential).in_team(team)));
                continue;
            }
            let wait = next.map_or(Duration::MAX, |(at, _)| at - Instant::now());
            let (team, outcome) = tokio::select! {
                Some(ended) = under_way.join_next() => ended,
                _ = timeout(wait, mailbox.changed()) => continue,
            };
            match outcome.map_err(Error::internal)? {
                Ok(plan) => teams.bring_up_to(team, plan, outbound).await?,
                Err(error) if matches!(error.code, Code::GenerationFenced | Code::NotAuthorized) => {
                    return Err(error);
                }
                Err(error) => {
                    warn!(%team, %error, "cannot work out a Team's turns; trying again");
                    teams.look_in(team, RETRY);
                }
            }
        }
    }
}

/// The Teams of one stream.
struct Teams<'a> {
    wakeups: &'a Wakeups,
    /// When each must next be worked out.
    due: HashMap<TeamId, Instant>,
    /// What was last said of each.
    sent: HashMap<TeamId, Planned>,
}

impl Teams<'_> {
    fn look_in(&mut self, team: TeamId, delay: Duration) {
        let at = Instant::now() + delay;
        self.due.entry(team).and_modify(|due| *due = at.min(*due)).or_insert(at);
    }

    async fn bring_up_to(&mut self, team: TeamId, plan: Planned, outbound: &Outbound) -> Result<()> {
        let (_, before) = self.sent.remove(&team).unwrap_or_default();
        let Desired { repository, part: Part { sessions, queries }, checking, others, ask_again_in, .. } =
            &plan.1;
        for (node, _) in others.iter().filter(|(node, other)| before.others.get(node) != Some(other)) {
            drop(self.wakeups.on_drop(*node, team, true));
        }
        for checking in checking.iter().filter(|it| before.checking.as_ref() != Some(it)) {
            send(outbound, Down::Checking(checking.clone())).await?;
        }
        for repository in repository.iter().filter(|it| before.repository.as_ref() != Some(it)) {
            send(outbound, Down::Repository(Box::new(repository.clone()))).await?;
        }
        for session in sessions.iter().filter(|it| !before.part.sessions.contains(it)) {
            send(outbound, Down::Session(Box::new(session.clone()))).await?;
        }
        for query in queries.iter().filter(|it| !before.part.queries.contains(it)) {
            send(outbound, Down::Errand(query.clone())).await?;
        }
        ask_again_in.inspect(|delay| self.look_in(team, *delay));
        self.sent.insert(team, plan);
        Ok(())
    }
}

async fn send(outbound: &Outbound, frame: Down) -> Result<()> {
    outbound.send(Ok(frame)).await.map_err(|_| hung_up())
}

fn hung_up() -> Error {
    Error::unavailable("the daemon hung up")
}
