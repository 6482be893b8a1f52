//! A scripted stand-in for a model, on loopback. It speaks the streaming forms of four model APIs.

mod conversation;
mod wire;

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

pub use self::conversation::{Conversation, Exchange};
use self::wire::Api;
use crate::{RUNTIME, block_on};

/// What every reply is said to have cost.
pub const INPUT_TOKENS: i64 = 100;
pub const OUTPUT_TOKENS: i64 = 10;

pub enum Reply {
    /// Runs a command, with whichever shell tool the agent offers.
    Shell(String),
    /// Asks the user to choose, with whichever tool the agent offers for that.
    Ask(&'static str, [&'static str; 2]),
    Tool(&'static str, Value),
    /// Calls one of Harness's tools, by whatever name the agent offers it.
    Mcp(&'static str, Value),
    /// Ends the turn.
    Say(String),
    /// Fails the request with this HTTP status.
    Refuse(u16),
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

impl Model {
    pub fn start(reply: impl Fn(&Conversation) -> Reply + Send + Sync + 'static) -> Self {
        let script = Arc::new(Script { reply: Box::new(reply), heard: Mutex::default() });
        let routes = Router::new().fallback(post(answer)).layer(DefaultBodyLimit::disable());
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = axum::serve(listener, routes.with_state(script.clone()));
        Self { url, script, server: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }

    /// Every request so far, oldest first.
    pub fn heard(&self) -> Vec<Conversation> {
        self.script.heard.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn last_heard(&self) -> Conversation {
        self.heard().pop().unwrap()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(script): State<Arc<Script>>, uri: Uri, Json(request): Json<Value>) -> Response {
    let Some(api) = Api::at(uri.path()) else { return StatusCode::NOT_FOUND.into_response() };
    let conversation = Conversation::parse(api, &request);
    // A request without tools is the agent's program asking for something of its own, such as a title.
    let reply = if conversation.tools.is_empty() || conversation.turns.is_empty() {
        Reply::Say("Noted.".to_owned())
    } else {
        script.heard.lock().unwrap().push(conversation.clone());
        tokio::task::spawn_blocking(move || (script.reply)(&conversation)).await.unwrap()
    };
    let Reply::Refuse(status) = reply else {
        return ([(CONTENT_TYPE, "text/event-stream")], api.stream(&request, reply)).into_response();
    };
    // Some agents pass on the words and not the status, so these are like a real API's.
    let (kind, message) = match status {
        401 => ("authentication_error", "Incorrect API key provided."),
        429 => ("rate_limit_error", "Rate limit reached for requests."),
        _ => ("api_error", "The server had an error."),
    };
    let code = if api == Api::Gemini { json!(status) } else { json!(kind) };
    let error = json!({"type": kind, "code": code, "message": message});
    // Without the header, an agent that cannot be told to give up would take minutes over its retries.
    let soon = [("retry-after-ms", "10")];
    (StatusCode::from_u16(status).unwrap(), soon, Json(json!({"type": "error", "error": error})))
        .into_response()
}
