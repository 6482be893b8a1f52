//! Budgets in tokens and dollars, against agents that would never stop by themselves.

use harness_tests::{
    Proxy, Space, is_alive,
    model::{Conversation, INPUT_TOKENS, Model, OUTPUT_TOKENS, Reply},
    wait_until,
};
use serde_json::json;

use crate::agent::Agent::Claude;

const PER_CALL: i64 = INPUT_TOKENS + OUTPUT_TOKENS;

/// One short command after another, once there is a file called `go`.
fn tireless(_: &Conversation) -> Reply {
    Reply::Shell(
        r#"echo $PPID > "$HOME/signs/pid.$PPID"; until [ -e "$HOME/signs/go" ]; do sleep 0.1; done; sleep 0.3"#
            .to_owned(),
    )
}

#[test]
fn with_no_connection_every_turn_stops_at_its_next_usage_report_past_the_cap() {
    let (space, model) = (Space::up(), Model::start(tireless));
    let proxy = Proxy::to(&space.address);
    let far = space.node("far", &proxy.address);
    Claude.add(&far, &model);
    let _daemon = far.start_daemon();
    space.ok("team create alpha --node far --member a:dev:claude --member b:dev:claude");
    space.ok(&format!("team-run create --team alpha --objective Spend --budget-tokens {}", 10 * PER_CALL));
    space.ok("team-run send --to all --body Go");
    wait_until("both to be at work", || far.sh("ls user/signs").matches("pid.").count() == 2);

    proxy.partition();
    far.write("user/signs/go", "");
    let agents: Vec<i32> = far.sh("cat user/signs/pid.*").lines().map(|pid| pid.parse().unwrap()).collect();
    wait_until("both to be stopped", || !agents.iter().any(|pid| is_alive(*pid)));
    let calls = model.heard().len() as i64;
    assert!((10..=12).contains(&calls), "{calls} calls");

    proxy.heal();
    assert!(space.wait_for_events("turn_ended", 2).iter().all(|event| event["detail"] == "interrupted"));
    let run = space.ok("team-run status");
    assert_eq!((&run["status"], &run["usage"]["turns"]), (&json!("paused"), &json!(2)));
    assert!((10 * PER_CALL..=calls * PER_CALL).contains(&run["usage"]["tokens"].as_i64().unwrap()), "{run}");
}

#[test]
fn a_dollar_budget_warns_stops_the_turn_and_lets_it_carry_on_once_it_is_raised() {
    let (space, model) = Claude.team(tireless);
    space.ok("work create --title Spend --owner dev");
    let first = space.until("team-run status", |run| run["usage"]["tokens"] == PER_CALL);
    let per_call = first["usage"]["cost_usd"].as_f64().unwrap();
    assert!(per_call > 0.0 && first["warnings"] == json!([]));
    space.ok(&format!("team-run budget --budget-usd {}", 10.0 * per_call));
    space.write("user/signs/go", "");

    for (limit, turns) in [(10, 1), (15, 2)] {
        assert_eq!(space.wait_for_events("turn_ended", turns)[turns - 1]["detail"], "interrupted");
        let (run, calls) =
            (space.until("team-run status", |run| run["status"] == "paused"), model.heard().len());
        let counted = (run["usage"]["cost_usd"].as_f64().unwrap() / per_call).round() as usize;
        assert!(limit <= counted && counted <= calls && calls <= limit + turns, "{calls} calls: {run}");
        assert_eq!(space.alerts(), ["budget_warning for admin", "paused for admin"]);
        assert_eq!(space.ok("work show W1")["usage"], run["usage"]);
        space.ok(&format!("team-run budget --budget-usd {}", 15.0 * per_call));
    }
    assert!(model.last_heard().turn().prompt.contains("The way is clear again"));
}
