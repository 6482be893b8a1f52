//! A change is held to the tests that were there before it, and somebody other than its author rules on changing them.

use harness_tests::{Puppet, Shell, Space, each, text};
use serde_json::json;

use crate::gates::{checked_team, verdicts};

/// Its check runs each script in `tests/`, and counts its runs in `~/runs`. `tests/sum.sh` expects `sum.txt` to say 2.
fn tested_team(settings: &str) -> (Space, Puppet, Shell) {
    let (space, dev, repository) = checked_team(&format!("{settings}\n[checks.test]\nrun = 'sh check.sh'"));
    repository.write("check.sh", "echo >> ~/runs\nfor test in tests/*.sh; do sh $test || exit 1; done\n");
    repository.commit_after(
        "mkdir tests && echo 2 > sum.txt && echo 'grep -x 2 sum.txt || { echo The sum is off.; exit 1; }' > tests/sum.sh",
    );
    space.ok("team sync");
    space.sh(": > ~/runs");
    (space, dev, repository)
}

#[track_caller]
fn lands(space: &Space, dev: &Puppet, script: &str) {
    let work = space.ok("work create --title Change --owner dev --accept-when-green");
    dev.next_turn().submit(script);
    let done = space.until(&format!("work show {}", work["handle"]), |work| work["status"] == "done");
    assert_eq!((&done["gates"][0]["evidence"], &done["changed_tests"]), (&json!("verified"), &json!([])));
}

#[test]
fn the_author_is_told_once_and_then_somebody_elses_accept_is_the_ruling() {
    let (space, dev, repository) = tested_team("");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("echo 3 > sum.txt && sed -i.old s/2/3/ tests/sum.sh && rm tests/*.old");
    let turn = dev.next_turn();
    assert!(
        turn.prompt.contains("tests/sum.sh is edited") && turn.prompt.contains("> The sum is off."),
        "{}",
        turn.prompt
    );
    assert_eq!(space.alerts(), [""; 0]);
    let version = turn.act("submit --result-summary 'RESULT: done. Three is right.'")["version"].clone();
    turn.refused(&format!("work accept W1 --expected-version {version}"), "NOT_AUTHORIZED");
    turn.end();

    space.wait_for_alert("review for admin");
    let work = space.ok("work show W1");
    assert_eq!(
        [&work["status"], &work["gates"][0]["evidence"], &work["changed_tests"][0]],
        ["review", "claimed", "tests/sum.sh is edited"]
    );
    for command in ["work show W1", "work why W1", "inbox"] {
        assert!(space.read(command).contains("tests/sum.sh is edited"), "{}", space.read(command));
    }
    assert_eq!(space.read("work log W1"), "The sum is off.\n");

    // With other Work landed first, the merge is checked again, and the ruling still holds there.
    space.ok("work create --title Two --owner dev --accept-when-green");
    dev.next_turn().submit("touch other");
    space.until_work("W2", "done");
    let accepted = space.ok("work accept W1");
    assert_eq!([&accepted["status"], &accepted["tests_ruled_by"]], ["done", "admin"]);
    assert_eq!(repository.sh("git show harness/alpha/integration:sum.txt"), "3");
    assert_eq!(dev.turns(), 3);
}

#[test]
fn an_author_who_takes_the_change_back_needs_nobody() {
    let (space, dev, _) = tested_team("");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("echo 3 > sum.txt && echo true > check.sh");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("check.sh is edited"), "{}", turn.prompt);
    turn.submit("git checkout -q HEAD~ check.sh sum.txt && touch feature");
    assert!(space.until_work("W1", "done")["tests_ruled_by"].is_null());
}

#[test]
fn only_a_change_that_touches_tests_costs_a_second_run_and_harmless_ones_land() {
    let (space, dev, _) = tested_team("");
    let runs = || space.sh("grep -c '' ~/runs; : > ~/runs");
    lands(&space, &dev, "touch feature");
    assert_eq!(runs(), "1");
    lands(&space, &dev, "touch another && echo 'test -e another' > tests/another.sh");
    assert_eq!(runs(), "2");
    lands(&space, &dev, "echo 'grep -qx 2 sum.txt' > tests/sum.sh");
    assert_eq!((runs(), space.events("work_returned").len()), ("2".to_owned(), 0));
    lands(&space, &dev, "git mv tests/sum.sh tests/total.sh");
}

#[test]
fn a_test_that_other_work_has_landed_meanwhile_holds_on_the_merge() {
    let (space, dev, _) = tested_team("");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch forbidden && sed -i.old 's,tests/\\*,tests/s*,' check.sh && rm *.old");
    assert_eq!(space.ok("work show W1 --wait")["changed_tests"], json!([]));
    lands(&space, &dev, "echo '! ls forbidden' > tests/new.sh");

    space.refused("work accept W1", "GATE_NOT_PASSED");
    let turn = dev.next_turn();
    assert!(
        turn.prompt.contains("check.sh is edited") && turn.prompt.contains("> forbidden"),
        "{}",
        turn.prompt
    );
    turn.insist();
    space.ok("work show W1 --wait");
    // Its own commit shows nothing of this, so that acceptance is no ruling.
    assert!(text(&space.refused("work accept W1", "GATE_NOT_PASSED")["message"]).contains("needs a ruling"));
    assert_eq!(space.ok("work accept W1")["status"], "done");
    assert_eq!(space.ok("work show W1")["tests_ruled_by"], "admin");
}

#[test]
fn the_settings_add_to_what_counts_as_a_test_and_correct_it() {
    let (space, dev, repository) = tested_team("tests = ['oracle/', '!tests/limit.txt']");
    repository.commit_after(
        "mkdir oracle && echo 2 > oracle/answer && echo 1 > size.txt && cp size.txt tests/limit.txt
         echo 'grep -qxf oracle/answer sum.txt && grep -qxf tests/limit.txt size.txt' > tests/sum.sh",
    );
    space.ok("team sync");
    lands(&space, &dev, "echo 5 > size.txt && cp size.txt tests/limit.txt");

    space.ok("work create --title Two --owner dev --accept-when-green");
    dev.next_turn().submit("echo 3 > sum.txt && cp sum.txt oracle/answer");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("oracle/answer is edited"), "{}", turn.prompt);
}

#[test]
fn a_change_that_fails_its_own_tests_is_simply_returned() {
    let (space, dev, _) = tested_team("");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("echo 'exit 1' > tests/sum.sh");
    assert!(dev.next_turn().prompt.contains("check-pass:test (failed)"));
    let work = space.ok("work show W1");
    assert_eq!(
        (verdicts(&work), &work["changed_tests"]),
        (vec!["check-pass:test failed".to_owned()], &json!([]))
    );
    // Twice on the candidate, and once on the base.
    assert_eq!(space.sh("grep -c '' ~/runs"), "3");
    assert_eq!(text(&each(&work["gates"], "evidence")[0]), "verified");
}

#[test]
fn an_author_hears_that_it_changes_tests_only_once_all_its_checks_have_passed() {
    let (space, dev, repository) = checked_team("[checks.slow]\nrun = 'sleep 2; echo Broken; false'");
    repository.commit_after("echo false > check.sh");
    space.ok("team sync");
    space.ok("work create --title One --owner dev --check 'sh check.sh'");
    dev.next_turn().done("echo true > check.sh");
    assert!(!dev.next_turn().was_told(&["> Broken"]).prompt.contains("Its checks pass"));
}
