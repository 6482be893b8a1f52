//! The checkers on other machines that are there now, and those that have shown that they cannot run the checks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Seconds;

/// How long a process counts after its last call. One that waits for a job calls every 30 seconds.
const PRESENCE: Seconds = 90;
/// How long one that could not run a check is given none.
pub const REST: Seconds = 600;
const MOST_PROCESSES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkers {
    /// By their instance ids.
    present: BTreeMap<String, Process>,
    /// Until when.
    resting: BTreeMap<String, Seconds>,
}

/// A runner, or one of a Node's places to run a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Process {
    /// Its ci member's, or its Node's.
    name: String,
    takes_checks: bool,
    until: Seconds,
}

impl Checkers {
    /// It changes nothing while the last call is recent, so that most calls write nothing.
    pub fn note_call(&mut self, instance: &str, name: &str, takes_checks: bool, now: Seconds) {
        if self.present.get(instance).is_none_or(|known| known.until < now + PRESENCE / 2) {
            self.present.retain(|_, process| now < process.until);
            self.resting.retain(|_, until| now < *until);
            if self.present.len() < MOST_PROCESSES {
                let process = Process { name: name.to_owned(), takes_checks, until: now + PRESENCE };
                self.present.insert(instance.to_owned(), process);
            }
        }
    }

    pub fn note_renewal(&mut self, instance: &str, now: Seconds) {
        if let Some(Process { name, takes_checks, .. }) = self.present.get(instance).cloned() {
            self.note_call(instance, &name, takes_checks, now);
        }
    }

    pub fn note_exit(&mut self, instance: &str) {
        self.present.remove(instance);
    }

    pub fn forget(&mut self, name: &str) {
        self.present.retain(|_, process| process.name != name);
    }

    pub fn rest(&mut self, instance: &str, now: Seconds) {
        self.resting.insert(instance.to_owned(), now + REST);
    }

    pub(super) fn wake(&mut self, instance: &str) {
        self.resting.remove(instance);
    }

    pub fn is_resting(&self, instance: &str, now: Seconds) -> bool {
        self.resting.get(instance).is_some_and(|until| now < *until)
    }

    pub fn count(&self, now: Seconds) -> usize {
        let is_fit = |(instance, it): &(&String, &Process)| {
            it.takes_checks && now < it.until && !self.is_resting(instance, now)
        };
        self.present.iter().filter(is_fit).count()
    }

    pub fn has(&self, name: &str, now: Seconds) -> bool {
        self.present.values().any(|process| process.name.eq_ignore_ascii_case(name) && now < process.until)
    }
}
