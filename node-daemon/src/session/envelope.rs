//! The environment of a provider process: the daemon's own, less Harness's secrets, plus the envelope.

use std::{collections::BTreeMap, env, ffi::OsString};

use harness_proto::{Error, Result, identity::envelope, v1};

use crate::{
    Daemon, config,
    gateway::Capability,
    process::{MARK_VARIABLE, Mark},
    workspace::{REPOSITORY_VARIABLES, Workspace},
};

/// Set if the daemon was started from inside Claude Code. A member would take itself for that session's child.
const PARENT_AGENT_VARIABLES: [&str; 2] = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"];

pub struct Envelope<'a> {
    pub daemon: &'a Daemon,
    pub session: &'a v1::DesiredSession,
    pub turn: &'a v1::DesiredTurn,
    pub workspace: &'a Workspace,
    pub capability: &'a Capability,
    pub mark: &'a Mark,
}

impl Envelope<'_> {
    pub async fn environment(&self, provider: &config::Provider) -> Result<BTreeMap<OsString, OsString>> {
        let mut variables: BTreeMap<OsString, OsString> =
            env::vars_os().filter(|(name, _)| is_passed_on(name)).collect();
        let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);

        if self.workspace.lacks_git_identity().await? {
            for who in ["AUTHOR", "COMMITTER"] {
                set(&format!("GIT_{who}_NAME"), self.session.member.clone().into());
                set(&format!("GIT_{who}_EMAIL"), format!("{}@harness.invalid", self.session.member).into());
            }
        }
        for (name, value) in &provider.env {
            set(name, value.into());
        }
        let path = provider.env.get("PATH").map(OsString::from).or_else(|| env::var_os("PATH"));
        let folders = [self.daemon.home.bin()].into_iter().chain(path.iter().flat_map(env::split_paths));
        set("PATH", env::join_paths(folders).map_err(Error::internal)?);
        set("PWD", self.workspace.directory()?.into());

        set(MARK_VARIABLE, self.mark.value.clone().into());
        set(envelope::BIN, self.daemon.program.clone().into());
        set(envelope::SOCKET, self.daemon.home.gateway_socket()?.into());
        set(envelope::CAPABILITY, self.capability.0.clone().into());
        set(envelope::SPACE, self.daemon.space.clone().into());
        set(envelope::TEAM_RUN_ID, self.turn.team_run_id.clone().into());
        set(envelope::MEMBER_RUN_ID, self.turn.member_run_id.clone().into());
        if let Some(project) = &self.workspace.project {
            set(envelope::PROJECT, project.path.clone().into());
            set(envelope::PROJECT_ID, project.id.to_string().into());
        }
        if let Some(work) = &self.turn.work {
            set(envelope::WORK_ID, work.id.clone().into());
            set(envelope::WORK_VERSION, work.version.to_string().into());
        }
        if let Some(model) = &self.session.model {
            set("HARNESS_MODEL", model.into());
        }
        Ok(variables)
    }
}

fn is_passed_on(name: &OsString) -> bool {
    let withheld =
        REPOSITORY_VARIABLES.iter().chain(&PARENT_AGENT_VARIABLES).any(|withheld| name == withheld);
    !withheld && !name.as_encoded_bytes().starts_with(b"HARNESS_")
}
