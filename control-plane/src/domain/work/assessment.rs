//! What is known of a submission: its gates, their verdicts, and how far it has come.

use std::collections::BTreeMap;

use harness_proto::{
    Code, Gate, Result,
    ids::MembershipId,
    text::{clip, some_of},
};
use serde::{Deserialize, Serialize};

use super::{Status, Work, terms};
use crate::domain::{node::Landing, paths::OwnedPath, team::Team, words};

const REQUEST_BYTES: usize = 2 << 10;

words! {
    pub enum GateStatus { Pending, Passed, Failed, Waived, Error }

    /// It means something only while the Work is in review.
    #[derive(Default)]
    pub enum Stage {
        /// The Node has yet to look at the candidate, and to name the project's default gates.
        Inspecting,
        #[default]
        Judging,
        Landing,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    /// Rises whenever something is to be judged afresh, so that a late result is known for one.
    pub round: i64,
    pub stage: Stage,
    /// The project's default gates, when it was last inspected.
    pub defaults: Vec<Gate>,
    pub verdicts: Vec<Verdict>,
    /// The commit that the candidate's own changes start from. It is known once the candidate has been inspected.
    pub fork: Option<String>,
    /// The trees of the candidate and of its fork.
    pub tree: String,
    pub fork_tree: String,
    /// A digest of the project's settings, when it was last inspected; and one of each check, by its gate's name.
    pub settings: String,
    pub definitions: BTreeMap<String, String>,
    /// The number of the event that first submitted it, which is its place in the queue from then on.
    pub place: i64,
    /// The round in which somebody last asked for a rerun.
    pub rerun: i64,
    pub wait: Option<Wait>,
    /// The head that it last went back to be merged with.
    pub conflicted_with: Option<String>,
    /// It was accepted, and is being judged again only because those have changed.
    pub stays_accepted: bool,
    /// What keeps it from being inspected or from landing.
    pub trouble: Option<String>,
    /// How often Harness has returned it since the Host last stepped in.
    pub returns: i64,
    /// The candidate changes nothing.
    pub empty: bool,
    /// The project's corrections to what counts as a test, for CI runners.
    pub tests: Vec<String>,
    /// Its owner has been told once that it changes tests.
    pub told_of_tests: bool,
    /// Whoever accepted it with those changes.
    pub tests_ruled_by: Option<String>,
    /// Its owner has been told once that it goes outside its paths.
    pub told_of_paths: bool,
    pub changes: Changes,
    /// The last of each reviewer's, oldest first.
    pub requests: Vec<ChangeRequest>,
    pub pull_request: Option<String>,
    pub landed: Option<String>,
}

/// What keeps it in review, and is no fault of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// It goes back for that when its turn comes.
    Conflict {
        files: Vec<String>,
    },
    RedBase {
        gate: Gate,
    },
}

impl Wait {
    pub fn describe(&self, team: &Team) -> String {
        let branch = team.integration_branch();
        match self {
            Self::Conflict { files } => format!("It conflicts with {branch} in {}.", some_of(files, 20)),
            Self::RedBase { gate } => {
                format!("{branch} fails {gate} without it, and it waits until that is mended.")
            }
        }
    }
}

/// What the candidate changes, in no more than a prompt can show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub files: Vec<String>,
    pub stat: String,
    /// Empty unless it is small.
    pub diff: String,
    /// `diff` has only what has changed since the last request.
    pub is_since_review: bool,
    pub size: Size,
    /// What it does to tests, other than add to them.
    pub edited_tests: Vec<String>,
    /// It adds or changes tests, and other code too.
    pub has_new_tests: bool,
    /// Its files that bear on each of these.
    pub ci: Vec<String>,
    pub dependencies: Vec<String>,
    pub permissions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub files: i64,
    pub added: i64,
    pub removed: i64,
    /// How many of those lines are in lock files.
    pub generated: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeRequest {
    pub by: MembershipId,
    pub words: String,
    /// The candidate that it was about.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub gate: Gate,
    /// The round in which it was asked for.
    pub round: i64,
    pub status: GateStatus,
    pub detail: String,
    pub evaluator: Option<String>,
    pub commit: Option<String>,
    pub has_log: bool,
    /// It passed because it does not apply.
    pub vacuous: bool,
    /// What the candidate did to the earlier tests, if the pass may rest on that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_tests: Vec<String>,
    /// It is a run of tests, and was held to the earlier ones.
    #[serde(default)]
    pub ran_tests: bool,
    /// That of `commit`.
    #[serde(default)]
    pub tree: Option<String>,
    /// It passed after a failure that did not repeat.
    #[serde(default)]
    pub flaky: bool,
}

impl Verdict {
    pub fn pending(gate: Gate, round: i64) -> Self {
        let status = GateStatus::Pending;
        Self {
            gate,
            round,
            status,
            detail: String::new(),
            evaluator: None,
            commit: None,
            has_log: false,
            vacuous: false,
            changed_tests: Vec::new(),
            ran_tests: false,
            tree: None,
            flaky: false,
        }
    }

