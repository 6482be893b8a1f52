//! What a Node is told that it should be doing for a Team.

mod queued;

use std::{collections::BTreeMap, time::Duration};

use harness_proto::{
    Gate,
    ids::{Handle, LinkId, NodeId},
    text::{clip, one_line},
    v1,
};

pub use self::queued::leased_check;
use super::view;
use crate::{
    domain::{
        control::{Control, Kind, State},
        integration::Integration,
        lease::Lease,
        node::Landing,
        paths, prompt,
        queue::Queue,
        succession::Succession,
        team::{Driver, Team},
        turn::{Cause, Situation},
        work::{
            Source, Work,
            job::{self, Job, Task},
        },
    },
    store::{session::LiveSession, turn::Turn},
};

/// GitHub takes 65,536 characters for a pull request's description.
const DESCRIPTION_BYTES: usize = 60_000;

#[derive(Default)]
pub struct Desired {
    /// The stream that was the Node's when this was worked out. No other may be given it.
    pub link: Option<LinkId>,
    pub part: Part,
    pub repository: Option<v1::DesiredRepository>,
    /// For another Node than the Team's.
    pub checking: Option<v1::DesiredChecking>,
    /// What the streams of the Team's other Nodes go by. Each is woken when its own changes.
    pub others: BTreeMap<NodeId, Other>,
    /// Set when a turn or the queue is waiting only for time to pass.
    pub ask_again_in: Option<Duration>,
}

/// What one Node is told of a Team, be it the Team's own or a helper's.
#[derive(Default, PartialEq)]
pub struct Part {
    pub sessions: Vec<v1::DesiredSession>,
    pub queries: Vec<v1::Errand>,
}

#[derive(PartialEq)]
pub enum Other {
    /// A helper's Node needs to hear of its part.
    Helper(Part),
    /// The Team's own starts the turns, and needs to hear whether this helper's Node can take them.
    Home { is_draining: bool },
}

/// `works` are those with jobs.
pub fn repository(
    team: &Team,
    integration: &Integration,
    (queue, leases): (&Queue, &[Lease]),
    works: &BTreeMap<Handle, Work>,
    succession: Option<Succession>,
) -> Option<v1::DesiredRepository> {
    let head = &integration.head;
    // The head moves for one thing at a time.
    let sync = integration.sync_job().filter(|_| queue.landing().is_none()).map(|id| {
        let may_restart = integration.may_be_deleted(team);
        let gates = integration.checks.iter().map(Gate::to_string).collect();
        let task = Some(v1::job::Task::Sync(v1::SyncTask { onto: head.clone(), may_restart, gates }));
        v1::Job { id, candidate: None, permission: v1::Permission::from(team.permission).into(), task }
    });
    // A commit of the user's has their earlier ones in it, and would land those as its own.
    let is_commit = |work: &&Work| work.is_harness_own() && work.source.is_some();
    let first_commit = works.values().find(is_commit).map(|work| work.handle);
    // A revert is made on the head, which a sync may be about to replace.
    let own = works
        .values()
        .filter(|work| !work.is_harness_own() || integration.sync.is_none())
        .filter(|work| !is_commit(work) || Some(work.handle) == first_commit)
        .flat_map(|work| job::wanted(work).into_iter().map(|job| describe_job(team, work, job)));
    let mut jobs: Vec<v1::Job> =
        sync.into_iter().chain(queued::jobs(team, queue, leases, works)).chain(own).collect();
    if let Some(Succession { head, branches, landed, .. }) = succession.filter(|it| it.pending) {
        let branches =
            branches.into_iter().map(|(revision, branch)| v1::InheritedBranch { revision, branch }).collect();
        let task =
            v1::InheritTask { head, branches, landed: landed.into_iter().map(|it| it.commit).collect() };
        let (id, task) = (Succession::JOB.to_owned(), Some(v1::job::Task::Inherit(task)));
        jobs = vec![v1::Job { id, task, ..Default::default() }];
    }
    jobs.retain(|_| !team.archived);
    Some(v1::DesiredRepository {
        team_id: team.id.to_string(),
        team: team.name.to_string(),
        project_id: team.project.as_ref()?.id.to_string(),
        in_run: team.run_is_open,
        retired: team.archived,
        jobs,
        batches: queue.batches.iter().map(|batch| batch.id).collect(),
        integration: (team.landing() == Some(Landing::Branch))
            .then(|| view::integration(team, integration.clone())),
    })
}

