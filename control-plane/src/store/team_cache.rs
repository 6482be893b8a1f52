//! The Teams that this replica has read. Every command needs its Team, and most find it as the last one left it.
//!
//! Nothing is used unless the Team's row still says that it is current: the members while the roster's id is the same,
//! and what they are busy with while the revision is.

use std::{collections::HashMap, time::SystemTime};

use harness_proto::{
    Result,
    ids::{Handle, MembershipId, Revision, RunId, Seq, TeamId},
};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Isolation, Statement, Tx, rows, sql, team};
use crate::domain::{
    loop_counters::LoopCounters,
    team::{InTurn, Team},
};

/// Past this many Teams it starts again, at the cost of one more round trip for each.
const MOST_TEAMS: usize = 4096;

/// What changes on a Team's row.
#[derive(Clone, Copy)]
pub struct TeamRow {
    pub revision: Revision,
    /// The time that this transaction's rows are stamped with.
    pub now: SystemTime,
    roster_id: Uuid,
    host: MembershipId,
    seq: Seq,
    last_handle: Handle,
    latest_run: Option<RunId>,
    run_is_open: bool,
    archived: bool,
    counters: LoopCounters,
}

/// A member's Work in progress, or its open turn and the Work which that is about.
struct Activity {
    member: MembershipId,
    handle: Option<Handle>,
    is_turn: bool,
}

rows! {
    TeamRow {
        revision, now, roster_id, host: host_id, seq, last_handle, latest_run: latest_run_id, run_is_open, archived, counters: _,
    }
    Activity { member, handle, is_turn }
}

/// Selects a [`TeamRow`]. A command locks it, and so takes its turn among the Team's commands.
pub fn select(id: TeamId, isolation: Isolation) -> Statement {
    macro_rules! team_row {
        () => {
            "SELECT revision, now(), roster_id, host_id, seq, last_handle, latest_run_id, run_is_open, archived,
                    mail_turns, loop_reported, fruitless_turns, stall_told, finish_told FROM team WHERE id = $1"
        };
    }
    match isolation {
        Isolation::Command => sql!(concat!(team_row!(), " FOR NO KEY UPDATE"), id),
        Isolation::Snapshot => sql!(team_row!(), id),
    }
}

#[derive(Default)]
pub struct TeamCache(Mutex<HashMap<TeamId, (Uuid, Revision, Team)>>);

impl TeamCache {
    /// The Team whose `row` `tx` has just selected.
    pub async fn get(&self, tx: &Tx, id: TeamId, row: TeamRow) -> Result<Team> {
        let known = self.0.lock().get(&id).filter(|(roster, ..)| *roster == row.roster_id).cloned();
        let TeamRow { host, seq, last_handle, latest_run, run_is_open, archived, counters, .. } = row;
        let (team, busy) = match known {
            // A replica of an earlier release raises no revision, but it moves one of the others.
            Some((_, revision, team))
                if (revision, team.seq, team.counters) == (row.revision, seq, counters) =>
            {
                if cfg!(debug_assertions) {
                    let stored = with_activities(team.clone(), activities(tx, id).await?);
                    let busy =
                        |team: &Team| Vec::from_iter(team.members.iter().map(|it| (it.working_on, it.turn)));
                    assert_eq!(
                        busy(&team),
                        busy(&stored),
                        "a command has not kept its Team in step with its writes"
                    );
                }
                return Ok(team);
            }
            Some((.., team)) => (team, activities(tx, id).await?),
            None => futures::try_join!(team::get(tx, id), activities(tx, id))?,
        };
        let team = Team { host, seq, last_handle, latest_run, run_is_open, archived, counters, ..team };
        let team = with_activities(team, busy);
        self.put(row, row.revision, team.clone());
        Ok(team)
    }

    /// `team` is how it stands at `revision`, with the roster that it had in `row`.
    pub fn put(&self, row: TeamRow, revision: Revision, team: Team) {
        let mut known = self.0.lock();
        if known.len() >= MOST_TEAMS {
            known.clear();
        }
        known.insert(team.id, (row.roster_id, revision, team));
    }
}

async fn activities(tx: &Tx, team: TeamId) -> Result<Vec<Activity>> {
    let statement = sql!(
        "SELECT owner_id AS member, handle, false AS is_turn FROM work
         WHERE team_id = $1 AND status = 'in_progress' AND NOT by_runner
         UNION ALL
         SELECT member_id, coalesce((SELECT handle FROM work WHERE id = t.charged_id), work_handle), true FROM turn t
         WHERE team_id = $1 AND outcome IS NULL",
        team
    );
    tx.all(statement).await
}

fn with_activities(mut team: Team, busy: Vec<Activity>) -> Team {
    for member in &mut team.members {
        let own = |is_turn: bool| busy.iter().find(|it| (it.member, it.is_turn) == (member.id, is_turn));
        member.working_on = own(false).and_then(|work| work.handle);
        member.turn = own(true).map_or(InTurn::No, |turn| InTurn::about(turn.handle));
    }
    team
}
