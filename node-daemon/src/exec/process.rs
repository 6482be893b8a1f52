//! Finds and ends everything that a session started, also after the daemon's own crash.
//!
//! A provider's reaper is launched with a random mark in its environment, and everything else descends from it.
//! The mark is journalled before the launch, so there is no moment at which a process has no owner on record. It is
//! inherited too, which covers a reaper that was killed. Nothing is ever found by name, and a reused process id cannot
//! be mistaken for one of ours.

use std::{
    collections::HashSet,
    ffi::OsString,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};
use tracing::warn;
use uuid::Uuid;

pub const MARK_VARIABLE: &str = "HARNESS_PROCESS_MARK";

/// How long processes get to end by themselves after SIGTERM. A reaper gets longer, so that it is the last to go.
const GRACE: Duration = Duration::from_secs(2);
const REAPERS_GRACE: Duration = Duration::from_secs(4);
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
        let entry = OsString::from(format!("{MARK_VARIABLE}={}", self.value));
        let ending =
            move || end(REAPERS_GRACE, Some(self.made_at), |process| process.environ().contains(&entry));
        if let Err(error) = tokio::task::spawn_blocking(ending).await {
            warn!(%error, "cannot end a session's processes");
        }
    }
}

/// Returns once this process has no living descendant, and nobody else is in a session that it leads.
pub fn end_descendants() {
    let own = HashSet::from([Pid::from_u32(std::process::id())]);
    end(GRACE, None, |process| !own.contains(&process.pid()) && comes_from(process, &own));
}

/// Ends the processes that `is_root` picks, and their descendants. It sees the environments of those that were
/// started after `since`, and considers no others.
fn end(grace: Duration, since: Option<u64>, is_root: impl Fn(&Process) -> bool) {
    let (mut system, began) = (System::new(), Instant::now());
    // It is kept between looks, because a child may lose its parent as the tree dies.
    let mut ours: HashSet<Pid> = HashSet::new();
    loop {
        let (warned, living) = (ours.clone(), look(&mut system, since));
        ours.retain(|pid| living.contains(pid));
        let belongs = |process: &Process, ours: &HashSet<Pid>| is_root(process) || comes_from(process, ours);
        let mut found = usize::MAX;
        while std::mem::replace(&mut found, ours.len()) != ours.len() {
            for process in living.iter().filter_map(|pid| system.process(*pid)) {
                if belongs(process, &ours) {
                    ours.insert(process.pid());
                }
            }
        }
        if ours.is_empty() {
            return;
        }
        if began.elapsed() > GIVE_UP {
            return warn!(?ours, "these processes outlasted SIGKILL");
        }
        for process in ours.iter().filter_map(|pid| system.process(*pid)) {
            if began.elapsed() > grace {
                process.kill();
            } else if !warned.contains(&process.pid()) {
                process.kill_with(Signal::Term);
            }
        }
        sleep(Duration::from_millis(20));
    }
}

/// Where nobody adopts orphans and their environments are hidden, as on macOS, only its session gives one away.
fn comes_from(process: &Process, others: &HashSet<Pid>) -> bool {
    [process.parent(), process.session_id()].into_iter().flatten().any(|pid| others.contains(&pid))
}

fn look(system: &mut System, since: Option<u64>) -> Vec<Pid> {
    let basics = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, basics);
    let may_be_ours = |process: &&Process| {
        process.start_time() + CLOCK_SLACK_SECONDS >= since.unwrap_or(0)
            && process.status() != ProcessStatus::Zombie
    };
    let living: Vec<Pid> = system.processes().values().filter(may_be_ours).map(Process::pid).collect();
    if since.is_some() {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&living),
            true,
            basics.with_environ(UpdateKind::Always),
        );
    }
    living
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    #[tokio::test]
    async fn an_orphan_with_no_mark_and_no_reaper_is_found_by_its_session() {
        let (mark, script) = (Mark::generate(), "(env -i /bin/sleep 600 & echo $!); exec sleep 600");
        let mut leader = Command::new("setsid");
        leader.args(["sh", "-c", script]).env(MARK_VARIABLE, &mark.value).stdout(Stdio::piped());
        let mut leader = leader.spawn().unwrap();
        let orphan: Pid =
            BufReader::new(leader.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        let mut system = System::new();
        let mut parent =
            || look(&mut system, None).contains(&orphan).then(|| system.process(orphan)?.parent()).flatten();
        let first = parent();
        mark.end_processes().await;
        assert!(first.is_some() && parent().is_none() && leader.wait().is_ok());
    }
}
