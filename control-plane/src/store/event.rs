//! A Team's events. They are written with the Team's row, which numbers them.

use harness_proto::{
    Result,
    ids::{Seq, TeamId, WorkId},
    limits::PAGE_BYTES,
};

use super::{
    Page, Statement, Tx,
    receipt::{Key, Receipt},
    rows,
    search::{self, event_words, vector},
    sql,
};
use crate::domain::{
    event::{Event, Subject},
    team::Team,
};

/// Stores the Team at its next revision, and the events that brought it there. After any, an open run is put down to be
/// looked at again.
/// The command's receipt comes along, to save every command a statement.
pub fn append(team: &Team, events: &[Event], receipt: Option<(Key, Receipt)>) -> Statement {
    let (key, receipt) = receipt.unzip();
    fn column<T>(events: &[Event], field: impl Fn(&Event) -> T) -> Vec<T> {
        events.iter().map(field).collect()
    }
    sql!(
        concat!("WITH saved AS (
             UPDATE team SET revision = revision + 1, seq = $2, last_handle = $3, host_id = $4, latest_run_id = $5,
                             run_is_open = $6, archived = $7, mail_turns = $22, loop_reported = $23, fruitless_turns = $24,
                             stall_told = $25, finish_told = $26,
                             roster_id = CASE WHEN $15 THEN gen_random_uuid() ELSE roster_id END,
                             moved_at = CASE WHEN seq = $2 THEN moved_at ELSE now() END,
                             due_at = CASE WHEN seq = $2 THEN due_at
                                           WHEN $6 THEN least(due_at, now() + make_interval(secs => $16)) END
             WHERE id = $1),
         kept AS (INSERT INTO receipt (team_id, caller_id, key, object_id, payload_hash, reply)
                  SELECT $1, $17::uuid, $18, $19, $20, $21 WHERE $17 IS NOT NULL)
         INSERT INTO event (team_id, seq, kind, actor, work_id, work_handle, version, detail, words)
         SELECT $1, seq, kind, actor, work_id, work_handle, version, detail, ", event_words!(), "
         FROM unnest($8::bigint[], $9::text[], $10::text[], $11::uuid[], $12::bigint[], $13::bigint[], $14::text[], $27::text[])
              AS new (seq, kind, actor, work_id, work_handle, version, detail, text)"),
        team.id,
        team.seq,
        team.last_handle,
        team.host,
        team.latest_run,
        team.run_is_open,
        team.archived,
        column(events, |event| event.seq),
        column(events, |event| event.kind),
        column(events, |event| event.actor.clone()),
        column(events, |event| event.subject.map(|work| work.id)),
        column(events, |event| event.subject.map(|work| work.handle)),
        column(events, |event| event.subject.map(|work| work.version)),
        column(events, |event| event.detail.clone()),
        events.iter().any(|event| event.kind.changes_roster()),
        team.bounds.shortest_wait(team.active_helpers().next().is_some()).as_secs_f64(),
        key.as_ref().map(|key| key.caller),
        key.map(|key| key.text),
        receipt.as_ref().map(|receipt| receipt.object),
        receipt.as_ref().map(|receipt| receipt.payload_hash.clone()),
        receipt.map(|receipt| receipt.reply),
        team.counters.mail_turns,
        team.counters.loop_reported,
        team.counters.fruitless_turns,
        team.counters.stall_told,
        team.counters.finish_told,
        column(events, |event| search::text_of(&event.detail, &event.searched)),
    )
}

/// Up to `$2` events that match, stopping early once their details pass `$3` bytes.
macro_rules! page_where {
    ($condition:literal) => {
        concat!(
            "SELECT * FROM (
                 SELECT lead(true, 1, false) OVER earlier AS followed,
                        seq, kind, actor, work_id, work_handle, version, detail, at,
                        sum(octet_length(detail)) OVER earlier - octet_length(detail) AS bytes_before
                 FROM event WHERE team_id = $1 AND ",
            $condition,
            " WINDOW earlier AS (ORDER BY seq) ORDER BY seq LIMIT $2) page
             WHERE bytes_before < $3::bigint ORDER BY seq"
        )
    };
}

pub async fn between(tx: &Tx, team: TeamId, after: Seq, through: Seq, limit: i64) -> Result<Page<Event>> {
    page(tx, sql!(page_where!("seq > $4 AND seq <= $5"), team, limit, PAGE_BYTES as i64, after, through))
        .await
}

pub async fn of_work(tx: &Tx, team: TeamId, work: WorkId, after: Seq, limit: i64) -> Result<Page<Event>> {
    page(tx, sql!(page_where!("work_id = $4 AND seq > $5"), team, limit, PAGE_BYTES as i64, work, after))
        .await
}

/// The last `$2` events that match, oldest first, each with only the start of a long detail.
macro_rules! latest_where {
    ($condition:literal) => {
        concat!(
            "SELECT * FROM (
                 SELECT seq, kind, actor, work_id, work_handle, version, at,
                        left(detail, 2000) || CASE WHEN length(detail) > 2000 THEN '…' ELSE '' END AS detail
                 FROM event WHERE team_id = $1 AND ",
            $condition,
            " ORDER BY seq DESC LIMIT $2) latest ORDER BY seq"
        )
    };
}

pub async fn latest_of_work(tx: &Tx, team: TeamId, work: WorkId, most: i64) -> Result<Vec<Event>> {
    tx.all(sql!(latest_where!("work_id = $3"), team, most, work)).await
}

pub async fn with_numbers(tx: &Tx, team: TeamId, numbers: Vec<i64>) -> Result<Vec<Event>> {
    let most = numbers.len() as i64;
    tx.all(sql!(latest_where!("seq = ANY($3)"), team, most, numbers)).await
}

async fn page(tx: &Tx, statement: Statement) -> Result<Page<Event>> {
    let rows: Vec<(bool, Event)> = tx.all(statement).await?;
    let has_more = rows.last().is_some_and(|(followed, _)| *followed);
    Ok(Page { items: rows.into_iter().map(|(_, event)| event).collect(), has_more })
}

rows! {
    Event { seq, kind, actor, subject: [work_id], detail, searched: (), at }
    Subject { id: work_id, handle: work_handle, version }
}
