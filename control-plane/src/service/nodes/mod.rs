//! Nodes: their streams, their reports, and what they are asked.

mod link;
mod node;
pub mod queries;
mod reports;
pub mod restore;
