//! The parent of a provider, and the way into its sandbox. It adopts whatever the provider's descendants orphan, so that none can slip away by
//! detaching and clearing its environment. It ends them all when the provider goes, and when the daemon does:
//! no budget or control could reach them then.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    process::Command,
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{SigSet, Signal, kill, raise},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, setsid},
};

use super::{
    process,
    sandbox::{Sandbox, Supervisor},
};

const DAEMON_WATCH: Duration = Duration::from_millis(500);

/// Runs the command, and returns its exit status. If a signal ended that, this process is killed too.
/// The process must have no other thread.
pub fn run_as_reaper(
    program: &OsString,
    arguments: &[OsString],
    sandbox: Option<&Sandbox>,
) -> io::Result<i32> {
    let daemon = Pid::parent();
    // With no terminal, a program that wants a passphrase fails, instead of being stopped for asking. An attached
    // operator keeps theirs.
    if !io::stdin().is_terminal() {
        setsid().ok();
    }
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let (child, supervisor) = match sandbox {
        Some(sandbox) => {
            let (child, supervisor) =
                sandbox.spawn(&[std::slice::from_ref(program), arguments].concat(), |_| {})?;
            (child, Some(supervisor))
        }
        None => (Command::new(program).args(arguments).spawn()?, None),
    };
    let child = Pid::from_raw(child.id() as i32);
    // Only now, because a child would inherit the block.
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP]);
    // At an attached operator's terminal, Ctrl-C is for the provider.
    (signals | Signal::SIGINT).thread_block()?;
    supervisor.into_iter().for_each(Supervisor::start);
    thread::spawn(move || {
        while Pid::parent() == daemon {
            thread::sleep(DAEMON_WATCH);
        }
        kill(Pid::this(), Signal::SIGHUP)
    });
    thread::spawn(move || signals.wait().map(|_| process::end_descendants()));

    let ended = wait_for(child)?;
    if !cfg!(target_os = "linux") || has_children() {
        process::end_descendants();
        has_children();
    }
    match ended {
        Ok(code) => Ok(code),
        Err(signal) => {
            if signal != Signal::SIGKILL {
                io::Write::write_all(&mut io::stderr(), format!("ended by {signal}\n").as_bytes()).ok();
            }
            raise(Signal::SIGKILL).map(|()| 1).map_err(Into::into)
        }
    }
}

/// Its exit status, or the signal that ended it. Orphans are collected meanwhile. This does not wait for SIGCHLD, which
/// macOS discards unless it has a handler.
fn wait_for(child: Pid) -> io::Result<Result<i32, Signal>> {
    loop {
        match waitpid(None, None) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => return Ok(Ok(code)),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => return Ok(Err(signal)),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Collects those that have ended.
fn has_children() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return false,
        }
    }
}
