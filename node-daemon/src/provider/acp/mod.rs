//! Any agent that speaks the Agent Client Protocol: Kimi, Gemini CLI, OpenCode and others.

mod approval;
mod connection;
mod opening;
mod usage;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::PathBuf,
    time::Duration,
};

use agent_client_protocol::v1::{
    Responder,
    schema::{CancelNotification, ContentBlock, PromptRequest, TextContent},
};
use harness_proto::{Result, v1::TurnOutcome};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use self::{
    approval::ApprovalRules,
    connection::{Connection, Incoming, Reply},
    opening::Opened,
    usage::Meter,
};
use super::{
    Ending, Event, Launch, Provider, Usage,
    wire::{first_text, items},
};
use crate::{config::Ceiling, log::Log};

/// How often an agent's own files are looked at for news that it does not send, during a turn and at its end.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const VERDICT_INTERVAL: Duration = Duration::from_millis(20);
const VERDICT_PATIENCE: Duration = Duration::from_secs(2);
const MOST_SPEECH_BYTES: usize = 1 << 20;
const AUTHENTICATION_REQUIRED: i64 = -32000;

pub struct Acp {
    connection: Connection,
    log: Log,
    ceiling: Ceiling,
    approval: ApprovalRules,
    session: Opened,
    meter: Meter,
    /// Where the session's cost is noted, which an agent gives only as a total over all its processes.
    cost_note: PathBuf,
    turn: Option<Turn>,
    events: VecDeque<Event>,
    /// The responder and the options of each open question.
    questions: HashMap<String, (Responder, Vec<Value>)>,
}

#[derive(Default)]
struct Turn {
    /// ACP has no receipt. The first thing that the agent does is the earliest proof.
    accepted: bool,
    cancelled: bool,
    action: String,
    /// Of the calls that are under way, by id. A prompt may show only the start of one.
    commands: HashMap<String, String>,
    reported: (Usage, String),
    /// What it has said since the last entry in the log.
    speech: String,
    /// The last such entry.
    last_words: String,
    /// The prompt's reply, and when it came.
    reply: Option<(Reply, Instant)>,
}

impl Acp {
    pub async fn open(launch: &Launch) -> Result<Self> {
        let mut connection = Connection::to(launch.spawn(&[], true)?).await?;
        let session = opening::open(&mut connection, launch).await?;
        let noted = std::fs::read_to_string(&launch.notes).unwrap_or_default();
        let cost_so_far = match noted.rsplit_once(' ') {
            Some((id, cost)) if id == session.id => cost.parse().ok(),
            _ => Some(0),
        };
        let state = launch.state_folder();
        Ok(Self {
            connection,
            log: launch.log.clone(),
            ceiling: launch.ceiling,
            approval: ApprovalRules::of(launch.profile, &state, &launch.directory),
            meter: Meter::new(launch.profile, &state, &session.id, cost_so_far),
            session,
            cost_note: launch.notes.clone(),
            turn: None,
            events: VecDeque::new(),
            questions: HashMap::new(),
        })
    }

    fn on_update(&mut self, update: &Value) {
        let Some(turn) = &mut self.turn else { return };
        let title = update["title"].as_str().and_then(|it| it.lines().next()).map(|it| format!("{it:.200}"));
        let (id, mut call) = (update["toolCallId"].as_str().unwrap_or_default(), None);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "usage_update" => return self.meter.on_update(update),
            "agent_message_chunk" => {
                if turn.speech.len() < MOST_SPEECH_BYTES {
                    turn.speech += update["content"]["text"].as_str().unwrap_or_default();
                }
                "writing".clone_into(&mut turn.action);
            }
            "tool_call" | "tool_call_update" if update["status"] == "completed" => {
                turn.commands.remove(id);
                "thinking".clone_into(&mut turn.action)
            }
            "tool_call" | "tool_call_update" => {
                turn.commands.extend(approval::command_in(update).map(|command| (id.to_owned(), command)));
                if let Some(title) = title.filter(|title| *title != turn.action) {
                    turn.log_speech(&self.log);
                    self.log.entry("runs", &title);
                    call = Some(Event::Calls(title.clone()));
                    turn.action = title;
                }
            }
            // Thoughts are no proof: Gemini shows its retries as thoughts.
            _ => return,
        }
        if !std::mem::replace(&mut turn.accepted, true) {
            self.events.push_back(Event::Accepted);
        }
        self.events.extend(call);
    }

    /// A tool prompt is answered from the ceiling, unless the user wants to be asked. A question is never answered for anybody.
    fn on_request(&mut self, method: &str, params: &Value, responder: Responder) {
        if method != "session/request_permission" {
            responder.respond_with_error(agent_client_protocol::Error::method_not_found()).ok();
            return;
        }
        let call = &params["toolCall"];
        let of_kind = |kind: &'static str| items(&params["options"]).filter(move |it| it["kind"] == kind);
        // A question comes as a prompt in which each answer is one way of allowing it.
        if self.turn.is_some() && (call["title"] == "AskUserQuestion" || of_kind("allow_once").count() > 1) {
            let text = first_text([&call["content"][0]["content"]["text"], &call["title"]]);
            let text = text.unwrap_or("(The agent gave no text.)").to_owned();
            let (id, answers) = (Uuid::now_v7().to_string(), Vec::from_iter(of_kind("allow_once").cloned()));
            let options = answers.iter().filter_map(|it| it["name"].as_str()).map(str::to_owned).collect();
            self.events.push_back(Event::Question { id: id.clone(), text, options });
            self.questions.insert(id, (responder, answers));
            return;
        }
        let edits = ["edit", "delete", "move"].iter().any(|kind| call["kind"] == *kind);
        let command = self.turn.as_ref().and_then(|turn| turn.commands.get(call["toolCallId"].as_str()?));
        let is_users_wish = self.approval.cover(call, command.map(String::as_str));
        if is_users_wish {
            self.log.entry("is refused", &format!("{}, because a rule asks for a person", call["title"]));
        }
        let chosen = match is_users_wish || (edits && self.ceiling == Ceiling::ReadOnly) {
            true => of_kind("reject_once").next(),
            false => of_kind("allow_once").chain(of_kind("allow_always")).next(),
        };
        choose(responder, chosen);
    }

    /// Queues whatever is news: progress, and the end once all is known about it.
    fn queue_changes(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        let now = (self.meter.used(), turn.action.clone());
        if now != std::mem::replace(&mut turn.reported, now.clone()) {
            self.events.push_back(Event::Progress { used: now.0, action: now.1 });
        }
        let is_final = |at: &Instant| !self.meter.awaits_verdict() || at.elapsed() > VERDICT_PATIENCE;
        let Some((reply, _)) = turn.reply.take_if(|(_, at)| is_final(at)) else { return };
        turn.log_speech(&self.log);
        let ending = match (reply, self.meter.hidden_failure()) {
            // OpenCode calls it a normal end if it was cancelled while waiting to retry.
            _ if turn.cancelled => Ending::interrupted(),
            (_, Some((status, complaint))) => Ending::of_api(status, complaint),
            (Err((AUTHENTICATION_REQUIRED, complaint)), _) => Ending::of_api(Some(401), &complaint),
            (Err((code, complaint)), _) => {
                Ending::of_api((400..600).contains(&code).then_some(code), &complaint)
            }
            (Ok(reply), _) => match reply["stopReason"].as_str().unwrap_or_default() {
                "cancelled" => Ending::interrupted(),
                "refusal" => Ending::new(TurnOutcome::Failed, "the model refused"),
                _ if !turn.accepted => Ending::new(
                    TurnOutcome::Failed,
                    "the agent ended the turn without saying or doing anything",
                ),
                "end_turn" => Ending::new(TurnOutcome::Completed, ""),
                other => Ending::new(TurnOutcome::Completed, other),
            },
        };
        if let Some(cost) = self.meter.cost_so_far().filter(|cost| *cost > 0) {
            std::fs::write(&self.cost_note, format!("{} {cost}", self.session.id)).ok();
        }
        let (used, last_words) = (turn.reported.0, std::mem::take(&mut turn.last_words));
        self.events.push_back(Event::Ended(Ending { used, last_words, ..ending }));
        self.turn = None;
        self.questions.drain().for_each(|(_, (responder, _))| choose(responder, None));
    }
}

