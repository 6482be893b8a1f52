//! Questions and authorizations, and the waits that are linked to them.

use harness_tests::{Mcp, Puppet, Space, each, text};
use serde_json::json;

use crate::agents::team_of_one;

const AUTHORIZE: &str =
    "request authorize --change 'Drop the old table' --blast-radius Staging --option Now --option Never";

#[test]
fn no_agent_decides_an_authorization_and_the_persons_decision_wakes_its_asker_once() {
    let space = Space::up();
    let (lead, dev) = (Puppet::on(&space, "lead"), Puppet::on(&space, "dev"));
    space.open_run(&format!("--host {} --member {}", lead.spec(), dev.spec()));
    let (hosting, external, bystander) = (lead.next_turn(), space.external("guest"), space.teammate("mate"));
    space.ok("work create --title Migrate --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    assert!(turn.read(AUTHORIZE).contains("admin was not notified"));
    let id = space.ok("team-run status")["requests"][0]["id"].clone();

    let decisions = [
        format!("request accept {id}"),
        format!("request decline {id} --reason No"),
        format!("request respond {id} --response act --body Yes"),
    ];
    let in_a_session = space.with("CLAUDE_CODE_SESSION_ID", "one");
    for decision in &decisions {
        for shell in [&*turn, &*hosting, &in_a_session, &*bystander] {
            shell.refused(decision, "NOT_AUTHORIZED");
        }
    }
    for action in ["accept", "decline", "respond"] {
        let arguments = json!({"action": action, "request_id": id, "response": "act", "text": "Yes"});
        Mcp::start(&space).refused("teamwork_request", arguments, "NOT_AUTHORIZED");
    }
    hosting.end();
    space.ok("team set-host guest");
    decisions.iter().for_each(|decision| drop(external.refused(decision, "NOT_AUTHORIZED")));
    turn.end();
    assert_eq!(space.ok(&format!("request show {id}"))["version"], 1);
    assert!(space.read("inbox").contains("> Blast radius: Staging"));

    space.ok(&format!("request accept {id} --reason 'After the backup'"));
    space.refused(&format!("request respond {id} --response defer --body Wait"), "INVALID_TRANSITION");
    let woken = dev.next_turn();
    assert!(
        woken.prompt.contains("is approved") && woken.prompt.contains("> After the backup"),
        "{}",
        woken.prompt
    );
    woken.finish();
    space.ok(&format!("request start {id}"));
    space.ok(&format!("request complete {id} --no-evidence-because 'dev has it'"));
    space.ok("work create --title Next --owner dev");
    assert!(dev.next_turn().prompt.contains("# Your Work: W2"));
    assert_eq!(dev.turns(), 3);
}

#[test]
fn a_linked_wait_outlasts_other_turns_and_changes_of_status_and_ends_at_the_response() {
    let (space, dev) = team_of_one();
    let expert = space.person("expert");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    let mut tools = Mcp::start(&turn);
    assert_eq!(
        tools.ok("teamwork_progress", json!({"note": "Begun", "status": "in_progress"}))["status"],
        "in_progress"
    );
    let asked = tools.ok("teamwork_ask", json!({"to_person": "expert", "text": "Which port?", "urgency": "high", "desired_response": "context"}));
    let id = asked["id"].clone();
    assert!(text(&asked["notice"]).contains("not notified"));
    tools.ok("teamwork_wait", json!({"reason": "The port", "request_id": id}));
    turn.end();

    space.ok("team-run send --to dev --body 'How is it going?'");
    let other = dev.next_turn();
    assert!(other.prompt.contains("How is it going?"));
    other.end();
    space.wait_for_events("turn_ended", 2);
    assert_eq!(each(&expert.ok("inbox")["messages"], "body"), ["Which port?"]);
    for verb in ["accept", "start", "block", "start"] {
        expert.ok(&format!("request {verb} {id}"));
        assert_eq!(space.member("dev")["state"], "waiting");
    }
    assert!(space.read("work why W1").contains("The port"));
    assert_eq!(each(&expert.ok("inbox")["requests"], "id"), [text(&id)]);

    assert_eq!(
        expert.ok(&format!("request respond {id} --response context --body 7420"))["status"],
        "in_progress"
    );
    let woken = dev.next_turn();
    assert!(woken.prompt.contains("> 7420") && dev.turns() == 3);
    woken.refused(&format!("member wait --request-id {id} --reason Again"), "INVALID_TRANSITION");
    woken.end();
    let mut continued = Mcp::start(&dev.next_turn());
    assert_eq!(
        continued.ok("teamwork_progress", json!({"note": "RESULT: done", "status": "completed"}))["status"],
        "review"
    );
}

#[test]
fn a_request_needs_its_grounds_and_ends_with_a_response_even_when_its_addressee_is_gone() {
    let space = Space::up();
    let (expert, stranger) = (space.person("expert"), space.person("stranger"));
    let ask = || space.ok("request ask --to-person Expert --body 'Which port?'")["id"].clone();
    let (declined, completed, orphaned) = (ask(), ask(), ask());
    stranger.refused(&format!("request show {declined}"), "NOT_AUTHORIZED");
    space.refused(&format!("request accept {declined}"), "NOT_AUTHORIZED");
    expert.refused(&format!("request decline {declined}"), "INVALID_ARGUMENT");
    expert.refused(&format!("request start {declined}"), "INVALID_TRANSITION");
    assert_eq!(
        expert.ok(&format!("request decline {declined} --reason 'Not mine'"))["response"]["text"],
        "Not mine"
    );

    let accept = format!("request accept {completed} --idempotency-key once");
    assert_eq!(expert.ok(&accept), expert.ok(&accept));
    expert.refused(&format!("request start {completed} --expected-version 1"), "VERSION_CONFLICT");
    expert.ok(&format!("request start {completed}"));
    expert.refused(&format!("request complete {completed}"), "EVIDENCE_MISSING");
    assert_eq!(
        expert.ok(&format!("request complete {completed} --evidence 7420"))["response"]["kind"],
        "act"
    );

    space.ok("person revoke expert");
    assert_eq!(space.ok(&format!("request show {orphaned}"))["status"], "cancelled");
    let answers = Mcp::start(&space).ok("read_messages", json!({}))["messages"].clone();
    assert_eq!(each(&answers, "kind").iter().filter(|kind| *kind == "answer").count(), 3);
    assert_eq!(space.ok("request list")["requests"], json!([]));
}
