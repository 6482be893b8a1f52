//! The first look at a candidate: which commit it is, where its own changes start, what must never land, and the gates
//! that need only git.

use std::collections::{BTreeSet, HashMap, HashSet};

use harness_proto::{
    Code, Error, Gate, Result,
    text::{clip, some_of},
    v1::{self, GateStatus},
};

use super::{Job, Outcome, changes, copies, obstructed, rewriting::Dropped, vacuous, verdict};
use crate::{
    checking::Definition,
    earlier_tests::Change,
    git::{
        Blob, Git, Source, Words, pathspecs,
        refs::{keep_submitted, move_branch},
    },
    pattern::Globs,
    workspace::{Wanted, patiently},
};

/// Of the files that are outside a Work's paths.
const MOST_FILES_LOGGED: usize = 1000;
/// Of those that the command which allows them names. Past that, it names the folders at the top.
const MOST_FILES_ALLOWED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Submission,
    /// Nothing is kept of it.
    Preview,
}

impl Job {
    /// Has the repository take in what its author has, on this Node or a helper's. Returns the commit to inspect, unless
    /// that is just what the candidate's revision says here.
    async fn gather(
        &self,
        source: &Source,
        task: &v1::InspectTask,
        purpose: Purpose,
    ) -> Result<Option<String>> {
        let (workspaces, project) = (&self.repository.jobs.workspaces, &source.project);
        let v1::Candidate { work_id: work, revision, branch, is_elsewhere, .. } = &self.candidate;
        if !is_elsewhere {
            workspaces.publish_branch(project, revision).await?;
            return if task.with_uncommitted {
                workspaces.uncommitted(project, &self.candidate).await
            } else {
                Ok(None)
            };
        }
        let wanted =
            Wanted { team: self.repository.team, work, revision, with_uncommitted: task.with_uncommitted };
        let fetch = || workspaces.fetch_work(project, wanted);
        if purpose == Purpose::Preview {
            return fetch().await;
        }
        let Some(commit) = self.unless_stopped(patiently(fetch)).await?? else { return Ok(None) };
        let _alone = workspaces.lock(&project.path).await;
        move_branch(source.git(), branch, &commit).await.map(|_| Some(commit))
    }

    /// A commit on `head` that takes these landings out again, or the files in which that conflicts.
    async fn undo(
        &self,
        git: Git<'_>,
        head: &str,
        landings: &[String],
    ) -> Result<Result<String, Vec<String>>> {
        let mut tree = git.tree(head).await?;
        for landing in landings {
            let onto = git.commit(&format!("{landing}^")).await?.ok_or_else(|| {
                let cause = format!("the Team's Node no longer has the landing {landing:.12}");
                Code::NotFound.because(cause, "Cancel this, and use `git revert` on your own branch.")
            })?;
            tree = match git.apply(landing, &onto, &tree).await? {
                (_, Some(files)) => return Ok(Err(files)),
                (tree, None) => tree,
            };
        }
        git.commit_for_user(&tree, &[head], &self.candidate.title).await.map(Ok)
    }

