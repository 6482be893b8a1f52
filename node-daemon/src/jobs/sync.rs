//! Brings the project's base into the integration branch, off the branch.
//! The result becomes the head only if the control plane records it.

use harness_proto::{
    Gate, Result,
    text::{clip, counted, ending, one_line, some_of},
    v1::{self, GateStatus},
};

use super::{
    Job, Outcome, merged,
    merged_take::{self, MergedTake},
    obstructed,
    rewriting::{Dropped, reland},
};
use crate::{
    branches::may_restart,
    git::{
        Source, Words,
        refs::{keep_submitted, set_aside},
    },
};

const LOG_ENDING_BYTES: usize = 4000;

impl Job {
    pub(super) async fn sync(&self, mut source: Source, task: &v1::SyncTask) -> Result<Outcome> {
        let mut note = String::new();
        if source.project.follow {
            match self.unless_stopped(source.follow()).await? {
                Ok(()) => source = Source::read(&source.project).await?,
                Err(error) => {
                    note = format!(" That is as it was last fetched: {}.", one_line(&error.message))
                }
            }
        }
        let (base, (remote, remote_ahead)) = (&source.base, source.remote_ahead().await?.unwrap_or_default());
        if remote_ahead > 0 {
            note += &format!(
                " {remote} is {} ahead of {base}: pull on the Team's Node, or use `harness project add --follow`.",
                counted(remote_ahead, "commit")
            );
        }
        let outcome = self.bring_in(&source, task).await?;
        // While its checks ran, the run may have ended, and the user may have deleted the branch.
        let outcome = match &task.onto {
            Some(onto) if self.is_deleted(&source).await? => self.restart(&source, onto).await?,
            _ => outcome,
        };
        Ok(match outcome {
            Outcome::Merged(merge) => Outcome::Merged(v1::Merge {
                detail: merge.detail + &note,
                base_commit: source.commit,
                remote_ahead,
                ..merge
            }),
            outcome => outcome,
        })
    }

    async fn bring_in(&self, source: &Source, task: &v1::SyncTask) -> Result<Outcome> {
        let Source { base, commit, .. } = source;
        let dropped = Dropped::of(&self.repository.jobs.home, source).await?;
        let Some(onto) = &task.onto else { return Ok(merged(commit, format!("It starts at {base}."))) };
        let branch = self.repository.branch();
        let (git, checks) = (source.git(), checks(source, task)?);
        let (head, tip) = (git.commit(onto).await?, git.commit(&format!("refs/heads/{branch}")).await?);
        // A purge that has rewritten every branch has also pruned the head that the board knows.
        let Some(onto) = &head.or(tip.clone()).filter(|_| tip.is_some() || !task.may_restart) else {
            return self.restart(source, onto).await;
        };
        if let Some(old) = self.abandoned_base(source, onto).await?.filter(|_| task.may_restart) {
            let saved = set_aside(git, &branch, onto).await?;
            return Ok(merged(
                commit,
                format!("It was built on {old}, and starts afresh at {base}. What it had is in {saved}."),
            ));
        }
        let board = self.repository.desired.borrow().integration.clone().unwrap_or_default();
        let (brought, found) =
            (dropped.brought_by(onto, commit).await?, merged_take::find(source, &board, onto).await?);
        let outcome = match &found {
            _ if !brought.is_empty() => {
                let taken = found.as_ref().map(|found| &found.take.head);
                self.rebuild(source, &dropped, (onto, taken), &brought, &checks).await?
            }
            Some(found) => self.move_past(source, &dropped, onto, found, &checks).await?,
            None => self.catch_up(source, onto, &checks).await?,
        };
        Ok(match (outcome, found) {
            (Outcome::Merged(merge), Some(found)) => Outcome::Merged(v1::Merge {
                detail: found.describe(base) + &merge.detail,
                warning: merge
                    .warning
                    .or((found.is_inferred && !found.left_out.is_empty()).then(|| found.describe(base))),
                merged_head: Some(found.take.head),
                ..merge
            }),
            (outcome, _) => outcome,
        })
    }

    async fn is_deleted(&self, source: &Source) -> Result<bool> {
        let name = format!("refs/heads/{}", self.repository.branch());
        Ok(may_restart(&self.repository.desired.borrow()) && source.git().commit(&name).await?.is_none())
    }

