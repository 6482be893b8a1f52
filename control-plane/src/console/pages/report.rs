//! The report as a page, and stepping from it through its Work.

use harness_proto::{
    Calls, Result,
    page::Sorted,
    text::{clip, one_line},
    v1::{self, GetReportResponse as Report, WorkOutcome},
    word,
};
use maud::{Markup, html};

use super::{
    needs,
    parts::{badge, empty, exact, key_of, query, sentence, team_path, work_link, work_path},
};
use crate::console::page_request::PageRequest;

/// Of the Work with nothing to flag, and of what is taken out.
const MOST_ROWS: usize = 300;

/// All its pages, from the last take; or from `since`, a time in seconds.
async fn read(page_request: &PageRequest) -> Result<Report> {
    let since = page_request.number("since")?.map(|seconds| prost_types::Timestamp { seconds, nanos: 0 });
    let asked = v1::GetReportRequest { scope: page_request.scope(), since, ..Default::default() };
    let mut report = page_request.call(asked.clone()).await?;
    while report.has_more {
        let next =
            page_request.call(v1::GetReportRequest { after_seq: report.cursor, ..asked.clone() }).await?;
        (report.has_more, report.cursor) = (next.has_more, next.cursor);
        report.works.extend(next.works);
    }
    Ok(report)
}

/// The handles of the Work that there is to read: what waits for a review, what is doubted, and then the rest.
fn steps(report: &Report) -> Vec<&str> {
    let Sorted { doubted, plain, .. } = Sorted::of(std::slice::from_ref(report));
    let waiting = report.needs.iter().filter(|need| need.kind.starts_with("review")).map(v1::Need::work);
    waiting.chain(doubted.into_iter().chain(plain).map(|(_, work)| &*work.handle)).collect()
}

fn step_path(page_request: &PageRequest, team: &str, handle: &str, step: usize) -> String {
    work_path(team, handle) + &query([("step", &*step.to_string()), ("since", &page_request.get("since"))])
}

pub async fn draw(page_request: &PageRequest, team: &v1::Team, run: &v1::Run) -> Result<Markup> {
    let (report, key) = (read(page_request).await?, key_of(team));
    let (Sorted { doubted, out, plain }, steps) = (Sorted::of(std::slice::from_ref(&report)), steps(&report));
    let path = |handle: &str| match steps.iter().position(|step| *step == handle) {
        Some(step) => step_path(page_request, key, handle, step),
        None => work_path(key, handle),
    };
    let rows = |heading: &str, works: &[(&Report, &v1::WorkReport)]| {
        html! {
            @if !works.is_empty() { section {
                h2 { (heading) span.count { (works.len()) } }
                ul.rows {
                    @for (_, work) in works.iter().take(MOST_ROWS) { li id={ "reported-" (work.handle) } {
                        span.handle { (work.handle) } a.clip.grow href=(path(&work.handle)) { (one_line(&work.title)) }
                        @match work.outcome() {
                            WorkOutcome::Landed | WorkOutcome::Done => span.faint.clip { (work.facts()) },
                            outcome => { (badge(&word!(WorkOutcome, outcome))) (work_link(key, work.reverted_by.as_deref())) }
                        }
                    } }
                    @if let rest @ 1.. = works.len().saturating_sub(MOST_ROWS) { li { a.link href={ (team_path(key)) "/work" } { "And " (rest) " more" } } }
                }
            } }
        }
    };
    let (waiting, began) =
        (needs::within(&page_request.around, &team.name, None), run.created_at.unwrap_or_default().seconds);
    let obstacles =
        report.needs.iter().filter(|need| ["take_held_up", "node_offline"].contains(&&*need.kind));
    Ok(html! {
        div.split.wide {
            div #story {
                div #needs.stack {
                    @for need in obstacles { p.notice { (sentence(&need.text)) " " code { (need.command) } } }
                    (needs::cards(&waiting))
                }
                @if report.works.is_empty() { (empty("Nothing has been finished", "This starts where a result was last taken.")) }
                @if !doubted.is_empty() { section #doubted {
                    h2 { "Work to look at" span.count { (doubted.len()) } }
                    div.stack { @for (_, work) in &doubted { article.card id={ "reported-" (work.handle) } {
                        header { span.handle { (work.handle) } a href=(path(&work.handle)) { strong { (one_line(&work.title)) } } }
                        (account(work))
                    } } }
                } }
                (rows("Taken out or given up", &out))
                (rows("Work with nothing to flag", &plain))
                (left(key, &report))
            }
            aside #side {
                section #totals.card {
                    h2 { "Totals" } p { (report.totals()) }
                    @if !report.summary.is_empty() { h3 { "Its Host says" } (exact(&report.summary)) }
                    div.row {
                        @if let Some(first) = steps.first() { a.button.primary data-key="n" href=(path(first)) { "Read the diffs " kbd { "n" } } }
                        @if page_request.filled("since").is_some() { a.link href={ (team_path(key)) "/report" } { "Since the last take" } }
                        @else { a.link href={ (team_path(key)) "/report?since=" (began) } { "Since this run began" } }
                    }
                }
                @if let Some(branch) = &report.integration { (taking(team, branch)) }
            }
        }
    })
}

