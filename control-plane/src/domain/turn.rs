//! When a managed member gets a turn. No turn starts without a cause, and every repetition has a bound.

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use harness_proto::ids::{Seq, TurnId, Version, WorkId};

use super::{
    delivery::{Delivery, Kind, State},
    event::Subject,
    words,
    work::Priority,
};

/// Turns given to carry on with Work that shows no progress.
const MOST_CONTINUATIONS: i64 = 3;
/// Turns given after a failed one, the first after [`FIRST_RETRY`] and each later one after twice as long.
const MOST_RETRIES: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// News of other Work that one turn carries; the rest waits for the next, or for the inbox.
const MOST_RIDERS: usize = 20;

words! {
    pub enum Outcome { Completed, Interrupted, Failed, Lost }
}

/// An idle member of an open run, as the rules see it.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// How its last turn in this run ended.
    pub last_outcome: Option<Outcome>,
    pub continued: Option<Continued>,
    pub failing: Option<Failing>,
    /// Its Work that is in progress, or open and ready.
    pub works: Vec<Candidate>,
    /// Its outstanding deliveries, oldest first.
    pub deliveries: Vec<Delivery>,
}

/// How often it has been asked to carry on with a Work at one version, without a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Continued {
    pub work: WorkId,
    pub version: Version,
    pub times: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Failing {
    /// Turns that failed in a row.
    pub times: u32,
    pub last_seq: Seq,
    pub since_last: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub work: Subject,
    pub in_progress: bool,
    pub priority: Priority,
    /// Another member's turn is still being stopped on it.
    pub occupied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Delivery,
    RunOpened,
    Continuation,
    Retry,
    Recovery,
}

#[derive(Clone, Debug)]
pub enum Decision {
    Rest,
    AskAgainIn(Duration),
    Start(Plan),
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub id: TurnId,
    pub cause: Cause,
    pub work: Subject,
    pub deliveries: Vec<Delivery>,
    pub continued: Option<Continued>,
}

pub fn next(standing: &Standing) -> Decision {
    let Some((work, cause)) = choose(standing) else { return Decision::Rest };
    let queued = || standing.deliveries.iter().filter(|delivery| delivery.state == State::Queued);

    if let Some(failing) = standing.failing
        && !queued().any(|delivery| delivery.kind.gives_work() && delivery.seq > failing.last_seq)
    {
        if failing.times > MOST_RETRIES {
            return Decision::Rest;
        }
        let delay = FIRST_RETRY * 2_u32.pow(failing.times.saturating_sub(1));
        if failing.since_last < delay {
            return Decision::AskAgainIn(delay - failing.since_last);
        }
    }

    let mut continued =
        standing.continued.filter(|so_far| (so_far.work, so_far.version) == (work.id, work.version));
    if matches!(cause, Cause::Continuation | Cause::Recovery) {
        let times = continued.map_or(0, |so_far| so_far.times) + 1;
        if times > MOST_CONTINUATIONS {
            return Decision::Rest;
        }
        continued = Some(Continued { work: work.id, version: work.version, times });
    }

    let riders = queued().filter(|delivery| !delivery.kind.gives_work()).take(MOST_RIDERS);
    let handover = queued().filter(|delivery| delivery.kind.gives_work() && delivery.work.id == work.id);
    let deliveries = riders.chain(handover).cloned().collect();
    Decision::Start(Plan { id: TurnId::generate(), cause, work, deliveries, continued })
}

