//! Runs the `git` program, with arguments that never pass through a shell.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use backon::BackoffBuilder;
use harness_proto::{Code, Error, Result, backoff};
use tokio::{
    io::{self, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::Command,
    time::{sleep, timeout},
};

use crate::exec::launcher::Launcher;

/// Long enough to check out a very large repository.
const DEADLINE: Duration = Duration::from_mins(15);
const RETRIES: usize = 4;
/// The repository's hooks and habits are for what people and agents do. A replacement object could make one commit
/// pass for another.
const HOUSEKEEPING: &str = "-c core.hooksPath=/dev/null -c core.fsmonitor=false -c submodule.recurse=false \
                            --no-optional-locks --no-replace-objects";
/// The board must never know of a commit that a power cut can take.
const DURABLY: &str = "-c core.fsync=objects,reference";
/// Whatever has been done to a worktree, git looks nowhere else.
const IN_PLACE: &str = "--git-dir=.git --work-tree=.";

/// Set by a git that started us, as from a hook. They would point every command at that repository.
pub const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// git, in one folder.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub folder: &'a Path,
    /// Of whoever works in a worktree, and so decides what git does there.
    pub(crate) launcher: Option<&'a Launcher>,
    /// Instead of the folder's own.
    pub(crate) index: Option<&'a Path>,
}

type Arguments<'a, const N: usize> = [&'a dyn Argument; N];

