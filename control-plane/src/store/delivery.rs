//! WorkDeliveries.

use harness_proto::{
    Result,
    ids::{DeliveryId, MembershipId, Seq, TeamId, WorkId},
};

use super::{Row, Statement, Tx, event, is_ready, sql};
use crate::domain::{
    delivery::{Delivery, Notice, Proof, State},
    work::Work,
};

/// A long reason is cut to what a prompt can show. The Work's history has all of it.
macro_rules! select_delivery {
    () => {
        concat!(
            "SELECT d.id, d.seq, d.member_id, d.kind, d.sender, left(d.reason, 10240) AS reason, d.state, d.proof,
                    d.created_at, d.work_id, w.handle AS work_handle, w.version, w.title, ",
            is_ready!(),
            " AS ready FROM work_delivery d JOIN work w ON w.id = d.work_id WHERE d.team_id = $1 AND "
        )
    };
}

fn read(row: &Row) -> Result<Delivery> {
    Ok(Delivery {
        id: row.get("id")?,
        seq: row.get("seq")?,
        to: row.get("member_id")?,
        kind: row.word("kind")?,
        from: row.get("sender")?,
        reason: row.get("reason")?,
        state: row.word("state")?,
        proof: row.optional_word("proof")?,
        created_at: row.get("created_at")?,
        work: event::subject(row)?,
        title: row.get("title")?,
        ready: row.get("ready")?,
    })
}

/// What these members have yet to receive or to act on, oldest first.
pub async fn outstanding(tx: &Tx, team: TeamId, members: Vec<MembershipId>) -> Result<Vec<Delivery>> {
    let text = concat!(select_delivery!(), "d.member_id = ANY($2) AND d.outstanding ORDER BY d.seq");
    tx.all(sql!(text, team, members), read).await
}

/// The latest deliveries that need nothing more.
pub async fn settled(tx: &Tx, team: TeamId, member: MembershipId, limit: i64) -> Result<Vec<Delivery>> {
    let text =
        concat!(select_delivery!(), "d.member_id = $2 AND NOT d.outstanding ORDER BY d.seq DESC LIMIT $3");
    tx.all(sql!(text, team, member, limit), read).await
}

pub fn queue(team: TeamId, seq: Seq, work: &Work, notice: &Notice, sender: &str) -> Statement {
    sql!(
        "INSERT INTO work_delivery (team_id, id, seq, member_id, work_id, kind, gives_work, sender, reason)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        team,
        DeliveryId::generate(),
        seq,
        notice.to,
        work.id,
        notice.kind.word(),
        notice.kind.gives_work(),
        sender.to_owned(),
        work.reason.clone(),
    )
}

/// Ends the deliveries that asked somebody to act on `work`.
pub fn settle(team: TeamId, work: WorkId, state: State) -> Statement {
    sql!(
        "UPDATE work_delivery SET state = $3 WHERE team_id = $1 AND work_id = $2 AND outstanding AND gives_work",
        team,
        work,
        state.word(),
    )
}

/// The proof is kept even if the recipient was quicker to act than the proof was to arrive.
pub fn prove(team: TeamId, ids: Vec<DeliveryId>, proof: Proof) -> Statement {
    sql!(
        "UPDATE work_delivery
         SET proof = coalesce(proof, $3), state = CASE WHEN state IN ('queued', 'uncertain') THEN 'delivered' ELSE state END
         WHERE team_id = $1 AND id = ANY($2)",
        team,
        ids,
        proof.word(),
    )
}

pub fn doubt(team: TeamId, ids: Vec<DeliveryId>) -> Statement {
    sql!(
        "UPDATE work_delivery SET state = 'uncertain' WHERE team_id = $1 AND id = ANY($2) AND state = 'queued'",
        team,
        ids
    )
}

pub fn expire_for(team: TeamId, member: MembershipId) -> Statement {
    sql!(
        "UPDATE work_delivery SET state = 'expired' WHERE team_id = $1 AND member_id = $2 AND outstanding",
        team,
        member
    )
}
