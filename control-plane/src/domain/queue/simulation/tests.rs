//! What the queue promises, however its simulated world behaves.

use super::*;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Works that are all submitted at once and accepted in advance, with this share of them red.
fn backlog(seed: u64, checkers: usize, works: usize, red: f64) -> World {
    let mut world = World::new(seed, Setting { checkers, in_advance: true, ..Setting::default() });
    let mut natures = vec![Green; works];
    natures[..(works as f64 * red).round() as usize].fill(Red);
    world.rng.shuffle(&mut natures);
    for nature in natures {
        world.add(nature, 0);
    }
    world.play();
    world
}

fn mean(rates: &[f64]) -> f64 {
    rates.iter().sum::<f64>() / rates.len() as f64
}

#[test]
fn whatever_happens_only_what_has_passed_lands_all_work_ends_and_the_innocent_stay() {
    let (mut totals, mut innocent, mut works) = ([0; 5], 0, 0);
    for seed in (setting("HARNESS_TEST_SEED", 1)..).take(400) {
        let mut rng = Rng::with_seed(seed);
        let (flakes, mishaps) = (*rng.choice(&[0.0, 0.0, 0.05]).unwrap(), *rng.choice(&[0.0, 0.1]).unwrap());
        let setting = Setting {
            checkers: rng.usize(1..9),
            in_advance: rng.bool(),
            flakes,
            mishaps,
            resubmits: rng.bool(),
        };
        let mut world = World::new(seed, setting);
        let has_red_base = rng.u8(..6) == 0;
        if has_red_base {
            world.head = world.commit(Tree::from([FAULT]));
            world.setting.resubmits = true;
        }
        let (count, spread) = (rng.usize(1..40), *rng.choice(&[1, 10 * CHECK]).unwrap());
        for number in 0..count {
            let nature = match rng.u8(..20) {
                0 | 1 => Red,
                2 if number > 0 => ClashesWith(rng.usize(..number)),
                3..6 => Edits(rng.u8(..2)),
                _ => Green,
            };
            let entry = world.add(nature, rng.u64(..spread));
            entry.rank.0 = Reverse(if rng.u8(..10) == 0 { Priority::Urgent } else { Priority::Normal });
            entry.class.ruled = rng.u8(..10) == 0;
        }
        let _named = Seed(seed);
        world.play();

        let is_guilty = |change: Change| {
            matches!(world.natures[change], Red | ClashesWith(_))
                || world.natures.contains(&ClashesWith(change))
        };
        let wronged = world.returned.iter().filter(|(change, _)| !is_guilty(*change)).count();
        let gone = if world.setting.resubmits { 0 } else { world.returned.len() };
        assert_eq!(world.landed.len() + gone + world.cancelled, count + world.repairs);
        if flakes == 0.0 {
            assert_eq!((wronged, world.repeats), (0, 0));
            assert_eq!(world.queue.flakes, []);
            assert!(world.repairs <= has_red_base.into());
        } else {
            (innocent, works) = (innocent + wronged, works + count);
        }
        let seen = [
            world.returned.len(),
            world.resolved.len(),
            world.repairs,
            world.cancelled,
            world.queue.flakes.len(),
        ];
        totals.iter_mut().zip(seen).for_each(|(total, more)| *total += more);
    }
    assert!(totals.iter().all(|total| *total >= 20), "too little has happened: {totals:?}");
    eprintln!("With one run in twenty flaky, {innocent} of {works} innocent Works went back.");
    assert!(innocent * 200 < works);
}

/// Says which world a failure was in.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("HARNESS_TEST_SEED={}", self.0);
        }
    }
}

#[test]
fn after_an_outage_all_goes_on_with_no_repair_even_if_the_first_in_line_is_red() {
    let mut world = World::new(1, Setting { checkers: 2, in_advance: true, ..Setting::default() });
    world.outage = 40 * CHECK;
    for nature in [Red, Green, Green] {
        world.add(nature, 0);
    }
    world.play();
    assert_eq!((world.landed.len(), world.returned.len(), world.repairs, world.cancelled), (2, 1, 1, 1));
    assert!(world.now < world.outage + 20 * CHECK);
}

