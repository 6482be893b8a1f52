//! Claude Code, over its stream-json protocol. Frames that are not understood are passed over.

mod meter;

use std::time::Duration;

use futures::StreamExt;
use harness_proto::{Code, Error, Result, ids::TurnId, v1::TurnOutcome};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
    time::timeout,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    task::AbortOnDropHandle,
};
use uuid::Uuid;

use self::meter::Meter;
use super::{Ending, Event, Launch, Process, Provider};

/// Start-up includes the user's MCP servers and hooks.
const START_DEADLINE: Duration = Duration::from_secs(120);
const EXIT_DEADLINE: Duration = Duration::from_secs(3);
/// A frame can hold a whole image or file.
const LONGEST_FRAME: usize = 128 << 20;
const FRAMES_TO_WRITE: usize = 256;

const ARGUMENTS: [&str; 8] = [
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--replay-user-messages",
    // The daemon answers tool prompts. Bypassing them is refused as root, and would skip the user's own rules.
    "--permission-prompt-tool=stdio",
    // Nobody is there to approve a plan, whatever the user's own default mode is.
    "--permission-mode=acceptEdits",
    "--disallowed-tools=EnterPlanMode,ExitPlanMode",
];

const NOBODY_TO_ASK: &str = "Nobody is at this terminal. If you cannot go on without an answer, ask with \
    `harness member message request-decision`, and end your turn. The answer will wake you.";

pub struct Claude {
    process: Process,
    frames: FramedRead<ChildStdout, LinesCodec>,
    /// Dropping it closes Claude Code's standard input, which tells it to exit.
    input: Option<(mpsc::Sender<Value>, AbortOnDropHandle<()>)>,
    session_id: String,
    turn: Option<Turn>,
    meter: Meter,
}

struct Turn {
    id: String,
    accepted: bool,
}

impl Claude {
    pub async fn open(launch: &Launch) -> Result<Self> {
        if let Some((id, confirmed)) = &launch.resume {
            match Self::start(launch, "--resume", id.clone()).await {
                // Claude Code stores a session some time after its first receipt, so there was nothing to lose.
                Err(error) if error.code == Code::NativeSessionMissing && !confirmed => {}
                resumed => return resumed,
            }
        }
        Self::start(launch, "--session-id", Uuid::new_v4().to_string()).await
    }

