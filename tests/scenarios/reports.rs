//! The report that ends a turn, and what Harness does with it in its member's name.

use harness_tests::{Puppet, Space, each, text};
use serde_json::json;

use crate::{agents::team_of_one, launch::SUBMITS, outcomes::exits};

#[test]
fn an_agent_that_only_edits_files_and_reports_lands_its_work_in_one_turn() {
    let space = Space::up();
    let dev = Puppet::scripted(
        &space,
        "dev",
        "echo good > app.txt; rm README; echo 'RESULT: done'; echo Replaced.",
    );
    let repository = space.repository("app");
    let run = repository.ok(&format!("run 'Make it good' --member {dev} --check 'grep good app.txt'"));
    assert_eq!((&run["status"], &run["usage"]["turns"]), (&json!("completed"), &json!(1)));

    let work = repository.ok("work show W1");
    assert_eq!(
        (&work["result"], &work["result_summary"]),
        (&json!("done"), &json!("RESULT: done\nReplaced."))
    );
    let commit =
        repository.sh(&format!("git show --name-status --format='%an: %s' {}", work["candidate_revision"]));
    assert_eq!(commit, "dev: Make it good\n\nD\tREADME\nA\tapp.txt");
    for kind in ["work_started", "work_submitted"] {
        assert_eq!(each(&repository.events(kind).into(), "actor"), ["dev"]);
    }
}

#[test]
fn a_report_claims_shared_work_and_serves_outside_git() {
    let space = Space::up();
    space.open_run(&format!("--member {}", Puppet::scripted(&space, "dev", "echo '## Result'; echo Done")));
    space.ok("work create --title Shared");
    let work = space.until_work("W1", "review");
    assert_eq!((&work["owner"], &work["usage"]["turns"]), (&json!("dev"), &json!(1)));
}

#[test]
fn starting_or_claiming_ones_own_work_succeeds_and_a_report_after_a_submission_changes_nothing() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    for verb in ["claim --expected-version 1", "start --expected-version 1", "claim", "start"] {
        assert_eq!(turn.ok(&format!("member work {verb}"))["version"], 2);
    }
    let commit = turn.commit("one");
    turn.ok("member work submit --result-summary 'By hand'");
    turn.say("RESULT: done");
    space.wait_for_events("turn_ended", 1);
    let work = space.ok("work show W1");
    assert_eq!([&work["candidate_revision"], &work["result_summary"]], [&commit, "By hand"]);
    assert_eq!((space.events("work_submitted").len(), dev.turns()), (1, 1));
}

#[test]
fn work_that_was_edited_meanwhile_is_shown_again_and_not_submitted() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    space.ok("work update W1 --context 'In French'");
    turn.done("echo hello > greeting");

    let turn = dev.next_turn();
    assert!(space.events("work_submitted").is_empty());
    turn.was_told(&["edited", "> In French"]).done("echo bonjour > greeting");
    space.until_work("W1", "review");
    assert!(space.read("work diff W1").contains("+bonjour"));
}

#[test]
fn with_no_report_it_is_asked_once_and_then_the_host_can_submit_what_it_left() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev --check 'test -f one'");
    let turn = dev.next_turn();
    turn.sh("echo 1 > one");
    turn.say("I wrote it.");
    let turn = dev.next_turn();
    turn.was_told(&["no RESULT line", "not committed:\n> one\n"]);
    space.refused("work submit W1 --result-summary Early", "NOT_AUTHORIZED");
    turn.sh("echo 2 > one");
    turn.say("As I said.");

    space.wait_for_alert("no_progress for admin");
    assert_eq!(each(&space.events("member_said").into(), "detail"), ["I wrote it.", "As I said."]);
    assert!(space.read("work why W1").contains("harness work submit W1"));
    space.ok("work submit W1 --result-summary 'It looks finished'");
    assert_eq!(space.ok("work show W1 --wait")["gates"][0]["status"], "passed");
    let work = space.ok("work accept W1");
    assert_eq!((&work["status"], &work["owner"], dev.turns()), (&json!("done"), &json!("dev"), 2));
}

#[test]
fn blocked_and_failed_block_the_work_and_partial_carries_on() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.sh("touch half");
    turn.say("RESULT: partial");
    dev.next_turn().was_told(&["partly done"]).say("RESULT: blocked\nThere is no key.");
    assert_eq!(space.until_work("W1", "blocked")["reason"], "RESULT: blocked\nThere is no key.");

    space.ok("work resume W1 --reason 'Use the dummy'");
    dev.next_turn().was_told(&["> Use the dummy"]).say("RESULT: failed");
    assert_eq!(each(&space.wait_for_events("work_blocked", 2).into(), "actor"), ["dev", "dev"]);
}