    pub fn is_clear(&self) -> bool {
        matches!(self.status, GateStatus::Passed | GateStatus::Waived)
    }

    /// Whether it says anything of the candidate, one way or the other.
    pub fn is_evidence(&self) -> bool {
        !self.vacuous && matches!(self.status, GateStatus::Passed | GateStatus::Failed)
    }

    /// Whether it is a check that did not run.
    pub fn is_skipped(&self) -> bool {
        self.vacuous && self.status == GateStatus::Passed && self.gate.runs_code()
    }

    pub fn line(&self) -> String {
        let colon = if self.detail.is_empty() { "" } else { ": " };
        let status = if self.is_skipped() { "skipped" } else { self.status.word() };
        format!("{} ({status}){colon}{}", clip(&self.gate.to_string(), 200), self.detail)
    }
}

impl Assessment {
    /// What the next submission starts from.
    pub(super) fn carried_over(&self) -> Self {
        let Self { round, returns, told_of_tests, told_of_paths, place, .. } = *self;
        Self {
            round,
            returns,
            told_of_tests,
            told_of_paths,
            place,
            conflicted_with: self.conflicted_with.clone(),
            requests: self.requests.clone(),
            ..Self::default()
        }
    }

    pub fn of(&self, gate: &Gate) -> Option<&Verdict> {
        self.verdicts.iter().find(|verdict| verdict.gate == *gate)
    }

    pub fn with(&self, status: GateStatus) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(move |verdict| verdict.status == status)
    }

    pub fn unclear(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|verdict| !verdict.is_clear())
    }

    /// Whether a verdict rests on more than the author's word, and on no test that the author has changed.
    pub fn is_verified(&self, verdict: &Verdict) -> bool {
        verdict.evaluator.is_some() && verdict.is_evidence() && self.doubts(verdict).next().is_none()
    }

    /// What somebody other than the author has to rule on.
    pub fn changed_tests(&self) -> Vec<String> {
        let mut all: Vec<String> = Vec::new();
        for change in self.verdicts.iter().flat_map(|verdict| self.doubts(verdict)) {
            all.extend((!all.contains(change)).then(|| change.clone()));
        }
        all
    }

    /// GitHub can only list what was edited. A check that has run the earlier tests, or is about to, knows better,
    /// about everything but GitHub's own workflows.
    fn doubts<'a>(&self, verdict: &'a Verdict) -> impl Iterator<Item = &'a String> + use<'a> {
        let knows = |it: &Verdict| {
            it.ran_tests || (it.status == GateStatus::Pending && it.gate.runs_code() && !it.gate.is_githubs())
        };
        let is_overruled = verdict.gate.is_githubs() && self.verdicts.iter().any(knows);
        verdict.changed_tests.iter().filter(move |change| !is_overruled || change.starts_with(".github/"))
    }

    /// Whether no check, here or elsewhere, has passed on it or is still to come.
    pub fn is_unchecked(&self) -> bool {
        let counts =
            |it: &Verdict| it.gate.runs_code() && (it.is_evidence() || it.status == GateStatus::Pending);
        self.stage != Stage::Inspecting && !self.verdicts.iter().any(counts)
    }

    /// Replaces the verdict on the same gate, and keeps its round. One that is not clear undoes an acceptance, and so
    /// does a changed test that nobody has ruled on.
    pub fn set(&mut self, new: Verdict) {
        let (known, is_clear, is_pending) =
            (self.changed_tests(), new.is_clear(), new.status == GateStatus::Pending);
        if let Some(old) = self.verdicts.iter_mut().find(|old| old.gate == new.gate) {
            *old = Verdict { round: old.round, ..new };
        }
        let needs_ruling = self.changed_tests().iter().any(|change| !known.contains(change));
        if !is_clear || needs_ruling {
            self.stage = self.stage.min(Stage::Judging);
        }
        self.stays_accepted &= (is_clear || is_pending) && !needs_ruling;
        self.tests_ruled_by.take_if(|_| needs_ruling);
    }

    /// Keeps only what members have ruled.
    pub fn void_findings(&mut self) {
        self.verdicts.retain(|it| it.status == GateStatus::Waived || matches!(it.gate, Gate::Review(_)));
    }

    /// By the gate's whole name, or by the part before or after the colon if only one has that.
    pub fn named(&self, text: &str) -> Result<&Verdict> {
        let fits =
            |it: &&Verdict| it.gate.to_string().splitn(2, ':').any(|part| part.eq_ignore_ascii_case(text));
        let fitting: Vec<&Verdict> = self.verdicts.iter().filter(fits).collect();
        let only = fitting.first().copied().filter(|_| fitting.len() == 1);
        text.parse().ok().and_then(|gate| self.of(&gate)).or(only).ok_or_else(|| {
            let gates =
                some_of(self.verdicts.iter().map(|it| clip(&it.gate.to_string(), 80).into_owned()), 10);
            Code::NotFound.because(
                format!("the submission has no one gate {:?} (its gates: {gates})", clip(text, 80)),
                "Name one of them in full, with --gate.",
            )
        })
    }
}

