//! How one delivery reads in a prompt.

use super::quoted;
use crate::domain::{
    alert,
    delivery::{Class, DeliveryContent, Kind, Reminder},
    message::Message,
    team::Team,
};

/// Other parties' words in it are cut to `most_bytes`.
pub fn tell(team: &Team, item: &DeliveryContent, most_bytes: usize) -> String {
    let quote = |attribution: &str| match &*item.quote {
        "" => "\n".to_owned(),
        words => format!(" {attribution}:\n{}", quoted(words, most_bytes)),
    };
    match item.delivery.class {
        Class::Work(kind @ Kind::Returned) => change(item, kind) + &quote("What was found"),
        Class::Work(kind) => change(item, kind) + &quote("They wrote"),
        Class::Alert(kind) => {
            let (quote, advice) = (quote(&format!("From {}", item.sender)), advice(item, kind));
            format!("Alert: {}{quote}{}", item.text, advice.unwrap_or_default())
        }
        Class::Mail(_) => item.message.iter().map(|message| mail(team, item, message, most_bytes)).collect(),
    }
}

fn change(item: &DeliveryContent, kind: Kind) -> String {
    let (from, handle) = (&item.sender, item.work.map(|work| work.handle).unwrap_or_default());
    match kind {
        Kind::Assigned => format!("{from} assigned {handle} to you."),
        Kind::Resumed => format!("{from} resumed {handle}."),
        Kind::ChangesRequested => format!("{from} requested changes to {handle}."),
        Kind::Returned => {
            format!(
                "Harness returned {handle} to you: it did not pass its gates, changes tests, or could not land."
            )
        }
        Kind::Rebound => format!("{from} moved {handle} to you, with whatever is already on its branch."),
        Kind::Blocked => format!("{from} blocked {handle}."),
        Kind::Updated => format!("{from} edited {handle}; reread it."),
        Kind::Accepted => format!("{from} accepted {handle}."),
        Kind::Reassigned => format!("{from} gave {handle} to another member; it is no longer yours."),
        Kind::Released => format!("{from} released {handle}; it is no longer yours."),
        Kind::Cancelled => format!("{from} cancelled {handle}; do no more on it."),
    }
}

fn advice(item: &DeliveryContent, kind: alert::Kind) -> Option<String> {
    let work = item.work?;
    let choices = match kind {
        alert::Kind::Review => "Read `work diff`, then accept it or request changes",
        alert::Kind::ReviewRequested => {
            "Read `work diff`, or run it from `work checkout`. Then `work review --approve`, or `--reject --reason R`"
        }
        alert::Kind::GateTrouble => {
            "Read `work log`. Then `work rerun`, request changes, rebind it, or `work waive --gate G --reason R`"
        }
        alert::Kind::Merge => return None,
        alert::Kind::Blocked => "Answer with `work resume --reason`, or rebind or cancel it",
        alert::Kind::DependencyCancelled => "Drop the dependency with `work depend --remove`, or cancel it",
        _ => "Send its owner what it lacks, or rebind or cancel it",
    };
    Some(format!("{choices}: `--work-id {} --expected-version {}`.\n", work.handle, work.version))
}

fn mail(team: &Team, item: &DeliveryContent, message: &Message, most_bytes: usize) -> String {
    let (id, content) = (message.id, &message.content);
    if let Some(mark) = &message.origin {
        let position = if mark.from.person.is_some() { "a person" } else { "an agent" };
        let about = message.work.map(|work| format!(", about {}", work.handle)).unwrap_or_default();
        let words = if content.body.is_empty() { String::new() } else { quoted(&content.body, most_bytes) };
        return format!(
            "Message {id} from {}, {position} ({}{about}):\n{words}{}\n",
            mark.from, message.kind, mark.notice
        );
    }
    let position = match team.member(message.sender.id) {
        Some(sender) if sender.id == team.host => "the Host",
        Some(sender) if sender.is_owner() => "an owner",
        Some(sender) if sender.is_agent() => "an agent",
        Some(_) => "a person",
        None => "who has left",
    };
    let mut facts = vec![message.kind.to_string()];
    facts.extend(message.work.map(|work| format!("about {}", work.handle)));
    facts.extend(content.desired_response.map(|desired| format!("wants {desired}")));
    facts.extend(message.causation.map(|cause| format!("in reply to {cause}")));
    let heading = if item.delivery.reminder == Reminder::Due { "Reminder of message" } else { "Message" };

    let options = content.options.iter().map(|option| {
        format!(
            "\nOption{}: {option}",
            if content.recommended.as_ref() == Some(option) { " (recommended)" } else { "" }
        )
    });
    let words = content.body.trim_end().to_owned() + &options.collect::<String>();
    let quote = quoted(&words, most_bytes);
    let rest = quote
        .ends_with(super::CUT_SHORT)
        .then(|| format!("`member message show --message-id {id}` has all of it.\n"));
    let request = match (item.delivery.awaited, item.delivery.lasts) {
        (true, _) => format!("They are waiting for `member message reply --message-id {id} --body …`.\n"),
        (_, true) => format!("Acknowledge it with `member message ack --message-id {id}`.\n"),
        _ => String::new(),
    };
    let (sender, facts) = (&message.sender.name, facts.join(", "));
    format!(
        "{heading} {id} from {sender}, {position} ({facts}):\n{quote}{}{request}",
        rest.unwrap_or_default()
    )
}
