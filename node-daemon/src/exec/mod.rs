//! Starting processes, confining them, and making sure that none outlives its use.

pub mod launcher;
pub mod process;
pub mod reaper;
pub mod sandbox;
