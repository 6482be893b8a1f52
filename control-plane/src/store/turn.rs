//! Turns.

use harness_proto::{
    Result,
    ids::{DeliveryId, MemberRunId, MembershipId, MessageId, RunId, TeamId, TurnId, WorkId},
};

use super::{Statement, Tx, event, sql};
use crate::domain::{
    budget::Usage,
    event::Subject,
    turn::{Cause, Outcome},
};

/// A turn that has not ended.
#[derive(Clone)]
pub struct Turn {
    pub id: TurnId,
    pub run: RunId,
    pub member: MembershipId,
    pub member_run: MemberRunId,
    pub cause: Cause,
    pub work: Option<Subject>,
    /// `work` was only on offer.
    pub offered: bool,
    /// The Work that its spending goes to.
    pub charged: Option<WorkId>,
    /// Its tokens and money so far.
    pub spent: Usage,
    pub deliveries: Vec<DeliveryId>,
    pub prompt: String,
    pub started: bool,
    pub priced: bool,
    pub stalled: bool,
    /// It has been reported as stalled.
    pub flagged: bool,
    /// What its provider is waiting for an answer to.
    pub questions: Vec<MessageId>,
    pub interrupt: bool,
    /// Its Work's.
    pub trace: Option<String>,
}

pub async fn open(tx: &Tx, team: TeamId, only: Option<TurnId>) -> Result<Vec<Turn>> {
    let statement = sql!(
        "SELECT t.*, t.work_version AS version, t.started_at IS NOT NULL AS started, r.id AS member_run_id,
                (SELECT trace FROM work WHERE id = t.work_id) AS trace
         FROM turn t JOIN member_run r USING (team_id, run_id, member_id)
         WHERE t.team_id = $1 AND t.outcome IS NULL AND ($2::uuid IS NULL OR t.id = $2)",
        team,
        only,
    );
    tx.all(statement, |row| {
        Ok(Turn {
            id: row.get("id")?,
            run: row.get("run_id")?,
            member: row.get("member_id")?,
            member_run: row.get("member_run_id")?,
            cause: row.word("cause")?,
            work: event::optional_subject(row)?,
            offered: row.get("offered")?,
            charged: row.get("charged_id")?,
            spent: Usage {
                tokens: row.get("tokens")?,
                microdollars: row.get("microdollars")?,
                ..Usage::default()
            },
            deliveries: row.get("delivery_ids")?,
            prompt: row.get("prompt")?,
            started: row.get("started")?,
            priced: row.get("priced")?,
            stalled: row.get("stalled")?,
            flagged: row.get("flagged")?,
            questions: row.get("question_ids")?,
            interrupt: row.get("interrupt")?,
            trace: row.get("trace")?,
        })
    })
    .await
}

pub async fn any_open(tx: &Tx, team: TeamId, run: RunId) -> Result<bool> {
    let statement = sql!(
        "SELECT EXISTS (SELECT FROM turn WHERE team_id = $1 AND outcome IS NULL AND run_id = $2) AS found",
        team,
        run
    );
    tx.one(statement, |row| row.get("found")).await
}

pub fn insert(team: TeamId, turn: &Turn) -> Statement {
    sql!(
        "INSERT INTO turn (team_id, id, run_id, member_id, cause, work_id, work_handle, work_version, offered,
                           charged_id, delivery_ids, prompt)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        team,
        turn.id,
        turn.run,
        turn.member,
        turn.cause.word(),
        turn.work.map(|work| work.id),
        turn.work.map(|work| work.handle),
        turn.work.map(|work| work.version),
        turn.offered,
        turn.charged,
        turn.deliveries.clone(),
        turn.prompt.clone(),
    )
}

pub fn start(team: TeamId, turn: TurnId, priced: bool) -> Statement {
    sql!(
        "UPDATE turn SET started_at = now(), priced = $3, prompt = '' WHERE team_id = $1 AND id = $2",
        team,
        turn,
        priced
    )
}

pub fn progress(team: TeamId, turn: TurnId, action: String, priced: bool, stalled: bool) -> Statement {
    sql!(
        "UPDATE turn SET action = $3, priced = priced OR $4, stalled = $5, flagged = flagged OR $5 WHERE team_id = $1 AND id = $2",
        team,
        turn,
        action,
        priced,
        stalled,
    )
}

pub fn set_questions(team: TeamId, turn: TurnId, questions: Vec<MessageId>) -> Statement {
    sql!("UPDATE turn SET question_ids = $3 WHERE team_id = $1 AND id = $2", team, turn, questions)
}

pub async fn deliveries(tx: &Tx, team: TeamId, turn: TurnId) -> Result<Vec<DeliveryId>> {
    tx.one(sql!("SELECT delivery_ids FROM turn WHERE team_id = $1 AND id = $2", team, turn), |row| {
        row.get("delivery_ids")
    })
    .await
}

pub fn end(team: TeamId, turn: TurnId, outcome: Outcome) -> Statement {
    sql!(
        "UPDATE turn SET outcome = $3, prompt = '', action = '' WHERE team_id = $1 AND id = $2",
        team,
        turn,
        outcome.word()
    )
}

/// Asks for open turns to be stopped: those of `member`, or everyone's; those about `work`, or all of them.
pub fn interrupt(team: TeamId, member: Option<MembershipId>, work: Option<WorkId>) -> Statement {
    sql!(
        "UPDATE turn SET interrupt = true WHERE team_id = $1 AND outcome IS NULL
         AND ($2::uuid IS NULL OR member_id = $2) AND ($3::uuid IS NULL OR charged_id = $3)",
        team,
        member,
        work,
    )
}

/// Stops the turns that wait for an answer which nobody owes them any more.
pub fn interrupt_unanswerable(team: TeamId) -> Statement {
    sql!(
        "UPDATE turn SET interrupt = true WHERE team_id = $1 AND outcome IS NULL
         AND NOT question_ids <@ ARRAY(SELECT topic FROM delivery WHERE team_id = $1 AND awaited)",
        team,
    )
}
