//! Work once it is final: what a report says of it, and what has been reverted, copied or taken.

use std::time::SystemTime;

use harness_proto::{
    Result,
    ids::{Handle, NodeId, RunId, Seq, TeamId, WorkId},
    limits::PAGE_ROWS,
};

use super::{Page, Statement, Tx, rows, sql};
use crate::domain::work::{WorkSummary, retrying::Copies};

/// What a report needs besides the Work without its long texts.
pub struct Finished {
    pub handle: Handle,
    pub seq: Seq,
    /// The start of its summary; or, if it is cancelled, of the reason.
    pub account: String,
    pub returns: i64,
    pub seconds: Option<i64>,
    pub tests_untried: bool,
    pub tests_fail_alone: Option<bool>,
}

rows! { Finished { handle, seq, account, returns, seconds, tests_untried, tests_fail_alone } }

/// What has become final or was reverted after that event, in order. With `ids`, only those, and what has not landed.
pub async fn finished(tx: &Tx, team: TeamId, after: Seq, ids: Vec<WorkId>) -> Result<Page<Finished>> {
    macro_rules! select_where {
        ($condition:literal) => {
            concat!(
                "SELECT w.handle, w.seq, left(CASE WHEN w.status = 'done' THEN w.result_summary ELSE w.reason END, 16000) AS account,
                        w.tests_untried, w.tests_fail_alone, history.returns,
                        extract(epoch FROM coalesce(history.ended, now()) - least(w.began_at, history.began))::bigint AS seconds
                 FROM (SELECT * FROM work WHERE team_id = $1 AND status IN ('done', 'cancelled') AND seq > $2", $condition, "
                       ORDER BY seq LIMIT $3) w, LATERAL (
                     SELECT count(*) FILTER (WHERE kind IN ('work_returned', 'work_changes_requested')) AS returns,
                            min(at) FILTER (WHERE kind IN ('work_claimed', 'work_started', 'work_submitted')) AS began,
                            min(at) FILTER (WHERE version = w.version) AS ended
                     FROM event WHERE team_id = $1 AND work_id = w.id) history
                 ORDER BY w.seq"
            )
        };
    }
    let limit = PAGE_ROWS as i64;
    let statement = match ids.is_empty() {
        true => sql!(select_where!(""), team, after, limit + 1),
        false => sql!(
            select_where!(" AND (id = ANY($4) OR assessment ->> 'landed' IS NULL)"),
            team,
            after,
            limit + 1,
            ids
        ),
    };
    tx.page(statement, limit).await
}

/// The last event before the first change that any of these Works has had for the last time.
pub async fn seq_before_works(tx: &Tx, team: TeamId, ids: Vec<WorkId>) -> Result<Seq> {
    tx.one(sql!("SELECT coalesce(min(seq) - 1, 0) FROM work WHERE team_id = $1 AND id = ANY($2)", team, ids))
        .await
}

/// The last event before that time, by halving: their times rise with their numbers, and have no index.
pub async fn seq_before_time(tx: &Tx, team: TeamId, time: SystemTime, last: Seq) -> Result<Seq> {
    let statement = sql!(
        "WITH RECURSIVE search (low, high) AS (
             SELECT 0::bigint, $3::bigint
             UNION ALL
             SELECT CASE WHEN is_before THEN middle ELSE low END, CASE WHEN is_before THEN high ELSE middle - 1 END
             FROM search, LATERAL (SELECT (low + high + 1) / 2 AS middle) half, LATERAL (
                 SELECT coalesce((SELECT at < $2 FROM event WHERE team_id = $1 AND seq = middle), true) AS is_before) look
             WHERE low < high)
         SELECT max(low) FROM search",
        team,
        time,
        last,
    );
    tx.one(statement).await
}

/// These Works and all that depend on them, directly or through others: the last to have changed first.
pub async fn with_dependents(tx: &Tx, team: TeamId, ids: Vec<WorkId>) -> Result<Vec<WorkId>> {
    let statement = sql!(
        "WITH RECURSIVE reached (id) AS (
             SELECT unnest($2::uuid[])
             UNION
             SELECT edge.work_id FROM reached JOIN work_dependency edge ON edge.team_id = $1 AND edge.depends_on_id = reached.id)
         SELECT w.id FROM reached JOIN work w ON w.id = reached.id ORDER BY w.seq DESC",
        team,
        ids,
    );
    tx.all(statement).await
}

pub async fn copies(tx: &Tx, team: TeamId, originals: Vec<WorkId>) -> Result<Copies> {
    let statement = sql!(
        "SELECT source_id, id, handle, status FROM work
         WHERE team_id = $1 AND source_id = ANY($2) AND status <> 'cancelled' AND reverted_by IS NULL ORDER BY handle",
        team,
        originals,
    );
    Ok(tx.all::<(WorkId, WorkSummary)>(statement).await?.into_iter().collect())
}

/// The Work that is unfinished, or was done after that event.
pub async fn untaken(tx: &Tx, team: TeamId, after: Seq) -> Result<Vec<Handle>> {
    let statement = sql!(
        "SELECT handle FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled')
         UNION ALL
         SELECT handle FROM work WHERE team_id = $1 AND status IN ('done', 'cancelled') AND status = 'done' AND seq > $2",
        team,
        after,
    );
    tx.all(statement).await
}

pub async fn count_partly_done(tx: &Tx, run: RunId) -> Result<i64> {
    tx.one(sql!("SELECT count(*) FROM work WHERE run_id = $1 AND status = 'done' AND result <> 'done'", run))
        .await
}

/// The latest candidates to have landed from a helper's Node.
pub async fn landed_from(tx: &Tx, team: TeamId, node: NodeId) -> Result<Vec<String>> {
    let statement = sql!(
        "SELECT candidate_revision FROM work WHERE team_id = $1 AND status IN ('done', 'cancelled') AND helper_node_id = $2
           AND assessment ->> 'landed' IS NOT NULL AND candidate_revision IS NOT NULL ORDER BY seq DESC LIMIT 20000",
        team,
        node,
    );
    tx.all(statement).await
}

pub fn set_reverted(work: WorkId, by: Handle, seq: Seq) -> Statement {
    sql!("UPDATE work SET reverted_by = $2, seq = $3, tests_untried = false WHERE id = $1", work, by, seq)
}

pub fn ask_to_try_tests(work: WorkId) -> Statement {
    sql!("UPDATE work SET tests_untried = true WHERE id = $1", work)
}

pub fn set_tests_tried(team: TeamId, work: WorkId, fail: Option<bool>) -> Statement {
    sql!(
        "UPDATE work SET tests_untried = false, tests_fail_alone = $3 WHERE team_id = $1 AND id = $2 AND tests_untried",
        team,
        work,
        fail
    )
}
