//! Runs, and each member's part in them.

use harness_proto::{
    Result,
    ids::{MemberRunId, MembershipId, RunId, Seq, TeamId},
};
use uuid::Uuid;

use super::{DIRECTORY_PAGE, Page, Row, Statement, Tx, hold, insert, rows, session::fixed_columns, sql};
use crate::domain::{
    budget::Budget,
    run::{Counts, PauseReason, Run, Settings, Status},
    summary::{MemberRun, OpenTurn},
    team::{Member, Team},
    turn::History,
    work,
};

rows! {
    Run { id, number, objective, status, pause_reason, budget: _, unattended, until, summary, created_at }
    Budget {
        turns: budget_turns, tokens: budget_tokens, microdollars: budget_microdollars, work_turns: budget_work_turns,
        work_microdollars: budget_work_microdollars,
    }
    Counts { open, in_progress, blocked, review, done: done_count, cancelled: cancelled_count }
    MemberRun {
        id, name, role, kind, invited, leased, native_session_id, session: [session_id], fallback, hold, retired,
        is_offline, run_status,
        turn: [turn_id], history: (history), unacknowledged, unread, asked, usage: _,
        started_work: (|row| Ok(row.get::<Option<_>>("handle")?.zip(row.get("work_status")?))),
    }
    OpenTurn { started: turn_started, action, stalled, asking, work: turn_work }
}

fn history(row: &Row) -> Result<History> {
    let history: History = row.read()?;
    Ok(History { wait: history.wait.or(row.get("linked_wait")?), ..history })
}

pub async fn get(tx: &Tx, id: RunId) -> Result<Run> {
    tx.one(sql!("SELECT * FROM team_run WHERE id = $1", id)).await
}

pub async fn team_of(tx: &Tx, id: RunId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM team_run WHERE id = $1", id)).await
}

pub async fn team_of_member(tx: &Tx, id: MemberRunId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM member_run WHERE id = $1", id)).await
}

/// Newest first, each with only the start of its objective.
pub async fn list(tx: &Tx, team: TeamId, before: Option<i64>) -> Result<Page<Run>> {
    let statement = sql!(
        "SELECT id, number, left(objective, 200) AS objective, status, pause_reason, created_at, unattended, until, '' AS summary,
                budget_turns, budget_tokens, budget_microdollars, budget_work_turns, budget_work_microdollars FROM team_run
         WHERE team_id = $1 AND number < $2 ORDER BY number DESC LIMIT $3",
        team,
        before.unwrap_or(i64::MAX),
        DIRECTORY_PAGE + 1,
    );
    tx.page(statement, DIRECTORY_PAGE).await
}

/// Those of `runs` that are paused.
pub async fn paused(tx: &Tx, runs: Vec<RunId>) -> Result<Vec<Uuid>> {
    tx.all(sql!("SELECT id FROM team_run WHERE id = ANY($1) AND status = 'paused'", runs)).await
}

/// The events that belong to a run are those after the first number, up to the second.
/// The latest run has no end, so the runs of a Team share out all its events between them.
pub async fn event_range(tx: &Tx, id: RunId) -> Result<(Seq, Seq)> {
    let statement = sql!(
        "SELECT (SELECT ended_seq FROM team_run WHERE team_id = r.team_id AND number = r.number - 1) AS after,
                (SELECT r.ended_seq FROM team_run WHERE team_id = r.team_id AND number = r.number + 1) AS through
         FROM team_run r WHERE id = $1",
        id,
    );
    let (after, through): (Option<Seq>, Option<Seq>) = tx.one(statement).await?;
    Ok((after.unwrap_or_default(), through.unwrap_or(Seq(i64::MAX))))
}

/// Its Host's closing words, if it ended after that event.
pub async fn summary_after(tx: &Tx, id: RunId, after: Seq) -> Result<Option<String>> {
    tx.optional(sql!("SELECT left(summary, 4000) FROM team_run WHERE id = $1 AND ended_seq > $2", id, after))
        .await
}

