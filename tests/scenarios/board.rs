//! The Work commands, as people use them.

use harness_tests::{Space, each, text};
use serde_json::json;

#[test]
fn work_goes_from_the_board_to_done_one_version_at_a_time() {
    let space = Space::with_run();
    let dev = space.teammate("dev");
    let created =
        space.ok("work create --title Parse --context '- a list' --completion-criteria 'tests pass'");
    for (key, expected) in
        [("handle", json!("W1")), ("owner", json!(null)), ("ready", json!(true)), ("gates", json!([]))]
    {
        assert_eq!(created.get(key), Some(&expected), "{key}");
    }

    let steps = [
        (&*space, "assign W1 --owner DEV", "open"),
        (&dev, "start W1", "in_progress"),
        (&dev, "block --reason 'no fixture'", "blocked"),
        (&space, "resume W1", "in_progress"),
        (&dev, "submit --result-summary first", "review"),
        (&space, "request-changes W1 --reason 'handle CRLF'", "in_progress"),
        (
            &dev,
            "submit --result-summary 'RESULT: done' --artifact-ref out.txt --check-ref 'make test'",
            "review",
        ),
        (&space, "accept W1 --feedback thanks", "done"),
    ];
    for (version, (who, command, status)) in (1..).zip(steps) {
        let work = who.ok(&format!("work {command} --expected-version {version}"));
        assert_eq!((text(&work["status"]), &work["version"]), (status, &json!(version + 1)), "{command}");
    }

    let done = dev.ok(&format!("team-run work show --work-id {}", created["id"]));
    assert_eq!((&done["context"], &done["result"]), (&json!("- a list"), &json!("done")));
    assert_eq!((&done["artifact_refs"], &done["check_refs"]), (&json!(["out.txt"]), &json!(["make test"])));
    assert_eq!(each(&space.ok("work history W1")["events"], "version"), [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    space.refused("work cancel W1", "INVALID_TRANSITION");
    assert_eq!(space.ok("team-run complete")["status"], "completed");
}

#[test]
fn a_stale_version_is_refused_with_the_current_one() {
    let space = Space::with_run();
    space.ok("work create --title One --owner admin");
    space.ok("work start W1");
    let refusal = space
        .database()
        .unchanged_by(|| space.refused("work cancel W1 --expected-version 1", "VERSION_CONFLICT"));
    assert_eq!(refusal["current_version"], 2);
    assert_eq!(space.ok("work start W1 --expected-version 2")["version"], 2);
    assert_eq!(space.ok("work report W1 --kind finding --body 'it is slow'")["version"], 2);
    assert_eq!(space.events("work_finding")[0]["detail"], "it is slow");
}

#[test]
fn a_key_returns_its_first_result_and_belongs_to_one_caller_and_one_work() {
    let space = Space::with_run();
    let dev = space.teammate("dev");
    let create = "work create --title One --idempotency-key k";
    let first = space.ok(create);
    let claim = "work claim W1 --expected-version 1 --idempotency-key k";
    let claimed = space.ok(claim);
    space.ok("work submit W1 --result-summary Done");

    space.database().unchanged_by(|| {
        assert_eq!((space.ok(create), space.ok(claim)), (first, claimed));
        space.refused("work create --title Other --idempotency-key k", "IDEMPOTENCY_KEY_REUSED");
        space.refused("work accept W1 --idempotency-key k", "IDEMPOTENCY_KEY_REUSED");
    });
    assert_eq!(dev.ok(create)["handle"], "W2");
    assert_eq!(space.ok("work claim W2 --expected-version 1 --idempotency-key k")["handle"], "W2");
}

#[test]
fn work_is_ready_only_when_its_dependencies_are_done() {
    let space = Space::with_run();
    for flags in ["--title A", "--title B", "--title C --depends-on W1,W2", "--title D --depends-on W3"] {
        space.ok(&format!("work create {flags}"));
    }
    let ready = || each(&space.ok("work list --ready")["works"], "handle");
    assert_eq!(ready(), ["W1", "W2"]);
    assert!(text(&space.refused("work claim W3", "NOT_READY")["message"]).contains("W1 (open), W2 (open)"));
    let cycle = space.refused("work depend W1 --depends-on W4", "DEPENDENCY_CYCLE");
    assert!(text(&cycle["message"]).ends_with("W1 depends on W4 depends on W3 depends on W1"));

    for command in ["claim W1", "submit W1 --result-summary Done", "accept W1", "cancel W2"] {
        space.ok(&format!("work {command}"));
    }
    assert!(ready().is_empty());
    assert_eq!(space.events("work_dependency_cancelled")[0]["work"], "W3");
    space.ok("work depend W3 --remove W2");
    assert_eq!(ready(), ["W3"]);
}

#[test]
fn a_busy_owner_gets_returned_work_next() {
    let space = Space::with_run();
    let dev = space.teammate("dev");
    space.ok("work create --title One --owner dev");
    space.ok("work create --title Two --owner dev");
    dev.ok("work start W1");
    dev.refused("work start W2", "MEMBER_BUSY");
    dev.ok("work submit --result-summary Done");
    dev.ok("work start W2");

    let returned = space.ok("work request-changes W1 --reason 'Add a test'");
    assert_eq!((&returned["status"], &returned["owner"]), (&json!("open"), &json!("dev")));
    assert_eq!(dev.ok("member inbox")["work_deliveries"], json!([]));
    dev.ok("work submit --result-summary Done");
    let delivery = &dev.ok("member inbox")["work_deliveries"][0];
    assert_eq!([&delivery["work"], &delivery["reason"], &delivery["proof"]], ["W1", "Add a test", "pull"]);
    dev.ok("work start W1");
    assert_eq!(each(&dev.ok("member inbox --all")["work_deliveries"], "state"), ["acknowledged"; 3]);
}

#[test]
fn a_member_acts_only_on_what_is_its_own() {
    let space = Space::with_run();
    let dev = space.teammate("dev");
    space.ok("work create --title Theirs --owner admin");
    space.ok("work create --title Kept --claim-mode host_assign");
    space.ok("work create --title Audit --role security");
    space.database().unchanged_by(|| {
        let commands = [
            "start W1",
            "release W1",
            "update W1 --title Mine",
            "claim W2",
            "claim W3",
            "assign W2 --owner dev",
            "create --title Chore --owner admin",
            "create --title Child --parent W1",
        ];
        for command in commands {
            dev.refused(&format!("work {command}"), "NOT_AUTHORIZED");
        }
        dev.refused("work claim W1", "CLAIM_LOST");
    });
    dev.ok("work create --title Mine --owner dev");
    assert_eq!(dev.ok("work create --title Child --parent W4")["parent"], "W4");
    assert_eq!(dev.ok("work update W5 --priority HIGH")["priority"], "high");
}

#[test]
fn a_cursor_gives_only_what_changed_and_pages_miss_nothing() {
    let space = Space::with_run();
    space.write("plan.toml", "[[work]]\ntitle = 'Chore'\n".repeat(1200));
    space.ok("work import plan.toml");
    let all = space.ok("work list --brief");
    assert_eq!(all["works"].as_array().unwrap().len(), 1200);
    assert_eq!(space.ok("work list --limit 7")["has_more"], true);

    space.ok("work claim W700");
    let listed = space.run(&format!("work list --brief --since {}", all["cursor"]));
    assert_eq!(listed.stdout, "W700 v2 [in_progress] admin Chore\n");
    assert_eq!(listed.stderr, format!("cursor: {}\n", all["cursor"].as_i64().unwrap() + 1));
    let numbers = each(&space.ok("team-run events")["events"], "seq");
    assert_eq!(numbers, Vec::from_iter(1..=1204));
}

#[test]
fn unfinished_work_outlasts_its_run() {
    let space = Space::with_run();
    space.ok("work create --title One");
    space.ok("work claim W1");
    space.refused("team-run create --team alpha --objective Again", "INVALID_TRANSITION");
    let first = space.ok("team-run cancel");
    space.refused("work create --title Two", "INVALID_TRANSITION");

    let second = space.ok("team-run create --team alpha --objective Again");
    assert_eq!(second["works"]["in_progress"], 1);
    assert_eq!(space.ok("work show W1")["team_run_id"], second["id"]);
    space.refused(&format!("work create --title Two --team-run-id {}", first["id"]), "INVALID_TRANSITION");
    assert_eq!(each(&space.ok("team-run list")["runs"], "status"), ["running", "cancelled"]);
    assert!(space.read("team-run board-summary").ends_with("working: admin (W1)\n"));
}

#[test]
fn the_database_itself_holds_the_key_invariants() {
    let space = Space::with_run();
    let _other = space.node("other", &space.address);
    space.ok("work create --title One --owner admin");
    space.ok("work create --title Two --owner admin");
    let breaches = [
        ("UPDATE work SET status = 'in_progress'", "one_work_in_progress_per_member"),
        ("UPDATE team SET node_id = (SELECT id FROM node WHERE name = 'other')", "never changes"),
        (
            "INSERT INTO team_run SELECT id, gen_random_uuid(), 2, '', 'running' FROM team",
            "one_open_run_per_team",
        ),
    ];
    for (sql, guard) in breaches {
        assert!(space.database().attempt(sql).unwrap_err().contains(guard), "{sql}");
    }
}
