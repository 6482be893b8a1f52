//! A run, and each member's part in it.

use std::collections::BTreeMap;

use harness_proto::{
    Gate,
    ids::{NodeId, RunId},
    text::some_of,
    v1,
};

use super::usage;
use crate::domain::{
    budget::{Budget, MICRODOLLARS},
    fallback::Fallback,
    node::{Capability, Node, Provider},
    run::{self, Counts, Run},
    session::Hold,
    summary::{MemberRun, MemberState},
    team::Team,
};

/// Without its alerts and its integration branch. `others` are the Nodes of its Team's helpers.
pub fn run(
    team: &Team,
    (node, others): (&Node, &[Node]),
    run: Run,
    works: Counts,
    members: &[MemberRun],
) -> v1::Run {
    let node_with = |id: NodeId| others.iter().find(|other| other.id == id).unwrap_or(node);
    let placed = members.iter().filter(|member| !member.retired).map(|member| {
        (member, node_with(team.node_of(member.session.as_ref().and_then(|session| session.helper))))
    });
    let placed: Vec<(&MemberRun, &Node)> = placed.collect();
    let helper = |node: &Node| v1::Helper {
        node: node.name.to_string(),
        online: node.online,
        draining: node.draining,
    };
    let dollars = |limit: Option<i64>| limit.map(|limit| limit as f64 / MICRODOLLARS);
    let pause_reason = run.pause_reason.filter(|_| run.status == run::Status::Paused);
    let is_latest = team.latest_run == Some(run.id);
    v1::Run {
        id: run.id.to_string(),
        team: team.name.to_string(),
        team_id: team.id.to_string(),
        objective: run.objective,
        summary: run.summary,
        settings: Some(v1::RunSettings {
            accept_when_green: Some(is_latest && team.accepts_green_work()),
            unattended: Some(run.unattended),
            until: run.until.map(Into::into),
        }),
        checks: team
            .run_checks
            .iter()
            .filter(|_| is_latest)
            .filter_map(Gate::command)
            .map(str::to_owned)
            .collect(),
        status: v1::RunStatus::from(run.status).into(),
        members: placed.iter().map(|(member, node)| member_run(team, member, node)).collect(),
        helpers: team.active_helpers().map(|it| helper(node_with(it.node))).collect(),
        usage: Some(usage(members.iter().map(|member| member.usage).sum())),
        budget: Some(v1::Budget {
            usd: dollars(run.budget.microdollars),
            work_usd: dollars(run.budget.work_microdollars),
            work_turns: run.budget.work_turns,
            tokens: run.budget.tokens,
            turns: run.budget.turns,
        }),
        pause_reason: pause_reason.map(|reason| reason.to_string()),
        warnings: [warnings(run.budget, &placed), fallback_warnings(run.budget, &placed)].concat(),
        host: team.host_name().to_owned(),
        cursor: team.seq.0,
        works: Some(counts(works)),
        node: node.name.to_string(),
        node_online: node.online,
        created_at: Some(run.created_at.into()),
        ..Default::default()
    }
}

pub fn dashboard_url(console: &str, team: &Team, run: RunId) -> String {
    let project = team.project.as_ref().map(|project| format!("&project_id={}", project.id));
    format!("{console}/?surface=team&team_run_id={run}{}", project.unwrap_or_default())
}

pub fn run_summary(run: Run) -> v1::RunSummary {
    v1::RunSummary {
        id: run.id.to_string(),
        objective: run.objective,
        status: v1::RunStatus::from(run.status).into(),
        created_at: Some(run.created_at.into()),
        number: run.number,
    }
}

