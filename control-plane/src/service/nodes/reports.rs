//! What a daemon tells the control plane: its offer, its processes, and the entries of its journal.

use harness_proto::{
    Code, Result,
    ids::{SessionGeneration, SessionId},
    limits,
    v1::{self, report_request::Report},
};

use crate::{
    convert::parse,
    domain::{control::State, event::EventKind, roster::HARNESS},
    identity::Credential,
    service::{
        Service,
        call::{entry::Call, team_tx::Unit},
    },
    store::{self, Isolation, session::LiveSession},
};

impl Service {
    pub async fn publish_offer(
        &self,
        credential: Credential,
        request: v1::PublishOfferRequest,
    ) -> Result<v1::PublishOfferResponse> {
        let (node, _) = credential.daemon()?;
        let mut tx = self.db.connect().await?;
        futures::try_join!(
            tx.begin(Isolation::Command, store::node::lock(node)).await?,
            credential.verify(&tx)
        )?;
        tx.write_all(store::node::replace_offer(node, parse::offer(request.offer)?));
        tx.commit().await?;
        Ok(v1::PublishOfferResponse {})
    }

    pub async fn open_session(
        &self,
        credential: Credential,
        request: v1::OpenSessionRequest,
    ) -> Result<v1::OpenSessionResponse> {
        let ((_, daemon), id) = (credential.daemon()?, request.session_id.parse()?);
        let call = Call::by_node(credential, request.team_id.parse()?);
        self.session_command(call, id, async |unit, session| {
            // A daemon that has yet to hear of a new ceiling would otherwise just take the next generation.
            if parse::permission(request.permission)?
                .is_some_and(|ceiling| ceiling != session.fixed.permission)
            {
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
            unit.tx.write(store::session::open(id, generation, daemon, request.capability_hash));
            Ok(v1::OpenSessionResponse {})
        })
        .await
    }

    pub async fn report(
        &self,
        credential: Credential,
        request: v1::ReportRequest,
    ) -> Result<v1::ReportResponse> {
        credential.daemon()?;
        let call =
            Call::by_node(credential, request.team_id.parse()?).once(&request.idempotency_key, &request)?;
        self.session_command(call, request.session_id.parse()?, async |unit, mut session| {
            match request.report.ok_or_else(|| parse::missing("report"))? {
                Report::TurnStarted(started) => unit.turn_started(&session, started).await?,
                Report::TurnProgress(progress) => unit.turn_progressed(&session, progress).await?,
                Report::QuestionAsked(asked) => unit.question_asked(&session, asked).await?,
                Report::TurnEnded(ended) => unit.turn_ended(session, ended).await?,
                Report::ControlEnded(ended) => {
                    let state = parse::control_state(ended.state)?.ok_or_else(|| parse::missing("state"))?;
                    let controls =
                        store::control::unsettled(&unit.tx, unit.team.id, Some(session.member)).await?;
                    let id = ended.control_id.parse()?;
                    if let Some(control) =
                        controls.iter().find(|control| control.id == id && control.state == State::Pending)
                    {
                        unit.end_control(
                            control,
                            &session.member_name,
                            state,
                            parse::storable(&ended.detail, limits::ENTRY_BYTES),
                        );
                    }
                }
                Report::SessionAttached(v1::SessionAttached { attached }) => {
                    session.attached = attached;
                    unit.save_session(
                        HARNESS,
                        if attached { EventKind::SessionAttached } else { EventKind::SessionDetached },
                        &session,
                    );
                    if !attached {
                        unit.clear_the_way(session.member);
                    }
                }
                Report::FilesSaved(saved) => {
                    let work = match saved.work_id {
                        Some(id) => {
                            Some((&store::work::get(&unit.tx, unit.team.id, id.parse()?).await?).into())
                        }
                        None => None,
                    };
                    let detail = format!("uncommitted files are in {}", saved.git_ref);
                    unit.record(HARNESS, EventKind::WorkFilesSaved, work, detail);
                }
                Report::Recalled(answer) => unit.recalled(&session, &answer),
                Report::SessionRetired(_) => unit.tx.write(store::session::end(session.fixed.id)),
            }
            Ok(v1::ReportResponse {})
        })
        .await
    }

    async fn session_command<R: prost::Message + Default>(
        &self,
        call: Call,
        id: SessionId,
        decide: impl AsyncFnOnce(&mut Unit, LiveSession) -> Result<R>,
    ) -> Result<R> {
        self.node_command(
            call,
            async |tx, team| store::session::live(tx, team, Some(id)).await,
            async |unit, mut found| {
                let gone = || {
                    Code::NotFound.because(format!("that Team has no session {id}"), "Forget the session.")
                };
                decide(unit, found.pop().ok_or_else(gone)?).await
            },
        )
        .await
    }
}
