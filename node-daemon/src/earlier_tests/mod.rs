//! An author cannot grade itself: a change that passes a check must also pass it with the tests that were there before.
//!
//! `files` says what counts as a test, and `rollback` puts the earlier ones on the new code. `listing` reads what a
//! runner ran, and `suspicion` finds other code that may have cut that short.

mod command;
mod files;
mod inline;
mod manifest;
mod rollback;
mod suspicion;

use std::collections::HashMap;

use harness_proto::{Result, v1::GateStatus};
use parking_lot::Mutex;

pub use self::files::{Kind, TestFiles};
use self::rollback::Rollback;
use crate::{
    git::Git,
    runner::{Finished, escape_in, listing::Listing},
};

const MOST_NAMED: usize = 50;
/// No test is expected to fail without a change to such a file.
const PROSE: [&str; 3] = [".md", ".rst", ".adoc"];
const MOST_REMEMBERED: usize = 32;

/// What came of a check.
#[derive(Default)]
pub struct Trial {
    pub status: GateStatus,
    pub detail: String,
    pub log: String,
    pub listing: Listing,
    /// If there are any, the pass rests on what its author did to the tests, and the log is that of the earlier ones.
    pub changed_tests: Vec<String>,
    /// It is a run of tests, and not only a build or a linter.
    pub ran_tests: bool,
}

impl Trial {
    /// `what` names the command.
    pub fn of(what: &str, ran: Finished) -> Self {
        let (status, detail) = match escape_in(&ran.log) {
            Some(cause) => {
                let cure = "Have the set-up install the project in a virtualenv of the worktree's own, as `harness init` does";
                (GateStatus::Error, format!("{cause}. {cure}"))
            }
            None if ran.succeeded => (GateStatus::Passed, format!("{what} {}", ran.how)),
            None => (GateStatus::Failed, format!("{what} {}", ran.how)),
        };
        Self { status, detail, log: ran.log, listing: ran.listing, ..Self::default() }
    }

    fn passed(&self) -> bool {
        self.status == GateStatus::Passed
    }
}

/// What the latest passing runs listed, by tree and command. The next change starts from one of those trees.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<(String, String), Listing>>);

impl Listings {
    /// Whether `command` has lately passed here, on any tree.
    pub fn has_passed(&self, command: &str) -> bool {
        self.0.lock().keys().any(|(_, known)| known == command)
    }
}

pub struct Change<'a> {
    pub git: Git<'a>,
    pub from: &'a str,
    pub to: &'a str,
    /// The project's corrections to what counts as a test.
    pub patterns: &'a [String],
}

impl Change<'_> {
    /// Runs `command` on the change and, if that passes and there is cause, on other commits. `run` is given each.
    pub async fn judge<F>(
        &self,
        command: &str,
        listings: &Listings,
        run: impl Fn(String) -> F,
    ) -> Result<Trial>
    where
        F: Future<Output = Result<Trial>>,
    {
        let mut own = run(self.to.to_owned()).await?;
        if !own.passed() {
            return Ok(own);
        }
        let files = TestFiles::find(self, command).await?;
        let rollback = Rollback::of(self, &files).await?;
        let earlier = match rollback.files.is_empty() || !files.had_any {
            true => None,
            false => Some(run(rollback.commit(self, Vec::new()).await?).await?),
        };
        let mut changed =
            earlier.as_ref().map(|earlier| against(earlier, &own, &rollback, command)).unwrap_or_default();

        let key = async |commit: &str| self.git.tree(commit).await.map(|tree| (tree, command.to_owned()));
        if changed.is_empty() {
            let (same_tests, start) =
                (earlier.as_ref().filter(|it| it.passed()).unwrap_or(&own), key(self.from).await?);
            let known = listings.0.lock().get(&start).cloned();
            changed = suspicion::examine(self, command, &rollback, same_tests, known, &run).await?;
        }
        let end = key(self.to).await?;
        let mut remembered = listings.0.lock();
        if remembered.len() >= MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(end, own.listing.clone());

        if let Some(earlier) = earlier {
            own.detail += match earlier.passed() {
                true => "; its code also passes the tests as they were before it",
                false if earlier.listing.found_none() => ", and selects none of the earlier tests",
                false => ", and does not pass with the earlier tests",
            };
            own.log = if changed.is_empty() { own.log } else { earlier.log };
        }
        own.ran_tests = own.listing.names_tests() || command::is_about_tests(command);
        Ok(Trial { changed_tests: bounded(changed), ..own })
    }

    /// For checks that run elsewhere, where the earlier tests cannot: all that is more than an addition.
    pub async fn edited_tests(&self) -> Result<Vec<String>> {
        let files = TestFiles::find(self, "").await?.with_workflows();
        let rollback = Rollback::of(self, &files).await?;
        Ok(bounded(rollback.files.iter().filter(|file| !file.only_adds).map(ToString::to_string).collect()))
    }

    /// What it does to tests other than add to them; and whether it has new tests for new code.
    pub async fn tests(&self) -> Result<(Vec<String>, bool)> {
        let files = TestFiles::find(self, "").await?;
        let Rollback { files: restored, sources } = Rollback::of(self, &files).await?;
        let edited =
            restored.iter().filter(|file| !file.only_adds && !file.has_moved).map(ToString::to_string);
        let has_new =
            restored.iter().any(|file| !file.is_deleted && files.kind(&file.path) != Kind::Configuration);
        let has_code =
            sources.iter().any(|it| it.before != it.after && !PROSE.iter().any(|end| it.path.ends_with(end)));
        Ok((bounded(edited.collect()), has_new && has_code))
    }

    /// A commit that has its tests, on the code from before it.
    pub async fn without_its_code(&self, command: &str) -> Result<String> {
        let undoing = Change { from: self.to, to: self.from, ..*self };
        Rollback::of(&undoing, &TestFiles::find(&undoing, command).await?)
            .await?
            .commit(&undoing, Vec::new())
            .await
    }

    /// Whether it touches a script that `command` runs.
    pub async fn touches_scripts_of(&self, command: &str) -> Result<bool> {
        let (files, changed) =
            (TestFiles::find(self, command).await?, self.git.changes(self.from, self.to, &[]).await?);
        Ok(changed.iter().any(|path| files.is_named(path)))
    }
}

/// What `earlier`, the run with the earlier tests, shows to have changed.
fn against(earlier: &Trial, own: &Trial, rollback: &Rollback, command: &str) -> Vec<String> {
    let only_adds = rollback.files.iter().all(|file| file.only_adds);
    // A threshold of coverage may need the new tests, and some runners fail when there are none.
    let holds = earlier.passed()
        || earlier.listing.found_none()
        || (only_adds && earlier.listing.lacks_only_coverage());
    let tests = match holds {
        true => earlier.listing.lost_in(&own.listing),
        false => earlier.listing.failed().map(|name| format!("{name} fails in its earlier form")).collect(),
    };
    // With no list of tests to go by, a file of them that is gone has to stand for those.
    let is_unlisted = !own.listing.names_tests() && command::is_about_tests(command);
    let deletes = is_unlisted && rollback.files.iter().any(|file| file.is_deleted && !file.has_moved);
    if holds && tests.is_empty() && !deletes {
        return Vec::new();
    }
    let files = rollback.files.iter().filter(|file| only_adds || !(file.only_adds && file.is_new()));
    files.map(ToString::to_string).chain(tests).collect()
}

fn bounded(mut names: Vec<String>) -> Vec<String> {
    let more = names.split_off(names.len().min(MOST_NAMED)).len();
    names.extend((more > 0).then(|| format!("and {more} more")));
    names
}
