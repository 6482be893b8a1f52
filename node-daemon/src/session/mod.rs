//! Sessions: one task for each, told what should be by the control plane.

mod attach;
mod envelope;
mod finishing;
mod launching;
mod ledger;
mod settling;
mod task;
mod turn;

use std::{collections::HashMap, sync::Arc};

use harness_proto::{
    Error, Result,
    v1::{self, report_request::Report},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

pub use self::attach::Attachments;
use self::ledger::Ledgers;
use crate::{
    config::home::NodeHome,
    gateway::Gateway,
    journal::{Journal, Record, Subject},
    workspace::Workspaces,
};

/// What the sessions' tasks share.
pub struct Sessions {
    pub home: NodeHome,
    /// The name of the Execution Space.
    pub space: String,
    pub journal: Arc<Journal>,
    pub gateway: Arc<Gateway>,
    pub workspaces: Arc<Workspaces>,
    pub ledgers: Ledgers,
    pub attachments: Arc<Attachments>,
    pub stopping: CancellationToken,
}

pub enum Update {
    Session(Box<v1::DesiredSession>),
    /// The database has been restored, and may never speak again of a session that is in a turn.
    NewEpoch,
}

/// Ends the processes that the last daemon left. Each session's task settles the turn that it was in.
pub async fn recover(journal: &Journal) -> Result<()> {
    let ended = journal.records().await?.into_iter().map(|(session, mut record)| async move {
        let Some(processes) = record.processes.take() else { return Ok(()) };
        processes.end_processes().await;
        let detached = std::mem::take(&mut record.attached)
            .then_some(Report::SessionAttached(v1::SessionAttached { attached: false }));
        journal.save(Subject { team: record.team_id.parse()?, session }, &record, detached).await
    });
    futures::future::try_join_all(ended).await.map(drop)
}

/// Passes each update to its session's task, and never waits for one. Returns when the daemon is stopping and
/// every session's processes are gone. A session fails only if the journal does, and that stops the node.
pub async fn supervise(node: &Arc<Sessions>, mut updates: mpsc::Receiver<Update>) -> Result<()> {
    let mut tasks: JoinSet<Result<()>> = JoinSet::new();
    let outcome = async {
        let mut records: HashMap<_, Record> = node.journal.records().await?.into_iter().collect();
        let mut sessions: HashMap<String, watch::Sender<v1::DesiredSession>> = HashMap::new();
        loop {
            let desired = tokio::select! {
                update = updates.recv() => match update {
                    Some(Update::Session(desired)) => *desired,
                    Some(Update::NewEpoch) => {
                        for session in sessions.values() {
                            session.send_modify(|stale| (stale.turn, stale.in_run) = (None, false));
                        }
                        continue;
                    }
                    None => return Ok(()),
                },
                Some(ended) = tasks.join_next() => {
                    ended.map_err(Error::internal)??;
                    continue;
                }
            };
            node.ledgers.update(&desired);
            if let Some(session) = sessions.get(&desired.id) {
                session.send_replace(desired);
                continue;
            }
            let subject = Subject { team: desired.team_id.parse()?, session: desired.id.parse()? };
            let record = records.remove(&subject.session).unwrap_or_default();
            let span = info_span!("session", team = desired.team, member = desired.member);
            let session = sessions.entry(desired.id.clone()).or_insert(watch::Sender::new(desired));
            tasks.spawn(task::run(node.clone(), subject, record, session.subscribe()).instrument(span));
        }
    };
    let outcome = outcome.await;
    node.stopping.cancel();
    tasks.join_all().await.into_iter().fold(outcome, Result::and)
}
