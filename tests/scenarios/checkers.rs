//! Checks on other machines: other Nodes, and runners.

use std::fs;

use harness_tests::{Backlog, Machine, SOUND, Space, each, text, wait_until};

use crate::queue::{GREEN, IN_ADVANCE, RED, one_checker};

/// W1 keeps the Team's Node busy, so that the others have to be checked elsewhere.
fn with_home_busy() -> Backlog {
    let team = one_checker(SOUND);
    team.sh("touch ~/hold");
    team.add("", [GREEN]);
    team.until_runs(1);
    team
}

fn runs(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.directory.join("user/runs"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_runner_takes_checks_of_candidates_and_merges_only_once_an_owner_allows_it() {
    let team = with_home_busy();
    let stranger =
        team.repository.with("HARNESS_TICKET", team.read("ticket create --name other --ci").trim());
    let refusal = stranger.refused("runner --checks --once", "NOT_AUTHORIZED");
    assert!(text(&refusal["next_step"]).contains("harness team check-on other"));
    team.teammate("ann").refused("team check-on other", "NOT_AUTHORIZED");
    team.refused("team check-on nobody", "NOT_FOUND");

    let (_runners, far) = team.runners(1);
    assert_eq!(team.ok("team show")["checkers"][0], "ci");
    team.add("", [GREEN]);
    team.until_reviewable("W2");
    team.add(IN_ADVANCE, [GREEN, RED]);
    team.until_counts(&[("done", 1), ("blocked", 1)]);
    assert!(team.told("W4").contains("> W4.txt:broken"), "{}", team.told("W4"));
    let work = team.ok("work accept W2");
    assert_eq!([&work["status"], &work["gates"][0]["evaluator"]], ["done", "ci"]);
    assert!(team.heads().iter().all(|head| runs(&far).contains(head)), "{:?}", runs(&far));
    assert_eq!(team.lines("runs"), ["W1"]);
}

#[test]
fn another_node_takes_checks_with_its_operators_consent_and_gives_them_up_when_that_ends() {
    let team = with_home_busy();
    let far = team.node("box", &team.address);
    Backlog::equip(&far);
    let _daemon = far.start_daemon();
    team.refused("team check-on box", "NOT_FOUND");
    far.clone_of(&team.repository).ok("project add . --writable ../user");
    let ann = team.teammate("ann");
    team.ok("team add-owner ann");
    let refusal = ann.refused("team check-on box", "NOT_AUTHORIZED");
    assert!(text(&refusal["message"]).contains("only an operator of Node box"), "{refusal}");

    team.ok("team check-on box");
    team.add(IN_ADVANCE, [GREEN]);
    assert_eq!(team.until_work("W2", "done")["gates"][0]["evaluator"], "box");
    assert_eq!(runs(&far), ["W2"]);

    far.sh("touch ~/hold");
    team.add(IN_ADVANCE, [GREEN]);
    team.until("team-run status", |run| each(&run["queue"]["checks"], "checker").contains(&"box".into()));
    let operator = team.person("bob");
    operator.refused("team check-on box --undo --team alpha", "NOT_AUTHORIZED");
    team.ok("node add-operator box bob");
    operator.ok("team check-on box --undo --team alpha");
    team.sh("rm ~/hold");
    assert_ne!(team.until_work("W3", "done")["gates"][0]["evaluator"], "box");
}

#[test]
fn a_runner_that_cannot_pass_the_base_blames_nobody_and_the_teams_node_decides() {
    let team = one_checker(&format!("[ -e ~/works ]\n{SOUND}"));
    team.sh("touch ~/hold");
    team.add("", [GREEN]);
    team.until_runs(1);
    let (_runners, _far) = team.runners(1);
    team.add(IN_ADVANCE, [GREEN]);
    let event = &team.wait_for_events("checker_failed", 1)[0];
    assert!(text(&event["detail"]).contains("fails there on the base too"), "{event}");
    team.sh("rm ~/hold");
    assert_ne!(team.until_work("W2", "done")["gates"][0]["evaluator"], "ci");
    assert_eq!(team.lines("turns"), ["W1", "W2"]);
    team.refused("work show W3", "NOT_FOUND");
}

#[test]
fn a_check_whose_runner_dies_goes_to_another_checker() {
    let team = Backlog::new(Space::up_with(&[("HARNESS_LEASE_SECONDS", "4")]), 1, SOUND);
    team.sh("touch ~/hold");
    team.add("", [GREEN; 2]);
    team.until_runs(2);
    let (mut runners, far) = team.runners(1);
    far.sh("touch ~/hold");
    team.add(IN_ADVANCE, [GREEN]);
    wait_until("the runner to begin", || runs(&far).len() == 1);
    runners[0].sigkill();
    far.sh("rm ~/hold");
    team.sh("rm ~/hold");
    team.until_work("W3", "done");
    assert_eq!((team.events("lease_expired").len(), team.lines("turns").len()), (1, 3));
}

#[test]
fn a_ci_gate_is_asked_again_for_the_merge_and_holds_up_no_other_work() {
    let team = one_checker("true");
    let clone = team.repository.with("HARNESS_TICKET", team.read("ticket create --name ci --ci").trim());
    let runner = "runner --once -- sh -c '[ $(cat *.txt | grep -c clash) -lt 2 ]'";
    team.add("gates = ['ci:ci']", ["echo clash > $work.txt"]);
    team.until("team-run status", |run| run["queue"]["checks"][0]["gate"] == "ci:ci");
    assert_eq!(clone.ok(runner)["jobs"][0]["status"], "passed");
    team.until_reviewable("W1");
    team.add(IN_ADVANCE, [GREEN]);
    team.until_work("W2", "done");

    assert_eq!(team.ok("work accept W1")["stage"], "landing");
    assert!(team.read("work why W1").contains("waits for a runner of ci"));
    team.add(IN_ADVANCE, ["echo clash > $work.txt"]);
    team.until_work("W3", "done");
    team.until("team-run status", |run| run["queue"]["checks"][0]["gate"] == "ci:ci");
    assert_eq!(clone.ok(runner)["jobs"][0]["status"], "failed");
    team.until_work("W1", "blocked");
    assert!(team.told("W1").contains("Since it began, W2, W3 landed."), "{}", team.told("W1"));
}

#[test]
fn a_runner_that_drains_its_jobs_stays_for_the_merge() {
    let team = one_checker("true");
    let clone = team.repository.with("HARNESS_TICKET", team.read("ticket create --name ci --ci").trim());
    team.add(&format!("{IN_ADVANCE}\ngates = ['ci:ci']"), [GREEN]);
    team.add(IN_ADVANCE, [GREEN]);
    team.until_work("W2", "done");
    team.until("work show W1", |work| work["gates"][1]["status"] == "passed");
    assert_eq!(each(&clone.ok("runner --drain -- true")["jobs"], "status"), ["passed", "passed"]);
    team.until_work("W1", "done");
}
