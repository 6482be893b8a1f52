//! The Harness Node daemon. The control plane says what should be; this runs it, and reports what is.
//!
//! `link` holds the one connection, `session` runs the providers in their `workspace`s, `gateway` carries the
//! agents' calls, `repository` checks and lands what they submit, and `journal` remembers across a crash.

mod admin_socket;
pub mod config;
mod desktop;
mod earlier_tests;
mod exec;
mod gateway;
mod git;
mod jobs;
mod journal;
mod link;
mod log;
mod pattern;
mod provider;
mod queries;
mod runner;
mod session;
mod uplink;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use harness_proto::{Code, Result, login::Login};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use crate::{
    config::home::NodeHome,
    earlier_tests::{Change, Listings, Trial},
    exec::{
        launcher::Launcher,
        reaper::keep,
        sandbox::{Grants, Sandbox, check as check_sandbox},
    },
    git::{
        command::Git,
        source::{Source, inspect_project},
    },
    jobs::{
        github::{check as check_github, parse_root as parse_github_api},
        try_checks,
    },
    provider::version as provider_version,
    queries::readiness::survey as survey_project,
    runner::{Runner, Site, run_alone, withheld_variables},
};
use crate::{
    gateway::Capabilities,
    jobs::Repositories,
    journal::Journal,
    session::{Attachments, Ledgers},
    uplink::Uplink,
    workspace::Workspaces,
};

/// What the daemon's tasks share.
struct Daemon {
    home: NodeHome,
    /// The name of the Execution Space.
    space: String,
    runner: Runner,
    journal: Journal,
    uplink: Uplink,
    capabilities: Capabilities,
    workspaces: Workspaces,
    repositories: Repositories,
    ledgers: Ledgers,
    attachments: Attachments,
    stopping: CancellationToken,
}

/// Runs the Node until `stop` completes, or until it is fenced or revoked. The caller makes sure that no other
/// daemon is using the runner's home.
pub async fn run(runner: Runner, stop: impl Future<Output = ()>) -> Result<()> {
    let home = runner.home.clone();
    let login = Login::load(&home.login())?.ok_or_else(|| {
        Code::NotFound.because(
            "this machine has not joined an Execution Space",
            "Get an invitation with `harness node invite`, and run `harness node join TOKEN` here.",
        )
    })?;
    let config = config::Config::load(&home)?;
    home.link_program(&runner.program)?;
    harness_proto::file::private_folder(&home.logs())?;
    let daemon = Arc::new(Daemon {
        space: login.profile.space.clone(),
        runner,
        repositories: Repositories::new(&config),
        journal: Journal::open(&home.journal())?,
        uplink: Uplink::default(),
        capabilities: Capabilities::default(),
        workspaces: Workspaces::default(),
        ledgers: Ledgers::default(),
        attachments: Attachments::default(),
        stopping: CancellationToken::new(),
        home,
    });
    std::fs::remove_dir_all(daemon.home.bundles()).ok();
    tokio::join!(session::recover(&daemon), daemon.runner.recover()).0?;

    let (desired, updates) = mpsc::channel(64);
    let services = async {
        let outcome = tokio::select! {
            end = link::keep_connected(&daemon, login, desired) => end,
            end = link::report(&daemon) => end,
            end = gateway::serve(daemon.clone()) => end,
            end = admin_socket::serve(daemon.clone()) => end,
            never = desktop::serve(&daemon) => match never {},
            () = stop => Ok(()),
            () = daemon.stopping.cancelled() => Ok(()),
        };
        daemon.stopping.cancel();
        daemon.repositories.wind_down().await;
        outcome
    };
    let (services, sessions) = tokio::join!(services, session::supervise(&daemon, updates));
    daemon.home.temporaries().map(std::fs::remove_dir_all).ok();
    sessions.and(services)
}

/// Nothing that is locked this way can be left half-changed, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
