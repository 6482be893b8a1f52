//! Landing on the integration branch, and bringing the base into it.

use harness_tests::{Puppet, Shell, Space, text, wait_until};

use crate::{
    gates::{SETTINGS, checked_team, verdicts},
    outcomes::exits,
};

pub const BRANCH: &str = "harness/alpha/integration";
const HOLD: &str = "touch ~/held; until [ -e ~/go ]; do sleep 0.05; done";

/// Waits until the repository's branch is where the board says, and returns that commit.
#[track_caller]
pub fn agreed_head(space: &Shell, repository: &Shell) -> String {
    let run = space.until("team-run status", |run| run["integration"]["moved"] == true);
    assert_eq!(repository.sh(&format!("git rev-parse {BRANCH}")), run["integration"]["head"]);
    text(&run["integration"]["head"]).to_owned()
}

/// Two Works of `dev`, from the same start, that have each passed their gates.
pub fn submit_both(space: &Space, dev: &Puppet, scripts: [&str; 2]) {
    for (script, title) in scripts.into_iter().zip(["One", "Two"]) {
        let work = space.ok(&format!("work create --title {title} --owner dev"));
        dev.next_turn().submit(script);
        assert_eq!(space.ok(&format!("work show {} --wait", work["id"]))["status"], "review");
    }
}

#[test]
fn of_two_works_that_break_only_together_the_second_goes_back_and_the_branch_stays_green() {
    let test = "for file in *.sh; do . ./$file; done";
    let (space, dev, repository) = checked_team(&format!("[checks.test]\nrun = '{test}'"));
    repository.commit_after("echo 'greet() { true; }' > a.sh");
    space.ok("team sync");
    submit_both(&space, &dev, ["echo 'hail() { true; }' > a.sh", "echo greet > b.sh"]);
    space.ok("work create --title Three --owner dev --depends-on W2");

    space.ok("work accept W1");
    let head = agreed_head(&space, &repository);
    let refusal = space.refused("work accept W2", "GATE_NOT_PASSED");
    assert!(text(&refusal["message"]).contains("is back with its owner"), "{refusal}");
    assert_eq!(agreed_head(&space, &repository), head);
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("greet: not found") && turn.prompt.contains("git merge"), "{}", turn.prompt);
    turn.submit(&format!("git merge -q --no-edit {head} && echo hail > b.sh"));
    space.ok("work show W2 --wait");
    let landed = space.ok("work accept W2")["landed_revision"].clone();

    let dependent = dev.next_turn();
    assert_eq!(dependent.sh("git rev-parse HEAD"), landed);
    assert_eq!(dependent.sh(&format!("git rev-parse {BRANCH}")), landed);
    assert_eq!(dependent.sh("cat a.sh b.sh"), "hail() { true; }\nhail");
    // Every commit that the branch has ever been at since it had a test, and its whole first-parent line.
    let held =
        repository.sh(&format!("git rev-list -g -3 {BRANCH}; git rev-list --first-parent -3 {BRANCH}"));
    for commit in held.lines() {
        dependent.sh(&format!("git checkout -q --detach {commit}; {test}"));
    }
    assert_eq!(held.lines().count(), 6);
}

#[test]
fn a_conflict_goes_back_to_its_owner_with_the_files() {
    let (space, dev, repository) = checked_team("");
    submit_both(&space, &dev, ["echo one > 'é b'", "echo two > 'é b'"]);
    space.ok("work accept W1");
    space.ok("work accept W2 --no-wait");
    assert!(dev.next_turn().prompt.contains(&format!("It conflicts with {BRANCH} in é b.")));
    assert_eq!(repository.sh(&format!("git show '{}:é b'", agreed_head(&space, &repository))), "one");
}

#[test]
fn works_that_are_accepted_one_after_another_are_each_checked_with_what_has_landed() {
    let (space, dev, repository) = checked_team("[checks.test]\nrun = 'echo *.txt >> ~/runs'");
    for name in ["a", "b", "c"] {
        let work = space.ok(&format!("work create --title {name} --owner dev"));
        dev.next_turn().submit(&format!("touch {name}.txt"));
        space.ok(&format!("work show {} --wait", work["id"]));
    }
    for work in ["W1", "W2", "W3"] {
        assert_eq!(space.ok(&format!("work accept {work}"))["status"], "done");
    }
    let head = agreed_head(&space, &repository);
    assert_eq!(
        repository.sh(&format!("git log --first-parent --format=%s main..{head}")),
        "Land W3: c\nLand W2: b\nLand W1: a"
    );
    // The first merge has the very tree that was checked already.
    assert_eq!(space.sh("cat ~/runs"), "a.txt\nb.txt\nc.txt\na.txt b.txt\na.txt b.txt c.txt");
}

