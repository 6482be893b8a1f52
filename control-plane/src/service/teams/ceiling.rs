//! Changing the ceiling of a member, or of a Team.

use harness_proto::{Code, Error, Result, v1};

use crate::{
    convert::{parse, view},
    domain::{
        ceiling::{self, Asker},
        event::EventKind,
        team::{Member, Permission},
    },
    service::call::{Call, TeamTx},
    store,
};

pub async fn update_member(call: Call, request: v1::UpdateMemberRequest) -> Result<v1::UpdateMemberResponse> {
    let to = parse::permission(request.permission)?.ok_or_else(|| parse::missing("permission"))?;
    call.command(async |tx, actor: &Member| {
        let node = tx.node().await?;
        let asker = Asker { member: actor, in_person: call.credential.is_in_person() };
        let before = ceiling::set_for_member(&mut tx.team, asker, &request.member, to, &node)?;
        if let Some(member) = &before {
            tx.renew_session(actor, member, to).await?;
        }
        Ok(v1::UpdateMemberResponse { team: Some(view::team(&tx.team)), changed: before.is_some() })
    })
    .await
}

pub async fn set_team_ceiling(
    call: Call,
    request: v1::SetTeamCeilingRequest,
) -> Result<v1::SetTeamCeilingResponse> {
    let to = parse::permission(request.permission)?.ok_or_else(|| parse::missing("permission"))?;
    call.command(async |tx, actor: &Member| {
        let node = tx.node().await?;
        let asker = Asker { member: actor, in_person: call.credential.is_in_person() };
        if let Some(from) = ceiling::set_for_team(&mut tx.team, asker, to, &node)? {
            tx.db.write(store::team::set_permission(tx.team.id, to));
            tx.record(&actor.name, EventKind::TeamCeilingChanged, None, format!("from {from} to {to}"));
        }
        Ok(v1::SetTeamCeilingResponse { team: Some(view::team(&tx.team)) })
    })
    .await
}

impl TeamTx {
    /// Ends what `member` has running, so that it carries on under `ceiling`. The AgentSession keeps its id, by which
    /// the Node knows its worktree.
    async fn renew_session(&mut self, actor: &Member, member: &Member, ceiling: Permission) -> Result<()> {
        let (team, name) = (self.team.id, &member.name);
        let found = store::session::of_member(&self.db, team, member).await?;
        let mut session = found.ok_or_else(|| Error::internal("a managed member has no session"))?;
        if session.attached {
            // That process is the operator's own, and the daemon cannot start it anew.
            return Err(Code::InvalidTransition.because(
                format!("an operator has {name}'s keyboard, under its present ceiling"),
                "Have them exit `harness attach`, and try again.",
            ));
        }
        session.generation = session.generation.next();
        session.reset_native();
        self.db.write_all([
            store::session::save(&session),
            store::session::set_permission(session.fixed.id, ceiling),
            store::turn::interrupt(team, Some(member.id), None),
        ]);
        self.clear_failures(member.id);
        let detail = format!("{name}: from {} to {ceiling}, in a new session", session.fixed.permission);
        self.record(&actor.name, EventKind::MemberUpdated, None, detail);
        Ok(())
    }
}
