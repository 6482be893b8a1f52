//! The Node's one outbound connection: its stream, its heartbeats, and reconnecting.

use std::{convert::Infallible, sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Result,
    backoff::Backoff,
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

use crate::{Daemon, config::Config, jobs, queries, session::Update};

/// How long the control plane gets to answer a Hello. After that it sets the deadline itself.
const WELCOME_DEADLINE: Duration = Duration::from_secs(10);
/// The longest wait between attempts: how late a Node can be in noticing that the control plane is back.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// Returns only when this daemon must stop: it has been fenced or revoked.
pub async fn keep_connected(daemon: &Arc<Daemon>, login: Login, desired: mpsc::Sender<Update>) -> Result<()> {
    let generation = daemon.journal.next_generation(NodeGeneration::default()).await?;
    let mut link = Link { daemon, login, desired, generation, instance: InstanceId::generate(), epoch: None };
    let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
    loop {
        let Err(end) = link.connect_and_follow(&mut backoff).await;
        match (end.code, end.number("current_generation")) {
            // The journal is behind, as after a restore from backup. A daemon that has just started is the newest.
            (Code::GenerationFenced, Some(current)) if link.epoch.is_none() => {
                link.generation = daemon.journal.next_generation(NodeGeneration(current)).await?;
            }
            (Code::GenerationFenced | Code::NotAuthorized, _) => return Err(end),
            _ => warn!(cause = end.message, "not connected to the control plane; trying again"),
        }
        backoff.wait().await;
    }
}

struct Link<'a> {
    daemon: &'a Arc<Daemon>,
    login: Login,
    desired: mpsc::Sender<Update>,
    generation: NodeGeneration,
    instance: InstanceId,
    /// That of the last Welcome. `None` until the control plane has accepted this generation.
    epoch: Option<String>,
}

impl Link<'_> {
    async fn connect_and_follow(&mut self, backoff: &mut Backoff) -> Result<Infallible> {
        let uplink = &self.daemon.uplink;
        let in_order = uplink.publishing.lock().await;
        let hello = v1::Hello {
            generation: self.generation.0,
            instance_id: self.instance.to_string(),
            offer: Some(Config::load(&self.daemon.home)?.offer()),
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
            self.desired.send(Update::NewEpoch).await.map_err(Error::internal)?;
        }
        backoff.reset();
        info!(generation = %self.generation, address = self.login.profile.address, "connected to the control plane");

        let deadline = Duration::from_millis(welcome.heartbeat_deadline_ms.into());
        tokio::select! {
            end = follow(self.daemon, &self.desired, &mut inbound, &outbound, deadline) => end,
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
    daemon: &Arc<Daemon>,
    desired: &mpsc::Sender<Update>,
    inbound: &mut Streaming<v1::LinkResponse>,
    outbound: &mpsc::Sender<Up>,
    deadline: Duration,
) -> Result<Infallible> {
    // They end with the connection, which they would need for their answers.
    let mut errands: JoinSet<()> = JoinSet::new();
    loop {
        let frame = timeout(deadline, next(inbound)).await;
        match frame.map_err(|_| Error::unavailable("the control plane's heartbeats stopped"))?? {
            // If the queue is full, the other end has stopped reading, and will soon hang up.
            Some(Down::Heartbeat(beat)) => drop(outbound.try_send(Up::Heartbeat(beat))),
            Some(Down::Session(session)) => {
                desired.send(Update::Session(session)).await.map_err(Error::internal)?
            }
            Some(Down::Repository(repository)) => jobs::want(daemon, *repository)?,
            Some(Down::Errand(errand)) => {
                while errands.try_join_next().is_some() {}
                errands.spawn(queries::run(daemon.clone(), errand));
            }
            Some(Down::Welcome(_)) | None => {}
        }
    }
}

/// `None` for a frame that this version does not know.
async fn next(inbound: &mut Streaming<v1::LinkResponse>) -> Result<Option<Down>> {
    Ok(inbound
        .message()
        .await?
        .ok_or_else(|| Error::unavailable("the control plane closed the stream"))?
        .frame)
}

/// Sends the journal's reports in order, keeping each until the control plane has it.
pub async fn report(daemon: &Daemon) -> Result<()> {
    let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
    loop {
        let (place, request) = daemon.journal.next_report().await?;
        let connection = daemon.uplink.wait().await;
        match connection.within(connection.client().report(request.clone())).await {
            Ok(_) => {}
            Err(error) if matches!(error.code, Code::NotFound | Code::InvalidArgument) => {
                warn!(%error, session = request.session_id, "the control plane has no use for this report");
            }
            Err(error) => {
                warn!(%error, "a report did not get through; trying again");
                backoff.wait().await;
                continue;
            }
        }
        backoff.reset();
        daemon.journal.confirm(place).await?;
    }
}
