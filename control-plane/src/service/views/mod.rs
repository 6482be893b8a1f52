//! What the console shows, each view in one read.

pub mod actions;
pub mod find;
pub mod overview;
