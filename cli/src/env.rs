//! What this process was started with.

use std::path::PathBuf;

use harness_proto::{Error, Result};
use nix::unistd::gethostname;

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// This binary, by its absolute path.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|error| Error::internal(format!("cannot find the harness binary: {error}")))
}

pub fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}
