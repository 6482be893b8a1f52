//! Finds the landing that a candidate clashes with, by merging it with ever fewer of those since it began.

use harness_proto::{
    Result,
    v1::{self, GateStatus},
};

use super::Checking;
use crate::{
    earlier_tests::Trial,
    git::{Git, Words},
};

/// What a candidate clashes with if that is no Work.
const THE_BASE: &str = "what was brought in from the base";

/// The Works that `head` has and `candidate` lacks, oldest first: each one's handle and merge. Each merge has the
/// ones before it.
pub async fn landings(git: Git<'_>, candidate: &str, head: &str) -> Result<Vec<(String, String)>> {
    let flags = Words(
        "log --merges --topo-order --reverse --no-show-signature --grep=^Harness-Work: --format=%H%x20%s",
    );
    let listed = git.run([&flags, &head, &"--not", &candidate, &"--"]).await?;
    let landing = |line: &str| {
        let (merge, subject) = line.split_once(" Land ")?;
        Some((subject.split_once(':')?.0.to_owned(), merge.to_owned()))
    };
    Ok(listed.lines().filter_map(landing).collect())
}

impl Checking<'_> {
    pub(super) async fn find_clash<F>(&self, run: impl Fn(String) -> F) -> Result<v1::Verdict>
    where
        F: Future<Output = Result<Trial>>,
    {
        let (git, head) = (self.git, &self.task.base);
        // If the Work had nothing to merge, there is no second parent.
        let candidate =
            git.commit(&format!("{}^2", self.task.commit)).await?.unwrap_or(self.task.commit.clone());
        let fails_with = async |other: &str| match git.merge_tree(other, &candidate).await? {
            Ok(tree) => {
                let merge = git.commit_tree(&tree, &[other, &candidate], "Look for a clash").await?;
                run(merge).await.map(|trial| trial.status != GateStatus::Passed)
            }
            Err(_) => Ok(true),
        };
        let may_fail_alone = self.task.rules.is_some_and(|rules| rules.with_base);
        let mut clash = None;
        if !may_fail_alone || run(candidate.clone()).await?.status == GateStatus::Passed {
            let mut steps = landings(git, &candidate, head).await?;
            if steps.is_empty() || git.tree(&steps[steps.len() - 1].1).await? != git.tree(head).await? {
                steps.push((THE_BASE.to_owned(), head.clone()));
            }
            // It passes with the steps before `low`, and fails with that at `high`.
            let (mut low, mut high) = (0, steps.len() - 1);
            while low < high {
                let middle = (low + high) / 2;
                if fails_with(&steps[middle].1).await? { high = middle } else { low = middle + 1 }
            }
            let (name, merge) = &steps[high];
            let before = match high.checked_sub(1) {
                Some(last) => steps[last].1.clone(),
                None => git.run([&"merge-base", &head, &candidate]).await?,
            };
            let onto = format!("{merge}^");
            let has_more = name != THE_BASE && git.tree(&onto).await? != git.tree(&before).await?;
            clash =
                Some(if has_more && fails_with(&onto).await? { THE_BASE.to_owned() } else { name.clone() });
        }
        let verdict = self.verdict(Trial { status: GateStatus::Failed, ..Trial::default() });
        Ok(v1::Verdict { runs: Some(v1::CheckRuns { clash, ..Default::default() }), ..verdict })
    }
}
