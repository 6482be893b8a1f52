//! What a Team has done: its report, takes, reverts, and clearing away.

pub mod report;
pub mod revert;
pub mod take;
