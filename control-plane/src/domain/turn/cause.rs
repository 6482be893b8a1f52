//! Whether one idle member has cause for a turn, and what goes into it.

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use harness_proto::ids::{DeliveryId, MembershipId, TurnId};
use uuid::Uuid;

use super::{Cause, Continued, Failing, History, Outcome, Plan, Situation, Standing};
use crate::domain::{
    alert::{self, Alert},
    delivery::{Class, Delivery, Kind, State, Wakes},
    event::Subject,
    team::{Member, Team},
};

/// What one turn is asked to carry. The rest waits for the next, or for the inbox.
const MOST_DELIVERIES: usize = 100;

pub enum Verdict {
    Rest,
    Later(Duration),
    /// A bound is reached, and somebody must look.
    GiveUp(Alert, History),
    Start(Plan, History),
}

/// The member's own Work that a turn would be about.
#[derive(Clone, Copy)]
struct Own<'a> {
    work: Subject,
    /// The delivery that is yet to hand it over.
    handover: Option<&'a Delivery>,
    /// It is in progress, or has been handed over. Otherwise the member gave it to itself, and has not started.
    pursued: bool,
}

/// The second value says that the loop breaker is keeping mail from waking the member.
pub fn next(
    team: &Team,
    member: &Member,
    situation: &Situation,
    standing: &Standing,
    offer: Option<Subject>,
    looping: bool,
) -> (Verdict, bool) {
    let history = &standing.history;
    let own = choose(standing, situation.inbox(member.id)).filter(|own| own.pursued || history.cleared);
    let handover = own.and_then(|own| own.handover);
    let offer = offer.filter(|_| own.is_none() && standing.works.iter().all(|work| !work.in_progress));
    let news: Vec<&Delivery> =
        situation.inbox(member.id).filter(|d| d.is_to_push() && !d.gives_work()).collect();
    let wakes = |d: &Delivery| d.wakes == Wakes::Always || (d.wakes == Wakes::UnlessLooping && !looping);
    let loudest = news.iter().map(|delivery| delivery.wakes).max().unwrap_or(Wakes::Never);
    let muted = looping && loudest == Wakes::UnlessLooping;

    let waiting = history.wait.is_some() || situation.questions(member.id).next().is_some();
    let has_work = own.is_some() && !waiting;
    let unfinished = has_work || history.owes_news;
    let cause = match history.last_outcome {
        _ if handover.is_some() => Cause::Delivery,
        _ if loudest == Wakes::Always => Cause::News,
        _ if loudest == Wakes::UnlessLooping && !looping => Cause::Mail,
        _ if offer.is_some() => Cause::Offer,
        _ if unfinished && history.cleared => Cause::Cleared,
        Some(Outcome::Failed) if unfinished => Cause::Retry,
        Some(Outcome::Lost) if unfinished => Cause::Recovery,
        _ if has_work => Cause::Continuation,
        _ => return (Verdict::Rest, muted),
    };

    let mut waking = handover.into_iter().chain(news.iter().copied().filter(|delivery| wakes(delivery)));
    // What has come since the last failure is worth a try at once.
    if let Some(failing) = history.failing.as_ref().filter(|failing| waking.all(|d| d.seq <= failing.seq)) {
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
    (after.cleared, after.wait) = (false, None);
    after.owes_news |= news.iter().any(|delivery| wakes(delivery));
    if handover.is_some() || offer.is_some() {
        after.handed_seq = team.seq;
    }
    let deliveries = handover.iter().map(|delivery| delivery.id).chain(in_order_of_need(news)).collect();
    let plan =
        Plan { id: TurnId::generate(), member: member.id, cause, work, offered: offer.is_some(), deliveries };
    (Verdict::Start(plan, after), muted)
}

/// Work is handed over only when it is ready and its owner is free, or already on it.
fn choose<'a>(standing: &Standing, inbox: impl Iterator<Item = &'a Delivery>) -> Option<Own<'a>> {
    let handovers: HashMap<Uuid, &Delivery> =
        inbox.filter(|d| d.gives_work()).map(|d| (d.topic, d)).collect();
    let busy = standing.works.iter().any(|candidate| candidate.in_progress);
    let open_to_it =
        standing.works.iter().filter(|candidate| candidate.in_progress == busy && !candidate.occupied);
    let ranked = open_to_it.map(|candidate| {
        let handed = handovers.get(&candidate.work.id.0).copied();
        let own = Own {
            work: candidate.work,
            handover: handed.filter(|delivery| delivery.state == State::Queued),
            pursued: busy || handed.is_some(),
        };
        let sent_back =
            handed.is_some_and(|d| matches!(d.class, Class::Work(Kind::Resumed | Kind::ChangesRequested)));
        ((own.handover.is_some(), own.pursued, sent_back, candidate.priority, Reverse(own.work.handle)), own)
    });
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, own)| own)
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
    let text = format!("{}'s turn failed, and so did {} retries.", member.name, failing.times - 1);
    let alert = Alert {
        quote: Some((format!("{}'s provider", member.name), failing.cause.clone())),
        ..Alert::new(alert::Kind::Failure, alert::above(team, member.id), member.id.0, text)
    };
    Verdict::GiveUp(
        alert,
        History { failing: Some(Failing { given_up: true, ..failing.clone() }), ..history.clone() },
    )
}

fn no_progress(team: &Team, member: &Member, work: Subject) -> Alert {
    let text = format!(
        "{} has had {} more turns on {} without changing it or committing, and gets no more.",
        member.name, team.bounds.continuations, work.handle
    );
    Alert {
        work: Some(work),
        ..Alert::new(alert::Kind::NoProgress, alert::above(team, member.id), work.id.0, text)
    }
}
