//! A pretend machine: a folder with its own HOME, PATH and Harness home, and the processes started on it.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    net::TcpListener,
    ops::Deref,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use harness_proto::{login::Login, text::ending};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use tonic::transport::Channel;

use crate::{Outcome, Shell, block_on, cluster::postgres_programs, wait_for, wait_until};

/// What is on a new machine's PATH.
const TOOLS: &str =
    "bash cat chmod cp date env git grep head ln ls mkdir mkfifo mktemp mv ps rm sed sh sleep touch tr true";

pub struct Machine {
    shell: Shell,
    folder: TempDir,
}

impl Deref for Machine {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}

impl Default for Machine {
    fn default() -> Self {
        // Open to all, because root's PostgreSQL runs as another user.
        let permissions = Permissions::from_mode(0o755);
        let folder = tempfile::Builder::new().prefix("harness-").permissions(permissions).tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["bin", "user"] {
            fs::create_dir(root.join(name)).unwrap();
        }

        let folders = [("PATH", "bin"), ("HOME", "user"), ("HARNESS_HOME", "harness")];
        let mut variables: BTreeMap<String, String> =
            folders.map(|(name, path)| (name.to_owned(), root.join(path).display().to_string())).into();
        // What a test kills stays dead, unless the test asks for the watcher.
        variables.insert("HARNESS_RESTART_SECONDS".to_owned(), "0".to_owned());
        variables.insert("USER".to_owned(), "admin".to_owned());
        variables.insert("GIT_CONFIG_NOSYSTEM".to_owned(), "1".to_owned());
        variables.insert("HARNESS_POSTGRES_BIN".to_owned(), postgres_programs().display().to_string());
        let machine = Self { shell: Shell { variables, directory: root }, folder };
        TOOLS.split(' ').for_each(|tool| machine.install(tool));
        machine
    }
}

impl Machine {
    /// Puts one more of the real machine's programs on its PATH.
    pub fn install(&self, tool: &str) {
        symlink(which::which(tool).expect(tool), self.directory.join("bin").join(tool)).unwrap();
    }

    /// Puts one setting, as `name = value`, into its Node's configuration.
    pub fn configure(&self, setting: &str) {
        let (path, name) = (self.home().join("node/config.toml"), setting.split(' ').next().unwrap());
        let old = fs::read_to_string(&path).unwrap_or_else(|_| "version = 1".to_owned());
        let kept = old.lines().filter(|line| !line.starts_with(name));
        fs::write(path, [setting].into_iter().chain(kept).collect::<Vec<_>>().join("\n")).unwrap();
    }

    /// From now on, `script` runs before each git command that has these words in it.
    pub fn slow_git(&self, words: &str, script: &str) {
        let (git, path) = (which::which("git").unwrap(), self.directory.join("bin/git"));
        let shim = format!(
            "#!/bin/sh\ncase \"$*\" in *'{words}'*) {script};; esac\nexec {} \"$@\"\n",
            git.display()
        );
        self.write("git.draft", shim);
        self.sh(&format!("chmod +x git.draft && mv git.draft {}", path.display()));
    }

    /// The living children of a process, oldest first.
    pub fn children(&self, parent: i32) -> Vec<i32> {
        let table = self.sh("ps -A -o pid= -o ppid=");
        let numbers: Vec<i32> = table.split_whitespace().map(|number| number.parse().unwrap()).collect();
        numbers.chunks(2).filter(|row| row[1] == parent && is_alive(row[0])).map(|row| row[0]).collect()
    }

    /// Sets a variable for everything that is started from now on.
    pub fn set(&mut self, name: &str, value: &str) {
        self.shell = self.shell.with(name, value);
    }

    pub fn home(&self) -> PathBuf {
        self.variables["HARNESS_HOME"].clone().into()
    }

    /// The paths of its Node's worktrees, members' and checks'.
    pub fn worktrees(&self) -> Vec<String> {
        let found = self.sh(
            r#"cd "$HARNESS_HOME/node/workspaces" && ls -d .c*/worktree */.c*/worktree */*/worktree || true"#,
        );
        found.lines().map(str::to_owned).collect()
    }

