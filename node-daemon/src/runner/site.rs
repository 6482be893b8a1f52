//! A folder in which an agent or a check runs, and the environment and sandbox that it gets there.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file};
use nix::unistd::geteuid;

use super::redirection;
use crate::{
    config::{Ceiling, Config, Environment, Grants, Provider, profile::Profile},
    exec::{
        launcher::Launcher,
        sandbox::{self, Sandbox, caches, secrets},
    },
    git::{Git, GitSettings, REPOSITORY_VARIABLES},
    pattern::{LazyRegex, regex},
};

/// Set if the daemon was started from inside Claude Code. A member would take itself for that session's child.
const PARENT_AGENT_VARIABLES: [&str; 2] = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"];

static LASTING_CLAUDE_VARIABLES: LazyRegex = regex(r"^CLAUDE_(CONFIG_DIR|CODE_(USE_|OAUTH_TOKEN$|CLIENT_))");
static OF_THE_NETWORK: LazyRegex = regex(
    r"(?i-u)^((https?|all|no)_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|[A-Z]+_CA_BUNDLE|GIT_SSL_CAINFO|(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GITHUB_API_URL)$",
);

pub struct Site {
    pub folder: PathBuf,
    /// The user's own checkout of the same repository.
    pub checkout: Option<PathBuf>,
    pub ceiling: Ceiling,
    pub grants: Grants,
    /// The command with which an operator adds to those.
    pub granted_by: String,
    /// Harness's own folders.
    pub private: Vec<PathBuf>,
    /// For the files that its environment points to.
    pub scratch: PathBuf,
    pub temporary: PathBuf,
    pub caches: PathBuf,
}

/// This process's environment, less Harness's secrets and whatever would mislead a child.
fn inherited() -> Environment {
    let is_passed = |name: &OsString| {
        // The daemon's exporter may have a key in its variables.
        let is_own = ["HARNESS_", "OTEL_", "TRACEPARENT"]
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        !is_own
            && !REPOSITORY_VARIABLES.iter().chain(&PARENT_AGENT_VARIABLES).any(|withheld| name == withheld)
    };
    env::vars_os().filter(|(name, _)| is_passed(name)).collect()
}

/// The environment in which the user would start a provider.
pub fn inherited_by(provider: &Provider) -> Environment {
    inherited()
        .into_iter()
        .chain(provider.env.iter().map(|(name, value)| (name.into(), value.into())))
        .collect()
}

/// The names of this process's variables that a sandbox is not given.
pub fn withheld_variables(granted: &[String]) -> Vec<String> {
    let withheld = inherited().into_iter().filter(|(name, value)| !secrets::may_pass(name, value, granted));
    withheld.map(|(name, _)| name.to_string_lossy().into_owned()).collect()
}

/// Whether agents, checks or the daemon's own calls are likely to fail without this variable.
pub fn matters_to_agents(name: &str, config: &Config) -> bool {
    let providers = Profile::presets().map(|(name, it)| Profile::of(name, &it).variables());
    let granted = config.providers.values().map(|it| it.variables.clone());
    let patterns =
        providers.chain(granted).chain(config.projects.values().map(|it| it.variables.clone())).flatten();
    // Claude Code sets these anew for each of its sessions.
    let is_passing = name.starts_with("CLAUDE_") && !LASTING_CLAUDE_VARIABLES.is_match(name);
    !is_passing && (OF_THE_NETWORK.is_match(name) || secrets::is_granted(name, &Vec::from_iter(patterns)))
}

pub fn is_a_secret(name: &str, value: &str) -> bool {
    secrets::is_secret(name, value)
}

