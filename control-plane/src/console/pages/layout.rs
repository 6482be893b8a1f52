//! What is around every page.

use harness_proto::{Error, text::one_line, v1};
use maud::{DOCTYPE, Markup, html};

use super::{
    Page, needs,
    parts::{sentence, team_path},
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Empty, until the script has fetched the page.
    Loading,
    LoggedOut,
    Live,
    Refusal,
}

fn shell(title: &str, kind: Kind, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (one_line(title)) " · Harness" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/console.css";
                script src="/assets/console.js" type="module" {}
            }
            body data-live[kind == Kind::Live] data-logged-out[kind == Kind::LoggedOut] {
                a.skip href="#content" { "Skip to the content" }
                div #app aria-busy=[(kind == Kind::Loading).then_some("true")] { (body) }
                p #connection role="status" hidden { "Reconnecting… What you see may be out of date." }
                p #toast role="status" {}
            }
        }
    }
}

pub fn document(page: Page, around: &v1::GetGlobalWorkResponse) -> Markup {
    let waiting = needs::count(around);
    let entry = |path: &str, content: Markup| html! { a id={ "to-" (path) } href=(path) aria-current=[(path == page.section).then_some("page")] { (content) } };
    let title = if waiting > 0 { format!("({waiting}) {}", page.title) } else { page.title.clone() };
    let body = html! {
        nav #navigation aria-label="Main" {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="20" height="20"; span { "Harness" } }
            (entry("/", html! { "Needs you" @if waiting > 0 { span.count.loud { (waiting) } } }))
            (entry("/start", html! { "Start a run" }))
            (entry("/teams", html! { "Teams" }))
            @for team in &around.teams {
                @let state = if team.paused { "paused" } else if team.running { "running" } else { "idle" };
                (entry(&team_path(&team.name), html! { span.dot.(state) role="img" aria-label=(state) title=(state) {} span.clip { (team.name) } }))
            }
            (entry("/nodes", html! { "Nodes" }))
            (entry("/knowledge", html! { "Knowledge" }))
            div.me { span #reader.clip { (around.person) } button #log-out.quiet type="button" { "Log out" } }
        }
        main #content tabindex="-1" { (page.content) }
    };
    shell(&title, Kind::Live, body)
}

/// What every address gives a browser that has just navigated to it. It is the same for everybody.
pub fn loading() -> Markup {
    let body = html! {
        noscript {
            main.alone {
                h1 { "The console needs JavaScript" }
                p { "Allow it for this site, and run " code { "harness console" } " in your terminal." }
            }
        }
    };
    shell("Console", Kind::Loading, body)
}

pub fn refusal(error: &Error) -> Markup {
    let (heading, kind) = match error.number("logged_out") {
        Some(_) => ("Log in", Kind::LoggedOut),
        None => ("That did not work", Kind::Refusal),
    };
    let body = html! {
        main #content.alone {
            img src="/assets/icon.svg" alt="" width="32" height="32";
            h1 { (heading) }
            p { (sentence(&error.message)) }
            p { (sentence(&error.next_step)) }
            p.faint { code { (error.code) } " · " a href="/" { "Needs you" } }
        }
    };
    shell(heading, kind, body)
}
