//! The turn rules, as one function: [`decide`]. No turn starts without a cause, every repetition has a bound, and
//! no run stops moving without somebody being told.

mod cause;
mod history;
mod moves;
mod shares;
#[cfg(test)]
mod simulation;
mod situation;
#[cfg(test)]
mod table;
mod watch;

use std::time::Duration;

use harness_proto::ids::{DeliveryId, MembershipId, TeamId, TurnId, WorkId};

use uuid::Uuid;

use self::{cause::Verdict, shares::Dealer};
pub use self::{
    history::{Continued, Failing, Fault, History, Outcome},
    moves::Move,
    shares::Share,
    situation::{Away, Candidate, HelperState, LinkedWait, MemberState, OpenTurn, Shared, Situation},
};
use super::{
    alert::{self, Alert},
    budget::Usage,
    delivery::Delivery,
    event::Subject,
    loop_counters::LoopCounters,
    run::{self, PauseReason},
    team::{Member, Team},
    words,
};

words! {
    /// Why a turn is given. If there are several reasons, the first of these counts.
    pub enum Cause {
        /// Work is handed over.
        Delivery,
        /// An alert, or mail from a person.
        News,
        /// Mail from agents.
        Mail,
        Offer,
        /// The way is clear again: the run has opened or resumed, the member is reopened, its limit has reset, or Work
        /// that was set aside has its answer.
        Cleared,
        Continuation,
        Retry,
        Recovery,
    }
}

/// A turn to be started.
#[derive(Clone, Debug)]
pub struct Plan {
    pub id: TurnId,
    pub member: MembershipId,
    pub cause: Cause,
    pub work: Option<Subject>,
    /// `work` is unowned, and becomes the member's if it begins on it.
    pub offered: bool,
    /// `work` is unowned, and becomes the member's as the turn starts.
    pub gives: bool,
    /// The member's Work in progress, which waits for an answer and makes way for `work`.
    pub sets_aside: Option<WorkId>,
    /// `work` was set aside, and is now in progress again.
    pub brings_back: bool,
    /// The member still needs an answer before it goes on with `work`.
    pub unanswered: bool,
    /// What the prompt is to carry. If not all of it fits, the end is left for later.
    pub deliveries: Vec<DeliveryId>,
    /// More is waiting than that.
    pub has_more: bool,
    /// The mail that it has had before, and still owes a reply.
    pub owed: Vec<DeliveryId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub reason: PauseReason,
    pub interrupt: bool,
}

/// Everything that is to be done about a run now.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub turns: Vec<Plan>,
    /// The members whose turns wait for an answer while there is other Work for them.
    pub interrupts: Vec<MembershipId>,
    pub histories: Vec<(MembershipId, History)>,
    pub moves: Vec<(WorkId, Move)>,
    /// The members that leave their fallbacks for their own providers.
    pub go_back: Vec<MembershipId>,
    /// The helpers whose Nodes have gone offline (true), or have come back.
    pub missing: Vec<(TeamId, bool)>,
    /// For the turns that start, and for those that need another.
    pub shares: Vec<(MembershipId, Share)>,
    pub alerts: Vec<Alert>,
    /// The alerts that no longer hold, by kind and topic.
    pub lapsed: Vec<(alert::Kind, Uuid)>,
    /// Unacknowledged mail, with the next stage of its reminder.
    pub reminded: Vec<Delivery>,
    pub pause: Option<Pause>,
    pub counters: LoopCounters,
    /// When a failed turn may be tried again.
    pub retry_in: Option<Duration>,
    /// When a reminder or a stall alert will be due, if nothing happens first.
    pub look_again_in: Option<Duration>,
    /// Some member has cause for a turn that it cannot have yet.
    held_back: bool,
}

/// With `may_start` false it only watches, as it does while the Team's Node cannot take turns.
pub fn decide(team: &Team, situation: &Situation, may_start: bool) -> Decision {
    let mut decision = Decision { counters: team.counters, ..Decision::default() };
    let mut dealer = Dealer::new(team, situation);
    decision.shares = dealer.top_up(situation);
    if situation.paused {
        return decision;
    }
    if let Some(gauge) = situation.budget.spent(situation.used()) {
        decision.pause(team, PauseReason::Budget, true, &format!("it has used {gauge}"));
        return decision;
    }
    decision.watch_helpers(team, situation);
    decision.plan_turns(team, situation, dealer, may_start && !situation.draining && !situation.opening);
    if decision.pause.is_none() {
        decision.watch(team, situation);
    }
    decision
}

