//! Insights, and searching them.

use harness_proto::{
    Result,
    ids::{InsightId, Version},
    insight::RecordType,
};
use tokio_postgres::types::Json;
use uuid::Uuid;

use super::{
    Page, Row, Statement, Tx,
    search::{self, query, vector},
    sql,
};
use crate::domain::insight::{Insight, Lesson, Status};

const PAGE: i64 = 20;

macro_rules! select_insight {
    () => {
        "SELECT i.id, i.status, i.version, i.lesson, i.decided_by, i.created_at,
                (SELECT id FROM insight WHERE supersedes = i.id AND status IN ('current', 'superseded')) AS superseded_by,
                ARRAY(SELECT id FROM insight WHERE supersedes = i.id ORDER BY id DESC LIMIT 100) AS corrections
         FROM insight i "
    };
}

fn read(row: &Row) -> Result<Insight> {
    Ok(Insight {
        id: row.get("id")?,
        status: row.word("status")?,
        version: row.get("version")?,
        lesson: row.record("lesson")?,
        decided_by: row.get("decided_by")?,
        superseded_by: row.get("superseded_by")?,
        corrections: row.get("corrections")?,
        created_at: row.get("created_at")?,
    })
}

pub async fn find(tx: &Tx, id: InsightId) -> Result<Option<Insight>> {
    tx.optional(sql!(concat!(select_insight!(), "WHERE i.id = $1"), id), read).await
}

/// Puts the decisions on one Insight's corrections in order.
pub async fn lock(tx: &Tx, id: InsightId) -> Result<()> {
    tx.all(sql!("SELECT FROM insight WHERE id = $1 FOR NO KEY UPDATE", id), |_| Ok(())).await.map(drop)
}

/// A bitmap scan is the only way to read the index of words.
pub fn allow_search() -> Statement {
    sql!("SET LOCAL enable_bitmapscan = on")
}

/// Without `text`, the newest come first. Its transaction begins with [`allow_search`].
pub async fn search(tx: &Tx, text: &str, statuses: &[Status], offset: u32) -> Result<Page<Insight>> {
    let (statuses, offset): (Vec<&str>, i64) =
        (statuses.iter().map(|status| status.word()).collect(), offset.into());
    let statement = if text.trim().is_empty() {
        sql!(
            concat!(select_insight!(), "WHERE i.status = ANY($1) ORDER BY i.id DESC LIMIT $2 OFFSET $3"),
            statuses,
            PAGE + 1,
            offset
        )
    } else {
        let wanted = concat!(
            select_insight!(),
            ", (SELECT ", query!("websearch_to_tsquery", "$4"), " AS wanted) asked
             WHERE i.words @@ wanted AND i.status = ANY($1) ORDER BY ts_rank(i.words, wanted) DESC, i.id DESC LIMIT $2 OFFSET $3"
        );
        sql!(wanted, statuses, PAGE + 1, offset, search::words(text))
    };
    Ok(Page::of(tx.all(statement, read).await?, PAGE))
}

/// The version that a record is at, if it exists. A Message has only one.
pub async fn version_of(tx: &Tx, kind: RecordType, id: Uuid) -> Result<Option<Version>> {
    let text = match kind {
        RecordType::Work => "SELECT version FROM work WHERE id = $1",
        RecordType::Message => "SELECT 1::bigint AS version FROM message WHERE id = $1",
        RecordType::Request => "SELECT (record->>'version')::bigint AS version FROM request WHERE id = $1",
        RecordType::Insight => "SELECT version FROM insight WHERE id = $1",
    };
    tx.optional(sql!(text, id), |row| row.get("version")).await
}

pub fn insert(id: InsightId, lesson: Lesson) -> Statement {
    let locators = lesson.evidence.iter().map(|(_, locator)| &**locator);
    let rest: Vec<&str> =
        [&*lesson.limitations, &lesson.correction_reason].into_iter().chain(locators).collect();
    let (claim, rest) = (search::words(&lesson.claim), search::words(&rest.join("\n")));
    let status = if lesson.supersedes.is_some() { Status::Proposed } else { Status::Current };
    sql!(
        concat!(
            "INSERT INTO insight (id, status, version, supersedes, words, lesson)
             VALUES ($1, $2, 1, $3, setweight(",
            vector!("$4"),
            ", 'A') || ",
            vector!("$5"),
            ", $6)"
        ),
        id,
        status.word(),
        lesson.supersedes.map(|(id, _)| id),
        claim,
        rest,
        Json(lesson),
    )
}

pub fn set_status(id: InsightId, status: Status, decided_by: Option<String>) -> Statement {
    sql!(
        "UPDATE insight SET status = $2, version = version + 1, decided_by = coalesce($3, decided_by) WHERE id = $1",
        id,
        status.word(),
        decided_by
    )
}
