//! What a submission needs of its Node besides checks and a landing, which are the queue's, and what each outcome means.
//!
//! A job's id holds everything that its result depends on. A result counts only if its id is still among those wanted,
//! which is what gives a landing one outcome whatever crashes or is cancelled meanwhile.

use std::collections::BTreeMap;

use harness_proto::{Gate, text::some_of};

use super::{
    Change, State, Status, Step, Work,
    assessment::{Changes, GateStatus, Stage, Verdict, Wait},
    queued,
};
use crate::domain::{
    event::EventKind,
    integration::Base,
    team::{Actor, Permission, Team},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub id: String,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    Inspect,
    /// A gate that GitHub judges.
    Evaluate(Gate),
    /// Its pull request.
    Follow {
        accepted: bool,
        waived: bool,
    },
}

/// A verdict as the Node gives it, with its log.
pub type Finding = (Verdict, String);

#[derive(Clone, Debug)]
pub enum Outcome {
    Inspected(Box<Inspection>),
    Judged {
        finding: Finding,
        pull_request: Option<String>,
    },
    Merged {
        /// `None` if there was nothing to land.
        commit: Option<String>,
        detail: String,
        warning: Option<String>,
        /// What a sync has seen of it.
        base: Base,
    },
    /// Somebody has to change the code.
    Obstructed {
        commit: String,
        detail: String,
    },
    Trouble(String),
    /// The project's settings have changed since the inspection, or its base has been rewritten.
    Outdated,
}

#[derive(Clone, Debug)]
pub struct Inspection {
    pub commit: String,
    pub tree: String,
    pub fork: String,
    pub fork_tree: String,
    pub settings: String,
    pub definitions: BTreeMap<String, String>,
    /// With the integration branch.
    pub conflicts: Vec<String>,
    pub defaults: Vec<Gate>,
    pub empty: bool,
    pub tests: Vec<String>,
    pub findings: Vec<Finding>,
    pub changes: Changes,
}

pub fn wanted(work: &Work) -> Vec<Job> {
    let assessment = &work.assessment;
    let mut jobs: Vec<Job> = Vec::new();
    if work.status() != Status::Review || assessment.trouble.is_some() {
        return jobs;
    }
    let mut want =
        |task: Task, conditions: String| jobs.push(Job { id: format!("{} {conditions}", work.id), task });
    let accepted = assessment.stage == Stage::Landing;
    if assessment.stage == Stage::Inspecting {
        want(Task::Inspect, format!("inspect {}", assessment.round));
    }
    let verdicts = assessment.verdicts.iter().filter(|_| assessment.fork.is_some());
    for Verdict { gate, round, status, .. } in verdicts {
        let waived = *status == GateStatus::Waived;
        let is_nodes = matches!(gate, Gate::GithubChecks(_) | Gate::PrMerged);
        match status {
            GateStatus::Pending | GateStatus::Passed | GateStatus::Waived if *gate == Gate::PullRequest => {
                want(Task::Follow { accepted, waived }, format!("follow {round} {accepted} {waived}"));
            }
            GateStatus::Pending if is_nodes => {
                want(Task::Evaluate(gate.clone()), format!("judge {round} {gate}"))
            }
            _ => {}
        }
    }
    jobs
}

/// The ceiling that a Work's set-up and checks run under: its author's.
pub fn permission(team: &Team, work: &Work) -> Permission {
    let author = team.owner_of(work).and_then(|owner| owner.session());
    let most = if work.terms.confined { Permission::WorkspaceWrite } else { Permission::FullAccess };
    author.map_or(team.permission, |session| session.permission).min(most)
}

