//! Pools, the limits of one Work, and providers that come and go.

use std::{fs, time::SystemTime};

use harness_tests::{Machine, Puppet, Shell, Space, each, text, wait_until};

use crate::outcomes::exits;

/// Adds `metered.sh` as a provider. The first by name is the default.
pub fn offer_metered(machine: &Machine, name: &str) {
    machine.write("metered.sh", include_str!("metered.sh"));
    let script = machine.directory.join("metered.sh");
    machine
        .ok(&format!("provider add {name} --kind claude --writable user -- sh {} {name}", script.display()));
}

/// A space whose default provider is metered, and a repository whose check fails on a file that is "broken".
pub fn metered(variables: &[(&str, &str)]) -> (Space, Shell) {
    let space = Space::up_with(variables);
    space.install("tee");
    offer_metered(&space, "first");
    let repository = space.repository("app");
    repository.write("harness.toml", "[checks.test]\nrun = '! grep -s broken *.txt /dev/null'");
    repository.commit_after("true");
    (space, repository)
}

/// One column of what `metered.sh` has noted of each turn: 0 the title, 1 the provider, 2 the session.
pub fn turns(machine: &Machine, column: usize) -> Vec<String> {
    let noted = fs::read_to_string(machine.directory.join("user/turns")).unwrap_or_default();
    noted.lines().filter_map(|line| line.split(' ').nth(column)).map(str::to_owned).collect()
}

fn agents(shell: &Shell) -> Vec<String> {
    each(&shell.ok("team-run status")["members"], "name")[1..]
        .iter()
        .map(|name| text(name).to_owned())
        .collect()
}

#[test]
fn a_pool_takes_work_by_priority_and_by_what_waits_in_one_turn_and_one_session_each() {
    let (space, repository) = metered(&[]);
    let plan = "- last\n  Priority: low\n- plain\n- needed\n- after\n  Depends on: needed\n  Priority: low\n- sloppy\n  Priority: high\n";
    space.write("plan.md", plan);
    let run = repository.ok("run --plan ../plan.md --agents 1 --unattended");
    assert_eq!((text(&run["host"]), agents(&repository)), ("admin", vec!["dev-1".to_owned()]));

    let (mut titles, mut sessions) = (turns(&space, 0), turns(&space, 2));
    let second_try = titles.iter().rposition(|title| title == "sloppy").unwrap();
    titles.remove(second_try);
    assert_eq!(sessions.remove(second_try), sessions[0]);
    assert_eq!(titles[..3], ["sloppy", "needed", "plain"]);
    sessions.sort();
    sessions.dedup();
    assert_eq!((sessions.len(), run["usage"]["turns"].as_i64()), (5, Some(6)));
}

#[test]
fn a_pool_shares_its_paths_and_changes_its_size_without_losing_work() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}@src --agents 2", dev.spec()));
    space.refused("team add-member other:developer:dev@src/api", "PATHS_OVERLAP");
    space.refused("team add-member --agents 2", "ALREADY_EXISTS");
    space.feed("work import -", b"- One\n- Two\n- Three\n- Four\n").expect("import");
    let mut busy = vec![dev.next_turn(), dev.next_turn()];
    space.ok("team scale dev 3");
    busy.push(dev.next_turn());

    assert!(
        space.run("team scale dev 1").stderr.contains("These leave once their Work is done: dev-2, dev-3.")
    );
    busy.iter().for_each(|turn| turn.done(r#"mkdir -p src; touch "src/$HARNESS_WORK_ID""#));
    dev.next_turn().was_told(&["You are dev-1", "# Your Work: W4"]).done("mkdir -p src; touch src/four");
    for work in ["W1", "W2", "W3", "W4"] {
        space.until_reviewable(work);
        assert_eq!(space.ok(&format!("work accept {work}"))["status"], "done");
    }
    wait_until("the others to leave", || agents(&space) == ["dev-1"]);
    assert_eq!((dev.turns(), space.ok("team-run status")["usage"]["turns"].as_i64()), (4, Some(4)));
}

#[test]
fn a_runaway_is_set_aside_at_its_own_limit_and_the_rest_land() {
    let (space, repository) = metered(&[]);
    space.write("plan.md", "- runaway\n- one\n- two\n");
    let night = exits(
        &repository,
        "run --plan ../plan.md --agents 1 --budget-usd 40 --work-budget-usd 0.3 --unattended",
        5,
    );
    assert!(night.stdout.contains("W1 has used"), "{night:#?}");
    let (run, runaway) = (repository.ok("team-run status"), repository.ok("work show W1"));
    assert_eq!((run["works"]["done"].as_i64(), text(&runaway["status"])), (Some(2), "open"));
    assert!((0.29..1.5).contains(&runaway["usage"]["cost_usd"].as_f64().unwrap()), "{runaway}");
    assert_eq!(turns(&space, 0), ["runaway", "one", "two"]);
}

#[test]
fn work_at_its_limit_in_turns_goes_on_once_that_is_raised() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("team-run budget --work-budget-turns 1");
    space.ok("work create --title One --owner dev");
    let only = dev.next_turn();
    only.act("start");
    only.end();
    space.wait_for_alert("work_budget for admin");
    assert!(space.read("work why W1").contains("raise the limit"));
    assert_eq!(dev.turns(), 1);
    space.ok("team-run budget --work-budget-turns 2");
    dev.next_turn().was_told(&["# Your Work: W1"]);
    assert_eq!(space.alerts(), [""; 0]);
}

