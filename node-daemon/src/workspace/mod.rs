//! Where members work: in a git project, a worktree for each member and a branch for each Work.
//!
//! The user's own checkout and branches are never touched, and uncommitted files are never discarded.

mod clearing;
mod description;
mod fetching;
mod git_folder;
mod healing;
mod locks;
mod migration;
mod populate;
mod saving;
mod uncommitted;
mod worktree;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_proto::{
    Code, Name, Result, file,
    ids::WorkId,
    text::ending,
    v1::{self, report_request::Report},
};

pub use self::{
    fetching::{Wanted, patiently},
    locks::{Occupancy, Workspaces},
    uncommitted::Contents,
    worktree::Worktree,
};
use self::{git_folder::GitFolder, worktree::Note};
use crate::{
    config::{Ceiling, Config, Project},
    git::{
        Git, Source, Words,
        refs::{earlier_heads, keep_submitted, move_branch, set_aside},
    },
    journal::Subject,
    runner::{CacheUser, Site},
};

/// How much of the log of a failed set-up its member is shown.
const SET_UP_LOG_BYTES: usize = 500;

#[derive(Clone)]
pub struct Workspace {
    all: Arc<Workspaces>,
    subject: Subject,
    /// Its folder is also the scratch folder's parent.
    worktree: Worktree,
    pub project: Option<Project>,
    pub ceiling: Ceiling,
    /// Its Team is on another Node, from which its commits and settings come.
    is_helping: bool,
}

impl Workspace {
    pub fn of(
        all: Arc<Workspaces>,
        config: &Config,
        subject: Subject,
        session: &v1::DesiredSession,
    ) -> Result<Self> {
        // Parsing the names keeps them from meaning anything as a path.
        let team = all.runner.home.team_folder(&Name::parse("Team name", &session.team)?, subject.team);
        let member = Name::parse("member name", &session.member)?;
        let folder = team.join(format!("{member:.40}-{}", subject.session.suffix()));
        fs::create_dir_all(&folder).map_err(file::at(&folder))?;
        let project = session.project_id.as_deref().map(|id| config.project(id)).transpose()?;
        let project = all.branches.start(subject.team).map(|start| start.source.project).or(project);
        let (worktree, ceiling) = (Worktree(folder), session.permission().into());
        Ok(Self { all, subject, worktree, project, ceiling, is_helping: session.is_helping })
    }

    /// With `is_fresh`, a base that is on a remote is fetched first.
    async fn source(&self, project: &Project, is_fresh: bool) -> Result<Source> {
        match (self.is_helping, is_fresh) {
            (false, true) => Source::fresh(project).await,
            (false, false) => Source::read(project).await,
            (true, _) => {
                self.all.branches.start(self.subject.team).map(|start| start.source).ok_or_else(|| {
                    Code::NotReady
                        .because("this Node has yet to hear from the Team that it helps", "Wait for a turn.")
                })
            }
        }
    }

    /// Its project, if that is in git.
    fn repository(&self) -> Option<&Project> {
        self.project.as_ref().filter(|project| project.base.is_some())
    }

    pub fn is_git(&self) -> bool {
        self.repository().is_some()
    }

    /// Where the provider runs.
    pub fn directory(&self) -> Result<PathBuf> {
        let Some(folder) = self.repository().and_then(|project| project.folder.as_ref()) else {
            return self.root();
        };
        let inner = self.root()?.join(folder);
        if inner.is_dir() && populate::is_inside(&inner, &self.root()?) { Ok(inner) } else { self.root() }
    }

    /// What it works in: its worktree, a project that is not in git, or else a folder of its own.
    pub fn root(&self) -> Result<PathBuf> {
        match &self.project {
            Some(_) if self.is_git() => Ok(self.worktree.path()),
            Some(project) => Ok(project.path.clone()),
            None => {
                let scratch = self.worktree.0.join("scratch");
                file::private_folder(&scratch).map(|()| scratch)
            }
        }
    }

    /// The member's own, which holds its worktree.
    pub fn folder(&self) -> &Path {
        &self.worktree.0
    }

    pub fn site(&self) -> Result<Site> {
        let (project, directory) = (self.project.as_ref(), self.root()?);
        self.all.runner.site(self.folder(), &directory, project, self.ceiling, CacheUser::Members)
    }

