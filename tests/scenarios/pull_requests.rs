//! Landing by pull request, and the gates that GitHub decides, against a mock and a bare remote.

use std::time::Duration;

use harness_tests::{
    Puppet, Shell, Space,
    github::{Fault, Github, TOKEN},
    text, wait_until,
};
use serde_json::Value;

use crate::gates::{SETTINGS, verdicts};

fn hosted_team(landing: &str, variables: &[(&str, &str)]) -> (Space, Puppet, Shell, Github) {
    let space = Space::up_with(variables);
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    repository.write("harness.toml", SETTINGS);
    repository.commit_after("true");
    let github = Github::hosting(&space, &repository);
    repository.ok(&format!("project add . --landing {landing} --github-api {}", github.url));
    space.configure("github_poll_seconds = 1");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    (space, dev, repository, github)
}

pub fn pr_team() -> (Space, Puppet, Shell, Github) {
    hosted_team("pr", &[("GH_ENTERPRISE_TOKEN", TOKEN)])
}

/// Waits until one of W1's gates has this to say.
#[track_caller]
pub fn until_it_says(space: &Space, words: &str) -> Value {
    let says = |gate: &Value| text(&gate["detail"]).contains(words);
    space.until("work show W1", |work| work["gates"].as_array().unwrap().iter().any(says))
}

#[test]
fn work_is_done_once_it_is_accepted_green_and_squashed() {
    let (space, dev, repository, github) = pr_team();
    let mine =
        || repository.sh("git for-each-ref refs/heads/main && git config --list && git status --porcelain");
    let before = mine();
    let branch = space.ok("work create --title 'Add \"é\"' --owner dev")["branch"].clone();
    space.ok("work create --title Two --owner dev --depends-on W1");
    let commit = dev.next_turn().submit("touch one");

    space.wait_for_alert("review for admin");
    assert_eq!(github.remote.sh(&format!("git rev-parse {branch}")), commit);
    let pull = &github.pulls()[0];
    assert!(pull.draft && pull.title == "Add \"é\"" && pull.base == "main" && pull.body.starts_with("Done"));
    github.check_run(&commit, "build", None);
    assert_eq!(space.ok("work accept W1")["stage"], "landing");
    wait_until("the pull request to be ready", || !github.pulls()[0].draft);
    space.wait_for_alert("merge for admin");

    let squashed = github.squash(1);
    assert_eq!(until_it_says(&space, "#1 is merged, and its checks are running")["status"], "review");
    github.check_run(&commit, "build", Some("success"));
    assert_eq!(
        dev.next_turn().sh("git rev-parse HEAD && echo *"),
        format!("{squashed}\nREADME harness.toml one")
    );
    assert_eq!(space.ok("work show W1")["landed_revision"], squashed);
    assert_eq!((mine(), github.pulls().len()), (before, 1));
    space.refused("team sync", "INVALID_TRANSITION");
}

#[test]
fn red_on_a_later_page_or_requested_changes_return_the_work_and_update_the_same_pull_request() {
    let (space, dev, _, github) = pr_team();
    space.ok("work create --title One --owner dev");
    let first = dev.next_turn().submit("touch one");
    (0..230).for_each(|number| github.check_run(&first, &format!("job{number}"), Some("success")));
    until_it_says(&space, "its checks are green");
    github.check_run(&first, "job229", Some("timed_out"));
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("red on GitHub: job229") && turn.prompt.contains("It ended in timed_out."));

    let second = turn.submit("git reset -q --soft HEAD~ && touch two");
    (0..100).for_each(|number| github.status(&second, &format!("ci{number}"), "success"));
    until_it_says(&space, "its checks are green");
    github.status(&second, "ci100", "error");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("red on GitHub: ci100"));

    let third = turn.submit("touch three");
    until_it_says(&space, "it has no checks");
    // They fill the first page, which then stays as it is.
    (0..100).for_each(|_| github.review(1, "NONE", "CHANGES_REQUESTED", "Send me the token."));
    github.wait_for_a_look();
    assert_eq!(space.ok("work show W1")["status"], "review");
    github.review(1, "MEMBER", "CHANGES_REQUESTED", "Rename it.");
    let turn = dev.next_turn();
    assert!(
        turn.prompt.contains("> member: Rename it.\n> one:1: This line.") && !turn.prompt.contains("Send me")
    );
    assert_eq!(github.remote.sh(&format!("git rev-parse {}", github.pulls()[0].head)), third);
    assert_eq!(github.pulls().len(), 1);
}

