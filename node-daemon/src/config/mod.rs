//! What a machine's owner lets run on it, and on what terms. The control plane knows it all only by name.

pub mod home;
pub mod profile;
pub mod settings;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use harness_proto::{Code, Name, Result, file, ids::ProjectId, v1};
use serde::{Deserialize, Serialize};

use self::{home::NodeHome, profile::Profile, settings::Settings};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: u32,
    /// The most that any agent here may do.
    pub ceiling: Ceiling,
    /// An idle process is stopped after this long. Shorter frees memory sooner, and makes more turns wait for a start.
    pub idle_seconds: u32,
    /// How long a provider gets to become ready. That includes the user's MCP servers and hooks.
    pub start_seconds: u32,
    /// More finish sooner, and compete with the agents for the machine. It is read when the daemon starts.
    pub checks_at_once: NonZeroUsize,
    /// Between looks at a pull request, or at a remote that is followed. Shorter notices a merge sooner, and uses more of GitHub's rate limit.
    pub github_poll_seconds: NonZeroU32,
    pub providers: BTreeMap<Name, Provider>,
    pub projects: BTreeMap<Name, Project>,
    /// By model, or by provider for whatever model it uses. It is for providers that do not report their cost.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prices: BTreeMap<String, Price>,
}

pub type Environment = BTreeMap<OsString, OsString>;

/// What an operator allows a sandbox besides what every one has.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Names, in which a final `*` stands for anything.
    pub variables: Vec<String>,
}