    async fn git_folder(&self, project: &Project) -> Result<GitFolder> {
        self.worktree.git_folder(&self.all.runner, project, self.ceiling, CacheUser::Members).await
    }

    /// The Work whose branch the worktree was last put on.
    pub fn work(&self) -> Result<Option<WorkId>> {
        Ok(self.worktree.note()?.filter(|note| note.arrived).and_then(|note| note.work))
    }

    pub fn occupy(&self) -> Occupancy {
        self.all.occupy(&self.worktree)
    }

    /// Returns once this Node has heard of that head of the integration branch, or of a later one.
    pub async fn catch_up(&self, head: Option<String>) -> Result<()> {
        self.all.branches.catch_up(&self.all.runner.home, self.subject.team, head).await
    }

    /// Puts the worktree on a Work's branch. A member that still has it is stopped, and its files saved, first.
    /// `arrived` is where another Node has left that branch. Returns whether the worktree moved.
    pub async fn switch(&self, work: WorkId, branch: &str, arrived: Option<&str>) -> Result<bool> {
        let Some(project) = self.repository() else { return Ok(false) };
        let _alone = self.all.lock(&project.path).await;
        if self.work()? == Some(work) && arrived.is_none() {
            return Ok(false);
        }
        let (source, head) = self.starting_point(project).await?;
        for (other, note) in worktrees_in(self.folder().parent().unwrap_or(self.folder())) {
            if other != self.worktree && note.work == Some(work) {
                self.all.evict(&other).await;
                let theirs = self.all.git_folder_of(project, &other, &note).await?;
                other.repair(&theirs).await.ok();
                self.vacate(&other, &theirs).await?;
            }
        }
        let (own, name) = (self.git_folder(project).await?, format!("refs/heads/{branch}"));
        self.vacate(&self.worktree, &own).await?;
        let git = source.git();
        if let Some(tip) =
            self.worktree.last_note()?.filter(|it| it.work == Some(work)).and_then(|it| it.published)
        {
            // Only if the branch has been deleted along with the worktree.
            git.ask([&"update-ref", &name, &tip, &""]).await?;
        }
        if let Some(tip) = arrived {
            self.report_saved(Some(work), move_branch(git, branch, tip).await?).await?;
        }
        let (old, left) = (git.commit(&name).await?, self.worktree.left_uncommitted(work, git, &name).await?);
        let tip = match old {
            // A branch that has nothing of its own begins again from what has landed since.
            Some(tip) if left.is_some() || !git.contains(&head, &tip).await? => tip,
            Some(tip) if git.checked_out_in(&name).await?.is_some() => tip,
            _ => git
                .run_retrying([&"update-ref", &"-m", &"harness: begin", &name, &head])
                .await
                .map(|_| head.clone())?,
        };
        let note = Note {
            work: Some(work),
            branch: branch.to_owned(),
            published: Some(tip),
            restored: left.clone(),
            arrived: true,
            ..Note::default()
        };
        let moved = self.check_out(&own, &source, &format!("ref: {name}"), note).await?;
        self.worktree.restore(&own, work, left, &head).await?;
        self.report_saved(None, moved).await.map(|()| true)
    }

    /// Where new Work starts: the integration branch's head, to which the branch is first moved, or else the base.
    /// The caller has the repository to itself.
    async fn starting_point(&self, project: &Project) -> Result<(Source, String)> {
        let source = self.source(project, true).await?;
        let head = self.all.branches.align(self.subject.team, source.git()).await;
        let start = head.unwrap_or_else(|| source.commit.clone());
        Ok((source, start))
    }

    /// Runs the project's set-up, once after each switch. If that fails, it returns what the member should know:
    /// the member may be the one who can mend it.
    pub async fn set_up(&self) -> Result<Option<String>> {
        let (Some(project), Some(work)) = (self.repository(), self.work()?) else { return Ok(None) };
        let _alone = self.all.lock(&self.worktree.0.join(work.to_string())).await;
        if self.ceiling == Ceiling::ReadOnly || self.worktree.note()?.is_some_and(|note| note.set_up) {
            return Ok(None);
        }
        let (source, own) = (self.source(project, false).await?, self.git_folder(project).await?);
        let failure = self.all.runner.set_up(&own.launcher, &source, &self.worktree.path()).await?;
        self.worktree.note_set_up(work)?;
        Ok(failure
            .map(|ran| format!("the project's set-up {}:\n{}", ran.how, ending(&ran.log, SET_UP_LOG_BYTES))))
    }

