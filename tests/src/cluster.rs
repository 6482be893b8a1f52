//! A PostgreSQL of the test's own, on TCP, as an operator would run one.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use nix::{
    sys::signal::Signal,
    unistd::{User, geteuid},
};
use tokio_postgres::NoTls;

use crate::{Database, Machine, Outcome, Process, binary, block_on, free_address, signal, wait_until};

/// The folder of PostgreSQL's programs, as Harness finds or downloads them in the real environment.
pub fn postgres_programs() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let found = Outcome::of(Command::new(binary()).args(["server", "postgres"]));
        found.expect("finding PostgreSQL").trim_end().into()
    });
    &FOLDER
}

pub struct Cluster {
    pub address: String,
    postmaster: Option<Process>,
    machine: Machine,
}

impl Cluster {
    /// `prepare` may change it before its first start.
    pub fn new(prepare: impl FnOnce(&Self)) -> Self {
        Self::made(|cluster| {
            cluster.run("initdb --username=harness --auth=trust --encoding=UTF8 --locale=C --no-sync data");
            prepare(cluster);
        })
    }

    /// A standby that has every commit before its client hears of it.
    pub fn synchronous_standby(&self) -> Self {
        let standby = Self::made(|standby| {
            standby.run(&format!("pg_basebackup -d {} -D data -R --checkpoint=fast --no-sync", self.url()));
        });
        let primary = self.database();
        primary.column("ALTER SYSTEM SET synchronous_standby_names = '*'");
        primary.column("SELECT pg_reload_conf()");
        wait_until("the standby to be synchronous", || {
            primary.column("SELECT sync_state FROM pg_stat_replication") == ["sync"]
        });
        standby
    }

    fn made(prepare: impl FnOnce(&Self)) -> Self {
        let mut cluster = Self { address: free_address(), postmaster: None, machine: Machine::default() };
        fs::create_dir(cluster.path("")).unwrap();
        cluster.hand_over(&cluster.path(""));
        prepare(&cluster);
        cluster.start();
        cluster
    }

    /// Starts it, or starts it again, and waits until it takes connections.
    pub fn start(&mut self) {
        let address = self.address.clone();
        let (host, port) = address.split_once(':').unwrap();
        wait_until("PostgreSQL to take connections", || {
            // It exits at once while any process of a killed server is left.
            if self.postmaster.as_mut().is_none_or(|process| !process.is_running()) {
                let mut postgres = self.command(&postgres_programs().join("postgres"));
                postgres.args(["-D", "data", "-k", "", "-h", host, "-p", port]);
                self.postmaster = Some(self.machine.start(postgres));
            }
            block_on(tokio_postgres::connect(&self.url(), NoTls)).is_ok()
        });
    }

    /// Sends a signal to all of its processes.
    pub fn signal(&self, kind: Signal) {
        let postmaster = self.postmaster.as_ref().unwrap().pid();
        signal(postmaster, Signal::SIGSTOP);
        self.machine.children(postmaster).into_iter().chain([postmaster]).for_each(|pid| signal(pid, kind));
    }

    pub fn sigkill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.postmaster.take().unwrap().exit_status();
    }

    pub fn url(&self) -> String {
        format!("postgres://harness@{}/postgres", self.address)
    }

    pub fn database(&self) -> Database {
        Database::connect(&self.url())
    }

    /// A file in its folder, where `data` is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.machine.directory.join("cluster").join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
        self.hand_over(&self.path(name));
    }

    /// Runs one of PostgreSQL's programs in its folder.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        Outcome::of(self.command(&postgres_programs().join(&words[0])).args(&words[1..])).expect(line)
    }

    /// Starts another server in its folder, as its user.
    pub fn start_beside(&self, program: &str, argument: &str) -> Process {
        let mut command = self.command(&which::which(program).expect(program));
        command.arg(argument);
        self.machine.start(command)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = self.machine.within("cluster").command(program);
        if let Some(user) = unprivileged() {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    fn hand_over(&self, path: &Path) {
        chown(path, unprivileged().map(|user| user.uid.as_raw()), None).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // After SIGTERM it would wait for its clients.
        if let Some(postmaster) = &self.postmaster {
            self.signal(Signal::SIGCONT);
            signal(postmaster.pid(), Signal::SIGQUIT);
        }
    }
}

/// PostgreSQL will not run as root.
fn unprivileged() -> Option<User> {
    geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap())
}
