//! Managed agents' sessions and turns: starting them, hearing of them, and holding them back.

pub mod control;
mod last_words;
mod native;
pub mod pause;
pub mod progress;
mod prompts;
pub mod reconcile;
pub mod session;
pub mod supervise;
