//! A Request, and deciding it.

use harness_proto::{Calls, Result, text::one_line, v1, word};
use maud::{Markup, html};

use super::{
    Page,
    form::{self, button, form},
    parts::{ago, badge, empty, exact, facts, label, reference, team_path, work_link},
    prose::section,
};
use crate::console::page_request::PageRequest;

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let found = page_request.call(v1::GetRequestRequest { request_id: page_request.get("id") }).await?;
    let request = found.request.unwrap_or_default();
    let title = label(&word!(RequestKind, request.kind()));
    let is_mine =
        page_request.around.needs.iter().flat_map(|needs| &needs.requests).any(|it| it.id == request.id);
    let content = html! {
        header #head.head { h1 { (title) " from " (asker(&request)) } (badge(&word!(RequestStatus, request.status()))) }
        div #body.split {
            section #terms {
                (terms(&request))
                @if let Some(response) = &request.response {
                    (section(&format!("Response from {}: {}", response.by, word!(ResponseKind, response.kind())), &response.text))
                }
                (section("Result", &request.result_summary))
                @if is_mine { (decision(&request)) }
            }
            aside #side {
                (facts([
                    ("To", html! { (request.to) }),
                    ("Raised", ago(request.created_at)),
                    ("Urgency", html! { (word!(Urgency, request.urgency())) }),
                    ("Asker's Work", work_link(request.from_team(), request.work.as_deref())),
                    ("Their Work", work_link(request.to_team(), request.target_work.as_deref())),
                    ("Commit", html! { @if let Some(commit) = &request.candidate_revision { code { (format!("{commit:.12}")) } } }),
                    ("Evidence (claimed)", html! { @for piece in &request.evidence { div { (reference(piece)) } } }),
                ]))
            }
        }
    };
    Ok(Page::new(title, "/", content))
}

/// A delegation is from one Team to another.
pub fn asker(request: &v1::Request) -> String {
    match request.kind() {
        v1::RequestKind::Delegation => {
            format!("{} of Team {} to Team {}", request.from, request.from_team(), request.to_team())
        }
        _ => request.from.clone(),
    }
}

pub fn is_deferred(request: &v1::Request) -> bool {
    request.response.as_ref().is_some_and(|response| response.kind() == v1::ResponseKind::Defer)
}

pub fn terms(request: &v1::Request) -> Markup {
    html! {
        // What is answered or approved is shown letter for letter: Markdown could hide part of it.
        (exact(&request.body))
        @for (heading, text) in [("Blast radius", &request.blast_radius), ("Limits", &request.limits), ("Expected evidence", &request.expected_evidence)] {
            @if !text.is_empty() { h3 { (heading) } (exact(text)) }
        }
        @if request.cancellation_requested { (section("Its asker wants it cancelled", if request.reason.is_empty() { "No reason was given." } else { &request.reason })) }
    }
}

/// For its addressee.
pub fn decision(request: &v1::Request) -> Markup {
    let is_new = request.status() == v1::RequestStatus::Requested;
    let content = html! {
        @match request.kind() {
            v1::RequestKind::Question => {
                (form::options(&request.options, None))
                (form::text("Your answer", 2))
                div.row {
                    (button("answer_request", "Answer", "primary")) (button("defer_request", "Defer", "plain"))
                    @if is_new { (button("decline_request", "Decline", "plain")) }
                }
            }
            _ if request.cancellation_requested => div.row { (button("cancel_request", "Consent, and cancel its Work", "danger")) },
            kind => {
                (form::options(&request.options, None))
                (form::text("Your terms, or why not", 1))
                div.row {
                    (button("accept_request", if kind == v1::RequestKind::Authorization { "Approve" } else { "Accept" }, "primary"))
                    (button("decline_request", "Decline", "danger"))
                }
            }
        }
    };
    form("decide", &[("target", &request.id), ("version", &request.version.to_string())], content)
}

/// All of a Team's, a page at a time.
pub async fn list(page_request: &PageRequest, team: &str) -> Result<Markup> {
    let asked = v1::ListRequestsRequest {
        scope: page_request.scope(),
        all: true,
        before: page_request.get("before"),
    };
    let page = page_request.call(asked).await?;
    Ok(html! {
        @if page.requests.is_empty() { (empty("There is no Request yet", "Authorizations, delegations and other Requests are listed here. Mail is under Conversations.")) }
        (table(&page.requests))
        @if let Some(last) = page.requests.last().filter(|_| page.has_more) {
            a.more href={ (team_path(team)) "?tab=requests&before=" (last.id) } { "Earlier Requests" }
        }
    })
}

/// For a list that stops at `most`.
pub fn latest(team: &str, heading: &str, requests: &[v1::Request], most: i64) -> Markup {
    html! {
        @if !requests.is_empty() { section #latest-requests {
            h2 { (heading) } (table(requests))
            @if requests.len() as i64 >= most { a.more href={ (team_path(team)) "?tab=requests" } { "These are only the latest. See all" } }
        } }
    }
}

fn table(requests: &[v1::Request]) -> Markup {
    html! {
        ul.rows {
            @for request in requests {
                li {
                    @if is_deferred(request) { (badge("deferred")) }
                    @else if request.status() == v1::RequestStatus::Requested && request.response.is_some() { (badge("answered")) }
                    @else { (badge(&word!(RequestStatus, request.status()))) }
                    a.clip.grow href={ "/requests/" (request.id) } { (one_line(&request.body)) }
                    span.faint { (word!(RequestKind, request.kind())) " from " (request.from) " to " (request.to) }
                }
            }
        }
    }
}
