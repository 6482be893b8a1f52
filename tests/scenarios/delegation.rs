//! One Team asking another for an outcome.

use std::{sync::Barrier, thread};

use harness_tests::{Mcp, Puppet, Shell, Space, each, text};
use serde_json::{Value, json};

pub fn allow(space: &Space, one: &str, other: &str) {
    space.ok(&format!("team allow-delegation --team {one} --with {other}"));
    space.ok(&format!("team allow-delegation --team {other} --with {one}"));
}

fn delegate(host: &Shell, work: &str, team: &str) -> Value {
    host.ok(&format!("request delegate --work-id {work} --to-team {team} --outcome 'A parser'"))["id"].clone()
}

#[test]
fn a_result_comes_back_from_another_node_that_was_offline_and_its_asker_still_submits() {
    let space = Space::up();
    let (repository, far) = (space.project("app"), space.node("far", &space.address));
    let clone = far.clone_of(&repository);
    let (dev, lead, smith) = (Puppet::on(&space, "dev"), Puppet::on(&far, "lead"), Puppet::on(&far, "smith"));
    let mut daemon = far.start_daemon();
    let input = repository.commit_after("echo grammar > grammar.txt");
    let alpha = space.team("alpha", &format!("--project app --member {}", dev.spec()));
    let beta = space
        .team("beta", &format!("--node far --project app --host {} --member {}", lead.spec(), smith.spec()));
    lead.next_turn().end();
    beta.wait_for_events("turn_ended", 1);
    allow(&space, "alpha", "beta");
    daemon.sigkill();
    space.until("node show far", |node| node["online"] == false);

    alpha.ok("work create --title 'Read the config' --owner dev --check 'grep -q parsed parser.txt'");
    let turn = dev.next_turn();
    turn.act("start");
    turn.refused("request delegate --to-team beta --outcome 'A parser'", "NOT_AUTHORIZED");
    let asked = alpha.ok("request delegate --work-id W1 --to-team beta --outcome 'A parser' --limits 'No new crates' --evidence Tests");
    let id = text(&asked["id"]);
    assert_eq!((&asked["status"], &asked["input_revision"]), (&json!("requested"), &json!(input)));
    turn.ok(&format!("member wait --request-id {id} --reason 'The parser'"));
    turn.end();

    let _daemon = far.start_daemon();
    let hosting = lead.next_turn();
    assert!(
        hosting.prompt.contains(&format!("request accept {id}"))
            && hosting.prompt.contains("> Limits: No new crates")
    );
    let accepted = Mcp::start(&hosting)
        .read("teamwork_request", json!({"action": "accept", "request_id": id, "owner": "smith"}));
    assert!(accepted.unwrap().contains("target_work: W1"));
    hosting.end();
    let working = smith.next_turn();
    assert!(
        working.prompt.contains("No new crates") && working.prompt.contains(&format!("request fetch {id}"))
    );
    working.act("start");
    assert_eq!(alpha.ok(&format!("request show {id}"))["status"], "in_progress");
    clone.sh(&format!("! git cat-file -e {input}"));
    working.sh(&format!("git merge -q $(harness request fetch {id})"));
    let result = working.submit("echo parsed > parser.txt");
    let reviewing = lead.next_turn();
    reviewing.ok(&format!("work accept W1 --expected-version {}", beta.ok("work show W1")["version"]));

    let turn = dev.next_turn();
    assert!(turn.prompt.contains(&result) && turn.prompt.contains("> Done"), "{}", turn.prompt);
    assert_eq!((dev.turns(), &alpha.ok("work show W1")["version"]), (2, &json!(2)));
    repository.sh(&format!("! git cat-file -e {result}"));
    turn.sh(&format!("git merge -q $(harness request fetch {id})"));
    turn.act("submit --result-summary Integrated");
    alpha.ok("work show W1 --wait");
    assert_eq!(alpha.ok("work accept W1")["status"], "done");
    assert_eq!(repository.sh("git show harness/alpha/integration:parser.txt"), "parsed");
    assert_eq!(alpha.ok(&format!("request show {id}"))["status"], "completed");
}

