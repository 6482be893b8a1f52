//! Holds a process to a ceiling below `full_access`, with bubblewrap. This and `keeper` are all that is Linux's alone.
//!
//! The process sees the machine's files read-only, with a `/tmp` and a `/run` of its own, and no other process.
//! Harness's own folders are hidden. The network is left as it is, because the agent needs its model.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use harness_proto::{Code, Result};

/// Private and empty, because what else is in them are sockets that lead out: to a session bus, or to Docker.
const FRESH: [&str; 3] = ["/tmp", "/var/tmp", "/run"];
/// What `/etc/resolv.conf` and a system's programs may be links into.
const NEEDED_FROM_RUN: [&str; 4] =
    ["/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/run/current-system"];
const ISOLATION: &str = "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --cap-drop ALL";

/// Each list is laid over those before it. A path that does not exist is passed over.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    /// What it needs to read, in case that is under one of the fresh folders.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Its own things inside what is hidden, and whether it may write each.
    pub own: Vec<(PathBuf, bool)>,
    /// Files inside what it may write that would let it run code outside.
    pub sealed: Vec<PathBuf>,
}

impl Sandbox {
    /// The command that runs `command` inside.
    pub fn around(&self, command: Vec<OsString>) -> Result<Vec<OsString>> {
        let mut words: Vec<OsString> =
            [check()?.into()].into_iter().chain(ISOLATION.split(' ').map(Into::into)).collect();
        let mut mount = |how: &str, path: &Path| {
            let Ok(real) = path.canonicalize() else { return };
            words.extend([how.into(), real.clone().into()]);
            words.extend((how != "--tmpfs").then(|| real.into()));
        };
        FRESH.iter().for_each(|folder| mount("--tmpfs", folder.as_ref()));
        let is_inside_fresh =
            |path: &&Path| FRESH.iter().any(|folder| path.starts_with(folder) && *path != Path::new(folder));
        // The programs in a `bin` may load their libraries from beside it.
        let programs = self.readable.iter().filter(|path| path.ends_with("bin"));
        let libraries: Vec<PathBuf> = programs.map(|path| path.with_file_name("lib")).collect();
        let needed = NEEDED_FROM_RUN
            .iter()
            .map(Path::new)
            .chain(self.readable.iter().chain(&libraries).map(PathBuf::as_path));
        needed.filter(is_inside_fresh).for_each(|path| mount("--ro-bind", path));
        self.writable.iter().for_each(|path| mount("--bind", path));
        let mut hidden: Vec<PathBuf> =
            self.hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        hidden.iter().for_each(|path| mount("--tmpfs", path));
        self.own
            .iter()
            .for_each(|(path, writable)| mount(if *writable { "--bind" } else { "--ro-bind" }, path));
        self.sealed.iter().for_each(|path| mount("--ro-bind", path));
        // Or a write there would seem to succeed, and vanish.
        words.extend(hidden.into_iter().flat_map(|path| ["--remount-ro".into(), path.into()]));
        Ok(words.into_iter().chain(["--".into()]).chain(command).collect())
    }
}

/// The bubblewrap on this machine, once it has been seen to work.
pub fn check() -> Result<PathBuf> {
    static WORKING: OnceLock<PathBuf> = OnceLock::new();
    if let Some(program) = WORKING.get() {
        return Ok(program.clone());
    }
    let refuse = |cause: String, fix: &str| Code::CapabilityUnsupported.because(cause, fix);
    let program = which::which("bwrap").map_err(|_| {
        refuse("bubblewrap is not installed".to_owned(), "On Linux, install it: `apt install bubblewrap`.")
    })?;
    let trial = Command::new(&program)
        .args(ISOLATION.split(' '))
        .args(["/bin/sh", "-c", ":"])
        .stdin(Stdio::null())
        .output();
    let complaint = match trial {
        Ok(output) if output.status.success() => return Ok(WORKING.get_or_init(|| program).clone()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(refuse(
        format!("bubblewrap does not work here: {complaint}"),
        "Allow unprivileged user namespaces for it.",
    ))
}
