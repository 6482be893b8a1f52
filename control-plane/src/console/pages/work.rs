//! One Work: what was asked, what was handed in, what shows that it is right, and deciding on it.

use harness_proto::{Calls, Result, text::one_line, v1, word};
use maud::{Markup, html};

use super::{
    Page, evidence,
    form::{self, Actions, button, form},
    mail,
    parts::{badge, facts, label, reference, sentence, spend, status_of, team_path, timeline, work_link},
    prose::{prose, section},
};
use crate::console::page_request::PageRequest;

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
    let content = html! {
        header #head.head {
            a.faint href=(team_path(&team.name)) { (team.name) " /" } span.handle { (work.handle) }
            h1 { (one_line(&work.title)) } (status_of(&work))
        }
        div #body.split {
            div #story {
                div #trouble { @if let Some(trouble) = &work.trouble { p.notice { (sentence(trouble)) } } }
                @if !work.reason.is_empty() { section #reason { h2 { "Latest reason" } (prose(&work.reason)) } }
                section #context {
                    h2 { "Context" }
                    @if work.context.trim().is_empty() { p.faint { "None was given." } } @else { (prose(&work.context)) }
                    (section("Completion criteria", &work.completion_criteria))
                }
                @if !work.result_summary.is_empty() { (report(&work)) }
                (evidence::doubts(&work))
                @if !work.gates.is_empty() { (evidence::gates(&team.name, &work, &about, actions)) }
                (evidence::changes(&team.name, &work))
                @if !view.messages.is_empty() || actions.allows("send", "") {
                    section #thread { h2 { "Thread" } (mail::conversation(&team, Some(&work), &view.messages, actions)) }
                }
                section #history { h2 { "History" } (timeline(None, &view.events)) }
            }
            aside #side {
                (decisions(&team, &about, actions))
                div #facts {
                    @for reason in &view.reasons { p.faint { (sentence(&reason.awaits)) } }
                    (facts([
                        ("Owner", html! { (work.owner.as_deref().unwrap_or("Nobody")) }),
                        ("Priority", html! { (label(&word!(Priority, work.priority()))) }),
                        ("Spend", html! { @if let Some(used) = work.usage.filter(|it| it.turns > 0) { (spend(work.usage)) span.faint { " · turns: " (used.turns) } } }),
                        ("After", html! { @for needed in &work.dependencies { div { (work_link(&team.name, Some(&needed.handle))) " " (badge(&word!(WorkStatus, needed.status()))) } } }),
                        ("Part of", work_link(&team.name, work.parent.as_deref())),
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

fn report(work: &v1::Work) -> Markup {
    let list = |heading: &str, items: &[String]| html! { @if !items.is_empty() { h3 { (heading) } ul { @for item in items { li { (reference(item)) } } } } };
    html! {
        section #report {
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

fn decisions(team: &v1::Team, about: &[(&str, &str)], actions: Actions) -> Markup {
    let applies = |name: &str| actions.find(name, "").is_some();
    html! {
        @if applies("review") {
            (form("review", about, html! {
                (form::text("What you found", 3))
                div.row { (button("approve", "Approve", "primary")) (button("reject", "Reject", "danger")) }
            }))
        }
        @if applies("request_changes") {
            (form("verdict", about, html! {
                @if actions.allows("request_changes", "") { (form::text("Feedback, or what must change", 3)) }
                div.row { (actions.button("accept", "", "Accept", "primary")) (actions.button("request_changes", "", "Request changes", "plain")) }
                (actions.why_not("accept", ""))
            }))
        }
        @if actions.allows("resume", "") {
            (form("resume", about, html! { (form::text("What unblocks it", 3)) div.row { (button("resume", "Resume", "primary")) } }))
        }
        @for (name, label) in [("assign", "Assign"), ("rebind", "Hand over")] { @if actions.allows(name, "") {
            (form(name, about, html! { div.row { (form::members("owner", "New owner", team, html! { option value="" { "Choose a member" } })) (button(name, label, "plain")) } }))
        } }
        @if actions.allows("cancel", "") {
            details #cancel {
                summary.faint { "Cancel this Work" }
                (form("cancel", about, html! { (form::text("Why", 1)) div.row { (button("cancel", "Cancel it for good", "danger")) } }))
            }
        }
    }
}
