//! AgentSessions: their generations, and the provider threads behind them.

use std::time::SystemTime;

use harness_proto::{
    Name, Result,
    ids::{
        DeliveryId, MembershipId, NodeGeneration, NodeId, PersonId, Revision, Seq, SessionGeneration,
        SessionId, TeamId, TurnId, WorkId,
    },
};

use super::{DIRECTORY_PAGE, Page, Statement, Tx, rows, sql};
use crate::domain::team::{Member, Session, Team};

#[derive(Clone, PartialEq)]
pub struct LiveSession {
    pub fixed: Session,
    pub member: MembershipId,
    pub member_name: Name,
    pub generation: SessionGeneration,
    pub capability_hash: Option<Vec<u8>>,
    pub native_session_id: Option<String>,
    pub native_confirmed: bool,
    pub briefed: bool,
    /// The Work that the native session was last used for.
    pub last_work: Option<WorkId>,
    /// The native session is to be dropped when its turn ends.
    pub reset_due: bool,
    pub stopped: bool,
    pub attached: bool,
    /// A turn whose prompt a crash has left in doubt.
    pub unsettled_turn: Option<TurnId>,
    /// After a restore: the deliveries that its Node has yet to look up in its journal.
    pub recall: Vec<DeliveryId>,
    pub in_turn: bool,
    /// The place of the fallback that it is on, or 0; and when it goes back to its own provider.
    pub fallback: i64,
    pub fallback_until: Option<SystemTime>,
}

impl LiveSession {
    /// The next turn begins a fresh native session, with the briefing.
    pub fn forget_native(&mut self) {
        (self.native_session_id, self.last_work) = (None, None);
        (self.native_confirmed, self.briefed, self.reset_due) = (false, false, false);
    }

    /// The same, once any turn has ended: until then, its reports are about the native session that it has.
    pub fn reset_native(&mut self) {
        if self.in_turn {
            self.reset_due = true;
        } else {
            self.forget_native();
        }
    }
}

/// Those of a [`Session`].
macro_rules! fixed_columns {
    () => {
        "s.id AS session_id, s.provider, s.model, s.fallbacks, s.driver, s.permission,
         CASE WHEN s.home_id IS NOT NULL THEN s.team_id END AS helper_id"
    };
}

macro_rules! session_columns {
    () => {
        concat!(
            "s.*, m.name, ",
            $crate::store::session::fixed_columns!(),
            ", EXISTS (SELECT FROM turn WHERE team_id = s.board_id AND member_id = m.id AND outcome IS NULL) AS in_turn"
        )
    };
}

pub(super) use {fixed_columns, session_columns};

rows! {
    LiveSession {
        fixed: _, member: member_id, member_name: name, generation, capability_hash, native_session_id, native_confirmed,
        briefed, last_work: last_work_id, reset_due, stopped, attached, unsettled_turn: unsettled_turn_id, recall, in_turn,
        fallback, fallback_until,
    }
    Session { id: session_id, provider, model, fallbacks: (|row| row.parse_all("fallbacks")), driver, permission, helper: helper_id }
    Place { team_id: board_id, team, node: node_id, node_name: node }
    TeamVersion { node: node_id, team: id, revision, seq, draining }
}

/// `None` once its Node has reported it gone. That can be after its member was removed.
pub async fn find(tx: &Tx, team: TeamId, id: SessionId) -> Result<Option<LiveSession>> {
    const TEXT: &str = concat!(
        "SELECT ",
        session_columns!(),
        " FROM agent_session s JOIN membership m ON m.team_id = $1 AND m.id = s.member_id
          WHERE s.id = $2 AND s.board_id = $1 AND s.ended_at IS NULL"
    );
    tx.optional(sql!(TEXT, team, id)).await
}

/// `None` unless it is a managed agent.
pub async fn of_member(tx: &Tx, team: TeamId, member: &Member) -> Result<Option<LiveSession>> {
    let Some(session) = member.session() else { return Ok(None) };
    find(tx, team, session.id).await
}

/// Where a session is.
pub struct Place {
    /// The Team whose Work it takes.
    pub team_id: TeamId,
    pub team: Name,
    pub node: NodeId,
    pub node_name: Name,
}

impl Place {
    pub fn of(home: &Team, session: &Session) -> Self {
        let node_name =
            home.helper(session.helper).map_or(&home.node_name, |helper| &helper.node_name).clone();
        Self { team_id: home.id, team: home.name.clone(), node: home.node_of(session.helper), node_name }
    }
}

macro_rules! select_placed {
    () => {
        concat!(
            "SELECT ",
            session_columns!(),
            ", t.name AS team, n.name AS node FROM agent_session s
              JOIN membership m ON m.team_id = s.team_id AND m.id = s.member_id AND m.removed_at IS NULL
              JOIN team t ON t.id = s.board_id AND NOT t.archived JOIN node n ON n.id = s.node_id WHERE "
        )
    };
}

