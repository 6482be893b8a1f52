//! Messages, and writing one.

use harness_proto::{
    text::{inert, some_of},
    v1, word,
};
use maud::{Markup, html};

use super::{
    form::{self, Actions, button, form},
    parts::{ago, label, sentence, work_link},
    prose::prose,
};

/// `work` is what they are all about.
pub fn conversation(
    team: &v1::Team,
    work: Option<&v1::Work>,
    messages: &[v1::Message],
    actions: Actions,
) -> Markup {
    let mut about = vec![("team", &*team.id)];
    about.extend(work.map(|work| ("work", &*work.id)));
    let first = match work.and_then(|work| work.owner.as_ref()) {
        Some(owner) => html! { option value=(owner) { (owner) " (its owner)" } },
        None => html! { option value="all" { "Everyone" } },
    };
    html! {
        div #messages.messages {
            @for message in messages {
                article.message id={ "message-" (message.id) } {
                    header {
                        strong { (message.from) }
                        span.faint { "to " (some_of(message.deliveries.iter().map(|copy| format!("{} ({})", copy.to, word!(DeliveryState, copy.state()))), 4)) }
                        @if message.kind() != v1::MessageKind::Note { span.badge.plain { (label(&word!(MessageKind, message.kind()))) } }
                        @if work.is_none() { (work_link(&team.name, message.work.as_deref())) }
                        (ago(message.created_at))
                    }
                    (prose(&message.body))
                    @if !message.options.is_empty() { ul.faint { @for option in &message.options { li { (inert(option)) } } } }
                    @if let Some(id) = &message.request_id { a href={ "/requests/" (id) } { "See the Request" } }
                }
            }
        }
        @if actions.allows("send", "") {
            (form("send", &about, html! {
                (form::text("Write a message", 2))
                div.row { (form::members("to", "To", team, first)) (button("send", "Send", "plain")) }
            }))
        }
    }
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
