//! A Codex goal: its own loop, which starts one turn after another until the goal is met or dropped.
//! To Harness they are all one turn.

use serde_json::Value;

/// Rounds after which the goal is dropped, so that this loop too has a bound.
const MOST_ROUNDS: u32 = 25;

#[derive(Default)]
pub struct Goal {
    state: State,
    /// The last request about it.
    request: u64,
    rounds: u32,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Unset,
    Active,
    /// Codex has been told to clear it, and may have begun another round before it heard.
    Dropping,
    /// With the reason.
    Over(String),
}

impl Goal {
    /// The method to call, as request number `request`, if it is not yet as wanted. A turn has one goal at most.
    pub fn want(&mut self, wanted: bool, request: u64) -> Option<&'static str> {
        let (state, method) = match (&self.state, wanted) {
            (State::Unset, true) => (State::Active, "thread/goal/set"),
            (State::Active, false) => (State::Dropping, "thread/goal/clear"),
            _ => return None,
        };
        (self.state, self.request) = (state, request);
        Some(method)
    }

    /// Takes in its new status, or `None` if it has been cleared.
    pub fn on_news(&mut self, status: Option<&str>) {
        let reason = match (&self.state, status) {
            (State::Active | State::Dropping, Some(status)) if status != "active" => status.to_owned(),
            (State::Dropping, None) if self.rounds >= MOST_ROUNDS => {
                format!("dropped after {MOST_ROUNDS} rounds")
            }
            (State::Dropping, None) => "no longer needed".to_owned(),
            _ => return,
        };
        self.state = State::Over(reason);
    }

    /// Whether `response` refuses the last request, which ends the goal.
    pub fn is_refusal(&mut self, response: &Value) -> bool {
        let refusal = response["error"]["message"].as_str().filter(|_| response["id"] == self.request);
        refusal.map(|refusal| self.state = State::Over(format!("refused: {refusal}"))).is_some()
    }

    pub fn goes_on(&self) -> bool {
        matches!(self.state, State::Active | State::Dropping)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over(_))
    }

    /// True if that was the last that it may have.
    pub fn count_round(&mut self) -> bool {
        self.rounds += 1;
        self.rounds >= MOST_ROUNDS
    }

    /// Why it ended, for the record. Empty if there was none.
    pub fn reason(&self) -> String {
        if let State::Over(reason) = &self.state { format!("goal {reason}") } else { String::new() }
    }
}
