//! The one read model: what every client is shown of each object.

mod across;
mod mail;
mod queue;
mod report;
mod run;
mod work;

use harness_proto::{ids::TeamId, v1};

pub use self::{
    across::{insight, notifier, party, personal_message, request, request_briefly},
    mail::{alert, inbox, message},
    queue::queue,
    report::{base_need, correction_need, need, offline_need, request_need, work_report},
    run::{counts, dashboard_url, run, run_summary},
    work::{gate, integration, proposal, work},
};
use crate::{
    domain::{
        budget::{MICRODOLLARS, Usage},
        control::Control,
        event::Event,
        node::Node,
        paths,
        team::{Member, Team},
        ticket::Ticket,
        why::Reason,
    },
    store::{
        person::Person,
        session::{LiveSession, Place},
    },
};

pub fn person(person: Person) -> v1::Person {
    v1::Person {
        id: person.id.to_string(),
        name: person.name.to_string(),
        admin: person.admin,
        focus: person.focus,
        topic_preferences: person.topics,
        revoked: person.revoked,
    }
}

pub fn node(node: Node) -> v1::Node {
    let providers = node.offer.providers.into_iter().map(|provider| v1::Provider {
        name: provider.name.to_string(),
        kind: provider.kind,
        capabilities: provider.capabilities.into_iter().map(|own| v1::Capability::from(own).into()).collect(),
        priced_models: provider.priced_models,
        permissions: provider.permissions.into_iter().map(|own| v1::Permission::from(own).into()).collect(),
    });
    let projects = node.offer.projects.into_iter().map(|project| v1::Project {
        id: project.id.to_string(),
        name: project.name.to_string(),
        path: project.path,
        base: project.base,
        landing: v1::Landing::from(project.landing).into(),
    });
    v1::Node {
        id: node.id.to_string(),
        name: node.name.to_string(),
        online: node.online,
        generation: node.generation.0,
        last_heartbeat: node.last_heartbeat.map(Into::into),
        draining: node.draining,
        revoked: node.revoked,
        operators: node.operators.iter().map(|(_, name)| name.to_string()).collect(),
        providers: providers.collect(),
        projects: projects.collect(),
    }
}

pub fn team(team: &Team) -> v1::Team {
    v1::Team {
        id: team.id.to_string(),
        name: team.name.to_string(),
        node: team.node_name.to_string(),
        project: team.project.as_ref().map(|project| project.name.to_string()),
        host: team.host_name().to_owned(),
        owners: team.owners().map(|owner| owner.name.to_string()).collect(),
        members: team.members.iter().map(|member| membership(team, member)).collect(),
        also_on: team.active_helpers().map(|helper| helper.node_name.to_string()).collect(),
        permission: v1::Permission::from(team.permission).into(),
        archived: team.archived,
        fresh_sessions: team.fresh_sessions,
        instructions: team.instructions.clone(),
        delegation_allowed_with: Vec::new(),
        checkers: Vec::new(),
        open_run_id: team.open_run().map(|run| run.to_string()),
    }
}

fn membership(team: &Team, member: &Member) -> v1::Membership {
    let session = member.session();
    v1::Membership {
        id: member.id.to_string(),
        name: member.name.to_string(),
        role: member.role.to_string(),
        kind: v1::MemberKind::from(member.kind()).into(),
        provider: session.map(|session| session.provider.to_string()),
        model: session.and_then(|session| session.model.clone()),
        fallbacks: session.iter().flat_map(|session| &session.fallbacks).map(ToString::to_string).collect(),
        pool: member.pool.as_ref().map(ToString::to_string),
        node: member.helper().map(|_| team.node_name_of(member).to_string()),
        leaving: member.leaving,
        owned_paths: paths::strings(&member.owned_paths),
        driver: v1::Driver::from(member.driver()).into(),
        permission: session.map(|session| v1::Permission::from(session.permission).into()),
    }
}

/// Without its token.
pub fn ticket(team: &Team, ticket: Ticket) -> v1::Ticket {
    let member = team.member(ticket.member);
    let status = match ticket {
        Ticket { revoked: true, .. } => v1::TicketStatus::Revoked,
        Ticket { expired: true, .. } => v1::TicketStatus::Expired,
        _ => v1::TicketStatus::Valid,
    };
    v1::Ticket {
        id: ticket.id.to_string(),
        name: team.name_of(ticket.member).to_owned(),
        kind: member.map(|member| v1::MemberKind::from(member.kind())).unwrap_or_default().into(),
        session_id: team.id.to_string(),
        team: team.name.to_string(),
        note: ticket.note,
        status: status.into(),
        expires_at: Some(ticket.expires_at.into()),
        joined: member.is_some_and(|member| !member.is_invited()),
        token: None,
        join_prompt: None,
    }
}

pub fn event(event: Event) -> v1::Event {
    v1::Event {
        seq: event.seq.0,
        kind: event.kind.to_string(),
        actor: event.actor,
        work_id: event.subject.map(|work| work.id.to_string()),
        work: event.subject.map(|work| work.handle.to_string()),
        version: event.subject.map(|work| work.version.0),
        detail: event.detail,
        at: event.at.map(Into::into),
    }
}

pub fn control(team: TeamId, control: Control, member: &str) -> v1::Control {
    v1::Control {
        id: control.id.to_string(),
        kind: v1::ControlKind::from(control.kind).into(),
        member: member.to_owned(),
        state: v1::ControlState::from(control.state).into(),
        detail: control.detail,
        team_id: team.to_string(),
    }
}

pub fn session(session: &LiveSession, place: &Place) -> v1::Session {
    let state = match session {
        LiveSession { unsettled_turn: Some(_), .. } => v1::SessionState::RecoveryRequired,
        LiveSession { stopped: true, .. } => v1::SessionState::Stopped,
        LiveSession { attached: true, .. } => v1::SessionState::Attached,
        LiveSession { in_turn: true, .. } => v1::SessionState::InTurn,
        _ => v1::SessionState::Idle,
    };
    v1::Session {
        id: session.fixed.id.to_string(),
        member: session.member_name.to_string(),
        team: place.team.to_string(),
        node: place.node_name.to_string(),
        node_id: place.node.to_string(),
        provider: session.fixed.on(session.fallback).provider.to_string(),
        state: state.into(),
        generation: session.generation.0,
        native_session_id: session.native_session_id.clone(),
        permission: v1::Permission::from(session.fixed.permission).into(),
    }
}

pub fn reason(team: &Team, reason: Reason) -> v1::Reason {
    let who = reason.who.iter().map(|id| team.name_of(*id).to_owned()).collect();
    v1::Reason { awaits: reason.awaits, who, next_step: reason.next_step }
}

pub fn usage(usage: Usage) -> v1::Usage {
    let known_cost_usd = usage.microdollars as f64 / MICRODOLLARS;
    v1::Usage {
        turns: usage.turns,
        tokens: usage.tokens,
        cost_usd: (usage.unpriced_turns == 0).then_some(known_cost_usd),
        known_cost_usd,
    }
}
