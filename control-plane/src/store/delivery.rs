//! Deliveries, of every class.

use harness_proto::{
    Result,
    ids::{DeliveryId, Handle, MembershipId, PersonId, RequestId, TeamId, WorkId},
};
use uuid::Uuid;

use super::{Page, Row, Statement, Tx, insert, rows, sql};
use crate::domain::{
    alert,
    delivery::{Class, Delivery, DeliveryContent, Proof, State},
};

/// The columns of a [`Delivery`], from the table called `d`.
macro_rules! delivery_columns {
    () => {
        "d.id, d.seq, d.member_id, d.sender_id, d.class, d.kind, d.topic, d.urgency, d.wakes, d.lasts, d.awaited,
         d.holds_id,
         d.state, d.proof, d.chase, extract(epoch FROM clock_timestamp() - d.touched_at)::float8 AS age"
    };
}
pub(super) use delivery_columns;

macro_rules! select_content {
    () => {
        concat!(
            "SELECT ",
            delivery_columns!(),
            ", d.sender, d.text, d.quote, d.created_at, d.work_id, w.handle AS work_handle, w.version,
               coalesce(w.title, '') AS title
             FROM delivery d LEFT JOIN work w ON w.id = d.work_id WHERE d.team_id = $1 AND "
        )
    };
}

/// What the member `$2`, whose Work in progress is `$3`, can act on now. Work is handed over only when it is ready and
/// its owner is free, or already on it. Work that has come back waits out a turn about other Work, so that the next
/// turn brings it, with the reason.
macro_rules! in_inbox {
    () => {
        "d.member_id = $2 AND d.outstanding
         AND (NOT (d.class = 'work' AND d.lasts) OR (w.handle = coalesce($3, w.handle) AND w.ready))
         AND NOT (d.class = 'work' AND d.kind IN ('resumed', 'changes_requested', 'returned')
                  AND EXISTS (SELECT FROM turn t WHERE t.team_id = $1 AND t.member_id = $2 AND t.outcome IS NULL
                                                   AND coalesce(t.charged_id, t.work_id) <> d.work_id))"
    };
}

/// More than a prompt can show. The Work's history has all of it.
const QUOTE_BYTES: usize = 16 << 10;
const MOST_NEEDING: i64 = 200;

rows! {
    Delivery {
        id, seq, to: member_id, from: sender_id, class: (class), topic, urgency, wakes, lasts, awaited, holds: holds_id,
        state, proof, reminder: chase, age: (|row| row.duration("age").map(Option::unwrap_or_default)),
    }
    // Without its Message, which `message::enclose` adds.
    DeliveryContent { delivery: _, sender, text, quote, work: [work_id], title, message: (), created_at }
}

fn class(row: &Row) -> Result<Class> {
    match row.get("class")? {
        "work" => row.get("kind").map(Class::Work),
        "mail" => row.get("kind").map(Class::Mail),
        _ => row.get("kind").map(Class::Alert),
    }
}

/// What the turn rules must know of, oldest first. That leaves out what only waits for a person to read it.
pub async fn live(tx: &Tx, team: TeamId) -> Result<Vec<Delivery>> {
    const TEXT: &str = concat!(
        "SELECT ",
        delivery_columns!(),
        " FROM delivery d WHERE d.team_id = $1 AND d.outstanding AND ((d.lasts AND d.class = 'mail') OR d.kind IN ('no_progress', 'work_budget')
              OR d.member_id IN (SELECT member_id FROM agent_session WHERE board_id = $1 AND ended_at IS NULL))
          UNION ALL SELECT ",
        delivery_columns!(),
        " FROM delivery d WHERE d.team_id = $1 AND d.awaited AND NOT d.outstanding ORDER BY seq"
    );
    tx.all(sql!(TEXT, team)).await
}

/// The deliveries whose senders are waiting for an answer.
pub async fn awaited(tx: &Tx, team: TeamId) -> Result<Vec<Delivery>> {
    const TEXT: &str =
        concat!("SELECT ", delivery_columns!(), " FROM delivery d WHERE team_id = $1 AND awaited");
    tx.all(sql!(TEXT, team)).await
}

/// In the order of `ids`.
pub async fn contents(tx: &Tx, team: TeamId, ids: Vec<DeliveryId>) -> Result<Vec<DeliveryContent>> {
    const TEXT: &str = concat!(
        "SELECT content.* FROM unnest($2::uuid[]) WITH ORDINALITY wanted (id, place), LATERAL (",
        select_content!(),
        "d.id = wanted.id OFFSET 0) content ORDER BY place"
    );
    tx.all(sql!(TEXT, team, ids)).await
}

