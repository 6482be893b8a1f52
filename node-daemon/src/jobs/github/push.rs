//! Pushes a candidate, and first all that it points to.

use harness_proto::{Result, v1};

use crate::git::{Git, Source, Upstream, Words, refs::submitted_ref};

const PUSH: Words = Words("push --quiet --no-follow-tags --no-recurse-submodules");

/// It replaces an earlier submission, and never anybody else's commits. If there are some, it says what to do.
pub async fn push(source: &Source, remote: &str, candidate: &v1::Candidate) -> Result<Option<String>> {
    let (git, commit, name) = (source.git(), &candidate.revision, format!("refs/heads/{}", candidate.branch));
    let tip = &remote_tip(git, remote, &name).await?;
    if !tip.is_empty() && git.commit(&submitted_ref(tip)).await?.is_none() {
        let theirs = Upstream { remote: remote.to_owned(), branch: candidate.branch.clone() };
        theirs.fetch(git).await?;
        if !git.contains(commit, tip).await? {
            return Ok(Some(format!(
                "Somebody else has pushed to its branch. Run `git merge {theirs}`, and submit again."
            )));
        }
    }
    push_over(git, remote, (&candidate.fork, commit), (&name, tip)).await.map(|()| None)
}

/// Empty if the remote has no ref of that name.
pub async fn remote_tip(git: Git<'_>, remote: &str, name: &str) -> Result<String> {
    let listed = git.run_retrying([&"ls-remote", &"--", &remote, &name]).await?;
    Ok(listed.split('\t').next().unwrap_or_default().to_owned())
}

/// Pushes the change from `from` to `commit` to the ref `name`, if that is still at `tip`.
pub async fn push_over(
    git: Git<'_>,
    remote: &str,
    (from, commit): (&str, &str),
    (name, tip): (&str, &str),
) -> Result<()> {
    let (lease, refspec) = (format!("--force-with-lease={name}:{tip}"), format!("{commit}:{name}"));
    push_what_it_needs(git, remote, from, commit, name).await?;
    git.run_retrying([&PUSH, &lease, &"--", &remote, &refspec]).await.map(drop)
}

/// The files in Git LFS, which a hook would push for the user; and commits in submodules, each to its own `origin`, as
/// the branch `name`.
async fn push_what_it_needs(git: Git<'_>, remote: &str, from: &str, commit: &str, name: &str) -> Result<()> {
    if git.common_folder().await?.join("lfs/objects").is_dir() {
        git.run_retrying([&Words("lfs push --"), &remote, &commit]).await?;
    }
    for difference in git.differences(from, commit).await? {
        let folder = git.folder.join(&difference.path);
        let Some(link) = difference.after.filter(|it| it.mode == "160000" && folder.join(".git").exists())
        else {
            continue;
        };
        let inner = Git::at(&folder);
        let unpushed =
            inner.ask([&Words("rev-list --max-count=1"), &link.id, &Words("--not --remotes")]).await?;
        if unpushed.is_some_and(|commit| !commit.is_empty()) {
            let before =
                difference.before.filter(|it| it.mode == link.mode).map_or(link.id.clone(), |it| it.id);
            Box::pin(push_what_it_needs(inner, "origin", &before, &link.id, name)).await?;
            inner
                .run_retrying([&PUSH, &Words("--force-with-lease origin"), &format!("{}:{name}", link.id)])
                .await?;
        }
    }
    Ok(())
}