fn account(work: &v1::WorkReport) -> Markup {
    html! {
        @if !work.summary.is_empty() { p { (one_line(&clip(&work.summary, 300))) } }
        (concerns(work))
        p.faint { (work.facts()) }
    }
}

fn concerns(work: &v1::WorkReport) -> Markup {
    html! { @for concern in &work.concerns { p.concern { span.badge.warn { (concern.kind().label()) } " " (one_line(&concern.detail)) } } }
}

fn left(team: &str, report: &Report) -> Markup {
    let row = |handle: &str, title: &str, more: Markup| {
        html! {
            li { span.handle { (handle) } a.clip.grow href=(work_path(team, handle)) { (one_line(title)) } span.faint { (more) } }
        }
    };
    html! {
        @if report.left_count > 0 { section #left {
            h2 { "Left" span.count { (report.left_count) } }
            ul.rows {
                @for work in &report.left { (row(&work.handle, &work.title, sentence(&work.awaits))) }
                @if let rest @ 1.. = report.left_count - report.left.len() as i64 { li { a.link href={ (team_path(team)) "?tab=board" } { "And " (rest) " more" } } }
            }
        } }
        @if !report.proposals.is_empty() { section #proposals {
            h2 { "Proposed follow-ups" }
            ul.rows { @for work in &report.proposals { (row(&work.handle, &work.title, html! { "by " (work.by) })) } }
        } }
    }
}

fn taking(team: &v1::Team, branch: &v1::Integration) -> Markup {
    html! {
        section #take.card {
            h2 { "Take the result" }
            p { "In your repository, on any machine, this makes a branch on top of " code { (one_line(&branch.base)) } " with one commit for each Work:" }
            pre.log tabindex="0" { "harness take --team " (key_of(team)) }
            p.faint { "With " code { "--pr" } " it also opens a pull request. What you have reverted is left out." }
            @if let Some(take) = branch.takes.last() { p.faint { "The last take was " code { (one_line(&take.branch)) } "." } }
        }
    }
}

/// For a Work's page that was reached from the report: where it is among the steps, and what the report says of it.
pub async fn stepper(page_request: &PageRequest, team: &str, handle: &str, step: usize) -> Result<Markup> {
    let report = read(page_request).await?;
    // Deciding on it may have moved it, or taken it out. The others' places are those that they have now.
    let steps = Vec::from_iter(steps(&report).into_iter().enumerate().filter(|(_, other)| *other != handle));
    let step = step.min(steps.len());
    let link = |other: Option<usize>, key: &str, words: &str| {
        html! {
            @if let Some((place, handle)) = other.and_then(|other| steps.get(other)) {
                a.button data-key=(key) href=(step_path(page_request, team, handle, *place)) { (words) " " kbd { (key) } }
            }
        }
    };
    Ok(html! {
        div #stepper.stack {
            nav.row aria-label="The report's Work" {
                a.link href={ (team_path(team)) "/report" (query([("since", &*page_request.get("since"))])) } { "Report" }
                span.faint { (step + 1) " of " (steps.len() + 1) }
                span.end {} (link(step.checked_sub(1), "p", "Previous")) (link(Some(step), "n", "Next"))
            }
            @for work in report.works.iter().filter(|work| work.handle == handle) { (concerns(work)) }
        }
    })
}
