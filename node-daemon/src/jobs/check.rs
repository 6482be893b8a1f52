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
    machine,
    pattern::{Globs, LazyRegex, regex, unmatched_globs},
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
        let script = source.project.script(&check.run);
        let change = Change { git: source.git(), from, to: commit, patterns: source.settings.tests() };
        if let Some(why) = why_skipped(&change, &check, &script).await? {
            return Ok(vacuous(gate, commit, &why));
        }
        let ceiling = Config::load(&jobs.home)?.admit(self.wanted.permission())?;
        let slot = self.unless_stopped(self.repository.slot(ceiling)).await??;
        let checker =
            &Checker { runner: &jobs.runner, source, worktree: &slot.worktree, ceiling, check: &check };
        let run = |commit: String| async move { self.try_with_room(checker, &commit).await };
        let Trial { mut status, mut detail, log, changed_tests, ran_tests, .. } = match ruled {
            true => run(commit.to_owned()).await?,
            false => change.judge(&script, &jobs.listings, run).await?,
        };
        if let Some(program) = missing_program(&log).filter(|_| status == GateStatus::Failed)
            && missing_program(&run(from.to_owned()).await?.log) == Some(program)
        {
            status = GateStatus::Error;
            detail += &format!(
                ": {program} is not on the daemon's PATH, so it fails without this change too. `harness doctor` there says more"
            );
        }
        Ok(v1::Verdict { log, changed_tests, ran_tests, ..verdict(gate, status, commit, detail) })
    }

    /// A run that the disk may have failed says nothing about the commit.
    async fn try_with_room(&self, checker: &Checker<'_>, commit: &str) -> Result<Trial> {
        let (Checker { runner, source, worktree, .. }, mut is_repeat) = (*checker, false);
        loop {
            let launcher = checker.prepare(commit).await?;
            let trial = self.unless_stopped(checker.run(&launcher)).await;
            runner.end_leftovers(&worktree.path()).await;
            let trial = trial??;
            if trial.status == GateStatus::Passed {
                return Ok(trial);
            }
            let places = [&*worktree.0, &runner.home.temporaries()?];
            if let Err(full) = machine::require_room(places, machine::LEAST_FREE_BYTES) {
                // It may be this worktree that has filled it.
                return discard(runner, &source.project, worktree).await.and(Err(full));
            }
            if !machine::tells_of_full_disk(&trial.log) || std::mem::replace(&mut is_repeat, true) {
                return Ok(trial);
            }
        }
    }
}

/// The program that a shell, `env` or make could not find on PATH.
fn missing_program(log: &str) -> Option<&str> {
    static COMPLAINT: LazyRegex = regex(
        r"(?m)(?:sh|[0-9]): ([^\s:/]+): (?:command )?not found$|^(?:make(?:\[[0-9]+\])?|(?:/usr/bin/)?env): ['‘]?([^\s:/'’]+)['’]?: No such file",
    );
    Some(COMPLAINT.captures(log)?.iter().skip(1).flatten().next()?.as_str())
}

async fn why_skipped(change: &Change<'_>, check: &Check, script: &str) -> Result<Option<String>> {
    if check.paths.is_empty() {
        return Ok(None);
    }
    let (globs, changed) =
        (Globs::new(&check.paths)?, change.git.changes(change.from, change.to, &[]).await?);
    if changed.iter().any(|path| globs.matches(path)) || change.touches_scripts_of(script).await? {
        return Ok(None);
    }
    let why = "not run: none of its paths has changed";
    Ok(Some(match &unmatched_globs(&check.paths, &change.git.files(change.to).await?)?[..] {
        [] => why.to_owned(),
        unmatched => format!("{why}, and no tracked file matches {}", some_of(unmatched, 5)),
    }))
}

/// One check, in one worktree.
#[derive(Clone, Copy)]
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
        let ran =
            runner.run(launcher, &source.project, &path, &source.project.script(&check.run), limit).await?;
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
    runner.home.avoid_spaces()?;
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
