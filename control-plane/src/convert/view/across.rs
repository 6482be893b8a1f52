//! What belongs to no one Team: Requests, Insights, the directory, and a person's own mail and notifiers.

use harness_proto::{
    text::{clip, web_address},
    v1,
};

use crate::{
    domain::{insight::Insight, request::Request},
    store::{cross_team::Personal, directory::Entry, notification::Notifier},
};

const EXCERPT_BYTES: usize = 300;

pub fn request(request: Request) -> v1::Request {
    let (to, Request { asked, delegation, .. }) = (request.addressee(), request.clone());
    v1::Request {
        id: request.id.to_string(),
        kind: v1::RequestKind::from(asked.kind).into(),
        status: v1::RequestStatus::from(request.status).into(),
        version: request.version.0,
        from: request.from.to_string(),
        to,
        body: asked.body,
        urgency: v1::Urgency::from(asked.urgency).into(),
        desired_response: v1::DesiredResponse::from(asked.desired_response).into(),
        response: request.response.map(|it| v1::Response {
            kind: v1::ResponseKind::from(it.answer).into(),
            text: it.text,
            by: it.by,
        }),
        notified: request.notified,
        to_person: request.to.person.is_some(),
        from_team: request.from.place.map(|place| place.team_name.to_string()),
        to_team: request.to.place.map(|place| place.team_name.to_string()),
        blast_radius: asked.blast_radius,
        options: asked.options,
        work_id: request.work.map(|(id, _)| id.to_string()),
        work: request.work.map(|(_, handle)| handle.to_string()),
        limits: asked.limits,
        expected_evidence: asked.expected_evidence,
        input_revision: asked.input_revision,
        target_work_id: delegation.target.map(|(id, _)| id.to_string()),
        target_work: delegation.target.map(|(_, handle)| handle.to_string()),
        result_summary: delegation.summary,
        candidate_revision: delegation.candidate,
        reason: request.reason,
        evidence: request.evidence,
        cancellation_requested: delegation.cancellation_requested && !request.status.is_final(),
        created_at: Some(request.created_at.into()),
    }
}

/// For a list.
pub fn request_briefly(whole: Request) -> v1::Request {
    let mut it = request(whole);
    let terms = [&mut it.body, &mut it.blast_radius, &mut it.limits, &mut it.expected_evidence];
    let outcome = [&mut it.result_summary, &mut it.reason]
        .into_iter()
        .chain(it.response.as_mut().map(|it| &mut it.text));
    for text in terms.into_iter().chain(outcome).chain(&mut it.options).chain(&mut it.evidence) {
        *text = clip(text, EXCERPT_BYTES).into_owned();
    }
    it
}

pub fn insight(insight: Insight) -> v1::Insight {
    let lesson = insight.lesson;
    let evidence = lesson
        .evidence
        .into_iter()
        .map(|(kind, locator)| v1::InsightEvidence { kind: v1::EvidenceKind::from(kind).into(), locator });
    v1::Insight {
        id: insight.id.to_string(),
        status: v1::InsightStatus::from(insight.status).into(),
        version: insight.version.0,
        claim: lesson.claim,
        basis: v1::Basis::from(lesson.basis).into(),
        confidence: v1::Confidence::from(lesson.confidence).into(),
        limitations: lesson.limitations,
        evidence: evidence.collect(),
        author: lesson.author.to_string(),
        supersedes: lesson.supersedes.map(|(id, _)| id.to_string()),
        correction_reason: lesson.correction_reason,
        superseded_by: insight.superseded_by.map(|id| id.to_string()),
        decided_by: insight.decided_by,
        corrections: insight.corrections.iter().map(ToString::to_string).collect(),
        created_at: Some(insight.created_at.into()),
        decidable: false,
    }
}

pub fn party(entry: Entry, score: f32) -> v1::Party {
    v1::Party {
        id: entry.who.id().to_string(),
        name: entry.who.name.to_string(),
        kind: v1::MemberKind::from(entry.kind).into(),
        team: entry.who.place.map(|place| place.team_name.to_string()),
        node: entry.node.as_ref().map(|(name, _)| name.to_string()),
        online: entry.node.map(|(_, online)| online),
        focus: entry.focus,
        topic_preferences: entry.topics,
        as_of: entry.as_of.map(Into::into),
        score: score.into(),
    }
}

/// Mail for a person outside any Team.
pub fn personal_message((_, message, sent_at): Personal, state: v1::DeliveryState) -> v1::Message {
    let route = v1::Route::Inbox.into();
    let (state, proof) = (state.into(), (state == v1::DeliveryState::Delivered).then(|| "pull".to_owned()));
    let copy = v1::MessageDelivery { to: message.to.to_string(), state, proof, route, repeated: false };
    v1::Message {
        id: message.id.to_string(),
        from: message.origin.from.to_string(),
        kind: v1::MessageKind::from(message.kind).into(),
        body: message.body,
        correlation_id: message.origin.request.map_or(message.id.0, |id| id.0).to_string(),
        deliveries: vec![copy],
        delivery: Some(route),
        urgency: v1::Urgency::from(message.urgency).into(),
        request_id: message.origin.request.map(|id| id.to_string()),
        notice: Some(message.origin.notice),
        created_at: Some(sent_at.into()),
        ..Default::default()
    }
}

pub fn notifier(notifier: &Notifier) -> v1::Notifier {
    let host = notifier.url.as_deref().and_then(web_address).map(|url| url.origin().ascii_serialization());
    v1::Notifier {
        id: notifier.id.to_string(),
        kind: if host.is_some() { "webhook" } else { "desktop" }.to_owned(),
        target: host.or(notifier.node.as_ref().map(|(_, name)| name.clone())).unwrap_or_default(),
        pending: notifier.pending,
        failed: notifier.failed,
        last_error: notifier.last_error.clone(),
        created_at: Some(notifier.created_at.into()),
    }
}
