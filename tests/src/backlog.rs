//! A Team whose agents are scripts, for tests of many Works at once.

use std::{fmt::Write, fs, ops::Deref};

use serde_json::Value;

use crate::{Machine, Process, Puppet, Shell, Space, text, wait_until};

/// Each turn runs its Work's script. One that has come back resolves its conflict by keeping both sides, or else runs
/// the script that the test has left for that, or else gives up.
const AGENT: &str = r#"work=$(printf '%s\n' "$prompt" | sed -nE 's/^# (Your Work|SHARED WORK AVAILABLE): (W[0-9]+).*/\2/p')
head=$(printf '%s\n' "$prompt" | sed -n 's/.*`git merge \([0-9a-f]*\)`.*/\1/p' | head -1)
[ -e ~/told/$work ] && again=.again
printf '%s\n' "$prompt" > ~/told/$work
echo $work >> ~/turns
case $again$prompt in
  .again*'It conflicts with'*)
    git merge -q --no-edit $head >&2 || for file in $(git diff --name-only --diff-filter=U); do
      grep -v '^[<=>]\{7\}' $file > $file.both; mv $file.both $file
    done
    git commit -qam Merge >&2 || true ;;
  *) [ -e ~/works/$work$again ] || { echo 'RESULT: blocked'; exit; }
    . ~/works/$work$again ;;
esac
echo 'RESULT: done'"#;

/// It fails if a file says "broken", or two say the same "clash".
pub const SOUND: &str =
    "! grep -sH broken *.txt /dev/null && ! cat *.txt 2> /dev/null | grep clash | sort | uniq -d | grep .";

pub struct Backlog {
    space: Space,
    pub repository: Shell,
}

impl Deref for Backlog {
    type Target = Space;

    fn deref(&self) -> &Space {
        &self.space
    }
}

impl Backlog {
    /// The project's one check, `test`, is `script`. It can write in HOME, and waits while `~/hold` is there.
    pub fn new(space: Space, agents: usize, script: &str) -> Self {
        space.sh("mkdir ~/works ~/told; touch ~/turns ~/runs");
        Self::equip(&space);
        Puppet::scripted(&space, "dev", AGENT);
        let repository = space.project("app");
        repository.ok("project add . --writable ../user");
        let run = format!(
            "echo $(ls | sed -n 's/.txt$//p') >> ~/runs\nwhile [ -e ~/hold ]; do sleep 0.1; done\n{script}"
        );
        repository.write("harness.toml", format!("[checks.test]\nrun = '''\n{run}\n'''"));
        repository.commit_after("true");
        let members: String =
            (1..=agents).map(|number| format!(" --member dev{number}:developer:dev")).collect();
        space.open_run(&format!("--project app{members}"));
        Self { space, repository }
    }

    /// With what the check needs.
    pub fn equip(machine: &Machine) {
        ["sort", "uniq"].into_iter().for_each(|tool| machine.install(tool));
    }

    /// One Work for each script, with these keys of a plan file. In a script, `$work` is its handle.
    pub fn add(&self, keys: &str, scripts: impl IntoIterator<Item = impl AsRef<str>>) {
        let known = fs::read_dir(self.directory.join("user/works")).unwrap();
        self.add_from(
            1 + known.filter(|entry| entry.as_ref().unwrap().path().extension().is_none()).count(),
            keys,
            scripts,
        );
    }

    /// The same, where other Work has been made since: `first` is the next number.
    pub fn add_from(&self, first: usize, keys: &str, scripts: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut plan = String::new();
        for (script, number) in scripts.into_iter().zip(first..) {
            self.write(&format!("user/works/W{number}"), script.as_ref());
            writeln!(plan, "[[work]]\ntitle = 'Item {number}'\n{keys}").unwrap();
        }
        self.write("plan.toml", plan);
        self.ok("work import plan.toml");
    }

    /// `harness runner --checks`, so many times, on another machine with a clone.
    pub fn runners(&self, count: usize) -> (Vec<Process>, Machine) {
        let far = Machine::default();
        Self::equip(&far);
        far.sh(&format!("git clone -q --no-local {} clone", self.repository.directory.display()));
        let clone =
            far.within("clone").with("HARNESS_TICKET", self.read("ticket create --name ci --ci").trim());
        self.ok("team check-on ci");
        ((0..count).map(|_| far.spawn_in(&clone, "runner --checks --writable ../user")).collect(), far)
    }

    /// The lines of a file in HOME: `turns` has each turn's Work, and `runs` the `.txt` files of each run of the check.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.directory.join("user").join(name))
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The last prompt that was about a Work.
    pub fn told(&self, work: &str) -> String {
        self.lines(&format!("told/{work}")).join("\n")
    }

    /// Waits until the board has so many Works of each status and the branch has followed it, and returns the run.
    #[track_caller]
    pub fn until_counts(&self, counts: &[(&str, usize)]) -> Value {
        self.until("team-run status", |run| {
            run["integration"]["moved"] == true
                && counts.iter().all(|(status, count)| run["works"][status] == *count)
        })
    }

    #[track_caller]
    pub fn until_runs(&self, count: usize) {
        wait_until("a check to begin", || self.lines("runs").len() >= count);
    }

    /// The `.txt` files of each commit along the integration branch's first parents, oldest first.
    pub fn heads(&self) -> Vec<String> {
        let run = self.until("team-run status", |run| run["integration"]["moved"] == true);
        let heads = self.repository.sh(&format!(
            "for head in $(git rev-list --reverse --first-parent main..{}); do
               echo $(git ls-tree --name-only $head | sed -n 's/.txt$//p')
             done",
            text(&run["integration"]["branch"])
        ));
        heads.lines().map(str::to_owned).collect()
    }
}
