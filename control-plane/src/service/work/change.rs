//! How a change to a Work is stored, with all that follows from it.

use harness_proto::{
    Result,
    ids::{TeamId, WorkId},
};

use crate::{
    domain::{
        alert::{self, Alert},
        delivery::Notice,
        event::EventKind,
        team::{Actor, InTurn, Member},
        work::{Change, Status, Work, judging, waiting},
    },
    service::call::{Dirty, TeamTx},
    store,
};

impl TeamTx {
    /// Stores a change and its consequence, keeps the alerts in step, and returns the Work as it then is.
    pub(crate) async fn carry_out(
        &mut self,
        actor: Actor<'_>,
        before: &Work,
        change: Change,
    ) -> Result<Work> {
        self.save(actor, Some(before), &change);
        let consequence = judging::consequence(&self.team, &change);
        consequence.as_ref().inspect(|next| self.save(Actor::Harness, Some(&change.work), next));
        let is_settled = change.settles.is_some() || consequence.is_some();
        let work = consequence.unwrap_or(change).work;

        let old = if is_settled { Vec::new() } else { alert::of_work(&self.team, before) };
        let new = alert::of_work(&self.team, &work);
        let is_in =
            |alerts: &[Alert], one: &Alert| alerts.iter().any(|it| (it.kind, &it.to) == (one.kind, &one.to));
        let lapsed = old.iter().filter(|alert| !is_in(&new, alert));
        self.db.write_all(lapsed.map(|alert| store::delivery::withdraw(self.team.id, alert)));
        for mut alert in new.into_iter().filter(|alert| !is_in(&old, alert)) {
            // The Work does not remember who blocked it.
            if alert.kind == alert::Kind::Blocked {
                alert.quote = Some((actor.name().to_string(), work.reason.clone()));
            }
            // Whoever made the change needs no waking by it, unless it is to review what it has not yet seen.
            alert.by = actor.id().filter(|_| alert.kind != alert::Kind::ReviewRequested);
            self.alert(&alert);
        }

        if work.status() != before.status() {
            self.follow_delegation(&work).await?;
        }
        if work.dependencies != before.dependencies || (work.status().is_final() && !work.is_ready()) {
            self.rank().await?;
        }
        if before.has_commit(&self.team) || work.has_commit(&self.team) {
            self.mark(Dirty::Node);
        }
        if work.status().is_final() && !self.finish(actor, &work).await? {
            self.supervise_now().await?;
        }
        Ok(work)
    }

    /// Writes a change: its event, the Work, the deliveries and the interrupt. `before` is `None` for new Work.
    pub(crate) fn save(&mut self, actor: Actor<'_>, before: Option<&Work>, change: &Change) {
        let (team, work) = (self.team.id, &change.work);
        let seq = self.record(actor.name(), change.event, Some(work.into()), &*change.detail);
        if before.is_none_or(|before| before.terms != work.terms) {
            self.index(&[&work.terms.title, &work.terms.context, &work.terms.completion_criteria]);
        }
        let at_it = self.team.owner_of(work).filter(|it| !it.is_ci() && work.status() == Status::InProgress);
        self.team.set_working_on(work.handle, at_it.map(|owner| owner.id));
        if let Actor::Member(actor) = actor
            && work.status() == Status::InProgress
            && work.is_owned_by(actor)
            && self.team.member(actor.id).is_some_and(|member| member.turn != InTurn::No)
        {
            self.db.write(store::usage::charge_to(team, actor.id, work.id));
            self.note_branch_node(work.id, actor.helper());
            self.team.set_turn(actor.id, InTurn::About(work.handle));
        }
        if let Some(actor) = actor.id().and_then(|id| self.team.member(id))
            && actor.turn == InTurn::About(work.handle)
        {
            self.db.write(store::turn::set_seen(team, actor.id, Some(work.version)));
        }
        let is_ci = |id| self.team.member(id).is_some_and(Member::is_ci);
        let tx = &mut self.db;
        tx.write(if before.is_some() {
            store::work::save_state(work, seq, work.owner().is_some_and(|owner| is_ci(owner.id)))
        } else {
            store::work::insert(team, work, seq)
        });
        if before.is_some_and(|before| before.terms != work.terms) {
            tx.write(store::work::save_terms(work));
        }
        if before.map_or(&[][..], |before| &before.dependencies) != work.dependencies {
            tx.write(store::work::save_dependencies(team, work));
        }
        let logs = change.logs.iter().filter(|(_, log)| !log.is_empty());
        tx.write_all(logs.map(|(gate, log)| store::gate_log::save(team, work.id, gate, log.clone())));
        tx.write_all(change.settles.map(|state| store::delivery::settle(team, work.id, state)));
        if before.is_some_and(Work::is_stranded) && !work.is_stranded() {
            tx.write(store::delivery::resolve(team, &[alert::Kind::DependencyCancelled], Some(work.id.0)));
        }
        if before.is_some() && change.notices.iter().any(|notice| notice.kind.gives_work()) {
            tx.write(store::delivery::release_hold(team, work.id));
        }
        if matches!(change.event, EventKind::WorkUpdated | EventKind::WorkDependenciesChanged) {
            tx.write(store::delivery::resolve(team, &[alert::Kind::NoProgress], Some(work.id.0)));
        }
        let last_owner = before.and_then(|before| self.team.owner_of(before));
        let is_let_go = work.owner().is_none() && change.event != EventKind::WorkTakenBack;
        let let_go = last_owner.filter(|owner| owner.session().is_some() && is_let_go);
        tx.write_all(let_go.map(|owner| store::work::decline(work.id, owner.id)));
        if let Some(owner) = change.interrupts {
            // Any turn of its owner is about Work in progress. Otherwise, only a turn that was started for it is.
            let started = before.is_some_and(|before| before.status() == Status::InProgress);
            tx.write(store::turn::interrupt(team, Some(owner), (!started).then_some(work.id)));
        }
        // A runner reads the board, and no inbox.
        let notices: Vec<&Notice> = change.notices.iter().filter(|notice| !is_ci(notice.to)).collect();
        for notice in notices {
            self.queue(notice.delivery(seq, actor, work));
        }
    }

