//! Shows other parties' text without letting it act on a terminal or outgrow its place.

use std::{borrow::Cow, error::Error, fmt::Display, time::Duration};

/// What the last of an error's sources says. The layers above it seldom tell a user anything.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Writes control characters and bidirectional overrides as visible escapes. Tabs and line ends stay.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let acts = c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if acts && c != '\n' && c != '\t' {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// [`inert`] text on one line.
pub fn one_line(text: &str) -> String {
    inert(text).split_whitespace().collect::<Vec<&str>>().join(" ")
}

/// At most `most_bytes` of `text`, ending in `…` if anything was cut.
pub fn clip(text: &str, most_bytes: usize) -> Cow<'_, str> {
    if text.len() <= most_bytes {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(most_bytes.saturating_sub('…'.len_utf8()));
    Cow::Owned(format!("{}…", &text[..end]))
}

/// A size, for people.
pub fn megabytes(bytes: u64) -> String {
    format!("{} MB", bytes / 1_000_000)
}

/// Ends a quotation that is not whole.
pub const CUT_SHORT: &str = "(That is cut short.)\n";

/// Sets another party's text off line by line, so that none of it can pass for Harness's own in a prompt.
pub fn quoted(text: &str, most_bytes: usize) -> String {
    let lines: Vec<String> =
        inert(&clip(text, most_bytes + 4)).lines().map(|line| format!("> {line}")).collect();
    let whole = lines.join("\n");
    let is_whole = text.len().max(whole.len()) <= most_bytes;
    format!("{}\n{}", clip(&whole, most_bytes), if is_whole { "" } else { CUT_SHORT })
}

/// At most `most_bytes` of `text`, less its middle if it is longer.
pub fn both_ends(text: &str, most_bytes: usize) -> Cow<'_, str> {
    if text.len() <= most_bytes {
        return text.into();
    }
    format!("{}\n{}", clip(text, most_bytes / 2 - 1), ending(text, most_bytes / 2)).into()
}

/// The last lines of a log, in at most `most_bytes`.
pub fn ending(log: &str, most_bytes: usize) -> &str {
    const MOST_LINES: usize = 60;
    let log = log.trim_end();
    let by_lines = log.rmatch_indices('\n').nth(MOST_LINES - 1).map_or(0, |(at, _)| at + 1);
    &log[by_lines.max(log.ceil_char_boundary(log.len().saturating_sub(most_bytes)))..]
}

/// The first `most` items, and a count of the rest.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match (shown.is_empty(), items.count()) {
        (true, 0) => "none".to_owned(),
        (true, rest) => rest.to_string(),
        (false, 0) => shown.join(", "),
        (false, rest) => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Such as `1 file` and `2 files`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let (count, plural) = (count.to_string(), if noun.ends_with("ch") { "es" } else { "s" });
    format!("{count} {noun}{}", if count == "1" { "" } else { plural })
}

/// A length of time, roughly.
pub fn span(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// Whether it is the whole hash of a git object.
pub fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `text` as an HTTP(S) URL, if it is written as one.
pub fn web_address(text: &str) -> Option<url::Url> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let is_plain = !text.contains(|c: char| c.is_whitespace() || c.is_control());
    (is_plain && text.get(url.scheme().len()..)?.starts_with("://")).then_some(url)
}

/// Cents, or more digits for a sum that cents would hide.
pub fn dollars(amount: f64) -> String {
    format!("${amount:.*}", if amount > 0.0 && amount < 0.1 { 4 } else { 2 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_visible_and_other_text_stays() {
        assert_eq!(inert("a\u{1b}[2J\r\n\tб\r"), "a\\u{1b}[2J\n\tб\\u{d}");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("日本語のテキスト", 10), "日本…");
    }
}
