//! Whether one idle member has cause for a turn, and what goes into it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    time::Duration,
};

use harness_proto::ids::{DeliveryId, MembershipId, TurnId, WorkId};
use uuid::Uuid;

use super::{Cause, Continued, Failing, Fault, History, MemberState, Outcome, Plan, Situation};
use crate::domain::{
    alert::{self, Alert},
    delivery::{Class, Delivery, Kind, State, Wakes},
    event::Subject,
    team::{Driver, Member, Team},
};

/// What one turn is asked to carry. The rest waits for the next, or for the inbox.
const MOST_DELIVERIES: usize = 400;
const MOST_OWED: usize = 10;

pub enum Verdict {
    Rest,
    Later(Duration),
    /// A bound is reached, and somebody must look.
    GiveUp(Alert, History),
    /// It had been given up on, and now has nothing to fail at.
    Excused(History),
    Start(Plan, History),
}

/// The member's own Work that a turn would be about.
#[derive(Clone, Copy)]
struct Own<'a> {
    work: Subject,
    /// The delivery that is yet to hand it over.
    handover: Option<&'a Delivery>,
    /// It has been begun or handed over. Otherwise the member gave it to itself, and has not started.
    pursued: bool,
    /// It made way for other Work while it waited for an answer.
    set_aside: bool,
    /// The member has asked something about it, and needs the answer.
    unanswered: bool,
}

/// The second value says that the loop breaker is keeping mail from waking the member.
pub fn next(
    team: &Team,
    member: &Member,
    situation: &Situation,
    state: &MemberState,
    offer: Option<Subject>,
    looping: bool,
) -> (Verdict, bool) {
    let history = &state.history;
    let (own, offer) = choose(situation, member.id, state, offer);
    let handover = own.and_then(|own| own.handover);
    let for_it = || situation.deliveries.iter().filter(|delivery| delivery.to == member.id);
    let news: Vec<&Delivery> = for_it().filter(|d| d.is_to_push() && !d.gives_work()).collect();
    let brings_back = own.is_some_and(|own| own.set_aside && !own.unanswered);
    let wakes = |d: &Delivery| d.wakes == Wakes::Always || (d.wakes == Wakes::UnlessLooping && !looping);
    let loudest = news.iter().map(|delivery| delivery.wakes).max().unwrap_or(Wakes::Never);
    let muted = looping && loudest == Wakes::UnlessLooping;

    let has_work = own.is_some_and(|own| !situation.is_waiting(member.id, own.work.id));
    let fault = history.failing.as_ref().map(|failing| failing.fault);
    let unfinished = has_work || history.owes_news;
    let cause = match history.last_outcome {
        _ if handover.is_some() => Cause::Delivery,
        _ if loudest == Wakes::Always => Cause::News,
        _ if loudest == Wakes::UnlessLooping && !looping => Cause::Mail,
        _ if offer.is_some() && member.pool.is_some() => Cause::Delivery,
        _ if offer.is_some() => Cause::Offer,
        _ if unfinished && (history.cleared || brings_back || fault == Some(Fault::Limit)) => Cause::Cleared,
        Some(Outcome::Failed) if unfinished => Cause::Retry,
        Some(Outcome::Lost) if unfinished => Cause::Recovery,
        _ if has_work && member.driver() == Driver::HostDriven => Cause::Continuation,
        _ if let Some(failing) = history.failing.clone().filter(|failing| failing.given_up) => {
            return (
                Verdict::Excused(History {
                    failing: Some(Failing { given_up: false, ..failing }),
                    ..history.clone()
                }),
                muted,
            );
        }
        _ => return (Verdict::Rest, muted),
    };

    let waking = handover.into_iter().chain(news.iter().copied().filter(|delivery| wakes(delivery)));
    let latest = waking.map(|delivery| delivery.seq).max();
    if history.held.is_some() && latest <= history.held && offer.is_none() {
        return (Verdict::Rest, muted);
    }
    // What has come since the last failure is worth a try at once, unless that is sure to meet the same limit.
    if let Some(failing) = history
        .failing
        .as_ref()
        .filter(|failing| latest <= Some(failing.seq) || failing.fault == Fault::Limit)
    {
        match failing.delay(team.bounds) {
            None => return (give_up_retrying(team, member, history, failing), muted),
            Some(delay) if history.rested < delay => return (Verdict::Later(delay - history.rested), muted),
            Some(_) => {}
        }
    }

    let work = own.map(|own| own.work).or(offer);
    let mut after = history.clone();
    if let (Cause::Continuation, Some(work)) = (cause, work) {
        if history.has_given_up_on(work, team.bounds) {
            return (Verdict::Rest, muted);
        }
        after.continued =
            Some(Continued { work: work.id, version: work.version, times: history.continuations(work) + 1 });
        if after.has_given_up_on(work, team.bounds) {
            return (Verdict::GiveUp(no_progress(team, member, work), after), muted);
        }
    }
    (after.cleared, after.wait, after.held) = (false, None, None);
    after.owes_news |= news.iter().any(|delivery| wakes(delivery));
    let (unanswered, has_more) = (own.is_some_and(|own| own.unanswered), news.len() > MOST_DELIVERIES);
    let deliveries = handover.iter().map(|delivery| delivery.id).chain(in_order_of_need(news)).collect();
    let plan = Plan {
        id: TurnId::generate(),
        member: member.id,
        cause,
        work,
        offered: offer.is_some() && member.pool.is_none(),
        gives: offer.is_some() && member.pool.is_some(),
        sets_aside: in_progress(state).filter(|id| work.is_some_and(|work| work.id != *id)),
        brings_back,
        unanswered,
        deliveries,
        has_more,
        owed: for_it().filter(|d| d.is_owed() && !d.is_to_push()).take(MOST_OWED).map(|d| d.id).collect(),
    };
    (Verdict::Start(plan, after), muted)
}

