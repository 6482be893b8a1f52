//! `harness up`. Every step looks before it acts, so it is also how the stack recovers from any crash.

use std::{net::TcpListener, ops::Range, path::Path, process::Command, time::Duration};

use clap::Args;
use harness_control_plane::{Bounds, Console, ControlPlane, Database, Timing};
use harness_proto::{
    Code, Error, Name, Result, file, invitation::Invitation, login::Login, text::some_of, tls, v1,
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    load_or_create_secret,
    postgres::{self, Cluster},
    service::{self, Started},
};
use crate::{
    client::{self, Client},
    context::Context,
    env::program,
    home::{
        self, Home, console,
        stack::{self, Settings},
    },
    output::{self, fields},
};

/// Long enough for PostgreSQL to replay its log after a crash.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Args, Default)]
pub struct Up {
    /// Where the control plane listens; 0.0.0.0:PORT lets other machines join [default: a free port on loopback,
    /// and the same one from then on].
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where other machines reach it, for invitations [default: from --listen].
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// Use this PostgreSQL database instead of a private cluster.
    #[arg(long, env = "HARNESS_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    #[command(flatten)]
    console: console::Flags,
}

struct Running {
    settings: Settings,
    database_url: String,
    console_url: Option<String>,
    person: Login,
    node: Login,
    offer: v1::Offer,
}

impl Up {
    pub async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let Running { settings, database_url, console_url, person, node, offer } =
            self.start(context, &home).await?;
        let (address, person, node) = (settings.public_address(), person.profile, node.profile);
        let object = json!({
            "address": address, "console_url": console_url, "database_url": database_url,
            "space": person.space, "person": person.name, "node": node.name,
        });
        let facts = fields([
            ("address", address),
            ("console", console_url.unwrap_or_default()),
            ("you", person.name),
            ("node", node.name),
            ("providers", some_of(offer.providers.iter().map(|provider| &provider.name), 20)),
            ("home", home.0.display().to_string()),
        ]);
        context.out.report(&object, format!("Harness is up.\n{facts}"));
        context.out.hint(match offer.providers.first() {
            Some(_) => "Next, in a repository: `harness run \"OBJECTIVE\"`. `harness console` logs your browser in.".to_owned(),
            None => "Next: install a coding agent such as Claude Code or Codex, or add a provider with `harness provider add`.".to_owned(),
        });
        Ok(())
    }

    /// Starts what this home needs before it can run a Team: its whole stack, or only its daemon if its control plane
    /// is elsewhere.
    pub async fn start_missing(context: &Context) -> Result<()> {
        let home = context.home()?;
        let is_local = Settings::load(&home)?.is_some() && home.login() == home.first_login();
        if is_local || Login::load(&home.login())?.is_none() {
            Self::default().start(context, &home).await?;
        } else if context.own_node()?.is_some() {
            start_daemon(&home).await?;
        }
        Ok(())
    }

    async fn start(self, context: &Context, home: &Home) -> Result<Running> {
        home.create()?;
        let _alone = stack::lock(home)?;
        let is_new_console =
            self.console.listen.is_some() && service::holder(&stack::server_pid(home)).is_none();
        let settings = self.settings(home)?;
        if home.login() != home.first_login() {
            home.choose_login(&home.first_login())?;
            context.out.hint("Your commands go to the local space again.");
        }
        // A console that cannot be served is refused before it is remembered.
        if let Some(console) = settings.console.clone().settings().filter(|_| is_new_console) {
            Console::bind(console).await?;
        }
        let stack = Stack { context, home, settings: &settings };

        let (database, database_url) = stack.database().await?;
        let control_plane = stack.space(database).await?;
        settings.save(home)?;
        stack.start_server(&database_url, &control_plane).await?;
        let (person, node) = stack.enrol(&control_plane).await?;
        let (offer, console_url) = (start_daemon(home).await?, control_plane.console_url().await?);
        Ok(Running { settings, database_url, console_url, person, node, offer })
    }

    /// The remembered settings, with the flags on top.
    fn settings(self, home: &Home) -> Result<Settings> {
        let old = Settings::load(home)?;
        for credential in [home.first_login(), home.node().login()] {
            if let (None, Some(login)) = (&old, Login::load(&credential)?) {
                return Err(belongs_elsewhere(&login));
            }
        }
        for address in [&self.listen, &self.address, &self.console.listen].into_iter().flatten() {
            tls::check_address(address)?;
        }
        let running = service::holder(&stack::server_pid(home)).is_some();
        let listen =
            choose_address(self.listen, old.as_ref().map(|old| old.listen.clone()), running, 10_000..15_000)?;
        let remembered = old.as_ref().map(|old| old.console.clone()).unwrap_or_default();
        let mut console =
            if self.console.listen.is_some() { self.console.clone().absolute()? } else { remembered.clone() };
        console.listen =
            Some(choose_address(self.console.listen, remembered.listen, running, 15_000..20_000)?);
        let (address, database_url) =
            old.clone().map(|old| (old.address, old.database_url)).unwrap_or_default();
        let (address, database_url) =
            (self.address.or(address), self.database_url.filter(|url| !url.is_empty()).or(database_url));
        let differs = |old: Settings| {
            old.listen != listen || old.database_url != database_url || old.console != console
        };
        if running && old.is_some_and(differs) {
            return Err(Code::InvalidTransition.because(
                "the local stack is running with other settings",
                "Stop it first, with `harness down`.",
            ));
        }
        Ok(Settings { version: stack::VERSION, listen, address, database_url, stopped: false, console })
    }
}

