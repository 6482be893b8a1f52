//! Forms. The script keeps one that is being filled in as it is, with the version that its writer saw.

use harness_proto::{identity::sha256, text::inert, v1};
use maud::{Markup, html};

use super::parts::sentence;

/// These say how its object stood when it was drawn. The script leaves them as they are while it is being filled in.
const PINNED: [&str; 2] = ["version", "asks"];

/// `fields` say what it is about. Its id comes from those that are not pinned, and from `purpose`.
pub fn form(purpose: &str, fields: &[(&str, &str)], content: Markup) -> Markup {
    let about: Vec<&str> =
        fields.iter().filter(|(name, _)| !PINNED.contains(name)).map(|(_, value)| *value).collect();
    html! {
        form id={ (purpose) "-" (hex::encode(&sha256(about.join(" ").as_bytes())[..6])) } method="post" action="/act" {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value) data-pinned[PINNED.contains(name)]; }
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

/// `first` is the value and the words of the default choice.
pub fn members(name: &str, label: &str, team: &v1::Team, first: (&str, &str)) -> Markup {
    let others = team.members.iter().map(|member| &*member.name).filter(|name| *name != first.0);
    select(name, label, "", [first].into_iter().chain(others.map(|name| (name, name))))
}

/// `choices` are values and their words.
pub fn select<V: AsRef<str>, W: AsRef<str>>(
    name: &str,
    label: &str,
    chosen: &str,
    choices: impl IntoIterator<Item = (V, W)>,
) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            @for (value, words) in choices {
                option value=(value.as_ref()) selected[!chosen.is_empty() && value.as_ref() == chosen] { (words.as_ref()) }
            }
        }
    }
}

pub fn checkbox(name: &str, label: &str, is_checked: bool) -> Markup {
    html! { label.option { input type="checkbox" name=(name) checked[is_checked]; span { (label) } } }
}

pub fn budget(now: v1::Budget) -> Markup {
    let [usd, work_usd] = [now.usd, now.work_usd].map(|limit| limit.map(|it| it.to_string()));
    let [turns, tokens, work_turns] =
        [now.turns, now.tokens, now.work_turns].map(|limit| limit.map(|it| it.to_string()));
    let fields = [
        ("usd", "Dollars", "any", usd),
        ("turns", "Turns", "1", turns),
        ("tokens", "Tokens", "1", tokens),
        ("work_usd", "Dollars a Work", "any", work_usd),
        ("work_turns", "Turns a Work", "1", work_turns),
    ];
    html! {
        div.fields { @for (name, label, step, value) in fields {
            label { (label) input type="number" name=(name) min="0" step=(step) value=[value] placeholder="No limit"; }
        } }
    }
}

/// What agents are to run on, and how many there are to be.
pub fn agents(providers: &[String], like: Option<&v1::Membership>, count: usize) -> Markup {
    let (provider, model) = like.map(|member| (member.provider(), member.model())).unwrap_or_default();
    html! {
        div.fields {
            label { "Provider" (select("provider", "Provider", provider, providers.iter().map(|name| (name, name)))) }
            label { "Model" input name="model" value=(model) placeholder="Its default"; }
            label { "Agents" input type="number" name="agents" min="1" value=(count) required; }
        }
    }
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
