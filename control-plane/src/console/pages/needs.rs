//! The first page: what needs its reader in any Team, and how those Teams are doing.

use harness_proto::{
    Calls, Result,
    text::{clip, one_line},
    v1, word,
};
use maud::{Markup, html};

use super::{
    Page,
    form::{button, form},
    mail,
    parts::{
        ago, badge, empty, excerpt, label, progress, sentence, spend, status_of, team_path, work_link,
        work_path,
    },
    prose::prose,
    request, team,
};
use crate::console::page_request::PageRequest;

/// A Request that waits for the reader is shown as itself, and not as its Message.
fn messages(needs: &v1::ReadInboxResponse) -> impl Iterator<Item = &v1::Message> {
    let is_request = |message: &v1::Message| needs.requests.iter().any(|it| it.id == message.request_id());
    needs.messages.iter().filter(move |message| !is_request(message))
}

fn asks(message: &&v1::Message) -> bool {
    message.needs_acknowledgement
}

pub fn count(needs: &v1::ReadInboxResponse) -> usize {
    needs.requests.len() + needs.alerts.len() + messages(needs).filter(asks).count()
}

pub async fn show(page_request: PageRequest) -> Result<Page> {
    // This is where a `dashboard_url` leads.
    if page_request.get("surface") == "team" {
        return team::show(page_request).await;
    }
    let all = page_request.call(v1::GetGlobalWorkRequest::default()).await?;
    let mut needs = all.needs.unwrap_or_default();
    needs.requests.sort_by_key(|it| (it.kind() != v1::RequestKind::Authorization, it.id.clone()));
    let notes: Vec<&v1::Message> = messages(&needs).filter(|message| !asks(message)).collect();
    let own: Vec<(&str, &v1::Work)> =
        all.teams.iter().flat_map(|team| team.works.iter().map(|work| (&*team.name, work))).collect();
    let content = html! {
        header #head.head { h1 { "Needs you" } }
        div #body.split.wide {
            div #waiting {
                div #needs.stack {
                    @for asked in &needs.requests {
                        (card(&asked.id, &word!(RequestKind, asked.kind()), html! {
                            strong { (asked.from) } span.faint { (asked.work()) }
                            @if asked.urgency() == v1::Urgency::High { span.badge.bad { "Urgent" } }
                            (ago(asked.created_at))
                        }, html! { (request::terms(asked)) (request::decision(asked)) }))
                    }
                    @for message in messages(&needs).filter(asks) { (message_card(message)) }
                    @for own in &needs.alerts { (alert(own)) }
                    @if count(&needs) == 0 {
                        (empty("Nothing needs you", "Authorizations, questions, reviews and alerts from all your Teams appear here as they happen. `harness notify add desktop` tells you when you are not looking."))
                    }
                    @if needs.has_more { p.faint { "More is waiting behind these." } }
                }
                @if !notes.is_empty() { section #notes { h2 { "Unread" } div #unread.stack { @for message in notes { (message_card(message)) } } } }
                @if !own.is_empty() {
                    section #own {
                        h2 { "Your Work" }
                        ul.rows { @for (team, work) in own { li {
                            (status_of(work)) a.clip.grow href=(work_path(team, &work.handle)) { (one_line(&work.title)) } span.faint { (team) " " (work.handle) }
                        } } }
                    }
                }
            }
            aside #teams.stack {
                @for team in &all.teams { (overview(team)) }
                @if all.teams.is_empty() { (empty("No Teams yet", "In a repository, run `harness run \"OBJECTIVE\"`.")) }
                @if all.has_more { p.faint { (sentence("`harness team list` has the rest")) } }
            }
        }
    };
    Ok(Page::new("Needs you", "/", content))
}

fn card(id: &str, kind: &str, heading: Markup, content: Markup) -> Markup {
    let tone = match kind {
        "authorization" | "paused" | "budget_warning" | "work_budget" => "warn",
        "review" | "review_requested" | "merge" => "review",
        "question" | "delegation" => "busy",
        "note" | "answer" | "progress" | "broadcast" | "handoff" => "plain",
        "board_finished" => "good",
        _ => "bad",
    };
    html! { article.card id={ "need-" (id) } { header { span.badge.(tone) { (label(kind)) } (heading) } (content) } }
}

fn message_card(message: &v1::Message) -> Markup {
    let heading = html! {
        strong { (message.from) } @if !message.team.is_empty() { a.faint href=(team_path(&message.team)) { (message.team) } }
        (work_link(&message.team, message.work.as_deref())) (ago(message.created_at))
    };
    let content = html! { (prose(&message.body)) (mail::answer(message)) };
    card(&message.id, &word!(MessageKind, message.kind()), heading, content)
}

fn alert(alert: &v1::Alert) -> Markup {
    let team = team_path(&alert.team);
    let on_the_run = |action: &str, label: &str| {
        form(action, &[("team", &alert.team), ("alert", &alert.id)], button(action, label, "primary"))
    };
    let go = |path: &str, label: &str| html! { a.button.primary href=(path) { (label) } };
    let action = match (&*alert.kind, &alert.work) {
        ("review" | "review_requested", Some(work)) => {
            go(&work_path(&alert.team, work), &format!("Review {work}"))
        }
        ("recovery_required", _) => go("/nodes", "Settle it"),
        ("board_finished", _) => on_the_run("complete", "Complete the run"),
        ("paused" | "budget_warning", _) if alert.text.contains("budget") => {
            go(&format!("{team}#budget"), "Change the budget")
        }
        ("paused" | "failure" | "mail_loop", _) => on_the_run("resume_run", "Resume the run"),
        (_, Some(work)) => go(&work_path(&alert.team, work), &format!("Open {work}")),
        (_, None) => go(&team, "Open the Team"),
    };
    let heading = html! { a href=(team) { strong { (alert.team) } } (work_link(&alert.team, alert.work.as_deref())) (ago(alert.created_at)) };
    let content = html! {
        p { (sentence(&alert.text)) }
        @if !alert.detail.is_empty() { blockquote { (excerpt(&alert.detail, 280)) } }
        div.row { (action) }
    };
    card(&alert.id, &alert.kind, heading, content)
}

fn overview(team: &v1::TeamOverview) -> Markup {
    html! {
        article.card id={ "team-" (team.id) } {
            header {
                a href=(team_path(&team.name)) { strong { (team.name) } }
                @if let Some(run) = &team.run {
                    (badge(&word!(RunStatus, run.status())))
                    @if team.running && !run.node_online { (badge("offline")) }
                    span.end.figure { (spend(run.usage)) }
                }
            }
            @if let Some(run) = &team.run {
                @let (done, all) = progress(run);
                p.faint.clip { (one_line(&clip(&run.objective, 200))) }
                div.row { progress.grow value=(done) max=(all.max(1)) aria-label="Work done" {} span.faint { (done) " of " (all) " done" } }
                ul.doing {
                    @for member in run.members.iter().filter(|it| team.running && it.kind() != v1::MemberKind::Person).take(8) {
                        li {
                            span.clip { (member.name) } (badge(&word!(MemberState, member.state())))
                            span.faint.clip { (work_link(&team.name, member.work.as_deref())) " " (one_line(member.action())) }
                        }
                    }
                }
            } @else {
                p.faint { "It has had no run yet." }
            }
        }
    }
}
