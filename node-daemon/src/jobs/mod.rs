//! What the control plane wants of each Team's repository: one task for each, which runs the jobs that are listed,
//! stops those that no longer are, and keeps the integration branch where the board says that it is.

mod branch;
mod check;
mod copies;
pub mod github;
mod inheritance;
mod inspection;
mod job;
mod landing;
mod rewriting;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_proto::{Code, Error, Name, Result, ids::TeamId, v1};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_util::{sync::DropGuard, task::TaskTracker};
use tracing::{Instrument, info_span, warn};

use self::branch::Lookout;
pub use self::{
    check::try_checks,
    job::{Job, Outcome, verdict},
};
use crate::{
    Daemon,
    config::{Config, Project},
    earlier_tests::Listings,
    git::command::Git,
    lock,
};

/// How late a commit to the base is noticed. Each look is one git process, for a Team with an open run.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// Enough for a stopped check's processes to be ended.
const WIND_DOWN: Duration = Duration::from_secs(6);
const CATCH_UP: Duration = Duration::from_secs(20);

pub struct Repositories {
    desired: Mutex<HashMap<TeamId, watch::Sender<v1::DesiredRepository>>>,
    tasks: TaskTracker,
    /// One for each check that may run at once, and the worktrees that those are in.
    permits: Semaphore,
    in_use: Mutex<HashSet<PathBuf>>,
    listings: Listings,
    /// The refs that hold what was found on a Team's branch, until the control plane has heard of them.
    rescued: Mutex<HashMap<TeamId, String>>,
}

/// One Team's repository.
#[derive(Clone)]
pub struct Repository {
    pub daemon: Arc<Daemon>,
    team: TeamId,
    name: Name,
    desired: watch::Receiver<v1::DesiredRepository>,
}

/// It never waits, so whatever follows on the Node's stream finds this already known.
pub fn want(daemon: &Arc<Daemon>, desired: v1::DesiredRepository) -> Result<()> {
    let (team, repositories) = (desired.team_id.parse()?, &daemon.repositories);
    let is_new = {
        let mut all = lock(&repositories.desired);
        let is_new = !all.contains_key(&team);
        all.entry(team).or_default().send_replace(desired);
        is_new
    };
    if is_new {
        let repository = Repository::of(daemon, team)?;
        let span = info_span!("repository", team = %repository.name);
        repositories.tasks.spawn(repository.follow().instrument(span));
    }
    Ok(())
}

impl Repositories {
    pub fn new(config: &Config) -> Self {
        let (desired, tasks, in_use, listings, rescued) = Default::default();
        Self {
            desired,
            tasks,
            permits: Semaphore::new(config.checks_at_once.get().min(1024)),
            in_use,
            listings,
            rescued,
        }
    }

    fn subscribe(&self, team: TeamId) -> Option<watch::Receiver<v1::DesiredRepository>> {
        lock(&self.desired).get(&team).map(watch::Sender::subscribe)
    }

    fn integration(&self, team: TeamId) -> Option<v1::Integration> {
        self.subscribe(team)?.borrow().integration.clone()
    }

    /// The head of a Team's integration branch, as the board has it.
    pub fn head(&self, team: TeamId) -> Option<String> {
        self.integration(team)?.head
    }

    /// Returns once this Node has heard of `head`, or of a later one.
    pub async fn catch_up(&self, daemon: &Daemon, team: TeamId, head: Option<String>) -> Result<()> {
        let (Some(mut desired), Some(wanted)) = (self.subscribe(team), head) else { return Ok(()) };
        let project = Config::load(&daemon.home)?.project(&desired.borrow_and_update().project_id)?;
        while !Git::at(&project.path).contains(&self.head(team).unwrap_or_default(), &wanted).await? {
            let news = timeout(CATCH_UP, desired.changed()).await;
            news.map_err(|_| Error::unavailable("this Node has not heard of the last landing"))?
                .map_err(Error::internal)?;
        }
        Ok(())
    }

    /// For when the daemon is stopping.
    pub async fn wind_down(&self) {
        self.tasks.close();
        timeout(WIND_DOWN, self.tasks.wait()).await.ok();
    }
}

impl Repository {
    pub fn of(daemon: &Arc<Daemon>, team: TeamId) -> Result<Self> {
        let desired = daemon.repositories.subscribe(team).ok_or_else(|| {
            Code::NotReady.because(
                "the Team has had no run in its repository",
                "Open one with `harness team-run create`.",
            )
        })?;
        let name = Name::parse("Team name", &desired.borrow().team)?;
        Ok(Self { daemon: daemon.clone(), team, name, desired })
    }

    pub fn project(&self) -> Result<Project> {
        let id = self.desired.borrow().project_id.clone();
        Config::load(&self.daemon.home)?.project(&id)
    }

    pub fn head(&self) -> Option<String> {
        self.daemon.repositories.head(self.team)
    }

    fn branch(&self) -> String {
        self.daemon.repositories.integration(self.team).unwrap_or_default().branch
    }

    async fn follow(mut self) {
        let (daemon, mut lookout) = (self.daemon.clone(), Lookout::default());
        let mut jobs: HashMap<String, DropGuard> = HashMap::new();
        while !daemon.stopping.is_cancelled() {
            let desired = self.desired.borrow_and_update().clone();
            jobs.retain(|id, _| desired.jobs.iter().any(|job| job.id == *id));
            for wanted in &desired.jobs {
                jobs.entry(wanted.id.clone()).or_insert_with(|| {
                    let job = Job::new(self.clone(), wanted.clone(), daemon.stopping.child_token());
                    let guard = job.stop.clone().drop_guard();
                    let span = job.span();
                    daemon.repositories.tasks.spawn(job.run().instrument(span));
                    guard
                });
            }
            let looked = match desired.retired {
                true => self.retire().await,
                false => lookout.look(&self, &desired).await,
            };
            let is_settled =
                looked.inspect_err(|error| warn!(%error, "cannot report on a repository")).is_ok();
            let is_watched = desired.integration.is_some_and(|it| desired.in_run || it.trouble.is_some());
            let patience =
                if is_settled && (desired.retired || !is_watched) { Duration::MAX } else { LOOK_INTERVAL };
            daemon.stopping.run_until_cancelled(timeout(patience, self.desired.changed())).await;
        }
    }

    async fn retire(&self) -> Result<()> {
        if let Err(error) = self.remove_check_worktrees().await {
            warn!(%error, "an archived Team's check worktrees were left in place");
        }
        self.report(v1::ReportRepositoryRequest { retired: true, ..Default::default() }).await
    }

    async fn report(&self, request: v1::ReportRepositoryRequest) -> Result<()> {
        let (connection, team_id) = (self.daemon.uplink.current()?, self.team.to_string());
        connection
            .within(connection.client().report_repository(v1::ReportRepositoryRequest { team_id, ..request }))
            .await
            .map(drop)
    }
}
