//! Makes a restored backup safe to serve, though the Nodes have gone on since it was taken.

use std::time::SystemTime;

use harness_proto::{
    Result,
    ids::{DeliveryId, Seq},
    v1,
};

use crate::{
    domain::{
        control::State,
        delivery::Proof,
        event::EventKind,
        roster::HARNESS,
        run::{self, PauseReason},
        turn::Outcome,
    },
    service::{
        Service,
        call::{Dirty, TeamTx},
    },
    store::{self, session::LiveSession},
};

const WHY: &str = "the database was restored from a backup";

/// What an administrator has to check.
pub struct Restored {
    /// The Teams whose runs are now paused.
    pub paused: Vec<String>,
    /// The kind and name of each person, Node, ticket and open Request, which may have been revoked or decided since.
    pub grants: Vec<(String, String)>,
}

/// It is safe to repeat.
pub async fn restored(service: &Service) -> Result<Restored> {
    service.db.execute(store::restore::begin_epoch()).await?;
    let tx = service.db.connect().await?;
    let (teams, grants, now) =
        futures::try_join!(store::restore::teams(&tx), store::restore::grants(&tx), tx.now())?;
    drop(tx);
    // No counter can have come this far, also if the same backup has been restored before.
    let floor = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let mut paused = Vec::new();
    for team in teams {
        paused.extend(service.own_command(team, async |tx| tx.enter_epoch(floor).await).await?);
    }
    Ok(Restored { paused, grants })
}

impl TeamTx {
    /// Returns the Team's name if it has an open run.
    async fn enter_epoch(&mut self, floor: i64) -> Result<Option<String>> {
        let team = self.team.id;
        self.team.seq = self.team.seq.max(Seq(floor));
        self.record(HARNESS, EventKind::DatabaseRestored, None, "");
        self.db.write(store::restore::doubt_sessions(team, floor));
        for turn in store::turn::open(&self.db, team).await? {
            self.end_turn(&turn, Outcome::Lost);
            let member = self.team.name_of(turn.member).to_string();
            self.record(&member, EventKind::TurnEnded, None, format!("{}: {WHY}", Outcome::Lost));
            for control in store::control::unsettled(&self.db, team, Some(turn.member)).await? {
                if control.is_pending_in(turn.id) {
                    self.end_control(&control, &member, State::NotApplied, WHY.to_owned()).await?;
                }
            }
        }
        let Some(run) = self.team.open_run() else { return Ok(None) };
        self.pause(HARNESS, run, PauseReason::Restored, false);
        self.raise(&run::pause_alert(&self.team, WHY));
        Ok(Some(self.team.name.to_string()))
    }

    /// What the Node's journal does not have was never given, and is queued again.
    pub(crate) fn recalled(&mut self, session: &LiveSession, answer: &v1::Recalled) {
        let (given, missed): (Vec<DeliveryId>, Vec<DeliveryId>) =
            session.recall.iter().partition(|id| answer.given.contains(&id.to_string()));
        self.db.write(store::delivery::prove(self.team.id, given, Proof::Receipt));
        self.db.write(store::delivery::requeue(self.team.id, missed));
        self.db.write(store::restore::end_recall(session.fixed.id));
        self.mark(Dirty::Node);
    }
}
