//! A Work's diff: a list of all its files with the tests first, and each one's patch, in parts if it is long.

use harness_proto::{
    Calls, Error, Result,
    text::{counted, inert, one_line},
    v1,
};
use maud::{Markup, html};

use super::{
    Page,
    evidence::{alone, loaded},
    highlight::Highlighter,
    parts::{escaped, query, sentence, work_path},
};
use crate::console::page_request::PageRequest;

/// More makes a browser slow, so the rest is loaded when it is opened.
const FIRST_LINES_OF_A_FILE: usize = 1000;
const LINES_AT_ONCE: usize = 5000;

struct File<'a> {
    facts: v1::ChangedFile,
    /// Empty if the diff was cut short before its end.
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    text: &'a str,
    /// In the new file; for a removed line, in the old. `None` for what is no line of either.
    number: Option<u64>,
}

/// With `path`, only that file's lines, from `skip` on.
pub async fn show(page_request: PageRequest) -> Result<Page> {
    let paths = Vec::from_iter(
        ["path", "old"].map(|name| page_request.get(name)).into_iter().filter(|it| !it.is_empty()),
    );
    let (skip, is_one) = (page_request.number("skip")?.unwrap_or_default(), !paths.is_empty());
    let asked = v1::ReadDiffRequest {
        scope: page_request.scope(),
        work: page_request.get("work"),
        stat: false,
        paths,
    };
    let found = page_request.call(asked).await?;
    let address =
        work_path(&page_request.get("team"), &escaped(&page_request.get("work")).to_string()) + "/diff";
    let drawn = tokio::task::spawn_blocking(move || {
        let (text, mut highlighter) = (inert(&found.diff), Highlighter::new());
        let mut files = files(&text, &found, is_one);
        if !is_one {
            files.sort_by_key(|file| !file.facts.is_test);
            return all(&files, &found, &address, &mut highlighter);
        }
        html! {
            @for file in &files {
                (part(file, (skip, LINES_AT_ONCE), &address, &mut highlighter))
                @if found.truncated && skip + LINES_AT_ONCE >= file.lines.len() {
                    p.notice { (sentence("This file's patch is too long to show whole. `harness work checkout` gives you all of it")) }
                }
            }
        }
    });
    Ok(alone(&page_request, "Changes", drawn.await.map_err(Error::internal)?))
}

/// The patches are in the order of the list. A file that changes its type has two.
fn files<'a>(text: &'a str, found: &v1::ReadDiffResponse, keeps_a_start: bool) -> Vec<File<'a>> {
    let (mut patches, mut heading) = (Vec::<Vec<&str>>::new(), "");
    for line in text.lines() {
        if line.starts_with("diff --git ") && std::mem::replace(&mut heading, line) != line {
            patches.push(Vec::new());
        }
        patches.last_mut().into_iter().for_each(|patch| patch.push(line));
    }
    if found.truncated && !keeps_a_start {
        patches.last_mut().into_iter().for_each(Vec::clear);
    }
    let listed = if found.files_count > 0 { found.files.len() } else { patches.len() };
    let file = |place: usize| {
        let patch = patches.get(place).map_or(&[][..], Vec::as_slice);
        let named = || v1::ChangedFile {
            path: patch.first().unwrap_or(&"…").replace("diff --git ", ""),
            ..Default::default()
        };
        File { facts: found.files.get(place).cloned().unwrap_or_else(named), lines: numbered(patch) }
    };
    (0..listed).map(file).collect()
}

fn numbered<'a>(patch: &[&'a str]) -> Vec<Line<'a>> {
    let (mut lines, mut next) = (Vec::<Line>::new(), None::<[u64; 2]>);
    for text in patch.iter().copied() {
        let take = |count: &mut u64| Some(std::mem::replace(count, *count + 1));
        let number = match (text.chars().next(), &mut next) {
            (Some('@'), _) => {
                let start = |sign: char| text.split(sign).nth(1)?.split([',', ' ']).next()?.parse().ok();
                next = Some(['-', '+'].map(|sign| start(sign).unwrap_or_default()));
                None
            }
            (Some('-'), Some([old, _])) => take(old),
            (Some('+'), Some([_, new])) => take(new),
            (Some(' '), Some([old, new])) => take(old).and(take(new)),
            _ if ["diff ", "index ", "--- ", "+++ "].iter().any(|start| text.starts_with(start)) => {
                next = None;
                continue;
            }
            _ => None,
        };
        lines.push(Line { text, number });
    }
    lines
}

fn all(files: &[File], found: &v1::ReadDiffResponse, address: &str, highlighter: &mut Highlighter) -> Markup {
    let (mut room, total) = (LINES_AT_ONCE, |of: fn(&v1::ChangedFile) -> i64| {
        files.iter().map(|file| of(&file.facts)).sum::<i64>()
    });
    let name = |facts: &v1::ChangedFile| {
        html! {
            code.grow { @if let Some(old) = &facts.old_path { (one_line(old)) " → " } (one_line(&facts.path)) }
            @if facts.is_test { span.badge.warn { "Test" } }
            (counts(facts.added, facts.removed))
        }
    };
    html! {
        @if files.is_empty() { p.faint { "It changes no file." } }
        @if files.len() > 1 {
            details #files.files open[files.len() <= 20] {
                summary { span.grow { (counted(files.len(), "file")) } (counts(total(|it| it.added), total(|it| it.removed))) }
                ul { @for (place, file) in files.iter().enumerate() { li { a href={ "#file-" (place) } { (name(&file.facts)) } } } }
            }
        }
        @if let rest @ 1.. = found.files_count - files.len() as i64 {
            p.notice { (sentence(&format!("{rest} more files are not shown. `harness work checkout` gives you all of it"))) }
        }
        @for (place, file) in files.iter().enumerate() {
            @let shown = file.lines.len().min(FIRST_LINES_OF_A_FILE);
            @let fits = shown > 0 && room.checked_sub(shown).inspect(|left| room = *left).is_some();
            details.file id={ "file-" (place) } open[fits] data-path=(file.facts.path) {
                summary { (name(&file.facts)) }
                @if fits { (part(file, (0, shown), address, highlighter)) } @else { (later(file, 0, address)) }
            }
        }
    }
}

fn counts(added: i64, removed: i64) -> Markup {
    html! { span.added { "+" (added) } span.removed { "−" (removed) } }
}

fn part(file: &File, (skip, most): (usize, usize), address: &str, highlighter: &mut Highlighter) -> Markup {
    highlighter.begin(&file.facts.path);
    html! {
        pre tabindex="0" { code {
            @for Line { text, number } in file.lines.iter().skip(skip).take(most) {
                @if let Some(number) = number {
                    @let (sign, code) = text.split_at(1);
                    span.line.added[sign == "+"].removed[sign == "-"] data-number=(number) { i data-number=(number) {} (sign) (highlighter.line(code)) }
                } @else {
                    span.hunk { ({ highlighter.begin(&file.facts.path); text }) }
                }
            }
        } }
        @if let rest @ 1.. = file.lines.len().saturating_sub(skip + most) {
            details.rest { summary { (counted(rest, "more line")) } (later(file, skip + most, address)) }
        }
    }
}

fn later(File { facts, .. }: &File, skip: usize, address: &str) -> Markup {
    let query = query([("path", &*facts.path), ("old", facts.old_path()), ("skip", &skip.to_string())]);
    loaded(&format!("{address}{query}"), "", "Open it")
}
