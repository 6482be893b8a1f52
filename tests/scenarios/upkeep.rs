//! The stack outlives its shell, notices when it has gone stale, and recovers by itself.

use std::thread;

use harness_tests::{Machine, Puppet, Shell, Space, each, is_alive, signal, wait_until};
use nix::sys::signal::Signal;

use crate::{agents::team_of_one, launch::SUBMITS, outcomes::exits};

const DAEMON: &str = "node/daemon.pid";
const PARTS: [&str; 3] = [DAEMON, "server/server.pid", "postgres/data/postmaster.pid"];
const WATCHER: &str = "node/watcher.pid";

fn watched() -> Space {
    Space::up_with(&[("HARNESS_RESTART_SECONDS", "1")])
}

/// A terminal with one more folder on its PATH, which has the program `lint`.
fn with_lint(space: &Space) -> Shell {
    space.sh(r"mkdir -p more && printf '#!/bin/sh\n' > more/lint && chmod +x more/lint");
    space.with("PATH", &format!("{}:{}/more", space.variables["PATH"], space.directory.display()))
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_can_be_stopped_for_asking_at_the_terminal_that_started_it() {
    let space = Space::up();
    space.install("script");
    let dev = Puppet::scripted(&space, "dev", "(read -r passphrase < /dev/tty) || echo 'RESULT: done'");
    space.open_run(&format!("--member {dev} --permission full_access"));
    let at_a_terminal = |line: &str| {
        let mut command = space.command("script");
        command
            .args(["-qec", &format!("{} {line}", harness_tests::binary().display()), "/dev/null"])
            .env("SHELL", "/bin/sh");
        space.start(command)
    };
    space.kill(DAEMON);
    let foreground = at_a_terminal("node run");
    space.ok("work create --title One --owner dev");
    space.until_work("W1", "review");
    space.ok("down");
    drop(foreground);

    let terminal = at_a_terminal("up; exec sleep 600");
    terminal.wait_for_log("Harness is up", 1);
    assert_eq!(
        space.sh(&format!("ps -o tty= -o comm= -p {} | tr -s ' '", space.pid(DAEMON))),
        "? work-daemon"
    );
    drop(terminal);
    space.ok("work create --title Two --owner dev");
    space.until_work("W2", "review");
}

#[test]
fn whichever_part_is_killed_during_a_run_comes_back_and_down_is_final() {
    let space = watched();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    let mut run = space.spawn_in(&repository, &format!("run Go --member {} --check true", dev.spec()));
    dev.next_turn().act("start");
    space.kill(DAEMON);
    let turn = dev.next_turn();
    for part in &PARTS[1..] {
        space.kill(part);
        space.until("node show", |node| node["online"] == true);
    }
    turn.done("touch one");
    assert_eq!(run.exit_status(), Some(0), "{}", run.log());

    let pids = PARTS.map(|part| space.pid(part));
    assert_eq!(space.ok("down")["stopped"].as_array().unwrap().len(), 3);
    wait_until("all to be gone", || !pids.into_iter().chain([space.pid(WATCHER)]).any(is_alive));
}

#[test]
fn a_revoked_daemon_is_not_started_again() {
    let space = watched();
    space.ok(&format!("node revoke {}", space.ok("node show")["name"]));
    wait_until("the daemon to give up", || !space.home().join(DAEMON).exists());
    space.kill("server/server.pid");
    space.until("whoami", |_| true);
    assert!(!space.sh("cat harness/node/watcher.log").contains("The daemon has ended"));
}

#[test]
fn a_daemon_that_is_gone_is_named_by_the_run_and_the_inbox_and_sigterm_is_no_success() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    let run = space.spawn_in(&repository, &format!("run Go --member {}", dev.spec()));
    dev.next_turn().ok("work show");
    space.kill(DAEMON);
    run.wait_for_log("is offline", 1);
    assert!(space.run("inbox").stderr.contains("is offline"));
    for (sent, status) in [(Signal::SIGTERM, 143), (Signal::SIGINT, 0)] {
        let mut daemon = space.start_daemon();
        signal(daemon.pid(), sent);
        assert_eq!(daemon.exit_status(), Some(status));
    }
}

#[test]
fn the_doctor_sees_the_daemons_path_and_a_run_gives_an_idle_daemon_the_shells() {
    let space = Space::up();
    let (dev, shell) = (Puppet::scripted(&space, "dev", SUBMITS), with_lint(&space).within("app"));
    space.repository("app").commit_after(r"printf '[checks.lint]\nrun = \42lint\42' > harness.toml");
    let report = exits(&shell, "doctor --checks", 1).stdout;
    assert!(report.contains("/more on PATH") && report.contains("needs lint"), "{report}");

    let said = exits(&shell, &format!("run Go --member {dev}"), 0);
    assert!(said.stderr.contains("is started again"), "{said:#?}");
    shell.ok("doctor --checks");
    // A shell that has less takes nothing away.
    let (daemon, other) = (space.pid(DAEMON), space.with("HTTPS_PROXY", "http://127.0.0.1:1"));
    assert!(exits(&other, "up", 0).stderr.contains("lack what this shell has: HTTPS_PROXY"));
    assert_eq!(space.pid(DAEMON), daemon);
}

