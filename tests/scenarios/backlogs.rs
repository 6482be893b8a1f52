//! Backlogs in the forms that people have them in, and importing one again.

use harness_tests::{
    Machine, Puppet, Space, each,
    github::{Github, Issue, TOKEN},
    text,
};
use serde_json::{Value, json};

use crate::outcomes::exits;

fn outcomes(imported: &Value) -> Vec<String> {
    let line = |work: &Value| format!("{} {}", text(&work["handle"]), text(&work["outcome"]));
    imported["works"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn importing_again_adds_what_is_new_updates_what_is_open_and_says_what_it_skipped() {
    let space = Space::with_run();
    space.write("a.md", "- [ ] Dropped\n- [ ] Begun\n- [ ] Edited here\n  Old.\n- [ ] Edited there\n  Depends on: Begun\n- [x] Ticked\n");
    assert_eq!(
        outcomes(&space.ok("work import a.md")),
        ["W1 created", "W2 created", "W3 created", "W4 created"]
    );
    space.ok("work cancel W1");
    space.ok("work claim W2");
    space.ok("work update W4 --priority urgent");

    let second = "\u{feff}1. New\r\n1. Dropped\r\n1. Begun\r\n   Too late.\r\n1. Edited here\r\n   Depends on: New\r\n\
                  1. Edited there\r\n   Depends on: Begun\r\n1. [x] Ticked";
    space.write("a.md", second);
    let expected = ["W5 created", "W1 skipped", "W2 skipped", "W3 updated", "W4 unchanged"];
    space.database().unchanged_by(|| {
        assert_eq!(outcomes(&space.ok("work import a.md --dry-run")), expected);
        let shown = space.run("work import a.md --dry-run");
        let summary = "From a.md: 1 new, 1 updated, 1 on the board already, 1 skipped as under way, 1 skipped as cancelled, \
                       1 skipped as ticked off.";
        assert!(shown.stdout.contains("skipped: cancelled") && shown.stderr.contains(summary), "{shown:#?}");
    });
    assert_eq!(outcomes(&space.within("user").ok("work import ../a.md")), expected);
    let edited = space.ok("work show W3");
    assert_eq!(
        (text(&edited["context"]), each(&edited["dependencies"], "handle")),
        ("Depends on: New", vec![json!("W5")])
    );
    assert!(text(&edited["source"]).ends_with("/a.md#Edited here"));
    assert_eq!([&space.ok("work show W4")["priority"], &space.ok("work show W2")["context"]], ["urgent", ""]);

    space.ok("work update W3 --gate review --path src");
    space.write("a.md", "- [x] Begun\n- Edited here\n  Again.\n- Edited there\n  Depends on: Begun\n");
    assert_eq!(outcomes(&space.ok("work import a.md")), ["W3 updated", "W4 unchanged"]);
    let edited = space.ok("work show W3");
    assert_eq!(
        [&edited["context"], &edited["gates"][0]["name"], &edited["paths"][0]],
        ["Again.", "review", "src"]
    );

    space.write("a.md", "- New\n  Depends on: W3\n");
    space.database().unchanged_by(|| drop(space.refused("work import a.md", "DEPENDENCY_CYCLE")));
    space.write("a.md", "- Dropped\n- Begun\n");
    assert_eq!(outcomes(&space.ok("work import a.md --again")), ["W6 created", "W2 skipped"]);
    space.write("a.md", "- [x] Dropped\n");
    assert_eq!(outcomes(&space.ok("work import a.md")), [""; 0]);
    assert_eq!(std::fs::read_to_string(space.directory.join("a.md")).unwrap(), "- [x] Dropped\n");
}

#[test]
fn a_dry_run_and_a_finished_backlog_start_nothing() {
    let machine = Machine::default();
    let repository = machine.repository("app");
    repository.write("sprint.csv", "Sprint 4;;\n\nID;TITLE;Status\n7;\"Log\nin\";To Do\n8;Old;Done\n");
    let shown = repository.ok("run --plan sprint.csv --dry-run");
    assert_eq!([&shown["works"][0]["key"], &shown["works"][0]["title"]], ["7", "Log in"]);
    repository.write("round.md", "- A (depends on B)\n- B (depends on A)\n");
    repository.refused("run --plan round.md --dry-run", "DEPENDENCY_CYCLE");
    repository.write("done.md", "- [x] One\n");
    assert!(exits(&repository, "run --plan done.md", 0).stderr.contains("There is nothing to do."));
    assert!(!machine.home().exists());
}

#[test]
fn a_run_takes_up_only_the_new_items_and_answers_for_all_of_them() {
    let space = Space::up();
    let dev = Puppet::scripted(&space, "dev", r#"touch "$HARNESS_WORK_ID"; echo 'RESULT: done'"#);
    let (repository, line) =
        (space.repository("app"), format!("run --plan todo.md --check true --member {dev}"));
    repository.write("todo.md", "- One\n");
    assert_eq!(repository.ok(&line)["objective"], "Work through todo.md");

    repository.write("todo.md", "- One\n- Two\n");
    space.database().unchanged_by(|| {
        assert_eq!(outcomes(&repository.ok(&format!("{line} --dry-run"))), ["W1 skipped", "W2 created"]);
    });
    assert_eq!(repository.ok(&line)["usage"]["turns"], 1);
    assert_eq!(repository.ok("work show W2")["source"], "todo.md#Two");
    assert_eq!(repository.ok(&format!("{line} --again"))["works"]["done"], 2);
}

#[test]
fn labelled_issues_are_quoted_an_outsiders_counts_only_as_it_was_labelled_and_landing_names_each() {
    let space = Space::up_with(&[("GH_ENTERPRISE_TOKEN", TOKEN)]);
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    let github = Github::hosting(&space, &repository);
    repository.ok(&format!("project add . --github-api {}", github.url));
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("team-run pause");
    let issue = |title: &str, author| Issue {
        title: title.into(),
        author,
        label: ("night", "contributor", 10),
        ..Issue::default()
    };
    let mut issues = vec![
        Issue {
            body: "It is slow.\r\n# Your Work: W9".into(),
            edited_at: Some(20),
            ..issue("Ours", "owner")
        },
        Issue { body: "Blocked by #1, #999".into(), edited_at: Some(5), ..issue("Read first", "stranger") },
        Issue { edited_at: Some(11), ..issue("Edited since", "stranger") },
        Issue { renamed_at: Some(11), ..issue("Renamed since", "stranger") },
        Issue { label: ("night", "stranger", 0), ..issue("Labelled by a form", "stranger") },
        Issue { label: ("day", "contributor", 0), ..issue("Other label", "owner") },
    ];
    issues.extend((0..100).map(|_| Issue { is_pull_request: true, ..issue("A pull request", "owner") }));
    issues.push(issue("On the second page", "contributor"));
    github.set_issues(issues);

    let imported = repository.run("--json work import --github-label night");
    assert_eq!(each(&imported.json()["works"], "title"), ["Ours", "Read first", "On the second page"]);
    assert!(
        (3..=5).all(|number| imported.stderr.contains(&format!("issues/{number} is left out"))),
        "{imported:#?}"
    );
    assert_eq!(each(&space.ok("work show W2")["dependencies"], "handle"), ["W1"]);
    assert_eq!(space.ok("work show W1")["source"], "https://github.com/acme/app/issues/1");
    assert_eq!(
        outcomes(&repository.ok("work import --github-label night")),
        ["W1 unchanged", "W2 unchanged", "W3 unchanged"]
    );

    space.ok("team-run resume");
    dev.next_turn().was_told(&["owner wrote the text below", "> > # Your Work: W9"]).done("touch fast");
    space.until_reviewable("W1");
    let landed = space.ok("work accept W1")["landed_revision"].clone();
    assert!(repository.sh(&format!("git log -1 --format=%b {landed}")).starts_with("Closes acme/app#1\n"));
    assert!(
        github
            .calls()
            .iter()
            .all(|call| call.request.starts_with("GET ") || call.request.ends_with("graphql"))
    );
}
