//! The Harness control plane: stateless replicas that keep Teams, memberships and Work in PostgreSQL.
//!
//! A call goes from `grpc` or `console` to `service`, which asks `domain` what may happen and `store` to make it so.

mod background;
mod console;
mod convert;
mod domain;
mod egress;
mod grpc;
mod handshakes;
mod health;
mod heartbeats;
mod identity;
mod service;
mod store;
mod wakeups;

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use harness_proto::{Code, Error, Name, Result, tls, v1};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    background::{measuring, upkeep, webhooks},
    identity::Authority,
    service::{Service, access::enrolment, nodes::restore},
    store::{Db, Isolation, space::Space},
    wakeups::Wakeups,
};
pub use crate::{
    background::{probes::Probes, upkeep::Retention},
    console::{Console, ConsoleSettings},
    domain::bounds::Bounds,
    egress::{AddressRange, Egress},
    grpc::Rates,
    identity::Secret,
    service::{Restored, Timing, work::import::first_import},
};

/// How long calls under way get to finish when a replica stops.
const DRAIN: Duration = Duration::from_secs(3);

/// How one replica serves.
pub struct Replica {
    pub listener: TcpListener,
    /// Further names and addresses for its certificate. Harness's own clients need none.
    pub names: Vec<String>,
    pub console: Option<Console>,
    pub probes: Option<Probes>,
    /// Whether anybody collects its metrics.
    pub is_measured: bool,
    pub rates: Rates,
    pub egress: Egress,
    pub retention: Retention,
    /// How long it goes on serving, no longer ready, once it is told to stop.
    pub notice: Duration,
}

/// A database, and what can be done with it before serving from it.
pub struct Database(Db);

impl Database {
    /// Connects, and brings the schema up to date. Returns the schema's version too.
    pub async fn migrate(url: &str, connections: usize) -> Result<(Self, i32)> {
        let db = Db::new(url, connections)?;
        let version = store::migrate::run(&db).await?;
        Ok((Self(db), version))
    }

    /// The address that invitations carry, or `None` before [`Self::initialize`].
    pub async fn address(&self) -> Result<Option<String>> {
        Ok(store::space::get(&self.0.connect().await?).await?.map(|space| space.address))
    }

    /// Makes the Execution Space and its CA.
    pub async fn initialize(&self, name: Name, address: &str, secret: &Secret) -> Result<()> {
        tls::check_address(address)?;
        let mut tx = self.0.connect().await?;
        tx.begin(Isolation::Command, store::space::lock()).await?.await?;
        if let Some(existing) = store::space::get(&tx).await? {
            return Err(Code::AlreadyExists.because(
                format!("this database already holds the Execution Space {}", existing.name),
                "Serve it with `harness server run`; `harness server invite` makes another administrator's invitation.",
            ));
        }
        let (ca_certificate, ca_key_sealed) = Authority::generate(&name, secret)?;
        let address = address.to_owned();
        tx.write(store::space::insert(Space { name, address, ca_certificate, ca_key_sealed }));
        tx.commit().await
    }

    pub fn uninitialized() -> Error {
        Code::NotFound
            .because("this database holds no Execution Space", "Make one with `harness server init`.")
    }

    pub async fn open(self, secret: Secret, timing: Timing, bounds: Bounds) -> Result<ControlPlane> {
        let space = store::space::get(&self.0.connect().await?).await?.ok_or_else(Self::uninitialized)?;
        Ok(ControlPlane(Service {
            db: self.0,
            space: space.name,
            authority: Authority::open(space.ca_certificate, &space.ca_key_sealed, &secret)?,
            secret,
            wakeups: Wakeups::new(),
            heartbeats: Default::default(),
            teams: Default::default(),
            timing,
            bounds,
            egress: Egress::default(),
            health: Default::default(),
            stopping: CancellationToken::new(),
            streams: TaskTracker::new(),
        }))
    }
}

/// A database and the secret that opens its CA.
pub struct ControlPlane(Service);

impl ControlPlane {
    pub fn ca_fingerprint(&self) -> [u8; 32] {
        self.0.authority.fingerprint()
    }

    pub async fn console_url(&self) -> Result<Option<String>> {
        store::space::console_url(&self.0.db.connect().await?).await
    }

    /// Changes the address that new invitations carry.
    pub async fn set_address(&self, address: &str) -> Result<()> {
        tls::check_address(address)?;
        self.0.db.execute(store::space::set_address(address.to_owned())).await
    }

    /// Needs no login: holding the database and the secret is all the authority there is.
    pub async fn invite_administrator(&self, name: &Name) -> Result<v1::Invitation> {
        let tx = self.0.db.connect().await?;
        let person = store::person::upsert(&tx, name, true).await?;
        let invitation = enrolment::invite(&self.0, &tx, Some(person), None).await?;
        drop(tx);
        enrolment::with_token(&self.0, invitation).await
    }

    /// For when the database has been restored from a backup, before any replica serves it.
    pub async fn restored(&self) -> Result<Restored> {
        restore::restored(&self.0).await
    }

    /// Serves as one replica until `stop` completes.
    pub async fn serve(self, replica: Replica, stop: impl Future<Output = ()>) -> Result<()> {
        let Replica { listener, names, console, probes, is_measured, rates, egress, retention, notice } =
            replica;
        let service = Arc::new(Service { egress, ..self.0 });
        if let Some(console) = &console {
            service.db.execute(store::space::set_console_url(console.url.clone())).await?;
        }
        let edges = async {
            let pages = async {
                let Some(console) = console else { return Ok(()) };
                console::serve(service.clone(), console).await
            };
            futures::try_join!(grpc::serve(service.clone(), listener, names, rates), pages).map(drop)
        };
        let drained = async {
            stop.await;
            service.health.draining.cancel();
            sleep(notice).await;
            service.stopping.cancel();
            sleep(DRAIN).await;
        };
        let outcome = tokio::select! {
            served = edges => served,
            () = drained => Ok(()),
            never = service.wakeups.run(&service.db) => match never {},
            never = service.heartbeats.run(&service.db, service.timing.heartbeat_interval) => match never {},
            never = service.clone().run_timers() => match never {},
            never = webhooks::run(&service.db, &service.egress) => match never {},
            never = measuring::probe(&service) => match never {},
            never = measuring::report_totals(&service), if is_measured => match never {},
            Some(served) = OptionFuture::from(probes.map(|it| it.serve(service.health.ready.subscribe()))) => served,
            () = upkeep::run(&service.db, retention) => Ok(()),
        };
        service.stopping.cancel();
        service.streams.close();
        tokio::time::timeout(DRAIN, service.streams.wait()).await.ok();
        outcome
    }
}
