//! Ways in which Work could be called green, or land, with nothing to show for it.

use harness_tests::{Puppet, Space, text};
use serde_json::{Value, json};

use crate::gates::{SETTINGS, checked_team, verdicts};

#[test]
fn an_empty_change_is_never_accepted_in_advance_and_lands_as_no_commit() {
    let (space, dev, _) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("touch one");
    space.until_work("W1", "done");

    for (handle, script) in [("W2", "true"), ("W3", "git commit -q --allow-empty -m Nothing")] {
        space.ok("work create --title More --owner dev --accept-when-green");
        let turn = dev.next_turn();
        turn.sh(script);
        turn.act("start");
        turn.insist();
        space.wait_for_alert("review for admin");
        assert!(space.read("inbox").contains("it changes nothing"), "{}", space.read("inbox"));
        assert_eq!(space.ok(&format!("work accept {handle}"))["status"], "done");
    }
    assert_eq!(space.ok("work show W2")["landed_revision"], Value::Null);
}

#[test]
fn a_checks_paths_are_read_as_in_a_gitignore_and_one_that_does_not_run_is_skipped() {
    let (space, dev, _) = checked_team(
        "[checks.python]\nrun = '[ ! -e src ]'\npaths = ['*.py']
         [checks.web]\nrun = '[ ! -e src ]'\npaths = ['src/**/*.{ts,tsx}']",
    );
    space.ok("team-run complete");
    let opened = space.read("team-run create --team alpha --objective Again");
    assert!(opened.contains(r#"The path "*.py" of the check python matches no file"#), "{opened}");

    for (file, check) in [("a.py", "python"), ("b.tsx", "web")] {
        let work = space.ok("work create --title One --owner dev --accept-when-green");
        dev.next_turn().submit(&format!("mkdir -p src && touch src/{file}"));
        let turn = dev.next_turn();
        assert!(turn.prompt.contains(&format!("check-pass:{check} (failed)")), "{}", turn.prompt);
        space.ok(&format!("work cancel {}", work["handle"]));
        turn.wait_until_over();
    }

    space.ok("work create --title Three --owner dev --accept-when-green");
    dev.next_turn().submit("touch notes");
    space.wait_for_alert("review for admin");
    assert_eq!(verdicts(&space.ok("work show W3")), ["check-pass:python skipped", "check-pass:web skipped"]);
    assert!(space.read("work accept W3").contains("No check has passed on it"));
}

#[test]
fn worktrees_are_whole_though_the_users_checkout_is_sparse() {
    let (space, dev, repository) =
        checked_team("[checks.test]\nrun = 'for test in */test.sh; do sh $test; done'");
    repository.commit_after("mkdir app lib && echo 'grep good app/state' > app/test.sh && echo good > app/state && touch lib/test.sh");
    repository.sh("git sparse-checkout set lib && ! ls app");
    space.ok("team sync");
    space.ok("work create --title One --owner dev --accept-when-green");
    dev.next_turn().submit("echo bad > app/state");
    assert!(dev.next_turn().prompt.contains("check-pass:test (failed)"));
}

#[test]
fn starting_a_run_and_accepting_say_so_when_the_nodes_clone_has_no_checks_yet() {
    let space = Space::up();
    let (dev, origin) = (Puppet::on(&space, "dev"), space.repository("origin"));
    space.sh("git clone -q origin app");
    origin.write("harness.toml", SETTINGS);
    origin.commit_after("true");
    let clone = space.within("app");
    clone.sh("git fetch -q");
    clone.ok("project add .");
    space.ok(&format!("team create alpha --project app --member {}", dev.spec()));

    let said = space.read("team-run create --team alpha --objective Ship");
    assert!(said.contains("Nothing is checked") && said.contains("pull there"), "{said}");
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("echo broken > a.txt");
    space.wait_for_alert("review for admin");
    assert_eq!(space.ok("work show W1")["unchecked"], true);
    assert!(space.read("work accept W1").contains("No check has passed on it"));

    space.ok("team-run complete");
    clone.sh("git pull -q");
    assert_eq!(space.ok("team-run create --team alpha --objective Again")["warnings"], json!([]));
}

#[test]
fn nothing_that_one_work_leaves_in_a_worktree_reaches_the_next() {
    let (space, dev, repository) = checked_team(SETTINGS);
    space.repository("other");
    let clone = format!("git clone -q {}/other", space.directory.display());
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.commit_after("echo hidden > .gitignore && touch hidden");
    turn.sh(&format!(
        "{clone} && echo unsaved > other/notes && echo stashed > README && git stash -q
         echo excluded >> .git/info/exclude && touch excluded && git config alias.left 'status'"
    ));
    turn.act("submit --result-summary Done --candidate-revision HEAD");
    turn.end();

    space.ok("work create --title Two --owner dev --accept-when-green");
    let turn = dev.next_turn();
    assert_eq!(turn.sh("ls; git stash list; git config alias.left || true"), "README\nharness.toml");
    let saved: String = space.events("work_files_saved").iter().map(|event| text(&event["detail"])).collect();
    assert!(saved.contains("/saved/"), "{saved}");
    assert_eq!(turn.sh("cat ../saved/*/other/notes"), "unsaved");

    // Nor does a clone land that is made and added in the same Work.
    turn.submit(&format!("touch two && {clone}"));
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("other as a link to another repository"), "{}", turn.prompt);
    turn.submit("git rm -qf --cached other && rm -rf other");
    space.until_work("W2", "done");
    assert_eq!(
        repository.sh("git ls-tree --name-only harness/alpha/integration"),
        "README\nharness.toml\ntwo"
    );
}

#[test]
fn a_person_who_names_no_commit_submits_the_works_branch_and_faces_its_gates() {
    let (space, dev, repository) = checked_team(SETTINGS);
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    let commit = turn.commit_after("echo broken > a.txt");
    space.ok("work rebind W1 --owner admin");
    turn.wait_until_over();

    space.run("work start W1");
    space.ok("work submit W1 --result-summary Done");
    let work = space.until("work show W1", |work| verdicts(work) == ["check-pass:test failed"]);
    assert_eq!(work["gates"][0]["commit"], commit);
    assert_eq!(repository.sh(&format!("git rev-parse {}", work["branch"])), commit);
}
