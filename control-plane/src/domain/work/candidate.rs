//! Turns what a member says that it is submitting into a submission with a candidate commit.

use harness_proto::{
    Code, Result,
    ids::WorkId,
    text::{clip, some_of},
};

use super::{Submission, Work};
use crate::domain::team::{Member, Team};

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    /// Its `candidate` is the revision as the member wrote it.
    pub submission: Submission,
    /// What the gateway saw, for a managed member in a git project.
    pub worktree: Option<Finding>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub on_work: Option<WorkId>,
    /// What the member's revision, or else HEAD, resolves to.
    pub commit: Option<String>,
    pub dirty_files: Vec<String>,
}

impl Proposal {
    pub(super) fn into_submission(self, team: &Team, author: &Member, work: &Work) -> Result<Submission> {
        let Some(found) = self.worktree else {
            // Only the Node knows whether there is such a branch. A runner makes no commits.
            let branch = team.branch(work.id, work.handle).filter(|_| !author.is_ci());
            let candidate = self.submission.candidate.or(branch.map(|name| format!("refs/heads/{name}")));
            return Ok(Submission { candidate, ..self.submission });
        };
        let revision = self.submission.candidate.as_deref();
        if revision.is_none() && found.on_work != Some(work.id) {
            return Err(Code::InvalidTransition.because(
                format!("your worktree is not on the branch of {}", work.handle),
                "Run `harness member work start` for it first, or name a commit with --candidate-revision.",
            ));
        }
        if revision.is_none() && !found.dirty_files.is_empty() {
            return Err(Code::WorkspaceDirty.because(
                format!("your worktree has uncommitted changes: {}", some_of(&found.dirty_files, 10)),
                "Commit or remove them, then submit again.",
            ));
        }
        if found.commit.is_none() {
            return Err(Code::NotFound.because(
                format!("the repository has no commit {:?}", clip(revision.unwrap_or("HEAD"), 200)),
                "Name a commit with --candidate-revision, or leave that out to submit HEAD.",
            ));
        }
        Ok(Submission { candidate: found.commit, ..self.submission })
    }
}
