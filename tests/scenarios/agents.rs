//! Managed members: their turns, their envelope, and what they are told.

use harness_tests::{Puppet, Space, is_alive, text, wait_until};
use serde_json::json;

/// A Team with a git project and one managed member, `dev`.
pub fn team_of_one() -> (Space, Puppet) {
    let space =
        Space::up_with(&[("HARNESS_SECRET", "the control plane's own, and nobody else's"), ("EDITOR", "vi")]);
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    (space, dev)
}

#[test]
fn a_turn_has_the_envelope_and_none_of_harnesss_secrets() {
    let (space, dev) = team_of_one();
    let work = space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    let expected = [
        ("HARNESS_TEAM_RUN_ID", text(&work["team_run_id"]).to_owned()),
        ("HARNESS_MEMBER_RUN_ID", text(&space.member("dev")["member_run_id"]).to_owned()),
        ("HARNESS_PROJECT", space.directory.join("app").display().to_string()),
        ("HARNESS_SPACE", "local".to_owned()),
        ("HARNESS_WORK_ID", text(&work["id"]).to_owned()),
        ("HARNESS_WORK_VERSION", "1".to_owned()),
        ("EDITOR", "vi".to_owned()),
    ];
    for (name, value) in expected {
        assert_eq!(turn.variables[name], value, "{name}");
    }
    for secret in ["HARNESS_SECRET", "HARNESS_DATABASE_URL", "HARNESS_HOME"] {
        assert!(!turn.variables.contains_key(secret), "{secret}");
    }
    assert_eq!(turn.sh("harness whoami"), "dev (agent) of Team alpha, in the space local");
    turn.with("HARNESS_HOME", &space.variables["HARNESS_HOME"]).refused("person invite x", "NOT_AUTHORIZED");
    space.ok("work create --title Two");
    turn.refused("member work claim W2", "INVALID_ARGUMENT");
}

#[test]
fn an_agent_that_remembers_nothing_is_briefed_in_every_turn() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let first = dev.next_turn();
    assert!(first.prompt.starts_with("# Harness briefing") && first.prompt.contains("> Ship it"));
    first.finish();

    space.ok("work request-changes W1 --reason 'Add a test'");
    let second = dev.next_turn();
    second.was_told(&["# Harness briefing", "> Ship it", "They wrote:\n> Add a test"]);
    assert_eq!(second.variables["HARNESS_WORK_VERSION"], "4");
    assert!(second.read("member brief").contains("W1 is in_progress, at version 4"));
}

#[test]
fn a_delivery_waits_until_the_work_is_ready_and_its_owner_is_free() {
    let (space, dev) = team_of_one();
    space.ok("work create --title First --owner dev");
    let turn = dev.next_turn();
    space.ok("work create --title Dependent --owner dev --depends-on W1 --priority urgent");
    space.ok("work create --title Independent --owner dev");
    turn.finish();

    let turn = dev.next_turn();
    assert!(turn.prompt.contains("# Your Work: W3"));
    turn.finish();
    space.ok("work accept W1 --feedback Neat");
    let turn = dev.next_turn();
    assert!(
        turn.prompt.contains("# Your Work: W2") && turn.prompt.contains("accepted W1. They wrote:\n> Neat")
    );
    assert_eq!(dev.turns(), 3);
}

#[test]
fn cancelling_work_ends_its_turn_and_all_that_the_turn_started() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.tell("(trap '' TERM; sleep 600 & echo $! > draft; mv draft orphan) &");
    wait_until("the orphan to start", || turn.directory.join("orphan").exists());
    let orphan = turn.sh("cat orphan").parse().unwrap();

    space.ok("work cancel W1");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "interrupted");
    assert!(!is_alive(turn.pid) && !is_alive(orphan));
}

#[test]
fn a_failed_turn_shows_its_cause_and_is_tried_again() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().tell("echo 'out of credit' >&2; exit 7");
    let retry = dev.next_turn();
    assert!(retry.prompt.contains("Your last turn failed"));
    assert!(text(&space.member("dev")["failure"]).ends_with("exit status: 7: out of credit"));
    retry.finish();
    space.wait_for_events("turn_ended", 2);
    let member = space.member("dev");
    assert_eq!((&member["state"], &member["failure"]), (&json!("awaiting_review"), &json!(null)));
}

#[test]
fn an_agent_never_accepts_its_own_work() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    space.open_run(&format!("--host {}", lead.spec()));
    let turn = lead.next_turn();
    turn.ok("work create --title One --owner lead");
    turn.ok("member work start W1 --expected-version 1");
    turn.act("submit --result-summary Done");
    turn.refused("work accept W1 --expected-version 3", "NOT_AUTHORIZED");
    assert_eq!(space.alerts(), ["review for admin"]);
    assert_eq!(space.ok("work accept W1")["status"], "done");
}
