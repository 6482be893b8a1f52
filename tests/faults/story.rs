//! What happened to one Team: what its people and members were told, and how things stood at the end.

use std::{collections::BTreeMap, fs};

use harness_proto::v1;
use harness_tests::{CLAUDE_TRANSCRIPTS, Shell};

#[derive(Clone, Default)]
pub struct Story {
    pub team: String,
    /// A command that failed is not here, though it may have been applied.
    pub acknowledged: Vec<Command>,
    /// The bodies of the Messages that were acknowledged to their sender.
    pub sent: Vec<String>,
    pub prompts: Vec<Prompt>,
    /// Calls that were made in the name of an old generation: how many were fenced, and those that got through.
    pub fenced: usize,
    pub unfenced: Vec<String>,
    /// The events as they were read, while the faults went on.
    pub followed: Vec<v1::Event>,

    pub events: Vec<v1::Event>,
    pub works: Vec<v1::Work>,
    pub messages: Vec<v1::Message>,
    pub run: v1::Run,
    pub branch: Branch,
    /// The trees that the check itself says that it has passed.
    pub passed: Vec<String>,
    /// The command lines of the agents' processes that outlived the run.
    pub leftovers: Vec<String>,
}

/// By the event that it must have left.
#[derive(Clone, Debug)]
pub struct Command {
    pub actor: String,
    pub kind: String,
    pub work: String,
    pub version: i64,
}

#[derive(Clone, Debug)]
pub struct Prompt {
    pub member: String,
    pub text: String,
}

/// The integration branch, as git has it.
#[derive(Clone, Default)]
pub struct Branch {
    /// From its head back to the base, by first parents, and without the base: each commit, and its tree.
    pub heads: Vec<(String, String)>,
    /// Each Work's own merge, with the Work's id.
    pub merges: Vec<String>,
    pub files: BTreeMap<String, String>,
}

impl Story {
    pub fn traffic(&self) -> [(String, usize); 10] {
        let with = |status| self.works.iter().filter(|work| work.status() == status).count();
        let done = with(v1::WorkStatus::Done);
        [
            ("commands acknowledged", self.acknowledged.len() + self.sent.len()),
            ("Works done", done),
            (
                "Works submitted by helpers",
                self.events
                    .iter()
                    .filter(|it| it.kind == "work_submitted" && it.actor.starts_with("pool-node"))
                    .count(),
            ),
            ("Works taken back", self.events.iter().filter(|it| it.kind == "work_taken_back").count()),
            ("Works left with an alert", self.works.len() - done - with(v1::WorkStatus::Cancelled)),
            (
                "Works landed in batches",
                self.events
                    .iter()
                    .filter(|it| it.kind == "work_landed" && it.detail.contains("together with"))
                    .count(),
            ),
            ("claims won", self.acknowledged.iter().filter(|it| it.kind == "work_claimed").count()),
            ("prompts", self.prompts.len()),
            ("mail given", self.sent.iter().filter(|body| self.times_told(body) > 0).count()),
            ("stale calls fenced", self.fenced),
        ]
        .map(|(name, number)| (name.to_owned(), number))
    }

    pub fn times_told(&self, words: &str) -> usize {
        self.prompts.iter().filter(|prompt| prompt.text.contains(words)).count()
    }
}

/// The whole lines of a file that members append to.
pub fn record(machine: &Shell, name: &str) -> Vec<String> {
    let text = fs::read_to_string(machine.directory.join("user").join(name)).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| Some(line.strip_suffix('\n')?.to_owned())).collect()
}

impl Command {
    pub fn of_members(machine: &Shell) -> Vec<Self> {
        let read = |line: String| {
            let [actor, kind, work, version] =
                line.split(' ').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
            Self { actor, kind, work, version: version.parse().unwrap() }
        };
        record(machine, "did").into_iter().map(read).collect()
    }
}

impl Prompt {
    pub fn all(machine: &Shell) -> Vec<Self> {
        let transcripts = machine.sh(&format!(r#"ls "$HARNESS_HOME"/{CLAUDE_TRANSCRIPTS}/all/* || true"#));
        let records = transcripts.lines().map(|path| ("native", path.to_owned()));
        let prompts = |(member, name): (&'static str, String)| {
            record(machine, &name).into_iter().map(|text| Self { member: member.to_owned(), text })
        };
        records.chain([("plain", "told".to_owned())]).flat_map(prompts).collect()
    }
}

impl Branch {
    pub fn read(repository: &Shell, name: &str) -> Self {
        let files = repository.sh(&format!("git grep -e '' {name} -- 'work-*' || [ $? = 1 ]"));
        let file = |line: &str| {
            let (file, content) = line.strip_prefix(name).unwrap()[1..].split_once(':').unwrap();
            (file.to_owned(), content.to_owned())
        };
        let heads = repository
            .sh(&format!("git fsck --no-dangling >&2; git log --first-parent --format='%H %T' main..{name}"));
        let head =
            |line: &str| line.split_once(' ').map(|(commit, tree)| (commit.to_owned(), tree.to_owned()));
        let format = "%H %(trailers:key=Harness-Work,valueonly,separator=%x20)";
        let merges =
            repository.sh(&format!("git log --grep=^Harness-Work: --format='{format}' main..{name}"));
        Self {
            heads: heads.lines().filter_map(head).collect(),
            merges: merges.lines().map(str::to_owned).collect(),
            files: files.lines().map(file).collect(),
        }
    }
}
