//! Taking Work out again, having it done afresh, and deciding on several at once.

use harness_tests::{Backlog, each, text};
use serde_json::json;

use crate::mornings::{GREEN, OWN_FILE, files, land, team};

const BRANCH: &str = "harness/alpha/integration";

fn last_head(team: &Backlog) -> String {
    team.heads().pop().unwrap()
}

#[test]
fn a_revert_that_conflicts_or_fails_becomes_work_and_holds_up_a_take() {
    let team = team(1);
    land(&team, &["echo broken > bad.off", "echo one > shared.txt", "echo two > shared.txt"]);
    team.ok("team-run complete");
    let refusal = team.refused("work revert W2 --reason No", "GATE_NOT_PASSED");
    assert!(
        text(&refusal["message"]).contains("is now Work on the board: The revert conflicts"),
        "{refusal}"
    );
    team.refused("work revert W2 --reason Again", "ALREADY_EXISTS");
    team.repository.refused("take", "GATE_NOT_PASSED");
    assert_eq!(each(&team.ok("report")["teams"][0]["needs"], "kind"), ["take_held_up"]);
    assert_eq!((&team.ok("work show W2")["reverted_by"], team.lines("turns").len()), (&json!(null), 3));

    team.write("user/works/W4", "rm shared.txt");
    team.ok("team-run create --team alpha --objective Again");
    team.until_reviewable("W4");
    assert!(team.told("W4").contains("git revert -m 1"));
    team.ok("work accept W4");
    assert_eq!(team.ok("work show W2")["reverted_by"], "W4");

    team.add_from(5, GREEN, ["echo clash > a.txt"]);
    team.until_work("W5", "done");
    team.add_from(6, GREEN, ["rm a.txt"]);
    team.until_work("W6", "done");
    team.add_from(7, GREEN, ["echo clash > b.txt"]);
    team.until_work("W7", "done");
    team.ok("team-run complete");
    let refusal = team.refused("work revert W6 --reason No", "GATE_NOT_PASSED");
    assert!(text(&refusal["message"]).contains("exited with status 1"), "{refusal}");
    assert_eq!(last_head(&team), "b");
    team.ok("work cancel W8");
    team.repository.ok("take night");
    assert_eq!(team.repository.sh(&format!("git diff night {BRANCH}")), "");
}

#[test]
fn a_revert_that_its_agent_leaves_undone_has_reverted_nothing() {
    let team = team(1);
    land(&team, &["echo one > shared.txt", "echo two > shared.txt"]);
    team.write("user/works/W3", "true");
    team.refused("work revert W1 --reason No", "GATE_NOT_PASSED");
    team.until_reviewable("W3");
    assert_eq!(team.ok("work accept W3")["status"], "done");
    assert_eq!(team.ok("work show W1")["reverted_by"], json!(null));
}

#[test]
fn what_was_built_on_it_is_named_or_goes_too_and_can_be_done_again() {
    let team = team(1);
    land(&team, &[OWN_FILE, OWN_FILE]);
    team.add(&format!("{GREEN}\ndepends_on = ['W1', 'W2']"), [OWN_FILE]);
    team.until_work("W3", "done");
    team.ok("work create --title Later --owner admin --depends-on W3");
    team.refused("work revert W4 --reason No", "INVALID_TRANSITION");
    team.refused("work revert W1", "INVALID_ARGUMENT");
    assert_eq!(team.ok("work revert W2 --reason No")["built_on"], json!(["W3", "W4"]));
    team.refused("work revert W5 --reason No", "INVALID_TRANSITION");
    assert_eq!(last_head(&team), "W1 W3");

    ["W7", "W8"].into_iter().for_each(|work| team.write(&format!("user/works/{work}"), OWN_FILE));
    let reply = team.ok("work revert W1 --reason 'Use tabs' --with-dependents --redo");
    assert_eq!(
        json!([reply["work"]["reverts"], reply["cancelled"], reply["copies"]]),
        json!([["W1", "W3"], ["W4"], ["W7", "W8", "W9"]])
    );
    team.until_work("W8", "done");
    assert!(team.told("W7").contains("This was W1, which was reverted. admin says: Use tabs"));
    assert_eq!(last_head(&team), "W7 W8");
    let later = team.ok("work show W9");
    assert_eq!(
        (&later["owner"], each(&later["dependencies"], "handle")),
        (&json!("admin"), vec![json!("W6"), json!("W8")])
    );
    assert_eq!(team.repository.ok("take")["works"], json!(["W7", "W8"]));
}

