//! What a picture of a run's board has room for. The Work is without its long texts.

use harness_proto::{
    Result,
    ids::{RunId, Seq, TeamId},
};

use super::{Page, Tx, sql, work::select_work};
use crate::domain::work::Work;

/// Up to `most` of each status: of final Work the latest, of open Work the most urgent, and of other Work the earliest.
pub async fn columns(tx: &Tx, team: TeamId, run: RunId, most: i64) -> Result<Vec<Work>> {
    // All open Work is in the latest run.
    const TEXT: &str = concat!(
        select_work!("w.status <> 'blocked'"),
        "w.id = ANY(ARRAY(
             (SELECT id FROM work WHERE team_id = $1 AND status = 'open' AND $2 = (SELECT latest_run_id FROM team WHERE id = $1)
              ORDER BY array_position('{urgent,high,normal,low}', priority::text), ready DESC, handle LIMIT $3)
             UNION ALL
             SELECT id FROM unnest('{in_progress,blocked,review}'::text[]) wanted, LATERAL (
                 SELECT id FROM work WHERE team_id = $1 AND run_id = $2 AND status = wanted ORDER BY seq LIMIT $3) first
             UNION ALL
             SELECT id FROM unnest('{done,cancelled}'::text[]) wanted, LATERAL (
                 SELECT id FROM work WHERE team_id = $1 AND run_id = $2 AND status = wanted ORDER BY seq DESC LIMIT $3) last))
         ORDER BY w.seq"
    );
    tx.all(sql!(TEXT, team, run, most)).await
}

/// How many of a run's done Works [`dependent`] looks at: the latest.
pub const DONE_IN_A_GRAPH: i64 = 500;

/// The Work that has dependencies: the unfinished first, and of that the most urgent.
pub async fn dependent(tx: &Tx, team: TeamId, run: RunId, most: i64) -> Result<Page<Work>> {
    const TEXT: &str = concat!(
        select_work!("true"),
        "w.id = ANY(ARRAY(
             SELECT id FROM (
                 SELECT id, status, priority, handle FROM work
                 WHERE team_id = $1 AND run_id = $2 AND status = ANY('{open,in_progress,blocked,review}'::text[])
                 UNION ALL
                 (SELECT id, status, priority, handle FROM work WHERE team_id = $1 AND run_id = $2 AND status = 'done'
                  ORDER BY seq DESC LIMIT $4)) w
             WHERE EXISTS (SELECT FROM work_dependency WHERE team_id = $1 AND work_id = w.id OFFSET 0)
             ORDER BY status = 'done', array_position('{urgent,high,normal,low}', priority::text), handle LIMIT $3))
         ORDER BY w.status = 'done', array_position('{urgent,high,normal,low}', w.priority::text), w.handle"
    );
    tx.page(sql!(TEXT, team, run, most + 1, DONE_IN_A_GRAPH), most).await
}

/// The Work that was there by the event `end`, with which `run` ended, and that belongs to a later run.
pub async fn taken_over(tx: &Tx, team: TeamId, (run, end): (RunId, Seq), most: i64) -> Result<Vec<Work>> {
    const TEXT: &str = concat!(
        select_work!("true"),
        "w.handle <= (SELECT work_handle FROM event WHERE team_id = $1 AND seq <= $3 AND kind = 'work_created'
                      ORDER BY seq DESC LIMIT 1)
         AND w.run_id = ANY(ARRAY(SELECT id FROM team_run
                                  WHERE team_id = $1 AND number > (SELECT number FROM team_run WHERE id = $2)))
         ORDER BY w.handle LIMIT $4"
    );
    tx.all(sql!(TEXT, team, run, end, most)).await
}
