//! Where a Node keeps its things.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use harness_proto::{
    Code, Error, Name, Result, file,
    identity::sha256,
    ids::{ProjectId, TeamId},
};
use nix::unistd::geteuid;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::Request;

/// Below those that the system hands out.
const PORTS: Range<u16> = 10_000..32_760;
const PORTS_EACH: usize = 20;
pub const SECRET_HEADER: &str = "harness-control-secret";

#[derive(Clone, Debug)]
pub struct NodeHome(pub PathBuf);

impl NodeHome {
    /// It exists once somebody has asked to be notified on this machine's desktop.
    pub fn desktop_flag(&self) -> PathBuf {
        self.0.join("desktop")
    }

    pub fn login(&self) -> PathBuf {
        self.0.join("login")
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.0.join("journal.redb")
    }

    pub fn workspaces(&self) -> PathBuf {
        self.builds().join("workspaces")
    }

    /// What holds the worktrees and the package caches: the home, unless [`Self::avoid_spaces`] has linked another.
    pub fn builds(&self) -> PathBuf {
        fs::read_link(self.0.join("builds")).unwrap_or_else(|_| self.0.clone())
    }

    /// Many build tools break on a space in a path, and a Mac's data folder has one. Worktrees that exist stay where
    /// they are, because providers know their sessions by folder.
    pub(crate) fn avoid_spaces(&self) -> Result<()> {
        let has_space = |path: &Path| path.to_string_lossy().contains(char::is_whitespace);
        if !has_space(&self.builds()) || self.workspaces().exists() {
            return Ok(());
        }
        let (user, name) =
            (std::env::home_dir().filter(|it| !has_space(it)), format!(".harness-{}", hash(&self.0, 4)));
        let folder = user.unwrap_or_else(|| "/var/tmp".into()).join(name);
        file::own_folder(&folder, geteuid().as_raw())?;
        std::os::unix::fs::symlink(&folder, self.0.join("builds")).map_err(file::at(&self.0))
    }

    pub(crate) fn team_folder(&self, name: &Name, id: TeamId) -> PathBuf {
        self.workspaces().join(format!("{name:.40}-{}", id.suffix()))
    }

    pub(crate) fn bundles(&self) -> PathBuf {
        self.0.join("bundles")
    }

    /// A file for each set-up or check that may be running.
    pub(crate) fn marks(&self) -> PathBuf {
        self.0.join("marks")
    }

    pub(crate) fn mark(&self, worktree: &Path) -> PathBuf {
        self.marks().join(hash(worktree, 12))
    }

    /// For the files that the environment of whoever has this folder points to.
    pub(crate) fn scratch(&self, owner: &Path) -> PathBuf {
        self.0.join("tmp").join(hash(owner, 5))
    }

    /// It holds the sandboxes' temporary folders. Tests put sockets deep inside those, so its path is short.
    pub(crate) fn temporaries(&self) -> Result<PathBuf> {
        file::socket_folder(format!("/tmp/harness-{}", hash(&self.0, 4)).as_ref(), geteuid().as_raw())
    }

    pub(crate) fn temporary(&self, owner: &Path) -> Result<PathBuf> {
        Ok(self.temporaries()?.join(hash(owner, 4)))
    }

    /// Removes both of an owner's.
    pub(crate) fn clear_scratch(&self, owner: &Path) -> Result<()> {
        [self.scratch(owner), self.temporary(owner)?]
            .iter()
            .try_for_each(|it| file::remove(it).map_err(file::at(it)))
    }

    /// The package caches of sandboxes.
    pub(crate) fn caches(&self, project: Option<ProjectId>) -> PathBuf {
        self.builds().join("caches").join(project.map_or("no-project".to_owned(), |id| id.to_string()))
    }

    /// Copies of providers' logins, which confined members share.
    pub(crate) fn provider_logins(&self) -> PathBuf {
        self.0.join("provider-logins")
    }

    pub(crate) fn bases(&self, project: ProjectId) -> PathBuf {
        self.0.join("bases").join(format!("{project}.toml"))
    }

    /// The first of the ports that are a worktree's own. Each range is a link to its worktree, and is free again once
    /// that has gone.
    pub(crate) fn port_base(&self, worktree: &Path) -> Result<u16> {
        let folder = self.0.join("ports");
        let _alone = file::lock_folder(&folder)?;
        let mut links = fs::read_dir(&folder).map_err(file::at(&folder))?.flatten();
        let own = links.find(|link| fs::read_link(link.path()).is_ok_and(|target| target == worktree));
        if let Some(base) = own.and_then(|link| link.file_name().to_str()?.parse().ok()) {
            return Ok(base);
        }
        let free = PORTS.step_by(PORTS_EACH).find(|base| !folder.join(base.to_string()).exists());
        let base = free.ok_or_else(|| {
            Code::LimitExceeded.because("this Node has no ports left for another worktree", "Archive a Team.")
        })?;
        let link = folder.join(base.to_string());
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(worktree, &link).map(|()| base).map_err(file::at(&link))
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Holds only `harness`, so that putting it on an agent's PATH shadows nothing else.
    pub(crate) fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    pub(crate) fn link_program(&self, program: &Path) -> Result<()> {
        file::private_folder(&self.bin())?;
        let link = self.bin().join("harness");
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(program, &link).map_err(file::at(&link))
    }

    pub fn control_socket(&self) -> Result<PathBuf> {
        self.socket("control.sock")
    }

    /// What a call on that socket must come with. Each daemon makes its own.
    pub(crate) fn control_secret(&self) -> PathBuf {
        self.0.join("control.secret")
    }

    /// `message`, as a call that the daemon will take.
    pub fn control_request<T>(&self, message: T) -> Result<Request<T>> {
        // A daemon that is starting has written its secret by the time that it listens.
        std::os::unix::net::UnixStream::connect(self.control_socket()?)
            .map_err(|error| Error::unavailable(format!("this machine's daemon does not answer: {error}")))?;
        let mut request = Request::new(message);
        let secret = fs::read_to_string(self.control_secret()).unwrap_or_default();
        request.metadata_mut().insert(SECRET_HEADER, secret.parse().map_err(Error::internal)?);
        Ok(request)
    }

    pub(crate) fn gateway_socket(&self) -> Result<PathBuf> {
        self.socket("gateway.sock")
    }

    fn socket(&self, name: &str) -> Result<PathBuf> {
        Ok(file::socket_folder(&self.0.join("run"), geteuid().as_raw())?.join(name))
    }
}

fn hash(path: &Path, bytes: usize) -> String {
    hex::encode(&sha256(path.as_os_str().as_encoded_bytes())[..bytes])
}

/// Listens on `socket`, in place of whatever a dead daemon left there.
pub(crate) fn listen(socket: &Path) -> Result<UnixListenerStream> {
    fs::remove_file(socket).ok();
    UnixListener::bind(socket).map(UnixListenerStream::new).map_err(file::at(socket))
}
