//! Works out what a Team's sessions should be doing, starting the turns that the rules call for.

use std::time::Duration;

use harness_proto::{
    Result,
    ids::{MembershipId, RunId, TeamId},
    v1,
};

use super::{
    Service,
    command::{About, Call, Unit},
};
use crate::{
    domain::{
        prompt,
        team::Team,
        turn::{self, Decision},
    },
    identity::Credential,
    store::{self, session::LiveSession, turn::Turn},
};

#[derive(Default)]
pub struct Desired {
    pub sessions: Vec<v1::DesiredSession>,
    /// Set when a turn is waiting only for time to pass.
    pub ask_again_in: Option<Duration>,
}

impl Call {
    /// A daemon's call about one of its Teams.
    pub(super) fn by_node(credential: Credential, team: TeamId) -> Self {
        Self::new(credential, Some(v1::Scope { team: team.to_string(), ..Default::default() }), About::Team)
    }
}

impl Service {
    pub(super) async fn reconcile(&self, credential: Credential, team: TeamId) -> Result<Desired> {
        let (node, _) = credential.daemon()?;
        let mut desired = Desired::default();
        self.node_command(
            Call::by_node(credential, team),
            async |tx, team| {
                futures::try_join!(
                    store::session::live(tx, team, None),
                    store::turn::open(tx, team, None),
                    store::node::is_draining(tx, node),
                )
            },
            async |unit, (sessions, mut turns, draining)| {
                if let Some(run) = unit.team.open_run().filter(|_| !draining) {
                    desired.ask_again_in = unit.start_turns(run, &sessions, &mut turns).await?;
                }
                desired.sessions =
                    sessions.into_iter().map(|session| describe(&unit.team, session, &turns)).collect();
                Ok(())
            },
        )
        .await?;
        Ok(desired)
    }
}

impl Unit {
    /// Adds to `turns` one for each idle member that has a cause.
    async fn start_turns(
        &mut self,
        run: RunId,
        sessions: &[LiveSession],
        turns: &mut Vec<Turn>,
    ) -> Result<Option<Duration>> {
        let is_idle = |id: &MembershipId| {
            self.team.member(*id).is_some() && turns.iter().all(|turn| turn.member != *id)
        };
        let idle: Vec<MembershipId> = sessions.iter().map(|session| session.member).filter(is_idle).collect();
        if idle.is_empty() {
            return Ok(None);
        }
        let standings = store::turn::standings(&self.tx, self.team.id, run, idle).await?;
        let mut delays = Vec::new();
        for session in sessions {
            let (Some(standing), Some(member)) =
                (standings.get(&session.member), self.team.member(session.member))
            else {
                continue;
            };
            let (plan, member_run) = match (turn::next(standing), member.member_run) {
                (Decision::Start(plan), Some(member_run)) => (plan, member_run),
                (Decision::AskAgainIn(delay), _) => {
                    delays.push(delay);
                    continue;
                }
                _ => continue,
            };
            let (work, current) = futures::try_join!(
                store::work::get(&self.tx, self.team.id, plan.work.id),
                store::run::get(&self.tx, run)
            )?;
            let objective =
                (!session.briefed || standing.last_outcome.is_none()).then_some(&*current.objective);
            let turn = Turn {
                id: plan.id,
                run,
                member: member.id,
                member_run,
                work: Some(plan.work),
                delivers_work: plan.cause == turn::Cause::Delivery,
                deliveries: plan.deliveries.iter().map(|delivery| delivery.id).collect(),
                prompt: prompt::turn(
                    &self.team,
                    (!session.briefed).then_some(member),
                    objective,
                    &plan,
                    &work,
                ),
                started: false,
                interrupt: false,
            };
            self.tx.write_all(store::turn::insert(self.team.id, &turn, plan.continued));
            turns.push(turn);
        }
        Ok(delays.into_iter().min())
    }
}

fn describe(team: &Team, session: LiveSession, turns: &[Turn]) -> v1::DesiredSession {
    let turn = turns.iter().find(|turn| turn.member == session.member).map(|turn| v1::DesiredTurn {
        id: turn.id.to_string(),
        team_run_id: turn.run.to_string(),
        member_run_id: turn.member_run.to_string(),
        prompt: if turn.started { String::new() } else { turn.prompt.clone() },
        work: turn.work.map(|work| v1::TurnWork {
            id: work.id.to_string(),
            version: work.version.0,
            branch: team.branch(work.id, work.handle),
        }),
        delivers_work: turn.delivers_work,
        started: turn.started,
        interrupt: turn.interrupt,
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
        retired: team.archived || team.member(session.member).is_none(),
    }
}
