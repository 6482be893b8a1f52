//! Each kind of prompt, whole, as the Team of one story gets them. They are in `snapshots/`, for a reader to judge.

use harness_tests::{Puppet, Space, Turn, text};
use regex::Regex;
use serde_json::json;

use crate::agents::team_of_one;

/// Compares the prompt with its snapshot, less its ids and times. An `exec` agent is briefed in every turn.
#[track_caller]
fn shown(name: &str, turn: Turn) -> Turn {
    let varying = [
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "ID"),
        (r"\b[0-9a-f]{12,40}\b", "COMMIT"),
        (r"\bM\d+\b", "M99"),
        (r"after \d+ s", "after 0 s"),
        (r"(?s)\A# Harness briefing.*?HARNESS_BIN[^\n]*\n\n", ""),
    ];
    let kept = varying.iter().take(if name.contains("first") { 4 } else { 5 });
    let steady = kept.fold(turn.prompt.clone(), |prompt, (pattern, stand_in)| {
        Regex::new(pattern).unwrap().replace_all(&prompt, *stand_in).into_owned()
    });
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, { insta::assert_snapshot!(name, steady) });
    turn
}

/// Runs the last command in the prompt that starts so, as it is spelled there.
#[track_caller]
fn obey(turn: &Turn, start: &str, words: &str) {
    let command = turn.prompt.rsplit('`').find(|span| span.starts_with(start)).expect(&turn.prompt);
    turn.sh(&command.replace("TEXT", &format!("'{words}'")));
}

#[test]
fn a_host_and_two_members_are_told_all_that_they_need() {
    let space = Space::up();
    let [lead, api, docs] = ["lead", "api", "docs"].map(|name| Puppet::on(&space, name));
    let repository = space.project("app");
    repository
        .write("harness.toml", "instructions = 'Write plain sh.'\n[checks.syntax]\nrun = 'sh -n greet.sh'");
    repository.commit_after("echo 'echo Hello' > greet.sh");
    space.ok(&format!(
        "team create alpha --project app --host {} --member {} --member docs:writer:docs",
        lead.spec(),
        api.spec(),
    ));
    space.ok("team instruct 'Spell the British way.'");
    space.ok("insight record --claim 'People greet by first name here' --basis observation --confidence high --limitations None --evidence external:handbook");
    space.ok("team-run create --team alpha --objective 'Greet people by name, and document it'");

    let host = shown("01_host_first_turn", lead.next_turn());
    host.ok("work create --title 'Greet by name' --owner api --context 'The name is $1.' --completion-criteria 'Ada is greeted.' \
             --check 'sh greet.sh Ada | grep Ada' --path greet.sh");
    host.ok("work create --title 'Write a manual' --role writer --depends-on W1 --no-plan-first --gate review:api --accept-when-green");
    host.end();
    let first = shown("02_member_first_turn_with_plan", api.next_turn());
    assert!(first.prompt.find("## The run's objective").unwrap() <= 1500);
    first.say("RESULT: plan\nAppend $1 to the greeting.");
    let host = shown("03_host_question", lead.next_turn());
    obey(&host, "harness member message reply", "Go ahead.");
    host.end();

    let turn = shown("04_member_answer", api.next_turn());
    turn.sh("echo 'echo Hello $2' > greet.sh");
    turn.say("I have changed it.");
    shown("05_member_continuation", api.next_turn()).say("RESULT: done\nSUMMARY: Appends the name.");
    let turn = shown("06_member_failed_check", api.next_turn());
    turn.sh("echo 'echo Hello $1' > greet.sh");
    turn.say("RESULT: done\nSUMMARY: Appends the first argument.\nASSUMPTIONS: One name.");
    let host = shown("07_host_review", lead.next_turn());
    obey(&host, "harness work accept", "");
    assert_eq!(host.sh("cat greet.sh"), "echo Hello $1");
    host.end();

    let offered = shown("08_member_offer_with_dependency", docs.next_turn());
    offered.sh("echo 'It greets.' > MANUAL");
    offered.say("RESULT: done\nSUMMARY: A manual.");
    let review = shown("09_peer_review", api.next_turn());
    obey(&review, "harness work review W2 --expected-version 3 --reject", "Give an example.");
    review.end();
    shown("10_member_changes_requested", docs.next_turn()).done("echo 'sh greet.sh Ada' >> MANUAL");
    let review = shown("11_peer_second_review", api.next_turn());
    review.ok("work create --title 'Greet several people'");
    review.ok("work review W2 --expected-version 5 --approve");
    review.end();
    obey(&shown("12_host_board_finished", lead.next_turn()), "harness team-run complete", "Both are in.");
    assert!(space.read("team-run status").contains("Both are in."));
}

