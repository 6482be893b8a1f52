//! Which checks a probe runs, and how often.

use harness_proto::{
    Gate,
    tally::{Rules, Scrutiny},
};

use super::{
    Batch, Board, Check, CheckKind, Entry, Queue,
    batch::{Probe, Purpose, Repeats, digest},
    entry::Duty,
};

impl Queue {
    pub(super) fn probe(&self, board: &Board, batch: &Batch, length: usize, purpose: Purpose) -> Probe {
        let entries: Vec<&Entry> = batch.works().take(length).filter_map(|work| board.entry(work)).collect();
        let point = batch.point(length);
        let is_needed = |duty: &&Duty| {
            let is_known = point.tree == batch.start.tree
                || (length == 1 && duty.passed_on.as_ref() == Some(&point.tree));
            duty.is_pending || (batch.lands && !is_known)
        };
        let reruns = Vec::from_iter(entries.iter().filter(|it| it.rerun > 0).map(|it| (it.handle, it.rerun)));
        let mut checks: Vec<Check> = Vec::new();
        for entry in &entries {
            for Duty { gate, definition, .. } in entry.duties.iter().filter(is_needed) {
                if checks.iter().any(|check| check.gate == *gate) {
                    continue;
                }
                let is_on_red = self.is_red(gate) && board.is_under(batch) && !self.is_given(entry, gate);
                let retries = self.red.as_ref().filter(|_| self.is_red(gate)).map(|red| red.retries);
                let (permission, ruled) = (batch.class.permission, batch.class.ruled);
                let is_candidate =
                    (&point.tree, &batch.start.commit) == (&entry.candidate.tree, &entry.fork.commit);
                checks.push(Check {
                    key: digest((
                        &point.tree,
                        &batch.start.tree,
                        definition,
                        permission,
                        ruled,
                        &reruns,
                        retries,
                    )),
                    gate: gate.clone(),
                    point: if is_candidate { &entry.candidate } else { point }.clone(),
                    base: batch.start.commit.clone(),
                    rules: self.rules(board, batch, entry, gate, purpose, is_on_red),
                    work: entry.handle,
                    kind: match (is_on_red, *point == entry.candidate) {
                        (true, _) => CheckKind::OnRed,
                        (_, true) => CheckKind::Candidate,
                        _ => CheckKind::Merge,
                    },
                    is_rerun: !reruns.is_empty(),
                    sent_home_by: None,
                    found: None,
                });
            }
        }
        // Of two gates that are the same check, this is the one whose rules count.
        checks.sort_by_key(|check| !check.rules.with_base);
        Probe { length, purpose, checks }
    }

    fn rules(
        &self,
        board: &Board,
        batch: &Batch,
        entry: &Entry,
        gate: &Gate,
        purpose: Purpose,
        is_on_red: bool,
    ) -> Rules {
        let failure = batch.failure.as_ref().filter(|failure| failure.gate == *gate);
        let scrutiny = match purpose {
            Purpose::Repeat if failure.is_some_and(|it| !it.is_error) => Scrutiny::Again,
            Purpose::Search if failure.is_some_and(|it| it.repeats == Some(Repeats::Sometimes)) => {
                Scrutiny::Wary
            }
            Purpose::Search | Purpose::Repeat => Scrutiny::Once,
            Purpose::Verdict if is_on_red => Scrutiny::Once,
            Purpose::Verdict => match self.suspicion(entry).filter(|suspect| suspect.gate == *gate) {
                None => Scrutiny::Usual,
                Some(suspect) if suspect.tree == batch.point(1).tree => Scrutiny::Again,
                Some(_) if batch.lands => Scrutiny::Wary,
                // If it passes by itself, it is tried on the head next.
                Some(_) => Scrutiny::Suspect,
            },
        };
        Rules {
            scrutiny,
            with_base: purpose == Purpose::Verdict
                && (!is_on_red || self.is_retrying(entry))
                && !self.is_given(entry, gate),
            is_flaky: self.flakes(board.now).any(|flake| flake.gate == *gate),
        }
    }
}
