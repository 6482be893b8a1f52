//! Insights, their evidence and their corrections.

use std::thread;

use harness_proto::{Code, call, v1};
use harness_tests::{Machine, Mcp, Space, block_on, each, text};
use serde_json::json;
use tonic::Request;

use crate::agents::team_of_one;

const RECORD: &str = "insight record --basis observation --confidence high --limitations 'Only on Linux'";

#[test]
fn an_insight_needs_evidence_that_holds_up() {
    // This machine has nowhere to send anything.
    let alone = Machine::default();
    alone.refused(&format!("{RECORD} --claim C"), "EVIDENCE_MISSING");
    for evidence in
        ["artifact:build/log.txt", "artifact:ftp://example.com/log", "external:", "record:work:W1"]
    {
        alone.refused(&format!("{RECORD} --claim C --evidence {evidence}"), "INVALID_ARGUMENT");
    }
    let bare =
        json!({"claim": "C", "basis": "inference", "confidence": "low", "limitations": "L", "evidence": []});
    Mcp::start(&alone).refused("teamwork_record_insight", bare, "EVIDENCE_MISSING");

    let space = Space::with_run();
    let request = v1::RecordInsightRequest {
        claim: "C".into(),
        limitations: "L".into(),
        basis: 1,
        confidence: 1,
        ..Default::default()
    };
    assert_eq!(
        block_on(call(&space.channel("login"), Request::new(request))).unwrap_err().code,
        Code::EvidenceMissing
    );
    let work = space.ok("work create --title One")["id"].clone();
    for record in ["work:W2@1", "work:W1@2", &format!("message:{}@1", text(&work))] {
        space.refused(&format!("{RECORD} --claim C --evidence record:{record}"), "NOT_FOUND");
    }
    let recorded = space.ok(&format!(
        "{RECORD} --claim 'Migrations lock tables; 迁移会锁表' --evidence record:work:W1@1 --evidence artifact:https://example.com/log"
    ));
    assert_eq!(recorded["evidence"][0]["locator"], format!("work:{}@1", text(&work)));
    for (words, count) in [
        ("migration", 1),
        ("'locking TABLE'", 1),
        ("锁表", 1),
        ("linux", 1),
        ("log", 1),
        ("'lock -tables'", 0),
        ("\"'); --\"", 0),
    ] {
        assert_eq!(
            each(&space.ok(&format!("insight search {words}"))["insights"], "id").len(),
            count,
            "{words}"
        );
    }
}

#[test]
fn of_two_competing_corrections_one_is_accepted_and_every_text_stays_readable() {
    let (space, dev) = team_of_one();
    let mate = space.teammate("mate");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    let mut tools = Mcp::start(&turn);
    let mut lesson = json!({
        "claim": "The cache is safe", "basis": "inference", "confidence": "low", "limitations": "One run",
        "evidence": [{"kind": "record", "record_type": "work", "record_id": "W1", "version": 1}, {"kind": "external", "locator": "ci/42"}],
    });
    let original = tools.ok("teamwork_record_insight", lesson.clone())["id"].clone();
    lesson["claim"] = json!("The cache is stale");
    lesson["supersedes"] = json!({"record_type": "idea", "record_id": original, "version": 1});
    tools.refused("teamwork_record_insight", lesson.clone(), "INVALID_ARGUMENT");
    lesson["correction_reason"] = json!("It failed");
    let correct = format!(
        "{RECORD} --claim 'The cache is racy' --evidence external:ci/43 --correction-reason Races --supersedes {}@1",
        text(&original)
    );
    let rivals = [tools.ok("teamwork_record_insight", lesson), mate.ok(&correct)];
    assert_eq!(rivals.each_ref().map(|it| &it["status"]), ["proposed"; 2]);
    assert_eq!(
        each(&tools.ok("teamwork_search_insights", json!({"text": "cache"}))["insights"], "id"),
        [text(&original)]
    );

    assert_eq!(each(&space.ok("inbox")["messages"], "body"), ["The cache is stale", "The cache is racy"]);
    let accept = rivals.each_ref().map(|it| format!("insight accept {}", it["id"]));
    for shell in [&*turn, &*mate, &space.with("CLAUDE_CODE_SESSION_ID", "one")] {
        shell.refused(&accept[0], "NOT_AUTHORIZED");
    }
    space.ok("team add-owner mate");
    let outcomes = thread::scope(|threads| {
        [(&**space, &accept[0]), (&*mate, &accept[1])]
            .map(|(shell, line)| threads.spawn(move || shell.run(&format!("--json {line}")).json()))
            .map(|thread| thread.join().unwrap())
    });
    let won = outcomes.iter().position(|it| it["status"] == "current").unwrap();
    assert_eq!(outcomes[1 - won]["error"]["code"], "VERSION_CONFLICT");
    space.ok(&format!("insight reject {}", rivals[1 - won]["id"]));
    mate.refused(&correct, "VERSION_CONFLICT");

    let old = space.ok(&format!("insight show {original}"));
    assert_eq!([&old["status"], &old["claim"]], ["superseded", "The cache is safe"]);
    assert_eq!(old["superseded_by"], rivals[won]["id"]);
    assert_eq!(each(&space.ok("insight search cache")["insights"], "claim"), [rivals[won]["claim"].clone()]);
    assert_eq!(
        each(&space.ok("insight search cache --status rejected")["insights"], "claim"),
        [rivals[1 - won]["claim"].clone()]
    );
}
