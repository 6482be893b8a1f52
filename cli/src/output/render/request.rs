//! Requests, and the notifiers by which people hear of them.

use harness_proto::{text::clip, v1};

use super::{ago, section, time, word};
use crate::output::{BOLD, fields, table};

/// The result of a command on one.
pub fn request_line(request: &v1::Request) -> String {
    let (kind, status) = (word!(RequestKind, request.kind()), word!(RequestStatus, request.status()));
    let notes = [
        request.response.as_ref().map(|it| format!(" Its response is {}.", word!(ResponseKind, it.kind()))),
        request.target_work.as_ref().map(|work| format!(" It is {work} on that Team's board.")),
        request.cancellation_requested.then(|| " Cancelling it awaits that Host's consent.".to_owned()),
    ];
    let v1::Request { id, to, version, .. } = request;
    let notes: String = notes.into_iter().flatten().collect();
    format!("The {kind} {BOLD}{id}{BOLD:#} to {to} is {status}, at version {version}.{notes}\n")
}

/// For the asker of a person who has no notifier.
pub fn unnotified(request: &v1::Request) -> Option<String> {
    (request.to_person && !request.notified).then(|| {
        format!("{} was not notified, having no notifier, and will see it in `harness inbox`.", request.to)
    })
}

pub fn request(request: &v1::Request) -> String {
    let facts = fields([
        ("from", request.from.clone()),
        ("about", request.work().to_owned()),
        ("urgency", word!(Urgency, request.urgency())),
        ("wants", word!(DesiredResponse, request.desired_response())),
        ("input revision", request.input_revision().to_owned()),
        ("result", request.candidate_revision().to_owned()),
        ("raised", time(request.created_at)),
    ]);
    let asked = match request.kind() {
        v1::RequestKind::Authorization => "Change",
        v1::RequestKind::Delegation => "Outcome",
        _ => "Question",
    };
    let response = request.response.clone().unwrap_or_default();
    let sections = [
        (asked, &request.body),
        ("Blast radius", &request.blast_radius),
        ("Options", &request.options.join("\n")),
        ("Limits", &request.limits),
        ("Expected evidence", &request.expected_evidence),
        (&format!("Response, by {}", response.by), &response.text),
        ("Result summary", &request.result_summary),
        ("Latest reason", &request.reason),
        ("Evidence (claimed)", &request.evidence.join("\n")),
    ];
    let sections: String = sections.iter().map(|(heading, body)| section(heading, body)).collect();
    format!("{}{facts}{sections}", request_line(request))
}

pub fn requests(requests: &[v1::Request]) -> String {
    let rows = requests.iter().map(|request| {
        [
            request.id.clone(),
            word!(RequestKind, request.kind()),
            word!(RequestStatus, request.status()),
            request.response.as_ref().map(|it| word!(ResponseKind, it.kind())).unwrap_or_default(),
            request.from.clone(),
            request.to.clone(),
            ago(request.created_at),
            clip(&request.body, 60).into(),
        ]
    });
    table(["REQUEST", "KIND", "STATUS", "RESPONSE", "FROM", "TO", "RAISED", "WHAT"], rows)
}

pub fn notifiers(notifiers: &[v1::Notifier]) -> String {
    let rows = notifiers.iter().map(|it| {
        let v1::Notifier { id, kind, target, pending, failed, last_error, .. } = it.clone();
        [id, kind, target, pending.to_string(), failed.to_string(), last_error.unwrap_or_default()]
    });
    table(["NOTIFIER", "KIND", "TARGET", "PENDING", "FAILED", "LAST ERROR"], rows)
}
