//! The forms by which a Work is moved on. A page has only those that apply, and that its reader may use.

use harness_proto::v1;
use maud::{Markup, html};

use super::form::{self, Actions, button, checkbox, form};

pub fn draw(team: &v1::Team, about: &[(&str, &str)], actions: Actions) -> Markup {
    let (applies, allows) =
        (|name: &str| actions.find(name, "").is_some(), |name: &str| actions.allows(name, ""));
    // The script gives comments on the diff's lines to the first form that has one of these.
    let remarks = |label: &str| html! { div data-takes-comments { (form::text(label, 3)) } };
    let folded = |name: &str, summary: &str, content: Markup| {
        html! {
            @if allows(name) { details id=(name) { summary.faint { (summary) } (form(name, about, content)) } }
        }
    };
    html! {
        @if applies("review") {
            (form("review", about, html! {
                (remarks("What you found"))
                div.row { (button("approve", "Approve", "primary")) (button("reject", "Reject", "danger")) }
            }))
        }
        @if applies("request_changes") {
            (form("verdict", about, html! {
                @if allows("request_changes") { (remarks("Feedback, or what must change")) }
                div.row { (actions.button("accept", "", "Accept", "primary")) (actions.button("request_changes", "", "Request changes", "plain")) }
                (actions.why_not("accept", ""))
            }))
        }
        @if allows("resume") {
            (form("resume", about, html! { (form::text("What unblocks it", 3)) div.row { (button("resume", "Resume", "primary")) } }))
        }
        @for (name, label) in [("start", "Start it"), ("claim", "Take it and start")] { @if allows(name) {
            (form(name, about, html! { div.row { (button(name, label, "plain")) } }))
        } }
        @for needed in actions.0.iter().filter(|it| it.name == "depend").map(|it| &*it.target) {
            (form("depend", &[about, &[("target", needed)]].concat(), html! {
                div.row { (button("depend", &format!("Stop waiting for {needed}"), "primary")) }
            }))
        }
        @for (name, label) in [("assign", "Assign"), ("rebind", "Hand over")] { @if allows(name) {
            (form(name, about, html! { div.row { (form::members("owner", "New owner", team, ("", "Choose a member"))) (button(name, label, "plain")) } }))
        } }
        (folded("submit", "Submit it for review", html! {
            (form::text("What was done", 3))
            input name="revision" aria-label="Commit" placeholder="Its commit, if it is not on its branch";
            div.row { (button("submit", "Submit", "primary")) }
        }))
        (folded("block", "Say that it is blocked", html! { (form::text("What stands in the way", 1)) div.row { (button("block", "Block", "plain")) } }))
        (folded("release", "Put it back on the board", html! { (form::text("Why", 1)) div.row { (button("release", "Release", "plain")) } }))
        (folded("cancel", "Cancel this Work", html! { (form::text("Why", 1)) div.row { (button("cancel", "Cancel it for good", "danger")) } }))
        (folded("retry", "Have it done afresh", html! { (form::text("What is to be different", 2)) div.row { (button("retry", "Retry", "primary")) } }))
        (folded("revert", "Revert this Work", html! {
            (remarks("Why"))
            (checkbox("redo", "Have it done again, with this and my comments", false))
            (checkbox("with_dependents", "Also take out what depends on it", false))
            div.row { (button("revert", "Revert", "danger")) }
        }))
    }
}
