//! People.

use harness_proto::{Name, Result, ids::PersonId};

use super::{DIRECTORY_PAGE, Page, Statement, Tx, rows, sql};
use crate::domain::not_found;

pub struct Person {
    pub id: PersonId,
    pub name: Name,
    pub admin: bool,
    pub focus: String,
    pub topics: Vec<String>,
    pub revoked: bool,
}

rows! { Person { id, name, admin, focus, topics, revoked } }

/// By id or name.
pub async fn find(tx: &Tx, text: &str) -> Result<Person> {
    let (id, key) = (text.parse::<PersonId>().ok(), text.to_lowercase());
    let statement = sql!(
        "SELECT *, revoked_at IS NOT NULL AS revoked FROM person WHERE id = $1 OR name_key = $2",
        id,
        key
    );
    let next_step = "See `harness person list`; an administrator adds people with `harness person invite`.";
    tx.optional(statement).await?.ok_or_else(|| not_found("there is no person", text, next_step))
}

pub async fn list(tx: &Tx, after: &str) -> Result<Page<Person>> {
    let statement = sql!(
        "SELECT *, revoked_at IS NOT NULL AS revoked FROM person WHERE name_key > $1 ORDER BY name_key LIMIT $2",
        after.to_lowercase(),
        DIRECTORY_PAGE + 1
    );
    tx.page(statement, DIRECTORY_PAGE).await
}

/// Makes the person if they are new. One who was revoked starts again without their old rank or logins.
pub async fn upsert(tx: &Tx, name: &Name, admin: bool) -> Result<PersonId> {
    let statement = sql!(
        "INSERT INTO person (id, name, name_key, admin) VALUES ($1, $2, $3, $4)
         ON CONFLICT (name_key) DO UPDATE
         SET admin = $4 OR (person.admin AND person.revoked_at IS NULL), revoked_at = NULL
         RETURNING id",
        PersonId::generate(),
        name.clone(),
        name.key(),
        admin,
    );
    let id = tx.one(statement).await?;
    tx.all::<()>(super::team::touch_rosters(id)).await.map(|_| id)
}

/// Puts one person's commands outside any Team in order.
pub fn lock(id: PersonId) -> Statement {
    sql!("SELECT FROM person WHERE id = $1 FOR NO KEY UPDATE", id)
}

pub fn describe(person: &Person) -> Statement {
    sql!(
        "UPDATE person SET focus = $2, topics = $3, described_at = now() WHERE id = $1",
        person.id,
        person.focus.clone(),
        person.topics.clone()
    )
}

pub fn revoke(id: PersonId) -> Statement {
    sql!("UPDATE person SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1", id)
}
