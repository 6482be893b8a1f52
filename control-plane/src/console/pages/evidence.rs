//! What shows whether a submission is right: its gates, their logs, and its diff.

use harness_proto::{
    Calls, Result,
    identity::sha256,
    text::{inert, one_line},
    v1, word,
};
use maud::{Markup, html};

use super::{
    Page,
    form::{self, Actions, form},
    parts::{badge, escaped, sentence, team_path, work_path},
};
use crate::console::page_request::PageRequest;

/// What whoever accepts it, or has, must know.
pub fn doubts(work: &v1::Work) -> Markup {
    html! {
        @if work.unchecked { p #unchecked.notice { "No check has passed on it: nothing has verified this commit." } }
        @if !work.changed_tests.is_empty() {
            section #changed-tests {
                h2 { "Changed tests" span.faint {
                    @if let Some(name) = &work.tests_ruled_by { "Accepted by " (name) } @else { "Accepting it is the ruling on these" }
                } }
                ul.rows { @for change in &work.changed_tests { li.row { code { (one_line(change)) } } } }
            }
        }
    }
}

/// The script puts the page at `path` in its place, once it is in view, and again when `version` changes.
pub fn loaded(path: &str, version: &str, label: &str) -> Markup {
    let id = hex::encode(&sha256(format!("{path} {version}").as_bytes())[..6]);
    html! { div id={ "part-" (id) } data-load=(path) { a href=(path) { (label) } } }
}

pub fn gates(team: &str, work: &v1::Work, about: &[(&str, &str)], actions: Actions) -> Markup {
    html! {
        section #gates {
            h2 { "Gates" span.faint { "Verified means that Harness ran or witnessed it" } }
            ul #verdicts.rows.gates {
                @for (index, gate) in work.gates.iter().enumerate() {
                    li id={ "gate-" (index) } {
                        div.row {
                            (badge(&word!(GateStatus, gate.status()))) code.grow { (one_line(&gate.name)) }
                            @if gate.evidence.is_some() { (badge(&word!(Evidence, gate.evidence()))) }
                            span.faint { (gate.evaluator()) }
                        }
                        @if !gate.detail.is_empty() { p.faint { (sentence(&gate.detail)) } }
                        @if gate.has_log {
                            details id={ "log-" (index) } {
                                summary { "Log" }
                                (loaded(&format!("{}/log?gate={}", work_path(team, &work.handle), escaped(&gate.name)), &format!("{gate:?}"), "Open the log"))
                            }
                        }
                        @if ["waive", "rerun"].iter().any(|name| actions.allows(name, &gate.name)) {
                            details id={ "rule-" (index) } {
                                summary { "Waive or rerun" }
                                (form("rule", &[about, &[("target", &*gate.name)]].concat(), html! {
                                    (form::text("Why it can be waived", 1))
                                    div.row { (actions.button("rerun", &gate.name, "Rerun", "plain")) (actions.button("waive", &gate.name, "Waive", "danger")) }
                                }))
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn changes(team: &str, work: &v1::Work) -> Markup {
    let is_submitted = matches!(work.status(), v1::WorkStatus::Review | v1::WorkStatus::Done)
        && work.candidate_revision.is_some();
    let is_under_way = matches!(work.status(), v1::WorkStatus::InProgress | v1::WorkStatus::Blocked);
    let path = format!("{}/diff", work_path(team, &work.handle));
    html! {
        @if work.branch.is_some() && (is_submitted || is_under_way) {
            section #changes {
                h2 { "Changes" span.faint.keys { kbd { "j" } kbd { "k" } " files " kbd { "↓" } kbd { "↑" } " lines " kbd { "c" } " comment" } }
                @if is_submitted { (loaded(&path, work.candidate_revision(), "Open the diff")) } @else { a href=(path) { "What it has committed so far" } }
            }
        }
    }
}

pub fn alone(page_request: &PageRequest, title: &str, part: Markup) -> Page {
    let (team, work) = (page_request.get("team"), page_request.get("work"));
    let content = html! {
        header #head.head { a.faint href=(work_path(&team, &escaped(&work).to_string())) { (team) " / " (work) " /" } h1 { (title) } }
        div #part { (part) }
    };
    Page::new(format!("{work} {title}"), &team_path(&team), content)
}

pub async fn log(page_request: PageRequest) -> Result<Page> {
    let asked = v1::ReadGateLogRequest {
        scope: page_request.scope(),
        work: page_request.get("work"),
        gate: page_request.get("gate"),
    };
    let found = page_request.call(asked).await?;
    Ok(alone(&page_request, &one_line(&found.gate), html! { pre.log tabindex="0" { (inert(&found.log)) } }))
}
