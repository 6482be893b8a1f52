//! Opening or resuming an ACP session, with the right model and out of plan mode.

use std::collections::HashSet;

use agent_client_protocol::{
    JsonRpcMessage, UntypedMessage,
    schema::ProtocolVersion,
    v1::schema::{
        EnvVariable, InitializeRequest, LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest,
        ResumeSessionRequest, SetSessionModeRequest,
    },
};
use harness_proto::{Code, Error, Result};
use serde_json::{Value, json};

use super::{
    AUTHENTICATION_REQUIRED,
    connection::{Connection, Incoming, Reply},
};
use crate::provider::{Launch, did_not_start, session_missing, signatures_in, wire::items};

pub struct Opened {
    pub id: String,
    pub model: Option<String>,
    /// The prompts in the history, if that was replayed.
    pub history: Option<HashSet<String>>,
}

pub async fn open(connection: &mut Connection, launch: &Launch) -> Result<Opened> {
    let mut agent = Opening { connection, history: HashSet::new() };
    let greeting = agent.call(InitializeRequest::new(ProtocolVersion::V1)).await?.map_err(refused)?;
    let can = &greeting["agentCapabilities"];
    let (can_load, can_resume) =
        (can["loadSession"] == true, can["sessionCapabilities"]["resume"].is_object());
    // Loading replays the whole history, so it is for when that is wanted or there is no other way.
    let loads = can_load && (launch.for_history || !can_resume);

    let directory = launch.directory.clone();
    let (program, envelope) = launch.tool_server();
    let env = envelope.into_iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
    let server =
        McpServer::Stdio(McpServerStdio::new("harness", program).args(vec!["mcp".to_owned()]).env(env));
    let servers = if launch.for_history { Vec::new() } else { vec![server] };
    let (id, session) = match launch.resume.clone() {
        None => {
            let request = NewSessionRequest::new(directory).mcp_servers(servers);
            let session = agent.call(request).await?.map_err(refused)?;
            let id = session["sessionId"].as_str().ok_or_else(|| did_not_start("it named no session"))?;
            (id.to_owned(), session)
        }
        Some(id) => {
            let reply = if loads {
                agent.call(LoadSessionRequest::new(id.clone(), directory).mcp_servers(servers)).await?
            } else if can_resume {
                agent.call(ResumeSessionRequest::new(id.clone(), directory).mcp_servers(servers)).await?
            } else {
                Err((0, "it cannot resume any".to_owned()))
            };
            match reply {
                Ok(session) => (id, session),
                Err(refusal @ (AUTHENTICATION_REQUIRED, _)) => return Err(refused(refusal)),
                // No two agents report an unknown session alike.
                Err((_, words)) => return Err(session_missing(&id, &words)),
            }
        }
    };
    if !launch.for_history {
        for request in adjustments(&id, &session, launch.model.as_deref())? {
            agent.call(request).await?.map_err(refused)?;
        }
    }
    let history = (loads && launch.resume.is_some()).then_some(agent.history);
    Ok(Opened { id, model: current_model(&session), history })
}

struct Opening<'a> {
    connection: &'a mut Connection,
    history: HashSet<String>,
}

impl Opening<'_> {
    /// The outer error is that the agent has gone.
    async fn call(&mut self, request: impl JsonRpcMessage) -> Result<Reply> {
        self.connection.request(&request);
        loop {
            match self.connection.next().await.map_err(|exit_cause| did_not_start(&exit_cause))? {
                Incoming::Reply(reply) => return Ok(reply),
                Incoming::Update(update) if update["sessionUpdate"] == "user_message_chunk" => {
                    self.history
                        .extend(signatures_in(update["content"]["text"].as_str().unwrap_or_default()));
                }
                Incoming::Request(_, responder) => {
                    drop(responder.respond_with_error(agent_client_protocol::Error::method_not_found()))
                }
                Incoming::Update(_) => {}
            }
        }
    }
}

fn refused((code, words): (i64, String)) -> Error {
    if code == AUTHENTICATION_REQUIRED {
        return Code::NotAuthorized
            .because(format!("the provider is not logged in: {words}"), "Log in to it on the Team's Node.");
    }
    did_not_start(&words)
}

fn option<'a>(session: &'a Value, category: &str) -> Option<&'a Value> {
    items(&session["configOptions"]).find(|option| option["category"] == category)
}

fn current_model(session: &Value) -> Option<String> {
    let by_option = option(session, "model").and_then(|model| {
        items(&model["options"]).find(|choice| choice["value"] == model["currentValue"])?["name"].as_str()
    });
    by_option.or(session["models"]["currentModelId"].as_str()).map(str::to_owned)
}

/// Agents have two ways of choosing a model, and two of choosing a mode.
fn adjustments(id: &str, session: &Value, model: Option<&str>) -> Result<Vec<UntypedMessage>> {
    let set = |option: &Value, value: &Value| {
        let params = json!({"sessionId": id, "configId": option["id"], "value": value});
        UntypedMessage::new("session/set_config_option", params)
    };
    let model = match (model, option(session, "model")) {
        (None, _) => None,
        (Some(wanted), Some(option)) => {
            let named = items(&option["options"]).find(|choice| choice["name"] == wanted);
            Some(set(option, named.map_or(&json!(wanted), |choice| &choice["value"])))
        }
        (Some(wanted), None) if session["models"].is_object() => {
            Some(UntypedMessage::new("session/set_model", json!({"sessionId": id, "modelId": wanted})))
        }
        (Some(_), None) => {
            return Err(Code::CapabilityUnsupported.because(
                "this agent offers no choice of model",
                "Leave the model out of the member's SPEC, and put it in the provider's command.",
            ));
        }
    };
    let other_than_plan = |choices: &'_ Value, key: &str| {
        items(choices).map(|choice| choice[key].clone()).find(|mode| mode != "plan")
    };
    let mode = match option(session, "mode") {
        Some(option) if option["currentValue"] == "plan" => {
            other_than_plan(&option["options"], "value").map(|mode| set(option, &mode))
        }
        _ if session["modes"]["currentModeId"] == "plan" => {
            let mode = other_than_plan(&session["modes"]["availableModes"], "id").unwrap_or_default();
            mode.as_str()
                .map(|it| SetSessionModeRequest::new(id.to_owned(), it.to_owned()).to_untyped_message())
        }
        _ => None,
    };
    model.into_iter().chain(mode).collect::<Result<_, _>>().map_err(Error::internal)
}
