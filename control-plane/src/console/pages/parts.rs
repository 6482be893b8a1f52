//! Small pieces that several pages have.

use std::time::SystemTime;

use harness_proto::{
    text::{clip, dollars, inert, one_line, web_address},
    v1, word,
};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use prost_types::Timestamp;
use uuid::Uuid;

pub fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// What addresses call a Team. The name of an archived one may be another's by now.
pub fn key_of(team: &v1::Team) -> &str {
    if team.archived { &team.id } else { &team.name }
}

/// An address's query, less the parameters that are empty.
pub fn query<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    format!("?{}", Vec::from_iter(given.map(|(name, value)| format!("{name}={}", escaped(value)))).join("&"))
}

pub fn team_path(team: &str) -> String {
    format!("/teams/{}", escaped(team))
}

pub fn work_path(team: &str, handle: &str) -> String {
    format!("{}/work/{handle}", team_path(team))
}

pub fn work_link(team: &str, handle: Option<&str>) -> Markup {
    html! { @if let Some(handle) = handle { a.handle href=(work_path(team, handle)) { (handle) } } }
}

/// `in_progress` as "In progress".
pub fn label(word: &str) -> String {
    capitalised(&word.replace('_', " "))
}

fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// A state, in words and in a colour.
pub fn badge(word: &str) -> Markup {
    let tone = match word {
        "done" | "completed" | "passed" | "online" | "current" | "accepted" | "verified" | "landed" => "good",
        "in_progress" | "working" | "running" | "in_turn" | "landing" => "busy",
        "review" | "awaiting_review" | "requested" | "proposed" => "review",
        "paused" | "waiting" | "parked" | "draining" | "attached" | "claimed" | "waived" | "pending"
        | "reverted" | "deferred" => "warn",
        "blocked" | "failed" | "error" | "offline" | "stalled" | "recovery_required" => "bad",
        _ => "plain",
    };
    html! { span.badge.(tone) { (label(word)) } }
}

pub fn status_of(work: &v1::Work) -> Markup {
    let status = match work.stage() {
        v1::Stage::Landing => "landing".to_owned(),
        _ if work.reverted_by.is_some() => "reverted".to_owned(),
        _ => word!(WorkStatus, work.status()),
    };
    html! { (badge(&status)) (shortfall(work)) }
}

/// Marks submitted Work that is not done by its author's word.
pub fn shortfall(work: &v1::Work) -> Markup {
    let is_submitted = matches!(work.status(), v1::WorkStatus::Review | v1::WorkStatus::Done);
    html! {
        @if let Some(result) = work.result.as_ref().filter(|result| is_submitted && *result != "done") {
            span.badge.warn title="What its author's report says" { (label(result)) }
        }
    }
}

/// Somebody's words, letter for letter.
pub fn exact(text: &str) -> Markup {
    html! { div.exact { (inert(text.trim_end())) } }
}

pub fn work_rows<'a>(team: &str, works: impl IntoIterator<Item = &'a v1::Work>) -> Markup {
    html! {
        ul.rows { @for work in works {
            li id={ "row-" (work.id) } {
                span.handle { (work.handle) }
                a.clip.grow href=(work_path(team, &work.handle)) { (one_line(&work.title)) }
                @if work.priority() > v1::Priority::Normal { span.priority { (label(&word!(Priority, work.priority()))) } }
                span.faint.clip { (work.owner()) } (status_of(work))
            }
        } }
    }
}

/// Harness's own words, whose commands are between backticks.
pub fn sentence(text: &str) -> Markup {
    let text = inert(text);
    let starts_with_a_word = text.split(' ').next().is_some_and(|first| {
        ["a", "an", "it", "no", "only", "that", "the", "there", "this", "you", "cannot"].contains(&first)
    });
    let text = if starts_with_a_word { capitalised(&text) } else { text };
    html! {
        @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
        @if !text.is_empty() && !text.ends_with(['.', '?', '…']) { "." }
    }
}

