//! What surrounds a provider process: its environment, which is the daemon's own less Harness's secrets plus the
//! envelope, and below `full_access` its sandbox.

use std::{env, ffi::OsString, path::Path};

use harness_proto::{Error, Result, file, identity::envelope, trace, v1};

use super::launching::Setting;
use crate::{
    Daemon,
    config::Ceiling,
    gateway::Capability,
    process::{MARK_VARIABLE, Mark},
    provider::SETTINGS,
    runner::{self, Environment, PORT_BASE_VARIABLE},
    sandbox::Sandbox,
};

pub struct Envelope<'a> {
    pub daemon: &'a Daemon,
    pub session: &'a v1::DesiredSession,
    pub turn: Option<&'a v1::DesiredTurn>,
    pub setting: &'a Setting,
    /// One that is never granted, for a process that only shows its history.
    pub capability: &'a Capability,
    pub mark: &'a Mark,
}

impl Envelope<'_> {
    pub async fn environment(&self) -> Result<Environment> {
        let (Setting { workspace, provider, profile, ceiling, .. }, session) = (self.setting, self.session);
        let defaults = profile.environment().iter().map(|(name, value)| (name.into(), value.into()));
        let mut variables: Environment = defaults.chain(runner::inherited()).collect();
        let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);

        if workspace.lacks_git_identity().await? {
            for who in ["AUTHOR", "COMMITTER"] {
                set(&format!("GIT_{who}_NAME"), session.member.clone().into());
                set(&format!("GIT_{who}_EMAIL"), format!("{}@harness.invalid", session.member).into());
            }
        }
        for (name, value) in &provider.env {
            set(name, value.into());
        }
        let path = provider.env.get("PATH").map(OsString::from).or_else(|| env::var_os("PATH"));
        let folders = [self.daemon.home.bin()].into_iter().chain(path.iter().flat_map(env::split_paths));
        set("PATH", env::join_paths(folders).map_err(Error::internal)?);
        set("PWD", workspace.directory()?.into());
        set(PORT_BASE_VARIABLE, self.daemon.home.port_base(&workspace.directory()?)?.to_string().into());
        set(MARK_VARIABLE, self.mark.value.clone().into());
        if *ceiling < Ceiling::FullAccess {
            set("TMPDIR", "/tmp".into());
        }

        set(envelope::BIN, self.daemon.runner.program.clone().into());
        set(envelope::SOCKET, self.daemon.home.gateway_socket()?.into());
        set(envelope::CAPABILITY, self.capability.0.clone().into());
        set(envelope::SPACE, self.daemon.space.clone().into());
        set(envelope::TEAM_RUN_ID, self.turn.map_or(&session.team_run_id, |turn| &turn.team_run_id).into());
        set(
            envelope::MEMBER_RUN_ID,
            self.turn.map_or(&session.member_run_id, |turn| &turn.member_run_id).into(),
        );
        if let Some(project) = &workspace.project {
            set(envelope::PROJECT, project.path.clone().into());
            set(envelope::PROJECT_ID, project.id.to_string().into());
        }
        if let Some(work) = self.turn.and_then(|turn| turn.work.as_ref()) {
            set(envelope::WORK_ID, work.id.clone().into());
            set(envelope::WORK_VERSION, work.version.to_string().into());
        }
        if let Some(parent) = trace::current() {
            set(trace::VARIABLE, parent.into());
        }
        if let Some(model) = &session.model {
            set("HARNESS_MODEL", model.into());
        }
        Ok(variables)
    }

    pub async fn sandbox(&self, environment: &Environment) -> Result<Option<Sandbox>> {
        let (Setting { workspace, provider, profile, ceiling, .. }, home) = (self.setting, &self.daemon.home);
        if *ceiling == Ceiling::FullAccess {
            return Ok(None);
        }
        let state = profile.state(environment);
        state.iter().try_for_each(|folder| file::private_folder(folder))?;
        // A program that is given by its path needs what is beside it too, and one from npm its packages.
        let named = provider.command.iter().map(Path::new).filter(|path| path.is_absolute());
        let beside = named.flat_map(|path| {
            let packages = path.ancestors().filter(|folder| folder.ends_with("node_modules"));
            path.ancestors().take(2).chain(packages).map(Path::to_owned)
        });
        let mut sandbox = Sandbox {
            sealed: state.iter().flat_map(|folder| SETTINGS.map(|name| folder.join(name))).collect(),
            writable: state.into_iter().chain(provider.writable.clone()).collect(),
            own: [home.gateway_socket()?, home.bin(), self.daemon.runner.program.clone()]
                .map(|path| (path, false))
                .into(),
            ..self.daemon.runner.sandbox(environment)?
        };
        sandbox.readable.extend(beside);
        workspace.open_to(&mut sandbox, *ceiling == Ceiling::WorkspaceWrite).await?;
        Ok(Some(sandbox))
    }
}
