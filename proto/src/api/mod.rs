//! The `harness.v1` API: making a call, and what every part does with its messages.

mod alert;
mod clearing;
pub mod inbox;
pub mod insight;
pub mod json;
pub mod page;
mod report;
pub mod rpc;
pub mod spend;
mod tally;
pub mod trace;
mod usage;
pub mod version;
pub mod work_action;
