//! Whatever has been done to a worktree or to the repository behind it, the next turn gets a good one.

use std::{fs, path::Path};

use harness_tests::{Puppet, Space, Turn, text};

use crate::{
    agents::team_of_one,
    gates::{SETTINGS, checked_team},
};

/// Gives `dev` new Work, and returns its turn once it has checked that the worktree is as good as new.
#[track_caller]
fn fresh_turn(space: &Space, dev: &Puppet) -> (Turn, String) {
    let work = space.ok("work create --title Next --owner dev");
    let turn = dev.next_turn();
    assert_eq!(
        turn.sh("git branch --show-current && git status --porcelain && ls -ld . | grep -q ^drwx && ls"),
        format!("{}\nREADME", text(&work["branch"]))
    );
    (turn, text(&work["handle"]).to_owned())
}

/// Whether a file with these words is in the Node's folders of saved files, or in a saved commit.
fn is_saved(space: &Space, words: &str) -> bool {
    let search = format!(
        "grep -rl {words} \"$HARNESS_HOME\"/node/workspaces/*/*/saved || true
         for saved in $(git for-each-ref --format='%(refname)' refs/harness/saved); do git grep -l {words} $saved || true; done"
    );
    !space.within("app").sh(&search).is_empty()
}

#[test]
fn no_mess_in_a_worktree_reaches_the_next_work_or_loses_a_file() {
    let (space, dev) = team_of_one();
    let messes = [
        "git init -q scaffold && mv notes scaffold",
        "rm -rf .git",
        "echo nonsense > .git/HEAD",
        "echo nonsense > .git/index",
        "echo '[broken' >> .git/config",
        "touch .git/index.lock .git/HEAD.lock",
        "git checkout -q --orphan other",
        "mkdir -p shut/in && mv notes shut/in && chmod 0 shut/in && chmod 500 shut .",
        "git checkout -qb side && echo a > README && git commit -qam A && git checkout -q - && echo b > README
         git commit -qam B && ! git rebase side",
    ];
    for (number, mess) in messes.into_iter().enumerate() {
        let (turn, work) = fresh_turn(&space, &dev);
        turn.sh(&format!("echo precious{number} > notes\n{mess}"));
        space.ok(&format!("work cancel {work} --reason Enough"));
        turn.wait_until_over();
    }
    let (turn, work) = fresh_turn(&space, &dev);
    turn.done("touch fine");
    space.until_work(&work, "review");
    for (number, mess) in messes.into_iter().enumerate() {
        assert!(is_saved(&space, &format!("precious{number}")), "{mess}");
    }
    assert_eq!(dev.turns(), messes.len() + 1);
}

#[test]
fn a_nested_repository_does_not_break_the_next_owner() {
    let (space, dev) = team_of_one();
    let heir = Puppet::on(&space, "heir");
    space.ok(&format!("team add-member {}", heir.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().sh("git init -q scaffold && echo precious > scaffold/file");
    space.ok("work rebind W1 --owner heir");
    heir.next_turn().done("touch one");
    space.until_work("W1", "review");
    assert!(is_saved(&space, "precious"));
}

#[test]
fn work_goes_on_from_its_commits_when_its_worktree_and_its_branch_are_deleted() {
    let (space, dev) = team_of_one();
    let branch = space.ok("work create --title One --owner dev")["branch"].clone();
    let turn = dev.next_turn();
    turn.done("touch one");
    space.until_work("W1", "review");
    fs::remove_dir_all(&turn.directory).unwrap();
    space.within("app").sh(&format!("git branch -qD {branch}"));
    space.ok("work request-changes W1 --reason More");
    assert_eq!(dev.next_turn().sh("git status --porcelain && ls"), "README\none");
}

#[test]
fn a_large_file_that_is_left_behind_is_kept_outside_git_with_its_size() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.done("head -c 25000000 /dev/urandom > dump.bin && echo precious > notes");
    dev.next_turn().was_told(&["dump.bin has 25 MB"]);
    space.ok("work cancel W1 --reason Enough");
    fresh_turn(&space, &dev);

    let events = space.wait_for_events("work_files_saved", 2);
    let told = events.iter().find_map(|event| text(&event["detail"]).strip_suffix(" (25 MB)")).unwrap();
    assert!(
        Path::new(told.rsplit(' ').next().unwrap()).join("dump.bin").exists() && is_saved(&space, "precious")
    );
    let sizes = space.within("app").sh("git cat-file --batch-all-objects --batch-check='%(objectsize)'");
    assert!(sizes.lines().all(|size| size.len() < 5), "{sizes}");
}

#[test]
fn the_users_gc_at_the_worst_moment_costs_nothing() {
    let (space, dev, repository) = checked_team(SETTINGS);
    let prune = format!(
        "(unset GIT_DIR GIT_INDEX_FILE; git -C {} prune --expire=now)",
        repository.directory.display()
    );
    // It strikes once between the making of a merge and its first ref.
    space.slow_git(
        "update-ref refs/harness/landing",
        &format!("mkdir \"$HOME/struck\" 2> /dev/null && {prune}"),
    );
    for title in ["One", "Two"] {
        space.ok(&format!("work create --title {title} --owner dev"));
        dev.next_turn().done(&format!("touch {title}"));
    }
    for work in ["W1", "W2"] {
        space.until_reviewable(work);
        repository.sh("git gc -q --prune=now");
        space.ok(&format!("work accept {work}"));
        space.until_work(work, "done");
    }
    assert_eq!(
        repository.sh("test -d \"$HOME/struck\" && git ls-tree --name-only harness/alpha/integration"),
        "One\nREADME\nTwo\nharness.toml"
    );
    assert_eq!((dev.turns(), space.events("work_held_up").len()), (2, 0));
}