    /// A git repository with one commit on `main`, added as a project.
    pub fn project(&self, name: &str) -> Shell {
        let repository = self.repository(name);
        repository.ok("project add .");
        repository
    }

    /// A clone of another machine's repository, added as a project of the same name.
    pub fn clone_of(&self, repository: &Shell) -> Shell {
        self.sh(&format!("git clone -q --no-local {}", repository.directory.display()));
        let clone = self.within(repository.directory.file_name().unwrap());
        clone.ok("project add .");
        clone
    }

    pub fn repository(&self, name: &str) -> Shell {
        fs::create_dir(self.directory.join(name)).unwrap();
        let repository = self.within(name);
        repository.sh("git init -q -b main && echo hello > README && git add .
            git -c user.name=admin -c user.email=admin@harness.invalid commit -qm 'Say hello'");
        repository
    }

    /// A connection with the credential in this folder of the home: `login`, or `node/login`.
    pub fn channel(&self, credential: &str) -> Channel {
        block_on(self.login(credential).connect()).unwrap()
    }

    pub fn login(&self, credential: &str) -> Login {
        Login::load(&self.home().join(credential)).unwrap().unwrap()
    }

    /// Starts a command that runs until it is stopped. Its output goes to a log.
    pub fn spawn(&self, line: &str) -> Process {
        self.spawn_in(&self.shell, line)
    }

    /// The same, from another of its terminals.
    pub fn spawn_in(&self, shell: &Shell, line: &str) -> Process {
        self.start(shell.harness(line))
    }

    /// The same, for any program.
    pub fn start(&self, mut command: Command) -> Process {
        let (log, path) =
            tempfile::Builder::new().suffix(".log").tempfile_in(&self.folder).unwrap().keep().unwrap();

        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Process { child: command.spawn().unwrap(), log: path }
    }

    /// Starts this machine's daemon, and waits until it has connected.
    pub fn start_daemon(&self) -> Process {
        let daemon = self.spawn("node run");
        daemon.wait_for_log("connected to the control plane ", 1);
        daemon
    }

    /// The process in one of the home's pid files.
    pub fn pid(&self, file: &str) -> i32 {
        fs::read_to_string(self.home().join(file)).unwrap().lines().next().unwrap().parse().unwrap()
    }

    /// Kills that process, and waits until it is gone.
    pub fn kill(&self, file: &str) {
        let pid = self.pid(file);
        signal(pid, Signal::SIGKILL);
        wait_until("a killed process to go", || !is_alive(pid));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.run("down");
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The files and logs of this test are kept in {}.", self.directory.display());
            // CI keeps only what is printed.
            for name in ["server/server.log", "node/daemon.log"] {
                if let Ok(log) = fs::read_to_string(self.home().join(name)) {
                    eprintln!("The end of {name}:\n{}", ending(&log, 2000));
                }
            }
        }
    }
}

/// It is asked to stop when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str, times: usize) {
        let what = format!("{words:?} in {}", self.log.display());
        wait_until(&what, || self.log().matches(words).count() >= times);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn sigkill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> Option<i32> {
        wait_for("a process to exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            signal(self.pid(), Signal::SIGCONT);
            signal(self.pid(), Signal::SIGTERM);
            self.child.wait().ok();
        }
    }
}

pub fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).ok();
}

/// A zombie is not: in a container, nobody may be there to reap it.
pub fn is_alive(pid: i32) -> bool {
    let state = Outcome::of(Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()])).stdout;
    state.trim_start().starts_with(|first| first != 'Z')
}

/// An address that nobody listens on. It is below the ports that the system hands out, and is given out only once,
/// so it stays free while its server restarts.
pub fn free_address() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    // Under nextest each test is a process, and those that run at once have slots that differ.
    let slot =
        std::env::var("NEXTEST_TEST_GLOBAL_SLOT").map_or(std::process::id(), |slot| slot.parse().unwrap());
    loop {
        let port = 20_000 + (slot * 397 % 12_000 + NEXT.fetch_add(1, Ordering::Relaxed)) % 12_000;
        let address = format!("127.0.0.1:{port}");
        if TcpListener::bind(&address).is_ok() {
            return address;
        }
    }
}
