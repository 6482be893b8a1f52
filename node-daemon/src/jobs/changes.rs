//! What a candidate changes, in no more than a prompt can show.

use harness_proto::{Result, v1};

use crate::git::{Git, Words, pathspecs};

const MOST_FILES: usize = 50;
const DIFF_BYTES: u64 = 6 << 10;
const DIFF: Words = Words("-c core.quotePath=false diff-tree -r -M");

/// `reviewed` is an earlier candidate. If the whole diff is too large, the one since that may not be.
pub async fn describe(git: Git<'_>, fork: &str, commit: &str, reviewed: Option<&str>) -> Result<v1::Changes> {
    let mut files = git.changes(fork, commit, &[]).await?;
    let stat = git.run([&DIFF, &Words("--stat=80 --stat-count=15"), &fork, &commit]).await?;
    let mut changes = v1::Changes { stat, ..Default::default() };
    if let Some(whole) = small_diff(git, fork, commit, &[]).await? {
        changes.diff = whole;
    } else if let Some(reviewed) = reviewed.filter(|_| files.len() <= MOST_FILES)
        && git.commit(reviewed).await?.is_some()
        // Only in its own files, because it may have merged in what has landed meanwhile.
        && let Some(since) = small_diff(git, reviewed, commit, &pathspecs("literal", &files)).await?
    {
        (changes.diff, changes.is_since_review) = (since, true);
    }
    files.truncate(MOST_FILES);
    Ok(v1::Changes { files, ..changes })
}

async fn small_diff(git: Git<'_>, from: &str, to: &str, pathspecs: &[String]) -> Result<Option<String>> {
    let mut bytes: Vec<u8> = Vec::new();
    let is_whole =
        git.stream([&DIFF, &"--patch", &from, &to, &"--"], pathspecs, &mut bytes, DIFF_BYTES).await?;
    Ok(is_whole.then(|| String::from_utf8_lossy(&bytes).into_owned()))
}
