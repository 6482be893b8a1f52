//! Teams' integration branches.

use harness_proto::{Result, ids::TeamId};

use super::{Statement, Tx, sql};
use crate::domain::{
    integration::{BranchStatus, Integration},
    team::Team,
};

/// `None` before the Team's first run in a git project, and after it is retired.
pub async fn get(tx: &Tx, team: TeamId) -> Result<Option<Integration>> {
    let statement = sql!(
        "SELECT head, sync_seq, opening, last_sync, sync_failed, tip, base, behind, trouble,
                (SELECT id FROM work WHERE id = sync_work_id AND status NOT IN ('done', 'cancelled')) AS sync_work_id
         FROM integration WHERE team_id = $1 AND NOT retired",
        team,
    );
    tx.optional(statement, |row| {
        Ok(Integration {
            head: row.get("head")?,
            sync: row.get("sync_seq")?,
            opening: row.get("opening")?,
            last_sync: row.get("last_sync")?,
            sync_failed: row.get("sync_failed")?,
            sync_work: row.get("sync_work_id")?,
            seen: BranchStatus {
                tip: row.get("tip")?,
                base: row.get("base")?,
                behind: row.get("behind")?,
                trouble: row.get("trouble")?,
            },
        })
    })
    .await
}

pub fn save(team: &Team, integration: Integration) -> Statement {
    sql!(
        "INSERT INTO integration (team_id, node_id, head, sync_seq, opening, last_sync, sync_failed, sync_work_id,
                                  tip, base, behind, trouble)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
         ON CONFLICT (team_id) DO UPDATE SET head = $3, sync_seq = $4, opening = $5, last_sync = $6, sync_failed = $7,
                                             sync_work_id = $8, tip = $9, base = $10, behind = $11, trouble = $12",
        team.id,
        team.node,
        integration.head,
        integration.sync,
        integration.opening,
        integration.last_sync,
        integration.sync_failed,
        integration.sync_work,
        integration.seen.tip,
        integration.seen.base,
        integration.seen.behind,
        integration.seen.trouble,
    )
}

pub fn retire(team: TeamId) -> Statement {
    sql!("UPDATE integration SET retired = true WHERE team_id = $1", team)
}
