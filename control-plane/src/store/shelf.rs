//! The native sessions of a member's other Work, which are resumed if that comes back.

use harness_proto::{
    Result,
    ids::{SessionId, WorkId},
};

use super::{Statement, Tx, session::LiveSession, sql};

/// The provider's id for it, and whether a turn has ended normally in it.
pub async fn find(tx: &Tx, session: SessionId, work: WorkId) -> Result<Option<(String, bool)>> {
    tx.optional(sql!(
        "SELECT native_session_id, native_confirmed FROM shelved_session WHERE session_id = $1 AND work_id = $2",
        session,
        work
    ))
    .await
}

/// Keeps the one that it is on, and drops those of Work that cannot come back to it.
pub fn put(session: &LiveSession) -> Option<Statement> {
    let (work, native) = session.last_work.zip(session.native_session_id.clone())?;
    Some(sql!(
        "WITH dropped AS (
             DELETE FROM shelved_session old WHERE session_id = $1 AND work_id <> $2
             AND (SELECT w.session_id FROM work w WHERE w.id = old.work_id) IS DISTINCT FROM $1)
         INSERT INTO shelved_session VALUES ($1, $2, $3, $4)
         ON CONFLICT (session_id, work_id) DO UPDATE SET native_session_id = $3, native_confirmed = $4",
        session.fixed.id,
        work,
        native,
        session.native_confirmed,
    ))
}

pub fn clear(session: SessionId) -> Statement {
    sql!("DELETE FROM shelved_session WHERE session_id = $1", session)
}