fn in_progress(state: &MemberState) -> Option<WorkId> {
    state.works.iter().find(|candidate| candidate.in_progress).map(|candidate| candidate.work.id)
}

/// For a member whose turn waits for an answer: whether its next would be about other Work.
pub fn has_other_work(
    situation: &Situation,
    member: MembershipId,
    state: &MemberState,
    offer: Option<Subject>,
) -> bool {
    let is_held_up = in_progress(state).is_some_and(|work| situation.awaits_answer(member, work));
    let (own, offer) = choose(situation, member, state, offer);
    is_held_up && (offer.is_some() || own.is_some_and(|own| own.pursued && !own.unanswered))
}

/// The member's own Work that a turn would be about, or else the offer. Work in progress comes first, unless it waits
/// for an answer.
fn choose<'a>(
    situation: &'a Situation,
    member: MembershipId,
    state: &MemberState,
    offer: Option<Subject>,
) -> (Option<Own<'a>>, Option<Subject>) {
    let handovers: HashMap<Uuid, &Delivery> =
        situation.inbox(member).filter(|d| d.gives_work()).map(|d| (d.topic, d)).collect();
    let held: HashSet<WorkId> = situation.questions(member).filter_map(|asked| asked.holds).collect();
    let busy = in_progress(state).is_some_and(|work| !situation.awaits_answer(member, work));
    let open_to_it =
        state.works.iter().filter(|candidate| (candidate.in_progress || !busy) && !candidate.occupied);
    let open_to_it = open_to_it.filter(|candidate| situation.work_limit(candidate.usage).is_none());
    let ranked = open_to_it.filter_map(|candidate| {
        let handed = handovers.get(&candidate.work.id.0).copied();
        let own = Own {
            work: candidate.work,
            handover: handed.filter(|delivery| delivery.state == State::Queued),
            pursued: candidate.in_progress || candidate.begun || handed.is_some(),
            set_aside: candidate.begun && !candidate.in_progress && handed.is_none(),
            unanswered: held.contains(&candidate.work.id)
                || situation.linked_wait(member, candidate.work.id).is_some(),
        };
        let is_new =
            !candidate.in_progress && !candidate.begun && handed.is_none_or(|_| own.handover.is_some());
        let comes_back = own.set_aside
            || handed.is_some_and(|d| {
                matches!(d.class, Class::Work(Kind::Resumed | Kind::ChangesRequested | Kind::Returned))
            });
        let waits = own.unanswered || situation.is_given_up(own.work.id);
        let is_due = own.handover.is_some() || (own.set_aside && !waits);
        let rank = (is_due, own.pursued, !waits, candidate.in_progress, comes_back, candidate.priority);
        (!(is_new && situation.closing)).then_some(((rank, Reverse(own.work.handle)), own))
    });
    let own = ranked
        .max_by_key(|(rank, _)| *rank)
        .map(|(_, own)| own)
        .filter(|own| own.pursued || state.history.cleared);
    let is_free =
        !busy && own.is_none_or(|own| own.handover.is_none() && situation.awaits_answer(member, own.work.id));
    match offer.filter(|_| is_free) {
        Some(offer) => (None, Some(offer)),
        None => (own, None),
    }
}

/// Alerts, then whatever comes from those who have something urgent, then the rest. Each sender's order is kept.
fn in_order_of_need(mut news: Vec<&Delivery>) -> impl Iterator<Item = DeliveryId> {
    let mut loudest: HashMap<Option<MembershipId>, Wakes> = HashMap::new();
    for delivery in &news {
        let so_far = loudest.entry(delivery.from).or_insert(Wakes::Never);
        *so_far = delivery.wakes.max(*so_far);
    }
    news.sort_by_key(|delivery| {
        (delivery.from.is_some(), Reverse(loudest.get(&delivery.from).copied()), delivery.seq)
    });
    news.into_iter().take(MOST_DELIVERIES).map(|delivery| delivery.id)
}

fn give_up_retrying(team: &Team, member: &Member, history: &History, failing: &Failing) -> Verdict {
    if failing.given_up {
        return Verdict::Rest;
    }
    let mut to = alert::above(team, member.id);
    let text = if failing.fault == Fault::Lasting {
        let others: Vec<MembershipId> =
            alert::people_in_charge(team).into_iter().filter(|person| !to.contains(person)).collect();
        to.extend(others);
        format!("{}'s turn failed in a way that only a person can put right.", member.name)
    } else {
        format!("{}'s turn failed, and so did {} retries.", member.name, failing.times - 1)
    };
    let alert = Alert {
        quote: Some((format!("{}'s provider", member.name), failing.cause.clone())),
        ..Alert::new(alert::Kind::Failure, to, member.id.0, text)
    };
    Verdict::GiveUp(
        alert,
        History { failing: Some(Failing { given_up: true, ..failing.clone() }), ..history.clone() },
    )
}

fn no_progress(team: &Team, member: &Member, work: Subject) -> Alert {
    let text = format!(
        "{} has neither finished {} nor got any further with it when asked, and gets no more turns for it.",
        member.name, work.handle
    );
    Alert {
        work: Some(work),
        ..Alert::new(alert::Kind::NoProgress, alert::above(team, member.id), work.id.0, text)
    }
}
