//! Work commands. People, each on an mTLS connection of their own, claim and release Work as fast as they can.
//! Every command carries an idempotency key, and changes a Work.

use std::time::{Duration, Instant};

use harness_proto::{call, v1};
use harness_tests::{Puppet, Space, block_on, text, wait_until};
use tokio::task::JoinSet;
use tonic::{Request, transport::Channel};
use uuid::Uuid;

use crate::{
    figure::{Figure, Target, in_turns, milliseconds, percentile},
    floor::{Floor, TEAMS, WORKS},
    usage,
};

const CLIENTS: usize = 32;
const SPELL: Duration = Duration::from_secs(4);

/// Each has a share of a Team's Work, so that no claim is lost.
#[derive(Clone)]
struct Client {
    channel: Channel,
    teams: Vec<String>,
    share: usize,
    sharers: usize,
}

pub fn measure() -> Vec<Figure> {
    let space = crate::space();
    let floor = Floor::prepare(&space);
    let channels: Vec<Channel> =
        (0..CLIENTS).map(|it| space.caller(&format!("client{it}"), &space.address)).collect();
    let spread = join_teams(&space, &channels, "spread", TEAMS, 4);
    let crowded = join_teams(&space, &channels, "crowded", 1, CLIENTS);
    let managed = join_teams(&space, &channels, "managed", TEAMS, 4);
    give_busy_agents(&space, "managed");
    space.database().column("ANALYZE");

    let throughput = |name: &str, clients: &[Client], teams: usize, least: f64| {
        let (mut commands, mut spent) = (0, [0.0; 2]);
        work(clients, SPELL / 2);
        let (own, floor) = in_turns(|| {
            let (floor, before) = (floor.rate(CLIENTS, teams, SPELL), usage::server_seconds(&space));
            let (began, count) = (Instant::now(), work(clients, SPELL).len());
            let (rate, after) = (count as f64 / began.elapsed().as_secs_f64(), usage::server_seconds(&space));
            (commands, spent) = (commands + count, [0, 1].map(|it| spent[it] + after[it] - before[it]));
            (rate, floor)
        });
        let [replica, postgres] = spent.map(|seconds| seconds * 1000.0 / commands as f64);
        let detail = format!(
            "{own:.0} against {floor:.0}; each costs the replica {replica:.2} ms, PostgreSQL {postgres:.2} ms"
        );
        Figure {
            name: name.to_owned(),
            value: own / floor * 100.0,
            unit: "%",
            target: Target::AtLeast(least),
            detail,
        }
    };
    vec![
        throughput("Work commands a second, 32 clients on 64 Teams", &spread, TEAMS, 35.0),
        throughput("The same, with a managed agent at work in each Team", &managed, TEAMS, 35.0),
        throughput("Work commands a second, 32 clients on one Team", &crowded, 1, 40.0),
        Figure::times(
            "One command, one client, median",
            in_turns(|| (percentile(50, &work(&spread[..1], SPELL / 2)), floor.latency())),
            4.0,
        ),
    ]
}

fn give_busy_agents(space: &Space, prefix: &str) {
    let dev = Puppet::on(space, "dev");
    for number in 0..TEAMS {
        space.ok(&format!("team add-member --team {prefix}{number} {}", dev.spec()));
        space.ok(&format!("work create --team {prefix}{number} --title Long --owner dev"));
    }
    wait_until("every agent to be in a turn", || dev.turns() == TEAMS);
}

/// Makes Teams that each have `sharers` of the clients.
fn join_teams(
    space: &Space,
    channels: &[Channel],
    prefix: &str,
    teams: usize,
    sharers: usize,
) -> Vec<Client> {
    let client = |(number, channel): (usize, &Channel)| Client {
        channel: channel.clone(),
        teams: Vec::new(),
        share: number % sharers,
        sharers,
    };
    let mut clients: Vec<Client> = channels.iter().enumerate().map(client).collect();
    space.write("plan.toml", format!("[[work]]\ntitle = '{}'\n", "t".repeat(60)).repeat(WORKS));
    for number in 0..teams {
        let team = text(&space.ok(&format!("team create {prefix}{number}"))["id"]).to_owned();
        for member in (0..sharers).map(|place| (number * sharers + place) % CLIENTS) {
            space.ok(&format!("team add-member --team {team} --person client{member}"));
            clients[member].teams.push(team.clone());
        }
        space.ok(&format!("team-run create --team {team} --objective Load"));
        space.ok(&format!("work import plan.toml --team {team}"));
    }
    clients
}

/// The milliseconds that each command took.
fn work(clients: &[Client], spell: Duration) -> Vec<f64> {
    let end = Instant::now() + spell;
    // As tasks, so that no reply has to cross to this thread.
    let tasks = clients.iter().cloned().map(|client| async move { client.work_until(end).await });
    block_on(async { JoinSet::from_iter(tasks).join_all().await }).concat()
}

impl Client {
    async fn work_until(&self, end: Instant) -> Vec<f64> {
        let mut times = Vec::new();
        while Instant::now() < end {
            let scope = Some(v1::Scope {
                team: fastrand::choice(&self.teams).unwrap().clone(),
                ..Default::default()
            });
            let work =
                format!("W{}", fastrand::usize(..WORKS / self.sharers) * self.sharers + self.share + 1);
            let command = |expected_version| {
                let idempotency_key = Uuid::new_v4().to_string();
                Some(v1::WorkCommand {
                    scope: scope.clone(),
                    work: work.clone(),
                    expected_version,
                    idempotency_key,
                })
            };
            let (began, claim) = (Instant::now(), v1::ClaimWorkRequest { command: command(None) });
            let claimed = call(&self.channel, Request::new(claim)).await.unwrap().work.unwrap();
            let between = Instant::now();
            let release =
                v1::ReleaseWorkRequest { command: command(Some(claimed.version)), ..Default::default() };
            call(&self.channel, Request::new(release)).await.unwrap();
            times.extend([between - began, between.elapsed()].map(milliseconds));
        }
        times
    }
}
