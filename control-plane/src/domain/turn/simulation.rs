//! Whole runs, in memory, with agents that behave at random and people who are asleep.
//! Whatever the agents do, a run must finish, pause or alert a person, within a bounded number of turns.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use fastrand::Rng;

use super::*;
use crate::domain::{
    alert::Kind as Alarm,
    budget::Budget,
    delivery::{Class, DeliveryContent, Reminder, State},
    event::EventKind,
    examples,
    message::{self, Message},
    team::InTurn,
    work::{self, Change, ClaimMode, Status, Verb, Work, draft},
};

const RUNS: u64 = 1500;
const MOST_WORKS: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Nature {
    Diligent,
    DoesNothing,
    AlwaysReplies,
    AlwaysFails,
    /// Changes Work in every turn, and never finishes any.
    Churns,
    /// Any of these, or a wait, anew in each turn.
    Erratic,
}
use Nature::*;

struct World {
    rng: Rng,
    team: Team,
    natures: HashMap<MembershipId, Nature>,
    works: Vec<Work>,
    declined: Vec<(WorkId, MembershipId)>,
    messages: Vec<Message>,
    /// Its `shared` and each state's `works` are filled in afresh for each decision.
    run: Situation,
    open_turns: Vec<Plan>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rng, team) = (Rng::with_seed(seed), examples::team());
        let agents: Vec<MembershipId> = team.members[1..].iter().map(|agent| agent.id).collect();
        let kinds = [Diligent, Diligent, Diligent, DoesNothing, AlwaysReplies, AlwaysFails, Churns, Erratic];
        let fresh = MemberState {
            history: History { cleared: true, ..History::default() },
            ..MemberState::default()
        };
        let run = Situation {
            node_online: true,
            budget: Budget { turns: (rng.u8(..8) == 0).then(|| rng.i64(1..30)), ..Budget::default() },
            members: agents.iter().map(|id| (*id, fresh.clone())).collect(),
            ..Situation::default()
        };
        let natures = agents.iter().map(|id| (*id, rng.choice(kinds).unwrap())).collect();
        let mut world = Self {
            rng,
            team,
            natures,
            works: vec![],
            declined: vec![],
            messages: vec![],
            run,
            open_turns: vec![],
        };

        let owner = world.team.members[0].clone();
        if world.rng.u8(..4) == 0 {
            world.team.host = owner.id;
        }
        world.post(
            alert::objective(&world.team)
                .iter()
                .flat_map(|alert| alert.deliveries(Default::default()))
                .collect(),
        );
        for _ in 0..world.rng.usize(usize::from(world.team.host == owner.id)..4) {
            world.create(&owner);
        }
        world
    }

    /// Runs until nothing more will ever happen, and says how that was.
    fn play(&mut self) -> &'static str {
        for _ in 0..100_000 {
            self.take_stock();
            let decision = decide(&self.team, &self.run, true);
            let (acted, wait) = (
                !decision.alerts.is_empty() || !decision.reminded.is_empty(),
                decision.retry_in.into_iter().chain(decision.look_again_in).min(),
            );
            self.carry_out(decision);
            if !self.open_turns.is_empty() {
                let plan = self.open_turns.swap_remove(self.rng.usize(..self.open_turns.len()));
                self.take_turn(&plan);
            } else if let (false, Some(wait)) = (acted, wait) {
                self.run.quiet_for += wait;
                self.run.deliveries.iter_mut().for_each(|delivery| delivery.age += wait);
                self.run.members.values_mut().for_each(|state| state.history.rested += wait);
            } else if !acted {
                let mut for_people =
                    self.run.inbox(self.team.members[0].id).filter_map(|delivery| match delivery.class {
                        Class::Alert(kind) if kind != Alarm::BudgetWarning => Some(kind.word()),
                        _ => None,
                    });
                return if self.run.paused {
                    for_people.find(|kind| *kind == "paused")
                } else {
                    for_people.next()
                }
                .unwrap_or("silence");
            }
            if !self.team.run_is_open {
                return "completed";
            }
        }
        "no end"
    }

    fn take_stock(&mut self) {
        let links: Vec<_> = self.works.iter().map(Work::summary).collect();
        (self.run.shared, self.run.has_unfinished_work, self.run.has_finished_work) = (vec![], false, false);
        self.run.members.values_mut().for_each(|state| state.works.clear());
        self.team.members.iter_mut().for_each(|member| member.working_on = None);
        for work in &mut self.works {
            work.dependencies.iter_mut().for_each(|link| *link = links[link.handle.0 as usize - 1]);
            *if work.status().is_final() {
                &mut self.run.has_finished_work
            } else {
                &mut self.run.has_unfinished_work
            } = true;
            let (subject, priority, in_progress) =
                (Subject::from(&*work), work.terms.priority, work.status() == Status::InProgress);
            match work.owner() {
                _ if !work.is_ready() || !matches!(work.status(), Status::Open | Status::InProgress) => {}
                Some(owner) => {
                    let candidate = Candidate {
                        work: subject,
                        in_progress,
                        begun: work.binding.is_some(),
                        priority,
                        occupied: false,
                        passed_on: false,
                        usage: work.usage,
                    };
                    self.run.members.entry(owner.id).and_modify(|state| state.works.push(candidate));
                    let busy =
                        self.team.members.iter_mut().find(|member| member.id == owner.id && in_progress);
                    busy.into_iter().for_each(|member| member.working_on = Some(work.handle));
                }
                None if work.terms.claim_mode == ClaimMode::TeamClaim => {
                    let declined =
                        self.declined.iter().filter(|(id, _)| *id == work.id).map(|(_, member)| *member);
                    let declined_by = declined.chain([work.creator.id]).collect();
                    self.run.shared.push(Shared {
                        work: subject,
                        priority,
                        waiting: 0,
                        roles: vec![],
                        declined_by,
                    });
                }
                None => {}
            }
        }
    }

    fn carry_out(&mut self, decision: Decision) {
        self.team.counters = decision.counters;
        self.run.paused |= decision.pause.is_some();
        for (member, history) in decision.histories {
            self.state(member).history = history;
        }
        for (kind, topic) in decision.lapsed {
            self.each(
                |own| own.class == Class::Alert(kind) && own.topic == topic,
                |own| own.state = State::Expired,
            );
        }
        for reminded in decision.reminded {
            self.each(
                |own| own.id == reminded.id,
                |own| (own.reminder, own.age) = (reminded.reminder, Duration::ZERO),
            );
        }
        for alert in decision.alerts {
            self.run.warned |= alert.kind == Alarm::BudgetWarning;
            self.record(EventKind::AlertRaised);
            self.post(alert.deliveries(self.team.seq).collect());
        }
        for plan in decision.turns {
            for work in &mut self.works {
                let change = match plan.work {
                    _ if plan.sets_aside == Some(work.id) => {
                        work::waiting::set_aside(&self.team, work, "it waits")
                    }
                    Some(own) if plan.brings_back && own.id == work.id => {
                        work::waiting::bring_back(&self.team, work)
                    }
                    _ => continue,
                };
                *work = change.expect("a plan that does not fit its Work").work;
            }
            let state = self.state(plan.member);
            assert!(state.turn.is_none(), "a second turn at once");
            state.turn = Some(OpenTurn {
                started: true,
                offered: plan.work.filter(|_| plan.offered).map(|work| work.id),
                ..OpenTurn::default()
            });
            state.usage.turns += 1;
            *self.turn_of(plan.member) =
                plan.work.map_or(InTurn::WithoutWork, |work| InTurn::About(work.handle));
            self.open_turns.push(plan);
        }
    }

    fn take_turn(&mut self, plan: &Plan) {
        let nature = match self.natures[&plan.member] {
            Erratic => {
                self.rng.choice([Diligent, DoesNothing, AlwaysReplies, AlwaysFails, Churns, Erratic]).unwrap()
            }
            steady => steady,
        };
        let outcome = match nature {
            AlwaysFails => self.rng.choice([Outcome::Failed, Outcome::Lost]).unwrap(),
            _ => Outcome::Completed,
        };
        if outcome != Outcome::Failed || self.rng.bool() {
            let state = if outcome == Outcome::Lost { State::Uncertain } else { State::Delivered };
            self.each(
                |own| plan.deliveries.contains(&own.id) && own.is_outstanding(),
                |own| {
                    own.pull();
                    (own.state, own.age) = (state, Duration::ZERO);
                    assert_ne!(own.reminder, Reminder::Due);
                },
            );
        }
        self.behave(plan, nature);
        if let Some(work) = plan.work.filter(|_| plan.offered && outcome == Outcome::Completed) {
            self.declined.push((work.id, plan.member));
        }
        self.record(EventKind::TurnEnded);
        *self.turn_of(plan.member) = InTurn::No;
        let (seq, committed) = (self.team.seq, matches!(nature, Churns) && self.rng.bool());
        let fault = self
            .rng
            .choice([Fault::Passing, Fault::Passing, Fault::Passing, Fault::Lasting, Fault::Limit])
            .unwrap();
        let state = self.state(plan.member);
        state.turn = None;
        state.history.end_turn(
            outcome,
            committed,
            (outcome != Outcome::Completed).then(|| Failing::first(String::new(), seq, fault, None)),
        );
    }

    fn behave(&mut self, plan: &Plan, nature: Nature) {
        let (me, reason) = (plan.member, String::new);
        let mine = plan.work.map(|work| work.handle.0 as usize - 1);
        let mail = self
            .run
            .inbox(me)
            .filter(|own| matches!(own.class, Class::Mail(_)) && own.state == State::Delivered);
        let asked: Vec<Message> =
            mail.filter_map(|own| self.messages.iter().find(|m| m.id.0 == own.topic)).cloned().collect();
        match nature {
            DoesNothing | AlwaysFails => {}
            Erratic => self.state(me).history.wait = Some(reason()),
            AlwaysReplies if asked.is_empty() => self.send(me, None, true),
            AlwaysReplies => asked.into_iter().for_each(|cause| self.send(me, Some(cause), true)),
            Churns => {
                let verbs = [
                    Verb::Claim,
                    Verb::Start,
                    Verb::Block { reason: reason() },
                    Verb::Resume { reason: reason() },
                ];
                let last = self.rng.choice([Verb::Start, Verb::Release { reason: reason() }]);
                verbs.into_iter().chain(last).for_each(|verb| self.act(me, mine, verb));
                (0..self.works.len())
                    .for_each(|any| self.act(me, Some(any), Verb::RequestChanges { reason: reason() }));
            }
            Diligent => {
                asked.into_iter().for_each(|cause| self.send(me, Some(cause), false));
                [Verb::Claim, Verb::Start, Verb::Submit(Default::default())]
                    .into_iter()
                    .for_each(|verb| self.act(me, mine, verb));
                (0..self.works.len())
                    .for_each(|any| self.act(me, Some(any), Verb::Accept { feedback: reason() }));
            }
        }
        if me == self.team.host && matches!(nature, Diligent | Churns) {
            if self.works.is_empty() || self.rng.u8(..4) == 0 {
                self.create(&self.team.member(me).unwrap().clone());
            }
            self.team.run_is_open = !self.works.iter().all(|work| work.status().is_final());
        }
    }

    fn create(&mut self, creator: &Member) {
        let owner =
            self.rng.choice([None, Some("dev"), Some("dev2"), Some("qa")]).flatten().map(str::to_owned);
        let existing: Vec<_> = self.works.iter().map(|work| (work.summary(), None)).collect();
        let depends_on =
            self.rng.choice(&existing).map(|(link, _)| link.handle.to_string()).filter(|_| self.rng.bool());
        let draft =
            draft::Draft { owner, depends_on: depends_on.into_iter().collect(), ..examples::draft("Work") };
        if self.works.len() < MOST_WORKS
            && let Ok(mut created) = draft::create(&mut self.team, creator, None, vec![draft], &existing)
        {
            self.works.push(created[0].work.clone());
            self.save(creator, created.remove(0));
        }
    }

    /// An agent tries its luck, and most of what it tries is refused.
    fn act(&mut self, actor: MembershipId, index: Option<usize>, verb: Verb) {
        self.take_stock();
        let (actor, Some(work)) =
            (self.team.member(actor).unwrap().clone(), index.map(|index| &self.works[index]))
        else {
            return;
        };
        if let Ok(Some(change)) = work::apply(&self.team, &actor, work, Some(work.version), verb) {
            self.save(&actor, change);
        }
    }

    fn save(&mut self, actor: &Member, change: Change) {
        let (seq, work) = (self.record(change.event), &change.work);
        if let Some(owner) = work.owner().filter(|_| work.status() == Status::InProgress) {
            let (turn, on_it) = (self.turn_of(owner.id), InTurn::About(work.handle));
            if owner.id == actor.id {
                *turn = on_it;
            }
            assert!(
                [InTurn::No, on_it].contains(turn),
                "{} came back into a turn for something else",
                work.handle
            );
        }
        self.each(
            |own| own.topic == work.id.0 && own.lasts && change.settles.is_some(),
            |own| own.state = State::Expired,
        );
        self.post(change.notices.iter().map(|notice| notice.delivery(seq, actor.into(), work)).collect());
        let alerts =
            alert::of_work(&self.team, work).into_iter().map(|alert| Alert { by: Some(actor.id), ..alert });
        self.post(alerts.flat_map(|alert| alert.deliveries(seq).collect::<Vec<_>>()).collect());
        self.team.counters.note_outcome(work.status());
        self.declined.extend((change.event == EventKind::WorkReleased).then_some((work.id, actor.id)));
        self.works[work.handle.0 as usize - 1] = work.clone();
    }

    fn send(&mut self, sender: MembershipId, cause: Option<Message>, response_required: bool) {
        let mut draft =
            examples::mail(&self.rng.choice(&self.team.members).unwrap().name, message::Kind::Note);
        draft.content.response_required = response_required;
        draft.own_work = self.run.members[&sender].works.first().map(|own| own.work.id);
        if let Some(mut cause) = cause {
            cause.mark(sender, Delivery::pull);
            (draft.to, draft.cause) = (vec![], Some(cause));
        }
        let questions: Vec<Delivery> =
            self.run.deliveries.iter().filter(|own| own.awaited && own.to == sender).cloned().collect();
        let sent = message::send(&self.team, self.team.member(sender).unwrap(), draft, &questions).unwrap();
        self.record(EventKind::MessageSent);
        self.each(|own| sent.answers.contains(&own.topic), |own| own.awaited = false);
        self.each(|own| sent.acknowledges == Some(own.id), |own| own.state = State::Acknowledged);
        self.run.deliveries.extend(sent.message.copies.iter().map(|copy| copy.delivery.clone()));
        self.messages.push(sent.message);
    }

    fn record(&mut self, event: EventKind) -> harness_proto::ids::Seq {
        let lapsed = self.team.counters.note(event, false);
        self.each(
            |own| lapsed.iter().any(|kind| own.class == Class::Alert(*kind)),
            |own| own.state = State::Expired,
        );
        self.run.deliveries.retain(|own| own.is_outstanding() || own.awaited);
        (self.team.seq, self.run.quiet_for) = (self.team.seq.next(), Duration::ZERO);
        self.team.seq
    }

    fn post(&mut self, contents: Vec<DeliveryContent>) {
        self.run.deliveries.extend(contents.into_iter().map(|content| content.delivery));
    }

    fn each(&mut self, chosen: impl Fn(&Delivery) -> bool, change: impl Fn(&mut Delivery)) {
        self.run.deliveries.iter_mut().filter(|own| chosen(own)).for_each(change);
    }

    fn turn_of(&mut self, id: MembershipId) -> &mut InTurn {
        &mut self.team.members.iter_mut().find(|member| member.id == id).unwrap().turn
    }

    fn state(&mut self, member: MembershipId) -> &mut MemberState {
        self.run.members.get_mut(&member).unwrap()
    }
}

#[test]
fn every_run_finishes_pauses_or_alerts_a_person_within_a_bounded_number_of_turns() {
    let first: u64 = std::env::var("HARNESS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut endings: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in first..first + RUNS {
        let mut world = World::new(seed);
        let ending = world.play();

        let done = world.works.iter().filter(|work| work.status() == Status::Done).count() as i64;
        let (turns, most) = (world.run.used().turns, world.run.budget.turns.unwrap_or(100 * (done + 1)));
        assert!(!["silence", "no end"].contains(&ending), "HARNESS_TEST_SEED={seed} ends in {ending}");
        assert!(turns <= most, "HARNESS_TEST_SEED={seed} takes {turns} turns");
        let by_breaker = ending == "paused" && world.run.budget.turns.is_none();
        *endings.entry(if by_breaker { "paused for no progress" } else { ending }).or_default() += 1;
    }
    // Runs that never come to one of these would have proved too little.
    for ending in
        ["completed", "paused", "paused for no progress", "mail_loop", "stall", "failure", "board_finished"]
    {
        assert!(
            endings.get(ending).is_some_and(|times| *times >= 5),
            "too few runs end in {ending}: {endings:#?}"
        );
    }
}
