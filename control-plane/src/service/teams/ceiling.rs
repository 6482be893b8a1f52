//! Changing what a member runs on and under, or the ceiling of a Team.

use harness_proto::{Code, Error, Result, limits, text::some_of, v1};

use crate::{
    convert::{parse, view},
    domain::{
        ceiling::{self, Asker, Update},
        event::EventKind,
        team::{Member, Party, Session},
    },
    service::call::{Call, TeamTx},
    store,
};

pub async fn update_member(call: Call, request: v1::UpdateMemberRequest) -> Result<v1::UpdateMemberResponse> {
    let (name, update) = (request.member.clone(), parse::member_update(request)?);
    call.command(async |tx, actor: &Member| {
        let asker = Asker { member: actor, in_person: call.credential.is_in_person() };
        let changed = tx.update_members(asker, &name, update).await?;
        Ok(v1::UpdateMemberResponse { team: Some(view::team(&tx.team)), changed })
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
    /// `name` is a pool's or a member's. True if any of them begins a new session.
    pub(super) async fn update_members(
        &mut self,
        asker: Asker<'_>,
        name: &str,
        update: Update,
    ) -> Result<bool> {
        self.team.require_host(asker.member, "change a member")?;
        let mut is_renewed = false;
        for member in self.team.pool_or_member(name)? {
            let node = self.node_of(member.helper()).await?;
            let (old, new) = ceiling::updated(&self.team, asker, &member, update.clone(), &node)?;
            if new != old {
                is_renewed |= self.update_session(asker.member, &member, new).await?;
            }
        }
        Ok(is_renewed)
    }

    /// Unless only unused fallbacks change, it ends what `member` has running, and returns true. The AgentSession keeps
    /// its id, by which the Node knows its worktree.
    async fn update_session(&mut self, actor: &Member, member: &Member, new: Session) -> Result<bool> {
        let (team, name) = (self.team.id, &member.name);
        self.db.flush().await?;
        let found = store::session::of_member(&self.db, team, member).await?;
        let mut session = found.ok_or_else(|| Error::internal("a managed member has no session"))?;
        let old = session.fixed.clone();
        let list = |session: &Session| some_of(&session.fallbacks, limits::FALLBACKS);
        let changes = [
            ("", old.permission.to_string(), new.permission.to_string()),
            ("", old.on(0).to_string(), new.on(0).to_string()),
            ("fallbacks ", list(&old), list(&new)),
        ];
        let changes = changes
            .iter()
            .filter(|(_, old, new)| old != new)
            .map(|(what, old, new)| format!("{what}from {old} to {new}"));
        let mut detail = format!("{name}: {}", some_of(changes, 3));
        let is_renewed = (old.permission, old.on(0)) != (new.permission, new.on(0)) || session.fallback > 0;
        if is_renewed && session.attached {
            // That process is the operator's own, and the daemon cannot start it anew.
            return Err(Code::InvalidTransition.because(
                format!("an operator has {name}'s keyboard, in its present session"),
                "Have them exit `harness attach`, and try again.",
            ));
        }
        if is_renewed {
            let left = old.on(session.fallback);
            let is_at_work = left != new.on(0) && (member.working_on.is_some() || session.in_turn);
            let run = self.team.open_run().filter(|_| is_at_work);
            self.db.write_all(
                run.map(|run| store::history::set_left_provider(team, run, member.id, left.to_string())),
            );
            (session.generation, session.fallback, session.fallback_until) =
                (session.generation.next(), 0, None);
            session.reset_native();
            self.db.write_all([store::session::save(&session), store::shelf::clear(new.id)]);
            self.interrupt(Some(member.id));
            self.clear_failures(member.id);
            detail += ", in a new session";
        }
        self.db.write(store::session::update(&new));
        self.team
            .member_mut(member.id)
            .into_iter()
            .for_each(|member| member.party = Party::Managed(new.clone()));
        self.record(&actor.name, EventKind::MemberUpdated, None, detail);
        Ok(is_renewed)
    }
}
