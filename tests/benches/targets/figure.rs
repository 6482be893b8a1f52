//! A measurement beside its target, and the statistics behind one.

use std::{
    fmt,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: &'static str,
    pub target: Target,
    /// What it was worked out from.
    pub detail: String,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Figure {
    /// One time in milliseconds, as a multiple of another.
    pub fn times(name: &str, (own, other): (f64, f64), most: f64) -> Self {
        let detail = format!("{own:.2} ms against {other:.2} ms");
        Self { name: name.to_owned(), value: own / other, unit: "×", target: Target::AtMost(most), detail }
    }

    fn is_met(&self) -> bool {
        match self.target {
            Target::AtLeast(least) => self.value >= least,
            Target::AtMost(most) => self.value <= most,
        }
    }

    pub fn json(&self) -> Value {
        let (Self { name, value, unit, detail, .. }, Target::AtLeast(target) | Target::AtMost(target)) =
            (self, self.target);
        json!({"name": name, "value": value, "target": target, "met": self.is_met(), "unit": unit, "detail": detail})
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value, unit, detail, .. } = self;
        let target = match self.target {
            Target::AtLeast(least) => format!("at least {least:.1}"),
            Target::AtMost(most) => format!("at most {most:.1}"),
        };
        let verdict = if self.is_met() { "met" } else { "MISSED" };
        write!(f, "{name:60} {value:6.1} {unit:2} {target:>16}  {verdict:7}{detail}")
    }
}

/// The machine's speed wanders, so the two sides take turns, and the round with the median ratio counts.
pub fn in_turns(round: impl FnMut() -> (f64, f64)) -> (f64, f64) {
    median_ratio(std::iter::repeat_with(round).take(5).collect())
}

pub fn median_ratio(mut rounds: Vec<(f64, f64)>) -> (f64, f64) {
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    rounds[rounds.len() / 2]
}

pub fn percentile(percent: usize, samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// The median milliseconds of each of two things, which are tried in turn.
pub fn side_by_side(times: usize, mut attempt: impl FnMut(usize) -> f64) -> (f64, f64) {
    let (first, second): (Vec<f64>, Vec<f64>) = (0..times).map(|_| (attempt(0), attempt(1))).unzip();
    (percentile(50, &first), percentile(50, &second))
}

/// In milliseconds.
pub fn time<T>(act: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    act();
    milliseconds(began.elapsed())
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
