//! Insights: searching them, and reviewing corrections.

use harness_proto::{
    Calls, Result,
    insight::{Record, RecordType},
    text::one_line,
    v1, word,
};
use maud::{Markup, html};

use super::{
    Page,
    form::{button, form},
    parts::{ago, badge, empty, escaped, facts, reference, work_path},
    prose::{prose, section},
};
use crate::console::page_request::PageRequest;

async fn get(page_request: &PageRequest, id: &str) -> Result<v1::Insight> {
    let found = page_request.call(v1::GetInsightRequest { insight_id: id.to_owned() }).await?;
    Ok(found.insight.unwrap_or_default())
}

pub async fn search(page_request: PageRequest) -> Result<Page> {
    use v1::InsightStatus::*;
    let (text, all) = (page_request.get("q"), !page_request.get("all").is_empty());
    let offset = page_request.get("offset").parse().unwrap_or_default();
    let statuses =
        if all { [Current, Proposed, Superseded, Rejected].map(i32::from).into() } else { Vec::new() };
    let found = page_request.call(v1::SearchInsightsRequest { text: text.clone(), statuses, offset }).await?;
    let (mut corrections, mut later) = (Vec::<Markup>::new(), None::<usize>);
    if text.is_empty() && offset == 0 {
        let offset = page_request.number("corrections")?.unwrap_or_default();
        let page = page_request
            .call(v1::SearchInsightsRequest { statuses: vec![Proposed.into()], offset, ..Default::default() })
            .await?;
        later = page.has_more.then_some(offset as usize + page.insights.len());
        for proposed in &page.insights {
            corrections.push(correction(&page_request, proposed).await?);
        }
    }
    let content = html! {
        header #head.head { h1 { "Knowledge" } }
        form #search.row role="search" action="/knowledge" {
            input.grow type="search" name="q" value=(text) aria-label="Search Insights" placeholder="Search Insights";
            label.option { input type="checkbox" name="all" checked[all]; "Any status" }
            button.plain { "Search" }
        }
        @if !corrections.is_empty() {
            section #corrections { h2 { "Corrections to review" } div #proposals.stack { @for correction in &corrections { (correction) } }
                @if let Some(offset) = later { a.more href={ "?corrections=" (offset) } { "More corrections" } }
            }
        }
        section #found {
            h2 { (if text.is_empty() { "Insights" } else { "Matches" }) }
            div.stack {
                @for insight in &found.insights { article.card id={ "insight-" (insight.id) } { (heading(insight)) (prose(&insight.claim)) } }
                @if found.insights.is_empty() && text.is_empty() { (empty("No Insights yet", "A lesson that would matter on another task is recorded, with its evidence, by `harness insight record`.")) }
                @else if found.insights.is_empty() { (empty("Nothing matches", "Every word must occur. Try fewer, or put `or` between them.")) }
            }
            @if found.has_more {
                a.more href={ "?q=" (escaped(&text)) "&offset=" (offset as usize + found.insights.len()) @if all { "&all=on" } } { "Next page" }
            }
        }
    };
    Ok(Page::new("Knowledge", "/knowledge", content))
}

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let insight = get(&page_request, &page_request.get("id")).await?;
    let link = |id: &str, words: &str| html! { div { a href={ "/knowledge/" (id) } { (words) } } };
    let content = html! {
        header #head.head { a.faint href="/knowledge" { "Knowledge /" } h1 { "Insight" } (badge(&word!(InsightStatus, insight.status()))) }
        div #body.split {
            section #lesson {
                @if insight.status() == v1::InsightStatus::Proposed { (correction(&page_request, &insight).await?) }
                @else { (lesson(&page_request, &insight).await) }
            }
            aside #side {
                (facts([
                    ("Author", html! { (insight.author) }),
                    ("Recorded", ago(insight.created_at)),
                    ("Basis", html! { (word!(Basis, insight.basis())) }),
                    ("Confidence", html! { (word!(Confidence, insight.confidence())) }),
                    ("Superseded by", html! { @if let Some(id) = &insight.superseded_by { (link(id, "The accepted correction")) } }),
                    ("Corrects", html! { @if let Some(id) = &insight.supersedes { (link(id, "The original")) } }),
                    ("Corrections", html! { @for (index, id) in insight.corrections.iter().rev().enumerate() { (link(id, &format!("Correction {}", index + 1))) } }),
                    ("Decided by", html! { (insight.decided_by()) }),
                    ("Version", html! { (insight.version) }),
                ]))
            }
        }
    };
    Ok(Page::new("Insight", "/knowledge", content))
}

fn heading(insight: &v1::Insight) -> Markup {
    html! {
        header {
            (badge(&word!(InsightStatus, insight.status()))) strong { (insight.author) }
            a.faint href={ "/knowledge/" (insight.id) } {
                (word!(Basis, insight.basis())) " · " (word!(Confidence, insight.confidence())) " confidence · evidence: " (insight.evidence.len())
            }
            (ago(insight.created_at))
        }
    }
}

async fn lesson(page_request: &PageRequest, insight: &v1::Insight) -> Markup {
    html! {
        (prose(&insight.claim))
        (section("Why it is a correction", &insight.correction_reason))
        (section("Limitations", &insight.limitations))
        h3 { "Evidence" }
        ul { @for piece in &insight.evidence { li {
            span.faint { (word!(EvidenceKind, piece.kind())) " " }
            (cited(page_request, piece).await.unwrap_or_else(|| reference(&piece.locator)))
        } } }
    }
}

/// A link to a record. A Work is named only to those who may read it.
async fn cited(page_request: &PageRequest, piece: &v1::InsightEvidence) -> Option<Markup> {
    let Record { kind, id, version } =
        Record::parse(&piece.locator).ok().filter(|_| piece.kind() == v1::EvidenceKind::Record)?;
    let (path, words) = match kind {
        RecordType::Work => {
            let work = page_request
                .call(v1::GetWorkRequest { work: id.to_string(), ..Default::default() })
                .await
                .ok()?
                .work?;
            (work_path(&work.team_id, &work.handle), format!("{} {}", work.handle, one_line(&work.title)))
        }
        RecordType::Request => (format!("/requests/{}", escaped(id)), "A Request".to_owned()),
        RecordType::Insight => (format!("/knowledge/{}", escaped(id)), "An Insight".to_owned()),
        RecordType::Message => return None,
    };
    Some(html! { a.link href=(path) { (words) } span.faint { " at version " (version) } })
}

async fn correction(page_request: &PageRequest, proposed: &v1::Insight) -> Result<Markup> {
    let original = get(page_request, proposed.supersedes()).await?;
    Ok(html! {
        article.card id={ "correction-" (proposed.id) } {
            div.compared { @for insight in [&original, proposed] { div { (heading(insight)) (lesson(page_request, insight).await) } } }
            @if proposed.decidable { (decision(proposed, original.status() == v1::InsightStatus::Current)) }
            @else { p.faint { "It is for the original's author to decide, or for an owner of that agent's Team." } }
        }
    })
}

fn decision(proposed: &v1::Insight, can_accept: bool) -> Markup {
    let content = html! {
        div.row {
            @if can_accept { (button("accept_insight", "Accept the correction", "primary")) }
            (button("reject_insight", "Reject", "plain"))
            @if !can_accept { span.faint { "Another correction has been accepted." } }
        }
    };
    form("decide", &[("target", &proposed.id), ("version", &proposed.version.to_string())], content)
}
