//! Messages, and writing one.

use harness_proto::{
    text::{inert, some_of},
    v1, word,
};
use maud::{Markup, html};

use super::{
    form::{self, button, form},
    parts::{ago, exact, label, sentence, work_link},
    prose::prose,
};

pub fn messages(team: &str, names_work: bool, messages: &[v1::Message]) -> Markup {
    html! {
        div #messages.messages {
            @for message in messages {
                article.message id={ "message-" (message.id) } {
                    header {
                        strong { (message.from) }
                        span.faint { "to " (some_of(message.deliveries.iter().map(|copy| format!("{} ({})", copy.to, word!(DeliveryState, copy.state()))), 4)) }
                        @if message.kind() != v1::MessageKind::Note { span.badge.plain { (label(&word!(MessageKind, message.kind()))) } }
                        @if names_work { (work_link(team, message.work.as_deref())) }
                        span.handle { (message.handle()) } (ago(message.created_at))
                    }
                    (body(message))
                    @if !message.options.is_empty() { ul.faint { @for option in &message.options { li { (inert(option)) } } } }
                }
            }
        }
    }
}

/// What asks for something is shown letter for letter.
pub fn body(message: &v1::Message) -> Markup {
    html! {
        @if message.needs_acknowledgement { (exact(&message.body)) } @else { (prose(&message.body)) }
        @if let Some(id) = &message.request_id { a.link href={ "/requests/" (id) } { "See the Request" } }
    }
}

/// `asks` has what its writer has been asked about `work`, as `NAME=message:ID` or `NAME=request:ID`.
pub fn compose(team: &v1::Team, work: Option<&v1::Work>, asks: &str) -> Markup {
    let mut about = vec![("team", &*team.id), ("asks", asks)];
    about.extend(work.map(|work| ("work", &*work.id)));
    let owner =
        work.and_then(|work| work.owner.as_deref()).map(|owner| (owner, format!("{owner} (its owner)")));
    let first = owner.as_ref().map_or(("all", "Everyone"), |(name, words)| (name, words));
    let content = html! {
        (form::text("Write a message", 2))
        div.row { (form::members("to", "To", team, first)) (button("send", "Send", "plain")) }
    };
    form("send", &about, content)
}

/// For its recipient.
pub fn answer(message: &v1::Message) -> Markup {
    let can_reply = message.notice.is_none();
    let content = html! {
        @if can_reply { (form::options(&message.options, message.recommended.as_deref())) (form::text("Your reply", 1)) }
        div.row {
            @if can_reply { (button("reply", "Reply", "primary")) }
            // Its sender would go on waiting, with the question out of sight.
            @if !message.awaits_answer { (button("read", if message.needs_acknowledgement { "Acknowledge" } else { "Mark as read" }, "plain")) }
            @if let Some(notice) = &message.notice { span.faint { (sentence(notice)) } }
        }
    };
    form("reply", &[("team", &message.team), ("target", &message.id)], content)
}
