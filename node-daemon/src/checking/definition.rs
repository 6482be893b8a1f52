//! What a check is, wherever it runs.

use std::{path::Path, time::Duration};

use harness_proto::{
    Error, Gate, Result,
    identity::sha256,
    text::{clip, some_of},
    v1::{self, GateStatus},
};

use crate::{
    config::{Project, settings::Settings},
    earlier_tests::{Change, Trial},
    exec::launcher::Launcher,
    pattern::{Globs, unmatched_globs},
    runner::{run_alone, shell},
};

#[derive(Debug, Default)]
pub struct Definition {
    /// As it is shown.
    pub command: String,
    /// For a shell at the repository's root.
    pub script: String,
    pub timeout: Duration,
    pub setup: Option<(String, Duration)>,
    pub paths: Vec<String>,
    /// The project's corrections to what counts as a test.
    pub tests: Vec<String>,
}

impl Definition {
    pub fn of(project: &Project, settings: &Settings, gate: &Gate) -> Result<Self> {
        let check = settings.check(gate)?;
        Ok(Self {
            command: format!("`{}`", clip(check.run.trim(), 200)),
            script: project.script(check.run.trim()),
            timeout: settings.timeout(Some(&check)),
            setup: settings.setup.as_ref().map(|setup| (project.script(setup), settings.timeout(None))),
            paths: check.paths,
            tests: settings.tests().to_vec(),
        })
    }

    /// For a checker that has no project of its own.
    pub fn leased(task: &v1::CheckTask) -> Result<Self> {
        let v1::ProjectSettings { json, folder, .. } = task.settings.clone().unwrap_or_default();
        let settings: Settings = serde_json::from_str(&json).map_err(Error::internal)?;
        Self::of(
            &Project { folder, ..Project::new(Default::default(), None) },
            &settings,
            &task.gate.parse()?,
        )
    }

    /// The same for two gates that run the same thing, with the same grants.
    pub fn digest(&self, project: &Project, settings: &Settings) -> String {
        let whole = format!("{:?}", (self, settings.copied(), settings.caches(), project.grants()));
        hex::encode(&sha256(whole.as_bytes())[..16])
    }

    /// Runs the set-up and the check in a checkout, for a caller that is no Node.
    pub async fn run_alone(&self, launcher: &Launcher, folder: &Path) -> Result<Trial> {
        if let Some((setup, limit)) = &self.setup {
            let ran = run_alone(launcher, shell(setup), folder, *limit).await?;
            if !ran.succeeded {
                return Ok(Trial { status: GateStatus::Error, ..Trial::of("the set-up", ran) });
            }
        }
        Ok(Trial::of(&self.command, run_alone(launcher, shell(&self.script), folder, self.timeout).await?))
    }

    pub async fn why_skipped(&self, change: &Change<'_>) -> Result<Option<String>> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        let (globs, changed) =
            (Globs::new(&self.paths)?, change.git.changes(change.from, change.to, &[]).await?);
        if changed.iter().any(|path| globs.matches(path)) || change.touches_scripts_of(&self.script).await? {
            return Ok(None);
        }
        let why = "not run: none of its paths has changed";
        Ok(Some(match &unmatched_globs(&self.paths, &change.git.files(change.to).await?)?[..] {
            [] => why.to_owned(),
            unmatched => format!("{why}, and no tracked file matches {}", some_of(unmatched, 5)),
        }))
    }
}
