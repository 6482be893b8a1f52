//! A sandbox on Linux. Landlock can only allow, so to hide a path is to allow everything beside it.

use std::{
    ffi::OsString,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
};

use harness_proto::file;
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, LandlockStatus, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};

use super::{Sandbox, seccomp};

pub const NAME: &str = "Landlock";
pub const NEEDS: &str = "It needs Linux 5.19 or later, with Landlock among its security modules.";

/// The newest whose rights are used. An older kernel enforces those that it has.
const NEWEST: ABI = ABI::V9;
/// The rest of `/dev` is hidden, because root could read a disk there. Python's locks are in `shm`.
const DEVICES: [&str; 9] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm"];
/// Where the C library looks up hosts and users.
const NAME_SERVICES: [&str; 4] =
    ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes/nss"];

/// Rules on the system calls that Landlock does not cover.
pub struct Supervisor(Option<(OwnedFd, Sandbox)>);

impl Supervisor {
    /// On a thread that lasts until the last confined process has gone.
    pub fn start(self) {
        self.0.map(|(listener, sandbox)| thread::spawn(move || seccomp::supervise(&listener, &sandbox)));
    }
}

/// Each restriction holds for one thread and what it starts, so the caller stays free.
pub fn spawn(
    mut sandbox: Sandbox,
    words: &[OsString],
    prepare: impl FnOnce(&mut Command),
) -> io::Result<(Child, Supervisor)> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    prepare(command.args(arguments));
    let real = |path: PathBuf| path.canonicalize().ok();
    sandbox.hidden.push("/dev".into());
    sandbox.writable.extend(DEVICES.iter().filter_map(|name| real(Path::new("/dev").join(name))));
    sandbox.sockets.extend(NAME_SERVICES.iter().filter_map(|path| real(path.into())));
    let confined = thread::spawn(move || {
        let status = rules(&sandbox).and_then(RulesetCreated::restrict_self).map_err(io::Error::other)?;
        // With its capabilities, root could read another process's memory.
        caps::clear(None, caps::CapSet::Permitted).map_err(io::Error::other)?;
        let covers_sockets = matches!(status.landlock, LandlockStatus::Available { effective_abi, .. } if effective_abi >= ABI::V9);
        let listener = match seccomp::install() {
            // A process can have one supervisor, and this one has, as in some containers.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy && covers_sockets => None,
            installed => Some(installed.map_err(|error| io::Error::other(format!("seccomp: {error}")))?),
        };
        Ok((command.spawn()?, Supervisor(listener.map(|listener| (listener, sandbox)))))
    });
    confined.join().unwrap_or_else(|_| Err(io::Error::other("the thread that sets it up failed")))
}

fn rules(sandbox: &Sandbox) -> Result<RulesetCreated, RulesetError> {
    // Before the second version, no file could be moved to another folder.
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    let root = PathBuf::from("/");
    // Names cannot be hidden: runtimes list each folder above their own, and that right reaches all the way down.
    allow(&mut rules, &root, AccessFs::ReadDir.into(), &[])?;
    let reading = AccessFs::from_read(NEWEST);
    let writing = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let readable = [&root].into_iter().chain(&sandbox.readable).map(|path| (path, reading));
    let writable = sandbox.writable.iter().map(|path| (path, writing));
    let sockets = sandbox.sockets.iter().map(|path| (path, AccessFs::ResolveUnix.into()));
    for (path, rights) in readable.chain(writable).chain(sockets) {
        allow(&mut rules, path, rights, &sandbox.hidden)?;
    }
    Ok(rules)
}

/// All that is at or under `path`, but for what is hidden inside it.
fn allow(
    rules: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
    hidden: &[PathBuf],
) -> Result<(), RulesetError> {
    if !hidden.iter().any(|inner| inner.starts_with(path) && inner != path) {
        let Ok(opened) = PathFd::new(path) else { return Ok(()) };
        return rules.add_rule(PathBeneath::new(opened, rights)).map(drop);
    }
    // A link is judged by where it leads.
    file::entries(path)
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path())
        .filter(|inner| !hidden.contains(inner))
        .try_for_each(|inner| allow(rules, &inner, rights, hidden))
}
