//! The first page: what needs its reader in any Team, and how those Teams are doing.

use harness_proto::{Calls, Result, text::one_line, v1, word};
use maud::{Markup, html};

use super::{
    Page,
    form::{button, form},
    mail,
    parts::{ago, badge, empty, excerpt, label, query, sentence, status_of, team_path, work_link, work_path},
    request, team, teams,
};
use crate::{console::page_request::PageRequest, service::views::overview::OWN_WORKS};

/// A Request that waits for the reader is shown as itself, and not as its Message.
fn messages(needs: &v1::ReadInboxResponse) -> impl Iterator<Item = &v1::Message> {
    let is_request = |message: &v1::Message| needs.requests.iter().any(|it| it.id == message.request_id());
    needs.messages.iter().filter(move |message| !is_request(message))
}

fn asks(message: &&v1::Message) -> bool {
    message.needs_acknowledgement
}

pub fn count(around: &v1::GetGlobalWorkResponse) -> usize {
    let in_inbox = |needs: &v1::ReadInboxResponse| {
        needs.requests.len() + needs.alerts.len() + messages(needs).filter(asks).count()
    };
    around.needs.as_ref().map_or(0, in_inbox) + around.corrections.len()
}

/// The part of what needs the reader that is in one Team; and with `work`, about that.
pub fn within(
    around: &v1::GetGlobalWorkResponse,
    team: &str,
    work: Option<&v1::Work>,
) -> v1::ReadInboxResponse {
    let mut needs = around.needs.clone().unwrap_or_default();
    let is_here = |their_team: &str, id: &str| their_team == team && work.is_none_or(|work| work.id == id);
    needs.messages =
        messages(&needs).filter(|it| asks(it) && is_here(&it.team, it.work_id())).cloned().collect();
    needs
        .requests
        .retain(|it| is_here(it.from_team(), it.work_id()) || is_here(it.to_team(), it.target_work_id()));
    needs.alerts.retain(|it| is_here(&it.team, it.work_id()));
    needs
}

/// Authorizations come first.
pub fn cards(needs: &v1::ReadInboxResponse) -> Markup {
    let mut requests = Vec::from_iter(&needs.requests);
    requests
        .sort_by_key(|it| (request::is_deferred(it), it.kind() != v1::RequestKind::Authorization, &it.id));
    html! {
        @for asked in requests { (request_card(asked)) }
        @for message in messages(needs).filter(asks) { (message_card(message)) }
        @for own in &needs.alerts { (alert(own)) }
    }
}

pub async fn show(page_request: PageRequest) -> Result<Page> {
    // This is where a `dashboard_url` leads.
    if page_request.get("surface") == "team" {
        return team::show(page_request).await;
    }
    let all = page_request.call(v1::GetGlobalWorkRequest::default()).await?;
    let needs = all.needs.clone().unwrap_or_default();
    let notes: Vec<&v1::Message> = messages(&needs).filter(|message| !asks(message)).collect();
    let own: Vec<(&str, &v1::Work)> =
        all.teams.iter().flat_map(|team| team.works.iter().map(|work| (&*team.name, work))).collect();
    let results =
        Vec::from_iter(all.teams.iter().filter_map(|team| team.run.as_ref()).filter(|run| has_result(run)));
    let content = html! {
        header #head.head { h1 { "Needs you" } }
        div #body.split.wide {
            div #waiting {
                div #needs.stack {
                    @for run in &results { (result_card(run)) }
                    (cards(&needs))
                    @for correction in &all.corrections { (correction_card(correction)) }
                    @if count(&all) + results.len() == 0 {
                        (empty("Nothing needs you", "Authorizations, questions, reviews and alerts from all your Teams appear here as they happen. `harness notify add desktop` tells you when you are not looking."))
                    }
                }
                @if !notes.is_empty() { section #notes { h2 { "Unread" } div #unread.stack { @for message in notes { (message_card(message)) } } } }
                @if needs.has_more || all.has_more_corrections { p #behind.faint { "More is waiting behind these, and comes up as you deal with them. A Team's Conversations has all its mail." } }
                @if !own.is_empty() {
                    section #own {
                        h2 { "Your Work" }
                        ul.rows { @for (team, work) in own { li {
                            (status_of(work)) a.clip.grow href=(work_path(team, &work.handle)) { (one_line(&work.title)) } span.faint { (team) " " (work.handle) }
                        } } }
                        @for team in all.teams.iter().filter(|team| team.works.len() as i64 >= OWN_WORKS) {
                            a.more href={ (team_path(&team.name)) "/work" (query([("owner", &*all.person)])) } { "All of yours in " (team.name) }
                        }
                    }
                }
            }
            aside #teams.stack {
                @for team in &all.teams { (teams::overview(team)) }
                @if all.teams.is_empty() {
                    div.empty { strong { "No Teams yet" } p { "Give agents an objective or a backlog." } a.button.primary href="/start" { "Start a run" } }
                }
                @if all.has_more { a.more href="/teams" { "All Teams" } }
            }
        }
    };
    Ok(Page::new("Needs you", "/", content))
}