#[test]
fn sync_and_each_new_run_bring_the_base_in() {
    let (space, dev, repository) = landed_one(SETTINGS);
    repository.commit_after("touch two");
    space.until("team-run status", |run| run["integration"]["behind"] == 1);
    space.ok("team sync");
    space.until("team-run status", |run| run["integration"]["behind"] == 0);

    space.ok("team-run complete");
    repository.commit_after("touch three");
    assert_eq!(files_of_the_next_run(&space, &dev), "README harness.toml one three two");
}

#[test]
fn a_base_that_conflicts_or_is_red_once_merged_becomes_work() {
    let (space, dev, repository) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("echo ours > a.txt");
    space.wait_for_events("work_landed", 1);
    let cases = [
        ("W2", "echo theirs > a.txt", "conflicts with it in a.txt"),
        ("W3", "echo broken > b.txt", "b.txt:broken"),
    ];
    for (work, change, cause) in cases {
        let (head, base) = (agreed_head(&space, &repository), repository.commit_after(change));
        for _ in 0..2 {
            let sync = space.run("team sync");
            assert!(sync.status == Some(1) && sync.stdout.contains("is on the board"), "{sync:#?}");
        }
        assert!(text(&space.ok(&format!("work show {work}"))["context"]).contains(cause));
        assert_eq!(agreed_head(&space, &repository), head);

        let turn = dev.next_turn();
        turn.ok(&format!("member work claim {work} --expected-version 1"));
        turn.commit_after(&format!(
            "git merge -q --no-commit {base} || true; echo both > a.txt; rm -f b.txt"
        ));
        turn.ok(&format!("member work submit {work} --expected-version 2 --result-summary Done"));
        turn.end();
        space.ok(&format!("work show {work} --wait"));
        space.ok(&format!("work accept {work}"));
        space.until("team-run status", |run| run["integration"]["behind"] == 0);
    }
    space.refused("work show W4", "NOT_FOUND");
}

#[test]
fn the_branch_is_not_moved_under_the_user_and_their_commits_on_it_are_kept() {
    let (space, dev, repository) = checked_team(SETTINGS);
    agreed_head(&space, &repository);
    let theirs = repository.commit_after(&format!("git switch -q {BRANCH} && touch mine"));
    space.wait_for_events("work_landed", 1);
    space.ok("work create --title One --owner dev --accept-when-green");
    space.ok("work create --title Two --owner dev --depends-on W2");
    dev.next_turn().submit("touch one");
    assert_eq!(dev.next_turn().sh("echo *"), "README harness.toml mine one");
    space.until("team-run status", |run| {
        run["integration"]["trouble"].as_str().is_some_and(|it| it.contains("checked out"))
    });
    assert_eq!(repository.sh("git rev-parse HEAD && git status --porcelain"), theirs);

    repository.sh("git switch -q main");
    let head = agreed_head(&space, &repository);
    repository.sh(&format!("git merge-base --is-ancestor {theirs} {head}"));
}

#[test]
fn a_check_that_is_added_or_changed_during_the_review_is_run_before_the_landing() {
    let (space, dev, repository) = checked_team("[checks.test]\nrun = 'true'");
    submit_both(&space, &dev, ["echo broken > a.txt", "echo fine > b.txt"]);
    repository.write("harness.toml", format!("{SETTINGS}[checks.lint]\nrun = 'true'"));
    repository.commit_after("true");
    space.refused("work accept W1", "GATE_NOT_PASSED");
    assert!(dev.next_turn().prompt.contains("> a.txt:broken"));
    let work = space.ok("work accept W2");
    assert_eq!(verdicts(&work), ["check-pass:lint passed", "check-pass:test passed"]);
    assert_eq!(work["landed_revision"], agreed_head(&space, &repository));
}

