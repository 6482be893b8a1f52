//! A scripted stand-in for a model, on loopback. It speaks the streaming form of Anthropic's Messages API.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};
use uuid::Uuid;

use crate::{RUNTIME, block_on, text};

/// What every reply is said to have cost.
pub const INPUT_TOKENS: i64 = 100;
pub const OUTPUT_TOKENS: i64 = 10;

/// What an agent has sent its model: every turn that it remembers, oldest first.
#[derive(Clone, Debug)]
pub struct Conversation(pub Vec<Exchange>);

#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub prompt: String,
    /// Each tool call's output, or its failure.
    pub results: Vec<Result<String, String>>,
}

pub enum Reply {
    Shell(String),
    Tool(&'static str, Value),
    /// Ends the turn.
    Say(String),
}

pub struct Model {
    pub url: String,
    script: Arc<Script>,
    server: JoinHandle<()>,
}

struct Script {
    reply: Box<dyn Fn(&Conversation) -> Reply + Send + Sync>,
    heard: Mutex<Vec<Conversation>>,
}

impl Conversation {
    pub fn turn(&self) -> &Exchange {
        self.0.last().unwrap()
    }

    /// Runs `commands` one after another in this turn, and then ends it.
    pub fn follow(&self, commands: &[impl AsRef<str>]) -> Reply {
        match commands.get(self.turn().results.len()) {
            Some(command) => Reply::Shell(command.as_ref().to_owned()),
            None => Reply::Say("That is all for this turn.".to_owned()),
        }
    }

    fn parse(messages: &[Value]) -> Self {
        let mut turns: Vec<Exchange> = Vec::new();
        for message in messages.iter().filter(|message| message["role"] == "user") {
            let blocks = message["content"].as_array().into_iter().flatten();
            for result in blocks.filter(|block| block["type"] == "tool_result") {
                let output = words(&result["content"]);
                turns.last_mut().unwrap().results.push(if result["is_error"] == true {
                    Err(output)
                } else {
                    Ok(output)
                });
            }
            let prompt = words(&message["content"]);
            if !prompt.is_empty() {
                turns.push(Exchange { prompt, results: Vec::new() });
            }
        }
        Self(turns)
    }
}

/// The text of a message, less what the agent's program adds of its own.
fn words(content: &Value) -> String {
    let Some(blocks) = content.as_array() else { return text(content).to_owned() };
    let texts = blocks.iter().filter_map(|block| block["text"].as_str());
    texts.filter(|text| !text.trim_start().starts_with("<system-reminder>")).collect()
}

impl Model {
    pub fn start(reply: impl Fn(&Conversation) -> Reply + Send + Sync + 'static) -> Self {
        let script = Arc::new(Script { reply: Box::new(reply), heard: Mutex::default() });
        let routes = Router::new().route("/v1/messages", post(answer)).layer(DefaultBodyLimit::disable());
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = axum::serve(listener, routes.with_state(script.clone()));
        Self { url, script, server: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }

    /// Every request so far, oldest first.
    pub fn heard(&self) -> Vec<Conversation> {
        self.script.heard.lock().unwrap().clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(script): State<Arc<Script>>, Json(request): Json<Value>) -> impl IntoResponse {
    // A request without tools is the agent's program asking for something of its own, such as a title.
    let reply = if request["tools"].as_array().is_none_or(Vec::is_empty) {
        Reply::Say("Noted.".to_owned())
    } else {
        let conversation = Conversation::parse(request["messages"].as_array().unwrap());
        script.heard.lock().unwrap().push(conversation.clone());
        tokio::task::spawn_blocking(move || (script.reply)(&conversation)).await.unwrap()
    };
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", text(&event["type"]));
    (
        [(CONTENT_TYPE, "text/event-stream")],
        events(&request["model"], reply).iter().map(frame).collect::<String>(),
    )
}

fn events(model: &Value, reply: Reply) -> [Value; 6] {
    let id = Uuid::new_v4().simple();
    let call = |name: &str, input: Value| {
        let block = json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match reply {
        Reply::Shell(command) => call("Bash", json!({ "command": command })),
        Reply::Tool(name, input) => call(name, input),
        Reply::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    });
    [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}