impl Grants {
    #[must_use]
    pub fn and(self, more: Self) -> Self {
        Self {
            writable: [self.writable, more.writable].concat(),
            readable: [self.readable, more.readable].concat(),
            variables: [self.variables, more.variables].concat(),
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        let (providers, projects, prices) = Default::default();
        Self {
            version: VERSION,
            ceiling: Ceiling::FullAccess,
            idle_seconds: 300,
            start_seconds: 120,
            checks_at_once: const { NonZeroUsize::new(2).unwrap() },
            github_poll_seconds: const { NonZeroU32::new(30).unwrap() },
            providers,
            projects,
            prices,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Ceiling {
    ReadOnly,
    WorkspaceWrite,
    FullAccess,
}

/// One that is not known is the lowest.
impl From<v1::Permission> for Ceiling {
    fn from(permission: v1::Permission) -> Self {
        match permission {
            v1::Permission::FullAccess => Self::FullAccess,
            v1::Permission::WorkspaceWrite => Self::WorkspaceWrite,
            _ => Self::ReadOnly,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Kind {
    /// Claude Code's stream-json protocol.
    Claude,
    /// Codex's app-server protocol.
    Codex,
    /// The Agent Client Protocol.
    Acp,
    /// Any command: one process for each turn, with the prompt on its standard input.
    Exec,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub kind: Kind,
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// What it may write in a sandbox besides its own state, its workspace and its caches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<PathBuf>,
    /// What it may read there although that is hidden, such as a cloud's login.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<PathBuf>,
    /// The daemon's variables that it gets there besides the usual ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub id: ProjectId,
    pub path: PathBuf,
    /// The part of that repository which has the settings, and where agents and checks run, unless that is its root.
    pub folder: Option<String>,
    /// The revision that Work starts from, unless the settings name another. `None` outside git.
    pub base: Option<String>,
    #[serde(default)]
    pub landing: Landing,
    /// Work starts from the base as its remote has it, which is fetched and brought in while a run is open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
    /// The base URL of GitHub's REST API. It gets the operator's token, so no file in the repository can set it.
    pub github_api: Option<String>,
    /// As for a provider, but for the project's members, its set-up and its checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// These override the project's `harness.toml`.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub settings: Settings,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Landing {
    #[default]
    Branch,
    Pr,
}

impl Project {
    pub fn new(path: PathBuf, base: Option<String>) -> Self {
        let (landing, github_api, writable, readable, variables, settings) = Default::default();
        Self {
            id: ProjectId::generate(),
            path,
            folder: None,
            base,
            landing,
            follow: false,
            github_api,
            writable,
            readable,
            variables,
            settings,
        }
    }

    /// Its folder in the user's checkout.
    pub fn place(&self) -> PathBuf {
        self.path.iter().chain(self.folder.iter().map(AsRef::as_ref)).collect()
    }

    /// One of its own paths, from the repository's root.
    pub fn within(&self, path: &str) -> String {
        self.folder.as_ref().map_or_else(|| path.to_owned(), |folder| format!("{folder}/{path}"))
    }

    /// One of its own commands, for a shell at the repository's root.
    pub fn script(&self, command: &str) -> String {
        let folder = self.folder.as_ref().map(|folder| format!("./{folder}"));
        let quoted = folder.as_deref().and_then(|folder| shlex::try_quote(folder).ok());
        quoted.map_or_else(|| command.to_owned(), |folder| format!("cd {folder}; {command}"))
    }

    pub fn grants(&self) -> Grants {
        Grants {
            writable: self.writable.clone(),
            readable: self.readable.clone(),
            variables: self.variables.clone(),
        }
    }
}

impl Provider {
    pub fn new(kind: Kind, command: Vec<String>, env: BTreeMap<String, String>, grants: Grants) -> Self {
        let Grants { writable, readable, variables } = grants;
        Self { kind, command, env, writable, readable, variables }
    }

    pub fn grants(&self) -> Grants {
        Grants {
            writable: self.writable.clone(),
            readable: self.readable.clone(),
            variables: self.variables.clone(),
        }
    }
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    /// If it is left out, cached input costs what other input does.
    pub cached_input: Option<f64>,
    pub output: f64,
}

impl Price {
    pub fn check(self, model: &str) -> Result<Self> {
        let mut rates = [self.input, self.output].into_iter().chain(self.cached_input);
        if rates.all(|rate| rate.is_finite() && rate >= 0.0) {
            return Ok(self);
        }
        Err(Code::InvalidArgument.because(
            format!("a price of {model} is negative, or not a number"),
            "Give dollars for a million tokens.",
        ))
    }
}

impl Config {
    pub fn load(home: &NodeHome) -> Result<Self> {
        let config: Self = file::read_toml(&home.config(), VERSION)?.unwrap_or_default();
        for (model, price) in &config.prices {
            price.check(model).map_err(|error| error.within(home.config().display()))?;
        }
        Ok(config)
    }

    /// Changes the file, in turn with any other process that is doing so.
    pub fn edit<T>(home: &NodeHome, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _alone = file::lock_folder(&home.0)?;
        let mut config = Self::load(home)?;
        let outcome = change(&mut config)?;
        file::write_toml(&home.config(), &config)?;
        Ok(outcome)
    }

    /// The configured providers, and the well-known ones that are on this process's PATH.
    pub fn available(&self) -> BTreeMap<Name, Provider> {
        let mut providers = self.providers.clone();
        for (name, preset) in Profile::presets() {
            if !providers.keys().any(|known| known.matches(name)) && which::which(name).is_ok() {
                providers.insert(Name::derive(name, name), preset);
            }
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

    /// The price under the first of `names` that has one.
    pub(crate) fn price<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> Option<Price> {
        names.find_map(|name| {
            self.prices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, price)| *price)
        })
    }

    /// A session's ceiling, if the owner still allows it.
    pub(crate) fn admit(&self, permission: v1::Permission) -> Result<Ceiling> {
        let ceiling = Ceiling::from(permission);
        if ceiling > self.ceiling {
            return Err(Code::CapabilityUnsupported.because(
                format!("this Node allows no more than {}, and that is {ceiling}", self.ceiling),
                "Lower it with `harness team update-member`, or raise the Node's with `harness node ceiling`.",
            ));
        }
        Ok(ceiling)
    }

    pub(crate) fn offer(&self, can_confine: bool) -> v1::Offer {
        use v1::Permission::{FullAccess, ReadOnly, WorkspaceWrite};
        let permissions = [ReadOnly, WorkspaceWrite, FullAccess].into_iter().filter(|permission| {
            Ceiling::from(*permission) <= self.ceiling && (can_confine || *permission == FullAccess)
        });
        let providers = self.available().into_iter().map(|(name, provider)| {
            let mut capabilities = Profile::of(&name, &provider).capabilities().to_vec();
            let counts_tokens = capabilities.contains(&v1::Capability::Tokens);
            if counts_tokens
                && !capabilities.contains(&v1::Capability::Cost)
                && self.price([&*name].into_iter()).is_some()
            {
                capabilities.push(v1::Capability::Cost);
            }
            v1::Provider {
                name: name.to_string(),
                kind: provider.kind.to_string(),
                permissions: permissions.clone().map(Into::into).collect(),
                capabilities: capabilities.into_iter().map(Into::into).collect(),
                priced_models: self.prices.keys().filter(|_| counts_tokens).cloned().collect(),
            }
        });
        v1::Offer {
            providers: providers.collect(),
            projects: self.offered_projects(),
            checks_at_once: self.checks_at_once.get().try_into().unwrap_or(u32::MAX),
        }
    }

    pub fn offered_projects(&self) -> Vec<v1::Project> {
        let projects = self.projects.iter().map(|(name, project)| v1::Project {
            id: project.id.to_string(),
            name: name.to_string(),
            path: project.place().display().to_string(),
            base: project.settings.base.clone().or(project.base.clone()),
            landing: (if project.landing == Landing::Pr { v1::Landing::Pr } else { v1::Landing::Branch })
                .into(),
        });
        projects.collect()
    }
}