    /// For a branch that the user has deleted, whose head was `old`.
    async fn restart(&self, source: &Source, old: &str) -> Result<Outcome> {
        let (Source { base, commit, .. }, git) = (source, source.git());
        let mut detail = format!("It had been deleted, and starts afresh at {base}.");
        if git.commit(old).await?.is_some() && !git.contains(commit, old).await? {
            detail +=
                &format!(" What it had is in {}.", set_aside(git, &self.repository.branch(), old).await?);
        }
        Ok(merged(commit, detail))
    }

    async fn catch_up(&self, source: &Source, onto: &str, checks: &[Gate]) -> Result<Outcome> {
        let (Source { base, commit, .. }, git) = (source, source.git());
        if git.contains(onto, commit).await? {
            return Ok(merged(onto, format!("It already has all of {base}.")));
        }
        if git.contains(commit, onto).await? {
            return Ok(merged(commit, format!("It was fast-forwarded to {base}.")));
        }
        self.merge(source, onto, commit, checks).await
    }

    /// For a base that has a take in it: from now on the base says what the Work of that take has come to.
    async fn move_past(
        &self,
        source: &Source,
        dropped: &Dropped<'_>,
        onto: &str,
        found: &MergedTake,
        checks: &[Gate],
    ) -> Result<Outcome> {
        let (Source { base, commit, .. }, git, stand_in) =
            (source, source.git(), found.stand_in(source, onto).await?);
        Ok(if git.merge_tree(onto, &stand_in).await? == Ok(git.tree(commit).await?) {
            set_aside(git, &self.repository.branch(), onto).await?;
            dropped.add(onto)?;
            self.protect(source, commit).await?;
            merged(commit, "The branch starts afresh there.".to_owned())
        } else if git.contains(onto, commit).await? {
            merged(onto, format!("The branch already has all of {base}."))
        } else {
            // Work may have to merge it.
            keep_submitted(git, &stand_in).await?;
            self.merge(source, onto, &stand_in, checks).await?
        })
    }

    /// The base that `head` was built on, if the project now has another which may lack some of that.
    async fn abandoned_base(&self, source: &Source, head: &str) -> Result<Option<String>> {
        let (git, old) =
            (source.git(), self.repository.desired.borrow().integration.clone().unwrap_or_default().base);
        if old.is_empty() || old == source.base || git.contains(&source.commit, head).await? {
            return Ok(None);
        }
        Ok(match git.ask([&Words("merge-base --end-of-options"), &head, &old]).await? {
            Some(taken) if git.contains(&source.commit, &taken).await? => None,
            _ => Some(old),
        })
    }

    /// For a base that has been rewritten: a new head on it, with what has landed and without what it has dropped.
    /// `taken` is the head of a take that is in it, up to which the base decides.
    async fn rebuild(
        &self,
        source: &Source,
        dropped: &Dropped<'_>,
        (old, taken): (&str, Option<&String>),
        brought: &[String],
        checks: &[Gate],
    ) -> Result<Outcome> {
        let (Source { base, commit, .. }, git) = (source, source.git());
        let saved = set_aside(git, &self.repository.branch(), old).await?;
        let anchors: Vec<String> = brought.iter().chain(taken).cloned().collect();
        let known: Vec<String> = anchors.iter().chain([commit]).cloned().collect();
        let messages = Words("log --first-parent --reverse --no-show-signature --format=%B");
        let landed = git.run_with([&messages, &old, &"--not"], &known).await?;
        let message = format!("Carry landed Work over to the rewritten {base}\n\n{landed}");
        let mut carried = dropped
            .carry_over(old, &anchors, commit, &clip(&message, 60_000))
            .await?
            .map_err(|files| format!("conflicts with it in {}", some_of(files, 20)));
        if let Some(new) = carried.as_mut().ok().filter(|new| *new != commit) {
            *new = reland(git, &git.landings(old, &known).await?, commit, new).await?;
        }
        for gate in checks {
            let Some(new) = carried.as_ref().ok().filter(|new| *new != commit) else { break };
            match self.check_base(source, gate, commit, new).await? {
                verdict if verdict.status() == GateStatus::Passed => {}
                verdict => carried = Err(format!("does not pass there: {}", verdict.detail)),
            }
        }
        self.protect(source, carried.as_ref().unwrap_or(commit)).await?;
        dropped.add(old)?;
        let landings = Words("log --no-walk --no-show-signature --format=%s --grep=^Harness-Work:");
        let subjects = git.run_with([&landings], brought).await?;
        let gone: Vec<&str> =
            subjects.lines().filter_map(|it| it.strip_prefix("Land ")?.split(':').next()).collect();
        let mut detail = format!("{base} was rewritten, so the branch starts afresh there.");
        if !gone.is_empty() {
            let handles = some_of(&gone, 20);
            detail += &format!(
                " It dropped the landings of {handles}, so of those the branch has only what {base} has."
            );
        }
        match &carried {
            Ok(new) if new == commit => {}
            Ok(_) => detail += " What had landed on top was carried over.",
            Err(why) => detail += &format!(" What had landed on top was left out, because it {why}."),
        }
        detail += &format!(" The old branch is in {saved}, with all that {base} dropped.");
        let head = carried.as_ref().unwrap_or(commit);
        let lacks_work =
            carried.is_err() || (!gone.is_empty() && git.tree(head).await? != git.tree(old).await?);
        let warning = lacks_work.then(|| detail.clone());
        Ok(Outcome::Merged(v1::Merge { commit: head.clone(), detail, warning, ..Default::default() }))
    }

