//! One Work: what was asked, what was handed in, and what shows that it is right.

use harness_proto::{Calls, Result, text::one_line, v1, word};
use maud::{Markup, html};

use super::{
    Page, decisions, evidence,
    form::Actions,
    mail, needs,
    parts::{
        badge, exact, facts, key_of, label, query, reference, sentence, spend, status_of, team_path,
        timeline, work_link,
    },
    prose::{prose, section},
    report, request,
};
use crate::{console::page_request::PageRequest, service::views::overview::REQUESTS};

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let view = page_request
        .call(v1::GetWorkViewRequest { scope: page_request.scope(), work: page_request.get("work") })
        .await?;
    let (work, team, actions) =
        (view.work.unwrap_or_default(), view.team.unwrap_or_default(), Actions(&view.actions));
    let version = work.version.to_string();
    let about = [("team", &*team.id), ("work", &*work.id), ("version", &*version)];
    let commit =
        |id: &Option<String>| html! { @if let Some(id) = id { code { (one_line(&format!("{id:.12}"))) } } };
    let (key, mut waiting) = (key_of(&team), needs::within(&page_request.around, &team.name, Some(&work)));
    // The rest of the page is what the others lead to.
    waiting
        .alerts
        .retain(|alert| ["no_progress", "work_budget", "dependency_cancelled"].contains(&&*alert.kind));
    let stepper = match page_request.number("step")? {
        Some(step) => Some(report::stepper(&page_request, key, &work.handle, step).await?),
        None => None,
    };
    let earlier = |has_more: bool, tab: &str| {
        html! {
            @if has_more { a.more href={ (team_path(key)) (query([("tab", tab), ("q", &work.handle)])) } { "This is only the latest. See all" } }
        }
    };
    let changes = evidence::changes(key, &work);
    let content = html! {
        header #head.head {
            a.faint href=(team_path(key)) { (team.name) " /" } span.handle { (work.handle) }
            h1 { (one_line(&work.title)) } (status_of(&work))
        }
        div #body.split {
            div #story {
                @if let Some(stepper) = &stepper { (stepper) }
                div #needs.stack { @if let Some(trouble) = &work.trouble { p.notice { (sentence(trouble)) } } (needs::cards(&waiting)) }
                @if stepper.is_some() { (evidence::doubts(&work)) (changes) }
                @if !work.reason.is_empty() { section #reason { h2 { "Latest reason" } (exact(&work.reason)) } }
                section #context {
                    h2 { "Context" }
                    @if work.context.trim().is_empty() { p.faint { "None was given." } } @else { (prose(&work.context)) }
                    (section("Completion criteria", &work.completion_criteria))
                }
                @if !work.result_summary.is_empty() { (own_report(&work)) }
                @if stepper.is_none() { (evidence::doubts(&work)) }
                @if !work.gates.is_empty() { (evidence::gates(key, &work, &about, actions)) }
                @if stepper.is_none() { (changes) }
                (request::latest(key, "Requests", &view.requests, REQUESTS))
                @if !view.messages.is_empty() || actions.allows("send", "") {
                    section #thread {
                        h2 { "Thread" } (earlier(view.has_more_messages, "conversations")) (mail::messages(key, false, &view.messages))
                        @if actions.allows("send", "") { (mail::compose(&team, Some(&work), &asks(&waiting))) }
                    }
                }
                section #history { h2 { "History" } (timeline(None, view.events.iter().rev())) (earlier(view.has_more_events, "timeline")) }
            }
            aside #side {
                (decisions::draw(&team, &about, actions))
                div #facts {
                    @for reason in &view.reasons { p.faint { (sentence(&reason.awaits)) } }
                    (facts([
                        ("Owner", html! { (work.owner.as_deref().unwrap_or("Nobody")) }),
                        ("Priority", html! { (label(&word!(Priority, work.priority()))) }),
                        ("Spend", html! { @if let Some(used) = work.usage.filter(|it| it.turns > 0) { (spend(work.usage)) span.faint { " · turns: " (used.turns) } } }),
                        ("After", html! { @for needed in &work.dependencies { div { (work_link(key, Some(&needed.handle))) " " (badge(&word!(WorkStatus, needed.status()))) } } }),
                        ("Part of", work_link(key, work.parent.as_deref())),
                        ("Reverts", html! { @for handle in &work.reverts { (work_link(key, Some(handle))) " " } }),
                        ("Reverted by", work_link(key, work.reverted_by.as_deref())),
                        ("Paths", html! { @for path in &work.paths { div { code { (one_line(path)) } } } }),
                        ("Candidate", commit(&work.candidate_revision)),
                        ("Landed as", commit(&work.landed_revision)),
                        ("Pull request", html! { @if let Some(url) = &work.pull_request { (reference(url)) } }),
                        ("Delegated", html! { @if let Some(id) = &work.request_id { a href={ "/requests/" (id) } { "See the Request" } } }),
                        ("Acceptance", html! { @if work.accept_when_green { "When green" } }),
                        ("Created by", html! { (work.created_by) }),
                        ("Version", html! { (version) }),
                    ]))
                }
            }
        }
    };
    Ok(Page::of_team(format!("{} {}", work.handle, work.title), &team, content))
}

fn own_report(work: &v1::Work) -> Markup {
    let list = |heading: &str, items: &[String]| html! { @if !items.is_empty() { h3 { (heading) } ul { @for item in items { li { (reference(item)) } } } } };
    html! {
        section #own-report {
            h2 { "Report" (badge("claimed")) span.faint { "Its author's word" } }
            (prose(&work.result_summary))
            (list("Artifacts", &work.artifact_refs))
            (list("Checks that it says it ran", &work.check_refs))
            @for (number, summary) in (1..).zip(&work.earlier_summaries) {
                details { summary { "Earlier attempt " (number) } (prose(summary)) }
            }
        }
    }
}

/// What the reader has been asked here, for [`mail::compose`]. Of one member's, the latest comes first.
fn asks(waiting: &v1::ReadInboxResponse) -> String {
    let messages = waiting
        .messages
        .iter()
        .rev()
        .filter(|it| it.awaits_answer)
        .map(|it| format!("{}=message:{}", it.from, it.id));
    let questions = waiting.requests.iter().rev().filter(|it| it.kind() == v1::RequestKind::Question);
    let requests =
        questions.map(|it| format!("{}=request:{}", it.from.rsplit('/').next().unwrap_or_default(), it.id));
    Vec::from_iter(messages.chain(requests)).join(" ")
}
