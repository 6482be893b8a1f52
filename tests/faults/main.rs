//! The fault suite. It breaks a working system at random, records what everybody was told, and then judges that.
//!
//! `world` has the processes, `fault` breaks them, and `host` and `member.sh` keep Work flowing. A `story` is what
//! happened to one Team, and `checker` says whether that was allowed. `tests/faults/run` starts it.

mod checker;
mod fault;
mod full_disk;
mod host;
mod story;
mod world;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use fastrand::Rng;

use crate::{host::Host, story::Story, world::World};

/// Then the faults stop, and the world is judged. A longer run makes several.
const FAULTS_IN_A_WORLD: usize = 100;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn faults_break_no_promise() {
    let (faults, first_seed) = (setting("HARNESS_TEST_FAULTS", 30) as usize, setting("HARNESS_TEST_SEED", 1));
    let mut totals: BTreeMap<String, usize> = BTreeMap::new();
    for (seed, before) in (first_seed..).zip((0..faults).step_by(FAULTS_IN_A_WORLD)) {
        let (mut world, count) = (World::new(), FAULTS_IN_A_WORLD.min(faults - before));
        let (injected, stories) = live_through(&mut world, &mut Rng::with_seed(seed), count);

        let violations: Vec<_> = stories.iter().flat_map(checker::judge).collect();
        assert!(violations.is_empty(), "with the seed {seed}: {violations:#?}");
        let traffic = stories.iter().flat_map(Story::traffic);
        for (name, number) in injected.into_iter().map(|fault| (fault, 1)).chain(traffic) {
            *totals.entry(name).or_default() += number;
        }
        eprintln!("{} faults, and no violation", before + count);
    }
    totals.iter().for_each(|(name, number)| eprintln!("{number:6} {name}"));
    // A system that did nothing would break no promise either.
    for name in [
        "Works done",
        "Works submitted by helpers",
        "Works landed in batches",
        "mail given",
        "claims won",
        "stale calls fenced",
    ] {
        assert!(totals[name] >= faults / 15, "too few {name}");
    }
}

/// Returns the name of each fault, and each Team's story.
fn live_through(world: &mut World, rng: &mut Rng, count: usize) -> (Vec<String>, Vec<Story>) {
    let hosts: Vec<Host> = world.nodes.iter().map(|node| Host::of(world, node, rng.fork())).collect();
    let (calm, steps) = (AtomicBool::new(false), world.steps.clone());
    thread::scope(|scope| {
        let hosts: Vec<_> = hosts.into_iter().map(|host| scope.spawn(|| host.lead(&calm, &steps))).collect();
        let injected = catch_unwind(AssertUnwindSafe(|| fault::inject(world, rng, count)));
        calm.store(true, Ordering::Relaxed);
        let stories = hosts.into_iter().map(|host| host.join().unwrap()).collect();
        (injected.unwrap_or_else(|panic| resume_unwind(panic)), stories)
    })
}
