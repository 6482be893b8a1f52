//! What a daemon tells the control plane: its offer, its processes, and the entries of its journal.

use harness_proto::{
    Code, Result,
    ids::{NodeId, SessionGeneration, SessionId},
    limits,
    v1::{self, report_request::Report},
};

use crate::{
    convert::parse,
    domain::{alert, control::State, event::EventKind, roster::HARNESS},
    identity::Caller,
    service::call::{Call, TeamTx},
    store::{self, Isolation, session::LiveSession},
};

pub async fn publish_offer(call: Call, request: v1::PublishOfferRequest) -> Result<v1::PublishOfferResponse> {
    let (node, _) = call.credential.daemon()?;
    let mut tx = call.service.db.connect().await?;
    let locked = tx.begin(Isolation::Command, store::node::lock(node)).await?;
    futures::try_join!(locked, call.credential.verify(&tx))?;
    tx.write_all(store::node::replace_offer(node, parse::offer(request.offer)?));
    tx.commit().await?;
    Ok(v1::PublishOfferResponse {})
}

pub async fn open_session(call: Call, request: v1::OpenSessionRequest) -> Result<v1::OpenSessionResponse> {
    let ((node, daemon), id) = (call.credential.daemon()?, request.session_id.parse()?);
    call.in_team(&request.team_id)
        .for_helpers()
        .command(async |tx, _: &Caller| {
            let session = session(tx, node, id).await?;
            // A daemon that has yet to hear of a new ceiling would otherwise just take the next generation.
            let ceiling = parse::permission(request.permission)?;
            if ceiling.is_some_and(|ceiling| ceiling != session.fixed.permission) {
                return Err(Code::GenerationFenced.because(
                    "the session's ceiling has changed",
                    "Its next turn starts under the new one.",
                ));
            }
            let generation = SessionGeneration(request.generation);
            let repeated = session.capability_hash.as_ref() == Some(&request.capability_hash);
            if generation <= session.generation && !repeated {
                return Err(Code::GenerationFenced
                    .because("a later process has been opened for this session", "Open the next generation.")
                    .with("session_generation", session.generation.0));
            }
            tx.db.write(store::session::open(id, generation, daemon, request.capability_hash));
            Ok(v1::OpenSessionResponse {})
        })
        .await
}

/// The reports of a turn's course are safe to repeat as they are. So they need no receipt, and can share a call.
pub async fn report(call: Call, mut request: v1::ReportRequest) -> Result<v1::ReportResponse> {
    let (call, more) = (call.by_daemon(&request.team_id)?.for_helpers(), std::mem::take(&mut request.more));
    let (call, more) = if request.is_repeatable() { (call.unkeyed(), more) } else { (call, Vec::new()) };
    let more: Vec<v1::ReportRequest> =
        more.into_iter().take_while(v1::ReportRequest::is_repeatable).collect();
    let (node, _) = call.credential.daemon()?;
    call.command(async |tx, _: &Caller| {
        let more_taken = more.len() as u32;
        for request in [request].into_iter().chain(more) {
            tx.db.flush().await?;
            take_in(tx, node, request).await?;
        }
        Ok(v1::ReportResponse { more_taken })
    })
    .await
}

async fn take_in(tx: &mut TeamTx, node: NodeId, request: v1::ReportRequest) -> Result<()> {
    let mut session = session(tx, node, request.session_id.parse()?).await?;
    match request.report.ok_or_else(|| parse::missing("report"))? {
        Report::TurnStarted(started) => tx.turn_started(&session, started).await?,
        Report::TurnProgress(progress) => tx.turn_progressed(&session, progress).await?,
        Report::QuestionAsked(asked) => tx.question_asked(&session, asked).await?,
        Report::TurnEnded(ended) => tx.turn_ended(session, ended).await?,
        Report::ControlEnded(ended) => {
            let state = parse::control_state(ended.state)?.ok_or_else(|| parse::missing("state"))?;
            let controls = store::control::unsettled(&tx.db, tx.team.id, Some(session.member)).await?;
            let id = ended.control_id.parse()?;
            if let Some(control) = controls.iter().find(|it| it.id == id && it.state == State::Pending) {
                let detail = parse::storable(&ended.detail, limits::ENTRY_BYTES);
                tx.end_control(control, &session.member_name, state, detail).await?;
            }
        }
        Report::SessionAttached(v1::SessionAttached { attached }) => {
            session.attached = attached;
            let event = if attached { EventKind::SessionAttached } else { EventKind::SessionDetached };
            tx.save_session(HARNESS, event, &session);
            if !attached {
                tx.clear_failures(session.member);
            }
        }
        Report::FilesSaved(saved) => {
            // A restored database may never have heard of the Work.
            let work = tx.find_work(saved.work_id.map(|id| id.parse()).transpose()?).await?;
            let detail = match saved.has_commits {
                true => format!(
                    "{} made commits that belong to no Work; they are in {}",
                    session.member_name, saved.git_ref
                ),
                false => format!("uncommitted files are in {}", saved.git_ref),
            };
            let place =
                tx.team.helper(session.fixed.helper).map(|helper| format!(", on {}", helper.node_name));
            let detail = detail + &place.unwrap_or_default();
            tx.record(HARNESS, EventKind::WorkFilesSaved, work.as_ref().map(Into::into), detail);
        }
        Report::Recalled(answer) => tx.recalled(&session, &answer),
        Report::ReportParked(v1::ReportParked { about, refusal }) => {
            let [about, refusal] = [about, refusal].map(|text| parse::storable(&text, limits::ENTRY_BYTES));
            tx.raise(&alert::report_parked(&tx.team, &session.member_name, &about, &refusal));
        }
        Report::SessionRetired(_) => {
            tx.db.write_all([store::session::end(session.fixed.id), store::shelf::clear(session.fixed.id)])
        }
    }
    Ok(())
}

/// A Node speaks only of the sessions that run on it.
async fn session(tx: &TeamTx, node: NodeId, id: SessionId) -> Result<LiveSession> {
    let found = store::session::find(&tx.db, tx.team.id, id).await?;
    found.filter(|session| tx.team.node_of(session.fixed.helper) == node).ok_or_else(|| {
        Code::NotFound.because(format!("that Team has no session {id} on this Node"), "Forget the session.")
    })
}
