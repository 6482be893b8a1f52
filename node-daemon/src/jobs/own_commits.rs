//! Tells commits that somebody has made on an integration branch from whatever else may be found there, such as landings
//! that a restored database knows nothing of.

use harness_proto::{Result, v1};

use super::rewriting::Dropped;
use crate::{
    config::home::NodeHome,
    git::{Source, Words},
    pattern::{LazyRegex, regex},
};

const MOST_SUBJECTS: usize = 20;
static REVERTS: LazyRegex = regex(r"(?m)^This reverts commit ([0-9a-f]{7,64})");

/// What `tip` has besides `head`, the base and the branch's earlier heads.
pub async fn find(home: &NodeHome, source: &Source, tip: &str, head: &str) -> Result<Option<v1::OwnCommits>> {
    let (git, dropped) = (source.git(), Dropped::of(home, source).await?.brought_by(tip, head).await?);
    let known = [dropped, vec![head.to_owned(), source.commit.clone()]].concat();
    let log = Words("log -z --reverse --no-show-signature --format=%P%n%s%n%b");
    let entries = git.list([&log, &tip, &"--not"], &known).await?;
    if entries.iter().any(|entry| entry.contains("\nHarness-Work: ") && is_merge(entry)) {
        return Ok(None);
    }
    let (mut own, mut only_reverts) = (v1::OwnCommits { commit: tip.to_owned(), ..Default::default() }, true);
    for entry in entries.iter().filter(|entry| !is_merge(entry)) {
        own.subjects.extend(entry.lines().nth(1).map(str::to_owned));
        let work = match REVERTS.captures(entry) {
            Some(found) => {
                let trailer = Words(
                    "log -1 --no-show-signature --format=%(trailers:key=Harness-Work,valueonly,separator=%x20)",
                );
                git.ask([&trailer, &&found[1], &"--"]).await?.filter(|id| !id.is_empty())
            }
            None => None,
        };
        only_reverts &= work.is_some();
        own.reverts.extend(work);
    }
    own.subjects.truncate(MOST_SUBJECTS);
    own.reverts.retain(|_| only_reverts);
    Ok((!own.subjects.is_empty()).then_some(own))
}

fn is_merge(entry: &str) -> bool {
    entry.lines().next().is_some_and(|parents| parents.contains(' '))
}
