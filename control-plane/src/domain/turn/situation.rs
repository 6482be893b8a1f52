//! An open run, as the turn rules see it.

use std::{collections::HashMap, time::Duration};

use harness_proto::{
    Name,
    ids::{MembershipId, RequestId, TeamId, WorkId},
};

use super::{History, Share};
use crate::domain::{
    alert::Kind,
    budget::{Budget, Gauge, Usage},
    delivery::{Class, Delivery},
    event::Subject,
    session::Hold,
    team::{Member, Team},
    work::{Priority, suits},
};

#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub paused: bool,
    /// No person will answer.
    pub unattended: bool,
    /// The time has come after which no new Work starts.
    pub closing: bool,
    pub budget: Budget,
    /// The Host and the owners have heard that the budget is nearly used up.
    pub warned: bool,
    pub node_online: bool,
    pub draining: bool,
    /// The Node is checking or landing Work, or bringing the base in.
    pub node_is_busy: bool,
    /// It has a job for some Work, if only to watch GitHub.
    pub has_jobs: bool,
    /// How many Works wait for a checker, or are with one.
    pub queued: i64,
    /// A CI runner holds a lease.
    pub runner_is_busy: bool,
    /// The base has yet to be brought in for this run, so Work would start without it.
    pub opening: bool,
    /// Since the Team's last event.
    pub quiet_for: Duration,
    /// Proposals do not count.
    pub has_unfinished_work: bool,
    pub has_finished_work: bool,
    /// The managed members, those that have left included.
    pub members: HashMap<MembershipId, MemberState>,
    /// A shortlist of the ready Work that anybody eligible may claim: the best for each member that is free.
    pub shared: Vec<Shared>,
    /// What is outstanding or still awaits an answer, oldest first.
    pub deliveries: Vec<Delivery>,
    pub linked_waits: Vec<LinkedWait>,
    pub helpers: Vec<HelperState>,
}

/// How a helper's Node stands.
#[derive(Clone, Copy, Debug)]
pub struct HelperState {
    pub team: TeamId,
    pub online: bool,
    /// It is draining, or the helper has ended.
    pub draining: bool,
    pub has_ended: bool,
    /// Since it was first seen to be offline.
    pub missing_for: Option<Duration>,
}

/// Why a helper's agent gets no turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Away {
    Draining,
    Offline,
    /// It has been offline for so long that nothing waits for it any more.
    Gone,
}

impl HelperState {
    pub fn away(self, absence: Duration) -> Option<Away> {
        match self.online {
            true => self.draining.then_some(Away::Draining),
            false if self.has_ended || self.missing_for >= Some(absence) => Some(Away::Gone),
            false => Some(Away::Offline),
        }
    }
}

/// A member's wait for the response to a Request.
#[derive(Clone, Debug)]
pub struct LinkedWait {
    pub request: RequestId,
    pub member: MembershipId,
    /// The Work that it holds up, if that is not all of the member's.
    pub work: Option<WorkId>,
    pub reason: String,
}

#[derive(Clone, Debug, Default)]
pub struct MemberState {
    pub history: History,
    pub hold: Option<Hold>,
    pub turn: Option<OpenTurn>,
    /// Its Work that is in progress, or open and ready.
    pub works: Vec<Candidate>,
    /// Its Work that is blocked, and not on other Work.
    pub blocked: Vec<Subject>,
    /// Its submissions whose commits the Team's Node has yet to see.
    pub uninspected: Vec<WorkId>,
    pub usage: Usage,
    pub away: Option<Away>,
    /// How much longer it stays on its fallback.
    pub fallback_left: Option<Duration>,
}

