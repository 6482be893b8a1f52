//! The fixture. It runs the built `harness` binary as users do, on real PostgreSQL, TLS, git and processes.
//!
//! Every process that it starts gets a HOME and a PATH made for the test, so none can find the machine's own
//! agents, settings or credentials.

mod backlog;
mod binary;
mod browser;
mod bystander;
mod cluster;
mod collector;
mod database;
pub mod github;
mod http;
mod machine;
mod mcp;
pub mod model;
mod proxy;
mod puppet;
mod replicas;
mod shell;
mod space;
mod template;
pub mod webhook;

use std::{
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

pub use crate::{
    backlog::{Backlog, SOUND},
    binary::binary,
    browser::Browser,
    bystander::Bystander,
    cluster::{Cluster, postgres_programs},
    collector::Collector,
    database::Database,
    http::Http,
    machine::{Machine, Process, free_address, is_alive, signal},
    mcp::Mcp,
    proxy::{Direction, Proxy},
    puppet::{Puppet, Turn},
    replicas::Replicas,
    shell::{Outcome, Shell, each, text},
    space::Space,
};

/// How long anything may take. Only a failing test waits this long, so it can be generous.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// A glob, in a Harness home, for where each confined member's Claude Code keeps its sessions.
pub const CLAUDE_TRANSCRIPTS: &str = "node/workspaces/*/*/state/claude_config_dir/projects";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Waits until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        // A probe that starts a process would otherwise take a core from what it is waiting for.
        sleep(
            (began.elapsed() / 10)
                .max(asked.elapsed() * 3)
                .clamp(Duration::from_millis(10), Duration::from_millis(800)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
