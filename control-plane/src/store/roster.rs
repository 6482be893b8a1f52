//! The rosters that this replica has read. Every command needs one, and they seldom change.
//!
//! A roster is used only while its id is the one on the Team's row, so a stale one never is.

use std::{collections::HashMap, sync::Mutex};

use harness_proto::{Result, ids::TeamId};
use uuid::Uuid;

use super::{Row, Tx, team};
use crate::{domain::team::Member, lock};

/// Past this many Teams it starts again, at the cost of one more query for each.
const MOST_TEAMS: usize = 4096;

#[derive(Default)]
pub struct Rosters(Mutex<HashMap<TeamId, (Uuid, Vec<Member>)>>);

impl Rosters {
    /// The members of the Team whose row `tx` has just selected.
    pub async fn of(&self, tx: &Tx, row: &Row) -> Result<Vec<Member>> {
        let (id, roster_id): (TeamId, Uuid) = (row.get("id")?, row.get("roster_id")?);
        if let Some((_, members)) = lock(&self.0).get(&id).filter(|(known, _)| *known == roster_id) {
            return Ok(members.clone());
        }
        let members = team::members(tx, id).await?;
        let mut known = lock(&self.0);
        if known.len() >= MOST_TEAMS {
            known.clear();
        }
        known.insert(id, (roster_id, members.clone()));
        Ok(members)
    }
}
