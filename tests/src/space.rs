//! An Execution Space: a machine that has run `harness up`, and the people, Nodes and replicas added to it.

use std::ops::Deref;

use harness_proto::{invitation::Invitation, login::Login};
use tonic::transport::Channel;

use crate::{
    DEADLINE, Database, Http, Machine, Process, Replicas, Shell, block_on, free_address, template, text,
};

/// Its commands run as the administrator, `admin`.
pub struct Space {
    machine: Machine,
    pub address: String,
    pub console: String,
    database_url: String,
}

impl Deref for Space {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Space {
    pub fn up() -> Self {
        Self::up_with(&[])
    }

    pub fn up_with(variables: &[(&str, &str)]) -> Self {
        let mut machine = Machine::default();
        for (name, value) in variables {
            machine.set(name, value);
        }
        Self::on(machine)
    }

    /// One that an operator serves from this database. It has no Node yet, and no console.
    pub fn served_from(database_url: &str, variables: &[(&str, &str)]) -> (Replicas, Self) {
        let ((replicas, token), machine) = (Replicas::on(database_url, variables), Machine::default());
        machine.ok(&format!("login {token}"));
        let (address, database_url) = (replicas.balancer.address.clone(), database_url.to_owned());
        (replicas, Self { machine, address, console: String::new(), database_url })
    }

    pub fn on(machine: Machine) -> Self {
        template::give_cluster(&machine);
        let (address, console) = (free_address(), free_address());
        let up = machine.ok(&format!("up --listen {address} --console-listen {console}"));
        let [console, database_url] = ["console_url", "database_url"].map(|key| text(&up[key]).to_owned());
        Self { machine, address, console, database_url }
    }

    /// A program with the console login of the person whose terminal this is.
    pub fn http(&self, person: &Shell) -> Http {
        Http::to(&self.console).bearing(text(&person.ok("console --token")["token"]))
    }

    /// With the Team `alpha` in an open run, hosted by the administrator.
    pub fn with_run() -> Self {
        let space = Self::up();
        space.open_run("");
        space
    }

    /// Makes the Team `alpha` with these flags, and opens a run.
    pub fn open_run(&self, flags: &str) {
        self.team("alpha", flags);
    }

    /// Makes a Team with these flags and opens a run. Returns a terminal whose commands are about that run.
    pub fn team(&self, name: &str, flags: &str) -> Shell {
        self.ok(&format!("team create {name} {flags}"));
        let run = self.ok(&format!("team-run create --team {name} --objective 'Ship it'"));
        self.with("HARNESS_TEAM_RUN_ID", text(&run["id"]))
    }

    /// Another person, logged in on a machine of their own.
    pub fn person(&self, name: &str) -> Machine {
        let machine = Machine::default();
        machine.ok(&format!("login {}", text(&self.ok(&format!("person invite {name}"))["token"])));
        machine
    }

    /// The same, as a member of `alpha`.
    pub fn teammate(&self, name: &str) -> Machine {
        let machine = self.person(name);
        self.ok(&format!("team add-member --team alpha --person {name}"));
        machine
    }

    /// An external member of `alpha`, joined on a machine of its own.
    pub fn external(&self, name: &str) -> Machine {
        let machine = Machine::default();
        machine
            .ok(&format!("join {}", self.ok(&format!("ticket create --team alpha --name {name}"))["token"]));
        machine
    }

    /// Another person, as no more than a connection to the replica at `address`.
    pub fn caller(&self, name: &str, address: &str) -> Channel {
        let token = text(&self.ok(&format!("person invite {name}"))["token"]).to_owned();
        let invitation = Invitation { address: address.to_owned(), ..token.parse().unwrap() };
        let folder = self.directory.join(format!("login-{name}"));
        block_on(async {
            Login::enrol(&folder, &invitation, Default::default(), DEADLINE).await?.connect().await
        })
        .unwrap()
    }

    /// Another Node, which reaches the control plane at `address`. Its daemon is not running yet.
    pub fn node(&self, name: &str, address: &str) -> Machine {
        let (machine, invitation) = (Machine::default(), self.ok("node invite"));
        machine.ok(&format!("node join {} --name {name} --address {address}", text(&invitation["token"])));
        machine
    }

    /// Another replica of the control plane, and its address.
    pub fn replica(&self) -> (Process, String) {
        let address = free_address();
        let replica =
            self.spawn(&format!("server run --listen {address} --database-url '{}'", self.database_url));
        replica.wait_for_log("is serving", 1);
        (replica, address)
    }

    pub fn database(&self) -> Database {
        Database::connect(&self.database_url)
    }

    pub fn database_url(&self) -> &str {
        &self.database_url
    }
}
