//! How likely a Work is to fail, by how those before it have fared. That decides how many go into a batch.

use serde::{Deserialize, Serialize};

use super::Entry;

/// The most risk in one batch. At ln 2 a batch fails half the time, and so its run tells the most.
pub const BATCH_RISK: f64 = std::f64::consts::LN_2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Of Work on which no check has run yet.
    unchecked: Rate,
    /// Of Work that has passed by itself, and can fail only together with other Work.
    checked: Rate,
}

/// Counts in which the latest Works weigh the most: a hundred or so, or for clashes, which are rare, five hundred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rate {
    seen: f64,
    failed: f64,
}

impl Rates {
    pub fn note(&mut self, was_checked: bool, has_passed: bool) {
        let Rate { seen, failed } = if was_checked { &mut self.checked } else { &mut self.unchecked };
        let kept = if was_checked { 0.998 } else { 0.99 };
        (*seen, *failed) = (kept * *seen + 1.0, kept * *failed + f64::from(!has_passed));
    }

    /// With nothing seen yet, it is one in 25 for a Work that is unchecked, and one in 200 for any other.
    pub fn chance_of_failure(self, entry: &Entry) -> f64 {
        match entry.is_checked() {
            true => (self.checked.failed + 0.5) / (self.checked.seen + 100.0),
            false => (self.unchecked.failed + 0.6) / (self.unchecked.seen + 15.0),
        }
    }

    /// Unlike chances, risks add up.
    pub fn risk(self, entry: &Entry) -> f64 {
        -(1.0 - self.chance_of_failure(entry)).ln()
    }
}
