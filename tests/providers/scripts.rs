//! What the scripted model has its agents do.

use harness_tests::{
    Machine,
    model::{Conversation, Reply},
    wait_for,
};

/// Runs until it is ended. The first thing that it does is to say which process it is.
pub const LINGER: &str = r#"sh -c 'echo $$ > "$HOME/signs/lingering"; exec sleep 600'"#;

/// The process that is running [`LINGER`].
#[track_caller]
pub fn lingering(machine: &Machine) -> i32 {
    let note = machine.directory.join("user/signs/lingering");
    let pid = wait_for("the command to start", || std::fs::read_to_string(&note).ok()?.trim().parse().ok());
    std::fs::remove_file(note).unwrap();
    pid
}

/// An agent writes its history some time after the event.
#[track_caller]
pub fn wait_until_stored(machine: &Machine, words: &str) {
    let search = format!("grep -rlF '{words}' harness/node/workspaces/*/*/state || true");
    wait_for("the agent to store its history", || machine.sh(&search).lines().next().map(drop));
}

/// Runs the commands that its mail or its Work's context gives it, each on a line that starts with `$ `.
pub fn obedient(conversation: &Conversation) -> Reply {
    let commands: Vec<&str> =
        conversation.turn().prompt.lines().filter_map(|line| line.strip_prefix("> $ ")).collect();
    conversation.follow(&commands)
}

/// Mails `dev` commands for [`obedient`] to run.
pub fn order(machine: &Machine, commands: &[&str]) -> serde_json::Value {
    let body: String = commands.iter().map(|command| format!("$ {command}\n")).collect();
    machine.feed("--json team-run send --to dev --body-file -", body.as_bytes()).json()
}

/// Starts its Work, commits a line for this turn, and submits at the version that `start` printed.
pub fn diligent(conversation: &Conversation) -> Reply {
    let started = conversation.turn().results.first().cloned().and_then(Result::ok).unwrap_or_default();
    let version =
        started.split("at version ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    conversation.follow(&[
        r#"harness member work start --expected-version "$HARNESS_WORK_VERSION""#.to_owned(),
        format!(
            "echo 'turn {}' >> log && git add log && git commit -qm 'Extend the log'",
            conversation.turns.len()
        ),
        format!("harness member work submit --expected-version {version} --result-summary 'RESULT: done'"),
    ])
}

/// Edits a file and reports, and never calls Harness.
pub fn terse(conversation: &Conversation) -> Reply {
    match conversation.follow(&["echo good > app.txt"]) {
        Reply::Say(_) => Reply::Say("It is good now.\n\nRESULT: done\nSUMMARY: One line.".to_owned()),
        edit => edit,
    }
}
