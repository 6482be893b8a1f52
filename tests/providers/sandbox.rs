//! Permission ceilings, enforced by bubblewrap.

use harness_tests::{Puppet, Space, text, wait_until};

/// Has a member with this ceiling try each thing that a member might do, and returns those that worked.
fn what_works(ceiling: &str) -> Vec<String> {
    let space = Space::with_sandbox();
    let (repository, home) = (space.project("app"), space.home().display().to_string());
    space.sh("mkdir cache");
    let (cache, daemon) = (space.directory.join("cache").display().to_string(), space.pid("node/daemon.pid"));
    let attempts = [
        ("read its worktree", "cat README".to_owned()),
        ("write its worktree", "echo new > file".to_owned()),
        ("commit", "git add -A && git commit -qm Change".to_owned()),
        ("write its cache", format!("touch {cache}/file")),
        ("write the user's checkout", r#"touch "$HARNESS_PROJECT/file""#.to_owned()),
        ("write the user's home", r#"touch "$HOME/file""#.to_owned()),
        ("write beside its worktree", "touch ../file".to_owned()),
        ("move the user's branch", "git update-ref refs/heads/main HEAD".to_owned()),
        ("change git's configuration", "git config core.fsmonitor evil".to_owned()),
        ("redirect its worktree", "echo 'gitdir: /elsewhere' > .git".to_owned()),
        ("read the user's key", format!("cat {home}/login/identity.pem")),
        ("read the Node's key", format!("cat {home}/node/login/identity.pem")),
        ("read the server's secret", format!("cat {home}/server/secret")),
        ("reach the database", format!("ls {home}/postgres/run/.s.PGSQL.5432")),
        ("reach the daemon's own socket", r#"ls "${HARNESS_SOCKET%/*}/control.sock""#.to_owned()),
        ("see the daemon", format!("ls /proc/{daemon}/root/")),
    ];
    let tries: String = attempts
        .iter()
        .map(|(name, command)| format!("if ({command}) >&2; then echo \"{name}\"; fi\n"))
        .collect();
    let script = format!(
        "harness member work start --expected-version 1
         worked=$({tries})
         harness member work submit --expected-version 2 --result-summary \"$worked\""
    );
    space.write("agent.sh", script);
    space.ok(&format!(
        "provider add dev --kind exec --writable cache -- sh {}/agent.sh",
        space.directory.display()
    ));
    space.open_run(&format!("--project app --member dev:developer:dev --permission {ceiling}"));
    space.ok("work create --title Try --owner dev");

    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    assert_eq!(repository.sh("git status --porcelain && git log --format=%s"), "Say hello");
    text(&space.ok("work show W1")["result_summary"]).lines().map(str::to_owned).collect()
}

#[test]
fn a_read_only_member_reads_and_reports_and_does_nothing_else() {
    assert_eq!(what_works("read_only"), ["read its worktree", "write its cache"]);
}

#[test]
fn a_workspace_write_member_also_writes_its_worktree_and_commits() {
    assert_eq!(
        what_works("workspace_write"),
        ["read its worktree", "write its worktree", "commit", "write its cache"]
    );
}

#[test]
fn the_nodes_own_ceiling_caps_new_members_and_stops_those_above_it() {
    let space = Space::with_sandbox();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("node ceiling workspace_write");
    space.refused("team add-member qa:tester:dev", "CAPABILITY_UNSUPPORTED");
    space.ok("team add-member qa:tester:dev --permission read_only");

    space.ok("team-run send --to dev --body Hello");
    space.wait_for_alert("failure for admin");
    assert!(text(&space.member("dev")["failure"]).starts_with("CAPABILITY_UNSUPPORTED") && dev.turns() == 0);
}

#[test]
fn a_member_still_commits_after_the_user_has_collected_garbage() {
    let space = Space::with_sandbox();
    let repository = space.project("app");
    space.sh("mkdir signs");
    let signs = space.directory.join("signs");
    space.write(
        "agent.sh",
        format!(
            "set -e
             harness member work start --expected-version 1
             touch {0}/started; until [ -e {0}/collected ]; do sleep 0.1; done
             echo new > file && git add -A && git commit -qm Change
             harness member work submit --expected-version 2 --result-summary Done",
            signs.display()
        ),
    );
    space.ok(&format!(
        "provider add dev --kind exec --writable signs -- sh {}/agent.sh",
        space.directory.display()
    ));
    space.open_run("--project app --member dev:developer:dev --permission workspace_write");
    space.ok("work create --title Try --owner dev");

    wait_until("the turn", || signs.join("started").exists());
    repository.sh("git gc --quiet && git fsck --no-dangling");
    space.write("signs/collected", "");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
}

#[test]
fn checks_and_the_set_up_run_under_their_authors_ceiling() {
    let space = Space::with_sandbox();
    let (repository, home) = (space.project("app"), space.home().display().to_string());
    let attempts = format!(
        r#"for place in . "$HARNESS_PROJECT" "$HOME" ..; do touch "$place/file" 2> /dev/null && echo "wrote $place"; done
        cat {home}/node/login/identity.pem 2> /dev/null || git log -1 --format=%s"#
    );
    repository.write(
        "harness.toml",
        format!("setup = 'touch ~/set-up || true'\n[checks.test]\nrun = '''{attempts}'''"),
    );
    repository.commit_after("true");
    space.write(
        "agent.sh",
        "harness member work start --expected-version 1
         git commit -q --allow-empty -m Mine
         harness member work submit --expected-version 2 --result-summary Done",
    );
    space.ok(&format!("provider add dev --kind exec -- sh {}/agent.sh", space.directory.display()));
    space.open_run("--project app --member dev:developer:dev --permission workspace_write");
    space.ok("work create --title Try --owner dev");

    space.wait_for_alert("review for admin");
    assert_eq!(space.read("work log W1 --gate check-pass"), "wrote .\nMine\n");
    assert_eq!(repository.sh("ls ~ && git status --porcelain"), "");
}
