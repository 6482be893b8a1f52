//! The private PostgreSQL cluster: on a unix socket, behind a password, with fsync on, and never as root.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown, lchown, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use harness_proto::{Code, Error, Result, file, identity::random_secret};
use nix::{
    sys::signal::Signal,
    unistd::{Pid, User, getegid, geteuid},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use uuid::Uuid;

use super::{
    binaries,
    service::{self, Started},
};
use crate::{home::Home, output};

/// Where root's cluster goes when an unprivileged user cannot reach `HARNESS_HOME`, as under `/root`.
pub const REACHABLE: &str = "/var/lib/harness";
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The method is not SCRAM, whose client would pay for key stretching on every connection: nobody can listen in on
/// a socket in a private folder.
const ACCESS_RULES: &str = "# Harness replaces this file if it is changed.\nlocal all all password\n";

pub struct Cluster {
    /// With no symbolic link in it.
    folder: PathBuf,
    sockets: PathBuf,
    log: PathBuf,
    password_file: PathBuf,
    /// The user and group that it runs as.
    owner: (u32, u32),
}

impl Cluster {
    /// The home's cluster, made if there is none yet.
    pub async fn open(home: &Home) -> Result<Self> {
        let place = home.postgres();
        binaries::obtain(version(&place.join("data")).ok().and_then(|major| major.parse().ok())).await?;
        if !place.exists() {
            make_folder(&place)?;
        }
        let folder = place.canonicalize().map_err(file::at(&place))?;
        let mut found = fs::metadata(&folder).map_err(file::at(&folder))?;
        if found.uid() == 0 {
            let user = unprivileged_user()?;
            chown(&folder, Some(user.uid.as_raw()), Some(user.gid.as_raw())).map_err(file::at(&folder))?;
            found = fs::metadata(&folder).map_err(file::at(&folder))?;
        }
        let owner = if geteuid().is_root() {
            (found.uid(), found.gid())
        } else {
            (geteuid().as_raw(), getegid().as_raw())
        };
        let sockets = file::socket_folder(&folder.join("run"), owner.0)?;
        let log = home.server().join("postgres.log");
        let cluster = Self { folder, sockets, log, password_file: password_file(home), owner };
        if !cluster.data().exists() {
            cluster.initialize()?;
        }
        Ok(cluster)
    }

    /// It holds the password, so it belongs in no command line or log.
    pub fn url(&self) -> String {
        let host = percent_encode(self.sockets.as_os_str().as_encoded_bytes(), IN_URL);
        let password = read_password(&self.password_file).map(|it| format!("&password={it}"));
        format!("postgresql:///postgres?user=harness{}&port=5432&host={host}", password.unwrap_or_default())
    }

    /// Whether it asks for a password, and this home has one to give.
    pub fn is_secured(&self) -> bool {
        asks_for_password(&self.data()) && read_password(&self.password_file).is_some()
    }

    /// Whether it is serving now, under rules that may let anybody in.
    pub fn is_running_open(&self) -> bool {
        !asks_for_password(&self.data()) && postmaster(&self.data()).is_some()
    }

    /// Gives a stopped cluster a new password. The password's file goes first and comes back last, so after a crash
    /// at any step the cluster is not [secured](Self::is_secured), and all of this is done again.
    pub fn secure(&self) -> Result<()> {
        match fs::remove_file(&self.password_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.map_err(file::at(&self.password_file))?,
        }
        let (password, rules) = (hex::encode(random_secret()?), self.data().join("pg_hba.conf"));
        self.store_password(&password)?;
        file::replace(&rules, ACCESS_RULES)?;
        lchown(&rules, Some(self.owner.0), None)
            .and_then(|()| fs::File::open(&rules)?.sync_all())
            .map_err(file::at(&rules))?;
        file::replace(&self.password_file, &format!("{password}\n"))
    }

    /// Single-user mode needs no earlier password, and opens no socket.
    fn store_password(&self, password: &str) -> Result<()> {
        let mut postgres = self.postgres()?;
        postgres.arg("--single").arg("-D").arg(self.data());
        // Whatever its configuration says, a failure is an exit status, and the statement reaches no log.
        for setting in ["exit_on_error=on", "log_destination=stderr", "synchronous_commit=local"] {
            postgres.args(["-c", setting]);
        }
        postgres.arg("postgres").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let cannot_run = |error| Error::internal(format!("cannot run postgres: {error}"));
        let mut child = postgres.spawn().map_err(cannot_run)?;
        let statement = format!("ALTER ROLE harness PASSWORD '{password}'\n");
        let is_given =
            child.stdin.take().is_some_and(|mut input| input.write_all(statement.as_bytes()).is_ok());
        let output = child.wait_with_output().map_err(cannot_run)?;
        if is_given && output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr).replace(password, "…");
        Err(Code::Internal.because(
            format!("cannot set PostgreSQL's password: {}", said.trim()),
            "Put that right, and run `harness up` again.",
        ))
    }

    fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// The data folder gets its name only when it is whole.
    fn initialize(&self) -> Result<()> {
        let draft = self.folder.join(format!("data-{}", Uuid::new_v4()));
        let mut initdb = self.command(&binaries::find(None)?.join("initdb"));
        initdb.args(["--username=harness", "--auth=reject", "--encoding=UTF8", "--locale=C", "--pgdata"]);
        initdb.arg(&draft);
        let output =
            initdb.output().map_err(|error| Error::internal(format!("cannot run initdb: {error}")))?;
        if !output.status.success() {
            return Err(Code::Internal.because(
                format!("initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
                "Put that right, or use another PostgreSQL with --database-url.",
            ));
        }
        fs::rename(&draft, self.data())
            .and_then(|()| fs::File::open(&self.folder)?.sync_all())
            .map_err(file::at(&draft))
    }

    /// `None` if it is already running.
    pub fn start(&self) -> Result<Option<Started>> {
        let data = self.data();
        if postmaster(&data).is_some() {
            return Ok(None);
        }
        let mut postgres = self.postgres()?;
        postgres.arg("-D").arg(&data).arg("-k").arg(&self.sockets).args(["-p", "5432", "-h", ""]);
        postgres.args(durability(std::env::consts::OS)).process_group(0);
        Started::spawn("PostgreSQL", &mut postgres, self.log.clone()).map(Some)
    }

    /// The server's program, with its way cleared. Only for a cluster that is not running.
    fn postgres(&self) -> Result<Command> {
        let data = self.data();
        // PostgreSQL would take a zombie, or a stranger with its old process id, for itself. Its own check of
        // shared memory still keeps it from starting while any process of the last run is left.
        fs::remove_file(data.join("postmaster.pid")).ok();
        fs::remove_file(self.sockets.join(".s.PGSQL.5432.lock")).ok();
        Ok(self.command(&binaries::find(version(&data)?.parse().ok())?.join("postgres")))
    }

    /// That its programs are there, and that a cluster which has been made is running, behind its password.
    pub fn check(home: &Home) -> Result<String> {
        let Ok(data) = home.postgres().join("data").canonicalize() else {
            return Ok(format!("installed in {}", binaries::find(None)?.display()));
        };
        let version = version(&data)?;
        binaries::find(version.parse().ok())?;
        let pid = postmaster(&data)
            .ok_or_else(|| Code::Unavailable.because("it is not running", "Run `harness up`."))?;
        if !asks_for_password(&data) {
            return Err(running_open());
        }
        if read_password(&password_file(home)).is_none() {
            return Err(Code::NotFound.because(
                format!("its password is not in {}", password_file(home).display()),
                "Run `harness up`, which sets a new one.",
            ));
        }
        Ok(format!("version {version}, running as process {pid}"))
    }

    pub fn is_running(home: &Home) -> bool {
        home.postgres().join("data").canonicalize().is_ok_and(|data| postmaster(&data).is_some())
    }

    pub async fn stop(home: &Home) -> Result<()> {
        let Ok(data) = home.postgres().join("data").canonicalize() else { return Ok(()) };
        let Some(pid) = postmaster(&data) else { return Ok(()) };
        service::end(pid, [Signal::SIGINT, Signal::SIGQUIT], || postmaster(&data).is_none()).await
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir("/");
        if geteuid().is_root() {
            command.uid(self.owner.0).gid(self.owner.1);
        }
        command
    }
}

/// A Mac's `fsync` stops at the drive's cache.
fn durability(system: &str) -> &'static [&'static str] {
    if system == "macos" { &["-c", "wal_sync_method=fsync_writethrough"] } else { &[] }
}

