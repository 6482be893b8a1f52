//! Budgets and pauses. Those in tokens and dollars need a provider that reports them: see `tests/providers`.

use harness_tests::{Mcp, Puppet, Space, text};
use serde_json::json;

use crate::agents::team_of_one;

#[test]
fn a_turn_budget_lets_its_last_turn_finish_and_raising_it_resumes_the_run() {
    let (space, dev) = team_of_one();
    space.ok("team-run budget --budget-turns 2");
    space.ok("work create --title One --owner dev");
    dev.next_turn().end();
    let last = dev.next_turn();
    space.wait_for_alert("budget_warning for admin");
    last.act("start");
    last.end();

    assert_eq!(space.until("team-run status", |run| run["status"] == "paused")["pause_reason"], "budget");
    assert!(space.read("inbox").contains("it has used 2 turns of its budget of 2 turns"));
    space.refused("team-run resume", "BUDGET_EXHAUSTED");
    assert_eq!(dev.turns(), 2);

    assert_eq!(space.ok("team-run budget --budget-turns 10")["status"], "running");
    assert!(dev.next_turn().prompt.contains("The way is clear again") && space.alerts().is_empty());
    assert_eq!(space.ok("team-run budget --clear")["budget"]["turns"], json!(null));
}

#[test]
fn a_pause_holds_new_turns_back_and_stops_running_ones_only_if_asked() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert_eq!(space.ok("team-run pause")["status"], "paused");
    turn.act("start");
    space.ok("team-run send --to dev --body 'For later'");
    assert!(space.read("work why W1").contains("The run is paused"));

    space.ok("team-run pause --interrupt");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "interrupted");
    assert_eq!(dev.turns(), 1);
    space.ok("team-run resume");
    assert!(dev.next_turn().prompt.contains("> For later"));
}

#[test]
fn an_agent_host_can_neither_raise_a_budget_nor_end_a_pause_and_its_next_run_inherits_what_is_left() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    space.ok(&format!("team create alpha --host {}", lead.spec()));
    space.ok("team-run create --team alpha --objective First --budget-turns 10");
    let turn = lead.next_turn();
    space.wait_for_events("turn_started", 1);
    turn.refused("team-run budget --budget-turns 11", "NOT_AUTHORIZED");
    turn.refused("team-run budget --clear", "NOT_AUTHORIZED");
    turn.ok("team-run budget --budget-turns 8");
    turn.ok("team-run pause");
    turn.refused("team-run resume", "NOT_AUTHORIZED");
    assert_eq!(space.alerts(), ["paused for admin"]);

    space.ok("team-run resume");
    turn.ok("team-run complete");
    turn.refused("team-run create --objective Second --no-budget", "NOT_AUTHORIZED");
    let second = turn.ok("team-run create --objective Second --budget-turns 1000");
    assert_eq!(second["budget"]["turns"], 7);
    assert!(text(&second["warnings"][0]).contains("had left: 7 turns"), "{second}");

    turn.end();
    let turn = lead.next_turn();
    space.ok("team-run pause");
    turn.ok("team-run complete");
    turn.refused("team-run create --objective 'A way out of the pause'", "NOT_AUTHORIZED");
}

#[test]
fn cost_that_nobody_reports_is_unknown_and_a_dollar_budget_over_it_warns() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.ok(&format!("team create alpha --member {}", dev.spec()));
    for amount in ["0", "-1", "NaN", "inf"] {
        space.refused(
            &format!("team-run create --team alpha --objective x --budget-usd {amount}"),
            "INVALID_ARGUMENT",
        );
    }
    let run = space.ok("team-run create --team alpha --objective 'Ship it' --budget-usd 2.5");
    assert!(run["budget"]["usd"] == 2.5 && text(&run["warnings"][0]).contains("does not count dev"));

    space.ok("work create --title One --owner dev");
    dev.next_turn().finish();
    space.wait_for_events("turn_ended", 1);
    let unknown = json!({"turns": 1, "tokens": 0, "cost_usd": null, "known_cost_usd": 0.0});
    for object in [space.ok("team-run status"), space.member("dev"), space.ok("work show W1")] {
        assert_eq!(object["usage"], unknown);
    }
    assert!(space.read("team-run status").contains("cost unknown"));
}

#[test]
fn a_teams_next_run_keeps_each_limit_that_is_not_given_anew_and_says_so() {
    let space = Space::up();
    space.ok("team create alpha");
    let first = space.ok("team-run create --team alpha --objective First --budget-usd 5 --budget-turns 10");
    assert_eq!(first["warnings"], json!([]));
    let next = |flags: &str| {
        space.ok("team-run cancel");
        space.read(&format!("team-run create --team alpha --objective Next {flags}"))
    };
    let budget =
        || ["usd", "tokens", "turns"].map(|unit| space.ok("team-run status")["budget"][unit].as_f64());

    assert!(next("").contains("keeps the last run's budget of $5.00, 10 turns,"));
    assert_eq!(budget(), [Some(5.0), None, Some(10.0)]);
    assert!(next("--budget-turns 20").contains("keeps the last run's budget of $5.00, counted"));
    assert_eq!(budget(), [Some(5.0), None, Some(20.0)]);
    assert!(!next("--no-budget --budget-tokens 900").contains("keeps"));
    assert_eq!(budget(), [None, Some(900.0), None]);

    let mut session = Mcp::start(&space);
    space.ok("team-run cancel");
    let kept = session.ok("team_run_create", json!({"team": "alpha", "objective": "By a tool"}));
    assert!(text(&kept["warnings"][0]).contains("budget of 900 tokens"), "{kept}");
    space.ok("team-run cancel");
    session.ok("team_run_create", json!({"team": "alpha", "objective": "Freely", "no_budget": true}));
    assert_eq!(budget(), [None; 3]);
}
