//! Sessions: one task for each, told what should be by the control plane.

mod envelope;
mod ledger;
mod task;
mod turn;

use std::{collections::HashMap, sync::Arc};

use harness_proto::{
    Error, Result,
    v1::{self, TurnOutcome, report_request::Report},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tracing::{Instrument, info, info_span};

pub use self::ledger::Ledgers;
use crate::{
    Daemon,
    journal::{Record, Subject},
};

/// Settles what the last daemon left: its processes are ended, and a turn that it was in is reported lost.
pub async fn recover(daemon: &Daemon) -> Result<()> {
    let settle = daemon.journal.records().await?.into_iter().map(|(session, mut record)| async move {
        match record.processes.take() {
            Some(processes) => processes.end_processes().await,
            None if !record.turn_is_open => return Ok(()),
            None => {}
        }
        let lost = std::mem::take(&mut record.turn_is_open).then(|| {
            info!(%session, turn = record.last_turn_id, "a turn was cut short when the last daemon stopped");
            Report::TurnEnded(v1::TurnEnded {
                turn_id: record.last_turn_id.clone(),
                outcome: TurnOutcome::Lost.into(),
                detail: "the daemon stopped during the turn".to_owned(),
                ..Default::default()
            })
        });
        daemon.journal.save(Subject { team: record.team_id.parse()?, session }, &record, lost).await
    });
    futures::future::try_join_all(settle).await.map(drop)
}

/// Passes each update to its session's task, and never waits for one. Returns when the daemon is stopping and
/// every session's processes are gone. A session fails only if the journal does, and that stops the daemon.
pub async fn supervise(daemon: &Arc<Daemon>, mut updates: mpsc::Receiver<v1::DesiredSession>) -> Result<()> {
    let mut tasks: JoinSet<Result<()>> = JoinSet::new();
    let outcome = async {
        let mut records: HashMap<_, Record> = daemon.journal.records().await?.into_iter().collect();
        let mut sessions: HashMap<String, watch::Sender<v1::DesiredSession>> = HashMap::new();
        loop {
            let desired = tokio::select! {
                update = updates.recv() => match update {
                    Some(desired) => desired,
                    None => return Ok(()),
                },
                Some(ended) = tasks.join_next() => {
                    ended.map_err(Error::internal)??;
                    continue;
                }
            };
            daemon.ledgers.update(&desired);
            if let Some(session) = sessions.get(&desired.id) {
                session.send_replace(desired);
                continue;
            }
            let subject = Subject { team: desired.team_id.parse()?, session: desired.id.parse()? };
            let record = records.remove(&subject.session).unwrap_or_default();
            let span = info_span!("session", team = desired.team, member = desired.member);
            let session = sessions.entry(desired.id.clone()).or_insert(watch::Sender::new(desired));
            tasks.spawn(task::run(daemon.clone(), subject, record, session.subscribe()).instrument(span));
        }
    };
    let outcome = outcome.await;
    daemon.stopping.cancel();
    tasks.join_all().await.into_iter().fold(outcome, Result::and)
}
