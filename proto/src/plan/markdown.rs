//! A Markdown list: each top-level item is a Work, and what is indented under it is its context.

use std::ops::Range;

use crate::{Code, Result};
use pulldown_cmark::{Event, Parser, Tag};

use super::item::{Item, Mention, Place};

const DEPENDENCY_LABELS: [&str; 3] = ["depends on", "depends-on", "blocked by"];
const TAB_COLUMNS: usize = 4;

pub fn items(text: &str, place: &Place) -> Result<Vec<Item>> {
    let (mut items, mut line, mut counted) = (Vec::<Item>::new(), 1, 0);
    let mut found = Spans::default();
    found.read(text, front_matter(text).unwrap_or_default()..text.len());
    for span in found.all {
        line += text[counted..span.start].matches('\n').count();
        counted = span.start;
        items.extend(item(&text[span]).map(|item| Item { line, ..item }));
    }
    if items.is_empty() {
        return Err(Code::InvalidArgument.because(
            format!("{} has no items", place.name),
            "Write a line such as `- [ ] Fix the login page` for each Work; or give CSV with a Title column, or TOML.",
        ));
    }
    Ok(items)
}

/// Where it ends. The parser's own option would also take all that is between two rules further down.
fn front_matter(text: &str) -> Option<usize> {
    let (settings, rest) = text.strip_prefix("---\n")?.split_once("\n---\n")?;
    let (key, _) = settings.split_once(':')?;
    (!key.contains([' ', '\n'])).then(|| text.len() - rest.len())
}

/// Where each top-level item is, from its marker on.
#[derive(Default)]
struct Spans {
    all: Vec<Range<usize>>,
    /// The indent from which a block belongs to the last item, until one has come that does not. Two spaces under `1.` are
    /// too few for CommonMark, but they are meant the same.
    inside: Option<usize>,
}

impl Spans {
    fn read(&mut self, text: &str, part: Range<usize>) {
        let (mut depth, mut in_list) = (0, false);
        let parser = Parser::new(&text[part.clone()]);
        for (event, range) in parser.into_offset_iter() {
            let Event::Start(tag) = event else {
                depth -= usize::from(matches!(event, Event::End(_)));
                continue;
            };
            depth += 1;
            in_list = if depth == 1 { matches!(tag, Tag::List(_)) } else { in_list };
            if depth == if in_list { 2 } else { 1 } {
                let end = part.start + range.end;
                self.take(text, end - text[part.start + range.start..end].trim_start().len()..end, &tag);
            }
        }
    }

    fn take(&mut self, text: &str, block: Range<usize>, tag: &Tag) {
        let column = indent(text[..block.start].rsplit('\n').next().unwrap_or_default());
        let Some((last, inside)) = self.all.last_mut().zip(self.inside.filter(|inside| column >= *inside))
        else {
            self.inside = (*tag == Tag::Item).then_some(column + 2);
            return self.all.extend(self.inside.map(|_| block));
        };
        // Such a paragraph runs on over the next items, because only `1.` can interrupt one.
        let mut lines = text[block.clone()].match_indices('\n').map(|(at, _)| block.start + at + 1);
        let rest = lines.find(|line| *tag == Tag::Paragraph && indent(&text[*line..]) < inside);
        last.end = rest.unwrap_or(block.end);
        rest.into_iter().for_each(|rest| self.read(text, rest..block.end));
    }
}

/// `None` for a marker with nothing after it.
fn item(source: &str) -> Option<Item> {
    let after_number = source.trim_start_matches(|c: char| c.is_ascii_digit());
    let (number, text) = (&source[..source.len() - after_number.len()], after_number.get(1..)?.trim_start());
    let (is_ticked, text) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((mark, rest)) if ["", "x", "X"].contains(&mark.trim()) && !rest.starts_with(['(', '[']) => {
            (!mark.trim().is_empty(), rest.trim_start())
        }
        _ => (false, text),
    };
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let (title, mention) = without_mention(first.trim());
    let is_struck = title
        .strip_prefix("~~")
        .and_then(|rest| rest.strip_suffix("~~"))
        .is_some_and(|it| !it.contains("~~"));
    let mut item = Item {
        title: if is_struck { title.trim_matches('~') } else { title }.to_owned(),
        context: dedented(rest),
        aliases: [number].into_iter().chain(tag(title).into_iter().flatten()).map(str::to_owned).collect(),
        depends_on: mention.into_iter().collect(),
        is_finished: is_ticked || is_struck,
        ..Item::default()
    };
    read_fields(&item.context.clone(), &mut item);
    Some(item).filter(|item| !item.title.is_empty())
}

