//! `harness server`: a control plane on the operator's own PostgreSQL.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Subcommand, value_parser};
use futures::future::OptionFuture;
use harness_control_plane::{Bounds, Console, Database, Secret, Timing};
use harness_proto::{Code, Name, Result, file, identity::random_secret, tls};
use serde_json::json;
use tokio::net::TcpListener;
use tracing::info;

use super::{console, person::show_invitation};
use crate::{
    context::Context,
    input::variable,
    stack::{self, service},
    telemetry,
};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

#[derive(Subcommand)]
pub enum Command {
    /// Make the schema and the CA, and print the first administrator's invitation.
    Init {
        #[command(flatten)]
        access: Access,
        /// Where people and Nodes will reach the control plane. Invitations carry it.
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
        address: String,
        /// The Execution Space's name.
        #[arg(long, default_value = "default")]
        space: String,
        /// The administrator's name [default: your user name].
        #[arg(long)]
        name: Option<String>,
    },
    /// Serve as one replica, after bringing the schema up to date.
    Run(Box<Run>),
    /// Bring the schema up to date.
    Migrate {
        #[command(flatten)]
        access: Access,
    },
    /// Print an administrator's invitation. It needs the database and the secret, and no login.
    Invite {
        #[command(flatten)]
        access: Access,
        /// The administrator's name [default: your user name].
        #[arg(long)]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct Access {
    /// The PostgreSQL database.
    #[arg(long, env = "HARNESS_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: String,
    /// The file with the secret that seals the CA's key [default: the value of HARNESS_SECRET, or else
    /// server/secret in HARNESS_HOME].
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    access: Access,
    /// Where to listen [default: the address in invitations if that is loopback, or else its port on every interface].
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Change the address that new invitations carry.
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// The most connections to PostgreSQL.
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..), value_name = "N")]
    database_connections: u16,
    /// The time between a Node's heartbeats. It is offline after three are missed.
    #[arg(long, env = "HARNESS_HEARTBEAT_MS", default_value_t = 5000, value_parser = value_parser!(u32).range(10..), value_name = "MS")]
    heartbeat_ms: u32,
    /// How long a certificate lasts. It renews itself halfway.
    #[arg(long, env = "HARNESS_CERTIFICATE_SECONDS", default_value_t = 7 * 24 * 3600, value_parser = value_parser!(u32).range(2..), value_name = "S")]
    certificate_seconds: u32,
    /// Hold this file, with the process id in it, while running.
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
    #[command(flatten)]
    console: console::Flags,
    #[command(flatten)]
    rules: Rules,
}

#[derive(Args)]
#[command(next_help_heading = "Turn rules (give every replica the same)")]
struct Rules {
    /// Turns to carry on with Work that shows no progress, before the Host is alerted.
    #[arg(long, env = "HARNESS_CONTINUATIONS", default_value_t = Bounds::DEFAULT.continuations, value_parser = 0..1000, value_name = "N")]
    continuations: i64,
    /// Turns after one that failed, before the Host is alerted.
    #[arg(long, env = "HARNESS_RETRIES", default_value_t = Bounds::DEFAULT.retries, value_parser = 0..1000, value_name = "N")]
    retries: i64,
    /// Times that a submission which fails its gates goes back to its owner, before the Host is alerted.
    #[arg(long, env = "HARNESS_RETURNS", default_value_t = Bounds::DEFAULT.returns, value_parser = 0..1000, value_name = "N")]
    returns: i64,
    /// Turns that agents' mail may cause with no Work change.
    #[arg(long, env = "HARNESS_MAIL_TURNS", default_value_t = Bounds::DEFAULT.mail_turns, value_parser = 1.., value_name = "N")]
    mail_turns: i64,
    /// Turns with no Work done and no person acting, before the run pauses.
    #[arg(long, env = "HARNESS_FRUITLESS_TURNS", default_value_t = Bounds::DEFAULT.fruitless_turns, value_parser = 1.., value_name = "N")]
    fruitless_turns: i64,
    /// How long an idle member may leave mail unacknowledged before it is repeated, and again before an alert.
    #[arg(long, env = "HARNESS_REMINDER_SECONDS", default_value_t = Bounds::DEFAULT.reminder.as_secs(), value_parser = value_parser!(u64).range(1..1 << 30), value_name = "S")]
    reminder_seconds: u64,
    /// How long a run may stand still before its Host is alerted, and again before its owners are.
    #[arg(long, env = "HARNESS_STALL_SECONDS", default_value_t = Bounds::DEFAULT.stall.as_secs(), value_parser = value_parser!(u64).range(1..1 << 30), value_name = "S")]
    stall_seconds: u64,
    /// How long a provider may show no sign of life in a turn before that is flagged.
    #[arg(long, env = "HARNESS_TURN_STALL_SECONDS", default_value_t = Bounds::DEFAULT.turn_stall.as_secs(), value_parser = value_parser!(u64).range(1..1 << 30), value_name = "S")]
    turn_stall_seconds: u64,
    /// The first wait after a rate or quota limit whose end is not known.
    #[arg(long, env = "HARNESS_PARK_SECONDS", default_value_t = Bounds::DEFAULT.park.as_secs(), value_parser = value_parser!(u64).range(1..1 << 20), value_name = "S")]
    park_seconds: u64,
    /// How long a CI runner keeps its job without a word.
    #[arg(long, env = "HARNESS_LEASE_SECONDS", default_value_t = Bounds::DEFAULT.lease.as_secs(), value_parser = value_parser!(u64).range(1..1 << 20), value_name = "S")]
    lease_seconds: u64,
    /// Leases on one job that may expire, before the Host is alerted.
    #[arg(long, env = "HARNESS_EXPIRIES", default_value_t = Bounds::DEFAULT.expiries, value_parser = 1..1000, value_name = "N")]
    expiries: i64,
}

