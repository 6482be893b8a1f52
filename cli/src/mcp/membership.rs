//! The tools by which members come and go.

use harness_proto::{
    Code, Result,
    invitation::Invitation,
    json::ToJson,
    text::{clip, some_of},
    v1::{self, InvitationKind, MemberKind},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    host::CONFIRMATION,
    tool::{Audience, Call, Effect, Tool},
};
use crate::{
    claude::hook::{Hook, Kind},
    commands::{inbox::watch_command, ticket},
    context::Identity,
};

/// Join a Team with the ticket in a join prompt. It returns your briefing, and a member_token for the other tools. The
/// same ticket always leads to the same member. Nothing is pushed to you: call read_messages, or keep the
/// watch_command running in the background.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinTeam {
    session_id: String,
    token: String,
}

impl Tool for JoinTeam {
    const NAME: &'static str = "join_team";
    const AUDIENCE: Audience = Audience::Newcomers;

    async fn call(self, call: Call) -> Result<Value> {
        let ticket = self.token.parse::<Invitation>()?.require(InvitationKind::Member)?;
        Ok(json!(ticket::join(&call.context, &ticket, &self.session_id).await?))
    }
}

/// Leave the Team that you joined, for good. Work that you have not submitted returns to the board.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaveTeam {}

impl Tool for LeaveTeam {
    const NAME: &'static str = "leave_team";
    const AUDIENCE: Audience = Audience::Joined;

    async fn call(self, call: Call) -> Result<Value> {
        Ok(ticket::leave(&call.context).await?.to_json())
    }
}

/// Invite an agent that somebody else runs, for what a headless one lacks: a browser, a login, a certain machine. Pass
/// the join_prompt on. For 24 hours, anybody who has it can be that member.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateJoinTicket {
    /// Up to 64 of A-Z, a-z, 0-9, _ and -.
    name: String,
    /// What it is for.
    note: Option<String>,
}

impl Tool for CreateJoinTicket {
    const NAME: &'static str = "create_join_ticket";
    const AUDIENCE: Audience = Audience::Hosts;
    const EFFECT: Effect = Effect::Creates;

    async fn call(self, call: Call) -> Result<Value> {
        let ((scope, idempotency_key), name, note) =
            (call.scope_and_key(), self.name, self.note.unwrap_or_default());
        let request = v1::CreateTicketRequest { scope, idempotency_key, name, note, ..Default::default() };
        let ticket = call.send(request).await?.ticket.unwrap_or_default();
        call.context.host(&ticket.session_id)?;
        Ok(ticket.to_json())
    }
}

/// Add a Stop hook to your user's Claude Code settings. Before this session stops, it tells you of unread mail, or that
/// no watcher is running. The other settings stay as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstallLeadWake {
    /// Take it out again.
    uninstall: Option<bool>,
}

impl Tool for InstallLeadWake {
    const NAME: &'static str = "install_lead_wake";
    const AUDIENCE: Audience = Audience::Hosts;

    async fn call(self, call: Call) -> Result<Value> {
        let (context, identity) = (&call.context, call.context.identity()?.unwrap_or(Identity::Person));
        // An external Host's mail is a member's.
        let kind = if identity == Identity::Person { Kind::LeadWake } else { Kind::MemberWake };
        let hook = Hook { kind, settings: None };
        if self.uninstall == Some(true) {
            return hook.uninstall(context);
        }
        let mut installed = hook.install(context)?;
        if let Ok(place) = call.read(v1::PeekInboxRequest { scope: call.scope.clone() }).await {
            installed["watch_command"] = watch_command(&context.home()?, &identity, &place.team)?.into();
        }
        Ok(installed)
    }
}

/// Close a managed member, which keeps its session and Work and can be reopened. Remove an external one, whose Work
/// returns to the board; its process is left alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KillAgent {
    name: String,
}

impl Tool for KillAgent {
    const NAME: &'static str = "kill_agent";
    const AUDIENCE: Audience = Audience::Hosts;

    async fn call(self, call: Call) -> Result<Value> {
        let (scope, idempotency_key) = call.scope_and_key();
        let roster =
            call.read(v1::GetTeamRequest { scope: scope.clone() }).await?.team.unwrap_or_default().members;
        let agents = || roster.iter().filter(|member| member.kind() != MemberKind::Person);
        let Some(agent) = agents().find(|agent| agent.name.to_lowercase() == self.name.to_lowercase()) else {
            let (name, names) = (clip(&self.name, 80), some_of(agents().map(|it| &it.name), 40));
            let cause = format!("the Team has no agent {name:?} (its agents: {names})");
            return Err(Code::NotFound.because(cause, "Name one of them."));
        };
        let member = agent.name.clone();
        if agent.kind() == MemberKind::Managed {
            let (kind, reason) = (v1::ControlKind::Close, String::new());
            let control = CONFIRMATION.send(&call.context, scope, member, kind, reason).await?;
            let outcome = if control.state() == v1::ControlState::Pending { "closing" } else { "closed" };
            return Ok(json!({"name": agent.name, "outcome": outcome}));
        }
        call.send(v1::RemoveMemberRequest { scope, idempotency_key, member }).await?;
        Ok(json!({"name": agent.name, "outcome": "removed"}))
    }
}
