//! What is particular to a delegation: who may make one, the Work that it becomes, and how it follows that.

use harness_proto::{
    Code, Result,
    ids::{Handle, TeamId, WorkId},
    limits::TITLE_CHARS,
    text::one_line,
};
use serde::{Deserialize, Serialize};

use super::{Change, Grounds, Request, Status};
use crate::domain::{
    cross_team::Address,
    team::Team,
    work::{self, Terms, Work, draft::Draft},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The Teams that it has come down through, its asker's last.
    pub lineage: Vec<TeamId>,
    /// The Work that accepting it has made.
    pub target: Option<(WorkId, Handle)>,
    pub cancellation_requested: bool,
    /// What that Work submitted, once it is done.
    pub summary: String,
    pub candidate: Option<String>,
}

/// `allowed` says whether each of the two has allowed the other.
pub fn check_pair(names: [&str; 2], allowed: [bool; 2]) -> Result<()> {
    let Some(lacking) = allowed.iter().position(|given| !given) else { return Ok(()) };
    let (team, other) = (names[lacking], names[1 - lacking]);
    Err(Code::NotAuthorized.because(
        format!("Team {team} has not allowed delegation with {other}"),
        format!("One of its owners must run `harness team allow-delegation --team {team} --with {other}`."),
    ))
}

/// Returns the new delegation's lineage. `above` is the one that `work`, or what it is part of, was made for.
pub fn check(team: &Team, work: &Work, target: &Team, above: Option<&Request>) -> Result<Vec<TeamId>> {
    target.require_active()?;
    if work.status().is_final() {
        return Err(Code::InvalidTransition.because(
            format!("{} is {}", work.handle, work.status()),
            "Delegate for Work that is unfinished.",
        ));
    }
    let lineage: Vec<TeamId> =
        above.iter().flat_map(|above| above.delegation.lineage.clone()).chain([team.id]).collect();
    if lineage.contains(&target.id) {
        let (handle, name) = (work.handle, &target.name);
        return Err(Code::DependencyCycle.because(
            format!("{handle} is Team {name}'s own, or has come from there, so this would be a cycle"),
            "Do it here, or send that Team a question.",
        ));
    }
    Ok(lineage)
}

impl Request {
    /// The Work that accepting it puts on the board.
    pub fn draft(&self, owner: Option<String>) -> Draft {
        let (asked, from, id) = (&self.asked, &self.from, self.id);
        let first_line = one_line(asked.body.trim().lines().next().unwrap_or_default());
        let fetch = match asked.input_revision {
            Some(_) => format!(" `harness request fetch {id}` gets the input revision."),
            None => String::new(),
        };
        let terms = Terms {
            title: first_line.chars().take(TITLE_CHARS / 2).collect(),
            context: format!("{from} delegated this, in the Request {id}.{fetch}\n\n{}", self.terms()),
            completion_criteria: asked.expected_evidence.clone(),
            ..Terms::default()
        };
        Draft { terms, owner, ..Draft::default() }
    }

    /// `None` if where its Work now stands makes no difference to it.
    pub fn follow(&self, by: &Address, target: &Work) -> Option<Change> {
        let status = match target.status() {
            work::Status::Open => return None,
            work::Status::InProgress | work::Status::Review => Status::InProgress,
            work::Status::Blocked => Status::Blocked,
            work::Status::Done => Status::Completed,
            work::Status::Cancelled => Status::Cancelled,
        };
        let (mut request, mut grounds) = (self.clone(), Grounds::default());
        match status {
            Status::Completed => {
                let submission = target.submission.clone();
                (request.delegation.summary, request.delegation.candidate) =
                    (submission.summary, submission.candidate);
                grounds.evidence = [submission.artifact_refs, submission.check_refs].concat();
            }
            Status::Blocked | Status::Cancelled => grounds.reason.clone_from(&target.reason),
            _ => {}
        }
        self.status.next().contains(&status).then(|| request.moved(by, status, grounds))
    }
}
