//! Builds the next head of the integration branch, off the branch: from a candidate, or from the base.
//! It becomes the head only if the control plane records it.

use harness_proto::{
    Gate, Result,
    text::{ending, some_of},
    v1::{self, GateStatus},
};

use super::{Job, Outcome};
use crate::workspace::{Source, set_aside};

const LOG_ENDING_BYTES: usize = 4000;

enum Merged {
    /// The commit, and whether it had to be checked.
    Soundly(String, bool),
    WithConflicts(Vec<String>),
    Unsoundly(v1::Verdict),
}

fn merged(commit: &str, detail: String) -> Outcome {
    Outcome::Merged(v1::Merge { commit: commit.to_owned(), detail })
}

impl Job {
    pub(super) async fn land(&self, source: &Source, task: &v1::LandTask) -> Result<Outcome> {
        let (onto, candidate) = (task.onto.as_ref().unwrap_or(&source.commit), &self.candidate);
        if task.settings != source.digest()? {
            return Ok(Outcome::Outdated(v1::Outdated {}));
        }
        let branch = self.repository.branch();
        if source.git().contains(onto, &candidate.revision).await? {
            return Ok(merged(onto, format!("{branch} already has all of it")));
        }
        let gates = task.gates.iter().map(|gate| gate.parse()).collect::<Result<Vec<Gate>>>()?;
        let message =
            format!("Land {}: {}\n\nHarness-Work: {}", candidate.handle, candidate.title, candidate.work_id);
        let remedy = format!("Run `git merge {onto:.12}`, put that right, commit, and submit again.");
        Ok(match self.merge(source, onto, &candidate.revision, &message, &gates).await? {
            Merged::Soundly(commit, checked) => {
                let checks = if checked { ", whose checks passed" } else { "" };
                merged(&commit, format!("on {branch} as {commit:.12}{checks}"))
            }
            Merged::WithConflicts(files) => Outcome::Obstructed(v1::Merge {
                commit: onto.clone(),
                detail: format!("It conflicts with {branch} in {}. {remedy}", some_of(files, 20)),
            }),
            Merged::Unsoundly(verdict) => {
                let remedy = if verdict.status() == GateStatus::Failed { &remedy } else { "" };
                let detail = format!("once it was merged with {branch}, {}. {remedy}", verdict.detail);
                Outcome::Judged(v1::Verdict { detail, ..verdict })
            }
        })
    }

    pub(super) async fn sync(&self, source: &Source, task: &v1::SyncTask) -> Result<Outcome> {
        let Source { base, commit, .. } = source;
        let Some(onto) = &task.onto else { return Ok(merged(commit, format!("It starts at {base}."))) };
        let branch = self.repository.branch();
        if task.may_restart && source.git().commit(&format!("refs/heads/{branch}")).await?.is_none() {
            let mut detail = format!("It had been deleted, and starts afresh at {base}.");
            if !source.git().contains(commit, onto).await? {
                let saved = set_aside(source.git(), &branch, onto).await?;
                detail += &format!(" What it had is in {saved}.");
            }
            return Ok(merged(commit, detail));
        }
        if source.git().contains(onto, commit).await? {
            return Ok(merged(onto, format!("It already has all of {base}.")));
        }
        if source.git().contains(commit, onto).await? {
            return Ok(merged(commit, format!("It was fast-forwarded to {base}.")));
        }
        let checks: Vec<Gate> = source.settings.gates()?.into_iter().filter(Gate::is_check).collect();
        let obstructed = |detail: String| Outcome::Obstructed(v1::Merge { commit: commit.clone(), detail });
        Ok(match self.merge(source, onto, commit, &format!("Bring in {base}"), &checks).await? {
            Merged::Soundly(commit, _) => merged(&commit, format!("{base} was merged into it.")),
            Merged::WithConflicts(files) => {
                obstructed(format!("{base} conflicts with it in {}.", some_of(files, 20)))
            }
            Merged::Unsoundly(verdict) => {
                let cause = format!(
                    "Once {base} was merged in, {}:\n{}",
                    verdict.detail,
                    ending(&verdict.log, LOG_ENDING_BYTES)
                );
                if verdict.status() == GateStatus::Failed {
                    obstructed(cause)
                } else {
                    Outcome::Trouble(cause)
                }
            }
        })
    }

    /// Always a merge commit, even where a fast-forward would do: along its first parents the branch then has only
    /// trees that were checked, and none of the steps on the way to one.
    async fn merge(
        &self,
        source: &Source,
        onto: &str,
        theirs: &str,
        message: &str,
        checks: &[Gate],
    ) -> Result<Merged> {
        let git = source.git();
        let tree = match git.merge_tree(onto, theirs).await? {
            Ok(tree) => tree,
            Err(files) => return Ok(Merged::WithConflicts(files)),
        };
        let commit = git.commit_tree(&tree, &[onto, theirs], message).await?;
        let is_new = tree != git.run([&"rev-parse", &format!("{theirs}^{{tree}}")]).await?;
        let checks = if is_new { checks } else { &[] };
        for gate in checks {
            let verdict = self.check(source, gate, onto, &commit).await?;
            if verdict.status() != GateStatus::Passed {
                return Ok(Merged::Unsoundly(verdict));
            }
        }
        // It keeps the head safe from `git gc` for as long as the branch cannot be moved.
        git.persist([&"update-ref", &format!("refs/harness/landing/{}", self.repository.name), &commit])
            .await?;
        Ok(Merged::Soundly(commit, !checks.is_empty()))
    }
}
