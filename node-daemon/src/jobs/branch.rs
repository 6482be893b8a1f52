//! Watches the integration branch and the base, and says how they stand.

use std::time::Duration;

use harness_proto::{Result, v1};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::{Repository, own_commits, rewriting::Dropped};
use crate::{
    branches::{is_unknown, may_restart},
    config::Config,
    git::{
        Git, Source,
        refs::{saved_ref, set_aside},
    },
};

/// Remembers the last look, so that one which finds nothing new costs a single git process.
#[derive(Default)]
pub struct BranchWatcher {
    /// The board's view of the branch, and the commits of the branch and of `watched`, when all was last in order.
    last: Option<(v1::Integration, String)>,
    /// The base, and the remote branch that it is pulled from.
    watched: Vec<String>,
    /// For a project that follows its remote. It is a task of its own, because a remote may be slow to answer.
    fetching: Option<AbortOnDropHandle<()>>,
}

impl BranchWatcher {
    pub async fn look(&mut self, repository: &Repository, desired: &v1::DesiredRepository) -> Result<()> {
        match desired.in_run
            && desired.integration.is_some()
            && repository.project().is_ok_and(|it| it.follow)
        {
            true => drop(self.fetching.get_or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(keep_fetching(repository.clone())))
            })),
            false => self.fetching = None,
        }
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
            head: board.head.clone(),
            base: board.base.clone(),
            behind: board.behind,
            remote_ahead: board.remote_ahead,
            ..Default::default()
        };
        match self.survey(repository, board, &mut seen).await {
            Ok(false) => return Ok(()),
            Ok(true) => {}
            Err(error) if error.retryable() => return Err(error),
            Err(error) => seen.trouble = Some(error.message),
        }
        let is_known = (seen.tip == board.head, &seen.base, seen.behind, seen.remote_ahead, &seen.trouble)
            == (board.moved, &board.base, board.behind, board.remote_ahead, &board.trouble);
        if !is_known || seen.rewritten || seen.followed_to.is_some() {
            repository.report(seen).await.inspect_err(|_| self.last = None)?;
        }
        Ok(())
    }

    /// False if there is nothing to report.
    async fn survey(
        &mut self,
        repository: &Repository,
        board: &v1::Integration,
        seen: &mut v1::ReportRepositoryRequest,
    ) -> Result<bool> {
        let (jobs, project) = (&repository.jobs, repository.project()?);
        let (git, name) = (Git::at(&project.path), format!("refs/heads/{}", board.branch));
        let tips = git.run_with([&"rev-parse", &"--end-of-options", &name], &self.watched).await.ok();
        let now = tips
            .filter(|_| !self.watched.is_empty())
            .map(|tips| (board.clone(), format!("{tips} {}", project.follow)));
        if now.is_some() && now == self.last {
            return Ok(false);
        }
        self.last = None;
        let tip = git.commit(&name).await?;
        // What this Node has heard may be out of date: only the control plane knows whether the run is still open.
        let missing = v1::ReportRepositoryRequest { missing: true, ..Default::default() };
        if tip.is_none() && repository.report(missing).await?.deleted {
            return Ok(false);
        }
        if let Some(tip) = &tip
            && is_unknown(git, &board.branch, tip, board.head()).await?
        {
            // The control plane hears first, so that no crash can leave the commits set aside with nobody told.
            let own_commits =
                own_commits::find(&jobs.home, &Source::read(&project).await?, tip, board.head()).await?;
            let (tip, saved_ref) = (Some(tip.clone()), Some(saved_ref(&board.branch, tip)));
            repository
                .report(v1::ReportRepositoryRequest {
                    tip: tip.clone(),
                    saved_ref,
                    own_commits,
                    ..seen.clone()
                })
                .await?;
            set_aside(git, &board.branch, &tip.unwrap_or_default()).await?;
        }
        let moved = {
            let _alone = jobs.workspaces.lock(git.folder).await;
            jobs.branches.move_branch(repository.team, git, tip.is_none()).await
        };
        // To report no tip would ask for a branch. If it has gone since, the next look asks about that.
        seen.tip = moved.as_ref().ok().cloned().flatten().or(tip);
        let source = Source::read(&project).await?;
        seen.behind = git.lacks(board.head(), &source.commit).await?;
        let (dropped, remote) = (Dropped::of(&jobs.home, &source).await?, source.remote_ahead().await?);
        seen.rewritten = !dropped.brought_by(board.head(), &source.commit).await?.is_empty();
        let is_due =
            project.follow && seen.behind > 0 && !board.syncing && board.base_commit != source.commit;
        (seen.followed_to, seen.remote_ahead) =
            (is_due.then_some(source.commit), remote.as_ref().map_or(0, |it| it.1));
        self.watched = [source.base.clone()].into_iter().chain(remote.map(|(name, _)| name)).collect();
        seen.base = source.base;
        moved?;
        self.last = now.filter(|_| seen.tip == board.head);
        Ok(true)
    }
}

async fn keep_fetching(repository: Repository) {
    loop {
        let pause = Config::load(&repository.jobs.home).unwrap_or_default().github_poll_seconds;
        sleep(Duration::from_secs(pause.get().into())).await;
        if let Err(error) = async { Source::read(&repository.project()?).await?.follow().await }.await {
            warn!(%error, "cannot fetch the base");
        }
    }
}
