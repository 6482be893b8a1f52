//! An agent's session with `harness mcp`, played by the test.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::{Value, json};

use crate::{DEADLINE, Shell, text};

pub struct Mcp {
    server: Child,
    frames: Receiver<Value>,
    requests: u64,
}

impl Mcp {
    pub fn start(shell: &Shell) -> Self {
        Self::through(shell.harness("mcp"))
    }

    /// `command` is the server, or a relay to it.
    pub fn through(mut command: Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, frames)) =
            (BufReader::new(server.stdout.take().unwrap()).lines(), mpsc::channel());
        thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let mut session = Self { server, frames, requests: 0 };
        let client = json!({"name": "test", "version": "1"});
        session.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );
        session.notify("notifications/initialized", json!({}));
        session
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Returns the request's id, without waiting for its answer.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    fn write(&mut self, frame: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{frame}").unwrap();
    }

    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut frames = std::iter::repeat_with(|| self.frames.recv_timeout(DEADLINE).unwrap());
        let answer = frames.find(|frame| frame["id"] == id).unwrap();
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["tools"].clone()
    }

    /// What the model would read: the result, or the error.
    #[track_caller]
    pub fn read(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let read = text(&result["content"][0]["text"]).to_owned();
        if result["isError"] == true { Err(read) } else { Ok(read) }
    }

    /// The same, for a session that is answered in JSON.
    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Result<Value, Value> {
        let parse = |read: String| serde_json::from_str::<Value>(&read).unwrap();
        self.read(name, arguments).map(parse).map_err(|error| parse(error)["error"].clone())
    }

    #[track_caller]
    pub fn ok(&mut self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments).expect(name)
    }

    #[track_caller]
    pub fn refused(&mut self, name: &str, arguments: Value, code: &str) -> Value {
        let error = self.call(name, arguments).expect_err(name);
        assert_eq!(error["code"], code, "{name}: {error}");
        error
    }

    #[track_caller]
    pub fn join(&mut self, ticket: &Value) -> Value {
        self.ok("join_team", json!({"session_id": ticket["session_id"], "token": ticket["token"]}))
    }

    /// The bodies of its new mail.
    #[track_caller]
    pub fn mail(&mut self) -> Vec<Value> {
        crate::each(&self.ok("read_messages", json!({}))["messages"], "body")
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        self.server.wait().ok();
    }
}
