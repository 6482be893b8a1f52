//! What a Claude Code turn is spending and doing, while it runs.
//!
//! The frames of a reply give only part of its tokens and none of its cost. So after each, Claude Code is asked for
//! the session's totals, which include its subagents. On a subscription that also calls a tightly limited endpoint, so there
//! it is asked once a minute at most.

use std::time::{Duration, Instant};

use harness_proto::v1::Spend;
use serde_json::{Value, json};

use crate::provider::{Event, Usage, wire::items};

const SUBSCRIPTION_PAUSE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Meter {
    /// The session's totals when this turn's count began, and the latest. They carry over into a resumed process,
    /// so the first answer is where counting starts.
    start: Option<Spend>,
    latest: Spend,
    asking: Asking,
    /// On a subscription: when it was last asked.
    paced_from: Option<Instant>,
    action: String,
    reported: (Spend, String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Asking {
    #[default]
    No,
    Yes,
    /// More has happened since the question was sent.
    Again,
}

impl Meter {
    /// The id of every question.
    const ID: &str = "harness-usage";

    /// The first question, given the answer to `initialize`. A new session has spent nothing, and needs none.
    pub fn open(&mut self, greeting: &Value, is_resumed: bool) -> Option<Value> {
        self.start = (!is_resumed).then(Spend::default);
        let question = is_resumed.then(|| self.ask()).flatten();
        self.paced_from = greeting["account"]["subscriptionType"].is_string().then(Instant::now);
        question
    }

    /// The question to send, unless one is under way.
    fn ask(&mut self) -> Option<Value> {
        if let Some(last) = &mut self.paced_from {
            if last.elapsed() < SUBSCRIPTION_PAUSE {
                return None;
            }
            *last = Instant::now();
        }
        let idle = self.asking == Asking::No;
        self.asking = if idle { Asking::Yes } else { Asking::Again };
        let request = json!({"subtype": "get_usage", "skip_behaviors": true});
        idle.then(|| json!({"type": "control_request", "request_id": Self::ID, "request": request}))
    }

    pub fn is_answer(frame: &Value) -> bool {
        frame["type"] == "control_response" && frame["response"]["request_id"] == Self::ID
    }

    /// Takes in a frame, and returns the question that it calls for.
    pub fn read(&mut self, frame: &Value) -> Option<Value> {
        if Self::is_answer(frame) {
            // A version that does not know the question answers with an error, which reads as zero.
            let session = &frame["response"]["response"]["session"];
            self.latest = self.latest.max(totals(&session["model_usage"], &session["total_cost_usd"]));
            self.start.get_or_insert(self.latest);
            return (std::mem::take(&mut self.asking) == Asking::Again).then(|| self.ask()).flatten();
        }
        let blocks = items(&frame["message"]["content"]);
        match frame["type"].as_str()? {
            "assistant" => {
                self.action = blocks.filter_map(action).next_back().unwrap_or_else(|| "writing".to_owned())
            }
            "user" => "thinking".clone_into(&mut self.action),
            _ => return None,
        }
        self.ask()
    }

    /// The turn's spending and action, if either is news.
    pub fn progress(&mut self) -> Option<Event> {
        let now = (self.latest.since(self.start?), self.action.clone());
        let is_news = now != std::mem::replace(&mut self.reported, now.clone());
        is_news.then(|| Event::Progress { used: Usage::of(now.0), action: now.1 })
    }

    /// All that the turn spent, given its `result` frame. Whatever is spent after that goes to the next turn.
    pub fn finish(&mut self, result: &Value) -> Spend {
        self.latest = self.latest.max(totals(&result["modelUsage"], &result["total_cost_usd"]));
        (self.action, self.reported) = Default::default();
        self.latest.since(self.start.replace(self.latest).unwrap_or_default())
    }
}

fn totals(by_model: &Value, cost_usd: &Value) -> Spend {
    let kinds = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let models = by_model.as_object().into_iter().flat_map(|models| models.values());
    let tokens = models.flat_map(|model| kinds.iter().filter_map(|kind| model[kind].as_i64()));
    Spend {
        tokens: tokens.fold(0, i64::saturating_add),
        microdollars: (cost_usd.as_f64().unwrap_or_default() * 1e6).round() as i64,
    }
}

/// A tool call in a line: the tool, and the agent's own description of the call or else what it is called on.
pub fn action(block: &Value) -> Option<String> {
    let tool = block["name"].as_str().filter(|_| block["type"] == "tool_use")?;
    let fields = ["description", "file_path", "command", "pattern", "url"];
    let object = fields.iter().find_map(|field| block["input"][field].as_str()?.lines().next());
    Some(object.map_or_else(|| tool.to_owned(), |object| format!("{tool}: {object:.200}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_is_asked_once_a_minute_and_no_prompt_of_a_new_session_waits() {
        let questions = |meter: &mut Meter| {
            let answer = json!({"type": "control_response", "response": {"request_id": Meter::ID}});
            let frames = [json!({"type": "assistant"}), answer];
            frames.iter().cycle().take(20).filter_map(|frame| meter.read(frame)).count()
        };
        let (mut keyed, mut subscribed) = (Meter::default(), Meter::default());
        assert!(keyed.open(&json!({"account": {"apiKeySource": "ANTHROPIC_API_KEY"}}), false).is_none());
        assert!(subscribed.open(&json!({"account": {"subscriptionType": "Claude Max"}}), false).is_none());
        assert_eq!([&mut keyed, &mut subscribed].map(questions), [10, 0]);
        subscribed.paced_from = Instant::now().checked_sub(SUBSCRIPTION_PAUSE);
        assert_eq!(questions(&mut subscribed), 1);
        assert_eq!(subscribed.finish(&json!({"total_cost_usd": 0.5})).microdollars, 500_000);
    }
}
