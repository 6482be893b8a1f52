//! An agent played by the test. It is a real `exec` provider, and the test types its commands with its envelope.

use std::{
    fs::{self, File},
    io::Write,
    ops::Deref,
    path::PathBuf,
};

use serde_json::Value;

use crate::{Machine, Shell, is_alive, wait_for, wait_until};

pub struct Puppet {
    name: String,
    folder: PathBuf,
}

/// A turn in progress. Its commands run as the agent, in the agent's folder.
pub struct Turn {
    shell: Shell,
    pub prompt: String,
    pub pid: i32,
    pipe: PathBuf,
}

impl Puppet {
    /// Adds the provider `name` to a machine.
    pub fn on(machine: &Machine, name: &str) -> Self {
        let folder = machine.directory.join(format!("puppet-{name}"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("puppet.sh"), include_str!("puppet.sh")).unwrap();
        let puppet = Self { name: name.to_owned(), folder };
        puppet.offer(machine);
        puppet
    }

    /// Makes it the provider of its name, again if need be.
    pub fn offer(&self, machine: &Machine) {
        let (name, folder) = (&self.name, self.folder.display());
        machine.ok(&format!(
            "provider add {name} --kind exec --writable {folder} -- sh {folder}/puppet.sh {folder}"
        ));
    }

    /// Adds a provider that runs `script` in each turn instead of waiting for the test. Returns its SPEC.
    /// It may leave signs for the test in HOME.
    pub fn scripted(machine: &Machine, name: &str, script: &str) -> String {
        let path = machine.directory.join(format!("{name}.sh"));
        fs::write(&path, format!("set -e\nprompt=$(cat)\n{script}")).unwrap();
        machine.ok(&format!("provider add {name} --kind exec --writable user -- sh {}", path.display()));
        format!("{name}:developer:{name}")
    }

    /// The SPEC of a member that it plays, with the same name.
    pub fn spec(&self) -> String {
        format!("{0}:developer:{0}", self.name)
    }

    #[track_caller]
    pub fn next_turn(&self) -> Turn {
        let waiting = wait_for(&format!("a turn of {}", self.name), || self.folders("turn").pop());
        let folder = self.folder.join(format!("seen.{}", self.folders("seen").len()));
        fs::rename(waiting, &folder).unwrap();
        let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
        let environment = read("environment");
        let pairs = environment.split('\0').filter_map(|entry| entry.split_once('='));
        let mut shell = Shell {
            variables: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            directory: PathBuf::new(),
        };
        // With the mark, the daemon would end the test's commands along with the turn.
        shell.variables.remove("HARNESS_PROCESS_MARK");
        shell.directory = shell.variables["PWD"].clone().into();
        Turn {
            shell,
            prompt: read("prompt"),
            pid: read("pid").trim().parse().unwrap(),
            pipe: folder.join("end"),
        }
    }

    /// How many turns it has been given, whether or not the test has looked at them.
    pub fn turns(&self) -> usize {
        self.folders("turn").len() + self.folders("seen").len()
    }

    fn folders(&self, stem: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.file_stem().is_some_and(|found| found == stem)).collect()
    }
}

impl Deref for Turn {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}

impl Turn {
    /// Has the provider's own process run a line of shell.
    pub fn tell(&self, line: &str) {
        // Opened for reading too, so that it cannot block on a provider that has gone.
        let mut pipe = File::options().read(true).write(true).open(&self.pipe).unwrap();
        pipe.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn end(&self) {
        self.tell("exit 0");
        self.wait_until_over();
    }

    /// Ends the turn with these last words.
    pub fn say(&self, words: &str) {
        let file = self.pipe.with_file_name("words");
        fs::write(&file, words).unwrap();
        self.tell(&format!("cat {}", file.display()));
        self.end();
    }

    /// Runs a script, and ends the turn with the report that its Work is done.
    #[track_caller]
    pub fn done(&self, script: &str) {
        self.sh(script);
        self.say("RESULT: done");
    }

    /// Checks that its prompt has each of these.
    #[track_caller]
    pub fn was_told(&self, facts: &[&str]) -> &Self {
        for fact in facts {
            assert!(self.prompt.contains(fact), "{fact:?} is not in:\n{}", self.prompt);
        }
        self
    }

    #[track_caller]
    pub fn wait_until_over(&self) {
        wait_until("a turn's process to end", || !is_alive(self.pid));
    }

    /// A lifecycle command on its current Work, at the current version.
    #[track_caller]
    pub fn act(&self, verb_and_flags: &str) -> Value {
        let work = self.ok("work show");
        self.ok(&format!(
            "member work {verb_and_flags} --work-id {} --expected-version {}",
            work["id"], work["version"]
        ))
    }

    /// Commits a new file, and returns the commit.
    pub fn commit(&self, file: &str) -> String {
        self.sh(&format!(
            "echo done > {file} && git add . && git commit -qm 'Add {file}' && git rev-parse HEAD"
        ))
    }

    /// Starts its Work, submits what `script` leaves and ends the turn. Returns the commit.
    #[track_caller]
    pub fn submit(&self, script: &str) -> String {
        self.act("start");
        let commit = self.commit_after(script);
        self.act("submit --result-summary Done");
        self.end();
        commit
    }

    /// Submits its Work again as it is, and ends the turn.
    #[track_caller]
    pub fn insist(&self) {
        self.act("submit --result-summary 'RESULT: done. It is meant that way.'");
        self.end();
    }

    /// Starts its Work, submits it and ends the turn.
    #[track_caller]
    pub fn finish(&self) {
        self.act("start");
        self.act("submit --result-summary Done");
        self.end();
    }
}
