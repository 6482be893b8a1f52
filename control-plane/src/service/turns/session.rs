//! AgentSessions, as the operators of their Nodes govern them.

use harness_proto::{Code, Result, ids::SessionId, v1};
use prost::Message;

use crate::{
    convert::view,
    domain::{
        alert,
        control::{Control, Kind, State},
        delivery::Proof,
        event::EventKind,
        session,
    },
    identity::{Caller, Claim},
    service::call::{About, Call, TeamTx, locate},
    store::{
        self,
        session::{LiveSession, Place},
    },
};

/// Who may give a command.
#[derive(PartialEq)]
enum For {
    Operators,
    OperatorsAndItself,
}

pub async fn list_sessions(call: Call, request: v1::ListSessionsRequest) -> Result<v1::ListSessionsResponse> {
    let (tx, caller) = call.connect_as_person().await?;
    let page = store::session::list(&tx, caller.sees_only(), request.after.parse().ok()).await?;
    let sessions = page.items.iter().map(|(session, place)| view::session(session, place)).collect();
    Ok(v1::ListSessionsResponse { sessions, has_more: page.has_more })
}

pub async fn stop_session(call: Call, request: v1::StopSessionRequest) -> Result<v1::StopSessionResponse> {
    change_session(&call, &request.session_id, For::OperatorsAndItself, async |tx, actor, mut session| {
        let (team, member) = (tx.team.id, session.member);
        session::check_stop(session.fixed.id, &store::work::owned_by(&tx.db, team, member, None).await?)?;
        let control = Control::pending(member, Kind::Stop, None);
        tx.db.write(store::control::insert(team, &control));
        tx.interrupt(Some(member));
        session.stopped = true;
        let control = Some(view::control(tx.team.id, control, &session.member_name));
        let session = tx.save_session(actor, EventKind::SessionStopped, &session);
        Ok(v1::StopSessionResponse { session, control })
    })
    .await
}

pub async fn start_session(call: Call, request: v1::StartSessionRequest) -> Result<v1::StartSessionResponse> {
    change_session(&call, &request.session_id, For::Operators, async |tx, actor, mut session| {
        if !std::mem::take(&mut session.stopped) {
            return Err(Code::InvalidTransition.because("that session is not stopped", "Leave it as it is."));
        }
        tx.clear_failures(session.member);
        Ok(v1::StartSessionResponse { session: tx.save_session(actor, EventKind::SessionStarted, &session) })
    })
    .await
}

pub async fn reset_session(call: Call, request: v1::ResetSessionRequest) -> Result<v1::ResetSessionResponse> {
    change_session(&call, &request.session_id, For::OperatorsAndItself, async |tx, actor, mut session| {
        session.reset_native();
        tx.db.write(store::shelf::clear(session.fixed.id));
        if !session.in_turn {
            tx.clear_failures(session.member);
        }
        Ok(v1::ResetSessionResponse { session: tx.save_session(actor, EventKind::SessionReset, &session) })
    })
    .await
}

pub async fn resolve_session(
    call: Call,
    request: v1::ResolveSessionRequest,
) -> Result<v1::ResolveSessionResponse> {
    change_session(&call, &request.session_id, For::Operators, async |tx, actor, mut session| {
        let team = tx.team.id;
        let turn = session.unsettled_turn.take().ok_or_else(|| {
            Code::InvalidTransition.because("nothing about that session is in doubt", "Leave it as it is.")
        })?;
        if request.turn_id.as_ref().is_some_and(|seen| *seen != turn.to_string()) {
            return Err(
                Code::VersionConflict.because("a later prompt is in doubt now", "Look at that one first.")
            );
        }
        let (deliveries, controls) = futures::try_join!(
            store::turn::deliveries(&tx.db, team, turn),
            store::control::unsettled(&tx.db, team, Some(session.member)),
        )?;
        tx.db.write(match request.applied {
            true => store::delivery::prove(team, deliveries, Proof::Operator),
            false => store::delivery::requeue(team, deliveries),
        });
        let state = if request.applied { State::Applied } else { State::NotApplied };
        for control in controls.iter().filter(|control| control.state == State::RecoveryRequired) {
            tx.end_control(control, &session.member_name, state, format!("{actor} said so")).await?;
        }
        tx.resolve(&[alert::Kind::RecoveryRequired], Some(session.member.0));
        tx.clear_failures(session.member);
        let session = tx.save_session(actor, EventKind::SessionResolved, &session);
        Ok(v1::ResolveSessionResponse { session })
    })
    .await
}

/// `decide` gets the caller's name.
async fn change_session<R: Message + Default>(
    call: &Call,
    named: &str,
    allowed: For,
    decide: impl AsyncFnOnce(&mut TeamTx, &str, LiveSession) -> Result<R>,
) -> Result<R> {
    let id: SessionId = match call.credential.claim {
        Claim::Session(.., own) if named.is_empty() => own.session,
        _ => named.parse().map_err(|_| locate::no_session(named))?,
    };
    let call = call.about(About::Session(id));
    call.command(async |tx, caller: &Caller| {
        let session = store::session::find(&tx.db, tx.team.id, id).await?;
        let person = match caller.clone() {
            Caller::Person { id, name, .. } => {
                let node = tx.node_of(session.as_ref().and_then(|it| it.fixed.helper)).await?;
                node.require_operator(id, "govern its sessions")?;
                Some(name)
            }
            Caller::Session(own) if own == id && allowed == For::OperatorsAndItself => None,
            _ => {
                return Err(Code::NotAuthorized
                    .because("that is for an operator of the session's Node", "Ask one of them."));
            }
        };
        let session = session.ok_or_else(|| locate::no_session(named))?;
        let actor = person.unwrap_or_else(|| session.member_name.clone());
        decide(tx, &actor, session).await
    })
    .await
}

impl TeamTx {
    /// Records a change to a session, and returns how it now stands.
    pub(crate) fn save_session(
        &mut self,
        actor: &str,
        event: EventKind,
        session: &LiveSession,
    ) -> Option<v1::Session> {
        self.record(actor, event, None, &*session.member_name);
        self.db.write(store::session::save(session));
        Some(view::session(session, &Place::of(&self.team, &session.fixed)))
    }
}