/// The start of a long text, on one line and without the marks of Markdown headings.
pub fn excerpt(text: &str, most_bytes: usize) -> String {
    let words: Vec<&str> =
        text.split_whitespace().filter(|word| !word.chars().all(|c| c == '#')).take(most_bytes).collect();
    one_line(&clip(&words.join(" "), most_bytes))
}

/// A link only if it is a web address.
pub fn reference(text: &str) -> Markup {
    match web_address(text) {
        Some(url) => html! { a href=(url.as_str()) rel="noreferrer" { (one_line(text)) } },
        None => html! { code { (one_line(text)) } },
    }
}

/// To the minute, so that a page on which nothing happens stays as it is.
pub fn ago(at: Option<Timestamp>) -> Markup {
    let Some((at, then)) = at.and_then(|at| Some((at, SystemTime::try_from(at).ok()?))) else {
        return html! {};
    };
    let words = match then.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    };
    let minute = Timestamp { seconds: at.seconds / 60 * 60, nanos: 0 }.to_string();
    html! { time datetime=(minute) title=(minute) { (words) } }
}

pub fn count(number: i64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{:.0}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn spend(usage: Option<v1::Usage>) -> String {
    match usage.unwrap_or_default() {
        v1::Usage { turns: 0, .. } => "–".to_owned(),
        v1::Usage { cost_usd: Some(cost), .. } => dollars(cost),
        usage if usage.known_cost_usd > 0.0 => format!("≥ {}", dollars(usage.known_cost_usd)),
        _ => "unknown".to_owned(),
    }
}

/// How much of a run's Work is done, and how much there is that has not been given up.
pub fn progress(run: &v1::Run) -> (i64, i64) {
    let v1::WorkCounts { open, in_progress, blocked, review, done, .. } = run.works.unwrap_or_default();
    (done, open + in_progress + blocked + review + done)
}

pub fn empty(heading: &str, advice: &str) -> Markup {
    html! { div.empty { strong { (heading) } p { (sentence(advice)) } } }
}

/// Labelled values. Empty ones are left out.
pub fn facts<const N: usize>(pairs: [(&str, Markup); N]) -> Markup {
    html! { dl.facts { @for (name, value) in pairs { @if !value.0.is_empty() { dt { (name) } dd { (value) } } } } }
}

/// `team` is `None` on a Work's own page.
pub fn timeline<'a>(team: Option<&str>, events: impl IntoIterator<Item = &'a v1::Event>) -> Markup {
    html! {
        ol.timeline {
            @for event in events {
                li id={ "event-" (event.seq) } {
                    span.what {
                        strong { (event.actor) } " " span.faint { (event.kind.trim_start_matches("work_").replace('_', " ")) } " "
                        @if let Some(team) = team { (work_link(team, event.work.as_deref())) }
                    }
                    @if let Some((path, words)) = subject(event) {
                        span.detail { a.link href=(path) { (inert(&words)) } }
                    } @else if event.detail.len() > 120 || event.detail.trim().contains('\n') {
                        details.detail { summary.clip { (excerpt(&event.detail, 160)) } (exact(&event.detail)) }
                    } @else {
                        span.detail { (inert(&event.detail)) }
                    }
                    (ago(event.at))
                }
            }
        }
    }
}

/// For an event that gives the id of a Request or an Insight: its page, and the words to link there.
fn subject(event: &v1::Event) -> Option<(String, String)> {
    let (ids, words): (Vec<&str>, Vec<&str>) =
        event.detail.split(' ').partition(|word| Uuid::try_parse(word).is_ok());
    match &*event.kind {
        "request_raised" | "request_updated" => {
            Some((format!("/requests/{}", ids.first()?), words.join(" ")))
        }
        "insight_recorded" => Some((format!("/knowledge/{}", ids.first()?), "Read it".to_owned())),
        _ => None,
    }
}
