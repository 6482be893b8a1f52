//! People's notifiers, and the notifications that have yet to get through to them.

use std::time::{Duration, SystemTime};

use harness_proto::{
    Result,
    ids::{NodeId, NotificationId, NotifierId, PersonId},
    text::clip,
};

use super::{Statement, Tx, insert, rows, sql};

/// Slack shows 3,000 characters, and a desktop fewer.
const TEXT_BYTES: usize = 2000;
/// The waits between them double up to an hour, so these take about a day.
const MOST_TRIES: i64 = 35;
/// How long a sender has one to itself. If it dies, another sends it after that.
pub const CLAIM: Duration = Duration::from_secs(30);

pub struct Notifier {
    pub id: NotifierId,
    pub url: Option<String>,
    pub node: Option<(NodeId, String)>,
    pub pending: i64,
    pub failed: i64,
    pub last_error: Option<String>,
    pub created_at: SystemTime,
}

pub struct Notification {
    pub id: NotificationId,
    pub url: Option<String>,
    pub text: String,
}

rows! {
    Notifier {
        id, url, node: (|row| Ok(row.get::<Option<NodeId>>("node_id")?.zip(row.get("name")?))), pending, failed, last_error,
        created_at,
    }
    Notification { id, url, text }
}

pub async fn notifiers(tx: &Tx, person: PersonId) -> Result<Vec<Notifier>> {
    let statement = sql!(
        "SELECT f.id, f.url, f.node_id, n.name, f.last_error, f.created_at, counts.*
         FROM notifier f LEFT JOIN node n ON n.id = f.node_id,
              LATERAL (SELECT count(due_at) AS pending, count(*) - count(due_at) AS failed
                       FROM notification WHERE notifier_id = f.id) counts
         WHERE f.person_id = $1 ORDER BY f.id",
        person
    );
    tx.all(statement).await
}

pub fn add(person: PersonId, url: Option<String>, node: Option<NodeId>) -> Statement {
    insert! { notifier { id: NotifierId::generate(), person_id: person, url: url, node_id: node } }
}

/// One of a person's, or all of them.
pub fn remove(person: PersonId, id: Option<NotifierId>) -> Statement {
    sql!(
        "WITH removed AS (DELETE FROM notifier WHERE person_id = $1 AND id = coalesce($2, id) RETURNING id)
         DELETE FROM notification WHERE notifier_id IN (SELECT id FROM removed)",
        person,
        id
    )
}

/// One for each of a person's notifiers. It is part of the command that causes it, and is sent after that.
pub fn queue(person: PersonId, text: &str) -> Statement {
    sql!(
        "INSERT INTO notification (notifier_id, text) SELECT id, $2 FROM notifier WHERE person_id = $1",
        person,
        clip(text, TEXT_BYTES).into_owned()
    )
}

pub fn resend(person: PersonId) -> Statement {
    sql!(
        "UPDATE notification SET tries = 0, due_at = now()
         WHERE notifier_id IN (SELECT id FROM notifier WHERE person_id = $1)
           AND (due_at IS NULL OR (SELECT last_error FROM notifier WHERE id = notifier_id) IS NOT NULL)",
        person
    )
}

/// Takes up to `most` that are due, for webhooks or for one Node's desktop. Each is the oldest of its notifier's that
/// is still being tried, so they keep their order, and one that is slow holds up no other.
pub async fn claim(tx: &Tx, desktop: Option<NodeId>, most: usize) -> Result<Vec<Notification>> {
    let statement = sql!(
        "UPDATE notification n SET tries = tries + 1, due_at = now() + make_interval(secs => $3)
         FROM notifier f
         WHERE f.id = n.notifier_id AND n.id IN (
             SELECT due.id FROM notification due JOIN notifier own ON own.id = due.notifier_id
             WHERE due.due_at <= now() AND own.node_id IS NOT DISTINCT FROM $1
               AND NOT EXISTS (SELECT FROM notification WHERE notifier_id = own.id AND number < due.number AND due_at IS NOT NULL)
             ORDER BY due.due_at LIMIT $2 FOR UPDATE OF due SKIP LOCKED)
         RETURNING n.id, f.url, n.text",
        desktop,
        most as i64,
        CLAIM.as_secs_f64(),
    );
    tx.all(statement).await
}

/// `desktop` is as in [`claim`].
pub fn settle(id: NotificationId, desktop: Option<NodeId>, error: Option<String>) -> Statement {
    sql!(
        "WITH own AS (
             UPDATE notifier SET last_error = $3
             WHERE id = (SELECT notifier_id FROM notification WHERE id = $1) AND node_id IS NOT DISTINCT FROM $2 RETURNING id),
         sent AS (DELETE FROM notification WHERE id = $1 AND $3::text IS NULL AND notifier_id IN (SELECT id FROM own))
         UPDATE notification
         SET due_at = CASE WHEN tries < $4 THEN now() + make_interval(secs => least(2 ^ (tries - 1), 3600)) END
         WHERE id = $1 AND $3::text IS NOT NULL AND notifier_id IN (SELECT id FROM own)",
        id,
        desktop,
        error,
        MOST_TRIES,
    )
}