/// It is over, and has landed something that nobody has taken.
fn has_result(run: &v1::Run) -> bool {
    let is_untaken = |branch: &v1::Integration| {
        let taken = branch.takes.iter().map(|take| &*take.head);
        branch.head.is_some() && taken.chain([&*branch.base_commit]).all(|known| known != branch.head())
    };
    matches!(run.status(), v1::RunStatus::Completed | v1::RunStatus::Cancelled)
        && run.integration.as_ref().is_some_and(is_untaken)
}

fn card(id: &str, kind: &str, heading: Markup, content: Markup) -> Markup {
    let tone = match kind {
        "authorization" | "paused" | "budget_warning" | "work_budget" => "warn",
        "review" | "review_requested" | "merge" | "correction" => "review",
        "question" | "delegation" => "busy",
        "note" | "answer" | "progress" | "broadcast" | "handoff" => "plain",
        "board_finished" | "report" => "good",
        _ => "bad",
    };
    html! { article.card id={ "need-" (id) } { header { span.badge.(tone) { (label(kind)) } (heading) } (content) } }
}

fn result_card(run: &v1::Run) -> Markup {
    let content = html! {
        p { "Its run is over, with " (run.works.unwrap_or_default().done) " done. What has landed has yet to be taken." }
        div.row { a.button.primary href={ (team_path(&run.team)) "/report" } { "Read the report" } }
    };
    card(&run.id, "report", html! { strong { (run.team) } }, content)
}

fn request_card(asked: &v1::Request) -> Markup {
    let heading = html! {
        a href={ "/requests/" (asked.id) } { strong { (request::asker(asked)) } } (work_link(asked.from_team(), asked.work.as_deref()))
        @if asked.urgency() == v1::Urgency::High { span.badge.bad { "Urgent" } }
        @if request::is_deferred(asked) { (badge("deferred")) }
        (ago(asked.created_at))
    };
    card(
        &asked.id,
        &word!(RequestKind, asked.kind()),
        heading,
        html! { (request::terms(asked)) (request::decision(asked)) },
    )
}

fn message_card(message: &v1::Message) -> Markup {
    let heading = html! {
        strong { (message.from) } @if !message.team.is_empty() { a.faint href=(team_path(&message.team)) { (message.team) } }
        (work_link(&message.team, message.work.as_deref())) (ago(message.created_at))
    };
    card(
        &message.id,
        &word!(MessageKind, message.kind()),
        heading,
        html! { (mail::body(message)) (mail::answer(message)) },
    )
}

fn correction_card(correction: &v1::Insight) -> Markup {
    let content = html! {
        p { (excerpt(&correction.claim, 280)) }
        div.row { a.button.primary href={ "/knowledge/" (correction.id) } { "Review the correction" } }
    };
    card(
        &correction.id,
        "correction",
        html! { strong { (correction.author) } (ago(correction.created_at)) },
        content,
    )
}

fn alert(alert: &v1::Alert) -> Markup {
    let team = team_path(&alert.team);
    let on_the_run = |action: &str, label: &str| {
        form(
            action,
            &[("team", &alert.team), ("team_run_id", &alert.team_run_id), ("alert", &alert.id)],
            button(action, label, "primary"),
        )
    };
    let go = |path: &str, label: &str| html! { a.button.primary href=(path) { (label) } };
    let action = match (&*alert.kind, &alert.work) {
        ("review" | "review_requested", Some(work)) => {
            go(&work_path(&alert.team, work), &format!("Review {work}"))
        }
        ("recovery_required", _) => go("/nodes", "Settle it"),
        ("board_finished", _) => {
            html! { (on_the_run("complete", "Complete the run")) a.button href={ (team) "/report" } { "Read the report" } }
        }
        (kind @ ("paused" | "budget_warning" | "work_budget"), _)
            if kind != "paused" || alert.text.contains("budget") =>
        {
            go(&format!("{team}#limits"), "Change the budget")
        }
        ("paused" | "failure" | "mail_loop" | "report_parked", _) => {
            on_the_run("resume_run", "Resume the run")
        }
        ("no_progress", Some(work)) => html! {
            (on_the_run("resume_run", "Resume the run, to try again")) a.button href=(work_path(&alert.team, work)) { "Open " (work) }
        },
        ("stall", _) => go(&format!("{team}/report"), "Read the report"),
        (_, Some(work)) => go(&work_path(&alert.team, work), &format!("Open {work}")),
        (_, None) => go(&team, "Open the Team"),
    };
    let heading = html! { a href=(team) { strong { (alert.team) } } (work_link(&alert.team, alert.work.as_deref())) (ago(alert.created_at)) };
    let content = html! {
        p { (sentence(&alert.text)) }
        @if !alert.detail.is_empty() { blockquote { (excerpt(&alert.gist(), 280)) } }
        div.row { (action) }
    };
    card(&alert.id, &alert.kind, heading, content)
}
