//! A crash or a cancellation at each step of a landing.

use harness_tests::{Shell, Space, wait_until};

use crate::{
    gates::checked_team,
    landing::{BRANCH, agreed_head, submit_both},
};

/// Stops once, if the test has asked for that, until the test lets it go.
const PAUSE: &str =
    "if mv ~/armed ~/reached 2> /dev/null; then while [ -e ~/reached ]; do sleep 0.05; done; fi";

/// The words of the git command that each step begins with. The board records the landing between the last two.
const STEPS: [&str; 5] = ["merge-tree", "commit-tree", CHECK, "refs/harness/landing", "follow the board"];
const CHECK: &str = "git version";

/// Lands a Work on a branch that has moved, once for each step, and has `fault` strike there.
/// `fault` calls the function that it is given to let the step go on, and returns whether the Work should land.
fn at_each_step(fault: impl Fn(&Space, &str, &dyn Fn()) -> bool) {
    let (space, dev, repository) = checked_team("[checks.test]\nrun = 'git version'");
    for (round, step) in STEPS.into_iter().enumerate() {
        let (first, second) = (format!("W{}", 2 * round + 1), format!("W{}", 2 * round + 2));
        submit_both(&space, &dev, [&format!("touch {first}"), &format!("touch {second}")]);
        space.ok(&format!("work accept {first}"));
        let before = agreed_head(&space, &repository);

        space.slow_git(step.trim_start_matches("git "), PAUSE);
        space.write("user/armed", "");
        space.ok(&format!("work accept {second} --no-wait"));
        wait_until(step, || space.directory.join("user/reached").exists());
        let lands = fault(&space, &second, &|| drop(space.sh("rm ~/reached")));
        let work = space.until(&format!("work show {second}"), |work| work["status"] != "review");
        assert_eq!(work["status"], if lands { "done" } else { "cancelled" }, "{step}");

        // A sync goes through the same queue, so whatever was left of the landing has had its chance.
        space.until("node show", |node| node["online"] == true);
        space.ok("team sync");
        let head = agreed_head(&space, &repository);
        let landings = space.events("work_landed").iter().filter(|it| it["work_id"] == work["id"]).count();
        assert_eq!((landings, merges_since(&repository, &before)), (lands.into(), lands.into()), "{step}");
        assert_eq!(work["landed_revision"].as_str(), lands.then_some(&*head), "{step}");
    }
    repository.sh("git fsck --no-progress");
}

fn merges_since(repository: &Shell, commit: &str) -> usize {
    repository.sh(&format!("git rev-list --first-parent {commit}..{BRANCH}")).lines().count()
}

#[test]
fn a_daemon_killed_at_any_step_lands_the_work_once() {
    at_each_step(|space, _, go_on| {
        space.kill("node/daemon.pid");
        // Its git outlives it, and so runs beside the next daemon's.
        space.ok("up");
        go_on();
        true
    });
}

#[test]
fn a_control_plane_killed_at_any_step_lands_the_work_once() {
    at_each_step(|space, _, go_on| {
        space.kill("server/server.pid");
        go_on();
        space.ok("up");
        true
    });
}

#[test]
fn a_cancellation_wins_until_the_board_has_recorded_the_landing() {
    at_each_step(|space, work, go_on| {
        let is_recorded = space.ok(&format!("work show {work}"))["status"] == "done";
        match is_recorded {
            true => space.refused(&format!("work cancel {work}"), "INVALID_TRANSITION"),
            false => space.ok(&format!("work cancel {work}")),
        };
        go_on();
        assert_eq!(is_recorded, work == "W10");
        is_recorded
    });
}
