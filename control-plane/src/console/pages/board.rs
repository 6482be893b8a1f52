//! The board: a column for each status, the whole of one as a list, and adding to it.

use harness_proto::{
    report_form::obstacle,
    text::{clip, one_line, some_of},
    v1, word,
};
use maud::{Markup, html};

use super::{
    form::{self, button, form},
    parts::{badge, count, empty, label, query, shortfall, team_path, work_path, work_rows},
};

pub fn draw(team: &str, view: &v1::GetTeamWorkspaceResponse, run: &v1::Run) -> Markup {
    html! {
        @if view.board.iter().any(|column| column.count > 0) {
            (columns(team, run, &view.board))
        } @else if view.taken_over.is_empty() {
            (empty("The board is empty", "Add to it with New Work, or import a plan with `harness work import FILE`."))
        }
        @if !view.taken_over.is_empty() {
            section #taken-over {
                h2 { "Left to a later run" span.faint { "The first of it, as it stands now" } }
                (work_rows(team, &view.taken_over))
                a.more href={ (team_path(team)) "/work" } { "All the Team's Work" }
            }
        }
    }
}

fn columns(team: &str, run: &v1::Run, board: &[v1::Column]) -> Markup {
    html! {
        div.board {
            @for column in board.iter().filter(|it| it.count > 0 || it.status() != v1::WorkStatus::Cancelled) {
                @let status = word!(WorkStatus, column.status());
                section.column.vacant[column.count == 0] id={ "column-" (status) } {
                    h2 { (badge(&status)) span.count { (count(column.count)) } }
                    @for work in &column.works { (card(team, work)) }
                    @if column.count > column.works.len() as i64 {
                        a.more href={ (team_path(team)) "/work" (query([("team_run_id", &*run.id), ("status", &status)])) } { "All " (column.count) }
                    }
                }
            }
        }
    }
}

fn card(team: &str, work: &v1::Work) -> Markup {
    use v1::GateStatus::{Error, Failed, Passed, Skipped, Waived};
    let unmet =
        work.dependencies.iter().filter(|it| it.status() != v1::WorkStatus::Done).map(|it| &it.handle);
    let clear = work.gates.iter().filter(|it| matches!(it.status(), Passed | Waived | Skipped)).count();
    let has_failed = work.gates.iter().any(|it| matches!(it.status(), Failed | Error));
    html! {
        a.work id={ "work-" (work.handle) } href=(work_path(team, &work.handle)) {
            span.row.faint {
                span.handle { (work.handle) }
                @if work.priority() > v1::Priority::Normal { span.priority { (label(&word!(Priority, work.priority()))) } }
                span.end.clip { (work.owner()) }
            }
            span.title { (one_line(&clip(&work.title, 160))) }
            @match work.status() {
                v1::WorkStatus::Open if !work.ready => span.faint { "After " (some_of(unmet, 3)) },
                v1::WorkStatus::Blocked => span.faint.title { (one_line(&clip(&obstacle(&work.reason), 160))) },
                v1::WorkStatus::Review if work.stage() == v1::Stage::Landing => span.faint { "Accepted, and landing" },
                v1::WorkStatus::Review if !work.gates.is_empty() => span.faint.failing[has_failed] { (clear) " of " (work.gates.len()) " gates clear" },
                v1::WorkStatus::InProgress if has_failed => span.failing { "Returned by a gate" },
                _ if let Some(by) = &work.reverted_by => span.faint { "Reverted by " (by) },
                _ => {}
            }
            @if !shortfall(work).0.is_empty() { span { (shortfall(work)) } }
        }
    }
}

pub fn new_work(team: &v1::Team, about: &[(&str, &str)]) -> Markup {
    let priorities = [v1::Priority::Normal, v1::Priority::Urgent, v1::Priority::High, v1::Priority::Low];
    html! {
        details #new-work.menu.large {
            summary.button.primary { "New Work" }
            (form("create", about, html! {
                label { "Title" input name="title" required; }
                label { "Context" textarea name="text" rows="5" placeholder="What, Mental Model, Workspace, Boundary, Gates, Evidence. Its owner will know nothing else." {} }
                label { "Completion criteria" textarea name="criteria" rows="2" {} }
                label { "Check" input name="check" placeholder="A command that Harness runs on the submitted commit"; }
                div.row {
                    label.grow { "Owner" (form::members("owner", "Owner", team, ("", "Whoever claims it"))) }
                    label.grow { "Priority" select name="priority" { @for it in priorities { option value=(it as i32) { (label(&word!(Priority, it))) } } } }
                    label.grow { "After" input name="depends_on" placeholder="W1, W2"; }
                }
                div.row { (button("create_work", "Create", "primary")) }
            }))
        }
    }
}
