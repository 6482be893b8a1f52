//! Runs a check on a commit, in a worktree that holds only that commit, the copied files and the caches.

use std::{fs, path::PathBuf};

use harness_proto::{
    Error, Gate, Name, Result,
    text::clip,
    v1::{self, GateStatus},
};
use tokio::sync::SemaphorePermit;

use super::{Job, Repositories, Repository, job::vacuous, verdict};
use crate::{
    config::{Ceiling, Config},
    lock,
    runner::Runner,
    settings::Check,
    workspace::{Git, Source, Worktree, pathspecs},
};

/// How the folders of check worktrees begin. No member's does, because a name cannot start with a dot.
const PREFIX: &str = ".checks-";

/// What came of a check.
pub struct Trial {
    pub status: GateStatus,
    pub detail: String,
    pub log: String,
}

/// One of the Node's places to run a check, and a worktree that nobody else is using.
struct Slot<'a> {
    repositories: &'a Repositories,
    worktree: Worktree,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.repositories.in_use).remove(&self.worktree.0);
    }
}

impl Job {
    /// `from` is what `commit` is compared with, to see whether the check applies.
    pub(super) async fn check(
        &self,
        source: &Source,
        gate: &Gate,
        from: &str,
        commit: &str,
    ) -> Result<v1::Verdict> {
        let (daemon, check) = (&self.repository.daemon, source.settings.check(gate)?);
        if !check.paths.is_empty()
            && source.git().changes(from, commit, &pathspecs("glob", &check.paths)).await?.is_empty()
        {
            return Ok(vacuous(gate, commit, "not run: none of its paths has changed"));
        }
        let ceiling = Config::load(&daemon.home)?.admit(self.wanted.permission())?;
        let slot = self.unless_stopped(self.repository.slot(ceiling)).await??;
        {
            let _alone = daemon.workspaces.lock(&source.project.path).await;
            slot.worktree.reset(source, commit).await?;
        }
        let trial =
            self.unless_stopped(try_check(&daemon.runner, source, &slot.worktree, ceiling, &check)).await;
        daemon.runner.end_leftovers(&slot.worktree.path()).await;
        let Trial { status, detail, log } = trial??;
        Ok(v1::Verdict { log, ..verdict(gate, status, commit, detail) })
    }
}

async fn try_check(
    runner: &Runner,
    source: &Source,
    worktree: &Worktree,
    ceiling: Ceiling,
    check: &Check,
) -> Result<Trial> {
    let path = worktree.path();
    if let Some(ran) = runner.set_up(source, &path, ceiling).await? {
        return Ok(Trial {
            status: GateStatus::Error,
            detail: format!("the set-up {}", ran.how),
            log: ran.log,
        });
    }
    let ran =
        runner.run(&source.project, &path, ceiling, &check.run, source.settings.timeout(Some(check))).await?;
    let status = if ran.succeeded { GateStatus::Passed } else { GateStatus::Failed };
    Ok(Trial { status, detail: format!("`{}` {}", clip(&check.run, 200), ran.how), log: ran.log })
}

/// Runs each of a project's checks on its base, as a daemon would, until `stop` completes. It needs no daemon.
pub async fn try_checks(
    runner: &Runner,
    source: &Source,
    stop: impl Future<Output = ()>,
    mut tell: impl FnMut(&Name, Option<Trial>),
) -> Result<()> {
    let worktree = Worktree(runner.home.workspaces().join(format!("{PREFIX}{}", std::process::id())));
    let ceiling = Config::load(&runner.home)?.ceiling;
    let all = async {
        for (name, check) in &source.settings.checks {
            tell(name, None);
            worktree.reset(source, &source.commit).await?;
            tell(name, Some(try_check(runner, source, &worktree, ceiling, check).await?));
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = all => outcome,
        () = stop => Err(Error::internal("the checks were interrupted")),
    };
    runner.end_leftovers(&worktree.path()).await;
    outcome.and(worktree.discard(source.git()).await)
}

impl Repository {
    fn folder(&self) -> PathBuf {
        self.daemon.home.team_folder(&self.name, self.team)
    }

    /// Sandboxed checks have worktrees of their own, so that none can leave something in a cache for a free one to run.
    async fn slot(&self, ceiling: Ceiling) -> Result<Slot<'_>> {
        let repositories = &self.daemon.repositories;
        let permit = repositories.permits.acquire().await.map_err(Error::internal)?;
        let (mut in_use, mut number) = (lock(&repositories.in_use), 1);
        loop {
            let folder = self.folder().join(format!("{PREFIX}{ceiling}-{number}"));
            if in_use.insert(folder.clone()) {
                return Ok(Slot { repositories, worktree: Worktree(folder), _permit: permit });
            }
            number += 1;
        }
    }

    pub(super) async fn remove_check_worktrees(&self) -> Result<()> {
        let (project, entries) =
            (self.project()?, fs::read_dir(self.folder()).into_iter().flatten().flatten());
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
            let worktree = Worktree(entry.path());
            self.daemon.runner.end_leftovers(&worktree.path()).await;
            let _alone = self.daemon.workspaces.lock(&project.path).await;
            worktree.discard(Git(&project.path)).await?;
        }
        Ok(())
    }
}
