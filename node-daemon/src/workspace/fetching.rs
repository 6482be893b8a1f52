//! Commits that travel between a Team's Node and its helpers', as git bundles through the control plane.

use std::time::Duration;

use backon::Retryable;
use harness_proto::{Code, Error, Name, Result, backoff, ids::TeamId, text::is_commit_id, v1};

use super::Workspaces;
use crate::{
    branches::Start,
    config::Project,
    git::{Git, Source, refs::keep_submitted},
    uplink::LONGEST_BACKOFF,
};

/// The Work whose commits another Node has.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub team: TeamId,
    pub work: &'a str,
    /// A commit's id, or the full name of its branch.
    pub revision: &'a str,
    /// With the branch: what is uncommitted there is wanted too, in one more commit.
    pub with_uncommitted: bool,
}

/// Tries for as long as the other Node cannot be reached.
pub async fn patiently<T, F: Future<Output = Result<T>>>(fetch: impl FnMut() -> F) -> Result<T> {
    let delays = backoff(LONGEST_BACKOFF).with_min_delay(Duration::from_millis(200));
    fetch.retry(delays).when(is_out_of_reach).await
}

fn is_out_of_reach(error: &Error) -> bool {
    error.retryable() || error.code == Code::NotReady
}

impl Workspaces {
    /// For a helper's turn: brings the home Team's head, base and settings here. The last are kept under refs, so that the
    /// next bundle has only what is new.
    pub async fn fetch_start(&self, team: TeamId, name: &Name, own: &Project) -> Result<()> {
        let _alone = self.lock(&self.runner.home.team_folder(name, team)).await;
        let v1::ReadStartResponse { base, commit, head, settings } =
            self.uplink.call(v1::ReadStartRequest { team_id: team.to_string() }).await?;
        let (git, known) = (Git::at(&own.path), self.branches.start(team));
        let known = known.map(|start| (start.head, Some(start.source.commit))).unwrap_or_default();
        for (what, commit, known) in [("head", head.as_ref(), known.0), ("base", Some(&commit), known.1)] {
            let Some(commit) = commit.filter(|commit| known.as_ref() != Some(commit)) else { continue };
            self.fetch(git, team, None, commit).await?;
            git.run_retrying([&"update-ref", &format!("refs/harness/home/{name}/{what}"), commit]).await?;
        }
        let source = Source::lent(own.clone(), base, commit, settings.unwrap_or_default())?;
        self.branches.set_start(team, Start { source, head });
        Ok(())
    }

    /// Returns the commit, or `None` if no other Node has it.
    pub async fn fetch_work(&self, project: &Project, wanted: Wanted<'_>) -> Result<Option<String>> {
        let (Wanted { team, work, revision, with_uncommitted }, git) = (wanted, Git::at(&project.path));
        let _alone = self.lock(&project.path.join(work)).await;
        let fetched = async {
            let mut commit = revision.to_owned();
            if !is_commit_id(revision) {
                let with_uncommitted = with_uncommitted.then(v1::Candidate::default);
                let which =
                    v1::BundleErrand { commit, resolve: true, with_uncommitted, ..Default::default() };
                commit = self.read_bundle(team, Some(work), which).await?.commit;
            }
            self.fetch(git, team, Some(work), &commit).await?;
            keep_submitted(git, &commit).await.map(|()| commit)
        };
        match fetched.await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            fetched => fetched.map(Some),
        }
    }

    async fn fetch(&self, git: Git<'_>, team: TeamId, work: Option<&str>, commit: &str) -> Result<()> {
        let read = |haves: Vec<String>, offset: u64| {
            self.read_bundle(
                team,
                work,
                v1::BundleErrand { commit: commit.to_owned(), haves, offset, ..Default::default() },
            )
        };
        git.fetch_bundle(commit, git, read).await.map(drop)
    }

    async fn read_bundle(
        &self,
        team: TeamId,
        work: Option<&str>,
        wanted: v1::BundleErrand,
    ) -> Result<v1::ReadBundleResponse> {
        let (team_id, work_id) = (team.to_string(), work.map(str::to_owned));
        let request = v1::ReadHelperBundleRequest { team_id, work_id, wanted: Some(wanted) };
        Ok(self.uplink.call(request).await?.part.unwrap_or_default())
    }
}
