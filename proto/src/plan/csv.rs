//! A table, as trackers and spreadsheets export it: each row under the header is a Work.

use std::cmp::Reverse;

use crate::{
    Code, Result,
    text::{one_line, some_of, web_address},
};
use csv::{ReaderBuilder, StringRecord};

use super::item::{Item, Mention, Place};

/// The header is among this many first rows.
const HEADER_ROWS: usize = 20;
/// Of those that fit equally well the last is taken, so that a table of one column keeps its commas.
const DELIMITERS: [u8; 3] = *b",;\t";
/// Put after the last row. It is read as a row of its own unless a quotation mark has been left open.
const END: &str = "\0";

// The names of columns. Of titles, a name of the first group wins over one of the second; of keys, the earliest name.
const TITLES: [&[&str]; 2] = [
    &["title", "summary", "issue title", "task name", "task title"],
    &["name", "task", "item", "subject", "issue", "story"],
];
const KEYS: &[&str] = &["issue key", "key", "identifier", "id", "task id", "issue id", "number", "#"];
const CONTEXTS: &[&str] = &["description", "body", "context", "details", "notes"];
const CRITERIA: &[&str] =
    &["acceptance criteria", "custom field (acceptance criteria)", "completion criteria"];
const DEPENDENCIES: &[&str] = &["depends on", "dependencies", "blocked by", "inward issue link (blocks)"];
const PRIORITIES: &[&str] = &["priority"];
const ADDRESSES: &[&str] = &["url", "html url", "issue url"];
const STATUSES: &[&str] = &["status", "state", "status category", "resolution"];
const TICKS: &[&str] = &["done", "done?", "completed"];
const KNOWN: [&[&str]; 10] =
    [TITLES[0], TITLES[1], KEYS, CONTEXTS, CRITERIA, DEPENDENCIES, PRIORITIES, ADDRESSES, STATUSES, TICKS];

const FINISHED: &[&str] = &[
    "done",
    "closed",
    "resolved",
    "complete",
    "completed",
    "fixed",
    "merged",
    "shipped",
    "released",
    "cancelled",
    "canceled",
    "duplicate",
    "rejected",
    "archived",
    "won't do",
    "won't fix",
    "wontfix",
];
const TICKED: &[&str] = &["true", "yes", "y", "x", "1", "✓", "✔", "done"];

struct Header {
    delimiter: u8,
    /// How many rows come before it.
    row: usize,
    line: usize,
    names: Vec<String>,
}

pub fn has_header(text: &str) -> bool {
    Header::find(text).is_some_and(|header| header.row == 0 || header.names.len() > 1)
}

pub fn items(text: &str, place: &Place) -> Result<Vec<Item>> {
    let header = Header::find(text).ok_or_else(|| {
        Code::InvalidArgument.because(
            format!("{} has no header with a column for titles", place.name),
            "Name one column Title or Summary, in one of the first 20 rows.",
        )
    })?;
    let titles = TITLES.into_iter().find(|names| header.columns(names).next().is_some()).unwrap_or_default();
    let keys = KEYS.chunks(1).find(|name| header.columns(name).next().is_some()).unwrap_or_default();
    for (names, what) in [(titles, "title"), (keys, "key"), (PRIORITIES, "priority")] {
        if header.columns(names).count() > 1 {
            let both = some_of(
                header.columns(names).map(|at| format!("column {} ({})", at + 1, header.names[at])),
                4,
            );
            let cause = format!("several columns could be the {what}: {both}");
            return Err(place.refusal(header.line, &cause, "Rename or remove all but one."));
        }
    }

    let text = format!("{text}\n{END}");
    let mut body: Vec<(usize, &str, StringRecord)> =
        rows(&text, header.delimiter).skip(header.row + 1).collect();
    match body.pop() {
        Some((.., last)) if last.as_slice() == END => {}
        last => return Err(open_quote(place, last.map_or(header.line, |(line, ..)| line))),
    }
    let mut items: Vec<Item> = Vec::new();
    for (line, source, row) in
        body.iter().filter(|(.., row)| !row.as_slice().trim().is_empty() && names(row) != header.names)
    {
        // One that is left open takes the rows below for its own, up to the next quoted cell.
        if row.iter().any(|cell| {
            cell.contains('\n') && !source.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        }) {
            return Err(open_quote(place, *line));
        }
        if row.iter().skip(header.names.len()).any(|cell| !cell.trim().is_empty()) {
            let cause = format!("it has {} cells, and the header has {}", row.len(), header.names.len());
            let next_step =
                format!("Put quotation marks around a cell that holds {:?}.", char::from(header.delimiter));
            return Err(place.refusal(*line, &cause, &next_step));
        }
        match header.item(row, titles, keys) {
            item if !item.title.trim_matches(['-', '=', '`']).is_empty() => {
                items.push(Item { line: *line, ..item })
            }
            Item { context, is_finished: false, .. } if !context.is_empty() => {
                return Err(place.refusal(
                    *line,
                    "it has a description, but no title",
                    "Give it one, or remove the row.",
                ));
            }
            // A total, a rule, or a row that has only been numbered.
            _ => {}
        }
    }
    Ok(items)
}

