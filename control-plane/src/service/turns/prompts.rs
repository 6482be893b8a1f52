//! Makes a turn of a plan: moves the Work that the plan sets aside, gives or brings back, and reads all that its prompt tells.

use futures::future::try_join_all;
use harness_proto::{
    Error, Result,
    ids::{DeliveryId, RunId, WorkId},
    text::clip,
};

use crate::{
    domain::{
        alert,
        delivery::{Class, DeliveryContent},
        paths,
        prompt::{self, Assignment, Material, Review},
        team::{Actor, InTurn, Member, Team},
        turn::{MemberState, Plan, Share, Situation},
        work::{Change, Work, waiting},
    },
    service::call::TeamTx,
    store::{self, read_if, session::LiveSession, turn::Turn},
};

/// Of a Work's context: what Insights are matched against, with its title.
const SEARCH_BYTES: usize = 1000;

impl TeamTx {
    /// It reads nothing that this transaction has yet to write, so that it can be tried without the lock.
    pub(super) async fn draft_turn(
        &mut self,
        run: RunId,
        situation: &Situation,
        sessions: &[LiveSession],
        plan: &Plan,
        share: Share,
    ) -> Result<Turn> {
        if let Some(waits) = self.find_work(plan.sets_aside).await? {
            self.move_by(|team, work| waiting::set_aside(team, work, "it waits for an answer"), waits);
        }
        let work = match self.find_work(plan.work.map(|work| work.id)).await? {
            Some(work) if plan.brings_back => Some(self.move_by(waiting::bring_back, work)),
            Some(work) if plan.gives => {
                Some(self.move_by(|team, work| waiting::give(team, work, team.member(plan.member)?), work))
            }
            work => work,
        };
        let unknown = || Error::internal("a turn was planned for a member that is not in the run");
        let member = self.team.member(plan.member).ok_or_else(unknown)?;
        let MemberState { history, blocked, .. } = situation.members.get(&member.id).ok_or_else(unknown)?;
        // A provider that keeps no session remembers nothing.
        let is_briefed = |session: &LiveSession| {
            session.member == member.id && session.briefed && session.native_session_id.is_some()
        };
        let with_briefing = !sessions.iter().any(is_briefed);
        let is_run_new = history.last_outcome.is_none()
            || situation
                .inbox(member.id)
                .any(|delivery| delivery.class == Class::Alert(alert::Kind::Objective));
        let needs_objective = with_briefing || is_run_new || work.is_some() || member.id == self.team.host;

        let (assignment, objective, contents, owed, board) = futures::try_join!(
            self.assignment(member, work),
            read_if(needs_objective, async { Ok(Some(store::run::get(&self.db, run).await?.objective)) }),
            self.contents(situation, &plan.deliveries),
            self.contents(situation, &plan.owed),
            self.board_for(member, run),
        )?;
        let reviews =
            contents.iter().filter(|content| prompt::asks_for_review(content)).filter_map(|it| it.work);
        let reviews: Vec<WorkId> = reviews.map(|work| work.id).take(prompt::MOST_REVIEWS).collect();
        let material = Material {
            plan,
            history,
            with_briefing,
            is_run_new,
            unattended: situation.unattended,
            objective: objective.as_deref(),
            board: board.as_ref(),
            assignment: assignment.as_ref(),
            contents: &contents,
            owed: &owed,
            blocked,
            reviews: &self.reviews(member, reviews).await?,
        };
        let (prompt, deliveries) = prompt::turn(&self.team, member, &material);
        let work = assignment.map(|assignment| assignment.work);
        Ok(Turn {
            id: plan.id,
            run,
            member: member.id,
            member_run: member.member_run.ok_or_else(unknown)?,
            cause: plan.cause,
            work: work.as_ref().map(Into::into),
            offered: plan.offered,
            charged: plan.work.filter(|_| !plan.offered).map(|work| work.id),
            seen: work.as_ref().map(|work| work.version),
            title: work.as_ref().map(|work| work.terms.title.clone()).unwrap_or_default(),
            paths: work.as_ref().map(|work| paths::strings(&work.terms.paths)).unwrap_or_default(),
            spent: Default::default(),
            deliveries,
            prompt,
            started: false,
            priced: false,
            stalled: false,
            flagged: false,
            questions: Vec::new(),
            interrupt: false,
            share,
            is_begun: work.as_ref().is_some_and(|it| {
                it.usage.turns > 0 || it.submission.candidate.is_some() || it.original.is_some()
            }),
            helper_node: work.as_ref().and_then(|work| work.helper_node),
            trace: work.and_then(|work| work.trace),
        })
    }

    pub(super) fn move_by(&mut self, rule: impl FnOnce(&Team, &Work) -> Option<Change>, work: Work) -> Work {
        let Some(change) = rule(&self.team, &work) else { return work };
        self.save(Actor::Harness, Some(&work), &change);
        change.work
    }

    async fn contents(&self, situation: &Situation, ids: &[DeliveryId]) -> Result<Vec<DeliveryContent>> {
        let (tx, team) = (&self.db, self.team.id);
        let deliveries = situation.deliveries.iter().filter(|delivery| ids.contains(&delivery.id));
        let (mut contents, messages) = futures::try_join!(
            read_if(!ids.is_empty(), store::delivery::contents(tx, team, ids.to_vec())),
            store::message::delivered_by(tx, team, deliveries),
        )?;
        DeliveryContent::enclose(&mut contents, messages);
        Ok(contents)
    }

    async fn reviews(&self, reviewer: &Member, works: Vec<WorkId>) -> Result<Vec<Review>> {
        let (tx, team) = (&self.db, self.team.id);
        let with_mail = async |work: Work| {
            let mail = store::message::latest(tx, team, work.id.0, reviewer.id, prompt::MOST_SAID);
            Ok(Review { conversation: mail.await?, work })
        };
        try_join_all(store::work::get_all(tx, team, works).await?.into_iter().map(with_mail)).await
    }

    async fn assignment(&self, member: &Member, work: Option<Work>) -> Result<Option<Assignment>> {
        let (Some(work), tx, team) = (work, &self.db, self.team.id) else { return Ok(None) };
        let needed =
            work.dependencies.iter().rev().take(prompt::MOST_DEPENDENCIES).map(|link| link.id).collect();
        let others = self.team.members.iter().filter(|other| other.id != member.id).filter_map(|other| {
            match other.turn {
                InTurn::About(handle) => Some(handle),
                _ => other.working_on,
            }
        });
        let topic = format!("{} {}", work.terms.title, clip(&work.terms.context, SEARCH_BYTES));
        let (dependencies, under_way, insights, conversation) = futures::try_join!(
            store::work::get_all(tx, team, needed),
            store::work::with_handles(tx, team, others.take(prompt::MOST_NEIGHBOURS).collect()),
            store::insight::matching(tx, &topic, prompt::MOST_INSIGHTS),
            store::message::latest(tx, team, work.id.0, member.id, prompt::MOST_SAID),
        )?;
        Ok(Some(Assignment { work, dependencies, under_way, insights, conversation }))
    }
}
