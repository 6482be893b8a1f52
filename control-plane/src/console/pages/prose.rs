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
    push_html(&mut drawn, events.filter_map(|event| sanitize(event, &mut open)));
    html! { @if !drawn.is_empty() { div.prose { (PreEscaped(drawn)) } } }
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
