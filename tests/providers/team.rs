//! A whole Team of Claude Code, from one sentence to a completed run.

use harness_tests::{
    Machine, each,
    model::{Conversation, Model, Reply},
    text,
};
use serde_json::json;

use crate::agent::Agent::Claude;

/// Shell functions that each scripted command starts with.
const PRELUDE: &str = r#"h() { "$HARNESS_BIN" "$@"; }
field() { h work show --work-id "$2" --json | sed -n "s/^  \"$1\": \"*\([^\",]*\).*/\1/p"; }
move() { verb=$1 work=$2; shift 2; h member work "$verb" --work-id "$work" --expected-version "$(field version "$work")" "$@"; }
finish() { echo "$2" > "$2" && git add . && git commit -qm "Add $2" && move submit "$1" --result-summary 'RESULT: done'; }
check() { git checkout -q --detach "$(field candidate_revision "$1")" && test -s "$2" && move accept "$1"; }
await() { until h team-run board-summary | grep -q "$1"; do sleep 0.2; done; }
"#;

/// What each member does in each of its turns. Left alone, the members' acts would reach the Host in any order, and
/// so in any number of turns. Each `await` holds a turn open until both members have done their next thing.
fn script(member: &str, turn: usize, prompt: &str) -> String {
    let asked = |by: &str| {
        let heading =
            prompt.lines().find(|line| line.starts_with("Message ") && line.contains(&format!("from {by},")));
        heading
            .unwrap_or_else(|| panic!("no mail from {by} in:\n{prompt}"))
            .split(' ')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    match (member, turn) {
        ("lead", 1) => "h work create --title 'Write the API' --owner api
            h work create --title 'Write the UI' --owner ui
            h work create --title 'Write the docs' --owner api --depends-on W1
            await 'waiting: api' && await 'blocked: ui' && until h team-run events | grep -q 'ui  *turn_ended'; do sleep 0.2; done"
            .to_owned(),
        ("api", 1) => "move start W1 && h member message send --to host --work-id W1 --response-required --body 'Plan: one file'".to_owned(),
        ("ui", 1) => "move start W2 && move block W2 --reason 'No colour was given'
            h member message request-decision --work-id W2 --body 'Which colour?' --option Blue --option Red --recommend Blue"
            .to_owned(),
        ("lead", 2) => format!(
            "h member message reply --message-id {} --body 'Go ahead'; h member message reply --message-id {} --body Blue; await 'review 2'",
            asked("api"),
            asked("ui"),
        ),
        ("api", 2) if prompt.contains("> Go ahead") => "finish W1 api.txt".to_owned(),
        ("ui", 2) if prompt.contains("> Blue") => "move resume W2 && finish W2 ui.txt".to_owned(),
        ("lead", 3) => "check W1 api.txt && check W2 ui.txt".to_owned(),
        ("api", 3) => "move start W3 && finish W3 docs.txt".to_owned(),
        ("lead", 4) => "check W3 docs.txt && h team-run complete".to_owned(),
        _ => panic!("{member} was not expected to have turn {turn}:\n{prompt}"),
    }
}

fn play(conversation: &Conversation) -> Reply {
    conversation.follow(&[PRELUDE.to_owned()
        + &script(conversation.member(), conversation.turns.len(), &conversation.turn().prompt)])
}

#[test]
fn a_managed_host_plans_answers_reviews_and_completes_the_run_in_nine_turns() {
    let (machine, model) = (Machine::default(), Model::start(play));
    Claude.add(&machine, &model);
    let repository = machine.repository("app");
    let mut following = machine.spawn_in(
        &repository,
        "run 'Build an API with a UI and docs' --host lead:lead:claude --member api:backend:claude --member ui:frontend:claude",
    );
    assert_eq!(following.exit_status(), Some(0), "{}", following.log());

    let run = repository.ok("team-run status");
    assert_eq!(
        (&run["status"], &run["works"]["done"]),
        (&json!("completed"), &json!(3)),
        "{}",
        following.log()
    );
    let turns: Vec<_> = run["members"]
        .as_array()
        .unwrap()
        .iter()
        .map(|m| (text(&m["name"]), m["usage"]["turns"].as_i64().unwrap()))
        .collect();
    assert_eq!(turns, [("admin", 0), ("lead", 4), ("api", 3), ("ui", 2)]);
    assert_eq!(model.heard().len(), 2 * 9, "each turn is one command and one last word");
    assert!(model.heard().iter().flat_map(|heard| &heard.turn().results).all(Result::is_ok));

    assert_eq!(each(&run["members"], "unacked"), [0; 4]);
    let history = each(&repository.ok("work history W2")["events"], "kind");
    let moves: Vec<&str> = history.iter().map(text).filter(|kind| kind.starts_with("work_")).collect();
    assert_eq!(
        moves,
        [
            "work_created",
            "work_started",
            "work_blocked",
            "work_resumed",
            "work_submitted",
            "work_inspected",
            "work_accepted",
            "work_landed"
        ]
    );
    assert_eq!(repository.ok("work show W3")["dependencies"][0]["handle"], "W1");
}
