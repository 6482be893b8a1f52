//! Keeps the integration branch at the head that the board has recorded, and says how it stands.

use harness_proto::{Code, Result, ids::TeamId, v1};

use super::{Repositories, Repository, rewriting::Dropped};
use crate::{
    git::{command::Git, source::Source},
    lock,
    workspace::{saved_ref, set_aside},
};

impl Repositories {
    /// Moves the branch if it can, and returns the head either way. The caller has the repository to itself.
    pub async fn align(&self, team: TeamId, git: Git<'_>) -> Option<String> {
        // The Team's own task reports why it cannot be moved. Work starts from the head, not from the branch.
        self.move_branch(team, git).await.ok();
        self.head(team)
    }

    async fn move_branch(&self, team: TeamId, git: Git<'_>) -> Result<()> {
        let Some(v1::Integration { branch, head: Some(head), .. }) = self.integration(team) else {
            return Ok(());
        };
        let name = format!("refs/heads/{branch}");
        let tip = git.commit(&name).await?;
        if tip.as_ref() == Some(&head) || self.subscribe(team).is_some_and(|it| may_restart(&it.borrow())) {
            return Ok(());
        }
        if let Some(checked_out) = git.checked_out_in(&name).await? {
            let cause = format!("it is checked out in {checked_out}, and is moved once it no longer is");
            return Err(Code::NotReady.because(cause, "Run `git switch --detach` there."));
        }
        if let Some(tip) = &tip
            && !git.contains(&head, tip).await?
            // A sync that has started the branch afresh has kept its old head, and said so.
            && git.commit(&saved_ref(&branch, tip)).await?.is_none()
        {
            let saved = set_aside(git, &branch, tip).await?;
            lock(&self.rescued).insert(team, saved);
        }
        git.run([&"update-ref", &"-m", &"harness: follow the board", &name, &head, &tip.unwrap_or_default()])
            .await
            .map(drop)
    }
}

/// Whether a sync has yet to see if the user has deleted the branch.
fn may_restart(desired: &v1::DesiredRepository) -> bool {
    desired.jobs.iter().any(|job| matches!(&job.task, Some(v1::job::Task::Sync(sync)) if sync.may_restart))
}

/// Remembers the last look, so that one which finds nothing new costs a single git process.
#[derive(Default)]
pub struct Lookout {
    /// The board's view of the branch, and the commits of the branch and the base, when all was last in order.
    last: Option<(v1::Integration, String)>,
    base: String,
}

impl Lookout {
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
        seen.saved_ref = lock(&repository.daemon.repositories.rescued).get(&repository.team).cloned();
        let is_known = (seen.tip == board.head, &seen.base, seen.behind, &seen.trouble)
            == (board.moved, &board.base, board.behind, &board.trouble);
        if !is_known || seen.saved_ref.is_some() || seen.rewritten {
            repository.report(seen).await.inspect_err(|_| self.last = None)?;
            lock(&repository.daemon.repositories.rescued).remove(&repository.team);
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
        let (daemon, project) = (&repository.daemon, repository.project()?);
        let (git, name) = (Git::at(&project.path), format!("refs/heads/{}", board.branch));
        let tips = git.ask([&"rev-parse", &"--end-of-options", &name, &self.base]).await?;
        let now = tips.map(|tips| (board.clone(), tips));
        if now.is_some() && now == self.last {
            return Ok(false);
        }
        self.last = None;
        let moved = {
            let _alone = daemon.workspaces.lock(git.folder).await;
            daemon.repositories.move_branch(repository.team, git).await
        };
        seen.tip = git.commit(&name).await?;
        let source = Source::read(&project).await?;
        seen.behind = git.lacks(board.head(), &source.commit).await?;
        let dropped = Dropped::of(&daemon.home, &source).await?;
        seen.rewritten = !dropped.brought_by(board.head(), &source.commit).await?.is_empty();
        (seen.base, self.base) = (source.base.clone(), source.base);
        moved?;
        self.last = now;
        Ok(true)
    }
}