/// What a member can act on now: the unread first, and within that the oldest.
pub async fn inbox(
    tx: &Tx,
    team: TeamId,
    member: MembershipId,
    working_on: Option<Handle>,
    limit: usize,
) -> Result<Vec<DeliveryContent>> {
    const TEXT: &str = concat!(
        select_content!(),
        in_inbox!(),
        " ORDER BY d.state = 'delivered' AND d.chase <> 'due', d.seq LIMIT $4"
    );
    tx.all(sql!(TEXT, team, member, working_on, limit as i64)).await
}

/// The newest of what [`inbox`] would have unread.
pub async fn unread(
    tx: &Tx,
    team: TeamId,
    member: MembershipId,
    working_on: Option<Handle>,
) -> Result<Vec<DeliveryId>> {
    const TEXT: &str = concat!(
        "SELECT d.id FROM delivery d LEFT JOIN work w ON w.id = d.work_id WHERE d.team_id = $1 AND ",
        in_inbox!(),
        " AND (d.state <> 'delivered' OR d.chase = 'due') ORDER BY d.seq DESC LIMIT 100"
    );
    tx.all(sql!(TEXT, team, member, working_on)).await
}

/// False only if [`inbox`] would have nothing unread. It needs no transaction.
pub async fn may_have_unread(tx: &Tx, team: TeamId, member: MembershipId) -> Result<bool> {
    let statement = sql!(
        "SELECT EXISTS (SELECT FROM delivery WHERE team_id = $1 AND member_id = $2 AND outstanding
                        AND (state <> 'delivered' OR chase = 'due'))
             OR EXISTS (SELECT FROM post WHERE read_at IS NULL AND person_id IS NOT NULL
                        AND person_id = (SELECT person_id FROM membership WHERE team_id = $1 AND id = $2))",
        team,
        member,
    );
    tx.one(statement).await
}

/// The latest deliveries that need nothing more, newest first.
pub async fn settled(
    tx: &Tx,
    team: TeamId,
    member: MembershipId,
    limit: usize,
) -> Result<Vec<DeliveryContent>> {
    const TEXT: &str =
        concat!(select_content!(), "d.member_id = $2 AND NOT d.outstanding ORDER BY d.seq DESC LIMIT $3");
    tx.all(sql!(TEXT, team, member, limit as i64)).await
}

/// Alerts whose causes still hold, newest first. Those about no one Work are the last to be left out.
pub async fn alerts(tx: &Tx, team: TeamId) -> Result<Vec<DeliveryContent>> {
    const TEXT: &str = concat!(
        "SELECT * FROM (",
        select_content!(),
        "d.outstanding AND d.class = 'alert' AND d.lasts ORDER BY d.work_id IS NOT NULL, d.seq DESC LIMIT 50) kept
         ORDER BY seq DESC"
    );
    tx.all(sql!(TEXT, team)).await
}

/// The Teams in which something is outstanding for a person, or waits for their answer.
pub async fn teams_waiting_for(tx: &Tx, person: PersonId) -> Result<Vec<TeamId>> {
    let statement = sql!(
        "SELECT t.id FROM membership m JOIN team t ON t.id = m.team_id
         WHERE m.person_id = $1 AND m.removed_at IS NULL AND NOT t.archived
           AND (EXISTS (SELECT FROM delivery WHERE team_id = t.id AND member_id = m.id AND outstanding)
                OR EXISTS (SELECT FROM delivery WHERE team_id = t.id AND member_id = m.id AND awaited))
         ORDER BY t.name_key",
        person,
    );
    tx.all(statement).await
}

/// Those of `members` who have `limit` deliveries queued already.
pub async fn full(
    tx: &Tx,
    team: TeamId,
    members: Vec<MembershipId>,
    limit: usize,
) -> Result<Vec<MembershipId>> {
    let statement = sql!(
        "SELECT member_id FROM delivery WHERE team_id = $1 AND member_id = ANY($2) AND outstanding AND state = 'queued'
         GROUP BY member_id HAVING count(*) >= $3",
        team,
        members,
        limit as i64,
    );
    tx.all(statement).await
}

/// The oldest of a member's alerts, and of the mail that waits for its answer or its acknowledgement.
pub async fn needing(tx: &Tx, team: TeamId, member: MembershipId) -> Result<Page<DeliveryContent>> {
    const TEXT: &str = concat!(
        select_content!(),
        "d.member_id = $2 AND ((d.outstanding AND d.class <> 'work' AND d.lasts) OR d.awaited) ORDER BY d.seq LIMIT $3"
    );
    tx.page(sql!(TEXT, team, member, MOST_NEEDING + 1), MOST_NEEDING).await
}

