//! Runs that nobody attends: what lands, what is left, and what the next command does with that.

use harness_tests::{Puppet, Space, each, text};
use serde_json::json;

use crate::{launch::SUBMITS, outcomes::exits};

/// Asks if its Work says so and it has had no answer, and otherwise writes a file of its own.
const ASKS_OR_WRITES: &str = r#"case "$prompt" in
    *"> Unclear"*"> Blue"* | *"> Blue"*"> Unclear"*) ;;
    *"Its title:
> Unclear"*) echo 'RESULT: question'; echo 'Which colour?'; exit;;
    esac
    touch "$HARNESS_WORK_ID"; echo 'RESULT: done'"#;

#[test]
fn four_agents_land_twelve_of_fifteen_and_the_run_ends_naming_the_three_that_asked() {
    let space = Space::up();
    Puppet::scripted(&space, "agent", ASKS_OR_WRITES);
    let repository = space.repository("app");
    repository.commit_after("printf '[checks.test]\\nrun = \"true\"' > harness.toml");
    let title = |number| if [1, 2, 7].contains(&number) { "Unclear" } else { "Clear" };
    space.write(
        "plan.toml",
        String::from_iter((1..=15).map(|n| format!("[[work]]\ntitle = '{} {n}'\n", title(n)))),
    );
    let members = String::from_iter((1..=4).map(|number| format!(" --member dev{number}:developer:agent")));

    let night = exits(&repository, &format!("run Backlog --plan ../plan.toml --unattended {members}"), 4);
    assert!(
        night.stderr.contains("Each Work must pass `true`. Work that passes a check lands by itself"),
        "{night:#?}"
    );
    let run = repository.ok("team-run status");
    assert_eq!((&run["works"]["done"], &run["usage"]["turns"]), (&json!(12), &json!(15)));
    let named = night.stdout.lines().filter(|line| line.contains("is waiting for admin's answer"));
    let named =
        Vec::from_iter(named.map(|line| line.trim_start_matches(['>', ' ']).split(' ').next().unwrap()));
    assert!(["W1", "W2", "W7"].iter().all(|handle| named.contains(handle)), "{}", night.stdout);

    for question in each(&repository.ok("member inbox")["messages"], "handle") {
        repository.ok(&format!("member message reply --message-id {question} --body Blue"));
    }
    assert_eq!(repository.ok("run")["works"]["done"], 15);
}

#[test]
fn after_its_time_no_new_work_starts_and_the_next_run_takes_up_what_is_left() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    space.write("plan.toml", "[[work]]\ntitle = 'One'\n[[work]]\ntitle = 'Two'");
    let line = format!("run Both --plan ../plan.toml --check true --member {}", dev.spec());
    assert!(exits(&repository, &format!("{line} --until 7pm"), 2).stderr.contains("such as 07:00"));
    let mut night = space.spawn_in(&repository, &format!("{line} --unattended --until 2999-01-01T07:00Z"));
    let turn = dev.next_turn();
    turn.was_told(&["nobody will answer"]);
    repository.refused("team-run complete", "INVALID_TRANSITION");

    let mut again = space.spawn_in(&repository, "run --until 2020-01-01T07:00Z");
    space.wait_for_events("run_updated", 1);
    turn.done("touch one");
    assert_eq!([night.exit_status(), again.exit_status()], [Some(5); 2], "{}", night.log());
    assert!(repository.read("work why W2").contains("time for new Work is over"));
    let ended = repository.ok("team-run complete --summary 'One of two'");
    assert_eq!([&ended["status"], &ended["summary"]], ["completed", "One of two"]);

    let mut next = space.spawn_in(&repository, &line);
    dev.next_turn().was_told(&["AVAILABLE: W2"]).done("touch two");
    assert_eq!((next.exit_status(), dev.turns()), (Some(0), 2), "{}", next.log());
}

#[test]
fn work_that_is_added_later_gets_the_runs_check_and_acceptance_and_no_agent_becomes_host() {
    let space = Space::up();
    let (agent, repository) = (Puppet::on(&space, "agent"), space.repository("app"));
    space.write("plan.toml", "[[work]]\ntitle = 'One'\nowner = 'a'");
    let line = "run All --plan ../plan.toml --check 'test -f good' --member a:dev:agent --member b:dev:agent";
    let _night = space.spawn_in(&repository, line);
    let _busy = agent.next_turn();

    repository.refused("run More --member c:dev:agent --member d:dev:missing --budget-turns 9", "NOT_FOUND");
    assert_eq!(repository.ok("team-run status")["budget"]["turns"], json!(null));

    let _more = space.spawn_in(&repository, "run 'One more item'");
    agent.next_turn().was_told(&["You are b", "> One more item"]).done("touch good");
    assert_eq!(each(&repository.until_work("W2", "done")["gates"], "name"), ["check:test -f good"]);
    repository.ok("work create --title 'By hand' --owner b");
    agent.next_turn().done("touch other");
    repository.until_work("W3", "done");
    let run = repository.ok("team-run status");
    assert_eq!(
        (text(&run["host"]), each(&run["members"], "name")),
        ("admin", vec![json!("admin"), json!("a"), json!("b")])
    );
}

#[test]
fn green_work_lands_when_the_project_has_checks_unless_the_user_asks() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    repository.commit_after("printf '[checks.test]\\nrun = \"ls result\"' > harness.toml");
    exits(&repository, &format!("run One --member {dev}"), 0);
    let asking = exits(&repository, "run Two --ask-me", 4);
    assert!(
        asking.stderr.contains("must pass `ls result`. It then waits for you to accept it."),
        "{asking:#?}"
    );
}

#[test]
fn why_names_what_each_agent_is_held_up_by() {
    let space = Space::up();
    let (ann, bob) = (Puppet::on(&space, "ann"), Puppet::on(&space, "bob"));
    space.open_run(&format!("--member {} --member {}", ann.spec(), bob.spec()));
    space.ok("work create --title One --owner ann");
    space.ok("work create --title Two --owner bob");
    let (waits, _works) = (ann.next_turn(), bob.next_turn());
    waits.act("start");
    waits.ok("member wait --reason 'The nightly build'");
    waits.end();
    space.wait_for_events("turn_ended", 1);
    space.ok("work create --title Three");
    let why = space.read("work why W3");
    assert!(why.contains("No agent is free for it: ann is waiting, on W1, bob is busy with W2"), "{why}");
}

#[test]
fn work_that_is_left_over_still_waits_for_its_answer_and_for_the_user_who_asked_to_accept_it() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", ASKS_OR_WRITES), space.repository("app"));
    let line = format!("run Unclear --member {dev} --check true --unattended");
    exits(&repository, &format!("{line} --ask-me"), 4);
    repository.refused(&format!("{line} --check false"), "INVALID_TRANSITION");
    repository.ok("team-run complete");

    assert_eq!(exits(&repository, &format!("--json {line}"), 4).json()["usage"]["turns"], 0);
    let question = repository.ok("member inbox")["messages"][0]["handle"].clone();
    repository.ok(&format!("member message reply --message-id {question} --body Blue"));
    repository.wait_for_alert("review for admin");
}