impl Decision {
    fn plan_turns(&mut self, team: &Team, situation: &Situation, mut dealer: Dealer, may_start: bool) {
        let mut on_offer: Vec<WorkId> = situation.members.values().filter_map(|s| s.turn?.offered).collect();
        let mut used = situation.used();
        used.turns +=
            situation.members.values().filter(|s| s.turn.is_some_and(|turn| !turn.started)).count() as i64;
        // A turn whose Work waits for a checker may yet bear fruit, and so may the running turns of a large pool.
        let is_at_it = |member: &&Member| {
            member.pool.is_some()
                && situation.members.get(&member.id).is_some_and(|it| it.live_turn().is_some())
        };
        let mut hopeful = situation.queued + team.members.iter().filter(is_at_it).count() as i64;

        for member in &team.members {
            let Some(state) =
                situation.members.get(&member.id).filter(|it| it.hold.is_none() || it.away.is_some())
            else {
                continue;
            };
            if self.prepare(team, member, situation, state) {
                continue;
            }
            let offer = situation.offer_for(team, member, &on_offer);
            if let Some(turn) = state.turn {
                let can_move_on = turn.asking && cause::has_other_work(situation, member.id, state, offer);
                self.interrupts.extend((can_move_on && may_start).then_some(member.id));
                self.held_back |= can_move_on;
                continue;
            }
            let (verdict, muted) = cause::next(
                team,
                member,
                situation,
                state,
                offer,
                self.counters.mail_turns >= team.bounds.mail_turns,
            );
            if muted {
                self.report_loop(team);
            }
            match verdict {
                Verdict::Rest => self.relieve(team, member, state),
                Verdict::Later(delay) => {
                    self.held_back = true;
                    self.retry_within(delay);
                }
                Verdict::GiveUp(alert, history) => {
                    if !self.pass_on(team, member, state, &alert) {
                        self.alerts.push(alert);
                    }
                    self.histories.push((member.id, history));
                }
                Verdict::Excused(history) => {
                    self.lapsed.push((alert::Kind::Failure, member.id.0));
                    self.histories.push((member.id, history));
                }
                Verdict::Start(..) if !may_start => self.held_back = true,
                Verdict::Start(plan, history) => {
                    if !self.admit(team, situation, used, hopeful) {
                        return;
                    }
                    let Some(share) = dealer.deal() else { return self.wait_for_shares(team, situation) };
                    self.shares.extend((share != Share::default()).then_some((member.id, share)));
                    (used.turns, hopeful) = (used.turns + 1, hopeful + i64::from(member.pool.is_some()));
                    on_offer.extend(plan.work.filter(|_| plan.offered || plan.gives).map(|work| work.id));
                    self.start(member, plan, history);
                }
            }
        }
    }

    fn retry_within(&mut self, delay: Duration) {
        self.retry_in = self.retry_in.into_iter().chain([delay]).min();
    }

    /// What is left of the budget is in the shares of open turns, and comes free when those end.
    fn wait_for_shares(&mut self, team: &Team, situation: &Situation) {
        self.held_back = true;
        if self.turns.is_empty() && situation.members.values().all(|state| state.live_turn().is_none()) {
            let why = "what is left of its budget may have been spent on a helper's Node that is offline";
            self.pause(team, PauseReason::Budget, false, why);
        }
    }

    /// Whether the run may have another turn. If not, it is paused. `hopeful` turns do not count as fruitless.
    fn admit(&mut self, team: &Team, situation: &Situation, used: Usage, hopeful: i64) -> bool {
        if let Some(gauge) = situation.budget.reached(used) {
            self.pause(team, PauseReason::Budget, false, &format!("it has used {gauge}"));
        } else if self.counters.fruitless_turns - hopeful >= team.bounds.fruitless_turns {
            let why = format!(
                "{} turns have passed with no Work done and no person acting",
                self.counters.fruitless_turns
            );
            self.pause(team, PauseReason::NoProgress, false, &why);
        }
        self.pause.is_none()
    }

    fn start(&mut self, member: &Member, plan: Plan, history: History) {
        self.counters.fruitless_turns += 1;
        self.counters.mail_turns += i64::from(plan.cause == Cause::Mail);
        self.histories.push((member.id, history));
        self.turns.push(plan);
    }

    fn pause(&mut self, team: &Team, reason: PauseReason, interrupt: bool, why: &str) {
        self.pause = Some(Pause { reason, interrupt });
        self.alerts.push(run::pause_alert(team, why));
    }

    fn report_loop(&mut self, team: &Team) {
        if !std::mem::replace(&mut self.counters.loop_reported, true) {
            let text = format!(
                "Agents' mail has caused {} turns with no change to any Work, so it now wakes nobody.",
                self.counters.mail_turns
            );
            self.alerts.push(Alert::new(
                alert::Kind::MailLoop,
                alert::people_in_charge(team),
                team.id.0,
                text,
            ));
        }
    }
}
