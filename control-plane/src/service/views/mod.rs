//! What the console shows, each view in one read.

mod actions;
mod overview;
