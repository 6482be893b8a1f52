//! Teams' integration branches.

use harness_proto::{Result, ids::TeamId};

use super::{Statement, Tx, rows, sql};
use crate::domain::{
    integration::{BranchStatus, Integration},
    team::Team,
};

/// From the table called `i`.
macro_rules! integration_columns {
    () => {
        "i.team_id AS integration_id, i.head, i.sync_seq, i.opening, i.last_sync, i.sync_failed, i.tip, i.base, i.behind,
         i.trouble, (SELECT id FROM work WHERE id = i.sync_work_id AND status NOT IN ('done', 'cancelled')) AS sync_work,
         i.base_commit, i.remote_ahead, i.checks, i.taken,
         (SELECT id FROM work WHERE team_id = i.team_id AND tests_untried ORDER BY seq LIMIT 1) AS untried"
    };
}
pub(super) use integration_columns;

rows! {
    Integration {
        head, sync: sync_seq, opening, last_sync, sync_failed, sync_work, seen: _, base_commit, taken, untried,
        checks: (|row| row.parse_all("checks")),
    }
    BranchStatus { tip, base, behind, remote_ahead, trouble }
}

/// `None` before the Team's first run in a git project, and after it is retired.
pub async fn get(tx: &Tx, team: TeamId) -> Result<Option<Integration>> {
    const TEXT: &str =
        concat!("SELECT ", integration_columns!(), " FROM integration i WHERE team_id = $1 AND NOT retired");
    tx.optional(sql!(TEXT, team)).await
}

pub fn save(team: &Team, integration: Integration) -> Statement {
    sql!(
        "INSERT INTO integration (team_id, node_id, head, sync_seq, opening, last_sync, sync_failed, sync_work_id,
                                  tip, base, behind, trouble, base_commit, remote_ahead, checks, taken)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)
         ON CONFLICT (team_id) DO UPDATE SET head = $3, sync_seq = $4, opening = $5, last_sync = $6, sync_failed = $7,
                                             sync_work_id = $8, tip = $9, base = $10, behind = $11, trouble = $12,
                                             base_commit = $13, remote_ahead = $14, checks = $15, taken = $16",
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
        integration.base_commit,
        integration.seen.remote_ahead,
        super::work::names(&integration.checks),
        integration.taken,
    )
}

pub fn retire(team: TeamId) -> Statement {
    sql!("UPDATE integration SET retired = true WHERE team_id = $1", team)
}
