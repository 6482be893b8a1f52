//! Taking a night's Work, merging it, and going on the next night.

use harness_proto::v1;
use harness_tests::{
    Backlog, Machine, Shell, Space, block_on, each,
    github::{Github, TOKEN},
    text,
};
use serde_json::{Value, json};

pub const OWN_FILE: &str = "echo $work > $work.txt";
pub const GREEN: &str = "accept_when_green = true";
const AS_USER: &str = "git -c user.name=admin -c user.email=admin@harness.invalid";

/// Its check notes each tree that passes, in `~/passed`.
pub fn team(agents: usize) -> Backlog {
    let script = format!("{} && git rev-parse HEAD^{{tree}} >> ~/passed", harness_tests::SOUND);
    Backlog::new(Space::up(), agents, &script)
}

/// Has Works land one after another, so that each starts from the one before.
pub fn land(team: &Backlog, scripts: &[&str]) {
    for script in scripts {
        let before = team.events("work_landed").len();
        team.add(GREEN, [script]);
        team.wait_for_events("work_landed", before + 1);
    }
}

/// The `.txt` files of a revision, without that ending.
pub fn files(repository: &Shell, revision: &str) -> String {
    repository.sh(&format!("echo $(git ls-tree --name-only {revision} | sed -n 's/.txt$//p')"))
}

/// Twelve Works, of which most land in a batch.
fn first_night(team: &Backlog) {
    team.sh("touch ~/hold");
    team.add(GREEN, [OWN_FILE; 12]);
    team.until_counts(&[("review", 12)]);
    team.sh("rm ~/hold");
    team.until_counts(&[("done", 12)]);
    assert!(team.heads().len() < 12);
    team.ok("team-run complete");
}

#[track_caller]
fn is_eleven_checked_commits(team: &Backlog, repository: &Shell, taken: &Value) {
    let branch = text(&taken["branch"]);
    let mut subjects: Vec<String> =
        repository.sh(&format!("git log --format=%s main..{branch}")).lines().map(str::to_owned).collect();
    subjects.sort_by_key(|subject| (subject.len(), subject.clone()));
    assert_eq!(subjects, Vec::from_iter((1..=12).filter(|n| *n != 5).map(|n| format!("Item {n}"))));
    assert_eq!(repository.sh(&format!("git log --merges main..{branch}; git log {branch} -- W5.txt")), "");
    assert!(team.lines("passed").contains(&repository.sh(&format!("git rev-parse {branch}^{{tree}}"))));
}

#[track_caller]
fn leaves_nothing_of_the_first_night(team: &Backlog, asker: &Shell) {
    asker.ok("gc");
    let branches =
        team.repository.sh("git for-each-ref --format='%(refname:short)' refs/heads/harness | sed 's/-.*//'");
    assert_eq!(branches, "harness/alpha/W14\nharness/alpha/W15\nharness/alpha/integration");
}

#[test]
fn two_nights_with_a_revert_a_squash_and_a_colleague_between() {
    let team = team(3);
    let repository = &team.repository;
    first_night(&team);
    let reverted = team.ok("work revert W5 --reason 'Not wanted'");
    assert_eq!((&reverted["work"]["status"], team.lines("turns").len()), (&json!("done"), 12));
    let five = team.ok("work show W5");
    assert_eq!([&five["status"], &five["reverted_by"]], ["done", "W13"]);

    repository.sh("echo mine >> README && echo mine > untracked");
    let mine = || repository.sh("git status --porcelain --branch && git diff");
    let (before, taken) = (mine(), repository.ok("take night"));
    assert_eq!(mine(), before);
    is_eleven_checked_commits(&team, repository, &taken);
    repository.refused("take night", "ALREADY_EXISTS");
    assert_eq!(repository.ok("take")["commit"], taken["commit"]);
    assert_eq!(repository.ok("report")["teams"], json!([]));

    repository.sh(&format!(
        "git checkout -q . && rm untracked && {AS_USER} merge -q --squash night && {AS_USER} commit -qm Night"
    ));
    repository.commit_after("echo theirs > W1.txt && touch colleague.txt");
    team.ok("team-run create --team alpha --objective Again");
    team.until("team-run status", |run| run["integration"]["head"] == repository.sh("git rev-parse main"));
    team.add_from(14, GREEN, [OWN_FILE; 2]);
    team.until_counts(&[("done", 2)]);
    team.ok("team-run complete");
    assert_eq!(
        files(repository, "harness/alpha/integration"),
        "W1 W10 W11 W12 W14 W15 W2 W3 W4 W6 W7 W8 W9 colleague"
    );
    assert_eq!(each(&repository.ok("report")["teams"][0]["works"], "outcome"), ["landed"; 2]);
    leaves_nothing_of_the_first_night(&team, repository);
    assert_eq!(repository.ok("take second")["commits"], 2);
    assert_eq!(repository.sh("git show second:W1.txt"), "theirs");
}

