//! The `harness.v1` API: making a call, and what every part does with its messages.

pub mod inbox;
pub mod insight;
pub mod json;
mod report;
pub mod rpc;
pub mod spend;
mod tally;
pub mod trace;
pub mod version;
pub mod work_action;
