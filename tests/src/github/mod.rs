//! A stand-in for GitHub on loopback, written from its REST documentation, over a real bare repository.

mod api;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::SystemTime,
};

use axum::Router;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{Machine, RUNTIME, Shell, block_on, wait_until};

pub const TOKEN: &str = "dummy-token";
const REPOSITORY: &str = "acme/app";

pub struct Github {
    pub url: String,
    /// In the bare repository.
    pub remote: Shell,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub title: String,
    pub body: String,
    pub head: String,
    pub base: String,
    pub draft: bool,
    /// Once it is closed: the commit that its head was at.
    closed_at: Option<String>,
    merged_as: Option<String>,
    reviews: Vec<Value>,
}

/// An open issue. Its times are minutes of one hour.
#[derive(Clone, Default)]
pub struct Issue {
    pub title: String,
    pub body: String,
    /// `owner` and `contributor` may write to the repository.
    pub author: &'static str,
    /// The label, who put it on, and when.
    pub label: (&'static str, &'static str, u8),
    pub edited_at: Option<u8>,
    pub renamed_at: Option<u8>,
    pub is_pull_request: bool,
}

/// What happens to one request.
#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// It is carried out, and answered with a 502.
    LostAnswer,
    /// The primary rate limit, which resets in this many seconds.
    Exhausted(u64),
    /// A secondary rate limit, with this `Retry-After`.
    SlowDown(u64),
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `GET pulls/1`.
    pub request: String,
    pub status: u16,
    pub at: SystemTime,
}

