//! A Team's page: its run, its members, and a tab for the board, the graph, the events and the mail.

use harness_proto::{
    Calls, Result,
    text::{clip, dollars, one_line},
    v1, word,
};
use maud::{Markup, html};

use super::{
    Page, board,
    form::{self, Actions, button, form},
    graph, mail,
    parts::{ago, badge, count, empty, label, progress, sentence, spend, team_path, timeline, work_link},
    request,
};
use crate::console::page_request::PageRequest;

const TABS: [&str; 5] = ["board", "graph", "timeline", "conversations", "runs"];

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let view = page_request.call(v1::GetTeamWorkspaceRequest { scope: page_request.scope() }).await?;
    let (team, actions) = (view.team.clone().unwrap_or_default(), Actions(&view.actions));
    let Some(run) = &view.run else {
        let advice =
            format!("Open one with `harness team-run create --team {} --objective TEXT`.", team.name);
        let content = html! { header #head.head { h1 { (team.name) } } (empty("This Team has had no run yet", &advice)) };
        return Ok(Page::of_team(&team.name, &team, content));
    };
    let tab = TABS.into_iter().find(|tab| *tab == page_request.get("tab")).unwrap_or("board");
    let is_latest = view.runs.first().is_some_and(|latest| latest.id == run.id);
    let query = if is_latest { String::new() } else { format!("team_run_id={}&", run.id) };
    let here = format!("{}?{query}", team_path(&team.name));
    let about = [("team", &*team.id), ("team_run_id", &*run.id)];
    let content = html! {
        header #head.head {
            h1 { (team.name) }
            (badge(&word!(RunStatus, run.status())))
            @if team.archived { (badge("archived")) }
            span.faint { @if let Some(project) = &team.project { (project) " " } "on " (run.node) }
            @if !run.node_online { (badge("offline")) }
            div #controls.row.end {
                (form("run", &about, html! { div.row {
                    (actions.button("complete", "", "Complete the run", "primary"))
                    (actions.button("pause", "", "Pause", "plain")) (actions.button("resume_run", "", "Resume", "primary"))
                } }))
                @if actions.allows("create_work", "") { (board::new_work(&team, &about)) }
            }
        }
        p #objective.objective { (one_line(&clip(&run.objective, 600))) }
        (figures(run, &about, actions))
        div #warnings {
            @for alert in run.alerts.chunk_by(|a, b| a.text == b.text).map(|copies| &copies[0]).filter(|it| it.work.is_none()) { p.notice { (sentence(&alert.text)) } }
            @for warning in &run.warnings { p.faint { (warning) } }
        }
        (members(run, &about, actions))
        @if !run.requests.is_empty() { section #requests { h2 { "Open Requests" } (request::table(&run.requests)) } }
        nav #tabs.tabs aria-label="The run" {
            @for name in TABS { a href={ (here) "tab=" (name) } aria-current=[(name == tab).then_some("page")] { (label(name)) } }
        }
        section id=(tab) {
            @match tab {
                "graph" => (graph::draw(&team.name, &view.board)),
                "timeline" => (timeline(Some(&team.name), &view.events)),
                "conversations" => {
                    @if view.messages.is_empty() { (empty("No mail yet", "The Host and the owners see all of a Team's mail here, and a member its own.")) }
                    (mail::conversation(&team, None, &view.messages, actions))
                }
                "runs" => ul.rows { @for other in &view.runs { li {
                    (badge(&word!(RunStatus, other.status())))
                    a.clip.grow href={ (team_path(&team.name)) "?team_run_id=" (other.id) } { (one_line(&other.objective)) }
                    (ago(other.created_at))
                } } },
                _ => (board::columns(run, &view.board)),
            }
        }
    };
    Ok(Page::of_team(&team.name, &team, content))
}

fn figures(run: &v1::Run, about: &[(&str, &str)], actions: Actions) -> Markup {
    let ((done, all), used, budget) =
        (progress(run), run.usage.unwrap_or_default(), run.budget.unwrap_or_default());
    let figure = |name: &str, value: String, limit: Option<(f64, f64, String)>| {
        html! {
            div.figure-box {
                span.faint { (name) }
                div { span.figure { (value) } @if let Some((.., words)) = &limit { span.faint { " of " (words) } } }
                @if let Some((used, most, _)) = limit { progress.spent[name != "Done" && used >= most * 0.8] value=(used) max=(most.max(1e-9)) aria-label=(name) {} }
            }
        }
    };
    let counted = |used: i64, limit: Option<i64>| limit.map(|most| (used as f64, most as f64, count(most)));
    let field = |name: &str, label: &str, step: &str, now: Option<String>| {
        html! {
            label { (label) input type="number" name=(name) min="0" step=(step) placeholder=(now.as_deref().unwrap_or("No limit")); }
        }
    };
    html! {
        div #budget.figures {
            (figure("Done", count(done), counted(done, Some(all))))
            (figure("Spend", spend(run.usage), budget.usd.map(|most| (used.known_cost_usd, most, dollars(most)))))
            (figure("Turns", count(used.turns), counted(used.turns, budget.turns)))
            (figure("Tokens", count(used.tokens), counted(used.tokens, budget.tokens)))
            @if actions.allows("budget", "") {
                details #limits.menu {
                    summary.button.quiet { "Budget" }
                    (form("budget", about, html! {
                        (field("usd", "Dollars", "any", budget.usd.map(|it| it.to_string())))
                        (field("turns", "Turns", "1", budget.turns.map(|it| it.to_string())))
                        (field("tokens", "Tokens", "1", budget.tokens.map(|it| it.to_string())))
                        div.row { (button("budget", "Set", "primary")) }
                    }))
                }
            }
        }
    }
}

fn members(run: &v1::Run, about: &[(&str, &str)], actions: Actions) -> Markup {
    html! {
        ul #members.members aria-label="Members" {
            @for member in &run.members {
                li id={ "member-" (member.member_run_id) } {
                    span.clip {
                        strong { (member.name) } " "
                        span.faint { (member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind()))) @if member.name == run.host { " · Host" } }
                    }
                    span { (badge(&word!(MemberState, member.state()))) }
                    span.action.clip title=(one_line(member.action())) {
                        (work_link(&run.team, member.work.as_deref())) " " (one_line(member.action.as_deref().or(member.failure.as_deref()).unwrap_or_default()))
                    }
                    span.figure { (spend(member.usage)) }
                    @if actions.allows("interrupt", &member.name) {
                        details.menu id={ "control-" (member.member_run_id) } {
                            summary.button.quiet { "Steer" }
                            (form("control", &[about, &[("target", &*member.name)]].concat(), html! {
                                (form::text(&format!("What {} should know now", member.name), 3))
                                div.row { (actions.button("steer", &member.name, "Steer", "primary")) (button("interrupt", "Interrupt", "danger")) }
                                (actions.why_not("steer", &member.name))
                            }))
                        }
                    }
                }
            }
        }
    }
}
