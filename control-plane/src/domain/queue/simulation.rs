//! Plays the queue against Works and checks that fail, clash, conflict and flake at random, with cancellations and
//! crashes. A tree is the set of the changes in it.

mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use fastrand::Rng;
use harness_proto::tally::Subject;

use super::{
    entry::{Class, Duty},
    *,
};
use crate::domain::{
    team::Permission,
    work::{
        Priority,
        assessment::{GateStatus, Verdict},
    },
};

const CHECK: Seconds = 600;

/// The number of one submission's change. The base's own fault, and its repair, are changes too.
type Change = usize;
type Tree = BTreeSet<Change>;
const FAULT: Change = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Nature {
    Green,
    Red,
    /// It fails every other run, at random.
    Racy,
    ClashesWith(Change),
    /// It conflicts with every other of its file, unless it has merged that one.
    Edits(u8),
    Mends,
}
use Nature::*;

#[derive(Clone, Copy, Default)]
struct Setting {
    checkers: usize,
    /// Otherwise each Work is checked by itself, and accepted a while later.
    in_advance: bool,
    /// Of a run.
    flakes: f64,
    /// Of each event.
    mishaps: f64,
    /// What goes back comes again, mended.
    resubmits: bool,
}

struct World {
    rng: Rng,
    setting: Setting,
    queue: Queue,
    now: Seconds,
    natures: Vec<Nature>,
    /// By commit.
    trees: HashMap<String, Tree>,
    head: Point,
    entries: BTreeMap<Handle, Entry>,
    changes: BTreeMap<Handle, Change>,
    /// When each is next submitted, or accepted.
    expected: BTreeMap<Handle, (Seconds, Option<Entry>)>,
    running: BTreeMap<String, (Seconds, Check, Found)>,
    results: HashMap<String, Found>,
    passed: BTreeSet<Tree>,
    landed: Vec<(Handle, Seconds)>,
    returned: Vec<(Change, Context)>,
    resolved: Vec<Handle>,
    repairs: usize,
    /// Until then every run fails, and no repair can help.
    outage: Seconds,
    cancelled: usize,
    runs: usize,
    /// Checks that ran to their end on a tree whose result was known, for no doubt about that.
    repeats: usize,
}

fn gate() -> Gate {
    "check-pass:test".parse().unwrap()
}

