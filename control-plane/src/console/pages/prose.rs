//! Other parties' Markdown. It can format text and link to the web, and do nothing else.

use harness_proto::text::{inert, web_address};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html::push_html,
};

pub fn prose(text: &str) -> Markup {
    let (text, mut drawn) = (inert(text), String::new());
    // Whether each link or image that is open has been made a link.
    let mut open: Vec<bool> = Vec::new();
    let events =
        Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
            Some(match event {
                Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
                Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
                }
                Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id }
                    | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let is_link = web_address(&dest_url).is_some() && !open.contains(&true);
                    open.push(is_link);
                    is_link.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    open.pop()?.then_some(Event::End(TagEnd::Link))?
                }
                // None may pass for one of the page's own.
                Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                    level: HeadingLevel::H4,
                    id: None,
                    classes: Vec::new(),
                    attrs: Vec::new(),
                }),
                Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
                // Alignment would be an inline style.
                Event::Start(Tag::Table(columns)) => {
                    Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
                }
                Event::SoftBreak => Event::HardBreak,
                other => other,
            })
        });
    push_html(&mut drawn, events);
    html! { @if !drawn.is_empty() { div.prose { (PreEscaped(drawn)) } } }
}

pub fn section(heading: &str, text: &str) -> Markup {
    html! { @if !text.trim().is_empty() { h3 { (heading) } (prose(text)) } }
}
