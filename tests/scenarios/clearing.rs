//! Freeing what Harness has left on a machine, and never the only copy of anything unasked.

use harness_tests::{Backlog, Puppet, Space, each, text};
use serde_json::json;

use crate::mornings::{GREEN, OWN_FILE, land, team};

fn refs(team: &Backlog) -> String {
    team.repository.sh("echo $(git for-each-ref --format='%(refname)' refs/heads/harness refs/harness/saved refs/harness/submitted | sed 's/-.*//; s/.[0-9a-f]\\{12,\\}$//; s/.*harness.//')")
}

#[test]
fn taken_work_goes_by_itself_and_an_only_copy_when_it_is_forced() {
    let team = team(1);
    land(&team, &[OWN_FILE]);
    team.add("", [OWN_FILE]);
    team.until_reviewable("W2");
    team.ok("work cancel W2");
    assert_eq!(team.ok("gc")["branches"], 0);
    team.repository.ok("take");
    assert_eq!(refs(&team), "submitted alpha/W2 alpha/integration");

    team.add_from(3, GREEN, ["head -c 3000000 /dev/urandom > dump; echo dump > .gitignore"]);
    team.until_work("W3", "done");
    team.repository.ok("take");
    team.ok("team-run complete");
    team.until("session list", |list| each(&list["sessions"], "state") != ["running"]);
    let (before, rehearsed) = ((refs(&team), team.worktrees()), team.ok("gc --dry-run"));
    assert_eq!((refs(&team), team.worktrees()), before);
    assert_eq!(team.ok("gc"), rehearsed);
    assert!(rehearsed["bytes"].as_i64() > Some(3_000_000) && team.worktrees().is_empty(), "{rehearsed}");
    let [kept] = &rehearsed["only_copies"].as_array().unwrap()[..] else { panic!("{rehearsed}") };
    assert!(text(kept).starts_with("harness/alpha/W2-"));
    assert!(team.read("doctor").contains("0 MB for worktrees"));

    team.ok("gc --force");
    assert_eq!(refs(&team), "alpha/integration");
    team.ok("team-run create --team alpha --objective Again");
    team.add_from(4, GREEN, [OWN_FILE]);
    team.until_work("W4", "done");
}

#[test]
fn uncommitted_files_and_unfinished_work_stay() {
    let space = Space::up();
    let ([ann, bob], repository) =
        (["ann", "bob"].map(|name| Puppet::on(&space, name)), space.project("app"));
    space.open_run(&format!("--project app --member {} --member {}", ann.spec(), bob.spec()));
    space.ok("work create --title One --owner ann");
    let branch = space.ok("work create --title Two --owner bob")["branch"].clone();
    let turns = [ann.next_turn(), bob.next_turn()];
    turns.iter().for_each(|turn| drop(turn.sh("echo precious > notes")));
    space.ok("work cancel W1");
    space.ok("team-run cancel");
    space.wait_for_events("turn_ended", 2);

    assert_eq!(space.ok("gc")["only_copies"], json!([turns[0].directory]));
    assert_eq!(turns[0].sh("cat notes"), "precious");
    space.until("gc --force", |_| !turns[0].directory.exists());
    assert_eq!(turns[1].sh("cat notes"), "precious");
    repository.sh(&format!("git rev-parse --verify {branch}"));
}

#[test]
fn an_archived_teams_name_its_project_and_its_provider_can_be_had_again() {
    let team = team(1);
    land(&team, &[OWN_FILE]);
    team.heads();
    team.refused("project remove app", "INVALID_TRANSITION");
    team.refused("provider remove dev", "INVALID_TRANSITION");
    team.refused("team create alpha", "ALREADY_EXISTS");
    team.ok("team-run complete");
    let old = team.ok("team archive alpha")["id"].clone();
    assert_eq!(team.ok("gc")["branches"], 1);

    team.open_run("--project app --member dev1:developer:dev");
    team.wait_for_events("integration_restored", 1);
    team.until("team-run status", |run| run["integration"]["moved"] == true);
    assert_eq!(refs(&team), "saved/alpha/integration alpha/integration");
    assert_eq!(each(&team.ok("team list --all")["teams"], "name"), ["alpha", "alpha"]);
    assert_eq!(team.ok(&format!("work show W1 --team {}", text(&old)))["status"], "done");

    team.ok("team-run cancel");
    team.ok("team archive alpha");
    team.repository.ok("project remove .");
    team.ok("provider remove DEV");
    assert_eq!(
        (&team.ok("project list")["projects"], &team.ok("provider list")["providers"]),
        (&json!([]), &json!([]))
    );
    team.refused("project remove app", "NOT_FOUND");
}
