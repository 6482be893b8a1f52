//! Teams and their memberships.

use std::time::Duration;

use harness_proto::{
    Name, Result,
    ids::{AgentId, MembershipId, PersonId, ProjectId, TeamId},
};

use super::{
    DIRECTORY_PAGE, Page, Row, Statement, Tx, helper, insert, rows,
    session::{self, fixed_columns},
    sql,
};
use crate::domain::{
    bounds::Bounds,
    helper::Helper,
    loop_counters::LoopCounters,
    paths::{self, OwnedPath},
    team::{Kind, Member, Party, Permission, Team},
};

macro_rules! select_team {
    () => {
        "SELECT t.*, t.home_id IS NOT NULL AS is_helper, n.name AS node, p.name AS project, p.path, p.base, p.landing
         FROM team t JOIN node n ON n.id = t.node_id LEFT JOIN project p ON p.node_id = t.node_id AND p.id = t.project_id "
    };
}

rows! {
    Team {
        id, name, node: node_id, node_name: node, project: [project_id], permission, fresh_sessions, host: host_id, seq,
        last_handle, latest_run: latest_run_id, run_is_open, run_checks: (|row| row.parse_all("run_checks")), archived,
        run_accepted_by, instructions, counters: _, bounds: (|_| Ok(Bounds::DEFAULT)), members: (), helpers: (), is_helper,
    }
    LoopCounters { mail_turns, loop_reported, fruitless_turns, stall_told, finish_told }
    Member {
        id, name, role, party: (party), owned_paths: (|row| OwnedPath::parse_all(row.get("owned_paths")?)),
        pool, leaving, member_run: member_run_id, closed, revoked, notifiable, working_on: (), turn: (),
    }
    Choice { id, name, project: project_id, run_is_open }
}

fn party(row: &Row) -> Result<Party> {
    Ok(match row.get::<Option<Kind>>("kind")?.unwrap_or(Kind::Person) {
        Kind::Person => Party::Person { id: row.get("person_id")?, is_owner: row.get("is_owner")? },
        Kind::External => Party::External { joined: row.get("joined")? },
        Kind::Ci => Party::Ci { joined: row.get("joined")? },
        Kind::Managed => Party::Managed(row.read()?),
    })
}

/// As it is now, with no lock.
pub async fn get(tx: &Tx, id: TeamId) -> Result<Team> {
    let team = tx.one(sql!(concat!(select_team!(), "WHERE t.id = $1"), id));
    let (team, (members, helpers)) = futures::try_join!(team, roster(tx, id))?;
    Ok(Team { members, helpers, ..team })
}

async fn roster(tx: &Tx, team: TeamId) -> Result<(Vec<Member>, Vec<Helper>)> {
    futures::try_join!(members(tx, team), helper::of(tx, team))
}

