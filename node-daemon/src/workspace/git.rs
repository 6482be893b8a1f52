//! Runs the `git` program, with arguments that never pass through a shell.

use std::{
    ffi::OsStr,
    path::Path,
    process::{Output, Stdio},
    time::Duration,
};

use harness_proto::{Code, Result};
use tokio::{process::Command, time::timeout};

/// Long enough to check out a very large repository.
const DEADLINE: Duration = Duration::from_mins(15);

/// Set by a git that started us, as from a hook. They would point every command at that repository.
pub const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// git, in one folder.
#[derive(Clone, Copy)]
pub struct Git<'a>(pub &'a Path);

impl Git<'_> {
    /// What it printed, without the last line end.
    pub async fn run<const N: usize>(self, arguments: [&(dyn AsRef<OsStr> + Sync); N]) -> Result<String> {
        let output = self.output(&arguments).await?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Code::Internal.because(
                format!("git failed in {}: {}", self.0.display(), said.trim()),
                "Put right what git complains of, on the Team's Node.",
            ));
        }
        Ok(printed(&output))
    }

    /// For a question that git answers "no" to by failing.
    pub async fn ask<const N: usize>(
        self,
        arguments: [&(dyn AsRef<OsStr> + Sync); N],
    ) -> Result<Option<String>> {
        let output = self.output(&arguments).await?;
        Ok(output.status.success().then(|| printed(&output)))
    }

    /// The commit that `revision` names, if it names one.
    pub async fn commit(self, revision: &str) -> Result<Option<String>> {
        if revision.contains('\0') {
            return Ok(None);
        }
        let commit = format!("{revision}^{{commit}}");
        let found = self.ask([&"rev-parse", &"--verify", &"--quiet", &"--end-of-options", &commit]).await?;
        // `^HEAD` verifies too, and is printed with its caret.
        Ok(found.filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    pub async fn dirty_files(self) -> Result<Vec<String>> {
        let status = self
            .run([&"status", &"--porcelain", &"-z", &"--no-renames", &"--untracked-files=normal"])
            .await?;
        Ok(status.split('\0').filter_map(|entry| entry.get("XY ".len()..)).map(str::to_owned).collect())
    }

    async fn output(self, arguments: &[&(dyn AsRef<OsStr> + Sync)]) -> Result<Output> {
        let mut command = Command::new("git");
        // The repository's hooks are for what people and agents do, not for Harness's housekeeping.
        command.arg("-C").arg(self.0).args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
            "--no-optional-locks",
        ]);
        command
            .args(arguments.iter().map(|argument| argument.as_ref()))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        let outcome =
            timeout(DEADLINE, command.output()).await.unwrap_or(Err(std::io::ErrorKind::TimedOut.into()));
        outcome.map_err(|error| {
            Code::Internal.because(format!("cannot run git: {error}"), "Install git, and put it on PATH.")
        })
    }
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
}
