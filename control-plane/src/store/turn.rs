//! Turns.

use harness_proto::{
    Result,
    ids::{DeliveryId, MemberRunId, MembershipId, MessageId, NodeId, RunId, TeamId, TurnId, Version, WorkId},
};

use super::{Statement, Tx, insert, is_cut_off, rows, sql};
use crate::domain::{
    budget::Usage,
    event::Subject,
    turn::{Cause, History, Outcome, Share},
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
    pub title: String,
    pub paths: Vec<String>,
    /// The version that its member has seen of the Work that it is now about.
    pub seen: Option<Version>,
    pub share: Share,
    /// Its Work may have a branch from before this turn, which is on that helper's Node or else on the Team's.
    pub is_begun: bool,
    pub helper_node: Option<NodeId>,
}

impl Turn {
    /// The Work that its member last took up in it; failing that, the one that it offers.
    pub fn current_work(&self) -> Option<WorkId> {
        self.charged.or(self.work.map(|work| work.id))
    }
}

rows! {
    Turn {
        id, run: run_id, member: member_id, member_run: member_run_id, cause, work: [work_id], offered, charged: charged_id,
        deliveries: delivery_ids, prompt, started, priced, stalled, flagged, questions: question_ids, interrupt, trace,
        title, paths, seen, share: _, is_begun, helper_node: helper_node_id,
        spent: (|row| Ok(Usage { tokens: row.get("tokens")?, microdollars: row.get("microdollars")?, ..Usage::default() })),
    }
    Share { tokens: share_tokens, microdollars: share_microdollars }
}

/// Of names that both tables have, the turn's come first, and so are the ones that are read.
macro_rules! select_open {
    () => {
        "SELECT EXISTS (SELECT FROM control WHERE team_id = $1 AND member_id = t.member_id
                                              AND state IN ('pending', 'recovery_required')),
                t.*, t.work_version AS version, t.started_at IS NOT NULL AS started, r.id AS member_run_id,
                coalesce(t.seen_version, t.work_version) AS seen, w.trace, coalesce(w.title, '') AS title,
                coalesce(w.paths, '{}') AS paths, w.helper_node_id,
                coalesce(w.turns > (t.started_at IS NOT NULL)::int OR num_nonnulls(w.candidate_revision, w.source_id) > 0, false) AS is_begun,
                r.*, 0::float8 AS rested
         FROM turn t JOIN member_run r USING (team_id, run_id, member_id) LEFT JOIN work w ON w.id = t.work_id
         WHERE t.team_id = $1 AND t.outcome IS NULL"
    };
}

pub async fn open(tx: &Tx, team: TeamId) -> Result<Vec<Turn>> {
    tx.all(sql!(select_open!(), team)).await
}

/// Whether its member has any unsettled control, the turn, and its member's history. `None` once it has ended.
pub async fn find(tx: &Tx, team: TeamId, id: TurnId) -> Result<Option<(bool, Turn, History)>> {
    tx.optional(sql!(concat!(select_open!(), " AND t.id = $2"), team, id)).await
}

pub async fn of_member(tx: &Tx, team: TeamId, member: MembershipId) -> Result<Option<Turn>> {
    tx.optional(sql!(concat!(select_open!(), " AND t.member_id = $2"), team, member)).await
}

pub fn set_seen(team: TeamId, member: MembershipId, version: Option<Version>) -> Statement {
    sql!(
        "UPDATE turn SET seen_version = $3 WHERE team_id = $1 AND member_id = $2 AND outcome IS NULL",
        team,
        member,
        version
    )
}

pub fn set_share(team: TeamId, member: MembershipId, share: Share) -> Statement {
    sql!(
        "UPDATE turn SET share_tokens = $3, share_microdollars = $4 WHERE team_id = $1 AND member_id = $2 AND outcome IS NULL",
        team,
        member,
        share.tokens,
        share.microdollars
    )
}

/// Nobody waits for one on a helper's Node that is offline.
pub async fn any_open(tx: &Tx, team: TeamId, run: RunId) -> Result<bool> {
    let statement = sql!(
        concat!(
            "SELECT EXISTS (SELECT FROM turn t WHERE team_id = $1 AND outcome IS NULL AND run_id = $2 AND NOT ",
            is_cut_off!(),
            ")"
        ),
        team,
        run
    );
    tx.one(statement).await
}

pub fn insert(team: TeamId, turn: &Turn) -> Statement {
    insert! { turn {
        team_id: team, id: turn.id, run_id: turn.run, member_id: turn.member, cause: turn.cause,
        work_id: turn.work.map(|work| work.id), work_handle: turn.work.map(|work| work.handle),
        work_version: turn.work.map(|work| work.version), offered: turn.offered, charged_id: turn.charged,
        delivery_ids: turn.deliveries.clone(), prompt: turn.prompt.clone(),
        share_tokens: turn.share.tokens, share_microdollars: turn.share.microdollars,
    } }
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
    tx.one(sql!("SELECT delivery_ids FROM turn WHERE team_id = $1 AND id = $2", team, turn)).await
}

pub fn end(team: TeamId, turn: TurnId, outcome: Outcome) -> Statement {
    sql!(
        "UPDATE turn SET outcome = $3, prompt = '', action = '' WHERE team_id = $1 AND id = $2",
        team,
        turn,
        outcome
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
