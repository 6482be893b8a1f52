//! The merge queue: batches, culprits, conflicts, flakes and a red base.

use std::collections::BTreeSet;

use harness_tests::{Backlog, Machine, SOUND, Space, each, text, wait_until};
use serde_json::json;

use crate::{gates::verdicts, landing::BRANCH};

pub const GREEN: &str = "echo fine > $work.txt";
pub const RED: &str = "echo broken > $work.txt";
pub const IN_ADVANCE: &str = "accept_when_green = true";

/// With one agent, so that Works are submitted in order, and one checker.
pub fn one_checker(script: &str) -> Backlog {
    let machine = Machine::default();
    std::fs::create_dir_all(machine.home().join("node")).unwrap();
    machine.configure("checks_at_once = 1");
    Backlog::new(Space::on(machine), 1, script)
}

/// W1 has the checker until `~/hold` is removed, and the others wait behind it.
pub fn line_up(team: &Backlog, scripts: &[&str]) {
    team.sh("touch ~/hold");
    team.add(IN_ADVANCE, [GREEN].iter().chain(scripts));
    team.until("team-run status", |run| run["queue"]["length"] == scripts.len() + 1);
}

fn returned(team: &Backlog) -> Vec<String> {
    team.events("work_returned").iter().map(|event| text(&event["work"]).to_owned()).collect()
}

#[test]
fn work_that_is_waiting_is_checked_once_lands_together_and_can_be_reverted_by_itself() {
    let team = one_checker(SOUND);
    line_up(&team, &[GREEN; 3]);
    team.ok("work update W4 --priority urgent");
    let run = team.until("team-run status", |run| run["queue"]["checks"][0]["checker"].is_string());
    assert_eq!(each(&run["queue"]["works"], "work"), ["W4", "W1", "W2", "W3"]);
    assert_eq!(
        run["queue"]["checks"],
        json!([{"gate": "check-pass:test", "works": ["W1"], "checker": run["node"]}])
    );
    let (why, status) = (team.read("work why W3"), team.read("team-run status"));
    assert!(why.contains("It is number 4 of 4 in the queue, where it waits for a checker."), "{why}");
    assert!(status.contains("IN THE QUEUE") && status.contains("CHECKING"), "{status}");

    team.sh("rm ~/hold");
    team.until_counts(&[("done", 4)]);
    assert_eq!(team.heads(), ["W1", "W1 W2 W3 W4"]);
    assert_eq!(team.lines("runs"), team.heads());
    let repository = &team.repository;
    assert_eq!(
        repository.sh(&format!("git log -1 --format=%B {BRANCH}")),
        "Land W4, W2, W3\n\nW4: Item 4\nW2: Item 2\nW3: Item 3"
    );
    let work = team.ok("work show W2");
    assert_eq!(work["gates"][0]["evidence"], "verified");
    assert!(text(&work["gates"][0]["detail"]).ends_with("in a batch with W4, W3"), "{work}");
    let revert =
        format!("git switch -qd {BRANCH}; git revert -n -m 1 {}; echo *.txt", text(&work["landed_revision"]));
    assert_eq!(repository.sh(&revert), "W1.txt W3.txt W4.txt");
    wait_until("the batches' refs to go", || {
        repository.sh("git for-each-ref refs/harness/batches").is_empty()
    });

    // Now that a check has been timed, there is an estimate.
    line_up(&team, &[GREEN]);
    assert!(team.read("work why W6").contains("That should take about"));
}

#[test]
fn the_culprit_of_a_batch_goes_back_with_its_log_and_nobody_else_is_woken() {
    let team = one_checker(SOUND);
    line_up(&team, &[GREEN, GREEN, GREEN, GREEN, RED, GREEN, GREEN]);
    team.sh("rm ~/hold");
    team.until_counts(&[("done", 7), ("blocked", 1)]);
    assert_eq!(returned(&team), ["W6"]);
    assert!(team.told("W6").contains("> W6.txt:broken"), "{}", team.told("W6"));
    assert_eq!(team.lines("turns").len(), 9);
    let (runs, heads) = (team.lines("runs"), team.heads());
    assert!(heads.iter().all(|head| runs.contains(head) && !head.contains("W6")), "{heads:?}");
    // W1, the batch, three to search, one to repeat, two to confirm, and one for the rest.
    assert!(runs.len() <= 9, "{runs:#?}");
}

#[test]
fn of_two_that_break_only_together_the_later_goes_back_with_the_others_name() {
    let team = one_checker(SOUND);
    let clash = "echo clash > $work.txt";
    line_up(&team, &[GREEN, clash, GREEN, clash, GREEN]);
    team.sh("rm ~/hold");
    team.until_counts(&[("done", 5), ("blocked", 1)]);
    assert_eq!(returned(&team), ["W5"]);
    assert!(team.told("W5").contains("It clashes with W3. Commit what you have"), "{}", team.told("W5"));
}