/// Handles have no gaps, and the latest run has all the unfinished Work. So what is open is what is left over.
pub async fn counts(tx: &Tx, team: &Team, id: RunId) -> Result<Counts> {
    let statement = sql!(
        "SELECT started.*, r.done_count, r.cancelled_count,
                coalesce($2 - r.finished_before - r.done_count - r.cancelled_count - started.total, 0) AS open
         FROM team_run r, LATERAL (
             SELECT count(*) AS total, count(*) FILTER (WHERE status = 'in_progress') AS in_progress,
                    count(*) FILTER (WHERE status = 'blocked') AS blocked,
                    count(*) FILTER (WHERE status = 'review') AS review
             FROM unnest('{in_progress,blocked,review}'::text[]) wanted, LATERAL (
                 SELECT status FROM work WHERE team_id = r.team_id AND run_id = r.id AND status = wanted OFFSET 0) w) started
         WHERE r.id = $1",
        id,
        (team.latest_run == Some(id)).then_some(team.last_handle),
    );
    tx.one(statement).await
}

pub async fn members(tx: &Tx, team: TeamId, run: RunId) -> Result<Vec<MemberRun>> {
    let statement = sql!(
        concat!("SELECT r.*, m.name, m.role, ", fixed_columns!(), ", s.native_session_id, coalesce(s.fallback, 0) AS fallback,
                coalesce(a.kind, 'person') AS kind, coalesce(NOT a.joined, false) AS invited,
                ARRAY(SELECT leased.handle FROM lease l JOIN work leased ON leased.id = l.work_id
                      WHERE l.team_id = $1 AND l.member_id = m.id AND l.expires_at > now() ORDER BY 1) AS leased,
                (SELECT reason FROM linked_wait l WHERE l.team_id = $1 AND l.member_id = m.id
                   AND NOT EXISTS (SELECT FROM work WHERE id = l.work_id AND status IN ('review', 'done', 'cancelled'))
                 LIMIT 1) AS linked_wait, ",
        hold!(), " AS hold, extract(epoch FROM clock_timestamp() - r.last_ended_at)::float8 AS rested,
                (SELECT status FROM team_run WHERE id = $2) AS run_status,
                EXISTS (SELECT FROM node WHERE id = s.node_id AND NOT coalesce(online_until > now(), false)) AS is_offline,
                r.status = 'retired' AS retired, t.id AS turn_id, t.stalled, cardinality(t.question_ids) > 0 AS asking,
                t.started_at IS NOT NULL AS turn_started, t.action,
                (SELECT handle FROM work WHERE id = t.charged_id) AS turn_work, w.handle, w.status AS work_status, mail.*,
                (SELECT other.name FROM delivery d JOIN membership other ON other.team_id = $1 AND other.id = d.member_id
                 WHERE d.team_id = $1 AND d.awaited AND d.sender_id = m.id AND s.id IS NOT NULL
                   AND NOT EXISTS (SELECT FROM work WHERE id = d.holds_id AND status IN ('review', 'done', 'cancelled'))
                 LIMIT 1) AS asked
         FROM member_run r
         JOIN membership m ON m.team_id = $1 AND m.id = r.member_id
         LEFT JOIN agent a ON a.id = m.agent_id
         LEFT JOIN agent_session s ON s.agent_id = m.agent_id
         LEFT JOIN turn t ON t.team_id = $1 AND t.member_id = m.id AND t.outcome IS NULL AND t.run_id = $2
         LEFT JOIN LATERAL (
             SELECT handle, status FROM work
             WHERE team_id = $1 AND owner_id = m.id AND status IN ('in_progress', 'blocked', 'review') AND run_id = $2
             ORDER BY status = 'in_progress' DESC, status = 'blocked' DESC, seq DESC LIMIT 1) w ON true
         CROSS JOIN LATERAL (
             SELECT count(*) FILTER (WHERE lasts) AS unacknowledged, count(*) FILTER (WHERE state <> 'delivered') AS unread
             FROM delivery WHERE team_id = $1 AND member_id = m.id AND outstanding AND class = 'mail') mail
         WHERE r.team_id = $1 AND r.run_id = $2
         ORDER BY m.id"), team, run,
    );
    tx.all(statement).await
}

/// Stores the Team's newly opened run, and moves the unfinished Work into it.
pub fn open(team: &Team, id: RunId, objective: String) -> Vec<Statement> {
    let opened = [
        sql!(
            "INSERT INTO team_run (team_id, id, number, objective, status, finished_before)
             SELECT $1, $2, coalesce(max(number), 0) + 1, $3, 'running', coalesce(sum(done_count + cancelled_count), 0)
             FROM team_run WHERE team_id = $1",
            team.id,
            id,
            objective,
        ),
        sql!(
            "UPDATE work SET run_id = $2, declined_by = '{}' WHERE team_id = $1 AND status NOT IN ('done', 'cancelled')",
            team.id,
            id
        ),
        sql!("UPDATE team SET run_checks = $2, run_accepted_by = NULL WHERE id = $1", team.id, super::work::names(&team.run_checks)),
    ];
    opened.into_iter().chain(team.members.iter().filter_map(|member| join(team, member))).collect()
}

/// `None` outside a run.
pub fn join(team: &Team, member: &Member) -> Option<Statement> {
    let (run, id) = team.open_run().zip(member.member_run)?;
    Some(insert! { member_run { team_id: team.id, run_id: run, member_id: member.id, id: id } })
}

/// `status` is `active`, `closed` or `retired`.
pub fn set_member_status(team: TeamId, run: RunId, member: MembershipId, status: &'static str) -> Statement {
    sql!(
        "UPDATE member_run SET status = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        status
    )
}

pub fn end(id: RunId, status: Status, seq: Seq) -> Statement {
    sql!("UPDATE team_run SET status = $2, ended_seq = $3 WHERE id = $1", id, status, seq)
}

pub fn set_summary(id: RunId, summary: String) -> Statement {
    sql!("UPDATE team_run SET summary = $2 WHERE id = $1", id, summary)
}

pub fn configure(team: &Team, id: RunId, settings: Settings) -> Statement {
    sql!(
        "WITH own AS (UPDATE team SET run_accepted_by = $2 WHERE id = $1)
         UPDATE team_run SET unattended = coalesce($4, unattended), until = coalesce($5, until) WHERE id = $3",
        team.id,
        team.run_accepted_by,
        id,
        settings.unattended,
        settings.until,
    )
}

/// `None` ends the pause.
pub fn set_pause(id: RunId, reason: Option<PauseReason>) -> Statement {
    sql!(
        "UPDATE team_run SET pause_reason = $2::text, status = CASE WHEN $2 IS NULL THEN 'running' ELSE 'paused' END
         WHERE id = $1",
        id,
        reason,
    )
}

pub fn set_budget(id: RunId, budget: Budget) -> Statement {
    sql!(
        "UPDATE team_run SET budget_turns = $2, budget_tokens = $3, budget_microdollars = $4, budget_warned = false,
                             budget_work_turns = $5, budget_work_microdollars = $6
         WHERE id = $1",
        id,
        budget.turns,
        budget.tokens,
        budget.microdollars,
        budget.work_turns,
        budget.work_microdollars,
    )
}

pub fn set_warned(id: RunId) -> Statement {
    sql!("UPDATE team_run SET budget_warned = true WHERE id = $1", id)
}

pub fn count_finished(id: RunId, status: work::Status) -> Statement {
    sql!(
        "UPDATE team_run SET done_count = done_count + ($2 = 'done')::int,
                             cancelled_count = cancelled_count + ($2 = 'cancelled')::int
         WHERE id = $1",
        id,
        status,
    )
}
