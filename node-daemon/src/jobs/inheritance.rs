//! Fetches the branches of the Team that one of this Node's has succeeded, for as long as the old Node answers.

use std::time::Duration;

use backon::Retryable;
use harness_proto::{Code, Error, Result, backoff, v1};

use super::Job;
use crate::git::{Git, Source, refs::keep_submitted};

/// For a connection that has only hiccupped.
const RETRIES: usize = 3;

impl Job {
    /// It never fails: what could not be fetched is reported as missing.
    pub(super) async fn inherit(&self, task: &v1::InheritTask) -> v1::Inheritance {
        self.try_inherit(task).await.unwrap_or_else(|error| v1::Inheritance {
            head: None,
            missing: task.landed.clone(),
            detail: format!("Nothing could be fetched: {}.", error.message),
        })
    }

    async fn try_inherit(&self, task: &v1::InheritTask) -> Result<v1::Inheritance> {
        let source = Source::read(&self.repository.project()?).await?;
        let git = source.git();
        let detail = match self.fetch_branches(git, task).await {
            Ok(count) => format!(
                "The old Node's commits have been fetched, with the branches of {count} unfinished Work."
            ),
            Err(error) => format!("The branches could not all be fetched: {}.", error.message),
        };
        let head = match &task.head {
            Some(head) => git.commit(head).await?,
            None => None,
        };
        let mut missing: Vec<String> = Vec::new();
        for commit in task.landed.iter().filter(|_| head.is_none()) {
            if git.commit(commit).await?.is_none() || !git.contains(&source.commit, commit).await? {
                missing.push(commit.clone());
            }
        }
        Ok(v1::Inheritance { head, missing, detail })
    }

    /// Returns how many of the Works had a branch.
    async fn fetch_branches(&self, git: Git<'_>, task: &v1::InheritTask) -> Result<usize> {
        if let Some(head) = &task.head {
            keep_submitted(git, &self.fetch(git, head).await?).await?;
        }
        let mut count = 0;
        for v1::InheritedBranch { revision, branch } in &task.branches {
            let (name, commit) = match self.fetch(git, revision).await {
                Err(error) if error.code == Code::NotFound => continue,
                fetched => (format!("refs/heads/{branch}"), fetched?),
            };
            if git.commit(&name).await?.is_none() {
                git.run([&"update-ref", &"-m", &"harness: inherit", &name, &commit, &""]).await?;
            }
            count += 1;
        }
        Ok(count)
    }

    async fn fetch(&self, git: Git<'_>, revision: &str) -> Result<String> {
        let wanted = v1::BundleErrand { commit: revision.to_owned(), ..Default::default() };
        let commit = self.read_bundle(v1::BundleErrand { resolve: true, ..wanted.clone() }).await?.commit;
        let read = |haves, offset| self.read_bundle(v1::BundleErrand { haves, offset, ..wanted.clone() });
        git.fetch_bundle(&commit, git, read).await?;
        Ok(commit)
    }

    async fn read_bundle(&self, wanted: v1::BundleErrand) -> Result<v1::ReadBundleResponse> {
        let request = v1::ReadInheritedBundleRequest {
            team_id: self.repository.team.to_string(),
            wanted: Some(wanted),
        };
        let uplink = &self.repository.jobs.uplink;
        let read = || async { self.unless_stopped(uplink.wait()).await?.call(request.clone()).await };
        let delays = backoff(Duration::from_secs(2)).with_max_times(RETRIES);
        Ok(read.retry(delays).when(Error::retryable).await?.part.unwrap_or_default())
    }
}