struct State {
    url: String,
    remote: Shell,
    pulls: Vec<Pull>,
    issues: Vec<Issue>,
    /// Each by commit.
    workflow_runs: HashMap<String, Vec<Value>>,
    check_runs: HashMap<String, Vec<Value>>,
    statuses: HashMap<String, Vec<Value>>,
    /// Each is for the next request that starts with its words.
    faults: VecDeque<(&'static str, Fault)>,
    calls: Vec<Call>,
}

impl Github {
    /// Hosts `repository`, whose `origin` it becomes.
    pub fn hosting(machine: &Machine, repository: &Shell) -> Self {
        let remote = machine.within(format!("{REPOSITORY}.git"));
        let path = remote.directory.display();
        repository.sh(&format!(
            "git init -q --bare -b main {path} && git remote add origin {path} && git push -qu origin main"
        ));
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (pulls, issues, workflow_runs, check_runs, statuses, faults, calls) = Default::default();
        let state = State {
            url: url.clone(),
            remote: remote.clone(),
            pulls,
            issues,
            workflow_runs,
            check_runs,
            statuses,
            faults,
            calls,
        };
        let state = Arc::new(Mutex::new(state));
        let serving = axum::serve(listener, Router::new().fallback(api::answer).with_state(state.clone()));
        Self { url, remote, state, server: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The first is #1.
    pub fn pulls(&self) -> Vec<Pull> {
        self.state().pulls.clone()
    }

    /// The first is #1.
    pub fn set_issues(&self, issues: Vec<Issue>) {
        self.state().issues = issues;
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    /// Returns once Harness has read a commit's checks from start to end, beginning after this call.
    #[track_caller]
    pub fn wait_for_a_look(&self) {
        let looks = || self.calls().iter().filter(|call| call.request.ends_with("/check-runs")).count();
        let before = looks();
        wait_until("a look at GitHub", || looks() >= before + 2);
    }

    pub fn fail(&self, request: &'static str, fault: Fault) {
        self.state().faults.push_back((request, fault));
    }

    /// Adds a check run of the app with this id, beside any others of its name. They are listed newest first.
    pub fn another_run(&self, commit: &str, app: u64, name: &str, conclusion: &str) {
        let mut state = self.state();
        let runs = state.check_runs.entry(commit.to_owned()).or_default();
        runs.insert(0, json!({"id": runs.len() + 1, "app": {"id": app}, "name": name, "status": "completed", "conclusion": conclusion}));
    }

    /// With no conclusion, it is in progress.
    pub fn check_run(&self, commit: &str, name: &str, conclusion: Option<&str>) {
        let run = json!({
            "name": name,
            "status": if conclusion.is_some() { "completed" } else { "in_progress" },
            "conclusion": conclusion,
            "html_url": format!("{}/runs/{name}", self.url),
            "output": {"title": null, "summary": conclusion.map(|how| format!("It ended in {how}."))},
        });
        put(self.state().check_runs.entry(commit.to_owned()).or_default(), "name", run);
    }

    pub fn workflow_run(&self, commit: &str, name: &str, conclusion: Option<&str>) {
        let status = if conclusion.is_some() { "completed" } else { "in_progress" };
        let run = json!({"name": name, "status": status, "conclusion": conclusion, "html_url": null});
        put(self.state().workflow_runs.entry(commit.to_owned()).or_default(), "name", run);
    }

    pub fn status(&self, commit: &str, context: &str, state: &str) {
        let status = json!({"context": context, "state": state, "description": null, "target_url": null});
        put(self.state().statuses.entry(commit.to_owned()).or_default(), "context", status);
    }

    /// A review of the pull request's head, with one comment on a line. A `CONTRIBUTOR` is a member in private.
    pub fn review(&self, number: usize, association: &str, verdict: &str, body: &str) {
        let mut state = self.state();
        let commit = state.head_of(&state.pulls[number - 1]);
        let reviews = &mut state.pulls[number - 1].reviews;
        reviews.push(json!({
            "id": reviews.len(),
            "user": {"login": association.to_lowercase()},
            "author_association": association,
            "state": verdict,
            "body": body,
            "commit_id": commit,
        }));
    }

    /// As somebody else would. Returns its address.
    pub fn open(&self, head: &str) -> String {
        let mut state = self.state();
        state.pulls.push(Pull { head: head.to_owned(), base: "main".to_owned(), ..Pull::default() });
        state.address_of(state.pulls.len())
    }

    pub fn close(&self, number: usize) {
        let mut state = self.state();
        state.pulls[number - 1].closed_at = Some(state.head_of(&state.pulls[number - 1]));
    }

    /// Squashes it onto its base and deletes its branch. Returns the new commit.
    pub fn squash(&self, number: usize) -> String {
        let mut state = self.state();
        let Pull { head, base, draft, .. } = state.pulls[number - 1].clone();
        assert!(!draft, "a draft cannot be merged");
        let closed_at = Some(state.head_of(&state.pulls[number - 1]));
        let commit = self.remote.sh(&format!(
            "tree=$(git merge-tree --write-tree {base} {head})
             git update-ref refs/pull/{number}/head {head}
             git update-ref refs/heads/{base} $(git -c user.name=GitHub -c user.email=github@harness.invalid \
                 commit-tree -p {base} -m 'Squash #{number}' $tree)
             git branch -qD {head} && git rev-parse {base}"
        ));
        let pull = &mut state.pulls[number - 1];
        (pull.closed_at, pull.merged_as) = (closed_at, Some(commit.clone()));
        commit
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl State {
    fn commit(&self, revision: &str) -> Option<String> {
        let found = self.remote.sh(&format!("git rev-parse -q --verify '{revision}^{{commit}}' || true"));
        Some(found).filter(|commit| !commit.is_empty())
    }

    fn head_of(&self, pull: &Pull) -> String {
        pull.closed_at.clone().or_else(|| self.commit(&pull.head)).unwrap()
    }

    fn address_of(&self, number: usize) -> String {
        format!("{}/{REPOSITORY}/pull/{number}", self.url)
    }
}

/// In place of the entry with the same `key`, or else at the end.
fn put(list: &mut Vec<Value>, key: &str, new: Value) {
    match list.iter_mut().find(|old| old[key] == new[key]) {
        Some(old) => *old = new,
        None => list.push(new),
    }
}