#[test]
fn green_work_under_a_managed_host_takes_two_turns_besides_the_first_and_the_last() {
    let space = Space::up();
    let (lead, dev) = (Puppet::on(&space, "lead"), Puppet::on(&space, "dev"));
    let repository = space.repository("app");
    let mut run =
        space.spawn_in(&repository, &format!("run All --host {} --member {}", lead.spec(), dev.spec()));
    let host = lead.next_turn();
    host.ok("work create --title One --owner dev --check 'test -f one' --no-plan-first");
    host.end();
    dev.next_turn().done("touch one");
    let host = lead.next_turn();
    obey(&host, "harness work accept", "");
    host.end();
    let host = lead.next_turn();
    obey(&host, "harness team-run complete", "Done.");
    host.end();
    assert_eq!(
        (run.exit_status(), &repository.ok("team-run status")["usage"]["turns"]),
        (Some(0), &json!(4))
    );
}

#[test]
fn a_candidate_that_conflicts_goes_back_before_any_reviewer_is_woken() {
    let space = Space::up();
    let (ann, bob) = (Puppet::on(&space, "ann"), Puppet::on(&space, "bob"));
    space.project("app");
    space.open_run(&format!("--project app --member {} --member {}", ann.spec(), bob.spec()));
    space.ok("work create --title 'Say hi' --owner ann");
    let first = ann.next_turn();
    space.ok("work create --title 'Say hey' --owner bob");
    let second = shown("13_member_beside_another", bob.next_turn());
    first.done("echo hi > README");
    space.wait_for_alert("review for admin");
    space.ok("work accept W1");

    second.done("echo hey > README");
    shown("14_member_conflict", bob.next_turn());
    assert!(space.alerts().is_empty() && space.events("work_returned").len() == 1);
}

#[test]
fn work_that_waits_for_an_agents_review_goes_back_once_a_landing_conflicts_with_it() {
    let space = Space::up();
    let [lead, ann, bob] = ["lead", "ann", "bob"].map(|name| Puppet::on(&space, name));
    space.project("app");
    space.open_run(&format!(
        "--project app --host {} --member {} --member {}",
        lead.spec(),
        ann.spec(),
        bob.spec()
    ));
    let host = lead.next_turn();
    for (owner, work) in [(&ann, "W1"), (&bob, "W2")] {
        let name = owner.spec().split(':').next().unwrap().to_owned();
        host.ok(&format!("work create --title Greet --owner {name} --no-plan-first"));
        owner.next_turn().done(&format!("echo {name} > README"));
        space.until_reviewable(work);
    }
    host.ok("work accept W1 --expected-version 3");
    bob.next_turn().was_told(&["It conflicts with"]);
    assert!(space.alerts().is_empty());
}

#[test]
fn standing_instructions_reach_members_of_every_kind_and_those_who_come_later() {
    let (space, dev) = team_of_one();
    let early = space.external("early");
    space.ok("team instruct 'No new dependencies.'");
    space.refused(&format!("team instruct {}", "x".repeat(5000)), "LIMIT_EXCEEDED");
    let late = space.external("late");
    space.ok("work create --title One --owner dev");
    dev.next_turn().was_told(&["> No new dependencies."]);
    for printed in [early.read("member inbox"), late.read("member brief"), space.read("team show")] {
        assert!(printed.contains("No new dependencies."), "{printed}");
    }
}

#[test]
fn a_commit_that_a_host_made_itself_is_kept_when_its_worktree_follows_a_landing() {
    let space = Space::up();
    let (lead, dev, repository) =
        (Puppet::on(&space, "lead"), Puppet::on(&space, "dev"), space.project("app"));
    space.open_run(&format!("--project app --host {} --member {}", lead.spec(), dev.spec()));
    let host = lead.next_turn();
    let commit = host.commit("scaffold");
    host.ok("work create --title One --owner dev --no-plan-first");
    dev.next_turn().done("touch one");
    space.wait_for_alert("review for lead");
    host.ok("work accept W1 --expected-version 3");
    host.sh("test -f one");
    let saved = space.wait_for_events("work_files_saved", 1).remove(0);
    let kept = text(&saved["detail"]).rsplit(' ').next().unwrap();
    repository.sh(&format!("git merge-base --is-ancestor {commit} {kept}"));
}
