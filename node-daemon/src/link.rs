//! The Node's one outbound connection: its stream, its heartbeats, and reconnecting.

use std::{convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff};
use harness_proto::{
    Code, Error, Result, backoff,
    ids::{InstanceId, NodeGeneration},
    introduce,
    login::Login,
    v1::{
        self, link_request::Frame as Up, link_response::Frame as Down, link_service_client::LinkServiceClient,
    },
};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Streaming};
use tracing::{info, warn};

use crate::{
    exec,
    jobs::Jobs,
    journal::Journal,
    queries,
    session::Update,
    uplink::{Connection, LONGEST_BACKOFF, Uplink},
    workspace::Workspaces,
};

/// How long the control plane gets to answer a Hello. After that it sets the deadline itself.
const WELCOME_DEADLINE: Duration = Duration::from_secs(10);

/// Where what comes down the stream goes.
pub struct Receivers {
    pub sessions: mpsc::Sender<Update>,
    pub jobs: Arc<Jobs>,
    /// For queries.
    pub workspaces: Arc<Workspaces>,
}

/// Returns only when this daemon must stop: it has been fenced or revoked.
pub async fn keep_connected(
    login: Login,
    journal: &Journal,
    uplink: &Uplink,
    receivers: Receivers,
) -> Result<()> {
    let generation = journal.next_generation(NodeGeneration::default()).await?;
    let mut link =
        Link { uplink, login, receivers, generation, instance: InstanceId::generate(), epoch: None };
    let mut delays = backoff(LONGEST_BACKOFF).build();
    loop {
        let Err(end) = link.connect_and_follow(&mut delays).await;
        match (end.code, end.number("current_generation")) {
            // The journal is behind, as after a restore from backup. A daemon that has just started is the newest.
            (Code::GenerationFenced, Some(current)) if link.epoch.is_none() => {
                link.generation = journal.next_generation(NodeGeneration(current)).await?;
            }
            (Code::GenerationFenced | Code::NotAuthorized, _) => return Err(end),
            _ => warn!(cause = end.message, "not connected to the control plane; trying again"),
        }
        sleep(delays.next().unwrap_or_default()).await;
    }
}

struct Link<'a> {
    uplink: &'a Uplink,
    login: Login,
    receivers: Receivers,
    generation: NodeGeneration,
    instance: InstanceId,
    /// That of the last Welcome. `None` until the control plane has accepted this generation.
    epoch: Option<String>,
}

impl Link<'_> {
    async fn connect_and_follow(&mut self, delays: &mut ExponentialBackoff) -> Result<Infallible> {
        let uplink = self.uplink;
        let in_order = uplink.publishing.lock().await;
        let hello = v1::Hello {
            generation: self.generation.0,
            instance_id: self.instance.to_string(),
            offer: Some(exec::offer(&self.receivers.workspaces.runner.home)?),
        };
        let (outbound, frames) = mpsc::channel(4);
        let frames = tokio_stream::once(Up::Hello(hello)).chain(ReceiverStream::new(frames));
        let greeting = async {
            // Always a new connection: the last one may look open and be dead.
            let channel = self.login.connect().await?;
            let requests = frames.map(|frame| v1::LinkRequest { frame: Some(frame) });
            let mut inbound = LinkServiceClient::new(channel.clone())
                .link(introduce(Request::new(requests)))
                .await?
                .into_inner();
            match next(&mut inbound).await? {
                Some(Down::Welcome(welcome)) => Ok((channel, inbound, welcome)),
                _ => Err(Error::unavailable("the control plane did not begin with a Welcome")),
            }
        };
        let (channel, mut inbound, welcome) = timeout(WELCOME_DEADLINE, greeting)
            .await
            .map_err(|_| Error::unavailable("the control plane did not answer"))??;
        let _connected = uplink.connected(channel, self.generation);
        drop(in_order);
        if self.epoch.replace(welcome.epoch.clone()).is_some_and(|last| last != welcome.epoch) {
            warn!("the control plane's database has been restored; stopping every turn");
            self.receivers.sessions.send(Update::NewEpoch).await.map_err(Error::internal)?;
        }
        *delays = backoff(LONGEST_BACKOFF).build();
        info!(generation = %self.generation, address = self.login.profile.address, "connected to the control plane");

        let deadline = Duration::from_millis(welcome.heartbeat_deadline_ms.into());
        tokio::select! {
            end = follow(&self.receivers, uplink.current()?, &mut inbound, &outbound, deadline) => end,
            end = keep_fresh(&mut self.login) => end,
        }
    }
}

/// The connection outlives the certificate that it was made with. This one is for the next.
async fn keep_fresh(login: &mut Login) -> Result<Infallible> {
    loop {
        sleep(login.until_renewal()?.max(Duration::from_secs(1))).await;
        match login.renew().await {
            Ok(()) => info!("renewed this Node's certificate"),
            Err(error) => warn!(%error, "cannot renew this Node's certificate; trying again"),
        }
    }
}

async fn follow(
    to: &Receivers,
    connection: Connection,
    inbound: &mut Streaming<v1::LinkResponse>,
    outbound: &mpsc::Sender<Up>,
    deadline: Duration,
) -> Result<Infallible> {
    // They end with the connection, which they would need for their answers.
    let mut answers: JoinSet<()> = JoinSet::new();
    loop {
        let frame = timeout(deadline, next(inbound)).await;
        match frame.map_err(|_| Error::unavailable("the control plane's heartbeats stopped"))?? {
            // If the queue is full, the other end has stopped reading, and will soon hang up.
            Some(Down::Heartbeat(beat)) => drop(outbound.try_send(Up::Heartbeat(beat))),
            Some(Down::Session(session)) => {
                to.sessions.send(Update::Session(session)).await.map_err(Error::internal)?
            }
            Some(Down::Repository(repository)) => to.jobs.want(*repository)?,
            Some(Down::Checking(checking)) => to.jobs.check_for(checking)?,
            Some(Down::Errand(query)) => {
                while answers.try_join_next().is_some() {}
                answers.spawn(queries::run(
                    to.workspaces.clone(),
                    to.jobs.clone(),
                    connection.clone(),
                    query,
                ));
            }
            Some(Down::Welcome(_)) | None => {}
        }
    }
}

/// `None` for a frame that this version does not know.
async fn next(inbound: &mut Streaming<v1::LinkResponse>) -> Result<Option<Down>> {
    let response = inbound.message().await?;
    Ok(response.ok_or_else(|| Error::unavailable("the control plane closed the stream"))?.frame)
}
