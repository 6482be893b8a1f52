//! The turn rules as a table: a situation, and all that is decided about it.

use std::time::Duration;

use harness_proto::ids::{Handle, Seq, Version, WorkId};

use super::*;
use crate::domain::{
    budget::Budget,
    delivery::{Class, Kind, Reminder, State, Wakes},
    examples,
    loop_counters::Told,
    message::{self, Urgency},
    session::Hold,
    team::{Driver, Party},
    work::Priority,
};

const MINUTE: Duration = Duration::from_mins(1);

/// The example Team, idle in a run in which every agent has had a turn, with some unfinished Work on the board.
struct Given {
    team: Team,
    run: Situation,
    may_start: bool,
}

fn work(number: i64) -> Subject {
    Subject { id: WorkId(Uuid::from_u128(number as u128)), handle: Handle(number), version: Version(1) }
}

impl Given {
    fn new() -> Self {
        let team = examples::team();
        let history =
            History { last_outcome: Some(Outcome::Completed), rested: MINUTE * 60, ..History::default() };
        let agents = team.members.iter().filter(|member| member.is_agent());
        let members = agents
            .map(|agent| (agent.id, MemberState { history: history.clone(), ..MemberState::default() }));
        let run = Situation {
            node_online: true,
            has_unfinished_work: true,
            members: members.collect(),
            ..Situation::default()
        };
        Self { team, run, may_start: true }
    }

    fn id(&self, name: &str) -> MembershipId {
        self.team.named(name).unwrap().id
    }

    fn state(&mut self, name: &str) -> &mut MemberState {
        let id = self.id(name);
        self.run.members.get_mut(&id).unwrap()
    }

    fn history(&mut self) -> &mut History {
        &mut self.state("dev").history
    }

    fn owns(&mut self, number: i64, in_progress: bool) -> &mut Self {
        let candidate = Candidate {
            work: work(number),
            in_progress,
            begun: in_progress,
            priority: Priority::Normal,
            occupied: false,
            passed_on: false,
            usage: Usage::default(),
        };
        self.state("dev").works.push(candidate);
        self
    }

    fn post(&mut self, to: &str, class: Class, wakes: Wakes, lasts: bool) -> &mut Delivery {
        let seq = Seq(10 + self.run.deliveries.len() as i64);
        let queued = Delivery::queued(seq, self.id(to), class, Uuid::nil());
        self.run.deliveries.push(Delivery { wakes, lasts, ..queued });
        self.run.deliveries.last_mut().unwrap()
    }

    fn told(&mut self, kind: Kind, number: i64) -> &mut Delivery {
        let wakes = if kind.gives_work() { Wakes::Always } else { Wakes::Never };
        let delivery = self.post("dev", Class::Work(kind), wakes, kind.gives_work());
        delivery.topic = work(number).id.0;
        delivery
    }

    fn assigned(&mut self, number: i64) -> &mut Self {
        self.owns(number, false).told(Kind::Assigned, number);
        self
    }

    fn mail(&mut self, from: &str, to: &str, kind: message::Kind) -> &mut Delivery {
        self.team.seq = Seq(9 + self.run.deliveries.len() as i64);
        let sent =
            message::send(&self.team, self.team.named(from).unwrap(), examples::mail(to, kind), &[]).unwrap();
        self.run.deliveries.push(sent.message.copies[0].delivery.clone());
        self.run.deliveries.last_mut().unwrap()
    }

    /// A handoff that has been read and not acknowledged.
    fn ignored(&mut self, to: &str, minutes: u32, reminder: Reminder) -> &mut Delivery {
        let delivery = self.mail("qa", to, message::Kind::Handoff);
        (delivery.state, delivery.age, delivery.reminder) = (State::Delivered, MINUTE * minutes, reminder);
        delivery
    }

    fn shares(&mut self, number: i64) -> &mut Shared {
        self.run.shared.push(Shared {
            work: work(number),
            priority: Priority::Normal,
            waiting: 0,
            roles: vec![],
            declined_by: vec![],
        });
        self.run.shared.last_mut().unwrap()
    }

