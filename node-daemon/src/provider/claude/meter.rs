//! What a Claude Code turn is spending and doing, while it runs.
//!
//! The frames of a reply give only part of its tokens and none of its cost. So after each, Claude Code is asked for
//! the session's totals, which include its subagents.

use harness_proto::v1::Spend;
use serde_json::{Value, json};

use crate::provider::{Event, Usage, wire::items};

#[derive(Default)]
pub struct Meter {
    /// The session's totals when this turn's count began, and the latest. They carry over into a resumed process,
    /// so the first answer is where counting starts.
    start: Option<Spend>,
    latest: Spend,
    asking: Asking,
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

    /// The question to send, unless one is under way.
    pub fn ask(&mut self) -> Option<Value> {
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
