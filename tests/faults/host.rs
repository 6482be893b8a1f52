//! A Team's Host and its Node's operator, who keeps Work flowing through the faults and records what happens.

use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use harness_proto::{
    Code, Result, Rpc, call,
    v1::{self, WorkStatus},
};
use harness_tests::{DEADLINE, Shell, block_on, text, wait_for};
use serde_json::Value;
use tonic::{Request, transport::Channel};

use crate::{
    story::{Branch, Command, Prompt, Story, record},
    world::{Node, World, processes_with},
};

const UNFINISHED: usize = 4;
/// The checks are held back until so many Works are in review. The first so many are sure to make a batch.
const GATHERED: usize = 3;
/// `member.sh` goes by these. Only what is doomed, or a rival's, is ever cancelled, so a hang cannot be hidden.
const TITLES: [&str; 9] = ["honest", "honest", "sloppy", "untidy", "shared", "prize", "doomed", "far", "far"];

pub struct Host {
    story: Story,
    rng: Rng,
    /// Commands go through the CLI, with its own retries. Looks go straight to the API.
    admin: Shell,
    channel: Channel,
    rivals: Vec<Shell>,
    machine: Shell,
    /// Any of them may take its checks.
    machines: Vec<Shell>,
    helper: String,
    as_node: Channel,
    repository: Shell,
    /// Makes each title and body unlike any other.
    serial: usize,
}

impl Host {
    pub fn of(world: &World, node: &Node, rng: Rng) -> Self {
        Self {
            story: Story { team: node.name.clone(), ..Story::default() },
            rng,
            admin: Shell::clone(&world.space),
            channel: world.space.channel("login"),
            rivals: world.rivals.iter().map(|(machine, _)| Shell::clone(machine)).collect(),
            machine: Shell::clone(&node.machine),
            machines: world.nodes.iter().map(|node| Shell::clone(&node.machine)).collect(),
            helper: node.helper.clone(),
            as_node: node.machine.channel("node/login"),
            repository: node.repository.clone(),
            serial: 0,
        }
    }

    /// Until it is calm; and then until all is finished, or time is up.
    pub fn lead(mut self, calm: &AtomicBool, steps: &AtomicUsize) -> Story {
        let (mut calm_since, mut counted) = (None, 0);
        loop {
            let is_calm = calm.load(Ordering::Relaxed);
            let is_busy = self.attend(is_calm).unwrap_or_else(|error| {
                assert!(error.retryable(), "{error}");
                thread::sleep(Duration::from_millis(100));
                true
            });
            let done = record(&self.machine, "did").len();
            steps.fetch_add(done - std::mem::replace(&mut counted, done), Ordering::Relaxed);
            if is_calm && (!is_busy || calm_since.get_or_insert_with(Instant::now).elapsed() > DEADLINE) {
                return self.conclude();
            }
        }
    }

    /// Waits a moment for news, and deals with the board. Returns whether anything is unfinished.
    fn attend(&mut self, is_calm: bool) -> Result<bool> {
        let after_seq = self.story.followed.last().map_or(0, |event| event.seq);
        let news =
            self.look(v1::ListEventsRequest { scope: self.scope(), after_seq, limit: 0, wait_ms: 500 })?;
        self.story.followed.extend(news.events);
        let statuses = [WorkStatus::Open, WorkStatus::InProgress, WorkStatus::Blocked, WorkStatus::Review];
        let statuses = statuses.map(i32::from).into();
        let works =
            self.look(v1::ListWorksRequest { scope: self.scope(), statuses, ..Default::default() })?.works;
        let hold = self.machine.directory.join("user/hold");
        // Another Node's check can pass Work meanwhile. Accepting that waits for its landing, which must not be held.
        let is_acceptable = |work: &v1::Work| {
            work.stage() == v1::Stage::Judging
                && work.gates.iter().all(|it| it.status() == v1::GateStatus::Passed)
        };
        match works.iter().filter(|work| work.status() == WorkStatus::Review).count() {
            count if is_calm || count >= GATHERED || works.iter().any(is_acceptable) => {
                fs::remove_file(&hold).unwrap_or_default()
            }
            0 => fs::write(&hold, "").unwrap(),
            _ => {}
        }
        works.iter().for_each(|work| self.judge(work, hold.exists()));
        let run = self.run()?;
        self.answer_alerts(&run)?;
        if !is_calm && works.len() < UNFINISHED {
            self.create();
            self.mail();
            self.haunt()?;
        }
        let is_landing = run.integration.is_some_and(|branch| !branch.moved);
        let has_mail = |member: &v1::MemberRun| member.unread > 0 && member.provider.is_some();
        Ok(!works.is_empty()
            || is_landing
            || run.members.iter().any(|member| member.in_turn || has_mail(member)))
    }

