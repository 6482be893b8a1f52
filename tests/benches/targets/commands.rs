//! The load on Harness: people, each on an mTLS connection of their own, claim and release Work as fast as they can.
//! Every command carries an idempotency key, and changes a Work.

use std::time::{Duration, Instant};

use futures::future::join_all;
use harness_proto::{call, v1};
use harness_tests::{Space, block_on, text};
use tonic::{Request, transport::Channel};
use uuid::Uuid;

use crate::{CLIENTS, TEAMS, WORKS};

/// The clients that share a Team. Each has a share of its Work, so that no claim is lost.
const SHARERS: usize = 4;

pub struct Clients(Vec<Client>);

struct Client {
    channel: Channel,
    teams: Vec<String>,
    share: usize,
}

impl Clients {
    pub fn prepare(space: &Space) -> Self {
        let client = |number: usize| Client {
            channel: space.caller(&format!("client{number}"), &space.address),
            teams: Vec::new(),
            share: number % SHARERS,
        };
        let mut clients: Vec<Client> = (0..CLIENTS).map(client).collect();
        space.write("plan.toml", format!("[[work]]\ntitle = '{}'\n", "t".repeat(60)).repeat(WORKS));
        for number in 0..TEAMS {
            let team = text(&space.ok(&format!("team create team{number}"))["id"]).to_owned();
            for member in (0..SHARERS).map(|place| (number * SHARERS + place) % CLIENTS) {
                space.ok(&format!("team add-member --team {team} --person client{member}"));
                clients[member].teams.push(team.clone());
            }
            space.ok(&format!("team-run create --team {team} --objective Load"));
            space.ok(&format!("work import plan.toml --team {team}"));
        }
        space.database().column("ANALYZE");
        Self(clients)
    }

    /// Commands a second.
    pub fn rate(&self, spell: Duration) -> f64 {
        let began = Instant::now();
        let counts = block_on(join_all(self.0.iter().map(|client| client.work_until(began + spell))));
        counts.iter().sum::<u32>() as f64 / began.elapsed().as_secs_f64()
    }
}

impl Client {
    async fn work_until(&self, end: Instant) -> u32 {
        let mut commands = 0;
        while Instant::now() < end {
            let scope = Some(v1::Scope {
                team: fastrand::choice(&self.teams).unwrap().clone(),
                ..Default::default()
            });
            let work = format!("W{}", fastrand::usize(..WORKS / SHARERS) * SHARERS + self.share + 1);
            let command = |expected_version| {
                let idempotency_key = Uuid::new_v4().to_string();
                Some(v1::WorkCommand {
                    scope: scope.clone(),
                    work: work.clone(),
                    expected_version,
                    idempotency_key,
                })
            };
            let claim = v1::ClaimWorkRequest { command: command(None) };
            let claimed = call(&self.channel, Request::new(claim)).await.unwrap().work.unwrap();
            let release =
                v1::ReleaseWorkRequest { command: command(Some(claimed.version)), ..Default::default() };
            call(&self.channel, Request::new(release)).await.unwrap();
            commands += 2;
        }
        commands
    }
}
