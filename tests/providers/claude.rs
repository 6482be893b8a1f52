//! Claude Code as a member.

use harness_tests::{
    CLAUDE_TRANSCRIPTS, Machine, Space, is_alive,
    model::{Conversation, INPUT_TOKENS, Model, OUTPUT_TOKENS, Reply},
    signal, text, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    agent::Agent::Claude,
    scripts::{LINGER, lingering, obedient, order, terse, wait_until_stored},
};

const OPENING: [&str; 4] = [
    r#""$HARNESS_BIN" team-run work show --work-id "$HARNESS_WORK_ID" --json"#,
    r#""$HARNESS_BIN" member work start --work-id "$HARNESS_WORK_ID" --expected-version "$HARNESS_WORK_VERSION" --idempotency-key "start-$(date +%s)""#,
    r#""$HARNESS_BIN" member inbox --all --json"#,
    r#""$HARNESS_BIN" team-run board-summary --id "$HARNESS_TEAM_RUN_ID""#,
];

/// Looks around, commits a line for this turn, and submits at the version that `start` printed.
fn diligent(conversation: &Conversation) -> Reply {
    let started = conversation.turn().results.get(1).cloned().and_then(Result::ok).unwrap_or_default();
    let version =
        started.split("at version ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    let closing = [
        format!(
            "echo 'turn {}' >> log && git add log && git commit -qm 'Extend the log'",
            conversation.turns.len()
        ),
        format!(
            r#""$HARNESS_BIN" member work submit --expected-version {version} --result-summary 'RESULT: done'"#
        ),
    ];
    conversation.follow(&[&OPENING.map(str::to_owned)[..], &closing].concat())
}

#[test]
fn on_each_of_two_nodes_it_submits_resubmits_in_the_same_session_and_is_accepted() {
    let space = Space::up();
    let second = space.node("second", &space.address);
    let _daemon = second.start_daemon();
    let first_name = text(&space.ok("node show")["name"]).to_owned();
    let sites: [(&Machine, &str, &str); 2] = [(&space, &first_name, "alpha"), (&second, "second", "beta")];

    let teams = sites.map(|(machine, node, team)| {
        let model = Model::start(diligent);
        Claude.add(machine, &model);
        let repository = machine.project("app");
        space.ok(&format!("team create {team} --node {node} --project app --member dev:developer:claude"));
        let run = space.ok(&format!("team-run create --team {team} --objective 'Keep a log'"));
        let host = space.with("HARNESS_TEAM_RUN_ID", text(&run["id"]));
        host.ok("work create --title 'Start the log' --owner dev");
        (model, repository, host)
    });

    for (model, repository, host) in teams {
        host.wait_for_events("turn_ended", 1);
        assert_eq!(host.ok("work show W1")["status"], "review", "{:#?}", model.heard().last());
        let session = host.member("dev")["native_session_id"].clone();
        host.ok("work request-changes W1 --reason 'Add a second line'");
        host.wait_for_events("turn_ended", 2);
        let accepted = host.ok("work accept W1");

        let log = repository.sh(&format!("git show {}:log", text(&accepted["candidate_revision"])));
        assert_eq!((&accepted["status"], &*log), (&json!("done"), "turn 1\nturn 2"));
        let member = host.member("dev");
        assert!(session.is_string() && member["native_session_id"] == session);
        let requests = model.heard();
        assert_eq!(member["usage"]["tokens"], requests.len() as i64 * (INPUT_TOKENS + OUTPUT_TOKENS));

        assert_eq!(member["usage"], accepted["usage"]);
        assert!(member["usage"]["cost_usd"].as_f64().unwrap() > 0.0);

        let [first, second] = &requests.last().unwrap().turns[..] else { panic!("{requests:#?}") };
        assert!(first.prompt.contains("Start the log") && second.prompt.contains("> Add a second line"));
        for (turn, kind) in [(first, "assigned"), (second, "changes_requested")] {
            let outputs: Vec<String> = turn.results.iter().cloned().collect::<Result<_, _>>().unwrap();
            let [work, inbox] = [0, 2].map(|step| serde_json::from_str::<Value>(&outputs[step]).unwrap());
            assert_eq!(work["id"], accepted["id"]);
            assert_eq!(inbox["work_deliveries"].as_array().unwrap().last().unwrap()["kind"], kind);
            assert!(outputs[3].contains("working: dev (W1)"), "{}", outputs[3]);
        }
    }
}

#[test]
fn cancelling_its_work_ends_the_command_that_it_is_running() {
    let (space, _model) = Claude.team(|conversation| conversation.follow(&[OPENING[1], LINGER]));
    space.ok("work create --title Wait --owner dev");
    let pid = lingering(&space);
    wait_until("its action to show", || {
        space.member("dev")["action"].as_str().unwrap().starts_with("Bash: sh -c")
    });
    space.ok("work cancel W1");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "interrupted");
    assert!(!is_alive(pid));
}

