//! What turns use. Each amount goes to the turn, to its member's part in the run, and to the Work that it is on.

use harness_proto::{
    Result,
    ids::{MembershipId, RunId, Seq, TeamId, WorkId},
};

use super::{Statement, Tx, rows, sql, turn::Turn};
use crate::domain::budget::Usage;

rows! { Usage { turns, unpriced_turns, tokens, microdollars } }

pub async fn of_run(tx: &Tx, team: TeamId, run: RunId) -> Result<Usage> {
    let statement = sql!(
        "SELECT turns, unpriced_turns, tokens, microdollars FROM member_run WHERE team_id = $1 AND run_id = $2",
        team,
        run,
    );
    Ok(tx.all::<Usage>(statement).await?.into_iter().sum())
}

/// Of the runs that had not ended by that event.
pub async fn of_runs_after(tx: &Tx, team: TeamId, after: Seq) -> Result<Usage> {
    let statement = sql!(
        "SELECT own.* FROM team_run r, LATERAL (
             SELECT turns, unpriced_turns, tokens, microdollars FROM member_run WHERE team_id = $1 AND run_id = r.id OFFSET 0) own
         WHERE r.team_id = $1 AND (r.ended_seq IS NULL OR r.ended_seq > $2)",
        team,
        after,
    );
    Ok(tx.all::<Usage>(statement).await?.into_iter().sum())
}

pub fn add(team: TeamId, turn: &Turn, more: Usage) -> Statement {
    sql!(
        "WITH own AS (
             UPDATE turn SET tokens = tokens + $7, microdollars = microdollars + $8 WHERE team_id = $1 AND id = $2
             RETURNING charged_id),
         charged AS (
             UPDATE work SET turns = turns + $5, unpriced_turns = unpriced_turns + $6, tokens = tokens + $7,
                             microdollars = microdollars + $8, began_at = coalesce(began_at, now())
             WHERE id = (SELECT charged_id FROM own))
         UPDATE member_run SET turns = turns + $5, unpriced_turns = unpriced_turns + $6, tokens = tokens + $7,
                               microdollars = microdollars + $8
         WHERE team_id = $1 AND run_id = $3 AND member_id = $4",
        team,
        turn.id,
        turn.run,
        turn.member,
        more.turns,
        more.unpriced_turns,
        more.tokens,
        more.microdollars,
    )
}

/// From now on `member`'s open turn is spent on `work`, and counts as one of its turns.
pub fn charge_to(team: TeamId, member: MembershipId, work: WorkId) -> Statement {
    sql!(
        "WITH moved AS (
             UPDATE turn SET charged_id = $3
             WHERE team_id = $1 AND member_id = $2 AND outcome IS NULL AND charged_id IS DISTINCT FROM $3
             RETURNING started_at, priced)
         UPDATE work SET turns = turns + 1, unpriced_turns = unpriced_turns + (NOT moved.priced)::int,
                         began_at = coalesce(began_at, moved.started_at)
         FROM moved WHERE id = $3 AND moved.started_at IS NOT NULL",
        team,
        member,
        work,
    )
}
