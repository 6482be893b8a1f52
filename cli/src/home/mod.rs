//! `HARNESS_HOME`: a user's login and memberships, their Node and the local stack.

pub mod console;
pub mod stack;

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{self, Path, PathBuf},
};

use harness_node_daemon::{CommandRunner, NodeHome};
use harness_proto::{Code, Error, Result, file};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::env::{program, variable};

pub const VARIABLE: &str = "HARNESS_HOME";
/// The version of the folder's layout.
const VERSION: u32 = 1;
/// A link to the login that `harness space use` chose.
const CHOSEN: &str = "current-login";

#[derive(Serialize, Deserialize)]
struct Layout {
    version: u32,
}

#[derive(Clone)]
pub struct Home(pub PathBuf);

impl Home {
    /// Makes nothing: a command that only reads leaves no trace.
    pub fn find() -> Result<Self> {
        let path = variable(VARIABLE).map(PathBuf::from).or_else(Self::default_path);
        let path =
            path.ok_or_else(|| Code::NotFound.because("there is no home folder", "Set HARNESS_HOME."))?;
        let home = Self(path::absolute(&path).map_err(file::at(&path))?);
        file::read_toml::<Layout>(&home.layout(), VERSION)?;
        Ok(home)
    }

    fn default_path() -> Option<PathBuf> {
        Some(dirs::data_dir()?.join("harness"))
    }

    /// Everything of this user's that holds a key or leads to a database, wherever links may have put it.
    pub fn private_folders(&self) -> Vec<PathBuf> {
        let homes = [self.clone()].into_iter().chain(Self::default_path().map(Self));
        homes.flat_map(|home| [home.postgres(), home.0]).collect()
    }

    pub fn create(&self) -> Result<()> {
        if self.layout().exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.0).map_err(file::at(&self.0))?;
        file::write_toml(&self.layout(), &Layout { version: VERSION })
    }

    fn layout(&self) -> PathBuf {
        self.0.join("home.toml")
    }

    /// The person's login that commands go with.
    pub fn login(&self) -> PathBuf {
        fs::read_link(self.0.join(CHOSEN)).map_or_else(|_| self.first_login(), |folder| self.0.join(folder))
    }

    /// If this home has a local stack, this is the login for it.
    pub fn first_login(&self) -> PathBuf {
        self.0.join("login")
    }

    /// The logins for further spaces, each in a folder of its name.
    pub fn spaces(&self) -> PathBuf {
        self.0.join("spaces")
    }

    pub fn choose_login(&self, folder: &Path) -> Result<()> {
        if folder == self.login() {
            return Ok(());
        }
        let (link, draft) = (self.0.join(CHOSEN), self.0.join(format!("{CHOSEN}.{}", Uuid::now_v7())));
        symlink(folder.strip_prefix(&self.0).unwrap_or(folder), &draft)
            .and_then(|()| fs::rename(&draft, &link))
            .map_err(file::at(&link))
    }

    /// The credentials of the external members that have joined from here, each in a folder named by its token.
    pub fn members(&self) -> PathBuf {
        self.0.join("members")
    }

    /// Who each interactive agent's session is.
    pub fn sessions(&self) -> PathBuf {
        self.0.join("seats")
    }

    /// `harness` with these arguments and this home, quoted for a shell whose PATH and variables may be any.
    pub fn command_line(&self, arguments: &[&str]) -> Result<String> {
        let (home, program) = (self.0.to_string_lossy(), program()?);
        let words = shlex::try_join(
            [&*home, &*program.to_string_lossy()].into_iter().chain(arguments.iter().copied()),
        );
        Ok(format!("{VARIABLE}={}", words.map_err(Error::internal)?))
    }

    pub fn runner(&self) -> Result<CommandRunner> {
        Ok(CommandRunner { home: self.node(), program: program()?, private: self.private_folders() })
    }

    pub fn node(&self) -> NodeHome {
        NodeHome(self.0.join("node"))
    }

    pub fn daemon_pid(&self) -> PathBuf {
        self.node().0.join("daemon.pid")
    }

    pub fn watcher_pid(&self) -> PathBuf {
        self.node().0.join("watcher.pid")
    }

    pub fn watcher_log(&self) -> PathBuf {
        self.node().0.join("watcher.log")
    }

    /// Waits until no other `harness run` from this home is opening, extending or completing a run.
    pub fn lock_runs(&self) -> Result<File> {
        lock(&self.0)
    }

    /// The control plane's secret and, for the local stack, its settings and log.
    pub fn server(&self) -> PathBuf {
        self.0.join("server")
    }

    pub fn postgres(&self) -> PathBuf {
        self.0.join("postgres")
    }
}

fn lock(folder: &Path) -> Result<File> {
    File::open(folder).and_then(|held| held.lock().map(|()| held)).map_err(file::at(folder))
}
