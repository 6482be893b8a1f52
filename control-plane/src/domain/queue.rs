//! The merge queue: which checks to run next, and what their results mean. It is a pure function of what it remembers
//! and of the [`Board`].
//!
//! Work that is to land is merged into a *batch*: a chain of merges on the integration branch's head. A *probe* checks
//! the first so many of them. What passes on the present head lands. A batch that fails is searched with shorter
//! probes, and the first Work that makes it fail becomes a *suspect*. Only a run of its own sends a Work back.
//!
//! `tidy` forgets what the board has overtaken, `results` and `blame` draw conclusions, `conflicts` and `red` hold
//! Work that cannot go on, and `plan` gives each free checker something to do.

mod batch;
mod blame;
pub mod checkers;
mod conflicts;
mod entry;
pub mod outlook;
mod plan;
mod probe;
mod red;
mod results;
mod risk;
#[cfg(test)]
mod simulation;
mod tidy;

use std::collections::{BTreeMap, BTreeSet};

use harness_proto::{Gate, Name, ids::Handle};
use serde::{Deserialize, Serialize};

use self::{batch::Link, checkers::Checkers, conflicts::Resolution, red::Red, risk::Rates};
pub use self::{
    batch::{Batch, Build, Built, Check, CheckKind, Found, Landing, Point, Step},
    entry::{Entries, Entry, has_entry},
    red::repair_work,
};
use super::work::assessment::{GateStatus, Wait};

/// Since 1970.
pub type Seconds = u64;

/// How long a check counts as flaky.
const FLAKE_MEMORY: Seconds = 24 * 3600;
const MOST_FLAKES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Oldest first. A Work is in one at the most.
    pub batches: Vec<Batch>,
    last_batch: u64,
    notes: BTreeMap<Handle, Note>,
    resolutions: Vec<Resolution>,
    red: Option<Red>,
    /// The Work that is to mend a red base, and the gate that it is for.
    pub repair: Option<(Handle, Gate)>,
    rates: Rates,
    pub flakes: Vec<Flake>,
    /// How long a check has lately taken.
    check_millis: u64,
    pub checkers: Checkers,
    /// The latest that the Node has read, for checkers on other machines.
    pub settings: Option<Settings>,
}

/// What the queue is decided against.
pub struct Board<'a> {
    pub entries: &'a Entries,
    /// That of the integration branch, once it has been started.
    pub head: Option<&'a str>,
    /// False if Work lands by pull request.
    pub has_branch: bool,
    /// The head is about to move, for the base.
    pub is_syncing: bool,
    pub checkers: usize,
    /// The jobs that somebody has in hand.
    pub taken: &'a BTreeSet<String>,
    /// Those of [`Queue::awaited`] that their owners may yet bring in.
    pub under_way: &'a BTreeSet<Handle>,
    pub now: Seconds,
}

/// What is to be done to the board.
#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    /// These Works have passed these checks together.
    Pass {
        works: Vec<Handle>,
        checks: Vec<Check>,
    },
    /// The check's verdict is this Work's alone.
    Judge {
        work: Handle,
        check: Check,
        context: Context,
    },
    Wait {
        work: Handle,
        wait: Option<Wait>,
    },
    /// It is this Work's turn to have its conflict resolved.
    Resolve {
        work: Handle,
    },
    Inspect {
        work: Handle,
    },
    HoldUp {
        work: Handle,
        cause: String,
    },
    /// The branch itself fails this check.
    Repair {
        check: Check,
    },
    /// It no longer does, and this Work was to mend it.
    Mended {
        repair: Handle,
    },
}

/// What a verdict that is no pass has to be read with.
#[derive(Clone, Debug, PartialEq)]
pub enum Context {
    /// It is about the candidate's own files.
    Alone,
    /// It is about a merge into `head`, on which these have landed since the Work began.
    Merged { head: String, since: Vec<String> },
    /// The same, and it fails only together with this.
    Clash { head: String, with: String },
    /// The check fails on a base that Harness cannot mend.
    RedBase,
}

/// What is known of one submission.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    round: i64,
    suspect: Option<Suspect>,
    aside: Option<Aside>,
    /// Where it began, a check was red. So it is judged as merged with the head.
    needs_merge: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Suspect {
    gate: Gate,
    /// That failed it.
    tree: String,
    /// The Works that were before it in the batch, and have yet to land. It may fail only with one of them.
    after: Vec<Handle>,
}

/// What a Work that merges with the head has to let go first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aside {
    Batch(u64),
    Resolution(Handle),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flake {
    pub gate: Gate,
    pub count: u32,
    pub last_at: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub digest: String,
    pub json: String,
    pub folder: Option<String>,
}

impl Board<'_> {
    fn entry(&self, work: Handle) -> Option<&Entry> {
        self.entries.of(work)
    }

    /// Whether what passes in `batch` could land as it is.
    fn is_under(&self, batch: &Batch) -> bool {
        batch.head.as_deref() == self.head
    }
}

