//! Messages.

use std::collections::{HashMap, HashSet};

use harness_proto::{
    Result,
    ids::{DeliveryId, MembershipId, MessageHandle, MessageId, Seq, TeamId},
    limits::{PAGE_BYTES, PAGE_ROWS},
};
use uuid::Uuid;

use super::{Page, Statement, Tx, delivery::delivery_columns, insert, read_if, rows, sql};
use crate::domain::{
    delivery::{Class, Delivery, DeliveryContent},
    message::{Content, Copy, Message},
    work::Holder,
};

rows! {
    Message {
        id, seq, kind, content: _, work: [work_id], correlation: correlation_id, causation: causation_id, copies: (),
        sender: (|row| Ok(Holder { id: row.get("sender_id")?, name: row.get("sender")? })), origin: postmark, created_at,
    }
    Content { body, urgency, desired_response, response_required, options, recommended }
    Copy { delivery: _, to: name, in_turn }
}

/// Those of `ids` that are the Team's, oldest first, without their copies.
async fn bare(tx: &Tx, team: TeamId, ids: Vec<Uuid>) -> Result<Vec<Message>> {
    let is_needed = !ids.is_empty();
    let statement = sql!(
        "SELECT m.*, w.handle AS work_handle, w.version FROM unnest($2::uuid[]) wanted,
             LATERAL (SELECT * FROM message WHERE id = wanted OFFSET 0) m LEFT JOIN work w ON w.id = m.work_id
         WHERE m.team_id = $1 ORDER BY m.seq",
        team,
        ids,
    );
    read_if(is_needed, tx.all(statement)).await
}

/// The same, with them.
async fn get_all(tx: &Tx, team: TeamId, ids: Vec<Uuid>) -> Result<Vec<Message>> {
    const COPIES: &str = concat!(
        "SELECT ",
        delivery_columns!(),
        ", m.name, EXISTS (SELECT FROM turn WHERE team_id = $1 AND member_id = m.id AND outcome IS NULL
                           AND d.id = ANY(delivery_ids)) AS in_turn
         FROM unnest($2::uuid[]) wanted,
              LATERAL (SELECT * FROM delivery WHERE team_id = $1 AND class = 'mail' AND topic = wanted OFFSET 0) d
         JOIN membership m ON m.team_id = $1 AND m.id = d.member_id ORDER BY m.id"
    );
    let copies = read_if(!ids.is_empty(), tx.all::<Copy>(sql!(COPIES, team, ids.clone())));
    let (mut messages, copies) = futures::try_join!(bare(tx, team, ids), copies)?;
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

pub async fn with_handle(tx: &Tx, team: TeamId, handle: MessageHandle) -> Result<Option<MessageId>> {
    let found: Option<Uuid> =
        tx.optional(sql!("SELECT id FROM message WHERE team_id = $1 AND seq = $2", team, handle)).await?;
    Ok(found.map(MessageId))
}

/// Who sent the mail among these deliveries, each with whether the recipient has written to them since.
pub async fn senders(
    tx: &Tx,
    team: TeamId,
    deliveries: Vec<DeliveryId>,
) -> Result<Vec<(Option<MembershipId>, bool)>> {
    let is_needed = !deliveries.is_empty();
    let statement = sql!(
        "SELECT d.sender_id, EXISTS (SELECT FROM message m JOIN delivery back ON back.team_id = $1 AND back.topic = m.id
                                     WHERE m.team_id = $1 AND m.seq > d.seq AND m.sender_id = d.member_id
                                       AND back.class = 'mail' AND back.member_id = d.sender_id)
         FROM delivery d WHERE d.team_id = $1 AND d.id = ANY($2) AND d.class = 'mail'",
        team,
        deliveries,
    );
    read_if(is_needed, tx.all(statement)).await
}

pub async fn team_of(tx: &Tx, id: MessageId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM message WHERE id = $1", id)).await
}

/// The Messages that these deliver, without their copies, which no prompt shows.
pub async fn delivered_by(
    tx: &Tx,
    team: TeamId,
    deliveries: impl Iterator<Item = &Delivery>,
) -> Result<Vec<Message>> {
    bare(tx, team, topics_of_mail(deliveries)).await
}

/// Puts each Message into the delivery that brings it.
pub async fn enclose(tx: &Tx, team: TeamId, contents: &mut [DeliveryContent]) -> Result<()> {
    let ids = topics_of_mail(contents.iter().map(|content| &content.delivery));
    DeliveryContent::enclose(contents, get_all(tx, team, ids).await?);
    Ok(())
}

fn topics_of_mail<'a>(deliveries: impl Iterator<Item = &'a Delivery>) -> Vec<Uuid> {
    let mail = deliveries.filter(|delivery| matches!(delivery.class, Class::Mail(_)));
    Vec::from_iter(mail.map(|delivery| delivery.topic).collect::<HashSet<Uuid>>())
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

/// The last `most` in one conversation that `party` sent or was sent.
pub async fn latest(
    tx: &Tx,
    team: TeamId,
    correlation: Uuid,
    party: MembershipId,
    most: i64,
) -> Result<Vec<Message>> {
    let statement =
        sql!(sizes_where!(" AND correlation_id = $5", "DESC"), team, Seq(0), party, most, correlation);
    Ok(page(tx, team, statement, most).await?.items)
}

/// As many of these as fit a page, taken in the order given, and then oldest first.
pub async fn with_numbers(tx: &Tx, team: TeamId, numbers: Page<i64>) -> Result<Page<Message>> {
    let most = numbers.items.len() as i64;
    let statement = sql!(
        "SELECT id, octet_length(concat(body, options))::bigint FROM unnest($2::bigint[]) WITH ORDINALITY wanted (number, place),
             LATERAL (SELECT * FROM message WHERE team_id = $1 AND seq = number OFFSET 0) m ORDER BY place",
        team,
        numbers.items,
    );
    let page = page(tx, team, statement, most).await?;
    Ok(Page { has_more: page.has_more || numbers.has_more, ..page })
}

async fn page(tx: &Tx, team: TeamId, statement: Statement, limit: i64) -> Result<Page<Message>> {
    let page =
        tx.page::<(Uuid, i64)>(statement, limit).await?.within(PAGE_BYTES, |(_, bytes)| *bytes as usize);
    let items = get_all(tx, team, page.items.into_iter().map(|(id, _)| id).collect()).await?;
    Ok(Page { items, has_more: page.has_more })
}

pub fn insert(team: TeamId, message: &Message) -> Statement {
    let content = message.content.clone();
    insert! { message {
        team_id: team, id: message.id, seq: message.seq, sender_id: message.sender.id, sender: message.sender.name.clone(),
        kind: message.kind, body: content.body, work_id: message.work.map(|work| work.id),
        correlation_id: message.correlation, causation_id: message.causation, urgency: content.urgency,
        desired_response: content.desired_response, response_required: content.response_required,
        options: content.options, recommended: content.recommended, postmark: message.origin.clone(),
    } }
}
