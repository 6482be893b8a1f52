//! Starting and stopping a session's process. Each start takes the next generation, which fences the last.

use std::time::Duration;

use harness_proto::{Code, Result, identity::SessionClaim, ids::SessionGeneration, v1};

use super::{envelope::Envelope, task::Session};
use crate::{
    config::{self, Ceiling, Config, profile::Profile},
    exec::process::Mark,
    gateway::{Grant, Granted, SessionToken},
    journal::Subject,
    provider::{self, Launch, Provider},
    workspace::Workspace,
};

/// What the Node's configuration says about a session now.
pub struct SessionConfig {
    pub node: Config,
    pub workspace: Workspace,
    pub provider: config::Provider,
    pub profile: Profile,
    pub ceiling: Ceiling,
}

pub struct Running {
    pub provider: Box<dyn Provider>,
    /// What its envelope says. A process cannot be given a new one.
    member_run_id: String,
    work: Option<v1::TurnWork>,
    generation: SessionGeneration,
    _capability: Granted,
}

impl Running {
    /// Whether the control plane has moved the session on, and so takes no more of this process's calls.
    pub fn is_fenced(&self, session: &v1::DesiredSession) -> bool {
        self.generation.0 < session.generation
    }

    /// Whether it will do for `turn`. Only a turn that hands Work over promises the current version.
    pub fn fits(&self, session: &v1::DesiredSession, turn: &v1::DesiredTurn) -> bool {
        let same_work = |theirs: &v1::TurnWork| {
            self.work.as_ref().is_some_and(|ours| {
                ours.id == theirs.id && (!turn.delivers_work || ours.version == theirs.version)
            })
        };
        self.provider.native_session_id() == session.native_session_id.as_deref()
            && !self.is_fenced(session)
            && self.member_run_id == turn.member_run_id
            && turn.work.as_ref().is_none_or(same_work)
    }
}

impl Session {
    pub(super) fn config(&self, session: &v1::DesiredSession) -> Result<SessionConfig> {
        let node = Config::load(&self.node.home)?;
        let provider = node.provider(&session.provider)?;
        Ok(SessionConfig {
            workspace: self.workspace(&node, session)?,
            profile: Profile::of(&session.provider, &provider),
            ceiling: node.admit(session.permission())?,
            provider,
            node,
        })
    }

    pub(super) fn workspace(&self, config: &Config, session: &v1::DesiredSession) -> Result<Workspace> {
        Workspace::of(self.node.workspaces.clone(), config, self.subject, session)
    }

    /// Starts the provider on its native session, or on a new one if it has none.
    pub(super) async fn start_process(
        &mut self,
        session: &v1::DesiredSession,
        turn: &v1::DesiredTurn,
        config: &SessionConfig,
    ) -> Result<Running> {
        let (capability, granted) = self.grant(session, config).await?;
        let mut launch = self.plan_launch(session, Some(turn), config, &capability).await?;
        let provider = match provider::open(&launch).await {
            // A provider stores a session some time after it has begun, so there was nothing to lose.
            Err(error) if error.code == Code::NativeSessionMissing && !session.native_session_confirmed => {
                self.log.entry("session", "a new one begins, because the provider had not stored the last");
                launch.resume = None;
                provider::open(&launch).await?
            }
            opened => opened?,
        };
        let (member_run_id, work) = (turn.member_run_id.clone(), turn.work.clone());
        Ok(Running { provider, member_run_id, work, generation: self.generation, _capability: granted })
    }

    /// Journals the mark of the processes to come, and says how to start the first.
    pub(super) async fn plan_launch(
        &mut self,
        session: &v1::DesiredSession,
        turn: Option<&v1::DesiredTurn>,
        config: &SessionConfig,
        capability: &SessionToken,
    ) -> Result<Launch> {
        let mark = self.record.processes.insert(Mark::generate()).clone();
        self.save(None).await?;
        let envelope = Envelope { node: &self.node, session, turn, config, capability, mark: &mark };
        let (launcher, logins) = envelope.launcher().await?;
        self.logins = Some(logins);
        Ok(Launch {
            provider: config.provider.clone(),
            profile: config.profile,
            model: session.model.clone(),
            ceiling: config.ceiling,
            launcher,
            directory: config.workspace.directory()?,
            log: self.log.clone(),
            notes: self.node.home.logs().join(format!("{}.note", self.subject.session)),
            resume: session.native_session_id.clone(),
            for_history: false,
            start_deadline: Duration::from_secs(config.node.start_seconds.into()),
        })
    }

    /// Takes the session's next generation for a new capability. It waits for the control plane, however long that
    /// takes: no process starts unless it fences the last.
    pub(super) async fn grant(
        &mut self,
        session: &v1::DesiredSession,
        config: &SessionConfig,
    ) -> Result<(SessionToken, Granted)> {
        let (capability, Subject { team, session: id }) = (SessionToken::generate()?, self.subject);
        self.generation = self.generation.max(SessionGeneration(session.generation)).next();
        loop {
            let request = v1::OpenSessionRequest {
                team_id: team.to_string(),
                session_id: id.to_string(),
                generation: self.generation.0,
                capability_hash: capability.hash().into(),
                permission: session.permission,
            };
            let Err(error) = self.node.gateway.uplink.call_until_answered(request).await else { break };
            self.generation = SessionGeneration(error.number("session_generation").ok_or(error)?).next();
        }
        let claim = SessionClaim { team, session: id, generation: self.generation };
        let (member, workspace, log) = (session.member.clone(), config.workspace.clone(), self.log.clone());
        let granted = self.node.gateway.tokens.grant(&capability, Grant { claim, member, workspace, log });
        Ok((capability, granted))
    }

    /// Ends the provider and everything that it started. Its capability goes first.
    pub(super) async fn stop_process(&mut self) {
        let mut provider = self.running.take().map(|running| running.provider);
        if let Some(provider) = &mut provider {
            provider.close().await;
        }
        if let Some(mark) = self.record.processes.clone() {
            mark.end_processes().await;
            self.record.processes = None;
        }
        self.logins = None;
    }
}