#[test]
fn work_that_is_cancelled_in_the_middle_of_a_batch_stays_out_and_the_rest_lands() {
    let team = one_checker(&format!("[ ! -e W2.txt ] || until [ -e ~/go ]; do sleep 0.1; done\n{SOUND}"));
    line_up(&team, &[GREEN; 3]);
    team.sh("rm ~/hold");
    team.until_runs(2);
    team.ok("work cancel W3");
    team.until_runs(3);
    team.sh("touch ~/go");
    team.until_counts(&[("done", 3), ("cancelled", 1)]);
    assert_eq!(team.lines("runs")[1], "W1 W2 W3 W4");
    let heads = team.heads();
    assert_eq!(heads.last().unwrap(), "W1 W2 W4");
    assert!(heads.iter().all(|head| team.lines("runs").contains(head)), "{heads:?}");
    assert_eq!(team.repository.sh(&format!("git log --format=%s --grep='Land W3' {BRANCH}")), "");
    assert_eq!(team.lines("turns").len(), 4);
}

#[test]
fn works_on_one_file_go_back_one_at_a_time_and_each_only_once() {
    let space = Space::up_with(&[("HARNESS_RETURNS", "0")]);
    let team = Backlog::new(space, 3, SOUND);
    team.sh("touch ~/hold");
    team.add(IN_ADVANCE, ["echo $work >> list.txt"; 5]);
    team.until_counts(&[("review", 5)]);
    team.sh("rm ~/hold");
    team.until_counts(&[("done", 5)]);
    assert_eq!(team.repository.sh(&format!("git show {BRANCH}:list.txt | sort")), "W1\nW2\nW3\nW4\nW5");
    let returned = returned(&team);
    assert_eq!((returned.len(), BTreeSet::from_iter(&returned).len()), (4, 4));
    assert_eq!(team.lines("turns").len(), 9);
}

#[test]
fn a_failure_that_does_not_repeat_costs_no_turn_and_is_called_flaky() {
    let flake = "if mv ~/unlucky ~/was 2> /dev/null; then echo 'Timed out'; exit 1; fi";
    let team = one_checker(&format!("[ ! -e W3.txt ] || {flake}"));
    team.sh("touch ~/unlucky");
    line_up(&team, &[GREEN; 3]);
    team.sh("rm ~/hold");
    let run = team.until_counts(&[("done", 4)]);
    assert_eq!(
        (&run["queue"]["flaky"][0]["gate"], &run["queue"]["flaky"][0]["flakes"]),
        (&json!("check-pass:test"), &json!(1))
    );
    assert!(team.read("team-run status").contains("check-pass:test has had 1 failure that did not repeat"));
    assert!(team.read("work show W3").contains("passed, flaky"));
    assert_eq!(team.read("work log W3"), "Timed out\n");

    // The same for Work that is checked by itself.
    team.sh("touch ~/unlucky");
    team.add("", [GREEN]);
    team.until_reviewable("W5");
    let gate = &team.ok("work show W5")["gates"][0];
    assert!(gate["flaky"] == true && text(&gate["detail"]).ends_with("it failed 1 of 5 runs"), "{gate}");
    assert_eq!((team.lines("turns").len(), returned(&team).len()), (5, 0));
}

#[test]
fn a_change_that_fails_only_sometimes_is_not_retried_into_passing() {
    let team = one_checker(
        "[ ! -e W3.txt ] || if [ -e ~/odd ]; then rm ~/odd; else touch ~/odd; echo Race; exit 1; fi",
    );
    line_up(&team, &[GREEN; 3]);
    team.sh("rm ~/hold");
    team.until("team-run status", |run| run["works"]["review"] == 0 && run["works"]["blocked"] == 1);
    assert_eq!(returned(&team), ["W3"]);
    assert!(team.told("W3").contains("> Race"), "{}", team.told("W3"));
    assert_eq!(team.heads().last().unwrap(), "W1 W2 W4");
}

