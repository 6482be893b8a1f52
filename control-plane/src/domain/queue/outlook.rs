//! Where each Work stands in the queue, and how long it is likely to wait.

use std::time::Duration;

use derive_more::Display;
use harness_proto::{Gate, ids::Handle};

use super::{Aside, Board, Entry, Queue, Seconds};
use crate::domain::work::assessment::Wait;

/// The runs that it takes to learn one bit, with those that confirm a failure. The simulation gives this.
const RUNS_FOR_A_BIT: f64 = 1.7;

#[derive(Clone, Debug)]
pub struct Place {
    pub work: Handle,
    /// From 1.
    pub number: usize,
    pub standing: Standing,
    /// `None` if that depends on a member, or no check has been timed yet.
    pub wait: Option<Duration>,
}

#[derive(Clone, Debug, Display, PartialEq)]
pub enum Standing {
    #[display("waits for a checker")]
    Waiting,
    #[display("is being checked")]
    Alone,
    #[display("is being checked, in a batch of {_0}")]
    InBatch(usize),
    #[display("is in a batch of {_0} that has failed, and whose culprit is being sought")]
    InSearch(usize),
    #[display("made a batch fail, and is to be checked by itself")]
    Suspect,
    #[display("fails on the integration branch, and goes back once it is known what it clashes with")]
    Clashing,
    #[display("has passed, and is landing")]
    Landing,
    #[display("waits for a runner of {_0}")]
    Runner(String),
    #[display("conflicts with Work that is ahead of it")]
    BehindBatch,
    #[display("waits for {_0}, which changes the same lines")]
    Behind(Handle),
    #[display("waits for the integration branch to pass {_0}")]
    Red(Gate),
}

impl Standing {
    /// Whether it moves on with no member doing anything.
    pub fn is_moving(&self) -> bool {
        !matches!(self, Self::Runner(_) | Self::Behind(_) | Self::Red(_))
    }
}

impl Queue {
    pub fn standing(&self, entry: &Entry, now: Seconds) -> Standing {
        let (note, batch) = (self.notes.get(&entry.handle), self.batch_of(entry.handle));
        let is_away = |gate: &&Gate| !matches!(gate, Gate::Ci(name) if self.checkers.has(name, now));
        match (&entry.wait, note.and_then(|note| note.aside), batch) {
            (Some(Wait::RedBase { gate }), ..) => Standing::Red(gate.clone()),
            (Some(Wait::Conflict { .. }), ..) => {
                self.resolved_before(entry).map_or(Standing::BehindBatch, Standing::Behind)
            }
            (_, Some(Aside::Resolution(first)), _) => Standing::Behind(first),
            (_, Some(Aside::Batch(_)), _) => Standing::BehindBatch,
            (.., None) if note.is_some_and(|note| note.suspect.is_some()) => Standing::Suspect,
            (.., None) => Standing::Waiting,
            (.., Some(batch)) => match batch.links.len() {
                _ if let Some(Gate::Ci(name)) = batch.runners().find(is_away) => {
                    Standing::Runner(name.to_string())
                }
                _ if batch.clash.is_some() => Standing::Clashing,
                _ if batch.is_landing
                    && batch.works().take(batch.passed_length()).any(|it| it == entry.handle) =>
                {
                    Standing::Landing
                }
                length if batch.failure.is_some() => Standing::InSearch(length),
                1 => Standing::Alone,
                length => Standing::InBatch(length),
            },
        }
    }

    pub fn places(&self, board: &Board) -> Vec<Place> {
        // Of all that is ahead: the runs that it needs for itself, and its share of those of batches.
        let mut ahead = 0.0;
        let place = |(entry, number): (&Entry, usize)| {
            let (standing, chance) = (self.standing(entry, board.now), self.rates.chance_of_failure(entry));
            let checks = entry.duties.iter().filter(|duty| !duty.gate.is_ci()).count() as f64;
            let bits = -(chance * chance.log2() + (1.0 - chance) * (1.0 - chance).log2());
            let checkers = board.checkers.max(1) as f64;
            let own = (checks / checkers).ceil();
            let rounds = match standing {
                Standing::Landing => 0.0,
                Standing::Alone | Standing::InBatch(_) => own,
                Standing::InSearch(length) => own + (length as f64).log2(),
                _ => {
                    let rounds = own + 1.0 + ahead / checkers;
                    ahead += checks * if entry.lands { bits * RUNS_FOR_A_BIT } else { 1.0 };
                    rounds
                }
            };
            let is_known = standing.is_moving() && self.check_millis > 0;
            let wait = Duration::from_millis(self.check_millis).mul_f64(rounds).max(Duration::from_secs(1));
            Place { work: entry.handle, number, standing, wait: is_known.then_some(wait) }
        };
        board.entries.iter().zip(1..).map(place).collect()
    }

    /// Whether Work is waiting, and only a member could move it on.
    pub fn is_stuck(&self, board: &Board) -> bool {
        let is_working = self.checks(board.taken).iter().any(|(_, check)| !check.gate.is_ci())
            || self.builds().next().is_some()
            || self.landing().is_some();
        !board.entries.is_empty() && !is_working
    }
}
