//! The first look at a candidate: which commit it is, where its own changes start, and the gates that need only git.

use std::collections::HashSet;

use harness_proto::{
    Gate, Result,
    text::{clip, some_of},
    v1::{self, GateStatus},
};

use super::{Job, Outcome, job::vacuous, verdict};
use crate::workspace::{Source, keep_submitted, pathspecs};

/// Of the files that are outside a Work's paths.
const MOST_FILES_LOGGED: usize = 1000;

impl Job {
    pub(super) async fn inspect(&self, source: &Source, task: &v1::InspectTask) -> Result<Outcome> {
        let (git, revision) = (source.git(), &self.candidate.revision);
        let refuse = |detail: String| Ok(Outcome::Obstructed(v1::Merge { commit: String::new(), detail }));
        let Some(commit) = git.commit(revision).await? else {
            return refuse(format!(
                "The repository on the Team's Node has no commit {:?}.",
                clip(revision, 200)
            ));
        };
        let head = self.repository.head().unwrap_or_else(|| source.commit.clone());
        let Some(fork) = git.ask([&"merge-base", &head, &commit]).await? else {
            return refuse(format!("{commit:.12} shares no history with {}.", source.base));
        };
        keep_submitted(git, &commit).await?;

        let defaults = source.settings.gates()?;
        let own = task.gates.iter().map(|gate| gate.parse()).collect::<Result<Vec<Gate>>>()?;
        let mut verdicts: Vec<v1::Verdict> = Vec::new();
        for gate in own.iter().chain(&defaults) {
            verdicts.push(match gate {
                Gate::OwnedPaths => owned_paths(source, &task.paths, &fork, &commit).await?,
                Gate::ArtifactExists(Some(path)) => {
                    match git
                        .list(
                            [&"ls-tree", &"-z", &commit, &"--"],
                            &pathspecs("literal", std::slice::from_ref(path)),
                        )
                        .await?[..]
                    {
                        [] => verdict(gate, GateStatus::Failed, &commit, "the candidate does not have it"),
                        _ => verdict(gate, GateStatus::Passed, &commit, "the candidate has it"),
                    }
                }
                _ => continue,
            });
        }
        let default_gates = defaults.into_iter().map(String::from).collect();
        Ok(Outcome::Inspected(v1::Inspection {
            commit,
            fork,
            default_gates,
            verdicts,
            settings: source.digest()?,
        }))
    }
}

/// What the Work merged in from the integration branch is before `fork`, and so is not among its changes.
async fn owned_paths(source: &Source, paths: &[String], fork: &str, commit: &str) -> Result<v1::Verdict> {
    let (git, gate) = (source.git(), Gate::OwnedPaths);
    if paths.is_empty() || paths.iter().any(|path| path == ".") {
        return Ok(vacuous(&gate, commit, "it may change anything"));
    }
    let allowed =
        [pathspecs("exclude,literal", paths), pathspecs("exclude,glob", &source.settings.shared_paths())]
            .concat();
    let mut strays = git.changes(fork, commit, &allowed).await?;

    // It may also have merged in a newer base. Files that it took from there, and left as they were, are not its own.
    if !strays.is_empty()
        && let Some(taken) = git.ask([&"merge-base", &source.commit, &commit]).await?
        && let Some(common) = git.ask([&"merge-base", &taken, &fork]).await?
    {
        let (theirs, altered) =
            (git.changes(&common, &taken, &allowed).await?, git.changes(&taken, commit, &allowed).await?);
        let (theirs, altered): (HashSet<String>, HashSet<String>) =
            (theirs.into_iter().collect(), altered.into_iter().collect());
        strays.retain(|file| !theirs.contains(file) || altered.contains(file));
    }
    let paths = some_of(paths, 10);
    if strays.is_empty() {
        return Ok(verdict(&gate, GateStatus::Passed, commit, format!("its changes are inside {paths}")));
    }
    let detail = format!("it changes {}, outside {paths}", some_of(&strays, 5));
    let log = if strays.len() > 5 {
        strays[..strays.len().min(MOST_FILES_LOGGED)].join("\n")
    } else {
        String::new()
    };
    Ok(v1::Verdict { log, ..verdict(&gate, GateStatus::Failed, commit, detail) })
}
