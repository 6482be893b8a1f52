//! Each limit, at its value and just past it, with the CLI, the replica and the daemon all under a memory cap.

use std::{
    fs,
    ops::Deref,
    thread::sleep,
    time::{Duration, Instant},
};

use futures::future::join_all;
use harness_proto::{Code, call, v1};
use harness_tests::{Database, Machine, Outcome, Puppet, Shell, binary, block_on, free_address, text};
use serde_json::Value;
use tonic::Request;

/// Less than a bundle. Linux counts all of a process's own writable memory against it.
const CAP_MIB: usize = 240;

/// A local stack, and a terminal, under the cap.
struct Capped(Machine);

impl Deref for Capped {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl Capped {
    fn up() -> Self {
        let capped = Self(Machine::default());
        capped.at_limit(&format!("up --listen {}", free_address()));
        capped
    }

    fn attempt(shell: &Shell, line: &str) -> Outcome {
        let script = format!("ulimit -d {}; exec {} --json {line}", CAP_MIB << 10, binary().display());
        // Each thread's stack counts, and there is a thread for each core.
        Outcome::of(shell.with("TOKIO_WORKER_THREADS", "2").command("/bin/sh").args(["-ec", &script]))
    }

    #[track_caller]
    fn at_limit(&self, line: &str) -> Value {
        serde_json::from_str(&Self::attempt(self, line).expect(&format!("{line:.100}"))).unwrap()
    }

    #[track_caller]
    fn past_limit(&self, line: &str) {
        let outcome = Self::attempt(self, line);
        assert_eq!(outcome.json()["error"]["code"], "LIMIT_EXCEEDED", "{line:.100}: {}", outcome.stderr);
    }

    /// `line` makes the command, and any file that it reads, for a size.
    #[track_caller]
    fn is_limited_to(&self, most: usize, line: impl Fn(usize) -> String) -> Value {
        self.past_limit(&line(most + 1));
        self.at_limit(&line(most))
    }