    fn in_turn(&mut self, name: &str, offered: Option<i64>) -> &mut Self {
        self.state(name).turn = Some(OpenTurn {
            started: true,
            offered: offered.map(|number| work(number).id),
            ..OpenTurn::default()
        });
        self
    }

    /// dev has asked the owner about its Work.
    fn asked_about(&mut self, number: i64) -> &mut Self {
        self.mail("dev", "owner", message::Kind::Question).holds = Some(work(number).id);
        self
    }

    fn set_aside(&mut self, number: i64) -> &mut Self {
        self.owns(number, false).state("dev").works.last_mut().unwrap().begun = true;
        self
    }

    fn asking(&mut self) -> &mut Self {
        let turn = self.owns(1, true).asked_about(1).in_turn("dev", None).state("dev").turn.as_mut().unwrap();
        (turn.standing_still, turn.asking) = (true, true);
        self
    }

    fn unattended(&mut self) -> &mut Self {
        self.run.unattended = true;
        self
    }

    fn continued(&mut self, times: i64, version: i64) {
        self.owns(1, true).history().continued =
            Some(Continued { work: work(1).id, version: Version(version), times });
    }

    fn failed(&mut self, times: i64, seconds_ago: u64) -> &mut Self {
        let history = self.history();
        (history.last_outcome, history.rested) = (Some(Outcome::Failed), Duration::from_secs(seconds_ago));
        history.failing =
            Some(Failing { times, ..Failing::first(String::new(), Seq(10), Fault::Passing, None) });
        self
    }

    fn faulted(&mut self, fault: Fault, resets_in: Option<Duration>, seconds_ago: u64) -> &mut Self {
        self.owns(1, true).failed(1, seconds_ago).history().failing =
            Some(Failing::first(String::new(), Seq(9), fault, resets_in));
        self
    }

    fn finished(&mut self, told: Told) -> &mut Self {
        (self.run.has_unfinished_work, self.run.has_finished_work, self.team.counters.finish_told) =
            (false, true, told);
        self
    }

    fn quiet(&mut self, minutes: u32, told: Told) -> &mut Self {
        (self.run.quiet_for, self.team.counters.stall_told) = (MINUTE * minutes, told);
        self
    }

    fn spent(&mut self, budget: Budget, amount: i64) -> &mut Self {
        self.run.budget = budget;
        self.state("qa").usage =
            Usage { turns: amount, unpriced_turns: 0, tokens: amount, microdollars: amount };
        self
    }

    /// dev and dev2 are a pool.
    fn pooled(&mut self) -> &mut Self {
        self.team.members[2..4].iter_mut().for_each(|member| member.pool = Some(examples::name("pool")));
        self
    }

    fn given_up(&mut self, fault: Fault) -> &mut Self {
        let failing = self.faulted(fault, None, 3600).history().failing.as_mut().unwrap();
        (failing.times, failing.given_up) = (6, true);
        self
    }

    fn away(&mut self, away: Away) -> &mut Self {
        self.state("dev").away = Some(away);
        self
    }

    /// dev's W1 has used 10 of everything.
    fn costly(&mut self, budget: Budget) -> &mut Self {
        self.run.budget = budget;
        self.owns(1, true).state("dev").works[0].usage =
            Usage { turns: 10, microdollars: 10, ..Usage::default() };
        self
    }

    fn at_it(&mut self) -> &mut Self {
        self.in_turn("dev", None).state("dev").turn.as_mut().unwrap().charged = Some(work(1).id);
        self
    }

