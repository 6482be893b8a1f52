//! Measures Harness against its targets, most of which are ratios to the floor: the least that PostgreSQL must do for
//! one durable Work command, on the same cluster in the same run. It needs Linux.
//!
//! `--json` prints the figures for programs. Any other words pick the parts to run.

mod commands;
mod daemon;
mod figure;
mod fleet;
mod floor;
mod helpers;
mod mail;
mod queue;
mod scale;
mod usage;

use harness_tests::Space;

use crate::figure::Figure;

type Part = fn() -> Vec<Figure>;

const PARTS: [(&str, Part); 8] = [
    ("commands", commands::measure),
    ("mail", mail::measure),
    ("daemon", daemon::measure),
    ("boards", scale::boards),
    ("import", scale::import),
    ("fleet", fleet::measure),
    ("queue", queue::measure),
    ("helpers", helpers::measure),
];

/// The rate limits are counted as ever, but are out of reach.
fn space() -> Space {
    Space::up_with(&[("HARNESS_CALLS_PER_SECOND", "1000000"), ("HARNESS_ENROLMENTS_PER_MINUTE", "1000000")])
}

fn main() {
    let (flags, picked): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|it| it.starts_with('-'));
    for word in &picked {
        assert!(
            PARTS.iter().any(|(name, _)| name == word),
            "the parts are {:?}",
            PARTS.map(|(name, _)| name)
        );
    }
    let parts = PARTS.iter().filter(|(name, _)| picked.is_empty() || picked.iter().any(|word| word == name));
    let figures: Vec<Figure> = parts
        .flat_map(|(name, measure)| {
            eprintln!("measuring {name}");
            measure()
        })
        .collect();
    if flags.iter().any(|flag| flag == "--json") {
        println!("{:#}", figures.iter().map(Figure::json).collect::<serde_json::Value>());
    } else {
        println!("{:60} {:>9} {:>16}  {:7}FROM", "FIGURE", "VALUE", "TARGET", "");
        figures.iter().for_each(|figure| println!("{figure}"));
    }
}