impl Turn {
    fn log_speech(&mut self, log: &Log) {
        if !self.speech.is_empty() {
            self.last_words = std::mem::take(&mut self.speech);
            log.entry("says", &self.last_words);
        }
    }
}

#[tonic::async_trait]
impl Provider for Acp {
    fn native_session_id(&self) -> Option<&str> {
        Some(&self.session.id)
    }

    fn model(&self) -> Option<&str> {
        self.session.model.as_deref()
    }

    fn start_turn(&mut self, _: &str, prompt: String) {
        self.meter.begin_turn();
        self.turn = Some(Turn::default());
        let content = vec![ContentBlock::Text(TextContent::new(prompt))];
        self.connection.request(&PromptRequest::new(self.session.id.clone(), content));
    }

    /// The protocol can carry only a choice among the options.
    fn answer(&mut self, question_id: &str, text: &str) -> bool {
        let plain = |text: &str| text.trim().trim_end_matches('.').to_lowercase();
        let is_named =
            |option: &&Value| option["name"].as_str().is_some_and(|name| plain(name) == plain(text));
        let Some((_, options)) = self.questions.get(question_id) else { return false };
        let Some(chosen) = options.iter().find(is_named).cloned() else { return false };
        self.questions.remove(question_id).map(|(responder, _)| choose(responder, Some(&chosen))).is_some()
    }

    fn interrupt(&mut self) -> bool {
        self.turn.iter_mut().for_each(|turn| turn.cancelled = turn.reply.is_none());
        self.connection.notify(&CancelNotification::new(self.session.id.clone()));
        true
    }

    async fn next_event(&mut self) -> Event {
        loop {
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            let interval = self.turn.as_ref().map_or(Duration::MAX, |turn| {
                if turn.reply.is_some() { VERDICT_INTERVAL } else { LOOK_INTERVAL }
            });
            match timeout(interval, self.connection.next()).await {
                Ok(Ok(Incoming::Update(update))) => self.on_update(&update),
                Ok(Ok(Incoming::Request(request, responder))) => {
                    self.on_request(&request.method, &request.params, *responder)
                }
                Ok(Ok(Incoming::Reply(reply))) => {
                    reply.iter().for_each(|reply| self.meter.on_reply(&reply["usage"]));
                    self.turn.iter_mut().for_each(|turn| turn.reply = Some((reply.clone(), Instant::now())));
                }
                Ok(Err(exit_cause)) => return Event::Died(exit_cause),
                Err(_) => {}
            }
            self.queue_changes();
        }
    }

    async fn history(&mut self) -> Option<HashSet<String>> {
        self.session.history.take()
    }

    async fn close(&mut self) {
        self.connection.close().await;
    }
}

/// Without an option, the request is cancelled.
fn choose(responder: Responder, option: Option<&Value>) {
    let outcome = option.map_or(
        json!({"outcome": "cancelled"}),
        |option| json!({"outcome": "selected", "optionId": option["optionId"]}),
    );
    responder.respond(json!({ "outcome": outcome })).ok();
}