/// The sessions on the Nodes that `operator` operates, or all of them.
pub async fn list(
    tx: &Tx,
    operator: Option<PersonId>,
    after: Option<SessionId>,
) -> Result<Page<(LiveSession, Place)>> {
    const TEXT: &str = concat!(
        select_placed!(),
        "s.id > $2 AND ($1::uuid IS NULL OR s.node_id IN (SELECT node_id FROM node_operator WHERE person_id = $1))
          ORDER BY s.id LIMIT $3"
    );
    let statement = sql!(TEXT, operator, after.unwrap_or(SessionId(uuid::Uuid::nil())), DIRECTORY_PAGE + 1);
    tx.page(statement, DIRECTORY_PAGE).await
}

/// Up to `most` of a Node's, those in doubt first.
pub async fn on_node(tx: &Tx, node: NodeId, most: i64) -> Result<Vec<(LiveSession, Place)>> {
    const TEXT: &str = concat!(
        select_placed!(),
        "s.node_id = $1 AND s.ended_at IS NULL ORDER BY s.unsettled_turn_id IS NULL, t.name_key, s.id LIMIT $2"
    );
    tx.all(sql!(TEXT, node, most)).await
}

pub async fn team_of(tx: &Tx, id: SessionId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT board_id FROM agent_session WHERE id = $1", id)).await
}

/// Everything that a Team's turns depend on changes one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TeamVersion {
    pub node: NodeId,
    pub team: TeamId,
    revision: Revision,
    /// A replica of an earlier release raises only this.
    seq: Seq,
    draining: bool,
}

/// The Teams with live sessions or a repository on these Nodes, and those whose checks they may take.
pub async fn team_versions(tx: &Tx, nodes: Vec<NodeId>) -> Result<Vec<TeamVersion>> {
    let statement = sql!(
        "SELECT wanted AS node_id, t.id, t.revision, t.seq, n.draining FROM unnest($1::uuid[]) wanted,
             LATERAL (SELECT draining FROM node WHERE id = wanted OFFSET 0) n,
             LATERAL (SELECT board_id AS team_id FROM agent_session WHERE node_id = wanted AND ended_at IS NULL
                      UNION SELECT team_id FROM integration WHERE node_id = wanted AND NOT retired
                      UNION SELECT team_id FROM checker WHERE id = wanted) live,
             LATERAL (SELECT node_id, id, revision, seq FROM team WHERE id = live.team_id OFFSET 0) t",
        nodes,
    );
    tx.all(statement).await
}

pub fn open(
    id: SessionId,
    generation: SessionGeneration,
    by: NodeGeneration,
    capability_hash: Vec<u8>,
) -> Statement {
    sql!(
        "UPDATE agent_session SET generation = $2, node_generation = $3, capability_hash = $4
         WHERE id = $1 AND generation < $2",
        id,
        generation,
        by,
        capability_hash,
    )
}

pub fn set_native(id: SessionId, native_session_id: String) -> Statement {
    sql!(
        "UPDATE agent_session SET native_session_id = $2, native_confirmed = false WHERE id = $1",
        id,
        native_session_id
    )
}

/// Stores what changes between one process and the next. Nothing else writes while the Team's lock is held.
/// A capability ends with its generation.
pub fn save(session: &LiveSession) -> Statement {
    sql!(
        "UPDATE agent_session SET native_session_id = $2, native_confirmed = $3, briefed = $4, last_work_id = $5,
                reset_due = $6, stopped = $7, attached = $8, unsettled_turn_id = $9, generation = $10,
                capability_hash = CASE WHEN generation = $10 THEN capability_hash END, fallback = $11, fallback_until = $12
         WHERE id = $1",
        session.fixed.id,
        session.native_session_id.clone(),
        session.native_confirmed,
        session.briefed,
        session.last_work,
        session.reset_due,
        session.stopped,
        session.attached,
        session.unsettled_turn,
        session.generation,
        session.fallback,
        session.fallback_until,
    )
}

pub fn update(session: &Session) -> Statement {
    sql!(
        "UPDATE agent_session SET permission = $2::text, provider = $3, model = $4, fallbacks = $5 WHERE id = $1",
        session.id,
        session.permission,
        session.provider.clone(),
        session.model.clone(),
        fallbacks(session),
    )
}

pub(super) fn fallbacks(session: &Session) -> Vec<String> {
    session.fallbacks.iter().map(ToString::to_string).collect()
}

/// Their next turns open with the briefing again.
pub fn unbrief(team: TeamId, members: Vec<MembershipId>) -> Statement {
    sql!(
        "UPDATE agent_session SET briefed = false WHERE board_id = $1 AND ended_at IS NULL AND member_id = ANY($2)",
        team,
        members
    )
}

pub fn end(id: SessionId) -> Statement {
    sql!("UPDATE agent_session SET ended_at = now(), capability_hash = NULL WHERE id = $1", id)
}