    /// Keeps a new head safe from `git gc` while it is checked, and for as long as the branch cannot be moved.
    pub(super) async fn protect(&self, source: &Source, head: &str) -> Result<()> {
        let (git, name) = (source.git(), format!("refs/harness/landing/{}", self.repository.name));
        let known: Vec<String> = self.repository.head().into_iter().chain([source.commit.clone()]).collect();
        git.make_durable(&git.new_objects(head, &known).await?).await?;
        git.run_retrying([&"update-ref", &name, &head]).await.map(drop)
    }

    /// What the base has done to the tests is its owner's own ruling.
    async fn check_base(
        &self,
        source: &Source,
        gate: &Gate,
        before: &str,
        commit: &str,
    ) -> Result<v1::Verdict> {
        let (gate, commit, base) = (gate.to_string(), commit.to_owned(), before.to_owned());
        self.site(source)?
            .check(&v1::CheckTask { gate, commit, base, ruled: true, ..Default::default() })
            .await
    }

    /// `theirs` has the files of the base.
    async fn merge(&self, source: &Source, onto: &str, theirs: &str, checks: &[Gate]) -> Result<Outcome> {
        let (git, base) = (source.git(), &source.base);
        let tree = match git.merge_tree(onto, theirs).await? {
            Ok(tree) => tree,
            Err(files) => {
                return Ok(obstructed(
                    theirs,
                    format!("{base} conflicts with it in {}.", some_of(files, 20)),
                ));
            }
        };
        let commit = git.commit_for_user(&tree, &[onto, theirs], &format!("Bring in {base}")).await?;
        self.protect(source, &commit).await?;
        let checks = if tree == git.tree(theirs).await? { &[] } else { checks };
        for gate in checks {
            let verdict = self.check_base(source, gate, onto, &commit).await?;
            let cause = || {
                format!(
                    "Once {base} was merged in, {}:\n{}",
                    verdict.detail,
                    ending(&verdict.log, LOG_ENDING_BYTES)
                )
            };
            match verdict.status() {
                GateStatus::Passed => {}
                GateStatus::Failed => return Ok(obstructed(theirs, cause())),
                _ => return Ok(Outcome::Trouble(cause())),
            }
        }
        Ok(merged(&commit, format!("{base} was merged into it.")))
    }
}

fn checks(source: &Source, task: &v1::SyncTask) -> Result<Vec<Gate>> {
    let mut checks: Vec<Gate> = source.settings.gates()?.into_iter().filter(Gate::is_check).collect();
    let more = task.gates.iter().filter_map(|gate| gate.parse::<Gate>().ok());
    let more: Vec<Gate> =
        more.filter(|gate| !checks.contains(gate) && source.settings.check(gate).is_ok()).collect();
    checks.extend(more);
    Ok(checks)
}
