//! Finding the Work that a plan's items stand for.

use harness_proto::{
    Result,
    ids::{TeamId, WorkId},
};

use super::{Statement, Tx, rows, sql};
use crate::domain::work::{Source, import::Known};

rows! {
    Known { work: (|row| Ok((row.read()?, row.get("owner_id")?))), digest: source_digest }
}

/// The newest Work from each source that has any, with the source's place in `keys`, from 1.
pub async fn by_source(tx: &Tx, team: TeamId, keys: Vec<Option<Vec<u8>>>) -> Result<Vec<(i64, Known)>> {
    let statement = sql!(
        "SELECT place, newest.* FROM unnest($2::bytea[]) WITH ORDINALITY wanted (key, place), LATERAL (
             SELECT id, handle, status, owner_id, source_digest FROM work
             WHERE team_id = $1 AND source_key = key ORDER BY handle DESC LIMIT 1) newest",
        team,
        keys,
    );
    tx.all(statement).await
}

/// The title and context of each Work of the latest run that has one of these titles, and no source.
pub async fn by_title(tx: &Tx, team: TeamId, titles: Vec<String>) -> Result<Vec<(String, String, Known)>> {
    let statement = sql!(
        "SELECT title, context, id, handle, status, owner_id, source_digest FROM work
         WHERE team_id = $1 AND source_key IS NULL AND title IN (SELECT unnest($2::text[]))
           AND (run_id = (SELECT latest_run_id FROM team WHERE id = $1) OR status NOT IN ('done', 'cancelled'))
         ORDER BY handle DESC",
        team,
        titles,
    );
    tx.all(statement).await
}

pub fn set_source(work: WorkId, source: Source) -> Statement {
    sql!(
        "UPDATE work SET source_key = $2, source = $3, source_digest = $4 WHERE id = $1",
        work,
        source.key(),
        source.name,
        source.digest
    )
}
