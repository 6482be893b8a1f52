//! What the control plane wants of each Team's repository: one task for each, which runs the jobs that are listed,
//! stops those that no longer are, and keeps the integration branch where the board says that it is.

mod batch;
mod branch;
mod changes;
mod check;
mod copies;
pub mod github;
mod guest;
mod inheritance;
mod inspection;
mod job;
mod merged_take;
mod new_tests;
mod own_commits;
mod preview;
mod rewriting;
mod sync;

use std::{
    collections::{HashMap, HashSet},
    mem::replace,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use harness_proto::{Name, Result, ids::TeamId, v1};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::{Instrument, info_span, warn};

pub use self::check::try_checks;
use self::{
    branch::BranchWatcher,
    job::{Job, Outcome, merged, obstructed, vacuous, verdict},
    preview::Previews,
};
use crate::{
    branches::Branches,
    config::{Config, Project, home::NodeHome},
    earlier_tests::Listings,
    runner::CommandRunner,
    uplink::Uplink,
    workspace::Workspaces,
};

/// How late a commit to the base is noticed. Each look is one git process, for a Team with an open run.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// Enough for a stopped check's processes to be ended.
const WIND_DOWN: Duration = Duration::from_secs(6);

/// What the repositories' tasks and their jobs share.
pub struct Jobs {
    home: NodeHome,
    runner: Arc<CommandRunner>,
    branches: Arc<Branches>,
    workspaces: Arc<Workspaces>,
    uplink: Arc<Uplink>,
    stopping: CancellationToken,
    tasks: TaskTracker,
    /// One for each check that may run at once, and the worktrees that those are in.
    permits: Semaphore,
    checks_at_once: usize,
    in_use: Mutex<HashSet<PathBuf>>,
    listings: Listings,
    previews: Previews,
    /// The other Nodes' Teams whose checks this one takes.
    guests: Mutex<HashMap<TeamId, DropGuard>>,
}

/// One Team's repository.
#[derive(Clone)]
pub struct Repository {
    jobs: Arc<Jobs>,
    team: TeamId,
    name: Name,
    desired: watch::Receiver<v1::DesiredRepository>,
}

impl Jobs {
    pub fn new(
        workspaces: Arc<Workspaces>,
        uplink: Arc<Uplink>,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let (runner, branches) = (workspaces.runner.clone(), workspaces.branches.clone());
        let checks_at_once = Config::load(&runner.home)?.checks_at_once.get().min(1024);
        let (home, (tasks, in_use, listings, previews, guests)) = (runner.home.clone(), Default::default());
        Ok(Self {
            home,
            runner,
            branches,
            workspaces,
            uplink,
            stopping,
            tasks,
            permits: Semaphore::new(checks_at_once),
            checks_at_once,
            guests,
            in_use,
            listings,
            previews,
        })
    }

    /// It never waits, so whatever follows on the Node's stream finds this already known.
    pub fn want(self: &Arc<Self>, desired: v1::DesiredRepository) -> Result<()> {
        let (team, name) = (desired.team_id.parse()?, Name::parse("Team name", &desired.team)?);
        if let Some(desired) = self.branches.update(team, desired) {
            let span = info_span!("repository", team = %name);
            self.tasks
                .spawn(Repository { jobs: self.clone(), team, name, desired }.follow().instrument(span));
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
    fn project(&self) -> Result<Project> {
        self.jobs.branches.project(&self.jobs.home, self.team)
    }

    fn head(&self) -> Option<String> {
        self.jobs.branches.head(self.team)
    }

    fn branch(&self) -> String {
        self.desired.borrow().integration.clone().unwrap_or_default().branch
    }

    async fn follow(mut self) {
        let (shared, mut watcher) = (self.jobs.clone(), BranchWatcher::default());
        let mut jobs: HashMap<String, DropGuard> = HashMap::new();
        let mut batches: Vec<u64> = Vec::new();
        while !shared.stopping.is_cancelled() {
            let desired = self.desired.borrow_and_update().clone();
            jobs.retain(|id, _| desired.jobs.iter().any(|job| job.id == *id));
            for wanted in &desired.jobs {
                jobs.entry(wanted.id.clone()).or_insert_with(|| {
                    let job = Job::new(self.clone(), wanted.clone(), shared.stopping.child_token());
                    let guard = job.stop.clone().drop_guard();
                    let span = job.span();
                    shared.tasks.spawn(job.run().instrument(span));
                    guard
                });
            }
            if replace(&mut batches, desired.batches.clone()).iter().any(|old| !desired.batches.contains(old))
            {
                // What is left is removed with the next.
                self.forget_batches_but(&desired.batches).await.ok();
            }
            let looked = match desired.retired {
                true => self.retire().await,
                false => watcher.look(&self, &desired).await,
            };
            let is_settled =
                looked.inspect_err(|error| warn!(%error, "cannot report on a repository")).is_ok();
            let is_watched = desired.integration.is_some_and(|it| desired.in_run || it.trouble.is_some());
            let patience =
                if is_settled && (desired.retired || !is_watched) { Duration::MAX } else { LOOK_INTERVAL };
            shared.stopping.run_until_cancelled(timeout(patience, self.desired.changed())).await;
        }
    }

    async fn retire(&self) -> Result<()> {
        if let Err(error) = self.remove_check_worktrees().await {
            warn!(%error, "an archived Team's check worktrees were left in place");
        }
        self.report(v1::ReportRepositoryRequest { retired: true, ..Default::default() }).await.map(drop)
    }

    async fn report(&self, request: v1::ReportRepositoryRequest) -> Result<v1::ReportRepositoryResponse> {
        let request = v1::ReportRepositoryRequest { team_id: self.team.to_string(), ..request };
        self.jobs.uplink.current()?.call(request).await
    }
}
