//! Messages on their way into a Team, and those that wait for a person outside any. Their table is `post`.

use std::time::SystemTime;

use harness_proto::{
    Result,
    ids::{PersonId, TeamId},
};
use uuid::Uuid;

use super::{Statement, Tx, insert, sql};
use crate::domain::cross_team::CrossTeamMessage;

/// A person's message, with its number and its time.
pub type Personal = (i64, CrossTeamMessage, SystemTime);

/// More than this waits for the next look.
const BATCH: i64 = 200;

pub fn send(message: CrossTeamMessage) -> Statement {
    let team = message.to.team();
    insert! { post { team_id: team, person_id: message.to.person.filter(|_| team.is_none()), record: message } }
}

/// Oldest first. It needs the Team's lock.
pub async fn take(tx: &Tx, team: TeamId) -> Result<Vec<CrossTeamMessage>> {
    let statement = sql!(
        "WITH taken AS (
             DELETE FROM post WHERE number IN (SELECT number FROM post WHERE team_id = $1 ORDER BY number LIMIT $2)
             RETURNING number, record)
         SELECT record FROM taken ORDER BY number",
        team,
        BATCH,
    );
    tx.all(statement).await
}

/// Oldest first.
pub async fn unread(tx: &Tx, person: PersonId, limit: i64) -> Result<Vec<Personal>> {
    let statement = sql!(
        "SELECT number, record, created_at FROM post WHERE person_id = $1 AND read_at IS NULL ORDER BY number LIMIT $2",
        person,
        limit
    );
    tx.all(statement).await
}

/// The same, for what has been read, newest first.
pub async fn read(tx: &Tx, person: PersonId, limit: i64) -> Result<Vec<Personal>> {
    let statement = sql!(
        "SELECT number, record, created_at FROM post WHERE person_id = $1 AND read_at IS NOT NULL ORDER BY number DESC LIMIT $2",
        person,
        limit
    );
    tx.all(statement).await
}

pub async fn count_unread(tx: &Tx, person: PersonId) -> Result<i64> {
    let statement = sql!("SELECT count(*) FROM post WHERE person_id = $1 AND read_at IS NULL", person);
    tx.one(statement).await
}

pub fn mark_read(numbers: Vec<i64>) -> Statement {
    sql!("UPDATE post SET read_at = now() WHERE number = ANY($1)", numbers)
}

/// Ends the unread notices that name `id`, once that needs nothing more of anybody.
pub fn withdraw(id: Uuid) -> Statement {
    sql!(
        "UPDATE post SET read_at = now() WHERE person_id IS NOT NULL AND read_at IS NULL
         AND strpos(record -> 'mark' ->> 'notice', $1) > 0",
        id.to_string()
    )
}
