//! How text is made ready for PostgreSQL's full-text search, whatever the database's locale.
//!
//! Work and mail are found through the events that brought their texts. Those never change, so one index serves all three,
//! and no change to a Work's state has to be indexed again.

use harness_proto::{
    Result,
    ids::{Seq, TeamId},
    text::clip,
};
use unicode_width::UnicodeWidthChar;

use super::{Db, FromRow, Page, Statement, Tx, rows, sql};

const SEARCHED_BYTES: usize = 16_000;

/// A bitmap scan is the only way to read an index of words. Plans are kept, so it is allowed for this statement alone.
pub async fn page<T: FromRow>(tx: &Tx, statement: Statement, size: i64) -> Result<Page<T>> {
    tx.all::<()>(sql!("SET LOCAL enable_bitmapscan = on")).await?;
    let page = tx.page(statement, size).await?;
    tx.all::<()>(forbid_bitmaps()).await.map(|_| page)
}

/// As every connection does.
pub fn forbid_bitmaps() -> Statement {
    sql!("SET LOCAL enable_bitmapscan = off")
}

/// `more` is the text of the Work or the Message that the event brought.
pub fn text_of(detail: &str, more: &str) -> String {
    words(&clip(&format!("{}\n{more}", clip(detail, SEARCHED_BYTES)), SEARCHED_BYTES))
}

/// The SQL for an event's words: its `text` with the weight A, its kind and actor, and the id of its Team, `$1`.
macro_rules! event_words {
    () => {
        concat!(
            "setweight(",
            vector!("text"),
            ", 'A') || to_tsvector('english', replace(kind, '_', ' ') || ' ' || actor) || array_to_tsvector(ARRAY[$1::uuid::text])"
        )
    };
}
pub(super) use event_words;

/// In lower case, with paths taken apart. Scripts that put no spaces between words get them between characters, which are the wide ones.
pub fn words(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.to_lowercase().replace('/', " ").chars() {
        if c.width() == Some(2) { spaced.extend([' ', c, ' ']) } else { spaced.push(c) }
    }
    spaced
}

/// The SQL for a text's words: their English stems, and each as it is written.
macro_rules! vector {
    ($text:literal) => {
        concat!("(to_tsvector('english', ", $text, ") || to_tsvector('simple', ", $text, "))")
    };
}
pub(super) use vector;

/// The SQL for a query by stems, or as it is written if it has only words that English leaves out.
macro_rules! query {
    ($parser:literal, $text:literal) => {
        concat!(
            "CASE WHEN numnode(",
            $parser,
            "('english', ",
            $text,
            ")) > 0 THEN ",
            $parser,
            "('english', ",
            $text,
            ") ELSE ",
            $parser,
            "('simple', ",
            $text,
            ") END"
        )
    };
}
pub(super) use query;

struct WordlessEvent {
    team: TeamId,
    seq: Seq,
    detail: String,
    more: String,
}

rows! { WordlessEvent { team: team_id, seq, detail, more } }

/// Gives their words to the events that an earlier release has written.
pub async fn catch_up(db: &Db) -> Result<()> {
    loop {
        let statement = sql!(
            "SELECT team_id, seq, detail, left(coalesce(
                 (SELECT concat_ws(' ', title, context, completion_criteria) FROM work WHERE id = e.work_id AND e.kind = 'work_created'),
                 (SELECT body FROM message m WHERE m.team_id = e.team_id AND m.seq = e.seq), ''), $1) AS more
             FROM event e WHERE words IS NULL ORDER BY team_id, seq LIMIT 200",
            SEARCHED_BYTES as i32
        );
        let events: Vec<WordlessEvent> = db.connect().await?.all(statement).await?;
        if events.is_empty() {
            return Ok(());
        }
        for own in events.chunk_by(|a, b| a.team == b.team) {
            db.execute(sql!(
                concat!(
                    "UPDATE event SET words = ",
                    event_words!(),
                    " FROM unnest($2::bigint[], $3::text[]) AS old (number, text)
                         WHERE team_id = $1 AND seq = number AND words IS NULL"
                ),
                own[0].team,
                Vec::from_iter(own.iter().map(|it| it.seq)),
                Vec::from_iter(own.iter().map(|it| text_of(&it.detail, &it.more))),
            ))
            .await?;
        }
    }
}
