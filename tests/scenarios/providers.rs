//! Providers that are broken, and finding that out.

use harness_tests::{Machine, Puppet, Space, each, text, wait_for};
use serde_json::Value;

#[test]
fn a_broken_provider_harms_only_its_own_session_and_status_says_what_happened() {
    let space = Space::up_with(&[("HARNESS_RETRIES", "0")]);
    let healthy = Puppet::on(&space, "healthy");
    space.open_run(&format!("--member {}", healthy.spec()));
    space.ok("work create --title One --owner healthy");
    let (turn, daemon) = (healthy.next_turn(), space.pid("node/daemon.pid"));

    let faults = [
        (
            "garbage",
            r"while :; do printf '\377\0\033[2J{ nonsense\n'; done",
            120,
            "lines that are not its protocol",
        ),
        ("huge", r"head -c 100000000 /dev/zero; sleep 600", 120, "a line of more than 64 MiB"),
        ("quitter", "echo 'no licence' >&2; exit 3", 120, "exit status: 3: no licence"),
        ("silent", "sleep 600", 2, "did not answer within 2 s"),
    ];
    for (fault, script, start_seconds, cause) in faults {
        space.configure(&format!("start_seconds = {start_seconds}"));
        space.write(fault, script);
        let names = ["claude", "codex", "acp"].map(|kind| {
            let name = format!("{fault}-{kind}");
            space.ok(&format!(
                "provider add {name} --kind {kind} -- sh {}/{fault}",
                space.directory.display()
            ));
            space.ok(&format!("team add-member {name}:developer:{name}"));
            name
        });
        let sent = space.ok(&format!("team-run send --to {} --body Hello", names.join(",")));
        for name in names {
            let failure =
                wait_for("it to fail", || space.member(&name)["failure"].as_str().map(str::to_owned));
            assert!(failure.contains(cause), "{name}: {failure}");
        }
        let copies = space.ok(&format!("member message show {}", sent["id"]))["deliveries"].clone();
        assert_eq!(each(&copies, "state"), ["queued"; 3]);
    }
    assert!(!space.read("team-run status").contains('\u{1b}'));
    assert_eq!((space.pid("node/daemon.pid"), space.children(daemon).len()), (daemon, 1));
    turn.finish();
    assert_eq!(space.ok("work accept W1")["status"], "done");
}

#[test]
fn a_command_that_floods_its_output_still_ends_its_turn_and_leaves_a_small_log() {
    let space = Space::up();
    space.open_run(&format!("--member {}", Puppet::scripted(&space, "dev", "head -c 100000000 /dev/zero")));
    space.ok("team-run send --to dev --body Hello");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    let logs = std::fs::read_dir(space.home().join("node/logs")).unwrap();
    assert!(logs.map(|log| log.unwrap().metadata().unwrap().len()).sum::<u64>() < 17 << 20);
}

/// The names of the checks that failed, each of which must come with its fix.
fn failures(machine: &Machine) -> Vec<Value> {
    let outcome = machine.with("HARNESS_RETRY_SECONDS", "0").run("--json doctor");
    let mut checks = outcome.json()["checks"].as_array().unwrap().clone();
    checks.retain(|check| check["status"] == "failed");
    assert!(checks.iter().all(|check| text(&check["fix"]).ends_with('.')), "{checks:#?}");
    assert_eq!(outcome.status, Some(if checks.is_empty() { 0 } else { 1 }));
    each(&checks.into(), "name")
}

#[test]
fn the_doctor_finds_each_thing_that_is_wrong() {
    let space = Space::up();
    space.project("app");
    space.sh("printf '#!/bin/sh\\necho 9.9.9\\n' > bin/codex && chmod +x bin/codex");
    assert_eq!(space.ok("provider list")["providers"][0]["version"], "9.9.9");
    let checks = [
        "environment",
        "disk",
        "postgresql",
        "git",
        "login",
        "connection",
        "version",
        "clock",
        "node",
        "daemon",
        "daemon version",
        "sandbox",
        "provider codex",
        "project app",
        "checks",
    ];
    assert_eq!(each(&space.ok("doctor")["checks"], "name"), checks);
    assert!(failures(&space).is_empty());

    space.sh("echo 'exit 1' >> bin/codex && rm -r app");
    assert_eq!(failures(&space), ["provider codex", "project app"]);

    space.ok("down");
    space.sh("rm bin/git bin/codex && echo damaged > harness/node/login/identity.pem");
    assert_eq!(failures(&space), ["postgresql", "git", "connection", "node", "daemon", "project app"]);
}
