//! What a daemon tells the control plane: its offer, its processes, and the entries of its journal.

use harness_proto::{
    Code, Result,
    ids::{SessionGeneration, SessionId},
    limits,
    text::clip,
    v1::{self, TurnOutcome, report_request::Report},
};

use super::{Service, command::Call, parse, unit::Unit};
use crate::{
    domain::{alert, budget::Usage, delivery::Proof, event::EventKind, roster::HARNESS, turn::Outcome},
    identity::Credential,
    store::{self, Isolation, session::LiveSession, turn::Turn},
};

const ACTION_BYTES: usize = 200;
/// No turn spends this much, and sums of it cannot overflow.
const MOST_SPENT: i64 = 1 << 40;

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
                        unit.turn_started(&session, &turn, started);
                    }
                }
                Report::TurnProgress(progress) => {
                    if let Some(turn) = unit.open_turn(&session, &progress.turn_id).await? {
                        unit.turn_progressed(&turn, progress).await?;
                    }
                }
                Report::TurnEnded(ended) => {
                    if let Some(turn) = unit.open_turn(&session, &ended.turn_id).await? {
                        unit.turn_ended(&session, &turn, ended).await?;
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

    fn turn_started(&mut self, session: &LiveSession, turn: &Turn, started: v1::TurnStarted) {
        let (team, one) =
            (self.team.id, Usage { turns: 1, unpriced_turns: (!started.priced).into(), ..Usage::default() });
        self.tx.write(store::turn::start(team, turn.id, started.priced));
        self.tx.write(store::usage::add(team, turn, one));
        self.tx.write(store::delivery::prove(team, turn.deliveries.clone(), Proof::Receipt));
        self.tx.write_all(
            started.native_session_id.map(|native| store::session::set_native(session.fixed.id, native)),
        );
        let about = turn.work.map(|work| format!(", {}", work.handle)).unwrap_or_default();
        self.record(&session.member_name, EventKind::TurnStarted, None, format!("{}{about}", turn.cause));
    }

    /// It is no event. The turn rules hear of it only if the run has a limit that it could reach.
    async fn turn_progressed(&mut self, turn: &Turn, progress: v1::TurnProgress) -> Result<()> {
        self.tx.write(store::turn::set_action(
            self.team.id,
            turn.id,
            storable(&progress.action, ACTION_BYTES),
        ));
        let total = progress.spent.unwrap_or_default();
        let more = |total: i64, counted: i64| (total.clamp(0, MOST_SPENT) - counted).max(0);
        let (tokens, microdollars) =
            (more(total.tokens, turn.spent.tokens), more(total.microdollars, turn.spent.microdollars));
        if tokens > 0 || microdollars > 0 {
            self.tx.write(store::usage::add(
                self.team.id,
                turn,
                Usage { tokens, microdollars, ..Usage::default() },
            ));
            let budget = store::run::get(&self.tx, turn.run).await?.budget;
            self.stirred = budget.tokens.or(budget.microdollars).is_some();
        }
        Ok(())
    }

    async fn turn_ended(&mut self, session: &LiveSession, turn: &Turn, ended: v1::TurnEnded) -> Result<()> {
        let outcome = match ended.outcome() {
            TurnOutcome::Completed => Outcome::Completed,
            TurnOutcome::Interrupted => Outcome::Interrupted,
            TurnOutcome::Failed => Outcome::Failed,
            TurnOutcome::Lost => Outcome::Lost,
            TurnOutcome::Unspecified => return Err(parse::missing("outcome")),
        };
        let (team, detail) = (self.team.id, storable(&ended.detail, limits::ENTRY_BYTES));
        let summary = if detail.is_empty() { outcome.to_string() } else { format!("{outcome}: {detail}") };
        let seq = self.record(&session.member_name, EventKind::TurnEnded, None, summary);

        let mut history = store::situation::history(&self.tx, team, turn.run, turn.member).await?;
        let had_given_up = history.failing.as_ref().is_some_and(|failing| failing.given_up);
        history.end_turn(outcome, &detail, ended.committed, seq);
        if had_given_up && history.failing.is_none() {
            self.tx.write(store::delivery::resolve(team, &[alert::Kind::Failure], Some(turn.member.0)));
        }
        if outcome == Outcome::Lost && !ended.not_applied {
            self.tx.write(store::delivery::doubt(team, turn.deliveries.clone()));
        }
        // A member that claimed something else has not turned the offer down.
        let passed_over = turn.work.filter(|_| outcome == Outcome::Completed && turn.charged.is_none());
        self.tx.write_all(passed_over.map(|work| store::work::decline(work.id, turn.member)));

        self.tx.write(store::situation::save_history(team, turn.run, turn.member, history));
        self.tx.write(store::turn::end(team, turn.id, outcome));
        self.tx.write(store::session::after_turn(session.fixed.id, outcome));
        Ok(())
    }
}

/// A provider's output can hold anything, and a report must never be refused for it.
fn storable(text: &str, most_bytes: usize) -> String {
    clip(text, most_bytes).replace('\0', "\u{fffd}")
}