struct Stack<'a> {
    context: &'a Context,
    home: &'a Home,
    settings: &'a Settings,
}

impl Stack<'_> {
    async fn database(&self) -> Result<(Database, String)> {
        if let Some(url) = &self.settings.database_url {
            return Ok((Database::migrate(url, 2).await?.0, url.clone()));
        }
        if !self.home.postgres().exists() {
            self.context.out.hint("Making a PostgreSQL cluster…");
        }
        let cluster = Cluster::open(self.home).await?;
        // A stack that works is not restarted under its user.
        if cluster.is_running_open()
            && let Ok((database, _)) = Database::migrate(&cluster.url(), 2).await
        {
            let Error { message, next_step, .. } = postgres::running_open();
            output::note(format!("Warning: {message}. {next_step}"));
            return Ok((database, cluster.url()));
        }
        let (deadline, mut was_refused) = (Instant::now() + PATIENCE, false);
        loop {
            match self.start_cluster(&cluster, was_refused).await {
                // The processes of a killed server take a moment to notice.
                Err(error) if error.message.contains("still in use") && Instant::now() < deadline => {}
                // The file is not this cluster's, as when only one of the two came from a backup.
                Err(error) if error.code == Code::NotAuthorized && !was_refused => was_refused = true,
                outcome => return Ok((outcome?, cluster.url())),
            }
        }
    }

    async fn start_cluster(&self, cluster: &Cluster, needs_new_password: bool) -> Result<Database> {
        if needs_new_password || !cluster.is_secured() {
            // A control plane that went on running would be left with the wrong password.
            service::stop(&stack::server_pid(self.home)).await?;
            Cluster::stop(self.home).await?;
            cluster.secure()?;
        }
        let url = cluster.url();
        let connect = async || match Database::migrate(&url, 2).await {
            Err(error) if error.message.contains("password authentication failed") => {
                Err(Code::NotAuthorized
                    .because(error.message, "Look at server/postgres.log in HARNESS_HOME."))
            }
            outcome => Ok(outcome?.0),
        };
        bring_up(|| cluster.start(), connect).await
    }

    async fn space(&self, database: Database) -> Result<ControlPlane> {
        let (address, fresh) = (self.settings.public_address(), database.address().await?.is_none());
        let login = Login::load(&self.home.first_login())?;
        if let Some(login) = login.as_ref().filter(|_| fresh) {
            return Err(belongs_elsewhere(login));
        }
        let secret = load_or_create_secret(&self.home.server().join("secret"), fresh)?;
        if fresh {
            database.initialize(Name::parse("space name", "local")?, &address, &secret).await?;
        }
        let control_plane = database.open(secret, Timing::default(), Bounds::DEFAULT).await?;
        if let Some(login) = login.filter(|login| !login.trusts(control_plane.ca_fingerprint())) {
            return Err(belongs_elsewhere(&login));
        }
        control_plane.set_address(&address).await?;
        Ok(control_plane)
    }

    async fn start_server(&self, database_url: &str, control_plane: &ControlPlane) -> Result<()> {
        let (folder, pid_file) = (self.home.server(), stack::server_pid(self.home));
        let mut command = harness(self.home, ["server", "run", "--listen", &self.settings.listen])?;
        command.arg("--pid-file").arg(&pid_file).arg("--secret-file").arg(folder.join("secret"));
        command.env("HARNESS_DATABASE_URL", database_url).args(self.settings.console.arguments());
        let start = || match service::holder(&pid_file) {
            Some(_) => Ok(None),
            None => Started::spawn("the control plane", &mut command, folder.join("server.log")).map(Some),
        };
        let channel = tls::channel(&self.settings.local_address(), control_plane.ca_fingerprint(), None)?;
        bring_up(start, async || {
            let reply = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await?;
            match reply.get_ref().status() {
                ServingStatus::Serving => Ok(()),
                _ => Err(Error::unavailable("the control plane cannot reach PostgreSQL")),
            }
        })
        .await
    }

    /// This home's login and Node.
    async fn enrol(&self, control_plane: &ControlPlane) -> Result<(Login, Login)> {
        let administrator = async || control_plane.invite_administrator(&super::user_name()).await;
        let person =
            self.credential(&self.home.first_login(), v1::EnrolRequest::default(), administrator).await?;
        let machine = async || {
            let request = v1::InviteNodeRequest { idempotency_key: uuid::Uuid::now_v7().to_string() };
            Ok(Client::for_person(self.home).await?.call(request).await?.invitation.unwrap_or_default())
        };
        file::private_folder(&self.home.node().0)?;
        Ok((person, self.credential(&self.home.node().login(), super::node_naming(None), machine).await?))
    }

    async fn credential(
        &self,
        folder: &Path,
        naming: v1::EnrolRequest,
        invite: impl AsyncFnOnce() -> Result<v1::Invitation>,
    ) -> Result<Login> {
        let address = self.settings.local_address();
        match Login::load(folder)? {
            Some(login) if login.profile.address == address => Ok(login),
            Some(mut login) => login.set_address(&address).map(|()| login),
            None => {
                let invitation = Invitation { address, ..invite().await?.token.parse()? };
                Login::enrol(folder, &invitation, naming, client::patience()?).await
            }
        }
    }
}

