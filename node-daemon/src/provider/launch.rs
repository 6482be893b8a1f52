//! Starting a provider's program, and knowing how it ended.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use harness_proto::{Code, Result, limits::LAST_WORDS_BYTES, text::one_line};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
    task::JoinSet,
    time::timeout,
};

use crate::{
    config::{self, Ceiling, profile::Profile},
    exec::launcher::Launcher,
    log::Log,
};

/// Long enough for its reaper to end whatever it left behind.
const EXIT_DEADLINE: Duration = Duration::from_secs(3);
const VERSION_DEADLINE: Duration = Duration::from_secs(30);
const TAIL_BYTES: usize = 1000;
const CORRECT_IT: &str = "Correct the provider with `harness provider add`, on the Team's Node.";

/// Everything that a provider process is started with.
pub struct Launch {
    pub provider: config::Provider,
    pub profile: Profile,
    pub model: Option<String>,
    pub ceiling: Ceiling,
    pub launcher: Launcher,
    pub directory: PathBuf,
    pub log: Log,
    /// A file in which one process of the session can leave a note for the next.
    pub notes: PathBuf,
    /// The native session to carry on.
    pub resume: Option<String>,
    /// It is started only to show its history.
    pub for_history: bool,
    pub start_deadline: Duration,
}

/// A provider's process, and the last that it wrote outside its protocol.
pub(super) struct Process {
    pub child: Child,
    pub output_log: OutputLog,
    /// The start and the end of its standard output, unless that is the protocol.
    pub printed: Arc<Mutex<Vec<u8>>>,
    pumps: JoinSet<()>,
}

/// Writes to the log, and keeps the end of that.
#[derive(Clone)]
pub(super) struct OutputLog {
    pub log: Log,
    tail: Arc<Mutex<Vec<u8>>>,
    launcher: Arc<Launcher>,
}

impl Launch {
    /// The MCP server that gives an agent Harness's tools: its program, and the envelope. Not every agent passes its
    /// own environment on, and a server without one would act for the machine's owner.
    pub(super) fn tool_server(&self) -> (&Path, BTreeMap<String, String>) {
        (&self.launcher.reaper, self.variables().filter(|(name, _)| name.starts_with("HARNESS_")).collect())
    }

    /// Its environment, as text.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let text = |value: &OsString| value.to_string_lossy().into_owned();
        self.launcher.environment.iter().map(move |(name, value)| (text(name), text(value)))
    }

    /// Where the provider keeps its sessions and its settings.
    pub(super) fn state_folder(&self) -> PathBuf {
        self.profile.state(&self.launcher.environment).into_iter().next().unwrap_or_default()
    }

    /// `words`, with the program's whole path.
    pub fn located<'a>(&self, mut words: impl Iterator<Item = &'a String>) -> Result<Vec<OsString>> {
        let program = words
            .next()
            .ok_or_else(|| Code::InvalidArgument.because("the provider has no command", CORRECT_IT))?;
        let found = locate(program, self.launcher.environment.get(OsStr::new("PATH")), &self.directory)?;
        Ok([found.into()].into_iter().chain(words.map(Into::into)).collect())
    }

    /// Starts the configured command with `arguments` added. Its errors go to the log, and so does its output
    /// unless that is the protocol.
    pub(super) fn spawn(&self, arguments: &[String], speaks_on_stdout: bool) -> Result<Process> {
        let words = self.located(self.provider.command.iter().chain(arguments))?;
        let mut command = self.launcher.command(words, &self.directory)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            let cause = format!("cannot run {}: {error}", self.launcher.reaper.display());
            Code::Internal.because(cause, "Restart the Node's daemon.")
        })?;

        let output_log =
            OutputLog { log: self.log.clone(), tail: Arc::default(), launcher: self.launcher.clone().into() };
        let (mut pumps, printed) = (JoinSet::new(), Arc::<Mutex<Vec<u8>>>::default());
        child.stderr.take().map(|errors| pumps.spawn(output_log.clone().pump(errors, Arc::default())));
        child
            .stdout
            .take_if(|_| !speaks_on_stdout)
            .map(|output| pumps.spawn(output_log.clone().pump(output, printed.clone())));
        Ok(Process { child, output_log, printed, pumps })
    }
}

impl OutputLog {
    pub fn note(&self, bytes: &[u8]) {
        self.log.write(bytes);
        let mut tail = self.tail.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }

    async fn pump(self, mut output: impl AsyncRead + Unpin, kept: Arc<Mutex<Vec<u8>>>) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            self.note(&buffer[..length]);
            keep_both_ends(&mut kept.lock(), &buffer[..length]);
            if let Some(advice) = self.launcher.explain(&String::from_utf8_lossy(&buffer[..length])) {
                self.note(format!("{advice}\n").as_bytes());
            }
        }
    }
}

impl Process {
    /// Waits a moment for it to be gone, with all its output. Safe to cancel.
    pub async fn settle(&mut self) {
        let gone = async {
            self.child.wait().await.ok();
            while self.pumps.join_next().await.is_some() {}
        };
        timeout(EXIT_DEADLINE, gone).await.ok();
    }

    /// How it ended, and the last that it wrote.
    pub async fn exit_cause(&mut self) -> String {
        self.settle().await;
        let how = match self.child.try_wait() {
            Ok(Some(status)) => format!("the provider ended with {status}"),
            _ => "the provider closed its output".to_owned(),
        };
        match String::from_utf8_lossy(&self.output_log.tail.lock()).trim() {
            "" => how,
            said => format!("{how}: {said}"),
        }
    }
}

fn keep_both_ends(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend(more);
    if kept.len() > 2 * LAST_WORDS_BYTES {
        kept.drain(LAST_WORDS_BYTES..kept.len() - LAST_WORDS_BYTES);
    }
}

fn locate(program: &str, search: Option<&OsString>, folder: &Path) -> Result<PathBuf> {
    which::which_in(program, search, folder).map_err(|_| {
        Code::NotFound.because(format!("there is no program {program:?} that can be run"), CORRECT_IT)
    })
}

/// What the program says for `--version`. `None` for an `exec` provider, which may not know the flag and start work.
pub async fn version(provider: &config::Provider) -> Result<Option<String>> {
    let words: Vec<&String> = Profile::plain_command(provider).collect();
    let (program, arguments) =
        words.split_first().ok_or_else(|| Code::InvalidArgument.because("it has no command", CORRECT_IT))?;
    let search = provider.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
    let found = locate(program, search.as_ref(), Path::new("/"))?;
    if provider.kind == config::Kind::Exec {
        return Ok(None);
    }
    let mut command = Command::new(found);
    command.args(arguments).arg("--version").envs(&provider.env).stdin(Stdio::null()).kill_on_drop(true);
    let complaint = match timeout(VERSION_DEADLINE, command.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            let printed = one_line(&String::from_utf8_lossy(&output.stdout));
            let number =
                printed.split(' ').find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
            return Ok(Some(format!("{:.40}", number.unwrap_or(&printed))));
        }
        Ok(Ok(output)) => {
            format!("{}: {:.300}", output.status, one_line(&String::from_utf8_lossy(&output.stderr)))
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer".to_owned(),
    };
    Err(Code::Internal.because(
        format!("`{program} --version` fails ({complaint})"),
        "Reinstall it, or correct it with `harness provider add`.",
    ))
}
