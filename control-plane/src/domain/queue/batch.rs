//! A chain of merges, the probes of it, and the jobs of the Node's that make it and land it.

use std::collections::BTreeSet;

use harness_proto::{
    Gate,
    ids::Handle,
    tally::{Rules, Tally},
};
use serde::{Deserialize, Serialize};

use super::{
    Act, Aside, Board, Queue,
    entry::{Class, Rank},
};
use crate::domain::work::assessment::{GateStatus, Verdict, Wait};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub commit: String,
    pub tree: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub id: u64,
    /// False if it is there only to judge one Work, which is not accepted yet.
    pub(super) lands: bool,
    /// The commit that it was built on. That is a head of the integration branch, or where one candidate began.
    pub(super) head: Option<String>,
    /// What its first link is merged into.
    pub(super) start: Point,
    pub class: Class,
    pub(super) links: Vec<Link>,
    pub(super) probes: Vec<Probe>,
    /// The longest that has passed, until those Works have landed or been let go.
    pub(super) passed: Option<Probe>,
    /// The shortest that has not.
    pub(super) failure: Option<Failure>,
    /// What has `passed` is being made the head.
    pub(super) is_landing: bool,
    /// It is expected to fail, so no other waits for it.
    pub(super) is_doubtful: bool,
    /// It was built for one Work, so a failure is that one's.
    pub(super) is_single: bool,
    /// The Works that have passed and been let go, and whose merges are in `start`.
    pub(super) before: Vec<Handle>,
    /// The resolutions that were under way when it was last added to, with their candidates.
    pub(super) resolving: Vec<(Handle, String)>,
    /// For a batch of one: what has landed since that Work began.
    pub(super) since: Vec<String>,
    pub(super) clash: Option<Clash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub work: Handle,
    pub round: i64,
    pub gives_way: bool,
    /// `None` until the Node has made it.
    pub merge: Option<Point>,
}

/// The checks of a batch's first `length` Works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Probe {
    pub length: usize,
    pub purpose: Purpose,
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    /// Of several Works, or to find which of them fails.
    Search,
    /// To see whether a failure repeats.
    Repeat,
    /// Of one Work, whose verdicts these are.
    Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Failure {
    pub length: usize,
    pub gate: Gate,
    /// The check could not be run at all.
    pub is_error: bool,
    /// `None` until it has been tried again.
    pub repeats: Option<Repeats>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Repeats {
    Always,
    Sometimes,
}

/// A Work that is to go back, as soon as it is known what it clashes with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Clash {
    pub failed: Check,
    /// Its place among what wants a checker.
    pub rank: Rank,
    pub search: Option<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// A digest of all that its result depends on.
    pub key: String,
    pub gate: Gate,
    pub point: Point,
    pub base: String,
    pub rules: Rules,
    /// The first Work that has the gate.
    pub work: Handle,
    pub kind: CheckKind,
    pub is_rerun: bool,
    /// The checker on another machine that could not run it. It is then for the Team's Node alone.
    pub sent_home_by: Option<String>,
    pub found: Option<Found>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    Candidate,
    Merge,
    /// Its base is known to fail.
    OnRed,
    FindClash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub verdict: Verdict,
    pub tally: Tally,
    pub clash: Option<String>,
}

/// The merges that a batch lacks.
pub struct Build<'a> {
    pub job: String,
    pub batch: &'a Batch,
    pub head: Option<&'a str>,
    pub onto: Option<&'a str>,
    /// Each Work, and whether it gives way to `resolving`.
    pub works: Vec<(Handle, bool)>,
    pub resolving: Vec<&'a str>,
}

pub struct Built {
    pub start: Point,
    pub steps: Vec<Step>,
    pub since: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Merged(Point),
    Conflict(Vec<String>),
    ConflictInBatch,
    /// To the resolution of this candidate.
    GivesWay(String),
    Outdated,
    Trouble(String),
}

/// What has passed, and is to be the next head.
pub struct Landing<'a> {
    pub job: String,
    pub batch: &'a Batch,
    pub onto: &'a str,
    pub start_tree: &'a str,
    pub end: &'a Point,
    /// Each Work, with its merge unless it had nothing to add.
    pub works: Vec<(Handle, Option<&'a str>)>,
    /// Whether any check had to be run for it.
    pub was_checked: bool,
}

impl Found {
    pub fn is_pass(&self) -> bool {
        self.verdict.status == GateStatus::Passed && self.verdict.changed_tests.is_empty()
    }
}

impl Check {
    pub fn job(&self) -> String {
        format!("check {} {}", self.key, self.rules.scrutiny)
    }

