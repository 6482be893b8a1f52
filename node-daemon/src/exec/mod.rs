//! Starting processes, confining them, and making sure that none outlives its use.

pub mod launcher;
pub mod process;
pub mod reaper;
pub mod sandbox;

use harness_proto::{Result, v1};

use crate::config::{Config, home::NodeHome};

/// What this machine offers: what its owner allows, less any ceiling that it cannot enforce.
pub fn offer(home: &NodeHome) -> Result<v1::Offer> {
    Ok(Config::load(home)?.offer(sandbox::check().is_ok()))
}
