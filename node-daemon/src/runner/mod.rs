//! Runs a project's set-up and checks: under a ceiling, for a bounded time, with a bounded log, and leaving nothing behind.

mod bounded;
pub mod listing;
mod redirection;
mod site;

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_proto::{Result, file, identity::envelope};
use prost::Message;

pub use self::{
    bounded::Finished,
    redirection::escape_in,
    site::{Site, inherited_by, is_a_secret, matters_to_agents, withheld_variables},
};
use crate::{
    config::{Ceiling, Config, Project, home::NodeHome, profile::Profile},
    exec::{launcher::Launcher, process::Mark},
    git::Source,
};

pub const PORT_BASE_VARIABLE: &str = "HARNESS_PORT_BASE";

pub struct CommandRunner {
    pub home: NodeHome,
    /// The `harness` binary, which acts as the reaper.
    pub program: PathBuf,
    /// The folders that hold keys or lead to the database, which a sandbox hides.
    pub private: Vec<PathBuf>,
}

/// Checks have package caches of their own, so that they never run what an agent has edited in one.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CacheUser {
    Members,
    Checks,
}

/// Runs a command as a check is run, for a caller that is no Node. Its output goes to standard error too.
pub async fn run_alone(
    launcher: &Launcher,
    words: Vec<OsString>,
    folder: &Path,
    limit: Duration,
) -> Result<Finished> {
    bounded::run(launcher, words, folder, Mark::generate(), limit, true).await
}

/// The command that runs a set-up's or a check's script.
pub fn shell(script: &str) -> Vec<OsString> {
    ["/bin/sh", "-ec", &redirection::keeping_the_hook(script)].map(Into::into).into()
}

impl CommandRunner {
    /// For what runs in `folder`. `owner` is the member's or the checks' own folder, which is usually around it.
    pub(crate) fn site(
        &self,
        owner: &Path,
        folder: &Path,
        project: Option<&Project>,
        ceiling: Ceiling,
        users: CacheUser,
    ) -> Result<Site> {
        let providers = Config::load(&self.home)?.providers.into_iter();
        let logins = providers.flat_map(|(name, it)| Profile::of(&name, &it).state(&inherited_by(&it)));
        let sockets = self.home.gateway_socket()?.parent().map(PathBuf::from);
        let temporaries = self.home.temporaries()?;
        let place =
            project.and_then(|project| Some(shlex::try_quote(project.place().to_str()?).ok()?.into_owned()));
        Ok(Site {
            folder: folder.to_owned(),
            checkout: project.map(|project| project.path.clone()),
            ceiling,
            grants: project.map(Project::grants).unwrap_or_default(),
            granted_by: place
                .map_or("harness provider add …".to_owned(), |path| format!("harness project add {path}")),
            private: self
                .private
                .iter()
                .cloned()
                .chain(sockets)
                .chain(logins)
                .chain([temporaries, self.home.builds()])
                .collect(),
            scratch: self.home.scratch(owner),
            temporary: self.home.temporary(owner)?,
            caches: self.home.caches(project.map(|project| project.id)).join(users.to_string()),
        })
    }

    /// Returns how the set-up went if it failed.
    pub(crate) async fn set_up(
        &self,
        launcher: &Launcher,
        source: &Source,
        worktree: &Path,
    ) -> Result<Option<Finished>> {
        let Some(script) = &source.settings.setup else { return Ok(None) };
        let ran = self
            .run(
                launcher,
                &source.project,
                worktree,
                &source.project.script(script),
                source.settings.timeout(None),
            )
            .await?;
        Ok((!ran.succeeded).then_some(ran))
    }

    /// If this is dropped, what it started is ended soon after; [`Self::end_leftovers`] waits for that.
    pub(crate) async fn run(
        &self,
        launcher: &Launcher,
        project: &Project,
        worktree: &Path,
        script: &str,
        limit: Duration,
    ) -> Result<Finished> {
        let (mark, record, mut launcher) = (Mark::generate(), self.home.mark(worktree), launcher.clone());
        launcher.set(envelope::PROJECT, &project.path);
        launcher.set(PORT_BASE_VARIABLE, self.home.port_base(worktree)?.to_string());
        file::private_folder(&self.home.marks())?;
        fs::write(&record, mark.encode_to_vec()).map_err(file::at(&record))?;
        let ran = bounded::run(&launcher, shell(script), worktree, mark, limit, false).await;
        fs::remove_file(record).ok();
        ran
    }

    /// Returns once nothing that was run in `worktree` is still running.
    pub(crate) async fn end_leftovers(&self, worktree: &Path) {
        end_recorded(self.home.mark(worktree)).await;
    }

    /// Ends what the last daemon left running.
    pub(crate) async fn recover(&self) {
        let records = file::entries(&self.home.marks());
        futures::future::join_all(records.map(|record| end_recorded(record.path()))).await;
    }
}

async fn end_recorded(record: PathBuf) {
    let mark = fs::read(&record).ok().and_then(|bytes| Mark::decode(&*bytes).ok());
    if let Some(mark) = mark.filter(|mark| !mark.value.is_empty()) {
        mark.end_processes().await;
    }
    fs::remove_file(record).ok();
}
