//! Brings the project's base into the integration branch, off the branch.
//! The result becomes the head only if the control plane records it.

use harness_proto::{
    Gate, Result,
    text::{clip, ending, some_of},
    v1::{self, GateStatus},
};

use super::{Job, Outcome, merged, obstructed, rewriting::Dropped};
use crate::git::{Source, Words, refs::set_aside};

const LOG_ENDING_BYTES: usize = 4000;

enum Merged {
    Passed(String),
    Conflicted(Vec<String>),
    Failed(v1::Verdict),
}

impl Job {
    pub(super) async fn sync(&self, source: &Source, task: &v1::SyncTask) -> Result<Outcome> {
        let Source { base, commit, .. } = source;
        let dropped = Dropped::of(&self.repository.jobs.home, source).await?;
        let Some(onto) = &task.onto else { return Ok(merged(commit, format!("It starts at {base}."))) };
        let branch = self.repository.branch();
        let (git, checks): (_, Vec<Gate>) =
            (source.git(), source.settings.gates()?.into_iter().filter(Gate::is_check).collect());
        let (head, tip) = (git.commit(onto).await?, git.commit(&format!("refs/heads/{branch}")).await?);
        // A purge that has rewritten every branch has also pruned the head that the board knows.
        let Some(onto) = &head.clone().or(tip.clone()).filter(|_| tip.is_some() || !task.may_restart) else {
            let mut detail = format!("It had been deleted, and starts afresh at {base}.");
            if head.is_some() && !git.contains(commit, onto).await? {
                detail += &format!(" What it had is in {}.", set_aside(git, &branch, onto).await?);
            }
            return Ok(merged(commit, detail));
        };
        if let Some(old) = self.abandoned_base(source, onto).await?.filter(|_| task.may_restart) {
            let saved = set_aside(git, &branch, onto).await?;
            return Ok(merged(
                commit,
                format!("It was built on {old}, and starts afresh at {base}. What it had is in {saved}."),
            ));
        }
        let brought = dropped.brought_by(onto, commit).await?;
        if !brought.is_empty() {
            return self.rebuild(source, &dropped, onto, &brought, &checks).await;
        }
        if git.contains(onto, commit).await? {
            return Ok(merged(onto, format!("It already has all of {base}.")));
        }
        if git.contains(commit, onto).await? {
            return Ok(merged(commit, format!("It was fast-forwarded to {base}.")));
        }
        Ok(match self.merge(source, onto, commit, &format!("Bring in {base}"), &checks).await? {
            Merged::Passed(commit) => merged(&commit, format!("{base} was merged into it.")),
            Merged::Conflicted(files) => {
                obstructed(commit, format!("{base} conflicts with it in {}.", some_of(files, 20)))
            }
            Merged::Failed(verdict) => {
                let log = ending(&verdict.log, LOG_ENDING_BYTES);
                let cause = format!("Once {base} was merged in, {}:\n{log}", verdict.detail);
                match verdict.status() {
                    GateStatus::Failed => obstructed(commit, cause),
                    _ => Outcome::Trouble(cause),
                }
            }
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
    async fn rebuild(
        &self,
        source: &Source,
        dropped: &Dropped<'_>,
        old: &str,
        brought: &[String],
        checks: &[Gate],
    ) -> Result<Outcome> {
        let (Source { base, commit, .. }, git) = (source, source.git());
        let saved = set_aside(git, &self.repository.branch(), old).await?;
        let known: Vec<String> = brought.iter().chain([commit]).cloned().collect();
        let messages = Words("log --first-parent --reverse --no-show-signature --format=%B");
        let landed = git.run_with([&messages, &old, &"--not"], &known).await?;
        let message = format!("Carry landed Work over to the rewritten {base}\n\n{landed}");
        let mut carried = dropped
            .carry_over(old, brought, commit, &clip(&message, 60_000))
            .await?
            .map_err(|files| format!("conflicts with it in {}", some_of(files, 20)));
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
        Ok(Outcome::Merged(v1::Merge { commit: head.clone(), detail, warning }))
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
            Err(files) => return Ok(Merged::Conflicted(files)),
        };
        let commit = git.commit_for_user(&tree, &[onto, theirs], message).await?;
        self.protect(source, &commit).await?;
        let is_new = tree != git.tree(theirs).await?;
        let checks = if is_new { checks } else { &[] };
        for gate in checks {
            let verdict = self.check_base(source, gate, onto, &commit).await?;
            if verdict.status() != GateStatus::Passed {
                return Ok(Merged::Failed(verdict));
            }
        }
        Ok(Merged::Passed(commit))
    }
}
