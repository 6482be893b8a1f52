//! One job: doing it, and telling the control plane what came of it. Nothing is journalled, because a job that is
//! still wanted after a crash is listed again, and doing it twice does no harm.

use std::time::Duration;

use backon::Retryable;
pub use harness_proto::v1::report_job_request::Outcome;
use harness_proto::{
    Code, Error, Gate, Result, backoff, trace,
    v1::{self, GateStatus, job::Task},
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{Span, info_span, warn};

use super::{Repository, github, inspection::Purpose};
use crate::{git::Source, machine};

/// A job that is still listed this long after its outcome was taken is wanted again.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

const RETRIES: usize = 4;

#[derive(Clone)]
pub struct Job {
    pub repository: Repository,
    pub wanted: v1::Job,
    /// Empty for a sync, a build and a landing.
    pub candidate: v1::Candidate,
    /// Its commands and its waits give way to this. git is never stopped halfway.
    pub stop: CancellationToken,
}

pub fn verdict(gate: &Gate, status: GateStatus, commit: &str, detail: impl Into<String>) -> v1::Verdict {
    v1::Verdict {
        gate: gate.to_string(),
        status: status.into(),
        commit: commit.to_owned(),
        detail: detail.into(),
        ..Default::default()
    }
}

/// For a gate that does not apply.
pub fn vacuous(gate: &Gate, commit: &str, why: &str) -> v1::Verdict {
    v1::Verdict { vacuous: true, ..verdict(gate, GateStatus::Passed, commit, why) }
}

/// The paragraph by which GitHub closes a Work's issue, once that is in the default branch. Empty if it has none.
pub fn closing(candidate: &v1::Candidate) -> String {
    candidate.closes.as_ref().map(|issue| format!("Closes {issue}\n\n")).unwrap_or_default()
}

pub fn merged(commit: &str, detail: String) -> Outcome {
    Outcome::Merged(v1::Merge { commit: commit.to_owned(), detail, ..Default::default() })
}

/// `commit` is what it conflicts with, or empty.
pub fn obstructed(commit: &str, detail: String) -> Outcome {
    Outcome::Obstructed(v1::Merge { commit: commit.to_owned(), detail, ..Default::default() })
}

impl Job {
    pub fn new(repository: Repository, mut wanted: v1::Job, stop: CancellationToken) -> Self {
        Self { repository, candidate: wanted.candidate.take().unwrap_or_default(), wanted, stop }
    }

    pub fn span(&self) -> Span {
        let task = match self.wanted.task {
            Some(Task::Inspect(_)) => "inspect",
            Some(Task::Evaluate(_) | Task::Check(_) | Task::TryTests(_)) => "evaluate",
            Some(Task::Build(_)) => "build",
            Some(Task::Follow(_)) => "follow",
            Some(Task::Land(_)) => "land",
            Some(Task::Sync(_)) => "sync",
            Some(Task::Inherit(_)) | None => "inherit",
        };
        let (team, work) = (&*self.repository.name, &self.candidate.handle);
        let span = info_span!(parent: None, "job", otel.kind = "consumer", otel.name = task, team, work);
        trace::under(self.candidate.trace.as_deref(), span)
    }

    pub async fn run(self) {
        while !self.stop.is_cancelled() {
            let outcome = self.work_through_trouble().await.unwrap_or_else(|error| self.failure(&error));
            if let Err(refusal) = self.report(outcome).await
                && !self.stop.is_cancelled()
            {
                warn!(%refusal, job = self.wanted.id, "a job's outcome was refused");
                self.report(Outcome::Trouble(refusal.message)).await.ok();
            }
            self.stop.run_until_cancelled(sleep(REPEAT_AFTER)).await;
        }
    }

    /// It waits out a full disk, and tries again after what may be a passing fault of the machine's.
    async fn work_through_trouble(&self) -> Result<Outcome> {
        let attempt = || async {
            let (home, project) = (&self.repository.jobs.home, self.repository.project().map(|it| it.path));
            let places = [&*home.0, &home.builds(), project.as_deref().unwrap_or(&home.0)];
            self.unless_stopped(machine::wait_for_room(&places)).await??;
            self.work().await
        };
        attempt
            .retry(
                backoff(Duration::from_secs(2))
                    .with_min_delay(Duration::from_millis(200))
                    .with_max_times(RETRIES),
            )
            .when(machine::may_pass)
            .await
    }

    async fn work(&self) -> Result<Outcome> {
        if let Some(Task::Inherit(task)) = &self.wanted.task {
            return Ok(Outcome::Inherited(self.inherit(task).await));
        }
        let source = Source::read(&self.repository.project()?).await?;
        let only_watches = matches!(self.wanted.task, Some(Task::Evaluate(_) | Task::Follow(_)));
        let _busy = (!only_watches).then(|| self.repository.jobs.workspaces.activity.begin());
        match &self.wanted.task {
            Some(Task::Inspect(task)) => self.inspect(&source, task, Purpose::Submission).await,
            Some(Task::Evaluate(gate)) => github::watch(self, &source, gate.parse()?, None).await,
            Some(Task::Check(task)) => self.evaluate(&source, task).await,
            Some(Task::Build(task)) => self.build(&source, task).await,
            Some(Task::Follow(task)) => github::watch(self, &source, Gate::PullRequest, Some(task)).await,
            Some(Task::Land(task)) => self.land(&source, task).await,
            Some(Task::Sync(task)) => self.sync(source, task).await,
            Some(Task::TryTests(task)) => self.try_tests(&source, task).await,
            Some(Task::Inherit(_)) | None => {
                Err(Code::CapabilityUnsupported
                    .because("this Node's Harness is too old for that", "Upgrade it."))
            }
        }
    }

    async fn evaluate(&self, source: &Source, task: &v1::CheckTask) -> Result<Outcome> {
        if task.settings.as_ref().map(|settings| &settings.digest) != Some(&source.digest()?) {
            return Ok(Outcome::Outdated(v1::Outdated {}));
        }
        let mut task = task.clone();
        let mut verdict = match self.previewed(source, &mut task).await? {
            Some(verdict) => verdict,
            None => self.site(source)?.check(&task).await?,
        };
        // Other Work may have landed meanwhile, and a pass is what wakes a reviewer.
        if task.is_candidate && verdict.status() == GateStatus::Passed {
            verdict.conflicts = self.conflicts(source, &task.commit).await?;
        }
        Ok(Outcome::Judged(verdict))
    }

    /// The files in which `commit` conflicts with the integration branch as it is now.
    pub(super) async fn conflicts(&self, source: &Source, commit: &str) -> Result<Vec<String>> {
        let Some(head) = self.repository.head() else { return Ok(Vec::new()) };
        Ok(source.git().merge_tree(&head, commit).await?.err().unwrap_or_default())
    }

    /// What could not be done is never held against the author.
    fn failure(&self, error: &Error) -> Outcome {
        let cause = format!("{}. {}", error.message, error.next_step);
        let gate = match &self.wanted.task {
            Some(Task::Evaluate(gate) | Task::Check(v1::CheckTask { gate, .. })) => gate.parse().ok(),
            Some(Task::Follow(_)) => Some(Gate::PullRequest),
            Some(Task::TryTests(_)) => return Outcome::TriedTests(v1::TriedTests { fail: None }),
            _ => None,
        };
        match gate {
            Some(gate) => Outcome::Judged(verdict(&gate, GateStatus::Error, &self.candidate.revision, cause)),
            None => Outcome::Trouble(cause),
        }
    }

    /// Keeps trying until the control plane has it, refuses it, or no longer wants the job.
    pub async fn report(&self, outcome: Outcome) -> Result<()> {
        let is_check = matches!(self.wanted.task, Some(Task::Check(_)));
        let request = v1::ReportJobRequest {
            team_id: self.repository.team.to_string(),
            job_id: self.wanted.id.clone(),
            work_id: Some(self.candidate.work_id.clone()).filter(|id| !id.is_empty() && !is_check),
            outcome: Some(outcome),
        };
        self.unless_stopped(self.repository.jobs.uplink.call_until_answered(request)).await?.map(drop)
    }

    pub async fn unless_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        unless_stopped(&self.stop, future).await
    }
}

pub async fn unless_stopped<T>(stop: &CancellationToken, future: impl Future<Output = T>) -> Result<T> {
    let outcome = stop.run_until_cancelled(future).await;
    outcome.ok_or_else(|| Code::NotReady.because("the job is no longer wanted", "Nothing."))
}
