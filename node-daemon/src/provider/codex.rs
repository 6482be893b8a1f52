//! Codex, over its app-server protocol.

mod goal;

use std::collections::{HashMap, HashSet};

use harness_proto::{
    Result,
    report_form::{self, Reported},
    v1::TurnOutcome,
};
use serde_json::{Value, json};

use self::goal::Goal;
use super::{
    Ending, Event, Launch, Provider, Usage, did_not_start, event, session_missing,
    wire::{Wire, first_text, items},
};
use crate::log::Log;

/// How many pages of a hundred items are searched for a prompt, before it is given up as unknown.
const HISTORY_PAGES: usize = 200;

pub struct Codex {
    wire: Wire,
    log: Log,
    thread: String,
    model: Option<String>,
    requests: u64,
    turn: Option<Turn>,
    /// The request behind each open question.
    questions: HashMap<String, Value>,
    limit_resets_at: Option<u64>,
}

#[derive(Default)]
struct Turn {
    prompt_id: String,
    /// The `turn/start` request.
    request: u64,
    /// Codex's own id for what is running. Under a goal, there are several in a row.
    running: Option<String>,
    /// All that have begun, those of subagents included. On resuming, Codex repeats the usage of an earlier one.
    begun: HashSet<String>,
    /// Each thread's last total, because a report can come twice.
    totals: HashMap<String, Value>,
    /// What is to be sent once `running` is known.
    deferred: Vec<(&'static str, Value)>,
    used: Usage,
    action: String,
    goal: Goal,
    last_words: String,
    /// A round under a goal has ended with a report, which a further round must not replace.
    has_reported: bool,
}

impl Codex {
    pub async fn open(launch: &Launch) -> Result<Self> {
        let subcommand = Some("app-server".to_owned()).filter(|word| !launch.provider.command.contains(word));
        let mut codex = Self {
            wire: Wire::to(launch.spawn(subcommand.as_slice(), true)?)?,
            log: launch.log.clone(),
            thread: launch.resume.clone().unwrap_or_default(),
            model: None,
            requests: 0,
            turn: None,
            questions: HashMap::new(),
            limit_resets_at: None,
        };
        let client = json!({"name": "harness", "version": env!("CARGO_PKG_VERSION")});
        let greeting = codex
            .call("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}));
        greeting.await.map_err(|cause| did_not_start(&cause))?;
        codex.wire.send(json!({"method": "initialized"}));

        let (program, env) = launch.tool_server();
        let server = json!({"command": program, "args": ["mcp"], "env": env, "default_tools_approval_mode": "approve"});
        // Codex's own sandbox would cut the gateway off, so a lower ceiling is enforced from outside.
        // A login shell would lose the PATH that has `harness` on it.
        let mut settings = json!({
            "cwd": launch.directory, "model": launch.model, "approvalPolicy": "never", "sandbox": "danger-full-access",
            "config": {"allow_login_shell": false, "mcp_servers.harness": server},
        });
        let opened = if launch.resume.is_some() {
            // A goal that a crash left behind would start a turn of its own.
            codex.call("thread/goal/clear", json!({"threadId": codex.thread})).await.ok();
            (settings["threadId"], settings["excludeTurns"]) = (json!(codex.thread), json!(true));
            codex.call("thread/resume", settings).await
        } else {
            codex.call("thread/start", settings).await
        };
        let opened = opened.map_err(|cause| match cause.contains("no rollout found") {
            true => session_missing(&codex.thread, "it is not found"),
            false => did_not_start(&cause),
        })?;
        codex.thread =
            opened["thread"]["id"].as_str().ok_or_else(|| did_not_start("it named no thread"))?.to_owned();
        codex.model = opened["model"].as_str().map(str::to_owned);
        Ok(codex)
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.wire.send(json!({"id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// For when no turn is running, so that nothing else that comes matters.
    async fn call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.request(method, params);
        loop {
            let mut frame = self.wire.next().await?;
            if frame["id"] == id && frame["method"].is_null() {
                let refusal = frame["error"]["message"].as_str().map(str::to_owned);
                return refusal.map_or_else(|| Ok(frame["result"].take()), Err);
            }
        }
    }

    /// A request about whichever turn is running.
    fn about_turn(&mut self, method: &'static str, mut params: Value) {
        let Some(turn) = &mut self.turn else { return };
        let Some(running) = turn.running.clone() else { return turn.deferred.push((method, params)) };
        params["threadId"] = json!(self.thread);
        params[if method == "turn/steer" { "expectedTurnId" } else { "turnId" }] = json!(running);
        self.request(method, params);
    }

    /// It is told never to ask for approval, so one that it asks for is the user's wish. A question is never answered
    /// for anybody.
    fn on_request(&mut self, frame: Value) -> Option<Event> {
        let (id, method) = (&frame["id"], frame["method"].as_str()?);
        let result = match method {
            "item/tool/requestUserInput" => {
                let (id, question) = event::question(&frame["params"]["questions"]);
                self.questions.insert(id, frame);
                return Some(question);
            }
            "item/fileChange/requestApproval" | "item/commandExecution/requestApproval" => {
                self.log.entry("is refused", "a call that a rule of the user's wants a person to approve");
                json!({"decision": "decline"})
            }
            "mcpServer/elicitation/request" => json!({"action": "decline", "content": null}),
            _ => {
                self.wire.send(json!({"id": id, "error": {"code": -32601, "message": "Harness does not handle this request"}}));
                return None;
            }
        };
        self.wire.send(json!({"id": id, "result": result}));
        None
    }

    fn event_in(&mut self, frame: Value) -> Option<Event> {
        if frame["method"].is_string() && !frame["id"].is_null() {
            return self.on_request(frame);
        }
        let (turn, params) = (self.turn.as_mut()?, &frame["params"]);
        let (is_ours, item) = (params["threadId"] == *self.thread, &params["item"]);
        match frame["method"].as_str() {
            None if frame["id"] == turn.request => {
                let refusal = frame["error"]["message"].as_str()?;
                return self.end(Ending::of_api(None, refusal));
            }
            None if turn.goal.is_refusal(&frame) && turn.running.is_none() => return self.end_with_goal(),
            Some("turn/started") => {
                let id = params["turn"]["id"].as_str()?.to_owned();
                turn.begun.insert(id.clone());
                if is_ours {
                    turn.running = Some(id);
                    for (method, params) in std::mem::take(&mut turn.deferred) {
                        self.about_turn(method, params);
                    }
                }
            }
            Some("item/completed") if item["type"] == "userMessage" && is_ours => {
                let id = item["clientId"].as_str()?;
                return Some(if id == turn.prompt_id { Event::Accepted } else { Event::Steered(id.into()) });
            }
            Some("item/completed") if item["type"] == "agentMessage" => {
                let text = item["text"].as_str()?;
                self.log.entry("says", text);
                if is_ours && !turn.has_reported {
                    text.clone_into(&mut turn.last_words);
                }
            }
            Some("item/started") => {
                turn.action = action(item)?;
                self.log.entry("runs", &turn.action);
                return Some(Event::Calls(turn.action.clone()));
            }
            Some("thread/tokenUsage/updated") if turn.begun.contains(params["turnId"].as_str()?) => {
                return turn.count(params);
            }
            Some("account/rateLimits/updated") => {
                let windows = ["primary", "secondary"].map(|which| &params["rateLimits"][which]);
                let full = windows.into_iter().filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.limit_resets_at = full.filter_map(|window| window["resetsAt"].as_u64()).max();
            }
            Some(method @ ("thread/goal/updated" | "thread/goal/cleared")) if is_ours => {
                turn.goal.on_news(params["goal"]["status"].as_str().filter(|_| method.ends_with("updated")));
                if turn.running.is_none() && turn.goal.is_over() {
                    return self.end_with_goal();
                }
            }
            Some("turn/completed") if is_ours => return self.on_completed(&params["turn"]),
            _ => {}
        }
        None
    }

    fn on_completed(&mut self, completed: &Value) -> Option<Event> {
        let turn = self.turn.as_mut()?;
        turn.running = None;
        match completed["status"].as_str() {
            Some("interrupted") => self.end(Ending::interrupted()),
            Some("failed") => self.end(failure(&completed["error"]).until(self.limit_resets_at)),
            _ if turn.goal.goes_on() => {
                turn.has_reported =
                    report_form::result(&turn.last_words).is_some_and(|it| it != Reported::Partial);
                if turn.goal.count_round() || turn.has_reported {
                    self.set_goal(None);
                }
                None
            }
            _ => self.end_with_goal(),
        }
    }

    fn end_with_goal(&mut self) -> Option<Event> {
        let reason = self.turn.as_ref()?.goal.reason();
        self.end(Ending::new(TurnOutcome::Completed, reason))
    }

    fn end(&mut self, ending: Ending) -> Option<Event> {
        self.questions.clear();
        let Turn { used, last_words, .. } = self.turn.take()?;
        Some(Event::Ended(Ending { used, last_words, ..ending }))
    }
}

impl Turn {
    fn count(&mut self, report: &Value) -> Option<Event> {
        let (total, last) = (&report["tokenUsage"]["total"], &report["tokenUsage"]["last"]);
        if self.totals.insert(report["threadId"].to_string(), total.clone()).as_ref() == Some(total) {
            return None;
        }
        let [input, cached, output] =
            ["inputTokens", "cachedInputTokens", "outputTokens"].map(|kind| last[kind].as_i64().unwrap_or(0));
        self.used.add(input.saturating_sub(cached), cached, output);
        "thinking".clone_into(&mut self.action);
        Some(Event::Progress { used: self.used, action: self.action.clone() })
    }
}

#[tonic::async_trait]
impl Provider for Codex {
    fn native_session_id(&self) -> Option<&str> {
        Some(&self.thread)
    }

    fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    fn start_turn(&mut self, id: &str, prompt: String) {
        let mut params = input(id, &prompt);
        params["threadId"] = json!(self.thread);
        let request = self.request("turn/start", params);
        self.turn = Some(Turn { prompt_id: id.to_owned(), request, ..Turn::default() });
    }

    fn steer(&mut self, id: &str, text: String) -> bool {
        self.about_turn("turn/steer", input(id, &text));
        true
    }

    fn answer(&mut self, question_id: &str, text: &str) -> bool {
        let Some(asked) = self.questions.remove(question_id) else { return false };
        let ids = items(&asked["params"]["questions"]).filter_map(|each| each["id"].as_str());
        let answers: Value = ids.map(|id| (id, json!({"answers": [text]}))).collect();
        self.wire.send(json!({"id": asked["id"], "result": {"answers": answers}}));
        true
    }

    fn set_goal(&mut self, goal: Option<&str>) {
        let request = self.requests + 1;
        let Some(method) = self.turn.as_mut().and_then(|turn| turn.goal.want(goal.is_some(), request)) else {
            return;
        };
        let mut params = json!({"threadId": self.thread});
        if let Some(objective) = goal {
            (params["objective"], params["status"]) = (json!(objective), json!("active"));
        }
        self.request(method, params);
    }

    /// This leaves its commands running. The session ends them, with the process.
    fn interrupt(&mut self) -> bool {
        self.set_goal(None);
        self.about_turn("turn/interrupt", json!({}));
        true
    }

    async fn next_event(&mut self) -> Event {
        loop {
            match self.wire.next().await.map(|frame| self.event_in(frame)) {
                Err(exit_cause) => return Event::Died(exit_cause),
                Ok(Some(event)) => return event,
                Ok(None) => {}
            }
        }
    }

    async fn history(&mut self) -> Option<HashSet<String>> {
        let (mut ids, mut cursor) = (HashSet::new(), Value::Null);
        for _ in 0..HISTORY_PAGES {
            let params =
                json!({"threadId": self.thread, "limit": 100, "sortDirection": "desc", "cursor": cursor});
            let mut page = self.call("thread/items/list", params).await.ok()?;
            let entries = page["data"].as_array()?.iter();
            ids.extend(entries.filter_map(|entry| entry["item"]["clientId"].as_str()).map(str::to_owned));
            cursor = page["nextCursor"].take();
            if cursor.is_null() {
                return Some(ids);
            }
        }
        None
    }

    async fn close(&mut self) {
        self.wire.close().await;
    }
}

fn input(id: &str, text: &str) -> Value {
    json!({"input": [{"type": "text", "text": text}], "clientUserMessageId": id})
}

fn action(item: &Value) -> Option<String> {
    let (what, object) = match item["type"].as_str()? {
        "commandExecution" => {
            ("shell", first_text([&item["commandActions"][0]["command"], &item["command"]]))
        }
        "fileChange" => ("edit", item["changes"][0]["path"].as_str()),
        "mcpToolCall" | "dynamicToolCall" | "collabAgentToolCall" => ("tool", item["tool"].as_str()),
        "webSearch" => ("search", item["query"].as_str()),
        _ => return None,
    };
    Some(format!("{what}: {:.200}", object.and_then(|text| text.lines().next()).unwrap_or_default()))
}

fn failure(error: &Value) -> Ending {
    let info = &error["codexErrorInfo"];
    let status = match info.as_str() {
        Some("unauthorized") => Some(401),
        Some(kind) if kind.ends_with("LimitExceeded") => Some(429),
        _ => info.as_object().and_then(|variant| variant.values().next()?["httpStatusCode"].as_i64()),
    };
    Ending::of_api(status, error["message"].as_str().unwrap_or("Codex gave no reason"))
}