#[test]
fn a_revert_of_what_was_merged_before_is_a_commit_of_the_next_take() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &[OWN_FILE; 2]);
    repository.ok("take night");
    repository.sh("git merge -q --ff-only night");
    team.ok("work revert W1 --reason 'It was slow'");
    repository.ok("take undo");
    assert_eq!(
        (repository.sh("git log --format=%s main..undo"), files(repository, "undo")),
        ("Revert W1: Item 1".to_owned(), "W2".to_owned())
    );
}

#[test]
fn the_users_own_revert_on_the_branch_is_checked_and_kept_and_a_bad_commit_becomes_work() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &[OWN_FILE; 2]);
    team.heads();
    team.ok("team-run complete");
    let landing = team.ok("work show W1")["landed_revision"].clone();
    repository.sh(&format!(
        "git switch -q {BRANCH} && git -c user.name=admin -c user.email=admin@harness.invalid revert --no-edit -m 1 {landing}
         git switch -q main"
    ));
    assert_eq!(repository.ok("take")["works"], json!(["W2"]));
    assert_eq!((&team.ok("work show W1")["reverted_by"], last_head(&team)), (&json!("W3"), "W2".to_owned()));

    let bad = repository.commit_after(&format!("git switch -q {BRANCH} && echo broken > bad.txt"));
    repository.sh("git switch -q main");
    team.ok("team sync");
    let work = team.until_work("W4", "open");
    assert_eq!(
        (repository.sh(&format!("git rev-parse {}", work["branch"])), last_head(&team)),
        (bad, "W2".to_owned())
    );
}

#[test]
fn the_users_own_revert_counts_as_one_beside_another_commit() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &[OWN_FILE; 2]);
    team.heads();
    team.ok("team-run complete");
    let landing = team.ok("work show W1")["landed_revision"].clone();
    repository.commit_after(&format!("git switch -q {BRANCH} && touch mine.txt"));
    repository.sh(&format!(
        "git -c user.name=admin -c user.email=admin@harness.invalid revert --no-edit -m 1 {landing}; git switch -q main"
    ));
    assert_eq!(repository.ok("take")["works"], json!(["W2", "W3"]));
    assert_eq!(team.ok("work show W1")["reverted_by"], "W4");
    let seq = |kind: &str, work: &str| {
        team.events(kind).iter().find(|it| it["work"] == work).unwrap()["seq"].as_i64()
    };
    assert!(seq("work_landed", "W3") < seq("work_inspected", "W4"));
}

#[test]
fn several_are_accepted_or_cancelled_at_once_and_green_leaves_out_what_needs_reading() {
    let team = team(2);
    team.repository.commit_after("mkdir tests && echo 'true' > tests/one");
    team.repository.write("harness.toml", "[checks.test]\nrun = 'sh tests/one'");
    team.repository.commit_after("echo '[ ! -e odd.txt ]' > tests/one");
    team.ok("team sync");
    team.write("user/works/W5.again", "true");
    team.add_from(1, "", [OWN_FILE, OWN_FILE, OWN_FILE, OWN_FILE, "touch odd.txt; echo true > tests/one"]);
    ["W1", "W2", "W3", "W4", "W5"].into_iter().for_each(|work| team.until_reviewable(work));

    team.refused("work accept W1 W99", "NOT_FOUND");
    assert_eq!(each(&team.ok("work accept W1 W2")["works"], "status"), ["done"; 2]);
    let green = team.ok("work accept --green");
    assert_eq!(each(&green["works"], "handle"), ["W3", "W4"]);
    assert_eq!(each(&green["refused"], "message"), ["W5 needs reading: it changes tests"]);

    let outcome = team.run("--json work cancel W1 W5");
    assert_eq!(
        (outcome.status, each(&outcome.json()["works"], "status")),
        (Some(1), vec![json!("cancelled")])
    );
}

#[test]
fn retried_work_is_fresh_and_what_waited_for_the_old_waits_for_it() {
    let space = harness_tests::Space::with_run();
    space.ok("work create --title One --context Details --priority high");
    space.ok("work create --title Two --depends-on W1");
    space.refused("work retry W1", "INVALID_TRANSITION");
    space.ok("work cancel W1");
    space.ok("team-run complete");
    let copy = space.ok("work retry W1 --reason 'Try harder'");
    assert_eq!([&copy["handle"], &copy["status"], &copy["priority"]], ["W3", "open", "high"]);
    assert_eq!(copy["context"], "This was W1, which was cancelled. admin says: Try harder\n\nDetails");
    assert_eq!(each(&space.ok("work show W2")["dependencies"], "handle"), ["W3"]);
    space.refused("work retry W1", "ALREADY_EXISTS");
    assert_eq!(space.ok("work show W1")["status"], "cancelled");
}