    fn create(&mut self) {
        self.serial += 1;
        let is_early = self.serial <= GATHERED;
        let title = if is_early {
            ["honest", "far"][usize::from(self.serial == GATHERED)]
        } else {
            self.rng.choice(TITLES).unwrap()
        };
        let in_advance = if is_early || self.rng.bool() { "--accept-when-green" } else { "" };
        let taker = match title {
            "shared" | "prize" => "--role developer,member".to_owned(),
            "far" => format!("--owner {}", self.helper),
            _ => format!("--owner {}", self.member()),
        };
        let line = format!("work create --title {title}-{} {taker} {in_advance}", self.serial);
        let Some(work) = self.command(&self.admin, &line) else { return };
        self.acknowledge("admin", "work_created", text(&work["handle"]), 1);
        if title == "prize" {
            let claim = format!("work claim {} --expected-version 1", work["handle"]);
            let won: Vec<bool> = thread::scope(|scope| {
                let claims =
                    self.rivals.iter().map(|rival| scope.spawn(|| self.command(rival, &claim).is_some()));
                claims.collect::<Vec<_>>().into_iter().map(|claim| claim.join().unwrap()).collect()
            });
            for rival in (0..won.len()).filter(|rival| won[*rival]) {
                self.acknowledge(&format!("rival{rival}"), "work_claimed", text(&work["handle"]), 2);
            }
        }
    }

    fn mail(&mut self) {
        let (to, body) = (self.member(), format!("letter-{}-end", self.serial));
        if self.command(&self.admin, &format!("member message send --to {to} --body {body}")).is_some() {
            self.story.sent.push(body);
        }
    }

    /// It accepts on the member's word, and leaves it to Harness to refuse.
    fn judge(&mut self, work: &v1::Work, is_holding: bool) {
        let is_doomed = work.title.starts_with("doomed") && self.rng.u8(..6) == 0;
        let (verb, kind) = match work.stage() {
            _ if is_doomed || work.owner().starts_with("rival") => ("cancel", "work_cancelled"),
            v1::Stage::Judging if !is_holding => ("accept", "work_accepted"),
            _ => return,
        };
        let line = format!("work {verb} {} --expected-version {}", work.handle, work.version);
        if self.command(&self.admin, &line).is_some() {
            self.acknowledge("admin", kind, &work.handle, work.version + 1);
        }
    }

    /// It does what each alert advises, unless that says that nothing is moving.
    fn answer_alerts(&mut self, run: &v1::Run) -> Result<()> {
        for alert in &run.alerts {
            match &*alert.kind {
                "gate_trouble" => self.command(&self.admin, &format!("work rerun {}", alert.work())),
                "failure" | "no_progress" | "paused" => self.command(&self.admin, "team-run resume"),
                "sync_failed" => self.command(&self.admin, "team sync"),
                _ => None,
            };
        }
        for member in run.members.iter().filter(|member| member.state() == v1::MemberState::RecoveryRequired)
        {
            self.story.prompts = Prompt::all(&self.machine);
            let is_in_doubt = |message: &&v1::Message| {
                message
                    .deliveries
                    .iter()
                    .any(|it| it.to == member.name && it.state() == v1::DeliveryState::Uncertain)
            };
            let arrived =
                self.messages()?.iter().filter(is_in_doubt).any(|it| self.story.times_told(&it.body) > 0);
            let verdict = if arrived { "--applied" } else { "--not-applied" };
            self.command(&self.admin, &format!("session resolve {} {verdict}", member.name));
        }
        Ok(())
    }

    /// Calls as a process that has been replaced would, and as a daemon that has.
    fn haunt(&mut self) -> Result<()> {
        let member = self.member();
        let starts = record(&self.machine, "starts");
        if let Some(old) = starts.iter().rev().filter(|start| start.starts_with(member)).nth(1) {
            let words: Vec<&str> = old.split(' ').collect();
            let ghost = self.machine.with("HARNESS_SOCKET", words[1]).with("HARNESS_CAPABILITY", words[2]);
            let outcome = ghost.with("HARNESS_RETRY_SECONDS", "0").run("work create --title ghost");
            self.story.fenced += usize::from(outcome.stderr.contains("GENERATION_FENCED"));
            self.story
                .unfenced
                .extend((outcome.status == Some(0)).then(|| format!("an old capability of {member}")));
        }

        let node = self.look(v1::GetNodeRequest { node: self.story.team.clone() })?.node.unwrap();
        let sessions = self.look(v1::ListSessionsRequest::default())?.sessions;
        let session = sessions.iter().find(|it| it.node == node.name && it.member == member).unwrap();
        let [daemon_age, process_age] = if self.rng.bool() { [1, 0] } else { [0, 1] };
        let claim = format!("{}/{}/{}", self.run()?.team_id, session.id, session.generation - process_age);
        let work = Some(v1::WorkDraft { title: "ghost".to_owned(), ..Default::default() });
        let mut request = Request::new(v1::CreateWorkRequest { work, ..Default::default() });
        request.metadata_mut().insert("harness-node-generation", (node.generation - daemon_age).into());
        request.metadata_mut().insert("harness-session", claim.parse().unwrap());
        match briefly(&self.as_node, request) {
            Ok(_) => {
                self.story.unfenced.push(format!("{claim}, through daemon {}", node.generation - daemon_age))
            }
            Err(error) => self.story.fenced += usize::from(error.code == Code::GenerationFenced),
        }
        Ok(())
    }

