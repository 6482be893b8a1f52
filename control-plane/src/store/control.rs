//! Controls.

use harness_proto::{
    Result,
    ids::{ControlId, MembershipId, TeamId},
};

use super::{Statement, Tx, insert, rows, sql};
use crate::domain::control::{Control, State};

rows! {
    Control {
        id, member: member_id, kind, turn: turn_id, text, state, detail,
        steer: (|row| Ok(row.get::<Option<_>>("sender_id")?.zip(row.get("body")?))),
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
    let (sender, body) = control.steer.clone().unzip();
    insert! { control {
        team_id: team, id: control.id, member_id: control.member, kind: control.kind, turn_id: control.turn,
        text: control.text.clone(), question_id: question, delivery_id: delivery, state: control.state,
        sender_id: sender, body: body.unwrap_or_default(),
    } }
}

pub fn end(team: TeamId, id: ControlId, state: State, detail: String) -> Statement {
    sql!(
        "UPDATE control SET state = $3, detail = $4, text = '', body = CASE WHEN $3 = 'recovery_required' THEN body ELSE '' END
         WHERE team_id = $1 AND id = $2",
        team,
        id,
        state,
        detail
    )
}
