//! `harness run`, and the other ways to follow a run.

use harness_tests::{Machine, Puppet, Shell, Space, each, signal, text};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{agents::team_of_one, outcomes::exits};

pub const SUBMITS: &str = r#"echo "$HARNESS_WORK_ID" > result; echo 'RESULT: done'"#;

#[track_caller]
fn needs_user(shell: &Shell, line: &str) -> Value {
    exits(shell, &format!("--json {line}"), 4).json()
}

#[test]
fn from_nothing_it_starts_the_stack_gives_one_member_the_objective_and_stops_when_it_needs_the_user() {
    let machine = Machine::default();
    Puppet::scripted(&machine, "agent", SUBMITS);
    machine.refused("run 'Fix it'", "INVALID_ARGUMENT");
    assert!(!machine.home().join("postgres").exists());

    let repository = machine.repository("app");
    let printed = exits(&repository, "run 'Fix the parser\nIt drops CRLF.'", 4).stdout;
    assert!(
        printed.contains("work_submitted") && printed.contains("dev submitted W1 for review"),
        "{printed}"
    );
    let work = repository.ok("work accept W1");
    assert_eq!(
        (&work["title"], &work["context"]),
        (&json!("Fix the parser"), &json!("Fix the parser\nIt drops CRLF."))
    );

    machine.ok("down");
    let printed = repository.read("run");
    assert!(
        printed.contains("completed") && printed.contains(&text(&work["landed_revision"])[..12]),
        "{printed}"
    );
    assert_eq!(repository.ok("run 'Fix the parser\nIt drops CRLF.'")["status"], "completed");
    let next = needs_user(&repository, "run 'Now the printer'");
    assert_eq!((&next["team"], &next["alerts"][0]["work"]), (&json!("app"), &json!("W2")));
    assert_eq!(each(&next["members"], "name"), ["admin", "dev"]);

    repository.ok("work accept W2");
    assert_eq!(needs_user(&repository, "run 'Now the printer' --again")["alerts"][0]["work"], "W3");
    assert_eq!(
        each(&repository.ok("team-run list")["runs"], "status"),
        ["running", "completed", "completed"]
    );
}

#[test]
fn ctrl_c_detaches_and_the_same_command_picks_the_run_up_without_adding_to_it() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    let line = format!("run 'Fix it' --member {}", dev.spec());
    let mut following = space.spawn_in(&repository, &line);
    let turn = dev.next_turn();
    following.wait_for_log("turn_started", 1);
    signal(following.pid(), Signal::SIGINT);
    assert!(following.exit_status() == Some(130) && following.log().contains("Team app goes on"));

    turn.ok("member message send --to host --kind question --body 'Fix what?'");
    assert!(exits(&repository, &line, 4).stdout.contains("> Fix what?"));
    for _ in 0..2 {
        needs_user(&repository, "run 'And another thing' --budget-turns 9");
    }
    assert_eq!(each(&space.ok("work list")["works"], "title"), ["Fix it", "And another thing"]);
    assert_eq!(space.ok("team-run status")["budget"]["turns"], 9);
}

#[test]
fn several_members_get_a_managed_host_unless_there_is_a_plan() {
    let space = Space::up();
    let (agent, members) = (Puppet::on(&space, "agent"), "--member a:dev:agent --member b:dev:agent");
    let (split, planned) = (space.repository("split"), space.repository("planned"));
    let mut following = space.spawn_in(&split, &format!("--json run 'Do it all' {members}"));
    let turn = agent.next_turn();
    assert!(turn.prompt.contains("You are lead") && turn.prompt.contains("> Do it all"));
    turn.ok("team-run complete");
    turn.end();
    assert!(following.exit_status() == Some(6) && following.log().contains(r#""status": "completed""#));

    Puppet::scripted(&space, "agent", SUBMITS);
    planned.write("plan.toml", "[[work]]\ntitle = 'One'\nowner = 'nobody'");
    planned.refused(&format!("run 'Do it all' --plan plan.toml {members}"), "NOT_FOUND");
    assert_eq!(each(&space.ok("team list")["teams"], "name"), ["split"]);
    planned.write("plan.toml", "[[work]]\ntitle = 'One'\nowner = 'b'");
    let run = needs_user(&planned, &format!("run 'Do it all' --plan plan.toml {members}"));
    assert_eq!((&run["host"], &run["works"]["review"]), (&json!("admin"), &json!(1)));
}

#[test]
fn work_that_passes_the_check_is_accepted_for_the_user_unless_they_ask_or_an_agent_hosts() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    let outcome = exits(&repository, &format!("run One --member {dev} --check 'ls result'"), 0);
    assert!(
        outcome.stdout.contains("completed") && outcome.stderr.contains("`harness take`"),
        "{outcome:#?}"
    );
    let run = needs_user(&repository, "run Two --check 'ls result' --ask-me");
    assert_eq!(each(&run["alerts"], "kind"), ["review"]);

    let (lead, hosted) = (Puppet::on(&space, "lead"), space.repository("hosted"));
    let _following =
        space.spawn_in(&hosted, &format!("run All --host {} --member {dev} --check false", lead.spec()));
    let host = lead.next_turn();
    let work = host.ok("work create --title Part");
    assert_eq!(
        (each(&work["gates"], "name"), &work["accept_when_green"]),
        (vec![json!("check:false")], &json!(false))
    );
}

#[test]
fn followers_see_every_event_once_across_a_restart_and_end_with_the_run() {
    let (space, dev) = team_of_one();
    let (mut events, mut watch) =
        (space.spawn("--json team-run events --follow"), space.spawn("team-run watch"));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    watch.wait_for_log("in a turn", 1);
    events.wait_for_log("turn_started", 1);
    space.kill("server/server.pid");
    space.ok("up");
    turn.finish();
    space.ok("work accept W1");
    space.ok("team-run complete");

    assert_eq!((events.exit_status(), watch.exit_status()), (Some(0), Some(0)));
    let log = events.log();
    let followed: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!(json!(followed), space.ok("team-run events")["events"]);
    assert!(watch.log().contains("completed") && !watch.log().contains('\u{1b}'));
}

#[test]
fn a_second_night_keeps_the_first_nights_budget_and_says_so() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    exits(&repository, &format!("run One --member {dev} --check true --budget-turns 7"), 0);
    let second = exits(&repository, "--json run Two --check true", 0);
    assert!(second.stderr.contains("keeps the last run's budget of 7 turns"), "{second:#?}");
    assert_eq!(second.json()["budget"]["turns"], 7);
    assert_eq!(repository.ok("run Three --check true --no-budget")["budget"]["turns"], json!(null));
}
