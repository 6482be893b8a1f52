//! Sessions whose daemon, process or network fails, hangs or sleeps.

use std::{thread::sleep, time::Duration};

use harness_tests::{Puppet, Space, each, is_alive, signal, text, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{agents::team_of_one, faults::far_team};

#[test]
fn a_start_that_is_repeated_across_a_daemon_restart_leaves_one_process() {
    let space = Space::with_run();
    let dev = Puppet::on(&space, "dev");
    let start = || {
        space.ok(&format!("team add-member {} --idempotency-key spawn", dev.spec()));
        space.ok("work create --title One --owner dev --idempotency-key task");
    };
    start();
    let first = dev.next_turn();
    first.act("start");

    space.kill("node/daemon.pid");
    start();
    space.ok("up");
    start();
    let second = dev.next_turn();
    space.wait_for_events("turn_started", 2);

    let keepers = space.children(space.pid("node/daemon.pid"));
    assert!(!is_alive(first.pid) && keepers.len() == 1);
    assert_eq!((space.children(keepers[0]), dev.turns()), (vec![second.pid], 2));
}

#[test]
fn after_a_cancel_a_crash_and_a_rebind_the_work_can_be_taken_and_a_late_submission_is_refused() {
    let (space, dev) = team_of_one();
    let heir = space.teammate("heir");
    space.ok("work create --title One --owner dev");
    let old = dev.next_turn();
    old.act("start");

    space.kill("node/daemon.pid");
    space.ok("team-run cancel");
    space.ok("team-run create --team alpha --objective Again");
    let version = space.ok("work rebind W1 --owner heir")["version"].clone();
    heir.ok("work start W1");
    space.ok("up");

    let late = format!("member work submit W1 --expected-version {version} --result-summary Late");
    old.refused(&late, "GENERATION_FENCED");
    space.ok("team-run send --to dev --body 'It is not yours any more'");
    dev.next_turn().refused(&late, "NOT_AUTHORIZED");
    assert_eq!(heir.ok("work submit W1 --result-summary Done")["status"], "review");
}

#[test]
fn a_turn_that_ends_during_a_partition_is_recorded_once_though_its_daemon_then_restarts() {
    let space = Space::up();
    let (proxy, far, dev) = far_team(&space);
    let mut daemon = far.start_daemon();
    let sent = space.ok("team-run send --to dev --body Hello");
    let turn = dev.next_turn();

    proxy.partition();
    turn.end();
    daemon.wait_for_log("a turn ended", 1);
    daemon.sigkill();
    let daemon = far.spawn("node run");
    daemon.wait_for_log("not connected", 1);
    proxy.heal();

    space.ok("team-run send --to dev --body Next");
    assert!(!dev.next_turn().prompt.contains("Hello"));
    assert_eq!(each(&space.events("turn_ended").into(), "detail"), ["completed"]);
    assert_eq!((space.state_of(&sent), dev.turns()), (json!("delivered"), 2));
}

#[test]
fn a_hung_turn_is_flagged_once_and_left_running_until_it_is_interrupted() {
    let space = Space::up_with(&[("HARNESS_TURN_STALL_SECONDS", "2")]);
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    space.wait_for_alert("turn_stalled for admin");
    assert!(space.member("dev")["state"] == "stalled" && space.read("work why W1").contains("has stalled"));

    turn.tell("while [ ! -e \"$HOME/hang\" ]; do echo 'Still here'; sleep 0.2; done");
    wait_until("the flag to go", || space.alerts().is_empty());
    space.write("user/hang", "");
    wait_until("it to hang again", || space.member("dev")["state"] == "stalled");
    assert!(space.events("alert_raised").len() == 1 && is_alive(turn.pid));

    assert_eq!(space.ok("team-run interrupt --member dev")["state"], "applied");
    assert!(!is_alive(turn.pid));
}

#[test]
fn git_that_takes_three_heartbeat_deadlines_leaves_the_node_online() {
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "1500")]);
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.slow_git("GIT_AUTHOR_IDENT", "[ -e ~/slowed ] || { sleep 14; touch ~/slowed; }");

    space.ok("work create --title One --owner dev");
    wait_until("the turn", || {
        assert_eq!(space.ok("node show")["online"], true);
        dev.turns() == 1
    });
    assert!(space.directory.join("user/slowed").exists());
    assert_eq!(space.sh("grep -c 'connected to the control plane' harness/node/daemon.log"), "1");
}

