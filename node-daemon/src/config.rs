//! What a machine's owner lets run on it: its providers and projects. The control plane knows them only by name.

use std::{collections::BTreeMap, path::PathBuf};

use harness_proto::{Code, Name, Result, file, ids::ProjectId, v1};
use serde::{Deserialize, Serialize};

use crate::NodeHome;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    version: u32,
    #[serde(default)]
    pub providers: BTreeMap<Name, Provider>,
    #[serde(default)]
    pub projects: BTreeMap<Name, Project>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Kind {
    /// Claude Code's stream-json protocol.
    Claude,
    /// Any command: one process for each turn, with the prompt on its standard input.
    Exec,
}

impl Kind {
    /// Whether it says what it spends, in tokens and in dollars.
    pub(crate) fn reports_usage(self) -> bool {
        self == Self::Claude
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub kind: Kind,
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub id: ProjectId,
    pub path: PathBuf,
    /// The revision that Work starts from. `None` for a folder that is not a git repository.
    pub base: Option<String>,
}

impl Config {
    pub fn load(home: &NodeHome) -> Result<Self> {
        let empty = || Self { version: VERSION, providers: BTreeMap::new(), projects: BTreeMap::new() };
        Ok(file::read_toml(&home.config(), VERSION)?.unwrap_or_else(empty))
    }

    /// Changes the file, in turn with any other process that is doing so.
    pub fn edit<T>(home: &NodeHome, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        file::private_folder(&home.0)?;
        let folder = std::fs::File::open(&home.0).map_err(file::at(&home.0))?;
        folder.lock().map_err(file::at(&home.0))?;
        let mut config = Self::load(home)?;
        let outcome = change(&mut config)?;
        file::write_toml(&home.config(), &config)?;
        Ok(outcome)
    }

    /// The configured providers, and the well-known ones that are on this process's PATH.
    fn available(&self) -> BTreeMap<Name, Provider> {
        let mut providers = self.providers.clone();
        if !providers.keys().any(|name| name.matches("claude")) && which::which("claude").is_ok() {
            let found =
                Provider { kind: Kind::Claude, command: vec!["claude".to_owned()], env: BTreeMap::new() };
            providers.insert(Name::derive("claude", "claude"), found);
        }
        providers
    }

    pub(crate) fn provider(&self, name: &str) -> Result<Provider> {
        let found = self.available().into_iter().find(|(known, _)| known.matches(name));
        found.map(|(_, provider)| provider).ok_or_else(|| {
            Code::NotFound.because(
                format!("this Node no longer has the provider {name}"),
                "Add it with `harness provider add`.",
            )
        })
    }

    pub(crate) fn project(&self, id: &str) -> Result<Project> {
        self.projects.values().find(|project| id.parse() == Ok(project.id)).cloned().ok_or_else(|| {
            Code::NotFound.because(
                format!("this Node no longer has the project {id}"),
                "Put it back in the Node's config.toml, with that id.",
            )
        })
    }

    pub fn offer(&self) -> v1::Offer {
        let providers = self.available().into_iter().map(|(name, provider)| v1::Provider {
            name: name.to_string(),
            kind: provider.kind.to_string(),
            reports_tokens: provider.kind.reports_usage(),
            reports_cost: provider.kind.reports_usage(),

            // A lower ceiling needs a sandbox, and is refused where nothing enforces it.
            permissions: vec![v1::Permission::FullAccess.into()],
        });
        let projects = self.projects.iter().map(|(name, project)| v1::Project {
            id: project.id.to_string(),
            name: name.to_string(),
            path: project.path.display().to_string(),
            base: project.base.clone(),
        });
        v1::Offer { providers: providers.collect(), projects: projects.collect() }
    }
}
