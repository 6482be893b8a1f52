//! What an inbox holds: Messages, WorkDeliveries and alerts.

use harness_proto::v1;

use crate::domain::{
    delivery::{Class, DeliveryContent, Kind, Reminder, State, Wakes},
    message::{Copy, Message},
    team::Team,
};

pub fn inbox(team: &Team, contents: Vec<DeliveryContent>) -> v1::ReadInboxResponse {
    let mut inbox = v1::ReadInboxResponse::default();
    for content in contents {
        match content.delivery.class {
            Class::Work(kind) => inbox.work_deliveries.push(work_delivery(team, content, kind)),
            Class::Mail(_) => inbox.messages.extend(content.message.map(|enclosed| message(team, enclosed))),
            // An alert whose cause has gone would only mislead.
            Class::Alert(_) if content.delivery.state == State::Expired => {}
            Class::Alert(_) => inbox.alerts.push(alert(team, content)),
        }
    }
    inbox
}

pub fn message(team: &Team, message: Message) -> v1::Message {
    let deliveries: Vec<v1::MessageDelivery> = message.copies.iter().map(|own| copy(team, own)).collect();
    let route = deliveries.first().map(|first| first.route);
    let origin = message.origin.as_ref();
    v1::Message {
        id: message.id.to_string(),
        handle: Some(message.handle().to_string()),
        from: origin.map_or_else(|| message.sender.name.to_string(), |origin| origin.from.to_string()),
        request_id: origin.and_then(|origin| origin.request).map(|id| id.to_string()),
        notice: origin.map(|origin| origin.notice.clone()),
        kind: v1::MessageKind::from(message.kind).into(),
        correlation_id: message.correlation.to_string(),
        causation_id: message.causation.map(|cause| cause.to_string()),
        delivery: route.filter(|route| deliveries.iter().all(|other| other.route == *route)),
        deliveries,
        work_id: message.work.map(|work| work.id.to_string()),
        work: message.work.map(|work| work.handle.to_string()),
        urgency: v1::Urgency::from(message.content.urgency).into(),
        desired_response: message.content.desired_response.map(|own| v1::DesiredResponse::from(own).into()),
        needs_acknowledgement: message.needs_acknowledgement(),
        awaits_answer: message.copies.iter().any(|copy| copy.delivery.awaited),
        team: team.name.to_string(),
        seq: message.seq.0,
        created_at: message.created_at.map(Into::into),
        body: message.content.body,
        options: message.content.options,
        recommended: message.content.recommended,
    }
}

fn copy(team: &Team, Copy { delivery, to, .. }: &Copy) -> v1::MessageDelivery {
    let route = match delivery.wakes {
        _ if team.member(delivery.to).is_none_or(|member| member.session().is_none()) => v1::Route::Inbox,
        Wakes::Never => v1::Route::NextTurn,
        Wakes::UnlessLooping if team.is_looping() && delivery.state == State::Queued => v1::Route::NextTurn,
        Wakes::UnlessLooping | Wakes::Always => v1::Route::Turn,
    };
    v1::MessageDelivery {
        to: to.to_string(),
        state: v1::DeliveryState::from(delivery.state).into(),
        proof: delivery.proof.map(|proof| proof.to_string()),
        route: route.into(),
        repeated: delivery.reminder != Reminder::None,
    }
}

pub fn alert(team: &Team, content: DeliveryContent) -> v1::Alert {
    v1::Alert {
        id: content.delivery.id.to_string(),
        kind: content.delivery.class.kind().to_owned(),
        to: team.name_of(content.delivery.to).to_owned(),
        text: content.text,
        detail: content.quote,
        work_id: content.work.map(|work| work.id.to_string()),
        work: content.work.map(|work| work.handle.to_string()),
        team: team.name.to_string(),
        team_run_id: team.latest_run.map(|run| run.to_string()).unwrap_or_default(),
        created_at: content.created_at.map(Into::into),
    }
}

fn work_delivery(team: &Team, content: DeliveryContent, kind: Kind) -> v1::WorkDelivery {
    v1::WorkDelivery {
        id: content.delivery.id.to_string(),
        kind: kind.to_string(),
        work_id: content.delivery.topic.to_string(),
        work: content.work.map(|work| work.handle.to_string()).unwrap_or_default(),
        title: content.title,
        version: content.work.map_or(0, |work| work.version.0),
        from: content.sender,
        reason: content.quote,
        state: v1::DeliveryState::from(content.delivery.state).into(),
        proof: content.delivery.proof.map(|proof| proof.to_string()),
        created_at: content.created_at.map(Into::into),
        team: team.name.to_string(),
    }
}
