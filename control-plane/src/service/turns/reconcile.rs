//! Works out what a Team's sessions should be doing, starting the turns that the rules call for.

use std::{sync::Arc, time::Duration};

use harness_proto::{
    Error, Result,
    ids::{RunId, TeamId},
    v1,
};

use prost::Message;

use crate::{
    domain::{
        alert,
        control::{Control, Kind, State},
        delivery::Class,
        prompt::{self, Material},
        team::{Driver, Team},
        turn::{Cause, Plan, Situation},
    },
    identity::Credential,
    service::{
        Service,
        call::{entry::Call, team_tx::TeamTx},
        landing::job,
    },
    store::{self, session::LiveSession, turn::Turn},
};

#[derive(Default)]
pub struct Desired {
    pub sessions: Vec<v1::DesiredSession>,
    pub repository: Option<v1::DesiredRepository>,
    pub queries: Vec<v1::Errand>,
    /// Set when a turn is waiting only for time to pass.
    pub ask_again_in: Option<Duration>,
}

impl Service {
    pub(crate) async fn reconcile(self: &Arc<Self>, credential: Credential, team: TeamId) -> Result<Desired> {
        let mut desired = Desired::default();
        Call::new(self, credential)
            .in_team(team)
            .node_command(
                async |tx, team| {
                    futures::try_join!(
                        store::session::live(tx, team, None),
                        store::turn::open(tx, team, None),
                        store::situation::load(tx, team),
                        store::control::unsettled(tx, team, None),
                        store::node_query::unanswered(tx, team),
                        store::integration::get(tx, team),
                        store::work::with_jobs(tx, team),
                    )
                },
                async |tx, (mut sessions, mut turns, situation, controls, queries, integration, works)| {
                    let succession = match integration.as_ref().is_some_and(|it| it.sync.is_some()) {
                        true => store::succession::get(&tx.db, team).await?.map(|(_, succession)| succession),
                        false => None,
                    };
                    desired.repository =
                        integration.and_then(|it| job::describe(&tx.team, it, &works, succession));
                    if let Some((run, situation)) = tx.team.open_run().zip(situation.as_ref()) {
                        let decision = tx.supervise(situation, true).await?;
                        desired.ask_again_in = decision.retry_in;
                        tx.refresh_sessions(&mut sessions, &decision.turns);
                        let drafts =
                            decision.turns.iter().map(|plan| tx.draft_turn(run, situation, &sessions, plan));
                        for turn in futures::future::try_join_all(drafts).await? {
                            tx.db.write(store::turn::insert(team, &turn));
                            turns.push(turn);
                        }
                        turns
                            .iter_mut()
                            .for_each(|turn| turn.interrupt |= decision.pause.is_some_and(|p| p.interrupt));
                    }
                    let describe =
                        |session| describe(&tx.team, situation.as_ref(), session, &turns, &controls);
                    desired.sessions = sessions.into_iter().map(describe).collect();
                    desired.queries =
                        queries.iter().filter_map(|bytes| v1::Errand::decode(&**bytes).ok()).collect();
                    Ok(())
                },
            )
            .await?;
        Ok(desired)
    }
}

impl TeamTx {
    /// In a Team that asks for it, a turn that brings new Work begins a fresh native session.
    fn refresh_sessions(&mut self, sessions: &mut [LiveSession], plans: &[Plan]) {
        for plan in plans
            .iter()
            .filter(|plan| self.team.fresh_sessions && (plan.offered || plan.cause == Cause::Delivery))
        {
            let is_used = |session: &&mut LiveSession| {
                session.last_work.is_some_and(|last| plan.work.is_some_and(|work| work.id != last))
            };
            if let Some(session) =
                sessions.iter_mut().find(|session| session.member == plan.member).filter(is_used)
            {
                session.forget_native();
                self.db.write(store::session::save(session));
            }
        }
    }

