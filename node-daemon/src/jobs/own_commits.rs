//! Tells commits that somebody has made on an integration branch from whatever else may be found there, such as landings
//! that a restored database knows nothing of.

use harness_proto::{Result, v1};

use super::rewriting::Dropped;
use crate::{
    config::home::NodeHome,
    git::{Git, Source, Words},
    pattern::{LazyRegex, regex},
};

const MOST_SUBJECTS: usize = 20;
static REVERTS: LazyRegex = regex(r"(?m)^This reverts commit ([0-9a-f]{7,64})");

struct Commit {
    id: String,
    subject: String,
    /// The id of the Work whose landing it reverts.
    reverts: Option<String>,
}

/// What `tip` has besides `head`, the base and the branch's earlier heads, oldest first. Reverts of landings are kept
/// apart from the other commits, if they are all in one line.
pub async fn find(home: &NodeHome, source: &Source, tip: &str, head: &str) -> Result<Vec<v1::OwnCommits>> {
    let (git, dropped) = (source.git(), Dropped::of(home, source).await?.brought_by(tip, head).await?);
    let known = [dropped, vec![head.to_owned(), source.commit.clone()]].concat();
    let log = Words("log -z --reverse --no-show-signature --format=%H%x20%P%n%s%n%b");
    let entries = git.list([&log, &tip, &"--not"], &known).await?;
    let (merges, plain): (Vec<&String>, Vec<&String>) = entries.iter().partition(|entry| is_merge(entry));
    if merges.iter().any(|entry| entry.contains("\nHarness-Work: ")) {
        return Ok(Vec::new());
    }
    let mut commits: Vec<Commit> = Vec::new();
    for entry in if plain.is_empty() { &merges } else { &plain } {
        commits.push(read(git, entry).await?);
    }
    let parts =
        commits.chunk_by(|one, next| !merges.is_empty() || one.reverts.is_some() == next.reverts.is_some());
    let own = |part: &[Commit]| v1::OwnCommits {
        commit: part.last().filter(|_| merges.is_empty()).map_or(tip, |last| &last.id).to_owned(),
        subjects: part.iter().take(MOST_SUBJECTS).map(|it| it.subject.clone()).collect(),
        reverts: part.iter().map(|it| it.reverts.clone()).collect::<Option<_>>().unwrap_or_default(),
    };
    Ok(parts.map(own).collect())
}

async fn read(git: Git<'_>, entry: &str) -> Result<Commit> {
    let trailer =
        Words("log -1 --no-show-signature --format=%(trailers:key=Harness-Work,valueonly,separator=%x20)");
    let reverts = match REVERTS.captures(entry) {
        Some(found) => git.ask([&trailer, &&found[1], &"--"]).await?.filter(|id| !id.is_empty()),
        None => None,
    };
    let [id, subject] =
        [entry.split(' ').next(), entry.lines().nth(1)].map(|it| it.unwrap_or_default().to_owned());
    Ok(Commit { id, subject, reverts })
}

fn is_merge(entry: &str) -> bool {
    entry.lines().next().is_some_and(|hashes| hashes.split(' ').count() > 2)
}