impl From<Rules> for Bounds {
    fn from(rules: Rules) -> Self {
        Self {
            continuations: rules.continuations,
            retries: rules.retries,
            returns: rules.returns,
            mail_turns: rules.mail_turns,
            fruitless_turns: rules.fruitless_turns,
            reminder: Duration::from_secs(rules.reminder_seconds),
            stall: Duration::from_secs(rules.stall_seconds),
            turn_stall: Duration::from_secs(rules.turn_stall_seconds),
            park: Duration::from_secs(rules.park_seconds),
            lease: Duration::from_secs(rules.lease_seconds),
            expiries: rules.expiries,
        }
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Init { access, address, space, name } => {
                let (space, name) = (Name::parse("space name", &space)?, administrator(name)?);
                let (database, _) = Database::migrate(&access.database_url, 2).await?;
                let fresh = database.address().await?.is_none();
                let secret = access.secret(context, fresh)?;
                database.initialize(space, &address, &secret).await?;
                context
                    .out
                    .hint(format!("Invitations lead to {address}. Start serving with `harness server run`."));
                let invitation = database
                    .open(secret, Timing::default(), Bounds::DEFAULT)
                    .await?
                    .invite_administrator(&name)
                    .await?;
                show_invitation(context, &invitation)
            }
            Self::Run(run) => run.serve(context).await,
            Self::Migrate { access } => {
                let (_, version) = Database::migrate(&access.database_url, 1).await?;
                context.out.report(
                    &json!({ "schema_version": version }),
                    format!("The schema is at version {version}."),
                );
                Ok(())
            }
            Self::Invite { access, name } => {
                let (database, _) = Database::migrate(&access.database_url, 2).await?;
                let control_plane =
                    database.open(access.secret(context, false)?, Timing::default(), Bounds::DEFAULT).await?;
                show_invitation(context, &control_plane.invite_administrator(&administrator(name)?).await?)
            }
        }
    }
}

impl Run {
    async fn serve(self, context: &Context) -> Result<()> {
        let stop = service::termination()?;
        let _running = match &self.pid_file {
            Some(path) => Some(service::hold(path, "a control plane").await?),
            None => None,
        };
        let _telemetry = telemetry::start("harness-control-plane")?;
        let (database, _) =
            Database::migrate(&self.access.database_url, self.database_connections.into()).await?;
        let stored = database.address().await?.ok_or_else(Database::uninitialized)?;
        let secret = self.access.secret(context, false)?;
        let listen = self.listen.unwrap_or_else(|| default_listen(self.address.as_ref().unwrap_or(&stored)));
        tls::check_address(&listen)?;
        let timing = Timing {
            heartbeat_interval: Duration::from_millis(self.heartbeat_ms.into()),
            certificate_lifetime: Duration::from_secs(self.certificate_seconds.into()),
        };
        let control_plane = database.open(secret, timing, self.rules.into()).await?;
        let listener = TcpListener::bind(&listen).await.map_err(|error| {
            Code::InvalidArgument.because(
                format!("cannot listen on {listen}: {error}"),
                "Choose another address with --listen.",
            )
        })?;
        if let Some(address) = &self.address {
            control_plane.set_address(address).await?;
        }
        let console = OptionFuture::from(self.console.settings().map(Console::bind)).await.transpose()?;
        info!(%listen, console = console.as_ref().map(|it| &it.url), "the control plane is serving");
        control_plane.serve(listener, console, stop).await
    }
}

impl Access {
    fn secret(&self, context: &Context, may_create: bool) -> Result<Secret> {
        let path = match (&self.secret_file, variable("HARNESS_SECRET")) {
            (Some(path), _) => path.clone(),
            (None, Some(text)) => return Secret::new(&text),
            (None, None) => context.home()?.server().join("secret"),
        };
        if may_create && !path.exists() {
            context
                .out
                .hint(format!("The secret is in {}. Back it up: every replica needs it.", path.display()));
        }
        load_or_create_secret(&path, may_create)
    }
}

pub fn load_or_create_secret(path: &Path, may_create: bool) -> Result<Secret> {
    if may_create && !path.exists() {
        path.parent().map_or(Ok(()), file::private_folder)?;
        file::replace(path, &(hex::encode(random_secret()?) + "\n"))?;
    }
    let text = fs::read_to_string(path).map_err(|error| {
        Code::NotFound.because(
            format!("cannot read the control plane's secret from {}: {error}", path.display()),
            "Give the secret that this database was set up with, with --secret-file or HARNESS_SECRET.",
        )
    })?;
    Secret::new(&text)
}

fn administrator(name: Option<String>) -> Result<Name> {
    name.map_or_else(|| Ok(stack::user_name()), |name| Name::parse("person's name", &name))
}

fn default_listen(address: &str) -> String {
    match address.rsplit_once(':') {
        Some((host, port)) if !(host == "localhost" || host == "[::1]" || host.starts_with("127.")) => {
            format!("0.0.0.0:{port}")
        }
        _ => address.to_owned(),
    }
}
