//! Turns what a member says that it is submitting into a submission with a candidate commit.

use harness_proto::{
    Code, Result,
    ids::WorkId,
    limits::ENTRY_BYTES,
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

const EARLIER_SUMMARIES: usize = 10;

impl Submission {
    /// What a later submission keeps of this one and those before it.
    fn summaries(&self) -> Vec<String> {
        let own = (!self.summary.is_empty()).then(|| clip(&self.summary, ENTRY_BYTES).into_owned());
        let all = self.earlier_summaries.iter().cloned().chain(own).collect::<Vec<String>>();
        all[all.len().saturating_sub(EARLIER_SUMMARIES)..].to_vec()
    }
}

impl Proposal {
    pub(super) fn into_submission(self, team: &Team, author: &Member, work: &Work) -> Result<Submission> {
        let earlier_summaries = work.submission.summaries();
        let submission = Submission { earlier_summaries, ..self.submission };
        // A Host that submits for a member does not mean its own worktree.
        let is_meant = work.is_owned_by(author) || submission.candidate.is_some();
        let Some(found) = self.worktree.filter(|_| is_meant) else {
            // Only the Node knows whether there is such a branch. A runner makes no commits.
            let branch = team.branch(work.id, work.handle).filter(|_| !author.is_ci());
            let candidate = submission.candidate.or(branch.map(|name| format!("refs/heads/{name}")));
            return Ok(Submission { candidate, ..submission });
        };
        let revision = submission.candidate.as_deref();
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
        Ok(Submission { candidate: found.commit, ..submission })
    }
}
