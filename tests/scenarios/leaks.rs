//! What must never reach a branch: a file that was copied in, and history that the user has purged.

use harness_tests::{Puppet, Shell, Space, text, wait_until};

use crate::gates::{SETTINGS, checked_team};

const BRANCH: &str = "harness/alpha/integration";

#[test]
fn a_copied_file_does_not_land_by_force_under_another_name_or_in_an_earlier_commit() {
    let (space, dev, repository) = checked_team(&format!("copy = ['.env']\n{SETTINGS}"));
    repository.write(".env", "API_KEY=a-secret-of-the-users\n");
    let ways = [
        ("git add -f .env", "has .env,"),
        ("cp .env settings", "has .env (as settings)"),
        ("{ echo MORE=1; cat .env; } > settings", "has .env (as settings)"),
        ("git add -f .env && git commit -qm Oops && git rm -q --cached .env", "has .env,"),
    ];
    space.ok("work create --title One --owner dev --accept-when-green");
    let mut turn = dev.next_turn();
    for (number, (script, complaint)) in ways.into_iter().enumerate() {
        turn.submit(&format!("git reset -q main && rm -f settings && touch feature && {script}"));
        // After its third return, Work waits for the Host.
        if number == 3 {
            space.wait_for_alert("gate_trouble for admin");
            assert!(space.read("work show W1").contains(complaint));
            space.refused("work accept W1", "GATE_NOT_PASSED");
            space.ok("work request-changes W1 --reason 'Leave it out'");
        }
        turn = dev.next_turn();
        assert!(number == 3 || turn.prompt.contains(complaint), "{}", turn.prompt);
    }

    turn.submit("git reset -q main");
    space.until_work("W1", "done");
    assert_eq!(repository.sh(&format!("git log --format=%s -S a-secret {BRANCH}")), "");
}

#[test]
fn lines_that_the_base_has_already_are_no_secret() {
    let (space, dev, repository) = checked_team(&format!("copy = ['.env']\n{SETTINGS}"));
    repository.commit_after("echo DATABASE_HOST=localhost > .env.example");
    repository.sh("cp .env.example .env");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("cat .env >> README");
    space.until_work("W1", "done");
}

/// The base has had a secret since its second commit. W1 has landed on it, and W2 waits in review.
fn team_with_a_secret() -> (Space, Puppet, Shell) {
    let (space, dev, repository) = checked_team(SETTINGS);
    repository.commit_after("echo hunter2 > secret && touch kept");
    space.ok("team sync");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("touch one");
    space.until_work("W1", "done");
    space.ok("work create --title Two --owner dev");
    dev.next_turn().submit("touch two");
    space.wait_for_alert("review for admin");
    (space, dev, repository)
}

fn purge(repository: &Shell) {
    repository.commit_after("git reset -q --soft HEAD~ && rm secret");
    repository.sh("git reflog expire --expire=now --all");
}

#[track_caller]
fn assert_purged(repository: &Shell, files: &str) {
    assert_eq!(repository.sh(&format!("git log --format=%s --full-history {BRANCH} -- secret")), "");
    assert_eq!(repository.sh(&format!("echo $(git ls-tree --name-only {BRANCH})")), files);
    repository.sh(&format!("git merge-base --is-ancestor main {BRANCH}"));
}

#[test]
fn the_next_run_keeps_what_has_landed_and_nothing_that_a_rewritten_base_dropped() {
    let (space, dev, repository) = team_with_a_secret();
    space.ok("work accept W2");
    space.ok("team-run complete");
    purge(&repository);

    space.ok("team-run create --team alpha --objective Again");
    space.ok("work create --title Three --owner dev --accept-when-green");
    let turn = dev.next_turn();
    assert_eq!(turn.sh("echo *"), "README harness.toml kept one two");
    turn.submit("touch three");
    space.until_work("W3", "done");
    assert_purged(&repository, "README harness.toml kept one three two");
    let events = space.ok("team-run events").to_string();
    assert!(events.contains("main was rewritten") && !events.contains("did not land"), "{events}");
    assert!(!space.read("inbox").contains("rewritten"));
}

#[test]
fn work_that_the_base_has_had_and_has_dropped_stays_out_and_the_host_is_told_which() {
    let (space, _dev, repository) = team_with_a_secret();
    space.ok("work cancel W2");
    space.ok("team-run complete");
    repository.sh(&format!("git merge -q --ff-only {BRANCH} && git reset -q --hard ORIG_HEAD"));
    space.ok("team-run create --team alpha --objective Again");
    wait_until("the Host to be told", || space.read("inbox").contains("It dropped the landings of W1"));
    let events = space.ok("team-run events").to_string();
    assert!(!events.contains("carried over"), "{events}");
    wait_until("the branch to move", || repository.sh(&format!("git diff --stat main {BRANCH}")).is_empty());
}

#[test]
fn work_that_began_before_the_rewrite_lands_without_the_old_history() {
    let (space, _dev, repository) = team_with_a_secret();
    purge(&repository);
    space.ok("team sync");
    assert_eq!(text(&space.ok("work accept W2")["status"]), "done");
    assert_purged(&repository, "README harness.toml kept one two");
}