    /// Two gates may be the same check.
    pub fn fill(&mut self, found: &Found) {
        let verdict = Verdict { gate: self.gate.clone(), ..found.verdict.clone() };
        self.found = Some(Found { verdict, ..found.clone() });
    }

    /// Whether an earlier result with its key answers it. A red base is the machine's or the hour's, and may be over.
    pub fn is_answered_by(&self, earlier: &Found) -> bool {
        let with_base = self.rules.with_base && earlier.verdict.status == GateStatus::Failed;
        let is_enough =
            earlier.verdict.flaky || Rules { with_base, ..self.rules }.next(earlier.tally).is_none();
        let is_enough = is_enough && self.kind != CheckKind::FindClash;
        is_enough && earlier.verdict.status != GateStatus::Error && !earlier.tally.has_red_base()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.found.as_ref().is_some_and(|found| !found.is_pass())
    }
}

impl Batch {
    pub fn works(&self) -> impl Iterator<Item = Handle> {
        self.links.iter().map(|link| link.work)
    }

    /// Those that are in the tree of `check`.
    pub fn works_in(&self, check: &Check) -> Vec<Handle> {
        let probe = self.probes.iter().find(|probe| probe.checks.contains(check));
        self.works().take(probe.map_or(1, |probe| probe.length)).collect()
    }

    pub(super) fn passed_length(&self) -> usize {
        self.passed.as_ref().map_or(0, |probe| probe.length)
    }

    pub(super) fn is_built(&self) -> bool {
        self.links.iter().all(|link| link.merge.is_some())
    }

    /// The tree of its first `length` Works, which must have been built.
    pub(super) fn point(&self, length: usize) -> &Point {
        self.links[..length].last().and_then(|link| link.merge.as_ref()).unwrap_or(&self.start)
    }

    pub(super) fn checks_mut(&mut self) -> impl Iterator<Item = &mut Check> {
        let search = self.clash.as_mut().and_then(|clash| clash.search.as_mut());
        self.probes.iter_mut().flat_map(|probe| &mut probe.checks).chain(search)
    }

    fn open(&self) -> impl Iterator<Item = &Check> {
        self.probes.iter().flat_map(|probe| &probe.checks).filter(|check| check.found.is_none())
    }

    pub(super) fn lacks_runner(&self, taken: &BTreeSet<String>) -> bool {
        self.open().any(|check| check.gate.is_ci() && !taken.contains(&check.job()))
    }

    pub(super) fn runners(&self) -> impl Iterator<Item = &Gate> {
        self.open().map(|check| &check.gate).filter(|gate| gate.is_ci())
    }

    /// The checks to run now. In a search, the others wait for the one that failed. On a merge they wait for the
    /// runners, because the head may move many times before one comes.
    pub(super) fn due(&self, taken: &BTreeSet<String>) -> impl Iterator<Item = &Check> + use<'_> {
        let only_runners = self.lands && self.lacks_runner(taken);
        let of_probes = self.probes.iter().flat_map(move |probe| {
            let open = || probe.checks.iter().filter(|check| check.found.is_none());
            let first = self.failure.as_ref().and_then(|failure| open().find(|it| it.gate == failure.gate));
            open().filter(move |check| match first {
                Some(first) => check.gate == first.gate,
                None => check.gate.is_ci() || !only_runners,
            })
        });
        of_probes.chain(self.clash.iter().flat_map(|clash| &clash.search).filter(|it| it.found.is_none()))
    }

    /// Keeps its first `length` Works, and what is known of those.
    pub(super) fn truncate(&mut self, length: usize) {
        self.links.truncate(length);
        self.probes.retain(|probe| probe.length <= length);
        self.failure.take_if(|failure| failure.length > length);
        if self.passed.take_if(|probe| probe.length > length).is_some() {
            self.is_landing = false;
        }
    }

    /// Takes what has passed off its front.
    pub(super) fn take_passed(&mut self) -> Vec<Handle> {
        let length = self.passed.take().map_or(0, |probe| probe.length);
        (self.start, self.is_landing) = (self.point(length).clone(), false);
        let lengths = self.probes.iter_mut().map(|probe| &mut probe.length);
        lengths.chain(self.failure.as_mut().map(|it| &mut it.length)).for_each(|own| *own -= length);
        let taken: Vec<Handle> = self.links.drain(..length).map(|link| link.work).collect();
        if let Some(first) = self.links.first().map(|link| link.work) {
            self.checks_mut()
                .filter(|check| taken.contains(&check.work))
                .for_each(|check| check.work = first);
        }
        taken
    }

    fn build(&self) -> Option<Build<'_>> {
        let built = self.links.iter().position(|link| link.merge.is_none())?;
        let works: Vec<(Handle, bool)> =
            self.links[built..].iter().map(|it| (it.work, it.gives_way)).collect();
        let onto = Some(&*self.point(built).commit).filter(|commit| !commit.is_empty());
        Some(Build {
            job: format!("build {} {} {}", self.id, onto.unwrap_or_default(), digest(&self.links[built..])),
            batch: self,
            head: self.head.as_deref(),
            onto,
            works,
            resolving: self.resolving.iter().map(|(_, commit)| &**commit).collect(),
        })
    }
}

