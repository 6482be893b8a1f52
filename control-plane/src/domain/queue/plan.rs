//! Gives each free checker something to do. It goes to whatever the Work that is furthest ahead needs, so nothing starves.

use std::collections::BTreeSet;

use harness_proto::{
    ids::Handle,
    tally::{Rules, Scrutiny},
};

use super::{
    Batch, Board, Check, CheckKind, Entry, Link, Point, Queue, Suspect,
    batch::{Purpose, digest},
    entry::Rank,
    risk::BATCH_RISK,
};

/// It bounds the time that building takes, and the transaction that lands it.
const MOST_WORKS: usize = 512;
/// A batch is built on, before its result is in, only if it passes at least three times in four.
const RISK_TO_BUILD_ON: f64 = 0.28;

/// A use for a checker.
#[derive(Clone, Copy)]
enum Need<'a> {
    /// A run of this Work by itself.
    Alone(&'a Entry),
    /// A new batch, with this Work first.
    Batch(&'a Entry),
    /// More Works on the batch with this id, and this one first.
    Extend(u64, &'a Entry),
    Probe(u64, usize, Purpose),
    FindClash(u64),
}

/// What no Work needs, and only saves time, comes after all that one does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Needed(Rank),
    Spare(Rank),
}

impl Queue {
    pub(super) fn plan(&mut self, board: &Board) {
        for number in 0..self.batches.len() {
            let batch = &self.batches[number];
            let reached =
                batch.probes.iter().chain(&batch.passed).map(|probe| probe.length).max().unwrap_or(0);
            let (length, is_sought) = (batch.links.len(), batch.failure.is_some() || batch.clash.is_some());
            if batch.is_built() && reached < length && !is_sought {
                let is_alone = length == 1 && batch.is_single;
                let probe = self.probe(
                    board,
                    batch,
                    length,
                    if is_alone { Purpose::Verdict } else { Purpose::Search },
                );
                self.batches[number].probes.push(probe);
            }
        }
        let only_runners = |entry: &&Entry| entry.duties.iter().all(|it| it.gate.is_ci() || !it.is_pending);
        for entry in self.free(board).into_iter().filter(|entry| !entry.lands).filter(only_runners) {
            self.meet(board, Need::Alone(entry));
        }
        while self.load(board) < board.checkers
            && let Some((_, need)) = self.needs(board).into_iter().min_by_key(|(urgency, _)| *urgency)
        {
            self.meet(board, need);
        }
    }

    /// How many checkers are spoken for.
    fn load(&self, board: &Board) -> usize {
        let checks = self.checks(board.taken).iter().filter(|(_, check)| !check.gate.is_ci()).count();
        checks + self.batches.iter().filter(|batch| !batch.is_built()).count()
    }

    /// The entries that are in no batch, and wait for nothing but a checker.
    fn free<'a>(&self, board: &Board<'a>) -> Vec<&'a Entry> {
        let busy: BTreeSet<Handle> = self.batches.iter().flat_map(Batch::works).collect();
        let is_free = |entry: &&Entry| {
            let note = self.notes.get(&entry.handle);
            let awaits_others =
                note.and_then(|note| note.suspect.as_ref()).is_some_and(|it| !it.after.is_empty());
            let is_held =
                note.is_some_and(|note| note.aside.is_some()) || (awaits_others && entry.is_checked());
            entry.wait.is_none() && !busy.contains(&entry.handle) && !is_held
        };
        board.entries.iter().filter(is_free).collect()
    }

    pub(super) fn suspicion(&self, entry: &Entry) -> Option<&Suspect> {
        self.notes.get(&entry.handle)?.suspect.as_ref()
    }

    fn goes_alone(&self, entry: &Entry) -> bool {
        !entry.lands || self.suspicion(entry).is_some() || entry.duties.iter().any(|it| self.is_red(&it.gate))
    }

    /// Whether a run of it by itself is of its own commit, and not of a merge.
    fn is_judged_unmerged(&self, entry: &Entry) -> bool {
        let needs_merge = self.notes.get(&entry.handle).is_some_and(|note| note.needs_merge);
        !needs_merge && !entry.is_checked() && (!entry.lands || self.suspicion(entry).is_some())
    }

    fn risk_of(&self, board: &Board, links: &[Link]) -> f64 {
        links.iter().filter_map(|link| board.entry(link.work)).map(|entry| self.rates.risk(entry)).sum()
    }

    fn needs<'a>(&self, board: &Board<'a>) -> Vec<(Urgency, Need<'a>)> {
        let mut needs: Vec<(Urgency, Need)> =
            self.batches.iter().flat_map(|it| self.needs_of(board, it)).collect();
        // What was built now would be out of date at once.
        let is_head_moving = self.is_head_moving(board);
        let (alone, together): (Vec<&Entry>, _) =
            self.free(board).into_iter().partition(|it| self.goes_alone(it));
        let front = self.front(board);
        let is_due = |entry: &&Entry| {
            let could_only_land = entry.is_checked() && self.suspicion(entry).is_none();
            self.is_judged_unmerged(entry) || !(is_head_moving || (could_only_land && front.is_some()))
        };
        let first_alone = alone.into_iter().find(is_due);
        needs.extend(first_alone.map(|entry| (Urgency::Needed(entry.rank), Need::Alone(entry))));
        let Some(first) = together.first().copied().filter(|_| !is_head_moving) else { return needs };
        let Some(front) = front else {
            needs.push((Urgency::Needed(first.rank), Need::Batch(first)));
            return needs;
        };
        let risk = self.risk_of(board, &front.links[front.passed_length()..]);
        if risk < RISK_TO_BUILD_ON && front.class == first.class && front.links.len() < MOST_WORKS {
            let is_needed = !first.is_checked() || first.is_urgent();
            let urgency = if is_needed { Urgency::Needed } else { Urgency::Spare };
            needs.extend(front.is_built().then_some((urgency(first.rank), Need::Extend(front.id, first))));
        } else if let Some(unchecked) = together.into_iter().find(|entry| !entry.is_checked()) {
            // If the front passes this cannot land, but its Works will have been checked.
            needs.push((Urgency::Needed(unchecked.rank), Need::Batch(unchecked)));
        }
        needs
    }

    fn needs_of<'a>(&self, board: &Board, batch: &Batch) -> Vec<(Urgency, Need<'a>)> {
        if let Some(clash) = batch.clash.as_ref().filter(|clash| clash.search.is_none()) {
            return vec![(self.overdue(board, clash.rank), Need::FindClash(batch.id))];
        }
        let rank = batch.works().filter_map(|work| board.entry(work)).map(|entry| entry.rank).min();
        let Some((failure, rank)) = batch.failure.as_ref().zip(rank) else { return Vec::new() };
        let mut needs: Vec<(Urgency, Need)> = Vec::new();
        let is_repeating = batch.probes.iter().any(|probe| probe.purpose == Purpose::Repeat);
        if failure.repeats.is_none() && !is_repeating {
            needs.push((Urgency::Needed(rank), Need::Probe(batch.id, failure.length, Purpose::Repeat)));
        }

        let searching = batch.probes.iter().filter(|probe| probe.purpose != Purpose::Repeat);
        let mut marks: Vec<usize> =
            searching.map(|it| it.length).chain([batch.passed_length(), failure.length]).collect();
        marks.retain(|mark| *mark >= batch.passed_length());
        marks.sort_unstable();
        let risk = |from: usize, to: usize| self.risk_of(board, &batch.links[from..to]);
        let gaps = marks.windows(2).map(|pair| (pair[0], pair[1])).filter(|(from, to)| to - from > 1);
        if let Some((from, to)) = gaps.max_by(|a, b| risk(a.0, a.1).total_cmp(&risk(b.0, b.1))) {
            let (half, mut so_far) = (risk(from, to) / 2.0, 0.0);
            let is_halfway = |length: &usize| {
                so_far += risk(length - 1, *length);
                so_far >= half - 1e-9
            };
            let length = (from + 1..to).find(is_halfway).unwrap_or(to - 1);
            let urgency = if marks.len() == 2 { Urgency::Needed } else { Urgency::Spare };
            needs.push((urgency(rank), Need::Probe(batch.id, length, Purpose::Search)));
        }
        needs
    }

    /// The search for a clash's other half is needed once all the Work that was waiting at the time has left.
    fn overdue(&self, board: &Board, rank: Rank) -> Urgency {
        let is_at_rest = |entry: &&Entry| {
            entry.wait.is_some() || self.batch_of(entry.handle).is_some_and(|it| it.clash.is_some())
        };
        match board.entries.iter().take_while(|entry| entry.rank < rank).all(|entry| is_at_rest(&entry)) {
            true => Urgency::Needed(rank),
            false => Urgency::Spare(rank),
        }
    }

    fn meet(&mut self, board: &Board, need: Need) {
        let place =
            |queue: &Self, id: u64| queue.batches.iter().position(|batch| batch.id == id).unwrap_or_default();
        match need {
            Need::Alone(entry) if self.is_judged_unmerged(entry) => {
                let mut batch = self.new_batch(board, entry, false);
                (batch.head, batch.start) = (Some(entry.fork.commit.clone()), entry.fork.clone());
                batch.links.push(Link { merge: Some(entry.candidate.clone()), ..self.link(entry) });
                batch.probes.push(self.probe(board, &batch, 1, Purpose::Verdict));
                self.batches.push(batch);
            }
            Need::Alone(entry) => {
                let batch = self.new_batch(board, entry, entry.lands);
                self.batches.push(Batch { links: vec![self.link(entry)], is_doubtful: true, ..batch });
            }
            Need::Batch(first) => {
                let (mut batch, is_front) = (self.new_batch(board, first, true), self.front(board).is_none());
                self.fill(board, &mut batch, first, is_front);
                self.batches.push(batch);
            }
            Need::Extend(id, first) => {
                let mut batch = self.batches[place(self, id)].clone();
                self.fill(board, &mut batch, first, true);
                let number = place(self, id);
                self.batches[number] = batch;
            }
            Need::Probe(id, length, purpose) => {
                let number = place(self, id);
                let probe = self.probe(board, &self.batches[number], length, purpose);
                self.batches[number].probes.push(probe);
            }
            Need::FindClash(id) => {
                let number = place(self, id);
                let Some(clash) = &mut self.batches[number].clash else { return };
                let with_base = board.entry(clash.failed.work).is_none_or(|entry| !entry.is_checked());
                let (key, kind) = (digest((&clash.failed.key, "clash")), CheckKind::FindClash);
                let rules = Rules { scrutiny: Scrutiny::Once, with_base, is_flaky: false };
                clash.search = Some(Check { key, kind, rules, found: None, ..clash.failed.clone() });
            }
        }
    }

    fn new_batch(&mut self, board: &Board, first: &Entry, lands: bool) -> Batch {
        self.last_batch += 1;
        Batch {
            id: self.last_batch,
            lands,
            head: board.head.map(str::to_owned),
            start: Point::default(),
            class: first.class.clone(),
            links: Vec::new(),
            probes: Vec::new(),
            passed: None,
            failure: None,
            is_landing: false,
            is_doubtful: false,
            is_single: true,
            before: Vec::new(),
            resolving: self.resolving(),
            since: Vec::new(),
            clash: None,
        }
    }

    fn resolving(&self) -> Vec<(Handle, String)> {
        self.resolutions.iter().map(|it| (it.work, it.candidate.clone())).collect()
    }

    fn link(&self, entry: &Entry) -> Link {
        let is_resolved = self.resolutions.iter().any(|it| it.work == entry.handle);
        let gives_way = entry.lands && !is_resolved && !entry.is_urgent();
        Link { work: entry.handle, round: entry.round, gives_way, merge: None }
    }

    /// Adds `first`, and as many others as the risk allows. Work that has been checked goes only into the front.
    fn fill(&self, board: &Board, batch: &mut Batch, first: &Entry, is_front: bool) {
        let fits = |entry: &&Entry| {
            !self.goes_alone(entry) && entry.class == first.class && (is_front || !entry.is_checked())
        };
        let mut others: Vec<&Entry> = self.free(board).into_iter().filter(fits).collect();
        others.sort_by_key(|entry| (entry.handle != first.handle, !entry.is_urgent(), !entry.is_checked()));
        let mut risk = self.risk_of(board, &batch.links[batch.passed_length()..]);
        for entry in others {
            risk += self.rates.risk(entry);
            if entry.handle != first.handle && (risk > BATCH_RISK || batch.links.len() >= MOST_WORKS) {
                break;
            }
            batch.links.push(self.link(entry));
        }
        (batch.resolving, batch.is_single) = (self.resolving(), batch.is_single && batch.links.len() == 1);
    }
}
