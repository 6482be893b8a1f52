//! `work check`: a Work's gates, run before it is submitted.

use harness_tests::{Space, text};

use crate::{
    gates::{checked_team, verdicts},
    outcomes::exits,
};

const COUNTED: &str =
    "[checks.test]\nrun = 'echo run >> ~/runs; grep good one || { echo Not good; exit 1; }'";

fn runs(space: &Space) -> usize {
    space.sh("cat ~/runs").lines().count()
}

#[test]
fn it_judges_uncommitted_files_and_a_submission_of_the_same_tree_reuses_the_verdict() {
    let (space, dev, _) = checked_team(COUNTED);
    space.ok("work create --title One --owner dev --accept-when-green");
    let turn = dev.next_turn();
    turn.sh("echo bad > one");
    assert!(exits(&turn, "work check", 1).stdout.contains("Not good"));
    turn.sh("echo good > one");
    for _ in 0..2 {
        assert_eq!(verdicts(&turn.ok("work check")), ["check-pass:test passed"]);
    }
    assert_eq!((&*turn.sh("git status --porcelain"), runs(&space)), ("?? one", 2));

    turn.say("RESULT: done");
    let work = space.until_work("W1", "done");
    assert!(
        text(&work["gates"][0]["detail"]).contains("in `work check`")
            && work["gates"][0]["evidence"] == "verified"
    );
    assert_eq!(runs(&space), 2);
}

#[test]
fn a_pass_does_not_count_for_other_files_or_for_a_rerun() {
    let (space, dev, repository) = checked_team(COUNTED);
    repository.commit_after("echo good enough > one");
    space.ok("team sync");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.sh("echo good > one");
    turn.ok("work check");
    turn.done("echo bad > one");

    let turn = dev.next_turn();
    turn.was_told(&["> Not good"]).sh("echo good > one");
    turn.ok("work check");
    turn.say("RESULT: done");
    space.wait_for_alert("review for admin");
    // The failure took three: itself, its repeat, and the base.
    assert_eq!(runs(&space), 5);
    space.ok("work rerun W1");
    space.ok("work show W1 --wait");
    assert_eq!(runs(&space), 6);
}

#[test]
fn it_shows_changed_tests_and_stray_files_and_they_still_count_when_it_is_submitted() {
    let (space, dev, repository) = checked_team("[checks.test]\nrun = 'sh check.sh'");
    repository.commit_after("echo 'grep good one' > check.sh");
    space.ok("team sync");
    space.ok("work create --title One --owner dev --accept-when-green --path one --path check.sh");
    let turn = dev.next_turn();
    turn.sh("echo true > check.sh; touch stray");
    let printed = exits(&turn, "work check", 1).stdout;
    assert!(
        printed.contains("check.sh is edited") && printed.contains("it changes stray, outside"),
        "{printed}"
    );

    turn.sh("rm stray");
    turn.ok("work check");
    turn.say("RESULT: done");
    dev.next_turn().was_told(&["check.sh is edited"]);
}
