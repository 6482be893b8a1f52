//! Runs a check on a commit, in a worktree that holds only that commit, the copied files and the caches.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{
    Error, Gate, Name, Result, file,
    v1::{self, GateStatus},
};
use tokio::sync::SemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::{Job, Jobs, Repository, job::unless_stopped};
use crate::{
    checking::{Checking, Definition},
    config::{Ceiling, Config, Project},
    earlier_tests::Trial,
    exec::{launcher::Launcher, sandbox},
    git::{Git, Source},
    machine,
    runner::{CacheUser, CommandRunner},
    workspace::Worktree,
};

/// How the folders of check worktrees begin. No member's does, because a name cannot start with a dot.
const PREFIX: &str = ".checks-";

/// One of the Node's places to run a check, and a worktree that nobody else is using.
struct Slot<'a> {
    jobs: &'a Jobs,
    worktree: Worktree,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.jobs.in_use.lock().remove(&self.worktree.0);
    }
}

/// Where one Team's checks run on this Node, and under what.
pub(super) struct Site<'a> {
    pub jobs: &'a Jobs,
    /// The Team's.
    pub folder: PathBuf,
    pub source: &'a Source,
    pub ceiling: Ceiling,
    /// The Team is on another Node.
    pub is_guest: bool,
    pub stop: &'a CancellationToken,
}

impl Job {
    pub(super) fn site<'a>(&'a self, source: &'a Source) -> Result<Site<'a>> {
        let (jobs, folder) = (&*self.repository.jobs, self.repository.folder());
        let ceiling = Config::load(&jobs.home)?.admit(self.wanted.permission())?;
        Ok(Site { jobs, folder, source, ceiling, is_guest: false, stop: &self.stop })
    }
}

impl Site<'_> {
    pub async fn check(&self, task: &v1::CheckTask) -> Result<v1::Verdict> {
        let Self { jobs, source, ceiling, is_guest, .. } = *self;
        let definition = &Definition::of(&source.project, &source.settings, &task.gate.parse()?)?;
        let slot = unless_stopped(self.stop, self.slot()).await??;
        let checker =
            &Checker { runner: &jobs.runner, source, worktree: &slot.worktree, ceiling, definition };
        let checking = Checking { git: source.git(), task, definition, listings: &jobs.listings, is_guest };
        checking.carry_out(|commit: String| async move { self.try_with_room(checker, &commit).await }).await
    }

    /// Sandboxed checks have worktrees of their own, so that none can leave something in a cache for a free one to run.
    async fn slot(&self) -> Result<Slot<'_>> {
        let permit = self.jobs.permits.acquire().await.map_err(Error::internal)?;
        let (mut in_use, mut number) = (self.jobs.in_use.lock(), 1);
        loop {
            let folder = self.folder.join(format!("{PREFIX}{}-{number}", self.ceiling));
            if in_use.insert(folder.clone()) {
                return Ok(Slot { jobs: self.jobs, worktree: Worktree(folder), _permit: Some(permit) });
            }
            number += 1;
        }
    }

    /// A run that the disk may have failed says nothing about the commit.
    async fn try_with_room(&self, checker: &Checker<'_>, commit: &str) -> Result<Trial> {
        let (Checker { runner, source, worktree, .. }, mut is_repeat) = (*checker, false);
        loop {
            let launcher = checker.prepare(commit).await?;
            let trial = unless_stopped(self.stop, checker.run(&launcher)).await;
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

/// One check, in one worktree.
#[derive(Clone, Copy)]
struct Checker<'a> {
    runner: &'a CommandRunner,
    source: &'a Source,
    worktree: &'a Worktree,
    ceiling: Ceiling,
    definition: &'a Definition,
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
        let Self { runner, source, definition, .. } = *self;
        let path = self.worktree.path();
        if let Some(ran) = runner.set_up(launcher, source, &path).await? {
            return Ok(Trial { status: GateStatus::Error, ..Trial::of("the set-up", ran) });
        }
        let ran =
            runner.run(launcher, &source.project, &path, &definition.script, definition.timeout).await?;
        Ok(Trial::of(&definition.command, ran))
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
        for name in source.settings.checks.keys() {
            let definition =
                &Definition::of(&source.project, &source.settings, &Gate::CheckPass(Some(name.clone())))?;
            tell(name, None);
            let checker = Checker { runner, source, worktree: &worktree, ceiling, definition };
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

    pub(super) async fn remove_check_worktrees(&self) -> Result<()> {
        self.jobs.clear_check_worktrees(&self.project()?, &self.folder(), false).await.map(drop)
    }
}

impl Jobs {
    /// Removes those in a Team's folder in which no check is running.
    pub async fn clear_check_worktrees(
        &self,
        project: &Project,
        folder: &Path,
        dry_run: bool,
    ) -> Result<v1::ClearWorksResponse> {
        let mut cleared = v1::ClearWorksResponse::default();
        for entry in
            file::entries(folder).filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
        {
            if self.in_use.lock().insert(entry.path()) {
                let slot = Slot { jobs: self, worktree: Worktree(entry.path()), _permit: None };
                (cleared.worktrees, cleared.bytes) =
                    (cleared.worktrees + 1, cleared.bytes + machine::size(entry.path()).await?);
                if !dry_run {
                    discard(&self.runner, project, &slot.worktree).await?;
                }
            }
        }
        Ok(cleared)
    }
}
