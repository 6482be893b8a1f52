//! What each side of a Request is sent, and whether that wakes it.

use harness_proto::{ids::MessageId, limits::TEXT_BYTES, text::clip};

use super::{Kind, Request, Status};
use crate::domain::{
    cross_team::{Address, CrossTeamMessage, Origin, Reader},
    delivery::Wakes,
    message,
};

fn note_about(request: &Request, by: &Address, to: &Address, notice: String, body: &str) -> CrossTeamMessage {
    let origin = Origin { from: by.clone(), request: Some(request.id), notice };
    let note = CrossTeamMessage::note(origin, to.clone(), clip(body, TEXT_BYTES).into_owned());
    CrossTeamMessage { urgency: request.asked.urgency, ..note }
}

/// Agents that ask each other questions for ever are a loop like any other.
fn wakes_for(request: &Request, by: &Address) -> Wakes {
    if by.person.is_none() && request.kind() == Kind::Question { Wakes::UnlessLooping } else { Wakes::Always }
}

/// That it is asked; that the asker wants it cancelled; or that it is.
pub(super) fn for_addressee(request: &Request, by: &Address) -> CrossTeamMessage {
    let (id, kind, asked) = (request.id, request.kind(), &request.asked);
    let reader = if kind == Kind::Delegation { Reader::Host } else { Reader::Itself };
    let shared_work = request.work.filter(|_| request.from.team() == request.to.team());
    let work = request.delegation.target.or(shared_work).map(|(id, _)| id);
    if request.status.is_final() {
        let notice = format!("The {kind} {id} is {}, and needs nothing more of you.", request.status);
        return CrossTeamMessage {
            reader,
            work,
            ..note_about(request, by, &request.to, notice, &request.reason)
        };
    }

    let choice = format!("`harness request accept {id}`, or `harness request decline {id} --reason R`");
    let notice = match (kind, request.delegation.target) {
        (_, Some((_, handle))) => format!(
            "Its asker wants the delegation {id} cancelled. To consent, `harness request cancel {id}`, which cancels {handle}."
        ),
        (Kind::Question, _) => format!(
            "A question that wants {}. Answer with `harness request respond {id} --response act|defer|context --body TEXT`.",
            asked.desired_response
        ),
        (Kind::Authorization, _) => format!("An authorization, which only you can decide: {choice}."),
        (Kind::Delegation, _) => format!("A delegation. Accepting puts one Work on your board: {choice}."),
    };
    let body = if request.delegation.target.is_some() { request.reason.clone() } else { request.terms() };
    let (kind, wakes) = (message::Kind::Question, wakes_for(request, by));
    CrossTeamMessage {
        reader,
        work,
        kind,
        wakes,
        lasts: true,
        ..note_about(request, by, &request.to, notice, &body)
    }
}

/// Only a response, or the end of a delegation, is worth a turn. A delegation's news is for the source Work's owner.
pub(super) fn for_asker(request: &Request, by: &Address, is_response: bool) -> Vec<CrossTeamMessage> {
    let (id, kind, status) = (request.id, request.kind(), request.status);
    let response = request.response.as_ref().filter(|_| is_response);
    let mut notice = format!("The {kind} {id} to {} is {}.", request.addressee(), request.status_word());
    notice.extend(response.map(|response| format!(" Its response is `{}`.", response.answer)));
    if let (Status::Completed, Some(commit)) = (status, &request.delegation.candidate) {
        notice += &format!(
            " `harness request fetch {id}` gets its commit, {commit}. Merge and check it; the Work is still yours to submit."
        );
    }

    let is_answer = is_response || (kind == Kind::Delegation && status.is_final());
    let is_own_act = by.id() == request.from.id() && by.id() != request.to.id();
    let body = response.map_or_else(|| request.explanation(), |it| it.text.clone());
    let news = CrossTeamMessage {
        kind: if is_answer { message::Kind::Answer } else { message::Kind::Progress },
        wakes: if is_answer { wakes_for(request, by) } else { Wakes::Never },
        ends_waits: is_answer || status.is_final(),
        work: request.work.map(|(id, _)| id),
        ..note_about(request, by, &request.from, notice, &body)
    };
    if kind != Kind::Delegation {
        let reader = if is_own_act { Reader::Nobody } else { Reader::Itself };
        return vec![CrossTeamMessage { reader, ..news }];
    }
    // A Host must plan again for one that has come to nothing.
    let wakes = if status == Status::Completed || is_own_act { Wakes::Never } else { news.wakes };
    let copy = CrossTeamMessage { id: MessageId::generate(), reader: Reader::HostToo, wakes, ..news.clone() };
    vec![CrossTeamMessage { reader: Reader::Owner, ..news }, copy]
}

impl Request {
    /// All that was asked, as one text.
    pub(super) fn terms(&self) -> String {
        let asked = &self.asked;
        let labelled = [
            ("Blast radius", &*asked.blast_radius),
            ("Limits", &asked.limits),
            ("Expected evidence", &asked.expected_evidence),
            ("Input revision", asked.input_revision.as_deref().unwrap_or_default()),
        ];
        let parts = labelled.into_iter().chain(asked.options.iter().map(|option| ("Option", &**option)));
        parts
            .filter(|(_, text)| !text.is_empty())
            .fold(asked.body.clone(), |all, (label, text)| format!("{all}\n\n{label}: {text}"))
    }
}
