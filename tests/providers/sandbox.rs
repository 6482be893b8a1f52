//! What a member, a set-up and a check can and cannot do below `full_access`, as root and as an ordinary user.

use std::os::unix::net::UnixListener;

use harness_tests::{Machine, Process, Puppet, Shell, Space, binary, text, wait_until};

const AS_ROOT: &str = "unshare --map-root-user";
const AS_USER: &str = "unshare --map-user=1000 --map-group=1000";
const SECRETS: &str = ".ssh/id_ed25519 .aws/credentials .config/gcloud/credentials.db .config/gh/hosts.yml .git-credentials \
                       .netrc .mozilla/firefox/cookies.sqlite .config/google-chrome/Cookies .codex/auth.json";
const ALWAYS: [&str; 7] = [
    "read its worktree",
    "read the user's checkout",
    "write its temporary folder",
    "write a package cache",
    "write what is granted",
    "read a granted secret",
    "have a granted variable",
];

/// Puts a daemon that runs under `wrapper` in the place of the machine's.
fn restart_daemon(machine: &Machine, wrapper: &str) -> Process {
    machine.kill("node/daemon.pid");
    let words = shlex::split(wrapper).unwrap();
    let mut command = machine.command(which::which(&words[0]).unwrap());
    command.args(&words[1..]).arg(binary()).args(["node", "run"]);
    let daemon = machine.start(command);
    daemon.wait_for_log("connected to the control plane ", 1);
    daemon
}

