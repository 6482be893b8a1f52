//! How each object reads on a terminal.

mod directory;
mod insight;
mod mail;
mod queue;
mod request;
mod run;
mod work;

use std::time::SystemTime;

use harness_proto::{
    text::{dollars, inert},
    v1, word,
};
use prost_types::Timestamp;

pub use self::{directory::*, insight::*, mail::*, request::*, run::*, work::*};
use super::BOLD;

fn indented(body: &str) -> String {
    inert(body).lines().map(|line| format!("  {line}\n")).collect()
}

fn section(heading: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n{BOLD}{heading}{BOLD:#}\n{}", indented(body)) }
}

fn usage(usage: v1::Usage) -> String {
    format!("{} turns, {} tokens, {}", usage.turns, usage.tokens, cost(usage))
}

fn cost(usage: v1::Usage) -> String {
    match usage.cost_usd {
        Some(cost) => dollars(cost),
        None if usage.known_cost_usd > 0.0 => format!("at least {}", dollars(usage.known_cost_usd)),
        None => "cost unknown".to_owned(),
    }
}

pub fn time(at: Option<Timestamp>) -> String {
    at.map(|at| Timestamp { nanos: 0, ..at }.to_string()).unwrap_or_default()
}

fn ago(at: Option<Timestamp>) -> String {
    let Some(then) = at.and_then(|at| SystemTime::try_from(at).ok()) else { return String::new() };
    match then.elapsed().unwrap_or_default().as_secs() {
        seconds @ ..120 => format!("{seconds}s ago"),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds => format!("{}h ago", seconds / 3600),
    }
}