/// Short, and different for different values.
pub(super) fn digest(value: impl std::fmt::Debug) -> String {
    hex::encode(&harness_proto::identity::sha256(format!("{value:?}").as_bytes())[..16])
}

impl Queue {
    pub fn builds(&self) -> impl Iterator<Item = Build<'_>> {
        self.batches.iter().filter_map(Batch::build)
    }

    /// What could not be merged leaves the batch, and the rest goes on.
    pub fn take_built(&mut self, board: &Board, job: &str, Built { start, steps, since }: Built) -> Vec<Act> {
        let is_its = |batch: &&mut Batch| batch.build().is_some_and(|build| build.job == job);
        let Some(batch) = self.batches.iter_mut().find(is_its) else { return Vec::new() };
        let built = batch.links.iter().take_while(|link| link.merge.is_some()).count();
        let is_new = batch.start.commit.is_empty();
        if is_new {
            (batch.start, batch.since) = (start, since);
        }
        let (mut acts, mut asides): (Vec<Act>, Vec<(Handle, Aside)>) = Default::default();
        let unanswered = std::iter::repeat(Step::Trouble("the Node did not merge it".to_owned()));
        for (link, step) in batch.links.split_off(built).into_iter().zip(steps.into_iter().chain(unanswered))
        {
            let work = link.work;
            match step {
                Step::Merged(point) => batch.links.push(Link { merge: Some(point), ..link }),
                Step::Conflict(files) => acts.push(Act::Wait { work, wait: Some(Wait::Conflict { files }) }),
                Step::ConflictInBatch => asides.push((work, Aside::Batch(batch.id))),
                Step::GivesWay(commit) => {
                    let found = batch.resolving.iter().find(|(_, candidate)| *candidate == commit);
                    asides.extend(found.map(|(first, _)| (work, Aside::Resolution(*first))));
                }
                Step::Outdated => acts.push(Act::Inspect { work }),
                Step::Trouble(cause) => acts.push(Act::HoldUp { work, cause }),
            }
        }
        batch.is_single |= is_new && batch.links.len() == 1;
        for (entry, aside) in asides.into_iter().filter_map(|(work, aside)| Some((board.entry(work)?, aside)))
        {
            self.note(entry).aside = Some(aside);
        }
        acts
    }

    pub(super) fn is_head_moving(&self, board: &Board) -> bool {
        board.is_syncing || self.landing().is_some()
    }

    pub fn landing(&self) -> Option<Landing<'_>> {
        let batch = self.batches.iter().find(|batch| batch.is_landing)?;
        let passed = batch.passed.as_ref()?;
        let (onto, end) = (batch.head.as_ref().unwrap_or(&batch.start.commit), batch.point(passed.length));
        let own_merge = |(number, link): (usize, &Link)| {
            let merge = &batch.point(number + 1).commit;
            (link.work, (*merge != batch.point(number).commit).then_some(&**merge))
        };
        Some(Landing {
            job: format!("land {onto} {} {}", end.commit, digest(&batch.links[..passed.length])),
            batch,
            onto,
            start_tree: &batch.start.tree,
            end,
            works: batch.links[..passed.length].iter().enumerate().map(own_merge).collect(),
            was_checked: !passed.checks.is_empty(),
        })
    }

    /// The board has recorded the landing. `head` is the branch's now.
    pub fn take_landed(&mut self, head: Option<String>) -> Vec<Act> {
        let Some(batch) = self.batches.iter_mut().find(|batch| batch.is_landing) else { return Vec::new() };
        let (id, passed) = (batch.id, batch.passed.clone().map(|probe| probe.checks).unwrap_or_default());
        let landed = batch.take_passed();
        batch.head = head;
        for note in self.notes.values_mut() {
            note.suspect.iter_mut().for_each(|suspect| suspect.after.retain(|work| !landed.contains(work)));
            note.aside.take_if(|aside| *aside == Aside::Batch(id));
        }
        self.batches.iter_mut().for_each(|batch| batch.before.retain(|work| !landed.contains(work)));
        self.resolutions.retain(|resolution| !landed.contains(&resolution.work));
        self.end_repair(&landed, &passed)
    }
}