/// The two parts of a title such as `T1: Log in`, `**T1** Log in` or `[T1] Log in`.
fn tag(title: &str) -> Option<[&str; 2]> {
    let (first, rest) = title.split_once(' ')?;
    first.ends_with([':', ']', '*', '`']).then(|| [first.trim_end_matches([':', '*']), rest])
}

/// Takes an ending such as `(depends on T1)` or `(after #3)` off a title.
fn without_mention(title: &str) -> (&str, Option<Mention>) {
    let Some((before, inside)) = title.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")) else {
        return (title, None);
    };
    let mention = |text: &str, is_certain: bool| Some(Mention { text: text.to_owned(), is_certain });
    match (DEPENDENCY_LABELS.iter().find_map(|label| after(inside, label)), after(inside, "after")) {
        (Some((text, _)), _) => (before.trim_end(), mention(text, true)),
        (_, Some((text, _))) => (title, mention(text, false)),
        _ => (title, None),
    }
}

/// Takes in the lines of `text` that begin `Depends on:`, `Blocked by:`, `Priority:` or `Key:`, unless they are code.
pub fn read_fields(text: &str, item: &mut Item) {
    let is_code = |(event, _): &(Event, Range<usize>)| matches!(event, Event::Start(Tag::CodeBlock(_)));
    let code: Vec<Range<usize>> =
        Parser::new(text).into_offset_iter().filter(is_code).map(|(_, range)| range).collect();
    // The least indent of the entries of a list that follows a bare `Depends on:`.
    let (mut end, mut listed): (usize, Option<usize>) = (0, None);
    for line in text.split_inclusive('\n') {
        end += line.len();
        if code.iter().any(|block| block.contains(&(end - 1))) {
            continue;
        }
        let (column, is_entry) =
            (indent(line), ["- ", "* ", "+ "].iter().any(|it| line.trim_start().starts_with(it)));
        let line = line.trim_start_matches([' ', '\t', '-', '+', '*', '_']).trim_end();
        listed = listed.filter(|least| line.is_empty() || (is_entry && column >= *least));
        if listed.is_some() {
            item.depends_on.push(Mention { text: line.to_owned(), is_certain: true });
        } else if let Some((text, is_certain)) = DEPENDENCY_LABELS.iter().find_map(|label| after(line, label))
        {
            item.depends_on.push(Mention { text: text.to_owned(), is_certain });
            listed = text.is_empty().then_some(column + usize::from(is_entry));
        } else if let Some((word, true)) = after(line, "priority") {
            word.clone_into(&mut item.priority);
        } else if let Some((word, true)) = after(line, "key").filter(|(word, _)| !word.contains(' ')) {
            word.trim_matches('`').clone_into(&mut item.key);
        }
    }
}

/// What follows `label` at the start of `line`, and whether a colon comes between.
fn after<'a>(line: &'a str, label: &str) -> Option<(&'a str, bool)> {
    let (_, rest) =
        line.split_at_checked(label.len()).filter(|(start, _)| start.eq_ignore_ascii_case(label))?;
    let value = rest.trim_start_matches([':', '*', '_', ' ', '\t']);
    let between = &rest[..rest.len() - value.len()];
    (!between.is_empty()).then(|| (value, between.contains(':')))
}

/// How many columns of space `line` begins with.
fn indent(line: &str) -> usize {
    line.chars().map_while(columns).sum()
}

fn columns(space: char) -> Option<usize> {
    [(' ', 1), ('\t', TAB_COLUMNS)]
        .into_iter()
        .find_map(|(known, columns)| (space == known).then_some(columns))
}

/// Without the indent that all its indented lines share, or empty lines at either end.
fn dedented(text: &str) -> String {
    let indents = text.lines().filter(|line| !line.trim().is_empty()).map(indent);
    let shared = indents.filter(|indent| *indent > 0).min().unwrap_or_default();
    let cut = |line: &str| {
        let mut left = shared;
        let is_shared =
            |c: char| columns(c).filter(|_| left > 0).inspect(|it| left = left.saturating_sub(*it)).is_some();
        line.trim_start_matches(is_shared).trim_end().to_owned()
    };
    text.lines().map(cut).collect::<Vec<String>>().join("\n").trim_matches('\n').to_owned()
}
