//! The tabs that search a Team's Work, mail and events, and page through them in either direction.

use harness_proto::{Calls, Result, json, v1};
use maud::{Markup, html};

use super::{
    form::{Actions, checkbox, select},
    mail,
    parts::{empty, key_of, label, query, team_path, timeline, work_rows},
    team::Tab,
};
use crate::console::page_request::PageRequest;

const KEPT: [&str; 5] = ["team_run_id", "q", "status", "owner", "priority"];
const STATUSES: [&str; 6] = ["open", "in_progress", "blocked", "review", "done", "cancelled"];
const PRIORITIES: [&str; 4] = ["urgent", "high", "normal", "low"];

pub async fn draw(
    page_request: &PageRequest,
    tab: Tab,
    team: &v1::Team,
    run: &v1::Run,
    actions: Actions<'_>,
) -> Result<Markup> {
    let (given, key, oldest_first) =
        (KEPT.map(|name| page_request.get(name)), key_of(team), page_request.filled("oldest").is_some());
    let [run_id, text, status, owner, priority] = &given;
    let (kind, what) = match tab {
        Tab::Work => (v1::FindKind::Work, "Work"),
        Tab::Conversations => (v1::FindKind::Mail, "mail"),
        _ => (v1::FindKind::Events, "events"),
    };
    let asked = v1::FindRequest {
        scope: page_request.scope(),
        kind: kind.into(),
        text: text.clone(),
        statuses: Vec::from_iter(
            Some(json::argument("status", "WorkStatus", status)?).filter(|number| *number > 0),
        ),
        owner: owner.clone(),
        priority: json::argument("priority", "Priority", priority)?,
        oldest_first,
        cursor: page_request.number("cursor")?,
    };
    let found = page_request.call(asked).await?;
    let link = |oldest_first: bool, cursor: Option<i64>| {
        let (tab, cursor) = (tab.to_string(), cursor.map(|it| it.to_string()).unwrap_or_default());
        let place = [("tab", &*tab), ("oldest", if oldest_first { "1" } else { "" }), ("cursor", &cursor)];
        team_path(key) + &query(KEPT.into_iter().zip(given.iter().map(String::as_str)).chain(place))
    };
    let words = |any: &str, all: &[&str]| {
        Vec::from_iter(
            [(String::new(), any.to_owned())]
                .into_iter()
                .chain(all.iter().map(|it| (it.to_string(), label(it)))),
        )
    };
    let is_empty = found.works.is_empty() && found.messages.is_empty() && found.events.is_empty();
    Ok(html! {
        form #search.row role="search" action=(team_path(key)) {
            input type="hidden" name="tab" value=(tab);
            input.grow type="search" name="q" value=(text) aria-label={ "Search " (what) } placeholder={ "Search " (what) " by words, or by a handle" };
            @if tab == Tab::Work {
                (select("status", "Status", status, words("Any status", &STATUSES)))
                (select("owner", "Owner", owner, [("", "Any owner")].into_iter().chain(team.members.iter().map(|it| (&*it.name, &*it.name)))))
                (select("priority", "Priority", priority, words("Any priority", &PRIORITIES)))
            }
            label.option { input type="checkbox" name="team_run_id" value=(run.id) checked[!run_id.is_empty()]; "This run only" }
            (checkbox("oldest", "Oldest first", oldest_first))
            button.plain { "Search" }
        }
        @if tab == Tab::Conversations && actions.allows("send", "") { (mail::compose(team, None, "")) }
        div #found {
            @match tab {
                _ if is_empty && given[1..].iter().all(String::is_empty) => (empty("There is none yet", "")),
                _ if is_empty => (empty("Nothing matches", "Every word must occur. Try fewer, or put `or` between them.")),
                Tab::Work => (work_rows(key, &found.works)),
                Tab::Conversations => (mail::messages(key, true, &found.messages)),
                _ => (timeline(Some(key), &found.events)),
            }
        }
        @if found.cursor.is_some() || page_request.filled("cursor").is_some() {
            p #pages.row {
                span.faint { @if found.cursor.is_some() { "There is more." } @else { "That is the end." } }
                @if found.cursor.is_some() { a.more href=(link(oldest_first, found.cursor)) { @if oldest_first { "Later" } @else { "Earlier" } } }
                a.more href=(link(false, None)) { "Newest" } a.more href=(link(true, None)) { "Oldest" }
            }
        }
    })
}
