//! What a run of one Work by itself means for it.

use std::cmp::Reverse;

use harness_proto::ids::Handle;

use super::{
    Act, Batch, Board, Check, CheckKind, Context, Entry, Note, Queue, Suspect,
    batch::{Clash, Purpose},
};
use crate::domain::work::{Priority, assessment::GateStatus};

impl Queue {
    pub(super) fn read_verdicts(&mut self, board: &Board, number: usize) -> Vec<Act> {
        let batch = &mut self.batches[number];
        let Some(entry) = batch.links.first().and_then(|link| board.entry(link.work)) else {
            return Vec::new();
        };
        if let Some(Clash { failed, search, .. }) = batch.clash.clone() {
            let Some(found) = search.and_then(|search| search.found) else { return Vec::new() };
            let head = batch.start.commit.clone();
            let context = match (found.clash, found.verdict.status) {
                (Some(with), _) => Context::Clash { head, with },
                (None, GateStatus::Error) => Context::Merged { head, since: batch.since.clone() },
                (None, _) => Context::Merged { head, since: Vec::new() },
            };
            return batch.judge(entry, failed, context);
        }

        let (lands, is_given) =
            (batch.lands, |check: &Check| entry.duty(&check.gate).is_some_and(|it| it.is_given));
        let Some(probe) = batch.probes.iter_mut().find(|probe| probe.purpose == Purpose::Verdict) else {
            return Vec::new();
        };
        // A red base excuses no Work that fails a check of its own, so those are heard first.
        let awaits_own =
            probe.checks.iter().any(|it| is_given(it) && (it.found.is_none() || it.has_failed()));
        let is_news = |check: &Check| match check.has_failed() {
            true => is_given(check) || !(awaits_own && check.is_red()),
            // Work that is only being judged has each verdict as it comes.
            false => !lands && check.found.is_some(),
        };
        let Some(check) = probe.checks.iter().position(is_news).map(|place| probe.checks.remove(place))
        else {
            return Vec::new();
        };
        if probe.checks.is_empty() && !check.has_failed() {
            self.rates.note(false, true);
            batch.truncate(0);
        }
        if check.has_failed() {
            return self.blame(board, number, entry, check);
        }
        self.note_pass_on_red(entry, &check);
        // That very tree has now passed.
        let is_cleared =
            |suspect: &mut Suspect| suspect.gate == check.gate && suspect.tree == check.point.tree;
        self.notes.entry(entry.handle).and_modify(|note| drop(note.suspect.take_if(is_cleared)));
        vec![Act::Pass { works: vec![entry.handle], checks: vec![check] }]
    }

    fn blame(&mut self, board: &Board, number: usize, entry: &Entry, check: Check) -> Vec<Act> {
        let Some(found) = &check.found else { return Vec::new() };
        let has_failed = found.verdict.status == GateStatus::Failed;
        if check.kind == CheckKind::OnRed && found.tally.base_passes > 0 {
            // The base has recovered, so this is to be checked as any Work is.
            self.red = None;
            self.batches[number].truncate(0);
            return Vec::new();
        }
        let is_red = check.is_red();
        let is_excused = is_red && !self.is_given(entry, &check.gate);
        let batch = &mut self.batches[number];
        if is_excused && !board.has_branch {
            return batch.judge(entry, check, Context::RedBase);
        }
        if is_excused {
            let is_on_head = board.is_under(batch);
            batch.truncate(0);
            *self.note(entry) = Note { round: entry.round, needs_merge: true, ..Default::default() };
            return if is_on_head { self.wait_for_green(board, entry, check) } else { Vec::new() };
        }

        self.rates.note(entry.is_checked(), false);
        if check.point.tree == entry.candidate.tree {
            return batch.judge(entry, check, Context::Alone);
        }
        let head = batch.start.commit.clone();
        let context = match &batch.since[..] {
            _ if !has_failed || is_red => Context::Merged { head, since: Vec::new() },
            // A runner's command may cost money, and is not asked for more than verdicts.
            [_, ..] if !check.gate.is_ci() => {
                // Behind all that is waiting now, because no landing needs it.
                let last = board.entries.iter().map(|entry| entry.rank.1).max().unwrap_or_default();
                let rank = (Reverse(entry.rank.0.0.min(Priority::Normal)), last, Handle(i64::MAX));
                batch.truncate(1);
                (batch.probes, batch.is_doubtful) = (Vec::new(), true);
                batch.clash = Some(Clash { failed: check, rank, search: None });
                return Vec::new();
            }
            since => Context::Merged { head, since: since.to_vec() },
        };
        batch.judge(entry, check, context)
    }
}

impl Check {
    /// Whether it has failed, on a base that does too.
    fn is_red(&self) -> bool {
        self.found.as_ref().is_some_and(|found| {
            found.verdict.status == GateStatus::Failed
                && (self.kind == CheckKind::OnRed || found.tally.has_red_base())
        })
    }
}

impl Batch {
    /// The other checks of Work that is only being judged go on, because it may stay in review.
    fn judge(&mut self, entry: &Entry, check: Check, context: Context) -> Vec<Act> {
        if self.lands || self.probes.iter().all(|probe| probe.checks.is_empty()) {
            self.truncate(0);
        }
        vec![Act::Judge { work: entry.handle, check, context }]
    }
}
