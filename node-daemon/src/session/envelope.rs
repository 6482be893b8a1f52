//! What surrounds a provider process: its environment, which is the daemon's own less Harness's secrets plus the
//! envelope, and below `full_access` its sandbox.

use std::{env, ffi::OsStr};

use harness_proto::{Error, Result, identity::envelope, trace, v1};

use super::{Sessions, launching::SessionConfig};
use crate::{
    config::Grants,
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
        let for_its_login = Grants { variables: profile.variables(), ..Grants::default() };
        site.grants = site.grants.and(provider.grants()).and(for_its_login);
        let mut launcher = site.launcher(self.node.workspaces.runner.program.clone()).await?;
        self.add_variables(&mut launcher).await?;
        if let Some(sandbox) = &mut launcher.sandbox {
            sandbox.readable.push(home.bin());
            sandbox.sockets.push(home.gateway_socket()?);
            if let Some(temporary) = launcher.environment.get(OsStr::new("TMPDIR")).cloned() {
                launcher.set("CLAUDE_CODE_TMPDIR", temporary);
            }
        }
        let state = State {
            profile: *profile,
            users: runner::inherited_by(provider),
            folder: workspace.folder().join("state"),
            shared: home.provider_logins(),
            resume: self.session.native_session_id.as_deref(),
        };
        state.prepare(&mut launcher).map(|logins| (launcher, logins))
    }

    async fn add_variables(&self, launcher: &mut Launcher) -> Result<()> {
        let Self { node, session, turn, config, capability, mark } = *self;
        let SessionConfig { workspace, provider, profile, .. } = config;
        for (name, value) in profile.environment() {
            launcher.environment.entry(name.into()).or_insert(value.into());
        }
        for (name, value) in workspace.lent_identity(&session.member).await? {
            launcher.set(&name, value);
        }
        for (name, value) in &provider.env {
            launcher.set(name, value);
        }
        let path = launcher.environment.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths);
        let path = env::join_paths([node.home.bin()].into_iter().chain(path)).map_err(Error::internal)?;
        launcher.set("PATH", path);
        launcher.set(PORT_BASE_VARIABLE, node.home.port_base(&workspace.root()?)?.to_string());
        launcher.set("PWD", workspace.directory()?);
        launcher.set(MARK_VARIABLE, &mark.value);

        launcher.set(envelope::BIN, &node.workspaces.runner.program);
        launcher.set(envelope::SOCKET, node.home.gateway_socket()?);
        launcher.set(envelope::CAPABILITY, &capability.0);
        launcher.set(envelope::SPACE, &node.space);
        launcher.set(envelope::TEAM_RUN_ID, turn.map_or(&session.team_run_id, |it| &it.team_run_id));
        launcher.set(envelope::MEMBER_RUN_ID, turn.map_or(&session.member_run_id, |it| &it.member_run_id));
        if let Some(project) = &workspace.project {
            launcher.set(envelope::PROJECT, &project.path);
            launcher.set(envelope::PROJECT_ID, project.id.to_string());
        }
        if let Some(work) = turn.and_then(|turn| turn.work.as_ref()) {
            launcher.set(envelope::WORK_ID, &work.id);
            launcher.set(envelope::WORK_VERSION, work.version.to_string());
        }
        if let Some(parent) = trace::current() {
            launcher.set(trace::VARIABLE, parent);
        }
        if let Some(model) = &session.model {
            launcher.set("HARNESS_MODEL", model);
        }
        Ok(())
    }
}
