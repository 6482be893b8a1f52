//! What `harness up` remembers, so that the next one needs no flags.

use std::{fs::File, path::PathBuf};

use harness_proto::{Result, file};
use serde::{Deserialize, Serialize};

use super::{Home, console};
use crate::env::host_name;

pub const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub version: u32,
    pub listen: String,
    /// Where other machines reach the control plane, if that is not `listen`.
    pub address: Option<String>,
    /// `None` for the private cluster.
    pub database_url: Option<String>,
    pub stopped: bool,
    #[serde(default)]
    pub console: console::Flags,
}

impl Settings {
    pub fn load(home: &Home) -> Result<Option<Self>> {
        file::read_toml(&home.server().join("stack.toml"), VERSION)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        file::write_toml(&home.server().join("stack.toml"), self)
    }

    /// The port, if `listen` is every interface.
    fn wildcard_port(&self) -> Option<&str> {
        self.listen.strip_prefix("0.0.0.0:").or(self.listen.strip_prefix("[::]:"))
    }

    /// What invitations carry.
    pub fn public_address(&self) -> String {
        let by_name = || self.wildcard_port().map(|port| format!("{}:{port}", host_name()));
        self.address.clone().or_else(by_name).unwrap_or_else(|| self.listen.clone())
    }

    /// What this home's own login and Node use.
    pub fn local_address(&self) -> String {
        self.wildcard_port().map_or_else(|| self.listen.clone(), |port| format!("localhost:{port}"))
    }
}

pub fn server_pid(home: &Home) -> PathBuf {
    home.server().join("server.pid")
}

/// Waits for any other `up` or `down` in this home. The lock goes with the returned file, or with the process.
pub fn lock(home: &Home) -> Result<File> {
    file::private_folder(&home.server())?;
    super::lock(&home.server())
}

/// The same, or `None` if another has it.
pub fn try_lock(home: &Home) -> Result<Option<File>> {
    let held = File::open(home.server()).map_err(file::at(&home.server()))?;
    Ok(held.try_lock().is_ok().then_some(held))
}

/// Whether `harness down` had the last word, so that waiting for the control plane is pointless.
pub fn was_stopped(home: &Home) -> Result<bool> {
    Ok(home.login() == home.first_login() && Settings::load(home)?.is_some_and(|settings| settings.stopped))
}
