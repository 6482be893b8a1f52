//! Replicas and their database, as they are killed, restarted and replaced under load.

use std::{
    fs,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use harness_tests::{
    Cluster, Http, Machine, Puppet, Replicas, Shell, Space, each, free_address, signal, text, wait_until,
};
use nix::sys::signal::Signal;

/// It notes each Work that it is given.
const WORKER: &str = r#"echo "$HARNESS_WORK_ID" >> "$HOME/given"
"$HARNESS_BIN" member work start --expected-version "$HARNESS_WORK_VERSION"
"$HARNESS_BIN" member work submit --expected-version $((HARNESS_WORK_VERSION + 1)) --result-summary Done"#;

/// Runs `disturb` while Work flows through a Node on each replica, and then checks every Work's story.
/// `disturb` is given a way to wait until some more has been done.
fn under_load(space: &Space, replicas: &mut Replicas, disturb: impl FnOnce(&mut Replicas, &dyn Fn())) {
    let side = |number: usize| {
        let (name, balancer) = (format!("side{number}"), replicas.preferring(number));
        let node = space.node(&name, &balancer.address);
        let member = Puppet::scripted(&node, "dev", WORKER);
        let daemon = node.start_daemon();
        replicas.processes[number].wait_for_log("a Node connected", 1);
        (daemon, space.team(&name, &format!("--node {name} --member {member}")), node, balancer)
    };
    let sides = [0, 1].map(side);
    let (stop, finished) = (AtomicBool::new(false), [0, 1].map(|_| Mutex::new(Vec::new())));
    let feed = |team: &Shell, finished: &Mutex<Vec<String>>| {
        while !stop.load(Ordering::Relaxed) {
            let work = text(&team.ok("work create --title Chore --owner dev")["id"]).to_owned();
            team.until(&format!("work show {work}"), |work| work["status"] == "review");
            team.ok(&format!("work accept {work} --expected-version 3"));
            finished.lock().unwrap().push(work);
        }
    };
    let let_it_flow = || {
        let counts = || finished.each_ref().map(|works| works.lock().unwrap().len());
        let before = counts();
        wait_until("more Work to be done", || (0..2).all(|side| counts()[side] >= before[side] + 3));
    };
    thread::scope(|scope| {
        let _stop = Raise(&stop);
        for side in [0, 0, 1, 1] {
            let (team, finished) = (&sides[side].1, &finished[side]);
            scope.spawn(|| feed(team, finished));
        }
        let_it_flow();
        disturb(replicas, &let_it_flow);
        let_it_flow();
    });

    for ((_, team, node, _), finished) in sides.iter().zip(finished) {
        let sorted = |mut ids: Vec<String>| {
            ids.sort();
            ids
        };
        let finished = sorted(finished.into_inner().unwrap());
        let stored = each(&team.ok("work list")["works"], "id");
        assert_eq!(sorted(stored.iter().map(|id| text(id).to_owned()).collect()), finished);
        let given = fs::read_to_string(node.directory.join("user/given")).unwrap();
        assert_eq!(sorted(given.lines().map(str::to_owned).collect()), finished);
        for kind in ["work_created", "work_started", "work_submitted", "work_accepted"] {
            assert_eq!(team.events(kind).len(), finished.len(), "{kind}");
        }
        let numbers = each(&team.ok("team-run events")["events"], "seq");
        assert_eq!(numbers, Vec::from_iter(1..=numbers.len()));
    }
}

/// Raises a flag when it is dropped, so also when a test fails.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn one_is_killed_and_both_are_restarted_and_no_command_is_lost_or_applied_twice() {
    let cluster = Cluster::new(|_| ());
    let (mut replicas, space) = Space::served_from(&cluster.url(), &[]);
    under_load(&space, &mut replicas, |replicas, let_it_flow| {
        replicas.processes[0].sigkill();
        let_it_flow();
        replicas.start(0);
        for number in [1, 0] {
            replicas.stop(number);
            let_it_flow();
            replicas.start(number);
        }
    });
}

#[test]
fn a_synchronous_standby_is_promoted_and_no_command_is_lost_or_applied_twice() {
    let mut primary = Cluster::new(|_| ());
    let standby = primary.synchronous_standby();
    // The standby comes first, so that the replicas have to pass it over.
    let both = format!("postgres://harness@{},{}/postgres", standby.address, primary.address);
    let (mut replicas, space) = Space::served_from(&both, &[]);
    under_load(&space, &mut replicas, |_, _| {
        primary.sigkill();
        assert_eq!(standby.database().column("SELECT pg_promote()"), ["t"]);
    });
}

#[test]
fn a_replica_is_ready_only_while_it_has_postgresql_and_is_not_draining() {
    let (mut cluster, server, admin) = (Cluster::new(|_| ()), Machine::default(), Machine::default());
    let (operator, probes) = (server.with("HARNESS_DATABASE_URL", &cluster.url()), free_address());
    let invitation = operator.ok(&format!("server init --address {}", free_address()));
    let mut replica =
        server.spawn_in(&operator, &format!("server run --metrics-listen {probes} --drain-seconds 3600"));
    admin.ok(&format!("login {}", invitation["token"]));
    let http = Http::to(&format!("http://{probes}"));
    let becomes =
        |status: u16| wait_until("its readiness to change", || http.get("/readyz").status == status);

    becomes(200);
    cluster.sigkill();
    becomes(503);
    assert_eq!(http.get("/healthz").status, 200);
    cluster.start();
    becomes(200);

    signal(replica.pid(), Signal::SIGTERM);
    becomes(503);
    admin.ok("person invite latecomer");
    replica.sigkill();
}
