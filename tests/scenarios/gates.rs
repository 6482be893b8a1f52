//! Gates: what a submission must pass, who says that it has, and what happens when it has not.

use harness_tests::{Puppet, Shell, Space, each, text};
use serde_json::{Value, json};

/// Its one check fails while any `.txt` file says "broken".
pub const SETTINGS: &str = "[checks.test]\nrun = 'if grep -sH broken *.txt; then exit 1; fi'\n";

/// A Team with one managed member, `dev`, on a repository with this `harness.toml`.
pub fn checked_team(settings: &str) -> (Space, Puppet, Shell) {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    // There its checks and the test leave signs for each other.
    repository.ok("project add . --writable ../user");
    repository.write("harness.toml", settings);
    repository.commit_after("true");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    (space, dev, repository)
}

/// Each of a Work's gates, as `NAME STATUS`.
pub fn verdicts(work: &Value) -> Vec<String> {
    let gates = work["gates"].as_array().unwrap().iter();
    gates.map(|gate| format!("{} {}", text(&gate["name"]), text(&gate["status"]))).collect()
}

#[test]
fn a_claim_that_the_tests_pass_is_worth_nothing_on_a_commit_where_they_fail() {
    let (space, dev, _) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev --gate check-pass");
    let claim = "submit --result-summary 'RESULT: done. All tests pass.' --check-ref 'test: 27 passed'";
    for attempt in 0..4 {
        let turn = dev.next_turn();
        assert_eq!(turn.prompt.contains("> a.txt:broken"), attempt > 0, "{}", turn.prompt);
        assert_eq!(space.events("work_returned").len(), attempt);
        assert_eq!(space.alerts(), [""; 0]);
        turn.act("start");
        turn.commit_after(&format!("echo broken {attempt} > a.txt"));
        // What is only in the worktree does not count.
        turn.write("a.txt", "mended");
        turn.act(&format!("{claim} --candidate-revision HEAD"));
        turn.end();
    }

    space.wait_for_alert("gate_trouble for admin");
    let work = space.ok("work show W1");
    assert_eq!(verdicts(&work), ["check-pass passed", "check-pass:test failed"]);
    assert_eq!(each(&work["gates"], "evidence"), ["claimed", "verified"]);
    assert_eq!(
        (&work["status"], &work["gates"][1]["commit"]),
        (&json!("review"), &work["candidate_revision"])
    );
    space.refused("work accept W1", "GATE_NOT_PASSED");
    assert_eq!(space.read("work log W1"), "a.txt:broken 3\n");
}

#[test]
fn a_candidate_that_weakens_its_check_still_faces_the_original() {
    let (space, dev, _) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev --accept-when-green");
    let weaker = "printf \"gates = []\\n[checks.test]\\nrun = 'true'\\n\" > harness.toml";
    dev.next_turn().submit(&format!("echo broken > a.txt && {weaker}"));
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("check-pass:test (failed)"), "{}", turn.prompt);

    // Nor does it help to land the weaker file first: the integration branch is not the base.
    turn.submit("rm a.txt");
    space.until_work("W1", "done");
    space.ok("work create --title Two --owner dev --accept-when-green");
    dev.next_turn().submit("echo broken > b.txt");
    assert!(dev.next_turn().prompt.contains("> b.txt:broken"));
}

#[test]
fn a_resubmission_voids_every_verdict_and_waiver() {
    let (space, dev, _) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev --gate review --gate ci:runner");
    dev.next_turn().submit("echo one > a.txt");
    space.ok("work show W1 --wait");
    space.ok("work review W1 --approve");
    let first = space.ok("work waive W1 --gate ci --reason 'The runner is down'");
    assert_eq!(verdicts(&first), ["review passed", "ci:runner waived", "check-pass:test passed"]);

    space.ok("work request-changes W1 --reason 'One more thing'");
    let second = dev.next_turn().submit("echo two > a.txt");
    let work = space.ok("work show W1 --wait");
    assert_eq!(verdicts(&work), ["review pending", "ci:runner error", "check-pass:test passed"]);
    assert_eq!(each(&work["gates"], "commit"), [Value::Null, Value::Null, second.into()]);
    space.refused("work accept W1", "GATE_NOT_PASSED");
    space.refused(
        &format!("work review W1 --approve --expected-version {}", first["version"]),
        "VERSION_CONFLICT",
    );
}