    /// Its branch is now worked on by an agent of that helper's, or of the Team's own.
    pub(crate) fn note_branch_node(&mut self, work: WorkId, helper: Option<TeamId>) {
        let node = self.team.helper(helper).map(|helper| helper.node);
        self.db.write_all((!self.team.helpers.is_empty()).then(|| store::work::set_helper_node(work, node)));
    }

    /// Resumes Work that is blocked on other Work, now that that is done.
    pub(crate) async fn unblock(&mut self, blocked: Work) -> Result<Work> {
        let Some(change) = waiting::unblock(&self.team, &blocked) else { return Ok(blocked) };
        self.save(Actor::Harness, Some(&blocked), &change);
        self.follow_delegation(&change.work).await.map(|()| change.work)
    }

    /// Counts final Work, and records what it means for the Work that depends on it. True if any other is left.
    async fn finish(&mut self, actor: Actor<'_>, work: &Work) -> Result<bool> {
        self.team.counters.note_outcome(work.status());
        self.db.write(store::run::count_finished(work.run, work.status()));
        if work.status() == Status::Done {
            self.note_reverted(work).await?;
            let has_tests = work.assessment.landed.is_some() && !work.tests_to_try().is_empty();
            self.db.write_all(has_tests.then(|| store::result::ask_to_try_tests(work.id)));
        }
        if work.status() == Status::Cancelled {
            self.withdraw_authorizations(actor, Some(work.id), &format!("{} is cancelled", work.handle))
                .await?;
        }
        let (dependents, any_left) = futures::try_join!(
            store::work::dependents(&self.db, self.team.id, work.id),
            store::work::any_unfinished(&self.db, self.team.id, work.id),
        )?;
        for (dependent, otherwise_ready, is_blocked) in dependents {
            let kind = match work.status() {
                Status::Cancelled => EventKind::WorkDependencyCancelled,
                _ if otherwise_ready => EventKind::WorkReady,
                _ => continue,
            };
            let detail = format!("{} is {}", work.handle, work.status());
            let seq = self.record(actor.name(), kind, Some(dependent), detail);
            self.db.write(store::work::set_ready(dependent.id, kind == EventKind::WorkReady, seq));
            if kind == EventKind::WorkDependencyCancelled {
                self.alert(&alert::dependency_cancelled(&self.team, actor, dependent, work.summary()));
            } else if is_blocked {
                self.db.flush().await?;
                self.unblock(store::work::get(&self.db, self.team.id, dependent.id).await?).await?;
            }
        }
        Ok(any_left)
    }
}
