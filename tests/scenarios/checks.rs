//! How checks and the set-up are run: where, with what, for how long, and what is left afterwards.

use std::fs;

use harness_tests::{Puppet, Space, is_alive, text, wait_for, wait_until};

use crate::gates::{checked_team, verdicts};

/// Starts a child that has left its parent, its process group and its environment, and notes its id.
const ORPHAN: &str = "(env -i $(command -v setsid) $(command -v sleep) 1000 & echo $! >> ~/pids)";

/// The ids that checks have noted, once there are this many.
fn noted(space: &Space, count: usize) -> Vec<i32> {
    wait_for("a check to start", || {
        let pids = fs::read_to_string(space.directory.join("user/pids")).ok()?;
        Some(pids.lines().map(|pid| pid.parse().unwrap()).collect()).filter(|it: &Vec<i32>| it.len() >= count)
    })
}

#[test]
fn a_check_that_hangs_is_stopped_at_its_timeout_with_all_that_it_started() {
    let run =
        format!("[ -e one ] || exit 0; trap '' TERM; echo waiting; {ORPHAN}; echo $$ >> ~/pids; sleep 1000");
    let (space, dev, _) = checked_team(&format!("[checks.test]\nrun = \"{run}\"\ntimeout_seconds = 6"));
    space.install("setsid");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    let prompt = dev.next_turn().prompt;
    assert!(prompt.contains("stopped at its timeout of 6") && prompt.contains("> waiting"), "{prompt}");
    assert!(!noted(&space, 2).into_iter().any(is_alive));
}

#[test]
fn a_check_that_leaves_a_child_holding_its_output_is_over_when_it_exits() {
    let (space, dev, _) = checked_team(&format!("[checks.test]\nrun = '{ORPHAN}; cat'"));
    space.install("setsid");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    assert_eq!(verdicts(&space.ok("work show W1 --wait")), ["check-pass:test passed"]);
    assert!(!is_alive(noted(&space, 1)[0]));
}

#[test]
fn a_flood_of_output_is_cut_to_its_two_ends_and_stays_text() {
    let run = r"[ -e one ] || exit 0; echo first; head -c 200000000 /dev/zero; printf '\n\033[2J\377 last\n' >&2; exit 3";
    let (space, dev, _) = checked_team(&format!("[checks.test]\nrun = '''{run}'''"));
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    let prompt = dev.next_turn().prompt;
    assert!(prompt.contains("exited with status 3") && prompt.contains("\u{fffd} last"), "{prompt}");
    let log = space.read("work log W1");
    assert!(log.starts_with("first\n") && log.ends_with(" last\n") && log.contains("bytes are left out"));
    assert!(log.chars().count() < (1 << 20) + 100, "{}", log.len());
    assert!(![log, prompt].concat().contains(['\x1b', '\0']));
}

#[test]
fn a_check_does_not_outlive_its_daemon_or_its_work() {
    let (space, dev, _) = checked_team("[checks.test]\nrun = 'echo $$ >> ~/pids; sleep 1000'");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    let first = noted(&space, 1)[0];
    space.kill("node/daemon.pid");
    wait_until("the check to end with its daemon", || !is_alive(first));

    space.ok("up");
    let second = noted(&space, 2)[1];
    space.ok("work cancel W1");
    wait_until("the check to end with its Work", || !is_alive(second));
}

