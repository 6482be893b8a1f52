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
    identity::{Caller, Claim, Credential},
    service::{
        Service,
        call::{
            entry::{self, About, Call},
            idempotency::Attempt,
            locate,
            team_tx::Unit,
        },
    },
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

impl Service {
    pub async fn list_sessions(
        &self,
        credential: Credential,
        request: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        let tx = self.db.connect().await?;
        let caller = entry::person(&tx, credential).await?;
        let page = store::session::list(&tx, caller.sees_only(), request.after.parse().ok()).await?;
        let sessions = page.items.iter().map(|(session, place)| view::session(session, place)).collect();
        Ok(v1::ListSessionsResponse { sessions, has_more: page.has_more })
    }

    pub async fn stop_session(
        &self,
        credential: Credential,
        request: v1::StopSessionRequest,
    ) -> Result<v1::StopSessionResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        self.govern(
            credential,
            attempt,
            &request.session_id,
            For::OperatorsAndItself,
            async |unit, actor, mut session| {
                let (team, member) = (unit.team.id, session.member);
                session::check_stop(
                    session.fixed.id,
                    &store::work::owned_by(&unit.tx, team, member, None).await?,
                )?;
                let control = Control::pending(member, Kind::Stop, None);
                unit.tx.write(store::control::insert(team, &control));
                unit.tx.write(store::turn::interrupt(team, Some(member), None));
                session.stopped = true;
                let control = Some(view::control(unit.team.id, control, &session.member_name));
                Ok(v1::StopSessionResponse {
                    session: unit.save_session(actor, EventKind::SessionStopped, &session),
                    control,
                })
            },
        )
        .await
    }

    pub async fn start_session(
        &self,
        credential: Credential,
        request: v1::StartSessionRequest,
    ) -> Result<v1::StartSessionResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        self.govern(
            credential,
            attempt,
            &request.session_id,
            For::Operators,
            async |unit, actor, mut session| {
                if !std::mem::take(&mut session.stopped) {
                    return Err(
                        Code::InvalidTransition.because("that session is not stopped", "Leave it as it is.")
                    );
                }
                unit.clear_the_way(session.member);
                Ok(v1::StartSessionResponse {
                    session: unit.save_session(actor, EventKind::SessionStarted, &session),
                })
            },
        )
        .await
    }

    pub async fn reset_session(
        &self,
        credential: Credential,
        request: v1::ResetSessionRequest,
    ) -> Result<v1::ResetSessionResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        self.govern(
            credential,
            attempt,
            &request.session_id,
            For::OperatorsAndItself,
            async |unit, actor, mut session| {
                session.reset_native();
                if !session.in_turn {
                    unit.clear_the_way(session.member);
                }
                Ok(v1::ResetSessionResponse {
                    session: unit.save_session(actor, EventKind::SessionReset, &session),
                })
            },
        )
        .await
    }

    pub async fn resolve_session(
        &self,
        credential: Credential,
        request: v1::ResolveSessionRequest,
    ) -> Result<v1::ResolveSessionResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        self.govern(
            credential,
            attempt,
            &request.session_id,
            For::Operators,
            async |unit, actor, mut session| {
                let team = unit.team.id;
                let turn = session.unsettled_turn.take().ok_or_else(|| {
                    Code::InvalidTransition
                        .because("nothing about that session is in doubt", "Leave it as it is.")
                })?;
                let (deliveries, controls) = futures::try_join!(
                    store::turn::deliveries(&unit.tx, team, turn),
                    store::control::unsettled(&unit.tx, team, Some(session.member)),
                )?;
                unit.tx.write(match request.applied {
                    true => store::delivery::prove(team, deliveries, Proof::Operator),
                    false => store::delivery::requeue(team, deliveries),
                });
                let state = if request.applied { State::Applied } else { State::NotApplied };
                for control in controls.iter().filter(|control| control.state == State::RecoveryRequired) {
                    unit.end_control(control, &session.member_name, state, format!("{actor} said so"));
                }
                unit.tx.write(store::delivery::resolve(
                    team,
                    &[alert::Kind::RecoveryRequired],
                    Some(session.member.0),
                ));
                unit.clear_the_way(session.member);
                Ok(v1::ResolveSessionResponse {
                    session: unit.save_session(actor, EventKind::SessionResolved, &session),
                })
            },
        )
        .await
    }

    /// `decide` gets the caller's name.
    async fn govern<R: Message + Default>(
        &self,
        credential: Credential,
        attempt: Attempt,
        named: &str,
        allowed: For,
        decide: impl AsyncFnOnce(&mut Unit, &str, LiveSession) -> Result<R>,
    ) -> Result<R> {
        let id: SessionId = match credential.claim {
            Claim::Session(.., own) if named.is_empty() => own.session,
            _ => named.parse().map_err(|_| locate::no_session(named))?,
        };
        let call = Call::new(credential, None, About::Session(id)).attempting(attempt);
        self.outsider_command(call, async |unit, caller| {
            let person = match caller {
                Caller::Person { id, name, .. } => {
                    store::node::get(&unit.tx, unit.team.node)
                        .await?
                        .require_operator(id, "govern its sessions")?;
                    Some(name)
                }
                Caller::Session(own) if own == id && allowed == For::OperatorsAndItself => None,
                _ => {
                    return Err(Code::NotAuthorized
                        .because("that is for an operator of the session's Node", "Ask one of them."));
                }
            };
            let session = store::session::live(&unit.tx, unit.team.id, Some(id)).await?.pop();
            let session = session.ok_or_else(|| locate::no_session(named))?;
            let actor = person.unwrap_or_else(|| session.member_name.clone());
            decide(unit, &actor, session).await
        })
        .await
    }
}

impl Unit {
    /// Records a change to a session, and returns how it now stands.
    pub(crate) fn save_session(
        &mut self,
        actor: &str,
        event: EventKind,
        session: &LiveSession,
    ) -> Option<v1::Session> {
        self.record(actor, event, None, &*session.member_name);
        self.tx.write(store::session::save(session));
        let place = Place::from(&self.team);
        Some(view::session(session, &place))
    }
}
