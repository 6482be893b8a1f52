//! How text is made ready for PostgreSQL's full-text search, whatever the database's locale.
//!
//! Work and mail are found through the events that brought their texts. Those never change, so one index serves all three,
//! and no change to a Work's state has to be indexed again.

use harness_proto::{Result, text::clip};
use unicode_width::UnicodeWidthChar;

use super::{FromRow, Page, Statement, Tx, sql};
use crate::domain::event::Event;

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

pub fn text_of(event: &Event) -> String {
    words(&clip(&format!("{}\n{}", clip(&event.detail, SEARCHED_BYTES), event.searched), SEARCHED_BYTES))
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
