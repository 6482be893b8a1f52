//! The gates that GitHub decides, and landing by pull request. Each is polled until it is settled.

mod api;
mod checks;
mod issues;
mod pull;
mod push;
mod remote;
mod take;

use std::time::Duration;

use backon::BackoffBuilder;
use harness_proto::{
    Code, Gate, Result, backoff,
    limits::TEXT_BYTES,
    text::clip,
    v1::{self, GateStatus},
};
use serde::de::IgnoredAny;
use tokio::time::sleep;

use self::{
    api::Api,
    checks::Checks,
    pull::{Published, Pull},
};
pub use self::{
    api::parse_root,
    issues::{Issue, labelled},
    take::TakePull,
};
use super::{Job, Outcome, merged, obstructed, verdict};
use crate::{config::Config, earlier_tests::Change, git::Source};

/// How many polls a merged pull request with no checks is given for some to appear. After that it is taken for one
/// in a repository that has none.
const POLLS_FOR_CHECKS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Whether this machine's token can read all that a gate needs. It returns the repository's name there.
pub async fn check(source: &Source) -> Result<String> {
    let mut api = Api::connect(source).await?;
    api.get::<IgnoredAny>("").await?;
    let commit = format!("commits/{}", source.commit);
    let lists = [
        ("pull requests", "pulls".to_owned()),
        ("check runs, which takes a classic token or `gh auth login`", format!("{commit}/check-runs")),
        ("commit statuses", format!("{commit}/status")),
        ("workflow runs", "actions/runs".to_owned()),
    ];
    for (what, path) in lists {
        if let Some(error) = api.probe(&path).await.err().filter(|error| error.code == Code::NotAuthorized) {
            return Err(error.within(format!("the token cannot read {what}")));
        }
    }
    Ok(api.repository)
}

/// What one poll found.
enum Poll {
    /// It goes on. The verdict says how it stands.
    Again(Outcome),
    Settled(Outcome),
}

struct Watch<'a> {
    api: Api,
    job: &'a Job,
    source: &'a Source,
    gate: Gate,
    /// The pull request that Harness has opened.
    number: Option<u64>,
    address: Option<String>,
    polls_without_checks: u32,
    /// GitHub runs the candidate's own tests and workflows, and cannot be given the earlier ones.
    changed_tests: Vec<String>,
}

/// `task` is for the pull request that Harness itself opens.
pub async fn watch(job: &Job, source: &Source, gate: Gate, task: Option<&v1::FollowTask>) -> Result<Outcome> {
    let interval =
        Duration::from_secs(Config::load(&job.repository.jobs.home)?.github_poll_seconds.get().into());
    let address = task.and_then(|task| task.pull_request.clone());
    let number = address.as_ref().and_then(|address| address.rsplit('/').next()?.parse().ok());
    let (from, to) = (&job.candidate.fork, &job.candidate.revision);
    let change = Change { git: source.git(), from, to, patterns: source.settings.tests() };
    let (changed_tests, api) = (change.edited_tests().await?, Api::connect(source).await?);
    let mut watch = Watch { api, job, source, gate, number, address, polls_without_checks: 0, changed_tests };
    let (mut delays, mut told) = (backoff(interval * 10).build(), None);
    loop {
        let poll = match (task, watch.gate.clone()) {
            (Some(task), _) => watch.own_pull_request(task).await,
            (_, Gate::GithubChecks(only)) => watch.checks(only.as_deref()).await,
            _ => watch.claimed_pull_request().await,
        };
        let (status, pause) = match poll {
            Ok(Poll::Settled(outcome)) => return Ok(outcome),
            Ok(Poll::Again(status)) => (status, Some(interval)),
            Err(error) if error.code == Code::Unavailable => {
                let asked =
                    error.number(api::WAIT_SECONDS).map(|it| Duration::from_secs(it.max(0) as u64 + 1));
                (watch.pending(format!("{}; trying again", error.message)), asked)
            }
            Err(error) => return Err(error),
        };
        if told.as_ref() != Some(&status) {
            job.report(status.clone()).await?;
            told = Some(status);
        }
        let pause = match pause {
            Some(pause) => {
                delays = backoff(interval * 10).build();
                pause.min(LONGEST_PAUSE)
            }
            None => delays.next().unwrap_or_default().max(Duration::from_secs(1)),
        };
        job.unless_stopped(sleep(pause)).await?;
    }
}