impl Site {
    /// `reaper` is the `harness` binary.
    pub async fn launcher(self, reaper: PathBuf) -> Result<Launcher> {
        file::private_folder(&self.scratch)?;
        let mut environment = inherited();
        // In one that is shared, a check could run what was built from other code.
        let target = OsStr::new("CARGO_TARGET_DIR");
        environment.retain(|name, path| name != target || self.grants.writable.iter().any(|it| it == path));
        let sandbox = match self.ceiling {
            Ceiling::FullAccess => None,
            _ => Some(self.confine(&mut environment, &reaper).await?),
        };
        if let Some(checkout) = self.checkout.as_ref().filter(|checkout| **checkout != self.folder) {
            let python = self.scratch.join("python");
            redirection::apply(&mut environment, checkout, &self.folder, &python)?;
            write_if_changed(
                &python.join("sitecustomize.py"),
                &redirection::sitecustomize(checkout, &self.folder),
            )?;
        }
        environment.insert("PWD".into(), self.folder.into());
        Ok(Launcher { reaper, environment, sandbox, granted_by: self.granted_by })
    }

    async fn confine(&self, environment: &mut Environment, reaper: &Path) -> Result<Sandbox> {
        sandbox::check()?;
        let temporary = self.temporary.clone();
        file::private_folder(&temporary)?;
        let mut sandbox = Sandbox {
            hidden: [self.private.clone(), secrets::places(environment), Profile::all_state(environment)]
                .concat(),
            readable: vec![self.folder.clone(), self.scratch.clone(), reaper.to_owned()],
            writable: self.grants.writable.clone(),
            sockets: Vec::new(),
        };
        sandbox.readable.extend(self.grants.readable.iter().chain(&self.checkout).cloned());
        environment.retain(|name, value| secrets::may_pass(name, value, &self.grants.variables));
        self.redact(environment, &mut sandbox).await?;
        caches::redirect(&self.caches, &self.folder, environment, &mut sandbox)?;

        // The last is nyc's, which would otherwise use HOME.
        let names = ["TMPDIR", "TMP", "TEMP", "SPAWN_WRAP_SHIM_ROOT"];
        environment.extend(names.map(|name| (name.into(), temporary.clone().into())));
        environment.insert("TMPPREFIX".into(), temporary.join("zsh").into());
        sandbox.writable.push(temporary);
        if geteuid().is_root() {
            // Root's tar would give files their archived owners, and it has lost the right to.
            environment.entry("TAR_OPTIONS".into()).or_insert("--no-same-owner".into());
        }
        sandbox.writable.extend((self.ceiling == Ceiling::WorkspaceWrite).then(|| self.folder.clone()));
        Ok(sandbox)
    }

    /// git and npm keep logins among their settings, so each gets a copy without them.
    async fn redact(&self, environment: &mut Environment, sandbox: &mut Sandbox) -> Result<()> {
        let settings = GitSettings::of(Git::at(self.checkout.as_ref().unwrap_or(&self.scratch))).await?;
        sandbox.hidden.extend(settings.files_with_secrets());
        write_if_changed(&self.scratch.join("gitconfig"), &settings.global_without_secrets())?;
        environment.insert("GIT_CONFIG_GLOBAL".into(), self.scratch.join("gitconfig").into());

        let named = environment.iter().find(|(name, _)| name.eq_ignore_ascii_case("npm_config_userconfig"));
        let in_home = || Some(Path::new(environment.get(OsStr::new("HOME"))?).join(".npmrc"));
        let Some(npmrc) = named.map(|(_, path)| PathBuf::from(path)).or_else(in_home) else { return Ok(()) };
        let is_secret = |line: &&str| {
            line.split_once('=').is_some_and(|(name, value)| secrets::is_secret(name.trim(), value))
        };
        let text = fs::read_to_string(&npmrc).unwrap_or_default();
        if text.lines().any(|line| is_secret(&line)) && !self.grants.readable.contains(&npmrc) {
            let kept: Vec<&str> = text.lines().filter(|line| !is_secret(line)).collect();
            write_if_changed(&self.scratch.join("npmrc"), &kept.join("\n"))?;
            environment.retain(|name, _| !name.eq_ignore_ascii_case("npm_config_userconfig"));
            environment.insert("npm_config_userconfig".into(), self.scratch.join("npmrc").into());
            sandbox.hidden.push(npmrc);
        }
        Ok(())
    }
}

fn write_if_changed(path: &Path, content: &str) -> Result<()> {
    match fs::read_to_string(path) {
        Ok(found) if found == content => Ok(()),
        _ => file::replace(path, content),
    }
}
