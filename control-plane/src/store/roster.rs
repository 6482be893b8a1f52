//! The rosters that this replica has read. Every command needs one, and they seldom change.
//!
//! A roster is used only while its id is the one on the Team's row, so a stale one never is.

use std::collections::HashMap;

use harness_proto::{Result, ids::TeamId};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Row, Tx, team};
use crate::domain::team::Team;

/// Past this many Teams it starts again, at the cost of one more round trip for each.
const MOST_TEAMS: usize = 4096;

/// Each Team as it was first read. Only its members, names and project are used again.
#[derive(Default)]
pub struct Rosters(Mutex<HashMap<TeamId, (Uuid, Team)>>);

impl Rosters {
    /// The Team whose row `tx` has just selected.
    pub async fn team(&self, tx: &Tx, id: TeamId, row: &Row) -> Result<Team> {
        let roster_id: Uuid = row.get("roster_id")?;
        if let Some((_, known)) = self.0.lock().get(&id).filter(|(known, _)| *known == roster_id) {
            return team::refresh(known.clone(), row);
        }
        let team = team::get(tx, id).await?;
        let mut known = self.0.lock();
        if known.len() >= MOST_TEAMS {
            known.clear();
        }
        known.insert(id, (roster_id, team.clone()));
        Ok(team)
    }
}
