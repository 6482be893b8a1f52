//! `harness server run`: one replica of the control plane, and its settings.

use std::{num::NonZeroU32, path::PathBuf, str::FromStr, time::Duration};

use clap::{Args, builder::TypedValueParser, value_parser};
use futures::future::OptionFuture;
use harness_control_plane::{
    AddressRange, Bounds, Console, Database, Egress, Probes, Rates, Replica, Retention, Timing,
};
use harness_proto::{Code, Result, limits, tls, version};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tracing::info;

use super::server::Access;
use crate::{context::Context, home::console, stack::service, telemetry};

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
    /// A further DNS name or IP address for its certificate, for clients other than Harness. Repeatable.
    #[arg(long, value_name = "NAME", value_parser = |name: &str| tls::check_server_name(name).map_err(|error| error.message))]
    server_name: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here, over plain HTTP.
    #[arg(long, env = "HARNESS_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// How long to go on serving after SIGTERM, no longer ready, so that a load balancer can turn away first.
    #[arg(long, env = "HARNESS_DRAIN_SECONDS", default_value_t = 0, value_name = "S")]
    drain_seconds: u16,
    /// The most calls from one person or member.
    #[arg(long, env = "HARNESS_CALLS_PER_SECOND", default_value_t = limits::CALLS_PER_SECOND, value_parser = rate(), value_name = "N")]
    calls_per_second: NonZeroU32,
    /// The most enrolments from one network address.
    #[arg(long, env = "HARNESS_ENROLMENTS_PER_MINUTE", default_value_t = limits::ENROLMENTS_PER_MINUTE, value_parser = rate(), value_name = "N")]
    enrolments_per_minute: NonZeroU32,
    /// An IP address or CIDR range that webhooks may reach, though it is private or on this machine's network.
    /// Repeatable, or with commas.
    #[arg(long, env = "HARNESS_WEBHOOK_ALLOW", value_delimiter = ',', value_name = "RANGE")]
    webhook_allow: Vec<String>,
    /// Send webhooks through this HTTP proxy, which must then keep them out of your network. HTTPS_PROXY is ignored.
    #[arg(long, env = "HARNESS_WEBHOOK_PROXY", hide_env_values = true, value_name = "URL")]
    webhook_proxy: Option<String>,
    /// How long an idempotency key is remembered.
    #[arg(long, env = "HARNESS_RECEIPT_DAYS", default_value_t = 7, value_parser = value_parser!(u16).range(1..), value_name = "N")]
    receipt_days: u16,
    /// How long finished Work keeps the logs of its gates.
    #[arg(long, env = "HARNESS_LOG_DAYS", default_value_t = 90, value_name = "N")]
    log_days: u16,
    /// The most connections to PostgreSQL.
    #[arg(long, env = "HARNESS_DATABASE_CONNECTIONS", default_value_t = 16, value_parser = value_parser!(u16).range(1..), value_name = "N")]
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
    /// How long a helper's Node may be offline before its Work is given to others.
    #[arg(long, env = "HARNESS_ABSENCE_SECONDS", default_value_t = Bounds::DEFAULT.absence.as_secs(), value_parser = value_parser!(u64).range(1..1 << 20), value_name = "S")]
    absence_seconds: u64,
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
            absence: Duration::from_secs(rules.absence_seconds),
        }
    }
}

/// The range is there for its message, which is clearer than `NonZeroU32`'s own.
fn rate() -> impl TypedValueParser<Value = NonZeroU32> {
    value_parser!(u32).range(1..).try_map(NonZeroU32::try_from)
}

impl Run {
    pub fn is_scraped(&self) -> bool {
        self.metrics_listen.is_some()
    }

    /// A variable that is set and empty, as Compose leaves it, means none.
    fn egress(&self) -> Result<Egress> {
        let allowed = self.webhook_allow.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        let allowed = allowed.map(AddressRange::from_str).collect::<Result<_>>()?;
        Egress::new(allowed, self.webhook_proxy.as_deref().filter(|it| !it.is_empty()))
    }

    pub async fn serve(self, context: &Context) -> Result<()> {
        let (stop, egress) = (service::termination()?, self.egress()?);
        service::detach("work-server");
        // Each Node is a socket, and the usual soft limit is 1,024.
        getrlimit(RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(RLIMIT_NOFILE, most, most)).ok();
        let _running = match &self.pid_file {
            Some(path) => Some(service::hold(path, "a control plane").await?),
            None => None,
        };
        let (database, _) =
            Database::migrate(&self.access.database_url, self.database_connections.into()).await?;
        let stored = database.address().await?.ok_or_else(Database::uninitialized)?;
        let secret = self.access.secret(context, false)?;
        let listen = self.listen.unwrap_or_else(|| default_listen(self.address.as_ref().unwrap_or(&stored)));
        let timing = Timing {
            heartbeat_interval: Duration::from_millis(self.heartbeat_ms.into()),
            certificate_lifetime: Duration::from_secs(self.certificate_seconds.into()),
        };
        let control_plane = database.open(secret, timing, self.rules.into()).await?;
        let listener = bind(&listen, "--listen").await?;
        let probes =
            OptionFuture::from(self.metrics_listen.as_deref().map(|it| bind(it, "--metrics-listen")));
        let probes =
            probes.await.transpose()?.map(|listener| Probes { listener, metrics: telemetry::scrape });
        if let Some(address) = &self.address {
            control_plane.set_address(address).await?;
        }
        let console = OptionFuture::from(self.console.settings().map(Console::bind)).await.transpose()?;
        info!(%listen, version = version::OWN, console = console.as_ref().map(|it| &it.url), "the control plane is serving");
        let replica = Replica {
            listener,
            names: self.server_name,
            console,
            is_measured: probes.is_some() || telemetry::exports("METRICS"),
            probes,
            rates: Rates {
                calls_per_second: self.calls_per_second,
                enrolments_per_minute: self.enrolments_per_minute,
            },
            egress,
            retention: Retention { receipt_days: self.receipt_days, log_days: self.log_days },
            notice: Duration::from_secs(self.drain_seconds.into()),
        };
        control_plane.serve(replica, stop).await
    }
}

fn default_listen(address: &str) -> String {
    match address.rsplit_once(':') {
        Some((host, port)) if !(host == "localhost" || host == "[::1]" || host.starts_with("127.")) => {
            format!("0.0.0.0:{port}")
        }
        _ => address.to_owned(),
    }
}

async fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    tls::check_address(address)?;
    TcpListener::bind(address).await.map_err(|error| {
        let cause = format!("cannot listen on {address}: {error}");
        Code::InvalidArgument.because(cause, format!("Choose another address with {flag}."))
    })
}
