//! What turns have used, in words.

use crate::{
    text::{counted, dollars},
    v1::Usage,
};

impl Usage {
    pub fn describe(self) -> String {
        let tokens = self.known_tokens().map_or("tokens unknown".to_owned(), |it| counted(it, "token"));
        format!("{}, {tokens}, {}", counted(self.turns, "turn"), self.cost())
    }

    /// `None` if there have been turns, and no provider has counted any.
    pub fn known_tokens(self) -> Option<i64> {
        (self.tokens > 0 || self.turns == 0).then_some(self.tokens)
    }

    pub fn cost(self) -> String {
        match self.cost_usd {
            Some(cost) => dollars(cost),
            None if self.known_cost_usd > 0.0 => format!("at least {}", dollars(self.known_cost_usd)),
            None => "cost unknown".to_owned(),
        }
    }
}