    /// Reads what the plan refers to, and writes the prompt.
    async fn draft_turn(
        &self,
        run: RunId,
        situation: &Situation,
        sessions: &[LiveSession],
        plan: &Plan,
    ) -> Result<Turn> {
        let (tx, team) = (&self.db, &self.team);
        let unknown = || Error::internal("a turn was planned for a member that is not in the run");
        let member = team.member(plan.member).ok_or_else(unknown)?;
        let last_outcome = situation.members.get(&member.id).ok_or_else(unknown)?.history.last_outcome;
        let with_briefing = !sessions.iter().any(|session| session.member == member.id && session.briefed);
        let is_told_to_host =
            situation.inbox(member.id).any(|d| d.class == Class::Alert(alert::Kind::Objective));

        let work = async {
            let Some(work) = plan.work else { return Ok(None) };
            store::work::get(tx, team.id, work.id).await.map(Some)
        };
        let objective = async {
            if !(with_briefing || last_outcome.is_none() || is_told_to_host) {
                return Ok(None);
            }
            store::run::get(tx, run).await.map(|run| Some(run.objective))
        };
        let planned =
            situation.deliveries.iter().filter(|delivery| plan.deliveries.contains(&delivery.id)).collect();
        let (work, objective, mut letters, mut messages, board) = futures::try_join!(
            work,
            objective,
            store::delivery::letters(tx, team.id, plan.deliveries.clone()),
            store::message::delivered_by(tx, team.id, planned),
            self.board_for(member, run),
        )?;
        letters.iter_mut().for_each(|letter| letter.message = messages.remove(&letter.delivery.topic));
        let material = Material {
            plan,
            with_briefing,
            last_outcome,
            objective: objective.as_deref(),
            board: board.as_deref(),
            work: work.as_ref(),
            letters: &letters,
        };
        let (prompt, deliveries) = prompt::turn(team, member, &material);
        Ok(Turn {
            id: plan.id,
            run,
            member: member.id,
            member_run: member.member_run.ok_or_else(unknown)?,
            cause: plan.cause,
            work: plan.work,
            offered: plan.offered,
            charged: plan.work.filter(|_| !plan.offered).map(|work| work.id),
            spent: Default::default(),
            deliveries,
            prompt,
            started: false,
            priced: false,
            stalled: false,
            flagged: false,
            questions: Vec::new(),
            interrupt: false,
            trace: work.and_then(|work| work.trace),
        })
    }
}

fn allowance(situation: &Situation) -> Option<v1::Allowance> {
    let (budget, used) = (situation.budget, situation.used());
    // Without a limit the sums are left out, because every change to them would send the session again.
    budget.tokens.or(budget.microdollars).map(|_| v1::Allowance {
        tokens: budget.tokens,
        microdollars: budget.microdollars,
        spent: Some(v1::Spend { tokens: used.tokens, microdollars: used.microdollars }),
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

fn describe(
    team: &Team,
    situation: Option<&Situation>,
    session: LiveSession,
    turns: &[Turn],
    controls: &[Control],
) -> v1::DesiredSession {
    let member = team.member(session.member);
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
            branch: team.branch(work.id, work.handle).filter(|_| !turn.offered),
        }),
        delivers_work: turn.offered || turn.cause == Cause::Delivery,
        started: turn.started,
        interrupt: turn.interrupt,
        delivery_ids: turn.deliveries.iter().map(ToString::to_string).collect(),
        trace: turn.trace.clone(),
        allowance: situation.filter(|_| team.open_run() == Some(turn.run)).and_then(allowance),
        goal: situation.and_then(|situation| goal(situation, &session, turn)),
        stall_seconds: team.bounds.turn_stall.as_secs().try_into().unwrap_or(u32::MAX),
    });
    v1::DesiredSession {
        id: session.fixed.id.to_string(),
        team_id: team.id.to_string(),
        team: team.name.to_string(),
        member: session.member_name.to_string(),
        provider: session.fixed.provider.to_string(),
        model: session.fixed.model,
        permission: v1::Permission::from(session.fixed.permission).into(),
        project_id: team.project.as_ref().map(|project| project.id.to_string()),
        generation: session.generation.0,
        native_session_id: session.native_session_id,
        native_session_confirmed: session.native_confirmed,
        turn,
        in_run: team.run_is_open,
        recall: session.recall.iter().map(ToString::to_string).collect(),
        retired: team.archived || member.is_none(),
        controls: controls.map(desired_control).collect(),
        team_run_id: team.latest_run.map(|run| run.to_string()).unwrap_or_default(),
        member_run_id: member
            .and_then(|member| member.member_run)
            .map(|id| id.to_string())
            .unwrap_or_default(),
    }
}
