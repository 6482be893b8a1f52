//! From a person's sending mail to its prompt reaching an idle provider, in a git project.
//!
//! The provider is `cat`, between the daemon and two pipes. At their other end, this speaks for Claude Code.

use std::{
    fs::File,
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
    figure::{Figure, median_ratio, milliseconds, percentile},
    floor::Floor,
};

const LETTERS: usize = 200;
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
    let mut rounds = |sender: &Channel| -> Vec<(Vec<f64>, f64)> {
        (0..5)
            .map(|_| ((0..LETTERS).map(|_| provider.time_a_letter(sender)).collect(), floor.latency()))
            .collect()
    };
    let at = |percent: usize, rounds: &[(Vec<f64>, f64)]| {
        median_ratio(rounds.iter().map(|(times, floor)| (percentile(percent, times), *floor)).collect())
    };
    let on_one = rounds(&near);

    let ((_replica, address), mut login) = (space.replica(), space.login("login"));
    login.profile.address = address;
    let across = rounds(&block_on(login.connect()).unwrap());
    vec![
        Figure::times("From mail to its prompt, median", at(50, &on_one), 12.0),
        Figure::times("From mail to its prompt, p99", at(99, &on_one), 50.0),
        Figure::times("From mail to its prompt across two replicas, median", at(50, &across), 20.0),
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

    fn time_a_letter(&mut self, sender: &Channel) -> f64 {
        let body = Uuid::new_v4().to_string();
        let letter = v1::SendMessageRequest {
            scope: self.scope.clone(),
            idempotency_key: body.clone(),
            to: vec!["dev".to_owned()],
            body: body.clone(),
            ..Default::default()
        };
        let (began, (prompt, arrived)) = thread::scope(|scope| {
            let listener = scope.spawn(|| (self.next_prompt(), Instant::now()));
            thread::sleep(PAUSE);
            let began = Instant::now();
            block_on(call(sender, Request::new(letter))).unwrap();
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

    /// Returns once the control plane knows.
    fn end_turn(&mut self, prompt: &Value, watcher: &Channel) {
        self.say(json!({"type": "command_lifecycle", "state": "started", "command_uuid": prompt["uuid"]}));
        self.say(json!({"type": "result", "is_error": false}));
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
