//! The one read model: what every client is shown of each object.

use harness_proto::v1;

use crate::{
    domain::{
        delivery::{self, Delivery},
        event::Event,
        node::Node,
        paths,
        run::{self, Counts, Run},
        summary::{MemberRun, MemberState},
        team::{Member, Team},
        work::{Work, report_form},
    },
    store::person::Person,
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
        permissions: provider.permissions.into_iter().map(|own| v1::Permission::from(own).into()).collect(),
    });
    let projects = node.offer.projects.into_iter().map(|project| v1::Project {
        id: project.id.to_string(),
        name: project.name.to_string(),
        path: project.path,
        base: project.base,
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
        members: team.members.iter().map(membership).collect(),
        permission: v1::Permission::from(team.permission).into(),
        archived: team.archived,
        open_run_id: team.open_run().map(|run| run.to_string()),
    }
}

fn membership(member: &Member) -> v1::Membership {
    let session = member.session();
    v1::Membership {
        id: member.id.to_string(),
        name: member.name.to_string(),
        role: member.role.to_string(),
        kind: member_kind(session.is_some()),
        provider: session.map(|session| session.provider.to_string()),
        model: session.and_then(|session| session.model.clone()),
        owned_paths: paths::strings(&member.owned_paths),
        permission: session.map(|session| v1::Permission::from(session.permission).into()),
    }
}

fn member_kind(managed: bool) -> i32 {
    (if managed { v1::MemberKind::Managed } else { v1::MemberKind::Person }).into()
}

pub fn run(team: &Team, node: &Node, run: Run, works: Counts, members: &[MemberRun]) -> v1::Run {
    v1::Run {
        id: run.id.to_string(),
        team: team.name.to_string(),
        team_id: team.id.to_string(),
        objective: run.objective,
        status: run_status(run.status),
        dashboard_url: None,
        members: members.iter().map(|member| member_run(member, node)).collect(),
        usage: Some(usage(members)),
        works: Some(counts(works)),
        node: node.name.to_string(),
        node_online: node.online,
        created_at: Some(run.created_at.into()),
    }
}

pub fn run_summary(run: Run) -> v1::RunSummary {
    v1::RunSummary {
        id: run.id.to_string(),
        objective: run.objective,
        status: run_status(run.status),
        created_at: Some(run.created_at.into()),
        number: run.number,
    }
}

fn run_status(status: run::Status) -> i32 {
    match status {
        run::Status::Running => v1::RunStatus::Running.into(),
        run::Status::Completed => v1::RunStatus::Completed.into(),
        run::Status::Cancelled => v1::RunStatus::Cancelled.into(),
    }
}

fn member_run(member: &MemberRun, node: &Node) -> v1::MemberRun {
    let (state, work) = member.state();
    let state = match state {
        MemberState::Idle => v1::MemberState::Idle,
        MemberState::Working => v1::MemberState::Working,
        MemberState::AwaitingReview => v1::MemberState::AwaitingReview,
        MemberState::Blocked => v1::MemberState::Blocked,
        MemberState::Failed => v1::MemberState::Failed,
        MemberState::Retired => v1::MemberState::Retired,
    };
    v1::MemberRun {
        name: member.name.to_string(),
        member_run_id: member.id.to_string(),
        role: member.role.to_string(),
        kind: member_kind(member.provider.is_some()),
        provider: member.provider.as_ref().map(ToString::to_string),
        state: state.into(),
        work: work.map(|handle| handle.to_string()),
        action: member.turn.map(|turn| if turn.started { "in a turn" } else { "starting a turn" }.to_owned()),
        last_heartbeat: member.provider.as_ref().and(node.last_heartbeat).map(Into::into),
        unacked: member.unacknowledged,
        failure: member.failure.clone(),
        native_session_id: member.native_session_id.clone(),
        usage: Some(usage(std::slice::from_ref(member))),
    }
}

fn usage(members: &[MemberRun]) -> v1::Usage {
    v1::Usage {
        turns: members.iter().map(|member| member.turns).sum(),
        tokens: members.iter().map(|member| member.tokens).sum(),
        cost_usd: None,
    }
}

pub fn counts(counts: Counts) -> v1::WorkCounts {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    v1::WorkCounts { open, in_progress, blocked, review, done, cancelled }
}

pub fn work(team: &Team, work: Work) -> v1::Work {
    let dependencies = work.dependencies.iter().map(|link| v1::Dependency {
        id: link.id.to_string(),
        handle: link.handle.to_string(),
        status: v1::WorkStatus::from(link.status).into(),
    });
    v1::Work {
        id: work.id.to_string(),
        handle: work.handle.to_string(),
        status: v1::WorkStatus::from(work.status()).into(),
        version: work.version.0,
        owner: work.owner().map(|owner| owner.name.to_string()),
        ready: work.is_ready(),
        result: report_form::verdict(&work.submission.summary).map(|verdict| verdict.to_string()),
        gates: Vec::new(),
        priority: v1::Priority::from(work.terms.priority).into(),
        claim_mode: v1::ClaimMode::from(work.terms.claim_mode).into(),
        eligible_roles: work.terms.eligible_roles.iter().map(ToString::to_string).collect(),
        parent: work.parent.map(|handle| handle.to_string()),
        dependencies: dependencies.collect(),
        paths: paths::strings(&work.terms.paths),
        branch: team.branch(work.id, work.handle),
        team_id: team.id.to_string(),
        team_run_id: work.run.to_string(),
        created_by: work.creator.name.to_string(),
        title: work.terms.title,
        context: work.terms.context,
        completion_criteria: work.terms.completion_criteria,
        result_summary: work.submission.summary,
        artifact_refs: work.submission.artifact_refs,
        check_refs: work.submission.check_refs,
        candidate_revision: work.submission.candidate,
        reason: work.reason,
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

pub fn delivery(delivery: Delivery) -> v1::WorkDelivery {
    let state = match delivery.state {
        delivery::State::Queued => v1::DeliveryState::Queued,
        delivery::State::Delivered => v1::DeliveryState::Delivered,
        delivery::State::Acknowledged => v1::DeliveryState::Acknowledged,
        delivery::State::Expired => v1::DeliveryState::Expired,
        delivery::State::Uncertain => v1::DeliveryState::Uncertain,
    };
    v1::WorkDelivery {
        id: delivery.id.to_string(),
        kind: delivery.kind.to_string(),
        work_id: delivery.work.id.to_string(),
        work: delivery.work.handle.to_string(),
        title: delivery.title,
        version: delivery.work.version.0,
        from: delivery.from,
        reason: delivery.reason,
        state: state.into(),
        proof: delivery.proof.map(|proof| proof.to_string()),
        created_at: Some(delivery.created_at.into()),
    }
}
