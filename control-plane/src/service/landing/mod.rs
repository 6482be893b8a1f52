//! The integration branch, the merge queue that leads to it, and who runs that one's jobs.

pub mod checker;
mod expiry;
pub mod integration;
pub mod job;
pub mod lease;
mod performing;
pub mod queue;
