//! What users stored with a release opens whole, and carries on. `tests/releases/record` made each archive.

use std::{fs, process::Command};

use harness_tests::{Database, Http, Outcome, Puppet, Space, each, free_address, text, wait_until};

const RECORDED_IN: &str = "/tmp/harness-recorded";

/// A machine whose home, repository and database are those of the archive. Nothing is running on it.
fn as_left_by(release: &str) -> Space {
    let space = Space::up();
    let root = space.directory.display().to_string();
    ["node/daemon.pid", "server/server.pid"].into_iter().for_each(|service| space.kill(service));
    space.sh("mkdir old");
    let archive = format!("{}/releases/{release}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    Outcome::of(Command::new("tar").args(["-xozf", &archive, "-C", &format!("{root}/old")])).expect("tar");
    for name in space.sh(&format!("grep -rIl {RECORDED_IN} old")).lines() {
        space
            .write(name, fs::read_to_string(space.directory.join(name)).unwrap().replace(RECORDED_IN, &root));
    }

    // A cluster's files suit only one version of PostgreSQL, so the archive has a dump.
    let (database, dump) =
        (space.database(), fs::read_to_string(format!("{root}/old/database.sql")).unwrap());
    database.column("DROP SCHEMA public CASCADE; CREATE SCHEMA public; ALTER ROLE harness PASSWORD NULL");
    database.column(&dump);
    database.column("UPDATE public.receipt SET created_at = now()");
    database.column("UPDATE public.work SET context = 'ÜBER' WHERE handle = 6");
    database.column("UPDATE public.work SET result_summary = E'## Result\\n\\nPartial' WHERE handle = 1");
    database.column(
        "UPDATE public.work SET result_summary = E'Result: done\\ntest result: FAILED' WHERE handle = 2",
    );
    space.ok("down");
    space.write("harness/postgres/data/pg_hba.conf", "local all all trust\n");
    space.sh("mv harness/postgres old/harness && rm -r harness && mv old/harness old/app .");
    space
}

#[test]
fn the_first_releases_team_carries_on_with_work_in_every_state() {
    let space = as_left_by("1");
    let (dev, repository) = (Puppet::on(&space, "dev"), space.within("app"));
    let up = space.ok(&format!("up --listen {} --console-listen {}", free_address(), free_address()));
    let database = Database::connect(text(&up["database_url"]));
    let site = Http::to(text(&up["console_url"])).bearing(text(&space.ok("console --token")["token"]));
    let team = text(&space.ok("team show")["name"]).to_owned();
    wait_until("old Work to be found", || {
        site.page(&format!("/teams/{team}/work?q=über")).contains("W6 Cancelled")
    });
    let keys = |title: &str| {
        database
            .column(&format!("SELECT key FROM receipt WHERE position('{title}' IN reply) > 0 ORDER BY key"))
    };
    let repeats = [("work create --title Cancelled --owner admin", "open"), ("work cancel W6", "cancelled")];
    for (key, (command, first_reply)) in keys("Cancelled").iter().zip(repeats) {
        let work = space.ok(&format!("{command} --idempotency-key {key}"));
        assert_eq!([&work["handle"], &work["status"]], ["W6", first_reply]);
    }
    assert_eq!(keys("Cancelled").len(), 2);
    let works = space.ok("work list")["works"].clone();
    let mut states: Vec<(&str, &str)> =
        works.as_array().unwrap().iter().map(|work| (text(&work["handle"]), text(&work["status"]))).collect();
    states.sort();
    assert_eq!(
        states,
        [
            ("W1", "done"),
            ("W2", "review"),
            ("W3", "blocked"),
            ("W4", "in_progress"),
            ("W5", "open"),
            ("W6", "cancelled")
        ]
    );
    assert_eq!(each(&space.ok("work show W2")["gates"], "evidence"), ["verified"]);
    assert!(space.run("doctor").stdout.contains("team update-member dev --permission workspace_write"));
    assert_eq!(space.ok("work accept W2")["status"], "done");

    let turn = dev.next_turn();
    assert!(turn.prompt.contains("> Mail from before the upgrade"), "{}", turn.prompt);
    assert_eq!(turn.sh("git log -1 --format=%s; git status --porcelain"), "Busy\nA  staged\n?? notes");
    assert_eq!(turn.sh("git rev-parse --git-common-dir"), ".git");
    space.ok("team update-member dev --permission workspace_write");
    turn.wait_until_over();
    let turn = dev.next_turn();
    turn.commit_after("true");
    turn.insist();
    space.ok("work show W4 --wait");
    space.ok("work accept W4");

    dev.next_turn().submit("touch Waiting.txt");
    space.ok("work show W5 --wait");
    space.ok("work accept W5");
    space.ok("work resume W3 --reason Blue");
    let turn = dev.next_turn();
    let saved = turn.prompt.split_whitespace().find(|word| word.starts_with("refs/harness/saved/")).unwrap();
    assert_eq!(turn.sh(&format!("git show {}:blocked-notes", saved.trim_end_matches('.'))), "unsaved");
    turn.submit("touch Blue.txt");
    space.ok("work show W3 --wait");
    space.ok("work accept W3");

    assert_eq!(
        repository.sh("git fsck --no-dangling; echo $(git ls-tree --name-only harness/alpha/integration)"),
        "Blocked.txt Blue.txt Busy.txt Landed.txt README Submitted.txt Waiting.txt harness.toml notes staged"
    );
    let run = space.ok("team-run complete");
    assert_eq!([&run["works"]["done"], &run["partly_done"], &run["budget"]["turns"]], [5, 1, 100]);
}

/// The archive has no Requests, so these are made today, and then taken back to before the step that marks them.
#[test]
fn of_the_requests_from_before_an_upgrade_those_that_wait_are_still_listed() {
    let space = Space::with_run();
    let asker = space.teammate("mate");
    let (ask, authorize) = (
        "ask --to-person admin --body Port?",
        "authorize --to-person admin --change Drop --blast-radius All",
    );
    let cases = [
        (ask, "show", true),
        (ask, "respond --response defer --body Later", true),
        (ask, "respond --response context --body 7420", false),
        (ask, "decline --reason No", false),
        (authorize, "show", true),
        (authorize, "respond --response defer --body Later", true),
        (authorize, "respond --response act --body Yes", false),
        (authorize, "accept", false),
    ];
    let mut waiting = Vec::new();
    for (raise, step, waits) in cases {
        let id = text(&asker.ok(&format!("request {raise}"))["id"]).to_owned();
        space.ok(&format!("request {step} {id}"));
        waiting.extend(waits.then_some(id));
    }

    let (database, migration) =
        (space.database(), include_str!("../../control-plane/migrations/V8__finding.sql"));
    database.column("ALTER TABLE request_party DROP COLUMN is_waiting");
    database.column(&Vec::from_iter(migration.split(";\n").filter(|it| it.contains("is_waiting"))).join(";"));
    let marked = "SELECT DISTINCT request_id FROM request_party WHERE is_waiting ORDER BY 1";
    assert_eq!(database.column(marked), waiting);
    let mut listed = each(&space.ok("team-run status")["requests"], "id");
    listed.sort_by_key(ToString::to_string);
    assert_eq!(listed, waiting);
}
