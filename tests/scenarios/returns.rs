//! Work that comes back while its owner is in a turn for something else.

use harness_tests::{Puppet, Space, Turn, text};
use serde_json::{Value, json};

use crate::{agents::team_of_one, gates::checked_team};

/// Waits for W1 to come back, and holds that it is `dev`'s, open, and no part of `turn`, which is about W2.
#[track_caller]
fn assert_waits(space: &Space, turn: &Turn) {
    let back = space.until("work show W1", |work| work["status"] != "review");
    assert_eq!((&back["status"], &back["owner"]), (&json!("open"), &json!("dev")));
    assert_eq!(turn.ok("work show")["handle"], "W2");
    let inbox = turn.read("member inbox");
    assert!(!inbox.contains("W1"), "{inbox}");
}

/// Holds that the next turn brings W1 with `reason`, though other Work is more urgent.
#[track_caller]
fn assert_is_next(space: &Space, dev: &Puppet, last: &Turn, reason: &str) -> Turn {
    space.ok("work create --title Later --owner dev --priority urgent");
    last.end();
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("# Your Work: W1") && turn.prompt.contains(reason), "{}", turn.prompt);
    turn
}

fn is_done(work: &Value) -> bool {
    work["status"] == "done"
}

#[test]
fn a_check_that_fails_before_the_next_work_is_started_does_not_take_over_its_turn() {
    let (space, dev, repository) = checked_team(
        "[checks.test]\nrun = 'if grep -sH broken *.txt; then until [ -e ~/go ]; do sleep 0.1; done; exit 1; fi'\n",
    );
    space.ok("work create --title One --owner dev --accept-when-green");
    space.ok("work create --title Two --owner dev --accept-when-green");
    dev.next_turn().submit("echo broken > one.txt");
    let second = dev.next_turn();
    space.write("user/go", "");
    assert_waits(&space, &second);

    second.act("start");
    second.commit("two.txt");
    assert_eq!(second.act("submit --result-summary Done")["handle"], "W2");
    let landed = space.until("work show W2", is_done);
    assert_eq!(second.ok("work show")["handle"], "W2");
    let files = repository.sh(&format!("git ls-tree --name-only {}", text(&landed["landed_revision"])));
    assert_eq!(files, "README\nharness.toml\ntwo.txt");

    let third = assert_is_next(&space, &dev, &second, "> one.txt:broken");
    assert_eq!(third.sh("ls *.txt"), "one.txt");
    third.submit("echo mended > one.txt");
    space.until("work show W1", is_done);
}

#[test]
fn changes_that_are_requested_wait_for_a_turn_whose_own_work_is_submitted() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    space.ok("work create --title Two --owner dev");
    dev.next_turn().submit("touch one");
    let turn = dev.next_turn();
    turn.act("start");
    turn.act("submit --result-summary Done");
    space.ok("work request-changes W1 --reason 'Name it better'");
    assert_waits(&space, &turn);

    // The turn's own Work comes straight back to it.
    assert_eq!(space.ok("work request-changes W2 --reason More")["status"], "in_progress");
    turn.act("submit --result-summary Done");
    assert_is_next(&space, &dev, &turn, "> Name it better");
}

#[test]
fn work_that_the_host_resumes_waits_for_an_offer_and_a_members_own_resume_moves_its_turn() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.act("block --reason 'No key'");
    turn.end();
    space.ok("work create --title Two");
    let offer = dev.next_turn();
    space.ok("work resume W1 --reason 'Here is the key'");
    assert_waits(&space, &offer);
    offer.act("claim");
    let blocked = offer.act("block --reason 'No lock'");

    let turn = assert_is_next(&space, &dev, &offer, "> Here is the key");
    turn.ok(&format!("member work resume --work-id W2 --expected-version {}", blocked["version"]));
    let current = turn.ok("work show");
    assert_eq!((&current["handle"], &current["status"]), (&json!("W2"), &json!("in_progress")));
    assert_eq!(turn.sh("git branch --show-current"), text(&current["branch"]));
}

#[test]
fn a_landing_conflict_waits_for_work_that_was_taken_up_in_the_same_turn() {
    let (space, dev) = team_of_one();
    let other = Puppet::on(&space, "other");
    space.ok(&format!("team add-member {}", other.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.commit_after("echo mine > README");
    turn.act("submit --result-summary Done");
    space.ok("work create --title Two --owner dev");
    turn.ok("member work start --work-id W2 --expected-version 1");
    turn.act("submit --result-summary Done");

    space.ok("work create --title Three --owner other");
    other.next_turn().submit("echo theirs > README");
    space.ok("work accept W3");
    space.refused("work accept W1", "GATE_NOT_PASSED");
    assert_waits(&space, &turn);
    assert_is_next(&space, &dev, &turn, "README");
}

#[test]
fn a_turn_that_was_given_no_work_is_not_handed_any_halfway() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    space.ok("team-run send --to dev --body 'A word'");
    let turn = dev.next_turn();
    assert_eq!(space.ok("work request-changes W1 --reason Again")["status"], "open");
    assert_is_next(&space, &dev, &turn, "> Again");
}
