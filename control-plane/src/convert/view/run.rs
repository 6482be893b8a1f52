//! A run, and each member's part in it.

use harness_proto::{Gate, ids::RunId, text::some_of, v1};

use super::usage;
use crate::domain::{
    budget::{Budget, MICRODOLLARS},
    node::{Capability, Node, Provider},
    run::{self, Counts, Run},
    session::Hold,
    summary::{MemberRun, MemberState},
    team::Team,
};

/// Without its alerts and its integration branch.
pub fn run(team: &Team, node: &Node, run: Run, works: Counts, members: &[MemberRun]) -> v1::Run {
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
        members: members.iter().map(|member| member_run(team, member, node)).collect(),
        usage: Some(usage(members.iter().map(|member| member.usage).sum())),
        budget: Some(v1::Budget {
            usd: run.budget.microdollars.map(|limit| limit as f64 / MICRODOLLARS),
            tokens: run.budget.tokens,
            turns: run.budget.turns,
        }),
        pause_reason: pause_reason.map(|reason| reason.to_string()),
        warnings: warnings(run.budget, node, members),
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
        MemberState::Retired => v1::MemberState::Retired,
        MemberState::Invited => v1::MemberState::Invited,
    };
    v1::MemberRun {
        name: member.name.to_string(),
        member_run_id: member.id.to_string(),
        role: member.role.to_string(),
        kind: v1::MemberKind::from(member.kind).into(),
        provider: member.provider.as_ref().map(ToString::to_string),
        state: state.into(),
        work: work.map(|handle| handle.to_string()),
        action: member.action(team.bounds),
        session_id: member.session.map(|id| id.to_string()),
        last_heartbeat: member.provider.as_ref().and(node.last_heartbeat).map(Into::into),
        unacked: member.unacknowledged,
        failure: member.history.failing.as_ref().map(|failing| failing.cause.clone()),
        native_session_id: member.native_session_id.clone(),
        usage: Some(usage(member.usage)),
        unread: member.unread,
        in_turn: member.turn.is_some(),
    }
}

/// Says whose spending a limit cannot see.
fn warnings(budget: Budget, node: &Node, members: &[MemberRun]) -> Vec<String> {
    let warn = |limit: Option<i64>, unit: &str, reports: fn(&Provider, &MemberRun) -> bool| {
        let is_unseen = |member: &&MemberRun| {
            let provider =
                node.offer.providers.iter().find(|known| member.provider.as_ref() == Some(&known.name));
            !member.retired && provider.is_some_and(|provider| !reports(provider, member))
        };
        let unseen: Vec<&str> = members.iter().filter(is_unseen).map(|member| &*member.name).collect();
        limit.filter(|_| !unseen.is_empty()).map(|_| {
            format!(
                "The budget in {unit} does not count {}, whose use of {unit} is not fully known. A budget in turns does.",
                some_of(unseen, 10)
            )
        })
    };
    let dollars = warn(budget.microdollars, "dollars", |provider, member| {
        let has_price = member.model.as_ref().is_some_and(|model| provider.priced_models.contains(model));
        let is_all_priced = member.usage.turns > 0 && member.usage.unpriced_turns == 0;
        provider.can(Capability::Cost) || has_price || is_all_priced
    });
    let tokens = warn(budget.tokens, "tokens", |provider, _| provider.can(Capability::Tokens));
    dollars.into_iter().chain(tokens).collect()
}

pub fn counts(counts: Counts) -> v1::WorkCounts {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    v1::WorkCounts { open, in_progress, blocked, review, done, cancelled }
}
