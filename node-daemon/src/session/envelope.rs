//! What surrounds a provider process: its environment, which is the daemon's own less Harness's secrets plus the
//! envelope, and below `full_access` its sandbox.

use std::{
    env,
    ffi::{OsStr, OsString},
};

use harness_proto::{Error, Result, identity::envelope, trace, v1};

use super::{Sessions, launching::SessionConfig};
use crate::{
    config::{Environment, Grants},
    exec::{
        launcher::Launcher,
        process::{MARK_VARIABLE, Mark},
    },
    gateway::SessionToken,
    provider::{Logins, State},
    runner::{self, PORT_BASE_VARIABLE},
};

pub struct Envelope<'a> {
    pub node: &'a Sessions,
    pub session: &'a v1::DesiredSession,
    pub turn: Option<&'a v1::DesiredTurn>,
    pub config: &'a SessionConfig,
    /// One that is never granted, for a process that only shows its history.
    pub capability: &'a SessionToken,
    pub mark: &'a Mark,
}

impl Envelope<'_> {
    /// For when the session has no process. The provider's logins are kept in step until the second value is dropped.
    pub async fn launcher(&self) -> Result<(Launcher, Logins)> {
        let (SessionConfig { workspace, provider, profile, .. }, home) = (self.config, &self.node.home);
        let mut site = workspace.site()?;
        site.grants = site
            .grants
            .and(provider.grants())
            .and(Grants { variables: profile.variables(), ..Grants::default() });
        let mut launcher = site.launcher(self.node.workspaces.runner.program.clone()).await?;
        self.add_variables(&mut launcher.environment).await?;
        if let Some(sandbox) = &mut launcher.sandbox {
            sandbox.readable.push(home.bin());
            sandbox.sockets.push(home.gateway_socket()?);
            launcher.environment.extend(
                launcher
                    .environment
                    .get(OsStr::new("TMPDIR"))
                    .cloned()
                    .map(|it| ("CLAUDE_CODE_TMPDIR".into(), it)),
            );
        }
        let mut users = runner::inherited();
        users.extend(provider.env.iter().map(|(name, value)| (name.into(), value.into())));
        let state = State {
            profile: *profile,
            users,
            folder: workspace.folder().join("state"),
            shared: home.provider_logins(),
            resume: self.session.native_session_id.as_deref(),
        };
        state.prepare(&mut launcher).map(|logins| (launcher, logins))
    }

    async fn add_variables(&self, variables: &mut Environment) -> Result<()> {
        let (SessionConfig { workspace, provider, profile, .. }, session) = (self.config, self.session);
        for (name, value) in profile.environment() {
            variables.entry(name.into()).or_insert(value.into());
        }
        let path =
            provider.env.get("PATH").map(OsString::from).or(variables.get(OsStr::new("PATH")).cloned());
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
        let folders = [self.node.home.bin()].into_iter().chain(path.iter().flat_map(env::split_paths));
        set("PATH", env::join_paths(folders).map_err(Error::internal)?);
        set(PORT_BASE_VARIABLE, self.node.home.port_base(&workspace.directory()?)?.to_string().into());
        set(MARK_VARIABLE, self.mark.value.clone().into());

        set(envelope::BIN, self.node.workspaces.runner.program.clone().into());
        set(envelope::SOCKET, self.node.home.gateway_socket()?.into());
        set(envelope::CAPABILITY, self.capability.0.clone().into());
        set(envelope::SPACE, self.node.space.clone().into());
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
        Ok(())
    }
}
