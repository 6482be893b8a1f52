//! How many Works land in the time of one check, with a check that sleeps.

use std::{thread::sleep, time::Duration};

use futures::future::join_all;
use harness_proto::{call, v1};
use harness_tests::{Backlog, SOUND, block_on, text};
use serde_json::Value;
use tonic::Request;

use crate::figure::{Figure, Target};

const CHECK_SECONDS: u32 = 10;
const GREEN: &str = "echo fine > $work.txt";
const IN_ADVANCE: &str = "accept_when_green = true";

pub fn measure() -> Vec<Figure> {
    let figure = |name: &str, least: f64, (value, detail): (f64, String)| Figure {
        name: name.to_owned(),
        value,
        unit: "",
        target: Target::AtLeast(least),
        detail,
    };
    let one_in_twenty = from_agents(10, 0);
    let twice = 2.0 * one_in_twenty.0;
    vec![
        figure("64 green Works, accepted together", 16.0, accepted_together(64, 0)),
        figure("40 with two pairs that break only together", 3.0, accepted_together(40, 2)),
        figure("200 green Works from 50 agents", 10.0, from_agents(0, 0)),
        figure("The same with one in twenty red", 3.0, one_in_twenty),
        figure("That, with six runners as well", twice, from_agents(10, 6)),
        one_file(),
    ]
}

/// The check is quick until `~/slow` is there. On a runner it is slow from the start.
fn team(agents: usize) -> Backlog {
    let script = format!("[ -e ~/works ] && [ ! -e ~/slow ] || sleep {CHECK_SECONDS}\n{SOUND}");
    Backlog::new(crate::space(), agents, &script)
}

/// It may take longer than a test may.
fn wait(team: &Backlog, is_over: impl Fn(&Value) -> bool) {
    while !is_over(&team.ok("team-run status")) {
        sleep(Duration::from_secs(2));
    }
}

/// From the first event of the kind `first` to the last landing.
fn rate(team: &Backlog, first: &str) -> (f64, String) {
    let (database, landed) = (team.database(), "FROM event WHERE kind = 'work_landed'");
    let number = |query: &str| database.column(query)[0].parse::<f64>().unwrap();
    let count = number(&format!("SELECT count(*)::text {landed}"));
    let seconds = number(&format!(
        "SELECT extract(epoch FROM max(at) - (SELECT min(at) FROM event WHERE kind = '{first}'))::text {landed}"
    ));
    (
        count * f64::from(CHECK_SECONDS) / seconds,
        format!("{count} in {seconds:.0} s, as {} heads", team.heads().len()),
    )
}

fn accepted_together(count: usize, pairs: usize) -> (f64, String) {
    let (team, mut scripts) = (team(4), vec![GREEN.to_owned(); count]);
    for (number, script) in scripts.iter_mut().enumerate().take(2 * pairs) {
        *script = format!("echo clash {} > $work.txt", number / 2);
    }
    fastrand::Rng::with_seed(1).shuffle(&mut scripts);
    team.add("", scripts);
    wait(&team, |run| run["works"]["review"] == count && run["queue"].is_null());
    (1..=count).for_each(|number| drop(team.ok(&format!("work show W{number} --wait"))));
    team.sh("touch ~/slow");
    let (channel, id) = (team.channel("login"), text(&team.ok("team show")["id"]).to_owned());
    block_on(join_all((1..=count).map(async |number| {
        let scope = Some(v1::Scope { team: id.clone(), ..Default::default() });
        let command = Some(v1::WorkCommand { scope, work: format!("W{number}"), ..Default::default() });
        call(&channel, Request::new(v1::AcceptWorkRequest { command, ..Default::default() })).await.unwrap();
    })));
    wait(&team, |run| run["works"]["done"] == count - pairs && run["works"]["blocked"] == pairs);
    assert_eq!(team.lines("turns").len(), count + pairs);
    rate(&team, "work_accepted")
}

fn from_agents(red: usize, runners: usize) -> (f64, String) {
    let (team, mut scripts) = (team(50), vec![GREEN; 200]);
    scripts[..red].fill("echo broken > $work.txt");
    fastrand::Rng::with_seed(1).shuffle(&mut scripts);
    let _runners = (runners > 0).then(|| team.runners(runners));
    team.sh("touch ~/slow");
    team.add(IN_ADVANCE, scripts);
    wait(&team, |run| run["works"]["done"] == 200 - red && run["works"]["blocked"] == red);
    assert_eq!(team.lines("turns").len(), 200 + red);
    rate(&team, "work_submitted")
}

fn one_file() -> Figure {
    let team = team(15);
    team.add(IN_ADVANCE, ["echo $work >> list.txt"; 30]);
    wait(&team, |run| run["works"]["done"] == 30);
    Figure {
        name: "Turns for 30 Works on one file, from 15 agents".to_owned(),
        value: team.lines("turns").len() as f64,
        unit: "",
        target: Target::AtMost(65.0),
        detail: "all 30 landed".to_owned(),
    }
}
