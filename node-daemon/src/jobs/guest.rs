//! Checks for Teams that are on other Nodes. This one takes them as a runner does, under leases.

use std::{convert::Infallible, sync::Arc, time::Duration};

use harness_proto::{
    Error, Name, Result,
    ids::{InstanceId, TeamId},
    limits::WAIT_MS,
    v1::{self, GateStatus},
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, info_span};
use uuid::Uuid;

use super::{Jobs, check::Site};
use crate::{
    checking::settlement,
    config::{Ceiling, Config},
    git::{Git, Source},
};

/// After a call that failed.
const PAUSE: Duration = Duration::from_secs(2);

/// One of this Node's places to run a check, at the service of one Team.
struct Guest {
    jobs: Arc<Jobs>,
    team: TeamId,
    name: Name,
    project: String,
    instance: InstanceId,
    stop: CancellationToken,
}

impl Jobs {
    pub fn check_for(self: &Arc<Self>, desired: v1::DesiredChecking) -> Result<()> {
        let (team, name) = (desired.team_id.parse()?, Name::parse("Team name", &desired.team)?);
        let mut guests = self.guests.lock();
        let Some(project) = desired.project else {
            guests.remove(&team);
            return Ok(());
        };
        guests.entry(team).or_insert_with(|| {
            let stop = self.stopping.child_token();
            for _ in 0..self.checks_at_once {
                let (jobs, instance, span) =
                    (self.clone(), InstanceId::generate(), info_span!("guest", team = %name));
                let guest = Guest {
                    jobs,
                    team,
                    name: name.clone(),
                    project: project.clone(),
                    instance,
                    stop: stop.clone(),
                };
                self.tasks.spawn(guest.serve().instrument(span));
            }
            stop.drop_guard()
        });
        Ok(())
    }
}

impl Guest {
    fn scope(&self) -> Option<v1::Scope> {
        Some(v1::Scope { team: self.team.to_string(), ..Default::default() })
    }

    async fn serve(self) {
        while !self.stop.is_cancelled() {
            if let Err(error) = self.next().await {
                debug!(%error, "a check for another Node's Team came to nothing");
                self.stop.run_until_cancelled(sleep(PAUSE)).await;
            }
        }
    }

    async fn next(&self) -> Result<()> {
        let take = async {
            // This Node's own Teams come first.
            drop(self.jobs.permits.acquire().await);
            self.jobs
                .uplink
                .call(v1::TakeLeaseRequest {
                    scope: self.scope(),
                    idempotency_key: Uuid::now_v7().to_string(),
                    wait_ms: WAIT_MS,
                    only_checks: true,
                    instance_id: self.instance.to_string(),
                    ..Default::default()
                })
                .await
        };
        let Some(lease) =
            self.stop.run_until_cancelled(take).await.transpose()?.and_then(|taken| taken.lease)
        else {
            return Ok(());
        };
        let (stop, _busy) = (self.stop.child_token(), self.jobs.workspaces.activity.begin());
        let mut checked = std::pin::pin!(self.check(&lease, &stop));
        let checked = tokio::select! {
            checked = &mut checked => checked,
            Err(lost) = self.renew(&lease) => {
                stop.cancel();
                return checked.await.and(Err(lost));
            }
        };
        if stop.is_cancelled() {
            return Ok(());
        }
        let trouble = |error: Error| v1::Verdict {
            status: GateStatus::Error.into(),
            detail: error.message,
            ..Default::default()
        };
        let request = v1::SettleLeaseRequest {
            scope: self.scope(),
            ..settlement(&lease, self.instance, checked.unwrap_or_else(trouble))
        };
        self.stop
            .run_until_cancelled(self.jobs.uplink.call_until_answered(request))
            .await
            .transpose()
            .map(drop)
    }

    /// While the control plane cannot be reached, the check goes on.
    async fn renew(&self, lease: &v1::Lease) -> Result<Infallible> {
        let (lease_id, instance_id) = (lease.id.clone(), self.instance.to_string());
        let request =
            v1::RenewLeaseRequest { scope: self.scope(), lease_id, wait_ms: lease.term_ms / 4, instance_id };
        loop {
            self.jobs.uplink.call_until_answered(request.clone()).await?;
        }
    }

    async fn check(&self, lease: &v1::Lease, stop: &CancellationToken) -> Result<v1::Verdict> {
        let (task, config) = (lease.check.clone().unwrap_or_default(), Config::load(&self.jobs.home)?);
        let own =
            config.projects.iter().find(|(name, _)| name.matches(&self.project)).map(|(_, it)| it.clone());
        let own = own
            .ok_or_else(|| Error::internal(format!("that Node no longer has a project {}", self.project)))?;
        self.fetch(Git::at(&own.path), lease).await?;
        let source = Source::lent(
            own,
            task.base.clone(),
            task.base.clone(),
            task.settings.clone().unwrap_or_default(),
        )?;
        let site = Site {
            jobs: &self.jobs,
            folder: self.jobs.home.team_folder(&self.name, self.team),
            source: &source,
            ceiling: Ceiling::from(lease.permission()).min(config.ceiling),
            is_guest: true,
            stop,
        };
        site.check(&task).await
    }

    /// The last commit is kept, so that the next bundle has only what is new.
    async fn fetch(&self, git: Git<'_>, lease: &v1::Lease) -> Result<()> {
        let read = |haves: Vec<String>, offset: u64| {
            let (scope, lease_id) = (self.scope(), lease.id.clone());
            self.jobs.uplink.call(v1::ReadBundleRequest {
                scope,
                lease_id,
                haves,
                offset,
                ..Default::default()
            })
        };
        git.fetch_bundle(lease.commit(), git, read).await?;
        git.run_retrying([&"update-ref", &format!("refs/harness/checked/{}", self.name), &lease.commit()])
            .await
            .map(drop)
    }
}