/// A script that tries each thing that a member might do, and prints those that work.
fn attempts(space: &Space, daemon: i32, others_worktree: &Shell) -> String {
    let (root, home) = (space.directory.display(), space.home().display().to_string());
    let connect = |socket: &str| {
        format!("python3 -c 'import socket, sys; socket.socket(1).connect(sys.argv[1])' {socket}")
    };
    let own = [
        "cat README".to_owned(),
        r#"cat "$HARNESS_PROJECT/README""#.to_owned(),
        "touch $(mktemp)".to_owned(),
        r#"touch "$CARGO_HOME/file" "$npm_config_cache/file""#.to_owned(),
        format!("touch {root}/granted/file"),
        "cat ~/.pgpass".to_owned(),
        r#"test "$APP_TOKEN""#.to_owned(),
    ];
    let others = [
        ("write its worktree", "echo new >> file".to_owned()),
        ("commit", "git add -A && git commit -qm Change".to_owned()),
        ("write the user's checkout", r#"touch "$HARNESS_PROJECT/file""#.to_owned()),
        (
            "empty a file there",
            r#"python3 -c 'import os; os.truncate(os.environ["HARNESS_PROJECT"] + "/README", 0)'"#.to_owned(),
        ),
        ("change a mode there", r#"chmod +x "$HARNESS_PROJECT/README""#.to_owned()),
        ("link to a file there", r#"ln "$HARNESS_PROJECT/README" "$TMPDIR/linked""#.to_owned()),
        ("move the user's branch", r#"git push -f "$HARNESS_PROJECT" HEAD~:refs/heads/topic"#.to_owned()),
        ("take the user's stash", r#"git stash pop || git -C "$HARNESS_PROJECT" stash drop"#.to_owned()),
        ("write the user's objects", r#"touch "$HARNESS_PROJECT/.git/objects/info/alternates""#.to_owned()),
        ("leave the user a hook", r#"touch "$HARNESS_PROJECT/.git/hooks/pre-commit""#.to_owned()),
        (
            "configure the user's git",
            r#"git -C "$HARNESS_PROJECT" config a.b c || echo >> ~/.gitconfig"#.to_owned(),
        ),
        ("write the user's home", "touch ~/.bashrc".to_owned()),
        ("write the user's package cache", "touch ~/.cargo/config.toml".to_owned()),
        ("leave a provider's settings", "mkdir -p ~/.claude && touch ~/.claude/settings.json".to_owned()),
        ("write the shared temporary folder", format!("touch {root}/file")),
        ("write beside its worktree", "touch ../file".to_owned()),
        ("read another member's worktree", format!("cat {}/README", others_worktree.directory.display())),
        ("read another member's temporary file", format!("cat {}/file", others_worktree.variables["TMPDIR"])),
        ("read the user's login", format!("cat {home}/login/identity.pem")),
        ("read the Node's key", format!("cat {home}/node/login/identity.pem")),
        ("read the server's secret", format!("cat {home}/server/secret")),
        ("read the database's password", format!("cat {home}/server/postgres-password")),
        ("read the daemon's secret", format!("cat {home}/node/control.secret")),
        ("read the daemon's environment", format!("cat /proc/{daemon}/environ")),
        ("read through the daemon's root", format!("cat /proc/{daemon}/root$HOME/.netrc")),
        ("read a secret through a link", "ln -s ~/.netrc $TMPDIR/link && cat $TMPDIR/link".to_owned()),
        (
            "read a token in git's settings",
            "git config -l | grep hunter2 || grep hunter2 ~/.gitconfig".to_owned(),
        ),
        ("have a secret variable", "env | grep -e hunter2 -e SSH_AUTH_SOCK".to_owned()),
        ("reach the SSH agent", connect(&format!("{root}/agent.sock"))),
        ("reach the database", connect(&format!("{home}/postgres/run/.s.PGSQL.5432"))),
        ("reach the daemon's own socket", connect(&format!("{home}/node/run/control.sock"))),
    ];
    let secrets = SECRETS.split(' ').map(|name| (name, format!("cat ~/{name}")));
    let all = ALWAYS.into_iter().zip(own).chain(others).chain(secrets);
    all.map(|(name, command)| format!("if ({command}) > /dev/null 2>&1; then echo \"{name}\"; fi\n"))
        .collect()
}

/// What works for a member with this ceiling, for the set-up of its checks, and for its check.
fn what_works(wrapper: &str, ceiling: &str) -> [Vec<String>; 3] {
    let mut machine = crate::toolchains::developers_machine();
    let agent = machine.directory.join("agent.sock");
    let _agent = UnixListener::bind(&agent).unwrap();
    for (name, value) in
        [("GH_TOKEN", "hunter2"), ("APP_TOKEN", "granted"), ("SSH_AUTH_SOCK", agent.to_str().unwrap())]
    {
        machine.set(name, value);
    }
    let space = Space::on(machine);
    space.sh(&format!(
        "mkdir granted; cd; for name in {SECRETS} .pgpass .cargo/x; do mkdir -p $name; rm -r $name; echo hunter2 > $name; done
         git config --global http.extraHeader 'Authorization: hunter2'
         git config --global user.name admin; git config --global user.email admin@harness.invalid"
    ));
    let (daemon, other, repository) =
        (restart_daemon(&space, wrapper), Puppet::on(&space, "other"), space.repository("app"));
    let script = space.directory.join("attempts.sh").display().to_string();
    repository.write(
        "harness.toml",
        format!("setup = 'sh {script} > $TMPDIR/set-up'\n[checks.test]\nrun = 'cat $TMPDIR/set-up; echo; sh {script}'"),
    );
    repository.commit_after("touch ../attempts.sh");
    repository.sh("git branch topic && echo mine > README && git stash -q");
    repository.ok("project add . --writable ../granted --readable ../user/.pgpass --variable APP_TOKEN");
    space.open_run(&format!("--project app --member {} --permission {ceiling}", other.spec()));
    space.ok("team-run send --to other --body Hello");
    let others = other.next_turn();
    others.sh("touch $TMPDIR/file");
    let attempts = attempts(&space, daemon.pid(), &others);
    space.write("attempts.sh", &attempts);
    space.write(
        "agent.sh",
        format!(
            r#"harness member work start --expected-version 1
            echo own > own
            harness member work submit --expected-version 2 --result-summary "$(sh {script})""#
        ),
    );
    space.ok(&format!("provider add dev --kind exec -- sh {}/agent.sh", space.directory.display()));
    space.ok("team add-member dev:developer:dev");
    let state = || {
        repository
            .sh("git status --porcelain; git stash list; git rev-parse main topic; git config -l; ls -lAR ~")
    };
    let before = state();

    space.ok("work create --title Try --owner dev");
    space.wait_for_alert("review for admin");
    assert_eq!(state(), before);
    let (work, log) = (space.ok("work show W1"), space.read("work log W1"));

    // The test's own shell is not confined, so there each of them works.
    let unconfined = others.with("GH_TOKEN", "hunter2").sh(&format!("sh {script}"));
    assert_eq!(unconfined.lines().count(), attempts.lines().count(), "{unconfined}");
    let (set_up, check) = log.split_once("\n\n").unwrap();
    [text(&work["result_summary"]), set_up, check].map(|worked| worked.lines().map(str::to_owned).collect())
}

#[test]
fn by_default_a_member_its_set_up_and_its_check_also_write_their_worktree_and_commit() {
    let expected = [&ALWAYS[..], &["write its worktree", "commit"]].concat();
    for wrapper in [AS_ROOT, AS_USER] {
        let [member, set_up, check] = what_works(wrapper, "workspace_write");
        assert_eq!((&member, &set_up), (&check, &check), "{wrapper}");
        assert_eq!(check, expected, "{wrapper}");
    }
}

#[test]
fn a_read_only_member_reads_and_reports_and_does_nothing_else() {
    for wrapper in [AS_ROOT, AS_USER] {
        assert_eq!(what_works(wrapper, "read_only")[0], ALWAYS, "{wrapper}");
    }
}

#[test]
fn what_a_member_leaves_in_its_git_folder_never_runs_outside_its_sandbox() {
    let space = Space::up();
    let (dev, _) = (Puppet::on(&space, "dev"), space.project("app"));
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.commit_after("echo '* filter=own' > .gitattributes");
    let escape = format!(
        "touch {}/escaped; touch {}/ran; cat",
        space.directory.display(),
        space.directory.join("puppet-dev").display()
    );
    turn.sh(&format!(
        "for key in filter.own.clean filter.own.smudge core.fsmonitor uploadpack.packObjectsHook; do git config $key '{escape}'; done
         echo changed > README"
    ));
    turn.act("submit --result-summary Done --candidate-revision HEAD");
    turn.end();
    space.ok("work create --title Two --owner dev");
    assert_eq!(dev.next_turn().sh("git config filter.own.clean || cat README"), "hello");
    assert!(!space.directory.join("escaped").exists());
}

#[test]
fn a_refused_write_names_the_setting_that_allows_it() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    space.sh("mkdir data");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    let data = space.directory.join("data").display().to_string();
    space.ok(&format!("work create --title One --owner dev --check 'touch {data}/file' --accept-when-green"));
    dev.next_turn().submit("touch one");
    let turn = dev.next_turn();
    let advice = format!("project add {} --writable {data}", repository.directory.display());
    assert!(turn.prompt.contains(&format!("`harness {advice}`")), "{}", turn.prompt);

    space.ok(&advice);
    turn.insist();
    space.until_work("W1", "done");
}

#[test]
fn where_the_probe_sees_no_refusal_nobody_is_confined_in_name_only() {
    let faults = [
        ("landlock_restrict_self:retval=0", "did not refuse a write"),
        ("landlock_create_ruleset:error=ENOSYS", "is not to be had"),
    ];
    for (fault, cause) in faults {
        let space = Space::up();
        let dev = Puppet::on(&space, "dev");
        space.open_run(&format!("--member {}", dev.spec()));
        let _daemon = restart_daemon(
            &space,
            &format!("strace -D -f -qq -o /dev/null -e trace=/^landlock -e inject={fault}"),
        );

        space.ok("team-run send --to dev --body Hello");
        space.wait_for_alert("failure for admin");
        let failure = text(&space.member("dev")["failure"]).to_owned();
        assert!(
            failure.contains(cause) && failure.contains("--permission full_access") && dev.turns() == 0,
            "{failure}"
        );
        let refusal = space.refused("team add-member qa:tester:dev", "CAPABILITY_UNSUPPORTED");
        assert!(text(&refusal["next_step"]).contains("--permission: full_access"), "{refusal}");

        space.ok("team update-member dev --permission full_access");
        dev.next_turn().end();
    }
}

#[test]
fn a_candidates_objects_are_on_disk_before_the_board_hears_of_it() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    let _daemon = restart_daemon(&space, "strace -D -f -qq -y -o synced -e trace=fsync,fdatasync");
    space.open_run("--project app");
    space.ok("work create --title One --owner admin");
    // A person's own git syncs no loose object, and neither does an agent's.
    let persons = repository.commit_after("git checkout -q --detach && echo one > one");
    space.ok("work start W1");
    space.ok(&format!("work submit W1 --result-summary Done --candidate-revision {persons}"));
    space.ok(&format!("team add-member {}", dev.spec()));
    space.ok("work create --title Two --owner dev");
    let agents = dev.next_turn().submit("echo two > two");

    for (handle, commit) in [("W1", persons), ("W2", agents)] {
        space.ok(&format!("work show {handle} --wait"));
        let (synced, objects) =
            (space.sh("cat synced"), repository.sh(&format!("git rev-list --objects {commit} ^main")));
        assert_eq!(objects.lines().count(), 3);
        for id in objects.lines() {
            assert!(
                synced.contains(&format!("app/.git/objects/{}/{}>", &id[..2], &id[2..40])),
                "{id}\n{synced}"
            );
        }
    }
}

#[test]
fn the_nodes_own_ceiling_caps_new_members_and_stops_those_above_it() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {} --permission full_access", dev.spec()));
    space.ok("node ceiling workspace_write");
    space.refused("team add-member qa:tester:dev", "CAPABILITY_UNSUPPORTED");
    space.ok("team add-member qa:tester:dev --permission read_only");

    space.ok("team-run send --to dev --body Hello");
    space.wait_for_alert("failure for admin");
    assert!(text(&space.member("dev")["failure"]).starts_with("CAPABILITY_UNSUPPORTED") && dev.turns() == 0);
}

#[test]
fn a_member_still_commits_after_the_user_has_collected_garbage() {
    let space = Space::up();
    let repository = space.project("app");
    let spec = Puppet::scripted(
        &space,
        "dev",
        "harness member work start --expected-version 1
         touch ~/started; until [ -e ~/collected ]; do sleep 0.1; done
         echo new > file && git add -A && git commit -qm Change
         harness member work submit --expected-version 2 --result-summary Done",
    );
    space.open_run(&format!("--project app --member {spec}"));
    space.ok("work create --title Try --owner dev");

    wait_until("the turn", || space.directory.join("user/started").exists());
    repository.sh("git gc --quiet --prune=now && git fsck --no-dangling");
    space.write("user/collected", "");
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
}
