//! `work check`: a Work's gates, run before it is submitted. The verdicts of its checks are kept in memory, for the
//! caller's next question and for a submission of the same files.

use std::{collections::HashMap, sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Gate, Name, Result,
    v1::{self, GateStatus, job::Task},
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use tokio_util::sync::DropGuard;

use super::{Job, Jobs, Outcome, Repository, inspection::Purpose, verdict};
use crate::git::Source;

/// How long one call waits for the checks. It is well inside a query's lifetime.
const PATIENCE: Duration = Duration::from_secs(8);
/// What is copied from the user's checkout, and the machine itself, can change under a verdict.
const LIFETIME: Duration = Duration::from_hours(1);

/// The last of each check of each Work.
#[derive(Default)]
pub struct Previews(Mutex<HashMap<(String, String), Preview>>);

struct Preview {
    /// All that the verdict depends on.
    inputs: String,
    verdict: watch::Receiver<Option<v1::Verdict>>,
    began: Instant,
    /// A caller has had it. If it is no pass, the next one wants another try.
    is_shown: bool,
    /// An earlier try on the same files did not pass.
    has_failed: bool,
    _stop: DropGuard,
}

impl Preview {
    fn status(&self) -> Option<GateStatus> {
        self.verdict.borrow().as_ref().map(v1::Verdict::status)
    }

    fn serves(&self, inputs: &str) -> bool {
        self.inputs == inputs && (self.status() == Some(GateStatus::Passed) || !self.is_shown)
    }
}

impl Jobs {
    /// Starts the checks that are not under way, and says how far all have come.
    pub async fn preview(self: &Arc<Self>, team: &str, wanted: v1::Job) -> Result<v1::Inspection> {
        let (deadline, team) = (Instant::now() + PATIENCE, team.parse()?);
        let source = Source::read(&self.branches.project(&self.home, team)?).await?;
        let (Some(desired), Some(Task::Inspect(task))) = (self.branches.subscribe(team), wanted.task.clone())
        else {
            return Err(Error::internal("a check was asked for without its task"));
        };
        let name = Name::parse("Team name", &desired.borrow().team)?;
        let job =
            Job::new(Repository { jobs: self.clone(), team, name, desired }, wanted, self.stopping.clone());
        let mut found = match job.inspect(&source, &task, Purpose::Preview).await? {
            Outcome::Inspected(found) if !found.commit.is_empty() => found,
            Outcome::Obstructed(obstacle) => {
                return Err(
                    Code::GateNotPassed.because(obstacle.detail, "Its checks run once that is put right.")
                );
            }
            _ => {
                return Err(Code::NotFound.because(
                    "that Work has no commits on the Team's Node",
                    "Name one with --candidate-revision.",
                ));
            }
        };
        let candidate = v1::Candidate {
            revision: found.commit.clone(),
            fork: found.fork.clone(),
            ..job.candidate.clone()
        };
        let job = Job { candidate, ..job };
        let inputs = job.inputs(&source, &found.commit, &found.fork).await?;
        let mut checks: Vec<Gate> = Vec::new();
        for gate in task.gates.iter().chain(&found.default_gates) {
            let gate: Gate = gate.parse()?;
            checks.extend(Some(gate).filter(|gate| gate.is_check() && !checks.contains(gate)));
        }
        let running = Vec::from_iter(checks.iter().map(|gate| job.begin_preview(&source, gate, &inputs)));
        for (gate, mut outcome) in checks.iter().zip(running) {
            timeout_at(deadline, outcome.wait_for(Option::is_some)).await.ok();
            let pending = || verdict(gate, GateStatus::Pending, &found.commit, "it is running");
            found.verdicts.push(outcome.borrow().clone().unwrap_or_else(pending));
        }
        if found.verdicts.iter().all(|verdict| verdict.status() != GateStatus::Pending) {
            let mut previews = self.previews.0.lock();
            let own = previews.iter_mut().filter(|((work, _), _)| *work == job.candidate.work_id);
            own.for_each(|(_, preview)| preview.is_shown = true);
        }
        Ok(found)
    }
}

impl Job {
    async fn inputs(&self, source: &Source, commit: &str, base: &str) -> Result<String> {
        let tree = source.git().tree(commit).await?;
        Ok(format!("{tree} {base} {} {}", source.digest()?, self.wanted.permission))
    }

    fn begin_preview(
        &self,
        source: &Source,
        gate: &Gate,
        inputs: &str,
    ) -> watch::Receiver<Option<v1::Verdict>> {
        let (jobs, key) = (&self.repository.jobs, (self.candidate.work_id.clone(), gate.to_string()));
        let mut previews = jobs.previews.0.lock();
        previews
            .retain(|_, preview| preview.began.elapsed() < LIFETIME || preview.verdict.borrow().is_none());
        if let Some(known) = previews.get(&key).filter(|known| known.serves(inputs)) {
            return known.verdict.clone();
        }
        let last = previews.get(&key).filter(|last| last.inputs == inputs);
        let has_failed =
            last.is_some_and(|last| last.has_failed || last.status() == Some(GateStatus::Failed));
        let (tell, outcome) = watch::channel(None);
        let (source, gate, stop) = (source.clone(), gate.clone(), jobs.stopping.child_token());
        let preview = Preview {
            inputs: inputs.to_owned(),
            verdict: outcome.clone(),
            began: Instant::now(),
            is_shown: false,
            has_failed,
            _stop: stop.clone().drop_guard(),
        };
        previews.insert(key, preview);
        let job = Job { stop, ..self.clone() };
        jobs.tasks.spawn(async move {
            let v1::Candidate { fork, revision, .. } = &job.candidate;
            // Whoever asks is waiting, and can ask again.
            let rules = Some(v1::Rules { scrutiny: v1::Scrutiny::Once.into(), ..Default::default() });
            let task = v1::CheckTask {
                gate: gate.to_string(),
                commit: revision.clone(),
                base: fork.clone(),
                rules,
                ..Default::default()
            };
            let checked = async { job.site(&source)?.check(&task).await }.await;
            tell.send_replace(Some(
                checked.unwrap_or_else(|it| verdict(&gate, GateStatus::Error, revision, it.message)),
            ))
        });
        outcome
    }

    /// The pass that `work check` got on the same files. A failure there counts as the first of `task`'s own.
    pub(super) async fn previewed(
        &self,
        source: &Source,
        task: &mut v1::CheckTask,
    ) -> Result<Option<v1::Verdict>> {
        let key = (self.candidate.work_id.clone(), task.gate.clone());
        let Some(mut preview) = self.repository.jobs.previews.0.lock().remove(&key) else { return Ok(None) };
        let Some(rules) = task.rules.as_mut().filter(|rules| rules.scrutiny() == v1::Scrutiny::Usual) else {
            return Ok(None);
        };
        if task.is_rerun
            || preview.began.elapsed() > LIFETIME
            || preview.inputs != self.inputs(source, &task.commit, &task.base).await?
        {
            return Ok(None);
        }
        let found = self
            .unless_stopped(preview.verdict.wait_for(Option::is_some))
            .await?
            .ok()
            .and_then(|it| it.clone());
        let Some(verdict) = found.filter(|verdict| verdict.status() != GateStatus::Error) else {
            return Ok(None);
        };
        if preview.has_failed || verdict.status() == GateStatus::Failed || !verdict.changed_tests.is_empty() {
            rules.set_scrutiny(v1::Scrutiny::Again);
            return Ok(None);
        }
        let detail = format!("{} (in `work check`, on the same files)", verdict.detail);
        Ok(Some(v1::Verdict { commit: task.commit.clone(), detail, ..verdict }))
    }
}
