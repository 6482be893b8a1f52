//! An operator at a session's keyboard. Its turns wait meanwhile.

use std::collections::HashMap;

use harness_proto::{
    Code, Result,
    ids::SessionId,
    v1::{self, report_request::Report},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::Status;

use super::task::Session;
use crate::{config::profile::Profile, gateway::Granted, provider::Ending, workspace::Occupancy};

/// The operator's call. They have handed the session back when it is closed.
pub type AttachCall = mpsc::Sender<Result<v1::AttachResponse, Status>>;

/// The way to each session's task.
#[derive(Default)]
pub struct Attachments(Mutex<HashMap<SessionId, mpsc::Sender<AttachCall>>>);

impl Attachments {
    pub(super) fn register(&self, session: SessionId) -> mpsc::Receiver<AttachCall> {
        let (sender, receiver) = mpsc::channel(4);
        let mut all = self.0.lock();
        all.retain(|_, task| !task.is_closed());
        all.insert(session, sender);
        receiver
    }

    pub fn ask(&self, session: SessionId, call: AttachCall) -> Result<()> {
        self.0.lock().get(&session).and_then(|task| task.try_send(call).ok()).ok_or_else(|| {
            Code::NotFound.because(
                "this machine's daemon does not hold that session",
                "Run this on the session's own Node, while it is connected.",
            )
        })
    }
}

impl Session {
    /// Returns when the operator has handed it back. An error is the journal's.
    pub(super) async fn attach(&mut self, session: &v1::DesiredSession, call: AttachCall) -> Result<()> {
        if call.is_closed() {
            return Ok(());
        }
        self.stop_process().await;
        let (reply, _capability, occupancy) = match self.plan_attachment(session).await {
            Ok(opened) => opened,
            Err(refusal) => {
                call.try_send(Err(refusal.into())).ok();
                return Ok(());
            }
        };
        self.set_attached(true).await?;
        call.try_send(Ok(reply)).ok();
        loop {
            self.decline_interrupted_turn().await?;
            tokio::select! {
                Ok(()) = self.desired.changed() => {}
                () = call.closed() => break,
                () = occupancy.evicted.cancelled() => {
                    let taken = Code::InvalidTransition.because(
                        format!("the Work in {}'s worktree has passed to another member", session.member),
                        "`harness work history` says where its uncommitted files are saved.",
                    );
                    call.try_send(Err(taken.into())).ok();
                    break;
                }
            }
        }
        self.stop_process().await;
        drop(occupancy);
        self.set_attached(false).await
    }

    /// A turn may have been on its way as the operator attached. Once it is interrupted, others wait for its end.
    async fn decline_interrupted_turn(&mut self) -> Result<()> {
        let desired = self.desired.borrow_and_update().clone();
        let waiting =
            desired.turn.as_ref().filter(|turn| turn.id != self.record.last_turn_id && !turn.started);
        let Some(turn) = waiting.filter(|turn| turn.interrupt) else { return Ok(()) };
        (self.record.last_turn_id, self.record.turn_is_open) = (turn.id.clone(), true);
        self.abandon_turn(&desired, Ending::interrupted()).await
    }

    async fn set_attached(&mut self, attached: bool) -> Result<()> {
        self.log.entry("operator", if attached { "takes the keyboard" } else { "hands it back" });
        self.record.attached = attached;
        self.save(Some(Report::SessionAttached(v1::SessionAttached { attached }))).await
    }

    async fn plan_attachment(
        &mut self,
        session: &v1::DesiredSession,
    ) -> Result<(v1::AttachResponse, Granted, Occupancy)> {
        let config = self.config(session)?;
        let flag = config.profile.attach_argument().ok_or_else(|| {
            Code::CapabilityUnsupported.because(
                format!(
                    "the provider {} has no interface of its own that Harness knows how to open",
                    session.provider
                ),
                "Watch it with `harness team-run logs`, and write to it with `harness team-run send`.",
            )
        })?;
        let native = session.native_session_id.clone().ok_or_else(|| {
            Code::NotReady.because(
                format!("{} has had no turn yet, so it has no session to open", session.member),
                "Send it mail first.",
            )
        })?;
        config.workspace.tidy().await?;
        let (capability, granted) = self.grant(session, &config).await?;
        let launch = self.plan_launch(session, None, &config, &capability).await?;
        let mut command =
            launch.located(Profile::plain_command(&config.provider).chain(&[flag.to_owned(), native]))?;
        if launch.launcher.sandbox.is_some() {
            command = launch.launcher.reaper_arguments(command)?;
            command.insert(0, launch.launcher.reaper.clone().into());
        }
        let reply = v1::AttachResponse {
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            environment: launch.variables().collect(),
            directory: launch.directory.display().to_string(),
        };
        Ok((reply, granted, config.workspace.occupy()))
    }
}