impl Work {
    /// For the prompt in which `reviewer` sees it again.
    pub(super) fn note_request(&mut self, reviewer: MembershipId, words: &str) {
        let (words, commit) = (clip(words, REQUEST_BYTES).into_owned(), self.submission.candidate.clone());
        self.assessment.requests.retain(|request| request.by != reviewer);
        self.assessment.requests.push(ChangeRequest { by: reviewer, words, commit });
    }

    pub fn is_submitted(&self) -> bool {
        matches!(self.status(), Status::Review | Status::Done)
    }

    /// Whether its submission is a commit in the Team's repository.
    pub fn has_commit(&self, team: &Team) -> bool {
        team.landing().is_some() && self.submission.candidate.is_some()
    }

    /// Its own paths, or else its owner's.
    pub fn confines<'a>(&'a self, team: &'a Team) -> &'a [OwnedPath] {
        team.owner_of(self)
            .filter(|_| self.terms.paths.is_empty())
            .map_or(&self.terms.paths, |it| &it.owned_paths)
    }

    /// The gates that it asks for and, if there is a commit to judge, those that come with one.
    pub fn gates(&self, team: &Team, has_commit: bool) -> Vec<Gate> {
        let by_pull_request = has_commit && team.landing() == Some(Landing::Pr);
        let paths = (!self.confines(team).is_empty()).then_some(Gate::OwnedPaths);
        let implied = team
            .run_checks
            .iter()
            .cloned()
            .chain(paths)
            .chain(self.assessment.defaults.clone())
            .filter(|_| has_commit);
        let mut gates: Vec<Gate> = Vec::new();
        for gate in self.terms.gates.iter().cloned().chain(implied) {
            // Its landing waits for the merge, which cannot come before it is accepted.
            if !(gates.contains(&gate) || (by_pull_request && gate == Gate::PrMerged)) {
                gates.push(gate);
            }
        }
        gates.extend(by_pull_request.then_some(Gate::PullRequest));
        // A person has asked for it, so only what runs its code has a say.
        gates.retain(|gate| !self.is_harness_own() || gate.is_check() || gate.is_ci());
        gates
    }

    /// The checks that have run its tests, if it has new ones: they should fail without its code.
    pub fn tests_to_try(&self) -> Vec<Gate> {
        let is_new = self.assessment.changes.has_new_tests && self.reverts.is_empty();
        let passed = self
            .assessment
            .with(GateStatus::Passed)
            .filter(|it| is_new && it.ran_tests && it.gate.is_check());
        passed.map(|verdict| verdict.gate.clone()).collect()
    }

    /// Has the submission judged again. The verdicts that are left in it stand.
    pub(super) fn reassess(&mut self, team: &Team) {
        let stage = if self.has_commit(team) { Stage::Inspecting } else { Stage::Judging };
        let assessment = &mut self.assessment;
        (assessment.round, assessment.stage, assessment.trouble) = (assessment.round + 1, stage, None);
        (assessment.stays_accepted, assessment.wait) = (false, None);
        self.lay_out_verdicts(team);
    }

    /// One verdict for each gate.
    pub(super) fn lay_out_verdicts(&mut self, team: &Team) {
        let gates = self.gates(team, self.has_commit(team)).into_iter();
        let verdict =
            |gate| self.assessment.of(&gate).cloned().unwrap_or_else(|| self.first_verdict(team, gate));
        self.assessment.verdicts = gates.map(verdict).collect();
    }

    /// What can be said of a gate without the Node.
    fn first_verdict(&self, team: &Team, gate: Gate) -> Verdict {
        let claim = |refs: &[String], flag: &str| match refs {
            [] => (GateStatus::Failed, format!("the submission has no {flag}")),
            _ => (GateStatus::Passed, clip(&some_of(refs, 5), 300).into_owned()),
        };
        let no_commit = || (GateStatus::Failed, "the submission has no --candidate-revision".to_owned());
        let (status, detail) = match &gate {
            Gate::ArtifactExists(None) => claim(&self.submission.artifact_refs, "--artifact-ref"),
            Gate::CheckPass(None) => claim(&self.submission.check_refs, "--check-ref"),
            Gate::Review(Some(name)) | Gate::Ci(name) => match team.named(name) {
                Err(_) => (GateStatus::Error, format!("the Team has no member {name}")),
                Ok(reviewer) if self.is_owned_by(reviewer) => {
                    (GateStatus::Error, format!("{name} is its author"))
                }
                Ok(judge) if let Some(why) = terms::why_unfit(&gate, judge) => (GateStatus::Error, why),
                Ok(_) if gate.needs_commit() && !self.has_commit(team) => no_commit(),
                Ok(_) => (GateStatus::Pending, String::new()),
            },
            gate if gate.needs_commit() && !self.has_commit(team) => no_commit(),
            _ => (GateStatus::Pending, String::new()),
        };
        Verdict { status, detail, ..Verdict::pending(gate, self.assessment.round) }
    }
}