pub fn queue(team: TeamId, content: DeliveryContent) -> Statement {
    let delivery = content.delivery;
    let class = match delivery.class {
        Class::Work(_) => "work",
        Class::Mail(_) => "mail",
        Class::Alert(_) => "alert",
    };
    let quote = harness_proto::text::clip(&content.quote, QUOTE_BYTES).into_owned();
    insert! { delivery {
        team_id: team, id: delivery.id, seq: delivery.seq, member_id: delivery.to,
        class: class, kind: delivery.class.kind(), topic: delivery.topic, work_id: content.work.map(|work| work.id),
        sender_id: delivery.from, sender: content.sender, text: content.text, quote: quote,
        urgency: delivery.urgency, wakes: delivery.wakes, lasts: delivery.lasts,
        awaited: delivery.awaited, holds_id: delivery.holds,
    } }
}

/// Ends the deliveries and alerts that asked somebody to act on `work` where it stood.
pub fn settle(team: TeamId, work: WorkId, state: State) -> Statement {
    sql!(
        "UPDATE delivery SET state = CASE class WHEN 'work' THEN $3 ELSE 'expired' END
         WHERE team_id = $1 AND topic = $2 AND outstanding AND lasts AND kind <> 'dependency_cancelled'",
        team,
        work,
        state,
    )
}

/// Ends alerts of these kinds: those about `topic`, or all of them.
pub fn resolve(team: TeamId, kinds: &[alert::Kind], topic: Option<Uuid>) -> Statement {
    sql!(
        "UPDATE delivery SET state = 'expired' WHERE team_id = $1 AND outstanding AND class = 'alert'
         AND kind = ANY($2) AND topic = coalesce($3, topic)",
        team,
        kinds.to_vec(),
        topic,
    )
}

/// Ends one alert, for its own recipients.
pub fn withdraw(team: TeamId, alert: &alert::Alert) -> Statement {
    sql!(
        "UPDATE delivery SET state = 'expired' WHERE team_id = $1 AND topic = $2 AND outstanding AND class = 'alert'
         AND kind = $3 AND member_id = ANY($4)",
        team,
        alert.topic,
        alert.kind,
        alert.to.clone(),
    )
}

/// The alerts and the questions that end with a run. Unread mail stays, and so does what unfinished Work waits for.
pub fn end_run(team: TeamId) -> [Statement; 2] {
    [
        sql!(
            "UPDATE delivery SET state = 'expired' WHERE team_id = $1 AND outstanding AND class = 'alert' AND kind <> ALL($2)",
            team,
            alert::Kind::OUTLIVING_RUNS.to_vec(),
        ),
        sql!(
            "UPDATE delivery d SET awaited = false WHERE team_id = $1 AND awaited
             AND NOT EXISTS (SELECT FROM work WHERE id = d.holds_id AND status NOT IN ('done', 'cancelled'))",
            team,
        ),
    ]
}

/// For a Team that is being archived.
pub fn fail_mail(team: TeamId) -> Statement {
    sql!(
        "UPDATE delivery SET state = 'failed' WHERE team_id = $1 AND outstanding AND class = 'mail' AND state = 'queued'",
        team
    )
}

/// Gives a new Host the alerts about dependencies and lack of progress that the old one had.
pub fn hand_over(team: TeamId, from: MembershipId, to: MembershipId) -> Statement {
    sql!(
        "UPDATE delivery SET member_id = $3, state = 'queued', proof = NULL, wakes = 'always'
         WHERE team_id = $1 AND member_id = $2 AND outstanding AND kind IN ('dependency_cancelled', 'no_progress')",
        team,
        from,
        to,
    )
}

/// Gives a new owner a copy of each alert that `from` has.
pub fn share_alerts(team: TeamId, from: MembershipId, to: MembershipId) -> Statement {
    sql!(
        "INSERT INTO delivery (team_id, id, seq, member_id, class, kind, topic, work_id, sender, text, quote, urgency, wakes,
                               lasts, awaited, created_at)
         SELECT $1, gen_random_uuid(), seq, $3, class, kind, topic, work_id, sender, text, quote, urgency, wakes, lasts, awaited, created_at
         FROM delivery d WHERE team_id = $1 AND member_id = $2 AND outstanding AND class = 'alert' AND work_id IS NULL
         AND NOT EXISTS (SELECT FROM delivery WHERE team_id = $1 AND topic = d.topic AND outstanding AND kind = d.kind AND member_id = $3)",
        team,
        from,
        to,
    )
}

/// Work that is handed over anew no longer waits for what its owner asked before.
pub fn release_hold(team: TeamId, work: WorkId) -> Statement {
    sql!("UPDATE delivery SET holds_id = NULL WHERE team_id = $1 AND awaited AND holds_id = $2", team, work)
}