/// The one Work that a turn would be about, and why.
fn choose(standing: &Standing) -> Option<(Subject, Cause)> {
    let handovers: HashMap<WorkId, &Delivery> =
        standing.deliveries.iter().filter(|d| d.kind.gives_work()).map(|d| (d.work.id, d)).collect();
    let busy = standing.works.iter().any(|candidate| candidate.in_progress);
    let open_to_it =
        standing.works.iter().filter(|candidate| candidate.in_progress == busy && !candidate.occupied);

    let with_cause = open_to_it.filter_map(|candidate| {
        let handover = handovers.get(&candidate.work.id);
        let cause = match standing.last_outcome {
            _ if handover.is_some_and(|delivery| delivery.state == State::Queued) => Cause::Delivery,
            None => Cause::RunOpened,
            Some(_) if !candidate.in_progress && handover.is_none() => return None,
            Some(Outcome::Completed | Outcome::Interrupted) => Cause::Continuation,
            Some(Outcome::Failed) => Cause::Retry,
            Some(Outcome::Lost) => Cause::Recovery,
        };
        let sent_back = handover.is_some_and(|d| matches!(d.kind, Kind::Resumed | Kind::ChangesRequested));
        let rank = (cause == Cause::Delivery, sent_back, candidate.priority, Reverse(candidate.work.handle));
        Some((rank, candidate.work, cause))
    });
    with_cause.max_by_key(|(rank, ..)| *rank).map(|(_, work, cause)| (work, cause))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use harness_proto::ids::{DeliveryId, Handle, MembershipId};

    use super::*;

    fn candidate(number: i64, in_progress: bool) -> Candidate {
        let work = Subject { id: WorkId::generate(), handle: Handle(number), version: Version(1) };
        Candidate { work, in_progress, priority: Priority::Normal, occupied: false }
    }

    fn delivery(of: Candidate, kind: Kind, state: State) -> Delivery {
        Delivery {
            id: DeliveryId::generate(),
            seq: Seq(10),
            to: MembershipId::generate(),
            kind,
            from: "lead".to_owned(),
            reason: String::new(),
            state,
            proof: None,
            created_at: SystemTime::UNIX_EPOCH,
            work: of.work,
            title: String::new(),
            ready: true,
        }
    }

    fn after(outcome: Outcome, works: &[Candidate], deliveries: &[Delivery]) -> Standing {
        Standing {
            last_outcome: Some(outcome),
            works: works.into(),
            deliveries: deliveries.into(),
            ..Standing::default()
        }
    }

    fn start(standing: &Standing) -> Option<(i64, Cause)> {
        match next(standing) {
            Decision::Start(plan) => Some((plan.work.handle.0, plan.cause)),
            _ => None,
        }
    }

    #[test]
    fn a_turn_needs_a_cause() {
        use {Cause::*, Kind::*, Outcome::*, State::*};
        let (w1, w2, busy) = (candidate(1, false), candidate(2, false), candidate(3, true));
        let (urgent, occupied) =
            (Candidate { priority: Priority::Urgent, ..w2 }, Candidate { occupied: true, ..w1 });
        let assigned = [delivery(w1, Assigned, Queued), delivery(w2, Assigned, Queued)];
        let returned = [delivery(w1, Assigned, Queued), delivery(w2, ChangesRequested, Queued)];
        let table = [
            ("nothing to do", Standing::default(), None),
            (
                "news that only takes Work away",
                after(Completed, &[], &[delivery(w1, Cancelled, Queued)]),
                None,
            ),
            ("assigned Work that is not ready", after(Completed, &[], &assigned), None),
            ("Work that it gave itself", after(Completed, &[w1], &[]), None),
            ("the last owner is still on it", after(Completed, &[occupied], &assigned), None),
            ("the oldest assignment", after(Completed, &[w1, w2], &assigned), Some((1, Delivery))),
            ("priority before age", after(Completed, &[w1, urgent], &assigned), Some((2, Delivery))),
            ("returned Work first", after(Completed, &[w1, w2], &returned), Some((2, Delivery))),
            (
                "an assignment waits while busy",
                after(Completed, &[w1, busy], &assigned),
                Some((3, Continuation)),
            ),
            (
                "not started",
                after(Completed, &[w1], &[delivery(w1, Assigned, Delivered)]),
                Some((1, Continuation)),
            ),
            ("after a crash", after(Lost, &[w1], &[delivery(w1, Assigned, Uncertain)]), Some((1, Recovery))),
            (
                "left from the last run",
                Standing { works: vec![busy], ..Standing::default() },
                Some((3, RunOpened)),
            ),
        ];
        for (case, standing, expected) in table {
            assert_eq!(start(&standing), expected, "{case}");
        }
    }

    #[test]
    fn continuations_stop_until_the_work_changes() {
        let mut standing = after(Outcome::Completed, &[candidate(1, true)], &[]);
        for _ in 0..MOST_CONTINUATIONS {
            let Decision::Start(plan) = next(&standing) else { panic!("a continuation was due") };
            standing.continued = plan.continued;
        }
        assert_eq!(start(&standing), None);
        standing.works[0].work.version = Version(2);
        assert_eq!(start(&standing), Some((1, Cause::Continuation)));
    }

    #[test]
    fn a_failing_member_is_retried_ever_later_and_then_only_for_something_new() {
        let work = candidate(1, false);
        let mut standing = after(Outcome::Failed, &[work], &[delivery(work, Kind::Assigned, State::Queued)]);
        let failing = |times, seconds| {
            Some(Failing { times, last_seq: Seq(11), since_last: Duration::from_secs(seconds) })
        };

        standing.failing = failing(3, 1);
        assert!(matches!(next(&standing), Decision::AskAgainIn(delay) if delay.as_secs() == 3));
        standing.failing = failing(MOST_RETRIES, 16);
        assert!(start(&standing).is_some());
        standing.failing = failing(MOST_RETRIES + 1, 3600);
        assert!(matches!(next(&standing), Decision::Rest));
        standing.deliveries[0].seq = Seq(12);
        assert!(start(&standing).is_some());
    }
}