    /// The decision in words. `+2` is the number of deliveries that a turn carries.
    fn decided(&self) -> String {
        let decision = decide(&self.team, &self.run, self.may_start);
        let name = |id: &MembershipId| self.team.name_of(*id);
        let turns = decision.turns.iter().map(|plan| {
            let work = plan.work.map(|work| format!(" {}", work.handle)).unwrap_or_default();
            let carried = if plan.deliveries.is_empty() {
                String::new()
            } else {
                format!(" +{}", plan.deliveries.len())
            };
            let notes = [
                (plan.sets_aside.is_some(), ", setting aside"),
                (plan.brings_back, ", back"),
                (!plan.owed.is_empty(), ", owing"),
            ];
            let notes: String = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
            format!("{}: {}{work}{carried}{notes}", name(&plan.member), plan.cause)
        });
        let retry = decision.retry_in.map(|delay| format!("retry in {}s", delay.as_secs()));
        let reminded = decision.reminded.iter().map(|delivery| format!("reminder {}", delivery.reminder));
        let pause = decision
            .pause
            .map(|pause| format!("{} for {}", if pause.interrupt { "stop" } else { "pause" }, pause.reason));
        let alerts = decision.alerts.iter().map(|alert| {
            format!("{} to {}", alert.kind, alert.to.iter().map(name).collect::<Vec<_>>().join(" and "))
        });
        let lapsed = decision.lapsed.iter().map(|(kind, _)| format!("{kind} is over"));
        let moves = decision.moves.iter().map(|(work, how)| match how {
            Move::SetAside => format!("set W{} aside", work.0.as_u128()),
            Move::TakeBack { passed_on: true, .. } => format!("pass W{} on", work.0.as_u128()),
            Move::TakeBack { .. } => format!("take W{} back", work.0.as_u128()),
        });
        turns
            .chain(moves)
            .chain(decision.go_back.iter().map(|id| format!("{} goes back", name(id))))
            .chain(decision.interrupts.iter().map(|id| format!("interrupt {}", name(id))))
            .chain(retry)
            .chain(lapsed)
            .chain(reminded)
            .chain(pause)
            .chain(alerts)
            .collect::<Vec<_>>()
            .join("; ")
    }
}

/// Each row is a name, what is so, and what is decided.
macro_rules! table {
    ($given:ident; $($case:literal: $setup:expr => $expected:literal,)+) => {$({
        let mut $given = Given::new();
        let _ = $setup;
        assert_eq!($given.decided(), $expected, $case);
    })+};
}

#[test]
fn work_starts_a_turn_only_when_it_can_be_acted_on() {
    table! { g;
        "an idle Team": g.may_start = true => "",
        "news that only takes Work away": g.told(Kind::Cancelled, 1) => "",
        "assigned Work that is not ready": g.told(Kind::Assigned, 1) => "",
        "Work that it gave itself": g.owns(1, false) => "",
        "an assignment": g.assigned(1) => "dev: delivery W1 +1",
        "it is in a turn": g.assigned(1).in_turn("dev", None) => "",
        "the Node is draining": g.assigned(1).run.draining = true => "",
        "the last owner is still on it": g.assigned(1).state("dev").works[0].occupied = true => "",
        "the oldest first": g.assigned(1).assigned(2) => "dev: delivery W1 +1",
        "priority before age": g.assigned(1).assigned(2).state("dev").works[1].priority = Priority::High => "dev: delivery W2 +1",
        "returned Work first": g.assigned(1).owns(2, false).told(Kind::ChangesRequested, 2) => "dev: delivery W2 +1",
        "an assignment waits while it is busy": g.assigned(1).owns(2, true) => "dev: continuation W2",
        "a run has opened or resumed": g.owns(1, false).history().cleared = true => "dev: cleared W1",
        "and it has nothing to do": g.history().cleared = true => "",
    }
}

#[test]
fn everything_that_is_waiting_goes_into_one_turn() {
    use message::Kind::*;
    table! { g;
        "a peer's note": g.mail("qa", "dev", Note) => "",
        "a peer's question": g.mail("qa", "dev", Question) => "dev: mail +1",
        "the Host's note": g.mail("lead", "dev", Note) => "dev: mail +1",
        "a person's note": g.mail("owner", "dev", Note) => "dev: news +1",
        "progress, for the Host": g.mail("dev", "lead", Progress) => "",
        "an alert": g.post("lead", Class::Alert(alert::Kind::Review), Wakes::Always, true) => "lead: news +1",
        "mail that it has pulled": g.mail("qa", "dev", Handoff).state = State::Delivered => "",
        "mail that may have arrived": g.mail("qa", "dev", Question).state = State::Uncertain => "",
        "all at once": {
            g.mail("qa", "dev", Note);
            g.mail("lead", "dev", Question);
            g.assigned(1).told(Kind::Cancelled, 2);
        } => "dev: delivery W1 +4",
    }
}