fn member_run(team: &Team, member: &MemberRun, node: &Node) -> v1::MemberRun {
    let (state, work) = member.state();
    let state = match state {
        MemberState::Idle => v1::MemberState::Idle,
        MemberState::Working => v1::MemberState::Working,
        MemberState::AwaitingReview => v1::MemberState::AwaitingReview,
        MemberState::Blocked => v1::MemberState::Blocked,
        MemberState::Waiting => v1::MemberState::Waiting,
        MemberState::Failed => v1::MemberState::Failed,
        MemberState::Parked => v1::MemberState::Parked,
        MemberState::Stalled => v1::MemberState::Stalled,
        MemberState::Held(Hold::RecoveryRequired) => v1::MemberState::RecoveryRequired,
        MemberState::Held(Hold::Closed) => v1::MemberState::Closed,
        MemberState::Held(Hold::Stopped) => v1::MemberState::Stopped,
        MemberState::Held(Hold::Attached) => v1::MemberState::Attached,
        MemberState::Invited => v1::MemberState::Invited,
        MemberState::Offline => v1::MemberState::Offline,
    };
    v1::MemberRun {
        name: member.name.to_string(),
        member_run_id: member.id.to_string(),
        role: member.role.to_string(),
        kind: v1::MemberKind::from(member.kind).into(),
        provider: in_use(member).map(|it| it.provider.to_string()),
        node: (node.id != team.node).then(|| node.name.to_string()),
        state: state.into(),
        work: work.map(|handle| handle.to_string()),
        action: match node.online || (node.id == team.node && state != v1::MemberState::Offline) {
            true => member.action(team.bounds),
            false => Some(format!("unknown, because {} is offline", node.name)),
        },
        session_id: member.session.as_ref().map(|session| session.id.to_string()),
        last_heartbeat: member.session.as_ref().and(node.last_heartbeat).map(Into::into),
        unacked: member.unacknowledged,
        failure: member.history.failing.as_ref().map(|failing| failing.cause.clone()),
        native_session_id: member.native_session_id.clone(),
        usage: Some(usage(member.usage)),
        unread: member.unread,
        in_turn: member.turn.is_some(),
    }
}

fn in_use(member: &MemberRun) -> Option<Fallback> {
    Some(member.session.as_ref()?.on(member.fallback))
}

/// Says who is on a fallback, and whose fallbacks will be passed over.
fn fallback_warnings(budget: Budget, members: &[(&MemberRun, &Node)]) -> Vec<String> {
    let mut whose: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (member, node) in members {
        let Some(session) = &member.session else { continue };
        let is_on = (member.fallback > 0).then(|| {
            format!(
                "The fallback {} stands in for {} until that is back",
                session.on(member.fallback),
                session.on(0)
            )
        });
        let unusable =
            (1..=session.fallbacks.len() as i64).filter(|place| !session.can_use(*place, node, budget));
        let unusable = unusable.map(|place| {
            format!(
                "The fallback {} is passed over, because it is not on offer or the budget could not count it",
                session.on(place)
            )
        });
        is_on.into_iter().chain(unusable).for_each(|text| whose.entry(text).or_default().push(&member.name));
    }
    whose.into_iter().map(|(text, names)| format!("{text}: {}.", some_of(names, 10))).collect()
}

/// Says whose spending a limit cannot see.
fn warnings(budget: Budget, members: &[(&MemberRun, &Node)]) -> Vec<String> {
    let warn = |limit: Option<i64>, unit: &str, reports: fn(&Provider, Option<&str>, &MemberRun) -> bool| {
        let is_unseen = |(member, node): &&(&MemberRun, &Node)| {
            in_use(member).is_some_and(|Fallback { provider, model }| {
                node.offered(&provider).is_some_and(|provider| !reports(provider, model.as_deref(), member))
            })
        };
        let unseen: Vec<&str> = members.iter().filter(is_unseen).map(|(member, _)| &*member.name).collect();
        limit.filter(|_| !unseen.is_empty()).map(|_| {
            format!(
                "The budget in {unit} does not count {}, whose use of {unit} is not fully known. A budget in turns does.",
                some_of(unseen, 10)
            )
        })
    };
    let dollars =
        warn(budget.microdollars.or(budget.work_microdollars), "dollars", |provider, model, member| {
            provider.has_price(model) || (member.usage.turns > 0 && member.usage.unpriced_turns == 0)
        });
    let tokens = warn(budget.tokens, "tokens", |provider, _, _| provider.can(Capability::Tokens));
    dollars.into_iter().chain(tokens).collect()
}

pub fn counts(counts: Counts) -> v1::WorkCounts {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    v1::WorkCounts { open, in_progress, blocked, review, done, cancelled }
}
