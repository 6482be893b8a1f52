//! Runs a check on a commit, in a worktree that holds only that commit, the copied files and the caches.

use std::{fs, path::PathBuf};

use harness_proto::{
    Error, Gate, Name, Result, file,
    text::{clip, some_of},
    v1::{self, GateStatus},
};
use tokio::sync::SemaphorePermit;

use super::{Job, Jobs, Repository, vacuous, verdict};
use crate::{
    config::{Ceiling, Config, Project, settings::Check},
    earlier_tests::{Change, Trial},
    exec::{launcher::Launcher, sandbox},
    git::{Git, Source},
    pattern::{Globs, unmatched_globs},
    runner::{CacheUser, CommandRunner},
    workspace::Worktree,
};

/// How the folders of check worktrees begin. No member's does, because a name cannot start with a dot.
const PREFIX: &str = ".checks-";

/// One of the Node's places to run a check, and a worktree that nobody else is using.
struct Slot<'a> {
    jobs: &'a Jobs,
    worktree: Worktree,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.jobs.in_use.lock().remove(&self.worktree.0);
    }
}

impl Job {
    /// `from` is what `commit` is compared with: to see whether the check applies, and for the earlier tests, unless
    /// somebody has `ruled` that those may change.
    pub(super) async fn check(
        &self,
        source: &Source,
        gate: &Gate,
        from: &str,
        commit: &str,
        ruled: bool,
    ) -> Result<v1::Verdict> {
        let (jobs, check) = (&self.repository.jobs, source.settings.check(gate)?);
        let change = Change { git: source.git(), from, to: commit, patterns: source.settings.tests() };
        if let Some(why) = why_skipped(&change, &check).await? {
            return Ok(vacuous(gate, commit, &why));
        }
        let ceiling = Config::load(&jobs.home)?.admit(self.wanted.permission())?;
        let slot = self.unless_stopped(self.repository.slot(ceiling)).await??;
        let checker =
            &Checker { runner: &jobs.runner, source, worktree: &slot.worktree, ceiling, check: &check };
        let run = |commit: String| async move {
            let launcher = checker.prepare(&commit).await?;
            let trial = self.unless_stopped(checker.run(&launcher)).await;
            jobs.runner.end_leftovers(&checker.worktree.path()).await;
            trial?
        };
        let Trial { status, detail, log, changed_tests, ran_tests, .. } = match ruled {
            true => run(commit.to_owned()).await?,
            false => change.judge(&check.run, &jobs.listings, run).await?,
        };
        Ok(v1::Verdict { log, changed_tests, ran_tests, ..verdict(gate, status, commit, detail) })
    }
}

async fn why_skipped(change: &Change<'_>, check: &Check) -> Result<Option<String>> {
    if check.paths.is_empty() {
        return Ok(None);
    }
    let (globs, changed) =
        (Globs::new(&check.paths)?, change.git.changes(change.from, change.to, &[]).await?);
    if changed.iter().any(|path| globs.matches(path)) || change.touches_scripts_of(&check.run).await? {
        return Ok(None);
    }
    let why = "not run: none of its paths has changed";
    Ok(Some(match &unmatched_globs(&check.paths, &change.git.files(change.to).await?)?[..] {
        [] => why.to_owned(),
        unmatched => format!("{why}, and no tracked file matches {}", some_of(unmatched, 5)),
    }))
}

/// One check, in one worktree.
struct Checker<'a> {
    runner: &'a CommandRunner,
    source: &'a Source,
    worktree: &'a Worktree,
    ceiling: Ceiling,
    check: &'a Check,
}

impl Checker<'_> {
    async fn prepare(&self, commit: &str) -> Result<Launcher> {
        let Self { runner, source, worktree, ceiling, .. } = *self;
        let git_folder = || worktree.git_folder(runner, &source.project, ceiling, CacheUser::Checks);
        file::remove(&runner.home.temporary(&worktree.0)?).ok();
        worktree.reset(&git_folder().await?, source, commit).await?;
        // What the environment is turned towards depends on the files that are there.
        Ok(git_folder().await?.launcher)
    }

    async fn run(&self, launcher: &Launcher) -> Result<Trial> {
        let Self { runner, source, check, .. } = *self;
        let path = self.worktree.path();
        if let Some(ran) = runner.set_up(launcher, source, &path).await? {
            return Ok(Trial { status: GateStatus::Error, ..Trial::of("the set-up", ran) });
        }
        let limit = source.settings.timeout(Some(check));
        let ran = runner.run(launcher, &source.project, &path, &check.run, limit).await?;
        Ok(Trial::of(&format!("`{}`", clip(&check.run, 200)), ran))
    }
}

/// Runs each of a project's checks on its base, as a daemon would for a new member, until `stop` completes. It needs
/// no daemon.
pub async fn try_checks(
    runner: &CommandRunner,
    source: &Source,
    stop: impl Future<Output = ()>,
    mut tell: impl FnMut(&Name, Option<Trial>),
) -> Result<()> {
    let worktree = Worktree(runner.home.workspaces().join(format!("{PREFIX}{}", std::process::id())));
    // Where nothing can be confined, only members with full access can work.
    let ceiling = sandbox::check().map_or(Config::load(&runner.home)?.ceiling, |_| Ceiling::WorkspaceWrite);
    let all = async {
        for (name, check) in &source.settings.checks {
            tell(name, None);
            let checker = Checker { runner, source, worktree: &worktree, ceiling, check };
            tell(name, Some(checker.run(&checker.prepare(&source.commit).await?).await?));
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = all => outcome,
        () = stop => Err(Error::internal("the checks were interrupted")),
    };
    let discarded = discard(runner, &source.project, &worktree).await;
    // It stays if a daemon is using it.
    fs::remove_dir(runner.home.temporaries()?).ok();
    outcome.and(discarded)
}

async fn discard(runner: &CommandRunner, project: &Project, worktree: &Worktree) -> Result<()> {
    runner.end_leftovers(&worktree.path()).await;
    worktree.forget_links(Git::at(&project.path)).await?;
    runner.home.clear_scratch(&worktree.0)?;
    file::remove(&worktree.0).map_err(file::at(&worktree.0))
}

impl Repository {
    fn folder(&self) -> PathBuf {
        self.jobs.home.team_folder(&self.name, self.team)
    }

    /// Sandboxed checks have worktrees of their own, so that none can leave something in a cache for a free one to run.
    async fn slot(&self, ceiling: Ceiling) -> Result<Slot<'_>> {
        let jobs = &*self.jobs;
        let permit = jobs.permits.acquire().await.map_err(Error::internal)?;
        let (mut in_use, mut number) = (jobs.in_use.lock(), 1);
        loop {
            let folder = self.folder().join(format!("{PREFIX}{ceiling}-{number}"));
            if in_use.insert(folder.clone()) {
                return Ok(Slot { jobs, worktree: Worktree(folder), _permit: permit });
            }
            number += 1;
        }
    }

    pub(super) async fn remove_check_worktrees(&self) -> Result<()> {
        let (project, entries) = (self.project()?, file::entries(&self.folder()));
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
            discard(&self.jobs.runner, &project, &Worktree(entry.path())).await?;
        }
        Ok(())
    }
}
