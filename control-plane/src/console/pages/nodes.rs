//! The Nodes that the reader operates: presence, sessions, and effects to settle.

use harness_proto::{Calls, Result, text::some_of, v1, word};
use maud::{Markup, html};

use super::{
    Page,
    form::{Actions, button, form},
    parts::{ago, badge, empty, escaped, facts, sentence, team_path},
};
use crate::{console::page_request::PageRequest, service::views::overview::SESSIONS};

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let page = page_request.call(v1::ListNodesRequest { after: page_request.get("after") }).await?;
    let mut views: Vec<v1::GetOperatorViewResponse> = Vec::new();
    for node in &page.nodes {
        views.push(page_request.call(v1::GetOperatorViewRequest { node: node.id.clone() }).await?);
    }
    let content = html! {
        header #head.head { h1 { "Nodes" } }
        div #nodes.stack {
            @for view in &views { (node(view)) }
            @if views.is_empty() { (empty("You operate no Node", "Add a machine with `harness node invite` here, and `harness node join TOKEN` there.")) }
        }
        @if let (true, Some(last)) = (page.has_more, page.nodes.last()) { a.more href={ "?after=" (escaped(&last.name)) } { "Next page" } }
    };
    Ok(Page::new("Nodes", "/nodes", content))
}

fn node(view: &v1::GetOperatorViewResponse) -> Markup {
    let (node, actions) = (view.node.clone().unwrap_or_default(), Actions(&view.actions));
    html! {
        article.card id={ "node-" (node.id) } {
            header {
                h2 { (node.name) }
                (badge(if node.revoked { "revoked" } else if node.online { "online" } else { "offline" }))
                @if node.draining { (badge("draining")) }
                span.faint.end { "Generation " (node.generation) @if node.last_heartbeat.is_some() { " · heard from " (ago(node.last_heartbeat)) } }
            }
            @for doubt in &view.doubts {
                @let session = doubt.session.clone().unwrap_or_default();
                div.notice id={ "doubt-" (doubt.turn_id) } {
                    p {
                        "A crash has left it unknown whether " strong { (session.team) "/" (session.member) } " got its last prompt"
                        @for control in &doubt.controls { ", and the " (word!(ControlKind, control.kind())) }
                        ". Look at its worktree and its provider's session. If it did not arrive, the prompt's mail is sent again, and a steer goes as mail."
                    }
                    @if actions.allows("resolve", "") {
                        (form("resolve", &[("target", &session.id), ("turn", &doubt.turn_id)], html! { div.row { (button("applied", "It arrived", "plain")) (button("not_applied", "It did not", "plain")) } }))
                    }
                    (actions.why_not("resolve", ""))
                }
            }
            (facts([
                ("Operators", html! { (node.operators.join(", ")) }),
                ("Providers", html! { (some_of(node.providers.iter().map(|it| &it.name), 30)) }),
                ("Projects", html! { (some_of(node.projects.iter().map(|it| &it.name), 30)) }),
            ]))
            @if !view.sessions.is_empty() {
                ul.rows aria-label="Sessions" {
                    @for session in &view.sessions {
                        li {
                            span.clip.grow { a.faint href=(team_path(&session.team)) { (session.team) } " / " strong { (session.member) } }
                            span.faint { (session.provider) " · " (word!(Permission, session.permission()).replace('_', " ")) " · generation " (session.generation) }
                            (badge(&word!(SessionState, session.state())))
                        }
                    }
                    @if view.sessions.len() as i64 == SESSIONS { li.faint { (sentence("There may be more; `harness session list` has them all")) } }
                }
            }
        }
    }
}