pub fn running_open() -> Error {
    Code::InvalidTransition.because(
        "the private PostgreSQL is running without Harness's access rules, so an agent may need no password for it",
        "Run `harness down`, then `harness up`.",
    )
}

/// The major version of the PostgreSQL that made `data`.
fn version(data: &Path) -> Result<String> {
    Ok(fs::read_to_string(data.join("PG_VERSION")).map_err(file::at(data))?.trim().to_owned())
}

fn asks_for_password(data: &Path) -> bool {
    fs::read_to_string(data.join("pg_hba.conf")).is_ok_and(|rules| rules == ACCESS_RULES)
}

fn password_file(home: &Home) -> PathBuf {
    home.server().join("postgres-password")
}

/// `None` if it is lost or damaged.
fn read_password(path: &Path) -> Option<String> {
    let text = fs::read_to_string(path).ok()?.trim().to_owned();
    hex::decode(&text).is_ok_and(|bytes| !bytes.is_empty()).then_some(text)
}

fn make_folder(place: &Path) -> Result<()> {
    let parent = place.parent().unwrap_or(place).canonicalize().map_err(file::at(place))?;
    if !geteuid().is_root() || is_open_to_all(&parent) {
        return file::private_folder(place);
    }
    let elsewhere = Path::new(REACHABLE).join(format!("postgres-{}", Uuid::new_v4()));
    file::private_folder(&elsewhere)?;
    fs::set_permissions(REACHABLE, Permissions::from_mode(0o755)).map_err(file::at(&elsewhere))?;
    output::note(format!(
        "PostgreSQL will not run as root, and no other user can reach {}, so its files go in {}.",
        parent.display(),
        elsewhere.display()
    ));
    symlink(&elsewhere, place).map_err(file::at(place))
}

