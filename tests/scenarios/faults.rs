//! Races, crashes and broken networks.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use futures::future::join_all;
use harness_proto::{Code, call, v1};
use harness_tests::{
    Direction, Machine, Proxy, Puppet, Space, block_on, each, is_alive, signal, text, wait_until,
};
use nix::sys::signal::Signal;
use tonic::{Request, transport::Channel};

use crate::agents::team_of_one;

pub fn in_alpha() -> Option<v1::Scope> {
    Some(v1::Scope { team: "alpha".to_owned(), ..Default::default() })
}

/// A Team whose member `dev` runs on the Node `far`, which is behind a proxy. The daemon is not running yet.
pub fn far_team(space: &Space) -> (Proxy, Machine, Puppet) {
    let proxy = Proxy::to(&space.address);
    let far = space.node("far", &proxy.address);
    let dev = Puppet::on(&far, "dev");
    drop(far.start_daemon());
    space.open_run(&format!("--node far --member {}", dev.spec()));
    (proxy, far, dev)
}

#[test]
fn of_64_claimers_on_two_replicas_exactly_one_wins_each_round() {
    const ROUNDS: usize = 30;
    let space = Space::with_run();
    let (_replica, second) = space.replica();
    let join = |number: usize| {
        let channel = space.caller(&format!("claimer{number}"), [&space.address, &second][number % 2]);
        space.ok(&format!("team add-member --person claimer{number}"));
        channel
    };
    let claimers: Vec<Channel> = (0..64).map(join).collect();

    for _ in 0..ROUNDS {
        let work = text(&space.ok("work create --title Prize")["id"]).to_owned();
        let command =
            Some(v1::WorkCommand { work: work.clone(), expected_version: Some(1), ..Default::default() });
        let claim = |channel| call(channel, Request::new(v1::ClaimWorkRequest { command: command.clone() }));
        let outcomes = block_on(join_all(claimers.iter().map(claim)));

        let winners: Vec<usize> = (0..64).filter(|&number| outcomes[number].is_ok()).collect();
        assert_eq!(winners.len(), 1);
        assert!(
            outcomes.iter().all(|outcome| outcome.as_ref().err().is_none_or(|e| e.code == Code::ClaimLost))
        );
        assert_eq!(space.ok(&format!("work cancel {work}"))["owner"], format!("claimer{}", winners[0]));
    }
    assert_eq!(space.events("work_claimed").len(), ROUNDS);
    let numbers = each(&space.ok("team-run events")["events"], "seq");
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len()));
}

#[test]
fn a_daemon_restarted_behind_a_stalled_proxy_wins_at_once() {
    // No heartbeat falls due in this test, so no timeout can be what lets the new daemon in.
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "3600000")]);
    let (proxy, far, dev) = far_team(&space);
    let mut old_daemon = far.start_daemon();
    space.ok("work create --title One --owner dev");
    let old_turn = dev.next_turn();
    old_turn.act("start");
    let old_generation = space.ok("node show far")["generation"].as_i64().unwrap();

    proxy.stall(Direction::ToServer);
    proxy.stall(Direction::ToClient);
    old_daemon.sigkill();
    let _daemon = far.start_daemon();
    assert_eq!(space.ok("node show far")["generation"], old_generation + 1);
    let new_turn = dev.next_turn();
    assert!(new_turn.prompt.contains("cut short by a crash") && !is_alive(old_turn.pid));

    space.wait_for_events("turn_started", 2);
    space.database().unchanged_by(|| {
        old_turn
            .refused("member work submit --expected-version 2 --result-summary Late", "GENERATION_FENCED");
        let mut write = Request::new(v1::PublishOfferRequest::default());
        write.metadata_mut().insert("harness-node-generation", old_generation.into());
        assert_eq!(
            block_on(call(&far.channel("node/login"), write)).unwrap_err().code,
            Code::GenerationFenced
        );
    });

    // The old connection's closing arrives late, and does not take the Node offline.
    proxy.heal();
    new_turn.finish();
    assert_eq!(space.ok("node show far")["online"], true);
}

#[test]
fn a_second_daemon_with_a_copy_of_the_credential_fences_the_first() {
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "300")]);
    let (first, second) = (space.node("far", &space.address), Machine::default());
    second.sh(&format!("cp -R {} harness", first.home().display()));
    let mut old = first.start_daemon();
    let _new = second.start_daemon();
    assert_eq!(old.exit_status(), Some(1));
    assert!(old.log().contains("GENERATION_FENCED: another daemon has taken over"), "{}", old.log());
}

