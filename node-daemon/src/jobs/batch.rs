//! Merges a batch of candidates off the branch, and makes the next head of one that has passed. That becomes the
//! head only if the control plane records it.

use harness_proto::{
    Error, Result,
    v1::{self, built_step::Outcome as Step},
};

use super::{Job, Outcome, Repository, job::closing, merged, rewriting::Dropped};
use crate::{
    checking::landings,
    git::{Git, Landing, Source, Words},
    machine,
};

/// What each step of a build needs.
struct Build<'a> {
    git: Git<'a>,
    head: &'a str,
    dropped: Dropped<'a>,
    /// Each candidate whose conflict is being resolved, and a commit that stands for how it will be.
    resolving: Vec<(&'a String, String)>,
}

impl Job {
    pub(super) async fn build(&self, source: &Source, task: &v1::BuildTask) -> Result<Outcome> {
        if task.settings != source.digest()? {
            return Ok(Outcome::Outdated(v1::Outdated {}));
        }
        let (git, head) = (source.git(), task.head.as_ref().unwrap_or(&source.commit));
        let dropped = Dropped::of(&self.repository.jobs.home, source).await?;
        let mut build = Build { git, head, dropped, resolving: Vec::new() };
        for candidate in &task.resolving {
            // With its conflict markers, it changes the lines that the resolution will.
            let (tree, _) = git.merge(head, candidate).await?;
            build
                .resolving
                .push((candidate, git.commit_tree(&tree, &[head], "Stand in for a resolution").await?));
        }
        let commit = task.onto.clone().unwrap_or(head.clone());
        let start = v1::Point { tree: git.tree(&commit).await?, commit };
        let (mut end, mut steps, mut merged) = (start.clone(), Vec::new(), Vec::new());
        for step in &task.steps {
            self.unless_stopped(async {}).await?;
            let candidate = step.candidate.clone().unwrap_or_default();
            let outcome = match build.step(&end, &candidate, step.gives_way).await {
                Err(error)
                    if machine::may_pass(&error) && git.commit(&candidate.revision).await?.is_some() =>
                {
                    return Err(error);
                }
                outcome => outcome
                    .unwrap_or_else(|error| Step::Trouble(format!("{}. {}", error.message, error.next_step))),
            };
            if let Step::Merged(merge) = &outcome {
                git.run_retrying([&"update-ref", &self.repository.batch_ref(task.batch), &merge.commit])
                    .await?;
                end = merge.clone();
                merged.push(candidate.revision);
            }
            steps.push(v1::BuiltStep { outcome: Some(outcome) });
        }
        git.make_durable(&git.new_objects(&end.commit, std::slice::from_ref(&start.commit)).await?).await?;
        let landed_since = match (&merged[..], &task.onto) {
            ([only], None) => landings(git, only, head)
                .await?
                .into_iter()
                .map(|(handle, _)| handle)
                .rev()
                .take(50)
                .rev()
                .collect(),
            _ => Vec::new(),
        };
        Ok(Outcome::Built(v1::Built { start: Some(start), steps, landed_since }))
    }

    /// Along its first parents the branch has only trees that were checked. So a batch of several lands as one more
    /// merge, whose second parent has each Work's own.
    pub(super) async fn land(&self, source: &Source, task: &v1::LandTask) -> Result<Outcome> {
        let (git, onto, commit) = (source.git(), task.onto(), &task.commit);
        let dropped = Dropped::of(&self.repository.jobs.home, source).await?;
        if task.settings != source.digest()? || !dropped.brought_by(commit, onto).await?.is_empty() {
            return Ok(Outcome::Outdated(v1::Outdated {}));
        }
        if git.tree(onto).await? != task.start_tree {
            return Err(Error::internal("a batch was not built on the head that it is to land on"));
        }
        if git.contains(onto, commit).await? {
            return Ok(merged("", String::new()));
        }
        let head = match git.commit(&format!("{commit}^")).await? {
            Some(parent) if parent == onto => commit.clone(),
            _ => git.commit_for_user(&git.tree(commit).await?, &[onto, commit], &task.message).await?,
        };
        self.protect(source, &head).await?;
        Ok(merged(&head, String::new()))
    }
}

impl Build<'_> {
    /// Always a merge commit, even where a fast-forward would do, so that the Work can be found and reverted.
    async fn step(&self, onto: &v1::Point, candidate: &v1::Candidate, gives_way: bool) -> Result<Step> {
        let (git, revision) = (self.git, &candidate.revision);
        if !self.dropped.brought_by(revision, self.head).await?.is_empty() {
            return Ok(Step::Outdated(v1::Outdated {}));
        }
        if git.contains(&onto.commit, revision).await? {
            return Ok(Step::Merged(onto.clone()));
        }
        let tree = match git.merge_tree(&onto.commit, revision).await? {
            Ok(tree) => tree,
            Err(files) if onto.commit == self.head => return Ok(Step::Conflict(v1::Conflict { files })),
            Err(files) => {
                return Ok(match git.merge_tree(self.head, revision).await? {
                    Ok(_) => Step::ConflictInBatch(v1::Conflict { files }),
                    Err(files) => Step::Conflict(v1::Conflict { files }),
                });
            }
        };
        for (first, stand_in) in self.resolving.iter().filter(|_| gives_way) {
            if git.merge_tree(stand_in, revision).await?.is_err() {
                return Ok(Step::GivesWayTo((*first).clone()));
            }
        }
        let v1::Candidate { handle, title, work_id, reverts, .. } = candidate;
        let message = Landing::message(handle, title, &closing(candidate), work_id, reverts);
        let commit = git.commit_for_user(&tree, &[&onto.commit, revision], &message).await?;
        Ok(Step::Merged(v1::Point { commit, tree }))
    }
}

impl Repository {
    /// It keeps the batch's merges from `git gc`.
    fn batch_ref(&self, batch: u64) -> String {
        format!("refs/harness/batches/{}/{batch}", self.name)
    }

    pub(super) async fn forget_batches_but(&self, kept: &[u64]) -> Result<()> {
        let (project, folder) = (self.project()?, format!("refs/harness/batches/{}", self.name));
        let git = Git::at(&project.path);
        let all = git.run([&Words("for-each-ref --format=%(refname)"), &folder]).await?;
        let ended = all.lines().filter(|name| kept.iter().all(|batch| self.batch_ref(*batch) != *name));
        let deletions: String = ended.map(|name| format!("delete {name}\n")).collect();
        if !deletions.is_empty() {
            git.feed([&Words("update-ref --stdin")], deletions.as_bytes()).await?;
        }
        Ok(())
    }
}
