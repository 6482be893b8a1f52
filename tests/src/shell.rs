//! Somebody's terminal: an environment and a current folder, and the commands that they type there.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{binary, wait_for};

#[derive(Clone)]
pub struct Shell {
    /// The whole environment.
    pub variables: BTreeMap<String, String>,
    pub directory: PathBuf,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    #[must_use]
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut shell = self.clone();
        shell.variables.insert(name.to_owned(), value.to_owned());
        shell
    }

    #[must_use]
    pub fn within(&self, directory: impl AsRef<Path>) -> Self {
        Self { directory: self.directory.join(directory), ..self.clone() }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.directory);
        command
    }

    /// `harness`, with the words of `line` as a shell would split them.
    pub fn harness(&self, line: &str) -> Command {
        let mut command = self.command(binary());
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.feed(line, b"")
    }

    pub fn feed(&self, line: &str, input: &[u8]) -> Outcome {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        Outcome::of(self.harness(line).stdin(stdin))
    }

    /// What a command that must succeed prints for people.
    #[track_caller]
    pub fn read(&self, line: &str) -> String {
        self.run(line).expect(line)
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        serde_json::from_str(&self.read(&format!("--json {line}"))).unwrap()
    }

    /// The error of a command that must be refused with `code`.
    #[track_caller]
    pub fn refused(&self, line: &str, code: &str) -> Value {
        let outcome = self.run(&format!("--json {line}"));
        let document: Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        assert_eq!(document["error"]["code"], code, "{line}: {outcome:#?}");
        assert!(outcome.stderr.contains(&format!("{code}: ")) && outcome.status != Some(0), "{outcome:#?}");
        assert_ne!(document["error"]["next_step"], "", "{line}");
        document["error"].clone()
    }

    /// Repeats a command until its JSON passes `test`.
    #[track_caller]
    pub fn until(&self, line: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("`{line}` to show what was expected"), || {
            let outcome = self.run(&format!("--json {line}"));
            serde_json::from_str(&outcome.stdout)
                .ok()
                .filter(|found| outcome.status == Some(0) && test(found))
        })
    }

    /// Waits until a Work has this status, and returns it. One that is done is on the integration branch too.
    #[track_caller]
    pub fn until_work(&self, handle: &str, status: &str) -> Value {
        let work = self.until(&format!("work show {handle}"), |work| work["status"] == status);
        if status == "done" { self.ok(&format!("work show {handle} --wait")) } else { work }
    }

    /// Waits until a Work has passed its gates, and its Host has been told.
    #[track_caller]
    pub fn until_reviewable(&self, handle: &str) {
        let is_it = |alert: &Value| alert["kind"] == "review" && alert["work"] == handle;
        self.until("team-run status", |run| run["alerts"].as_array().unwrap().iter().any(is_it));
    }

    /// What a shell script that must succeed prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Outcome::of(self.command("/bin/sh").args(["-ec", script])).expect(script).trim_end().to_owned()
    }

    /// Runs a script, commits all that it leaves, and returns the commit.
    #[track_caller]
    pub fn commit_after(&self, script: &str) -> String {
        self.sh(&format!(
            "{{ {script}\n}} >&2; git add -A
             git -c user.name=admin -c user.email=admin@harness.invalid commit -qm Change && git rev-parse HEAD"
        ))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.directory.join(name), content).unwrap();
    }

    /// The events of the latest run that are of this kind.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let page = self.ok("team-run events");
        page["events"].as_array().unwrap().iter().filter(|event| event["kind"] == kind).cloned().collect()
    }

    #[track_caller]
    pub fn wait_for_events(&self, kind: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} {kind}"), || Some(self.events(kind)).filter(|found| found.len() >= count))
    }

    /// The alerts in the run's status, each as `KIND for MEMBER`.
    pub fn alerts(&self) -> Vec<String> {
        let run = self.ok("team-run status");
        let alerts = run["alerts"].as_array().unwrap().iter();
        alerts.map(|alert| format!("{} for {}", text(&alert["kind"]), text(&alert["to"]))).collect()
    }

    #[track_caller]
    pub fn wait_for_alert(&self, alert: &str) {
        wait_for(alert, || self.alerts().into_iter().find(|found| found == alert));
    }

    /// The state of a Message's first delivery. Ask as somebody whose looking does not deliver it.
    pub fn state_of(&self, message: &Value) -> Value {
        self.ok(&format!("member message show {}", message["id"]))["deliveries"][0]["state"].clone()
    }

    /// A member's line in the run's status.
    pub fn member(&self, name: &str) -> Value {
        let run = self.ok("team-run status");
        run["members"].as_array().unwrap().iter().find(|member| member["name"] == name).unwrap().clone()
    }
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn expect(self, what: &str) -> String {
        assert_eq!(self.status, Some(0), "{what}\n{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of every object in a list.
#[track_caller]
pub fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|object| object[key].clone()).collect()
}
