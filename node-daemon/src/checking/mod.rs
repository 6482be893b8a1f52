//! Carries out one check, as a daemon or a runner does: whether it applies, the earlier tests, and as many runs as it
//! takes to know whose fault a failure is. The caller says how a commit is run.

mod clash;
mod definition;

use harness_proto::{
    Gate, Result,
    ids::InstanceId,
    tally::{Rules, Subject, Tally},
    v1::{self, GateStatus},
};
use tokio::time::Instant;

pub use self::{clash::landings, definition::Definition};
use crate::{
    earlier_tests::{Change, Listings, Trial},
    git::Git,
    pattern::{LazyRegex, regex},
};

pub struct Checking<'a> {
    pub git: Git<'a>,
    pub task: &'a v1::CheckTask,
    pub definition: &'a Definition,
    pub listings: &'a Listings,
    /// It is not on the Team's Node, so a failure may be this machine's.
    pub is_guest: bool,
}

impl Checking<'_> {
    fn change(&self) -> Change<'_> {
        Change {
            git: self.git,
            from: &self.task.base,
            to: &self.task.commit,
            patterns: &self.definition.tests,
        }
    }

    pub async fn carry_out<F>(&self, run: impl Fn(String) -> F) -> Result<v1::Verdict>
    where
        F: Future<Output = Result<Trial>>,
    {
        if self.task.find_clash {
            return self.find_clash(run).await;
        }
        if let Some(why) = self.definition.why_skipped(&self.change()).await? {
            return Ok(v1::Verdict {
                vacuous: true,
                ..self.verdict(Trial { status: GateStatus::Passed, detail: why, ..Trial::default() })
            });
        }
        let (script, mut rules) = (&self.definition.script, Rules::from(self.task.rules.unwrap_or_default()));
        rules.with_base |= self.is_guest && !self.listings.has_passed(script);
        let (mut tally, mut millis) = (rules.start(), 0);
        let (mut passed, mut failed, mut base): (Option<Trial>, Option<Trial>, Option<Trial>) =
            Default::default();
        while let Some(subject) = rules.next(tally) {
            if subject == Subject::Base {
                let trial = run(self.task.base.clone()).await?;
                // A base that cannot even be set up is no excuse.
                tally.count(subject, trial.status != GateStatus::Failed);
                base = Some(trial);
                continue;
            }
            let began = Instant::now();
            let mut trial = match self.task.ruled {
                true => run(self.task.commit.clone()).await?,
                false => self.change().judge(script, self.listings, &run).await?,
            };
            if millis == 0 {
                millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX).max(1);
                self.excuse_missing_program(&mut trial, &run).await?;
            }
            if trial.status == GateStatus::Error {
                return Ok(self.verdict(trial));
            }
            // The base says nothing of tests that were changed.
            rules.with_base &= trial.status == GateStatus::Failed || trial.changed_tests.is_empty();
            let has_passed = trial.status == GateStatus::Passed && trial.changed_tests.is_empty();
            tally.count(subject, has_passed);
            *(if has_passed { &mut passed } else { &mut failed }) = Some(trial);
        }
        let trial = conclude(rules, tally, passed, failed, base);
        let runs = v1::CheckRuns { tally: Some(tally.into()), millis, clash: None };
        Ok(v1::Verdict { runs: Some(runs), ..self.verdict(trial) })
    }

    async fn excuse_missing_program<F>(&self, trial: &mut Trial, run: impl Fn(String) -> F) -> Result<()>
    where
        F: Future<Output = Result<Trial>>,
    {
        let has_failed = trial.status == GateStatus::Failed && self.task.gate.parse::<Gate>()?.is_check();
        if let Some(program) = missing_program(&trial.log).filter(|_| has_failed)
            && missing_program(&run(self.task.base.clone()).await?.log) == Some(program)
        {
            let whose = if self.is_guest { "that machine's" } else { "the daemon's" };
            trial.status = GateStatus::Error;
            trial.detail += &format!(
                ": {program} is not on {whose} PATH, so it fails without this change too. `harness doctor` there says more"
            );
        }
        Ok(())
    }

    fn verdict(&self, Trial { status, detail, log, changed_tests, ran_tests, .. }: Trial) -> v1::Verdict {
        let (gate, commit) = (self.task.gate.clone(), self.task.commit.clone());
        v1::Verdict {
            gate,
            status: status.into(),
            detail,
            log,
            commit,
            changed_tests,
            ran_tests,
            ..Default::default()
        }
    }
}

/// What ends a lease with this verdict.
pub fn settlement(lease: &v1::Lease, instance: InstanceId, verdict: v1::Verdict) -> v1::SettleLeaseRequest {
    let v1::Verdict { status, detail, log, changed_tests, ran_tests, runs, vacuous, .. } = verdict;
    v1::SettleLeaseRequest {
        scope: None,
        idempotency_key: lease.id.clone(),
        lease_id: lease.id.clone(),
        instance_id: instance.to_string(),
        status,
        detail,
        log,
        changed_tests,
        ran_tests,
        runs,
        vacuous,
    }
}

/// Of the last runs of each kind: the one that is the verdict, with the log that says the most.
fn conclude(
    rules: Rules,
    tally: Tally,
    passed: Option<Trial>,
    failed: Option<Trial>,
    base: Option<Trial>,
) -> Trial {
    let (share, mut failed) =
        (format!("{} of {} runs", tally.failures, tally.failures + tally.passes), failed.unwrap_or_default());
    match passed.filter(|_| rules.lets_pass(tally)) {
        Some(passed) if tally.failures == 0 => passed,
        Some(passed) => {
            let also =
                if tally.base_failures > 0 { ", and fails now and then without this change too" } else { "" };
            Trial {
                detail: format!("{}. It is flaky: it failed {share}{also}", passed.detail),
                log: failed.log,
                ..passed
            }
        }
        None if tally.has_red_base() && rules.with_base => {
            Trial { log: base.unwrap_or_default().log, ..failed }
        }
        None => {
            if tally.passes > 0 && tally.base_failures == 0 {
                failed.detail +=
                    &format!(", in {share}, and in none of {} without this change", tally.base_passes);
            }
            failed
        }
    }
}

/// The program that a shell, `env` or make could not find on PATH.
fn missing_program(log: &str) -> Option<&str> {
    static COMPLAINT: LazyRegex = regex(
        r"(?m)(?:sh|[0-9]): ([^\s:/]+): (?:command )?not found$|^(?:make(?:\[[0-9]+\])?|(?:/usr/bin/)?env): ['‘]?([^\s:/'’]+)['’]?: No such file",
    );
    Some(COMPLAINT.captures(log)?.iter().skip(1).flatten().next()?.as_str())
}
