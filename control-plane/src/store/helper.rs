//! Helpers: the Teams on other Nodes whose agents take a Team's Work.

use harness_proto::{
    Result,
    ids::{NodeId, TeamId},
};

use super::{Statement, Tx, insert, rows, sql, team};
use crate::domain::{
    helper::Helper,
    node::{Node, Provider},
    team::{Member, Team},
    turn::HelperState,
};

rows! {
    Helper { team: id, name, node: node_id, node_name: node, project: project_id, has_ended: archived }
    HelperState { team: id, online, draining, has_ended: archived, missing_for: (|row| row.duration("missing_for")) }
}

pub async fn of(tx: &Tx, home: TeamId) -> Result<Vec<Helper>> {
    let statement = sql!(
        "SELECT t.id, t.name, t.node_id, n.name AS node, t.project_id, t.archived FROM team t JOIN node n ON n.id = t.node_id
         WHERE t.home_id = $1 ORDER BY n.name_key, t.id",
        home
    );
    tx.all(statement).await
}

pub async fn states(tx: &Tx, home: TeamId) -> Result<Vec<HelperState>> {
    let statement = sql!(
        "SELECT t.id, t.archived, coalesce(n.online_until > now(), false) AS online, n.draining OR t.archived AS draining,
                extract(epoch FROM clock_timestamp() - t.missing_since)::float8 AS missing_for
         FROM team t JOIN node n ON n.id = t.node_id WHERE t.home_id = $1",
        home
    );
    tx.all(statement).await
}

/// Their Nodes, without operators or projects.
pub async fn nodes(tx: &Tx, home: TeamId) -> Result<Vec<Node>> {
    let nodes = sql!(
        "SELECT id, name, generation, last_heartbeat, coalesce(online_until > now(), false) AS online, draining,
                revoked_at IS NOT NULL AS revoked
         FROM node WHERE id IN (SELECT node_id FROM team WHERE home_id = $1)",
        home
    );
    let providers =
        sql!("SELECT * FROM provider WHERE node_id IN (SELECT node_id FROM team WHERE home_id = $1)", home);
    let (mut nodes, providers): (Vec<Node>, Vec<(NodeId, Provider)>) =
        futures::try_join!(tx.all(nodes), tx.all(providers))?;
    for (id, provider) in providers {
        nodes
            .iter_mut()
            .filter(|node| node.id == id)
            .for_each(|node| node.offer.providers.push(provider.clone()));
    }
    Ok(nodes)
}

/// `host` is the owner who has made it.
pub fn insert(home: &Team, helper: &Helper, host: &Member) -> [Statement; 2] {
    let row = insert! { team {
        id: helper.team, name: helper.name.clone(), name_key: helper.name.key(), node_id: helper.node,
        project_id: helper.project, permission as text: home.permission, host_id: host.id, fresh_sessions: true,
        home_id: home.id,
    } };
    [row, team::insert_membership(helper.team, host, None)]
}

/// Ends that helper, or all of them.
pub fn end(home: TeamId, helper: Option<TeamId>) -> Statement {
    sql!("UPDATE team SET archived = true WHERE home_id = $1 AND id = coalesce($2, id)", home, helper)
}

pub fn set_missing(helper: TeamId, is_missing: bool) -> Statement {
    sql!("UPDATE team SET missing_since = CASE WHEN $2 THEN now() END WHERE id = $1", helper, is_missing)
}