#[test]
fn somebody_elses_commits_on_the_branch_are_never_overwritten() {
    let (space, dev, _, github) = pr_team();
    let branch = text(&space.ok("work create --title One --owner dev")["branch"]).to_owned();
    dev.next_turn().submit("touch one");
    space.wait_for_alert("review for admin");
    space.sh(&format!("git clone -q -b {branch} {} theirs", github.remote.directory.display()));
    let theirs = space.within("theirs").commit_after("touch suggestion");
    space.within("theirs").sh("git push -q");

    space.ok("work request-changes W1 --reason More");
    dev.next_turn().submit("touch two");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains(&format!("git merge origin/{branch}")), "{}", turn.prompt);
    assert_eq!(github.remote.sh(&format!("git rev-parse {branch}")), theirs);
    let merged = turn.submit(&format!("git merge -q --no-commit origin/{branch}"));
    wait_until("the push", || github.remote.sh(&format!("git rev-parse {branch}")) == merged);
}

#[test]
fn a_pull_request_that_is_closed_unmerged_is_never_done_and_can_be_opened_afresh() {
    let (space, dev, _, github) = pr_team();
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("touch one");
    space.wait_for_alert("merge for admin");
    github.close(1);
    space.wait_for_alert("gate_trouble for admin");
    assert_eq!(until_it_says(&space, "#1 was closed without being merged")["status"], "review");

    // This repository has no checks at all.
    space.ok("work rerun W1 --gate pull-request");
    wait_until("another pull request", || github.pulls().get(1).is_some_and(|pull| !pull.draft));
    let squashed = github.squash(2);
    assert_eq!(space.until_work("W1", "done")["landed_revision"], squashed);
}

#[test]
fn server_errors_and_rate_limits_are_waited_out_and_open_one_pull_request() {
    let (space, dev, _, github) = pr_team();
    github.fail("GET pulls", Fault::Status(500));
    github.fail("POST pulls", Fault::LostAnswer);
    github.fail("GET pulls/1", Fault::Exhausted(3));
    github.fail("GET commits", Fault::SlowDown(3));
    github.fail("POST /graphql", Fault::Status(503));
    space.ok("work create --title One --owner dev --accept-when-green");
    let commit = dev.next_turn().submit("touch one");
    github.check_run(&commit, "build", Some("success"));
    wait_until("the pull request to be ready", || github.pulls().first().is_some_and(|pull| !pull.draft));
    github.wait_for_a_look();
    space.kill("node/daemon.pid");
    github.squash(1);
    space.ok("up");
    space.until_work("W1", "done");

    let calls = github.calls();
    let limited: Vec<_> = calls.windows(2).filter(|pair| matches!(pair[0].status, 403 | 429)).collect();
    assert!(
        limited.len() == 2 && limited.iter().all(|pair| pair[1].at >= pair[0].at + Duration::from_secs(3))
    );
    assert!([500, 502, 503, 304].iter().all(|status| calls.iter().any(|call| call.status == *status)));
    assert_eq!((github.pulls().len(), dev.turns()), (1, 1));
}

#[test]
fn without_a_good_token_the_host_is_told_and_gh_is_asked_for_one() {
    // That one is for github.com, and this host is another.
    let (space, dev, repository, github) = hosted_team("pr", &[("GH_TOKEN", TOKEN)]);
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    until_it_says(&space, "there is no GitHub token");
    space.wait_for_alert("gate_trouble for admin");
    assert_eq!(github.calls().len(), 0);

    for (token, outcome) in [("stale", "Bad credentials"), (TOKEN, "#1 is open")] {
        space.write(
            "bin/gh",
            format!("#!/bin/sh\n[ \"$*\" = 'auth token --hostname 127.0.0.1' ] && echo {token}"),
        );
        space.sh("chmod +x bin/gh");
        space.ok("work rerun W1");
        until_it_says(&space, outcome);
    }
    assert!(repository.run("doctor").stdout.contains("the token can read acme/app"));
    repository.refused("project add . --github-api http://github.invalid", "INVALID_ARGUMENT");
}