/// An owner of `alpha` on a machine that is no Node, in a clone of GitHub's repository.
fn laptop(team: &Backlog, github: &Github) -> (Machine, Shell) {
    let laptop = team.person("pat");
    team.ok("team add-owner pat");
    laptop.sh(&format!("git clone -q --no-local {} app", github.remote.directory.display()));
    let clone = laptop.within("app").with("GITHUB_API_URL", &github.url).with("GH_ENTERPRISE_TOKEN", TOKEN);
    (laptop, clone)
}

fn followed(agents: usize) -> (Backlog, Github) {
    let team = team(agents);
    let github = Github::hosting(&team, &team.repository);
    team.configure("github_poll_seconds = 1");
    team.repository.ok("project add . --follow");
    (team, github)
}

#[test]
fn the_same_from_another_machine_by_one_pull_request() {
    let (team, github) = followed(3);
    let (_laptop, clone) = laptop(&team, &github);
    first_night(&team);
    assert!(clone.read("report").contains("12 landed"));
    let first = clone.ok("take night --pr");
    assert_eq!((&first["commits"], &clone.ok("take night --pr")), (&json!(12), &first));

    let taken = clone.ok("take night --without W5 --pr");
    is_eleven_checked_commits(&team, &clone, &taken);
    assert_eq!(clone.sh("git rev-parse night"), first["commit"]);
    assert_eq!(github.remote.sh("git rev-parse night"), taken["commit"]);
    let [pull] = &github.pulls()[..] else { panic!() };
    assert_eq!([&*pull.title, &pull.base], ["11 Works from Team alpha", "main"]);
    assert!(pull.body.contains("- W5 Item 5 — reverted by W13"), "{}", pull.body);

    github.squash(1);
    team.ok("team-run create --team alpha --objective Again");
    team.add_from(14, GREEN, [OWN_FILE]);
    team.until_counts(&[("done", 1)]);
    clone.commit_after("git pull -q && touch colleague.txt");
    let theirs = clone.sh("git push -q && git rev-parse HEAD");
    team.until("team-run status", |run| {
        run["integration"]["base_commit"] == theirs && run["integration"]["syncing"] == false
    });
    team.add_from(15, GREEN, ["cp colleague.txt W15.txt"]);
    team.until_counts(&[("done", 2)]);
    team.ok("team-run complete");
    leaves_nothing_of_the_first_night(&team, &clone);

    let second = clone.ok("take --pr");
    assert_eq!((&second["commits"], github.pulls().len()), (&json!(2), 2));
    assert_eq!(
        files(&clone, text(&second["branch"])),
        "W1 W10 W11 W12 W14 W15 W2 W3 W4 W6 W7 W8 W9 colleague"
    );
}

#[test]
fn a_take_never_pushes_over_what_somebody_has_added_to_its_pull_request() {
    let (team, github) = followed(1);
    let (_laptop, clone) = laptop(&team, &github);
    land(&team, &[OWN_FILE]);
    clone.ok("take night --pr");
    let theirs = clone.commit_after("git switch -q night && touch fix");
    clone.sh("git push -q origin night");
    land(&team, &[OWN_FILE]);
    clone.refused("take --pr", "ALREADY_EXISTS");
    assert_eq!(github.remote.sh("git rev-parse night"), theirs);
}

#[test]
fn however_a_take_is_merged_what_was_left_out_stays_out_and_later_work_stays_in() {
    let ways = [
        ("merge -q --no-ff --no-edit night", "W1 W2 W3"),
        ("cherry-pick main..night", "W1 W2 W3"),
        ("cherry-pick night~2 night", "W1 W3"),
    ];
    for (way, expected) in ways {
        let team = team(1);
        let repository = &team.repository;
        land(&team, &[OWN_FILE; 3]);
        repository.ok("take night");
        land(&team, &["echo again >> W1.txt"]);
        repository.commit_after("touch colleague");
        repository.sh(&format!("{AS_USER} {way}"));
        let taken = repository.ok("take next");
        assert_eq!((&taken["works"], &taken["commits"]), (&json!(["W4"]), &json!(1)), "{way}");
        assert_eq!(
            (files(repository, "next"), repository.sh("git show next:W1.txt")),
            (expected.to_owned(), "W1\nagain".to_owned())
        );
        assert!(team.lines("passed").contains(&repository.sh("git rev-parse next^{tree}")));
    }
}