fn describe_job(team: &Team, work: &Work, Job { id, task }: Job) -> v1::Job {
    let assessment = &work.assessment;
    let task = match task {
        Task::Inspect => {
            let gates = assessment.verdicts.iter().map(|verdict| verdict.gate.clone()).collect();
            inspect_task(team, work, gates, work.submission.candidate.as_deref())
        }
        Task::Evaluate(gate) => v1::job::Task::Evaluate(gate.into()),
        Task::Follow { accepted, waived } => v1::job::Task::Follow(v1::FollowTask {
            pull_request: assessment.pull_request.clone(),
            summary: clip(&work.submission.summary, DESCRIPTION_BYTES).into_owned(),
            accepted,
            waived,
        }),
    };
    job_for(team, work, id, work.submission.candidate.clone().unwrap_or_default(), task)
}

/// For Work that has landed with new tests.
pub fn try_tests_job(team: &Team, work: &Work) -> v1::Job {
    let gates = work.tests_to_try().into_iter().map(String::from).collect();
    let (id, task) = (format!("{} tests", work.id), v1::job::Task::TryTests(v1::TryTestsTask { gates }));
    job_for(team, work, id, work.submission.candidate.clone().unwrap_or_default(), task)
}

/// Runs `gates` on a revision that has not been submitted.
pub fn check_job(team: &Team, work: &Work, gates: Vec<Gate>, revision: String) -> v1::Job {
    let task = inspect_task(team, work, gates, Some(&revision));
    job_for(team, work, String::new(), revision, task)
}

fn inspect_task(team: &Team, work: &Work, gates: Vec<Gate>, revision: Option<&str>) -> v1::job::Task {
    let branch = team.branch(work.id, work.handle).map(|name| format!("refs/heads/{name}"));
    v1::job::Task::Inspect(v1::InspectTask {
        gates: gates.into_iter().map(String::from).collect(),
        paths: paths::strings(work.confines(team)),
        with_uncommitted: revision == branch.as_deref()
            && team.owner_of(work).is_some_and(|it| it.session().is_some()),
        reviewed: work.assessment.requests.last().and_then(|request| request.commit.clone()),
        is_harness_own: work.is_harness_own(),
        undo: work
            .reverts
            .iter()
            .filter(|_| work.is_harness_own() && work.source.is_none())
            .map(|it| it.commit.clone())
            .collect(),
    })
}

pub fn candidate(team: &Team, work: &Work, revision: String) -> v1::Candidate {
    v1::Candidate {
        is_elsewhere: team.branch_node(work, team.node) != team.node,
        closes: work.source.as_ref().and_then(Source::issue),
        work_id: work.id.to_string(),
        handle: work.handle.to_string(),
        title: one_line(&work.terms.title),
        branch: team.branch(work.id, work.handle).unwrap_or_default(),
        revision,
        fork: work.assessment.fork.clone().unwrap_or_default(),
        artifact_refs: work.submission.artifact_refs.clone(),
        trace: work.trace.clone(),
        reverts: work.reverts.iter().map(|it| it.id.to_string()).collect(),
    }
}

fn job_for(team: &Team, work: &Work, id: String, revision: String, task: v1::job::Task) -> v1::Job {
    let permission = v1::Permission::from(job::permission(team, work)).into();
    v1::Job { id, candidate: Some(candidate(team, work, revision)), permission, task: Some(task) }
}

fn allowance(situation: &Situation) -> Option<v1::Allowance> {
    let (budget, used) = (situation.within_reach(), situation.used());
    // Without a limit the sums are left out, because every change to them would send the session again.
    budget.tokens.or(budget.microdollars).map(|_| v1::Allowance {
        tokens: budget.tokens,
        microdollars: budget.microdollars,
        spent: Some(v1::Spend { tokens: used.tokens, microdollars: used.microdollars }),
    })
}

