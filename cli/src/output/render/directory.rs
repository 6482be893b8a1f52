//! Teams, Nodes, sessions, people, agents and tickets.

use harness_proto::{
    text::{clip, some_of},
    v1,
};

use super::{ago, time, word};
use crate::output::{fields, table};

pub fn team(team: &v1::Team) -> String {
    let facts = fields([
        ("team", format!("{}{}", team.name, if team.archived { " (archived)" } else { "" })),
        ("node", team.node.clone()),
        ("also on", team.also_on.join(", ")),
        ("project", team.project.clone().unwrap_or_else(|| "none".to_owned())),
        ("host", team.host.clone()),
        ("owners", team.owners.join(", ")),
        ("ceiling", word!(Permission, team.permission())),
        ("also checks on", team.checkers.join(", ")),
        ("delegation with", team.delegation_allowed_with.join(", ")),
        ("open run", team.open_run_id().to_owned()),
        ("id", team.id.clone()),
    ]);
    let rows = team.members.iter().map(|member| {
        [
            member.name.clone() + if member.leaving { " (leaving)" } else { "" },
            member.role.clone(),
            member.pool().to_owned(),
            member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind())),
            member.model().to_owned(),
            member.fallbacks.join(", "),
            member.permission.map(|_| word!(Permission, member.permission())).unwrap_or_default(),
            member.owned_paths.join(", "),
        ]
    });
    let members =
        table(["MEMBER", "ROLE", "POOL", "PROVIDER", "MODEL", "FALLBACKS", "PERMISSION", "PATHS"], rows);
    format!("{facts}\n{members}{}", super::section("Standing instructions", &team.instructions))
}

pub fn teams(teams: &[v1::Team]) -> String {
    let rows = teams.iter().map(|team| {
        let running = if team.open_run_id.is_some() { "running" } else { "idle" };
        let state = if team.archived { "archived" } else { running };
        let members = team.members.len().to_string();
        [&team.name, state, &team.node, team.project(), &team.host, &members].map(str::to_owned)
    });
    table(["TEAM", "STATE", "NODE", "PROJECT", "HOST", "MEMBERS"], rows)
}

fn node_state(node: &v1::Node) -> String {
    let states = [(node.revoked, "revoked"), (!node.online, "offline"), (node.draining, "draining")];
    states.iter().find(|(holds, _)| *holds).map_or("online", |(_, state)| state).to_owned()
}

pub fn node(node: &v1::Node) -> String {
    let projects = node.projects.iter().map(|project| format!("{} ({})", project.name, project.path));
    fields([
        ("node", node.name.clone()),
        ("state", node_state(node)),
        ("generation", node.generation.to_string()),
        ("heartbeat", ago(node.last_heartbeat)),
        ("operators", node.operators.join(", ")),
        ("providers", some_of(node.providers.iter().map(|provider| &provider.name), 100)),
        ("projects", some_of(projects, 100)),
        ("id", node.id.clone()),
    ])
}

pub fn nodes(nodes: &[v1::Node]) -> String {
    let rows = nodes.iter().map(|node| {
        let providers = some_of(node.providers.iter().map(|provider| &provider.name), 6);
        let (generation, heartbeat) = (node.generation.to_string(), ago(node.last_heartbeat));
        [node.name.clone(), node_state(node), generation, heartbeat, providers]
    });
    table(["NODE", "STATE", "GENERATION", "HEARTBEAT", "PROVIDERS"], rows)
}

pub fn people(people: &[v1::Person]) -> String {
    let rows = people.iter().map(|person| {
        let rank = if person.admin { "administrator" } else { "active" };
        let state = if person.revoked { "revoked" } else { rank };
        [person.name.clone(), state.to_owned(), person.focus.clone(), person.topic_preferences.join(", ")]
    });
    table(["PERSON", "STATE", "FOCUS", "TOPICS"], rows)
}

pub fn parties(parties: &[v1::Party]) -> String {
    let rows = parties.iter().map(|party| {
        let offline = if party.online == Some(false) { " (offline)" } else { "" };
        [
            party.team.as_ref().map_or_else(|| party.name.clone(), |team| format!("{team}/{}", party.name)),
            word!(MemberKind, party.kind()),
            format!("{}{offline}", party.node()),
            ago(party.as_of),
            party.topic_preferences.join(", "),
            clip(&party.focus, 100).into(),
        ]
    });
    table(["WHO", "KIND", "NODE", "AS OF", "TOPICS", "WORKING ON"], rows)
}

pub fn sessions(sessions: &[v1::Session]) -> String {
    let rows = sessions.iter().map(|session| {
        let v1::Session { id, member, team, node, provider, generation, .. } = session.clone();
        [id, member, team, node, provider, word!(SessionState, session.state()), generation.to_string()]
    });
    table(["SESSION", "MEMBER", "TEAM", "NODE", "PROVIDER", "STATE", "GENERATION"], rows)
}

pub fn tickets(tickets: &[v1::Ticket]) -> String {
    let rows = tickets.iter().map(|ticket| {
        [
            ticket.id.clone(),
            ticket.name.clone(),
            word!(MemberKind, ticket.kind()),
            word!(TicketStatus, ticket.status()),
            time(ticket.expires_at),
            if ticket.joined { "yes" } else { "no" }.to_owned(),
            clip(&ticket.note, 60).into(),
        ]
    });
    table(["TICKET", "MEMBER", "KIND", "STATUS", "EXPIRES", "JOINED", "NOTE"], rows)
}