#[test]
fn work_that_began_before_a_take_was_merged_brings_none_of_it_back() {
    let team = team(2);
    let repository = &team.repository;
    land(&team, &[OWN_FILE; 2]);
    team.add(GREEN, ["touch ~/begun; while [ ! -e ~/go ]; do sleep 0.1; done; touch W3.txt"]);
    team.sh("while [ ! -e ~/begun ]; do sleep 0.1; done");
    repository.ok("take night");
    repository.sh(&format!("{AS_USER} cherry-pick night~1"));
    let synced = team.ok("team sync");
    assert!(text(&synced["last_sync"]).contains("no sign of W2"), "{synced}");
    team.sh("touch ~/go");
    team.until_counts(&[("done", 3)]);
    assert_eq!(team.heads(), ["W1 W3"]);
}

#[test]
fn each_commit_says_what_its_work_did_and_a_base_that_fails_with_it_is_not_taken() {
    let team = team(1);
    let repository = &team.repository;
    assert_eq!(repository.ok("take")["branch"], Value::Null);
    land(&team, &["echo clash > W1.txt; echo 'SUMMARY: Adds one.'; echo 'EVIDENCE: x'"]);
    repository.sh("git config user.name Pat && git config user.email pat@harness.invalid");
    for name in ["harness/x", "a..b", "main/x", "refs/heads/x", "@"] {
        repository.refused(&format!("take {name}"), "INVALID_ARGUMENT");
    }
    let stranger = team.repository("other");
    stranger.sh(&format!("{AS_USER} commit -q --amend -m Other"));
    stranger.refused("take", "INVALID_ARGUMENT");
    repository.ok("take one");
    let id = team.ok("work show W1")["id"].clone();
    let expected = format!("Pat\nItem 1\n\nAdds one.\n\nChecks passed: test\n\nHarness-Work: {}", text(&id));
    assert_eq!(repository.sh("git log -1 --format=%an%n%B one"), expected);

    team.ok("team-run complete");
    repository.commit_after("echo clash > theirs.txt");
    repository.refused("take two", "GATE_NOT_PASSED");
    assert_eq!(repository.sh("git branch --list two"), "");
}

#[test]
fn a_new_run_does_not_let_a_base_in_that_fails_the_checks_which_the_landed_work_passed() {
    let team = team(1);
    team.add(&format!("{GREEN}\ncheck = '[ ! -e theirs ]'"), [OWN_FILE]);
    team.until_work("W1", "done");
    team.ok("team-run complete");
    team.repository.commit_after("touch theirs");
    team.ok("team-run create --team alpha --objective Again");
    team.until("team-run status", |run| run["integration"]["sync_failed"] == true);
    team.repository.refused("take", "GATE_NOT_PASSED");
}

#[test]
fn a_colleague_who_makes_one_of_the_same_changes_has_merged_no_take() {
    let team = team(1);
    land(&team, &[OWN_FILE; 3]);
    team.repository.ok("take night");
    team.repository.commit_after("echo W1 > W1.txt");
    team.repository.ok("take again");
    assert_eq!(files(&team.repository, "again"), "W1 W2 W3");
}

#[test]
fn what_was_left_out_stays_out_of_a_base_that_is_rebased_afterwards() {
    let team = team(1);
    let repository = &team.repository;
    repository.commit_after("touch unpushed");
    team.ok("team sync");
    land(&team, &[OWN_FILE; 2]);
    repository.ok("take night");
    land(&team, &[OWN_FILE]);
    repository.sh(&format!(
        "{AS_USER} cherry-pick night~1 && git switch -qc remote main~2 && {AS_USER} commit -q --allow-empty -m Theirs
         git switch -q main && {AS_USER} rebase -q remote"
    ));
    assert_eq!(
        (&repository.ok("take next")["works"], files(repository, "next")),
        (&json!(["W3"]), "W1 W3".to_owned())
    );
}

#[test]
fn a_squash_that_was_touched_up_and_names_no_work_counts_as_merged() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &["printf '%s\\n' a b c d > W1.txt", OWN_FILE]);
    repository.ok("take night");
    repository.commit_after("printf '%s\\n' a b c fixed > W1.txt");
    assert_eq!(repository.ok("take next")["branch"], Value::Null);
    assert!(repository.read("report").contains("no sign of W2"));
}

#[test]
fn a_conflict_with_a_merged_take_is_resolved_once() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &[OWN_FILE]);
    repository.ok("take night");
    land(&team, &["echo later > W1.txt"]);
    repository.sh("git merge -q --ff-only night");
    repository.commit_after("echo edited > W1.txt");
    team.write("user/works/W3", "git merge -q $head >&2 || true; echo both > W1.txt; git commit -qam Merge");
    assert_eq!(team.run("team sync").status, Some(1));
    team.until_reviewable("W3");
    team.ok("work accept W3");
    repository.commit_after("touch unrelated");
    assert_eq!(team.ok("team sync")["sync_failed"], false);
}

