//! The machine under the daemon: whether its disk has room, and keeping it awake while there is something to do.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use harness_proto::{Code, Error, Result, file, text::megabytes};
use nix::sys::statvfs::statvfs;
use tokio::{
    process::Command,
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout_at},
};
use tracing::debug;

/// With less than this free, a failure is put down to the disk.
pub const LEAST_FREE_BYTES: u64 = 16 << 20;
const DISK_POLL: Duration = Duration::from_secs(1);
const IDLE_DISK_POLL: Duration = Duration::from_secs(5);
const DISK_PATIENCE: Duration = Duration::from_mins(20);
/// Covers the gaps between turns and checks.
const LINGER: Duration = Duration::from_mins(2);
/// A limit may reset in a week, or whenever else its provider says.
const LONGEST_WAIT_AWAKE: Duration = Duration::from_hours(12);

/// Refuses if the disk of any of these has less than `least` bytes free.
#[allow(clippy::useless_conversion, reason = "the types differ between systems")]
pub fn require_room<'a>(places: impl IntoIterator<Item = &'a Path>, least: u64) -> Result<()> {
    for place in places {
        let Some(disk) = place.ancestors().find_map(|folder| statvfs(folder).ok()) else { continue };
        let free = u64::from(disk.blocks_available()) * u64::from(disk.fragment_size());
        if free < least && disk.blocks() > 0 {
            let cause = format!("the disk of {} has {} free", place.display(), megabytes(free));
            return Err(Code::LimitExceeded.because(cause, "Free some space."));
        }
    }
    Ok(())
}

/// Waits out a full disk, for a while.
pub async fn wait_for_room(places: &[&Path]) -> Result<()> {
    let began = Instant::now();
    loop {
        match require_room(places.iter().copied(), LEAST_FREE_BYTES) {
            Err(_) if began.elapsed() < DISK_PATIENCE => sleep(DISK_POLL).await,
            outcome => return outcome,
        }
    }
}

/// Returns once a disk is full. A confined process should then end, because its sandbox keeps the files that its rules name
/// from being freed, even when they are deleted.
pub async fn until_full(place: &Path) {
    loop {
        sleep(IDLE_DISK_POLL).await;
        if require_room([place], LEAST_FREE_BYTES).is_err() {
            return;
        }
    }
}

/// What a folder takes up.
pub async fn size(folder: PathBuf) -> Result<i64> {
    spawn_blocking(move || file::size(&folder).try_into().unwrap_or(i64::MAX)).await.map_err(Error::internal)
}

pub fn tells_of_full_disk(printed: &str) -> bool {
    ["No space left on device", "ENOSPC", "Disk quota exceeded"].iter().any(|words| printed.contains(words))
}

/// Whether the same may well succeed in a moment, as when the user's `git gc` has got in the way.
pub fn may_pass(error: &Error) -> bool {
    matches!(error.code, Code::Internal | Code::LimitExceeded) || tells_of_full_disk(&error.message)
}

#[derive(Clone, Copy)]
struct Load {
    tasks: usize,
    /// There is more to do by then.
    until: Instant,
}

/// What the daemon has in hand.
#[derive(Clone)]
pub struct Activity(watch::Sender<Load>);

/// One turn or job, for as long as this lasts.
pub struct Busy(Activity);

impl Default for Activity {
    fn default() -> Self {
        Self(watch::Sender::new(Load { tasks: 0, until: Instant::now() }))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.expect_more_in(Duration::ZERO);
        self.0.0.send_modify(|load| load.tasks -= 1);
    }
}

impl Activity {
    pub fn begin(&self) -> Busy {
        self.0.send_modify(|load| load.tasks += 1);
        Busy(self.clone())
    }

    pub fn expect_more_in(&self, delay: Duration) {
        let until = Instant::now() + delay.min(LONGEST_WAIT_AWAKE) + LINGER;
        self.0.send_modify(|load| load.until = load.until.max(until));
    }

    pub fn is_busy(&self) -> bool {
        self.0.borrow().tasks > 0
    }

    pub async fn keep_awake(&self) -> Infallible {
        let mut loads = self.0.subscribe();
        loop {
            loads.wait_for(|load| load.tasks > 0).await.ok();
            // It ends with its input, and so also if the daemon is killed.
            let [program, arguments @ ..] = inhibitor(std::env::consts::OS) else { continue };
            let mut command = Command::new(program);
            command
                .args(arguments)
                .arg("cat")
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let _held = command.spawn().inspect_err(|error| debug!(%error, "cannot keep the machine awake"));
            loop {
                let idle = loads.wait_for(|load| load.tasks == 0).await.map(|load| load.until);
                if timeout_at(idle.unwrap_or_else(|_| Instant::now()), loads.changed()).await.is_err() {
                    break;
                }
            }
        }
    }
}

/// What keeps the machine from sleeping for as long as the command after it runs.
fn inhibitor(system: &str) -> &'static [&'static str] {
    match system {
        "macos" => &["caffeinate", "-is"],
        _ => &["systemd-inhibit", "--what=idle:sleep", "--who=Harness", "--why=Agents are at work"],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_is_kept_awake_by_its_own_program() {
        assert_eq!([inhibitor("macos")[0], inhibitor("linux")[0]], ["caffeinate", "systemd-inhibit"]);
    }
}
