//! Where a Node keeps its things.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use harness_proto::{
    Code, Name, Result, file,
    ids::{SessionId, TeamId},
};
use nix::unistd::geteuid;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;

use crate::log::Log;

/// Below those that the system hands out.
const PORTS: Range<u16> = 10_000..32_760;
const PORTS_EACH: usize = 20;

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

    pub(crate) fn workspaces(&self) -> PathBuf {
        self.0.join("workspaces")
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

    /// The first of the ports that are a worktree's own. Each range is a link to its worktree, and is free again once
    /// that has gone.
    pub(crate) fn port_base(&self, worktree: &Path) -> Result<u16> {
        let folder = self.0.join("ports");
        file::private_folder(&folder)?;
        let _alone =
            fs::File::open(&folder).and_then(|open| open.lock().map(|()| open)).map_err(file::at(&folder))?;
        let mut links = fs::read_dir(&folder).map_err(file::at(&folder))?.flatten();
        let own = links.find(|link| fs::read_link(link.path()).is_ok_and(|target| target == worktree));
        if let Some(base) = own.and_then(|link| link.file_name().to_str()?.parse().ok()) {
            return Ok(base);
        }
        let base = PORTS
            .step_by(PORTS_EACH)
            .find(|base| !folder.join(base.to_string()).exists())
            .ok_or_else(|| {
                Code::LimitExceeded
                    .because("this Node has no ports left for another worktree", "Archive a Team.")
            })?;
        let link = folder.join(base.to_string());
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(worktree, &link).map(|()| base).map_err(file::at(&link))
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, session: SessionId) -> Log {
        Log::at(self.logs().join(format!("{session}.log")))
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

    pub(crate) fn gateway_socket(&self) -> Result<PathBuf> {
        self.socket("gateway.sock")
    }

    fn socket(&self, name: &str) -> Result<PathBuf> {
        Ok(file::socket_folder(&self.0.join("run"), geteuid().as_raw())?.join(name))
    }
}

/// Listens on `socket`, in place of whatever a dead daemon left there.
pub(crate) fn listen(socket: &Path) -> Result<UnixListenerStream> {
    fs::remove_file(socket).ok();
    UnixListener::bind(socket).map(UnixListenerStream::new).map_err(file::at(socket))
}