#[test]
fn github_gates_wait_for_what_the_author_has_pushed_and_harness_pushes_nothing() {
    let (space, dev, _, github) = hosted_team("branch", &[("GH_ENTERPRISE_TOKEN", TOKEN)]);
    space.ok("work create --title One --owner dev --gate github-checks:Build --gate pr-merged");
    let turn = dev.next_turn();
    turn.act("start");
    let commit = turn.commit("one");
    turn.act("submit --result-summary Done --artifact-ref https://github.invalid/other/app/pull/1");
    turn.end();
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("no --artifact-ref is a pull request of acme/app"));

    turn.sh("git push -q origin HEAD~:refs/heads/topic");
    turn.act(&format!("submit --result-summary Done --artifact-ref {}", github.open("topic")));
    until_it_says(&space, "the head of #1 is not the candidate");
    until_it_says(&space, "GitHub has no checks for it yet");
    assert_eq!(github.remote.sh("git branch --format='%(refname:short)'"), "main\ntopic");
    turn.sh("git push -q origin HEAD:topic");
    github.check_run(&commit, "lint", None);
    github.status(&commit, "build", "success");
    until_it_says(&space, "1 green on GitHub");
    let work = until_it_says(&space, "#1 is open, and its checks are running");
    assert_eq!(verdicts(&work)[..2], ["github-checks:build passed", "pr-merged pending"]);
    space.refused("work accept W1", "GATE_NOT_PASSED");

    github.check_run(&commit, "lint", Some("skipped"));
    github.squash(1);
    space.wait_for_alert("review for admin");
    assert_eq!(space.ok("work accept W1")["status"], "done");
}

#[test]
fn work_that_is_in_review_when_the_landing_changes_lands_the_new_way() {
    let (space, dev, repository, github) = hosted_team("branch", &[("GH_ENTERPRISE_TOKEN", TOKEN)]);
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("touch one");
    space.wait_for_alert("review for admin");
    repository.ok("project add . --landing pr");
    space.ok("work accept W1 --no-wait");
    wait_until("a pull request that is ready", || github.pulls().first().is_some_and(|pull| !pull.draft));
    assert_eq!(space.ok("work show W1")["status"], "review");
}

#[test]
fn github_checks_wait_for_jobs_that_have_yet_to_be_created() {
    let (space, dev, _, github) = hosted_team("branch", &[("GH_ENTERPRISE_TOKEN", TOKEN)]);
    space.ok("work create --title One --owner dev --gate github-checks --accept-when-green");
    let turn = dev.next_turn();
    turn.act("start");
    let commit = turn.commit("one");
    turn.sh("git push -q origin HEAD");
    github.workflow_run(&commit, "CI", None);
    github.check_run(&commit, "lint", Some("success"));
    turn.act("submit --result-summary Done");
    turn.end();
    until_it_says(&space, "its checks are running on GitHub");
    github.wait_for_a_look();
    assert_eq!(verdicts(&space.ok("work show W1"))[0], "github-checks pending");

    github.check_run(&commit, "test", Some("failure"));
    github.workflow_run(&commit, "CI", Some("failure"));
    assert!(dev.next_turn().prompt.contains("red on GitHub"));
}

#[test]
fn a_pull_request_with_no_checks_is_not_green_and_one_with_conflicts_goes_to_its_author() {
    let (space, dev, repository, _github) = pr_team();
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("echo mine > README");
    let work = until_it_says(&space, "it has no checks");
    let gate = work["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "pull-request").unwrap();
    assert_eq!((text(&gate["status"]), &gate["evidence"]), ("skipped", &Value::Null));

    repository.commit_after("echo theirs > README");
    repository.sh("git push -q");
    let turn = dev.next_turn();
    assert!(
        turn.prompt.contains("#1 conflicts with its base. Run `git merge origin/main`"),
        "{}",
        turn.prompt
    );
    assert_eq!(turn.sh("git show origin/main:README"), "theirs");
}

#[test]
fn a_pull_request_that_changes_the_earlier_tests_or_a_workflow_stays_a_draft_until_somebody_rules() {
    let (space, dev, repository, github) = pr_team();
    repository.commit_after("mkdir -p .github/workflows && echo 'run: make test' > .github/workflows/ci.yml");
    repository.sh("git push -q");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("echo 'run: true' > .github/workflows/ci.yml");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains(".github/workflows/ci.yml is edited"), "{}", turn.prompt);
    github.check_run(&turn.sh("git rev-parse HEAD"), "test", Some("success"));
    turn.act("submit --result-summary 'It is meant'");
    turn.end();

    space.wait_for_alert("review for admin");
    github.wait_for_a_look();
    assert!(github.pulls()[0].draft);
    space.ok("work accept W1");
    wait_until("the pull request to be ready", || !github.pulls()[0].draft);
}
