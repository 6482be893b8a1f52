//! How one delivery reads in a prompt.

use harness_proto::text::quoted;

use crate::domain::{
    alert,
    delivery::{Class, DeliveryContent, Kind, Reminder},
    message::Message,
    team::Team,
};

/// Other parties' words in it are cut to `most_bytes`.
pub fn tell(team: &Team, item: &DeliveryContent, most_bytes: usize) -> String {
    tell_with(team, item, most_bytes, "")
}

/// The same, with `more` between an alert and what to do about it.
pub fn tell_with(team: &Team, item: &DeliveryContent, most_bytes: usize, more: &str) -> String {
    let quote = |attribution: &str| match &*item.quote {
        "" => "\n".to_owned(),
        words => format!(" {attribution}:\n{}", quoted(words, most_bytes)),
    };
    match item.delivery.class {
        Class::Work(kind @ Kind::Returned) => change(item, kind) + &quote("What was found"),
        Class::Work(kind) => change(item, kind) + &quote("They wrote"),
        Class::Alert(kind) => {
            let (quote, advice) = (quote(&format!("From {}", item.sender)), advice(item, kind));
            format!("Alert: {}{quote}{more}{}", item.text, advice.unwrap_or_default())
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
        Kind::Returned => format!("Harness returned {handle} to you."),
        Kind::Rebound => format!("{from} moved {handle} to you, with whatever is already on its branch."),
        Kind::Blocked => format!("{from} blocked {handle}."),
        Kind::Updated => format!("{from} edited {handle}."),
        Kind::Accepted => format!("{from} accepted {handle}."),
        Kind::Reassigned => format!("{from} gave {handle} to another member; it is no longer yours."),
        Kind::Released => format!("{from} released {handle}; it is no longer yours."),
        Kind::Cancelled => format!("{from} cancelled {handle}; do no more on it."),
    }
}

/// What to do about an alert, in whole commands.
fn advice(item: &DeliveryContent, kind: alert::Kind) -> Option<String> {
    if kind == alert::Kind::BoardFinished {
        return Some("To complete it: `harness team-run complete --summary TEXT`.\n".to_owned());
    }
    let work = item.work?;
    let (handle, it) = (work.handle, format!("{} --expected-version {}", work.handle, work.version));
    let changes = format!("`harness work request-changes {it} --reason TEXT`");
    let give_up = format!("`harness work rebind {it} --owner NAME`, or `harness work cancel {it}`");
    let choices = match kind {
        alert::Kind::Review => format!("`harness work accept {it}`, or {changes}"),
        alert::Kind::ReviewRequested => {
            format!(
                "`harness work review {it} --approve`, or `harness work review {it} --reject --reason TEXT`"
            )
        }
        alert::Kind::GateTrouble => format!(
            "`harness work log {handle}` has more. Then {changes}, `harness work rerun {it}`, \
             `harness work waive {it} --gate GATE --reason TEXT`, {give_up}"
        ),
        alert::Kind::Merge => return None,
        alert::Kind::Blocked => format!("`harness work resume {it} --reason ANSWER`, {give_up}"),
        alert::Kind::DependencyCancelled => {
            format!("`harness work depend {handle} --remove W`, or `harness work cancel {it}`")
        }
        _ => format!(
            "If its files are finished, `harness work submit {it} --result-summary TEXT`. If not, write to its owner, {give_up}"
        ),
    };
    Some(format!("Next: {choices}.\n"))
}

fn mail(team: &Team, item: &DeliveryContent, message: &Message, most_bytes: usize) -> String {
    let (id, content) = (message.handle(), &message.content);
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
    facts.extend(message.causation.map(|_| "a reply".to_owned()));
    let heading = if item.delivery.reminder == Reminder::Due { "Reminder of message" } else { "Message" };

    let options = content.options.iter().map(|option| {
        format!(
            "\nOption{}: {option}",
            if content.recommended.as_ref() == Some(option) { " (recommended)" } else { "" }
        )
    });
    let words = content.body.trim_end().to_owned() + &options.collect::<String>();
    let quote = quoted(&words, most_bytes);
    let rest = super::is_cut(&quote)
        .then(|| format!("`harness member message show --message-id {id}` has all of it.\n"));
    let request = match (item.delivery.awaited, item.delivery.lasts) {
        (true, _) => {
            format!(
                "They are waiting for `harness member message reply --message-id {id} --body TEXT`. Your final text is no reply.\n"
            )
        }
        (_, true) => format!("Acknowledge it with `harness member message ack --message-id {id}`.\n"),
        _ => String::new(),
    };
    let (sender, facts) = (&message.sender.name, facts.join(", "));
    format!(
        "{heading} {id} from {sender}, {position} ({facts}):\n{quote}{}{request}",
        rest.unwrap_or_default()
    )
}
