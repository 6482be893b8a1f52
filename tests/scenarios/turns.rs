//! The turn rules on real processes: what wakes a member, and what bounds it.

use std::{thread::sleep, time::Duration};

use harness_tests::{Puppet, Space, each, text};
use serde_json::json;

use crate::{agents::team_of_one, faults::far_team};

/// Reminders and stall alerts come after a second.
pub fn impatient() -> Space {
    Space::up_with(&[
        ("HARNESS_REMINDER_SECONDS", "1"),
        ("HARNESS_STALL_SECONDS", "1"),
        ("HARNESS_HEARTBEAT_MS", "300"),
    ])
}

#[test]
fn one_assignment_gives_one_turn_whatever_the_agent_says_and_an_idle_team_gets_none() {
    let space = impatient();
    let (dev, qa) = (Puppet::on(&space, "dev"), Puppet::on(&space, "qa"));
    space.open_run(&format!("--member {} --member {}", dev.spec(), qa.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.ok("member work report --body 'A comment'");
    turn.ok("member message send --to dev --body 'A note to self'");
    turn.ok("member message send --to all --kind progress --body 'Nearly there'");
    turn.finish();
    space.wait_for_alert("stall for admin");

    // Past every timer that there is: heartbeats, reminders, both stages of a stall, and the sweep.
    sleep(Duration::from_secs(7));
    assert_eq!((dev.turns(), qa.turns()), (1, 0));
    assert_eq!(space.database().column("SELECT due_at IS NULL FROM team"), ["t"]);
}

#[test]
fn two_members_that_always_reply_trip_the_breaker_until_work_changes() {
    let space = Space::up();
    let specs = [("ping", "pong"), ("pong", "ping")].map(|(name, other)| {
        Puppet::scripted(
            &space,
            name,
            &format!("harness member message send --to {other} --response-required --body 'Thank you!'"),
        )
    });
    space.open_run(&format!("--member {} --member {}", specs[0], specs[1]));
    space.ok("team-run send --to ping --body Begin");
    space.wait_for_alert("mail_loop for admin");
    assert_eq!(space.wait_for_events("turn_ended", 21).len(), 21);

    space.ok("work create --title Change --owner admin");
    space.wait_for_events("alert_raised", 2);
    assert_eq!(space.wait_for_events("turn_ended", 41).len(), 41);
    assert_eq!(space.alerts(), ["mail_loop for admin"]);
}

#[test]
fn a_run_whose_work_only_churns_pauses() {
    let space = Space::up_with(&[("HARNESS_FRUITLESS_TURNS", "12")]);
    let churn = "version() { harness work show --json | sed -n 's/^  \"version\": \\(.*\\),/\\1/p'; }
        for verb in start 'block --reason Hm' resume; do harness member work $verb --expected-version $(version); done";
    space.open_run(&format!("--member {}", Puppet::scripted(&space, "dev", churn)));
    space.ok("work create --title One --owner dev");
    let run = space.until("team-run status", |run| run["status"] == "paused");
    assert_eq!((&run["pause_reason"], &run["usage"]["turns"]), (&json!("no_progress"), &json!(12)));
    assert_eq!(space.alerts(), ["paused for admin"]);
}

#[test]
fn shared_work_is_offered_to_one_member_at_a_time_and_once_to_each() {
    let space = Space::up();
    let (first, second) = (Puppet::on(&space, "first"), Puppet::on(&space, "second"));
    space.project("app");
    space.open_run(&format!("--project app --member {} --member {}", first.spec(), second.spec()));
    let work = space.ok("work create --title Shared");

    let offer = first.next_turn();
    assert!(offer.prompt.contains("# SHARED WORK AVAILABLE: W1"));
    space.wait_for_events("turn_started", 1);
    assert_eq!((second.turns(), &space.ok("work show W1")["owner"]), (0, &json!(null)));
    offer.end();

    let offer = second.next_turn();
    offer.sh("harness member work claim --work-id $HARNESS_WORK_ID --expected-version $HARNESS_WORK_VERSION");
    assert_eq!(offer.sh("git branch --show-current"), text(&work["branch"]));
    offer.act("release");
    offer.end();
    space.wait_for_events("turn_ended", 2);

    space.ok("work create --title Later");
    assert!(first.next_turn().prompt.contains("AVAILABLE: W2"));
    assert_eq!((first.turns(), second.turns()), (2, 1));
    assert_eq!(space.ok("work show W1")["usage"]["turns"], 1);
}

#[test]
fn after_a_continuation_without_progress_the_host_is_alerted_instead() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().end();
    let turn = dev.next_turn();
    turn.was_told(&["no RESULT line"]).commit("progress");
    turn.end();
    dev.next_turn().end();

    space.wait_for_alert("no_progress for admin");
    assert!(space.read("work why W1").contains("dev has used up its continuations"));
    assert_eq!(dev.turns(), 3);
    space.ok("team-run resume");
    dev.next_turn().finish();
    space.wait_for_alert("review for admin");
    assert_eq!(space.alerts(), ["review for admin"]);
}

#[test]
fn a_plan_or_a_wait_suspends_continuations_until_something_comes() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    let plan = turn.ok("member message send --to host --response-required --body 'My plan'");
    turn.end();
    space.wait_for_events("turn_ended", 1);
    let (member, why) = (space.member("dev"), space.ok("work why W1"));
    assert_eq!(
        (&member["state"], &member["action"]),
        (&json!("waiting"), &json!("waiting for admin's answer"))
    );
    assert_eq!(why["reasons"][0]["who"], json!(["admin"]));

    space.ok(&format!("member message reply --message-id {} --body 'Go ahead'", plan["id"]));
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("> Go ahead") && turn.prompt.contains("# Your Work: W1"));
    turn.ok("member wait --reason 'The nightly build'");
    turn.end();
    space.wait_for_events("turn_ended", 2);
    assert_eq!(space.member("dev")["action"], "waiting: The nightly build");

    space.ok("team-run send --to dev --body 'It is built'");
    dev.next_turn().end();
    dev.next_turn();
    let causes = each(&space.wait_for_events("turn_started", 4).into(), "detail");
    assert_eq!(causes, ["delivery, W1", "news, W1", "news, W1", "continuation, W1"]);
}