#[test]
fn shared_work_is_offered_to_one_member_at_a_time_and_once_to_each() {
    table! { g;
        "one Work": g.shares(1) => "dev: offer W1",
        "two Works": { g.shares(1); g.shares(2); } => "dev: offer W1; dev2: offer W2",
        "it is on offer already": g.in_turn("dev", Some(1)).shares(1) => "",
        "the first passed it over": g.shares(1).declined_by = vec![g.id("dev")] => "dev2: offer W1",
        "all did, and the Host stands aside": g.shares(1).declined_by = ["dev", "dev2", "qa"].map(|n| g.id(n)).into() => "",
        "it is for a role": g.shares(1).roles = vec![examples::name("QA")] => "qa: offer W1",
        "the Host's role": g.shares(1).roles = vec![examples::name("lead")] => "lead: offer W1",
        "the first has Work of its own": g.assigned(2).shares(1) => "dev: delivery W2 +1; dev2: offer W1",
        "the first is failing": g.failed(2, 0).shares(1) => "dev2: offer W1; retry in 2s",
    }
}

#[test]
fn a_member_is_asked_to_carry_on_once_unless_it_is_waiting() {
    table! { g;
        "Work in progress": g.owns(1, true) => "dev: continuation W1",
        "handed over and not started": g.owns(1, false).told(Kind::Assigned, 1).state = State::Delivered => "dev: continuation W1",
        "the second time": g.continued(1, 1) => "no_progress to lead",
        "after that": g.continued(2, 1) => "",
        "the Work has changed since": g.continued(2, 0) => "dev: continuation W1",
        "a wait": g.owns(1, true).history().wait = Some("CI".to_owned()) => "",
        "a plan that is not answered": g.owns(1, true).mail("dev", "owner", message::Kind::Question).holds = Some(work(1).id) => "",
        "a question about other Work": g.owns(1, true).mail("dev", "owner", message::Kind::Question).holds = Some(work(2).id) => "dev: continuation W1",
        "two plans, and the second is answered": {
            g.assigned(1).assigned(2).run.deliveries.iter_mut().for_each(|handed| handed.state = State::Delivered);
            g.mail("dev", "owner", message::Kind::Question).holds = Some(work(1).id);
        } => "dev: continuation W2",
    }
}

#[test]
fn work_that_waits_for_an_answer_makes_way_and_comes_back_with_it() {
    table! { g;
        "there is nothing else": g.owns(1, true).asked_about(1) => "",
        "its own next Work": g.owns(1, true).asked_about(1).assigned(2) => "dev: delivery W2 +1, setting aside",
        "shared Work": g.owns(1, true).asked_about(1).shares(2) => "dev: offer W2, setting aside",
        "a wait for nobody's word": { g.owns(1, true).history().wait = Some("CI".to_owned()); g.assigned(2); } => "",
        "it has no answer yet": g.set_aside(1).asked_about(1) => "",
        "another Work meanwhile": g.set_aside(1).asked_about(1).shares(2) => "dev: offer W2",
        "the answer has come": g.set_aside(1).assigned(2) => "dev: cleared W1, back",
        "while it is busy": g.set_aside(1).owns(2, true) => "dev: continuation W2",
        "its provider waits in the turn": g.asking() => "",
        "and there is other Work": g.asking().assigned(2) => "interrupt dev",
    }
}

#[test]
fn no_new_work_starts_after_the_runs_time() {
    table! { g;
        "shared Work": { g.shares(1); g.run.closing = true; } => "stall to lead",
        "an assignment": g.assigned(1).run.closing = true => "stall to lead",
        "Work in progress": g.owns(1, true).run.closing = true => "dev: continuation W1",
        "Work that comes back": { g.set_aside(1).told(Kind::Returned, 1); g.run.closing = true; } => "dev: delivery W1 +1",
    }
}

