//! What the turn rules remember about a managed member within a run.

use std::time::Duration;

use harness_proto::ids::{Seq, Version, WorkId};

use crate::domain::{bounds::Bounds, event::Subject, words};

/// Each later retry comes after twice as long, up to about a quarter of an hour.
const FIRST_RETRY: Duration = Duration::from_secs(1);

words! {
    pub enum Outcome { Completed, Interrupted, Failed, Lost }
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
    /// The Team's last event when it was last handed or offered Work. What it asked before that holds nothing up.
    pub handed_seq: Seq,
    /// What it said that it is waiting for.
    pub wait: Option<String>,
    pub continued: Option<Continued>,
    pub failing: Option<Failing>,
}

/// How often a continuation has been due for a Work at one version, without a commit. The time after the last one
/// that is allowed, the Host is alerted instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Continued {
    pub work: WorkId,
    pub version: Version,
    pub times: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failing {
    /// Turns in a row that failed or were lost.
    pub times: i64,
    /// Why the last of them did, and the event that says so.
    pub cause: String,
    pub seq: Seq,
    /// The retries are used up, and somebody has been told.
    pub given_up: bool,
}

impl History {
    /// `seq` is the event that records the end.
    pub fn end_turn(&mut self, outcome: Outcome, detail: &str, committed: bool, seq: Seq) {
        (self.last_outcome, self.rested) = (Some(outcome), Duration::ZERO);
        self.owes_news &= outcome != Outcome::Completed;
        self.continued.take_if(|_| committed);
        let before = self.failing.take();
        if matches!(outcome, Outcome::Failed | Outcome::Lost) {
            let (times, given_up) = before.map_or((0, false), |before| (before.times, before.given_up));
            self.failing = Some(Failing { times: times + 1, cause: detail.to_owned(), seq, given_up });
        }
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
    /// How long after the last failure the next try comes, if there is one.
    pub fn delay(&self, bounds: Bounds) -> Option<Duration> {
        (self.times <= bounds.retries).then(|| FIRST_RETRY * (1 << (self.times - 1).clamp(0, 10)))
    }
}
