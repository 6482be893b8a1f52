//! What the turn rules remember about a managed member within a run.

use std::time::Duration;

use harness_proto::ids::{Seq, Version, WorkId};

use crate::domain::{bounds::Bounds, event::Subject, words};

/// Each later retry comes after twice as long, up to about a quarter of an hour.
const FIRST_RETRY: Duration = Duration::from_secs(1);

words! {
    pub enum Outcome { Completed, Interrupted, Failed, Lost }
}

words! {
    /// What sort of failure it was.
    pub enum Fault {
        Passing,
        /// Only a person can put it right.
        Lasting,
        /// A rate or quota limit.
        Limit,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub last_outcome: Option<Outcome>,
    /// Since its last turn ended.
    pub rested: Duration,
    /// The run has opened or resumed since its last turn began.
    pub cleared: bool,
    /// It was woken by mail or an alert, and has not seen a turn through since.
    pub owes_news: bool,
    /// What it said that it is waiting for.
    pub wait: Option<String>,
    /// The event with which the Host interrupted it. Only what comes after that wakes it.
    pub held: Option<Seq>,
    /// Why its last turn did not finish its Work, as its next prompt says it.
    pub missing: Option<String>,
    /// The provider that it has been taken off, until it has completed a turn on the next.
    pub left_provider: Option<String>,
    pub continued: Option<Continued>,
    pub failing: Option<Failing>,
}

/// How often a continuation has been due for a Work at one version, with no file changed. The time after the last one
/// that is allowed, the Host is alerted instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Continued {
    pub work: WorkId,
    pub version: Version,
    pub times: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failing {
    /// Turns in a row that failed in this way.
    pub times: i64,
    /// Why the last of them did, and the event that says so.
    pub cause: String,
    pub seq: Seq,
    pub fault: Fault,
    /// How long after that a limit resets, if the provider said.
    pub resets_in: Option<Duration>,
    /// The retries are used up, and somebody has been told.
    pub given_up: bool,
}

impl History {
    /// `failure` is this turn's alone, if it failed or was lost.
    pub fn end_turn(&mut self, outcome: Outcome, committed: bool, failure: Option<Failing>) {
        (self.last_outcome, self.rested) = (Some(outcome), Duration::ZERO);
        self.owes_news &= outcome != Outcome::Completed;
        self.continued.take_if(|_| committed);
        self.left_provider.take_if(|_| outcome == Outcome::Completed);
        self.failing =
            failure.map(|now| match self.failing.take().filter(|before| before.fault == now.fault) {
                Some(before) => Failing { times: before.times + 1, given_up: before.given_up, ..now },
                None => now,
            });
    }

    /// How much longer it waits for a limit to reset.
    pub fn parked_for(&self, bounds: Bounds) -> Option<Duration> {
        let delay = self.failing.as_ref().filter(|failing| failing.fault == Fault::Limit)?.delay(bounds)?;
        delay.checked_sub(self.rested)
    }

    pub fn continuations(&self, work: Subject) -> i64 {
        let same = |so_far: &Continued| (so_far.work, so_far.version) == (work.id, work.version);
        self.continued.filter(same).map_or(0, |so_far| so_far.times)
    }

    pub fn has_given_up_on(&self, work: Subject, bounds: Bounds) -> bool {
        self.continuations(work) > bounds.continuations
    }
}

impl Failing {
    /// `seq` is the event that records the turn's end.
    pub fn first(cause: String, seq: Seq, fault: Fault, resets_in: Option<Duration>) -> Self {
        Self { times: 1, cause, seq, fault, resets_in, given_up: false }
    }

    /// How long after the last failure the next try comes, if there is one.
    pub fn delay(&self, bounds: Bounds) -> Option<Duration> {
        let doubled = |first: Duration, most_times: i64| first * (1 << (self.times - 1).clamp(0, most_times));
        match self.fault {
            Fault::Passing => (self.times <= bounds.retries).then(|| doubled(FIRST_RETRY, 10)),
            Fault::Lasting => None,
            // A provider that names a time which has passed must not be hammered.
            Fault::Limit => Some(
                self.resets_in.map_or(doubled(bounds.park, 5), |told| told.max(doubled(FIRST_RETRY, 10))),
            ),
        }
    }
}
