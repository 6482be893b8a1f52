//! Turns, and what the turn rules need to know about an idle member.

use std::{collections::HashMap, time::Duration};

use harness_proto::{
    Result,
    ids::{DeliveryId, MemberRunId, MembershipId, RunId, Seq, TeamId, TurnId, WorkId},
};

use super::{Statement, Tx, delivery, event, is_ready, sql};
use crate::domain::{
    event::Subject,
    turn::{Candidate, Continued, Failing, Outcome, Standing},
};

/// A turn that has not ended.
#[derive(Clone)]
pub struct Turn {
    pub id: TurnId,
    pub run: RunId,
    pub member: MembershipId,
    pub member_run: MemberRunId,
    pub work: Option<Subject>,
    pub delivers_work: bool,
    pub deliveries: Vec<DeliveryId>,
    pub prompt: String,
    pub started: bool,
    pub interrupt: bool,
}

pub async fn open(tx: &Tx, team: TeamId, only: Option<TurnId>) -> Result<Vec<Turn>> {
    let statement = sql!(
        "SELECT t.*, t.work_version AS version, t.started_at IS NOT NULL AS started, r.id AS member_run_id
         FROM turn t JOIN member_run r USING (team_id, run_id, member_id)
         WHERE t.team_id = $1 AND t.outcome IS NULL AND ($2::uuid IS NULL OR t.id = $2)",
        team,
        only,
    );
    tx.all(statement, |row| {
        Ok(Turn {
            id: row.get("id")?,
            run: row.get("run_id")?,
            member: row.get("member_id")?,
            member_run: row.get("member_run_id")?,
            work: row.get::<Option<WorkId>>("work_id")?.map(|_| event::subject(row)).transpose()?,
            delivers_work: row.get("delivers_work")?,
            deliveries: row.get("delivery_ids")?,
            prompt: row.get("prompt")?,
            started: row.get("started")?,
            interrupt: row.get("interrupt")?,
        })
    })
    .await
}

pub async fn standings(
    tx: &Tx,
    team: TeamId,
    run: RunId,
    members: Vec<MembershipId>,
) -> Result<HashMap<MembershipId, Standing>> {
    let histories = sql!(
        "SELECT *, extract(epoch FROM clock_timestamp() - failed_at)::float8 AS failed_seconds_ago FROM member_run
         WHERE team_id = $1 AND run_id = $2 AND member_id = ANY($3)",
        team,
        run,
        members.clone(),
    );
    let candidates = sql!(
        concat!(
            "SELECT w.owner_id, w.id AS work_id, w.handle AS work_handle, w.version, w.priority,
                    w.status = 'in_progress' AS in_progress,
                    w.id IN (SELECT work_id FROM turn
                             WHERE team_id = $1 AND outcome IS NULL AND interrupt AND work_id IS NOT NULL) AS occupied
             FROM work w WHERE w.team_id = $1 AND w.owner_id = ANY($2) AND w.status IN ('open', 'in_progress') AND ",
            is_ready!()
        ),
        team,
        members.clone(),
    );
    let (histories, candidates, deliveries) = futures::try_join!(
        tx.all(histories, |row| {
            let (work, version): (Option<_>, Option<_>) =
                (row.get("continued_work_id")?, row.get("continued_version")?);
            let (times, failures): (i64, i64) = (row.get("continuations")?, row.get("failures")?);
            let failed: (Option<Seq>, Option<f64>) = (row.get("failed_seq")?, row.get("failed_seconds_ago")?);
            let standing = Standing {
                last_outcome: row.optional_word("last_outcome")?,
                continued: work.zip(version).map(|(work, version)| Continued { work, version, times }),
                failing: failed.0.zip(failed.1).map(|(last_seq, seconds)| Failing {
                    times: failures.try_into().unwrap_or(u32::MAX),
                    last_seq,
                    since_last: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
                }),
                ..Standing::default()
            };
            Ok((row.get("member_id")?, standing))
        }),
        tx.all(candidates, |row| {
            let candidate = Candidate {
                work: event::subject(row)?,
                in_progress: row.get("in_progress")?,
                priority: row.word("priority")?,
                occupied: row.get("occupied")?,
            };
            Ok((row.get::<MembershipId>("owner_id")?, candidate))
        }),
        delivery::outstanding(tx, team, members),
    )?;

    let mut standings: HashMap<MembershipId, Standing> = histories.into_iter().collect();
    for (owner, candidate) in candidates {
        standings.entry(owner).or_default().works.push(candidate);
    }
    for delivery in deliveries {
        standings.entry(delivery.to).or_default().deliveries.push(delivery);
    }
    Ok(standings)
}

pub fn insert(team: TeamId, turn: &Turn, continued: Option<Continued>) -> [Statement; 2] {
    [
        sql!(
            "INSERT INTO turn (team_id, id, run_id, member_id, work_id, work_handle, work_version, delivers_work,
                               delivery_ids, prompt)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            team,
            turn.id,
            turn.run,
            turn.member,
            turn.work.map(|work| work.id),
            turn.work.map(|work| work.handle),
            turn.work.map(|work| work.version),
            turn.delivers_work,
            turn.deliveries.clone(),
            turn.prompt.clone(),
        ),
        sql!(
            "UPDATE member_run SET continued_work_id = $4, continued_version = $5, continuations = $6
             WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
            team,
            turn.run,
            turn.member,
            continued.map(|so_far| so_far.work),
            continued.map(|so_far| so_far.version),
            continued.map_or(0, |so_far| so_far.times),
        ),
    ]
}

pub fn start(team: TeamId, turn: &Turn) -> [Statement; 2] {
    [
        sql!("UPDATE turn SET started_at = now() WHERE team_id = $1 AND id = $2", team, turn.id),
        sql!(
            "UPDATE member_run SET turns = turns + 1 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
            team,
            turn.run,
            turn.member,
        ),
    ]
}

pub struct Ending {
    pub outcome: Outcome,
    pub detail: String,
    pub tokens: i64,
    pub committed: bool,
}

pub fn end(team: TeamId, turn: &Turn, ending: Ending, seq: Seq) -> [Statement; 2] {
    let failure = (ending.outcome == Outcome::Failed).then_some(ending.detail);
    [
        sql!("UPDATE turn SET outcome = $3, prompt = '' WHERE team_id = $1 AND id = $2", team, turn.id, ending.outcome.word()),
        sql!(
            "UPDATE member_run
             SET last_outcome = $4, tokens = tokens + $5, continuations = CASE WHEN $6 THEN 0 ELSE continuations END,
                 failure = $7::text, failures = CASE WHEN $7 IS NULL THEN 0 ELSE failures + 1 END,
                 failed_seq = CASE WHEN $7 IS NOT NULL THEN $8::bigint END,
                 failed_at = CASE WHEN $7 IS NOT NULL THEN now() END
             WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
            team,
            turn.run,
            turn.member,
            ending.outcome.word(),
            ending.tokens,
            ending.committed,
            failure,
            seq,
        ),
    ]
}

/// Asks for open turns to be stopped: those of `member`, or everyone's; those about `work`, or all of them.
pub fn interrupt(team: TeamId, member: Option<MembershipId>, work: Option<WorkId>) -> Statement {
    sql!(
        "UPDATE turn SET interrupt = true
         WHERE team_id = $1 AND outcome IS NULL AND ($2::uuid IS NULL OR member_id = $2)
           AND ($3::uuid IS NULL OR work_id = $3)",
        team,
        member,
        work,
    )
}
