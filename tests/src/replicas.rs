//! Two replicas of a control plane that an operator runs, behind a load balancer.

use nix::sys::signal::Signal;

use crate::{Machine, Process, Proxy, free_address, signal, text};

pub struct Replicas {
    pub addresses: [String; 2],
    pub processes: Vec<Process>,
    /// It prefers the first. Invitations lead to it.
    pub balancer: Proxy,
    /// The operator's, with the secret and the database's URL.
    pub server: Machine,
}

impl Replicas {
    /// Makes a space in the database, and starts both at once. Returns the administrator's invitation too.
    pub(crate) fn on(database_url: &str, variables: &[(&str, &str)]) -> (Self, String) {
        let mut server = Machine::default();
        for (name, value) in [("HARNESS_DATABASE_URL", database_url)].iter().chain(variables) {
            server.set(name, value);
        }
        let addresses = [free_address(), free_address()];
        let balancer = Proxy::to_first_of(&addresses);
        let invitation = server.ok(&format!("server init --name admin --address {}", balancer.address));
        let mut replicas = Self { addresses, processes: Vec::new(), balancer, server };
        replicas.processes = [0, 1].map(|number| replicas.spawn(number)).into();
        replicas.processes.iter().for_each(|replica| replica.wait_for_log("is serving", 1));
        (replicas, text(&invitation["token"]).to_owned())
    }

    /// Another balancer, which leads to this replica whenever it is there.
    pub fn preferring(&self, number: usize) -> Proxy {
        Proxy::to_first_of(&[number, 1 - number].map(|number| self.addresses[number].clone()))
    }

    /// Stops one as a service manager would.
    pub fn stop(&mut self, number: usize) {
        signal(self.processes[number].pid(), Signal::SIGTERM);
        assert_eq!(self.processes[number].exit_status(), Some(0));
    }

    /// Starts one that has ended.
    pub fn start(&mut self, number: usize) {
        self.processes[number] = self.spawn(number);
        self.processes[number].wait_for_log("is serving", 1);
    }

    pub fn restart(&mut self, number: usize) {
        self.stop(number);
        self.start(number);
    }

    fn spawn(&self, number: usize) -> Process {
        self.server.spawn(&format!("server run --listen {}", self.addresses[number]))
    }
}
