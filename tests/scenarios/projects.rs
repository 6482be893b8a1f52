//! Real repositories: their settings, their oddities, and the user's own checkout.

use harness_tests::{Machine, Puppet, Space, each, text, wait_until};
use serde_json::Value;

use crate::gates::{SETTINGS, checked_team};

#[test]
fn a_whole_run_leaves_an_awkward_repository_as_it_was() {
    let space = Space::up();
    let (library, repository) = (space.repository("library"), space.repository("my app's é"));
    repository.write("harness.toml", "[checks.test]\nrun = 'grep hello \"lib x/README\"'");
    repository.commit_after(&format!(
        "git branch -m trunk && git -c protocol.file.allow=always submodule -q add {} 'lib x'",
        library.directory.display()
    ));
    repository.sh("git branch topic && echo staged > README && git add README && echo edited >> README
         touch untracked 'lib x/untracked'
         for hook in post-checkout post-merge reference-transaction; do
             printf '#!/bin/sh\\n[ -n \"$HARNESS_CAPABILITY\" ] || touch ~/hooked' > .git/hooks/$hook
             chmod +x .git/hooks/$hook
         done");
    let snapshot = || {
        let each =
            "git status --porcelain && git diff && git diff --cached && git reflog && git config --list
                    git for-each-ref | grep -v 'refs/\\(heads/\\)\\?harness/'";
        repository.sh(&format!("ls -A ~; {each}; cd 'lib x'; {each}"))
    };
    let before = snapshot();

    let spec = Puppet::scripted(
        &space,
        "dev",
        "harness member work start --expected-version $HARNESS_WORK_VERSION
         (cd 'lib x' && echo $HARNESS_WORK_ID >> README && git commit -qam Extend)
         git commit -qam 'Use the new library' && touch scrap
         harness member work submit --expected-version 2 --result-summary Done --candidate-revision HEAD",
    );
    space.write(
        "plan.toml",
        "[[work]]\nkey = 'a'\ntitle = 'One'\nowner = 'dev'\naccept_when_green = true
         [[work]]\ntitle = 'Two'\nowner = 'dev'\ndepends_on = ['a']\naccept_when_green = true",
    );
    let run = repository.ok(&format!("run 'Ship it' --member {spec} --plan ../plan.toml"));
    assert_eq!(run["status"], "completed", "{run:#}");
    let branch = text(&run["integration"]["branch"]);
    let landed = repository.sh(&format!("git -C 'lib x' show $(git rev-parse '{branch}:lib x'):README"));
    assert_eq!((landed.lines().count(), &run["integration"]["base"]), (3, &Value::from("trunk")));
    assert_eq!(snapshot(), before);

    repository.ok("team archive");
    wait_until("the worktrees to go", || space.worktrees().is_empty());
    assert_eq!(snapshot(), before);
    repository.sh("git fsck --no-progress");
}

#[test]
fn a_repository_with_no_commits_or_no_room_for_branches_is_refused_by_name() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.sh("git init -q empty");
    for command in ["project add .", &format!("run Start --member {}", dev.spec())] {
        assert!(
            text(&space.within("empty").refused(command, "INVALID_ARGUMENT")["message"])
                .ends_with("has no commits")
        );
    }
    let crowded = space.repository("crowded");
    crowded.sh("git branch harness");
    crowded.refused("project add .", "ALREADY_EXISTS");
}

