//! A whole Team of Claude Code, from one sentence to a completed run.

use harness_tests::{
    Machine, each,
    model::{Conversation, Model, Reply},
    text,
};
use serde_json::json;

use crate::agent::Agent::Claude;

/// Left alone, the members' acts would reach the Host in any order, and so in any number of turns. This holds a turn
/// open until both members have done their next thing.
fn until(command: &str, words: &str) -> String {
    format!("until harness {command} | grep -c '{words}' | grep -qx 2; do sleep 0.2; done")
}

/// The command that each member runs in each of its turns, and its last words.
fn script(member: &str, turn: usize, prompt: &str) -> (String, &'static str) {
    // As the prompt spells them.
    let commands =
        |start: &str| Vec::from_iter(prompt.split('`').filter(|span| span.starts_with(start))).join("\n");
    let write = |file: &str| (format!("echo done > {file}"), "RESULT: done");
    match (member, turn) {
        ("lead", 1) => {
            let plan = "harness work create --title 'Write the API' --owner api
                harness work create --title 'Write the UI' --owner ui --no-plan-first
                harness work create --title 'Write the docs' --owner api --depends-on W1 --no-plan-first";
            (format!("{plan}\n{}", until("team-run events", "turn_ended")), "It is split.")
        }
        ("api", 1) if prompt.contains("## Plan first") => {
            ("cat README".to_owned(), "RESULT: plan\nOne file.")
        }
        ("ui", 1) => ("cat README".to_owned(), "RESULT: question\nWhich colour?"),
        ("lead", 2) => {
            let replies = commands("harness member message reply").replace("TEXT", "'Go ahead, in blue'");
            (format!("{replies}\n{}", until("team-run status", "for review")), "Both are answered.")
        }
        ("api", 2) if prompt.contains("> Go ahead") => write("api.txt"),
        ("ui", 2) if prompt.contains("in blue") => write("ui.txt"),
        ("lead", 3) => (commands("harness work accept"), "Both are good."),
        ("api", 3) if prompt.contains("> Files: api.txt") => write("docs.txt"),
        ("lead", 4) => {
            (commands("harness work accept") + " && harness team-run complete --summary 'All three'", "Over.")
        }
        _ => panic!("{member} was not expected to have turn {turn}:\n{prompt}"),
    }
}

fn play(conversation: &Conversation) -> Reply {
    let (command, last_words) =
        script(conversation.member(), conversation.turns.len(), &conversation.turn().prompt);
    if conversation.turn().results.is_empty() {
        Reply::Shell(command)
    } else {
        Reply::Say(last_words.to_owned())
    }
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
        ["work_created", "work_started", "work_submitted", "work_inspected", "work_accepted", "work_landed"]
    );
    assert_eq!(repository.ok("work show W3")["dependencies"][0]["handle"], "W1");
}