#[test]
fn a_commit_that_a_hook_refuses_is_told_to_the_agent_and_nothing_is_submitted() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    repository.write(".git/hooks/pre-commit", "#!/bin/sh\n! grep TODO one || { echo 'No TODOs'; exit 1; }");
    repository.sh("chmod +x .git/hooks/pre-commit");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().done("echo TODO > one");
    let turn = dev.next_turn();
    assert_eq!(space.ok("work show W1")["status"], "in_progress");
    turn.was_told(&["could not be acted on", "No TODOs"]).done("echo fine > one");
    space.until_work("W1", "review");
}

#[test]
fn conflict_markers_are_never_committed() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    space.within("app").commit_after("echo theirs > README");
    space.ok("team sync");
    turn.done("echo mine > README");
    let turn = dev.next_turn();
    let merge = turn.prompt.split('`').find(|span| span.starts_with("git merge")).unwrap();
    turn.done(&format!("! {merge}"));

    let turn = dev.next_turn();
    assert_eq!(space.events("work_submitted").len(), 1);
    turn.was_told(&["could not be acted on", "README"]).done("git add --all");
    dev.next_turn().was_told(&["conflict markers in README"]).done("echo both > README");
    space.until_work("W1", "review");
    assert_eq!(space.ok("work accept W1")["status"], "done");
}

#[test]
fn each_attempts_summary_is_kept() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().say("RESULT: done\nFirst.");
    space.until_work("W1", "review");
    space.ok("work request-changes W1 --reason More");
    dev.next_turn().was_told(&["> First."]).say("RESULT: done\nSecond.");
    let work = space.until_work("W1", "review");
    assert_eq!(work["earlier_summaries"], json!(["RESULT: done\nFirst."]));
    assert!(
        text(&work["result_summary"]).ends_with("Second.") && space.read("work show W1").contains("First.")
    );
}

#[test]
fn a_turn_that_ends_owing_a_reply_is_prompted_again_at_once_and_its_words_reach_the_asker() {
    let (space, dev) = team_of_one();
    let asked = space.ok("team-run send --to dev --kind question --body 'Which format?'");
    dev.next_turn().say("ISO, I think.");
    dev.next_turn().was_told(&["Reminder of message", "> Which format?"]).end();
    assert_eq!(each(&space.ok("member inbox")["messages"], "body"), ["ISO, I think."]);

    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    let reply = format!("member message reply --message-id {} --body TEXT", text(&asked["handle"]));
    turn.was_told(&["# You still owe a reply", &reply]).ok(&reply);
    turn.end();
    assert!(!dev.next_turn().prompt.contains("owe a reply"));
}

#[test]
fn a_follow_up_is_a_proposal_which_keeps_no_run_open_until_the_host_takes_it_up() {
    let space = Space::up();
    let script = format!("[ -e result ] || harness work create --title 'Tidy up' >&2; {SUBMITS}");
    let (dev, repository) = (Puppet::scripted(&space, "dev", &script), space.repository("app"));
    let printed = exits(&repository, &format!("run One --member {dev} --check true"), 0).stdout;
    assert!(printed.contains("PROPOSED") && printed.contains("Tidy up"), "{printed}");

    repository.ok("run Two --check true");
    assert_eq!(repository.ok("work show W2")["status"], "open");
    repository.ok("team-run create --team app --objective More");
    assert!(repository.read("work why W2").contains("proposal of dev's"));
    repository.ok("work assign W2 --owner dev");
    repository.until_work("W2", "review");
}

#[test]
fn a_member_that_is_written_to_is_told_how_to_resume_its_blocked_work() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().say("RESULT: blocked\nThere is no key.");
    space.until_work("W1", "blocked");
    space.ok("team-run send --to dev --body 'The key is 42'");
    let turn = dev.next_turn();
    turn.sh(turn.prompt.split('`').find(|span| span.starts_with("harness work resume W1")).unwrap());
    turn.done("echo 42 > key");
    space.until_work("W1", "review");
    assert!(space.read("work diff W1").contains("+42"));
}

#[test]
fn a_hosts_report_can_ask_the_user() {
    let space = Space::up();
    let lead = Puppet::scripted(&space, "lead", "echo 'RESULT: question'; echo 'CSV or TSV?'");
    let printed = exits(&space.repository("app"), &format!("run Export --host {lead}"), 4).stdout;
    assert!(printed.contains("> CSV or TSV?") && !printed.contains("no Work on the board"), "{printed}");
}