/// `None` if the outcome changes nothing.
pub fn conclude(team: &Team, work: &Work, task: &Task, outcome: Outcome) -> Option<Change> {
    let State::Review(owner) = &work.state else { return None };
    let step = Step { team, actor: Actor::Harness, before: work };
    Some(match (task, outcome) {
        (Task::Inspect, Outcome::Inspected(inspection)) => inspected(team, work, *inspection),
        (Task::Evaluate(gate), Outcome::Judged { finding, .. }) if finding.0.gate == *gate => {
            judged(work, finding, None)?
        }
        (Task::Follow { waived: false, .. }, Outcome::Judged { finding, pull_request }) => {
            judged(work, finding, pull_request)?
        }
        (Task::Follow { waived: true, .. }, Outcome::Judged { finding: (verdict, _), pull_request }) => {
            match (verdict.status, pull_request) {
                (GateStatus::Error, _) => held_up(work, verdict.detail),
                (_, address) => {
                    judged(work, (work.assessment.of(&Gate::PullRequest)?.clone(), String::new()), address)?
                }
            }
        }
        (Task::Follow { accepted: true, .. }, Outcome::Merged { commit, detail, .. }) => {
            queued::land(team, work, commit, detail)?
        }
        (_, Outcome::Obstructed { detail, .. }) => {
            step.return_to_owner(owner, detail.clone()).unwrap_or_else(|| held_up(work, detail))
        }
        (_, Outcome::Trouble(cause)) => held_up(work, cause),
        _ => return None,
    })
}

fn inspected(team: &Team, work: &Work, inspection: Inspection) -> Change {
    let Inspection { commit, tree, fork, settings, defaults, empty, tests, findings, changes, .. } =
        inspection;
    let mut after = work.clone();
    if commit.is_empty() {
        after.submission.candidate = None;
        after.assessment.void_findings();
        after.reassess(team);
        return Change::of_record(after, EventKind::WorkInspected, "it has no commit".to_owned());
    }
    let is_same = work.assessment.settings == settings && work.submission.candidate.as_ref() == Some(&commit);
    if work.assessment.fork.is_some() && !is_same {
        after.assessment.void_findings();
    }
    (after.assessment.settings, after.assessment.empty, after.assessment.tests) = (settings, empty, tests);
    (after.submission.candidate, after.assessment.changes) = (Some(commit), changes);
    (after.assessment.stage, after.assessment.fork, after.assessment.defaults) =
        (Stage::Judging, Some(fork), defaults);
    (after.assessment.tree, after.assessment.fork_tree) = (tree.clone(), inspection.fork_tree);
    after.assessment.definitions = inspection.definitions;
    after.assessment.wait =
        Some(inspection.conflicts).filter(|files| !files.is_empty()).map(|files| Wait::Conflict { files });
    after.lay_out_verdicts(team);
    if work.is_harness_own() {
        (after.assessment.stage, after.assessment.tests_ruled_by) =
            (Stage::Landing, Some(work.creator.name.to_string()));
    }
    let mut logs: Vec<(Gate, String)> = Vec::new();
    for (verdict, log) in findings {
        if after.assessment.of(&verdict.gate).is_some_and(|old| old.status == GateStatus::Pending) {
            logs.push((verdict.gate.clone(), log));
            after.assessment.set(Verdict { tree: Some(tree.clone()), ..verdict });
        }
    }
    let gates =
        after.assessment.verdicts.iter().map(|verdict| format!("{} ({})", verdict.gate, verdict.status));
    let detail = format!("gates: {}", some_of(gates, 10));
    Change { logs, ..Change::of_record(after, EventKind::WorkInspected, detail) }
}

fn judged(work: &Work, (verdict, log): Finding, pull_request: Option<String>) -> Option<Change> {
    let (mut after, detail, logs) = (work.clone(), verdict.line(), vec![(verdict.gate.clone(), log)]);
    let assessment = &mut after.assessment;
    assessment.pull_request = pull_request.or(assessment.pull_request.take());
    // A note on how it is going does not take back a pass.
    if verdict.status != GateStatus::Pending || !assessment.of(&verdict.gate)?.is_clear() {
        assessment.set(verdict);
    }
    (after != *work).then(|| Change { logs, ..Change::of_record(after, EventKind::GateJudged, detail) })
}

/// It stays in review, is no longer accepted, and waits for the Host.
pub fn held_up(work: &Work, cause: String) -> Change {
    let mut after = work.clone();
    after.assessment.stage = after.assessment.stage.min(Stage::Judging);
    after.assessment.trouble = Some(cause.clone());
    (after.assessment.stays_accepted, after.assessment.wait) = (false, None);
    Change::of_record(after, EventKind::WorkHeldUp, cause)
}
