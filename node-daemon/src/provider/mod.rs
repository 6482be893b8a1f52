//! Providers: the programs that run agents, behind one interface.

mod claude;
mod exec;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use harness_proto::{
    Code, Result, file,
    ids::TurnId,
    v1::{Spend, TurnOutcome},
};
use tokio::process::{Child, Command};

use crate::config::{self, Kind};

/// One process of one session.
#[tonic::async_trait]
pub trait Provider: Send {
    /// Hands over a prompt. What comes of it arrives as events.
    fn start_turn(&mut self, id: TurnId, prompt: String);

    /// Asks it to end the turn. False if it has no way of being asked, and has to be stopped instead.
    fn interrupt(&mut self) -> bool;

    /// Safe to cancel. It must be polled while the provider is idle too, so that the provider is never left waiting.
    async fn next_event(&mut self) -> Event;

    /// Whether this process can take another turn.
    fn outlives_turns(&self) -> bool;

    /// Gives it a moment to exit by itself. The session ends whatever is left.
    async fn close(&mut self);
}

#[derive(Debug)]
pub enum Event {
    /// The receipt: the provider has the prompt.
    Accepted {
        native_session_id: Option<String>,
    },
    /// All that the turn has spent so far, and what it is doing.
    Progress {
        spent: Spend,
        action: String,
    },
    Ended(Ending),
    /// The process is gone, without having ended a turn.
    Died(String),
}

#[derive(Debug)]
pub struct Ending {
    pub outcome: TurnOutcome,
    pub detail: String,
    /// All that the turn spent, if the provider says so at its end.
    pub spent: Spend,
}

impl Ending {
    pub fn new(outcome: TurnOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into(), spent: Spend::default() }
    }
}

/// Everything that a provider process is started with.
pub struct Launch {
    pub provider: config::Provider,
    pub model: Option<String>,
    pub directory: PathBuf,
    /// The whole environment: nothing else is inherited.
    pub environment: BTreeMap<OsString, OsString>,
    pub log: PathBuf,
    /// The native session to carry on, and whether the provider is known to have stored it.
    pub resume: Option<(String, bool)>,
}

pub async fn open(launch: Launch) -> Result<Box<dyn Provider>> {
    Ok(match launch.provider.kind {
        Kind::Claude => Box::new(claude::Claude::open(&launch).await?),
        Kind::Exec => Box::new(exec::Exec::open(&launch)?),
    })
}

/// A provider's process, and the part of the session's log that it wrote.
struct Process {
    child: Child,
    log: PathBuf,
    log_start: u64,
}

impl Launch {
    /// Starts the configured command with `arguments` added. Its errors go to the log, and so does its output
    /// unless that is the protocol.
    fn spawn(&self, arguments: &[String], speaks_on_stdout: bool) -> Result<Process> {
        let next_step = "Correct the provider with `harness provider add`, on the Team's Node.";
        let (program, configured) = self
            .provider
            .command
            .split_first()
            .ok_or_else(|| Code::InvalidArgument.because("the provider has no command", next_step))?;
        let (log, log_start) = file::append_to(&self.log)?;
        let stdout = if speaks_on_stdout {
            Stdio::piped()
        } else {
            log.try_clone().map_err(file::at(&self.log))?.into()
        };
        let mut command = Command::new(program);
        command
            .args(configured)
            .args(arguments)
            .current_dir(&self.directory)
            .env_clear()
            .envs(&self.environment);
        // In a group of its own, Ctrl-C on the daemon's terminal reaches it only through the daemon.
        command.stdin(Stdio::piped()).stdout(stdout).stderr(log).process_group(0);
        let child = command
            .spawn()
            .map_err(|error| Code::NotFound.because(format!("cannot run {program}: {error}"), next_step))?;
        Ok(Process { child, log: self.log.clone(), log_start })
    }
}

impl Process {
    /// How it ended, and the last that it wrote.
    fn last_words(&self, status: std::io::Result<ExitStatus>) -> String {
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        match file::tail(&self.log, self.log_start) {
            said if said.is_empty() => format!("the provider ended with {status}"),
            said => format!("the provider ended with {status}: {said}"),
        }
    }
}