    /// For a turn that has no branch. A worktree that is on no Work, or has nothing that has not landed, is brought to
    /// where new Work would start: in each run, and whenever that has moved and there are no files to disturb.
    /// Returns whether the worktree moved.
    pub async fn park(&self, run: &str) -> Result<bool> {
        let Some(project) = self.repository() else { return Ok(false) };
        let note = self.worktree.note()?.unwrap_or_default();
        let (head, is_parked) =
            (self.all.branches.head(self.subject.team), note.parked_for.as_deref() == Some(run));
        let stays = match (note.work, &head, &note.published) {
            (Some(_), Some(head), Some(tip)) => {
                let (first, earlier) = (Words("rev-list --max-count=1"), earlier_heads(&note.branch));
                let unlanded =
                    Git::at(&project.path).ask([&first, tip, &"--not", head, &earlier, &"--"]).await?;
                unlanded.is_none_or(|commit| !commit.is_empty())
            }
            (Some(_), ..) => true,
            (None, ..) => is_parked && (head.is_none() || head == note.parked_at),
        };
        if stays {
            return Ok(false);
        }
        let own = self.git_folder(project).await?;
        if (is_parked || note.work.is_some())
            && own.git().dirty_files(&note.expected).await.is_ok_and(|it| !it.is_empty())
        {
            return Ok(false);
        }
        let _alone = self.all.lock(&project.path).await;
        let (source, start) = self.starting_point(project).await?;
        self.vacate(&self.worktree, &own).await?;
        let note =
            Note { parked_for: Some(run.to_owned()), parked_at: Some(start.clone()), ..Note::default() };
        let moved = self.check_out(&own, &source, &start, note).await?;
        self.report_saved(None, moved).await.map(|()| true)
    }

