//! From a person's sending mail to its prompt reaching an idle provider, in a git project.
//!
//! The provider is `cat`, between the daemon and two pipes. At their other end, this speaks for Claude Code.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    thread,
    time::{Duration, Instant},
};

use harness_proto::{call, v1};
use harness_tests::{Space, block_on, text};
use serde_json::{Value, json};
use tonic::{Request, transport::Channel};
use uuid::Uuid;

use crate::{
    figure::{Figure, Target, median_ratio, milliseconds, percentile},
    floor::Floor,
};

const MESSAGES: usize = 200;
/// Long enough after a turn's end for all to be at rest.
const PAUSE: Duration = Duration::from_millis(10);

struct Provider {
    input: BufReader<File>,
    output: File,
    scope: Option<v1::Scope>,
    cursor: i64,
}

pub fn measure() -> Vec<Figure> {
    let space = crate::space();
    let (floor, mut provider, near) =
        (Floor::prepare(&space), Provider::start(&space), space.channel("login"));
    let rounds = |provider: &mut Provider, sender: &Channel| -> Vec<(Vec<f64>, f64)> {
        (0..5)
            .map(|_| ((0..MESSAGES).map(|_| provider.time_a_message(sender)).collect(), floor.latency()))
            .collect()
    };
    let at = |percent: usize, rounds: &[(Vec<f64>, f64)]| {
        median_ratio(rounds.iter().map(|(times, floor)| (percentile(percent, times), *floor)).collect())
    };
    let on_one = rounds(&mut provider, &near);

    let statements = provider.count_statements(&space, &near);

    let ((_replica, address), mut login) = (space.replica(), space.login("login"));
    login.profile.address = address;
    let across = rounds(&mut provider, &block_on(login.connect()).unwrap());
    vec![
        Figure::times("From mail to its prompt, median", at(50, &on_one), 12.0),
        Figure::times("From mail to its prompt, p99", at(99, &on_one), 50.0),
        Figure::times("From mail to its prompt across two replicas, median", at(50, &across), 20.0),
        Figure {
            name: "Statements for a mail and its empty turn".to_owned(),
            value: statements,
            unit: "",
            target: Target::AtMost(40.0),
            detail: "as PostgreSQL logs them, with BEGIN and COMMIT".to_owned(),
        },
    ]
}

impl Provider {
    fn start(space: &Space) -> Self {
        let folder = space.directory.display();
        space.write("relay.sh", format!("cat < {folder}/output & exec cat > {folder}/input"));
        space.sh("mkfifo input output");
        space.ok(&format!("provider add dev --kind claude --writable input -- sh {folder}/relay.sh"));
        space.project("app");
        space.open_run("--project app --member dev:developer:dev");
        space.ok("member message send --to dev --body Hello");
        let team = text(&space.ok("team show alpha")["id"]).to_owned();

        let input = BufReader::new(File::open(space.directory.join("input")).unwrap());
        let output = File::create(space.directory.join("output")).unwrap();
        let mut provider =
            Self { input, output, scope: Some(v1::Scope { team, ..Default::default() }), cursor: 0 };
        provider.say(json!({"type": "control_response", "response": {}}));
        let prompt = provider.next_prompt();
        provider.end_turn(&prompt, &space.channel("login"));
        provider
    }

    fn message(&self) -> v1::SendMessageRequest {
        let body = Uuid::new_v4().to_string();
        v1::SendMessageRequest {
            scope: self.scope.clone(),
            idempotency_key: body.clone(),
            to: vec!["dev".to_owned()],
            body,
            ..Default::default()
        }
    }

    /// For each Message. Nobody follows the events meanwhile, but the replica's timers are counted in.
    fn count_statements(&mut self, space: &Space, sender: &Channel) -> f64 {
        let database = space.database();
        let logged = |statements: &str| {
            database.column(&format!("ALTER SYSTEM SET log_statement = '{statements}'"));
            database.column("SELECT pg_reload_conf()");
            thread::sleep(PAUSE * 10);
            let log = fs::read_to_string(space.home().join("server/postgres.log")).unwrap();
            let simple = log.lines().filter_map(|line| line.split_once("LOG:  statement: "));
            log.matches("LOG:  execute ").count()
                + simple.map(|(_, sql)| sql.split(';').count()).sum::<usize>()
        };
        let before = logged("all");
        for _ in 0..MESSAGES {
            block_on(call(sender, Request::new(self.message()))).unwrap();
            let prompt = self.next_prompt();
            self.answer(&prompt);
            thread::sleep(PAUSE * 2);
        }
        let count = logged("none") - before;
        self.cursor = block_on(call(sender, Request::new(v1::GetRunRequest { scope: self.scope.clone() })))
            .map(|reply| reply.run.unwrap().cursor)
            .unwrap();
        count as f64 / MESSAGES as f64
    }

    fn time_a_message(&mut self, sender: &Channel) -> f64 {
        let message = self.message();
        let body = message.body.clone();
        let (began, (prompt, arrived)) = thread::scope(|scope| {
            let listener = scope.spawn(|| (self.next_prompt(), Instant::now()));
            thread::sleep(PAUSE);
            let began = Instant::now();
            block_on(call(sender, Request::new(message))).unwrap();
            (began, listener.join().unwrap())
        });
        assert!(text(&prompt["message"]["content"]).contains(&body));
        self.end_turn(&prompt, sender);
        milliseconds(arrived - began)
    }

    fn next_prompt(&mut self) -> Value {
        let mut frames =
            (&mut self.input).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        frames.find(|frame| frame["type"] == "user").expect("the provider to keep running")
    }

    fn answer(&mut self, prompt: &Value) {
        self.say(json!({"type": "command_lifecycle", "state": "started", "command_uuid": prompt["uuid"]}));
        self.say(json!({"type": "result", "is_error": false}));
    }

    /// Returns once the control plane knows.
    fn end_turn(&mut self, prompt: &Value, watcher: &Channel) {
        self.answer(prompt);
        loop {
            let look = v1::ListEventsRequest {
                scope: self.scope.clone(),
                after_seq: self.cursor,
                limit: 0,
                wait_ms: 1000,
            };
            let page = block_on(call(watcher, Request::new(look))).unwrap();
            self.cursor = page.cursor;
            if page.events.iter().any(|event| event.kind == "turn_ended") {
                return;
            }
        }
    }

    fn say(&mut self, frame: Value) {
        self.output.write_all(format!("{frame}\n").as_bytes()).unwrap();
    }
}
