//! Nodes: their streams, their reports, and what they are asked.

pub mod link;
pub mod node;
pub mod queries;
pub mod reports;
pub mod restore;
