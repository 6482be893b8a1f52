//! Background processes: starting one, knowing that it runs, and stopping it.
//!
//! A process runs exactly as long as it holds the lock on its pid file, so a dead one leaves nothing to clean up,
//! and a reused process id is never signalled.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use harness_proto::{Code, Error, Result, file};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

const POLL: Duration = Duration::from_millis(20);
/// Covers a predecessor that is still dying, and somebody's brief look at the lock.
const HOLD_PATIENCE: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(30);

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

/// False if it was not running.
pub async fn stop(path: &Path) -> Result<bool> {
    let Some(pid) = holder(path) else { return Ok(false) };
    end(pid, [Signal::SIGTERM, Signal::SIGKILL], || holder(path) != Some(pid)).await.map(|()| true)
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

/// Completes on SIGTERM or Ctrl-C.
pub fn termination() -> Result<impl Future<Output = ()> + use<>> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::internal)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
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
        command.stdin(Stdio::null()).stdout(output).stderr(errors).current_dir("/").process_group(0);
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
