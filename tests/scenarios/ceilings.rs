//! Changing the ceiling of a member or of a Team, and what an upgrade does to both.

use harness_proto::{Code, call, v1};
use harness_tests::{Puppet, Shell, Space, block_on, is_alive, text, wait_until};
use serde_json::{Value, json};
use tonic::Request;

/// The Team's ceiling, and then each managed member's.
fn ceilings(team: &Value) -> Vec<&str> {
    let members = team["members"].as_array().unwrap().iter();
    [team].into_iter().chain(members).filter_map(|it| it["permission"].as_str()).collect()
}

/// The fixes that the doctor has for members.
fn advice(shell: &Shell) -> Vec<String> {
    let report = shell.run("--json doctor").json();
    let checks = report["checks"].as_array().unwrap().iter();
    let about_members = checks.filter(|check| text(&check["name"]).starts_with("member"));
    about_members
        .inspect(|check| assert_eq!(check["status"], "warning"))
        .map(|check| text(&check["fix"]).to_owned())
        .collect()
}

#[test]
fn a_member_that_is_confined_in_mid_turn_is_fenced_and_carries_on_with_all_that_it_had() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    space.open_run(&format!("--project app --member {} --permission full_access", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");
    turn.commit("committed");
    turn.write("uncommitted", "kept");
    space.ok("team-run send --to dev --body 'Still for you'");
    let script = format!(
        r#"echo "$prompt" > prompt; touch {}/escaped || true; git add . && git commit -qm Rest
           harness member work submit --expected-version 2 --result-summary Done --candidate-revision HEAD"#,
        repository.directory.display()
    );
    Puppet::scripted(&space, "dev", &script);

    let [fix] = advice(&space).try_into().unwrap();
    let command = fix.split('`').nth(1).unwrap().trim_start_matches("harness ");
    assert_eq!(ceilings(&space.ok(command)), ["full_access", "workspace_write"]);
    turn.refused("work show", "GENERATION_FENCED");
    turn.wait_until_over();

    let work = space.until_work("W1", "review");
    let show = |file: &str| repository.sh(&format!("git show {}:{file}", text(&work["candidate_revision"])));
    assert_eq!([show("committed"), show("uncommitted")], ["done", "kept"]);
    let prompt = show("prompt");
    assert!(
        ["You are dev", "# Your Work: W1", "> Still for you"].iter().all(|part| prompt.contains(part)),
        "{prompt}"
    );
    assert!(!repository.directory.join("escaped").exists());
    assert_eq!(space.events("turn_ended")[0]["detail"], "interrupted");
    let event = &space.events("member_updated")[0];
    assert_eq!(
        (&event["actor"], &event["detail"]),
        (&json!("admin"), &json!("dev: from full_access to workspace_write, in a new session"))
    );
    assert_eq!(advice(&space), [""; 0]);
}

#[test]
fn an_idle_process_ends_with_its_ceiling_and_the_same_level_changes_nothing() {
    let space = Space::up();
    space.sh("mkdir agent");
    space.write("agent/stream_json.sh", include_str!("stream_json.sh"));
    space.ok(&format!(
        "provider add dev --kind claude -- sh {}/agent/stream_json.sh",
        space.directory.display()
    ));
    space.project("app");
    space.open_run("--project app --member dev:developer:dev --permission workspace_write");
    let after_turn = |number: usize| {
        space.ok("team-run send --to dev --body Hello");
        assert_eq!(space.wait_for_events("turn_ended", number)[number - 1]["detail"], "completed");
        text(&space.member("dev")["native_session_id"]).to_owned()
    };
    let first = after_turn(1);
    assert!(
        space.run("team update-member dev --permission workspace_write").stderr.contains("keeps its session")
    );
    assert_eq!((after_turn(2), space.events("member_updated").len()), (first.clone(), 0));

    let idle = space.children(space.pid("node/daemon.pid"));
    assert!(!idle.is_empty());
    space.ok("team update-member dev --permission full_access");
    wait_until("the idle process to end", || !idle.iter().any(|pid| is_alive(*pid)));
    let second = after_turn(3);
    assert_ne!(second, first);
    // Only a process that is not confined can leave this.
    assert!(space.sh("cat user/starts").contains(&format!("--session-id={second}")));

    // Nor does a daemon that has yet to hear get a capability for a process under the last ceiling.
    let stale = v1::OpenSessionRequest {
        team_id: text(&space.ok("team show")["id"]).to_owned(),
        session_id: text(&space.member("dev")["session_id"]).to_owned(),
        generation: 99,
        capability_hash: vec![0; 32],
        permission: v1::Permission::WorkspaceWrite.into(),
    };
    let mut request = Request::new(stale);
    let generation = space.database().column("SELECT generation FROM node").remove(0);
    request
        .metadata_mut()
        .insert(harness_proto::identity::NODE_GENERATION_HEADER, generation.parse().unwrap());
    let refusal = block_on(call(&space.channel("node/login"), request)).unwrap_err();
    assert!(refusal.code == Code::GenerationFenced && refusal.message.contains("ceiling"), "{refusal}");

    let attached = space.spawn("attach dev");
    attached.wait_for_log("hello", 1);
    space.until("team-run status", |run| run["members"][1]["state"] == "attached");
    space.refused("team update-member dev --permission read_only", "INVALID_TRANSITION");
    space.write("user/leave", "");
}

#[test]
fn agents_only_lower_a_ceiling_and_nobody_passes_what_the_node_offers() {
    let space = Space::up();
    let lead = Puppet::on(&space, "lead");
    space.open_run(&format!("--host {} --member dev:developer:lead --permission full_access", lead.spec()));
    let (host, guest) = (lead.next_turn(), space.external("guest"));
    host.ok("team update-member dev --permission workspace_write");
    let lowered = space.run("team ceiling workspace_write");
    assert!(lowered.stderr.contains("keep another ceiling: lead."), "{lowered:#?}");
    assert_eq!(space.events("team_ceiling_changed")[0]["detail"], "from full_access to workspace_write");
    assert_eq!(
        ceilings(&space.ok("team add-member qa:tester:lead")),
        ["workspace_write", "full_access", "workspace_write", "workspace_write"]
    );

    let raises = ["team update-member dev --permission full_access", "team ceiling full_access"];
    let with_owners_login = space.with("CLAUDE_CODE_SESSION_ID", "a-session");
    for raise in raises {
        host.refused(raise, "NOT_AUTHORIZED");
        with_owners_login.refused(raise, "NOT_AUTHORIZED");
    }
    host.refused("team ceiling read_only", "NOT_AUTHORIZED");
    space.ok("team set-host guest");
    guest.refused(raises[0], "NOT_AUTHORIZED");
    guest.ok("team update-member qa --permission read_only");

    space.refused("team update-member guest --permission read_only", "CAPABILITY_UNSUPPORTED");
    space.refused("team update-member nobody --permission read_only", "NOT_FOUND");
    space.ok("node ceiling workspace_write");
    for raise in raises {
        space.refused(raise, "CAPABILITY_UNSUPPORTED");
    }
    assert_eq!(
        ceilings(&space.ok("team show")),
        ["workspace_write", "full_access", "workspace_write", "read_only"]
    );
}

#[test]
fn an_upgrade_confines_a_teams_later_members_and_its_present_ones_keep_their_ceiling_even_in_a_successor() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {} --permission full_access", dev.spec()));
    space.ok("team create careful --permission read_only");
    space.database().column(include_str!("../../control-plane/migrations/V2__confine_teams.sql"));
    assert_eq!(ceilings(&space.ok("team show alpha")), ["workspace_write", "full_access"]);
    assert_eq!(ceilings(&space.ok("team show careful")), ["read_only"]);

    let other = space.node("other", &space.address);
    Puppet::on(&other, "dev");
    let _daemon = other.start_daemon();
    let successor = space.ok("team succeed --team alpha --node other")["team"].clone();
    assert_eq!(ceilings(&successor), ["workspace_write", "full_access"]);
    let restored = space.ok(&format!("team ceiling full_access --team {}", successor["name"]));
    assert_eq!(ceilings(&restored), ["full_access"; 2]);

    // Somebody else's Team is not the administrator's to mend.
    let colleague = space.person("colleague");
    space.ok("node add-operator other colleague");
    colleague.ok("team create theirs --member qa:tester:dev --permission full_access");
    let [mine, theirs] = [&**space, &*colleague].map(|shell| advice(shell).concat());
    assert!(mine.contains("update-member dev") && !mine.contains("qa"), "{mine}");
    assert!(theirs.contains("update-member qa") && !theirs.contains("dev"), "{theirs}");
}