#[test]
fn works_on_one_file_are_each_resolved_once() {
    for seed in 0..20 {
        let mut world = World::new(seed, Setting { checkers: 2, in_advance: true, ..Setting::default() });
        for number in 0..30 {
            world.add(Edits(0), number * 20);
        }
        world.play();
        assert_eq!((world.landed.len(), world.returned.len()), (30, 0));
        assert_eq!((world.resolved.len(), BTreeSet::from_iter(&world.resolved).len()), (29, 29));
    }
}

#[test]
fn of_two_pairs_that_clash_among_forty_one_of_each_goes_back_with_the_others_name() {
    let rate = |seed: u64| {
        let mut world = World::new(seed, Setting { checkers: 2, ..Setting::default() });
        let mut places: Vec<usize> = (0..40).collect();
        world.rng.shuffle(&mut places);
        for number in 0..40 {
            world.add_accepted(
                places[..2]
                    .iter()
                    .position(|it| *it == number)
                    .map_or(Green, |pair| ClashesWith(places[pair + 2])),
            );
        }
        world.play();
        assert!(matches!(&world.returned[..], [(_, Context::Clash { .. }), (_, Context::Clash { .. })]));
        world.rate()
    };
    let rates: Vec<f64> = (0..40).map(rate).collect();
    let (mean, least) = (mean(&rates), rates.iter().copied().fold(f64::MAX, f64::min));
    eprintln!("{mean:.1} landed in the time of one check, and at least {least:.1}.");
    assert!(mean > 3.0);
}

#[test]
fn a_change_that_fails_every_other_run_is_seldom_retried_into_passing() {
    let landed = |others: usize| {
        let is_landed = |seed: &u64| {
            let mut world =
                World::new(*seed, Setting { checkers: 2, in_advance: true, ..Setting::default() });
            let place = world.rng.usize(..=others);
            for number in 0..=others {
                world.add(if number == place { Racy } else { Green }, 0);
            }
            world.play();
            world.landed.iter().any(|(work, _)| world.changes[work] == place)
        };
        (0..400).filter(is_landed).count() / 4
    };
    let (alone, in_a_batch) = (landed(0), landed(15));
    eprintln!(
        "It lands {alone}% of the time by itself, and {in_a_batch}% among 16. One run lets 50% through."
    );
    assert!(alone < 62 && in_a_batch < 80);
}

#[test]
fn eight_checkers_land_more_than_twice_what_two_do() {
    let [two, eight] =
        [2, 8].map(|checkers| mean(&[1, 2, 3].map(|seed| backlog(seed, checkers, 200, 0.05).rate())));
    assert!(two > 3.0 && eight > 2.0 * two, "{two} and {eight}");
}

/// With `--nocapture` it prints the manual's table, which is for HARNESS_TEST_WORKS=3000.
#[test]
fn landings_an_hour_are_within_a_factor_of_what_any_queue_could_do() {
    let (works, an_hour) = (setting("HARNESS_TEST_WORKS", 100) as usize, 3600.0 / CHECK as f64);
    for red in [0.0, 0.01, 0.05, 0.2] {
        let cell = |checkers: usize| {
            let rate = an_hour * backlog(1, checkers, works, red).rate();
            // A run tells one bit at the most.
            let bits = -(red * red.log2() + (1.0 - red) * (1.0 - red).log2());
            let bound = an_hour * checkers as f64 * (1.0 - red) / bits;
            assert!(
                red == 0.0 || (rate < bound && (checkers > 2 || rate > bound / 3.0)),
                "{rate} of {bound}"
            );
            if red == 0.0 { format!("{rate:.0}") } else { format!("{rate:.0} ({bound:.0})") }
        };
        eprintln!("| {}% | {} |", red * 100.0, [1, 2, 8, 32, 128].map(cell).join(" | "));
    }
}