impl Header {
    /// The row and the delimiter that give the most known columns.
    fn find(text: &str) -> Option<Self> {
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let first = rows(text, delimiter).take(HEADER_ROWS).enumerate();
            first.map(move |(row, (line, _, cells))| Self { delimiter, row, line, names: names(&cells) })
        });
        candidates
            .filter(|header| TITLES.iter().any(|names| header.columns(names).next().is_some()))
            .max_by_key(|header| {
                let known: usize = KNOWN.iter().map(|names| header.columns(names).count()).sum();
                (known, header.names.iter().filter(|name| !name.is_empty()).count(), Reverse(header.row))
            })
    }

    fn columns<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
        (0..self.names.len()).filter(move |at| names.contains(&&*self.names[*at]))
    }

    fn item(&self, row: &StringRecord, titles: &[&str], keys: &[&str]) -> Item {
        let cells = |names: &[&str]| -> Vec<&str> {
            self.columns(names)
                .filter_map(|at| row.get(at))
                .map(str::trim)
                .filter(|cell| !cell.is_empty())
                .collect()
        };
        let says = |names: &[&str], words: &[&str]| {
            cells(names).iter().any(|cell| words.contains(&&*cell.to_lowercase()))
        };
        let is_issue =
            |cell: &&str| web_address(cell).is_some_and(|address| address.path().contains("/issues/"));
        let mention = |text: &str| Mention { text: text.to_owned(), is_certain: true };
        Item {
            title: one_line(&cells(titles).concat()),
            key: cells(keys).concat(),
            context: cells(CONTEXTS).join("\n\n"),
            completion_criteria: cells(CRITERIA).join("\n\n"),
            priority: cells(PRIORITIES).concat(),
            address: cells(ADDRESSES).into_iter().find(is_issue).map(str::to_owned),
            depends_on: cells(DEPENDENCIES).into_iter().map(mention).collect(),
            is_finished: says(STATUSES, FINISHED) || says(TICKS, TICKED),
            ..Item::default()
        }
    }
}

/// Each with the line that it begins on, and the text from there on. Text that is UTF-8, in rows of any length, cannot fail to be read.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, &str, StringRecord)> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    reader.into_records().map_while(|row| {
        let row = row.ok()?;
        // A row's position is where the one before it ended.
        let (line, from) =
            row.position().map(|position| (position.line() as usize, position.byte() as usize))?;
        Some((line + text[from..].bytes().take_while(|byte| *byte == b'\n').count(), &text[from..], row))
    })
}

fn names(row: &StringRecord) -> Vec<String> {
    row.iter().map(|cell| one_line(&cell.replace(['_', '-'], " ")).to_lowercase()).collect()
}

fn open_quote(place: &Place, line: usize) -> crate::Error {
    place.refusal(
        line,
        "a quotation mark is opened, and not closed",
        "Close it. Inside a cell, write one as two.",
    )
}
