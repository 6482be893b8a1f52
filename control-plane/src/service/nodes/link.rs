//! A Node's stream: generations, heartbeats, and sending what its sessions should be doing.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt};
use harness_proto::{
    Code, Error, Result,
    backoff::Backoff,
    ids::{LinkId, NodeGeneration, TeamId},
    v1::{self, link_request::Frame as Up, link_response::Frame as Down},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    convert::parse,
    identity::{Caller, Credential},
    service::Service,
    store::{self, Isolation, node::Link},
};

const MISSED_HEARTBEATS: u32 = 3;
/// Frames waiting for the network. When it is full the dispatcher waits, and later changes coalesce.
const OUTBOUND_FRAMES: usize = 16;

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
            return Err(Credential::superseded(
                &name,
                link.generation,
                store::node::get(&tx, link.node).await?.generation,
            ));
        }
        tx.write_all(store::node::replace_offer(link.node, parse::offer(offer)?));
        tx.commit().await.map(|()| epoch.to_string())
    }

    /// Its parts run side by side, so that no heartbeat waits for the database or for a Team's lock.
    async fn serve(
        &self,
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

    /// Sends every repository and session of every Team once, and after that whatever changes.
    async fn dispatch(&self, credential: Credential, link: Link, outbound: &Outbound) -> Result<Infallible> {
        let mailbox = self.hints.subscribe(link.node);
        let marks = store::session::marks(&self.db.connect().await?, vec![link.node]).await?;
        let mut due: HashMap<TeamId, Instant> =
            marks.iter().map(|mark| (mark.team, Instant::now())).collect();
        let mut sent: HashMap<String, v1::DesiredSession> = HashMap::new();
        let mut asked: HashMap<TeamId, HashSet<String>> = HashMap::new();
        let mut repositories: HashMap<TeamId, v1::DesiredRepository> = HashMap::new();
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        loop {
            due.extend(mailbox.take().into_iter().map(|team| (team, Instant::now())));
            let next = due.iter().map(|(team, at)| (*at, *team)).min();
            let Some((_, team)) = next.filter(|(at, _)| *at <= Instant::now()) else {
                let wait = next.map_or(Duration::MAX, |(at, _)| at - Instant::now());
                timeout(wait, mailbox.changed()).await.ok();
                continue;
            };
            let desired = match self.reconcile(credential, team).await {
                Ok(desired) => desired,
                Err(error) if matches!(error.code, Code::GenerationFenced | Code::NotAuthorized) => {
                    return Err(error);
                }
                Err(error) => {
                    warn!(%team, %error, "cannot work out a Team's turns; trying again");
                    backoff.wait().await;
                    due.insert(team, Instant::now());
                    continue;
                }
            };
            backoff.reset();
            due.remove(&team);
            due.extend(desired.ask_again_in.map(|delay| (team, Instant::now() + delay)));
            if let Some(repository) = desired.repository.filter(|now| repositories.get(&team) != Some(now)) {
                send(outbound, Down::Repository(Box::new(repository.clone()))).await?;
                repositories.insert(team, repository);
            }
            for session in desired.sessions {
                if sent.get(&session.id) != Some(&session) {
                    send(outbound, Down::Session(Box::new(session.clone()))).await?;
                    sent.insert(session.id.clone(), session);
                }
            }
            let before = asked.remove(&team).unwrap_or_default();
            for errand in desired.errands {
                asked.entry(team).or_default().insert(errand.id.clone());
                if !before.contains(&errand.id) {
                    send(outbound, Down::Errand(errand)).await?;
                }
            }
        }
    }
}

async fn send(outbound: &Outbound, frame: Down) -> Result<()> {
    outbound.send(Ok(frame)).await.map_err(|_| hung_up())
}

fn hung_up() -> Error {
    Error::unavailable("the daemon hung up")
}
