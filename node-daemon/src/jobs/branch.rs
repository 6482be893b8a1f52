//! Watches the integration branch and the base, and says how they stand.

use harness_proto::{Result, v1};

use super::{Repository, rewriting::Dropped};
use crate::{
    branches::may_restart,
    git::{Git, Source},
};

/// Remembers the last look, so that one which finds nothing new costs a single git process.
#[derive(Default)]
pub struct BranchWatcher {
    /// The board's view of the branch, and the commits of the branch and the base, when all was last in order.
    last: Option<(v1::Integration, String)>,
    base: String,
}

impl BranchWatcher {
    pub async fn look(&mut self, repository: &Repository, desired: &v1::DesiredRepository) -> Result<()> {
        let Some(board) = desired.integration.as_ref().filter(|integration| integration.head.is_some())
        else {
            return Ok(());
        };
        // Between runs the branch is the user's, to merge and to delete.
        if may_restart(desired) || (board.moved && !desired.in_run && board.trouble.is_none()) {
            self.last = None;
            return Ok(());
        }
        let mut seen = v1::ReportRepositoryRequest {
            base: board.base.clone(),
            behind: board.behind,
            ..Default::default()
        };
        match self.survey(repository, board, &mut seen).await {
            Ok(false) => return Ok(()),
            Ok(true) => {}
            Err(error) => seen.trouble = Some(error.message),
        }
        seen.saved_ref = repository.jobs.branches.rescued.lock().get(&repository.team).cloned();
        let is_known = (seen.tip == board.head, &seen.base, seen.behind, &seen.trouble)
            == (board.moved, &board.base, board.behind, &board.trouble);
        if !is_known || seen.saved_ref.is_some() || seen.rewritten {
            repository.report(seen).await.inspect_err(|_| self.last = None)?;
            repository.jobs.branches.rescued.lock().remove(&repository.team);
        }
        Ok(())
    }

    /// False if nothing has changed.
    async fn survey(
        &mut self,
        repository: &Repository,
        board: &v1::Integration,
        seen: &mut v1::ReportRepositoryRequest,
    ) -> Result<bool> {
        let (jobs, project) = (&repository.jobs, repository.project()?);
        let (git, name) = (Git::at(&project.path), format!("refs/heads/{}", board.branch));
        let tips = git.ask([&"rev-parse", &"--end-of-options", &name, &self.base]).await?;
        let now = tips.map(|tips| (board.clone(), tips));
        if now.is_some() && now == self.last {
            return Ok(false);
        }
        self.last = None;
        let moved = {
            let _alone = jobs.workspaces.lock(git.folder).await;
            jobs.branches.move_branch(repository.team, git).await
        };
        seen.tip = git.commit(&name).await?;
        let source = Source::read(&project).await?;
        seen.behind = git.lacks(board.head(), &source.commit).await?;
        let dropped = Dropped::of(&jobs.home, &source).await?;
        seen.rewritten = !dropped.brought_by(board.head(), &source.commit).await?.is_empty();
        (seen.base, self.base) = (source.base.clone(), source.base);
        moved?;
        self.last = now;
        Ok(true)
    }
}
