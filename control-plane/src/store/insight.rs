//! Insights, and searching them.

use harness_proto::{
    Result,
    ids::{InsightId, PersonId, Version},
    insight::RecordType,
};
use uuid::Uuid;

use super::{
    Page, Statement, Tx, rows,
    search::{self, query, vector},
    sql,
};
use crate::domain::insight::{Insight, InsightContent, Status};

const PAGE: i64 = 20;

macro_rules! select_insight {
    () => {
        "SELECT i.id, i.status, i.version, i.lesson, i.decided_by, i.created_at,
                (SELECT id FROM insight WHERE supersedes = i.id AND status IN ('current', 'superseded')) AS superseded_by,
                ARRAY(SELECT id FROM insight WHERE supersedes = i.id ORDER BY id DESC LIMIT 100) AS corrections
         FROM insight i "
    };
}

rows! { Insight { id, status, version, lesson, decided_by, superseded_by, corrections, created_at } }

pub async fn find(tx: &Tx, id: InsightId) -> Result<Option<Insight>> {
    tx.optional(sql!(concat!(select_insight!(), "WHERE i.id = $1"), id)).await
}

/// Puts the decisions on one Insight's corrections in order.
pub async fn lock(tx: &Tx, id: InsightId) -> Result<()> {
    tx.all::<()>(sql!("SELECT FROM insight WHERE id = $1 FOR NO KEY UPDATE", id)).await.map(drop)
}

/// With nothing `asked`, the newest come first. It needs a transaction.
pub async fn search(tx: &Tx, asked: &str, statuses: &[Status], offset: u32) -> Result<Page<Insight>> {
    let (statuses, offset) = (statuses.to_vec(), i64::from(offset));
    let statement = if asked.trim().is_empty() {
        const TEXT: &str =
            concat!(select_insight!(), "WHERE i.status = ANY($1) ORDER BY i.id DESC LIMIT $2 OFFSET $3");
        sql!(TEXT, statuses, PAGE + 1, offset)
    } else {
        const TEXT: &str = concat!(
            select_insight!(),
            ", (SELECT ", query!("websearch_to_tsquery", "$4"), " AS wanted) asked
             WHERE i.words @@ wanted AND i.status = ANY($1) ORDER BY ts_rank(i.words, wanted) DESC, i.id DESC LIMIT $2 OFFSET $3"
        );
        sql!(TEXT, statuses, PAGE + 1, offset, search::words(asked))
    };
    search::page(tx, statement, PAGE).await
}

/// The oldest of the corrections that are a person's to decide: of their own Insights, and of those of their Teams' agents.
pub async fn awaiting(tx: &Tx, person: PersonId) -> Result<Page<Insight>> {
    const TEXT: &str = concat!(
        select_insight!(),
        ", LATERAL (SELECT lesson -> 'author' AS author FROM insight WHERE id = i.supersedes OFFSET 0) original
         WHERE i.status = 'proposed' AND coalesce((author ->> 'person')::uuid = $1, EXISTS (
             SELECT FROM membership WHERE team_id = (author -> 'place' ->> 'team')::uuid AND person_id = $1 AND is_owner
               AND removed_at IS NULL))
         ORDER BY i.id LIMIT $2"
    );
    tx.page(sql!(TEXT, person, PAGE + 1), PAGE).await
}

/// The current Insights that share the most words with `text`, and at least two. Only the latest are looked at, so that
/// this needs no index.
pub async fn matching(tx: &Tx, text: &str, most: i64) -> Result<Vec<Insight>> {
    const TEXT: &str = concat!(
        select_insight!(),
        "JOIN (SELECT id, length(words) - length(ts_delete(words, stems)) AS shared
               FROM (SELECT id, words FROM insight WHERE status = 'current' ORDER BY id DESC LIMIT 2000) latest,
                    (SELECT tsvector_to_array(to_tsvector('english', $1)) AS stems OFFSET 0) asked
               ORDER BY shared DESC, id DESC LIMIT $2) best USING (id)
         WHERE shared >= 2 ORDER BY shared DESC, i.id DESC"
    );
    tx.all(sql!(TEXT, search::words(text), most)).await
}

/// The version that a record is at, if it exists. A Message has only one.
pub async fn version_of(tx: &Tx, kind: RecordType, id: Uuid) -> Result<Option<Version>> {
    let statement = match kind {
        RecordType::Work => sql!("SELECT version FROM work WHERE id = $1", id),
        RecordType::Message => sql!("SELECT 1::bigint FROM message WHERE id = $1", id),
        RecordType::Request => sql!("SELECT (record->>'version')::bigint FROM request WHERE id = $1", id),
        RecordType::Insight => sql!("SELECT version FROM insight WHERE id = $1", id),
    };
    tx.optional(statement).await
}

pub fn insert(id: InsightId, lesson: InsightContent) -> Statement {
    let locators = lesson.evidence.iter().map(|(_, locator)| &**locator);
    let rest: Vec<&str> =
        [&*lesson.limitations, &lesson.correction_reason].into_iter().chain(locators).collect();
    let (claim, rest) = (search::words(&lesson.claim), search::words(&rest.join("\n")));
    let status = if lesson.supersedes.is_some() { Status::Proposed } else { Status::Current };
    const TEXT: &str = concat!(
        "INSERT INTO insight (id, status, version, supersedes, words, lesson)
         VALUES ($1, $2, 1, $3, setweight(",
        vector!("$4"),
        ", 'A') || ",
        vector!("$5"),
        ", $6)"
    );
    sql!(TEXT, id, status, lesson.supersedes.map(|(id, _)| id), claim, rest, lesson)
}

pub fn set_status(id: InsightId, status: Status, decided_by: Option<String>) -> Statement {
    sql!(
        "UPDATE insight SET status = $2, version = version + 1, decided_by = coalesce($3, decided_by) WHERE id = $1",
        id,
        status,
        decided_by
    )
}
