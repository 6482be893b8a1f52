//! Nodes: their operators, offers, generations and heartbeats.

use std::time::Duration;

use harness_proto::{
    Name, Result,
    ids::{InstanceId, LinkId, NodeGeneration, NodeId, PersonId},
};

use super::{DIRECTORY_PAGE, Page, Statement, Tx, insert, rows, sql};
use crate::domain::{
    node::{Node, Offer, Project, Provider},
    not_found,
};

rows! {
    Node { id, name, generation, online, last_heartbeat, draining, revoked, operators: (), offer: () }
    Provider { name, kind, permissions, capabilities, priced_models }
    Project { id: project_id, name: project, path, base, landing }
}

pub async fn get(tx: &Tx, id: NodeId) -> Result<Node> {
    let node = sql!(
        "SELECT id, name, generation, last_heartbeat, coalesce(online_until > now(), false) AS online, draining,
                revoked_at IS NOT NULL AS revoked
         FROM node WHERE id = $1",
        id,
    );
    let operators = sql!(
        "SELECT p.id, p.name FROM node_operator o JOIN person p ON p.id = o.person_id
         WHERE o.node_id = $1 ORDER BY p.name_key",
        id,
    );
    let providers = sql!("SELECT * FROM provider WHERE node_id = $1 ORDER BY name", id);
    let projects = sql!(
        "SELECT id AS project_id, name AS project, path, base, landing FROM project WHERE node_id = $1 AND offered ORDER BY name",
        id,
    );
    let (node, operators, providers, projects) =
        futures::try_join!(tx.one(node), tx.all(operators), tx.all(providers), tx.all(projects))?;
    Ok(Node { operators, offer: Offer { providers, projects, ..Offer::default() }, ..node })
}

pub async fn checks_at_once(tx: &Tx, id: NodeId) -> Result<i64> {
    tx.one(sql!("SELECT checks_at_once FROM node WHERE id = $1", id)).await
}

/// By id or name.
pub async fn find(tx: &Tx, text: &str) -> Result<Node> {
    let (id, key) = (text.parse::<NodeId>().ok(), text.to_lowercase());
    let id = tx.optional(sql!("SELECT id FROM node WHERE id = $1 OR name_key = $2", id, key)).await?;
    get(tx, id.ok_or_else(|| not_found("there is no Node", text, "See `harness node list`."))?).await
}

/// The Nodes that `operator` operates, or all of them.
pub async fn list(tx: &Tx, operator: Option<PersonId>, after: &str) -> Result<Page<Node>> {
    let statement = sql!(
        "SELECT id FROM node
         WHERE name_key > $2 AND ($1::uuid IS NULL OR id IN (SELECT node_id FROM node_operator WHERE person_id = $1))
         ORDER BY name_key LIMIT $3",
        operator,
        after.to_lowercase(),
        DIRECTORY_PAGE + 1,
    );
    let ids = tx.page(statement, DIRECTORY_PAGE).await?;
    let items = futures::future::try_join_all(ids.items.into_iter().map(|id| get(tx, id))).await?;
    Ok(Page { items, has_more: ids.has_more })
}

pub async fn names_starting(tx: &Tx, stem: &Name) -> Result<Vec<String>> {
    tx.all(sql!("SELECT name_key FROM node WHERE name_key ^@ $1", stem.key())).await
}

pub fn insert(id: NodeId, name: &Name) -> Statement {
    insert! { node { id: id, name: name.clone(), name_key: name.key() } }
}

pub fn add_operator(node: NodeId, person: PersonId) -> Statement {
    sql!("INSERT INTO node_operator VALUES ($1, $2) ON CONFLICT DO NOTHING", node, person)
}

pub fn set_draining(id: NodeId, draining: bool) -> Statement {
    sql!("UPDATE node SET draining = $2 WHERE id = $1", id, draining)
}

pub fn revoke(id: NodeId) -> Statement {
    sql!(
        "UPDATE node SET revoked_at = coalesce(revoked_at, now()), link_id = NULL, online_until = NULL WHERE id = $1",
        id
    )
}

pub fn lock(id: NodeId) -> Statement {
    sql!("SELECT FROM node WHERE id = $1 FOR NO KEY UPDATE", id)
}

