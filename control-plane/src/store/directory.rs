//! Everyone in the Execution Space: what each is working on, and whom an address stands for.

use std::time::SystemTime;

use harness_proto::{
    Name, Result,
    ids::{NodeId, PersonId},
};
use uuid::Uuid;

use super::{
    Row, Tx, rows,
    search::{self, query, vector},
    sql,
};
use crate::domain::{
    cross_team::{Address, Place},
    team::Kind,
};

pub struct Entry {
    pub who: Address,
    pub kind: Kind,
    /// A managed agent's Node, and whether that is online.
    pub node: Option<(Name, bool)>,
    pub focus: String,
    pub topics: Vec<String>,
    pub as_of: Option<SystemTime>,
}

/// The agents that can be written to.
macro_rules! from_agents {
    () => {
        " FROM membership m JOIN agent a ON a.id = m.agent_id AND a.kind <> 'ci'
          JOIN team t ON t.id = m.team_id AND NOT t.archived AND t.home_id IS NULL
          LEFT JOIN agent_session s ON s.agent_id = a.id
          LEFT JOIN member_run r ON r.team_id = t.id AND r.run_id = t.latest_run_id AND r.member_id = m.id "
    };
}

rows! {
    Entry { who: (who), kind, node: (|row| Ok(row.get::<Option<Name>>("node")?.zip(row.get("online")?))), focus, topics, as_of }
    Address { name, person: (), place: [team_id] }
    Place { team: team_id, team_name: team, member: id }
}

fn who(row: &Row) -> Result<Address> {
    let who: Address = row.read()?;
    Ok(if who.place.is_some() { who } else { Address::person(row.get("id")?, who.name, None) })
}

/// With `busy`, only those who have something to be found by. In order of id, from `after`.
pub async fn entries(tx: &Tx, busy: bool, after: Uuid, limit: Option<i64>) -> Result<Vec<Entry>> {
    const TEXT: &str = concat!(
        "SELECT id, name, 'person' AS kind, NULL::uuid AS team_id, NULL AS team, NULL AS node, NULL::boolean AS online,
                focus, topics, described_at AS as_of
         FROM person WHERE revoked_at IS NULL AND id > $2 AND (NOT $1 OR described_at IS NOT NULL)
         UNION ALL
         SELECT m.id, m.name, a.kind, t.id, t.name, n.name, coalesce(n.online_until > now(), false),
                coalesce(w.title, ''), '{}',
                (SELECT max(at) FROM (SELECT at FROM event WHERE team_id = t.id AND work_id = w.id ORDER BY seq DESC LIMIT 1) last)",
        from_agents!(),
        "LEFT JOIN node n ON n.id = s.node_id
         LEFT JOIN LATERAL (SELECT id, title FROM work WHERE team_id = t.id AND owner_id = m.id
                              AND status IN ('in_progress', 'blocked', 'review')
                            ORDER BY status = 'in_progress' DESC, seq DESC LIMIT 1) w ON true
         WHERE m.removed_at IS NULL AND m.id > $2 AND (NOT $1 OR w.id IS NOT NULL)
         ORDER BY id LIMIT $3"
    );
    tx.all(sql!(TEXT, busy, after, limit)).await
}

/// How well each matches any of the words of `topic`. What somebody likes to be asked about counts most.
pub async fn scores(tx: &Tx, entries: &[Entry], topic: &str) -> Result<Vec<f32>> {
    const TEXT: &str = concat!(
        "SELECT CASE WHEN words @@ wanted THEN ts_rank(words, wanted) ELSE 0 END AS score
         FROM (SELECT replace((",
        query!("plainto_tsquery", "$3"),
        ")::text, '&', '|')::tsquery AS wanted) asked,
              unnest($1::text[], $2::text[]) WITH ORDINALITY AS entry (topics, focus, place),
              LATERAL (SELECT setweight(",
        vector!("topics"),
        ", 'A') || setweight(",
        vector!("focus"),
        ", 'B') AS words) all_words
         ORDER BY place"
    );
    let (topics, focus): (Vec<String>, Vec<String>) =
        entries.iter().map(|it| (search::words(&it.topics.join(", ")), search::words(&it.focus))).unzip();
    tx.all(sql!(TEXT, topics, focus, search::words(topic))).await
}

pub enum Agents<'a> {
    /// By any of its ids, by `TEAM/NAME`, or by its name alone.
    Named(&'a str),
    /// In the Teams that they own.
    Of(PersonId),
    On(NodeId),
}

/// Closed members take no mail, so no address stands for one.
pub async fn agents(tx: &Tx, which: Agents<'_>) -> Result<Vec<Address>> {
    macro_rules! select_where {
        ($condition:literal) => {
            concat!(
                "SELECT m.id, m.name, t.id AS team_id, t.name AS team",
                from_agents!(),
                "WHERE m.removed_at IS NULL AND r.status IS DISTINCT FROM 'closed' AND ",
                $condition,
                " ORDER BY t.name_key, m.name_key LIMIT 1000"
            )
        };
    }
    let statement = match which {
        Agents::Named(text) if let Ok(id) = text.parse::<Uuid>() => {
            sql!(select_where!("$1 IN (m.id, a.id, s.id, r.id)"), id)
        }
        Agents::Named(text) => {
            let key = text.to_lowercase();
            let (team, name) = match key.split_once('/') {
                Some((team, name)) => (Some(team.to_owned()), name.to_owned()),
                None => (None, key),
            };
            sql!(select_where!("m.name_key = $1 AND t.name_key = coalesce($2, t.name_key)"), name, team)
        }
        Agents::Of(person) => sql!(
            select_where!(
                "t.id IN (SELECT team_id FROM membership WHERE person_id = $1 AND is_owner AND removed_at IS NULL)"
            ),
            person
        ),
        Agents::On(node) => sql!(select_where!("t.node_id = $1 AND s.id IS NOT NULL"), node),
    };
    tx.all(statement).await
}
