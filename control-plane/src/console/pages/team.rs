//! A Team's page: its run, and a tab for each way to look at it. After a run, the first is the report.

use harness_proto::{Calls, Result, text::one_line, v1, word};
use maud::{Markup, html};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::{
    Page, board, find,
    form::Actions,
    graph,
    parts::{ago, badge, empty, key_of, label, query, team_path},
    report, request, roster, run,
};
use crate::console::page_request::PageRequest;

#[derive(Clone, Copy, PartialEq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Tab {
    Board,
    Report,
    Graph,
    Work,
    Conversations,
    Requests,
    Timeline,
    Roster,
    Runs,
}

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let tab = page_request.get("tab").parse().ok();
    draw(page_request, tab).await
}

pub async fn show_tab(page_request: PageRequest, tab: Tab) -> Result<Page> {
    draw(page_request, Some(tab)).await
}

async fn draw(page_request: PageRequest, tab: Option<Tab>) -> Result<Page> {
    let asked =
        v1::GetTeamWorkspaceRequest { scope: page_request.scope(), with_graph: tab == Some(Tab::Graph) };
    let view = page_request.call(asked).await?;
    let (team, actions) = (view.team.clone().unwrap_or_default(), Actions(&view.actions));
    let next_run = html! {
        @if actions.allows("create_run", "") { a.button.primary href={ "/start" (query([("place", &*team.id)])) } { "Start a run" } }
    };
    let Some(run) = &view.run else {
        let content = html! {
            header #head.head { h1 { (team.name) } div #controls.row.end { (next_run) } }
            div #never { (empty("This Team has had no run yet", "A run gives it an objective, or a backlog.")) }
            section #roster { (roster::draw(&page_request, &view, &team).await?) }
        };
        return Ok(Page::of_team(&team.name, &team, content));
    };
    let (key, is_open) = (key_of(&team), team.open_run_id() == run.id);
    let is_latest = view.runs.first().is_some_and(|latest| latest.id == run.id);
    // The report is about what has yet to be taken, whichever run made it.
    let is_offered = |tab: &Tab| is_latest || *tab != Tab::Report;
    let tab = tab.filter(is_offered).unwrap_or(if is_latest && !is_open { Tab::Report } else { Tab::Board });
    let (run_id, text) = (if is_latest { "" } else { &*run.id }, page_request.get("q"));
    let about = [("team", &*team.id), ("team_run_id", &*run.id)];
    let body = match tab {
        Tab::Board => {
            html! { (run::members(key, run, &about, actions)) (run::queue(key, run)) (board::draw(key, &view, run)) }
        }
        Tab::Report => report::draw(&page_request, &team, run).await?,
        Tab::Graph => graph::draw(key, &view),
        Tab::Work | Tab::Conversations | Tab::Timeline => {
            find::draw(&page_request, tab, &team, run, actions).await?
        }
        Tab::Requests => request::list(&page_request, key).await?,
        Tab::Roster => roster::draw(&page_request, &view, &team).await?,
        Tab::Runs => runs(&page_request, key).await?,
    };
    let content = html! {
        header #head.head {
            h1 { (team.name) }
            (badge(&word!(RunStatus, run.status())))
            @if team.archived { (badge("archived")) }
            span.faint { @if let Some(project) = &team.project { (project) " " } "on " (run.node) }
            @if !run.node_online { (badge("offline")) }
            div #controls.row.end { (run::controls(&team, &about, actions)) (next_run) }
        }
        (run::summary(run, &about, actions))
        nav #tabs.tabs aria-label="The run" {
            @for other in Tab::iter().filter(is_offered) {
                @let name = other.to_string();
                a href={ (team_path(key)) (query([("team_run_id", run_id), ("tab", &name), ("q", &text)])) }
                    aria-current=[(other == tab).then_some("page")] { (label(&name)) }
            }
        }
        section id=(tab) { (body) }
    };
    Ok(Page::of_team(&team.name, &team, content))
}

async fn runs(page_request: &PageRequest, team: &str) -> Result<Markup> {
    let page = page_request
        .call(v1::ListRunsRequest { scope: page_request.scope(), before: page_request.number("before")? })
        .await?;
    Ok(html! {
        ul.rows { @for run in &page.runs { li {
            (badge(&word!(RunStatus, run.status())))
            a.clip.grow href={ (team_path(team)) "?tab=board&team_run_id=" (run.id) } { (one_line(&run.objective)) }
            (ago(run.created_at))
        } } }
        @if let Some(last) = page.runs.last().filter(|_| page.has_more) {
            a.more href={ (team_path(team)) "?tab=runs&before=" (last.number) } { "Earlier runs" }
        }
    })
}
