//! The Host's controls over a member, and an operator's over a session.

use harness_tests::{Puppet, Space, each, is_alive, text, wait_until};
use serde_json::json;

use crate::agents::team_of_one;

#[test]
fn an_interrupted_member_gets_no_continuation_until_something_new_arrives() {
    let (space, dev) = team_of_one();
    space.refused("team-run interrupt --member dev", "INVALID_TRANSITION");
    space.refused("team-run interrupt --member admin", "CAPABILITY_UNSUPPORTED");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    space.refused("team-run steer --member dev --body Faster", "CAPABILITY_UNSUPPORTED");

    assert_eq!(space.ok("team-run interrupt --member dev")["state"], "applied");
    assert!(!is_alive(turn.pid) && space.read("work why W1").contains("dev was interrupted"));

    space.ok("team-run send --to dev --body 'Try the other way'");
    assert!(dev.next_turn().prompt.contains("> Try the other way") && dev.turns() == 2);
}

#[test]
fn a_closed_member_keeps_its_work_and_its_mail_and_carries_on_when_it_is_reopened() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let before = dev.next_turn();
    before.act("start");
    before.write("notes", "half done");
    space.ok("team-run send --to dev --body 'Sent in time'");
    let generation = || space.ok("session list")["sessions"][0]["generation"].as_i64().unwrap();

    assert_eq!(space.ok("team-run close --member dev")["state"], "applied");
    assert!(!is_alive(before.pid) && space.member("dev")["state"] == "closed");
    space.refused("team-run send --to dev --body 'Too late'", "INVALID_TRANSITION");
    assert!(space.read("work why W1").contains("team-run reopen --member dev"));

    let closed_at = generation();
    space.ok("team-run reopen --member dev");
    let after = dev.next_turn();
    assert!(after.prompt.contains("> Sent in time") && generation() > closed_at);
    assert_eq!(
        (after.sh("cat notes"), &space.ok("work show W1")["status"]),
        ("half done".to_owned(), &json!("in_progress"))
    );
    before.refused("member work report --body Late", "GENERATION_FENCED");
}

#[test]
fn a_member_is_retired_only_once_it_owns_nothing() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert!(
        text(&space.refused("team-run retire --member dev", "INVALID_TRANSITION")["message"]).ends_with("W1")
    );
    turn.finish();
    space.ok("work accept W1");

    space.ok("team-run retire --member dev");
    wait_until("its worktree to go", || !turn.directory.exists());
    assert_eq!(harness_tests::each(&space.ok("team-run status")["members"], "name"), ["admin"]);
    space.refused("team-run reopen --member dev", "NOT_FOUND");
}

#[test]
fn a_session_is_stopped_by_its_operator_or_itself_and_never_while_it_has_started_work() {
    let (space, dev) = team_of_one();
    let host = space.teammate("lead");
    space.ok("team set-host lead");
    space.ok("work create --title One --owner dev");
    let (turn, session) = (dev.next_turn(), space.member("dev")["session_id"].clone());
    turn.act("start");
    host.refused(&format!("session stop {session}"), "NOT_AUTHORIZED");
    space.refused("session stop dev", "INVALID_TRANSITION");

    turn.act("release");
    turn.tell("harness session stop");
    turn.wait_until_over();
    space.ok("team-run send --to dev --body 'Are you there?'");
    assert_eq!(space.member("dev")["state"], "stopped");

    space.ok(&format!("session start {session}"));
    assert!(dev.next_turn().prompt.contains("> Are you there?") && dev.turns() == 2);
}

#[test]
fn a_log_comes_live_from_the_node_through_any_replica_and_is_not_stored_centrally() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    let ((_replica, address), elsewhere) = (space.replica(), harness_tests::Machine::default());
    elsewhere.ok(&format!("login {} --address {address}", text(&space.ok("person invite admin")["token"])));
    space.ok("team-run send --to dev --body Speak");
    let (turn, following) = (dev.next_turn(), elsewhere.spawn("team-run logs --member dev --follow"));
    following.wait_for_log("> Speak", 1);

    turn.tell(r"printf 'for the log \033]0;only\007\n'");
    following.wait_for_log("for the log", 1);
    assert!(!following.log().contains('\u{1b}'));
    drop(following);
    let hex: String = "for the log".bytes().map(|byte| format!("{byte:02x}")).collect();
    let stored = format!("{:?}", space.database().contents());
    assert!(!stored.contains("for the log") && !stored.contains(&hex));
}

