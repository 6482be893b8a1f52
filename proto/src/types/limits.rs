//! The stated limits, and the checks that refuse what is past them.

use std::num::NonZeroU32;

use crate::{Code, Result};

pub const NAME_CHARS: usize = 64;
pub const TITLE_CHARS: usize = 500;
pub const DIRECT_MESSAGE_CHARS: usize = 4000;
/// A context, summary, reason, objective or message body.
pub const TEXT_BYTES: usize = 256 << 10;
/// One entry of a list, such as a path or an artifact ref.
pub const ENTRY_BYTES: usize = 4 << 10;
pub const LIST_ENTRIES: usize = 100;
pub const IDEMPOTENCY_KEY_BYTES: usize = 256;
pub const TEAM_MEMBERS: usize = 256;
pub const FALLBACKS: usize = 8;
pub const MODEL_BYTES: usize = 256;
pub const DEPENDENCIES: usize = 1000;
/// Of a Work's own, and again of a project's.
pub const GATES: usize = 32;
/// A check's log keeps this much of its start, and as much of its end.
pub const LOG_END_BYTES: usize = 512 << 10;
pub const BUNDLE_BYTES: u64 = 256 << 20;
/// For one recipient.
pub const QUEUED_DELIVERIES: usize = 10_000;
/// From one person or member, to one replica.
pub const CALLS_PER_SECOND: NonZeroU32 = NonZeroU32::new(200).unwrap();
/// From one network address, to one replica.
pub const ENROLMENTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(120).unwrap();
/// The longest that one call waits for news.
pub const WAIT_MS: u32 = 30_000;
pub const IMPORT_WORKS: usize = 10_000;
pub const IMPORT_BYTES: usize = 16 << 20;
pub const BRIEFING_BYTES: usize = 6000;
pub const MEMBER_BRIEFING_BYTES: usize = 1500;
pub const INSTRUCTIONS_BYTES: usize = 4 << 10;
/// Of a turn's final text. If it is longer, its start and its end are kept.
pub const LAST_WORDS_BYTES: usize = 64 << 10;
pub const PROMPT_BYTES: usize = 64 << 10;
pub const BOARD_SUMMARY_CHARS: usize = 500;
pub const PAGE_ROWS: usize = 500;
/// A page ends once it holds this much text, so that it fits a gRPC client's default of 4 MiB.
pub const PAGE_BYTES: usize = 2 << 20;
/// The largest gRPC message: an import, with room for its framing.
pub const MESSAGE_BYTES: usize = IMPORT_BYTES + (8 << 20);

/// Refuses `found` `unit`s of `what` if that is more than `most`.
pub fn at_most(what: &str, found: usize, most: usize, unit: &str) -> Result<()> {
    if found <= most {
        return Ok(());
    }
    Err(Code::LimitExceeded.because(
        format!("{what} has {found} {unit}, and the limit is {most}"),
        format!("Cut it down to {most} {unit}, or split it."),
    ))
}

/// Accepts text that may be empty.
pub fn text(what: &str, text: String) -> Result<String> {
    sized(what, text, TEXT_BYTES)
}

/// Accepts text that says something; `flag` is how to give it.
pub fn required_text(what: &str, flag: &str, value: String) -> Result<String> {
    if value.trim().is_empty() {
        return Err(
            Code::InvalidArgument.because(format!("{what} is empty"), format!("Give one with {flag}."))
        );
    }
    text(what, value)
}

pub fn title(value: String) -> Result<String> {
    at_most("the title", value.chars().count(), TITLE_CHARS, "characters")?;
    required_text("the title", "--title", value)
}

pub fn list(what: &str, entries: Vec<String>) -> Result<Vec<String>> {
    at_most(what, entries.len(), LIST_ENTRIES, "entries")?;
    entries.into_iter().map(|entry| sized(&format!("an entry of {what}"), entry, ENTRY_BYTES)).collect()
}

pub fn sized(what: &str, text: String, most_bytes: usize) -> Result<String> {
    at_most(what, text.len(), most_bytes, "bytes")?;
    if text.contains('\0') {
        return Err(Code::InvalidArgument
            .because(format!("{what} contains a NUL character"), "Remove it; text cannot hold NUL."));
    }
    Ok(text)
}
