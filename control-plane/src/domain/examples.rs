//! Ready-made values for the tests of the rules.

use harness_proto::{
    Name,
    ids::{Handle, MembershipId, NodeGeneration, NodeId, PersonId, RunId, Seq, SessionId, TeamId},
};

use super::{
    message,
    node::{Node, Offer},
    roster,
    team::{Driver, InTurn, Member, Party, Permission, Session, Team},
    work::{Terms, Work, draft},
};

pub fn name(text: &str) -> Name {
    Name::parse("name", text).unwrap()
}

pub fn agent(called: &str, role: &str) -> Member {
    let session = Session {
        id: SessionId::generate(),
        provider: name("sh"),
        model: None,
        driver: Driver::HostDriven,
        permission: Permission::FullAccess,
    };
    Member {
        id: MembershipId::generate(),
        name: name(called),
        role: name(role),
        party: Party::Managed(session),
        owned_paths: vec![],
        member_run: None,
        closed: false,
        revoked: false,
        notifiable: false,
        working_on: None,
        turn: InTurn::No,
    }
}

pub fn node() -> Node {
    Node {
        id: NodeId::generate(),
        name: name("laptop"),
        generation: NodeGeneration(1),
        online: true,
        last_heartbeat: None,
        draining: false,
        revoked: false,
        operators: vec![],
        offer: Offer::default(),
    }
}

/// A Team in an open run: the person `owner`, the managed Host `lead`, and the agents `dev`, `dev2` and `qa`.
pub fn team() -> Team {
    let lead = agent("lead", "lead");
    Team {
        id: TeamId::generate(),
        name: name("alpha"),
        node: NodeId::generate(),
        node_name: name("laptop"),
        project: None,
        permission: Permission::FullAccess,
        fresh_sessions: false,
        host: lead.id,
        seq: Seq(0),
        last_handle: Handle(0),
        latest_run: Some(RunId::generate()),
        run_is_open: true,
        run_checks: vec![],
        archived: false,
        counters: Default::default(),
        bounds: super::bounds::Bounds::DEFAULT,
        members: vec![
            roster::person(PersonId::generate(), name("owner"), name("owner"), true),
            lead,
            agent("dev", "dev"),
            agent("dev2", "dev"),
            agent("qa", "qa"),
        ],
    }
}

pub fn draft(title: &str) -> draft::Draft {
    draft::Draft {
        key: title.to_owned(),
        terms: Terms::titled(title),
        accept_when_green: false,
        owner: None,
        parent: None,
        depends_on: vec![],
    }
}

pub fn work(team: &mut Team, draft: draft::Draft) -> Work {
    let owner = team.members[0].clone();
    draft::create(team, &owner, None, vec![draft], &[]).unwrap().remove(0).work
}

pub fn mail(to: &str, kind: message::Kind) -> message::Draft {
    let content = message::Content {
        body: "Hello".to_owned(),
        urgency: message::Urgency::Normal,
        desired_response: None,
        response_required: false,
        options: vec![],
        recommended: None,
    };
    message::Draft {
        id: harness_proto::ids::MessageId::generate(),
        to: vec![to.to_owned()],
        kind: Some(kind),
        content,
        work: None,
        correlation: None,
        cause: None,
        own_work: None,
    }
}