#[test]
fn a_stream_stalled_in_one_direction_is_noticed_at_both_ends_and_reconnects() {
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "300")]);
    let (proxy, far, dev) = far_team(&space);
    let daemon = far.start_daemon();
    let generation = space.ok("node show far")["generation"].clone();
    let server_log = || std::fs::read_to_string(space.home().join("server/server.log")).unwrap();

    for direction in [Direction::ToServer, Direction::ToClient] {
        let ends =
            || (server_log().matches("stream ended").count(), daemon.log().matches("not connected").count());
        let before = ends();
        proxy.stall(direction);
        space.ok("work create --title Sent-into-the-stall --owner dev");
        wait_until("both ends to notice", || ends().0 > before.0 && ends().1 > before.1);
        dev.next_turn().finish();
    }
    assert_eq!(space.until("node show far", |node| node["online"] == true)["generation"], generation);
    assert_eq!(dev.turns(), 2);
}

#[test]
fn a_command_whose_reply_was_lost_is_applied_once() {
    let space = Space::up();
    let (proxy, far, dev) = far_team(&space);
    let _daemon = far.start_daemon();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();

    proxy.stall(Direction::ToClient);
    thread::scope(|scope| {
        let starting = scope.spawn(|| turn.ok("member work start --expected-version 1"));
        space.wait_for_events("work_started", 1);
        proxy.sever();
        assert_eq!(starting.join().unwrap()["version"], 2);
    });
    assert_eq!(space.events("work_started").len(), 1);
}

#[test]
fn after_sigkill_of_any_process_up_needs_no_clean_up_and_nothing_acknowledged_is_lost() {
    let (space, dev) = team_of_one();
    space.ok("work create --title Owned --owner dev");
    let mut turn = dev.next_turn();
    let owned = turn.act("start");
    let (admin, acknowledged) = (space.channel("login"), Mutex::new(BTreeSet::new()));
    let count = || acknowledged.lock().unwrap().len();
    let write_until = |stop: &AtomicBool| {
        while !stop.load(Ordering::Relaxed) {
            let work = Some(v1::WorkDraft { title: "Chore".to_owned(), ..Default::default() });
            let request = v1::CreateWorkRequest { scope: in_alpha(), work, ..Default::default() };
            match block_on(call(&admin, Request::new(request))) {
                Ok(reply) => drop(acknowledged.lock().unwrap().insert(reply.work.unwrap().id)),
                Err(error) => return assert_eq!(error.code, Code::Unavailable, "{error}"),
            }
        }
    };

    let [postgres, server, daemon] = ["postgres/data/postmaster.pid", "server/server.pid", "node/daemon.pid"];
    for victims in [&[postgres][..], &[server], &[daemon], &[daemon, server, postgres]] {
        let (stop, before) = (AtomicBool::new(false), count());
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| write_until(&stop));
            }
            wait_until("commands to be under way", || count() >= before + 20);
            for file in victims {
                // A crashed daemon leaves its agents behind.
                let children = if *file == daemon { Vec::new() } else { space.children(space.pid(file)) };
                [space.pid(file)].into_iter().chain(children).for_each(|pid| signal(pid, Signal::SIGKILL));
            }
            stop.store(true, Ordering::Relaxed);
        });

        space.ok("up");
        let stored = each(&space.until("work list --brief", |_| true)["works"], "id");
        let stored: BTreeSet<String> = stored.iter().map(|id| text(id).to_owned()).collect();
        assert!(stored.is_superset(&acknowledged.lock().unwrap()), "{victims:?}");
        let kept = space.ok("work show W1");
        assert!(
            ["owner", "status", "version"].iter().all(|key| kept[key] == owned[key]),
            "{victims:?}: {kept}"
        );
        if victims.contains(&daemon) {
            turn = dev.next_turn();
        }
        turn.ok("member work report --body 'Still here'");
    }
    assert_eq!(dev.turns(), 3);
}

#[test]
fn postgresql_restarts_after_sigkill_of_the_postmaster_alone() {
    let space = Space::with_run();
    space.ok("work create --title One");
    space.kill("postgres/data/postmaster.pid");
    space.ok("up");
    assert_eq!(space.ok("work claim W1")["version"], 2);
}
