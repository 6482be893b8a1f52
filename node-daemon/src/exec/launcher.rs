//! How commands are started in one folder: under a reaper, with their environment and, below `full_access`, in a
//! sandbox.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use harness_proto::{Error, Result};
use tokio::process::Command;

use super::sandbox::Sandbox;
use crate::config::Environment;

#[derive(Clone)]
pub struct Launcher {
    /// The `harness` binary.
    pub reaper: PathBuf,
    /// The whole of it: nothing else is inherited.
    pub environment: Environment,
    pub sandbox: Option<Sandbox>,
    /// The command with which an operator widens that.
    pub granted_by: String,
}

impl Launcher {
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.into(), value.into());
    }

    /// The reaper's arguments, for it to run `words`.
    pub fn reaper_arguments(&self, words: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
        let sandbox =
            self.sandbox.as_ref().map(serde_json::to_string).transpose().map_err(Error::internal)?;
        let flag = sandbox.map(|json| format!("--sandbox={json}"));
        let own = ["node", "keep"].into_iter().chain(flag.as_deref()).chain(["--"]);
        Ok(own.map(Into::into).chain(words).collect())
    }

    pub fn command(&self, words: impl IntoIterator<Item = OsString>, folder: &Path) -> Result<Command> {
        let mut command = Command::new(&self.reaper);
        command.args(self.reaper_arguments(words)?).current_dir(folder).env_clear().envs(&self.environment);
        Ok(command)
    }

    /// A line that names the setting which would have allowed what `printed` complains of.
    pub fn explain(&self, printed: &str) -> Option<String> {
        self.sandbox.as_ref()?.explain(printed, &self.granted_by)
    }
}
