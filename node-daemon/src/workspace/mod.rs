//! Where members work: in a git project, a worktree for each member and a branch for each Work.
//!
//! The user's own checkout and branches are never touched, and uncommitted files are never discarded.

mod git;
mod project;
mod worktree;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use harness_proto::{
    Name, Result, file,
    ids::WorkId,
    v1::{self, report_request::Report},
};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    git::Git,
    worktree::{Note, Worktree},
};
pub use self::{git::REPOSITORY_VARIABLES, project::inspect_project};
use crate::{
    Daemon,
    config::{Config, Project},
    journal::Subject,
    lock,
    sandbox::Sandbox,
};

/// Keeps the daemon's workspaces out of each other's way.
#[derive(Default)]
pub struct Workspaces {
    /// git does not expect a repository's worktrees to be added or switched at the same time.
    repositories: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
    turns: Mutex<HashMap<Worktree, Occupant>>,
}

#[derive(Clone, Default)]
struct Occupant {
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// A turn's hold on its worktree. Whoever needs the branch waits until this is dropped.
pub struct Occupancy {
    /// The branch has passed to another member, so the turn must stop.
    pub evicted: CancellationToken,
    _gone: DropGuard,
}

#[derive(Clone)]
pub struct Workspace {
    subject: Subject,
    team: Name,
    /// Its folder is also the scratch folder's parent.
    worktree: Worktree,
    pub project: Option<Project>,
}

impl Workspace {
    pub fn of(
        daemon: &Daemon,
        config: &Config,
        subject: Subject,
        session: &v1::DesiredSession,
    ) -> Result<Self> {
        // Parsing the names keeps them from meaning anything as a path.
        let (team, member) =
            (Name::parse("Team name", &session.team)?, Name::parse("member name", &session.member)?);
        let team_folder = daemon.home.workspaces().join(format!("{team:.40}-{}", subject.team.suffix()));
        let folder = team_folder.join(format!("{member:.40}-{}", subject.session.suffix()));
        fs::create_dir_all(&folder).map_err(file::at(&folder))?;
        let project = session.project_id.as_deref().map(|id| config.project(id)).transpose()?;
        Ok(Self { subject, team, worktree: Worktree(folder), project })
    }

    fn repository(&self) -> Option<(Git<'_>, &str)> {
        self.project.as_ref().and_then(|project| Some((Git(&project.path), project.base.as_deref()?)))
    }

    pub fn is_git(&self) -> bool {
        self.repository().is_some()
    }

    /// Where the provider runs: its worktree, a project that is not in git, or else a folder of its own.
    pub fn directory(&self) -> Result<PathBuf> {
        match &self.project {
            Some(_) if self.is_git() => Ok(self.worktree.path()),
            Some(project) => Ok(project.path.clone()),
            None => {
                let scratch = self.worktree.0.join("scratch");
                file::private_folder(&scratch).map(|()| scratch)
            }
        }
    }

    /// Lets a sandbox in: to read the project, and if `may_write`, to change its own files and commit on its Team's branches.
    pub async fn open_to(&self, sandbox: &mut Sandbox, may_write: bool) -> Result<()> {
        let directory = self.directory()?;
        sandbox.readable.extend(self.project.iter().map(|project| project.path.clone()));
        sandbox.own.push((directory.clone(), may_write));
        if !self.is_git() {
            return Ok(());
        }
        let folder = async |which: &str| {
            Git(&directory).run([&"rev-parse", &"--path-format=absolute", &which]).await.map(PathBuf::from)
        };
        let (shared, own) = (folder("--git-common-dir").await?, folder("--git-dir").await?);
        sandbox.readable.push(shared.clone());
        if may_write {
            let branches = ["refs/heads/harness", "logs/refs/heads/harness"]
                .map(|place| shared.join(place).join(&*self.team));
            for place in &branches {
                // `git gc` would remove an empty folder, and the mount with it. git never reads a `.lock` as a ref.
                fs::create_dir_all(place).and_then(|()| fs::write(place.join("sandbox.lock"), "")).ok();
            }
            sandbox.writable.extend(
                ["objects", "reftable", "lfs"].map(|place| shared.join(place)).into_iter().chain(branches),
            );
            // With these it could point the daemon's own git at a configuration of its choosing.
            sandbox.sealed.extend([
                directory.join(".git"),
                own.join("commondir"),
                own.join("gitdir"),
                own.join("config.worktree"),
            ]);
            sandbox.writable.push(own);
        }
        Ok(())
    }

    /// The Work whose branch the worktree was last put on.
    pub fn work(&self) -> Result<Option<WorkId>> {
        Ok(self.worktree.note()?.filter(|note| note.arrived).and_then(|note| note.work))
    }

    pub fn occupy(&self, workspaces: &Workspaces) -> Occupancy {
        let occupant = Occupant::default();
        lock(&workspaces.turns).insert(self.worktree.clone(), occupant.clone());
        Occupancy { evicted: occupant.evicted, _gone: occupant.gone.drop_guard() }
    }

    /// Puts the worktree on a Work's branch. A member that still has it is stopped, and its files saved, first.
    pub async fn switch(&self, daemon: &Daemon, work: WorkId, branch: &str) -> Result<()> {
        let Some((repository, base)) = self.repository() else { return Ok(()) };
        let _alone = daemon.workspaces.take_turn(repository.0).await;
        if self.work()? == Some(work) {
            return Ok(());
        }
        let existing = repository.commit(&format!("refs/heads/{branch}")).await?;
        let start = match &existing {
            Some(tip) => tip.clone(),
            None => project::resolve_base(repository, base).await?,
        };
        for other in self.neighbours()? {
            if other.note()?.is_some_and(|note| note.work == Some(work)) {
                daemon.workspaces.evict(&other).await;
                other.break_stale_lock().await?;
                self.vacate(daemon, &other).await?;
            }
        }
        self.clear(daemon, repository, &start).await?;
        self.worktree.enter(work, branch, existing.is_none().then_some(start)).await
    }

