//! The local stack: PostgreSQL, a control plane and a Node under `HARNESS_HOME`. It is the production code path,
//! with mTLS and fsync on. Each part is a process of its own, and `up` starts whichever is missing.

mod binaries;
mod download;
pub mod install;
mod postgres;
pub mod service;
mod settings;
mod up;

use harness_node_daemon::config::Config;
use harness_proto::{Name, Result, call, login::Login, tls, v1};
use nix::unistd::{User, gethostname, getuid};
use serde_json::json;

pub use self::{
    binaries::{VARIABLE as POSTGRES_VARIABLE, obtain as obtain_postgres},
    up::Up,
};
use self::{postgres::Cluster, settings::Settings};
use crate::{context::Context, home::Home, input::variable};

pub async fn down(context: &Context) -> Result<()> {
    let home = context.home()?;
    let _alone = home.server().exists().then(|| settings::take_turn(&home)).transpose()?;
    let settings = Settings::load(&home)?;
    let mut stopped: Vec<&str> = Vec::new();
    stopped.extend(service::stop(&home.daemon_pid()).await?.then_some("daemon"));
    stopped.extend(service::stop(&settings::server_pid(&home)).await?.then_some("control plane"));
    stopped.extend(Cluster::stop(&home).await?.then_some("PostgreSQL"));
    if let Some(settings) = settings {
        Settings { stopped: true, ..settings }.save(&home)?;
    }
    let text = match stopped.is_empty() {
        true => "Nothing was running.".to_owned(),
        false => format!("Stopped: {}. `harness up` carries on from here.", stopped.join(", ")),
    };
    context.out.report(&json!({ "stopped": stopped }), text);
    Ok(())
}

/// How the private PostgreSQL stands, or `None` if this home does not use one.
pub fn check_postgres(home: &Home) -> Result<Option<String>> {
    match (Settings::load(home)?, Login::load(&home.first_login())?) {
        (Some(Settings { database_url: Some(_), .. }), _) | (None, Some(_)) => Ok(None),
        _ => Cluster::check(home).map(Some),
    }
}

/// Whether `harness down` had the last word, so that waiting for the control plane is pointless.
pub fn was_stopped(home: &Home) -> Result<bool> {
    Ok(home.login() == home.first_login() && Settings::load(home)?.is_some_and(|settings| settings.stopped))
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
    Ok(v1::RefreshResponse { offer: Some(Config::load(&home.node())?.offer()), ..Default::default() })
}

/// Makes a change to the Node's configuration take effect, or says when it will.
pub async fn publish_offer(context: &Context, home: &Home) -> Result<v1::Offer> {
    let refreshed = offer(home).await?;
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

fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}
