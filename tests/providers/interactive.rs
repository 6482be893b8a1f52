//! A user's own agents: the official MCP client, and Claude Code with the tools, the hook and the skills.

use std::sync::{Arc, Mutex};

use harness_tests::{
    Machine, Mcp, Shell, Space, binary, each,
    model::{Model, Reply},
    signal, text,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::agent::Agent::Claude;

/// Somebody's session. Each call gives the tool's result, and whether it is an error.
type Session<'a> = &'a mut dyn FnMut(Vec<(&'static str, Value)>) -> Vec<Result<Value, Value>>;

/// One hosts a run, and the other joins it from a machine that has no login.
fn host_and_join(space: &Space, lead: Session, tester: Session) {
    let ok = |results: Vec<Result<Value, Value>>| {
        results.into_iter().collect::<Result<Vec<Value>, Value>>().unwrap()
    };
    let [run, ticket, _, sent] = &ok(lead(vec![
        ("team_run_create", json!({"objective": "Check the login page"})),
        ("create_join_ticket", json!({"name": "tester", "note": "You have the browser"})),
        ("work_create", json!({"title": "Log in", "owner": "tester"})),
        ("send_message", json!({"to": "tester", "text": "ping-7f3a"})),
    ]))[..] else {
        panic!()
    };
    assert_eq!(
        [&run["status"], &sent["delivery"], &sent["deliveries"][0]["state"]],
        ["running", "inbox", "queued"]
    );

    let results = tester(vec![
        ("join_team", json!({"session_id": ticket["session_id"], "token": ticket["token"]})),
        ("read_messages", json!({})),
        ("send_message", json!({"to": "host", "text": "pong-7f3a"})),
        ("work_update", json!({"action": "start", "work_id": "W1", "expected_version": 1})),
        ("work_update", json!({"action": "submit", "expected_version": 2, "result_summary": "RESULT: done"})),
        ("send_message", json!({"to": "nobody", "text": "Hello"})),
        ("leave_team", json!({})),
        ("read_messages", json!({})),
    ]);
    let refusals =
        results.iter().map(|result| result.as_ref().err().map_or("", |error| text(&error["code"])));
    assert_eq!(
        refusals.collect::<Vec<_>>(),
        ["", "", "", "", "", "NOT_FOUND", "", "NOT_AUTHORIZED"],
        "{results:#?}"
    );
    assert_eq!(each(&results[1].as_ref().unwrap()["messages"], "body"), ["ping-7f3a"]);

    let [inbox, accepted] = &ok(lead(vec![
        ("read_messages", json!({})),
        ("work_update", json!({"action": "accept", "work_id": "W1", "expected_version": 3})),
    ]))[..] else {
        panic!()
    };
    assert_eq!([&inbox["messages"][0]["from"], &inbox["messages"][0]["body"]], ["tester", "pong-7f3a"]);
    assert_eq!(accepted["status"], "done");
    assert_eq!(space.events("member_removed")[0]["detail"], "tester");
}

#[test]
fn the_official_sdk_hosts_a_run_and_joins_it() {
    let (space, far) = (Space::up(), Machine::default());
    let connect = |shell: &Shell, most_bytes: usize| {
        let mut relay = shell.command(which::which("node").unwrap());
        relay.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/providers/relay.mjs")).arg(binary()).arg("mcp");
        let mut session = Mcp::through(relay);
        assert!((1000..=most_bytes).contains(&session.tools().to_string().len()));
        move |calls: Vec<(&str, Value)>| {
            calls.into_iter().map(|(name, arguments)| session.call(name, arguments)).collect()
        }
    };
    host_and_join(&space, &mut connect(&space.repository("app"), 24_000), &mut connect(&far, 12_000));
}

/// Claude Code, as its user runs it. Each prompt resumes its session in a new process.
struct Terminal {
    shell: Shell,
    command: String,
    model: Model,
    calls: Arc<Mutex<Vec<(&'static str, Value)>>>,
    session: Option<String>,
}

impl Terminal {
    fn open(machine: &Machine, shell: &Shell) -> Self {
        let calls: Arc<Mutex<Vec<(&str, Value)>>> = Arc::default();
        let script = calls.clone();
        let model = Model::start(move |heard| match script.lock().unwrap().get(heard.turn().results.len()) {
            Some((name, input)) => Reply::Mcp(name, input.clone()),
            None => Reply::Say("Done.".to_owned()),
        });
        let command = Claude.command_line(machine, &model);
        shell.sh(&format!("{command} mcp add --scope user harness -- '{}' mcp", binary().display()));
        Self { shell: shell.with("ENABLE_TOOL_SEARCH", "false"), command, model, calls, session: None }
    }

    /// The history that the model was last sent.
    fn say(&mut self, words: &str) -> String {
        let resume = self.session.as_ref().map(|id| format!("--resume {id}")).unwrap_or_default();
        let flags = "--output-format json --permission-mode dontAsk --allowedTools mcp__harness";
        let ended =
            self.shell.sh(&format!("{} -p '{words} (Harness prompt 1)' {resume} {flags}", self.command));
        let ended: Value = serde_json::from_str(&ended).unwrap();
        assert_eq!(ended["is_error"], false, "{ended}");
        self.session = Some(text(&ended["session_id"]).to_owned());
        self.model.last_heard().raw
    }

    fn call(&mut self, calls: Vec<(&'static str, Value)>) -> Vec<Result<Value, Value>> {
        *self.calls.lock().unwrap() = calls;
        self.say("Go on");
        self.calls.lock().unwrap().clear();
        let parse = |words: &String| {
            serde_json::Deserializer::from_str(words).into_iter::<Value>().next().unwrap().expect(words)
        };
        let heard = self.model.last_heard();
        heard
            .turn()
            .results
            .iter()
            .map(|result| result.as_ref().map(parse).map_err(|words| parse(words)["error"].clone()))
            .collect()
    }
}

#[test]
fn claude_code_hosts_a_run_and_joins_it() {
    let (space, far) = (Space::up(), Machine::default());
    let (mut lead, mut tester) =
        (Terminal::open(&space, &space.repository("app")), Terminal::open(&far, &far));
    host_and_join(&space, &mut |calls| lead.call(calls), &mut |calls| tester.call(calls));

    space.ok("skill install");
    let heard = lead.say("/agent-team:status app");
    assert!(
        heard.contains("pass it as `--team`: app") && heard.contains("harness-external-member"),
        "{heard}"
    );
}

#[test]
fn the_stop_hook_reports_mail_once_and_lets_the_session_stop_when_nobody_answers() {
    let space = Space::with_run();
    let (mate, mut lead) = (space.teammate("mate"), Terminal::open(&space, &space));
    lead.call(vec![("install_lead_wake", json!({}))])[0].as_ref().unwrap();
    let mut stop = || {
        let before = lead.model.heard().len();
        let told = lead.say("Carry on").matches("admin has unread mail").count();
        (lead.model.heard().len() - before, told)
    };

    let sent = mate.ok("member message send --to admin --body Hello");
    let (requests, told) = stop();
    assert!(requests == 2 && told > 0, "{requests} {told}");
    assert_eq!((stop(), mate.state_of(&sent)), ((1, told), json!("queued")));

    mate.ok("member message send --to admin --body Again");
    signal(space.pid("server/server.pid"), Signal::SIGSTOP);
    assert_eq!(stop(), (1, told));
    space.kill("server/server.pid");
    assert_eq!(stop(), (1, told));
}