impl MemberState {
    /// Its turn, unless that may never be heard of again.
    pub fn live_turn(&self) -> Option<OpenTurn> {
        self.turn.filter(|_| self.away != Some(Away::Gone))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OpenTurn {
    pub started: bool,
    /// Its provider has gone silent, or is waiting for an answer.
    pub standing_still: bool,
    /// It is waiting for an answer, and has not been asked to stop.
    pub asking: bool,
    /// The Work that it offers, until its member claims something.
    pub offered: Option<WorkId>,
    /// The Work that its spending goes to.
    pub charged: Option<WorkId>,
    /// It has been asked to stop.
    pub interrupted: bool,
    pub spent: Usage,
    pub share: Share,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub work: Subject,
    pub in_progress: bool,
    /// This member has started it, now or before.
    pub begun: bool,
    pub priority: Priority,
    /// Another member's turn is still being stopped on it.
    pub occupied: bool,
    /// Another member has had it, and has let it go.
    pub passed_on: bool,
    pub usage: Usage,
}

#[derive(Clone, Debug)]
pub struct Shared {
    pub work: Subject,
    pub priority: Priority,
    /// How many Works wait for it.
    pub waiting: i64,
    pub roles: Vec<Name>,
    /// Its creator, and those who have been offered it or have let it go.
    pub declined_by: Vec<MembershipId>,
}

impl Situation {
    pub fn used(&self) -> Usage {
        self.members.values().map(|state| state.usage).sum()
    }

    pub fn inbox(&self, member: MembershipId) -> impl Iterator<Item = &Delivery> {
        self.deliveries.iter().filter(move |delivery| delivery.to == member && delivery.is_outstanding())
    }

    /// What a member has asked, and has had no answer to.
    pub fn questions(&self, member: MembershipId) -> impl Iterator<Item = &Delivery> {
        self.deliveries.iter().filter(move |asked| asked.awaited && asked.from == Some(member))
    }

    pub fn question_about(&self, member: MembershipId, work: WorkId) -> Option<&Delivery> {
        self.questions(member).find(|asked| asked.holds == Some(work))
    }

    /// Whether a managed member has said that it is waiting, or needs an answer before it goes on with `work`.
    pub fn is_waiting(&self, member: MembershipId, work: WorkId) -> bool {
        self.members.get(&member).is_some_and(|state| state.history.wait.is_some())
            || self.question_about(member, work).is_some()
            || self.linked_wait(member, work).is_some()
            || self.is_given_up(work)
    }

    /// Whether `work` itself waits for somebody's word, so that its member can get on with other Work.
    pub fn awaits_answer(&self, member: MembershipId, work: WorkId) -> bool {
        self.question_about(member, work).is_some()
            || self.is_given_up(work)
            || self.linked_waits.iter().any(|wait| wait.member == member && wait.work == Some(work))
    }

    /// Whether its continuations are used up, and somebody has been asked what is to become of it.
    pub fn is_given_up(&self, work: WorkId) -> bool {
        self.has_alert(Kind::NoProgress, work)
    }

    pub(super) fn has_alert(&self, kind: Kind, work: WorkId) -> bool {
        let is_about_it = |alert: &&Delivery| alert.class == Class::Alert(kind) && alert.topic == work.0;
        self.deliveries.iter().filter(is_about_it).any(Delivery::is_outstanding)
    }

    /// The limit that leaves a Work which has used so much no further turn.
    pub fn work_limit(&self, used: Usage) -> Option<Gauge> {
        self.budget.of_work().reached(used)
    }

    pub fn linked_wait(&self, member: MembershipId, work: WorkId) -> Option<&LinkedWait> {
        self.linked_waits
            .iter()
            .find(|wait| wait.member == member && wait.work.is_none_or(|held| held == work))
    }

    /// The best shared Work for `member`, leaving out what is `on_offer` to others.
    pub(super) fn offer_for(&self, team: &Team, member: &Member, on_offer: &[WorkId]) -> Option<Subject> {
        // A Host's turns are for governing, unless the Work asks for its role or there is nobody else.
        let stands_aside = member.id == team.host
            && team.members.iter().any(|m| m.is_agent() && !m.is_ci() && m.id != member.id);
        let open_to_it = self.shared.iter().filter(|shared| {
            let is_for_it =
                if shared.roles.is_empty() { !stands_aside } else { suits(&shared.roles, member) };
            is_for_it
                && !self.closing
                && !member.leaving
                && !shared.declined_by.contains(&member.id)
                && !on_offer.contains(&shared.work.id)
        });
        let best = open_to_it
            .max_by_key(|shared| (shared.priority, shared.waiting, std::cmp::Reverse(shared.work.handle)));
        best.map(|shared| shared.work)
    }
}
