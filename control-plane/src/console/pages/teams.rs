//! All the Teams that the reader can see, and how one is doing at a glance.

use harness_proto::{
    Calls, Result,
    text::{clip, counted, one_line},
    v1, word,
};
use maud::{Markup, html};

use super::{
    Page,
    parts::{badge, empty, key_of, progress, spend, team_path, work_link},
};
use crate::console::page_request::PageRequest;

const MOST_MEMBERS: usize = 8;

pub async fn list(page_request: PageRequest) -> Result<Page> {
    let page =
        page_request.call(v1::ListTeamsRequest { after: page_request.get("after"), archived: true }).await?;
    let is_paused =
        |team: &v1::Team| page_request.around.teams.iter().any(|it| it.id == team.id && it.paused);
    let content = html! {
        header #head.head { h1 { "Teams" } a.button.primary.end href="/start" { "Start a run" } }
        @if page.teams.is_empty() { (empty("No Teams yet", "The first run makes one.")) }
        ul #teams.rows {
            @for team in &page.teams { li id={ "team-" (team.id) } {
                a.clip.grow href=(team_path(key_of(team))) { strong { (team.name) } }
                span.faint { (team.project()) " on " (team.node) " · " (counted(team.members.len(), "member")) }
                @if team.archived { (badge("archived")) }
                @else if is_paused(team) { (badge("paused")) }
                @else if team.open_run_id.is_some() { (badge("in_a_run")) }
            } }
        }
        @if let Some(last) = page.teams.last().filter(|_| page.has_more) { a.more href={ "/teams?after=" (last.id) } { "Next page" } }
    };
    Ok(Page::new("Teams", "/teams", content))
}

pub fn overview(team: &v1::TeamOverview) -> Markup {
    let members = team.run.iter().flat_map(|run| &run.members);
    let agents = Vec::from_iter(members.filter(|it| team.running && it.kind() != v1::MemberKind::Person));
    html! {
        article.card id={ "team-" (team.id) } {
            header {
                a href=(team_path(&team.name)) { strong { (team.name) } }
                @if let Some(run) = &team.run {
                    (badge(&word!(RunStatus, run.status())))
                    @if team.running && !run.node_online { (badge("offline")) }
                    span.end.faint { "Spend " span.figure { (spend(run.usage)) } }
                }
            }
            @if let Some(run) = &team.run {
                @let (done, all) = progress(run);
                p.faint.clip { (one_line(&clip(&run.objective, 200))) }
                div.row {
                    progress.grow value=(done) max=(all.max(1)) aria-label="Work done" {}
                    span.faint { (done) " of " (all) " done" @if run.partly_done > 0 { span.priority { ", " (run.partly_done) " only in part" } } }
                }
                ul.doing {
                    @for member in agents.iter().take(MOST_MEMBERS) {
                        li {
                            span.clip title=(member.name) { (member.name) } (badge(&word!(MemberState, member.state())))
                            span.faint.clip { (work_link(&team.name, member.work.as_deref())) " " (one_line(member.action())) }
                        }
                    }
                }
                @if let rest @ 1.. = agents.len().saturating_sub(MOST_MEMBERS) { p.faint { "And " (rest) " more" } }
            } @else {
                p.faint { "It has had no run yet." }
            }
        }
    }
}