    pub(super) async fn inspect(
        &self,
        source: &Source,
        task: &v1::InspectTask,
        purpose: Purpose,
    ) -> Result<Outcome> {
        let (git, revision) = (source.git(), &self.candidate.revision);
        let refuse = |detail: String| Ok(obstructed("", detail));
        let head = self.repository.head().unwrap_or_else(|| source.commit.clone());
        let latest = match task.undo.is_empty() {
            true => self.gather(source, task, purpose).await?,
            false => match self.undo(git, &head, &task.undo).await? {
                Ok(commit) => Some(commit),
                Err(files) => {
                    let (branch, files) = (self.repository.branch(), some_of(files, 20));
                    return refuse(format!(
                        "The revert conflicts with what {branch} has had since, in {files}."
                    ));
                }
            },
        };
        let Some(mut commit) = git.commit(latest.as_ref().unwrap_or(revision)).await? else {
            // Its author named no commit, and the Work turns out to have no branch either.
            if revision.strip_prefix("refs/heads/") == Some(&self.candidate.branch) {
                return Ok(Outcome::Inspected(v1::Inspection::default()));
            }
            return refuse(format!(
                "The repository on the Team's Node has no commit {:?}.",
                clip(revision, 200)
            ));
        };
        if task.is_harness_own {
            git.run_retrying([&"update-ref", &format!("refs/heads/{}", self.candidate.branch), &commit])
                .await?;
        }
        // Gathering may have taken long.
        let head = self.repository.head().unwrap_or(head);
        let dropped = Dropped::of(&self.repository.jobs.home, source).await?;
        if let brought @ [newest, ..] = &dropped.brought_by(&commit, &head).await?[..] {
            let message = format!(
                "{}\n\nCarried over from {commit:.12}, because the base was rewritten.",
                self.candidate.title
            );
            commit = match dropped.carry_over(&commit, brought, &head, &message).await? {
                Ok(carried) => carried,
                Err(files) => {
                    return refuse(format!(
                        "{} has been rewritten, and without what it dropped this conflicts in {}. Run `git rebase --onto \
                         {head:.12} {newest:.12}`, bring back nothing that was dropped, and submit again.",
                        source.base,
                        some_of(files, 20)
                    ));
                }
            };
        }
        let Some(fork) = git.ask([&"merge-base", &head, &commit]).await? else {
            return refuse(format!("{commit:.12} shares no history with {}.", source.base));
        };
        let objects = git.new_objects(&commit, &[head.clone(), source.commit.clone()]).await?;
        if let Some(copy) = copies::find(source, &objects).await? {
            return refuse(format!(
                "One of its commits has {copy}, which is copied from the user's checkout and must never be shared. \
                 Deleting it is not enough: run `git reset {fork:.12}`, commit everything else, and submit again."
            ));
        }
        if let Some(path) = undeclared_repository(git, &fork, &commit).await? {
            return refuse(format!(
                "It has {path} as a link to another repository, which nobody else could check out. Run `git rm --cached` \
                 on it and move it away, or make it a submodule; then commit, and submit again."
            ));
        }
        if let marked @ [_, ..] = &left_in_conflict(git, &fork, &commit).await?[..] {
            let files = some_of(marked, 20);
            return refuse(format!(
                "A merge has left conflict markers in {files}. Resolve them, and submit again."
            ));
        }
        let mut changes = None;
        if purpose == Purpose::Submission {
            git.make_durable(&objects).await?;
            keep_submitted(git, &commit).await?;
            let change = Change { git, from: &fork, to: &commit, patterns: source.settings.tests() };
            changes = Some(changes::describe(&change, task.reviewed.as_deref()).await?);
        }
        let conflicts = if fork == head { Vec::new() } else { self.conflicts(source, &commit).await? };
        if purpose == Purpose::Preview && !conflicts.is_empty() {
            return refuse(format!(
                "It conflicts with {} in {}. Commit what you have, and run `git merge {head:.12}`.",
                self.repository.branch(),
                some_of(conflicts, 20)
            ));
        }

        let defaults = source.settings.gates()?;
        let own = task.gates.iter().map(|gate| gate.parse()).collect::<Result<Vec<Gate>>>()?;
        let mut verdicts: Vec<v1::Verdict> = Vec::new();
        let mut definitions: HashMap<String, String> = HashMap::new();
        for gate in own.iter().chain(&defaults) {
            verdicts.push(match gate {
                Gate::OwnedPaths => {
                    owned_paths(source, &self.candidate.handle, &task.paths, &fork, &commit).await?
                }
                Gate::ArtifactExists(Some(path)) => {
                    let wanted = format!(":(literal){path}");
                    match git.list([&"ls-tree", &"-z", &commit, &"--", &wanted], &[]).await?[..] {
                        [] => verdict(gate, GateStatus::Failed, &commit, "the candidate does not have it"),
                        _ => verdict(gate, GateStatus::Passed, &commit, "the candidate has it"),
                    }
                }
                // If it names no check, running it says so.
                gate if let Ok(definition) = Definition::of(&source.project, &source.settings, gate) => {
                    definitions
                        .insert(gate.to_string(), definition.digest(&source.project, &source.settings));
                    let change = Change { git, from: &fork, to: &commit, patterns: source.settings.tests() };
                    match definition.why_skipped(&change).await? {
                        Some(why) if purpose == Purpose::Submission => vacuous(gate, &commit, &why),
                        _ => continue,
                    }
                }
                _ => continue,
            });
        }
        let default_gates = defaults.into_iter().map(String::from).collect();
        // What it has only merged in from the base is no change of its own.
        let (tree, taken) =
            (git.tree(&commit).await?, git.ask([&"merge-base", &source.commit, &commit]).await?);
        let is_base = async |taken: &str| {
            Ok::<bool, Error>(git.contains(taken, &fork).await? && git.tree(taken).await? == tree)
        };
        let fork_tree = git.tree(&fork).await?;
        Ok(Outcome::Inspected(v1::Inspection {
            empty: fork_tree == tree || is_base(taken.as_ref().unwrap_or(&fork)).await?,
            tests: source.settings.tests().to_vec(),
            commit,
            fork,
            default_gates,
            verdicts,
            changes,
            settings: source.digest()?,
            project_settings: Some(source.shared_settings(false)?),
            tree,
            fork_tree,
            conflicts,
            definitions,
        }))
    }
}

