//! The refs under `refs/harness/`, which keep commits from being collected.

use harness_proto::Result;

use super::Git;

/// Keeps a commit that `branch` does not, and returns the ref that it is under.
pub async fn set_aside(git: Git<'_>, branch: &str, commit: &str) -> Result<String> {
    let saved = saved_ref(branch, commit);
    git.run_retrying([&"update-ref", &saved, &commit]).await.map(|_| saved)
}

pub fn saved_ref(branch: &str, commit: &str) -> String {
    format!("{}/{commit:.12}", saved_refs(branch))
}

/// Where the files saved from `branch` are kept.
pub fn saved_refs(branch: &str) -> String {
    format!("refs/harness/saved/{}", branch.strip_prefix("harness/").unwrap_or("no-work"))
}

/// The ref that keeps a submitted commit reachable.
pub fn submitted_ref(commit: &str) -> String {
    format!("refs/harness/submitted/{commit}")
}

pub async fn keep_submitted(git: Git<'_>, commit: &str) -> Result<()> {
    git.run_retrying([&"update-ref", &submitted_ref(commit), &commit]).await.map(drop)
}
