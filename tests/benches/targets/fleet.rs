//! A thousand Nodes at rest, each with ten idle members in an open run. The daemons are simulated; their streams are real.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::sleep,
    time::Duration,
};

use backon::BackoffBuilder;
use futures::{StreamExt, stream};
use harness_proto::{
    Result, backoff, call,
    login::Login,
    v1::{
        self, link_request::Frame as Up, link_response::Frame as Down, link_service_client::LinkServiceClient,
    },
};
use harness_tests::{DEADLINE, Space, block_on, wait_until};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Streaming, transport::Channel};
use uuid::Uuid;

use crate::{
    figure::{Figure, Target, time},
    usage,
};

const NODES: usize = 1000;
const MEMBERS: usize = 10;
/// As a real daemon's.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const REST: Duration = Duration::from_secs(30);

struct Daemon {
    login: Login,
    instance: Uuid,
}

pub fn measure() -> Vec<Figure> {
    let space = crate::space();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let admin = space.channel("login");
    let daemons: Vec<Daemon> =
        block_on(stream::iter(0..NODES).map(|it| Daemon::enrol(&admin, it)).buffered(8).collect());
    space.database().column("ANALYZE");
    restart(&space);

    // How many times a Node has been sent all of its sessions.
    let arrivals = Arc::new(AtomicUsize::new(0));
    let wait_for = |count: usize| wait_until("every Node", || arrivals.load(Ordering::Relaxed) >= count);
    let mut running = JoinSet::new();
    let first = time(|| {
        block_on(async {
            daemons.into_iter().for_each(|daemon| drop(running.spawn(daemon.run(arrivals.clone()))))
        });
        wait_for(NODES);
    });

    sleep(REST / 3);
    let before = usage::server_seconds(&space);
    sleep(REST);
    let (after, resident) = (usage::server_seconds(&space), usage::megabytes(space.pid("server/server.pid")));
    let [replica, postgres] = [0, 1].map(|it| (after[it] - before[it]) / REST.as_secs_f64() * 100.0);
    assert_eq!(arrivals.load(Ordering::Relaxed), NODES, "a Node was dropped");
    assert_eq!(space.database().column("SELECT id FROM node WHERE online_until > now()").len(), NODES + 1);

    let back = time(|| {
        restart(&space);
        wait_for(2 * NODES);
    });
    let figure = |name: &str, value, unit, most, detail| Figure {
        name: name.to_owned(),
        value,
        unit,
        target: Target::AtMost(most),
        detail,
    };
    vec![
        figure(
            "1,000 Nodes with 10,000 idle members: the replica",
            resident,
            "MB",
            250.0,
            "resident".to_owned(),
        ),
        figure(
            "1,000 Nodes with 10,000 idle members: share of a core",
            replica + postgres,
            "%",
            10.0,
            format!("the replica {replica:.1}%, PostgreSQL {postgres:.1}%"),
        ),
        figure(
            "1,000 Nodes, all back after a replica's restart",
            back / 1000.0,
            "s",
            2.0 * first / 1000.0 + LONGEST_BACKOFF.as_secs_f64(),
            format!("from the kill; their first connection took {:.1} s", first / 1000.0),
        ),
    ]
}

fn restart(space: &Space) {
    space.kill("server/server.pid");
    space.ok("up");
}

impl Daemon {
    /// It connects for as long as it takes to make its Team.
    async fn enrol(admin: &Channel, number: usize) -> Self {
        let invitation =
            call(admin, Request::new(v1::InviteNodeRequest::default())).await.unwrap().invitation.unwrap();
        let name = format!("node{number}");
        let naming = v1::EnrolRequest { node_name: name.clone(), ..Default::default() };
        let (login, _) = Login::obtain(&invitation.token.parse().unwrap(), naming, DEADLINE).await.unwrap();
        let mut daemon = Self { login, instance: Uuid::new_v4() };
        let _stream = daemon.connect().await.unwrap();

        let member = |number| v1::MemberSpec {
            name: format!("dev{number}"),
            role: "developer".to_owned(),
            provider: "agent".to_owned(),
            ..Default::default()
        };
        let team = v1::CreateTeamRequest {
            node: name.clone(),
            name,
            members: (0..MEMBERS).map(member).collect(),
            objective: Some("Wait".to_owned()),
            ..Default::default()
        };
        call(admin, Request::new(team)).await.unwrap();
        daemon
    }

    async fn connect(&mut self) -> Result<(mpsc::Sender<Up>, Streaming<v1::LinkResponse>)> {
        let permissions = vec![v1::Permission::WorkspaceWrite.into()];
        let provider = v1::Provider {
            name: "agent".to_owned(),
            kind: "exec".to_owned(),
            permissions,
            ..Default::default()
        };
        let offer = Some(v1::Offer { providers: vec![provider], ..Default::default() });
        let (outbound, frames) = mpsc::channel(4);
        outbound
            .try_send(Up::Hello(v1::Hello { generation: 1, instance_id: self.instance.to_string(), offer }))
            .unwrap();
        let requests = ReceiverStream::new(frames).map(|frame| v1::LinkRequest { frame: Some(frame) });
        Ok((outbound, LinkServiceClient::new(self.login.connect().await?).link(requests).await?.into_inner()))
    }

    async fn run(mut self, arrivals: Arc<AtomicUsize>) {
        let mut delays = backoff(LONGEST_BACKOFF).build();
        loop {
            if let Ok((outbound, mut inbound)) = self.connect().await {
                delays = backoff(LONGEST_BACKOFF).build();
                let mut sessions = HashSet::new();
                while let Ok(Some(v1::LinkResponse { frame })) = inbound.message().await {
                    match frame {
                        Some(Down::Heartbeat(beat)) => drop(outbound.try_send(Up::Heartbeat(beat))),
                        Some(Down::Session(session))
                            if sessions.insert(session.id.clone()) && sessions.len() == MEMBERS =>
                        {
                            arrivals.fetch_add(1, Ordering::Relaxed);
                        }
                        _ => {}
                    }
                }
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }
}
