//! Measures Harness against the floor: the least that PostgreSQL must do for one durable Work command, on the same
//! cluster in the same run. `--json` prints the figures for programs.

mod commands;
mod floor;

use std::time::Duration;

use harness_tests::Space;
use serde_json::json;

use crate::{commands::Clients, floor::Floor};

const TEAMS: usize = 64;
const WORKS: usize = 200;
const CLIENTS: usize = 32;
/// The machine's speed wanders, so the two sides take turns, and the median of their ratios counts.
const ROUNDS: usize = 5;
const SPELL: Duration = Duration::from_secs(5);
const TARGET: f64 = 0.20;

fn main() {
    let space = Space::up_with(&[("HARNESS_CALLS_PER_SECOND", "1000000")]);
    let (floor, clients) = (Floor::prepare(&space), Clients::prepare(&space));
    clients.rate(Duration::from_secs(2));

    let mut rounds: Vec<(f64, f64)> = (1..=ROUNDS)
        .map(|round| {
            let (floor, harness) = (floor.rate(SPELL), clients.rate(SPELL));
            eprintln!("round {round}: Harness {harness:.0} a second, floor {floor:.0}");
            (harness, floor)
        })
        .collect();
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (harness, floor) = rounds[ROUNDS / 2];

    let (name, value) =
        (format!("Work commands a second, {CLIENTS} clients on {TEAMS} Teams"), harness / floor);
    let met = value >= TARGET;
    if std::env::args().any(|argument| argument == "--json") {
        let figure = json!({ "name": name, "value": value, "target": TARGET, "met": met, "harness": harness, "floor": floor });
        println!("{:#}", json!([figure]));
    } else {
        let (share, target, verdict) = (value * 100.0, TARGET * 100.0, if met { "met" } else { "MISSED" });
        println!(
            "{name}: {harness:.0}, against a floor of {floor:.0}: {share:.0}% (target {target:.0}%, {verdict})"
        );
    }
}
