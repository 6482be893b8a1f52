//! What follows from the probes that have ended: a landing, a narrower search, or a suspect.

use std::mem::take;

use super::{
    Act, Batch, Board, Queue, Suspect,
    batch::{Failure, Probe, Purpose, Repeats},
};
use crate::domain::work::assessment::GateStatus;

impl Queue {
    /// It stops at the first acts, because those change the entries.
    pub(super) fn read_results(&mut self, board: &Board) -> Vec<Act> {
        for number in 0..self.batches.len() {
            self.batches[number].sift_probes();
            for step in [Self::read_verdicts, Self::release, Self::isolate] {
                let acts = step(self, board, number);
                if !acts.is_empty() {
                    return acts;
                }
            }
        }
        Vec::new()
    }

    /// Lands what has passed, or else lets it go on to a later batch.
    fn release(&mut self, board: &Board, number: usize) -> Vec<Act> {
        let is_first = self.front(board).is_none_or(|front| front.id == self.batches[number].id);
        let is_head_moving = self.is_head_moving(board);
        let batch = &mut self.batches[number];
        // A search would otherwise retry a change that fails now and then into passing.
        let is_trusted = batch.failure.as_ref().is_none_or(|failure| failure.repeats.is_some())
            && batch.probes.iter().all(|probe| probe.purpose != Purpose::Verdict);
        let Some(passed) = batch.passed.as_mut().filter(|_| is_trusted) else { return Vec::new() };
        let entries = || batch.links[..passed.length].iter().filter_map(|link| board.entry(link.work));

        let is_flaky = passed.checks.iter().flat_map(|check| &check.found).any(|found| found.verdict.flaky);
        if is_flaky || entries().any(|entry| !entry.is_checked()) {
            entries().filter(|entry| !entry.is_checked()).for_each(|_| self.rates.note(false, true));
            let act =
                Act::Pass { works: entries().map(|it| it.handle).collect(), checks: passed.checks.clone() };
            passed
                .checks
                .iter_mut()
                .flat_map(|check| &mut check.found)
                .for_each(|it| it.verdict.flaky = false);
            return vec![act];
        }
        for entry in entries() {
            self.notes.entry(entry.handle).and_modify(|note| note.suspect = None);
        }
        match (board.is_under(batch), is_head_moving) {
            (true, true) => {}
            (true, false) if is_first => {
                (0..batch.passed_length()).for_each(|_| self.rates.note(true, true));
                batch.is_landing = true;
            }
            _ => {
                let works = batch.take_passed();
                batch.before.extend(works);
                batch.head = Some(batch.start.commit.clone());
            }
        }
        Vec::new()
    }

    /// A search ends when the batch fails with its first Work.
    fn isolate(&mut self, board: &Board, number: usize) -> Vec<Act> {
        let batch = &mut self.batches[number];
        if let Some(Failure { gate, .. }) = batch.failure.take_if(|failure| failure.length == 1) {
            let (entry, after) = (board.entry(batch.links[0].work), take(&mut batch.before));
            let tree = batch.point(1).tree.clone();
            batch.truncate(0);
            entry.inspect(|entry| self.note(entry).suspect = Some(Suspect { gate, tree, after }));
        }
        Vec::new()
    }
}

impl Batch {
    /// Takes out the probes that have ended, but for the verdicts of one Work that are no pass.
    fn sift_probes(&mut self) {
        let lands = self.lands;
        let has_ended = |probe: &Probe| match probe.checks.iter().any(|check| check.has_failed()) {
            true => probe.purpose != Purpose::Verdict,
            false => lands && probe.checks.iter().all(|check| check.found.is_some()),
        };
        while let Some(number) = self.probes.iter().position(has_ended) {
            let probe = self.probes.remove(number);
            match probe.checks.iter().find(|check| check.has_failed()) {
                Some(failed) if probe.purpose == Purpose::Repeat => {
                    self.note_repeat(failed.found.as_ref().is_some_and(|found| found.tally.passes > 0));
                }
                Some(failed) => {
                    let known = self.failure.as_ref().filter(|failure| failure.gate == failed.gate);
                    let repeats = known.and_then(|failure| failure.repeats);
                    self.failure = Some(Failure {
                        is_error: failed
                            .found
                            .as_ref()
                            .is_some_and(|it| it.verdict.status == GateStatus::Error),
                        length: probe.length,
                        gate: failed.gate.clone(),
                        repeats,
                    });
                    self.links.truncate(probe.length);
                    self.probes.retain(|it| it.length < probe.length || it.purpose == Purpose::Repeat);
                }
                // A shorter one has failed meanwhile, or a longer one passed.
                None if probe.length > self.links.len() || probe.length < self.passed_length() => {}
                None => {
                    self.failure.take_if(|failure| failure.length == probe.length);
                    self.probes
                        .retain(|other| other.length > probe.length || other.purpose == Purpose::Verdict);
                    (self.passed, self.is_landing) = (Some(probe), false);
                }
            }
        }
    }

    fn note_repeat(&mut self, has_also_passed: bool) {
        let Some(failure) = &mut self.failure else { return };
        failure.repeats = Some(if has_also_passed { Repeats::Sometimes } else { Repeats::Always });
        if has_also_passed && !self.is_landing {
            // One pass no longer shows anything.
            (self.passed, self.probes) = (None, Vec::new());
        }
    }
}
