//! Ready-made values for the tests of the rules.

use harness_proto::{
    Name,
    ids::{NodeGeneration, NodeId, PersonId, RunId, SessionId},
};

use super::{
    bounds::Bounds,
    message,
    node::{Node, Offer},
    roster,
    team::{Driver, Member, Party, Permission, Session, Team},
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
        fallbacks: vec![],
        helper: None,
        driver: Driver::HostDriven,
        permission: Permission::FullAccess,
    };
    roster::newcomer(name(called), name(role), Party::Managed(session), vec![])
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
    let team = Team::new(name("alpha"), &node(), lead.id, Permission::FullAccess, Bounds::DEFAULT);
    Team {
        latest_run: Some(RunId::generate()),
        run_is_open: true,
        members: vec![
            roster::person(PersonId::generate(), name("owner"), name("owner"), true),
            lead,
            agent("dev", "dev"),
            agent("dev2", "dev"),
            agent("qa", "qa"),
        ],
        ..team
    }
}

pub fn draft(title: &str) -> draft::Draft {
    draft::Draft { key: title.to_owned(), terms: Terms::titled(title), ..Default::default() }
}

pub fn work(team: &mut Team, draft: draft::Draft) -> Work {
    let owner = team.members[0].clone();
    draft::create(team, &owner, None, vec![draft], &[]).unwrap().remove(0).work
}

pub fn mail(to: &str, kind: message::Kind) -> message::Draft {
    message::Draft {
        id: harness_proto::ids::MessageId::generate(),
        to: vec![to.to_owned()],
        kind: Some(kind),
        content: message::Content::plain("Hello".to_owned()),
        work: None,
        correlation: None,
        cause: None,
        own_work: None,
    }
}