#[test]
fn a_busy_daemon_is_left_alone_and_a_program_that_it_lacks_is_not_the_authors_fault() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev --check lint");
    let (turn, daemon) = (dev.next_turn(), space.pid(DAEMON));
    assert!(exits(&with_lint(&space), "up", 0).stderr.contains("Warning") && space.pid(DAEMON) == daemon);
    turn.done("touch one");
    space.wait_for_alert("gate_trouble for admin");
    assert!(space.read("work show W1").contains("lint is not on the daemon's PATH"));

    with_lint(&space).ok("up");
    space.ok("work rerun W1");
    space.until_reviewable("W1");
    assert_eq!((dev.turns(), space.events("work_returned").len()), (1, 0));
}

#[test]
fn a_service_carries_the_networks_settings_and_names_the_secrets_that_it_leaves_out() {
    let space = Space::up();
    let shell = space.with("HTTPS_PROXY", "http://127.0.0.1:1").with("NODE_EXTRA_CA_CERTS", "/etc/ca.pem");
    let said = exits(&shell.with("ANTHROPIC_API_KEY", "dummy-key"), "node install-service --print", 0);
    assert!(said.stdout.contains("http://127.0.0.1:1") && said.stdout.contains("/etc/ca.pem"), "{said:#?}");
    assert!(!said.stdout.contains("dummy-key") && said.stderr.contains("ANTHROPIC_API_KEY"), "{said:#?}");
}

#[cfg(target_os = "linux")]
#[test]
fn the_stacks_service_brings_everything_back_after_a_reboot() {
    let space = Space::up();
    space.open_run(&format!("--member {}", Puppet::scripted(&space, "dev", SUBMITS)));
    let unit =
        std::fs::read_to_string(harness_tests::text(&space.ok("up --install-service")["service"]["path"]))
            .unwrap();
    PARTS.iter().for_each(|part| space.kill(part));

    // As systemd would run it.
    let values =
        |key: &'static str| unit.lines().filter_map(move |line| shlex::split(line.strip_prefix(key)?));
    let words = values("ExecStart=").next().unwrap();
    let mut command = space.command(&words[0]);
    command.args(&words[1..]).env_clear().env("HOME", &space.variables["HOME"]);
    for assignment in values("Environment=").flatten() {
        let (name, value) = assignment.split_once('=').unwrap();
        command.env(name, value);
    }
    let mut service = space.start(command);
    space.ok("work create --title One --owner dev");
    space.until_work("W1", "review");

    let pids = PARTS.map(|part| space.pid(part));
    signal(service.pid(), Signal::SIGTERM);
    assert!(service.exit_status() == Some(143) && unit.contains("RestartForceExitStatus=143"));
    assert!(!pids.into_iter().any(is_alive));
}

#[test]
fn runs_that_are_started_at_once_from_nothing_all_succeed() {
    let machine = Machine::default();
    Puppet::scripted(&machine, "agent", r#"touch "$HARNESS_WORK_ID"; echo 'RESULT: done'"#);
    let repository = &machine.repository("app");
    thread::scope(|scope| {
        for objective in ["One", "One", "Two"] {
            scope.spawn(move || exits(repository, &format!("run {objective} --check true"), 0));
        }
    });
    assert_eq!(each(&machine.ok("team list")["teams"], "name"), ["app"]);
}

#[test]
fn down_before_an_agents_first_call_needs_no_recovery() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn();
    space.ok("down");
    space.ok("up");
    dev.next_turn().was_told(&["One"]).done("touch one");
    space.until_reviewable("W1");
    assert_eq!(space.alerts(), ["review for admin"]);
}

#[test]
fn the_machine_is_kept_awake_from_the_first_turn_and_no_longer_than_the_daemon_lives() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.write("bin/caffeinate", "#!/bin/sh\necho $$ > \"$HOME/awake\"\nexec cat");
    space.sh("chmod +x bin/caffeinate && cp bin/caffeinate bin/systemd-inhibit && test ! -e user/awake");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn();
    wait_until("the inhibitor", || space.sh("cat user/awake || true").parse().is_ok_and(is_alive));
    space.kill(DAEMON);
    wait_until("the inhibitor to end", || !is_alive(space.sh("cat user/awake").parse().unwrap()));
}

#[test]
fn a_home_with_a_space_in_its_path_has_its_worktrees_where_there_is_none() {
    let mut machine = Machine::default();
    machine.set("HARNESS_HOME", &machine.directory.join("Application Support").display().to_string());
    let dev = Puppet::scripted(&machine, "dev", "cd $PWD; touch one; echo 'RESULT: done'");
    machine.repository("app").ok(&format!("run Go --member {dev} --check 'test -f $PWD/one'"));
}
