//! The status that `harness run` exits with.

use harness_tests::{Outcome, Puppet, Shell, Space, Turn};

use crate::launch::SUBMITS;

#[track_caller]
pub fn exits(shell: &Shell, line: &str, status: i32) -> Outcome {
    let outcome = shell.run(line);
    assert_eq!(outcome.status, Some(status), "{line}: {outcome:#?}");
    outcome
}

#[track_caller]
fn exits_in_both_forms(shell: &Shell, line: &str, status: i32) -> Outcome {
    assert!(exits(shell, &format!("--json {line}"), status).json()["status"].is_string());
    exits(shell, line, status)
}

#[test]
fn only_the_objectives_own_work_counts() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    exits_in_both_forms(&repository, &format!("run One --member {dev}"), 4);
    space.ok("work cancel W1");
    let shown = exits_in_both_forms(&repository, "run One", 6);
    assert!(shown.stdout.contains("completed") && shown.stderr.contains("was cancelled"), "{shown:#?}");

    for (cancelled, accepted, first, second) in [("W2", "W3", 6, 0), ("W5", "W4", 0, 6)] {
        exits(&repository, "run First --again", 4);
        exits(&repository, "run Second", 4);
        space.until("team-run status", |run| run["works"]["review"] == 2);
        space.ok(&format!("work cancel {cancelled}"));
        space.ok(&format!("work accept {accepted}"));
        exits_in_both_forms(&repository, "run Second", second);
        exits(&repository, "run First", first);
        exits(&repository, "run", second);
    }
}

#[test]
fn a_plan_is_done_only_if_all_of_it_is_and_a_cancelled_run_never() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    space
        .write("plan.toml", "[[work]]\ntitle = 'One'\nowner = 'dev'\n[[work]]\ntitle = 'Two'\nowner = 'dev'");
    let line = format!("run Both --plan ../plan.toml --member {dev}");
    exits(&repository, &line, 4);
    space.until("team-run status", |run| run["works"]["review"] == 2);
    space.ok("work cancel W1");
    space.ok("work accept W2");
    exits(&repository, &line, 6);
    exits(&repository, "run", 6);

    exits(&repository, "run More", 4);
    space.ok("team-run cancel");
    exits_in_both_forms(&repository, "run", 6);
}

#[test]
fn a_managed_host_may_cancel_a_part_but_must_get_something_done() {
    let space = Space::up();
    let (lead, repository) = (Puppet::on(&space, "lead"), space.repository("app"));
    let dev = Puppet::scripted(&space, "dev", SUBMITS);
    let drops_a_part = |host: &Turn| {
        let part = host.ok("work create --title Needless --claim-mode host_assign");
        host.ok(&format!("work cancel {} --expected-version 1", part["id"]));
    };
    let completes = |host: &Turn| {
        host.ok("team-run complete");
        host.end();
    };

    let mut following =
        space.spawn_in(&repository, &format!("run Nothing --host {} --member {dev}", lead.spec()));
    let host = lead.next_turn();
    drops_a_part(&host);
    completes(&host);
    assert_eq!(following.exit_status(), Some(6), "{}", following.log());

    let mut following = space.spawn_in(&repository, "run Something");
    let host = lead.next_turn();
    drops_a_part(&host);
    host.ok("work create --title Needed --owner dev --check true --accept-when-green");
    space.until_work("W3", "done");
    let mut ignored = space.spawn_in(&repository, "run 'And more'");
    space.wait_for_events("message_sent", 1);
    host.ok("member inbox");
    completes(&host);
    assert_eq!((following.exit_status(), ignored.exit_status()), (Some(0), Some(6)), "{}", ignored.log());
    exits_in_both_forms(&repository, "run Something", 0);
    exits(&repository, "run", 6);
}

#[test]
fn a_budget_or_a_breaker_is_a_limit_and_a_persons_pause_is_not() {
    let space = Space::up_with(&[("HARNESS_FRUITLESS_TURNS", "2"), ("HARNESS_CONTINUATIONS", "5")]);
    let (dev, repository) = (Puppet::scripted(&space, "dev", "true"), space.repository("app"));
    let stopped = exits_in_both_forms(&repository, &format!("run One --member {dev} --budget-turns 1"), 5);
    assert!(
        stopped.stdout.contains("paused (budget)") && stopped.stdout.contains("stopped at a limit"),
        "{stopped:#?}"
    );
    assert_eq!(exits(&repository, "--json run --no-budget", 5).json()["pause_reason"], "no_progress");

    let (idle, other) = (Puppet::on(&space, "idle"), space.repository("other"));
    let mut following = space.spawn_in(&other, &format!("run Two --member {}", idle.spec()));
    idle.next_turn();
    other.ok("team-run pause");
    assert_eq!(following.exit_status(), Some(4), "{}", following.log());
}

#[test]
fn a_member_that_is_given_up_on_has_failed_and_one_out_of_continuations_is_at_a_limit() {
    let space = Space::up_with(&[("HARNESS_RETRIES", "1")]);
    let (broken, idle) =
        (Puppet::scripted(&space, "broken", "exit 1"), Puppet::scripted(&space, "idle", "true"));
    let failed = exits_in_both_forms(&space.repository("one"), &format!("run One --member {broken}"), 6);
    assert!(failed.stdout.contains("A member has failed"), "{failed:#?}");
    let stuck = exits(&space.repository("two"), &format!("--json run Two --member {idle}"), 5).json();
    assert_eq!(stuck["alerts"][0]["kind"], "no_progress");
}
