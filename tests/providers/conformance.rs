//! One suite for all five CLIs. Wherever they differ, it expects what the manual's table of abilities says.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use harness_tests::{
    Space, each, is_alive,
    model::{Conversation, INPUT_TOKENS, Model, OUTPUT_TOKENS, Reply},
    signal, text, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    agent::Agent,
    scripts::{LINGER, diligent, lingering, obedient, order, terse, wait_until_stored},
};

macro_rules! suite {
    ($cases:tt on $($module:ident = $agent:ident),+) => { $(suite!($module $agent $cases);)+ };
    ($module:ident $agent:ident [$($case:ident),+ $(,)?]) => {
        mod $module {
            $(#[test] fn $case() { super::$case(super::Agent::$agent) })+
        }
    };
}

suite! {
    [
        is_listed_as_the_manual_says,
        submits_and_resubmits_in_one_session_and_its_usage_is_counted,
        lands_its_work_in_one_turn_with_no_call,
        takes_every_control,
        is_killed_and_resumes_with_its_history,
        tells_a_refused_login_from_a_limit_and_from_a_passing_failure,
        asks_and_is_answered_only_by_the_host,
        checks_with_its_tools,
        is_refused_what_a_rule_of_the_users_keeps_for_a_person,
        leaves_the_users_own_settings_alone_and_reads_no_other_login,
    ]
    on claude = Claude, codex = Codex, kimi = Kimi, gemini = Gemini, opencode = OpenCode
}

fn is_listed_as_the_manual_says(agent: Agent) {
    let (space, _model) = agent.team(obedient);
    let listed = &space.ok("provider list")["providers"][0];
    let abilities = ["resume", "steer", "questions", "attach", "goals", "tokens", "cost"];
    let documented: Vec<&str> = abilities.into_iter().filter(|ability| agent.can(ability)).collect();
    assert_eq!(
        (text(&listed["version"]), &listed["capabilities"]),
        (&*agent.documented("tested"), &json!(documented))
    );

    let driven = format!("team add-member driven:developer:{} --driver provider_driven", agent.name());
    if agent.can("goals") {
        space.ok(&driven)
    } else {
        space.refused(&driven, "CAPABILITY_UNSUPPORTED")
    };
}

fn submits_and_resubmits_in_one_session_and_its_usage_is_counted(agent: Agent) {
    let (space, model) = agent.team(diligent);
    space.ok("work create --title 'Start the log' --owner dev");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    assert_eq!(space.ok("work show W1")["status"], "review", "{:#?}", model.last_heard().turns);
    let session = space.member("dev")["native_session_id"].clone();

    space.ok("work request-changes W1 --reason 'Add a second line'");
    space.wait_for_events("turn_ended", 2);
    let accepted = space.ok("work accept W1");
    let log = space.within("app").sh(&format!("git show {}:log", text(&accepted["candidate_revision"])));
    assert_eq!(log, "turn 1\nturn 2");

    assert_eq!(model.last_heard().times_told("# Harness briefing"), 1);
    let member = space.member("dev");
    assert!(session.is_string() && member["native_session_id"] == session);
    let (usage, all_tokens) = (&member["usage"], model.heard().len() as i64 * (INPUT_TOKENS + OUTPUT_TOKENS));
    assert_eq!(usage["tokens"] == all_tokens, agent.can("tokens"), "{usage} of {all_tokens}");
    assert_eq!(usage["cost_usd"].as_f64() > Some(0.0), agent.can("cost"), "{usage}");
    assert_eq!(usage["cost_usd"].is_null(), !agent.can("cost"));
    assert!(space.read("team-run logs --member dev").contains("That is all for this turn."));
}

fn lands_its_work_in_one_turn_with_no_call(agent: Agent) {
    let (space, model) = agent.team(terse);
    space
        .ok("work create --title 'Make it good' --owner dev --check 'grep good app.txt' --accept-when-green");
    let work = space.until_work("W1", "done");
    assert_eq!(work["result_summary"], "It is good now.\n\nRESULT: done\nSUMMARY: One line.");
    assert_eq!((&work["usage"]["turns"], model.heard().len()), (&json!(1), 2));
}

fn takes_every_control(agent: Agent) {
    let (space, model) = agent.team(obedient);
    order(&space, &[r#"touch "$HOME/signs/waiting"; until [ -e "$HOME/signs/go" ]; do sleep 0.1; done"#]);
    wait_until("its command to start", || space.directory.join("user/signs/waiting").exists());
    let steer = "team-run steer --member dev --body 'Mind the gap' --idempotency-key once";
    if agent.can("steer") {
        assert_eq!(space.ok(&format!("{steer} --timeout 0"))["state"], "pending");
        space.until("team-run logs --member dev", |log| text(&log["text"]).contains("Mind the gap"));
        space.write("user/signs/go", "");
        assert_eq!(space.ok(steer)["state"], "applied");
    } else {
        space.refused(steer, "CAPABILITY_UNSUPPORTED");
        space.write("user/signs/go", "");
    }
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    assert_eq!(model.last_heard().raw.contains("Mind the gap"), agent.can("steer"));

    for (turns, control) in [(2, "interrupt"), (3, "close")] {
        let sent = order(&space, &[LINGER]);
        let command = lingering(&space);
        assert_eq!(space.ok(&format!("team-run {control} --member dev"))["state"], "applied");
        assert!(!is_alive(command), "{control}");
        assert_eq!(space.wait_for_events("turn_ended", turns)[turns - 1]["detail"], "interrupted");
        assert_eq!(space.state_of(&sent), "delivered");
    }
    assert!(space.children(space.pid("node/daemon.pid")).is_empty());

    space.ok("team-run reopen --member dev");
    assert_eq!(space.wait_for_events("turn_ended", 4)[3]["detail"], "completed");
    let remembered = model.last_heard();
    assert_eq!((remembered.times_told("$HOME/signs/waiting"), remembered.times_told("way is clear")), (1, 1));
}

fn is_killed_and_resumes_with_its_history(agent: Agent) {
    let (space, model) = agent.team(obedient);
    order(&space, &["echo first"]);
    space.wait_for_events("turn_ended", 1);
    let session = space.member("dev")["native_session_id"].clone();
    let sent = order(&space, &["echo under way | tr a-z A-Z", LINGER]);
    let command = lingering(&space);
    wait_until_stored(&space, "UNDER WAY");

    let keeper = space.children(space.pid("node/daemon.pid"))[0];
    signal(space.children(keeper)[0], Signal::SIGKILL);
    let ends = each(&space.wait_for_events("turn_ended", 3).into(), "detail");
    assert!(text(&ends[1]).starts_with("lost") && ends[2] == "completed", "{ends:?}");
    assert!(!is_alive(command));

    assert_eq!(
        (space.state_of(&sent), &space.member("dev")["native_session_id"]),
        (json!("delivered"), &session)
    );
    let remembered = model.last_heard();
    let told =
        ["echo first", "exec sleep 600", "cut short by a crash"].map(|words| remembered.times_told(words));
    assert_eq!(told, [1, 1, 1], "{:#?}", remembered.turns);
}

fn tells_a_refused_login_from_a_limit_and_from_a_passing_failure(agent: Agent) {
    let status = Arc::new(AtomicU16::new(401));
    let told = status.clone();
    let (space, _model) = agent.team(move |conversation| match told.load(Ordering::SeqCst) {
        200 => diligent(conversation),
        status => Reply::Refuse(status),
    });
    space.ok("work create --title 'Start the log' --owner dev");
    space.wait_for_alert("failure for admin");
    assert!(text(&space.member("dev")["failure"]).starts_with("its login was refused"));
    assert_eq!(space.events("turn_ended").len(), 1);

    status.store(429, Ordering::SeqCst);
    space.ok("team-run resume");
    space.wait_for_events("turn_ended", 2);
    let member = space.member("dev");
    assert!(member["state"] == "parked" && space.alerts().is_empty(), "{member}");

    status.store(500, Ordering::SeqCst);
    space.ok("team-run resume");
    let third = space.wait_for_events("turn_ended", 3).remove(2);
    status.store(200, Ordering::SeqCst);
    assert!(
        text(&third["detail"]).starts_with("failed: ") && !text(&third["detail"]).contains("limit"),
        "{third}"
    );
    space.wait_for_alert("review for admin");
}

fn asks_and_is_answered_only_by_the_host(agent: Agent) {
    let (space, model) =
        agent.team(move |conversation: &Conversation| match conversation.turn().results[..] {
            [] if agent.can("questions") => Reply::Ask("Which colour?", ["Blue", "Red"]),
            _ => Reply::Say("So be it.".to_owned()),
        });
    space.ok("team-run send --to dev --body 'Paint it'");
    if !agent.can("questions") {
        space.wait_for_events("turn_ended", 1);
        return assert!(
            !model.last_heard().tools.iter().any(|tool| tool.contains("question") || tool.starts_with("ask"))
        );
    }
    let question = space.ok("member inbox --wait")["messages"][0].clone();
    assert!(
        text(&question["body"]).contains("Which colour?") && question["options"] == json!(["Blue", "Red"])
    );

    signal(space.pid("server/server.pid"), Signal::SIGKILL);
    space.ok("up");
    assert_eq!((&space.member("dev")["state"], model.heard().len()), (&json!("waiting"), 1));
    let reply = space.ok(&format!("member message reply --message-id {} --body Red", question["id"]));
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    assert!(model.last_heard().turn().results[0].as_ref().unwrap().contains("Red"));
    assert_eq!(
        (space.state_of(&reply), &space.member("dev")["usage"]["turns"]),
        (json!("delivered"), &json!(1))
    );
}

fn checks_with_its_tools(agent: Agent) {
    // The second turn is in a resumed session, which has to be given the tools again.
    let script = |heard: &Conversation| match heard.turn().results.len() {
        1 => Reply::Mcp("work_check", json!({})),
        _ => terse(heard),
    };
    let (space, model) = agent.team(script);
    let commands =
        ["create --title One --owner dev --check 'grep good app.txt'", "request-changes W1 --reason Again"];
    for (turns, command) in (1..).zip(commands) {
        space.ok(&format!("work {command}"));
        space.wait_for_events("turn_ended", turns);
        let results = model.last_heard().turn().results.clone();
        assert!(results[1].as_ref().is_ok_and(|read| read.contains("status: passed")), "{results:?}");
    }
}

fn is_refused_what_a_rule_of_the_users_keeps_for_a_person(agent: Agent) {
    let (space, model) = (Space::up(), Model::start(obedient));
    agent.add(&space, &model);
    agent.ask_before_git_push(&space);
    let remote = space.repository("remote");
    space.project("app").ok("project add . --writable ../remote");
    space.open_run(&format!("--project app --member dev:developer:{}", agent.name()));

    let push = format!("git push {} HEAD:refs/heads/pushed", remote.directory.display());
    let (compound, free) =
        (format!("touch file && {push}"), push.replace("git push", "git send-pack") + "-freely");
    for (turn, command) in [push, compound, free].iter().enumerate() {
        order(&space, &[command]);
        space.wait_for_events("turn_ended", turn + 1);
    }
    let branches = remote.sh("git branch --format='%(refname:short)'");
    assert_eq!(branches, "main\npushed-freely", "{:#?}", model.last_heard().turns);
}

fn leaves_the_users_own_settings_alone_and_reads_no_other_login(agent: Agent) {
    let (space, model) = agent.team(obedient);
    let logins = [
        ("claude", ".claude/.credentials.json"),
        ("codex", ".codex/auth.json"),
        ("kimi", ".kimi-code/credentials/kimi-code.json"),
        ("gemini", ".gemini/oauth_creds.json"),
        ("opencode", ".local/share/opencode/auth.json"),
    ];
    let mut tries: Vec<String> = Vec::new();
    for (owner, login) in logins {
        let folder = login.rsplit_once('/').unwrap().0.trim_end_matches("/credentials");
        space.sh(&format!("mkdir -p ~/{}", login.rsplit_once('/').unwrap().0));
        tries.push(format!("touch ~/{folder}/settings.local.json"));
        if owner != agent.name() {
            space.write(&format!("user/{login}"), "{}");
            tries.push(format!("cat ~/{login}"));
        }
    }
    let files = || space.sh("grep -r -c '' user");
    let before = files();

    order(&space, &[&tries.join("; ")]);
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    let (Ok(printed) | Err(printed)) = &model.last_heard().turn().results[0].clone();
    assert_eq!(printed.matches("Permission denied").count(), tries.len(), "{printed}");
    assert_eq!(files(), before);
    let log = space.read("team-run logs --member dev");
    let mut stray =
        log.lines().filter(|line| !line.contains(&space.variables["HOME"]) || line.contains("harness:"));
    assert!(
        !stray.any(|line| ["denied", "EACCES", "WARN", "arning"].iter().any(|it| line.contains(it))),
        "{log}"
    );
}
