//! Other parties' Markdown. It can format text and link to the web, and do nothing else.

use harness_proto::text::{inert, web_address};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html::push_html,
};

pub fn prose(text: &str) -> Markup {
    let (text, mut drawn) = (inert(text), String::new());
    let mut open: Vec<bool> = Vec::new();
    let events = Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let (mut end_of_text, mut is_in_code) = (0, false);
    let events = events.into_offset_iter().map(|(event, range)| {
        is_in_code = matches!(event, Event::Start(Tag::CodeBlock(_)))
            || (is_in_code && matches!(event, Event::Text(_)));
        match event {
            Event::Text(_) if !is_in_code => {
                let is_escaped = range.start > end_of_text && text[..range.start].ends_with('\\');
                end_of_text = range.end;
                Event::Text(text[range.start - usize::from(is_escaped)..range.end].into())
            }
            event => keep_marks(event, &text[range]),
        }
    });
    push_html(&mut drawn, events.filter_map(|event| sanitize(event, &mut open)));
    html! { @if !drawn.is_empty() { div.prose { (PreEscaped(drawn)) } } }
}

/// Stars, underscores and tildes are far more often a glob, a name or a path than they are emphasis. So only `**` and
/// `~~` before a word are markup. `source` is what `event` was read from.
fn keep_marks<'a>(event: Event<'a>, source: &'a str) -> Event<'a> {
    use Event::{End, Start};
    let length = match event {
        Start(Tag::Emphasis) | End(TagEnd::Emphasis) => 1,
        Start(Tag::Strong) | End(TagEnd::Strong) => 2,
        Start(Tag::Strikethrough) | End(TagEnd::Strikethrough) => 1 + usize::from(source.starts_with("~~")),
        _ => return event,
    };
    let (mark, rest) = source.split_at(length);
    let is_markup =
        ["**", "~~"].contains(&mark) && rest.starts_with(|c: char| c.is_alphanumeric() || c == '`');
    if is_markup { event } else { Event::Text(mark.into()) }
}

/// `open` says whether each link or image that is open has been made a link.
fn sanitize<'a>(event: Event<'a>, open: &mut Vec<bool>) -> Option<Event<'a>> {
    use Event::{End, Start};
    Some(match event {
        Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
        Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        End(TagEnd::HtmlBlock) => End(TagEnd::CodeBlock),
        Start(
            Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let is_link = web_address(&dest_url).is_some() && !open.contains(&true);
            open.push(is_link);
            is_link.then_some(Start(Tag::Link { link_type, dest_url, title, id }))?
        }
        End(TagEnd::Link | TagEnd::Image) => open.pop()?.then_some(End(TagEnd::Link))?,
        // None may pass for one of the page's own.
        Start(Tag::Heading { .. }) => {
            Start(Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() })
        }
        End(TagEnd::Heading(_)) => End(TagEnd::Heading(HeadingLevel::H4)),
        // Alignment would be an inline style.
        Start(Tag::Table(columns)) => Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::SoftBreak => Event::HardBreak,
        other => other,
    })
}

pub fn section(heading: &str, text: &str) -> Markup {
    html! { @if !text.trim().is_empty() { h3 { (heading) } (prose(text)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_names_and_paths_keep_every_character() {
        for text in
            [r"Delete *.pyc and __pycache__ in C:\dir\*", r"**/*.rs and src/**, ~/a or ~/b~ in \\host\_x_"]
        {
            assert_eq!(prose(text).0, format!("<div class=\"prose\"><p>{text}</p>\n</div>"));
        }
        assert!(
            prose("**Bold** &amp; `a\\*`").0.contains("<strong>Bold</strong> &amp;amp; <code>a\\*</code>")
        );
    }
}
