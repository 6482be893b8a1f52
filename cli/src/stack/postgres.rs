//! The private PostgreSQL cluster: on a unix socket, with fsync on, and never as root.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use harness_proto::{Code, Error, Result, file};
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

pub struct Cluster {
    /// With no symbolic link in it.
    folder: PathBuf,
    sockets: PathBuf,
    log: PathBuf,
    /// The user and group that it runs as.
    owner: (u32, u32),
}

impl Cluster {
    /// The home's cluster, made if there is none yet.
    pub async fn open(home: &Home) -> Result<Self> {
        let place = home.postgres();
        let version = fs::read_to_string(place.join("data/PG_VERSION")).ok();
        binaries::obtain(version.and_then(|major| major.trim().parse().ok())).await?;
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
        let cluster = Self { folder, sockets, log: home.server().join("postgres.log"), owner };
        if !cluster.data().exists() {
            cluster.initialize()?;
        }
        Ok(cluster)
    }

    pub fn url(&self) -> String {
        let host = percent_encode(self.sockets.as_os_str().as_encoded_bytes(), IN_URL);
        format!("postgresql:///postgres?user=harness&port=5432&host={host}")
    }

    fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// The data folder gets its name only when it is whole.
    fn initialize(&self) -> Result<()> {
        let draft = self.folder.join(format!("data-{}", Uuid::new_v4()));
        let mut initdb = self.command(&binaries::find(None)?.join("initdb"));
        initdb
            .args(["--username=harness", "--auth=trust", "--encoding=UTF8", "--locale=C", "--pgdata"])
            .arg(&draft);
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
        // PostgreSQL would take a zombie, or a stranger with its old process id, for itself. Its own check of
        // shared memory still keeps it from starting while any process of the last run is left.
        fs::remove_file(data.join("postmaster.pid")).ok();
        fs::remove_file(self.sockets.join(".s.PGSQL.5432.lock")).ok();
        let version = fs::read_to_string(data.join("PG_VERSION")).map_err(file::at(&data))?;
        let mut postgres = self.command(&binaries::find(version.trim().parse().ok())?.join("postgres"));
        postgres.arg("-D").arg(&data).arg("-k").arg(&self.sockets).args(["-p", "5432", "-h", ""]);
        Started::spawn("PostgreSQL", &mut postgres, self.log.clone()).map(Some)
    }

    /// That its programs are there, and that a cluster which has been made is running.
    pub fn check(home: &Home) -> Result<String> {
        let Ok(data) = home.postgres().join("data").canonicalize() else {
            return Ok(format!("installed in {}", binaries::find(None)?.display()));
        };
        let version = fs::read_to_string(data.join("PG_VERSION")).map_err(file::at(&data))?;
        binaries::find(version.trim().parse().ok())?;
        let pid = postmaster(&data)
            .ok_or_else(|| Code::Unavailable.because("it is not running", "Run `harness up`."))?;
        Ok(format!("version {}, running as process {pid}", version.trim()))
    }

    /// False if it was not running.
    pub async fn stop(home: &Home) -> Result<bool> {
        let Ok(data) = home.postgres().join("data").canonicalize() else { return Ok(false) };
        let Some(pid) = postmaster(&data) else { return Ok(false) };
        service::end(pid, [Signal::SIGINT, Signal::SIGQUIT], || postmaster(&data).is_none())
            .await
            .map(|()| true)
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
