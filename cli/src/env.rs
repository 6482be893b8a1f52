//! What this process was started with.

use std::{io, path::PathBuf, sync::LazyLock};

use harness_proto::{Error, Result};
use nix::unistd::gethostname;

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// This binary, by its absolute path. It is read once, because Linux gives another once an upgrade has replaced the file.
pub fn program() -> Result<PathBuf> {
    static PROGRAM: LazyLock<io::Result<PathBuf>> = LazyLock::new(std::env::current_exe);
    PROGRAM
        .as_ref()
        .cloned()
        .map_err(|error| Error::internal(format!("cannot find the harness binary: {error}")))
}

pub fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}
