//! The parent of a provider, and the way into its sandbox. It adopts whatever the provider's descendants orphan, so that none can slip away by
//! detaching and clearing its environment. It ends them all when the provider goes, and when the daemon does:
//! no budget or control could reach them then.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{SigSet, Signal, kill, raise},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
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
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGHUP]);
    // At an attached operator's terminal, Ctrl-C is for the provider.
    (signals | Signal::SIGINT).thread_block()?;
    supervisor.into_iter().for_each(Supervisor::start);
    thread::spawn(move || {
        while Pid::parent() == daemon {
            thread::sleep(DAEMON_WATCH);
        }
        kill(Pid::this(), Signal::SIGHUP)
    });

    let mut status: Option<ExitStatus> = None;
    while reap(child, &mut status) {
        if status.is_some() || signals.wait()? != Signal::SIGCHLD {
            process::end_descendants();
            reap(child, &mut status);
            break;
        }
    }
    let Some(code) = status.and_then(|status| status.code()) else {
        let signal =
            status.and_then(|status| Signal::try_from(status.signal()?).ok()).unwrap_or(Signal::SIGKILL);
        if signal != Signal::SIGKILL {
            io::Write::write_all(&mut io::stderr(), format!("ended by {signal}\n").as_bytes()).ok();
        }
        return raise(Signal::SIGKILL).map(|()| 1).map_err(Into::into);
    };
    Ok(code)
}

/// Collects the children that have ended, and says whether any are left.
fn reap(child: Pid, status: &mut Option<ExitStatus>) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => {
                *status = Some(ExitStatus::from_raw(code << 8))
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => {
                *status = Some(ExitStatus::from_raw(signal as i32))
            }
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return false,
        }
    }
}
