//! Runs a project's set-up and checks: under a ceiling, for a bounded time, with a bounded log, and leaving nothing behind.

use std::{
    collections::{BTreeMap, VecDeque},
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use harness_proto::{
    Error, Result, file,
    identity::{envelope, sha256},
    limits::LOG_END_BYTES,
    text::span,
};
use prost::Message;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::Receiver,
    process::{Child, Command},
    time::{Instant, timeout},
};

use crate::{
    NodeHome,
    config::{Ceiling, Project},
    process::{MARK_VARIABLE, Mark},
    sandbox::Sandbox,
    workspace::{Git, REPOSITORY_VARIABLES, Source},
};

/// Set if the daemon was started from inside Claude Code. A member would take itself for that session's child.
const PARENT_AGENT_VARIABLES: [&str; 2] = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"];
pub const PORT_BASE_VARIABLE: &str = "HARNESS_PORT_BASE";
/// For the last of the output, once every process that could write any is gone.
const DRAIN: Duration = Duration::from_secs(1);

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Runner {
    pub home: NodeHome,
    /// The `harness` binary, which acts as the keeper.
    pub program: PathBuf,
    /// The folders that hold keys or lead to the database, which a sandbox hides.
    pub private: Vec<PathBuf>,
}

pub struct Ran {
    pub succeeded: bool,
    /// Such as "exited with status 1 after 3 s".
    pub how: String,
    pub log: String,
}

/// The daemon's environment, less Harness's secrets and whatever would mislead a child.
pub fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| {
        let withheld =
            REPOSITORY_VARIABLES.iter().chain(&PARENT_AGENT_VARIABLES).any(|withheld| name == withheld);
        !withheld && !name.as_encoded_bytes().starts_with(b"HARNESS_")
    })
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
        let mut abandoned = Abandoned(Some(mark.clone()));

        // One pipe for both outputs keeps their order.
        let start = |mut command: Command| -> io::Result<(Child, Receiver)> {
            let (reader, writer) = io::pipe()?;
            command
                .env(MARK_VARIABLE, &mark.value)
                .stdin(Stdio::null())
                .stdout(writer.try_clone()?)
                .stderr(writer);
            Ok((command.process_group(0).spawn()?, Receiver::from_owned_fd(reader.into())?))
        };
        let (mut child, mut output) = start(command).map_err(file::at(&self.program))?;
        let (began, mut log) = (Instant::now(), Ends::default());
        let status = timeout(limit, async {
            tokio::select! {
                status = child.wait() => status,
                () = log.read(&mut output) => child.wait().await,
            }
        });
        let status = status.await.ok().transpose().map_err(Error::internal)?;
        let took = span(began.elapsed());
        self.end_leftovers(worktree).await;
        abandoned.0 = None;
        timeout(DRAIN, log.read(&mut output)).await.ok();

        let how = match status.map(|status| status.code()) {
            Some(Some(code)) => format!("exited with status {code} after {took}"),
            Some(None) => format!("was killed after {took}"),
            None => format!("was stopped at its timeout of {}", span(limit)),
        };
        Ok(Ran { succeeded: status.is_some_and(|status| status.success()), how, log: log.text() })
    }

    async fn command(
        &self,
        project: &Project,
        worktree: &Path,
        ceiling: Ceiling,
        script: &str,
    ) -> Result<Command> {
        let mut environment: Environment = inherited().collect();
        let mut set = |name: &str, value: OsString| environment.insert(name.into(), value);
        set("CI", "true".into());
        set("NO_COLOR", "1".into());
        set("PWD", worktree.into());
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
        let mut command = Command::new(&self.program);
        command.args(["node", "keep", "--"]).args(words).current_dir(worktree).env_clear().envs(environment);
        Ok(command)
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

struct Abandoned(Option<Mark>);

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let (Some(mark), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(mark.end_processes());
        }
    }
}

/// The start and the end of an output.
#[derive(Default)]
struct Ends {
    first: Vec<u8>,
    last: VecDeque<u8>,
    dropped: usize,
}

impl Ends {
    /// Until the output is closed. Safe to cancel.
    async fn read(&mut self, output: &mut Receiver) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            let (first, rest) = buffer[..length].split_at(length.min(LOG_END_BYTES - self.first.len()));
            self.first.extend(first);
            self.last.extend(rest);
            let excess = self.last.len().saturating_sub(LOG_END_BYTES);
            self.last.drain(..excess);
            self.dropped += excess;
        }
    }

    fn text(mut self) -> String {
        if self.dropped > 0 {
            self.first.extend(format!("\n[{} bytes are left out here]\n", self.dropped).bytes());
        }
        self.first.extend(self.last);
        String::from_utf8_lossy(&self.first).into_owned()
    }
}
