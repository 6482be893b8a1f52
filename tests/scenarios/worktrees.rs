//! A worktree for each member and a branch for each Work, in a real repository.

use harness_tests::{Puppet, Space, text, wait_until};

use crate::agents::team_of_one;

#[test]
fn work_happens_on_its_own_branch_and_leaves_the_users_checkout_alone() {
    let (space, dev) = team_of_one();
    let repository = space.within("app");
    repository.write("draft", "mine");
    let checkout = || repository.sh("git symbolic-ref HEAD && git rev-parse main && git status --porcelain");
    let before = checkout();

    let work = space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert_eq!(turn.sh("git branch --show-current"), work["branch"]);
    assert!(!turn.directory.starts_with(&repository.directory));
    turn.act("start");
    let commit = turn.commit("one");
    assert_eq!(turn.act("submit --result-summary Done")["candidate_revision"], commit);

    space.ok("work create --title Two");
    let claimed = turn.ok("member work claim W2 --expected-version 1");
    assert_eq!(turn.sh("git branch --show-current && ls"), format!("{}\nREADME", text(&claimed["branch"])));
    assert_eq!(checkout(), before);

    repository.sh(&format!(
        "git branch -qD {} && git reflog expire --expire=now --all && git gc -q --prune=now",
        work["branch"]
    ));
    assert_eq!(repository.sh(&format!("git show {commit}:one")), "done");
}

#[test]
fn a_submission_is_a_commit_that_exists() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    let commit = turn.commit("one");
    turn.write("two", "not committed");

    let submit = "member work submit --expected-version 2 --result-summary Done";
    assert!(text(&turn.refused(submit, "WORKSPACE_DIRTY")["message"]).ends_with(": two"));
    for revision in ["0123456789abcdef", "--help", "'$(touch x)'"] {
        turn.refused(&format!("{submit} --candidate-revision {revision}"), "NOT_FOUND");
    }
    assert_eq!(turn.ok(&format!("{submit} --candidate-revision HEAD"))["candidate_revision"], commit);
}

#[test]
fn rebinding_stops_the_old_owner_and_hands_over_its_commits_and_its_files() {
    let (space, dev) = team_of_one();
    let heir = Puppet::on(&space, "heir");
    space.ok(&format!("team add-member {}", heir.spec()));
    space.ok("work create --title One --owner dev");
    let old = dev.next_turn();
    old.act("start");
    let commit = old.commit("one");
    old.sh("echo half > two && echo edited > README");

    space.ok("work rebind W1 --owner heir");
    let new = heir.next_turn();
    old.wait_until_over();
    assert_eq!(new.sh("git rev-parse HEAD && git status --porcelain"), commit);
    let saved = text(&space.wait_for_events("work_files_saved", 1)[0]["detail"])
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned();
    assert!(new.prompt.contains(&saved));
    assert_eq!(new.sh(&format!("git show {saved}:two {saved}:README")), "half\nedited");
    assert_eq!(old.sh("git status --porcelain"), "");
    old.refused("member work submit W1 --expected-version 2 --result-summary Late", "GENERATION_FENCED");
}

#[test]
fn a_removed_members_worktree_goes_and_its_files_stay() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    let submitted = turn.commit("one");
    turn.act("submit --result-summary Done");
    space.ok("work request-changes W1 --reason More");
    turn.write("notes", "unsaved");

    space.ok("team remove-member dev");
    wait_until("the worktree to go", || !turn.directory.exists());
    let repository = space.within("app");
    let saved =
        repository.sh("git fsck --no-progress && git for-each-ref --format='%(refname)' refs/harness/saved");
    assert_eq!(repository.sh(&format!("git show {saved}:notes")), "unsaved");
    assert_eq!(repository.sh(&format!("git show refs/harness/submitted/{submitted}:one")), "done");
}

#[test]
fn a_folder_that_is_not_a_repository_is_worked_in_directly() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.sh("mkdir notes");
    space.ok("project add notes");
    space.open_run(&format!("--project notes --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert_eq!(turn.directory, space.directory.join("notes"));
    turn.finish();
    assert!(space.ok("work accept W1")["candidate_revision"].is_null());
}