#[test]
fn a_node_runs_two_checks_at_once_each_with_its_own_ports() {
    let (space, dev, _) = checked_team("");
    let script = "touch ~/in.$HARNESS_PORT_BASE; echo $$ >> ~/pids; until [ -e ~/go ]; do sleep 0.1; done; \
                  ls ~ | grep -c ^in >> ~/seen; sleep 0.3; rm ~/in.$HARNESS_PORT_BASE";
    let checks: String = (0..5).map(|number| format!(" --check '{script} # {number}'")).collect();
    space.ok(&format!("work create --title One --owner dev {checks}"));
    let turn = dev.next_turn();
    turn.submit("touch one");
    noted(&space, 2);
    assert_eq!(space.sh("ls ~ | grep -c ^in"), "2");
    assert!(!space.directory.join(format!("user/in.{}", turn.variables["HARNESS_PORT_BASE"])).exists());
    space.write("user/go", "");
    space.ok("work show W1 --wait");
    space.ok("work accept W1");
    let seen = space.sh("cat ~/seen");
    assert!(seen.lines().count() == 5 && seen.lines().all(|count| count <= "2"), "{seen}");
}

#[test]
fn a_checks_worktree_holds_the_candidate_the_copies_and_the_caches_and_nothing_else() {
    let (space, dev, repository) = checked_team(
        "setup = 'mkdir -p cache && echo set up >> cache/log'\ncopy = ['.env']\ncaches = ['cache/']
         [checks.test]\nrun = 'ls; cat .env README cache/log; touch litter ignored; echo spoilt > README'",
    );
    repository.commit_after("printf '.env\\ncache/\\nignored\\n' > .gitignore");
    repository.write(".env", "KEY=1\n");
    space.ok("team sync");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert_eq!(turn.sh("cat .env cache/log"), "KEY=1\nset up");
    turn.submit("touch one ignored");
    space.ok("work show W1 --wait");

    space.ok("work request-changes W1 --reason Again");
    dev.next_turn().submit("git mv one two");
    space.ok("work show W1 --wait");
    let log = space.read("work log W1 --gate test");
    assert_eq!(log, "README\ncache\nharness.toml\ntwo\nKEY=1\nhello\nset up\nset up\n");

    space.ok("work cancel W1");
    space.ok("team-run complete");
    assert_eq!(space.worktrees().len(), 2);
    space.ok("team archive");
    wait_until("the worktrees to go", || space.worktrees().is_empty());
}

#[test]
fn a_set_up_that_fails_is_the_hosts_trouble_and_not_the_authors() {
    let (space, dev, _) = checked_team("setup = 'cat ~/registry'\n[checks.test]\nrun = 'true'");
    space.ok("work create --title One --owner dev --accept-when-green");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("the project's set-up exited with status 1"), "{}", turn.prompt);
    turn.submit("touch one");
    space.wait_for_alert("gate_trouble for admin");
    assert_eq!(verdicts(&space.ok("work show W1")), ["check-pass:test error"]);
    assert!(space.read("work log W1").contains("registry: No such file"));
    space.refused("work accept W1", "GATE_NOT_PASSED");

    space.write("user/registry", "");
    space.ok("work rerun W1");
    space.until_work("W1", "done");
    assert_eq!((dev.turns(), space.events("work_returned").len()), (1, 0));
}

#[test]
fn a_check_with_paths_runs_only_for_a_change_that_touches_them() {
    let (space, dev, _) = checked_team("[checks.web]\nrun = '[ ! -e web ]'\npaths = ['web/**']");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch website");
    let work = space.ok("work show W1 --wait");
    assert!(text(&work["gates"][0]["detail"]).starts_with("not run"));
    space.ok("work request-changes W1 --reason More");
    dev.next_turn().submit("mkdir -p web/a && touch web/a/page");
    assert!(dev.next_turn().prompt.contains("check-pass:web (failed)"));
}

#[test]
fn the_operator_overrides_a_setting_without_a_commit() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    repository.commit_after("printf \"setup = 'exit 1'\\n[checks.test]\\nrun = 'exit 1'\" > harness.toml");
    repository.ok("project add . --setup 'touch ready'");
    space.sh(
        "printf \"[projects.app.settings.checks.test]\\nrun = 'ls ready'\" >> $HARNESS_HOME/node/config.toml",
    );
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("rm ready && touch one");
    assert_eq!(verdicts(&space.ok("work show W1 --wait")), ["check-pass:test passed"]);
}
