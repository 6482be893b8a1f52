//! Requests, and the waits that are linked to them. A Request's row is locked after any Team's, never before.

use harness_proto::{
    Result,
    ids::{MembershipId, PersonId, RequestId, TeamId, WorkId},
};
use uuid::Uuid;

use super::{DIRECTORY_PAGE, Page, Statement, Tx, rows, sql};
use crate::domain::{request::Request, turn::LinkedWait};

rows! { LinkedWait { request: request_id, member: member_id, work: work_id, reason } }

const MOST_NEEDING: i64 = 200;

pub async fn find(tx: &Tx, id: RequestId) -> Result<Option<Request>> {
    tx.optional(sql!("SELECT record FROM request WHERE id = $1", id)).await
}

pub async fn lock(tx: &Tx, id: RequestId) -> Result<Request> {
    tx.one(sql!("SELECT record FROM request WHERE id = $1 FOR NO KEY UPDATE", id)).await
}

/// The open ones that a person, a membership or a Team has a part in.
pub async fn lock_open(tx: &Tx, party: Uuid) -> Result<Vec<Request>> {
    let statement = sql!(
        "SELECT record FROM request WHERE id IN (SELECT request_id FROM request_party WHERE party_id = $1 AND is_open)
           AND status NOT IN ('completed', 'declined', 'cancelled')
         ORDER BY id FOR NO KEY UPDATE",
        party
    );
    tx.all(statement).await
}

/// Those that any of `parties` has a part in, newest first.
pub async fn list(
    tx: &Tx,
    parties: Vec<Uuid>,
    all: bool,
    before: Option<RequestId>,
) -> Result<Page<Request>> {
    macro_rules! select_where {
        ($condition:literal) => {
            concat!(
                "SELECT record FROM request WHERE id IN (
                     SELECT newest.request_id FROM unnest($1::uuid[]) party, LATERAL (
                         SELECT request_id FROM request_party WHERE party_id = party AND request_id < $2",
                $condition,
                " ORDER BY request_id DESC LIMIT $3) newest) ORDER BY id DESC LIMIT $3"
            )
        };
    }
    let (before, limit) = (before.map_or(Uuid::max(), |id| id.0), DIRECTORY_PAGE + 1);
    let statement = match all {
        true => sql!(select_where!(""), parties, before, limit),
        false => sql!(select_where!(" AND is_open"), parties, before, limit),
    };
    tx.page(statement, DIRECTORY_PAGE).await
}

/// The oldest of those that wait for a person.
pub async fn needing(tx: &Tx, person: PersonId) -> Result<Page<Request>> {
    let statement = sql!(
        "SELECT record FROM request_party p, LATERAL (SELECT * FROM request WHERE id = p.request_id OFFSET 0) r
         WHERE party_id = $1 AND is_open AND is_waiting AND record -> 'to' ->> 'person' = $1::text ORDER BY request_id LIMIT $2",
        person.0,
        MOST_NEEDING + 1,
    );
    let mut page: Page<Request> = tx.page(statement, MOST_NEEDING).await?;
    page.items.retain(|request| request.needs(person));
    Ok(page)
}

/// The newest of those to and from a Team whose askers are still waiting.
pub async fn waiting_in(tx: &Tx, team: TeamId) -> Result<Vec<Request>> {
    let statement = sql!(
        "SELECT record FROM request_party p, LATERAL (SELECT record FROM request WHERE id = p.request_id OFFSET 0) r
         WHERE party_id = $1 AND is_open AND is_waiting ORDER BY request_id DESC LIMIT $2",
        team.0,
        DIRECTORY_PAGE,
    );
    Ok(tx.all(statement).await?.into_iter().filter(Request::is_awaited).collect())
}

/// All that a Team's members are waiting for: about one Work, or any.
pub async fn lock_waiting(tx: &Tx, team: TeamId, work: Option<WorkId>) -> Result<Vec<Request>> {
    let statement = sql!(
        "SELECT record FROM request WHERE id = ANY(ARRAY(SELECT request_id FROM request_party WHERE party_id = $1 AND is_open AND is_waiting))
           AND record -> 'from' -> 'place' ->> 'team' = $1::text AND ($2::uuid IS NULL OR record -> 'work' ->> 0 = $2::text)
         ORDER BY id FOR NO KEY UPDATE",
        team.0,
        work,
    );
    tx.all(statement).await
}

/// The newest that were raised about a Work.
pub async fn about(tx: &Tx, work: WorkId, most: i64) -> Result<Vec<Request>> {
    let statement = sql!(
        "SELECT record FROM request WHERE record -> 'work' ->> 0 = $1 ORDER BY id DESC LIMIT $2",
        work.to_string(),
        most
    );
    tx.all(statement).await
}

/// How many that `asker` has raised are still `requested`.
pub async fn count_unanswered(tx: &Tx, asker: Uuid) -> Result<i64> {
    let statement = sql!(
        "SELECT count(*) FROM request_party p JOIN request r ON r.id = p.request_id
         WHERE p.party_id = $1 AND p.is_open AND r.status = 'requested' AND r.record->'response' = 'null'
           AND $1::text = coalesce(r.record->'from'->>'person', r.record->'from'->'place'->>'member')",
        asker
    );
    tx.one(statement).await
}

/// The delegation that `work`, or the nearest Work that it is part of, was made for.
pub async fn above(tx: &Tx, team: TeamId, work: WorkId) -> Result<Option<Request>> {
    let statement = sql!(
        "WITH RECURSIVE chain AS (
             SELECT request_id, parent_handle FROM work WHERE id = $2
             UNION SELECT w.request_id, w.parent_handle FROM chain
                   JOIN work w ON w.team_id = $1 AND w.handle = chain.parent_handle WHERE chain.request_id IS NULL)
         SELECT record FROM chain JOIN request ON request.id = chain.request_id",
        team,
        work,
    );
    tx.optional(statement).await
}

