//! What an agent has sent its model, in the same terms for every API.

use serde_json::Value;

use super::{
    Reply,
    wire::{self, Api},
};

/// Harness ends each prompt with this, which tells it from what an agent's program adds of its own.
const SIGNATURE: &str = "(Harness prompt ";

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// Every turn that the agent remembers, oldest first.
    pub turns: Vec<Exchange>,
    /// All of the history, as JSON.
    pub raw: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub prompt: String,
    /// Each tool call's output, or its failure if the API marks those.
    pub results: Vec<Result<String, String>>,
}

impl Conversation {
    pub fn turn(&self) -> &Exchange {
        self.turns.last().unwrap()
    }

    /// The member's name, from its briefing.
    pub fn member(&self) -> &str {
        self.turns[0].prompt.split("You are ").nth(1).unwrap().split(',').next().unwrap()
    }

    /// How many of its prompts have these words in them.
    pub fn times_told(&self, words: &str) -> usize {
        self.turns.iter().filter(|turn| turn.prompt.contains(words)).count()
    }

    /// Runs `commands` one after another in this turn, and then ends it.
    pub fn follow(&self, commands: &[impl AsRef<str>]) -> Reply {
        match commands.get(self.turn().results.len()) {
            Some(command) => Reply::Shell(command.as_ref().to_owned()),
            None => Reply::Say("That is all for this turn.".to_owned()),
        }
    }

    pub(super) fn parse(api: Api, request: &Value) -> Self {
        let history = &request[api.history_key()];
        let tools = wire::tools(request).into_iter().map(str::to_owned).collect();
        let mut conversation = Self { turns: Vec::new(), raw: history.to_string(), tools };
        history.as_array().into_iter().flatten().for_each(|entry| conversation.take_in(entry));
        conversation
    }

    /// `entry` is a message, or a part of one.
    fn take_in(&mut self, entry: &Value) {
        let output = match (entry["type"].as_str(), entry["role"].as_str()) {
            (Some("tool_result"), _) | (_, Some("tool")) => &entry["content"],
            // Codex shows its goal as the output of a call that was never made.
            (Some("function_call_output"), _) if entry["call_id"].is_string() => &entry["output"],
            _ if entry["functionResponse"].is_object() => &entry["functionResponse"]["response"],
            (_, Some("user")) => {
                let content = if entry["parts"].is_array() { &entry["parts"] } else { &entry["content"] };
                let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
                return parts.iter().for_each(|part| self.take_in(part));
            }
            _ => {
                let prompt =
                    entry.as_str().or(entry["text"].as_str()).filter(|text| text.contains(SIGNATURE));
                let turn = prompt.map(|prompt| Exchange { prompt: prompt.to_owned(), results: Vec::new() });
                return self.turns.extend(turn);
            }
        };
        let result = if entry["is_error"] == true { Err(words(output)) } else { Ok(words(output)) };
        self.turns.last_mut().into_iter().for_each(|turn| turn.results.push(result.clone()));
    }
}

fn words(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        other => other["output"].as_str().map_or_else(|| other.to_string(), str::to_owned),
    }
}
