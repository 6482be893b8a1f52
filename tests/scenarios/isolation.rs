//! One Team's trouble, or one lost hint, holds nothing else up.

use harness_tests::{Cluster, Machine, Puppet, Shell, Space, text, wait_until};

use crate::databases::{back_up, restore};

/// The Teams `alpha` and `beta` on one Node, with the agents `one` and `two`. The first has a project.
fn two_teams(space: &Space, node: &Machine, flags: &str) -> [(Shell, Puppet); 2] {
    node.project("app");
    [("alpha", "one", "--project app"), ("beta", "two", "")].map(|(team, agent, project)| {
        let agent = Puppet::on(node, agent);
        (space.team(team, &format!("{flags} {project} --member {}", agent.spec())), agent)
    })
}

/// The second has a turn only once the end of the first has been reported.
fn takes_two_turns(team: &Shell, agent: &Puppet) {
    for _ in 0..2 {
        team.ok("team-run send --to two --body Hello");
        agent.next_turn().end();
    }
}

fn leave_a_file(team: &Shell, agent: &Puppet) {
    let work = team.ok("work create --title Untidy --owner one");
    let turn = agent.next_turn();
    turn.write("left", "uncommitted");
    team.ok(&format!("work cancel {}", work["id"]));
    turn.wait_until_over();
}

#[test]
fn a_report_about_work_that_a_restored_database_lacks_is_taken() {
    let cluster = Cluster::new(|_| ());
    let (mut replicas, space) = Space::served_from(&cluster.url(), &[]);
    let node = space.node("far", &space.address);
    let _daemon = node.start_daemon();
    let [(alpha, one), (beta, two)] = two_teams(&space, &node, "--node far");
    back_up(&cluster);
    leave_a_file(&alpha, &one);
    restore(&cluster, &mut replicas);
    [&alpha, &beta].iter().for_each(|team| drop(team.ok("team-run resume")));

    alpha.ok("work create --title Next --owner one");
    one.next_turn();
    assert!(text(&alpha.wait_for_events("work_files_saved", 1)[0]["detail"]).contains("refs/harness/saved/"));
    takes_two_turns(&beta, &two);
}

#[test]
fn a_report_that_is_always_refused_is_parked_with_an_alert_and_both_teams_go_on() {
    let space = Space::up();
    let [(alpha, one), (beta, two)] = two_teams(&space, &space, "");
    space.database().column("ALTER TABLE event ADD CONSTRAINT faulty CHECK (kind <> 'work_files_saved')");
    leave_a_file(&alpha, &one);
    alpha.ok("work create --title Next --owner one");
    one.next_turn().submit("touch next");
    takes_two_turns(&beta, &two);

    alpha.wait_for_alert("report_parked for admin");
    assert!(alpha.read("inbox").contains("files that are saved in refs/harness/saved/"));
    alpha.wait_for_events("turn_ended", 2);
    alpha.ok("team-run resume");
    assert!(!alpha.alerts().contains(&"report_parked for admin".to_owned()));
}

#[test]
fn a_team_whose_row_is_held_keeps_no_other_on_its_node_waiting() {
    let space = Space::up();
    let [(alpha, one), (beta, two)] = two_teams(&space, &space, "");
    let three = Puppet::on(&space, "three");
    alpha.ok(&format!("team add-member {}", three.spec()));
    alpha.ok("team-run send --to one --body Hello");
    let turn = one.next_turn();
    alpha.wait_for_events("turn_started", 1);

    // Whatever starts its next turn is kept waiting, with the lock. A report then comes to wait for that.
    let database = space.database();
    database.column(
        "CREATE TABLE held AS SELECT id FROM team WHERE name = 'alpha';
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE NEW.team_id IN (SELECT id FROM held) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW;
         END $$;
         CREATE TRIGGER hold BEFORE INSERT ON turn FOR EACH ROW EXECUTE FUNCTION hold()",
    );
    let waits_for = |kind: &str| {
        !database.column(&format!("SELECT pid FROM pg_stat_activity WHERE wait_event = '{kind}'")).is_empty()
    };
    let _sending = space.spawn_in(&alpha, "team-run send --to three --body Hello");
    wait_until("the row to be held", || waits_for("PgSleep"));
    turn.end();
    wait_until("the report to wait for it", || waits_for("transactionid"));
    takes_two_turns(&beta, &two);

    database.column("DELETE FROM held");
    three.next_turn();
    alpha.wait_for_events("turn_ended", 1);
}

#[test]
fn a_change_with_no_event_reaches_its_node_though_its_hint_is_lost() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("team-run send --to dev --body Hello");
    dev.next_turn().end();
    space.wait_for_events("turn_ended", 1);
    space.database().column("ALTER FUNCTION pg_notify RENAME TO pg_notify_nobody");

    let ((_replica, address), elsewhere) = (space.replica(), Machine::default());
    elsewhere.ok(&format!("login {} --address {address}", space.ok("person invite admin")["token"]));
    // The first may be noticed along with the turn's events.
    for _ in 0..2 {
        assert!(elsewhere.read("team-run logs --member dev").contains("Hello"));
    }
}

#[test]
fn a_command_that_loses_its_wait_for_the_teams_lock_is_tried_again() {
    let space = Space::with_run();
    let (holder, database) = (space.database(), space.database());
    holder.column("BEGIN; SELECT id FROM team FOR UPDATE");
    let mut creating = space.spawn("work create --title One");
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
    for _ in 0..2 {
        wait_until("the command to wait for the lock", || !database.column(cancel).is_empty());
    }
    holder.column("COMMIT");
    assert_eq!(creating.exit_status(), Some(0), "{}", creating.log());
    assert_eq!(space.events("work_created").len(), 1);
}