pub fn save(request: &Request) -> [Statement; 2] {
    let sides = [&request.from, &request.to];
    let parties: Vec<Uuid> =
        sides.iter().flat_map(|side| [Some(side.id()), side.team().map(|team| team.0)]).flatten().collect();
    let teams =
        sides.iter().filter_map(|side| side.team()).filter(|_| request.is_awaited()).map(|team| team.0);
    let waiting: Vec<Uuid> =
        teams.chain(request.to.person.filter(|id| request.needs(*id)).map(|id| id.0)).collect();
    [
        sql!(
            "INSERT INTO request (id, status, record) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET status = $2, record = $3",
            request.id,
            request.status,
            request.clone(),
        ),
        sql!(
            "WITH dropped AS (DELETE FROM request_party WHERE request_id = $1 AND party_id <> ALL($2))
             INSERT INTO request_party SELECT DISTINCT party, $1::uuid, $3::boolean, party = ANY($4) FROM unnest($2::uuid[]) party
             ON CONFLICT (party_id, request_id) DO UPDATE SET is_open = $3, is_waiting = excluded.is_waiting",
            request.id,
            parties,
            !request.status.is_final(),
            waiting,
        ),
    ]
}

pub fn wait(team: TeamId, wait: LinkedWait) -> Statement {
    sql!(
        "INSERT INTO linked_wait (team_id, request_id, member_id, work_id, reason) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (team_id, request_id, member_id) DO UPDATE SET work_id = $4, reason = $5",
        team,
        wait.request,
        wait.member,
        wait.work,
        wait.reason,
    )
}

/// Returns who was waiting.
pub async fn end_waits(tx: &Tx, team: TeamId, request: RequestId) -> Result<Vec<MembershipId>> {
    let statement = sql!(
        "DELETE FROM linked_wait WHERE team_id = $1 AND request_id = $2 RETURNING member_id",
        team,
        request
    );
    tx.all(statement).await
}
