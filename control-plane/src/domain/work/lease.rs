//! What a ci member's runners are to do, and what it means when one reports or vanishes.
//!
//! As with the Node's jobs, the board says what is wanted, and a job's name holds all that its result depends on. A
//! lease only keeps two runners off the same job.

use harness_proto::{
    Code, Error, Gate, Result,
    ids::{LeaseId, MembershipId, WorkId},
    text::ending,
};

use super::{
    Change, ClaimMode, State, Step, Submission, Verb, Work, apply,
    assessment::{GateStatus, Stage, Verdict},
    candidate::Proposal,
    judging::{self, LOG_ENDING_BYTES},
    suits,
};
use crate::domain::{
    event::EventKind,
    team::{Actor, Member, Team},
};

#[derive(Clone, Debug)]
pub struct Lease {
    pub id: LeaseId,
    pub work: WorkId,
    pub member: MembershipId,
    pub job: String,
    /// What the runner checks out.
    pub commit: Option<String>,
    pub term: Term,
    /// How many leases on this job have run out.
    pub expiries: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Running,
    Over,
    /// It is over, and is among its `expiries`.
    Counted,
}

#[derive(Clone, Copy, Debug)]
pub enum Job<'a> {
    /// Give the verdict that is pending.
    Evaluate(&'a Verdict),
    /// Carry out Work that is in progress.
    Perform(&'a Work),
}

pub struct Outcome {
    pub status: GateStatus,
    pub detail: String,
    pub log: String,
    pub changed_tests: Vec<String>,
    pub ran_tests: bool,
}

impl<'a> Job<'a> {
    pub fn of(runner: &Member, work: &'a Work) -> Option<Self> {
        let assessment = &work.assessment;
        let names_it = |it: &&Verdict| matches!(&it.gate, Gate::Ci(name) if runner.name.matches(name));
        match &work.state {
            State::InProgress(owner) if owner.id == runner.id => Some(Self::Perform(work)),
            // Until it is inspected, the candidate may be a name and not a commit.
            State::Review(_) if assessment.fork.is_some() && assessment.stage != Stage::Landing => {
                assessment.with(GateStatus::Pending).find(names_it).map(Self::Evaluate)
            }
            _ => None,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Evaluate(verdict) => format!("evaluate {}", verdict.round),
            Self::Perform(work) => format!("perform {}", work.version),
        }
    }
}

/// Starts open Work that is the runner's own, or that asks for its role. `None` for any other.
pub fn take_up(team: &Team, runner: &Member, work: &Work) -> Option<Change> {
    let roles = &work.terms.eligible_roles;
    let is_offered =
        work.terms.claim_mode == ClaimMode::TeamClaim && !roles.is_empty() && suits(roles, runner);
    let verb = match &work.state {
        State::Open(Some(owner)) if owner.id == runner.id => Verb::Start,
        State::Open(None) if is_offered => Verb::Claim,
        _ => return None,
    };
    apply(team, runner, work, Some(work.version), verb).ok().flatten()
}

impl Lease {
    /// Its job, if the board still wants that done.
    pub fn wanted<'a>(&self, runner: &Member, work: &'a Work) -> Option<Job<'a>> {
        Job::of(runner, work).filter(|job| job.name() == self.job)
    }
}

pub fn lost(why: &str) -> Error {
    Code::GenerationFenced.because(format!("this lease is over: {why}"), "Stop, and take the next job.")
}

/// A failure is a result like any other. Work whose command could not even be run is blocked.
pub fn conclude(
    team: &Team,
    runner: &Member,
    work: &Work,
    job: Job,
    outcome: Outcome,
) -> Result<Option<Change>> {
    let Outcome { status, detail, log, changed_tests, ran_tests } = outcome;
    if let Job::Evaluate(pending) = job {
        let (evaluator, commit) = (Some(runner.name.to_string()), work.submission.candidate.clone());
        let has_log = !log.is_empty();
        let verdict = Verdict {
            status,
            detail,
            evaluator,
            commit,
            has_log,
            changed_tests,
            ran_tests,
            ..pending.clone()
        };
        return Ok(Some(judging::record(work, verdict, log)));
    }
    if status == GateStatus::Error {
        return apply(team, runner, work, Some(work.version), Verb::Block { reason: detail });
    }
    let result = if status == GateStatus::Passed { "done" } else { "failed" };
    // Set off, so that no line of the output can pass for a heading of the report.
    let evidence: String = ending(&log, LOG_ENDING_BYTES).lines().map(|line| format!("> {line}\n")).collect();
    let summary = format!("RESULT: {result}\nSUMMARY: {detail}\nEVIDENCE:\n{evidence}");
    let submission = Submission { summary, check_refs: vec![detail], ..Submission::default() };
    apply(team, runner, work, Some(work.version), Verb::Submit(Proposal { submission, worktree: None }))
}

/// Leaves a job whose runners keep vanishing for the Host, who can have it offered again.
pub fn give_up(team: &Team, runner: &Member, work: &Work, job: Job) -> Change {
    let detail =
        format!("{} runners of {} took it, and vanished without a result", team.bounds.expiries, runner.name);
    match job {
        Job::Evaluate(pending) => judging::record_error(work, pending, detail),
        Job::Perform(_) => {
            let step = Step { team, actor: Actor::Harness, before: work };
            step.to(State::Blocked(runner.into()), EventKind::WorkBlocked, detail, None)
        }
    }
}
