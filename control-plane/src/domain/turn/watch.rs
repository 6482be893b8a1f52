//! What the passing of time calls for: reminders, and alerts about a run that is finished, stalled or costly.

use std::time::Duration;

use harness_proto::ids::{MembershipId, MessageHandle};

use super::{Decision, MemberState, Outcome, Situation};
use crate::domain::{
    alert::{self, Alert, Kind},
    delivery::{Class, Delivery, Reminder},
    loop_counters::Told,
    session::Hold,
    team::{Member, Team},
};

impl Decision {
    pub(super) fn watch(&mut self, team: &Team, situation: &Situation) {
        if let Some(gauge) = situation.budget.nearly_reached(situation.used()).filter(|_| !situation.warned) {
            let to = team.members.iter().filter(|member| team.governed_by(member)).map(|member| member.id);
            self.alerts.push(Alert::new(
                Kind::BudgetWarning,
                to.collect(),
                team.id.0,
                format!("The run has used {gauge}."),
            ));
        }
        for delivery in &situation.deliveries {
            self.remind(team, situation, delivery, team.bounds.reminder_for(delivery.urgency));
        }

        self.notice_movement(team, situation);
        let in_turn =
            !self.turns.is_empty() || situation.members.values().any(|state| state.live_turn().is_some());
        let about_to_move =
            self.held_back || self.alerts.iter().any(|alert| alert.kind != Kind::BudgetWarning);
        if !situation.has_unfinished_work && !in_turn && !about_to_move {
            self.report_finish(team, situation);
        }
        // A managed Host's run is not over until it says so, even with nothing on the board.
        let expected_to_move = situation.has_unfinished_work
            || (team.host_is_agent() && self.counters.finish_told != Told::Owners);
        if expected_to_move && self.counters.stall_told != Told::Owners {
            let at_work = |state: &MemberState| {
                state.live_turn().is_some_and(|turn| !turn.standing_still)
                    || state.hold == Some(Hold::Attached)
            };
            let at_work =
                !self.turns.is_empty() || situation.node_is_busy || situation.members.values().any(at_work);
            // Nobody would hear that a member is waiting for its limit to reset.
            let at_work = at_work || (situation.unattended && self.retry_in.is_some());
            let moving =
                (at_work && situation.node_online) || situation.runner_is_busy || !self.alerts.is_empty();
            let quiet_for = if moving { Duration::ZERO } else { situation.quiet_for };
            if !moving && self.is_at_rest(team, situation) {
                self.report_stall(team, situation, "Nothing more can happen without you.".to_owned());
            } else if self.is_over(quiet_for, team.bounds.stall) {
                let span = harness_proto::text::span(team.bounds.stall);
                self.report_stall(team, situation, format!("Nothing has moved for {span}."));
            }
        }
    }

    /// For a run that is meant to come to rest by itself: whether it is certain that it has. That is never so while
    /// others than the Team's Node could move it on.
    fn is_at_rest(&self, team: &Team, situation: &Situation) -> bool {
        let has_others = situation.has_jobs || team.members.iter().any(Member::is_ticketed);
        let is_still =
            situation.members.values().all(|state| state.live_turn().is_none_or(|turn| turn.asking));
        (situation.unattended || situation.closing)
            && situation.node_online
            && is_still
            && !has_others
            && !self.held_back
            && self.reminded.is_empty()
    }

    /// A stall is over once a member is at its Work again. A managed Host that has had its turn to deal with this one
    /// does not get another for the next, unless there has been progress in between.
    fn notice_movement(&mut self, team: &Team, situation: &Situation) {
        let is_at_work = |(id, state): (&MembershipId, &MemberState)| {
            let has_turn = state.live_turn().is_some_and(|turn| !turn.standing_still)
                || self.turns.iter().any(|plan| plan.member == *id);
            has_turn && *id != team.host && !state.works.is_empty()
        };
        let settled = if team.host_is_agent() { Told::Host } else { Told::Nobody };
        let is_reported = self.counters.stall_told > settled
            || situation.inbox(team.host).any(|own| own.class == Class::Alert(Kind::Stall));
        if is_reported && situation.node_online && situation.members.iter().any(is_at_work) {
            self.counters.stall_told = self.counters.stall_told.min(settled);
            self.lapsed.push((Kind::Stall, team.id.0));
        }
    }

