//! A project's settings: its `harness.toml`, and the operator's overrides, which have the same form.

use std::{collections::BTreeMap, num::NonZeroU32, path::Path, time::Duration};

use harness_proto::{Code, Gate, Name, Result, file, limits};
use serde::{Deserialize, Serialize};

use super::Project;
use crate::pattern::{self, Globs};

pub const FILE: &str = "harness.toml";
pub const MOST_BYTES: usize = 256 << 10;
const VERSION: u32 = 1;
const TIMEOUT: Duration = Duration::from_mins(30);
const LOCKFILES: &str = "Cargo.lock package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb \
                         go.sum poetry.lock uv.lock Pipfile.lock Gemfile.lock composer.lock";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The file is written by hand, so this may be left out.
    version: Option<u32>,
    pub base: Option<String>,
    /// For every candidate. Without it, that is each of the checks.
    gates: Option<Vec<Gate>>,
    pub setup: Option<String>,
    /// Globs of untracked files in the user's checkout.
    pub copy: Option<Vec<String>>,
    /// Patterns, as in `.gitignore`.
    caches: Option<Vec<String>>,
    shared_paths: Option<Vec<String>>,
    /// Globs of more tests, their configuration and check scripts; or with `!`, of files that are none.
    tests: Option<Vec<String>>,
    /// For every member's prompts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// For the set-up, and for any check that has none of its own.
    timeout_seconds: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<Name, Check>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub run: String,
    timeout_seconds: Option<NonZeroU32>,
    /// Globs. It applies only to a change that touches one; without any, to all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Settings {
    /// `origin` says where the bytes are from, for an error.
    pub fn parse(origin: &Path, bytes: Vec<u8>) -> Result<Self> {
        limits::at_most(&origin.display().to_string(), bytes.len(), MOST_BYTES, "bytes")?;
        let text = String::from_utf8(bytes).map_err(|error| {
            Code::InvalidArgument
                .because(format!("{} is not UTF-8 text: {error}", origin.display()), "Save it as UTF-8.")
        })?;
        let settings: Self = file::parse_toml(origin, &text)?;
        match settings.version.filter(|version| *version > VERSION) {
            Some(version) => Err(file::too_new(origin, version, VERSION)),
            None => Ok(settings),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These settings, with the project's overrides in their place, and with globs from the repository's root. It
    /// refuses a result that does not hold together.
    pub fn of(mut self, project: &Project) -> Result<Self> {
        let over = project.settings.clone();
        self.checks.retain(|name, _| !over.checks.keys().any(|other| other.matches(name)));
        self.checks.extend(over.checks);
        let mut settings = Self {
            version: None,
            base: over.base.or(self.base),
            gates: over.gates.or(self.gates),
            setup: over.setup.or(self.setup).filter(|command| !command.trim().is_empty()),
            copy: over.copy.or(self.copy),
            caches: over.caches.or(self.caches),
            shared_paths: over.shared_paths.or(self.shared_paths),
            tests: over.tests.or(self.tests),
            instructions: over.instructions.or(self.instructions).filter(|text| !text.trim().is_empty()),
            timeout_seconds: over.timeout_seconds.or(self.timeout_seconds),
            checks: self.checks,
        };
        settings.validate().map_err(|error| error.within(FILE))?;
        if let Some(folder) = &project.folder {
            let lists =
                [&mut settings.copy, &mut settings.caches, &mut settings.shared_paths, &mut settings.tests];
            let paths = settings.checks.values_mut().map(|check| &mut check.paths);
            lists
                .into_iter()
                .flatten()
                .chain(paths)
                .flatten()
                .for_each(|glob| *glob = pattern::under(folder, glob));
        }
        Ok(settings)
    }

    fn validate(&self) -> Result<()> {
        let refuse = |cause: String, next_step: &str| Err(Code::InvalidArgument.because(cause, next_step));
        for (name, check) in &self.checks {
            if check.run.trim().is_empty() {
                return refuse(format!("the check {name} runs nothing"), "Give it a shell command.");
            }
            if self.checks.keys().filter(|other| other.matches(name)).count() > 1 {
                return refuse(
                    format!("there are two checks called {name}"),
                    "Letter case does not tell names apart.",
                );
            }
        }
        let paths = self.checks.values().flat_map(|check| &check.paths);
        let mut globs = paths.chain(self.copy.iter().chain(&self.shared_paths).chain(&self.tests).flatten());
        Globs::new(globs.clone())?;
        let is_outside = |glob: &&String| glob.is_empty() || glob.split('/').any(|part| part == "..");
        if let Some(glob) = globs.find(is_outside) {
            return refuse(
                format!("the path {glob:?} is not inside the project"),
                "Give one relative to its root.",
            );
        }
        limits::at_most("the project", self.tests().len(), limits::LIST_ENTRIES, "globs of tests")?;
        let instructions = self.instructions.as_ref().map_or(0, String::len);
        limits::at_most("the text of `instructions`", instructions, limits::INSTRUCTIONS_BYTES, "bytes")?;
        let gates = self.gates()?;
        limits::at_most("the project", gates.len(), limits::GATES, "default gates")?;
        gates.iter().filter(|gate| gate.is_check()).try_for_each(|gate| self.check(gate).map(drop))
    }

    pub fn gates(&self) -> Result<Vec<Gate>> {
        match &self.gates {
            Some(gates) => gates.iter().map(|gate| Gate::parse_wanted(&gate.to_string())).collect(),
            None => self.checks.keys().map(|name| format!("check-pass:{name}").parse()).collect(),
        }
    }

    /// The default checks.
    pub fn default_checks(&self) -> Result<Vec<Check>> {
        self.gates()?.iter().filter(|gate| gate.is_check()).map(|gate| self.check(gate)).collect()
    }

    /// What a gate runs.
    pub fn check(&self, gate: &Gate) -> Result<Check> {
        let found = match gate {
            Gate::Check(command) => {
                Some(Check { run: command.clone(), timeout_seconds: None, paths: Vec::new() })
            }
            Gate::CheckPass(Some(wanted)) => {
                self.checks.iter().find(|(name, _)| name.matches(wanted)).map(|(_, check)| check.clone())
            }
            _ => None,
        };
        found.ok_or_else(|| gate.unknown_among(self.checks.keys()))
    }

    /// Of a check, or of the set-up.
    pub fn timeout(&self, check: Option<&Check>) -> Duration {
        let seconds = check.and_then(|check| check.timeout_seconds).or(self.timeout_seconds);
        seconds.map_or(TIMEOUT, |seconds| Duration::from_secs(seconds.get().into()))
    }

    pub fn copied(&self) -> &[String] {
        self.copy.as_deref().unwrap_or_default()
    }

    pub fn caches(&self) -> &[String] {
        self.caches.as_deref().unwrap_or_default()
    }

    pub fn tests(&self) -> &[String] {
        self.tests.as_deref().unwrap_or_default()
    }

    /// Globs of what any Work may change.
    pub fn shared_paths(&self) -> Vec<String> {
        let lockfiles = || LOCKFILES.split(' ').map(str::to_owned).collect();
        self.shared_paths.clone().unwrap_or_else(lockfiles)
    }
}
