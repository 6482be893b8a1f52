//! What a Node costs: a member's command, and a daemon at rest.

use std::{thread::sleep, time::Duration};

use harness_tests::Puppet;

use crate::{
    figure::{Figure, Target, side_by_side, time},
    usage,
};

const SESSIONS: usize = 20;

pub fn measure() -> Vec<Figure> {
    let space = crate::space();
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    let members: String =
        (0..SESSIONS).map(|number| format!(" --member dev{number}:developer:dev")).collect();
    space.open_run(&format!("--project app{members}"));

    let mut show = (0.0, 0.0);
    for number in 0..SESSIONS {
        space.ok(&format!("work create --title Chore --owner dev{number}"));
        let turn = dev.next_turn();
        if number == 0 {
            let run = |line: &str| assert!(turn.harness(line).output().unwrap().status.success());
            show = side_by_side(300, |side| time(|| run(["work show", "--version"][side])));
        }
        turn.submit("echo done > file");
    }
    space.wait_for_events("turn_ended", SESSIONS);
    sleep(Duration::from_secs(15));
    let idle = Figure {
        name: "An idle daemon with 20 sessions, providers stopped".to_owned(),
        value: usage::megabytes(space.pid("node/daemon.pid")),
        unit: "MB",
        target: Target::AtMost(30.0),
        detail: "resident, after a turn of each".to_owned(),
    };
    vec![Figure::times("A member's `work show`, against `harness --version`", show, 3.0), idle]
}
