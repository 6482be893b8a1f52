//! Reads all that the turn rules look at, in one round trip, and stores what they remember.

use std::{collections::HashMap, time::Duration};

use harness_proto::{
    Result,
    ids::{MembershipId, RunId, Seq, TeamId},
};

use super::{Row, Statement, Tx, delivery, event, hold, request, run, sql, usage};
use crate::domain::{
    loop_counters::LoopCounters,
    turn::{Candidate, Continued, Failing, Fault, History, MemberState, OpenTurn, Shared, Situation},
};

/// `None` if the Team has no open run.
pub async fn load(tx: &Tx, team: TeamId) -> Result<Option<Situation>> {
    let (run, members, owned, shared, deliveries, linked_waits) = futures::try_join!(
        open_run(tx, team),
        standings(tx, team),
        owned_work(tx, team),
        shared_work(tx, team),
        delivery::live(tx, team),
        request::waits(tx, team),
    )?;
    let mut members: HashMap<MembershipId, MemberState> = members.into_iter().collect();
    for (owner, candidate) in owned {
        members.entry(owner).and_modify(|standing| standing.works.push(candidate));
    }
    Ok(run.map(|run| Situation { members, shared, deliveries, linked_waits, ..run }))
}

async fn open_run(tx: &Tx, team: TeamId) -> Result<Option<Situation>> {
    let statement = sql!(
        "SELECT r.status = 'paused' AS paused, r.budget_turns, r.budget_tokens, r.budget_microdollars, r.budget_warned,
                coalesce(n.online_until > now(), false) AS online, n.draining,
                extract(epoch FROM clock_timestamp() - t.moved_at)::float8 AS quiet_for,
                r.done_count + r.cancelled_count > 0 AS has_finished, coalesce(i.opening, false) AS opening,
                i.sync_seq IS NOT NULL
                OR EXISTS (SELECT FROM work WHERE team_id = $1 AND node_task = 'running') AS node_is_busy,
                EXISTS (SELECT FROM lease WHERE team_id = $1 AND expires_at > now()) AS runner_is_busy,
                EXISTS (SELECT FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled')) AS has_unfinished
         FROM team t JOIN node n ON n.id = t.node_id JOIN team_run r ON r.team_id = $1 AND r.ended_seq IS NULL
         LEFT JOIN integration i ON i.team_id = $1
         WHERE t.id = $1",
        team,
    );
    tx.optional(statement, |row| {
        Ok(Situation {
            paused: row.get("paused")?,
            budget: run::budget(row)?,
            warned: row.get("budget_warned")?,
            node_online: row.get("online")?,
            draining: row.get("draining")?,
            node_is_busy: row.get("node_is_busy")?,
            runner_is_busy: row.get("runner_is_busy")?,
            opening: row.get("opening")?,
            quiet_for: row.duration("quiet_for")?,
            has_unfinished_work: row.get("has_unfinished")?,
            has_finished_work: row.get("has_finished")?,
            ..Situation::default()
        })
    })
    .await
}

/// A member's open turn may be left from the last run. It is busy all the same.
async fn standings(tx: &Tx, team: TeamId) -> Result<Vec<(MembershipId, MemberState)>> {
    let statement = sql!( concat!("SELECT r.*, ", hold!(), " AS hold,
                coalesce(t.stalled OR cardinality(t.question_ids) > 0, false) AS standing_still,
                extract(epoch FROM clock_timestamp() - r.last_ended_at)::float8 AS rested,
                t.id IS NOT NULL AS in_turn, t.started_at IS NOT NULL AS started,
                CASE WHEN t.offered AND t.charged_id IS NULL THEN t.work_id END AS offered
         FROM member_run r
         JOIN membership m ON m.team_id = $1 AND m.id = r.member_id JOIN agent_session s ON s.agent_id = m.agent_id
         LEFT JOIN turn t ON t.team_id = $1 AND t.member_id = r.member_id AND t.outcome IS NULL
         WHERE r.team_id = $1 AND r.run_id = (SELECT latest_run_id FROM team WHERE id = $1)"), team,
    );
    tx.all(statement, |row| {
        let turn = OpenTurn {
            started: row.get("started")?,
            standing_still: row.get("standing_still")?,
            offered: row.get("offered")?,
        };
        let standing = MemberState {
            history: read_history(row)?,
            hold: row.optional_word("hold")?,
            turn: row.get::<bool>("in_turn")?.then_some(turn),
            works: Vec::new(),
            usage: usage::read(row)?,
        };
        Ok((row.get("member_id")?, standing))
    })
    .await
}

async fn owned_work(tx: &Tx, team: TeamId) -> Result<Vec<(MembershipId, Candidate)>> {
    let text = "SELECT w.owner_id, w.id AS work_id, w.handle AS work_handle, w.version, w.priority,
                w.status = 'in_progress' AS in_progress,
                w.id IN (SELECT charged_id FROM turn WHERE team_id = $1 AND outcome IS NULL AND interrupt
                                                       AND charged_id IS NOT NULL) AS occupied
         FROM agent_session s JOIN work w ON w.team_id = $1 AND w.owner_id = s.member_id
         WHERE s.team_id = $1 AND s.ended_at IS NULL AND w.status IN ('open', 'in_progress') AND w.ready";
    tx.all(sql!(text, team), |row| {
        let candidate = Candidate {
            work: event::subject(row)?,
            in_progress: row.get("in_progress")?,
            priority: row.word("priority")?,
            occupied: row.get("occupied")?,
        };
        Ok((row.get("owner_id")?, candidate))
    })
    .await
}

/// For each managed member that is free, and each set of roles that Work asks for, the best eight that are not on offer.
/// If other members take all of those, their turns bring another look. `asked` hops along the index `work_to_offer` from
/// one set of roles to the next, so this does not grow with the board.
async fn shared_work(tx: &Tx, team: TeamId) -> Result<Vec<Shared>> {
    let text = "WITH RECURSIVE
         unowned AS NOT MATERIALIZED (
             SELECT * FROM work
             WHERE team_id = $1 AND status = 'open' AND owner_id IS NULL AND claim_mode = 'team_claim' AND ready),
         asked (roles) AS (
             (SELECT eligible_roles FROM unowned ORDER BY 1 LIMIT 1)
             UNION ALL SELECT (SELECT eligible_roles FROM unowned WHERE eligible_roles > roles ORDER BY 1 LIMIT 1)
                       FROM asked WHERE roles IS NOT NULL)
         SELECT DISTINCT best.* FROM asked, agent_session s, LATERAL (
             SELECT id AS work_id, handle AS work_handle, version, priority, eligible_roles,
                    declined_by || creator_id AS declined_by
             FROM unowned WHERE eligible_roles = roles AND s.member_id <> ALL(declined_by || creator_id)
               AND id <> ALL(ARRAY(SELECT work_id FROM turn
                                   WHERE team_id = $1 AND outcome IS NULL AND offered AND charged_id IS NULL))
             ORDER BY array_position('{urgent,high,normal,low}', priority::text), handle LIMIT 8) best
         WHERE s.team_id = $1 AND s.ended_at IS NULL AND roles IS NOT NULL
           AND NOT EXISTS (SELECT FROM turn WHERE team_id = $1 AND member_id = s.member_id AND outcome IS NULL)
           AND NOT EXISTS (SELECT FROM work WHERE team_id = $1 AND owner_id = s.member_id AND status = 'in_progress')";
    tx.all(sql!(text, team), |row| {
        Ok(Shared {
            work: event::subject(row)?,
            priority: row.word("priority")?,
            roles: row.get("eligible_roles")?,
            declined_by: row.get("declined_by")?,
        })
    })
    .await
}

pub async fn history(tx: &Tx, team: TeamId, run: RunId, member: MembershipId) -> Result<History> {
    let statement = sql!(
        "SELECT *, 0::float8 AS rested FROM member_run WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
    );
    tx.one(statement, read_history).await
}

pub(super) fn read_history(row: &Row) -> Result<History> {
    let continued = row.get::<Option<_>>("continued_work_id")?.zip(row.get("continued_version")?);
    let failed = row.get::<Option<String>>("failure")?.zip(row.get::<Option<Seq>>("failed_seq")?);
    let (continuations, failures, given_up) =
        (row.get("continuations")?, row.get("failures")?, row.get("given_up")?);
    let fault = row.optional_word("fault")?.unwrap_or(Fault::Passing);
    let resets_in = row.get::<Option<f64>>("resets_in")?.map(|_| row.duration("resets_in")).transpose()?;
    Ok(History {
        held: row.get("held_seq")?,
        last_outcome: row.optional_word("last_outcome")?,
        rested: row.duration("rested")?,
        cleared: row.get("cleared")?,
        owes_news: row.get("owes_news")?,

        wait: row.get("wait")?,
        continued: continued.map(|(work, version)| Continued { work, version, times: continuations }),
        failing: failed.map(|(cause, seq)| Failing {
            times: failures,
            cause,
            seq,
            fault,
            resets_in,
            given_up,
        }),
    })
}

pub fn save_history(team: TeamId, run: RunId, member: MembershipId, history: History) -> Statement {
    let (continued, failing) = (history.continued, history.failing.as_ref());
    sql!(
        "UPDATE member_run SET last_outcome = $4, cleared = $5, owes_news = $6, held_seq = $7, wait = $8,
                continued_work_id = $9, continued_version = $10, continuations = $11,
                failures = $12, failure = $13, failed_seq = $14, given_up = $15,
                last_ended_at = now() - make_interval(secs => $16), fault = $17, resets_in = $18
         WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        history.last_outcome.map(|outcome| outcome.word()),
        history.cleared,
        history.owes_news,
        history.held,
        history.wait.clone(),
        continued.map(|so_far| so_far.work),
        continued.map(|so_far| so_far.version),
        continued.map_or(0, |so_far| so_far.times),
        failing.map_or(0, |failing| failing.times),
        failing.map(|failing| failing.cause.clone()),
        failing.map(|failing| failing.seq),
        failing.is_some_and(|failing| failing.given_up),
        history.rested.as_secs_f64(),
        failing.map(|failing| failing.fault.word()),
        failing.and_then(|failing| failing.resets_in).map(|delay| delay.as_secs_f64()),
    )
}

pub fn set_wait(team: TeamId, run: RunId, member: MembershipId, reason: String) -> Statement {
    sql!(
        "UPDATE member_run SET wait = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        reason
    )
}

pub fn hold_back(team: TeamId, run: RunId, member: MembershipId, seq: Seq) -> Statement {
    sql!(
        "UPDATE member_run SET held_seq = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        seq
    )
}

/// The way is clear again for `member`, or for everyone, with all their continuations and retries.
pub fn clear(team: TeamId, run: RunId, member: Option<MembershipId>) -> Statement {
    sql!(
        "UPDATE member_run SET cleared = true, held_seq = NULL, continuations = 0, failures = 0, failure = NULL,
                               failed_seq = NULL, given_up = false
         WHERE team_id = $1 AND run_id = $2 AND member_id = coalesce($3, member_id)",
        team,
        run,
        member,
    )
}

pub(super) fn read_counters(row: &Row) -> Result<LoopCounters> {
    Ok(LoopCounters {
        mail_turns: row.get("mail_turns")?,
        loop_reported: row.get("loop_reported")?,
        fruitless_turns: row.get("fruitless_turns")?,
        stall_told: row.word("stall_told")?,
        finish_told: row.word("finish_told")?,
    })
}

pub fn save_counters(team: TeamId, counters: LoopCounters) -> Statement {
    sql!(
        "UPDATE team SET mail_turns = $2, loop_reported = $3, fruitless_turns = $4, stall_told = $5, finish_told = $6
         WHERE id = $1",
        team,
        counters.mail_turns,
        counters.loop_reported,
        counters.fruitless_turns,
        counters.stall_told.word(),
        counters.finish_told.word(),
    )
}

/// The Teams whose time to be looked at has come, in which a lease has run out, or for which there is post.
pub async fn due(tx: &Tx) -> Result<Vec<TeamId>> {
    let statement = sql!(
        "(SELECT id FROM team WHERE due_at <= now() ORDER BY due_at LIMIT 1000)
         UNION SELECT team_id FROM lease WHERE expires_at <= now()
         UNION SELECT team_id FROM post WHERE team_id IS NOT NULL"
    );
    tx.all(statement, |row| row.get("id")).await
}

pub fn set_due(team: TeamId, delay: Option<Duration>) -> Statement {
    sql!(
        "UPDATE team SET due_at = clock_timestamp() + make_interval(secs => $2) WHERE id = $1",
        team,
        delay.map(|delay| delay.as_secs_f64()),
    )
}