#[test]
fn an_unattended_run_says_at_once_that_nothing_more_can_happen() {
    table! { g;
        "to a managed Host first": g.unattended().owns(1, true).asked_about(1) => "stall to lead",
        "then to the owner": g.unattended().quiet(0, Told::Host).asking() => "stall to owner",
        "somebody is in a turn": g.unattended().in_turn("dev", None) => "",
        "a turn is due": g.unattended().assigned(1).may_start = false => "",
        "a check is running": g.unattended().run.node_is_busy = true => "",
        "GitHub is watched": g.unattended().run.has_jobs = true => "",
        "a limit will reset": g.unattended().quiet(60, Told::Nobody).faulted(Fault::Limit, None, 0) => "retry in 60s",
    }
}

#[test]
fn a_turn_that_ends_owing_a_reply_is_followed_by_another_at_once() {
    use message::Kind::Question;
    table! { g;
        "it has read the question": g.mail("owner", "dev", Question).state = State::Delivered => "reminder due",
        "it has only acknowledged it": g.mail("owner", "dev", Question).state = State::Acknowledged => "reminder due",
        "the reminder": {
            let question = g.mail("owner", "dev", Question);
            (question.state, question.reminder) = (State::Acknowledged, Reminder::Due);
        } => "dev: news +1",
        "that is done once": {
            let question = g.mail("owner", "dev", Question);
            (question.state, question.reminder) = (State::Acknowledged, Reminder::Repeated);
        } => "",
        "it has a turn anyway": g.assigned(1).mail("owner", "dev", Question).state = State::Delivered => "dev: delivery W1 +1, owing",
        "it has asked somebody else first": {
            g.mail("dev", "lead", Question).state = State::Delivered;
            g.mail("lead", "owner", Question);
        } => "",
    }
}

#[test]
fn a_failed_turn_is_retried_ever_later_and_then_only_for_something_new() {
    table! { g;
        "too soon": g.owns(1, true).failed(3, 1) => "retry in 3s",
        "the last retry": g.owns(1, true).failed(5, 16) => "dev: retry W1",
        "no more": g.assigned(1).failed(6, 3600) => "failure to lead",
        "that is said once": g.assigned(1).failed(6, 3600).history().failing.as_mut().unwrap().given_up = true => "",
        "new mail": g.assigned(1).failed(6, 0).mail("owner", "dev", message::Kind::Note) => "dev: delivery W1 +2",
        "its Work has gone to another": g.failed(6, 3600).history().failing.as_mut().unwrap().given_up = true => "failure is over",
        "it was woken by mail": g.failed(1, 1).history().owes_news = true => "dev: retry",
        "it has nothing left to do": g.failed(1, 1) => "",
        "a crash": g.owns(1, true).failed(1, 1).history().last_outcome = Some(Outcome::Lost) => "dev: recovery W1",
    }
}

#[test]
fn a_limit_parks_a_member_and_a_failed_login_alerts_at_once() {
    table! { g;
        "a login": g.faulted(Fault::Lasting, None, 0) => "failure to lead and owner",
        "a limit": g.faulted(Fault::Limit, None, 20) => "retry in 40s",
        "one that says when it resets": g.faulted(Fault::Limit, Some(MINUTE * 60), 0) => "retry in 3600s",
        "mail changes nothing": g.faulted(Fault::Limit, None, 0).mail("owner", "dev", message::Kind::Note) => "retry in 60s",
        "it has reset": g.faulted(Fault::Limit, None, 60) => "dev: cleared W1",
    }
}

