//! A reply as each model API streams it.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};

const ALL_TOKENS: i64 = INPUT_TOKENS + OUTPUT_TOKENS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Messages,
    Responses,
    ChatCompletions,
    Gemini,
}

enum Output {
    Text(String),
    Call(String, Value),
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        let endings = [
            ("/messages", Self::Messages),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::ChatCompletions),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, api)| api)
    }

    pub fn history_key(self) -> &'static str {
        match self {
            Self::Messages | Self::ChatCompletions => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }

    /// The body of server-sent events.
    pub fn stream(self, request: &Value, reply: Reply) -> String {
        let (id, output) = (Uuid::new_v4().simple().to_string(), output(&tools(request), reply));
        let events = match self {
            Self::Messages => messages(&id, &request["model"], output),
            Self::Responses => responses(&id, &request["tools"], output),
            Self::ChatCompletions => chat_completions(&id, &request["model"], output),
            Self::Gemini => gemini(output),
        };
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let last = (self == Self::ChatCompletions).then(|| "data: [DONE]\n\n".to_owned());
        events.iter().map(frame).chain(last).collect()
    }
}

/// The names of the tools that a request offers.
pub fn tools(request: &Value) -> Vec<&str> {
    let entries = request["tools"].as_array().into_iter().flatten();
    let tools = entries.flat_map(|entry| {
        let group = entry["functionDeclarations"].as_array().or(entry["tools"].as_array());
        group.map_or(std::slice::from_ref(entry), Vec::as_slice)
    });
    tools.filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str())).collect()
}

fn output(offered: &[&str], reply: Reply) -> Output {
    let first_offered = |choices: Vec<(&str, Value)>| {
        let found = choices.into_iter().find(|(name, _)| offered.contains(name));
        let (name, input) = found.unwrap_or_else(|| panic!("none of these tools will do: {offered:?}"));
        Output::Call(name.to_owned(), input)
    };
    match reply {
        Reply::Say(text) => Output::Text(text),
        Reply::Tool(name, input) => Output::Call(name.to_owned(), input),
        Reply::Mcp(tool, input) => {
            let names = [
                format!("mcp__harness__{tool}"),
                format!("mcp_harness_{tool}"),
                format!("harness_{tool}"),
                tool.to_owned(),
            ];
            first_offered(names.iter().map(|name| (&**name, input.clone())).collect())
        }
        Reply::Shell(command) => first_offered(vec![
            ("Bash", json!({"command": command})),
            ("bash", json!({"command": command, "description": "A scripted command"})),
            ("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            ("run_shell_command", json!({"command": command})),
        ]),
        Reply::Ask(question, labels) => {
            let options = labels.map(|label| json!({"label": label, "description": "One way"}));
            let mut asked = json!({"question": question, "header": "Choice", "options": options});
            let plain = json!({"questions": [asked]});
            asked["id"] = json!("choice");
            first_offered(vec![
                ("AskUserQuestion", plain),
                ("request_user_input", json!({"questions": [asked]})),
            ])
        }
        Reply::Refuse(_) => unreachable!("a refusal is no stream"),
    }
}

fn messages(id: &str, model: &Value, output: Output) -> Vec<Value> {
    let (block, delta, stop_reason) = match output {
        Output::Call(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Output::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(id: &str, offered: &Value, output: Output) -> Vec<Value> {
    let namespace_of = |name: &str| {
        let holds_it = |group: &&Value| tools(group).contains(&name);
        offered.as_array()?.iter().find(holds_it).map(|group| &group["name"])
    };
    let item = match output {
        Output::Call(name, input) => json!({
            "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"), "name": name,
            "namespace": namespace_of(&name), "arguments": input.to_string(),
        }),
        Output::Text(text) => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
    };
    let usage =
        json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn chat_completions(id: &str, model: &Value, output: Output) -> Vec<Value> {
    let (delta, finish_reason) = match output {
        Output::Call(name, input) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call =
                json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        Output::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
    };
    let chunk = |choice: Value, usage: Value| json!({"id": id, "object": "chat.completion.chunk", "created": 1, "model": model, "choices": [choice], "usage": usage});
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS});
    vec![
        chunk(json!({"index": 0, "delta": delta}), Value::Null),
        chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason}), usage),
    ]
}

fn gemini(output: Output) -> Vec<Value> {
    let part = match output {
        Output::Call(name, input) => json!({"functionCall": {"name": name, "args": input}}),
        Output::Text(text) => json!({"text": text}),
    };
    vec![json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": ALL_TOKENS},
    })]
}
