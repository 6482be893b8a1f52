//! Work that waits makes way for its member's next, and comes back by itself.

use harness_tests::{Puppet, Space, text};
use serde_json::json;

use crate::agents::team_of_one;

#[test]
fn a_question_sets_work_aside_with_its_files_and_the_answer_brings_it_back() {
    let (space, dev) = team_of_one();
    space.ok("work create --title Paint --owner dev");
    space.ok("work create --title Sweep");
    let turn = dev.next_turn();
    turn.sh("echo primer > wall; echo more >> README");
    turn.say("RESULT: question\nWhich colour?");

    let turn = dev.next_turn();
    assert_eq!(turn.was_told(&["AVAILABLE: W2"]).sh("git status --porcelain"), "");
    let question = space.ok("member inbox")["messages"][0]["handle"].clone();
    assert!(
        space
            .read("work why W1")
            .contains(&format!("dev is waiting for admin's answer to {}", text(&question)))
    );
    space.ok(&format!("member message reply --message-id {question} --body Blue"));
    turn.done("touch swept");

    let turn = dev.next_turn();
    turn.was_told(&["# Your Work: W1", "> Which colour?", "> Blue", "are back in place"]);
    assert_eq!(turn.sh("git status --porcelain"), " M README\n?? wall");
    turn.done("echo blue >> wall");
    space.until_work("W1", "review");
    assert!(
        space.read("work diff W1").contains("+primer\n+blue") && !space.read("work diff W2").contains("wall")
    );
    assert_eq!(dev.turns(), 3);
}

#[test]
fn an_authorization_sets_work_aside_until_a_person_decides() {
    let (space, dev) = team_of_one();
    space.ok("work create --title Deploy --owner dev");
    space.ok("work create --title Sweep --owner dev");
    let turn = dev.next_turn();
    let asked = turn.ok("request authorize --change 'Deploy it' --blast-radius Staging");
    turn.end();
    dev.next_turn().was_told(&["# Your Work: W2"]).done("touch swept");
    space.until_work("W2", "review");

    space.ok(&format!("request accept {}", asked["id"]));
    dev.next_turn().was_told(&["# Your Work: W1", "approved"]);
    assert_eq!((&space.ok("work show W1")["status"], dev.turns()), (&json!("in_progress"), 3));
}

#[test]
fn work_that_is_blocked_on_other_work_resumes_when_that_lands_and_needs_nobody() {
    let (space, dev) = team_of_one();
    space.ok("work create --title Use --owner dev");
    space.ok("work create --title Library --owner dev --check true --accept-when-green");
    dev.next_turn().say("RESULT: blocked on W2\nIt needs the library.");
    let turn = dev.next_turn();
    assert!(space.alerts().is_empty() && space.read("work why W1").contains("It depends on W2"));
    turn.done("touch library");

    let turn = dev.next_turn();
    turn.was_told(&["# Your Work: W1", "What it was blocked on is done: W2", "> Files: library"])
        .sh("test -f library");
    space.ok("work create --title Later --depends-on W1");
    turn.refused("work block --on W3 --reason 'A circle'", "DEPENDENCY_CYCLE");
    turn.say("RESULT: blocked on W9");
    dev.next_turn().was_told(&["could not be acted on", "W9"]);
}

#[test]
fn plan_first_is_the_default_only_under_an_agent_host_and_only_the_host_waives_it() {
    let space = Space::up();
    let (lead, dev) = (Puppet::on(&space, "lead"), Puppet::on(&space, "dev"));
    space.open_run(&format!("--member {} --member {}", lead.spec(), dev.spec()));
    let asks_for_plan = |flags: &str| {
        space.ok(&format!("work create --title One --claim-mode host_assign {flags}"))["plan_first"] == true
    };
    assert_eq!(["", "--plan-first"].map(asks_for_plan), [false, true]);
    space.ok("team set-host lead");
    assert_eq!(["", "--no-plan-first"].map(asks_for_plan), [true, false]);
    lead.next_turn().end();

    space.ok("work assign W3 --owner dev");
    let turn = dev.next_turn();
    turn.was_told(&["## Plan first"]).refused("work update W3 --no-plan-first", "NOT_AUTHORIZED");
    turn.say("RESULT: plan\nOne file.");
    let host = lead.next_turn();
    host.was_told(&["> One file."]).ok("member message send --to dev --body 'Go ahead'");
    dev.next_turn().was_told(&["> Go ahead", "## How to finish"]);
}

#[test]
fn work_that_is_given_up_on_makes_way_until_a_person_steps_in() {
    let (space, dev) = team_of_one();
    space.ok("work create --title Hard --owner dev");
    space.ok("work create --title Easy");
    for _ in 0..2 {
        let turn = dev.next_turn();
        turn.was_told(&["Work: W1"]).sh("touch attempt");
        turn.end();
    }
    dev.next_turn().was_told(&["AVAILABLE: W2"]).done("touch easy");
    space.wait_for_alert("review for admin");
    assert!(space.read("work why W1").contains("used up its continuations") && dev.turns() == 3);

    space.ok("team-run resume");
    dev.next_turn().was_told(&["Work: W1"]).done("test -f attempt");
    space.until_work("W1", "review");
}
