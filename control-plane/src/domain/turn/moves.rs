//! What keeps one member, one Work or one machine from holding up a night: Work is set aside at its limit, and taken
//! back from an agent that cannot do it.

use std::time::Duration;

use harness_proto::text::span;

use super::{Away, Candidate, Decision, Fault, MemberState, Situation};
use crate::domain::{
    alert::{self, Alert, Kind},
    team::{Member, Team},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// It has reached its limit, and stays its member's.
    SetAside,
    /// It goes back to the board. If it is `passed_on`, that member is not given it again.
    TakeBack { why: String, passed_on: bool },
}

impl Decision {
    /// The absence counts from when it was seen, so that a control plane which was itself away takes nothing back.
    pub(super) fn watch_helpers(&mut self, team: &Team, situation: &Situation) {
        for helper in situation.helpers.iter().filter(|helper| !helper.has_ended) {
            if helper.online == helper.missing_for.is_some() {
                self.missing.push((helper.team, !helper.online));
            }
            if situation.has_unfinished_work || situation.members.values().any(|it| it.live_turn().is_some())
            {
                self.is_over(Duration::ZERO, team.bounds.helper_interval());
            }
        }
    }

    /// Does what must come before a member's next turn. True if it gets none for now.
    pub(super) fn prepare(
        &mut self,
        team: &Team,
        member: &Member,
        situation: &Situation,
        state: &MemberState,
    ) -> bool {
        let before = (self.moves.len(), self.go_back.len());
        if let Some(away) = state.away {
            self.take_from_absent(team, member, state, away);
            self.held_back |= away == Away::Offline && situation.has_unfinished_work;
        } else {
            state.works.iter().for_each(|own| self.hold_to_limit(team, member, situation, state, own));
            match state.fallback_left.filter(|_| state.turn.is_none()) {
                Some(Duration::ZERO) => self.go_back.push(member.id),
                Some(left) if state.history.failing.is_some() => self.retry_within(left),
                _ => {}
            }
        }
        let has_changed = before != (self.moves.len(), self.go_back.len());
        self.held_back |= has_changed;
        has_changed || state.away.is_some()
    }

    fn take_from_absent(&mut self, team: &Team, member: &Member, state: &MemberState, away: Away) {
        let (node, works) = (team.node_name_of(member), state.works.iter().map(|own| own.work.id));
        let (why, works): (String, Vec<_>) = match away {
            Away::Gone => {
                let why = format!(
                    "Node {node} has been offline for {}, or helps no more",
                    span(team.bounds.absence)
                );
                (why, works.chain(state.uninspected.iter().copied()).collect())
            }
            Away::Draining if state.turn.is_none() => {
                (format!("Node {node} takes no more Work"), works.collect())
            }
            Away::Draining | Away::Offline => return,
        };
        self.moves.extend(
            works.into_iter().map(|work| (work, Move::TakeBack { why: why.clone(), passed_on: false })),
        );
    }

    /// The last turn that a limit in turns allows may finish.
    fn hold_to_limit(
        &mut self,
        team: &Team,
        member: &Member,
        situation: &Situation,
        state: &MemberState,
        own: &Candidate,
    ) {
        let Some(gauge) = situation.work_limit(own.usage) else { return };
        if let Some(turn) = state.turn.filter(|turn| turn.charged == Some(own.work.id)) {
            let is_spent = situation.budget.of_work().spent(own.usage).is_some();
            self.interrupts.extend((is_spent && !turn.interrupted).then_some(member.id));
            return;
        }
        self.moves.extend(own.in_progress.then_some((own.work.id, Move::SetAside)));
        if !situation.has_alert(Kind::WorkBudget, own.work.id) {
            let text = format!(
                "{} has used {gauge}, and is set aside. Cancel it, or raise the limit with `harness team-run budget`.",
                own.work.handle
            );
            let alert = Alert::new(Kind::WorkBudget, alert::people_in_charge(team), own.work.id.0, text);
            self.alerts.push(Alert { work: Some(own.work), ..alert });
        }
    }

    /// Takes the Work of a pool's member whose turns keep failing. What has failed with another member before may be the
    /// cause, and stays, unless only a person can mend the fault.
    pub(super) fn relieve(&mut self, team: &Team, member: &Member, state: &MemberState) {
        let failing = state.history.failing.as_ref().filter(|it| it.given_up && has_peers(team, member));
        let Some(is_lasting) = failing.map(|failing| failing.fault == Fault::Lasting) else { return };
        for own in state.works.iter().filter(|own| is_lasting || !(own.passed_on && own.in_progress)) {
            let why = format!("{}'s turns keep failing", member.name);
            self.moves.push((own.work.id, Move::TakeBack { why, passed_on: own.in_progress && !is_lasting }));
            self.held_back = true;
        }
    }

    /// In a pool, a second member tries Work that one got no further with, before anybody is alerted. True if so.
    pub(super) fn pass_on(
        &mut self,
        team: &Team,
        member: &Member,
        state: &MemberState,
        alert: &Alert,
    ) -> bool {
        let is_first_try = |own: &&Candidate| Some(own.work) == alert.work && !own.passed_on;
        let own = state.works.iter().find(is_first_try);
        let Some(own) = own.filter(|_| alert.kind == Kind::NoProgress && has_peers(team, member)) else {
            return false;
        };
        let why = format!("{} neither finished it nor got any further when asked", member.name);
        self.moves.push((own.work.id, Move::TakeBack { why, passed_on: true }));
        self.held_back = true;
        true
    }
}

fn has_peers(team: &Team, member: &Member) -> bool {
    let is_peer =
        |other: &Member| other.id != member.id && other.id != team.host && !other.leaving && !other.closed;
    member.pool.as_ref().is_some_and(|pool| team.in_pool(pool).any(is_peer))
}
