//! The refs under `refs/harness/`, which keep commits from being collected.

use harness_proto::Result;

use super::Git;

/// Keeps a commit that `branch` does not, and returns the ref that it is under.
pub async fn set_aside(git: Git<'_>, branch: &str, commit: &str) -> Result<String> {
    let saved = saved_ref(branch, commit);
    git.run_retrying([&"update-ref", &saved, &commit]).await.map(|_| saved)
}

/// Puts a Work's branch where another Node has it, unless the user has it checked out. Returns the ref of any commits that
/// this leaves off it.
pub async fn move_branch(git: Git<'_>, branch: &str, tip: &str) -> Result<Option<String>> {
    let name = format!("refs/heads/{branch}");
    let saved = match git.commit(&name).await? {
        Some(_) if git.checked_out_in(&name).await?.is_some() => {
            return set_aside(git, branch, tip).await.map(Some);
        }
        Some(old) if !git.contains(tip, &old).await? => Some(set_aside(git, branch, &old).await?),
        _ => None,
    };
    git.run_retrying([&"update-ref", &"-m", &"harness: follow another Node", &name, &tip])
        .await
        .map(|_| saved)
}

pub fn saved_ref(branch: &str, commit: &str) -> String {
    format!("{}/{commit:.12}", saved_refs(branch))
}

/// Where the files saved from `branch` are kept.
pub fn saved_refs(branch: &str) -> String {
    format!("refs/harness/saved/{}", branch.strip_prefix("harness/").unwrap_or("no-work"))
}

/// For `git rev-list`: the earlier heads of the integration branch beside `branch`.
pub fn earlier_heads(branch: &str) -> String {
    let team = branch.rsplit_once('/').map_or(branch, |(team, _)| team);
    format!("--glob={}/*", saved_refs(&format!("{team}/integration")))
}

/// The ref that keeps a submitted commit reachable.
pub fn submitted_ref(commit: &str) -> String {
    format!("refs/harness/submitted/{commit}")
}

pub async fn keep_submitted(git: Git<'_>, commit: &str) -> Result<()> {
    git.run_retrying([&"update-ref", &submitted_ref(commit), &commit]).await.map(drop)
}
