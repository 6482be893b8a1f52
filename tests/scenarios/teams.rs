//! Teams, their rosters, and the Nodes that they are placed on.

use harness_tests::{Puppet, Space, each, text};
use serde_json::json;

#[test]
fn a_run_in_a_repository_makes_its_own_team_and_says_what_agents_can_do() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("My App"));
    let created = repository.run(&format!(
        "team-run create --objective 'Fix it' --member {} --permission full_access",
        dev.spec()
    ));
    assert!(created.stderr.contains("full_access") && created.stderr.contains("Next: "), "{created:#?}");

    space.ok("team create elsewhere");
    assert_eq!(repository.ok("team show")["name"], "My-App");
    assert!(text(&space.refused("team show", "INVALID_ARGUMENT")["message"]).ends_with("elsewhere, My-App"));
}

#[test]
fn names_and_paths_on_a_roster_never_collide() {
    let space = Space::up();
    Puppet::on(&space, "sh");
    space.open_run("--member api:backend:sh@src/api");
    space.database().unchanged_by(|| {
        space.refused("team create ALPHA", "ALREADY_EXISTS");
        space.refused("team add-member API:backend:sh", "ALREADY_EXISTS");
        space.refused("team add-member all:backend:sh", "INVALID_ARGUMENT");
        space.refused("team add-member db:backend:sh@src", "PATHS_OVERLAP");
        assert!(
            text(&space.refused("team add-member db:backend:claude", "NOT_FOUND")["message"])
                .contains("offers: sh")
        );
    });
    assert_eq!(
        space.ok("team add-member db:backend:sh:big/model:7b@src/api2")["members"][2]["model"],
        "big/model:7b"
    );
}

#[test]
fn owners_can_do_what_the_host_can_under_their_own_names() {
    let space = Space::with_run();
    let (lead, second) = (space.teammate("lead"), space.person("second"));
    space.ok("team set-host lead");
    space.ok("team add-owner second");
    lead.ok("work create --title One --owner second");
    second.ok("work cancel W1");
    assert_eq!(space.events("work_cancelled")[0]["actor"], "second");
    lead.refused("team add-owner lead", "NOT_AUTHORIZED");
    lead.refused("team remove-member admin", "NOT_AUTHORIZED");
    space.refused("team remove-member lead", "INVALID_TRANSITION");
}

#[test]
fn a_removed_member_leaves_its_work_on_the_board_and_is_an_outsider() {
    let space = Space::with_run();
    let dev = space.teammate("dev");
    space.ok("work create --title One");
    dev.ok("work claim W1");
    space.ok("team remove-member dev");
    let work = space.ok("work show W1");
    assert_eq!((&work["status"], &work["owner"]), (&json!("open"), &json!(null)));
    dev.refused("work show W1 --team alpha", "NOT_AUTHORIZED");
}

#[test]
fn an_administrator_reads_every_team_and_governs_only_its_own() {
    let space = Space::up();
    let (other, node) = (space.person("other"), space.ok("node show"));
    other.refused(&format!("team create beta --node {}", node["name"]), "NOT_AUTHORIZED");
    space.ok(&format!("node add-operator {} other", node["name"]));
    other.ok("team create beta");
    space.ok("team create alpha");

    assert_eq!(each(&space.ok("team list")["teams"], "name"), ["alpha", "beta"]);
    assert_eq!(each(&other.ok("team list")["teams"], "name"), ["beta"]);
    assert_eq!(space.ok("team show beta")["host"], "other");
    space.refused("team archive beta", "NOT_AUTHORIZED");
    other.ok("team archive beta");
    other.refused("team-run create --team beta --objective More", "INVALID_TRANSITION");
}

#[test]
fn a_draining_node_starts_nothing_until_the_drain_ends() {
    let space = Space::up();
    let (dev, node) = (Puppet::on(&space, "dev"), space.ok("node show")["name"].clone());
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok(&format!("node drain {node}"));
    space.refused("team create beta", "INVALID_TRANSITION");
    space.ok("work create --title One --owner dev");
    space.ok("work update W1 --title 'Renamed while draining'");
    space.ok(&format!("node drain {node} --undo"));
    assert!(dev.next_turn().prompt.contains("Renamed while draining"));
}

#[test]
fn a_revoked_person_is_given_neither_work_nor_mail() {
    let space = Space::with_run();
    let _gone = space.teammate("gone");
    space.ok("person revoke gone");
    for command in ["work create --title One --owner gone", "team-run send --to gone --body Hello"] {
        assert!(text(&space.refused(command, "INVALID_TRANSITION")["message"]).contains("revoked"));
    }
}
