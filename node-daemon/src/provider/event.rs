//! What a provider tells its session, in the same terms for all of them.

use std::time::{Duration, SystemTime};

use harness_proto::{
    Code, Error,
    v1::{Fault, Spend, TurnOutcome},
};
use serde_json::Value;
use uuid::Uuid;

use super::wire::items;
use crate::config::Price;

#[derive(Debug)]
pub enum Event {
    /// The receipt: the provider has the prompt.
    Accepted,
    /// It has taken a steer into the turn.
    Steered(String),
    /// It is calling a tool, so the turn may have effects from now on.
    Calls(String),
    /// All that the turn has used so far, and what it is doing.
    Progress {
        used: Usage,
        action: String,
    },
    /// It is waiting for an answer, under this id.
    Question {
        id: String,
        text: String,
        options: Vec<String>,
    },
    /// It has set to work outside any turn, as Claude Code does when a background command ends.
    Unprompted,
    Ended(Ending),
    /// The process is gone, without having ended a turn.
    Died(String),
}

/// A new id, and the event for a list of `{question, options: [{label}]}`, which is how Claude Code and Codex both ask.
pub fn question(questions: &Value) -> (String, Event) {
    let labels = |each: &Value| -> Vec<String> {
        items(&each["options"]).filter_map(|option| option["label"].as_str()).map(str::to_owned).collect()
    };
    let words = |each: &Value| each["question"].as_str().unwrap_or("(The provider gave no text.)").to_owned();
    let with_labels = |each: &Value| format!("{} ({})\n", words(each), labels(each).join(", "));
    let (text, options) = match items(questions).as_slice() {
        [only] => (words(only), labels(only)),
        several => (several.iter().map(with_labels).collect(), Vec::new()),
    };
    let id = Uuid::now_v7().to_string();
    (id.clone(), Event::Question { id, text, options })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Not counting `cached`.
    pub input: i64,
    pub cached: i64,
    pub output: i64,
    /// If the provider says.
    pub microdollars: Option<i64>,
}

impl Usage {
    /// From running totals that give nothing but the sum of the tokens, and the cost.
    pub fn of(spend: Spend) -> Self {
        Self { input: spend.tokens, cached: 0, output: 0, microdollars: Some(spend.microdollars) }
    }

    pub fn add(&mut self, input: i64, cached: i64, output: i64) {
        self.input = self.input.saturating_add(input.max(0));
        self.cached = self.cached.saturating_add(cached.max(0));
        self.output = self.output.saturating_add(output.max(0));
    }

    /// With whether the money in it is known.
    pub fn spend(self, price: Option<Price>) -> (Spend, bool) {
        // A price in dollars for a million tokens is one in millionths of a dollar for each.
        let by_price = price.map(|price| {
            let (input, output) = (self.input as f64 * price.input, self.output as f64 * price.output);
            let cached = self.cached as f64 * price.cached_input.unwrap_or(price.input);
            (input + cached + output).round() as i64
        });
        let cost = self.microdollars.or(by_price);
        let tokens = self.input.saturating_add(self.cached).saturating_add(self.output);
        (Spend { tokens, microdollars: cost.unwrap_or_default() }, cost.is_some())
    }
}

#[derive(Debug, Default)]
pub struct Ending {
    pub outcome: TurnOutcome,
    pub detail: String,
    pub fault: Fault,
    pub resets_in: Option<Duration>,
    /// All that the turn used, if the provider says so at its end.
    pub used: Usage,
    /// The agent's final text.
    pub last_words: String,
    /// The provider no longer has the native session.
    pub session_missing: bool,
}

impl Ending {
    pub fn new(outcome: TurnOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into(), ..Self::default() }
    }

    pub fn interrupted() -> Self {
        Self::new(TurnOutcome::Interrupted, "")
    }

    /// A failure of the model's API, with its HTTP status. Not every provider passes that on, so the words count too.
    pub fn of_api(status: Option<i64>, complaint: &str) -> Self {
        let words = complaint.to_lowercase();
        let says = |phrases: &[&str]| status.is_none() && phrases.iter().any(|phrase| words.contains(phrase));
        let (fault, label) = if matches!(status, Some(401..=403)) || says(&LOGIN_WORDS) {
            (Fault::Lasting, "its login was refused: ")
        } else if status == Some(429) || says(&LIMIT_WORDS) {
            (Fault::Limit, "it met a rate or quota limit: ")
        } else {
            (Fault::Unspecified, "")
        };
        Self { fault, ..Self::new(TurnOutcome::Failed, format!("{label}{complaint}")) }
    }

    /// `epoch_seconds` is when the provider said that its limit resets.
    #[must_use]
    pub fn until(self, epoch_seconds: Option<u64>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let resets_in = epoch_seconds
            .filter(|_| self.fault == Fault::Limit)
            .map(|then| Duration::from_secs(then).saturating_sub(now));
        Self { resets_in, ..self }
    }
}

const LOGIN_WORDS: [&str; 7] =
    [" 401", "unauthorized", "authentication", "api key", "api-key", "not logged in", "/login"];
const LIMIT_WORDS: [&str; 6] =
    [" 429", "rate limit", "rate_limit", "too many requests", "quota", "usage limit"];

impl From<Error> for Ending {
    /// For a turn that could not be begun.
    fn from(error: Error) -> Self {
        let lasting = [Code::NativeSessionMissing, Code::CapabilityUnsupported, Code::NotAuthorized]
            .contains(&error.code);
        let fault = if lasting { Fault::Lasting } else { Fault::Unspecified };
        let session_missing = error.code == Code::NativeSessionMissing;
        Self {
            fault,
            session_missing,
            ..Self::new(TurnOutcome::Failed, format!("{error}. {}", error.next_step))
        }
    }
}
