//! Drives random commands, by random members, through the Work rules, and holds their invariants.

use std::collections::{BTreeMap, HashMap};

use harness_proto::{
    Code, Result,
    ids::{Handle, Version},
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{candidate::Proposal, edit::*, *};
use crate::domain::examples;

#[derive(Clone, Debug)]
enum Action {
    Create { owner: Option<usize>, depends_on: Vec<usize>, role: Option<&'static str>, host_assign: bool },
    Move(Verb),
    Retitle(u8),
    Depend { add: Vec<usize>, remove: Vec<usize> },
}

#[derive(Clone, Debug)]
struct Command {
    /// `None` for the Work's owner, so that enough commands get through.
    actor: Option<usize>,
    work: usize,
    /// How far the expected version is behind, if one is given.
    stale_by: Option<i64>,
    action: Action,
}

fn command() -> impl Strategy<Value = Command> {
    let member =
        || prop::sample::select(vec!["owner", "lead", "dev", "dev2", "qa", "nobody"]).prop_map(String::from);
    let why = || "why".to_owned();
    let works = || vec(0..8_usize, 0..3);
    let verb = prop_oneof![
        2 => member().prop_map(|owner| Verb::Assign { owner }),
        4 => Just(Verb::Claim),
        5 => Just(Verb::Start),
        3 => Just(Verb::Block { reason: why() }),
        3 => Just(Verb::Resume { reason: why() }),
        6 => Just(Verb::Submit(Proposal::default())),
        3 => Just(Verb::RequestChanges { reason: why() }),
        4 => Just(Verb::Accept { feedback: why() }),
        1 => Just(Verb::Release { reason: why() }),
        1 => member().prop_map(|owner| Verb::Rebind { owner }),
        1 => Just(Verb::Cancel { reason: why() }),
    ];
    let create =
        (option::of(0..5_usize), works(), option::weighted(0.2, Just("qa")), prop::bool::weighted(0.2));
    let action = prop_oneof![
        1 => create.prop_map(|(owner, depends_on, role, host_assign)| Action::Create { owner, depends_on, role, host_assign }),
        20 => verb.prop_map(Action::Move),
        1 => (0..2_u8).prop_map(Action::Retitle),
        1 => (works(), works()).prop_map(|(add, remove)| Action::Depend { add, remove }),
    ];
    let stale_by = option::weighted(0.9, prop_oneof![9 => Just(0), 1 => Just(1)]);
    (option::weighted(0.6, 0..5_usize), 0..64_usize, stale_by, action)
        .prop_map(|(actor, work, stale_by, action)| Command { actor, work, stale_by, action })
}

/// Stands in for the store: it keeps what the rules return, and derives the rest as the queries do.
struct Board {
    team: Team,
    works: Vec<Work>,
}

impl Board {
    fn new() -> Self {
        let mut team = examples::team();
        let works = ["a", "b", "c"].map(|title| examples::work(&mut team, examples::draft(title))).into();
        Self { team, works }
    }

    fn links(&self, picks: &[usize]) -> Vec<WorkSummary> {
        picks.iter().map(|pick| self.works[pick % self.works.len()].summary()).collect()
    }

    fn edges(&self) -> impl Iterator<Item = (Handle, Handle)> {
        self.works.iter().flat_map(|work| work.dependencies.iter().map(|link| (work.handle, link.handle)))
    }

    fn decide(
        &mut self,
        actor: &Member,
        work: &Work,
        expected: Option<Version>,
        action: Action,
    ) -> Result<Option<Change>> {
        match action {
            Action::Move(verb) => apply(&self.team, actor, work, expected, verb),
            Action::Retitle(n) => update(
                &self.team,
                actor,
                work,
                expected,
                Edit { title: Some(n.to_string()), ..Edit::default() },
            ),
            Action::Depend { add, remove } => {
                let wanted = DependencyEdit {
                    add: self.links(&add),
                    remove: self.links(&remove),
                    reachable: self.edges().collect(),
                };
                depend(&self.team, actor, work, expected, wanted)
            }
            Action::Create { owner, depends_on, role, host_assign } => {
                let mut new = examples::draft("new");
                new.owner = owner.map(|index| self.team.members[index].name.to_string());
                new.depends_on = self.links(&depends_on).iter().map(|link| link.handle.to_string()).collect();
                new.terms.eligible_roles = role.map(examples::name).into_iter().collect();
                new.terms.claim_mode = if host_assign { ClaimMode::HostAssign } else { ClaimMode::TeamClaim };
                let existing: Vec<_> =
                    self.works.iter().map(|w| (w.summary(), w.owner().map(|o| o.id))).collect();
                Ok(draft::create(&mut self.team, actor, None, vec![new], &existing)?.pop())
            }
        }
    }

    fn store(&mut self, work: Work) {
        match self.works.iter_mut().find(|old| old.id == work.id) {
            Some(old) => *old = work,
            None => self.works.push(work),
        }
        let links: HashMap<_, _> = self.works.iter().map(|work| (work.id, work.summary())).collect();
        for link in self.works.iter_mut().flat_map(|work| &mut work.dependencies) {
            *link = links[&link.id];
        }
        for member in &mut self.team.members {
            let mut started =
                self.works.iter().filter(|w| w.status() == Status::InProgress && w.is_owned_by(member));
            let first = started.next().map(|work| work.handle);
            assert!(started.next().is_none(), "{} has two Works in progress", member.name);
            member.working_on = first;
        }
    }

    fn check_whole(&self) {
        // Peeling off Work with no remaining dependencies empties the board only if it has no cycle.
        let mut edges: Vec<_> = self.edges().collect();
        while let Some(leaf) =
            edges.iter().map(|edge| edge.1).find(|to| edges.iter().all(|edge| edge.0 != *to))
        {
            edges.retain(|edge| edge.1 != leaf);
        }
        assert_eq!(edges, [], "a dependency cycle got in");

        for (index, work) in self.works.iter().enumerate() {
            assert_eq!(work.handle, Handle(index as i64 + 1));
            if matches!(work.status(), Status::InProgress | Status::Review | Status::Done) {
                assert!(work.is_ready(), "{work:?} got ahead of a dependency");
            }
            let session = work.owner().and_then(|owner| self.team.member(owner.id)?.session()).map(|s| s.id);
            match work.status() {
                Status::InProgress | Status::Blocked | Status::Review => assert_eq!(work.binding, session),
                Status::Open => assert!(work.binding.is_none() || work.binding == session),
                Status::Done | Status::Cancelled => assert_eq!(work.binding, None),
            }
        }
    }
}

/// The table of commands, stated again without the rules' own helpers.
fn check_change(team: &Team, actor: &Member, before: &Work, change: &Change) {
    use {EventKind::*, Status::*};
    let after = &change.work;
    let (host, owner) = (["owner", "lead"].contains(&&*actor.name), before.is_owned_by(actor));
    let moved = (before.status(), after.status());
    let allowed = match change.event {
        WorkAssigned => host && moved == (Open, Open) && after.owner().is_some(),
        WorkClaimed => {
            let roles = &before.terms.eligible_roles;
            let eligible =
                before.terms.claim_mode != ClaimMode::HostAssign && roles.iter().all(|r| *r == actor.role);
            eligible && before.owner().is_none() && moved == (Open, InProgress) && after.is_owned_by(actor)
        }
        WorkStarted => owner && moved == (Open, InProgress),
        WorkBlocked => (owner || host) && moved == (InProgress, Blocked),
        WorkResumed => (owner || host) && matches!(moved, (Blocked, InProgress | Open)),
        WorkSubmitted if owner => moved == (InProgress, Review),
        WorkSubmitted => host && team.owner_of(before).is_some_and(Member::is_agent) && moved.1 == Review,
        WorkChangesRequested => host && matches!(moved, (Review, InProgress | Open)),
        WorkAccepted => host && !(owner && actor.is_agent()) && moved == (Review, Done),
        WorkReleased => {
            (owner || host) && matches!(moved, (Open | InProgress | Blocked, Open)) && after.owner().is_none()
        }
        WorkRebound => host && moved.1 == Open && after.owner().is_some(),
        WorkCancelled => host && moved.1 == Cancelled,
        WorkUpdated | WorkDependenciesChanged => {
            moved.0 == moved.1 && (host || (before.creator.id == actor.id && moved.0 == Open))
        }
        _ => false,
    };
    assert!(allowed, "{} did {:?} to {before:?}", actor.name, change.event);
    assert!(!before.status().is_final(), "final Work changed");
    assert_eq!(after.version, before.version.next());
    if !matches!(change.event, WorkAssigned | WorkClaimed | WorkReleased | WorkRebound) {
        assert_eq!(after.owner(), before.owner());
    }

    let given: Vec<_> =
        change.notices.iter().filter(|n| n.kind.gives_work()).map(|notice| notice.to).collect();
    assert!(given.iter().all(|to| after.owner().is_some_and(|owner| owner.id == *to)));
    if matches!(change.event, WorkAssigned | WorkRebound | WorkResumed | WorkChangesRequested)
        && !after.is_owned_by(actor)
    {
        assert_eq!(given.len(), 1, "the owner was not told");
    }
    if after.status() == InProgress {
        assert!(change.notices.iter().all(|notice| notice.to != actor.id), "told of their own act");
    }
    if moved.0 == InProgress && matches!(moved.1, Open | Cancelled) && !owner {
        let agent = before.owner().and_then(|owner| team.member(owner.id)).filter(|owner| owner.is_agent());
        assert_eq!(change.interrupts, agent.map(|owner| owner.id));
    }
}

/// Returns what came of each command: the event's word, or the refusal's code.
fn play(commands: Vec<Command>) -> Vec<String> {
    let mut board = Board::new();
    let mut outcomes = Vec::new();
    for Command { actor, work, stale_by, action } in commands {
        let before = board.works[work % board.works.len()].clone();
        let owner = before.owner().and_then(|owner| board.team.member(owner.id));
        let actor =
            actor.map(|index| &board.team.members[index]).or(owner).unwrap_or(&board.team.members[2]).clone();
        let (claims, moves) =
            (matches!(action, Action::Move(Verb::Claim)), matches!(action, Action::Move(_)));
        let expected = stale_by.map(|behind| Version(before.version.0 - behind));

        let outcome = board.decide(&actor, &before, expected, action);
        if claims && before.owner().is_some() && !before.is_owned_by(&actor) {
            assert_eq!(outcome.as_ref().unwrap_err().code, Code::ClaimLost);
        }
        match outcome {
            Err(refusal) => {
                assert!(!refusal.next_step.is_empty());
                if refusal.code == Code::VersionConflict {
                    assert_eq!(refusal.number("current_version"), Some(before.version.0));
                }
                outcomes.push(refusal.code.to_string());
            }
            Ok(None) => outcomes.push("unchanged".to_owned()),
            Ok(Some(change)) => {
                if change.event == EventKind::WorkCreated {
                    assert!(
                        board.team.governed_by(&actor)
                            || change.work.owner().is_none_or(|o| o.id == actor.id)
                    );
                } else {
                    assert!(stale_by == Some(0) || (stale_by.is_none() && !(moves && actor.is_agent())));
                    check_change(&board.team, &actor, &before, &change);
                }
                outcomes.push(change.event.to_string());
                board.store(change.work);
                board.check_whole();
            }
        }
    }
    outcomes
}

#[test]
fn random_commands_never_break_the_rules() {
    let seed = std::env::var("HARNESS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let config =
        Config { cases: 300, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let seen = std::cell::RefCell::new(BTreeMap::<String, usize>::new());

    let verdict = TestRunner::new(config).run(&vec(command(), 0..250), |commands| {
        for outcome in play(commands) {
            *seen.borrow_mut().entry(outcome).or_default() += 1;
        }
        Ok(())
    });

    verdict.unwrap_or_else(|failure| panic!("with HARNESS_TEST_SEED={seed}: {failure}"));
    // 14 kinds of change, "unchanged" and 9 refusals: a run that missed one has proved too little.
    let seen = seen.into_inner();
    assert!(seen.len() == 24 && seen.values().all(|&times| times >= 10), "{seen:#?}");
}
