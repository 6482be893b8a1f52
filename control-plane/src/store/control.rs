//! Controls.

use harness_proto::{
    Result,
    ids::{ControlId, MembershipId, TeamId},
};

use super::{Statement, Tx, rows, sql};
use crate::domain::control::{Control, State};

rows! {
    Control {
        id, member: member_id, kind, turn: turn_id, text, state, detail,
        answers: (|row| Ok(row.get::<Option<_>>("question_id")?.zip(row.get("delivery_id")?))),
    }
}

/// With its member's name, which the roster no longer has once that is retired.
pub async fn find(tx: &Tx, team: TeamId, id: ControlId) -> Result<Option<(String, Control)>> {
    let statement = sql!(
        "SELECT m.name, c.* FROM control c JOIN membership m ON m.team_id = $1 AND m.id = c.member_id
         WHERE c.team_id = $1 AND c.id = $2",
        team,
        id,
    );
    tx.optional(statement).await
}

/// Those that are pending or in doubt, oldest first: one member's, or everyone's.
pub async fn unsettled(tx: &Tx, team: TeamId, member: Option<MembershipId>) -> Result<Vec<Control>> {
    let statement = sql!(
        "SELECT * FROM control WHERE team_id = $1 AND state IN ('pending', 'recovery_required')
         AND member_id = coalesce($2, member_id) ORDER BY id",
        team,
        member,
    );
    tx.all(statement).await
}

pub fn insert(team: TeamId, control: &Control) -> Statement {
    let (question, delivery) = control.answers.unzip();
    sql!(
        "INSERT INTO control (team_id, id, member_id, kind, turn_id, text, question_id, delivery_id, state)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        team,
        control.id,
        control.member,
        control.kind,
        control.turn,
        control.text.clone(),
        question,
        delivery,
        control.state,
    )
}

pub fn end(team: TeamId, id: ControlId, state: State, detail: String) -> Statement {
    sql!(
        "UPDATE control SET state = $3, detail = $4, text = '' WHERE team_id = $1 AND id = $2",
        team,
        id,
        state,
        detail
    )
}
