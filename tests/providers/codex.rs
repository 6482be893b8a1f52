//! What is tested on Codex alone: its goals, the price table, and fresh sessions.

use harness_tests::{
    Space,
    model::{Conversation, Reply},
    text,
};
use serde_json::json;

use crate::{
    agent::Agent::Codex,
    scripts::{diligent, terse},
};

fn driven_team(script: fn(&Conversation) -> Reply) -> (Space, harness_tests::model::Model) {
    let (space, model) = Codex.team(script);
    space.ok("team add-member driven:developer:codex --driver provider_driven");
    space.ok("work create --title 'Start the log' --owner driven");
    (space, model)
}

#[test]
fn a_goal_keeps_one_turn_going_until_the_work_is_submitted() {
    let (space, model) = driven_team(|conversation| match conversation.raw.matches("Not yet.").count() {
        ..3 => Reply::Say("Not yet.".to_owned()),
        _ => diligent(conversation),
    });
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed: goal no longer needed");
    assert_eq!(space.ok("work show W1")["status"], "review");
    assert!(model.last_heard().raw.contains("Finish Harness Work W1"));
    assert_eq!(space.member("driven")["usage"]["turns"], 1);
}

#[test]
fn a_report_ends_a_goal() {
    let (space, _model) = driven_team(terse);
    space.wait_for_alert("review for admin");
    assert_eq!(space.member("driven")["usage"]["turns"], 1);
}

#[test]
fn a_goal_that_ends_has_its_reason_recorded_and_brings_no_continuation() {
    let (space, _model) = driven_team(|conversation| {
        match (conversation.raw.contains("Finish Harness Work"), conversation.turn().results.is_empty()) {
            (true, true) => Reply::Tool("update_goal", json!({"status": "blocked"})),
            _ => Reply::Say("I see no way.".to_owned()),
        }
    });
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed: goal blocked");
    space.ok("team-run send --to dev --body 'A later cause'");
    space.wait_for_events("turn_ended", 2);
    assert_eq!(space.member("driven")["usage"]["turns"], 1);
}

#[test]
fn a_goal_that_gets_nowhere_is_dropped() {
    let (space, model) = driven_team(|conversation| {
        match conversation.turn().results.len() > conversation.raw.matches("Not yet.").count() {
            true => Reply::Say("Not yet.".to_owned()),
            false => Reply::Shell("true".to_owned()),
        }
    });
    assert_eq!(
        space.wait_for_events("turn_ended", 1)[0]["detail"],
        "completed: goal dropped after 25 rounds"
    );
    assert!((50..=52).contains(&model.heard().len()));
}

#[test]
fn the_price_table_gives_a_cost_to_tokens() {
    let (space, model) = Codex.team(diligent);
    assert!(text(&space.ok("team-run budget --budget-usd 5")["warnings"][0]).contains("does not count dev"));
    space.ok("provider price codex --input 2 --output 30");
    assert_eq!(space.ok("team-run status")["warnings"], json!([]));

    space.ok("work create --title 'Start the log' --owner dev");
    space.wait_for_events("turn_ended", 1);
    assert_eq!(space.member("dev")["usage"]["cost_usd"], model.heard().len() as f64 * 0.0005);
}

#[test]
fn a_team_can_ask_for_a_fresh_session_with_each_new_work() {
    let (space, model) = Codex.team_with("--fresh-sessions", diligent);
    let commands = [
        "create --title One --owner dev",
        "request-changes W1 --reason More",
        "create --title Two --owner dev",
    ];
    let remembered = (1..).zip(commands).map(|(turns, command)| {
        space.ok(&format!("work {command}"));
        space.wait_for_events("turn_ended", turns);
        model.last_heard().turns.len()
    });
    assert_eq!(remembered.collect::<Vec<_>>(), [1, 2, 1]);
    assert_eq!(model.last_heard().times_told("# Harness briefing"), 1);
}