    /// For a turn that has no branch. A worktree that is on no Work is brought to the base, once in each run.
    pub async fn park(&self, daemon: &Daemon, run: &str) -> Result<()> {
        let Some((repository, base)) = self.repository() else { return Ok(()) };
        let stays = |note: &Note| note.work.is_some() || note.parked_for.as_deref() == Some(run);
        if self.worktree.note()?.as_ref().is_some_and(stays) {
            return Ok(());
        }
        let _alone = daemon.workspaces.take_turn(repository.0).await;
        let start = project::resolve_base(repository, base).await?;
        self.clear(daemon, repository, &start).await?;
        self.worktree.park(&start, run).await
    }

    /// Leaves the worktree empty of changes and on no branch. If there is none yet, it is made at `start`.
    async fn clear(&self, daemon: &Daemon, repository: Git<'_>, start: &str) -> Result<()> {
        match self.worktree.note()? {
            Some(_) => self.vacate(daemon, &self.worktree).await,
            None => self.worktree.create(repository, start).await,
        }
    }

    /// For when the session has no process: removes what a killed one left in the way.
    pub async fn tidy(&self, daemon: &Daemon) -> Result<()> {
        let Some((repository, _)) = self.repository() else { return Ok(()) };
        let _alone = daemon.workspaces.take_turn(repository.0).await;
        match self.worktree.note()? {
            Some(_) => self.worktree.break_stale_lock().await,
            None => Ok(()),
        }
    }

    /// Saves the files and removes the worktree, for a member that has left.
    pub async fn remove(&self, daemon: &Daemon) -> Result<()> {
        self.tidy(daemon).await?;
        let (Some((repository, _)), Some(_)) = (self.repository(), self.worktree.note()?) else {
            return Ok(());
        };
        let _alone = daemon.workspaces.take_turn(repository.0).await;
        self.vacate(daemon, &self.worktree).await?;
        // Not forced: git keeps a worktree that holds something that could not be saved, such as another repository.
        repository.run([&"worktree", &"remove", &self.worktree.path()]).await.map(drop)
    }

    async fn vacate(&self, daemon: &Daemon, worktree: &Worktree) -> Result<()> {
        let note = worktree.note()?.unwrap_or_default();
        if let Some(git_ref) = worktree.save(&note).await? {
            let saved = v1::FilesSaved { work_id: note.work.map(|work| work.to_string()), git_ref };
            daemon.journal.report(self.subject, Report::FilesSaved(saved)).await?;
        }
        worktree.leave().await
    }

    /// The worktrees of the Team's other members.
    fn neighbours(&self) -> Result<Vec<Worktree>> {
        let team_folder = self.worktree.0.parent().unwrap_or(&self.worktree.0);
        let folders =
            fs::read_dir(team_folder).map_err(file::at(team_folder))?.flatten().map(|entry| entry.path());
        Ok(folders
            .filter(|folder| folder.is_dir())
            .map(Worktree)
            .filter(|other| *other != self.worktree)
            .collect())
    }

    /// What a submission of `revision`, or of HEAD if that is empty, would hand in. The commit is kept reachable.
    pub async fn examine(&self, revision: &str) -> Result<v1::WorktreeFinding> {
        let path = self.worktree.path();
        let git = Git(&path);
        let commit = git.commit(if revision.is_empty() { "HEAD" } else { revision }).await?;
        let mut dirty_files = git.dirty_files().await?;
        dirty_files.truncate(100);
        if let Some(commit) = commit.as_ref().filter(|_| dirty_files.is_empty() || !revision.is_empty()) {
            git.run([&"update-ref", &format!("refs/harness/submitted/{commit}"), commit]).await?;
        }
        let work_id = self.work()?.map(|id| id.to_string()).unwrap_or_default();
        Ok(v1::WorktreeFinding { work_id, commit: commit.unwrap_or_default(), dirty_files })
    }

    pub async fn head(&self) -> Option<String> {
        self.repository()?;
        Git(&self.worktree.path()).commit("HEAD").await.ok()?
    }

    /// The newest refs that hold files saved from `branch`.
    pub async fn saved_from(&self, branch: &str) -> Result<Vec<String>> {
        let Some((repository, _)) = self.repository() else { return Ok(Vec::new()) };
        let (format, prefix) = ("--format=%(refname)", worktree::saved_refs(branch));
        let refs =
            repository.run([&"for-each-ref", &"--count=3", &"--sort=-creatordate", &format, &prefix]).await?;
        Ok(refs.lines().map(str::to_owned).collect())
    }

    /// Whether an agent needs to be lent a name to commit under.
    pub async fn lacks_git_identity(&self) -> Result<bool> {
        let Some((repository, _)) = self.repository() else { return Ok(false) };
        Ok(repository.ask([&"-c", &"user.useConfigOnly=true", &"var", &"GIT_AUTHOR_IDENT"]).await?.is_none())
    }
}

impl Workspaces {
    async fn take_turn(&self, repository: &Path) -> OwnedMutexGuard<()> {
        let turn = lock(&self.repositories).entry(repository.to_owned()).or_default().clone();
        turn.lock_owned().await
    }

    async fn evict(&self, worktree: &Worktree) {
        let occupant = lock(&self.turns).remove(worktree);
        if let Some(occupant) = occupant {
            occupant.evicted.cancel();
            occupant.gone.cancelled().await;
        }
    }
}
