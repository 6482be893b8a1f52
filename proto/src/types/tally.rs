//! How often a check is run, so that a failure is put down to the right cause: the change, the check, or the base.

use serde::{Deserialize, Serialize};

/// Failures on one tree that make a failure real; and the same for a check that is known to be flaky.
const FAILURES: u32 = 2;
const FLAKY_FAILURES: u32 = 4;
/// Passes after which a failure counts as one that does not repeat. A change that fails every other run gets
/// through one time in sixteen.
const PASSES: u32 = 4;
/// Passes without the change, after which failing now and then is the change's fault.
const BASE_PASSES: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scrutiny {
    /// One run, to narrow a search.
    Once,
    /// A pass stands, and a failure has to repeat.
    #[default]
    Usual,
    /// The change was in a batch that failed, so the first run decides.
    Suspect,
    /// The same, but it takes several passes, because the change may fail only now and then.
    Wary,
    /// It has failed once already, on this very tree.
    Again,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub scrutiny: Scrutiny,
    /// A failure stands only if the base passes.
    pub with_base: bool,
    /// The check has lately failed for no reason.
    pub is_flaky: bool,
}

/// The runs of one check on one tree, and on its base, which is the tree without the change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passes: u32,
    pub failures: u32,
    pub base_passes: u32,
    pub base_failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Change,
    Base,
}

impl Rules {
    pub fn start(self) -> Tally {
        Tally { failures: (self.scrutiny == Scrutiny::Again).into(), ..Tally::default() }
    }

    /// What to run next, until enough is known.
    pub fn next(self, tally: Tally) -> Option<Subject> {
        let Tally { passes, failures, base_passes, base_failures } = tally;
        if passes + failures == 0 || failures < self.start().failures {
            return Some(Subject::Change);
        }
        if self.lets_pass(tally) {
            return None;
        }
        if failures < self.real_failures(tally) {
            return Some(Subject::Change);
        }
        let is_unsure = match (base_passes, base_failures) {
            (_, 0) => base_passes < if passes > 0 { BASE_PASSES } else { self.with_base.into() },
            (0, _) => base_failures < if passes > 0 || self.is_flaky { FLAKY_FAILURES } else { FAILURES },
            _ => false,
        };
        is_unsure.then_some(Subject::Base)
    }

    pub fn lets_pass(self, tally: Tally) -> bool {
        let is_outweighed = tally.passes >= PASSES && tally.failures < self.real_failures(tally);
        let is_clean = tally.failures == 0 && self.scrutiny != Scrutiny::Wary;
        tally.passes > 0 && (is_clean || is_outweighed || tally.has_flaky_base())
    }

    fn real_failures(self, tally: Tally) -> u32 {
        let usual = if self.is_flaky || tally.has_flaky_base() { FLAKY_FAILURES } else { FAILURES };
        match self.scrutiny {
            Scrutiny::Once => 1,
            Scrutiny::Suspect | Scrutiny::Wary => usual - 1,
            Scrutiny::Usual | Scrutiny::Again => usual,
        }
    }
}

impl Tally {
    pub fn count(&mut self, subject: Subject, has_passed: bool) {
        *match (subject, has_passed) {
            (Subject::Change, true) => &mut self.passes,
            (Subject::Change, false) => &mut self.failures,
            (Subject::Base, true) => &mut self.base_passes,
            (Subject::Base, false) => &mut self.base_failures,
        } += 1;
    }

    pub fn has_red_base(self) -> bool {
        self.base_failures > 0 && self.base_passes == 0
    }

    fn has_flaky_base(self) -> bool {
        self.base_failures > 0 && self.base_passes > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `change` and `base` say how their runs end, over and over. It gives the outcome, and the runs of each.
    fn play(scrutiny: Scrutiny, is_flaky: bool, change: &str, base: &str) -> (&'static str, u32, u32) {
        let rules = Rules { scrutiny, with_base: scrutiny != Scrutiny::Once, is_flaky };
        let (mut tally, mut change, mut base) = (rules.start(), change.chars().cycle(), base.chars().cycle());
        while let Some(subject) = rules.next(tally) {
            let run = if subject == Subject::Change { change.next() } else { base.next() };
            tally.count(subject, run == Some('p'));
        }
        let outcome = match (rules.lets_pass(tally), tally.failures, tally.has_red_base()) {
            (true, 0, _) => "passed",
            (true, ..) => "flaky",
            (.., true) => "red base",
            _ => "failed",
        };
        let runs = tally.passes + tally.failures - rules.start().failures;
        (outcome, runs, tally.base_passes + tally.base_failures)
    }

    #[test]
    fn a_failure_is_put_down_to_the_change_the_check_or_the_base() {
        use Scrutiny::*;
        for (scrutiny, is_flaky, change, base, expected) in [
            (Usual, false, "p", "p", ("passed", 1, 0)),
            (Usual, false, "f", "p", ("failed", 2, 1)),
            (Usual, false, "f", "f", ("red base", 2, 2)),
            (Usual, false, "fpppp", "p", ("flaky", 5, 0)),
            // Now and then, and only with the change.
            (Usual, false, "fppp", "p", ("failed", 5, 8)),
            (Usual, false, "fp", "ppf", ("flaky", 3, 3)),
            // A flaky check does not excuse a change that always fails.
            (Usual, false, "f", "fp", ("failed", 4, 2)),
            (Usual, true, "ffpppp", "p", ("flaky", 6, 0)),
            (Usual, true, "f", "p", ("failed", 4, 1)),
            (Once, false, "f", "p", ("failed", 1, 0)),
            (Suspect, false, "f", "p", ("failed", 1, 1)),
            (Suspect, false, "p", "p", ("passed", 1, 0)),
            (Wary, false, "p", "p", ("passed", 4, 0)),
            (Wary, false, "ppf", "p", ("failed", 3, 8)),
            (Again, false, "f", "p", ("failed", 1, 1)),
            (Again, false, "p", "p", ("flaky", 4, 0)),
        ] {
            assert_eq!(play(scrutiny, is_flaky, change, base), expected, "{scrutiny} {change} {base}");
        }
    }
}
