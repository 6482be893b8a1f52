//! What each run has spent on this Node, so that its budget holds with or without the control plane.
//!
//! The daemon knows of this Node's spending first, and the control plane's sums fill in the rest. Where other Nodes spend
//! from the same budget, each turn is held to its share as well.

use std::collections::HashMap;

use harness_proto::v1::{self, Allowance, Spend};
use parking_lot::Mutex;
use tokio::sync::watch;

/// By the ids of the Team and the run.
#[derive(Default)]
pub struct Ledgers(Mutex<HashMap<(String, String), Ledger>>);

#[derive(Clone, Default)]
pub struct Ledger(watch::Sender<Allowance>);

impl Ledgers {
    pub fn of(&self, session: &v1::DesiredSession, turn: &v1::DesiredTurn) -> Ledger {
        let (mut all, key) = (self.0.lock(), (session.team_id.clone(), turn.team_run_id.clone()));
        if !all.contains_key(&key) {
            all.retain(|(team, _), earlier| *team != key.0 || earlier.0.sender_count() > 1);
        }
        all.entry(key).or_default().clone()
    }

    /// Takes the limits that have just come from the control plane.
    pub fn update(&self, session: &v1::DesiredSession) {
        let Some(turn) = &session.turn else { return };
        let told = turn.allowance.unwrap_or_default();
        self.of(session, turn).0.send_modify(|known| {
            let spent = known.spent.unwrap_or_default().max(told.spent.unwrap_or_default());
            *known = Allowance { spent: Some(spent), ..told };
        });
    }
}

impl Ledger {
    pub fn add(&self, more: Spend) {
        self.0.send_modify(|known| known.spent = Some(known.spent.unwrap_or_default().plus(more)));
    }

    pub fn is_exhausted(&self) -> bool {
        is_exhausted(&self.0.borrow())
    }

    pub async fn exhausted(&self) {
        // The sender is `self`, so this cannot fail.
        self.0.subscribe().wait_for(is_exhausted).await.ok();
    }
}

pub fn is_exhausted(allowance: &Allowance) -> bool {
    let spent = allowance.spent.unwrap_or_default();
    allowance.tokens.is_some_and(|limit| spent.tokens >= limit)
        || allowance.microdollars.is_some_and(|limit| spent.microdollars >= limit)
}
