//! Each Team's integration branch as the board has it, and moving the real one there.

use std::{collections::HashMap, time::Duration};

use harness_proto::{Code, Error, Result, ids::TeamId, v1};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

use crate::{
    config::{Config, Project, home::NodeHome},
    git::{Git, Source, refs::saved_ref},
};

const CATCH_UP: Duration = Duration::from_secs(20);

/// Where another Node's Team starts its Work. This Node has both commits.
#[derive(Clone)]
pub struct Start {
    pub source: Source,
    pub head: Option<String>,
}

#[derive(Default)]
pub struct Branches {
    desired: Mutex<HashMap<TeamId, watch::Sender<v1::DesiredRepository>>>,
    /// For the Teams that this Node helps: where their Work starts, as last fetched.
    starts: Mutex<HashMap<TeamId, Start>>,
}

impl Branches {
    /// The first time for a Team, it returns the way to hear of later updates.
    pub fn update(
        &self,
        team: TeamId,
        desired: v1::DesiredRepository,
    ) -> Option<watch::Receiver<v1::DesiredRepository>> {
        let mut all = self.desired.lock();
        let is_new = !all.contains_key(&team);
        let sender = all.entry(team).or_default();
        sender.send_replace(desired);
        is_new.then(|| sender.subscribe())
    }

    pub fn project(&self, home: &NodeHome, team: TeamId) -> Result<Project> {
        let desired = self.subscribe(team).ok_or_else(|| {
            Code::NotReady.because(
                "the Team has had no run in its repository",
                "Open one with `harness team-run create`.",
            )
        })?;
        let id = desired.borrow().project_id.clone();
        Config::load(home)?.project(&id)
    }

    pub fn subscribe(&self, team: TeamId) -> Option<watch::Receiver<v1::DesiredRepository>> {
        self.desired.lock().get(&team).map(watch::Sender::subscribe)
    }

    fn integration(&self, team: TeamId) -> Option<v1::Integration> {
        self.subscribe(team)?.borrow().integration.clone()
    }

    /// The head of a Team's integration branch, as the board has it.
    pub fn head(&self, team: TeamId) -> Option<String> {
        self.start(team).map_or_else(|| self.integration(team)?.head, |start| start.head)
    }

    pub fn start(&self, team: TeamId) -> Option<Start> {
        self.starts.lock().get(&team).cloned()
    }

    pub fn set_start(&self, team: TeamId, start: Start) {
        self.starts.lock().insert(team, start);
    }

    /// Returns once this Node has heard of `head`, or of a later one.
    pub async fn catch_up(&self, home: &NodeHome, team: TeamId, head: Option<String>) -> Result<()> {
        let (Some(mut desired), Some(wanted)) = (self.subscribe(team), head) else { return Ok(()) };
        let project = self.project(home, team)?;
        while !Git::at(&project.path).contains(&self.head(team).unwrap_or_default(), &wanted).await? {
            let news = timeout(CATCH_UP, desired.changed()).await;
            news.map_err(|_| Error::unavailable("this Node has not heard of the last landing"))?
                .map_err(Error::internal)?;
        }
        Ok(())
    }

    /// Moves the branch if it can, and returns the head either way. The caller has the repository to itself.
    pub async fn align(&self, team: TeamId, git: Git<'_>) -> Option<String> {
        let is_due = |it: &v1::DesiredRepository| it.in_run && it.integration.iter().any(|it| !it.moved);
        let may_create = self.subscribe(team).is_some_and(|it| is_due(&it.borrow()));
        // The Team's own task reports why it cannot be moved. Work starts from the head, not from the branch.
        self.move_branch(team, git, may_create).await.ok();
        self.head(team)
    }

    /// Returns where the branch is afterwards. It leaves it alone while it has commits which the control plane has yet to
    /// hear of.
    pub async fn move_branch(&self, team: TeamId, git: Git<'_>, may_create: bool) -> Result<Option<String>> {
        let Some(v1::Integration { branch, head: Some(head), .. }) = self.integration(team) else {
            return Ok(None);
        };
        let name = format!("refs/heads/{branch}");
        let tip = git.commit(&name).await?;
        if tip.as_ref().map_or(!may_create, |tip| *tip == head)
            || self.subscribe(team).is_some_and(|it| may_restart(&it.borrow()))
        {
            return Ok(tip);
        }
        if let Some(checked_out) = git.checked_out_in(&name).await? {
            let cause = format!("it is checked out in {checked_out}, and is moved once it no longer is");
            return Err(Code::NotReady.because(cause, "Run `git switch --detach` there."));
        }
        if let Some(commit) = &tip
            && is_unknown(git, &branch, commit, &head).await?
        {
            return Ok(tip);
        }
        git.run([&"update-ref", &"-m", &"harness: follow the board", &name, &head, &tip.unwrap_or_default()])
            .await?;
        Ok(Some(head))
    }
}

/// Whether `tip` has commits that are neither in the board's head nor set aside.
pub async fn is_unknown(git: Git<'_>, branch: &str, tip: &str, head: &str) -> Result<bool> {
    Ok(tip != head && !git.contains(head, tip).await? && git.commit(&saved_ref(branch, tip)).await?.is_none())
}

/// Whether a sync has yet to see if the user has deleted the branch.
pub fn may_restart(desired: &v1::DesiredRepository) -> bool {
    desired.jobs.iter().any(|job| matches!(&job.task, Some(v1::job::Task::Sync(sync)) if sync.may_restart))
}