/// A new link to a commit, such as `git add` makes of a clone, that `.gitmodules` does not explain.
async fn undeclared_repository(git: Git<'_>, fork: &str, commit: &str) -> Result<Option<String>> {
    let is_link = |blob: &Option<Blob>| blob.as_ref().is_some_and(|blob| blob.mode == "160000");
    let mut new = git.differences(fork, commit).await?;
    new.retain(|it| is_link(&it.after) && !is_link(&it.before));
    if new.is_empty() {
        return Ok(None);
    }
    let blob = format!("--blob={commit}:.gitmodules");
    let declared = git.ask([&"config", &blob, &"-z", &"--get-regexp", &r"^submodule\..*\.path$"]).await?;
    let declared = declared.unwrap_or_default();
    Ok(new.into_iter().map(|it| it.path).find(|path| !declared.contains(&format!("\n{path}\0"))))
}

/// The files that have gained both of git's conflict markers, if the Work has made a merge.
async fn left_in_conflict(git: Git<'_>, fork: &str, commit: &str) -> Result<Vec<String>> {
    if git.run([&Words("rev-list --merges --max-count=1"), &commit, &"--not", &fork]).await?.is_empty() {
        return Ok(Vec::new());
    }
    let marked = async |commit: &str| {
        let search = Words("grep -z -l -I --all-match -E -e ^<{7}[[:blank:]] -e ^>{7}[[:blank:]]");
        let found = git.ask([&search, &commit, &"--"]).await?.unwrap_or_default();
        let names = found.split('\0').filter_map(|entry| Some(entry.split_once(':')?.1.to_owned()));
        Ok::<BTreeSet<String>, Error>(names.collect())
    };
    Ok(marked(commit).await?.difference(&marked(fork).await?).cloned().collect())
}

/// What the Work merged in from the integration branch is before `fork`, and so is not among its changes.
async fn owned_paths(
    source: &Source,
    handle: &str,
    paths: &[String],
    fork: &str,
    commit: &str,
) -> Result<v1::Verdict> {
    let (git, gate) = (source.git(), Gate::OwnedPaths);
    if paths.is_empty() || paths.iter().any(|path| path == ".") {
        return Ok(vacuous(&gate, commit, "it may change anything"));
    }
    let (allowed, shared) = (
        pathspecs("exclude,literal", &Vec::from_iter(paths.iter().map(|path| source.project.within(path)))),
        Globs::new(source.settings.shared_paths())?,
    );
    let mut strays = git.changes(fork, commit, &allowed).await?;
    strays.retain(|file| !shared.matches(file));

    // It may also have merged in a newer base. Files that it took from there, and left as they were, are not its own.
    if !strays.is_empty()
        && let Some(taken) = git.ask([&"merge-base", &source.commit, &commit]).await?
        && let Some(common) = git.ask([&"merge-base", &taken, &fork]).await?
    {
        let theirs: HashSet<String> = git.changes(&common, &taken, &allowed).await?.into_iter().collect();
        let altered: HashSet<String> = git.changes(&taken, commit, &allowed).await?.into_iter().collect();
        strays.retain(|file| !theirs.contains(file) || altered.contains(file));
    }
    let (cure, paths) = (widening(handle, paths, &strays, &source.project.within("")), some_of(paths, 10));
    if strays.is_empty() {
        return Ok(verdict(&gate, GateStatus::Passed, commit, format!("its changes are inside {paths}")));
    }
    let detail = format!(
        "it changes {}, outside {paths}. If the task needs that, the Host can allow it: `{cure}`",
        some_of(&strays, 5)
    );
    strays.truncate(MOST_FILES_LOGGED);
    let log = if strays.len() > 5 { strays.join("\n") } else { String::new() };
    Ok(v1::Verdict { log, ..verdict(&gate, GateStatus::Failed, commit, detail) })
}

/// The command that lets a Work change `strays` too. Its paths are from `folder`.
fn widening(handle: &str, paths: &[String], strays: &[String], folder: &str) -> String {
    let strays = Vec::from_iter(strays.iter().map(|file| file.strip_prefix(folder).unwrap_or(".")));
    let is_few = strays.len() <= MOST_FILES_ALLOWED;
    let more: BTreeSet<&str> =
        strays.iter().map(|file| file.split('/').next().filter(|_| !is_few).unwrap_or(file)).collect();
    let all = paths.iter().map(String::as_str).chain(more).filter_map(|path| shlex::try_quote(path).ok());
    all.fold(format!("harness work update {handle}"), |command, path| format!("{command} --path={path}"))
}
