//! The rules. Nothing here does I/O or knows protobuf, and only the making of an id reads a clock.

pub mod alert;
pub mod bounds;
pub mod budget;
pub mod ceiling;
pub mod control;
pub mod cross_team;
pub mod delivery;
pub mod event;
#[cfg(test)]
mod examples;
pub mod fallback;
pub mod helper;
pub mod insight;
pub mod integration;
pub mod lease;
pub mod loop_counters;
pub mod message;
pub mod node;
pub mod paths;
pub mod pool;
pub mod prompt;
pub mod queue;
pub mod request;
pub mod roster;
pub mod run;
pub mod session;
pub mod succession;
pub mod summary;
pub mod team;
pub mod ticket;
pub mod turn;
pub mod why;
pub mod work;

use std::fmt::Display;

use harness_proto::{Code, Error, Result, ids::Version, text::clip};

/// For a name that a caller gave. `lack` is such as "there is no Team".
pub fn not_found(lack: &str, name: &str, next_step: &str) -> Error {
    Code::NotFound.because(format!("{lack} {:?}", clip(name, 80)), next_step)
}

/// Refuses a command that was meant for another version of `what`.
fn check_version(
    what: impl Display,
    current: Version,
    expected: Option<Version>,
    next_step: impl Fn() -> String,
) -> Result<()> {
    let Some(expected) = expected.filter(|expected| *expected != current) else { return Ok(()) };
    let cause = format!("{what} is at version {current}, not {expected}");
    Err(Code::VersionConflict.because(cause, next_step()).with("current_version", current.0))
}

/// Enums whose variants are stored and shown as snake_case words.
macro_rules! words {
    ($($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[strum(serialize_all = "snake_case")]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($body)* }

        impl $name {
            pub fn word(self) -> &'static str {
                self.into()
            }
        }
    )+};
}
use words;