#[test]
fn unacknowledged_mail_is_repeated_once_and_then_alerts_the_host() {
    let space = impatient();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    let sent = space.ok("team-run send --to dev --kind handoff --body 'Over to you'");
    dev.next_turn().end();
    let reminder = dev.next_turn();
    assert!(reminder.prompt.contains("Reminder of message") && reminder.prompt.contains("> Over to you"));
    reminder.end();
    space.wait_for_alert("unacknowledged for admin");
    assert_eq!(dev.turns(), 2);

    space.ok("team-run send --to dev --body 'Please acknowledge'");
    dev.next_turn().ok(&format!("member message ack {}", sent["id"]));
    assert!(space.alerts().is_empty());
}

#[test]
fn a_stall_is_reported_though_the_node_is_offline_and_says_what_each_work_awaits() {
    let space = impatient();
    let _far = far_team(&space);
    space.until("node show far", |node| node["online"] == false);
    space.write(
        "plan.toml",
        "[[work]]\nkey = 'a'\ntitle = 'A'\nowner = 'dev'\n[[work]]\ntitle = 'B'\ndepends_on = 'a'",
    );
    space.ok("work import plan.toml");
    let alert = &space.ok("member inbox --wait")["alerts"][0];
    assert_eq!(
        alert["detail"],
        "Node far is offline.\nW1: dev has yet to start it.\nW2: It depends on W1 (open)."
    );
}

#[test]
fn the_brief_alone_restores_role_roster_work_and_unread_mail() {
    let (space, dev) = team_of_one();
    let _qa = space.teammate("qa");
    space.ok("work create --title 'Parse dates' --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    let sent = space.ok("team-run send --to dev --kind question --body 'Which format?'");
    let brief = turn.read("member brief");
    let facts = [
        "You are dev, with the role developer",
        "admin (host, a person), qa (member, a person)",
        "> Ship it",
        "W1 is in_progress, at version 2",
        "> Parse dates",
        "> Which format?",
        text(&sent["handle"]),
    ];
    for fact in facts {
        assert!(brief.contains(fact), "{fact} is not in\n{brief}");
    }
    assert_eq!(space.state_of(&sent), "queued");
}

#[test]
fn the_summary_and_the_briefing_of_a_team_of_256_are_within_their_limits() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    let members: String =
        (0..254).map(|number| format!(" --member {number:m>64}:{}:lead", "r".repeat(64))).collect();
    space.open_run(&format!("--host {}{members}", lead.spec()));
    let summary = space.read("team-run board-summary");
    assert!(summary.chars().count() <= 500 && summary.contains("more"), "{summary}");
    let prompt = lead.next_turn().prompt;
    assert!(prompt.find("## The run's objective").unwrap() <= 6000);
}
