//! How much sooner eight Nodes finish a backlog than one could, with agents that sleep.

use harness_tests::{Machine, Process, Puppet};

use crate::figure::{Figure, Target, time};

const NODES: usize = 8;
const AGENTS: usize = 4;
const WORKS: usize = 320;
const TURN_SECONDS: usize = 30;

pub fn measure() -> Vec<Figure> {
    let script = format!(r#"sleep {TURN_SECONDS}; touch "$HARNESS_WORK_ID"; echo 'RESULT: done'"#);
    let space = crate::space();
    Puppet::scripted(&space, "dev", &script);
    let repository = space.repository("app");
    repository.write("harness.toml", "[checks.test]\nrun = 'true'");
    repository.commit_after("true");
    let helper = |number: usize| {
        let machine = space.node(&format!("box{number}"), &space.address);
        Puppet::scripted(&machine, "dev", &script);
        machine.clone_of(&repository);
        (machine.start_daemon(), machine)
    };
    let _helpers: Vec<(Process, Machine)> = (1..NODES).map(helper).collect();
    space.write("plan.md", String::from_iter((1..=WORKS).map(|number| format!("- [ ] Item {number}\n"))));
    let also_on = String::from_iter((1..NODES).map(|number| format!(" --also-on box{number}")));

    let line = format!("run --plan ../plan.md --agents {AGENTS}{also_on} --unattended");
    let seconds = time(|| repository.read(&line)) / 1000.0;
    let run = repository.ok("team-run status");
    assert_eq!(run["works"]["done"], WORKS);
    // One Node's agents would sleep for this long, even if nothing else took any time.
    let alone = (WORKS / AGENTS * TURN_SECONDS) as f64;
    let turns = run["usage"]["turns"].as_f64().unwrap();
    vec![
        Figure {
            name: "320 Works on 8 Nodes of 4 agents, against one Node".to_owned(),
            value: alone / seconds,
            unit: "×",
            target: Target::AtLeast(7.0),
            detail: format!("{seconds:.0} s against at least {alone:.0} s"),
        },
        Figure {
            name: "Turns for each of those Works".to_owned(),
            value: turns / WORKS as f64,
            unit: "",
            target: Target::AtMost(1.0),
            detail: format!("{turns} turns"),
        },
    ]
}