#[test]
fn controls_hold_a_member_back() {
    table! { g;
        "closed": g.assigned(1).state("dev").hold = Some(Hold::Closed) => "",
        "in need of recovery, and not reminded": {
            g.state("dev").hold = Some(Hold::RecoveryRequired);
            g.ignored("dev", 60, Reminder::None);
        } => "",
        "interrupted": g.owns(1, true).history().held = Some(Seq(10)) => "",
        "before its prompt arrived": g.assigned(1).history().held = Some(Seq(10)) => "",
        "something new has come": g.assigned(1).history().held = Some(Seq(9)) => "dev: delivery W1 +1",
        "its provider drives it": if let Party::Managed(session) = &mut g.owns(1, true).team.members[2].party {
            session.driver = Driver::ProviderDriven;
        } => "",
    }
}

#[test]
fn breakers_and_budgets_bound_every_loop() {
    let (dollars, turns) = (
        Budget { microdollars: Some(10), ..Budget::default() },
        Budget { turns: Some(10), ..Budget::default() },
    );
    table! { g;
        "the twentieth mail turn": { g.team.counters.mail_turns = 19; g.mail("qa", "dev", message::Kind::Question); } => "dev: mail +1",
        "the next": { g.team.counters.mail_turns = 20; g.mail("lead", "dev", message::Kind::Question); } => "mail_loop to owner",
        "a person still wakes it": { g.team.counters.mail_turns = 20; g.mail("owner", "dev", message::Kind::Note); } => "dev: news +1",
        "the hundredth fruitless turn": g.assigned(1).team.counters.fruitless_turns = 99 => "dev: delivery W1 +1",
        "the next": g.assigned(1).team.counters.fruitless_turns = 100 => "pause for no_progress; paused to owner",
        "a pause": g.assigned(1).quiet(60, Told::Nobody).run.paused = true => "",
        "seven tenths": g.spent(dollars, 7) => "",
        "eight tenths": g.spent(dollars, 8) => "budget_warning to owner and lead",
        "that is said once": g.spent(dollars, 9).run.warned = true => "",
        "all the money": g.spent(dollars, 10).assigned(1) => "stop for budget; paused to owner",
        "the last turn may finish": g.spent(turns, 10).in_turn("qa", None).run.warned = true => "",
        "one turn left, and two wanted": { g.spent(turns, 9).shares(1); g.shares(2); } => "dev: offer W1; pause for budget; paused to owner",
    }
}

#[test]
fn unacknowledged_mail_is_repeated_once_and_then_reported() {
    table! { g;
        "too soon": g.ignored("dev", 9, Reminder::None) => "",
        "ten minutes": g.ignored("dev", 10, Reminder::None) => "reminder due",
        "sooner if urgent": g.ignored("dev", 2, Reminder::None).urgency = Urgency::High => "reminder due",
        "it is busy": g.in_turn("dev", None).ignored("dev", 60, Reminder::None) => "",
        "it has only just become idle": { g.ignored("dev", 60, Reminder::None); g.history().rested = MINUTE; } => "",
        "the reminder": g.ignored("dev", 60, Reminder::Due) => "dev: mail +1",
        "ten more": g.ignored("dev", 10, Reminder::Repeated) => "reminder escalated; unacknowledged to lead",
        "by the Host": g.ignored("lead", 10, Reminder::Repeated) => "reminder escalated; unacknowledged to owner",
        "after that": g.ignored("dev", 600, Reminder::Escalated) => "",
    }
}

#[test]
fn no_run_stops_in_silence() {
    table! { g;
        "too soon": g.quiet(9, Told::Nobody) => "",
        "ten minutes": g.quiet(10, Told::Nobody) => "stall to lead",
        "ten more": g.quiet(10, Told::Host) => "stall to owner",
        "after that": g.quiet(6000, Told::Owners) => "",
        "somebody is at it again": g.quiet(60, Told::Owners).owns(1, true).in_turn("dev", None) => "stall is over",
        "a long turn": g.quiet(60, Told::Nobody).in_turn("dev", None) => "",
        "one that stands still": g.quiet(10, Told::Host).in_turn("dev", None).state("dev").turn.as_mut().unwrap().standing_still = true => "stall to owner",
        "on a Node that has gone": g.quiet(10, Told::Host).in_turn("dev", None).run.node_online = false => "stall to owner",
        "the board is finished": g.finished(Told::Nobody) => "board_finished to lead",
        "the Host may yet see that itself": g.finished(Told::Nobody).in_turn("lead", None) => "",
        "it has left the run open": g.finished(Told::Host) => "board_finished to owner",
        "after that": g.finished(Told::Owners).quiet(6000, Told::Nobody) => "",
        "it has planned nothing": g.run.has_unfinished_work = false => "board_finished to owner",
        "it cannot be given its objective": {
            (g.run.has_unfinished_work, g.may_start) = (false, false);
            g.quiet(10, Told::Nobody).post("lead", Class::Alert(alert::Kind::Objective), Wakes::Always, false);
        } => "stall to owner",
    }
}

