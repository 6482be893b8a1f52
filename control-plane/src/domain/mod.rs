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
pub mod insight;
pub mod integration;
pub mod loop_counters;
pub mod message;
pub mod node;
pub mod paths;
pub mod prompt;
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

/// An enum whose variants are stored and shown as snake_case words.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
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
    };
}
use words;
