//! What a daemon tells the control plane: its offer, its processes, and the entries of its journal.

use harness_proto::{
    Code, Result,
    ids::{SessionGeneration, SessionId},
    limits,
    text::clip,
    v1::{self, TurnOutcome, report_request::Report},
};

use super::{
    Service,
    command::{Call, Unit},
    parse,
};
use crate::{
    domain::{delivery::Proof, event::EventKind, roster::HARNESS, turn::Outcome},
    identity::Credential,
    store::{
        self, Isolation,
        session::LiveSession,
        turn::{Ending, Turn},
    },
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
        self.session_command(call, request.session_id.parse()?, async |unit, session| {
            match request.report.ok_or_else(|| parse::missing("report"))? {
                Report::TurnStarted(started) => {
                    if let Some(turn) =
                        unit.open_turn(&session, &started.turn_id).await?.filter(|turn| !turn.started)
                    {
                        unit.turn_started(&session, &turn, started.native_session_id);
                    }
                }
                Report::TurnEnded(ended) => {
                    if let Some(turn) = unit.open_turn(&session, &ended.turn_id).await? {
                        unit.turn_ended(&session, &turn, ended)?;
                    }
                }
                Report::FilesSaved(saved) => {
                    let work = store::work::get(&unit.tx, unit.team.id, saved.work_id.parse()?).await?;
                    let detail = format!("uncommitted files are in {}", saved.git_ref);
                    unit.record(HARNESS, EventKind::WorkFilesSaved, Some((&work).into()), detail);
                }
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

impl Unit {
    /// `None` if it has already ended: a late report is an ordinary event, and changes nothing.
    async fn open_turn(&self, session: &LiveSession, id: &str) -> Result<Option<Turn>> {
        let turn = store::turn::open(&self.tx, self.team.id, Some(id.parse()?)).await?.pop();
        Ok(turn.filter(|turn| turn.member == session.member))
    }

    fn turn_started(&mut self, session: &LiveSession, turn: &Turn, native_session_id: Option<String>) {
        self.tx.write_all(store::turn::start(self.team.id, turn));
        self.tx.write(store::delivery::prove(self.team.id, turn.deliveries.clone(), Proof::Receipt));
        self.tx
            .write_all(native_session_id.map(|native| store::session::set_native(session.fixed.id, native)));
        self.record(
            &session.member_name,
            EventKind::TurnStarted,
            None,
            turn.work.map(|w| w.handle.to_string()).unwrap_or_default(),
        );
    }

    fn turn_ended(&mut self, session: &LiveSession, turn: &Turn, ended: v1::TurnEnded) -> Result<()> {
        let outcome = match ended.outcome() {
            TurnOutcome::Completed => Outcome::Completed,
            TurnOutcome::Interrupted => Outcome::Interrupted,
            TurnOutcome::Failed => Outcome::Failed,
            TurnOutcome::Lost => Outcome::Lost,
            TurnOutcome::Unspecified => return Err(parse::missing("outcome")),
        };
        if outcome == Outcome::Lost && !turn.started && !ended.not_applied {
            self.tx.write(store::delivery::doubt(self.team.id, turn.deliveries.clone()));
        }
        // A provider's output can hold anything, and a report must never be refused for it.
        let detail = clip(&ended.detail, limits::ENTRY_BYTES).replace('\0', "\u{fffd}");
        let summary = if detail.is_empty() { outcome.to_string() } else { format!("{outcome}: {detail}") };
        let seq = self.record(&session.member_name, EventKind::TurnEnded, None, summary);
        let ending = Ending {
            outcome,
            detail,
            tokens: ended.tokens.clamp(0, u32::MAX.into()),
            committed: ended.committed,
        };
        self.tx.write_all(store::turn::end(self.team.id, turn, ending, seq));
        self.tx.write(store::session::after_turn(session.fixed.id, outcome));
        Ok(())
    }
}
