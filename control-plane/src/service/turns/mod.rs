//! Managed agents' sessions and turns: starting them, hearing of them, and holding them back.

pub mod control;
pub mod pause;
pub mod progress;
pub mod reconcile;
pub mod session;
pub mod supervise;