/// Whether any user can get to `folder`, or could once it is made.
pub fn is_open_to_all(folder: &Path) -> bool {
    folder.ancestors().filter_map(|folder| fs::metadata(folder).ok()).all(|found| found.mode() & 0o001 != 0)
}

fn unprivileged_user() -> Result<User> {
    ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?).ok_or_else(|| {
        Code::NotFound.because(
            "PostgreSQL will not run as root, and there is no user `postgres` or `nobody`",
            "Create one of them, or run Harness as an ordinary user.",
        )
    })
}

/// The live process that serves `data`.
fn postmaster(data: &Path) -> Option<Pid> {
    let pid: u32 = fs::read_to_string(data.join("postmaster.pid")).ok()?.lines().next()?.parse().ok()?;
    let (mut system, wanted) = (System::new(), sysinfo::Pid::from_u32(pid));
    let arguments = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[wanted]), true, arguments);
    let process = system.process(wanted).filter(|process| process.status() != ProcessStatus::Zombie)?;
    process.cmd().iter().any(|argument| argument == data).then_some(Pid::from_raw(pid.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mac_is_told_to_write_through_its_drives_cache() {
        assert!(
            durability("macos").contains(&"wal_sync_method=fsync_writethrough")
                && durability("linux").is_empty()
        );
    }
}
