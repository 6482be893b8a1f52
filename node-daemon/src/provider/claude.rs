//! Claude Code, over its stream-json protocol.

mod meter;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use harness_proto::{Result, file, v1::TurnOutcome};
use serde_json::{Value, json};
use uuid::Uuid;

use self::meter::Meter;
use super::{
    Ending, Event, Launch, Provider, Usage, did_not_start, event, session_missing, signatures_in,
    wire::{Wire, first_text, items},
};
use crate::{config::Ceiling, log::Log};

const ARGUMENTS: [&str; 7] = [
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--replay-user-messages",
    // The daemon answers tool prompts. Bypassing them is refused as root, and would skip the user's own rules.
    "--permission-prompt-tool=stdio",
    // Harness gives the worktree and starts the turns. Nobody is there to approve a plan.
    "--disallowed-tools=EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree,ScheduleWakeup,Monitor,CronCreate,CronDelete,\
     CronList,RemoteTrigger",
];
const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
/// What an agent is told when a rule of its user's wants a person to approve a tool call.
const NEEDS_A_PERSON: &str = "A rule of this machine's user says that a person must approve this, and Harness approves \
    nothing for anybody. Do not work around it. If it is needed, say so in your report, or ask the Host.";

pub struct Claude {
    wire: Wire,
    log: Log,
    ceiling: Ceiling,
    session_id: String,
    /// Where its transcripts are.
    projects: PathBuf,
    meter: Meter,
    /// The turn's prompt, and then its steers, until each has had its result. The turn is over when none is left.
    inputs: Vec<Input>,
    /// The `can_use_tool` request behind each open question.
    questions: HashMap<String, Value>,
    limit_resets_at: Option<u64>,
}

struct Input {
    id: String,
    is_steer: bool,
    started: bool,
}

impl Claude {
    pub async fn open(launch: &Launch) -> Result<Self> {
        let session_id = launch.resume.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
        // The mode is always given, because nobody is there to approve a plan, whatever the user's own default is.
        let mode = if launch.ceiling == Ceiling::ReadOnly { "default" } else { "acceptEdits" };
        let mut arguments: Vec<String> = ARGUMENTS.map(str::to_owned).into();
        arguments.push(format!("--permission-mode={mode}"));
        let session_flag = if launch.resume.is_some() { "--resume" } else { "--session-id" };
        arguments.push(format!("{session_flag}={session_id}"));
        arguments.extend(launch.model.iter().map(|model| format!("--model={model}")));
        // Anybody can read a command line, so it names the variables and Claude Code fills them in.
        let (program, envelope) = launch.tool_server();
        let env: Value = envelope.into_keys().map(|name| (name.clone(), format!("${{{name}}}"))).collect();
        let server = json!({"command": program, "args": ["mcp"], "env": env, "alwaysLoad": true});
        arguments.push(format!("--mcp-config={}", json!({"mcpServers": {"harness": server}})));
        let mut claude = Self {
            wire: Wire::to(launch.spawn(&arguments, true)?)?,
            log: launch.log.clone(),
            ceiling: launch.ceiling,
            session_id,
            projects: launch.state_folder().join("projects"),
            meter: Meter::default(),
            inputs: Vec::new(),
            questions: HashMap::new(),
            limit_resets_at: None,
        };
        let greeting = claude.initialize().await?;
        claude
            .meter
            .open(&greeting, launch.resume.is_some())
            .into_iter()
            .for_each(|question| claude.wire.send(question));
        Ok(claude)
    }

    async fn initialize(&mut self) -> Result<Value> {
        self.request(json!({"subtype": "initialize"}));
        let cause = loop {
            match self.wire.next().await {
                Ok(frame) if frame["type"] == "control_response" => {
                    return Ok(frame["response"]["response"].clone());
                }
                Ok(frame) if frame["type"] == "result" => break complaint(&frame).to_owned(),
                Ok(_) => {}
                Err(exit_cause) => break exit_cause,
            }
        };
        Err(if cause.contains("No conversation found") {
            session_missing(&self.session_id, "it is not found")
        } else {
            did_not_start(&cause)
        })
    }

