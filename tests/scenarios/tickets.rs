//! External members: joining with a ticket, reading their own inbox, and going.

use std::thread;

use harness_tests::{Machine, Puppet, Space, each, text};
use serde_json::{Value, json};

#[test]
fn a_ticket_leads_to_one_member_until_it_expires_is_revoked_or_its_member_leaves() {
    let (space, far) = (Space::with_run(), Machine::default());
    let ticket = space.ok("ticket create --name tester --note 'Try the login page'");
    let join = format!("join {}", ticket["token"]);
    assert!(text(&ticket["join_prompt"]).contains(text(&ticket["token"])));
    assert_eq!(space.member("tester")["state"], "invited");
    space.refused("ticket create --name TESTER", "ALREADY_EXISTS");
    space.refused("ticket create --name tést", "INVALID_ARGUMENT");
    space.refused("ticket create --name later --ttl 400d", "LIMIT_EXCEEDED");
    far.refused(&format!("login {}", ticket["token"]), "INVALID_ARGUMENT");

    let (first, other) = (far.ok(&join), Machine::default());
    assert_eq!((&first["note"], &first["session_id"]), (&ticket["note"], &ticket["session_id"]));
    assert_eq!(other.ok(&join)["member_token"], first["member_token"]);
    assert_eq!(other.ok("whoami")["id"], far.ok("whoami")["id"]);
    assert_eq!(
        (space.events("member_joined").len(), &space.member("tester")["kind"]),
        (1, &json!("external"))
    );
    assert!(!format!("{:?}", space.database().contents()).contains("harness1-"));

    far.ok("leave");
    assert!(text(&far.refused(&join, "NOT_AUTHORIZED")["message"]).contains("has left"));
    other.refused("member inbox", "NOT_AUTHORIZED");
    space.ok("ticket create --name tester");
    far.refused(&join, "NOT_AUTHORIZED");

    let brief = format!("join {}", space.ok("ticket create --name brief")["token"]);
    far.ok(&brief);
    space.database().column("UPDATE ticket SET expires_at = now()");
    assert!(text(&other.refused(&brief, "NOT_AUTHORIZED")["message"]).contains("has expired"));
    assert_eq!(far.ok("whoami")["name"], "brief");

    let renewed = format!("join {}", space.ok("ticket create --name brief --renew")["token"]);
    let old = space.ok("ticket list")["tickets"][1]["id"].clone();
    assert_eq!(space.ok(&format!("ticket revoke {old}"))["removed"], false);
    far.refused("whoami", "NOT_AUTHORIZED");
    let token = other.ok(&renewed)["member_token"].clone();
    assert_eq!(space.ok("ticket revoke brief")["removed"], true);
    other.refused(&renewed, "NOT_AUTHORIZED");
    other.refused(&format!("whoami --member-token {token}"), "NOT_AUTHORIZED");
}

#[test]
fn mail_waits_in_the_inbox_and_paging_while_more_arrives_neither_skips_nor_repeats() {
    let space = Space::with_run();
    let tester = space.external("tester");
    let send = |n: usize| space.ok(&format!("member message send --to tester --kind question --body {n}"));
    let first = send(0);
    assert_eq!((&first["delivery"], &first["deliveries"][0]["proof"]), (&json!("inbox"), &Value::Null));
    tester.ok("member brief");
    (1..45).for_each(|n| drop(send(n)));
    assert_eq!(space.state_of(&first), "queued");

    let (mut read, mut had_more) = (Vec::new(), false);
    thread::scope(|scope| {
        scope.spawn(|| (45..60).for_each(|n| drop(send(n))));
        while read.len() < 60 {
            let page = tester.ok("member inbox --new --wait --timeout 60");
            assert_ne!(page["unread"], 0);
            had_more |= page["has_more"] == true;
            read.extend(each(&page["messages"], "body"));
        }
    });
    assert!(had_more);
    assert_eq!(read, (0..60).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(space.state_of(&first), "delivered");
    assert_eq!(tester.ok("member inbox --new")["messages"], json!([]));
    assert_eq!(tester.ok("member inbox")["messages"][0]["id"], first["id"]);
}

#[test]
fn leaving_returns_work_to_the_board_and_leaves_no_submission_or_verdict_in_the_air() {
    let space = Space::with_run();
    let tester = space.external("tester");
    for n in 1..=3 {
        space.ok(&format!("work create --title Job{n} --owner tester"));
        tester.ok(&format!("work start W{n} --expected-version 1"));
        if n < 3 {
            tester.ok(&format!("work submit W{n} --expected-version 2 --result-summary Done"));
        }
    }
    space.ok("work create --title Mine --owner admin --gate review:tester");
    space.ok("work start W4");
    space.ok("work submit W4 --result-summary Done");

    assert_eq!(tester.ok("leave")["released"], json!(["W3"]));
    assert_eq!(space.ok("work accept W1 --feedback Thanks")["status"], "done");
    space.ok("work request-changes W2 --reason More");
    let works = space.ok("work list")["works"].clone();
    assert_eq!(each(&works, "status"), ["done", "open", "open", "review"]);
    assert_eq!(each(&works, "owner"), [json!("tester"), Value::Null, Value::Null, json!("admin")]);
    assert_eq!(space.alerts(), ["gate_trouble for admin"]);
    space.refused("member message send --to tester --body Hello", "NOT_FOUND");
}

#[test]
fn an_external_host_governs_within_an_agents_limits() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run("--project app");
    let lead = space.external("lead");
    space.ok("team set-host lead");

    assert!(lead.read("member brief").contains("How to host"));
    lead.ok(&format!("team add-member {}", dev.spec()));
    lead.ok("work create --title One --owner dev");
    assert_eq!(lead.ok("member inbox --new")["alerts"][0]["kind"], "objective");
    dev.next_turn().submit("echo one > a.txt");
    assert_eq!(lead.ok("member inbox --new --wait")["alerts"][0]["kind"], "review");
    assert_eq!(lead.ok("work accept W1 --expected-version 3")["status"], "done");

    lead.ok("ticket create --name helper");
    for barred in [
        "ticket create --name runner --ci",
        "ticket create --name helper --renew",
        "work create --title Two --check true",
    ] {
        lead.refused(barred, "NOT_AUTHORIZED");
    }
    lead.refused("leave", "INVALID_TRANSITION");
    assert_eq!(space.ok("ticket revoke lead")["removed"], false);
    lead.refused("whoami", "NOT_AUTHORIZED");
}
