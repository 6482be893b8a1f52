//! Where a Node keeps its things.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file, ids::SessionId};
use nix::unistd::geteuid;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;

use crate::log::Log;

#[derive(Clone, Debug)]
pub struct NodeHome(pub PathBuf);

impl NodeHome {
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