    /// Within a turn: moves a worktree that is on no Work to what has landed, unless it has files that this would
    /// disturb. Commits of its own are saved first.
    pub async fn follow_landing(&self) -> Result<()> {
        let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?) else { return Ok(()) };
        let head = self.all.branches.head(self.subject.team);
        let Some(head) = head.filter(|head| note.parked_at.as_ref().is_some_and(|at| at != head)) else {
            return Ok(());
        };
        self.publish().await?;
        let own = self.git_folder(project).await?;
        if own.git().ask([&Words("checkout --quiet --detach"), &head]).await?.is_some() {
            self.worktree.write_note(Note { parked_at: Some(head), ..note })?;
        }
        Ok(())
    }

    /// Saves the files and removes the worktree, for a member that has left.
    pub async fn remove(&self) -> Result<()> {
        self.tidy().await?;
        if let (Some(project), Some(_)) = (self.repository(), self.worktree.note()?) {
            let own = self.git_folder(project).await?;
            let _alone = self.all.lock(&project.path).await;
            self.vacate(&self.worktree, &own).await?;
            file::remove(&self.worktree.path()).map_err(file::at(&self.worktree.path()))?;
        }
        self.all.runner.home.clear_scratch(self.folder())
    }

    /// Puts on record where files have been saved.
    async fn report_saved(
        &self,
        work: Option<WorkId>,
        places: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        for git_ref in Vec::from_iter(places) {
            let saved =
                v1::FilesSaved { work_id: work.map(|work| work.to_string()), git_ref, has_commits: false };
            self.all.journal.report(self.subject, Report::FilesSaved(saved)).await?;
        }
        Ok(())
    }

    /// Brings the Work's branch in the user's repository up to date, and returns the commit that is checked out.
    /// Commits that belong to no Work are set aside there.
    pub async fn publish(&self) -> Result<Option<String>> {
        let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?) else {
            return Ok(None);
        };
        let own = self.git_folder(project).await?;
        let head = own.git().commit("HEAD").await?;
        if note.work.is_some() && head != note.published {
            let _alone = self.all.lock(&project.path).await;
            self.report_saved(note.work, self.worktree.publish(&own).await?).await?;
        } else if let Some(head) = head.as_ref().filter(|_| note.work.is_none() && head != note.parked_at)
            && own.checkout().commit(head).await?.is_none()
        {
            own.export(head).await?;
            let git_ref = set_aside(own.checkout(), &note.branch, head).await?;
            let saved = v1::FilesSaved { work_id: None, git_ref, has_commits: true };
            self.all.journal.report(self.subject, Report::FilesSaved(saved)).await?;
        }
        Ok(head)
    }

    /// What a submission of `revision`, or of HEAD if that is empty, would hand in. The commit is kept reachable.
    pub async fn examine(&self, revision: &str) -> Result<v1::WorktreeFinding> {
        healing::persistently(|| self.examine_once(revision)).await
    }

    async fn examine_once(&self, revision: &str) -> Result<v1::WorktreeFinding> {
        let Some(project) = self.repository() else {
            return Ok(v1::WorktreeFinding::default());
        };
        let own = self.git_folder(project).await?;
        let head = self.publish().await?;
        let commit = if revision.is_empty() { head } else { own.git().commit(revision).await? };
        let mut dirty_files =
            own.git().dirty_files(&self.worktree.note()?.unwrap_or_default().expected).await?;
        for inner in own.added_submodules().await? {
            let name = inner.worktree.strip_prefix(&own.worktree).unwrap_or(&inner.worktree);
            dirty_files.extend(
                inner.git().dirty_files(&[]).await?.iter().map(|file| name.join(file).display().to_string()),
            );
            // The candidate may point to a commit that only this worktree has.
            if let Some(commit) = inner.git().commit("HEAD").await? {
                inner.export(&commit).await?;
                keep_submitted(inner.checkout(), &commit).await?;
            }
        }
        dirty_files.truncate(100);
        if let Some(commit) = commit.as_ref().filter(|_| dirty_files.is_empty() || !revision.is_empty()) {
            own.export(commit).await?;
            keep_submitted(own.checkout(), commit).await?;
        }
        let work_id = self.work()?.map(|id| id.to_string()).unwrap_or_default();
        Ok(v1::WorktreeFinding { work_id, commit: commit.unwrap_or_default(), dirty_files })
    }

    /// For a worktree that has stayed on `branch` while the user's repository may have moved on. If the branch has no
    /// commit of its own, it follows what has landed.
    pub async fn refresh(&self, branch: &str) -> Result<()> {
        let Some(project) = self.repository() else { return Ok(()) };
        let own = self.git_folder(project).await?;
        if let Some(head) = self.all.branches.head(self.subject.team) {
            own.git().ask([&Words("merge --quiet --ff-only"), &head]).await?;
        }
        own.refresh_refs(branch).await
    }
}

impl Workspaces {
    /// For somebody who wants `revision` now: if it is a branch that a member is working on, it is brought up to date.
    pub async fn publish_branch(&self, project: &Project, revision: &str) -> Result<()> {
        let Some(branch) = revision.strip_prefix("refs/heads/") else { return Ok(()) };
        let teams = file::entries(&self.runner.home.workspaces());
        let found = teams.flat_map(|team| worktrees_in(&team.path())).find(|(_, note)| note.branch == branch);
        let Some((worktree, note)) = found.filter(|(_, note)| note.version == worktree::VERSION) else {
            return Ok(());
        };
        let theirs = self.git_folder_of(project, &worktree, &note).await?;
        let _alone = self.lock(&project.path).await;
        worktree.publish(&theirs).await.map(drop)
    }

    /// Of a member whose session is not at hand.
    async fn git_folder_of(&self, project: &Project, worktree: &Worktree, note: &Note) -> Result<GitFolder> {
        let ceiling = if note.confined { Ceiling::WorkspaceWrite } else { Ceiling::FullAccess };
        worktree.git_folder(&self.runner, project, ceiling, CacheUser::Members).await
    }
}

/// Those of a Team's members.
fn worktrees_in(team_folder: &Path) -> Vec<(Worktree, Note)> {
    let worktrees = file::entries(team_folder).map(|entry| Worktree(entry.path()));
    worktrees.filter_map(|worktree| Some((worktree.clone(), worktree.note().ok()??))).collect()
}