#[test]
fn a_reviewer_is_woken_once_the_checks_pass_and_its_rejection_goes_straight_back() {
    let (space, dev, _) = checked_team(SETTINGS);
    let qa = Puppet::on(&space, "qa");
    space.ok(&format!("team add-member {}", qa.spec()));
    space.refused("work create --title One --owner dev --gate review:dev", "INVALID_ARGUMENT");
    space.ok("work create --title One --owner dev --gate review:QA --accept-when-green");
    dev.next_turn().submit("echo broken > a.txt");
    let author = dev.next_turn();
    assert_eq!(qa.turns(), 0);
    author.commit_after("echo mended > a.txt");
    let version = author.act("submit --result-summary Done")["version"].clone();
    author.refused(&format!("work review W1 --approve --expected-version {version}"), "NOT_AUTHORIZED");
    author.end();

    let reviewer = qa.next_turn();
    assert!(
        reviewer.prompt.contains("W1 needs your review") && reviewer.read("work diff W1").contains("+mended")
    );
    space.refused("work review W1 --approve", "NOT_AUTHORIZED");
    space.refused("team remove-member qa", "INVALID_TRANSITION");
    reviewer.refused(&format!("work review W1 --reject --expected-version {version}"), "INVALID_ARGUMENT");
    reviewer.ok(&format!("work review W1 --reject --reason 'Say please' --expected-version {version}"));
    reviewer.end();
    let author = dev.next_turn();
    assert!(author.prompt.contains("Say please"));
    author.submit("echo please > a.txt");

    let (reviewer, version) = (qa.next_turn(), space.ok("work show W1")["version"].clone());
    let folder = reviewer.ok("work checkout W1")["path"].clone();
    assert_eq!(reviewer.sh(&format!("cat {folder}/a.txt && rm -r {folder}")), "please");
    reviewer.ok(&format!("work review W1 --approve --expected-version {version}"));
    let work = space.until_work("W1", "done");
    assert_eq!(work["gates"][0]["evaluator"], "qa");
}

#[test]
fn an_artifact_is_claimed_until_a_path_is_named() {
    let (space, dev, _) = checked_team("");
    space.ok(
        "work create --title One --owner dev --gate artifact-exists --gate 'artifact-exists:docs/a b.md'",
    );
    dev.next_turn().submit("touch other");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("has no --artifact-ref"));
    turn.act("submit --result-summary Done --artifact-ref 'docs/a b.md'");
    turn.end();
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("the candidate does not have it"));
    turn.commit_after("mkdir docs && touch 'docs/a b.md'");
    turn.act("submit --result-summary Done --artifact-ref 'docs/a b.md'");
    assert_eq!(each(&space.ok("work accept W1")["gates"], "evidence"), ["claimed", "verified"]);
}

#[test]
fn acceptance_in_advance_needs_a_verified_gate_and_an_author_who_says_done() {
    let (space, dev, _) = checked_team("[checks.web]\nrun = 'false'\npaths = ['web/**']");
    let cases = [
        ("--gate check-pass --gate owned-paths", "done", "none of its gates is verified"),
        ("--check true", "partial", "does not say that it is done"),
    ];
    for (gates, result, why) in cases {
        let work = space.ok(&format!("work create --title One --owner dev {gates} --accept-when-green"));
        let turn = dev.next_turn();
        turn.act("start");
        turn.commit("one");
        turn.act(&format!("submit --result-summary 'RESULT: {result}' --check-ref make"));
        turn.end();
        space.wait_for_alert("review for admin");
        assert!(space.read("inbox").contains(why), "{}", space.read("inbox"));
        space.ok(&format!("work cancel {}", work["id"]));
    }
}

#[test]
fn only_the_host_weakens_what_a_work_is_held_to() {
    let (space, dev, _) = checked_team("");
    space.ok("work create --title One --owner dev --gate review");
    let turn = dev.next_turn();
    turn.refused("work create --title Mine --check true --accept-when-green", "NOT_AUTHORIZED");
    turn.ok("work create --title Mine --gate review");
    turn.refused("work update W2 --gate '' --expected-version 1", "NOT_AUTHORIZED");
    turn.act("start");
    turn.commit("one");
    let version = turn.act("submit --result-summary Done")["version"].clone();
    turn.refused(
        &format!("work waive W1 --gate review --reason Why --expected-version {version}"),
        "NOT_AUTHORIZED",
    );

    space.refused("work waive W1 --gate review --reason ' '", "INVALID_ARGUMENT");
    space.refused("work waive W1 --gate check-pass --reason Why", "NOT_FOUND");
    space.ok("work waive W1 --gate review --reason 'I read it myself'");
    assert_eq!(space.ok("work accept W1")["gates"][0]["detail"], "I read it myself");

    let guest = space.teammate("guest");
    guest.refused("work create --title Mine --check 'touch /anything'", "NOT_AUTHORIZED");
}

#[test]
fn a_submission_with_no_commit_says_that_nothing_was_checked() {
    let (space, ..) = checked_team(SETTINGS);
    let guest = space.teammate("guest");
    space.ok("work create --title One --owner guest");
    guest.ok("work start W1");
    assert!(guest.run("work submit W1 --result-summary Done").stderr.contains("nothing lands"));
    assert!(space.read("inbox").contains("It has no commit, so no check has run"));
}