#[test]
fn on_a_red_base_nobody_is_blamed_one_repair_is_opened_and_all_goes_on_once_it_lands() {
    let team = one_checker(SOUND);
    team.repository.commit_after("echo broken > base.txt");
    team.ok("team sync");
    line_up(&team, &[GREEN]);
    team.add("", [GREEN]);
    team.add(&format!("{IN_ADVANCE}\nchecks = ['! grep broken base.txt']"), [GREEN]);
    team.until_counts(&[("review", 4)]);
    team.write("user/works/W5", "until [ -e ~/go ]; do sleep 0.1; done; echo mended > base.txt");
    team.write("user/works/W4.again", "echo 'RESULT: blocked'; exit");
    team.sh("rm ~/hold");

    let is_red = |work: &serde_json::Value| text(&work["standing"]).contains("to pass check-pass:test");
    let run = team.until("team-run status", |run| {
        run["queue"]["works"].as_array().is_some_and(|works| works.len() == 3 && works.iter().all(is_red))
    });
    assert_eq!((&run["queue"]["red"], &run["queue"]["repair"]), (&json!(["check-pass:test"]), &json!("W5")));
    assert!(text(&team.ok("work show W5")["context"]).contains("base.txt:broken"));
    assert!(text(&team.ok("work show W1 --wait")["waits_for"]).contains("fails check-pass:test without it"));
    // It was given that check, and does not mend it.
    assert_eq!(returned(&team), ["W4"]);

    team.sh("touch ~/go");
    team.until_reviewable("W5");
    team.ok("work accept W5");
    team.until_reviewable("W3");
    assert_eq!(verdicts(&team.ok("work accept W3")), ["check-pass:test passed"]);
    team.until_counts(&[("done", 4), ("blocked", 1)]);
    assert_eq!(team.lines("turns").len(), 6);
    team.refused("work show W6", "NOT_FOUND");
}

#[test]
fn work_that_mends_a_red_base_lands_and_the_repair_is_withdrawn() {
    let team = one_checker(SOUND);
    team.repository.commit_after("echo broken > base.txt");
    team.ok("team sync");
    team.add(IN_ADVANCE, [GREEN]);
    team.until("work show W2", |repair| repair["status"] == "blocked");
    team.write("user/works/W2", "");
    team.add(IN_ADVANCE, ["echo mended > base.txt"]);
    team.until_counts(&[("done", 2), ("cancelled", 1)]);
    assert_eq!(team.ok("work show W2")["reason"], "the integration branch passes again");
    assert_eq!(returned(&team), [""; 0]);
}

#[test]
fn a_repair_has_to_mend_every_check_and_work_that_was_given_the_red_one_goes_back() {
    let team = Backlog::new(Space::up(), 1, "true");
    let both = "[checks.one]\nrun = 'ls one'\n[checks.two]\nrun = 'ls two'";
    team.repository.write("harness.toml", both);
    team.repository.commit_after("true");
    team.ok("team sync");
    team.add(&format!("{IN_ADVANCE}\nchecks = ['ls one']"), [GREEN]);
    team.until_work("W1", "blocked");
    assert!(team.told("W1").contains("check:ls one (failed)"), "{}", team.told("W1"));

    team.write("user/works/W3.again", "touch one two");
    team.add(IN_ADVANCE, ["echo 'touch one' > ~/works/W3; touch other"]);
    team.until_reviewable("W3");
    assert_eq!(returned(&team), ["W1", "W3"]);
    team.ok("work accept W3");
    team.until_work("W2", "done");
}

#[test]
fn no_check_is_run_twice_on_one_tree_unless_somebody_asks() {
    let team = one_checker(SOUND);
    let same = team.repository.sh("sed '1,2d; $d' harness.toml");
    team.add(&format!("checks = ['''\n{same}''']"), [GREEN]);
    team.write("user/works/W1.again", "true");
    team.until_reviewable("W1");
    team.ok("work request-changes W1 --reason 'Think again'");
    team.wait_for_events("work_submitted", 2);
    assert_eq!(verdicts(&team.ok("work show W1 --wait")).len(), 2);
    assert_eq!(team.lines("runs"), ["W1"]);
    team.ok("work rerun W1");
    team.ok("work show W1 --wait");
    assert_eq!(team.ok("work accept W1")["status"], "done");
    assert_eq!(team.lines("runs"), ["W1", "W1"]);
}

#[test]
fn waiting_for_a_checker_is_no_lack_of_progress() {
    let team = Backlog::new(Space::up_with(&[("HARNESS_FRUITLESS_TURNS", "3")]), 1, SOUND);
    line_up(&team, &[GREEN; 4]);
    assert_eq!(team.ok("team-run status")["status"], "running");
}

#[test]
fn a_change_to_the_earlier_tests_is_found_in_a_batch_and_only_its_author_is_asked() {
    let team = one_checker("sh check.sh");
    team.repository.commit_after("echo '! grep -s broken *.txt /dev/null' > check.sh");
    team.ok("team sync");
    line_up(&team, &[GREEN, "echo broken > $work.txt; echo true > check.sh", GREEN]);
    team.sh("rm ~/hold");
    team.until_counts(&[("done", 3), ("blocked", 1)]);
    assert_eq!(returned(&team), ["W3"]);
    assert!(
        team.told("W3").contains("it changes the tests that were there before it"),
        "{}",
        team.told("W3")
    );
}