impl World {
    fn new(seed: u64, setting: Setting) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            setting,
            queue: Queue::default(),
            now: 0,
            natures: Vec::new(),
            trees: HashMap::new(),
            head: Point::default(),
            entries: BTreeMap::new(),
            changes: BTreeMap::new(),
            expected: BTreeMap::new(),
            running: BTreeMap::new(),
            results: HashMap::new(),
            passed: BTreeSet::new(),
            landed: Vec::new(),
            returned: Vec::new(),
            resolved: Vec::new(),
            repairs: 0,
            outage: 0,
            cancelled: 0,
            runs: 0,
            repeats: 0,
        };
        world.head = world.commit(Tree::new());
        world
    }

    fn commit(&mut self, tree: Tree) -> Point {
        let point = Point { commit: format!("c{}", self.trees.len()), tree: batch::digest(&tree) };
        self.trees.insert(point.commit.clone(), tree);
        point
    }

    /// It begins at the head now, and is submitted after `delay`.
    fn write(&mut self, handle: Handle, nature: Nature, delay: Seconds) -> &mut Entry {
        let (change, fork) = (self.natures.len(), self.head.clone());
        self.natures.push(nature);
        self.changes.insert(handle, change);
        let candidate = self.commit(self.trees[&fork.commit].iter().copied().chain([change]).collect());
        let duty = Duty {
            gate: gate(),
            definition: String::new(),
            is_pending: true,
            passed_on: None,
            is_given: false,
        };
        let entry = Entry {
            handle,
            round: change as i64,
            rank: (Reverse(Priority::Normal), handle.0, handle),
            candidate,
            fork,
            lands: self.setting.in_advance,
            duties: vec![duty],
            class: Class {
                permission: Permission::FullAccess,
                ruled: false,
                settings: String::new(),
                runners: vec![],
            },
            files: if let Edits(file) = nature { vec![file.to_string()] } else { vec![] },
            wait: None,
            rerun: 0,
        };
        self.expected.insert(handle, (self.now + delay, Some(entry)));
        self.expected.get_mut(&handle).unwrap().1.as_mut().unwrap()
    }

    fn add(&mut self, nature: Nature, delay: Seconds) -> &mut Entry {
        self.write(Handle(self.changes.len() as i64 + 1), nature, delay)
    }

    /// One that has passed by itself, and been accepted.
    fn add_accepted(&mut self, nature: Nature) {
        let entry = self.add(nature, 0);
        (entry.lands, entry.duties[0].is_pending, entry.duties[0].passed_on) =
            (true, false, Some(entry.candidate.tree.clone()));
        let commit = entry.candidate.commit.clone();
        self.passed.insert(self.trees[&commit].clone());
    }

    fn has(&self, tree: &Tree, is_it: impl Fn(Nature) -> bool) -> bool {
        tree.iter().any(|change| *change != FAULT && is_it(self.natures[*change]))
    }

    fn is_broken(&self, tree: &Tree) -> bool {
        self.has(tree, |nature| {
            nature == Red || matches!(nature, ClashesWith(other) if tree.contains(&other))
        }) || (tree.contains(&FAULT) && !self.has(tree, |nature| nature == Mends))
    }

    fn run(&mut self, commit: &str) -> bool {
        let tree = self.trees[commit].clone();
        let is_unlucky =
            self.rng.f64() < self.setting.flakes || (self.has(&tree, |it| it == Racy) && self.rng.bool());
        !self.is_broken(&tree) && !is_unlucky && self.now >= self.outage
    }

    /// As a checker does. Returns how many runs it takes.
    fn carry_out(&mut self, check: &Check) -> (u64, Found) {
        let (mut tally, mut runs) = (check.rules.start(), 0);
        while let Some(subject) = check.rules.next(tally) {
            let commit = if subject == Subject::Change { &check.point.commit } else { &check.base };
            tally.count(subject, self.run(commit));
            runs += 1;
        }
        let has_passed = check.rules.lets_pass(tally) && check.kind != CheckKind::FindClash;
        let status = if has_passed { GateStatus::Passed } else { GateStatus::Failed };
        let verdict =
            Verdict { status, flaky: has_passed && tally.failures > 0, ..Verdict::pending(gate(), 0) };
        let mut found = Found { verdict, tally, clash: None };
        if check.kind == CheckKind::FindClash {
            let entry = &self.entries[&check.work];
            let since = self.trees[&check.base].difference(&self.trees[&entry.fork.commit]).count();
            found.clash =
                (!self.is_broken(&self.trees[&entry.candidate.commit])).then(|| "another".to_owned());
            runs = if found.clash.is_some() { u64::from((since + 1).next_power_of_two().ilog2()) } else { 1 };
        }
        (runs, found)
    }

    fn conflicts(&self, tree: &Tree, entry: &Entry) -> bool {
        let (own, has) = (self.natures[entry.round as usize], &self.trees[&entry.candidate.commit]);
        matches!(own, Edits(_)) && self.has(&(tree - has), |other| other == own)
    }

    fn build(&mut self, onto: Option<String>, works: Vec<(Handle, bool)>, resolving: Vec<String>) -> Built {
        let (head, onto) = (self.trees[&self.head.commit].clone(), onto.unwrap_or(self.head.commit.clone()));
        let mut tree = self.trees[&onto].clone();
        let start = Point { commit: onto, tree: batch::digest(&tree) };
        let since = (&head - &self.trees[&self.entries[&works[0].0].fork.commit])
            .iter()
            .map(Change::to_string)
            .collect();
        let step = |(work, gives_way): (Handle, bool)| {
            let entry = self.entries[&work].clone();
            let first = resolving
                .iter()
                .find(|candidate| gives_way && self.conflicts(&self.trees[*candidate], &entry));
            match first {
                _ if self.conflicts(&head, &entry) => Step::Conflict(entry.files),
                _ if self.conflicts(&tree, &entry) => Step::ConflictInBatch,
                Some(candidate) => Step::GivesWay(candidate.clone()),
                None => {
                    tree.extend(&self.trees[&entry.candidate.commit]);
                    Step::Merged(self.commit(tree.clone()))
                }
            }
        };
        Built { start, since, steps: works.into_iter().map(step).collect() }
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut Queue, &Board) -> T) -> T {
        let is_under_way =
            |work: &Handle| self.entries.contains_key(work) || self.expected.contains_key(work);
        let board = Board {
            entries: &self
                .entries
                .values()
                .filter(|it| it.lands || !it.is_checked() || it.wait.is_some())
                .cloned()
                .collect(),
            head: Some(&self.head.commit),
            has_branch: true,
            is_syncing: false,
            checkers: self.setting.checkers,
            taken: &self.running.keys().cloned().collect(),
            under_way: &self.queue.awaited().into_iter().filter(is_under_way).collect(),
            now: self.now,
        };
        act(&mut self.queue, &board)
    }

    fn act(&mut self, act: Act) {
        let delay = self.rng.u64(60..900);
        match act {
            Act::Pass { works, checks } => {
                for (work, check) in works.into_iter().zip(checks.iter().cycle()) {
                    let entry = self.entries.get_mut(&work).unwrap();
                    if std::mem::take(&mut entry.duties[0].is_pending) {
                        entry.duties[0].passed_on = Some(check.point.tree.clone());
                        self.expected.extend((!entry.lands).then_some((work, (self.now + delay, None))));
                    }
                }
            }
            Act::Judge { work, context, .. } => {
                self.entries.remove(&work).unwrap();
                let change = self.changes[&work];
                self.returned.push((change, context));
                if self.setting.resubmits {
                    let nature = Some(self.natures[change]).filter(|it| matches!(it, Mends | Edits(_)));
                    self.write(work, nature.unwrap_or(Green), delay);
                }
            }
            Act::Wait { work, wait } => self.entries.get_mut(&work).unwrap().wait = wait,
            Act::Resolve { work } => {
                self.entries.remove(&work).unwrap();
                self.resolved.push(work);
                self.write(work, self.natures[self.changes[&work]], delay / 4);
            }
            Act::Repair { .. } => {
                self.repairs += 1;
                let entry = self.add(Mends, delay + 1000 * self.outage);
                entry.rank.0 = Reverse(Priority::Urgent);
                let work = entry.handle;
                self.queue.note_repair(work, gate());
            }
            Act::Mended { repair } => self.cancel(repair),
            Act::Inspect { .. } | Act::HoldUp { .. } => unreachable!("no build says so"),
        }
    }

    fn cancel(&mut self, work: Handle) {
        let was_live = self.entries.remove(&work).is_some() | self.expected.remove(&work).is_some();
        self.cancelled += usize::from(was_live);
    }

    /// As the control plane and the Node do, up to the starting of checks. A cancellation may come at any step.
    fn settle(&mut self) {
        for _ in 0..100_000 {
            if self.rng.f64() < self.setting.mishaps / 4.0
                && let Some(work) = self.rng.choice(self.entries.keys()).copied()
                && self.natures[self.changes[&work]] != Mends
            {
                self.cancel(work);
            }
            let mut acts = self.with(Queue::advance);
            let mut has_moved = !acts.is_empty();
            for check in self.queue.open_checks().filter(|check| !self.running.contains_key(&check.job())) {
                if let Some(found) = self.results.get(&check.key).filter(|found| check.is_answered_by(found))
                {
                    check.fill(found);
                    has_moved = true;
                }
            }
            let build = self.queue.builds().next().filter(|_| !has_moved).map(|it| {
                (
                    it.job,
                    it.onto.map(str::to_owned),
                    it.works,
                    it.resolving.into_iter().map(str::to_owned).collect(),
                )
            });
            if let Some((job, onto, works, resolving)) = build {
                let built = self.build(onto, works, resolving);
                acts = self.with(|queue, board| queue.take_built(board, &job, built));
            } else if !has_moved && self.queue.landing().is_some() {
                acts = self.land();
            } else if !has_moved {
                return self.start_checks();
            }
            acts.into_iter().for_each(|act| self.act(act));
        }
        panic!("the queue does not come to rest: {:#?}", self.queue);
    }

    fn land(&mut self) -> Vec<Act> {
        let landing = self.queue.landing().unwrap();
        let (tree, works) =
            (self.trees[&landing.end.commit].clone(), Vec::from_iter(landing.works.iter().map(|it| it.0)));
        assert_eq!((landing.onto, landing.start_tree), (&*self.head.commit, &*self.head.tree));
        assert!(self.passed.contains(&tree) && !self.is_broken(&tree), "{tree:?} has not passed");
        let entries: Vec<Entry> = works.iter().map(|work| self.entries.remove(work).unwrap()).collect();
        assert!(entries.iter().all(|entry| entry.lands && entry.is_checked()));
        let changes: Tree = entries.iter().map(|entry| entry.round as usize).collect();
        assert_eq!(tree, &self.trees[&self.head.commit] | &changes, "git would not agree with the board");
        self.head = self.commit(tree);
        self.landed.extend(works.into_iter().map(|work| (work, self.now)));
        self.queue.take_landed(Some(self.head.commit.clone()))
    }

    fn start_checks(&mut self) {
        let taken = self.running.keys().cloned().collect();
        let wanted: Vec<Check> =
            self.queue.checks(&taken).into_iter().map(|(_, check)| check.clone()).collect();
        self.running.retain(|job, _| wanted.iter().any(|check| check.job() == *job));
        for check in wanted {
            assert!(self.entries.contains_key(&check.work));
            if self.running.len() < self.setting.checkers && !self.running.contains_key(&check.job()) {
                let (runs, found) = self.carry_out(&check);
                // No two runs take quite as long.
                let end = self.now + runs * CHECK + self.rng.u64(..CHECK / 50);
                self.runs += runs as usize;
                self.running.insert(check.job(), (end, check, found));
            }
        }
    }

    fn play(&mut self) {
        loop {
            for (work, (_, entry)) in
                Vec::from_iter(self.expected.extract_if(.., |_, (at, _)| *at <= self.now))
            {
                match entry {
                    Some(entry) => drop(self.entries.insert(work, entry)),
                    None => self.entries.get_mut(&work).unwrap().lands = true,
                }
            }
            self.settle();
            let accepted = |work: &Handle| {
                self.entries.get(work).is_some_and(|entry| entry.lands || !entry.is_checked())
            };
            self.expected.retain(|work, (_, entry)| {
                entry.is_some() || (self.entries.contains_key(work) && !accepted(work))
            });
            if self.entries.is_empty() && self.expected.is_empty() {
                return assert!(!self.queue.is_active() || self.queue.batches.is_empty());
            }
            let timer = self.with(|queue, board| queue.next_look(board));
            let times = self
                .running
                .values()
                .map(|it| it.0)
                .chain(self.expected.values().map(|it| it.0))
                .chain(timer);
            self.now = times
                .min()
                .unwrap_or_else(|| panic!("{:?} wait for ever: {:#?}", self.entries.keys(), self.queue));
            assert!(self.now < 5000 * CHECK, "it never ends");
            if self.rng.f64() < self.setting.mishaps {
                // All that outlasts a crash is what was stored.
                self.queue = serde_json::from_str(&serde_json::to_string(&self.queue).unwrap()).unwrap();
                self.running.clear();
            }
            if let Some((job, (_, check, found))) =
                self.running.extract_if(.., |_, it| it.0 <= self.now).next()
            {
                let tree = self.trees[&check.point.commit].clone();
                let is_known = found.is_pass() && !self.passed.insert(tree);
                self.repeats += usize::from(is_known && found.tally.failures == 0);
                self.queue.take_in(&job, &found, 1000 * CHECK as u32, self.now);
                self.results.insert(check.key, found);
            }
        }
    }

    /// Works landed in the time of one check.
    fn rate(&self) -> f64 {
        self.landed.len() as f64 * CHECK as f64 / self.landed.last().unwrap().1 as f64
    }
}