    fn conclude(self) -> Story {
        let listed = |line: &str| wait_for(line, || self.command(&self.admin, line));
        let mut story = wait_for("the last look", || self.last_look().ok());
        story.acknowledged.extend(Command::of_members(&self.machine));
        story.prompts = Prompt::all(&self.machine);
        story.passed = self.machines.iter().flat_map(|machine| record(machine, "passed")).collect();
        story.branch = Branch::read(&self.repository, &story.run.integration.as_ref().unwrap().branch);

        listed("team-run cancel");
        let (began, left) = (Instant::now(), || processes_with(&self.machine, "HARNESS_PROCESS_MARK"));
        while !left().is_empty() && began.elapsed() < DEADLINE {
            thread::sleep(Duration::from_millis(100));
        }
        story.leftovers =
            left().iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()).collect();
        story.events = wait_for("the events", || self.events().ok());
        story
    }

    fn last_look(&self) -> Result<Story> {
        let works = all_pages(|since| {
            let page =
                self.look(v1::ListWorksRequest { scope: self.scope(), since, ..Default::default() })?;
            Ok((page.works, page.has_more.then_some(page.cursor)))
        })?;
        Ok(Story { works, messages: self.messages()?, run: self.run()?, ..self.story.clone() })
    }

    fn events(&self) -> Result<Vec<v1::Event>> {
        all_pages(|after_seq| {
            let page =
                self.look(v1::ListEventsRequest { scope: self.scope(), after_seq, ..Default::default() })?;
            Ok((page.events, page.has_more.then_some(page.cursor)))
        })
    }

    fn messages(&self) -> Result<Vec<v1::Message>> {
        all_pages(|after_seq| {
            let page =
                self.look(v1::ListMessagesRequest { scope: self.scope(), after_seq, ..Default::default() })?;
            Ok((page.messages, page.has_more.then_some(page.cursor)))
        })
    }

    fn run(&self) -> Result<v1::Run> {
        Ok(self.look(v1::GetRunRequest { scope: self.scope() })?.run.unwrap())
    }

    fn member(&mut self) -> &'static str {
        self.rng.choice(["plain", "native"]).unwrap()
    }

    fn scope(&self) -> Option<v1::Scope> {
        Some(v1::Scope { team: self.story.team.clone(), ..Default::default() })
    }

    fn look<R: Rpc>(&self, request: R) -> Result<R::Response> {
        briefly(&self.channel, Request::new(request))
    }

    /// `None` if it was refused, or if nobody knows.
    fn command(&self, person: &Shell, line: &str) -> Option<Value> {
        let outcome = person.run(&format!("--json {line} --team {}", self.story.team));
        assert!(outcome.status != Some(2) && !outcome.stderr.contains("INTERNAL: "), "{line}: {outcome:#?}");
        (outcome.status == Some(0)).then(|| outcome.json())
    }

    fn acknowledge(&mut self, actor: &str, kind: &str, work: &str, version: i64) {
        let [actor, kind, work] = [actor, kind, work].map(str::to_owned);
        self.story.acknowledged.push(Command { actor, kind, work, version });
    }
}

/// `page` gives the items after a cursor, and the next cursor if there are more.
fn all_pages<T>(page: impl Fn(i64) -> Result<(Vec<T>, Option<i64>)>) -> Result<Vec<T>> {
    let (mut all, mut next) = (Vec::new(), Some(0));
    while let Some(cursor) = next {
        let (items, following) = page(cursor)?;
        all.extend(items);
        next = following;
    }
    Ok(all)
}

fn briefly<R: Rpc>(channel: &Channel, request: Request<R>) -> Result<R::Response> {
    let answer =
        block_on(async { tokio::time::timeout(Duration::from_secs(5), call(channel, request)).await });
    answer.unwrap_or_else(|_| Err(harness_proto::Error::unavailable("no answer")))
}
