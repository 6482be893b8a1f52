//! A daemon keeps the binary and the variables that it was started with. This notices when a shell has moved on.

use std::{
    collections::HashMap,
    env::{self, split_paths},
    path::PathBuf,
};

use harness_node_daemon::{config::Config, matters_to_agents};
use harness_proto::{Code, Error, Result, text::some_of, v1, version};

use super::service::{self, Starter};
use crate::{
    home::{Home, stack},
    output,
};

type Variables = HashMap<String, String>;

pub fn own_variables() -> Variables {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// What `one` has that agents may need and `other` lacks, by name only.
fn lacking(one: &Variables, other: &Variables, config: &Config) -> Vec<String> {
    let folders = |variables: &Variables| -> Vec<PathBuf> {
        variables
            .get("PATH")
            .into_iter()
            .flat_map(split_paths)
            .filter(|it| it.is_absolute() && it.is_dir())
            .collect()
    };
    let known = folders(other);
    let on_path = folders(one).into_iter().filter(|folder| !known.contains(folder));
    let names = one.keys().filter(|name| !other.contains_key(*name) && matters_to_agents(name, config));
    let mut lacks: Vec<String> =
        on_path.map(|it| format!("{} on PATH", it.display())).chain(names.cloned()).collect();
    lacks.sort();
    lacks.dedup();
    lacks
}

/// What this shell has and the daemon does not. Nothing if that is not running, or too old to say.
pub fn differences(home: &Home, daemon: &v1::RefreshResponse) -> Result<Vec<String>> {
    if daemon.environment.is_empty() {
        return Ok(Vec::new());
    }
    let (own, config) = (own_variables(), Config::load(&home.node())?);
    let is_changed =
        |name: &&String| daemon.environment.get(*name).is_some_and(|theirs| *theirs != own[*name]);
    let changed = own.keys().filter(is_changed).filter(|name| matters_to_agents(name, &config));
    Ok(lacking(&own, &daemon.environment, &config)
        .into_iter()
        .chain(changed.map(|name| format!("a new {name}")))
        .collect())
}

pub fn complaint(differences: &[String]) -> Error {
    Code::NotReady.because(
        format!("agents and checks get the daemon's variables, and those lack what this shell has: {}", some_of(differences, 8)),
        "If they need that, run `harness down` and `harness up` from here. For a service, install it again from here.",
    )
}

/// Stops a stale daemon, so that it is started again from this shell, if that interrupts nothing and loses nothing.
/// Otherwise it only warns.
pub async fn renew(home: &Home) -> Result<()> {
    if service::holder(&home.daemon_pid()).is_none() {
        return Ok(());
    }
    // A daemon of an earlier release may refuse this question.
    let Ok(daemon) = super::offer(home).await else { return Ok(()) };
    let (mut stale, is_old) = (differences(home, &daemon)?, !["", version::OWN].contains(&&*daemon.version));
    stale.extend(is_old.then(|| format!("Harness {}", version::OWN)));
    if stale.is_empty() {
        return Ok(());
    }
    let is_ours = daemon.environment.get(Starter::VARIABLE).is_some_and(|by| by == Starter::Command.name());
    let lost = lacking(&daemon.environment, &own_variables(), &Config::load(&home.node())?);
    if !is_ours || daemon.busy || !lost.is_empty() {
        let Error { message, next_step, .. } = complaint(&stale);
        output::note(format!("Warning: {message}. {next_step}"));
        return Ok(());
    }
    output::note(format!("The daemon is idle, and is started again to give it {}.", some_of(stale, 8)));
    let server = is_old.then(|| stack::server_pid(home));
    for part in [home.watcher_pid(), home.daemon_pid()].into_iter().chain(server) {
        service::stop(&part).await?;
    }
    Ok(())
}