#[test]
fn a_pool_is_given_work_and_takes_it_from_a_member_that_cannot_do_it() {
    table! { g;
        "shared Work": { g.pooled().shares(1); g.shares(2); } => "dev: delivery W1; dev2: delivery W2",
        "what more waits for": { g.pooled().shares(1); g.shares(2).waiting = 3; } => "dev: delivery W2; dev2: delivery W1",
        "priority before that": { g.pooled().shares(1).waiting = 3; g.shares(2).priority = Priority::High; } => "dev: delivery W2; dev2: delivery W1",
        "one that is leaving": { g.pooled().shares(1); g.team.members[2].leaving = true; } => "dev2: delivery W1",
        "no progress": g.pooled().continued(1, 1) => "pass W1 on",
        "no progress for the second either": { g.pooled().continued(1, 1); g.state("dev").works[0].passed_on = true; } => "no_progress to lead",
        "failing turns": g.pooled().given_up(Fault::Passing) => "pass W1 on",
        "Work that has done that before": g.pooled().given_up(Fault::Passing).state("dev").works[0].passed_on = true => "",
        "a broken login": g.pooled().given_up(Fault::Lasting).state("dev").works[0].passed_on = true => "take W1 back",
        "no pool": g.given_up(Fault::Lasting) => "",
        "more turns at once than may be fruitless": { g.pooled().in_turn("dev", None).shares(1); g.team.counters.fruitless_turns = 100; } => "dev2: delivery W1",
    }
}

#[test]
fn one_work_one_provider_or_one_machine_holds_up_nothing_else() {
    let (dollars, turns) = (
        Budget { work_microdollars: Some(10), ..Budget::default() },
        Budget { work_turns: Some(10), ..Budget::default() },
    );
    table! { g;
        "Work at its limit": g.costly(turns) => "set W1 aside; work_budget to owner",
        "its last turn": g.costly(turns).at_it() => "",
        "a turn that has spent its money": g.costly(dollars).at_it() => "interrupt dev",
        "the next Work": { g.costly(turns).state("dev").works[0].in_progress = false; g.shares(2); } => "dev: offer W2; work_budget to owner",
        "a fallback's time is over": g.owns(1, true).state("dev").fallback_left = Some(Duration::ZERO) => "dev goes back",
        "not in a turn": g.owns(1, true).at_it().state("dev").fallback_left = Some(Duration::ZERO) => "",
        "a fallback that fails too": g.given_up(Fault::Lasting).state("dev").fallback_left = Some(MINUTE) => "retry in 60s",
        "a Node that has just gone": g.owns(1, true).away(Away::Offline).shares(2) => "dev2: offer W2",
        "one that is long gone": g.owns(1, true).at_it().away(Away::Gone).state("dev").uninspected = vec![work(2).id] => "take W1 back; take W2 back",
        "its member on hold": g.owns(1, true).away(Away::Gone).state("dev").hold = Some(Hold::Attached) => "take W1 back",
        "a draining one's turn": g.owns(1, true).at_it().away(Away::Draining) => "",
        "after that": g.owns(1, true).away(Away::Draining) => "take W1 back",
        "a lost turn keeps no run open": g.at_it().away(Away::Gone).finished(Told::Nobody) => "board_finished to lead",
    }
}