    fn request(&mut self, request: Value) {
        self.wire.send(json!({"type": "control_request", "request_id": Uuid::new_v4(), "request": request}));
    }

    fn give(&mut self, id: &str, text: String, is_steer: bool) {
        self.inputs.push(Input { id: id.to_owned(), is_steer, started: false });
        self.wire.send(json!({"type": "user", "uuid": id, "message": {"role": "user", "content": text}}));
    }

    fn decide(&mut self, asked: &Value, decision: Value) {
        let response = json!({"subtype": "success", "request_id": asked["request_id"], "response": decision});
        self.wire.send(json!({"type": "control_response", "response": response}));
    }

    /// A tool prompt is answered from the ceiling, unless the user wants to be asked. A question is never answered for anybody.
    fn on_request(&mut self, frame: Value) -> Option<Event> {
        let request = &frame["request"];
        if request["subtype"] != "can_use_tool" {
            let response = json!({"subtype": "error", "request_id": frame["request_id"], "error": "Harness does not handle this request"});
            self.wire.send(json!({"type": "control_response", "response": response}));
            return None;
        }
        let deny = |message: &str| json!({"behavior": "deny", "message": message});
        let decision = match request["tool_name"].as_str().unwrap_or_default() {
            "AskUserQuestion" if !self.inputs.is_empty() => {
                let (id, question) = event::question(&request["input"]["questions"]);
                self.questions.insert(id, frame);
                return Some(question);
            }
            "AskUserQuestion" => deny("Nobody is here."),
            tool if self.ceiling == Ceiling::ReadOnly && EDITING_TOOLS.contains(&tool) => {
                deny("Your permission ceiling is read_only.")
            }
            tool if is_users_wish(request) => {
                self.log
                    .entry("is refused", &format!("{tool}, because a rule of the user's asks for a person"));
                deny(NEEDS_A_PERSON)
            }
            _ => json!({"behavior": "allow", "updatedInput": request["input"]}),
        };
        self.decide(&frame, decision);
        None
    }

    fn event_in(&mut self, frame: Value) -> Option<Event> {
        if let Some(question) = self.meter.read(&frame) {
            self.wire.send(question);
        }
        match frame["type"].as_str()? {
            "control_request" => return self.on_request(frame),
            "control_cancel_request" => {
                self.questions.retain(|_, asked| asked["request_id"] != frame["request_id"])
            }
            "control_response" if Meter::is_answer(&frame) && !self.inputs.is_empty() => {
                return self.meter.progress();
            }
            "system" if frame["subtype"] == "init" && self.inputs.is_empty() => {
                return Some(Event::Unprompted);
            }
            "assistant" if self.inputs.is_empty() => return Some(Event::Unprompted),
            "assistant" => return self.on_reply(&frame["message"]["content"]),
            "rate_limit_event" => {
                let limit = &frame["rate_limit_info"];
                self.limit_resets_at = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected");
            }
            "command_lifecycle" if frame["state"] == "started" => {
                return self.on_started(&frame["command_uuid"]);
            }
            // Versions that report no lifecycle still echo the prompt, only later.
            "user" => return self.on_started(&frame["uuid"]),
            "result" => return self.on_result(&frame),
            _ => {}
        }
        None
    }

    fn on_started(&mut self, id: &Value) -> Option<Event> {
        let input = self.inputs.iter_mut().find(|input| *id == *input.id && !input.started)?;
        input.started = true;
        Some(if input.is_steer { Event::Steered(input.id.clone()) } else { Event::Accepted })
    }

