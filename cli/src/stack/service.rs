//! Background processes: starting one, knowing that it runs, and stopping it.
//!
//! A process runs exactly as long as it holds the lock on its pid file, so a dead one leaves nothing to clean up,
//! and a reused process id is never signalled.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures::FutureExt;
use harness_proto::{Code, Error, Result, file};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, setsid},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

use crate::{env::variable, exit::Exit};

const POLL: Duration = Duration::from_millis(20);
/// Covers a predecessor that is still dying, and somebody's brief look at the lock.
const HOLD_PATIENCE: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// Who has started a part of the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    /// `up` or `run`, or the watcher that they leave behind.
    Command,
    /// `up --watch`.
    Service,
}

impl Starter {
    pub const VARIABLE: &str = "HARNESS_STARTED_BY";

    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "up",
            Self::Service => "service",
        }
    }
}

/// If this process was started as a part of the stack, it leaves its terminal, where it could be stopped or hung up on,
/// and takes a name that `killall harness` does not match. Returns whether it was.
pub fn detach(name: &str) -> bool {
    if variable(Starter::VARIABLE).is_none() {
        return false;
    }
    setsid().ok();
    rename(name);
    true
}

#[cfg(target_os = "linux")]
fn rename(name: &str) {
    std::ffi::CString::new(name).ok().and_then(|name| nix::sys::prctl::set_name(&name).ok());
}

#[cfg(not(target_os = "linux"))]
fn rename(_: &str) {}

/// Whether `done` came true within `patience`.
async fn eventually(patience: Duration, mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(POLL).await;
    }
    true
}

/// Marks this process as `what` for as long as the returned file is open.
pub async fn hold(path: &Path, what: &str) -> Result<File> {
    let mut held = File::options().create(true).append(true).open(path).map_err(file::at(path))?;
    if !eventually(HOLD_PATIENCE, || held.try_lock().is_ok()).await {
        let pid = fs::read_to_string(path).unwrap_or_default();
        let cause = format!("{what} is already running, as process {}", pid.trim());
        return Err(Code::AlreadyExists.because(cause, "Stop it first, with `harness down`."));
    }
    held.set_len(0).and_then(|()| writeln!(held, "{}", std::process::id())).map_err(file::at(path))?;
    Ok(held)
}

/// The running process that holds `path`.
pub fn holder(path: &Path) -> Option<Pid> {
    let Err(TryLockError::WouldBlock) = File::open(path).ok()?.try_lock_shared() else { return None };
    fs::read_to_string(path).ok()?.trim().parse().ok().filter(|pid| *pid > 0).map(Pid::from_raw)
}

pub async fn stop(path: &Path) -> Result<()> {
    let Some(pid) = holder(path) else { return Ok(()) };
    end(pid, [Signal::SIGINT, Signal::SIGKILL], || holder(path) != Some(pid)).await
}

/// Sends each signal in turn until `gone`.
pub async fn end(pid: Pid, signals: [Signal; 2], gone: impl Fn() -> bool) -> Result<()> {
    for signal in signals {
        kill(pid, signal).ok();
        if eventually(STOP_PATIENCE, &gone).await {
            return Ok(());
        }
    }
    Err(Error::internal(format!("process {pid} will not stop")))
}

/// Why a process is asked to stop.
#[derive(Clone, Copy)]
pub enum Stop {
    /// Ctrl-C, or `harness down`.
    Wanted,
    /// SIGTERM, which anybody may have sent.
    Terminated,
}

impl Stop {
    /// For what a service manager is to start again, unless it has sent the signal itself.
    pub fn exit(self) -> Exit {
        match self {
            Self::Wanted => Exit::Success,
            Self::Terminated => Exit::Terminated,
        }
    }
}

/// Completes on SIGTERM or Ctrl-C.
pub fn termination() -> Result<impl Future<Output = ()> + use<>> {
    Ok(stop_signal()?.map(drop))
}

pub fn stop_signal() -> Result<impl Future<Output = Stop> + use<>> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::internal)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => Stop::Terminated,
            _ = interrupt.recv() => Stop::Wanted,
        }
    })
}

/// A process that this one started, and that outlives it.
pub struct Started {
    child: Child,
    what: &'static str,
    log: PathBuf,
    log_start: u64,
}

impl Started {
    pub fn spawn(what: &'static str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let (output, log_start) = file::append_to(&log)?;
        let errors = output.try_clone().map_err(file::at(&log))?;
        command.stdin(Stdio::null()).stdout(output).stderr(errors).current_dir("/");
        let child =
            command.spawn().map_err(|error| Error::internal(format!("cannot start {what}: {error}")))?;
        Ok(Self { child, what, log, log_start })
    }

    /// An error, with its last words, if it has already ended.
    pub fn check(&mut self) -> Result<()> {
        if matches!(self.child.try_wait(), Ok(None)) {
            return Ok(());
        }
        Err(Code::Internal.because(
            format!("{} did not start: {}", self.what, file::tail(&self.log, self.log_start)),
            format!("Its log is {}.", self.log.display()),
        ))
    }
}
