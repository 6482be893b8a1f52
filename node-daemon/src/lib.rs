//! The Harness Node daemon. The control plane says what should be; this runs it, and reports what is.
//!
//! This file only wires the parts together. `link` holds the one connection, `session` runs the providers in their
//! `workspace`s, `gateway` carries the agents' calls, `jobs` checks and lands what they submit, and `journal` remembers
//! across a crash.

mod admin_socket;
mod branches;
mod checking;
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
mod machine;
mod outbox;
mod pattern;
mod provider;
mod queries;
mod runner;
mod session;
mod take;
mod uplink;
mod workspace;

use std::sync::Arc;

use harness_proto::{Code, Result, file, login::Login};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    admin_socket::AdminSocket, gateway::Gateway, jobs::Jobs, journal::Journal, link::Receivers,
    session::Sessions, uplink::Uplink, workspace::Workspaces,
};
pub use crate::{
    checking::{Checking, Definition, settlement},
    config::{Grants, home::NodeHome},
    earlier_tests::{Listings, Trial},
    exec::{
        launcher::Launcher,
        offer,
        reaper::run_as_reaper,
        sandbox::{Sandbox, check as check_sandbox},
    },
    git::{Git, Landing, Source, inspect_project},
    jobs::{
        github::{
            Issue, TakePull, check as check_github, labelled as github_issues, parse_root as parse_github_api,
        },
        try_checks,
    },
    machine::{LEAST_FREE_BYTES, require_room},
    provider::version as provider_version,
    queries::readiness::survey as survey_project,
    runner::{
        CommandRunner, PORT_BASE_VARIABLE, Site, is_a_secret, matters_to_agents, run_alone,
        withheld_variables,
    },
    take::replay,
};

/// Runs the Node until `stop` completes, or until it is fenced or revoked. The caller makes sure that no other
/// daemon is using the runner's home.
pub async fn run(runner: CommandRunner, stop: impl Future<Output = ()>) -> Result<()> {
    let home = runner.home.clone();
    let login = Login::load(&home.login())?.ok_or_else(|| {
        Code::NotFound.because(
            "this machine has not joined an Execution Space",
            "Get an invitation with `harness node invite`, and run `harness node join TOKEN` here.",
        )
    })?;
    home.avoid_spaces()?;
    home.link_program(&runner.program)?;
    file::private_folder(&home.logs())?;
    let (runner, journal) = (Arc::new(runner), Arc::new(Journal::open(&home.journal())?));
    let (uplink, stopping) = (Arc::<Uplink>::default(), CancellationToken::new());
    let workspaces = Arc::new(Workspaces::new(runner.clone(), journal.clone(), uplink.clone()));
    let activity = workspaces.activity.clone();
    let jobs = Arc::new(Jobs::new(workspaces.clone(), uplink.clone(), stopping.clone())?);
    let gateway = Arc::new(Gateway { tokens: Default::default(), uplink: uplink.clone() });
    let sessions = Arc::new(Sessions {
        home: home.clone(),
        space: login.profile.space.clone(),
        journal: journal.clone(),
        gateway: gateway.clone(),
        workspaces: workspaces.clone(),
        ledgers: Default::default(),
        attachments: Arc::default(),
        stopping: stopping.clone(),
    });
    let admin = AdminSocket {
        home: home.clone(),
        uplink: uplink.clone(),
        attachments: sessions.attachments.clone(),
        activity: activity.clone(),
    };
    std::fs::remove_dir_all(home.bundles()).ok();
    tokio::join!(session::recover(&journal), runner.recover()).0?;

    let (desired, updates) = mpsc::channel(64);
    let receivers = Receivers { sessions: desired, jobs: jobs.clone(), workspaces };
    let services = async {
        let outcome = tokio::select! {
            end = link::keep_connected(login, &journal, &uplink, receivers) => end,
            end = outbox::send_all(&journal, &uplink) => end,
            end = gateway::serve(&home, gateway) => end,
            end = admin_socket::serve(admin) => end,
            never = desktop::serve(&home, &uplink) => match never {},
            never = activity.keep_awake() => match never {},
            () = stop => Ok(()),
            () = stopping.cancelled() => Ok(()),
        };
        stopping.cancel();
        jobs.wind_down().await;
        outcome
    };
    let (services, sessions) = tokio::join!(services, session::supervise(&sessions, updates));
    home.temporaries().map(std::fs::remove_dir_all).ok();
    sessions.and(services)
}