/// The turn's share of the run's budget, or what its Work has left if that is less.
fn share(situation: &Situation, turn: &Turn) -> Option<v1::Allowance> {
    let own = situation
        .members
        .get(&turn.member)
        .and_then(|it| it.works.iter().find(|own| Some(own.work.id) == turn.charged));
    let before = own.map_or(0, |own| own.usage.microdollars - turn.spent.microdollars);
    let of_work = turn.charged.and(situation.budget.work_microdollars).map(|limit| limit - before);
    let microdollars = turn.share.microdollars.into_iter().chain(of_work).min();
    turn.share.tokens.or(microdollars).map(|_| v1::Allowance {
        tokens: turn.share.tokens,
        microdollars,
        spent: None,
    })
}

/// A provider's own loop goes on only while a continuation would be due.
fn goal(situation: &Situation, session: &LiveSession, turn: &Turn) -> Option<String> {
    let own =
        situation.members.get(&turn.member)?.works.iter().find(|own| Some(own.work.id) == turn.charged)?;
    // What the member said in its last turn is no longer so once this one is planned.
    let is_waiting =
        turn.started && situation.is_waiting(turn.member, own.work.id) && turn.questions.is_empty();
    (session.fixed.driver == Driver::ProviderDriven && !situation.paused && !is_waiting)
        .then(|| prompt::goal(own.work.handle))
}

fn desired_control(control: &Control) -> v1::DesiredControl {
    v1::DesiredControl {
        id: control.id.to_string(),
        kind: v1::ControlKind::from(control.kind).into(),
        text: control.text.clone(),
        question_id: control.answers.map(|(question, _)| question.to_string()).unwrap_or_default(),
    }
}

pub fn session(
    team: &Team,
    situation: Option<&Situation>,
    session: LiveSession,
    turns: &[Turn],
    controls: &[Control],
) -> v1::DesiredSession {
    let (member, helper) = (team.member(session.member), team.helper(session.fixed.helper));
    let (in_use, node) = (session.fixed.on(session.fallback), helper.map(|helper| helper.node));
    let controls = controls.iter().filter(|own| {
        own.member == session.member && own.state == State::Pending && own.kind != Kind::Interrupt
    });
    let turn = turns.iter().find(|turn| turn.member == session.member).map(|turn| v1::DesiredTurn {
        id: turn.id.to_string(),
        team_run_id: turn.run.to_string(),
        member_run_id: turn.member_run.to_string(),
        prompt: turn.prompt.clone(),
        work: turn.work.map(|work| v1::TurnWork {
            id: work.id.to_string(),
            version: work.version.0,
            branch: team.branch(work.id, work.handle),
            title: one_line(&turn.title),
            is_begun: turn.is_begun,
            is_elsewhere: turn.is_begun && turn.helper_node != node,
            paths: match member.filter(|_| turn.paths.is_empty()) {
                Some(member) => paths::strings(&member.owned_paths),
                None => turn.paths.clone(),
            },
        }),
        delivers_work: turn.offered || turn.cause == Cause::Delivery,
        started: turn.started,
        interrupt: turn.interrupt,
        delivery_ids: turn.deliveries.iter().map(ToString::to_string).collect(),
        trace: turn.trace.clone(),
        allowance: situation.filter(|_| team.open_run() == Some(turn.run)).and_then(allowance),
        share: situation.filter(|_| team.open_run() == Some(turn.run)).and_then(|it| share(it, turn)),
        goal: situation.and_then(|situation| goal(situation, &session, turn)),
        stall_seconds: team.bounds.turn_stall.as_secs().try_into().unwrap_or(u32::MAX),
    });
    v1::DesiredSession {
        id: session.fixed.id.to_string(),
        team_id: team.id.to_string(),
        team: team.name.to_string(),
        member: session.member_name.to_string(),
        provider: in_use.provider.to_string(),
        model: in_use.model,
        is_helping: helper.is_some(),
        permission: v1::Permission::from(session.fixed.permission).into(),
        project_id: helper
            .map(|it| it.project)
            .or(team.project.as_ref().map(|it| it.id))
            .map(|id| id.to_string()),
        generation: session.generation.0,
        native_session_id: session.native_session_id,
        native_session_confirmed: session.native_confirmed,
        turn,
        in_run: team.run_is_open,
        recall: session.recall.iter().map(ToString::to_string).collect(),
        retired: team.archived || member.is_none(),
        controls: controls.map(desired_control).collect(),
        team_run_id: team.latest_run.map(|run| run.to_string()).unwrap_or_default(),
        member_run_id: member.and_then(|it| it.member_run).map(|id| id.to_string()).unwrap_or_default(),
    }
}
