//! Providers that say anything at all: real frames of each protocol, with arbitrary values and bytes in them.

use std::fs;

use fastrand::Rng;
use harness_tests::{Puppet, Space, wait_until};
use serde_json::{Value, json};

const TURNS_OF_EACH: usize = 16;

/// Frames that can come during a turn, and then those that end one.
fn real_frames(kind: &str) -> [Vec<Value>; 2] {
    let questions =
        json!([{"id": "q", "question": "Which?", "options": [{"label": "This"}, {"label": "That"}]}]);
    let models = json!({"model": {"inputTokens": 5, "outputTokens": 5}});
    let codex = |method: &str, mut params: Value| {
        (params["threadId"], params["turnId"]) = (json!("only"), json!("t"));
        json!({"method": method, "params": params})
    };
    let acp =
        |update: Value| json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}});
    match kind {
        "claude" => [
            vec![
                json!({"type": "command_lifecycle", "state": "started", "command_uuid": "TURN"}),
                json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash", "text": "So", "input": {"command": "ls"}}]}}),
                json!({"type": "control_response", "response": {"request_id": "harness-usage", "response": {"session": {"model_usage": models, "total_cost_usd": 0.5}}}}),
                json!({"type": "control_request", "request_id": 1, "request": {"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": {"questions": questions}}}),
                json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 5}}),
            ],
            vec![
                json!({"type": "result", "is_error": true, "api_error_status": 429, "result": "No", "modelUsage": models, "total_cost_usd": 1}),
            ],
        ],
        "codex" => [
            vec![
                codex("turn/started", json!({"turn": {"id": "t"}})),
                codex("item/completed", json!({"item": {"type": "userMessage", "clientId": "TURN"}})),
                codex("item/started", json!({"item": {"type": "commandExecution", "command": "ls"}})),
                codex(
                    "thread/tokenUsage/updated",
                    json!({"tokenUsage": {"total": 5, "last": {"inputTokens": 5, "cachedInputTokens": 1, "outputTokens": 5}}}),
                ),
                codex(
                    "account/rateLimits/updated",
                    json!({"rateLimits": {"primary": {"usedPercent": 100, "resetsAt": 5}}}),
                ),
                json!({"id": 9, "method": "item/tool/requestUserInput", "params": {"questions": questions}}),
            ],
            vec![codex(
                "turn/completed",
                json!({"turn": {"status": "failed", "error": {"message": "No", "codexErrorInfo": "usageLimitExceeded"}}}),
            )],
        ],
        _ => [
            vec![
                acp(json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "So"}})),
                acp(json!({"sessionUpdate": "tool_call", "title": "ls"})),
                acp(
                    json!({"sessionUpdate": "usage_update", "used": 5, "cost": {"amount": 0.5, "currency": "USD"}}),
                ),
                json!({"jsonrpc": "2.0", "id": 9, "method": "session/request_permission", "params": {"toolCall": {"title": "Which?"},
                       "options": [{"kind": "allow_once", "name": "This"}, {"kind": "allow_once", "name": "That"}]}}),
            ],
            vec![
                json!({"jsonrpc": "2.0", "id": "REQUEST", "result": {"stopReason": "end_turn", "usage": {"totalTokens": 9, "outputTokens": 5}}}),
                json!({"jsonrpc": "2.0", "id": "REQUEST", "error": {"code": 429, "message": "No"}}),
            ],
        ],
    }
}

/// Mostly it keeps a value's type, so that the frame gets past the first check.
fn garble(value: &mut Value, rng: &mut Rng) {
    let numbers = [json!(i64::MAX), json!(u64::MAX), json!(i64::MIN), json!(-1), json!(1e300), json!(-1e300)];
    let noise: String = (0..rng.usize(..9)).map(|_| rng.char(..)).collect();
    let texts = ["a\0b".into(), String::new(), "\x1b[2J'\"\n".into(), "é".repeat(200_000), noise];
    match value {
        _ if rng.u8(..40) == 0 => {
            *value = rng.choice([json!(null), json!(7), json!("7"), json!([[]]), json!({})]).unwrap()
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| garble(field, rng)),
        Value::Array(items) if rng.u8(..10) == 0 => {
            *items = items.iter().cycle().take(300).cloned().collect()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| garble(item, rng)),
        Value::Number(_) if rng.bool() => *value = rng.choice(numbers).unwrap(),
        // The words of the protocols are longer than those that stand for free text.
        Value::String(text) if rng.u8(..if text.len() > 6 || text == "only" { 20 } else { 3 }) == 0 => {
            *text = rng.choice(texts).unwrap()
        }
        _ => {}
    }
}

fn script(kind: &str, rng: &mut Rng) -> Vec<u8> {
    let [during, endings] = real_frames(kind);
    let mut bytes = Vec::new();
    for mut frame in during.iter().cycle().take(3 * during.len()).chain(rng.choice(&endings)).cloned() {
        garble(&mut frame, rng);
        if rng.u8(..20) == 0 {
            bytes.extend((0..rng.usize(..20)).map(|_| rng.u8(..)));
        }
        bytes.extend(format!("{frame}\n").into_bytes());
    }
    bytes
}

#[test]
fn whatever_a_provider_says_its_turn_ends_and_every_report_is_taken() {
    let mut rng = Rng::with_seed(std::env::var("HARNESS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let space = Space::up_with(&[("HARNESS_RETRIES", "0")]);
    space.write("garbled.sh", include_str!("garbled.sh"));
    let (sane, mut members, folder) = (Puppet::on(&space, "sane"), Vec::new(), space.directory.display());
    for kind in ["claude", "codex", "acp"] {
        fs::create_dir(space.directory.join(kind)).unwrap();
        space.ok(&format!(
            "provider add {kind} --kind {kind} --writable {kind} -- sh {folder}/garbled.sh {folder}/{kind}"
        ));
        for number in 0..TURNS_OF_EACH {
            space.write(&format!("{kind}/{number}.frames"), script(kind, &mut rng));
            members.push((format!("{kind}{number}"), kind));
        }
    }
    let specs: String =
        members.iter().map(|(name, kind)| format!(" --member {name}:developer:{kind}")).collect();
    space.open_run(&format!("--member {}{specs}", sane.spec()));
    let recipients: String = members.iter().map(|(name, _)| format!(" --to {name}")).collect();
    space.ok(&format!("member message send --body Speak{recipients}"));

    let has_had_a_turn = |events: &[Value], name: &str| events.iter().any(|event| event["actor"] == name);
    wait_until("every turn to end", || {
        let ended = space.events("turn_ended");
        members.iter().all(|(name, _)| has_had_a_turn(&ended, name))
    });
    assert_eq!(space.sh("ls claude codex acp | grep -c played"), members.len().to_string());
    space.ok("team-run status");
    space.ok("work create --title One --owner sane");
    sane.next_turn().finish();
    for log in ["server/server.log", "node/daemon.log"] {
        let log = fs::read_to_string(space.home().join(log)).unwrap();
        assert!(!["ERROR", "panicked", "report"].iter().any(|word| log.contains(word)), "{log}");
    }
}
