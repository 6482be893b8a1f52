//! Arithmetic on tokens and money, each by itself.

use crate::v1::Spend;

impl Spend {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }

    /// What is new in a running total since `earlier`. It is never negative.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.zip(earlier, |now, then| now.saturating_sub(then).max(0))
    }

    #[must_use]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, i64::max)
    }

    fn zip(self, other: Self, combine: fn(i64, i64) -> i64) -> Self {
        Self {
            tokens: combine(self.tokens, other.tokens),
            microdollars: combine(self.microdollars, other.microdollars),
        }
    }
}