#[test]
fn a_mistake_in_the_settings_is_named_with_its_line() {
    let machine = Machine::default();
    let repository = machine.repository("app");
    let mistakes = [
        ("[checks.test]\nrun = 'true'\ntimeout = 5", "INVALID_ARGUMENT", "line 3"),
        ("\ngates = ['chek-pass']", "INVALID_ARGUMENT", "line 2"),
        ("gates = ['check-pass:tset']\n[checks.test]\nrun = 'true'", "NOT_FOUND", "check-pass:tset"),
        ("copy = ['../.env']", "INVALID_ARGUMENT", "not inside the project"),
        ("base = 'develop'", "NOT_FOUND", "\"develop\""),
        ("version = 2", "CAPABILITY_UNSUPPORTED", "version 2"),
    ];
    for (settings, code, cause) in mistakes {
        repository.write("harness.toml", settings);
        repository.commit_after("true");
        let refusal = repository.refused("project add .", code);
        assert!(text(&refusal["message"]).contains(cause), "{refusal}");
    }
    repository.write("harness.toml", format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n")));
    repository.commit_after("true");
    repository.ok("project add .");
}

#[test]
fn settings_that_break_during_a_run_hold_the_work_up_until_they_are_mended() {
    let (space, dev, repository) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    repository.commit_after("echo 'typo = 1' >> harness.toml");
    turn.submit("touch one");
    space.wait_for_alert("gate_trouble for admin");
    assert!(text(&space.refused("work accept W1", "GATE_NOT_PASSED")["message"]).contains("line 3"));

    repository.commit_after("git checkout -q HEAD~ harness.toml");
    space.ok("work rerun W1");
    space.ok("work show W1 --wait");
    assert_eq!(space.ok("work accept W1")["status"], "done");
}

#[test]
fn init_writes_settings_that_harness_can_read_for_each_kind_of_project() {
    let machine = Machine::default();
    let npm = r#"echo '{"scripts": {"test": "jest", "lint": "eslint ."}}' > package.json"#;
    let kinds = [
        ("touch Cargo.toml", vec!["cargo test --workspace"]),
        (npm, vec!["npm run test", "npm run lint"]),
        ("touch requirements.txt", vec![".venv/bin/python -m pytest"]),
        ("touch go.mod uv.lock", vec!["uv run --with pytest pytest", "go test ./..."]),
    ];
    for (number, (files, commands)) in kinds.into_iter().enumerate() {
        let repository = machine.repository(&format!("app{number}"));
        repository.refused("init", "NOT_FOUND");
        repository.sh(files);
        assert_eq!(each(&repository.ok("init")["checks"], "run"), commands);
        repository.refused("init", "ALREADY_EXISTS");
        repository.commit_after("true");
        repository.ok("project add .");
    }
}

#[test]
fn the_doctor_runs_the_checks_on_the_base_with_no_stack_and_leaves_nothing() {
    let machine = Machine::default();
    let repository = machine.repository("app");
    repository.sh("touch .env .env.local && echo .env.local > .gitignore");
    repository.ok(r#"init --check "echo 'it says' && cat needed""#);
    assert_eq!(repository.sh("grep ^copy harness.toml"), r#"copy = [".env.local"]"#);
    repository.commit_after("true");
    repository.write("needed", "only in the checkout");
    let report = repository.run("doctor --checks");
    assert!(report.status == Some(1) && report.stdout.contains("needed: No such file"), "{report:#?}");

    repository.commit_after("true");
    let checks = repository.run("--json doctor --checks").json()["checks"].clone();
    let test = checks.as_array().unwrap().iter().find(|check| check["name"] == "check test").unwrap();
    assert!(text(&test["detail"]).contains("exited with status 0"), "{test}");
    assert_eq!(machine.worktrees(), [""; 0]);
}

#[test]
fn a_reviewer_on_another_machine_gets_the_diff_and_a_bundle_of_only_what_it_lacks() {
    let (space, dev, repository) = checked_team("");
    repository.commit_after("head -c 5000000 /dev/urandom > large");
    space.ok("team sync");
    let guest = space.teammate("guest");
    space.ok("work create --title One --owner dev");
    guest.refused("work checkout W1", "NOT_FOUND");
    let commit = dev.next_turn().submit(r"printf 'red \033[31m\n' > 'é b'");
    let diff = guest.read("work diff W1");
    assert!(diff.contains("+++ b/é b") && diff.contains("+red") && !diff.contains('\x1b'), "{diff}");

    assert!(guest.ok("work checkout W1 --into fresh")["bundle_bytes"].as_i64() > Some(5_000_000));
    assert_eq!(guest.within("fresh").sh("git fsck --no-progress && git rev-parse HEAD"), commit);
    guest.refused("work checkout W1 --into fresh", "ALREADY_EXISTS");

    guest.sh(&format!("git clone -q --no-local --single-branch {} clone", repository.directory.display()));
    let clone = guest.within("clone");
    clone.write("README", "unsaved");
    clone.refused("work checkout W1", "WORKSPACE_DIRTY");
    clone.sh("git checkout -q README && echo 'é b' > .git/info/exclude && echo mine > 'é b'");
    clone.refused("work checkout W1", "WORKSPACE_DIRTY");
    clone.sh("grep mine 'é b' && rm 'é b' && git prune --expire=now && git gc -q --prune=now");
    let bytes = clone.ok("work checkout W1")["bundle_bytes"].as_i64().unwrap();
    assert!((1..5000).contains(&bytes) && clone.sh("git rev-parse HEAD") == commit);
}