/// The active members, without what they are working on.
async fn members(tx: &Tx, team: TeamId) -> Result<Vec<Member>> {
    let statement = sql!(
        concat!("SELECT m.id, m.name, m.role, m.person_id, m.is_owner, m.owned_paths, m.pool, m.leaving, a.kind, a.joined, ",
        fixed_columns!(), ",
                r.id AS member_run_id, coalesce(r.status = 'closed', false) AS closed,
                EXISTS (SELECT FROM person WHERE id = m.person_id AND revoked_at IS NOT NULL) AS revoked,
                EXISTS (SELECT FROM notifier WHERE person_id = m.person_id) AS notifiable
         FROM membership m LEFT JOIN agent a ON a.id = m.agent_id LEFT JOIN agent_session s ON s.agent_id = m.agent_id
         LEFT JOIN member_run r ON r.team_id = $1 AND r.member_id = m.id
                               AND r.run_id = (SELECT latest_run_id FROM team WHERE id = $1)
         WHERE m.team_id = $1 AND m.removed_at IS NULL
         ORDER BY m.id"),
        team,
    );
    tx.all(statement).await
}

/// The Teams that `member` is in, or all of them. A helper is shown with its home Team.
pub async fn list(tx: &Tx, member: Option<PersonId>, archived: bool, after: &str) -> Result<Page<Team>> {
    const TEXT: &str = concat!(
        select_team!(),
        "WHERE t.name_key > coalesce((SELECT name_key FROM team WHERE id = $5), $3)
           AND ($2 OR NOT t.archived) AND t.home_id IS NULL
           AND ($1::uuid IS NULL OR t.id IN (SELECT team_id FROM membership WHERE person_id = $1 AND removed_at IS NULL))
         ORDER BY t.name_key LIMIT $4"
    );
    let statement =
        sql!(TEXT, member, archived, after.to_lowercase(), DIRECTORY_PAGE + 1, after.parse::<TeamId>().ok());
    let mut page: Page<Team> = tx.page(statement, DIRECTORY_PAGE).await?;
    let rosters = futures::future::try_join_all(page.items.iter().map(|team| roster(tx, team.id))).await?;
    page.items.iter_mut().zip(rosters).for_each(|(team, roster)| (team.members, team.helpers) = roster);
    Ok(page)
}

pub async fn named(tx: &Tx, name: &str) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT id FROM team WHERE name_key = $1", name.to_lowercase())).await
}

/// By id or name.
pub async fn find(tx: &Tx, text: &str) -> Result<Option<Team>> {
    let (id, key) = (text.parse::<TeamId>().ok(), text.to_lowercase());
    let found = tx.optional(sql!("SELECT id FROM team WHERE id = $1 OR name_key = $2", id, key)).await?;
    let Some(id) = found else { return Ok(None) };
    get(tx, id).await.map(Some)
}

/// Lets another Team have the name, if that of an archived one. It can then be called only by its id.
pub async fn release_name(tx: &Tx, name: &Name) -> Result<()> {
    let statement =
        sql!("UPDATE team SET name_key = name_key || ' ' || id WHERE name_key = $1 AND archived", name.key());
    tx.all::<()>(statement).await.map(drop)
}

pub async fn names_starting(tx: &Tx, stem: &Name) -> Result<Vec<String>> {
    tx.all(sql!("SELECT name_key FROM team WHERE name_key ^@ $1", stem.key())).await
}

/// One of a person's Teams, with what tells it from the others.
pub struct Choice {
    pub id: TeamId,
    pub name: Name,
    pub project: Option<ProjectId>,
    pub run_is_open: bool,
}

pub async fn of_person(tx: &Tx, person: PersonId) -> Result<Vec<Choice>> {
    let statement = sql!(
        "SELECT t.id, t.name, t.project_id, t.run_is_open FROM membership m JOIN team t ON t.id = m.team_id
         WHERE m.person_id = $1 AND m.removed_at IS NULL AND NOT t.archived AND t.home_id IS NULL ORDER BY t.name_key",
        person,
    );
    tx.all(statement).await
}

pub fn insert(team: &Team) -> Statement {
    insert! { team {
        id: team.id, name: team.name.clone(), name_key: team.name.key(), node_id: team.node,
        project_id: team.project.as_ref().map(|project| project.id), permission as text: team.permission,
        host_id: team.host, fresh_sessions: team.fresh_sessions, instructions: team.instructions.clone(),
    } }
}

/// A membership; for an agent, also its AgentMember; for a managed one, also its AgentSession. A helper's agent is on
/// the helper's roster too, and its session is the helper's.
pub fn insert_member(team: &Team, member: &Member) -> Vec<Statement> {
    let (agent, helper) = (member.is_agent().then(AgentId::generate), member.helper());
    let memberships = [team.id].into_iter().chain(helper).map(|team| insert_membership(team, member, agent));
    let session = member.session().map(|session| {
        insert! { agent_session {
            id: session.id, agent_id: agent, member_id: member.id, node_id: team.node_of(helper),
            team_id: helper.unwrap_or(team.id), home_id: helper.map(|_| team.id),
            provider: session.provider.clone(), model: session.model.clone(), fallbacks: session::fallbacks(session),
            permission as text: session.permission, driver: session.driver,
        } }
    });
    let agent =
        agent.map(|id| insert! { agent { id: id, kind: member.kind(), joined: !member.is_invited() } });
    agent.into_iter().chain(memberships).chain(session).collect()
}

