//! The Harness Node daemon. The control plane says what should be; this runs it, and reports what is.
//!
//! `link` holds the one connection, `session` runs the providers in their `workspace`s, `gateway` carries the
//! agents' calls, and `journal` remembers across a crash.

pub mod config;
mod control;
mod errand;
mod gateway;
mod home;
mod journal;
mod keeper;
mod link;
mod log;
mod process;
mod provider;
mod sandbox;
mod session;
mod workspace;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use harness_proto::{Code, Result, login::Login};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    gateway::Capabilities,
    journal::Journal,
    link::Uplink,
    session::{Attachments, Ledgers},
    workspace::Workspaces,
};
pub use crate::{
    home::NodeHome, keeper::keep, provider::version as provider_version, sandbox::check as check_sandbox,
    workspace::inspect_project,
};

/// What the daemon's tasks share.
struct Daemon {
    home: NodeHome,
    /// The name of the Execution Space.
    space: String,
    /// This program, for agents to call.
    program: PathBuf,
    /// The folders that hold keys or lead to the database, which a sandbox hides.
    private: Vec<PathBuf>,
    journal: Journal,
    uplink: Uplink,
    capabilities: Capabilities,
    workspaces: Workspaces,
    ledgers: Ledgers,
    attachments: Attachments,
    stopping: CancellationToken,
}

/// Runs the Node until `stop` completes, or until it is fenced or revoked. The caller makes sure that no other
/// daemon is using `home`. `program` is the `harness` binary, and `private` what no sandbox may show.
pub async fn run(
    home: NodeHome,
    program: PathBuf,
    private: Vec<PathBuf>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let login = Login::load(&home.login())?.ok_or_else(|| {
        Code::NotFound.because(
            "this machine has not joined an Execution Space",
            "Get an invitation with `harness node invite`, and run `harness node join TOKEN` here.",
        )
    })?;
    config::Config::load(&home)?;
    home.link_program(&program)?;
    harness_proto::file::private_folder(&home.logs())?;
    let daemon = Arc::new(Daemon {
        space: login.profile.space.clone(),
        program,
        private,
        journal: Journal::open(&home.journal())?,
        uplink: Uplink::default(),
        capabilities: Capabilities::default(),
        workspaces: Workspaces::default(),
        ledgers: Ledgers::default(),
        attachments: Attachments::default(),
        stopping: CancellationToken::new(),
        home,
    });
    session::recover(&daemon).await?;

    let (desired, updates) = mpsc::channel(64);
    let services = async {
        let outcome = tokio::select! {
            end = link::keep_connected(&daemon, login, desired) => end,
            end = link::report(&daemon) => end,
            end = gateway::serve(daemon.clone()) => end,
            end = control::serve(daemon.clone()) => end,
            () = stop => Ok(()),
            () = daemon.stopping.cancelled() => Ok(()),
        };
        daemon.stopping.cancel();
        outcome
    };
    let (services, sessions) = tokio::join!(services, session::supervise(&daemon, updates));
    sessions.and(services)
}

/// Nothing that is locked this way can be left half-changed, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
