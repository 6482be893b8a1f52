//! Holds a process to a ceiling below `full_access`: with Landlock on Linux, and Seatbelt on macOS.
//!
//! It may read the machine's files but for the hidden ones, and write, or connect to a unix socket, only where it is
//! told. The network is left as it is, because the agent needs its model.

pub mod caches;
mod denial;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
pub mod secrets;

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
};

use harness_proto::{Code, Result};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::landlock as mechanism;
pub use self::mechanism::Supervisor;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as mechanism;

/// Where one path is inside another, the inner one decides. A path that does not exist is passed over.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// With the unix sockets in them.
    pub writable: Vec<PathBuf>,
    /// Any others that it may connect to.
    pub sockets: Vec<PathBuf>,
}

impl Sandbox {
    /// Starts a program with its arguments inside. It may be kept waiting until the supervisor has been started.
    pub fn spawn(
        &self,
        words: &[OsString],
        prepare: impl FnOnce(&mut Command),
    ) -> io::Result<(Child, Supervisor)> {
        mechanism::spawn(self.resolved(), words, prepare)
    }

    /// The same, with no symbolic link in any path.
    fn resolved(&self) -> Self {
        let real = |paths: &[PathBuf]| paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self {
            hidden: real(&self.hidden),
            readable: real(&self.readable),
            writable: real(&self.writable),
            sockets: real(&self.sockets),
        }
    }

    fn may_write(&self, path: &Path) -> bool {
        depth_in(&self.writable, path).is_some_and(|depth| Some(depth) >= depth_in(&self.hidden, path))
    }

    fn may_read(&self, path: &Path) -> bool {
        depth_in(&self.readable, path).max(depth_in(&self.writable, path)) >= depth_in(&self.hidden, path)
    }
}

/// How deep the innermost of `folders` that holds `path` is.
fn depth_in(folders: &[PathBuf], path: &Path) -> Option<usize> {
    folders.iter().filter(|folder| path.starts_with(folder)).map(|folder| folder.components().count()).max()
}

/// The name of this machine's mechanism, once it has been seen to refuse a write and a read.
pub fn check() -> Result<&'static str> {
    static PASSED: OnceLock<()> = OnceLock::new();
    if PASSED.get().is_none() {
        probe().map_err(|cause| {
            Code::CapabilityUnsupported.because(
                format!("nothing can be confined on this machine: {} {cause}", mechanism::NAME),
                format!("{} To do without, give `--permission full_access`.", mechanism::NEEDS),
            )
        })?;
        PASSED.set(()).ok();
    }
    Ok(mechanism::NAME)
}

fn probe() -> Result<(), String> {
    const TRIES: &str =
        "(: > own/file) && echo works; (: > file) && echo write; (read -r _ < secret) && echo read";
    let run = || -> io::Result<String> {
        let folder = tempfile::tempdir()?;
        let (own, secret) = (folder.path().join("own"), folder.path().join("secret"));
        fs::create_dir(&own).and_then(|()| fs::write(&secret, "\n"))?;
        let sandbox = Sandbox { hidden: vec![secret], writable: vec![own], ..Sandbox::default() };
        let (child, supervisor) = sandbox.spawn(&["/bin/sh", "-c", TRIES].map(Into::into), |command| {
            command.env_clear().current_dir(&folder);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        })?;
        supervisor.start();
        Ok(String::from_utf8_lossy(&child.wait_with_output()?.stdout).into_owned())
    };
    match run().map_err(|error| format!("is not to be had ({error})"))?.lines().collect::<Vec<&str>>()[..] {
        ["works"] => Ok(()),
        ["works", act, ..] => Err(format!("did not refuse a {act}")),
        _ => Err("refuses what it should allow".to_owned()),
    }
}