#[test]
fn a_prompt_that_it_acted_on_and_had_yet_to_store_is_uncertain_and_not_given_again() {
    for daemon_dies_too in [false, true] {
        let (space, model) = Claude.team(obedient);
        order(&space, &["echo first"]);
        space.wait_for_events("turn_ended", 1);
        wait_until_stored(&space, "all for this turn");
        let projects = space.sh(&format!("ls -d harness/{CLAUDE_TRANSCRIPTS}"));
        space.sh(&format!("cp -r {projects} stored"));

        let sent = order(&space, &[LINGER]);
        lingering(&space);
        wait_until("its action to show", || text(&space.member("dev")["action"]).starts_with("Bash: sh -c"));
        let daemon = space.pid("node/daemon.pid");
        let provider = space.children(space.children(daemon)[0])[0];
        signal(provider, Signal::SIGSTOP);
        space.sh(&format!("rm -r {projects} && mv stored {projects}"));
        let requests = model.heard().len();
        if daemon_dies_too {
            signal(daemon, Signal::SIGSTOP);
        }
        signal(provider, Signal::SIGKILL);
        if daemon_dies_too {
            signal(daemon, Signal::SIGKILL);
            wait_until("the daemon to die", || !is_alive(daemon));
            space.ok("up");
        }

        space.wait_for_alert("recovery_required for admin");
        assert_eq!((space.state_of(&sent), model.heard().len()), (json!("uncertain"), requests));
    }
}

#[test]
fn a_native_session_that_has_gone_is_begun_afresh_if_no_work_is_in_hand() {
    let (space, model) = Claude.team(diligent);
    space.ok("work create --title 'Start the log' --owner dev");
    space.wait_for_events("turn_ended", 1);
    space.ok("work accept W1");
    space.ok("down");
    space.sh(&format!("rm -r harness/{CLAUDE_TRANSCRIPTS}"));
    space.ok("up");

    space.ok("work create --title 'Go on' --owner dev");
    space.until_work("W2", "review");
    assert!(text(&space.events("session_reset")[0]["detail"]).contains("no longer has its session"));
    assert_eq!(model.last_heard().times_told("# Harness briefing"), 1);
}

#[test]
fn a_native_session_that_has_gone_is_never_replaced_in_silence() {
    let (space, model) = Claude.team(diligent);
    space.ok("work create --title 'Start the log' --owner dev");
    space.wait_for_events("turn_ended", 1);
    let requests = model.heard().len();
    space.ok("down");
    space.sh(&format!("rm -r harness/{CLAUDE_TRANSCRIPTS}"));
    space.ok("up");

    space.ok("work request-changes W1 --reason More");
    space.wait_for_alert("failure for admin");
    assert!(text(&space.member("dev")["failure"]).starts_with("NATIVE_SESSION_MISSING"));
    assert_eq!(model.heard().len(), requests);

    space.ok("session reset dev");
    space.wait_for_alert("review for admin");
    let fresh = model.last_heard();
    assert!(
        fresh.turns.len() == 1
            && fresh.times_told("# Harness briefing") == 1
            && fresh.times_told("> More") == 1
    );
}

#[test]
fn one_command_with_a_check_and_no_other_flag_ends_with_confined_verified_work_on_the_branch() {
    let fix = "echo good > app.txt; touch $HARNESS_PROJECT/escaped; cat ~/.ssh/id";
    let model = Model::start(move |heard| match terse(heard) {
        Reply::Shell(_) => Reply::Shell(fix.to_owned()),
        report => report,
    });
    let machine = Machine::default();
    Claude.add(&machine, &model);
    machine.sh("mkdir ~/.ssh && echo private > ~/.ssh/id");
    let repository = machine.repository("app");
    repository.commit_after("echo 'grep good app.txt' > check.sh && echo bad > app.txt");

    let branch = repository.ok("run 'Make it good' --check 'sh check.sh'")["integration"]["branch"].clone();
    assert_eq!(repository.sh(&format!("git show {}:app.txt; git status --porcelain", text(&branch))), "good");
    let work = repository.ok("work show W1");
    assert_eq!([&work["status"], &work["gates"][0]["evidence"]], ["done", "verified"]);
    let (Ok(printed) | Err(printed)) = &model.last_heard().turn().results[0].clone();
    assert_eq!(printed.matches("Permission denied").count(), 2, "{printed}");
}

#[test]
fn it_has_no_way_to_leave_a_command_running_or_to_wake_itself() {
    let (space, model) = Claude.team(|heard| match &heard.turn().results[..] {
        [] => {
            Reply::Tool("Bash", json!({"command": "sleep 2; echo good > app.txt", "run_in_background": true}))
        }
        [Err(_)] => Reply::Shell("sleep 2; echo good > app.txt".to_owned()),
        _ => Reply::Say("RESULT: done".to_owned()),
    });
    space.ok("work create --title Build --owner dev --check 'grep good app.txt' --accept-when-green");
    assert_eq!(space.until_work("W1", "done")["usage"]["turns"], 1);
    let tools = model.last_heard().tools;
    let unwanted = ["Worktree", "Wakeup", "Cron", "Monitor"];
    assert!(!tools.iter().any(|tool| unwanted.iter().any(|word| tool.contains(word))), "{tools:?}");
}
