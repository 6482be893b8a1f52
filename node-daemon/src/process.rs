//! Finds and ends everything that a session started, also after the daemon's own crash.
//!
//! A provider is launched with a random mark in its environment, which whatever it starts inherits, detached or not.
//! The mark is journalled before the launch, so there is no moment at which a process has no owner on record.
//! Nothing is ever found by name, and a reused process id cannot be mistaken for one of ours.

use std::{
    collections::HashSet,
    ffi::OsString,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};
use tracing::warn;
use uuid::Uuid;

pub const MARK_VARIABLE: &str = "HARNESS_PROCESS_MARK";
/// How long processes get to end by themselves after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts SIGKILL by this much is stuck in the kernel.
const GIVE_UP: Duration = Duration::from_secs(10);
/// Start times are whole seconds, worked out from a boot time that moves when the clock is set.
const CLOCK_SLACK_SECONDS: u64 = 5;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Mark {
    #[prost(string, tag = "1")]
    pub value: String,
    /// Seconds since the epoch. Older processes cannot be ours, so their environments are never read.
    #[prost(uint64, tag = "2")]
    made_at: u64,
}

impl Mark {
    pub fn generate() -> Self {
        let made_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { value: Uuid::new_v4().to_string(), made_at }
    }

    /// Returns once every marked process, and every descendant of one, is gone.
    pub async fn end_processes(self) {
        if let Err(error) = tokio::task::spawn_blocking(move || self.end_blocking()).await {
            warn!(%error, "cannot end a session's processes");
        }
    }

    fn end_blocking(&self) {
        let (mut system, began) = (System::new(), Instant::now());
        let mut ours: HashSet<Pid> = HashSet::new();
        loop {
            let warned = ours.clone();
            self.find(&mut system, &mut ours);
            if ours.is_empty() {
                return;
            }
            if began.elapsed() > GIVE_UP {
                return warn!(?ours, "these processes outlasted SIGKILL");
            }
            for process in ours.iter().filter_map(|pid| system.process(*pid)) {
                if began.elapsed() > GRACE {
                    process.kill();
                } else if !warned.contains(&process.pid()) {
                    process.kill_with(Signal::Term);
                }
            }
            sleep(Duration::from_millis(20));
        }
    }

    /// Brings `ours` up to date. It is kept between looks, because a child loses its parent as the tree dies.
    fn find(&self, system: &mut System, ours: &mut HashSet<Pid>) {
        let basics = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, basics);
        let may_be_ours = |process: &&sysinfo::Process| {
            process.start_time() + CLOCK_SLACK_SECONDS >= self.made_at
                && process.status() != ProcessStatus::Zombie
        };
        let recent: Vec<Pid> =
            system.processes().values().filter(may_be_ours).map(sysinfo::Process::pid).collect();
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&recent),
            true,
            basics.with_environ(UpdateKind::Always),
        );

        let entry = OsString::from(format!("{MARK_VARIABLE}={}", self.value));
        ours.retain(|pid| recent.contains(pid));
        loop {
            let before = ours.len();
            for process in recent.iter().filter_map(|pid| system.process(*pid)) {
                if process.environ().contains(&entry)
                    || process.parent().is_some_and(|parent| ours.contains(&parent))
                {
                    ours.insert(process.pid());
                }
            }
            if ours.len() == before {
                return;
            }
        }
    }
}