pub(super) fn insert_membership(team: TeamId, member: &Member, agent: Option<AgentId>) -> Statement {
    insert! { membership {
        team_id: team, id: member.id, name: member.name.clone(), name_key: member.name.key(), role: member.role.clone(),
        person_id: member.person(), agent_id: agent, owned_paths: paths::strings(&member.owned_paths),
        is_owner: member.is_owner(), pool: member.pool.clone(),
    } }
}

pub fn set_pool(team: TeamId, member: &Member) -> Statement {
    sql!(
        "UPDATE membership SET pool = $3, leaving = $4 WHERE team_id = $1 AND id = $2",
        team,
        member.id,
        member.pool.clone(),
        member.leaving
    )
}

pub fn set_permission(team: TeamId, permission: Permission) -> Statement {
    sql!("UPDATE team SET permission = $2::text WHERE id = $1", team, permission)
}

pub fn set_instructions(team: &Team) -> Statement {
    sql!("UPDATE team SET instructions = $2 WHERE id = $1", team.id, team.instructions.clone())
}

pub fn remove_member(team: TeamId, member: &Member) -> Statement {
    sql!(
        "UPDATE membership SET removed_at = now() WHERE team_id IN ($1, $2) AND id = $3",
        team,
        member.helper(),
        member.id
    )
}

/// Has every replica read the rosters that `person` is on again. The Teams are locked in order, or two of these could
/// wait for each other.
pub fn touch_rosters(person: PersonId) -> Statement {
    sql!(
        "UPDATE team SET roster_id = gen_random_uuid(), revision = revision + 1
         WHERE id IN (SELECT id FROM team
                      WHERE id IN (SELECT team_id FROM membership WHERE person_id = $1 AND removed_at IS NULL)
                      ORDER BY id FOR NO KEY UPDATE)",
        person
    )
}

pub fn make_owner(team: TeamId, member: MembershipId) -> Statement {
    sql!("UPDATE membership SET is_owner = true WHERE team_id = $1 AND id = $2", team, member)
}

/// The Teams that `team` allows delegation with.
pub async fn allowed(tx: &Tx, team: TeamId) -> Result<Vec<(TeamId, String)>> {
    let statement = sql!(
        "SELECT t.id, t.name FROM delegation_leave l JOIN team t ON t.id = l.other_id
         WHERE l.team_id = $1 AND NOT t.archived ORDER BY t.name_key",
        team
    );
    tx.all(statement).await
}

pub fn allow(team: TeamId, other: TeamId, allowed: bool) -> Statement {
    match allowed {
        true => sql!("INSERT INTO delegation_leave VALUES ($1, $2) ON CONFLICT DO NOTHING", team, other),
        false => sql!("DELETE FROM delegation_leave WHERE team_id = $1 AND other_id = $2", team, other),
    }
}

/// The Teams whose time to be looked at has come, in which a lease has run out, or for which another has a message.
pub async fn due(tx: &Tx) -> Result<Vec<TeamId>> {
    let statement = sql!(
        "(SELECT id FROM team WHERE due_at <= now() ORDER BY due_at LIMIT 1000)
         UNION SELECT team_id FROM lease WHERE expires_at <= now()
         UNION SELECT team_id FROM post WHERE team_id IS NOT NULL"
    );
    tx.all(statement).await
}

pub fn set_due(team: TeamId, delay: Option<Duration>) -> Statement {
    let seconds = delay.map(|delay| delay.as_secs_f64());
    sql!(
        "UPDATE team SET due_at = clock_timestamp() + make_interval(secs => $2) WHERE id = $1",
        team,
        seconds
    )
}