#[test]
fn a_branch_that_is_deleted_between_runs_starts_afresh_and_during_one_comes_back() {
    let (space, dev, repository) = landed_one(SETTINGS);
    let rejected = agreed_head(&space, &repository);
    repository.sh(&format!("git branch -qD {BRANCH}"));
    space.ok("team sync");
    wait_until("the branch", || {
        repository.sh(&format!("git for-each-ref refs/heads/{BRANCH}")).starts_with(&rejected)
    });

    space.ok("team-run complete");
    repository.sh(&format!("git branch -qD {BRANCH}"));
    assert_eq!(files_of_the_next_run(&space, &dev), "README harness.toml");
    assert!(text(&space.events("sync_ended")[0]["detail"]).ends_with(&format!("{rejected:.12}.")));
    assert_ne!(repository.sh(&format!("git for-each-ref --points-at {rejected} refs/harness/saved")), "");

    agreed_head(&space, &repository);
    space.ok("team-run cancel");
    repository.sh(&format!("git branch -qD {BRANCH}"));
    space.ok("team sync");
    assert_eq!(agreed_head(&space, &repository), repository.sh("git rev-parse main"));
}

/// A Team that has landed the file `one`.
fn landed_one(settings: &str) -> (Space, Puppet, Shell) {
    let (space, dev, repository) = checked_team(settings);
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("touch one");
    space.wait_for_events("work_landed", 1);
    agreed_head(&space, &repository);
    (space, dev, repository)
}

/// Ends the run and deletes the branch while the Node is held up by `HOLD`, and then lets it go on.
fn reject_while_held(space: &Space, repository: &Shell) {
    wait_until("the Node to be held up", || space.directory.join("user/held").exists());
    space.ok("team-run complete");
    repository.sh(&format!("git branch -qD {BRANCH}"));
    space.write("user/go", "");
}

fn files_of_the_next_run(space: &Space, dev: &Puppet) -> String {
    space.ok("team-run create --team alpha --objective Again");
    space.ok("work create --title Next --owner dev");
    dev.next_turn().sh("echo *")
}

#[test]
fn a_branch_that_is_deleted_before_the_node_knows_that_the_run_is_over_stays_deleted() {
    let (space, dev, repository) = landed_one(SETTINGS);
    space.slow_git(&format!("rev-parse --end-of-options refs/heads/{BRANCH}"), HOLD);
    reject_while_held(&space, &repository);
    assert_eq!(files_of_the_next_run(&space, &dev), "README harness.toml");
}

#[test]
fn a_branch_that_is_deleted_while_a_sync_outlasts_its_run_starts_afresh() {
    let (space, dev, repository) =
        landed_one(&format!("[checks.test]\nrun = 'if [ -e one -a -e two ]; then {HOLD}; fi'"));
    repository.commit_after("touch two");
    let mut sync = space.spawn("team sync");
    reject_while_held(&space, &repository);
    assert_eq!(sync.exit_status(), Some(0), "{}", sync.log());
    assert_eq!(files_of_the_next_run(&space, &dev), "README harness.toml two");
}

#[test]
fn a_branch_that_was_checked_out_during_the_last_landing_can_be_deleted_too() {
    let (space, dev, repository) = landed_one(SETTINGS);
    repository.sh(&format!("git switch -q {BRANCH}"));
    space.ok("work create --title Two --owner dev --accept-when-green");
    dev.next_turn().submit("touch two");
    space.until("team-run status", |run| run["integration"]["trouble"].is_string());
    space.ok("team-run complete");
    repository.sh(&format!("git switch -q main && git branch -qD {BRANCH}"));
    space.until("team-run status", |run| run["integration"]["trouble"].is_null());
    assert_eq!(files_of_the_next_run(&space, &dev), "README harness.toml");
}

#[test]
fn whoever_ends_or_follows_a_run_finds_the_last_landing_on_the_branch() {
    let endings = [
        vec![("team-run complete", 0)],
        vec![("team-run cancel", 0), ("team-run events --follow", 0)],
        vec![("work create --title Left --owner admin", 0), ("team-run pause", 0), ("run --team alpha", 4)],
    ];
    for commands in endings {
        let (space, dev, repository) = landed_one(SETTINGS);
        space.slow_git("harness: follow the board", "touch ~/slowed; sleep 2");
        space.ok("work create --title Two --owner dev --accept-when-green");
        dev.next_turn().submit("touch two");
        space.wait_for_events("work_landed", 2);
        for (line, status) in commands {
            exits(&repository, line, status);
        }
        repository.sh(&format!("test -e ~/slowed && git show {BRANCH}:two"));
    }
}
