//! `harness mcp`: who sees which tools, and who a session is.

use harness_tests::{Machine, Mcp, Puppet, Space, each, text, wait_until};
use serde_json::{Value, json};

const MEMBERS: [&str; 14] = [
    "work_list",
    "work_check",
    "work_show",
    "work_create",
    "work_update",
    "read_messages",
    "send_message",
    "reply_message",
    "request_decision",
    "team_message_acknowledge",
    "teamwork_ask",
    "teamwork_request",
    "teamwork_progress",
    "teamwork_wait",
];
const MANAGED: [&str; 6] =
    ["work_show", "work_check", "work_create", "work_update", "send_message", "teamwork_request"];
const MANAGED_HOSTS: [&str; 4] = ["work_list", "read_messages", "team_run_status", "team_run_control"];
const INSIDERS: [&str; 4] =
    ["teamwork_who", "teamwork_send", "teamwork_record_insight", "teamwork_search_insights"];
const HOSTS: [&str; 7] = [
    "team_run_create",
    "team_run_status",
    "team_run_events",
    "team_run_board_summary",
    "team_run_control",
    "create_join_ticket",
    "kill_agent",
];

#[track_caller]
fn assert_lists(mut session: Mcp, groups: &[&[&str]], most_bytes: usize) {
    let tools = session.tools();
    let (mut listed, mut expected) = (each(&tools, "name"), groups.concat());
    listed.sort_by_key(Value::to_string);
    expected.sort();
    assert_eq!(listed, expected);
    assert!(tools.to_string().len() <= most_bytes, "{} bytes", tools.to_string().len());
}

#[test]
fn each_role_sees_its_own_tools_and_a_managed_one_is_who_its_envelope_says() {
    let space = Space::up();
    let (lead, dev) = (Puppet::on(&space, "lead"), Puppet::on(&space, "dev"));
    space.project("app");
    space.open_run(&format!(
        "--project app --host {} --member {} --permission full_access",
        lead.spec(),
        dev.spec()
    ));
    let hosting = lead.next_turn();
    let mut host = Mcp::start(&hosting);
    let one =
        json!({"title": "One", "owner": "dev", "checks": ["test -f a.txt"], "context": "x".repeat(120_000)});
    assert!(host.read("work_create", one).unwrap().contains("handle: W1\n"));
    let working = dev.next_turn();

    let joining = ["join_team", "leave_team"];
    assert_lists(Mcp::start(&Machine::default()), &[&MEMBERS, &joining], 12_000);
    assert_lists(Mcp::start(&working), &[&MANAGED], 3000);
    assert_lists(Mcp::start(&hosting), &[&MANAGED, &MANAGED_HOSTS], 6000);
    assert_lists(
        Mcp::start(&space),
        &[&MEMBERS, &INSIDERS, &HOSTS, &joining, &["install_lead_wake"]],
        24_000,
    );

    // What is not listed still works.
    let mut member = Mcp::start(&working);
    let ticket = space.ok("ticket create --name tester");
    let refusals = [
        (
            "join_team",
            json!({"session_id": ticket["session_id"], "token": ticket["token"]}),
            "NOT_AUTHORIZED",
        ),
        ("kill_agent", json!({"name": "tester"}), "NOT_AUTHORIZED"),
        ("work_update", json!({"action": "start", "expected_version": 7}), "VERSION_CONFLICT"),
    ];
    for (tool, arguments, code) in refusals {
        assert!(member.read(tool, arguments).unwrap_err().contains(code), "{tool}");
    }
    assert!(member.read("work_show", json!({})).unwrap().len() < 8000);
    assert!(member.read("work_check", json!({})).unwrap().contains("status: failed"));
    member.read("work_update", json!({"action": "start"})).unwrap();
    let commit = working.commit("a.txt");
    member
        .read("request_decision", json!({"text": "Which?", "options": ["A", "B"], "recommend": "A"}))
        .unwrap();
    let asked = host.read("read_messages", json!({})).unwrap();
    let handle = asked.split("handle: ").nth(1).unwrap().lines().next().unwrap();
    host.read("team_message_acknowledge", json!({"message_id": handle})).unwrap();
    host.read("send_message", json!({"reply_to": handle, "text": "A"})).unwrap();
    assert!(member.read("read_messages", json!({})).unwrap().contains("body: A\n"));
    member
        .read("work_update", json!({"action": "submit", "expected_version": 2, "result_summary": "Done"}))
        .unwrap();

    space.ok("work show W1 --wait");
    assert!(host.read("work_show", json!({"work_id": "W1"})).unwrap().contains(&commit));
    assert!(host.read("work_show", json!({"work_id": "W1", "part": "diff"})).unwrap().contains("+done"));
    let accepted =
        host.read("work_update", json!({"action": "accept", "work_id": "W1", "expected_version": 3}));
    assert!(accepted.unwrap().contains("status: done"));
    assert!(host.read("work_list", json!({"status": "done"})).unwrap().contains("handle: W1"));

    let mut owner = Mcp::start(&space);
    assert_eq!(host.ok("kill_agent", json!({"name": "dev"}))["outcome"], "closed");
    assert_eq!(owner.ok("kill_agent", json!({"name": "Tester"}))["outcome"], "removed");
    owner.refused("kill_agent", json!({"name": "admin"}), "NOT_FOUND");
    assert_eq!(each(&owner.ok("team_run_status", json!({}))["members"], "state")[2..], ["closed"]);
    owner.refused("team_run_control", json!({"action": "budget", "budget_turns": 0}), "INVALID_ARGUMENT");
    host.read("team_run_control", json!({"action": "complete", "text": "One is in."})).unwrap();
    assert_eq!(owner.ok("team_run_status", json!({}))["summary"], "One is in.");
    assert!(
        each(&owner.ok("team_run_events", json!({}))["events"], "kind").contains(&json!("run_completed"))
    );
}

