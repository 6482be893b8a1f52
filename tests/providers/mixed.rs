//! Different agents in one Team: side by side, and one after another on the same Work.

use harness_tests::{
    Space, each, is_alive,
    model::{Conversation, Model, Reply},
    signal, text, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::agent::Agent::{Claude, Codex, Kimi};

/// It leaves a file uncommitted and hangs. After the crash, it commits what it finds.
fn play(conversation: &Conversation) -> Reply {
    let member = conversation.member();
    conversation.follow(&match conversation.turns.len() {
        1 => [
            format!("harness member work start --expected-version 1 && pwd > {member}.txt"),
            format!(r#"sh -c 'echo $$ > "$HOME/signs/pid.{member}"; exec sleep 600'"#),
        ],
        _ => [
            format!("pwd >> {member}.txt && git add . && git commit -qm 'Add {member}.txt'"),
            "harness member work submit --expected-version 2 --result-summary 'RESULT: done'".to_owned(),
        ],
    })
}

#[test]
fn claude_codex_and_kimi_finish_a_run_whose_daemon_is_killed_in_the_middle_of_their_turns() {
    let (space, model) = (Space::up(), Model::start(play));
    let repository = space.project("app");
    space.open_run("--project app");
    let names = [Claude, Codex, Kimi].map(|agent| {
        agent.add(&space, &model);
        space.ok(&format!("team add-member {0}:developer:{0}", agent.name()));
        space.ok(&format!("work create --title Write --owner {}", agent.name()));
        agent.name()
    });
    wait_until("all three to hang", || {
        space.sh("cat user/signs/pid.* 2> /dev/null || true").lines().count() == 3
    });
    space.wait_for_events("turn_started", 3);
    let sessions = || each(&space.ok("session list")["sessions"], "native_session_id");
    let (before, commands) = (sessions(), space.sh("cat user/signs/pid.*"));

    signal(space.pid("node/daemon.pid"), Signal::SIGKILL);
    space.ok("up");
    assert!(!commands.lines().any(|pid| is_alive(pid.parse().unwrap())));
    space.wait_for_events("turn_ended", 6);

    assert!(before.iter().all(Value::is_string) && sessions() == before);
    for (number, name) in (1..).zip(names) {
        let work = space.ok(&format!("work accept W{number}"));
        let folders = repository.sh(&format!("git show {}:{name}.txt", text(&work["candidate_revision"])));
        let (first, second) = folders.split_once('\n').unwrap();
        assert!(work["owner"] == name && first == second);

        let last = model.heard().into_iter().rfind(|heard| heard.member() == name).unwrap();
        let told = ["assigned W", "cut short by a crash"].map(|words| last.times_told(words));
        assert_eq!((last.turns.len(), told), (2, [1, 1]), "{name}");
    }
    assert_eq!(space.ok("team-run complete")["status"], "completed");
}

#[test]
fn a_quota_in_the_middle_of_work_moves_it_from_claude_to_codex_and_it_lands() {
    let runs_out = Model::start(|conversation| match conversation.follow(&["echo begun > notes.txt"]) {
        Reply::Say(_) => Reply::Refuse(429),
        command => command,
    });
    let carries_on =
        Model::start(|conversation| match conversation.follow(&["echo finished >> notes.txt"]) {
            Reply::Say(_) => Reply::Say("RESULT: done".to_owned()),
            command => command,
        });
    let space = Space::up();
    Claude.add(&space, &runs_out);
    Codex.add(&space, &carries_on);
    let repository = space.repository("app");
    space.write("plan.md", "- [ ] Write the notes\n");

    let run = repository.ok(
        "run --plan ../plan.md --member dev:developer:claude --agents 1 --fallback codex --check 'grep finished notes.txt'",
    );
    assert_eq!(
        repository.sh(&format!("git show {}:notes.txt", text(&run["integration"]["head"]))),
        "begun\nfinished"
    );
    assert!(
        text(&repository.events("member_fell_back")[0]["detail"]).starts_with("dev-1: from claude to codex")
    );
    let told = carries_on.last_heard().turn().prompt.clone();
    assert!(
        told.contains("earlier session, on claude") && told.contains("Not committed: notes.txt"),
        "{told}"
    );
    assert_eq!(run["usage"]["turns"], 2);
}