#[test]
fn it_takes_the_leave_of_both_teams_and_never_goes_round() {
    let space = Space::up();
    let [alpha, beta, gamma] = ["alpha", "beta", "gamma"].map(|name| space.team(name, ""));
    alpha.ok("work create --title One");
    let to = |team: &str| format!("request delegate --work-id W1 --to-team {team} --outcome 'A parser'");
    assert!(text(&alpha.refused(&to("beta"), "NOT_AUTHORIZED")["message"]).starts_with("Team alpha has not"));
    alpha.ok("team allow-delegation --with beta");
    assert!(text(&alpha.refused(&to("beta"), "NOT_AUTHORIZED")["message"]).starts_with("Team beta has not"));
    alpha.refused(&to("alpha"), "DEPENDENCY_CYCLE");
    for (one, other) in [("alpha", "beta"), ("beta", "gamma"), ("gamma", "alpha")] {
        allow(&space, one, other);
    }

    let first = delegate(&alpha, "W1", "beta");
    beta.ok("team allow-delegation --with alpha --undo");
    space.refused(&format!("request accept {first}"), "NOT_AUTHORIZED");
    beta.ok("team allow-delegation --with alpha");
    space.ok(&format!("request accept {first}"));
    beta.refused(&to("alpha"), "DEPENDENCY_CYCLE");
    beta.ok("work create --title Part --parent W1");
    space.ok(&format!("request accept {}", delegate(&beta, "W2", "gamma")));
    for team in ["alpha", "beta"] {
        gamma.refused(&to(team), "DEPENDENCY_CYCLE");
    }
    assert_eq!(each(&gamma.ok("work list")["works"], "title"), ["A parser"]);
}

#[test]
fn once_accepted_it_follows_its_work_and_is_cancelled_only_with_consent() {
    let space = Space::up();
    let (alpha, _) = (space.team("alpha", ""), space.team("beta", ""));
    allow(&space, "alpha", "beta");
    let bea = space.person("bea");
    for line in ["add-member --person bea", "set-host bea", "add-owner bea", "remove-member admin"] {
        space.ok(&format!("team {line} --team beta"));
    }
    alpha.ok("work create --title One");
    let id = delegate(&alpha, "W1", "beta");
    let status = || space.ok(&format!("request show {id}"))["status"].clone();
    space.refused(&format!("request accept {id}"), "NOT_AUTHORIZED");
    bea.ok(&format!("request accept {id} --owner bea"));
    bea.refused(&format!("request start {id}"), "INVALID_TRANSITION");
    for (verb, expected) in
        [("start W1", "in_progress"), ("block W1 --reason Stuck", "blocked"), ("resume W1", "in_progress")]
    {
        bea.ok(&format!("work {verb}"));
        assert_eq!(status(), expected);
    }

    assert_eq!(
        space.ok(&format!("request cancel {id} --reason 'Not needed'"))["cancellation_requested"],
        true
    );
    assert_eq!([status(), bea.ok("work show W1")["status"].clone()], ["in_progress"; 2]);
    assert!(bea.read("inbox").contains(&format!("To consent, `harness request cancel {}`", text(&id))));
    bea.ok(&format!("request cancel {id}"));
    assert_eq!([status(), bea.ok("work show W1")["status"].clone()], ["cancelled"; 2]);
    assert_eq!(alpha.ok("work show W1")["version"], 1);
}

#[test]
fn two_teams_that_delegate_to_each_other_at_the_same_moment_do_not_deadlock() {
    let space = Space::up();
    let teams = [(space.team("alpha", ""), "beta"), (space.team("beta", ""), "alpha")];
    allow(&space, "alpha", "beta");
    let together = Barrier::new(4);
    thread::scope(|threads| {
        for (team, other) in teams.iter().chain(&teams) {
            // A deadlock that PostgreSQL broke would otherwise be retried out of sight.
            let (team, together) = (team.with("HARNESS_RETRY_SECONDS", "0"), &together);
            let work = team.ok("work create --title Own")["id"].clone();
            threads.spawn(move || {
                for _ in 0..5 {
                    together.wait();
                    let id = delegate(&team, text(&work), other);
                    team.ok(&format!("request accept {id}"));
                    team.ok(&format!("request cancel {id}"));
                }
            });
        }
    });
    assert_eq!(each(&space.ok("request list --all")["requests"], "status"), ["cancelled"; 20]);
    assert!(!std::fs::read_to_string(space.home().join("server/postgres.log")).unwrap().contains("deadlock"));
}
