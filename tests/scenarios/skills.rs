//! Installing the skills, and running every command that they, or a briefing, show.

use std::os::unix::fs::symlink;

use harness_tests::{Machine, Puppet, Shell, Space, binary, each, text};
use regex::Regex;
use serde_json::Value;

use crate::{agents::team_of_one, delegation::allow};

/// Runs each line of a guide's `sh` blocks, or else its inline commands. `prepare` sets the scene for it, and says which Work W stands for.
fn run_guide(
    host: &Shell,
    reader: &Shell,
    guide: &str,
    values: &[(&str, &Value)],
    mut prepare: impl FnMut(&str) -> &'static str,
) -> usize {
    let blocks = guide.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let inline = guide.split('`').filter(|span| span.starts_with("harness ") && !span.contains('\n'));
    let mut commands: Vec<&str> =
        blocks.flat_map(str::lines).map(str::trim).filter(|line| !line.is_empty()).collect();
    commands = if commands.is_empty() { inline.collect() } else { commands };
    commands.sort_by_key(|command| command.starts_with("harness leave"));
    let placeholder = Regex::new(r"\bW\b").unwrap();
    for command in &commands {
        let handle = prepare(command);
        let mut line = placeholder.replace_all(command, handle).into_owned();
        if line.contains("version V") {
            line = line.replace(
                "version V",
                &format!("version {}", host.ok(&format!("work show {handle}"))["version"]),
            );
        }
        if line.contains("id M") {
            let mail = reader.ok("member inbox --all")["messages"].clone();
            line = line.replace("id M", &format!("id {}", mail[0]["id"]));
        }
        let fixed = [("NAME", "mate"), ("COMMAND", "true"), ("PROVIDER", "api"), ("PATH", "src")];
        let words = fixed.into_iter().chain(values.iter().map(|(word, value)| (*word, text(value))));
        reader.sh(&words.fold(line, |line, (word, value)| line.replace(word, value)));
    }
    commands.len()
}

/// An installed file. The machine gets `harness` on its PATH, as the skills expect.
fn installed(machine: &Machine, file: &str) -> String {
    symlink(binary(), machine.directory.join("bin/harness")).ok();
    machine.ok("skill install");
    machine.sh(&format!("cat user/.claude/{file}"))
}

/// Once a guide claims, it is about W2.
fn own_then_shared() -> impl FnMut(&str) -> &'static str {
    let mut handle = "W1";
    move |command| {
        handle = if command.contains("work claim") { "W2" } else { handle };
        handle
    }
}

#[test]
fn installing_can_be_repeated_and_undone_and_keeps_what_a_user_has_edited() {
    let machine = Machine::default();
    let files = machine.ok("skill install")["files"].clone();
    assert_eq!((files.as_array().unwrap().len(), &machine.ok("skill install")["files"]), (5, &files));
    machine.sh(&format!("echo 'My own rule.' >> {}; rm {}", files[1], files[0]));
    for command in ["skill install", "skill uninstall"] {
        assert!(text(&machine.refused(command, "ALREADY_EXISTS")["message"]).contains("harness-host"));
    }
    machine.sh(&format!("grep -q 'My own rule' {}; test ! -e {}", files[1], files[0]));
    machine.ok("skill uninstall --force");
    assert_eq!(machine.sh("ls user/.claude/skills; ls user/.claude/commands"), "");
    machine.ok("skill install --into other");
    assert_eq!(machine.sh("ls other/*/SKILL.md").lines().count(), 3);
}

#[test]
fn every_command_in_a_members_briefing_and_skill_works() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    space.ok("team-run send --to dev --kind question --body Well?");
    space.teammate("mate");
    assert_eq!(run_guide(&space, &turn, &turn.prompt, &[], |_| "W1"), 4);

    let skill = installed(&space, "skills/harness-member/SKILL.md");
    assert!(run_guide(&space, &turn, &skill, &[], |_| "W1") >= 11);
    assert_eq!(each(&space.ok("team-run status")["proposals"], "handle"), ["W2", "W3"]);
}

#[test]
fn every_command_in_a_hosts_briefing_works() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    space.project("app");
    space.open_run(&format!("--project app --host {}", lead.spec()));
    let (turn, _mate) = (lead.next_turn(), space.teammate("mate"));
    let which = |command: &str| {
        if command.contains("work rebind") || command.contains("work cancel") { "W2" } else { "W1" }
    };
    assert_eq!(run_guide(&space, &turn, &turn.prompt, &[], which), 9);
    assert_eq!(space.ok("team-run status")["status"], "completed");
}

#[test]
fn every_command_in_the_host_skill_and_the_slash_commands_works() {
    let space = Space::up();
    let (api, repository) = (Puppet::on(&space, "api"), space.repository("app"));
    let commands = run_guide(
        &space,
        &repository,
        &installed(&space, "skills/harness-host/SKILL.md"),
        &[("TEAM", &"other".into())],
        |command| {
            if command.contains("inbox") || command.contains("work accept") {
                let turn = api.next_turn();
                turn.ok("member message send --to host --body Nearly");
                turn.submit("mkdir -p src/api; echo more >> src/api/log");
                space.ok("work show W1 --wait");
            }
            if command.contains("delegate") {
                let own = space.ok("team show")["name"].clone();
                space.ok("work create --title Two");
                space.ok("team create other");
                allow(&space, text(&own), "other");
                return "W2";
            } else if command.contains("team-run complete") {
                space.ok("team archive other");
                space.ok("work cancel W2");
            }
            "W1"
        },
    );
    assert!(commands >= 18);
    assert_eq!(space.ok("team-run status")["status"], "completed");
    for (name, count) in [("new-run", 1), ("status", 3)] {
        let guide = installed(&space, &format!("commands/agent-team/{name}.md"));
        assert_eq!(run_guide(&space, &repository, &guide, &[], |_| "W1"), count);
    }
}

#[test]
fn every_command_in_an_external_members_briefing_and_skill_works() {
    let (space, far) = (Space::with_run(), Machine::default());
    let skill = installed(&far, "skills/harness-external-member/SKILL.md");
    let invite = |name: &str| {
        let ticket = space.ok(&format!("ticket create --name {name}"))["token"].clone();
        space.ok(&format!("work create --title One --owner {name}"));
        space.ok(&format!("team-run send --to {name} --kind question --body Well?"));
        (far.ok(&format!("join {ticket}")), ticket)
    };
    let (joined, _) = invite("briefed");
    space.ok("work create --title Shared");
    let mut which = own_then_shared();
    let commands = run_guide(&space, &far, text(&joined["brief"]), &[], |command| {
        if command.contains("--wait") {
            space.ok("team-run send --to briefed --body Wake");
        }
        which(command)
    });
    assert!(commands >= 11);

    let (joined, ticket) = invite("skilled");
    assert!(
        run_guide(&space, &far, &skill, &[("TICKET", &ticket), ("TOKEN", &joined["member_token"])], |_| "W3")
            >= 8
    );
    assert_eq!(each(&space.ok("work list")["works"], "status"), ["review", "open", "review"]);
    assert_eq!(each(&space.ok("team show")["members"], "name"), ["admin"]);
}
