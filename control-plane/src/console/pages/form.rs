//! Forms. The script keeps one that is being filled in as it is, with the version that its writer saw.

use harness_proto::{identity::sha256, text::inert, v1};
use maud::{Markup, html};

use super::parts::sentence;

/// `fields` say what it is about. Its id comes from those, less the version, and from `purpose`.
pub fn form(purpose: &str, fields: &[(&str, &str)], content: Markup) -> Markup {
    let about: Vec<&str> =
        fields.iter().filter(|(name, _)| *name != "version").map(|(_, value)| *value).collect();
    html! {
        form id={ (purpose) "-" (hex::encode(&sha256(about.join(" ").as_bytes())[..6])) } method="post" action="/act" {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            (content)
        }
    }
}

pub fn text(label: &str, rows: u8) -> Markup {
    html! { textarea name="text" rows=(rows) aria-label=(label) placeholder=(label) {} }
}

pub fn button(action: &str, label: &str, look: &str) -> Markup {
    html! { button.(look) name="do" value=(action) { (label) } }
}

/// One choice among an asker's options.
pub fn options(options: &[String], recommended: Option<&str>) -> Markup {
    html! {
        @for option in options {
            label.option {
                input type="radio" name="option" value=(option);
                span { (inert(option)) }
                @if recommended == Some(option) { span.badge.plain { "Recommended" } }
            }
        }
    }
}

pub fn members(name: &str, label: &str, team: &v1::Team, first: Markup) -> Markup {
    html! { select name=(name) aria-label=(label) { (first) @for member in &team.members { option { (member.name) } } } }
}

/// What a view says that its reader can do.
#[derive(Clone, Copy)]
pub struct Actions<'a>(pub &'a [v1::Action]);

impl<'a> Actions<'a> {
    pub fn find(self, name: &str, target: &str) -> Option<&'a v1::Action> {
        self.0.iter().find(|action| action.name == name && action.target == target)
    }

    pub fn allows(self, name: &str, target: &str) -> bool {
        self.find(name, target).is_some_and(|action| action.refusal.is_none())
    }

    /// Nothing if it does not apply, and disabled if it is not the reader's to take.
    pub fn button(self, name: &str, target: &str, label: &str, look: &str) -> Markup {
        html! {
            @if let Some(action) = self.find(name, target) {
                button.(look) name="do" value=(name) disabled[action.refusal.is_some()] title=[&action.refusal] { (label) }
            }
        }
    }

    pub fn why_not(self, name: &str, target: &str) -> Markup {
        html! { @if let Some(refusal) = self.find(name, target).and_then(|it| it.refusal.as_ref()) { p.faint { (sentence(refusal)) } } }
    }
}