    fn on_result(&mut self, result: &Value) -> Option<Event> {
        let waiting = self.inputs.len();
        match result["user_message_uuids"].as_array() {
            Some(ids) => self.inputs.retain(|input| !ids.iter().any(|id| *id == *input.id)),
            None => self.inputs.clear(),
        }
        let aborted = result["terminal_reason"].as_str().is_some_and(|reason| reason.starts_with("aborted"));
        // After an API error the subtype is still `success`.
        let ending = match result["is_error"] == true {
            // Claude Code can run a turn of its own, when a background command ends.
            _ if self.inputs.len() == waiting => return None,
            _ if aborted => Ending::interrupted(),
            true => Ending::of_api(result["api_error_status"].as_i64(), complaint(result))
                .until(self.limit_resets_at),
            // A steer that came during the last reply gets a reply of its own.
            false if !self.inputs.is_empty() => return None,
            false => Ending {
                last_words: result["result"].as_str().unwrap_or_default().to_owned(),
                ..Ending::new(TurnOutcome::Completed, "")
            },
        };
        self.inputs.clear();
        self.questions.clear();
        Some(Event::Ended(Ending { used: Usage::of(self.meter.finish(result)), ..ending }))
    }

    fn on_reply(&self, blocks: &Value) -> Option<Event> {
        let mut last_call = None;
        for block in blocks.as_array()? {
            block["text"].as_str().inspect(|text| self.log.entry("says", text));
            if let Some(action) = meter::action(block) {
                self.log.entry("runs", block["input"]["command"].as_str().unwrap_or(&action));
                last_call = Some(Event::Calls(action));
            }
        }
        last_call
    }
}

#[tonic::async_trait]
impl Provider for Claude {
    fn native_session_id(&self) -> Option<&str> {
        Some(&self.session_id)
    }

    fn start_turn(&mut self, id: &str, prompt: String) {
        self.give(id, prompt, false);
    }

    fn steer(&mut self, id: &str, text: String) -> bool {
        self.give(id, text, true);
        true
    }

    fn answer(&mut self, question_id: &str, text: &str) -> bool {
        let Some(asked) = self.questions.remove(question_id) else { return false };
        let mut input = asked["request"]["input"].clone();
        let questions = items(&input["questions"]).filter_map(|each| each["question"].as_str());
        input["answers"] = questions.map(|question| (question, text)).collect();
        self.decide(&asked, json!({"behavior": "allow", "updatedInput": input}));
        true
    }

    fn interrupt(&mut self) -> bool {
        self.request(json!({"subtype": "interrupt", "cancel_queued": true}));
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
        let (projects, name) = (self.projects.clone(), format!("{}.jsonl", self.session_id));
        tokio::task::spawn_blocking(move || read_transcript(&projects, &name)).await.ok()?
    }

    async fn close(&mut self) {
        self.wire.close().await;
    }
}

/// Whether it asks because one of the user's rules or hooks says to, and not merely because nothing allows the call.
fn is_users_wish(request: &Value) -> bool {
    matches!(request["decision_reason_type"].as_str(), Some("rule" | "hook"))
        || !request["matched_ask_rule"].is_null()
}

/// Its protocol does not show history, so this reads the file. A prompt that was only queued is noted there too.
fn read_transcript(projects: &Path, name: &str) -> Option<HashSet<String>> {
    let transcript =
        file::entries(projects).find_map(|project| File::open(project.path().join(name)).ok())?;
    let is_history = |line: &String| {
        serde_json::from_str::<Value>(line)
            .is_ok_and(|entry| entry["type"] == "user" || entry["type"] == "attachment")
    };
    let lines = BufReader::new(transcript).lines().map_while(Result::ok);
    let signed = lines.filter(|line| signatures_in(line).next().is_some()).filter(is_history);
    Some(signed.flat_map(|line| signatures_in(&line).collect::<Vec<String>>()).collect())
}

fn complaint(result: &Value) -> &str {
    first_text([&result["result"], &result["errors"][0], &result["subtype"]])
        .unwrap_or("Claude Code gave no reason")
}
