//! How a run is doing: its figures, its members and its merge queue, each with its controls.

use std::time::Duration;

use harness_proto::{
    text::{clip, counted, dollars, one_line, some_of, span},
    v1, word,
};
use maud::{Markup, html};

use super::{
    board,
    form::{self, Actions, button, form},
    parts::{ago, badge, count, exact, progress, sentence, spend, work_link},
    request,
};
use crate::store::DIRECTORY_PAGE;

/// A longer objective is folded.
const OBJECTIVE_BYTES: usize = 200;

/// Each is a form of its own, so that none ever turns into another.
pub fn controls(team: &v1::Team, about: &[(&str, &str)], actions: Actions) -> Markup {
    let all = [
        ("complete", "Complete the run", "primary"),
        ("pause", "Pause", "plain"),
        ("resume_run", "Resume", "primary"),
    ];
    html! {
        @for (name, label, look) in all { @if actions.find(name, "").is_some() {
            (form(name, about, actions.button(name, "", label, look)))
        } }
        @if actions.allows("cancel_run", "") {
            details #stop.menu {
                summary.button { "Stop" }
                (form("stop", about, html! {
                    p.faint { "Both stop the turns that are running. Unfinished Work stays on the board." }
                    div.row { (button("halt", "Pause now", "plain")) (button("cancel_run", "Cancel the run", "danger")) }
                }))
            }
        }
        @if actions.allows("create_work", "") { (board::new_work(team, about)) }
    }
}

pub fn summary(run: &v1::Run, about: &[(&str, &str)], actions: Actions) -> Markup {
    let alerts =
        run.alerts.chunk_by(|a, b| a.text == b.text).map(|copies| &copies[0]).filter(|it| it.work.is_none());
    html! {
        @if run.objective.len() > OBJECTIVE_BYTES || run.objective.trim().contains('\n') {
            details #objective.objective { summary.clip { (one_line(&clip(&run.objective, OBJECTIVE_BYTES))) } (exact(&run.objective)) }
        } @else {
            p #objective.objective { (one_line(&run.objective)) }
        }
        (figures(run, about, actions))
        div #warnings {
            @for alert in alerts { p.notice { (sentence(&alert.text)) } }
            @for warning in &run.warnings { p.faint { (warning) } }
        }
    }
}

fn figures(run: &v1::Run, about: &[(&str, &str)], actions: Actions) -> Markup {
    let ((done, all), used, budget) =
        (progress(run), run.usage.unwrap_or_default(), run.budget.unwrap_or_default());
    let figure = |name: &str, value: String, limit: Option<(f64, f64, String)>| {
        html! {
            div.figure-box {
                span.faint { (name) @if name == "Done" && run.partly_done > 0 { span.priority { " · " (run.partly_done) " only in part" } } }
                div { span.figure { (value) } @if let Some((.., words)) = &limit { span.faint { " of " (words) } } }
                @if let Some((used, most, _)) = limit { progress.spent[name != "Done" && used >= most * 0.8] value=(used) max=(most.max(1e-9)) aria-label=(name) {} }
            }
        }
    };
    let against = |used: i64, limit: Option<i64>| limit.map(|most| (used as f64, most as f64, count(most)));
    html! {
        div #budget.figures {
            (figure("Done", count(done), against(done, Some(all))))
            (figure("Spend", spend(run.usage), budget.usd.map(|most| (used.known_cost_usd, most, dollars(most)))))
            (figure("Turns", count(used.turns), against(used.turns, budget.turns)))
            (figure("Tokens", used.known_tokens().map_or("unknown".to_owned(), count), against(used.tokens, budget.tokens)))
            @if actions.allows("budget", "") {
                details #limits.menu {
                    summary.button.quiet { "Budget" }
                    (form("budget", about, html! { (form::budget(budget)) div.row { (button("budget", "Set", "primary")) } }))
                }
            }
        }
    }
}

/// With its helpers' agents, and the Requests that are waited for.
pub fn members(team: &str, run: &v1::Run, about: &[(&str, &str)], actions: Actions) -> Markup {
    html! {
        ul #members.members aria-label="Members" {
            @for member in &run.members {
                li id={ "member-" (member.member_run_id) } {
                    span.clip title=(member.name) {
                        strong { (member.name) } " "
                        span.faint {
                            (member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind())))
                            @if let Some(node) = &member.node { " on " (node) }
                            @if member.name == run.host { " · Host" }
                        }
                    }
                    span { (badge(&word!(MemberState, member.state()))) }
                    span.action.clip title=(one_line(member.action())) {
                        (work_link(team, member.work.as_deref())) " " (one_line(member.action.as_deref().or(member.failure.as_deref()).unwrap_or_default()))
                    }
                    span.figure { (spend(member.usage)) }
                    @if actions.allows("interrupt", &member.name) {
                        details.menu id={ "control-" (member.member_run_id) } {
                            summary.button.quiet { "Steer" }
                            (form("control", &[about, &[("target", &*member.name)]].concat(), html! {
                                (form::text(&format!("What {} should know now", member.name), 3))
                                div.row { (actions.button("steer", &member.name, "Steer it", "primary")) (button("interrupt", "Interrupt", "danger")) }
                                (actions.why_not("steer", &member.name))
                            }))
                        }
                    }
                }
            }
        }
        (request::latest(team, "Open Requests", &run.requests, DIRECTORY_PAGE))
    }
}

pub fn queue(team: &str, run: &v1::Run) -> Markup {
    let Some(queue) = &run.queue else { return html! {} };
    let links = |handles: &[String]| html! { @for handle in handles { (work_link(team, Some(handle))) " " } };
    html! {
        section #queue {
            h2 { "Merge queue" span.faint { (queue.length) " waiting · " (counted(queue.checkers, "check")) " at once" } }
            @if !queue.red.is_empty() {
                p.notice {
                    "The integration branch fails " code { (one_line(&some_of(&queue.red, 5))) } " by itself. "
                    @if queue.repair.is_some() { (work_link(team, queue.repair.as_deref())) " is to mend that." }
                }
            }
            div.compared {
                ul #places.rows aria-label="Places" {
                    @for work in &queue.works { li id={ "place-" (work.work) } {
                        span.faint.figure { (work.place) "." } (work_link(team, Some(&work.work)))
                        span.grow { "It " (one_line(&work.standing)) }
                        @if let Some(seconds) = work.wait_seconds { span.faint.figure { "about " (span(Duration::from_secs(seconds.into()))) } }
                    } }
                    @if let rest @ 1.. = (queue.length as usize).saturating_sub(queue.works.len()) { li.faint { "And " (rest) " more" } }
                }
                ul #checking.rows aria-label="Checks" {
                    @for check in &queue.checks { li {
                        (badge(if check.checker.is_some() { "running" } else { "on_offer" }))
                        code.clip { (one_line(&check.gate)) } span.grow { (links(&check.works)) } span.faint.clip { (check.checker()) }
                    } }
                    @for flaky in &queue.flaky { li {
                        span.badge.warn { "Flaky" } code.clip { (one_line(&flaky.gate)) }
                        span.faint { (counted(flaky.flakes, "failure")) " that did not repeat" } (ago(flaky.last_at))
                    } }
                }
            }
        }
    }
}