    /// Whether `patience` has run out. If not, the run is looked at again when it will have.
    pub(super) fn is_over(&mut self, waited: Duration, patience: Duration) -> bool {
        let left = patience.saturating_sub(waited);
        self.look_again_in = self.look_again_in.into_iter().chain((!left.is_zero()).then_some(left)).min();
        left.is_zero()
    }

    fn remind(&mut self, team: &Team, situation: &Situation, delivery: &Delivery, patience: Duration) {
        let Class::Mail(kind) = delivery.class else { return };
        let is_due_now = delivery.reminder == Reminder::None && has_left_unanswered(situation, delivery);
        let patience = if is_due_now { Duration::ZERO } else { patience };
        if !(is_due_now || (delivery.lasts && delivery.is_outstanding()))
            || delivery.reminder == Reminder::Escalated
        {
            return;
        }
        let waited = match situation.members.get(&delivery.to) {
            Some(state) if state.turn.is_some() || state.hold.is_some() || delivery.is_to_push() => {
                return;
            }
            Some(_) if self.turns.iter().any(|plan| plan.member == delivery.to) => return,
            Some(state) => delivery.age.min(state.history.rested),
            None => delivery.age,
        };
        if !self.is_over(waited, patience) {
            return;
        }
        let reminder = if delivery.reminder == Reminder::None { Reminder::Due } else { Reminder::Escalated };
        self.reminded.push(Delivery { reminder, ..delivery.clone() });
        let to = alert::above(team, delivery.to);
        if reminder == Reminder::Escalated && !to.is_empty() {
            let (recipient, sender) =
                (team.name_of(delivery.to), delivery.from.map_or("an outsider", |id| team.name_of(id)));
            let text = format!(
                "{recipient} was reminded, and has still not acknowledged {sender}'s {kind} {}.",
                MessageHandle(delivery.seq.0)
            );
            self.alerts.push(Alert::new(Kind::Unacknowledged, to, delivery.id.0, text));
        }
    }

    /// The Host hears once. If it is an agent and leaves the run open, the owners do.
    fn report_finish(&mut self, team: &Team, situation: &Situation) {
        let left_it = team.host_is_agent() && situation.questions(team.host).next().is_none();
        let (told, to, text) = match (self.counters.finish_told, situation.has_finished_work) {
            (Told::Nobody, true) => {
                (Told::Host, vec![team.host], "All the Work is final. Complete the run, or add more.")
            }
            (Told::Host, true) if left_it => (
                Told::Owners,
                alert::above(team, team.host),
                "All the Work is final, and the Host has left the run open.",
            ),
            (Told::Nobody | Told::Host, false) if left_it => {
                (Told::Owners, alert::above(team, team.host), "The Host has put no Work on the board.")
            }
            _ => return,
        };
        self.counters.finish_told = told;
        self.alerts.push(Alert::new(Kind::BoardFinished, to, team.id.0, text));
    }

    fn report_stall(&mut self, team: &Team, situation: &Situation, text: String) {
        let host_first = self.counters.stall_told == Told::Nobody && situation.has_unfinished_work;
        let to = if host_first { vec![team.host] } else { alert::above(team, team.host) };
        self.counters.stall_told = if host_first { Told::Host } else { Told::Owners };
        if !to.is_empty() {
            self.alerts.push(Alert::new(Kind::Stall, to, team.id.0, text));
        }
    }
}

/// Whether a managed member has ended its turn owing this a reply, and is not itself waiting for anything.
fn has_left_unanswered(situation: &Situation, delivery: &Delivery) -> bool {
    let history = situation.members.get(&delivery.to).map(|state| &state.history);
    delivery.is_owed()
        && history.is_some_and(|it| {
            it.last_outcome == Some(Outcome::Completed) && it.wait.is_none() && it.held.is_none()
        })
        && situation.questions(delivery.to).all(|asked| asked.seq < delivery.seq)
        && situation.linked_waits.iter().all(|wait| wait.member != delivery.to)
}