    async fn start(launch: &Launch, session_flag: &str, session_id: String) -> Result<Self> {
        let mut arguments: Vec<String> = ARGUMENTS.map(str::to_owned).into();
        arguments.push(format!("{session_flag}={session_id}"));
        arguments.extend(launch.model.iter().map(|model| format!("--model={model}")));
        let mut process = launch.spawn(&arguments, true)?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| Error::internal("the provider has no pipes"))?;
        let (sender, to_write) = mpsc::channel(FRAMES_TO_WRITE);
        let mut claude = Self {
            process,
            frames: FramedRead::new(stdout, LinesCodec::new_with_max_length(LONGEST_FRAME)),
            input: Some((sender, AbortOnDropHandle::new(tokio::spawn(write_frames(stdin, to_write))))),
            session_id,
            turn: None,
            meter: Meter::default(),
        };
        let ready = timeout(START_DEADLINE, claude.initialize()).await;
        ready.unwrap_or_else(|_| Err(did_not_start("it did not answer")))?;
        claude.meter.ask().into_iter().for_each(|question| claude.send(question));
        Ok(claude)
    }

    async fn initialize(&mut self) -> Result<()> {
        self.request(json!({"subtype": "initialize"}));
        let cause = loop {
            match self.next_frame().await {
                Ok(frame) if frame["type"] == "control_response" => return Ok(()),
                Ok(frame) if frame["type"] == "result" => break complaint(&frame),
                Ok(_) => {}
                Err(last_words) => break last_words,
            }
        };
        if cause.contains("No conversation found") {
            return Err(Code::NativeSessionMissing.because(
                format!("Claude Code no longer has this member's session, {}", self.session_id),
                "Restore its transcript under ~/.claude/projects, or give the Work to a new member.",
            ));
        }
        Err(did_not_start(&cause))
    }

    /// The next frame, or why there will be no more.
    async fn next_frame(&mut self) -> Result<Value, String> {
        while let Some(line) = self.frames.next().await {
            let line = line.map_err(|error| format!("cannot read from Claude Code: {error}"))?;
            if let Ok(frame) = serde_json::from_str(&line) {
                return Ok(frame);
            }
        }
        let status = timeout(EXIT_DEADLINE, self.process.child.wait()).await;
        Err(self.process.last_words(status.unwrap_or(Err(std::io::Error::other("its output closed")))))
    }

    /// If the queue is full, Claude Code has stopped reading. Closing its input then ends it, and the turn.
    fn send(&mut self, frame: Value) {
        self.input.take_if(|(sender, _)| sender.try_send(frame).is_err());
    }

    fn request(&mut self, request: Value) {
        self.send(json!({"type": "control_request", "request_id": Uuid::new_v4(), "request": request}));
    }

    /// Tool prompts are allowed, because the ceiling is `full_access`. A question is never answered for anybody.
    fn answer(&mut self, frame: &Value) {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        let decided = |decision: Value| json!({"subtype": "success", "request_id": id, "response": decision});
        let response = if request["subtype"] != "can_use_tool" {
            json!({"subtype": "error", "request_id": id, "error": "Harness does not handle this request"})
        } else if request["tool_name"] == "AskUserQuestion" {
            decided(json!({"behavior": "deny", "message": NOBODY_TO_ASK}))
        } else {
            decided(json!({"behavior": "allow", "updatedInput": request["input"]}))
        };
        self.send(json!({"type": "control_response", "response": response}));
    }

    fn event_in(&mut self, frame: &Value) -> Option<Event> {
        if let Some(question) = self.meter.read(frame) {
            self.send(question);
        }
        let turn = self.turn.as_mut()?;
        if Meter::is_answer(frame) {
            return self.meter.progress().map(|(spent, action)| Event::Progress { spent, action });
        }
        let started = frame["command_uuid"] == *turn.id && frame["state"] == "started";
        // Versions that report no lifecycle still echo the prompt, only later.
        let echoed = frame["type"] == "user" && frame["uuid"] == *turn.id;
        if (started || echoed) && !std::mem::replace(&mut turn.accepted, true) {
            return Some(Event::Accepted { native_session_id: Some(self.session_id.clone()) });
        }
        // Claude Code can run a turn of its own, when a background command ends.
        let prompts = frame["user_message_uuids"].as_array();
        if frame["type"] != "result"
            || prompts.is_some_and(|prompts| !prompts.iter().any(|id| *id == *turn.id))
        {
            return None;
        }
        self.turn = None;
        Some(Event::Ended(Ending { spent: self.meter.finish(frame), ..ending(frame) }))
    }
}

#[tonic::async_trait]
impl Provider for Claude {
    fn start_turn(&mut self, id: TurnId, prompt: String) {
        self.turn = Some(Turn { id: id.to_string(), accepted: false });
        self.send(json!({"type": "user", "uuid": id, "message": {"role": "user", "content": prompt}}));
    }

    fn interrupt(&mut self) -> bool {
        self.request(json!({"subtype": "interrupt", "cancel_queued": true}));
        true
    }

    async fn next_event(&mut self) -> Event {
        loop {
            match self.next_frame().await {
                Err(last_words) => return Event::Died(last_words),
                Ok(frame) if frame["type"] == "control_request" => self.answer(&frame),
                Ok(frame) => {
                    if let Some(event) = self.event_in(&frame) {
                        return event;
                    }
                }
            }
        }
    }

    fn outlives_turns(&self) -> bool {
        true
    }

    async fn close(&mut self) {
        self.input = None;
        timeout(EXIT_DEADLINE, async { while self.next_frame().await.is_ok() {} }).await.ok();
    }
}

async fn write_frames(mut stdin: ChildStdin, mut frames: mpsc::Receiver<Value>) {
    while let Some(frame) = frames.recv().await
        && stdin.write_all(format!("{frame}\n").as_bytes()).await.is_ok()
    {}
}

fn ending(result: &Value) -> Ending {
    let aborted = result["terminal_reason"].as_str().is_some_and(|reason| reason.starts_with("aborted"));
    // After an API error the subtype is still `success`.
    match result["is_error"] == true {
        _ if aborted => Ending::new(TurnOutcome::Interrupted, ""),
        true => Ending::new(TurnOutcome::Failed, complaint(result)),
        false => Ending::new(TurnOutcome::Completed, ""),
    }
}

fn complaint(result: &Value) -> String {
    let said =
        [&result["result"], &result["errors"][0], &result["subtype"]].into_iter().find_map(Value::as_str);
    said.unwrap_or("Claude Code gave no reason").to_owned()
}

fn did_not_start(cause: &str) -> Error {
    Code::Internal.because(
        format!("Claude Code did not start: {cause}"),
        "Check that `claude` runs on the Team's Node.",
    )
}
