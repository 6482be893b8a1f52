//! Runs a project's set-up and checks: under a ceiling, for a bounded time, with a bounded log, and leaving nothing behind.

mod bounded;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_proto::{
    Result, file,
    identity::{envelope, sha256},
};
use prost::Message;
use tokio::process::Command;

pub use self::bounded::Ran;
use crate::{
    NodeHome,
    config::{Ceiling, Project},
    process::Mark,
    sandbox::Sandbox,
    workspace::{Git, REPOSITORY_VARIABLES, Source},
};

/// Set if the daemon was started from inside Claude Code. A member would take itself for that session's child.
const PARENT_AGENT_VARIABLES: [&str; 2] = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"];
pub const PORT_BASE_VARIABLE: &str = "HARNESS_PORT_BASE";

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Runner {
    pub home: NodeHome,
    /// The `harness` binary, which acts as the keeper.
    pub program: PathBuf,
    /// The folders that hold keys or lead to the database, which a sandbox hides.
    pub private: Vec<PathBuf>,
}

/// The daemon's environment, less Harness's secrets and whatever would mislead a child.
pub fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| {
        let withheld =
            REPOSITORY_VARIABLES.iter().chain(&PARENT_AGENT_VARIABLES).any(|withheld| name == withheld);
        // The daemon's exporter may have a key in its variables.
        let is_own = ["HARNESS_", "OTEL_", "TRACEPARENT"]
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        !withheld && !is_own
    })
}

/// The same, for a command that nobody watches.
fn unattended(folder: &Path) -> Environment {
    let added: [(&str, OsString); 3] =
        [("CI", "true".into()), ("NO_COLOR", "1".into()), ("PWD", folder.into())];
    inherited().chain(added.map(|(name, value)| (name.into(), value))).collect()
}

fn kept(keeper: &Path, words: Vec<OsString>, folder: &Path, environment: Environment) -> Command {
    let mut command = Command::new(keeper);
    command.args(["node", "keep", "--"]).args(words).current_dir(folder).env_clear().envs(environment);
    command
}

/// Runs a command as a check is run, for a caller that is no Node. Its output goes to standard error too.
pub async fn run_alone(
    keeper: &Path,
    words: Vec<OsString>,
    folder: &Path,
    variables: Vec<(&str, OsString)>,
    limit: Duration,
) -> Result<Ran> {
    let mut environment = unattended(folder);
    environment.extend(variables.into_iter().map(|(name, value)| (name.into(), value)));
    bounded::run(kept(keeper, words, folder, environment), Mark::generate(), limit, true).await
}

impl Runner {
    /// Returns how the set-up went if it failed.
    pub(crate) async fn set_up(
        &self,
        source: &Source,
        worktree: &Path,
        ceiling: Ceiling,
    ) -> Result<Option<Ran>> {
        let Some(script) = &source.settings.setup else { return Ok(None) };
        let ran = self.run(&source.project, worktree, ceiling, script, source.settings.timeout(None)).await?;
        Ok((!ran.succeeded).then_some(ran))
    }

    /// If this is dropped, what it started is ended soon after; [`Self::end_leftovers`] waits for that.
    pub(crate) async fn run(
        &self,
        project: &Project,
        worktree: &Path,
        ceiling: Ceiling,
        script: &str,
        limit: Duration,
    ) -> Result<Ran> {
        let (mark, record) = (Mark::generate(), self.record_of(worktree));
        let command = self.command(project, worktree, ceiling, script).await?;
        file::private_folder(&self.home.marks())?;
        fs::write(&record, mark.encode_to_vec()).map_err(file::at(&record))?;
        let ran = bounded::run(command, mark, limit, false).await;
        fs::remove_file(record).ok();
        ran
    }

    async fn command(
        &self,
        project: &Project,
        worktree: &Path,
        ceiling: Ceiling,
        script: &str,
    ) -> Result<Command> {
        let mut environment = unattended(worktree);
        let mut set = |name: &str, value: OsString| environment.insert(name.into(), value);
        set(envelope::PROJECT, project.path.clone().into());
        set(PORT_BASE_VARIABLE, self.home.port_base(worktree)?.to_string().into());

        let mut words: Vec<OsString> = ["/bin/sh", "-ec", script].map(Into::into).into();
        if ceiling < Ceiling::FullAccess {
            set("TMPDIR", "/tmp".into());
            let history = Git(&project.path)
                .run([&"rev-parse", &"--path-format=absolute", &"--git-common-dir"])
                .await?;
            let mut sandbox = self.sandbox(&environment)?;
            sandbox.readable.extend([project.path.clone(), history.into()]);
            sandbox.writable.clone_from(&project.writable);
            sandbox.own.push((worktree.to_owned(), true));
            sandbox.sealed.push(worktree.join(".git"));
            words = sandbox.around(words)?;
        }
        Ok(kept(&self.program, words, worktree, environment))
    }

    /// One that hides Harness's own folders, and lets a process read its HOME and PATH.
    pub(crate) fn sandbox(&self, environment: &Environment) -> Result<Sandbox> {
        let paths_in =
            |name: &str| environment.get(&OsString::from(name)).into_iter().flat_map(env::split_paths);
        let sockets = self.home.gateway_socket()?.parent().map(PathBuf::from);
        Ok(Sandbox {
            readable: paths_in("HOME").chain(paths_in("PATH")).collect(),
            hidden: self.private.iter().cloned().chain(sockets).collect(),
            ..Sandbox::default()
        })
    }

    fn record_of(&self, worktree: &Path) -> PathBuf {
        self.home.marks().join(hex::encode(&sha256(worktree.as_os_str().as_encoded_bytes())[..12]))
    }

    /// Returns once nothing that was run in `worktree` is still running.
    pub(crate) async fn end_leftovers(&self, worktree: &Path) {
        end_recorded(self.record_of(worktree)).await;
    }

    /// Ends what the last daemon left running.
    pub(crate) async fn recover(&self) {
        let records = fs::read_dir(self.home.marks()).into_iter().flatten().flatten();
        futures::future::join_all(records.map(|record| end_recorded(record.path()))).await;
    }
}

async fn end_recorded(record: PathBuf) {
    if let Some(mark) = fs::read(&record)
        .ok()
        .and_then(|bytes| Mark::decode(&*bytes).ok())
        .filter(|mark| !mark.value.is_empty())
    {
        mark.end_processes().await;
    }
    fs::remove_file(record).ok();
}
