//! Inboxes and Messages. Every line of another party's text is set off, so that none can pass for a heading.

use harness_proto::{
    text::{clip, inert, one_line, some_of},
    v1,
};

use super::{requests, time, word};
use crate::output::{ALARM, BOLD, DIM, table};

pub fn inbox(inbox: &v1::ReadInboxResponse, name_teams: bool) -> String {
    let place = |team: &str| {
        if name_teams && !team.is_empty() { format!("{DIM}[{team}]{DIM:#} ") } else { String::new() }
    };
    let alerts = inbox.alerts.iter().map(|own| place(&own.team) + &alert(own));
    let deliveries = inbox.work_deliveries.iter().map(|own| place(&own.team) + &work_delivery(own));
    let messages = inbox.messages.iter().map(|own| place(&own.team) + &message(own));
    let is_shown = |request: &v1::Request| inbox.messages.iter().any(|it| it.request_id() == request.id);
    let asked: Vec<v1::Request> = inbox.requests.iter().filter(|it| !is_shown(it)).cloned().collect();
    let asked = (!asked.is_empty())
        .then(|| format!("{}{DIM}Next: `harness request show ID`.{DIM:#}\n", requests(&asked)));
    let entries: Vec<String> = alerts.chain(deliveries).chain(messages).chain(asked).collect();
    if entries.is_empty() { "Nothing is waiting for you.".to_owned() } else { entries.join("\n") }
}

fn alert(alert: &v1::Alert) -> String {
    let (command, then) = alert.next_step();
    let (kind, text, detail) = (&alert.kind, &alert.text, quoted(&alert.detail));
    format!("{ALARM}{kind}{ALARM:#} {text}\n{detail}{DIM}Next: `{command}`{then}.{DIM:#}\n")
}

fn work_delivery(delivery: &v1::WorkDelivery) -> String {
    let v1::WorkDelivery { work, kind, from, version, .. } = delivery;
    let (state, title) = (word!(DeliveryState, delivery.state()), one_line(&delivery.title));
    format!(
        "{BOLD}{work}{BOLD:#} {kind} by {from} ({state}; now at version {version}): {title}\n{}",
        quoted(&delivery.reason)
    )
}

/// What a command in its Team can call it.
fn name(message: &v1::Message) -> &str {
    message.handle.as_ref().unwrap_or(&message.id)
}

pub fn message(message: &v1::Message) -> String {
    let (id, kind) = (name(message), word!(MessageKind, message.kind()));
    let about = message.work.as_ref().map(|work| format!(" about {work}")).unwrap_or_default();
    let options = message.options.iter().map(|option| {
        let mark = if message.recommended.as_ref() == Some(option) { " (recommended)" } else { "" };
        quoted(&format!("Option{mark}: {option}"))
    });
    let unacknowledged = message.deliveries.iter().any(|copy| copy.state() == v1::DeliveryState::Delivered);
    let team = if message.team.is_empty() { String::new() } else { format!(" --team {}", message.team) };
    let request = match (message.awaits_answer, message.needs_acknowledgement && unacknowledged) {
        _ if message.notice.is_some() => format!("{}\n", message.notice()),
        (true, _) => {
            format!(
                "{DIM}It awaits `harness member message reply --message-id {id}{team} --body TEXT`.{DIM:#}\n"
            )
        }
        (_, true) => format!("{DIM}It awaits `harness member message ack --message-id {id}{team}`.{DIM:#}\n"),
        _ => String::new(),
    };
    let (from, to) = (&message.from, recipients(message));
    let body = quoted(&message.body) + &options.collect::<String>();
    format!("{BOLD}{kind} from {from}{BOLD:#}{about}, to {to}  {DIM}{id}{DIM:#}\n{body}{request}")
}

pub fn messages(messages: &[v1::Message]) -> String {
    let rows = messages.iter().map(|message| {
        [
            name(message).to_owned(),
            time(message.created_at),
            message.from.clone(),
            recipients(message),
            word!(MessageKind, message.kind()),
            message.work().to_owned(),
            clip(&message.body, 80).into(),
        ]
    });
    table(["MESSAGE", "AT", "FROM", "TO", "KIND", "WORK", "BODY"], rows)
}

/// Tells the sender when each recipient will have it.
pub fn sent(message: &v1::Message) -> String {
    let lines = [v1::Route::Turn, v1::Route::NextTurn, v1::Route::Inbox].into_iter().filter_map(|way| {
        let names: Vec<&String> =
            message.deliveries.iter().filter(|copy| copy.route() == way).map(|c| &c.to).collect();
        (!names.is_empty()).then(|| format!("It is queued for {}: {}.\n", some_of(names, 10), route(way)))
    });
    format!(
        "Sent the {} {}.\n{}",
        word!(MessageKind, message.kind()),
        name(message),
        lines.collect::<String>()
    )
}

pub fn route(route: v1::Route) -> &'static str {
    match route {
        v1::Route::Turn => "it starts a turn once they are idle, while a run is running",
        v1::Route::NextTurn => "it starts no turn, and comes with their next",
        v1::Route::Inbox | v1::Route::Unspecified => "it is in their inbox",
    }
}

fn recipients(message: &v1::Message) -> String {
    let recipient =
        |copy: &v1::MessageDelivery| format!("{} ({})", copy.to, word!(DeliveryState, copy.state()));
    some_of(message.deliveries.iter().map(recipient), 5)
}

fn quoted(text: &str) -> String {
    inert(text).lines().map(|line| format!("> {line}\n")).collect()
}
