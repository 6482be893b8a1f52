//! How each object reads on a terminal.

mod directory;
mod insight;
mod mail;
mod queue;
mod request;
mod run;
mod work;

use std::time::SystemTime;

use harness_proto::{page::Form, text::inert, word};
use prost_types::Timestamp;

pub use self::{directory::*, insight::*, mail::*, request::*, run::*, work::*};
use super::BOLD;

pub const TERMINAL: Form = Form { heading: ["\x1b[1m", "\x1b[0m"], ..Form::PLAIN };

fn indented(body: &str) -> String {
    inert(body).lines().map(|line| format!("  {line}\n")).collect()
}

fn section(heading: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n{BOLD}{heading}{BOLD:#}\n{}", indented(body)) }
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
