//! GitHub as it documents itself: superseded runs, what a push must carry, addresses, tokens and reviewers.

use harness_tests::{
    Machine,
    github::{Fault, TOKEN},
    text,
};

use crate::pull_requests::{pr_team, until_it_says};

#[test]
fn the_newest_run_of_each_name_and_app_counts_and_a_cancelled_one_blames_nobody() {
    let (space, dev, _, github) = pr_team();
    space.ok("work create --title One --owner dev");
    let commit = dev.next_turn().submit("touch one");
    github.another_run(&commit, 1, "test", "cancelled");
    space.wait_for_alert("gate_trouble for admin");
    github.another_run(&commit, 1, "test", "success");
    space.ok("work rerun W1");
    until_it_says(&space, "its checks are green");
    assert_eq!(dev.turns(), 1);

    github.another_run(&commit, 2, "test", "failure");
    github.another_run(&commit, 1, "test", "success");
    dev.next_turn().was_told(&["red on GitHub: test"]);
}

#[test]
fn a_member_in_private_is_heard_after_update_branch() {
    let (space, dev, _, github) = pr_team();
    let branch = text(&space.ok("work create --title One --owner dev")["branch"]).to_owned();
    dev.next_turn().submit("touch one");
    space.wait_for_alert("review for admin");
    github.remote.sh(&format!(
        "git update-ref refs/heads/{branch} $(git -c user.name=GitHub -c user.email=github@harness.invalid \
         commit-tree -p {branch} -p main -m Update {branch}^{{tree}})"
    ));
    github.review(1, "CONTRIBUTOR", "CHANGES_REQUESTED", "Rename it.");
    dev.next_turn().was_told(&["> contributor: Rename it."]);
}

#[test]
fn files_in_lfs_and_commits_in_a_submodule_are_pushed_with_their_work() {
    let (space, dev, repository, github) = pr_team();
    space.install("git-lfs");
    space.repository("library").sh("git clone -q --bare . ../library.git");
    repository.commit_after(
        "git lfs install --skip-repo && git lfs track '*.bin'
         git -c protocol.file.allow=always submodule add -q \"$PWD/../library.git\" library",
    );
    repository.sh("git push -q");
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    let inner = turn.within("library").commit_after("touch feature");
    turn.done("echo large > model.bin");

    space.wait_for_alert("review for admin");
    assert_eq!(github.remote.sh("cat lfs/objects/*/*/*"), "large");
    assert!(space.within("library.git").sh(&format!("git branch --contains {inner}")).contains("harness/"));
}

#[test]
fn a_token_that_cannot_read_check_runs_is_named_before_a_turn() {
    let (_space, _, repository, github) = pr_team();
    (0..9).for_each(|_| github.fail("GET commits", Fault::Status(403)));
    let report = repository.run("doctor");
    assert!(report.status == Some(1) && report.stdout.contains("cannot read check runs"), "{report:#?}");
}

#[test]
fn an_ssh_alias_or_a_shorthand_for_github_is_github() {
    let machine = Machine::default();
    let repository = machine.repository("app");
    // ssh reads no configuration from HOME, so it is told where that is.
    machine.write("config", "Host github-work\n  HostName github.com\n");
    let (ssh, config) = (which::which("ssh").unwrap(), machine.directory.join("config"));
    machine.write(
        "bin/ssh",
        format!("#!/bin/sh\n[ \"$1\" = -G ] && exec {} -F {} \"$@\"", ssh.display(), config.display()),
    );
    machine.sh("chmod +x bin/ssh && git config --global url.git@github.com:.insteadOf gh:");
    repository.sh("git remote add origin nowhere && git update-ref refs/remotes/origin/main main && git branch -qu origin/main");
    repository.ok("project add . --landing pr");
    for (address, is_github) in
        [("git@github-work:o/r", true), ("gh:o/r", true), ("git@elsewhere:o/r", false)]
    {
        repository.sh(&format!("git remote set-url origin {address}"));
        // With no token for github.com, it gets no further than to ask for one.
        let report = repository.with("GH_ENTERPRISE_TOKEN", TOKEN).run("doctor").stdout;
        assert_eq!(
            (report.contains("GH_TOKEN"), report.contains("not a repository on github.com")),
            (is_github, !is_github),
            "{report}"
        );
    }
}
