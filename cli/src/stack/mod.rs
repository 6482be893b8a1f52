//! The local stack: PostgreSQL, a control plane and a Node under `HARNESS_HOME`. It is the production code path,
//! with mTLS and fsync on. Each part is a process of its own, and `up` starts whichever is missing.

mod binaries;
mod download;
pub mod install;
mod postgres;
pub mod service;
pub mod staleness;
mod start;
mod up;
mod watch;

use std::path::Path;

use harness_control_plane::Secret;
use harness_node_daemon::config::Config;
use harness_proto::{Code, Name, Result, call, file, identity::random_secret, login::Login, tls, v1};
use nix::unistd::{User, getuid};
use serde_json::json;

use self::postgres::Cluster;
pub use self::{
    binaries::{VARIABLE as POSTGRES_VARIABLE, obtain as obtain_postgres},
    up::Up,
};
use crate::{
    context::Context,
    env::{host_name, variable},
    home::{
        Home,
        stack::{self, Settings},
    },
};

pub async fn down(context: &Context) -> Result<()> {
    let home = context.home()?;
    let running = [
        ("daemon", service::holder(&home.daemon_pid()).is_some()),
        ("control plane", service::holder(&stack::server_pid(&home)).is_some()),
        ("PostgreSQL", Cluster::is_running(&home)),
    ];
    let stopped: Vec<&str> = running.into_iter().filter_map(|(part, runs)| runs.then_some(part)).collect();
    // It may hold the lock for long, and an `up` that holds it may start another.
    service::stop(&home.watcher_pid()).await?;
    let _alone = home.server().exists().then(|| stack::lock(&home)).transpose()?;
    service::stop(&home.watcher_pid()).await?;
    stop_parts(&home).await?;
    let text = match stopped.is_empty() {
        true => "Nothing was running.".to_owned(),
        false => format!("Stopped: {}. `harness up` carries on from here.", stopped.join(", ")),
    };
    context.out.report(&json!({ "stopped": stopped }), text);
    Ok(())
}

async fn stop_parts(home: &Home) -> Result<()> {
    service::stop(&home.daemon_pid()).await?;
    service::stop(&stack::server_pid(home)).await?;
    Cluster::stop(home).await?;
    Settings::load(home)?.map_or(Ok(()), |settings| Settings { stopped: true, ..settings }.save(home))
}

/// How the private PostgreSQL stands, or `None` if this home does not use one.
pub fn check_postgres(home: &Home) -> Result<Option<String>> {
    match (Settings::load(home)?, Login::load(&home.first_login())?) {
        (Some(Settings { database_url: Some(_), .. }), _) | (None, Some(_)) => Ok(None),
        _ => Cluster::check(home).map(Some),
    }
}

/// What this machine offers: as its daemon sees it if that is running, and otherwise as this process does.
pub async fn offer(home: &Home) -> Result<v1::RefreshResponse> {
    if service::holder(&home.daemon_pid()).is_some() {
        let channel = tls::local_channel(&home.node().control_socket()?);
        match async { call(&channel, home.node().control_request(v1::RefreshRequest {})?).await }.await {
            Err(error) if error.retryable() => {}
            refreshed => return refreshed,
        }
    }
    Ok(v1::RefreshResponse { offer: Some(harness_node_daemon::offer(&home.node())?), ..Default::default() })
}

/// Changes the Node's configuration, and makes that take effect or says when it will.
pub async fn configure_node(
    context: &Context,
    change: impl FnOnce(&mut Config) -> Result<()>,
) -> Result<v1::Offer> {
    let home = context.home()?;
    home.create()?;
    Config::edit(&home.node(), change)?;
    let refreshed = offer(&home).await?;
    if !refreshed.published {
        context.out.hint("This machine's daemon is not connected. Teams can use this once it is.");
    }
    Ok(refreshed.offer.unwrap_or_default())
}

pub fn user_name() -> Name {
    let name = variable("USER").or_else(|| Some(User::from_uid(getuid()).ok()??.name));
    Name::derive(&name.unwrap_or_default(), "admin")
}

/// A new Node's name: the one that was asked for, or else a free one like the machine's.
pub fn node_naming(asked: Option<String>) -> v1::EnrolRequest {
    let machine = || Name::derive(host_name().split('.').next().unwrap_or_default(), "node").to_string();
    v1::EnrolRequest {
        number_if_taken: asked.is_none(),
        node_name: asked.unwrap_or_else(machine),
        ..Default::default()
    }
}

pub fn load_or_create_secret(path: &Path, may_create: bool) -> Result<Secret> {
    if may_create && !path.exists() {
        path.parent().map_or(Ok(()), file::private_folder)?;
        file::replace(path, &(hex::encode(random_secret()?) + "\n"))?;
    }
    let text = std::fs::read_to_string(path).map_err(|error| {
        Code::NotFound.because(
            format!("cannot read the control plane's secret from {}: {error}", path.display()),
            "Give the secret that this database was set up with, with --secret-file or HARNESS_SECRET.",
        )
    })?;
    Secret::new(&text)
}
