//! Starts each part of the stack. Every step looks before it acts, so this is also how it recovers from any crash.

use std::{path::Path, process::Command, time::Duration};

use harness_control_plane::{Bounds, ControlPlane, Database, Timing};
use harness_proto::{Code, Error, Name, Result, file, invitation::Invitation, login::Login, tls, v1};
use tokio::time::{Instant, sleep};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    load_or_create_secret,
    postgres::{self, Cluster},
    service::{self, Started, Starter},
};
use crate::{
    client::{self, Client},
    context::Context,
    env::program,
    home::{
        self, Home,
        stack::{self, Settings},
    },
    output,
};

/// Long enough for PostgreSQL to replay its log after a crash.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Stack<'a> {
    pub context: &'a Context,
    pub home: &'a Home,
    pub settings: &'a Settings,
    pub starter: Starter,
}

impl Stack<'_> {
    pub async fn database(&self) -> Result<(Database, String)> {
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

    pub async fn space(&self, database: Database) -> Result<ControlPlane> {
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

    pub async fn start_server(&self, database_url: &str, control_plane: &ControlPlane) -> Result<()> {
        let (folder, pid_file) = (self.home.server(), stack::server_pid(self.home));
        let mut command =
            harness(self.home, ["server", "run", "--listen", &self.settings.listen], self.starter)?;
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
    pub async fn enrol(&self, control_plane: &ControlPlane) -> Result<(Login, Login)> {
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

pub async fn start_daemon(home: &Home, starter: Starter) -> Result<v1::Offer> {
    let mut command = harness(home, ["node", "run"], starter)?;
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

pub fn harness<const N: usize>(home: &Home, arguments: [&str; N], starter: Starter) -> Result<Command> {
    let mut command = Command::new(program()?);
    command.args(arguments).env(home::VARIABLE, &home.0).env(Starter::VARIABLE, starter.name());
    command.env_remove("HARNESS_DATABASE_URL").env_remove("HARNESS_SECRET");
    Ok(command)
}

/// Calls `start` until it has started something, and `ready` until it succeeds. `start` is asked again because a
/// process that was killed just now can still look alive.
pub async fn bring_up<T>(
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

pub fn belongs_elsewhere(login: &Login) -> Error {
    let (space, address) = (&login.profile.space, &login.profile.address);
    Code::AlreadyExists.because(
        format!("this home belongs to the space {space} at {address}, which is not in this database"),
        "Set HARNESS_HOME to another folder for a new local stack.",
    )
}
