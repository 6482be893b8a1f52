//! Where members work: in a git project, a worktree for each member and a branch for each Work.
//!
//! The user's own checkout and branches are never touched, and uncommitted files are never discarded.

mod bundle;
mod furnishing;
mod git;
mod locks;
mod project;
mod worktree;

use std::{fs, path::PathBuf};

use harness_proto::{
    Gate, Name, Result, file,
    ids::WorkId,
    text::{ending, some_of},
    v1::{self, report_request::Report},
};

pub use self::{
    git::{Git, REPOSITORY_VARIABLES, pathspecs},
    locks::{Occupancy, Workspaces},
    project::{Source, Upstream, inspect_project},
    worktree::{Worktree, set_aside},
};
use crate::{
    Daemon,
    config::{Ceiling, Config, Project},
    journal::Subject,
    sandbox::Sandbox,
    settings,
};

/// How much of the log of a failed set-up its member is shown.
const SET_UP_LOG_BYTES: usize = 500;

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
        let folder = daemon
            .home
            .team_folder(&team, subject.team)
            .join(format!("{member:.40}-{}", subject.session.suffix()));
        fs::create_dir_all(&folder).map_err(file::at(&folder))?;
        let project = session.project_id.as_deref().map(|id| config.project(id)).transpose()?;
        Ok(Self { subject, team, worktree: Worktree(folder), project })
    }

    fn repository(&self) -> Option<(Git<'_>, &Project)> {
        self.project
            .as_ref()
            .filter(|project| project.base.is_some())
            .map(|project| (Git(&project.path), project))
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
        workspaces.occupy(&self.worktree)
    }

    /// Puts the worktree on a Work's branch. A member that still has it is stopped, and its files saved, first.
    /// Returns whether the worktree moved.
    pub async fn switch(&self, daemon: &Daemon, work: WorkId, branch: &str) -> Result<bool> {
        let Some((repository, project)) = self.repository() else { return Ok(false) };
        let _alone = daemon.workspaces.lock(repository.0).await;
        if self.work()? == Some(work) {
            return Ok(false);
        }
        let existing = repository.commit(&format!("refs/heads/{branch}")).await?;
        let (source, head) = self.starting_point(daemon, project).await?;
        let start = existing.clone().unwrap_or(head);
        for other in self.neighbours()? {
            if other.note()?.is_some_and(|note| note.work == Some(work)) {
                daemon.workspaces.evict(&other).await;
                other.break_stale_lock().await?;
                self.vacate(daemon, repository, &other).await?;
            }
        }
        self.clear(daemon, repository, &start).await?;
        self.worktree.enter(&source, work, branch, existing.is_none().then_some(start)).await.map(|()| true)
    }

    /// Where new Work starts: the integration branch's head, to which the branch is first moved, or else the base.
    /// The caller has the repository to itself.
    async fn starting_point(&self, daemon: &Daemon, project: &Project) -> Result<(Source, String)> {
        let source = Source::fresh(project).await?;
        let head = daemon.repositories.align(self.subject.team, source.git()).await;
        let start = head.unwrap_or_else(|| source.commit.clone());
        Ok((source, start))
    }

    /// Runs the project's set-up, once after each switch. If that fails, it returns what the member should know:
    /// the member may be the one who can mend it.
    pub async fn set_up(&self, daemon: &Daemon, ceiling: Ceiling) -> Result<Option<String>> {
        let (Some((_, project)), Some(work)) = (self.repository(), self.work()?) else { return Ok(None) };
        let _alone = daemon.workspaces.lock(&self.worktree.0.join(work.to_string())).await;
        if ceiling == Ceiling::ReadOnly || self.worktree.note()?.is_some_and(|note| note.set_up) {
            return Ok(None);
        }
        let failure =
            daemon.runner.set_up(&Source::read(project).await?, &self.worktree.path(), ceiling).await?;
        self.worktree.note_set_up(work)?;
        Ok(failure
            .map(|ran| format!("the project's set-up {}:\n{}", ran.how, ending(&ran.log, SET_UP_LOG_BYTES))))
    }

    /// For a turn that has no branch. A worktree that is on no Work is brought to where new Work would start: in each
    /// run, and whenever that has moved and there are no files to disturb. Returns whether the worktree moved.
    pub async fn park(&self, daemon: &Daemon, run: &str) -> Result<bool> {
        let Some((repository, project)) = self.repository() else { return Ok(false) };
        let note = self.worktree.note()?.unwrap_or_default();
        let has_moved =
            daemon.repositories.head(self.subject.team).is_some_and(|head| note.parked_at != Some(head));
        let stays = note.parked_for.as_deref() == Some(run)
            && !(has_moved && Git(&self.worktree.path()).dirty_files(&note.expected).await?.is_empty());
        if note.work.is_some() || stays {
            return Ok(false);
        }
        let _alone = daemon.workspaces.lock(repository.0).await;
        let (source, start) = self.starting_point(daemon, project).await?;
        self.clear(daemon, repository, &start).await?;
        self.worktree.park(&source, &start, run).await.map(|()| true)
    }

    /// Leaves the worktree empty of changes and on no branch. If there is none yet, it is made at `start`.
    async fn clear(&self, daemon: &Daemon, repository: Git<'_>, start: &str) -> Result<()> {
        match self.worktree.note()? {
            Some(_) => self.vacate(daemon, repository, &self.worktree).await,
            None => self.worktree.create(repository, start).await,
        }
    }

    /// For when the session has no process: removes what a killed one left in the way.
    pub async fn tidy(&self, daemon: &Daemon) -> Result<()> {
        let Some((repository, _)) = self.repository() else { return Ok(()) };
        let _alone = daemon.workspaces.lock(repository.0).await;
        match self.worktree.note()? {
            Some(_) => self.worktree.break_stale_lock().await,
            None => Ok(()),
        }
    }

    /// Saves the files and removes the worktree, for a member that has left.
    pub async fn remove(&self, daemon: &Daemon) -> Result<()> {
        self.tidy(daemon).await?;
        let (Some((repository, _)), Some(note)) = (self.repository(), self.worktree.note()?) else {
            return Ok(());
        };
        let _alone = daemon.workspaces.lock(repository.0).await;
        self.vacate(daemon, repository, &self.worktree).await?;
        let copies: Vec<String> =
            note.expected.iter().map(|pattern| format!("--exclude={pattern}")).collect();
        Git(&self.worktree.path()).run_with([&"clean", &"--quiet", &"-fdX"], &copies).await?;
        // Not forced: git keeps a worktree that holds something that could not be saved, such as another repository.
        repository.run([&"worktree", &"remove", &self.worktree.path()]).await.map(drop)
    }

    async fn vacate(&self, daemon: &Daemon, repository: Git<'_>, worktree: &Worktree) -> Result<()> {
        daemon.runner.end_leftovers(&worktree.path()).await;
        let note = worktree.note()?.unwrap_or_default();
        for git_ref in worktree.save(repository, &note).await? {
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
        let mut dirty_files = git.dirty_files(&self.worktree.note()?.unwrap_or_default().expected).await?;
        let source = self.project.as_ref().map_or(&path, |project| &project.path);
        for (_, submodule) in furnishing::added_submodules(source, &path).await? {
            let (inner, name) = (Git(&submodule), submodule.strip_prefix(&path).unwrap_or(&submodule));
            dirty_files.extend(
                inner.dirty_files(&[]).await?.iter().map(|file| name.join(file).display().to_string()),
            );
            // The candidate may point to a commit that only this worktree has.
            keep_submitted(inner, &inner.run([&"rev-parse", &"HEAD"]).await?).await?;
        }
        dirty_files.truncate(100);
        if let Some(commit) = commit.as_ref().filter(|_| dirty_files.is_empty() || !revision.is_empty()) {
            keep_submitted(git, commit).await?;
        }
        let work_id = self.work()?.map(|id| id.to_string()).unwrap_or_default();
        Ok(v1::WorktreeFinding { work_id, commit: commit.unwrap_or_default(), dirty_files })
    }

    pub async fn head(&self) -> Option<String> {
        self.repository()?;
        Git(&self.worktree.path()).commit("HEAD").await.ok()?
    }

    /// What only this Node can tell the owner of the Work on `branch`.
    pub async fn remarks(&self, daemon: &Daemon, branch: &str, is_handover: bool) -> Result<Vec<String>> {
        let Some((repository, project)) = self.repository() else { return Ok(Vec::new()) };
        let (format, prefix) = ("--format=%(refname)", worktree::saved_refs(branch));
        let saved =
            repository.run([&"for-each-ref", &"--count=2", &"--sort=-creatordate", &format, &prefix]).await?;
        let mut remarks: Vec<String> = saved
            .lines()
            .map(|saved| format!("Files left uncommitted on this Work earlier are saved in {saved}."))
            .collect();
        if !is_handover {
            return Ok(remarks);
        }
        if let Some(head) = daemon.repositories.head(self.subject.team)
            && !repository.contains(branch, &head).await?
        {
            remarks.push(format!(
                "Work has landed that your branch lacks; `git merge {head:.12}` brings it in."
            ));
        }
        let gates = Source::read(project).await?.settings.gates()?;
        let names: Vec<&str> = gates
            .iter()
            .filter_map(|gate| if let Gate::CheckPass(name) = gate { name.as_deref() } else { None })
            .collect();
        if !names.is_empty() {
            remarks.push(format!(
                "Harness will run these checks of {} on what you submit: {}.",
                settings::FILE,
                some_of(names, 5)
            ));
        }
        Ok(remarks)
    }

    /// Whether an agent needs to be lent a name to commit under.
    pub async fn lacks_git_identity(&self) -> Result<bool> {
        let Some((repository, _)) = self.repository() else { return Ok(false) };
        Ok(repository.ask([&"-c", &"user.useConfigOnly=true", &"var", &"GIT_AUTHOR_IDENT"]).await?.is_none())
    }
}

/// The ref that keeps a submitted commit reachable.
pub fn submitted_ref(commit: &str) -> String {
    format!("refs/harness/submitted/{commit}")
}

pub async fn keep_submitted(git: Git<'_>, commit: &str) -> Result<()> {
    git.persist([&"update-ref", &submitted_ref(commit), &commit]).await.map(drop)
}
