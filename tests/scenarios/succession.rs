//! Carrying a Team on from another Node.

use harness_tests::{Machine, Process, Puppet, Shell, Space, each, text};
use serde_json::json;

use crate::delegation::allow;

struct Scene {
    old_daemon: Process,
    /// The agent on the old Node, and its namesake on the new.
    agents: [Puppet; 2],
    clone: Shell,
    _old: Machine,
    space: Space,
}

/// `alpha` is on the Node `old`. W1 has landed. W2 depends on it, and is in progress with a commit. W3 depends on W2.
fn half_done() -> Scene {
    let space = Space::up();
    let old = space.node("old", &space.address);
    let (clone, agents) =
        (space.clone_of(&old.project("app")), [Puppet::on(&old, "dev"), Puppet::on(&space, "dev")]);
    let old_daemon = old.start_daemon();
    space.open_run(&format!("--node old --project app --member {}", agents[0].spec()));
    space.ok("work create --title Base --owner dev");
    space.ok("work create --title Middle --owner dev --depends-on W1 --check 'cat base middle'");
    space.ok("work create --title Top --owner dev --depends-on W2");
    agents[0].next_turn().submit("touch base");
    space.ok("work show W1 --wait");
    space.ok("work accept W1");
    let turn = agents[0].next_turn();
    turn.act("start");
    turn.commit("draft");
    Scene { old_daemon, agents, clone, _old: old, space }
}

#[test]
fn a_team_on_a_dead_node_is_succeeded_and_its_unfinished_work_is_completed() {
    let mut scene = half_done();
    scene.old_daemon.sigkill();
    let Scene { agents: [_, dev], clone, space, .. } = &scene;
    space.until("node show old", |node| node["online"] == false);
    let (source, landed) =
        (space.ok("work show W2")["id"].clone(), space.ok("work show W1")["landed_revision"].clone());
    space.teammate("mate").refused("team succeed --team alpha --node old", "NOT_AUTHORIZED");
    space.refused("team succeed --team alpha --node old", "INVALID_ARGUMENT");

    let outcome = space.ok("team succeed --team alpha");
    assert_eq!(each(&outcome["team"]["members"], "name"), ["admin", "dev", "mate"]);
    assert_eq!((&outcome["copied"], &outcome["paused"]), (&json!(2), &json!(true)));
    assert_eq!(each(&outcome["missing"], "commit"), [landed]);
    assert_eq!(space.ok("team show alpha")["archived"], true);
    assert_eq!(space.ok("work show W1")["source_work_id"], source);
    assert!(space.run("team succeed --team alpha").stderr.contains("--reopen"));

    assert_eq!(space.ok("team succeed --team alpha --reopen")["missing"][0]["reopened_as"], "W3");
    space.ok("team-run resume");
    for (handle, file) in [("W3", "base"), ("W1", "middle"), ("W2", "top")] {
        let turn = dev.next_turn();
        assert!(turn.prompt.contains(&format!("# Your Work: {handle}")), "{}", turn.prompt);
        turn.submit(&format!("touch {file}"));
        space.ok(&format!("work show {handle} --wait"));
        space.ok(&format!("work accept {handle}"));
    }
    assert_eq!(space.ok("team-run complete")["status"], "completed");
    let branch = format!("harness/{}/integration", text(&outcome["team"]["name"]));
    assert_eq!(clone.sh(&format!("git ls-tree --name-only {branch}")), "README\nbase\nmiddle\ntop");
}

#[test]
fn a_node_that_still_answers_hands_over_its_branches_and_delegations_go_on() {
    let scene = half_done();
    let Scene { agents: [_, dev], space, .. } = &scene;
    let beta = space.team("beta", "");
    allow(space, "alpha", "beta");
    let id =
        space.ok("request delegate --team alpha --work-id W2 --to-team beta --outcome Advice")["id"].clone();

    let mail = space.ok("member message send --team alpha --to dev --body 'Mind the cache'");
    let question = space.ok("request ask --team alpha --to-person admin --body Lunch?")["id"].clone();

    let outcome = space.ok("team succeed --team alpha --name heir");
    assert_eq!((&outcome["missing"], &outcome["paused"]), (&json!([]), &json!(false)));
    let turn = dev.next_turn();
    assert_eq!(turn.sh("ls"), "README\nbase\ndraft");
    assert!(turn.prompt.contains("> Mind the cache") && space.state_of(&mail) == "failed");
    assert_eq!(space.ok(&format!("request show {question}"))["status"], "requested");
    turn.submit("touch middle");
    space.ok("work show W1 --wait --team heir");
    assert_eq!(space.ok("work accept W1 --team heir")["status"], "done");

    space.ok(&format!("request accept {id} --owner admin"));
    beta.ok("work cancel W1 --reason 'No time'");
    space.until("member inbox --team heir --all", |inbox| {
        each(&inbox["messages"], "body").contains(&json!("No time"))
    });
}

#[test]
fn what_was_left_out_of_a_take_stays_out_in_a_successor() {
    let scene = half_done();
    let Scene { clone, space, .. } = &scene;
    clone.ok("take night");
    space.ok("team succeed --team alpha");
    let run = space.until("team-run status", |run| run["integration"]["syncing"] == false);
    assert_eq!(each(&run["integration"]["takes"], "branch"), ["night"]);
}
