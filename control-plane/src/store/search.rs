//! How text is made ready for PostgreSQL's full-text search, whatever the database's locale.

use unicode_width::UnicodeWidthChar;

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
