//! A submission, as the queue sees it.

use std::{cmp::Reverse, collections::HashMap};

use harness_proto::{Gate, ids::Handle};
use serde::{Deserialize, Serialize};

use super::Point;
use crate::domain::{
    team::{Permission, Team},
    work::{
        Priority, Status, Work,
        assessment::{GateStatus, Stage, Verdict, Wait},
        job, judging,
    },
};

/// The least goes first. The number is that of the Work's first submission.
pub type Rank = (Reverse<Priority>, i64, Handle);

#[derive(Clone, Debug)]
pub struct Entry {
    pub handle: Handle,
    /// Its assessment's. With another, it is another entry.
    pub round: i64,
    pub rank: Rank,
    pub candidate: Point,
    pub fork: Point,
    /// It is accepted, or will be as soon as its checks have passed.
    pub lands: bool,
    pub duties: Vec<Duty>,
    pub class: Class,
    /// The first few that it changes.
    pub files: Vec<String>,
    pub wait: Option<Wait>,
    /// The round in which somebody last asked for a rerun, which no earlier result may answer. Zero for none.
    pub rerun: i64,
}

/// In the order of their ranks.
#[derive(derive_more::Deref)]
pub struct Entries {
    #[deref]
    ranked: Vec<Entry>,
    places: HashMap<Handle, usize>,
}

impl FromIterator<Entry> for Entries {
    fn from_iter<T: IntoIterator<Item = Entry>>(entries: T) -> Self {
        let mut ranked = Vec::from_iter(entries);
        ranked.sort_by_key(|entry| entry.rank);
        Self { places: ranked.iter().map(|entry| entry.handle).zip(0..).collect(), ranked }
    }
}

impl Entries {
    pub fn of(&self, work: Handle) -> Option<&Entry> {
        self.ranked.get(*self.places.get(&work)?)
    }
}

/// A gate that is judged by running something, on the candidate and again on a merge.
#[derive(Clone, Debug)]
pub struct Duty {
    pub gate: Gate,
    /// Two checks with the same one give the same result on the same files.
    pub definition: String,
    pub is_pending: bool,
    /// The tree.
    pub passed_on: Option<String>,
    /// It is not one that every Work has, so this one has to pass it whatever the base does.
    pub is_given: bool,
}

/// What must be the same for Works to be checked together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub permission: Permission,
    /// Its changes to the tests have been accepted.
    pub ruled: bool,
    /// Their digest.
    pub settings: String,
    /// So that a runner which is away holds up only the Work that needs it.
    pub runners: Vec<Gate>,
}

fn is_run(verdict: &&Verdict) -> bool {
    (verdict.gate.is_check() || verdict.gate.is_ci()) && verdict.status != GateStatus::Waived
}

/// Whether the queue has anything to do for `work`.
pub fn has_entry(work: &Work) -> bool {
    let assessment = &work.assessment;
    let is_inspected = assessment.fork.is_some() && assessment.stage != Stage::Inspecting;
    let is_due = assessment.wait.is_some()
        || is_accepted(work)
        || assessment.with(GateStatus::Pending).any(|verdict| is_run(&verdict));
    work.status() == Status::Review && is_inspected && assessment.trouble.is_none() && is_due
}

fn is_accepted(work: &Work) -> bool {
    work.assessment.stage == Stage::Landing && work.assessment.of(&Gate::PullRequest).is_none()
}

impl Entry {
    pub fn of(team: &Team, work: &Work) -> Option<Self> {
        let (assessment, handle) = (&work.assessment, work.handle);
        let point = |commit: &Option<String>, tree: &String| {
            let commit = commit.clone().filter(|_| has_entry(work))?;
            Some(Point { tree: if tree.is_empty() { commit.clone() } else { tree.clone() }, commit })
        };
        let (candidate, fork) = (
            point(&work.submission.candidate, &assessment.tree)?,
            point(&assessment.fork, &assessment.fork_tree)?,
        );
        let duty = |Verdict { gate, status, round, tree, .. }: &Verdict| Duty {
            definition: match assessment.definitions.get(&gate.to_string()) {
                Some(digest) => digest.clone(),
                // Only the runner knows its command, and it is told which Work it is for.
                None if gate.is_ci() => format!("{gate} {handle} {round}"),
                None => format!("{gate} {}", assessment.settings),
            },
            is_pending: *status == GateStatus::Pending,
            passed_on: tree.clone().filter(|_| *status == GateStatus::Passed),
            is_given: !assessment.defaults.contains(gate),
            gate: gate.clone(),
        };
        let duties: Vec<Duty> = assessment.verdicts.iter().filter(is_run).map(duty).collect();
        let runners: Vec<Gate> = duties.iter().map(|duty| duty.gate.clone()).filter(Gate::is_ci).collect();
        // What has come back before is likely to again, and would only spoil a batch.
        let is_fresh =
            assessment.returns == 0 && !assessment.told_of_tests && assessment.tests_ruled_by.is_none();
        Some(Self {
            handle,
            round: assessment.round,
            rank: (Reverse(work.terms.priority), assessment.place, handle),
            candidate,
            fork,
            lands: is_accepted(work) || (is_fresh && judging::lacks_only_checks(team, work)),
            duties,
            class: Class {
                permission: job::permission(team, work),
                ruled: is_accepted(work) && assessment.tests_ruled_by.is_some(),
                settings: assessment.settings.clone(),
                runners,
            },
            files: assessment.changes.files.clone(),
            wait: assessment.wait.clone(),
            rerun: assessment.rerun,
        })
    }

    /// Whether all its checks have passed on some tree, so that only a clash could fail it.
    pub(super) fn is_checked(&self) -> bool {
        !self.duties.iter().any(|duty| duty.is_pending)
    }

    pub(super) fn duty(&self, gate: &Gate) -> Option<&Duty> {
        self.duties.iter().find(|duty| duty.gate == *gate)
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.rank.0 == Reverse(Priority::Urgent)
    }
}