    fn text_of(&self, bytes: usize) -> &str {
        self.write("text", "é".repeat(bytes / 2) + &"x".repeat(bytes % 2));
        "text"
    }
}

#[test]
fn texts_prompts_and_logs() {
    let stack = Capped::up();
    let (dev, repository) = (Puppet::on(&stack, "dev"), stack.project("app"));
    repository.write("harness.toml", "[checks.log]\nrun = 'cat log'");
    repository.commit_after("true");
    repository.ok(&format!("team-run create --objective Limits --member {}", dev.spec()));

    stack.is_limited_to(500, |size| {
        format!("work create --claim-mode host_assign --title {}", "語".repeat(size))
    });
    stack.is_limited_to(256 << 10, |size| {
        format!("work create --title Long --owner dev --context-file {}", stack.text_of(size))
    });
    let turn = dev.next_turn();
    stack.is_limited_to(256 << 10, |size| {
        format!("member message send --to dev --body-file {}", stack.text_of(size))
    });
    for _ in 0..40 {
        stack.at_limit("member message send --to dev --body-file text");
    }
    stack.ok("work assign W1 --owner admin");
    stack.ok("work start W1");
    stack.is_limited_to(256 << 10, |size| {
        format!("work submit W1 --result-summary-file {}", stack.text_of(size))
    });

    let log_of = |bytes: usize| {
        turn.act("start");
        turn.commit_after(&format!("head -c {bytes} /dev/zero | tr '\\0' x > log"));
        turn.act("submit --result-summary Done");
        stack.ok("work show W2 --wait");
        let log = text(&stack.at_limit("work log W2")["log"]).to_owned();
        stack.ok("work request-changes W2 --reason Again");
        log
    };
    assert_eq!(log_of(1 << 20), "x".repeat(1 << 20));
    assert_eq!(
        log_of((1 << 20) + 1).split(|c| c != 'x').map(str::len).filter(|run| *run > 1).collect::<Vec<_>>(),
        [512 << 10; 2]
    );

    turn.end();
    let prompt = dev.next_turn().prompt;
    assert!(
        (32 << 10..=64 << 10).contains(&prompt.len()) && prompt.contains("has all of it"),
        "{}",
        prompt.len()
    );
}

#[test]
fn members_dependencies_and_imports() {
    let stack = Capped::up();
    Puppet::on(&stack, "dev");
    let members =
        |size: usize| (1..size).map(|it| format!(" --member dev{it}:developer:dev")).collect::<String>();
    stack.is_limited_to(256, |size| format!("team create crowd{}", members(size)));
    stack.past_limit("team add-member late:developer:dev");

    stack.ok("team create alpha");
    stack.ok("team-run create --team alpha --objective Limits");
    let import = |plan: String| {
        stack.write("plan.toml", plan);
        "work import plan.toml --team alpha".to_owned()
    };
    stack.is_limited_to(10_000, |size| import("[[work]]\ntitle = 'x'\n".repeat(size)));
    stack.is_limited_to(16 << 20, |size| {
        let work = |bytes: usize| format!("[[work]]\ntitle = 'x'\ncontext = '{}'\n", "x".repeat(bytes - 34));
        let plan = work(128 << 10).repeat(127) + &work(size - 127 * (128 << 10));
        assert_eq!(plan.len(), size);
        import(plan)
    });
    let needs = |size: usize| (1..=size).map(|it| format!(" --depends-on W{it}")).collect::<String>();
    let last =
        stack.is_limited_to(1000, |size| format!("work create --team alpha --title Last{}", needs(size)));
    stack.past_limit(&format!("work depend --team alpha {} --add W1001", last["handle"]));
}

#[test]
fn calls_and_queued_deliveries() {
    let stack = Capped::up();
    let dev = Puppet::on(&stack, "dev");
    stack.ok(&format!("team create alpha --member {}", dev.spec()));
    stack.ok("team-run create --team alpha --objective Limits");
    stack.ok("session stop dev");
    stack.ok("member message send --to dev --body First");
    Database::connect(text(&stack.ok("up")["database_url"])).column(
        "INSERT INTO delivery (team_id, id, seq, member_id, class, kind, topic, sender, text, quote, urgency, wakes, lasts, awaited)
         SELECT team_id, gen_random_uuid(), seq, member_id, class, kind, topic, sender, text, quote, urgency, wakes, lasts, awaited
         FROM delivery, generate_series(1, 9998) WHERE class = 'mail'",
    );
    stack.at_limit("member message send --to dev --body Last");
    stack.past_limit("member message send --to dev --body Excess");
    stack.ok("session start dev");
    assert!(dev.next_turn().prompt.contains("More is waiting"));
    stack.wait_for_events("turn_started", 1);
    stack.ok("member message send --to dev --body 'Room again'");

    let channel = stack.channel("login");
    let refusals_among = |calls: usize| {
        // For the allowance to be whole again.
        sleep(Duration::from_secs(1));
        let began = Instant::now();
        let outcomes =
            block_on(join_all((0..calls).map(|_| call(&channel, Request::new(v1::WhoAmIRequest {})))));
        let refusals = outcomes
            .into_iter()
            .filter_map(Result::err)
            .inspect(|it| assert_eq!(it.code, Code::LimitExceeded));
        (refusals.count(), (began.elapsed().as_secs_f64() * 200.0).ceil() as usize)
    };
    assert_eq!(refusals_among(200).0, 0);
    let (refused, earned_meanwhile) = refusals_among(1000);
    assert!(refused > 0 && 1000 - refused <= 200 + earned_meanwhile, "{refused}");
}

#[test]
fn a_bundle() {
    let stack = Capped::up();
    let (dev, repository) = (Puppet::on(&stack, "dev"), stack.project("app"));
    // Compressing noise, and looking for likeness in it, would take most of this test's time.
    stack.sh("git config --global core.compression 0; git config --global core.bigFileThreshold 1m");
    repository.ok(&format!("team-run create --objective Limits --member {}", dev.spec()));
    stack.ok("work create --title Heavy --owner dev");
    let turn = dev.next_turn();
    let submit = |name: &str, kibibytes: usize| {
        turn.act("start");
        turn.commit_after(&format!("head -c {} /dev/urandom > {name}", kibibytes << 10));
        turn.act("submit --result-summary Done");
    };

    // git adds some bytes of its own.
    submit("first", (256 << 10) - 256);
    let fetched = stack.at_limit("work checkout W1 --into near");
    assert!(fetched["bundle_bytes"].as_u64().unwrap() > 255 << 20);
    assert_eq!(fs::metadata(stack.directory.join("near/first")).unwrap().len(), (256 << 20) - (256 << 10));
    stack.ok("work request-changes W1 --reason More");
    submit("second", 256);
    stack.past_limit("work checkout W1 --into past");
}
