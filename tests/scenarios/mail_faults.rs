//! Mail under crashes, lost confirmations and lost wake-ups.

use std::thread;

use harness_tests::{Machine, Puppet, Space, signal, text, wait_until};
use nix::sys::signal::Signal;

use crate::{agents::team_of_one, faults::far_team};

#[test]
fn mail_whose_daemon_dies_while_it_prepares_the_worktree_arrives_later() {
    let (space, dev) = team_of_one();
    space.slow_git(
        "for-each-ref --format=%(objectname) %(refname)",
        r#"mkdir "$HOME/held" && { while kill -0 $PPID; do sleep 0.1; done; exit 1; }"#,
    );
    let sent = space.ok("team-run send --to dev --body Hello");
    wait_until("the daemon to be preparing the turn", || space.directory.join("user/held").exists());
    space.kill("node/daemon.pid");
    assert_eq!(space.state_of(&sent), "queued");

    space.ok("up");
    assert!(dev.next_turn().prompt.contains("> Hello"));
}

#[test]
fn mail_whose_daemon_dies_while_the_provider_starts_arrives_later() {
    let (space, dev) = team_of_one();
    // A provider that starts, and never becomes ready for its prompt.
    space.ok("provider add dev --kind claude --writable user -- sh -c 'touch \"$HOME/started\"; sleep 600'");
    let sent = space.ok("team-run send --to dev --body Hello");
    wait_until("the provider to start", || space.directory.join("user/started").exists());
    space.kill("node/daemon.pid");
    assert_eq!(space.state_of(&sent), "queued");

    dev.offer(&space);
    space.ok("up");
    assert!(dev.next_turn().prompt.contains("> Hello"));
}

#[test]
fn mail_in_a_turn_that_fails_is_uncertain_until_it_is_pulled() {
    let (space, dev) = team_of_one();
    let sent = space.ok("team-run send --to dev --body Hello");
    dev.next_turn().tell("exit 1");

    let turn = dev.next_turn();
    assert_eq!(space.state_of(&sent), "uncertain");
    assert!(turn.prompt.contains("Your last turn failed") && !turn.prompt.contains("Hello"));
    assert!(turn.read("member inbox").contains("> Hello"));
    assert_eq!(space.state_of(&sent), "delivered");
}

#[test]
fn a_dropped_confirmation_three_reconnections_and_a_repeated_send_give_one_copy() {
    let space = Space::up();
    let (proxy, far, dev) = far_team(&space);
    let (daemon, database) = (far.start_daemon(), space.database());
    database.column(
        "CREATE FUNCTION drop_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE connection_failure; END $$;
         CREATE TRIGGER receipts_are_lost BEFORE UPDATE OF started_at ON turn FOR EACH ROW EXECUTE FUNCTION drop_it()",
    );
    let send = "team-run send --to dev --body 'Only once' --idempotency-key once";
    let sent = space.ok(send);
    dev.next_turn().end();
    for connections in 2..=4 {
        proxy.sever();
        daemon.wait_for_log("connected to the control plane generation", connections);
        assert_eq!(space.ok(send), sent);
    }
    assert_eq!(space.state_of(&sent), "queued");

    database.column("DROP TRIGGER receipts_are_lost ON turn");
    space.wait_for_events("turn_ended", 1);
    space.ok("team-run send --to dev --body Next");
    assert!(!dev.next_turn().prompt.contains("Only once"));
    assert_eq!((dev.turns(), space.state_of(&sent)), (2, "delivered".into()));
}

#[test]
fn mail_from_another_replica_arrives_while_the_listening_connection_is_dead_or_down() {
    let space = Space::up();
    let (dev, database) = (Puppet::on(&space, "dev"), space.database());
    space.open_run(&format!("--member {}", dev.spec()));
    let listeners = || database.column("SELECT pid FROM pg_stat_activity WHERE query = 'LISTEN harness'");
    wait_until("the replica to listen", || listeners().len() == 1);
    let listener: i32 = listeners()[0].parse().unwrap();
    let ((_replica, address), elsewhere) = (space.replica(), Machine::default());
    elsewhere.ok(&format!("login {} --address {address}", text(&space.ok("person invite admin")["token"])));

    signal(listener, Signal::SIGSTOP);
    elsewhere.ok("team-run send --to dev --body 'While it is dead'");
    let turn = dev.next_turn();
    signal(listener, Signal::SIGCONT);
    assert!(turn.prompt.contains("> While it is dead"));
    turn.end();

    database.column(&format!("SELECT pg_terminate_backend({listener})"));
    elsewhere.ok("team-run send --to dev --body 'While it is down'");
    assert!(dev.next_turn().prompt.contains("> While it is down"));
}

#[test]
fn mail_that_is_committed_just_as_a_turn_ends_arrives_once() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("team-run send --to dev --body Begin");
    let mut turn = dev.next_turn();
    for round in 0..20 {
        thread::scope(|scope| {
            scope.spawn(|| turn.tell(&format!("sleep 0.{:03}; exit 0", round * 5)));
            space.ok(&format!("team-run send --to dev --body 'Round {round}'"));
        });
        turn = dev.next_turn();
        assert!(
            turn.prompt.contains(&format!("> Round {round}\n")) && turn.prompt.matches("Round").count() == 1
        );
    }
}