/// Several fixed arguments, with spaces between them. Anything else is one argument, whatever is in it.
pub struct Words(pub &'static str);

pub trait Argument: Sync {
    fn add_to(&self, command: &mut Command);
}

impl Argument for Words {
    fn add_to(&self, command: &mut Command) {
        command.args(self.0.split(' '));
    }
}

impl<T: AsRef<OsStr> + Sync> Argument for T {
    fn add_to(&self, command: &mut Command) {
        command.arg(self);
    }
}

impl<'a> Git<'a> {
    pub fn at(folder: &'a Path) -> Self {
        Self { folder, launcher: None, index: None }
    }

    /// What it printed, without the last line end.
    pub async fn run<const N: usize>(self, arguments: Arguments<'_, N>) -> Result<String> {
        self.run_with(arguments, &[]).await
    }

    pub async fn run_with<const N: usize>(
        self,
        arguments: Arguments<'_, N>,
        more: &[String],
    ) -> Result<String> {
        self.succeeded(self.output(arguments, more).await?).map(|output| printed(&output))
    }

    /// For a command that is given `-z`.
    pub async fn list<const N: usize>(
        self,
        arguments: Arguments<'_, N>,
        more: &[String],
    ) -> Result<Vec<String>> {
        Ok(self.run_with(arguments, more).await?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// For a command that reads `input`.
    pub async fn feed<const N: usize>(self, arguments: Arguments<'_, N>, input: &[u8]) -> Result<Vec<u8>> {
        self.feed_with(arguments, &[], input).await
    }

    pub async fn feed_with<const N: usize>(
        self,
        arguments: Arguments<'_, N>,
        more: &[String],
        input: &[u8],
    ) -> Result<Vec<u8>> {
        let mut command = self.command(arguments, more)?;
        let output = within_deadline(async {
            let mut child =
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
            // If it stops reading, its complaint says why.
            tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output()).1
        });
        Ok(self.succeeded(output.await?)?.stdout)
    }

    /// For a question that git answers "no" to by failing.
    pub async fn ask<const N: usize>(self, arguments: Arguments<'_, N>) -> Result<Option<String>> {
        let output = self.output(arguments, &[]).await?;
        Ok(output.status.success().then(|| printed(&output)))
    }

    /// For a command that may fail for a moment: it talks to a remote, or another git may hold its lock.
    pub async fn run_retrying<const N: usize>(self, arguments: Arguments<'_, N>) -> Result<String> {
        for delay in backoff(Duration::from_secs(5)).with_max_times(RETRIES).build() {
            match self.ask(arguments).await? {
                Some(printed) => return Ok(printed),
                None => sleep(delay).await,
            }
        }
        self.run(arguments).await
    }

    /// Copies what it prints to `sink`. If that passes `most_bytes` it is stopped, and this returns false.
    pub async fn stream<const N: usize>(
        self,
        arguments: Arguments<'_, N>,
        more: &[String],
        sink: &mut (impl AsyncWrite + Unpin),
        most_bytes: u64,
    ) -> Result<bool> {
        let mut command = self.command(arguments, more)?;
        let whole = within_deadline(async {
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            let printed = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
            match io::copy(&mut printed.take(most_bytes + 1), sink).await? <= most_bytes {
                true => child.wait_with_output().await.map(Some),
                false => Ok(None),
            }
        });
        Ok(whole.await?.map(|output| self.succeeded(output)).transpose()?.is_some())
    }

    /// The commit that `revision` names, if it names one.
    pub async fn commit(self, revision: &str) -> Result<Option<String>> {
        if revision.contains('\0') {
            return Ok(None);
        }
        let commit = format!("{revision}^{{commit}}");
        let found = self.ask([&Words("rev-parse --verify --quiet --end-of-options"), &commit]).await?;
        // `^HEAD` verifies too, and is printed with its caret.
        Ok(found.filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    /// Where its objects and refs are.
    pub async fn common_folder(self) -> Result<PathBuf> {
        self.run([&Words("rev-parse --path-format=absolute --git-common-dir")]).await.map(PathBuf::from)
    }

    /// The checkout that is on the branch with this full name.
    pub async fn checked_out_in(self, name: &str) -> Result<Option<String>> {
        Ok(Some(self.run([&"for-each-ref", &"--format=%(worktreepath)", &name]).await?)
            .filter(|path| !path.is_empty()))
    }

    /// Copies a commit from a worktree, and gives it no ref. What serves it is confined as that worktree is.
    pub(crate) async fn fetch_from(self, worktree: Git<'_>, commit: &str) -> Result<()> {
        let server = worktree.command([&"upload-pack"], &[])?;
        let words = [server.as_std().get_program()].into_iter().chain(server.as_std().get_args());
        let words = Vec::from_iter(words.map(OsStr::to_string_lossy));
        let server_line = shlex::try_join(words.iter().map(|word| &**word)).map_err(Error::internal)?;
        let flags = "-c protocol.version=2 -c protocol.file.allow=always fetch --quiet --no-tags --no-write-fetch-head \
                     --no-recurse-submodules --no-auto-gc --no-write-commit-graph --upload-pack";
        let mut command =
            self.command([&Words(flags), &server_line, &worktree.folder.join(".git"), &commit], &[])?;
        if let Some(launcher) = worktree.launcher.filter(|launcher| launcher.sandbox.is_some()) {
            command.env_clear().envs(&launcher.environment);
        }
        self.succeeded(within_deadline(command.output()).await?).map(drop)
    }

    /// Whether `commit` is `ancestor`, or descends from it.
    pub async fn contains(self, commit: &str, ancestor: &str) -> Result<bool> {
        let flags = Words("merge-base --is-ancestor --end-of-options");
        Ok(self.ask([&flags, &ancestor, &commit]).await?.is_some())
    }

    /// How many of the commits of `other` are not in `commit`.
    pub async fn lacks(self, commit: &str, other: &str) -> Result<i64> {
        let count = self.run([&"rev-list", &"--count", &other, &"--not", &commit, &"--"]).await?;
        count.parse().map_err(Error::internal)
    }

    /// The files that differ and match `pathspecs`. A rename is its two names.
    pub async fn changes(self, from: &str, to: &str, pathspecs: &[String]) -> Result<Vec<String>> {
        let flags = Words("diff-tree -r -z --name-only --no-renames --ignore-submodules=none");
        self.list([&flags, &from, &to, &"--"], pathspecs).await
    }

    /// What is not committed. Untracked files that match `expected`, patterns as in `.gitignore`, do not count.
    pub async fn dirty_files(self, expected: &[String]) -> Result<Vec<String>> {
        let flags =
            Words("status --porcelain -z --no-renames --untracked-files=no --ignore-submodules=dirty");
        let entries = self.list([&flags], &[]).await?;
        let untracked = self.untracked(expected).await?;
        let tracked = entries.iter().filter_map(|entry| entry.get("XY ".len()..)).map(str::to_owned);
        Ok(tracked.chain(untracked).collect())
    }

    /// Those that are not ignored, and do not match `expected`. A folder that has only such files is one entry.
    pub async fn untracked(self, expected: &[String]) -> Result<Vec<String>> {
        let excluded: Vec<String> = expected.iter().map(|pattern| format!("--exclude={pattern}")).collect();
        let flags = Words("ls-files -z --others --exclude-standard --directory --no-empty-directory");
        self.list([&flags], &excluded).await
    }

    pub(super) async fn output<const N: usize>(
        self,
        arguments: Arguments<'_, N>,
        more: &[String],
    ) -> Result<Output> {
        within_deadline(self.command(arguments, more)?.output()).await
    }

    fn command<const N: usize>(self, arguments: Arguments<'_, N>, more: &[String]) -> Result<Command> {
        let mut command = match self.launcher.filter(|launcher| launcher.sandbox.is_some()) {
            Some(launcher) => launcher.command(["git".into()], Path::new("/"))?,
            None => Command::new("git"),
        };
        command.arg("-C").arg(self.folder).args(HOUSEKEEPING.split(' '));
        command.args(if self.launcher.is_some() { IN_PLACE } else { DURABLY }.split(' '));
        arguments.iter().for_each(|argument| argument.add_to(&mut command));
        command.args(more).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).kill_on_drop(true);
        // Nobody is at the terminal, if there is one, to give ssh a passphrase.
        command.env("SSH_ASKPASS_REQUIRE", "force");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(self.index.map(|index| ("GIT_INDEX_FILE", index)));
        Ok(command)
    }

    fn succeeded(self, output: Output) -> Result<Output> {
        if output.status.success() { Ok(output) } else { Err(self.complaint(&output)) }
    }

    pub(super) fn complaint(self, output: &Output) -> Error {
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = format!("git failed in {}: {}", self.folder.display(), said.trim());
        Code::Internal.because(cause, "Put right what git complains of.")
    }
}

/// Pathspecs with this `magic`, such as `glob`.
pub fn pathspecs(magic: &str, patterns: &[String]) -> Vec<String> {
    patterns.iter().map(|pattern| format!(":({magic}){pattern}")).collect()
}

async fn within_deadline<T>(running: impl Future<Output = io::Result<T>>) -> Result<T> {
    let outcome = timeout(DEADLINE, running).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
    outcome.map_err(|error| {
        Code::Internal.because(format!("cannot run git: {error}"), "Install git, and put it on PATH.")
    })
}

pub(super) fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
}