/// Needs the Node's lock.
pub fn replace_offer(id: NodeId, offer: Offer) -> Vec<Statement> {
    let cleared = [
        sql!(
            "UPDATE node SET checks_at_once = $2 WHERE id = $1 AND checks_at_once <> $2",
            id,
            offer.checks_at_once
        ),
        sql!("DELETE FROM provider WHERE node_id = $1", id),
        sql!("UPDATE project SET offered = false WHERE node_id = $1 AND offered", id),
    ];
    let providers = offer.providers.into_iter().map(|provider| {
        let Provider { name, kind, permissions, capabilities, priced_models } = provider;
        const TEXT: &str = "INSERT INTO provider VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        sql!(TEXT, id, name, kind, permissions, capabilities, priced_models)
    });
    let projects = offer.projects.into_iter().map(|project| {
        sql!(
            "WITH changed AS (
                 UPDATE team SET roster_id = gen_random_uuid(), revision = revision + 1 WHERE id IN (
                     SELECT id FROM team WHERE node_id = $1 AND project_id = $2
                     AND NOT EXISTS (SELECT FROM project WHERE node_id = $1 AND id = $2 AND name = $3 AND path = $4
                                                           AND base IS NOT DISTINCT FROM $5 AND landing = $6)
                     ORDER BY id FOR NO KEY UPDATE))
             INSERT INTO project (node_id, id, name, path, base, landing, offered) VALUES ($1, $2, $3, $4, $5, $6, true)
             ON CONFLICT (node_id, id) DO UPDATE SET name = $3, path = $4, base = $5, landing = $6, offered = true",
            id,
            project.id,
            project.name,
            project.path,
            project.base,
            project.landing,
        )
    });
    cleared.into_iter().chain(providers).chain(projects).collect()
}

/// One stream of one daemon.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub id: LinkId,
    pub node: NodeId,
    pub generation: NodeGeneration,
    pub instance: InstanceId,
    /// How long a heartbeat keeps the Node online.
    pub deadline: Duration,
}

/// Makes `link` the Node's stream, and gives a row, unless a later daemon has connected.
pub fn take_over(link: Link) -> Statement {
    sql!(
        "UPDATE node SET generation = $2, instance_id = $3, link_id = $4, last_heartbeat = now(),
                         online_until = now() + make_interval(secs => $5)
         WHERE id = $1 AND (generation < $2 OR (generation = $2 AND instance_id = $3))
         RETURNING id",
        link.node,
        link.generation,
        link.instance,
        link.id,
        link.deadline.as_secs_f64(),
    )
}

/// Returns those that are no longer their Nodes' streams. A row that is locked misses this beat, and holds up no other.
pub async fn heartbeats(tx: &Tx, links: &[Link]) -> Result<Vec<LinkId>> {
    let statement = sql!(
        "WITH beat AS (SELECT * FROM unnest($1::uuid[], $2::uuid[]) AS beat (node, link)),
         noted AS (
             UPDATE node SET last_heartbeat = now(), online_until = now() + make_interval(secs => $3)
             WHERE id = ANY(ARRAY(SELECT id FROM beat, LATERAL (
                 SELECT id FROM node WHERE id = beat.node AND link_id = link FOR NO KEY UPDATE SKIP LOCKED) free)))
         SELECT link FROM beat WHERE link IS DISTINCT FROM (SELECT link_id FROM node WHERE id = beat.node)",
        links.iter().map(|link| link.node).collect::<Vec<NodeId>>(),
        links.iter().map(|link| link.id).collect::<Vec<LinkId>>(),
        links.first().map(|link| link.deadline.as_secs_f64()),
    );
    tx.all(statement).await
}

pub fn hang_up(link: Link) -> Statement {
    sql!(
        "UPDATE node SET link_id = NULL, online_until = NULL WHERE id = $1 AND link_id = $2",
        link.node,
        link.id
    )
}

/// The names of those that are offline while a Team of this person's has a run open there.
pub async fn offline_under(tx: &Tx, person: PersonId) -> Result<Vec<String>> {
    let statement = sql!(
        "SELECT DISTINCT n.name FROM membership m JOIN team t ON t.id = m.team_id JOIN node n ON n.id = t.node_id
         WHERE m.person_id = $1 AND m.removed_at IS NULL AND t.run_is_open AND NOT coalesce(n.online_until > now(), false)",
        person,
    );
    tx.all(statement).await
}