#[test]
fn sessions_in_one_folder_keep_their_own_identities_and_a_restart_gets_the_same_one_back() {
    let space = Space::up();
    let folder = space.repository("app");
    let [mut lead, mut one, mut two] = [(); 3].map(|()| Mcp::start(&folder));
    lead.ok("team_run_create", json!({"objective": "Try it"}));
    let tickets = ["one", "two"].map(|name| lead.ok("create_join_ticket", json!({"name": name})));
    one.refused("join_team", json!({"session_id": "other", "token": tickets[0]["token"]}), "NOT_AUTHORIZED");
    let joined = one.join(&tickets[0]);
    two.join(&tickets[1]);

    for name in ["one", "two"] {
        let sent = json!({"to": name, "text": format!("For {name}"), "idempotency_key": name});
        assert_eq!(lead.ok("send_message", sent.clone())["id"], lead.ok("send_message", sent)["id"]);
    }
    assert_eq!(
        two.ok("send_message", json!({"to": "host", "text": "From two", "kind": null}))["from"],
        "two"
    );
    assert_eq!([two.mail(), lead.mail()], [["For two"], ["From two"]]);
    two.refused("create_join_ticket", json!({"name": "three"}), "NOT_AUTHORIZED");

    drop(one);
    let mut restarted = Mcp::start(&folder);
    assert_eq!(restarted.join(&tickets[0])["member_token"], joined["member_token"]);
    assert_eq!(restarted.mail(), ["For one"]);
    let by_token = json!({"to": "host", "text": "Again", "member_token": joined["member_token"]});
    assert_eq!(Mcp::start(&folder).ok("send_message", by_token)["from"], "one");
    assert_eq!(each(&folder.ok("team show")["members"], "name"), ["admin", "one", "two"]);

    two.ok("leave_team", json!({}));
    two.refused("read_messages", json!({}), "NOT_AUTHORIZED");
    two.refused("read_messages", json!({"member_token": "../login"}), "NOT_AUTHORIZED");
    let mistaken = lead.refused("send_message", json!({"to": ["one"], "text": "Hello"}), "INVALID_ARGUMENT");
    assert!(text(&mistaken["message"]).contains("to: invalid type"));
    lead.refused("send_message", json!({"to": "one", "body": "Hello"}), "INVALID_ARGUMENT");
}

#[test]
fn a_wait_that_its_client_has_cancelled_takes_no_mail() {
    let (space, far) = (Space::with_run(), Machine::default());
    let (ticket, mut session) = (space.ok("ticket create --name tester"), Mcp::start(&far));
    let token = session.join(&ticket)["member_token"].clone();
    let watch = far.home().join(format!("members/{}/watch-{}", text(&token), text(&ticket["session_id"])));
    let is_waiting = || std::fs::File::open(&watch).is_ok_and(|file| file.try_lock().is_err());

    let id = session.send("tools/call", json!({"name": "read_messages", "arguments": {"wait_seconds": 600}}));
    wait_until("it to wait", is_waiting);
    session.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("it to give up", || !is_waiting());
    space.ok("member message send --to tester --body Hello");
    assert_eq!(session.mail(), ["Hello"]);
}
