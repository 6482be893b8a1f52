//! `harness up`: which settings the stack has, and in what order its parts start.

use std::{net::TcpListener, ops::Range};

use clap::Args;
use harness_control_plane::Console;
use harness_proto::{Code, Result, login::Login, text::some_of, tls, v1};
use serde_json::json;

use super::{
    install::{InstallService, Service},
    service::{self, Starter},
    staleness,
    start::{Stack, belongs_elsewhere, start_daemon},
    watch,
};
use crate::{
    context::Context,
    home::{
        Home, console,
        stack::{self, Settings},
    },
    output::fields,
};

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
    /// Also write a systemd user unit, or on macOS a launchd agent, that brings all this back after a reboot.
    #[arg(long)]
    install_service: bool,
    /// Stay in the foreground, start again whatever dies, and stop it all at the end. It is what that service runs.
    #[arg(long, conflicts_with = "install_service")]
    watch: bool,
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
        if self.watch {
            return watch::run(context, &home, async { self.start(context, &home).await.map(drop) }).await;
        }
        let wants_service = self.install_service;
        let Running { settings, database_url, console_url, person, node, offer } =
            self.start(context, &home).await?;
        let service =
            wants_service.then(|| InstallService::default().install(&home, Service::Stack)).transpose()?;
        let (address, person, node) = (settings.public_address(), person.profile, node.profile);
        let object = json!({
            "address": address, "console_url": console_url, "database_url": database_url,
            "space": person.space, "person": person.name, "node": node.name, "service": service,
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
        service.inspect(|service| context.out.say(service));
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
            let _alone = stack::lock(&home)?;
            staleness::renew(&home).await?;
            start_daemon(&home, Starter::Command).await?;
            watch::start(&home).await?;
        }
        Ok(())
    }

    async fn start(self, context: &Context, home: &Home) -> Result<Running> {
        home.create()?;
        let _alone = stack::lock(home)?;
        let is_new_console =
            self.console.listen.is_some() && service::holder(&stack::server_pid(home)).is_none();
        let starter = if self.watch { Starter::Service } else { Starter::Command };
        let settings = self.settings(home)?;
        if home.login() != home.first_login() && starter == Starter::Command {
            home.choose_login(&home.first_login())?;
            context.out.hint("Your commands go to the local space again.");
        }
        // A console that cannot be served is refused before it is remembered.
        if let Some(console) = settings.console.clone().settings().filter(|_| is_new_console) {
            Console::bind(console).await?;
        }
        let stack = Stack { context, home, settings: &settings, starter };

        let (database, database_url) = stack.database().await?;
        let control_plane = stack.space(database).await?;
        settings.save(home)?;
        if starter == Starter::Command {
            staleness::renew(home).await?;
        }
        stack.start_server(&database_url, &control_plane).await?;
        let (person, node) = stack.enrol(&control_plane).await?;
        let (offer, console_url) = (start_daemon(home, starter).await?, control_plane.console_url().await?);
        watch::start(home).await?;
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
