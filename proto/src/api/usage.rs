//! What turns have used, in words.

use crate::{
    text::{counted, dollars},
    v1::Usage,
};

impl Usage {
    pub fn describe(self) -> String {
        format!("{}, {}, {}", counted(self.turns, "turn"), counted(self.tokens, "token"), self.cost())
    }

    pub fn cost(self) -> String {
        match self.cost_usd {
            Some(cost) => dollars(cost),
            None if self.known_cost_usd > 0.0 => format!("at least {}", dollars(self.known_cost_usd)),
            None => "cost unknown".to_owned(),
        }
    }
}
