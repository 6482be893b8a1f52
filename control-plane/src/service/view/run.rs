//! A run, and each member's part in it.

use harness_proto::{text::some_of, v1};

use super::{member_kind, usage};
use crate::domain::{
    budget::{Budget, MICRODOLLARS},
    node::{Node, Provider},
    run::{self, Counts, Run},
    summary::{MemberRun, MemberState},
    team::Team,
};

/// Without its alerts.
pub fn run(team: &Team, node: &Node, run: Run, works: Counts, members: &[MemberRun]) -> v1::Run {
    v1::Run {
        id: run.id.to_string(),
        team: team.name.to_string(),
        team_id: team.id.to_string(),
        objective: run.objective,
        status: run_status(run.status),
        dashboard_url: None,
        members: members.iter().map(|member| member_run(member, node)).collect(),
        usage: Some(usage(members.iter().map(|member| member.usage).sum())),
        budget: Some(v1::Budget {
            usd: run.budget.microdollars.map(|limit| limit as f64 / MICRODOLLARS),
            tokens: run.budget.tokens,
            turns: run.budget.turns,
        }),
        pause_reason: run.pause_reason.map(|reason| reason.to_string()),
        alerts: Vec::new(),
        warnings: warnings(run.budget, node, members),
        host: team.host_name().to_owned(),
        cursor: team.seq.0,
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
        run::Status::Paused => v1::RunStatus::Paused.into(),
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
        MemberState::Waiting => v1::MemberState::Waiting,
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
        action: member.action(),
        last_heartbeat: member.provider.as_ref().and(node.last_heartbeat).map(Into::into),
        unacked: member.unacknowledged,
        failure: member.failure.clone(),
        native_session_id: member.native_session_id.clone(),
        usage: Some(usage(member.usage)),
        unread: member.unread,
    }
}

/// Says whose spending a limit cannot see.
fn warnings(budget: Budget, node: &Node, members: &[MemberRun]) -> Vec<String> {
    let warn = |limit: Option<i64>, unit: &str, reports: fn(&Provider) -> bool| {
        let is_unseen = |member: &&MemberRun| {
            let provider =
                node.offer.providers.iter().find(|known| member.provider.as_ref() == Some(&known.name));
            !member.retired && provider.is_some_and(|provider| !reports(provider))
        };
        let unseen: Vec<&str> = members.iter().filter(is_unseen).map(|member| &*member.name).collect();
        limit.filter(|_| !unseen.is_empty()).map(|_| {
            format!(
                "The budget in {unit} does not count {}, whose use of {unit} is unknown. A budget in turns does.",
                some_of(unseen, 10)
            )
        })
    };
    let dollars = warn(budget.microdollars, "dollars", |provider| provider.reports_cost);
    dollars.into_iter().chain(warn(budget.tokens, "tokens", |provider| provider.reports_tokens)).collect()
}

pub fn counts(counts: Counts) -> v1::WorkCounts {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    v1::WorkCounts { open, in_progress, blocked, review, done, cancelled }
}
