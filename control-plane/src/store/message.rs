//! Messages.

use std::collections::{HashMap, HashSet};

use harness_proto::{
    Result,
    ids::{MembershipId, MessageId, Seq, TeamId},
    limits::{PAGE_BYTES, PAGE_ROWS},
};
use tokio_postgres::types::Json;
use uuid::Uuid;

use super::{
    Page, Row, Statement, Tx,
    delivery::{self, delivery_columns},
    event, sql,
};
use crate::domain::{
    delivery::{Class, Delivery, DeliveryContent},
    message::{Content, Copy, Message},
    work::Holder,
};

fn read(row: &Row) -> Result<Message> {
    Ok(Message {
        id: row.get("id")?,
        seq: row.get("seq")?,
        sender: Holder { id: row.get("sender_id")?, name: row.get("sender")? },
        kind: row.word("kind")?,
        content: Content {
            body: row.get("body")?,
            urgency: row.word("urgency")?,
            desired_response: row.optional_word("desired_response")?,
            response_required: row.get("response_required")?,
            options: row.get("options")?,
            recommended: row.get("recommended")?,
        },
        work: event::optional_subject(row)?,
        correlation: row.get("correlation_id")?,
        causation: row.get("causation_id")?,
        copies: Vec::new(),
        postmark: row.get::<Option<Json<_>>>("postmark")?.map(|json| json.0),
        created_at: row.get("created_at")?,
    })
}

/// Those of `ids` that are the Team's, oldest first.
async fn get_all(tx: &Tx, team: TeamId, ids: Vec<Uuid>) -> Result<Vec<Message>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let messages = sql!(
        "SELECT m.*, w.handle AS work_handle, w.version FROM unnest($2::uuid[]) wanted,
             LATERAL (SELECT * FROM message WHERE id = wanted OFFSET 0) m LEFT JOIN work w ON w.id = m.work_id
         WHERE m.team_id = $1 ORDER BY m.seq",
        team,
        ids.clone(),
    );
    let copies = sql!(
        concat!(
            "SELECT ",
            delivery_columns!(),
            ", m.name, EXISTS (SELECT FROM turn WHERE team_id = $1 AND member_id = m.id AND outcome IS NULL
                               AND d.id = ANY(delivery_ids)) AS in_turn
             FROM unnest($2::uuid[]) wanted,
                  LATERAL (SELECT * FROM delivery WHERE team_id = $1 AND class = 'mail' AND topic = wanted OFFSET 0) d
             JOIN membership m ON m.team_id = $1 AND m.id = d.member_id ORDER BY m.id"
        ),
        team,
        ids,
    );
    let copy = |row: &Row| {
        Ok(Copy { delivery: delivery::read(row)?, to: row.get("name")?, in_turn: row.get("in_turn")? })
    };
    let (mut messages, copies) = futures::try_join!(tx.all(messages, read), tx.all(copies, copy))?;
    let mut by_message: HashMap<Uuid, Vec<Copy>> = HashMap::new();
    for copy in copies {
        by_message.entry(copy.delivery.topic).or_default().push(copy);
    }
    for message in &mut messages {
        message.copies = by_message.remove(&message.id.0).unwrap_or_default();
    }
    Ok(messages)
}

pub async fn find(tx: &Tx, team: TeamId, id: MessageId) -> Result<Option<Message>> {
    Ok(get_all(tx, team, vec![id.0]).await?.pop())
}

pub async fn team_of(tx: &Tx, id: MessageId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM message WHERE id = $1", id), |row| row.get("team_id")).await
}

/// The Messages that these deliver, by id.
pub async fn delivered_by(
    tx: &Tx,
    team: TeamId,
    deliveries: Vec<&Delivery>,
) -> Result<HashMap<Uuid, Message>> {
    let mail = deliveries.into_iter().filter(|delivery| matches!(delivery.class, Class::Mail(_)));
    let ids: HashSet<Uuid> = mail.map(|delivery| delivery.topic).collect();
    let messages = get_all(tx, team, ids.into_iter().collect()).await?;
    Ok(messages.into_iter().map(|message| (message.id.0, message)).collect())
}

/// Puts each Message into the letter that delivers it.
pub async fn enclose(tx: &Tx, team: TeamId, letters: &mut [DeliveryContent]) -> Result<()> {
    let mut messages =
        delivered_by(tx, team, letters.iter().map(|letter| &letter.delivery).collect()).await?;
    for letter in letters {
        letter.message = messages.remove(&letter.delivery.topic);
    }
    Ok(())
}

/// The ids and sizes of up to `$4` Messages after `$2`, that `$3` sent or was sent, or anybody's.
macro_rules! sizes_where {
    ($condition:literal, $order:literal) => {
        concat!(
            "SELECT id, octet_length(concat(body, options))::bigint AS bytes FROM message m
             WHERE team_id = $1 AND seq > $2 AND ($3::uuid IS NULL OR sender_id = $3 OR EXISTS (
                 SELECT FROM delivery WHERE team_id = $1 AND class = 'mail' AND topic = m.id AND member_id = $3))",
            $condition,
            " ORDER BY seq ",
            $order,
            " LIMIT $4"
        )
    };
}

/// The Messages after `after`: in one conversation, or any; that `party` sent or was sent, or anybody's.
pub async fn list(
    tx: &Tx,
    team: TeamId,
    correlation: Option<Uuid>,
    party: Option<MembershipId>,
    after: Seq,
) -> Result<Page<Message>> {
    // A Message to a full Team has 255 deliveries to show, so a page holds few.
    let limit = PAGE_ROWS as i64 / 5;
    let statement = match correlation {
        Some(id) => sql!(sizes_where!(" AND correlation_id = $5", "ASC"), team, after, party, limit + 1, id),
        None => sql!(sizes_where!("", "ASC"), team, after, party, limit + 1),
    };
    page(tx, team, statement, limit).await
}

/// As [`list`], but the last `most`.
pub async fn latest(
    tx: &Tx,
    team: TeamId,
    correlation: Option<Uuid>,
    party: Option<MembershipId>,
    most: i64,
) -> Result<Vec<Message>> {
    let statement = match correlation {
        Some(id) => sql!(sizes_where!(" AND correlation_id = $5", "DESC"), team, Seq(0), party, most, id),
        None => sql!(sizes_where!("", "DESC"), team, Seq(0), party, most),
    };
    Ok(page(tx, team, statement, most).await?.items)
}

async fn page(tx: &Tx, team: TeamId, statement: Statement, limit: i64) -> Result<Page<Message>> {
    let found: Vec<(Uuid, i64)> = tx.all(statement, |row| Ok((row.get("id")?, row.get("bytes")?))).await?;
    let page = Page::of(found, limit).within(PAGE_BYTES, |(_, bytes)| *bytes as usize);
    let items = get_all(tx, team, page.items.into_iter().map(|(id, _)| id).collect()).await?;
    Ok(Page { items, has_more: page.has_more })
}

pub fn insert(team: TeamId, message: &Message) -> Statement {
    let content = message.content.clone();
    sql!(
        "INSERT INTO message (team_id, id, seq, sender_id, sender, kind, body, work_id, correlation_id, causation_id,
                              urgency, desired_response, response_required, options, recommended, postmark)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
        team,
        message.id,
        message.seq,
        message.sender.id,
        message.sender.name.clone(),
        message.kind.word(),
        content.body,
        message.work.map(|work| work.id),
        message.correlation,
        message.causation,
        content.urgency.word(),
        content.desired_response.map(|desired| desired.word()),
        content.response_required,
        content.options,
        content.recommended,
        message.postmark.clone().map(Json),
    )
}