async fn start_daemon(home: &Home) -> Result<v1::Offer> {
    let mut command = harness(home, ["node", "run"])?;
    let start = || match service::holder(&home.daemon_pid()) {
        Some(_) => Ok(None),
        None => Started::spawn("the daemon", &mut command, home.node().0.join("daemon.log")).map(Some),
    };
    bring_up(start, async || match super::offer(home).await? {
        v1::RefreshResponse { offer, published: true, .. } => Ok(offer.unwrap_or_default()),
        _ => Err(Code::Unavailable
            .because("the daemon has not connected", "Look at node/daemon.log in HARNESS_HOME.")),
    })
    .await
}

fn harness<const N: usize>(home: &Home, arguments: [&str; N]) -> Result<Command> {
    let mut command = Command::new(program()?);
    command.args(arguments).env(home::VARIABLE, &home.0);
    command.env_remove("HARNESS_DATABASE_URL").env_remove("HARNESS_SECRET");
    Ok(command)
}

/// Calls `start` until it has started something, and `ready` until it succeeds. `start` is asked again because a
/// process that was killed just now can still look alive.
async fn bring_up<T>(
    mut start: impl FnMut() -> Result<Option<Started>>,
    ready: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut started: Option<Started> = None;
    loop {
        match &mut started {
            Some(process) => process.check()?,
            None => started = start()?,
        }
        match ready().await {
            Err(error) if error.retryable() && Instant::now() < deadline => {
                sleep(Duration::from_millis(40)).await
            }
            outcome => return outcome,
        }
    }
}

/// `ports` are below those that the system hands to outgoing connections, so that the choice is still free next time.
fn choose_address(
    asked: Option<String>,
    old: Option<String>,
    running: bool,
    ports: Range<u16>,
) -> Result<String> {
    match (asked, old) {
        (Some(any_port), Some(old)) if running && any_port.ends_with(":0") => Ok(old),
        (Some(asked), _) if !running => free_address([asked]),
        (Some(address), _) | (None, Some(address)) => Ok(address),
        (None, None) => free_address((0..50).map(|_| format!("127.0.0.1:{}", fastrand::u16(ports.clone())))),
    }
}

/// The first candidate that can be listened on, with the real port in place of 0.
fn free_address(candidates: impl IntoIterator<Item = String>) -> Result<String> {
    let mut cause = String::new();
    for candidate in candidates {
        match TcpListener::bind(&candidate).and_then(|listener| listener.local_addr()) {
            Ok(bound) if candidate.ends_with(":0") => return Ok(bound.to_string()),
            Ok(_) => return Ok(candidate),
            Err(error) => cause = format!("cannot listen on {candidate}: {error}"),
        }
    }
    Err(Code::InvalidArgument.because(cause, "Choose another address with --listen, or --console-listen."))
}

fn belongs_elsewhere(login: &Login) -> Error {
    let (space, address) = (&login.profile.space, &login.profile.address);
    Code::AlreadyExists.because(
        format!("this home belongs to the space {space} at {address}, which is not in this database"),
        "Set HARNESS_HOME to another folder for a new local stack.",
    )
}