/// A Team whose member `dev` is `stream_json.sh`, and has had one turn.
fn team_with_a_session() -> Space {
    let space = Space::up();
    space.write("stream_json.sh", include_str!("stream_json.sh"));
    space.ok(&format!(
        "provider add dev --kind claude --writable user -- sh {}/stream_json.sh",
        space.directory.display()
    ));
    space.project("app");
    space.open_run("--project app --member dev:developer:dev");
    space.refused("attach dev", "NOT_READY");
    space.ok("team-run send --to dev --body First");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    space
}

#[test]
fn an_attached_operator_has_the_session_and_the_worktree_and_turns_wait() {
    let space = team_with_a_session();
    let mut attached = space.spawn("attach dev");
    attached.wait_for_log(
        &format!("resumed {} as dev (agent)", text(&space.member("dev")["native_session_id"])),
        1,
    );
    attached.wait_for_log("hello", 1);

    let sent = space.ok("team-run send --to dev --body Second");
    assert_eq!((&space.member("dev")["state"], space.state_of(&sent)), (&json!("attached"), json!("queued")));
    space.write("user/leave", "");
    assert_eq!(attached.exit_status(), Some(0));
    space.wait_for_events("turn_ended", 2);

    let puppet = Puppet::on(&space, "plain");
    space.ok(&format!("team add-member {}", puppet.spec()));
    space.ok("team-run send --to plain --body Hello");
    puppet.next_turn().end();
    space.refused("attach plain", "CAPABILITY_UNSUPPORTED");
}

#[test]
fn an_idle_process_is_stopped_and_its_session_resumed_on_demand() {
    let space = team_with_a_session();
    let (daemon, session) = (space.pid("node/daemon.pid"), space.member("dev")["native_session_id"].clone());
    assert_eq!(space.children(daemon).len(), 1);
    space.configure("idle_seconds = 0");

    for turns in [2, 3] {
        space.ok("team-run send --to dev --body More");
        space.wait_for_events("turn_ended", turns);
        wait_until("its process to go", || space.children(daemon).is_empty());
    }
    assert_eq!(space.sh("cat user/starts"), format!("--session-id={0}\n--resume={0}", text(&session)));
}

#[test]
fn a_provider_that_sets_to_work_between_turns_is_stopped() {
    let space = team_with_a_session();
    space.ok("team-run send --to dev --body Fidget");
    assert_eq!(space.wait_for_events("turn_ended", 2)[1]["detail"], "completed");
    wait_until("its process to go", || space.children(space.pid("node/daemon.pid")).is_empty());
}

#[test]
fn a_question_passes_over_a_revoked_host_and_its_turn_ends_when_nobody_is_left_to_answer() {
    let space = team_with_a_session();
    let (_gone, lead) = (space.teammate("gone"), space.teammate("lead"));
    let ask = || {
        space.ok("team-run send --to dev --body Ask");
        space.until("team-run status", |_| space.member("dev")["state"] == "waiting");
    };
    space.ok("team set-host lead");
    ask();
    assert_eq!(lead.ok("member inbox")["messages"][0]["body"], "Anything else?");
    space.ok("team set-host gone");
    space.ok("team remove-member lead");
    assert_eq!(space.wait_for_events("turn_ended", 2)[1]["detail"], "interrupted");

    space.ok("person revoke gone");
    ask();
    assert_eq!(space.ok("member inbox")["messages"][0]["body"], "Anything else?");
    space.ok("team-run complete");
    assert_eq!(space.wait_for_events("turn_ended", 3)[2]["detail"], "interrupted");
}

#[test]
fn work_that_passes_to_another_member_ends_an_attachment_and_keeps_its_files() {
    let space = team_with_a_session();
    let heir = Puppet::on(&space, "heir");
    space.ok(&format!("team add-member {}", heir.spec()));
    space.ok("work create --title One --owner dev");
    space.wait_for_alert("no_progress for admin");
    // A turn for the Work is handed out while the daemon is still preparing the attachment.
    space.slow_git("GIT_AUTHOR_IDENT", "touch ~/held; until [ -e ~/go ]; do sleep 0.05; done");
    let mut attached = space.spawn("attach dev");
    wait_until("the attachment to be held up", || space.directory.join("user/held").exists());
    space.ok("team-run resume");
    space.until("session list", |list| each(&list["sessions"], "state").contains(&json!("in_turn")));
    space.write("user/go", "");
    attached.wait_for_log("hello", 1);
    space.sh("for tree in harness/node/workspaces/*/dev-*/*/; do echo mine > $tree/notes; done");

    space.ok("work rebind W1 --owner heir");
    assert!(heir.next_turn().prompt.contains("are saved in"));
    assert_eq!(attached.exit_status(), Some(1));
    assert!(attached.log().contains("has passed to another member"), "{}", attached.log());
}
