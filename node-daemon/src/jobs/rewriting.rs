//! Notices that a project's base has been rewritten, and carries changes over without the commits that it dropped.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use harness_proto::{Result, file};
use serde::{Deserialize, Serialize};

use crate::{
    config::home::NodeHome,
    git::{Git, Landing, Source, Words},
};

const VERSION: u32 = 1;
/// It goes far enough back to cover what happened while no run was open.
const READ_REFLOG: Words = Words("rev-list --walk-reflogs --max-count=500 --end-of-options");
const MOST_ANCHORS: usize = 500;

/// Where each base of a project has been. Whoever purges a secret expires the reflog too.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    tips: BTreeMap<String, BTreeSet<String>>,
}

/// The commits that the base once had, and no longer has.
pub struct Dropped<'a> {
    source: &'a Source,
    record: PathBuf,
    commits: HashSet<String>,
}

impl<'a> Dropped<'a> {
    /// It also notes where the base is now.
    pub async fn of(home: &NodeHome, source: &'a Source) -> Result<Self> {
        let (git, record) = (source.git(), home.bases(source.project.id));
        let mut dropped = Self { source, record, commits: HashSet::new() };
        let reflog = git.ask([&READ_REFLOG, &source.base, &"--"]).await?;
        let noted = dropped.read()?.tips.remove(&source.base).unwrap_or_default();
        let tips: Vec<String> =
            reflog.iter().flat_map(|all| all.lines()).map(str::to_owned).chain(noted.clone()).collect();
        let listed =
            git.run_with([&"rev-list", &"--ignore-missing", &format!("^{}", source.commit)], &tips).await?;
        dropped.commits = listed.lines().map(str::to_owned).collect();
        if !noted.contains(&source.commit) {
            dropped.edit(|tips| {
                tips.retain(|tip| dropped.commits.contains(tip) || !noted.contains(tip));
                tips.insert(source.commit.clone());
            })?;
        }
        Ok(dropped)
    }

    /// Counts an old head of an integration branch among them, because Work that began there has its history.
    pub fn add(&self, head: &str) -> Result<()> {
        self.edit(|tips| tips.extend([head.to_owned()]))
    }

    /// Those that `commit` has and `onto` does not, newest first.
    pub async fn brought_by(&self, commit: &str, onto: &str) -> Result<Vec<String>> {
        if self.commits.is_empty() {
            return Ok(Vec::new());
        }
        let (git, base) = (self.source.git(), &self.source.commit);
        let own = git.run([&"rev-list", &"--topo-order", &commit, &"--not", &onto, base, &"--"]).await?;
        let dropped = own.lines().filter(|it| self.commits.contains(*it));
        Ok(dropped.take(MOST_ANCHORS).map(str::to_owned).collect())
    }

    /// One commit on `onto` with what `commit` has changed since `brought`, or the files in which that conflicts.
    pub async fn carry_over(
        &self,
        commit: &str,
        brought: &[String],
        onto: &str,
        message: &str,
    ) -> Result<Result<String, Vec<String>>> {
        let git = self.source.git();
        let (newest, tree) =
            (git.run_with([&"merge-base", &"--independent"], brought).await?, git.tree(onto).await?);
        // To git it then looks as if `onto` had had those commits, and had undone them.
        let parents: Vec<&str> = [onto].into_iter().chain(newest.lines()).collect();
        let stand_in = git.commit_tree(&tree, &parents, "Stand in for a rewritten base").await?;
        Ok(match git.merge_tree(&stand_in, commit).await? {
            Ok(merged) if merged == tree => Ok(onto.to_owned()),
            Ok(merged) => Ok(git.commit_for_user(&merged, &[onto], message).await?),
            Err(files) => Err(files),
        })
    }

    fn read(&self) -> Result<Record> {
        file::read_toml(&self.record, VERSION).map(Option::unwrap_or_default)
    }

    fn edit(&self, change: impl FnOnce(&mut BTreeSet<String>)) -> Result<()> {
        let _alone = file::lock_folder(self.record.parent().unwrap_or(&self.record))?;
        let mut record = self.read()?;
        change(record.tips.entry(self.source.base.clone()).or_default());
        file::write_toml(&self.record, &Record { version: VERSION, ..record })
    }
}

/// The files of `carried`, reached from `onto` by one landing for each of `landings`, so that a take can tell them
/// apart. `carried` itself if any does not apply there.
pub async fn reland(git: Git<'_>, landings: &[Landing], onto: &str, carried: &str) -> Result<String> {
    let mut head = onto.to_owned();
    for landing in landings {
        let (tree, None) = git.apply(&landing.onto, &landing.commit, &head).await? else {
            return Ok(carried.to_owned());
        };
        let message =
            git.run([&Words("log -1 --no-show-signature --format=%B"), &landing.commit, &"--"]).await?;
        let change = git.commit_for_user(&tree, &[&head], &landing.title).await?;
        head = git.commit_for_user(&tree, &[&head, &change], &message).await?;
    }
    match git.tree(carried).await? {
        tree if tree == git.tree(&head).await? => Ok(head),
        tree => git.commit_for_user(&tree, &[&head], "Carry the rest over to the rewritten base").await,
    }
}