#[test]
fn a_pool_moves_to_another_provider_in_the_middle_of_its_work() {
    let space = Space::up();
    let (old, new) = (Puppet::on(&space, "old"), Puppet::on(&space, "new"));
    space.project("app");
    space.open_run("--project app --member dev:developer:old:large --agents 2");
    space.ok("work create --title One");
    let first = old.next_turn();
    first.commit("begun");
    first.sh("touch unsaved");
    space
        .database()
        .unchanged_by(|| drop(space.refused("team update-member dev --provider missing", "NOT_FOUND")));

    let team = space.ok("team update-member dev --provider new --model small");
    assert_eq!(
        [&each(&team["members"], "provider")[1..], &each(&team["members"], "model")[1..]],
        [["new"; 2], ["small"; 2]]
    );
    let second = new.next_turn();
    second.was_told(&[
        "You are dev-1",
        "earlier session, on old:large",
        "Add begun",
        "Not committed: unsaved",
    ]);
    second.done("test -e begun -a -e unsaved");
    space.until_reviewable("W1");
    assert_eq!(
        space.events("member_updated")[0]["detail"],
        "dev-1: from old:large to new:small, in a new session"
    );
}

#[test]
fn at_a_quota_a_member_carries_on_with_its_fallback_and_goes_back_when_that_resets() {
    let (space, repository) = metered(&[("HARNESS_PARK_SECONDS", "1")]);
    offer_metered(&space, "second");
    Puppet::scripted(&space, "unpriced", "false");
    space.write("plan.md", "- one\n- two\n  Depends on: one\n");
    let resets = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    space.sh(&format!("echo {resets} > ~/quota.first; touch ~/hold.one"));
    repository.refused("run --plan ../plan.md --fallback missing", "NOT_FOUND");
    let line = "run --plan ../plan.md --agents 1 --fallback unpriced --fallback second:small --budget-usd 5";
    let mut night = space.spawn_in(&repository, line);

    wait_until("the fallback's turn", || turns(&space, 1).len() == 2);
    let status = repository.read("team-run status");
    assert!(
        status.contains("second:small stands in for first") && status.contains("unpriced is passed over"),
        "{status}"
    );
    let told = space.sh("cat ~/told.one");
    assert!(told.contains("earlier session, on first") && told.contains("Not committed: one.half"), "{told}");
    space.database().column("UPDATE agent_session SET fallback_until = fallback_until - interval '1 hour'");
    space.sh("rm ~/quota.first ~/hold.one");

    assert_eq!(night.exit_status(), Some(0), "{}", night.log());
    assert_eq!(turns(&space, 1), ["first", "second", "first"]);
    assert!(night.log().contains("member_fell_back") && night.log().contains("member_went_back"));
}

#[test]
fn the_work_of_a_member_that_is_given_up_on_goes_to_its_pool_and_a_namesake_starts_clean() {
    let space = Space::up_with(&[("HARNESS_RETRIES", "0")]);
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {} --agents 2", dev.spec()));
    space.ok("work create --title One");
    let failing = dev.next_turn();
    failing.commit("begun");
    failing.tell("exit 1");
    dev.next_turn().was_told(&["You are dev-2", "taken back from dev-1"]).done("test -e begun");
    space.until_reviewable("W1");
    assert_eq!(space.member("dev-1")["state"], "failed");

    space.ok("team remove-member dev-1");
    assert_eq!(
        (agents(&space), space.alerts()),
        (vec!["dev-2".to_owned()], vec!["review for admin".to_owned()])
    );
    space.ok("team scale dev 2");
    assert!(space.member("dev-1")["state"] == "idle" && space.member("dev-1")["failure"].is_null());
}
