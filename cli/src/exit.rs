//! The statuses that `harness` exits with. Scripts depend on the numbers.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// Also for a command that looked, and found something wrong.
    Refused = 1,
    Usage = 2,
    Unreachable = 3,
    /// This and the rest are `harness run`'s.
    NeedsYou = 4,
    AtLimit = 5,
    FailedOrCancelled = 6,
    /// What a shell reports for a program that Ctrl-C ended.
    Detached = 130,
    /// The same for SIGTERM. It is the daemon's and the watcher's.
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