#[test]
fn the_users_own_merge_of_the_base_is_checked_and_kept() {
    let team = team(1);
    let repository = &team.repository;
    land(&team, &[OWN_FILE]);
    team.heads();
    team.ok("team-run complete");
    repository.commit_after("echo theirs > W1.txt");
    repository.refused("take", "GATE_NOT_PASSED");
    assert!(repository.read("report").contains("Nothing can be taken until the base is brought in"));
    repository.commit_after(&format!(
        "git switch -q harness/alpha/integration; {AS_USER} merge -q main || echo both > W1.txt"
    ));
    repository.sh("git switch -q main");
    repository.ok("take night");
    assert_eq!(repository.sh("git show night:W1.txt"), "both");
}

#[test]
fn leaving_out_the_work_that_the_base_conflicts_with_lets_the_rest_be_taken() {
    let team = team(1);
    land(&team, &[OWN_FILE; 2]);
    team.ok("team-run complete");
    team.repository.commit_after("echo theirs > W1.txt");
    assert_eq!(team.repository.ok("take --without W1")["works"], json!(["W2"]));
}

#[test]
fn a_pull_request_has_what_was_given_up_and_no_private_question_and_is_never_repeated() {
    let team = team(1);
    let github = Github::hosting(&team, &team.repository);
    let (_laptop, clone) = laptop(&team, &github);
    team.ok("work create --title Dropped --owner admin");
    team.ok("work cancel W1");
    for number in [2, 3] {
        team.add_from(number, GREEN, [OWN_FILE]);
        team.until_work(&format!("W{number}"), "done");
    }
    team.ok("team-run send --to pat --kind question --body 'A secret?'");
    clone.ok("take night --pr");
    let body = github.pulls()[0].body.clone();
    assert!(body.contains("W1 Dropped — cancelled") && !body.contains("secret"), "{body}");

    // The pull request gets W4, and its reviewer drops that again.
    team.add_from(4, GREEN, [OWN_FILE]);
    team.until_work("W4", "done");
    clone.ok("take night --pr");
    github.remote.sh("git update-ref refs/heads/night night~1");
    github.squash(1);
    assert!(text(&clone.refused("take --pr", "NOT_READY")["message"]).contains("is merged"));
    team.repository.sh("git pull -q --ff-only");
    assert_eq!((&clone.ok("take --pr")["branch"], github.pulls().len()), (&Value::Null, 1));
}

#[test]
fn a_take_is_given_no_commit_from_outside_the_integration_branch() {
    let team = team(1);
    land(&team, &[OWN_FILE]);
    let commit = team.repository.commit_after("git switch -qc private && touch secret");
    let owner = team.caller("pat", &team.address);
    team.ok("team add-owner pat");
    let asked = v1::ReadBundleRequest { commit, is_head: true, ..Default::default() };
    let refusal = block_on(harness_proto::call(&owner, tonic::Request::new(asked)));
    assert!(refusal.unwrap_err().message.contains("not on the Team's integration branch"));
}

#[test]
fn status_and_sync_say_when_the_remote_is_known_to_be_ahead() {
    let team = team(1);
    let (repository, _github) = (&team.repository, Github::hosting(&team, &team.repository));
    repository.commit_after("touch theirs");
    repository.sh("git push -q && git reset -q --hard HEAD^ && git reflog expire --expire=now --all");
    assert!(text(&team.ok("team sync")["last_sync"]).contains("origin/main is 1 commit ahead of main"));
    assert!(team.read("team-run status").contains("whose remote is 1 ahead"));
}

#[test]
fn the_manuals_nightly_script_can_be_repeated_and_can_overlap_itself() {
    let (team, github) = followed(2);
    team.ok("team-run cancel");
    let manual = include_str!("../../docs/morning.md");
    let script = manual
        .split("```sh\n")
        .find(|block| block.starts_with("#!/bin/sh"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    team.sh(&format!("ln -s {} bin", harness_tests::binary().display()));
    team.write(
        "user/night.sh",
        script.replace("cd ~/app", &format!("cd {}", team.repository.directory.display())),
    );
    team.write("user/backlog.md", "- One\n- Two\n");
    ["W1", "W2"].into_iter().for_each(|work| team.write(&format!("user/works/{work}"), OWN_FILE));
    let timer = team.with("GITHUB_API_URL", &github.url).with("GH_ENTERPRISE_TOKEN", TOKEN);
    timer.sh("sh ~/night.sh & first=$!; sh ~/night.sh; wait $first; sh ~/night.sh");
    let [pull] = &github.pulls()[..] else { panic!() };
    assert_eq!((files(&github.remote, &pull.head), team.lines("turns").len()), ("W1 W2".to_owned(), 2));
    assert_eq!(team.repository.sh("git branch --list 'alpha-*'").lines().count(), 1);
}
