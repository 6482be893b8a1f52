//! What is around every page.

use harness_proto::{Error, text::one_line, v1};
use maud::{DOCTYPE, Markup, html};

use super::{
    Page, needs,
    parts::{sentence, team_path},
};

fn shell(title: &str, is_live: bool, body: Markup) -> Markup {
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
            body data-live[is_live] {
                a.skip href="#content" { "Skip to the content" }
                div #app { (body) }
                p #connection role="status" hidden { "Reconnecting… What you see may be out of date." }
                p #toast role="status" {}
            }
        }
    }
}

pub fn document(page: Page, around: &v1::GetGlobalWorkResponse, is_live: bool) -> Markup {
    let waiting = around.needs.as_ref().map_or(0, needs::count);
    let entry = |path: &str, content: Markup| html! { a href=(path) aria-current=[(path == page.section).then_some("page")] { (content) } };
    let title = if waiting > 0 { format!("({waiting}) {}", page.title) } else { page.title.clone() };
    let body = html! {
        nav #navigation aria-label="Main" {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="20" height="20"; span { "Harness" } }
            (entry("/", html! { "Needs you" @if waiting > 0 { span.count.loud { (waiting) } } }))
            (entry("/nodes", html! { "Nodes" }))
            (entry("/knowledge", html! { "Knowledge" }))
            @if !around.teams.is_empty() { h2 { "Teams" } }
            @for team in &around.teams {
                (entry(&team_path(&team.name), html! { span.dot.running[team.running] {} span.clip { (team.name) } }))
            }
            form.me method="post" action="/logout" { span.clip { (around.person) } button.quiet { "Log out" } }
        }
        main #content tabindex="-1" { (page.content) }
    };
    shell(&title, is_live, body)
}

pub fn refusal(error: &Error) -> Markup {
    let heading = if error.number("logged_out").is_some() { "Log in" } else { "That did not work" };
    let body = html! {
        main #content.alone {
            img src="/assets/icon.svg" alt="" width="32" height="32";
            h1 { (heading) }
            p { (sentence(&error.message)) }
            p { (sentence(&error.next_step)) }
            p.faint { code { (error.code) } " · " a href="/" { "Needs you" } }
        }
    };
    shell(heading, false, body)
}