#[cfg(target_os = "linux")]
#[test]
fn a_detached_grandchild_that_ignores_sigterm_goes_with_its_session_and_its_namesake_lives() {
    let (space, dev) = team_of_one();
    space.install("setsid");
    let mut namesake = space.command("sleep").arg("600").spawn().unwrap();
    let escape = |turn: harness_tests::Turn| {
        let fugitive = r#"trap "" TERM; echo $$ > draft; mv draft fugitive; exec sleep 600"#;
        turn.tell(&format!(
            "(setsid env -i PATH=\"$PATH\" sh -c '{fugitive}' < /dev/null > /dev/null 2>&1 &)"
        ));
        wait_until("the grandchild to start", || turn.directory.join("fugitive").exists());
        turn.act("start");
        turn.sh("cat fugitive && rm fugitive").parse::<i32>().unwrap()
    };

    space.ok("work create --title One --owner dev");
    let fugitive = escape(dev.next_turn());
    space.ok("team-run close --member dev");
    assert!(!is_alive(fugitive));

    space.ok("team-run reopen --member dev");
    let fugitive = escape(dev.next_turn());
    space.kill("node/daemon.pid");
    wait_until("it to go with no daemon there to end it", || !is_alive(fugitive));
    assert!(is_alive(namesake.id() as i32));
    namesake.kill().and_then(|()| namesake.wait()).unwrap();
}

#[test]
fn a_machine_that_sleeps_past_every_deadline_goes_on_with_the_same_turn() {
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "300"), ("HARNESS_TURN_STALL_SECONDS", "8")]);
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.act("start");

    let sleepers = [space.pid("node/daemon.pid"), turn.pid];
    sleepers.iter().for_each(|pid| signal(*pid, Signal::SIGSTOP));
    sleep(Duration::from_secs(12));
    let online = space.ok("node show")["online"].clone();
    sleepers.iter().for_each(|pid| signal(*pid, Signal::SIGCONT));
    assert_eq!(online, false);

    turn.finish();
    assert_eq!(space.wait_for_events("turn_ended", 1)[0]["detail"], "completed");
    assert_eq!((dev.turns(), space.events("alert_raised").len()), (1, 0));
}

#[test]
fn a_prompt_that_a_crash_leaves_in_doubt_holds_the_member_until_an_operator_settles_it() {
    let (space, dev) = team_of_one();
    for (crashes, verdict, given_again) in [(1, "--not-applied", true), (2, "--applied", false)] {
        let sent = space.ok(&format!("team-run send --to dev --body 'Deploy {crashes}'"));
        signal(dev.next_turn().pid, Signal::SIGKILL);
        space.wait_for_alert("recovery_required for admin");
        let member = space.member("dev");
        assert_eq!(
            (&member["state"], space.state_of(&sent)),
            (&json!("recovery_required"), json!("uncertain"))
        );
        let resolve = format!("session resolve {}", text(&member["session_id"]));
        assert!(text(&member["action"]).contains(&resolve) && space.run("doctor").stdout.contains(&resolve));

        space.ok(&format!("{resolve} {verdict}"));
        let turn = dev.next_turn();
        assert!(turn.prompt.contains("cut short by a crash") && space.alerts().is_empty());
        assert_eq!(turn.prompt.contains("> Deploy"), given_again);
        turn.end();
        space.wait_for_events("turn_ended", 2 * crashes);
        assert_eq!(space.state_of(&sent), "delivered");
    }
}

#[test]
fn what_an_acp_agent_began_to_answer_and_cannot_show_is_uncertain_and_not_given_again() {
    let space = Space::up();
    space.write("acp.sh", include_str!("acp.sh"));
    space.ok(&format!("provider add dev --kind acp -- sh {}/acp.sh", space.directory.display()));
    space.open_run("--member dev:developer:dev");

    let sent = space.ok("team-run send --to dev --body First");
    space.wait_for_events("turn_started", 1);
    space.ok("team-run interrupt --member dev");
    assert_eq!(space.state_of(&sent), "uncertain");

    let sent = space.ok("team-run send --to dev --body Second");
    space.wait_for_events("turn_started", 2);
    space.kill("node/daemon.pid");
    space.ok("up");
    space.wait_for_alert("recovery_required for admin");
    assert_eq!((space.state_of(&sent), space.events("turn_started").len()), (json!("uncertain"), 2));
}