impl Queue {
    /// Takes every step that needs no new result. If it returns acts, it is to be called again once they are done.
    pub fn advance(&mut self, board: &Board) -> Vec<Act> {
        loop {
            self.tidy(board);
            let before = self.batches.clone();
            let mut acts = self.read_results(board);
            for step in [Self::follow_red, Self::resolve_conflicts] {
                if acts.is_empty() {
                    acts = step(self, board);
                }
            }
            if !acts.is_empty() {
                return acts;
            }
            if self.batches == before {
                self.plan(board);
            }
            if self.batches == before {
                return Vec::new();
            }
        }
    }

    /// The checks whose results are wanted, the most pressing first.
    pub fn checks(&self, taken: &BTreeSet<String>) -> Vec<(&Batch, &Check)> {
        let mut jobs: BTreeSet<String> = BTreeSet::new();
        let all = self.batches.iter().flat_map(|batch| batch.due(taken).map(move |check| (batch, check)));
        all.filter(|(_, check)| jobs.insert(check.job())).collect()
    }

    /// Whether a checker on another machine can be told all that it needs to run it.
    pub fn may_travel(&self, batch: &Batch, check: &Check) -> bool {
        check.sent_home_by.is_none()
            && self.settings.as_ref().is_some_and(|settings| settings.digest == batch.class.settings)
    }

    /// Every check that still lacks a result, also one that is not due yet.
    pub fn open_checks(&mut self) -> impl Iterator<Item = &mut Check> {
        self.batches.iter_mut().flat_map(Batch::checks_mut).filter(|check| check.found.is_none())
    }

    /// Takes in what a checker has found. A result that is known from an earlier run goes straight into its check.
    pub fn take_in(&mut self, job: &str, found: &Found, millis: u32, now: Seconds) {
        let mut excused: Vec<String> = Vec::new();
        for check in self.open_checks().filter(|check| check.job() == job) {
            check.fill(found);
            let is_no_better = found.verdict.status == GateStatus::Error
                || found.tally.has_red_base()
                || !check.rules.with_base;
            excused.extend(check.sent_home_by.clone().filter(|_| !found.is_pass() && is_no_better));
        }
        excused.iter().for_each(|instance| self.checkers.wake(instance));
        if millis > 0 {
            let last = if self.check_millis == 0 { millis.into() } else { self.check_millis };
            self.check_millis = (3 * last + u64::from(millis)) / 4;
        }
        if found.verdict.flaky {
            let gate = found.verdict.gate.clone();
            let earlier = self.flakes(now).find(|flake| flake.gate == gate).map_or(0, |flake| flake.count);
            self.flakes.retain(|flake| flake.gate != gate);
            self.flakes.insert(0, Flake { gate, count: earlier.saturating_add(1), last_at: now });
            self.flakes.truncate(MOST_FLAKES);
        }
    }

    pub fn flakes(&self, now: Seconds) -> impl Iterator<Item = &Flake> {
        self.flakes.iter().filter(move |flake| now < flake.last_at + FLAKE_MEMORY)
    }

    /// The Works that are out with their owners, and that others wait for.
    pub fn awaited(&self) -> Vec<Handle> {
        self.resolutions.iter().map(|it| it.work).chain(self.repair.as_ref().map(|(work, _)| *work)).collect()
    }

    /// Whether the Node is building something that will at once be on offer to this runner.
    pub fn is_building_for(&self, runner: &Name, takes_checks: bool) -> bool {
        let is_its = |gate: &Gate| matches!(gate, Gate::Ci(name) if runner.matches(name));
        self.builds().any(|build| takes_checks || build.batch.class.runners.iter().any(is_its))
    }

    /// Whether it has anything in hand, even with no Work waiting.
    pub fn is_active(&self) -> bool {
        !(self.batches.is_empty() && self.notes.is_empty() && self.resolutions.is_empty())
    }

    /// When it is to be advanced again, if nothing happens first.
    pub fn next_look(&self, board: &Board) -> Option<Seconds> {
        let resolved = self.resolutions.iter().filter_map(|it| it.until);
        let is_anyone_red = board.entries.iter().any(|it| matches!(it.wait, Some(Wait::RedBase { .. })));
        let retried = self.red.iter().filter(|_| is_anyone_red).map(|red| red.retry_at);
        resolved.chain(retried).min()
    }

    fn note(&mut self, entry: &Entry) -> &mut Note {
        self.notes.entry(entry.handle).or_insert_with(|| Note { round: entry.round, ..Note::default() })
    }

    /// The batch that the others let land first: the oldest that is on the head, and is expected to pass soon.
    fn front(&self, board: &Board) -> Option<&Batch> {
        self.batches.iter().find(|batch| {
            let is_hopeful = batch.lands && !batch.is_doubtful && batch.failure.is_none();
            is_hopeful && board.is_under(batch) && !batch.lacks_runner(board.taken)
        })
    }

    fn batch_of(&self, work: Handle) -> Option<&Batch> {
        self.batches.iter().find(|batch| batch.works().any(|own| own == work))
    }
}
