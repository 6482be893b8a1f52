//! What a run has used, and the most that it may.

use std::{fmt, iter::Sum};

/// Money is counted in millionths of a dollar, so that sums are exact.
pub const MICRODOLLARS: f64 = 1e6;
const WARNING_PERCENT: i64 = 80;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub turns: i64,
    /// Those whose cost is not known, and so is not in `microdollars`.
    pub unpriced_turns: i64,
    pub tokens: i64,
    pub microdollars: i64,
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            turns: all.turns + part.turns,
            unpriced_turns: all.unpriced_turns + part.unpriced_turns,
            tokens: all.tokens.saturating_add(part.tokens),
            microdollars: all.microdollars.saturating_add(part.microdollars),
        })
    }
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    pub turns: Option<i64>,
    pub tokens: Option<i64>,
    pub microdollars: Option<i64>,
    /// For any one Work.
    pub work_turns: Option<i64>,
    pub work_microdollars: Option<i64>,
}

/// One limit, and how much of it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gauge {
    unit: Unit,
    used: i64,
    limit: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Money,
    Tokens,
    Turns,
}

impl Budget {
    /// What any one Work may use.
    pub fn of_work(self) -> Self {
        Self { turns: self.work_turns, microdollars: self.work_microdollars, ..Self::default() }
    }

    /// Whether there is a limit that a turn can reach while it runs.
    pub fn limits_spending(self) -> bool {
        self.tokens.or(self.microdollars).or(self.work_microdollars).is_some()
    }

    /// A limit that leaves no room for another turn.
    pub fn reached(self, used: Usage) -> Option<Gauge> {
        self.gauges(used).find(|gauge| gauge.used >= gauge.limit)
    }

    /// A limit that stops running turns too. The last turn that a budget allows may finish.
    pub fn spent(self, used: Usage) -> Option<Gauge> {
        Self { turns: None, ..self }.reached(used)
    }

    pub fn nearly_reached(self, used: Usage) -> Option<Gauge> {
        self.gauges(used).find(|gauge| {
            i128::from(gauge.used) * 100 >= i128::from(gauge.limit) * i128::from(WARNING_PERCENT)
        })
    }

    pub fn left(self, used: Usage) -> Self {
        let less = |limit: Option<i64>, used: i64| limit.map(|limit| (limit - used).max(0));
        Self {
            turns: less(self.turns, used.turns),
            tokens: less(self.tokens, used.tokens),
            microdollars: less(self.microdollars, used.microdollars),
            ..self
        }
    }

    /// The tighter of each pair of limits.
    pub fn within(self, other: Self) -> Self {
        self.zip(other, |ours, theirs| ours.into_iter().chain(theirs).min())
    }

    /// These limits, and `other`'s where there is none.
    pub fn or(self, other: Self) -> Self {
        self.zip(other, Option::or)
    }

    /// Those of these limits that `other` does not have, if there are any.
    pub fn besides(self, other: Self) -> Option<Self> {
        Some(self.zip(other, |ours, theirs| ours.filter(|_| ours != theirs)))
            .filter(|rest| *rest != Self::default())
    }

    fn zip(self, other: Self, choose: fn(Option<i64>, Option<i64>) -> Option<i64>) -> Self {
        Self {
            turns: choose(self.turns, other.turns),
            tokens: choose(self.tokens, other.tokens),
            microdollars: choose(self.microdollars, other.microdollars),
            work_turns: choose(self.work_turns, other.work_turns),
            work_microdollars: choose(self.work_microdollars, other.work_microdollars),
        }
    }

    fn limits(self) -> [(Unit, Option<i64>); 3] {
        [(Unit::Money, self.microdollars), (Unit::Tokens, self.tokens), (Unit::Turns, self.turns)]
    }

    fn gauges(self, used: Usage) -> impl Iterator<Item = Gauge> {
        let pairs = self.limits().into_iter().zip([used.microdollars, used.tokens, used.turns]);
        pairs.filter_map(|((unit, limit), used)| Some(Gauge { unit, used, limit: limit? }))
    }
}

impl Unit {
    fn of(self, amount: i64) -> String {
        match self {
            Self::Money => harness_proto::text::dollars(amount as f64 / MICRODOLLARS),
            Self::Tokens => format!("{amount} tokens"),
            Self::Turns => format!("{amount} turns"),
        }
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of its budget of {}", self.unit.of(self.used), self.unit.of(self.limit))
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words =
            |budget: Self| budget.limits().into_iter().filter_map(|(unit, limit)| Some(unit.of(limit?)));
        let of_work = words(self.of_work()).map(|limit| format!("{limit} for each Work"));
        harness_proto::text::some_of(words(*self).chain(of_work), 5).fmt(f)
    }
}