impl Watch<'_> {
    fn verdict(&self, status: GateStatus, detail: String) -> v1::Verdict {
        let verdict = verdict(&self.gate, status, &self.job.candidate.revision, detail);
        v1::Verdict { pull_request: self.address.clone(), ..verdict }
    }

    fn pending(&self, detail: String) -> Outcome {
        Outcome::Judged(self.verdict(GateStatus::Pending, detail))
    }

    /// Nothing stands in its way. Only checks that have run, and are green, show anything.
    fn clear(&self, detail: String, checks: &Checks) -> Outcome {
        let (vacuous, changed_tests) = (!matches!(checks, Checks::Green(1..)), self.changed_tests.clone());
        Outcome::Judged(v1::Verdict { vacuous, changed_tests, ..self.verdict(GateStatus::Passed, detail) })
    }

    fn wait(&self, detail: impl Into<String>) -> Result<Poll> {
        Ok(Poll::Again(self.pending(detail.into())))
    }

    /// For a pull request that conflicts with its base.
    async fn conflict(&self, number: u64) -> Result<Poll> {
        let upstream = self.source.upstream().await?;
        upstream.fetch(self.source.git()).await?;
        let detail = format!(
            "#{number} conflicts with its base. Run `git merge {upstream}`, put that right, commit, and submit again."
        );
        Ok(Poll::Settled(obstructed("", detail)))
    }

    fn settle(&self, status: GateStatus, detail: String, log: &str) -> Result<Poll> {
        let log = clip(log, TEXT_BYTES).into_owned();
        Ok(Poll::Settled(Outcome::Judged(v1::Verdict { log, ..self.verdict(status, detail) })))
    }

    async fn checks(&mut self, only: Option<&str>) -> Result<Poll> {
        match self.api.checks(&self.job.candidate.revision, only).await? {
            Checks::NoneYet => self.wait("GitHub has no checks for it yet"),
            Checks::Pending => self.wait("its checks are running on GitHub"),
            checks @ Checks::Green(count) => {
                Ok(Poll::Settled(self.clear(format!("{count} green on GitHub"), &checks)))
            }
            Checks::Red { status, detail, log } => self.settle(status, detail, &log),
        }
    }

    /// For the `pr-merged` gate.
    async fn claimed_pull_request(&mut self) -> Result<Poll> {
        let candidate = &self.job.candidate;
        let Some(number) = candidate.artifact_refs.iter().find_map(|it| self.api.pull_number(it)) else {
            let detail = format!("no --artifact-ref is a pull request of {}", self.api.repository);
            return self.settle(GateStatus::Failed, detail, "");
        };
        let pull: Pull = match self.api.get(&format!("pulls/{number}")).await {
            // A token that cannot see the repository gets the same answer, and that is not the author's fault.
            Err(error) if error.code == Code::NotFound => {
                self.api.get::<IgnoredAny>("").await?;
                return self.settle(GateStatus::Failed, format!("there is no pull request #{number}"), "");
            }
            pull => pull?,
        };
        let is_candidate = pull.head.sha == candidate.revision;
        if !(pull.is_open() || (pull.is_merged() && is_candidate)) {
            let how =
                if pull.is_merged() { "merged with another head" } else { "closed without being merged" };
            return self.settle(GateStatus::Failed, format!("#{number} was {how}"), "");
        }
        if !is_candidate {
            return self.wait(format!("the head of #{number} is not the candidate"));
        }
        if pull.conflicts_at(&candidate.revision) {
            return self.conflict(number).await;
        }
        match self.api.checks(&candidate.revision, None).await? {
            Checks::Red { status, detail, log } => self.settle(status, detail, &log),
            checks if self.is_through(&pull, &checks) => {
                Ok(Poll::Settled(self.clear(describe(&pull, &checks), &checks)))
            }
            checks => self.wait(describe(&pull, &checks)),
        }
    }

    async fn own_pull_request(&mut self, task: &v1::FollowTask) -> Result<Poll> {
        let candidate = &self.job.candidate;
        let number = match self.number {
            Some(number) => number,
            None => match self.api.publish(self.source, candidate, &task.summary).await? {
                Published::Opened(number) => *self.number.insert(number),
                Published::Obstructed(obstacle) => return Ok(Poll::Settled(obstructed("", obstacle))),
                Published::AlreadyInBase => {
                    let detail = format!("{} already has all of it", self.source.base);
                    return Ok(match task.accepted {
                        true => Poll::Settled(merged("", detail)),
                        false => Poll::Again(self.clear(detail, &Checks::NoneYet)),
                    });
                }
            },
        };
        let pull: Pull = self.api.get(&format!("pulls/{number}")).await?;
        self.address = Some(pull.html_url.clone());
        if !pull.is_open() && !pull.is_merged() {
            return self.settle(GateStatus::Error, format!("#{number} was closed without being merged"), "");
        }
        if pull.is_merged() && !self.api.carries(&pull, &candidate.revision).await? {
            return self.settle(GateStatus::Error, format!("#{number} was merged without the candidate"), "");
        }
        if pull.conflicts_at(&candidate.revision) {
            return self.conflict(number).await;
        }

        // While it is open, GitHub may still be showing the head of the last submission.
        let head = if pull.is_merged() { &pull.head.sha } else { &candidate.revision };
        let checks = self.api.checks(head, None).await?;
        if !task.waived {
            if let Checks::Red { status, detail, log } = &checks {
                return match pull.is_merged() {
                    true => {
                        self.settle(GateStatus::Error, format!("#{number} was merged, and is {detail}"), log)
                    }
                    false => self.settle(*status, detail.clone(), log),
                };
            }
            if pull.is_open()
                && let Some((detail, log)) = self.api.objections(number, &candidate.revision).await?
            {
                return self.settle(GateStatus::Failed, detail, &log);
            }
        }
        if task.accepted && (self.is_through(&pull, &checks) || (task.waived && pull.is_merged())) {
            let commit = pull.merge_commit_sha.as_ref().unwrap_or(&pull.head.sha);
            let detail = format!("{} was merged as {commit:.12}", pull.html_url);
            return Ok(Poll::Settled(merged(commit, detail)));
        }
        if task.accepted && pull.is_open() && pull.draft {
            self.api.mark_ready(&pull.node_id).await?;
        }
        Ok(Poll::Again(self.clear(describe(&pull, &checks), &checks)))
    }

    /// Whether it is merged, and has no check that is red or still to come.
    fn is_through(&mut self, pull: &Pull, checks: &Checks) -> bool {
        self.polls_without_checks += u32::from(pull.is_merged() && matches!(checks, Checks::NoneYet));
        pull.is_merged()
            && match checks {
                Checks::Green(_) => true,
                Checks::NoneYet => self.polls_without_checks > POLLS_FOR_CHECKS,
                Checks::Pending | Checks::Red { .. } => false,
            }
    }
}

fn describe(pull: &Pull, checks: &Checks) -> String {
    let checks = match checks {
        Checks::NoneYet => "it has no checks",
        Checks::Pending => "its checks are running",
        Checks::Green(0) => "its checks were all skipped",
        Checks::Green(_) => "its checks are green",
        Checks::Red { .. } => "its checks are red",
    };
    format!("#{} is {}, and {checks}", pull.number, if pull.is_merged() { "merged" } else { "open" })
}
