//! A managed Host: what wakes it, what it may not do, and who hears when it falls short.

use harness_tests::{Machine, Puppet, Space, each, text};
use serde_json::json;

use crate::turns::impatient;

/// The managed Host `lead`, and a person to do the Work.
fn hosted(space: &Space) -> (Puppet, Machine) {
    let lead = Puppet::on(space, "lead");
    space.project("app");
    space.ok(&format!("team create alpha --project app --host {}", lead.spec()));
    let dev = space.teammate("dev");
    space.ok("team-run create --team alpha --objective 'Ship it'");
    (lead, dev)
}

#[test]
fn it_gets_the_objective_and_is_woken_by_blockers_and_reviews_but_not_by_progress() {
    let space = Space::up();
    let (lead, dev) = hosted(&space);
    let turn = lead.next_turn();
    assert!(turn.prompt.contains("## How to host") && turn.prompt.contains("> Ship it"));
    assert_eq!(turn.sh("cat README"), "hello");
    turn.ok("work create --title One --owner dev");
    turn.end();

    dev.ok("work start W1");
    dev.ok("work report --body Halfway");
    dev.ok("member message send --to host --kind progress --body 'Going well'");
    dev.ok("work block W1 --reason 'No key'");
    let turn = lead.next_turn();
    assert!(
        turn.prompt.contains("Alert: dev's W1 is blocked. From dev:\n> No key")
            && turn.prompt.contains("> Going well")
    );
    turn.ok("work resume W1 --expected-version 3 --reason 'Use the dummy'");
    turn.end();

    dev.ok("work submit W1 --result-summary 'It works'");
    let turn = lead.next_turn();
    assert!(turn.prompt.contains("accept W1 --expected-version 5"), "{}", turn.prompt);
    turn.ok("work accept W1 --expected-version 5");
    turn.end();

    let turn = lead.next_turn();
    assert!(turn.prompt.contains("All the Work is final"));
    turn.ok("team-run complete");
    assert_eq!((lead.turns(), &space.ok("inbox")["alerts"]), (4, &json!([])));
}

#[test]
fn a_stall_wakes_it_once_and_then_alerts_every_owner() {
    let space = impatient();
    let (lead, _dev) = hosted(&space);
    let second = space.person("second");
    space.ok("team add-owner second");
    let turn = lead.next_turn();
    turn.ok("work create --title Forgotten --claim-mode host_assign");
    turn.end();

    let turn = lead.next_turn();
    assert!(turn.prompt.contains("> W1: It is waiting to be assigned."), "{}", turn.prompt);
    turn.end();
    assert_eq!(second.ok("member inbox --wait")["alerts"][0]["kind"], "stall");
    assert_eq!(lead.turns(), 2);
    assert!(space.alerts().contains(&"stall for admin".to_owned()));
}

#[test]
fn its_questions_go_to_the_owners_and_so_does_a_run_that_it_leaves_empty() {
    let space = Space::up();
    let (lead, _dev) = hosted(&space);
    let turn = lead.next_turn();
    let asked = turn.ok("member message request-decision --body 'Ship what?' --option All --option Some");
    assert_eq!(each(&asked["deliveries"], "to"), ["admin"]);
    turn.end();
    space.wait_for_events("turn_ended", 1);
    assert!(space.alerts().is_empty());

    space.ok(&format!("member message reply --message-id {} --body All", asked["id"]));
    lead.next_turn().end();
    space.wait_for_alert("board_finished for admin");
    assert!(space.read("inbox").contains("The Host has put no Work on the board"));
}

#[test]
fn a_cancelled_dependency_alerts_it_until_the_link_is_dropped() {
    let space = Space::up();
    let (lead, _dev) = hosted(&space);
    let turn = lead.next_turn();
    turn.ok("work create --title One --owner dev");
    turn.ok("work create --title Two --owner dev --depends-on W1");
    turn.end();
    space.ok("work cancel W1");

    let turn = lead.next_turn();
    assert!(turn.prompt.contains("W2 depends on W1, which is cancelled"));
    let why = space.ok("work why W2");
    turn.sh(&format!(
        "{} --expected-version 1",
        text(&why["reasons"][0]["next_step"]).trim_matches(['`', '.'])
    ));
    assert!(space.alerts().is_empty());
}

#[test]
fn a_new_host_takes_over_what_the_old_one_had_to_review() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    space.open_run(&format!("--member {}", lead.spec()));
    space.ok("work create --title One --owner admin");
    space.ok("work start W1");
    space.ok("work submit W1 --result-summary Done");
    space.ok("team set-host lead");
    let prompt = lead.next_turn().prompt;
    assert!(prompt.contains("## How to host") && prompt.contains("admin submitted W1 for review"));
    assert_eq!(space.alerts(), ["review for lead"]);
}

#[test]
fn a_new_owner_hears_of_what_the_owners_have_yet_to_put_right() {
    let space = Space::up();
    let (lead, _dev) = hosted(&space);
    lead.next_turn().ok("team-run pause");
    let second = space.person("second");
    space.ok("team add-owner second");
    assert_eq!(each(&second.ok("inbox")["alerts"], "kind"), ["paused"]);
}