/// The proof is kept even if the recipient was quicker to act than the proof was to arrive.
pub fn prove(team: TeamId, ids: Vec<DeliveryId>, proof: Proof) -> Statement {
    sql!(
        "UPDATE delivery SET proof = coalesce(proof, $3), touched_at = now(),
                state = CASE WHEN state IN ('queued', 'uncertain') THEN 'delivered' ELSE state END,
                chase = CASE chase WHEN 'due' THEN 'repeated' ELSE chase END
         WHERE team_id = $1 AND id = ANY($2)",
        team,
        ids,
        proof,
    )
}

/// A receipt is provisional until its turn has ended, so a crash takes it back. A pull stands.
pub fn doubt(team: TeamId, ids: Vec<DeliveryId>) -> Statement {
    sql!(
        "UPDATE delivery SET state = 'uncertain', proof = NULL WHERE team_id = $1 AND id = ANY($2)
         AND (state = 'queued' OR (state = 'delivered' AND proof = 'receipt' AND chase = 'none'))",
        team,
        ids,
    )
}

/// The prompt that carried these never arrived, whatever its receipt said. A pull stands.
pub fn requeue(team: TeamId, ids: Vec<DeliveryId>) -> Statement {
    sql!(
        "UPDATE delivery SET state = 'queued', proof = NULL WHERE team_id = $1 AND id = ANY($2)
         AND (state = 'uncertain' OR (state = 'delivered' AND proof = 'receipt' AND chase = 'none'))",
        team,
        ids,
    )
}

/// Whether any of these that was a cause for its turn is uncertain.
pub async fn any_in_doubt(tx: &Tx, team: TeamId, ids: Vec<DeliveryId>) -> Result<bool> {
    let statement = sql!(
        "SELECT EXISTS (SELECT FROM delivery WHERE team_id = $1 AND id = ANY($2) AND state = 'uncertain' AND wakes <> 'never')",
        team,
        ids,
    );
    tx.one(statement).await
}

/// Also ends the alert that said that it was not.
pub fn acknowledge(team: TeamId, id: DeliveryId) -> [Statement; 2] {
    [
        sql!(
            "UPDATE delivery SET state = 'acknowledged', proof = coalesce(proof, 'pull') WHERE team_id = $1 AND id = $2",
            team,
            id
        ),
        resolve(team, &[alert::Kind::Unacknowledged], Some(id.0)),
    ]
}

/// A Request that has been dealt with, or withdrawn, asks nothing more of whoever was sent it.
pub fn settle_request(team: TeamId, request: RequestId) -> Statement {
    sql!(
        "WITH settled AS (
             UPDATE delivery SET state = CASE state WHEN 'delivered' THEN 'acknowledged' ELSE 'expired' END
             WHERE team_id = $1 AND outstanding AND lasts AND class = 'mail'
               AND topic IN (SELECT id FROM message WHERE team_id = $1 AND correlation_id = $2 AND postmark IS NOT NULL)
             RETURNING id)
         UPDATE delivery SET state = 'expired'
         WHERE team_id = $1 AND outstanding AND class = 'alert' AND topic IN (SELECT id FROM settled)",
        team,
        request,
    )
}

/// One recipient's answer is the answer to the whole Message.
pub fn answer(team: TeamId, messages: Vec<Uuid>) -> Statement {
    sql!(
        "UPDATE delivery SET awaited = false WHERE team_id = $1 AND class = 'mail' AND topic = ANY($2)",
        team,
        messages
    )
}

pub fn save_reminder(team: TeamId, delivery: &Delivery) -> Statement {
    sql!(
        "UPDATE delivery SET chase = $3, touched_at = now() WHERE team_id = $1 AND id = $2",
        team,
        delivery.id,
        delivery.reminder,
    )
}

/// For a member that has left: nothing reaches it, nobody waits for it, and it is no cause for alarm.
pub fn abandon(team: TeamId, member: MembershipId) -> [Statement; 3] {
    [
        sql!(
            "UPDATE delivery SET state = 'expired' WHERE team_id = $1 AND outstanding AND class = 'alert'
             AND (topic = $2 OR topic IN (SELECT id FROM delivery WHERE team_id = $1 AND member_id = $2 AND outstanding))",
            team,
            member,
        ),
        sql!(
            "UPDATE delivery SET state = CASE class WHEN 'mail' THEN 'failed' ELSE 'expired' END
             WHERE team_id = $1 AND member_id = $2 AND outstanding",
            team,
            member,
        ),
        sql!("UPDATE delivery SET awaited = false WHERE team_id = $1 AND $2 IN (member_id, sender_id) AND awaited", team, member),
    ]
}
