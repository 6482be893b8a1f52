//! The mock's endpoints, with GitHub's pages, entity tags, errors and rate limits.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use axum::{
    Json,
    body::Bytes,
    extract::{self, Query},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{AppendHeaders, IntoResponse, Response},
};
use harness_proto::identity::sha256;
use serde_json::{Value, json};

use super::{Call, Fault, Issue, Pull, REPOSITORY, State, TOKEN};
use crate::text;

type Parameters = HashMap<String, String>;

struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Value,
}

fn reply(status: u16, body: Value) -> Reply {
    Reply { status, headers: Vec::new(), body }
}

fn error(status: u16, message: &str) -> Reply {
    reply(status, json!({ "message": message }))
}

pub(super) async fn answer(
    extract::State(state): extract::State<Arc<Mutex<State>>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    Query(query): Query<Parameters>,
    body: Bytes,
) -> Response {
    let mut state = state.lock().unwrap();
    let path = uri.path().trim_start_matches(&format!("/repos/{REPOSITORY}/"));
    let (request, at) = (format!("{method} {path}"), SystemTime::now());
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap());
    let due = state.faults.iter().position(|(words, _)| request.starts_with(words));
    let fault = due.and_then(|index| state.faults.remove(index)).map(|(_, fault)| fault);
    let mut serve = || state.serve(&method, path, &query, &serde_json::from_slice(&body).unwrap_or_default());
    let mut reply = match fault {
        _ if header("user-agent").is_none() => error(403, "Request forbidden by administrative rules."),
        _ if header("authorization") != Some(&format!("Bearer {TOKEN}")) => error(401, "Bad credentials"),
        Some(Fault::Status(status)) => error(status, "Server Error"),
        Some(Fault::LostAnswer) => Reply { status: 502, ..serve() },
        Some(Fault::Exhausted(seconds)) => {
            let reset = at.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() + seconds + 1;
            let headers =
                vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset.to_string())];
            Reply { headers, ..error(403, "API rate limit exceeded") }
        }
        Some(Fault::SlowDown(seconds)) => Reply {
            headers: vec![("retry-after", seconds.to_string())],
            ..error(429, "You have exceeded a secondary rate limit.")
        },
        None => serve(),
    };
    if method == Method::GET && reply.status == 200 {
        let tag = format!("W/\"{:?}\"", sha256(reply.body.to_string().as_bytes()));
        reply.status = if header("if-none-match") == Some(&tag) { 304 } else { 200 };
        reply.headers.push(("etag", tag));
    }
    let page = query.get("page").map(|page| format!("?page={page}")).unwrap_or_default();
    state.calls.push(Call { request: request + &page, status: reply.status, at });
    (StatusCode::from_u16(reply.status).unwrap(), AppendHeaders(reply.headers), Json(reply.body))
        .into_response()
}

impl State {
    fn serve(&mut self, method: &Method, path: &str, query: &Parameters, body: &Value) -> Reply {
        let parts: Vec<&str> = path.split('/').collect();
        let number = parts.get(1).and_then(|number| number.parse::<usize>().ok());
        let known = number.filter(|number| (1..=self.pulls.len()).contains(number));
        let url = self.url.clone();
        let page = |items: Vec<Value>| page(&format!("{url}/repos/{REPOSITORY}/{path}"), query, &items);
        match (method.as_str(), &parts[..], known) {
            ("GET", ..) if path == format!("/repos/{REPOSITORY}") => {
                reply(200, json!({"full_name": REPOSITORY}))
            }
            ("GET", ["pulls"], _) => {
                let wanted = |pull: &Pull| {
                    query.get("head").is_none_or(|head| *head == format!("acme:{}", pull.head))
                        && (pull.closed_at.is_none() || query.get("state").is_some_and(|it| it == "all"))
                };
                let numbers = (1..=self.pulls.len()).rev().filter(|number| wanted(&self.pulls[number - 1]));
                page(numbers.map(|number| self.pull(number)).collect())
            }
            ("POST", ["pulls"], _) => self.create(body),
            ("GET", ["pulls", _], Some(number)) => reply(200, self.pull(number)),
            ("PATCH", ["pulls", _], Some(number)) => {
                let pull = &mut self.pulls[number - 1];
                (pull.title, pull.body) = (text(&body["title"]).to_owned(), text(&body["body"]).to_owned());
                reply(200, self.pull(number))
            }
            ("GET", ["pulls", _, "reviews"], Some(number)) => page(self.pulls[number - 1].reviews.clone()),
            ("GET", ["pulls", _, "reviews", _, "comments"], Some(_)) => {
                page(vec![json!({"path": "one", "line": 1, "body": "This line."})])
            }
            ("GET", ["commits", commit, "check-runs"], _) if self.commit(commit).is_none() => {
                error(422, &format!("No commit found for SHA: {commit}"))
            }
            ("GET", ["commits", commit, "check-runs"], _) => {
                let runs = self.check_runs.get(*commit).cloned().unwrap_or_default();
                let (total, listed) = (runs.len(), page(runs));
                Reply { body: json!({"total_count": total, "check_runs": listed.body}), ..listed }
            }
            ("GET", ["actions", "runs"], _) => {
                let runs = query
                    .get("head_sha")
                    .and_then(|commit| self.workflow_runs.get(commit))
                    .cloned()
                    .unwrap_or_default();
                let (total, listed) = (runs.len(), page(runs));
                Reply { body: json!({"total_count": total, "workflow_runs": listed.body}), ..listed }
            }
            ("GET", ["commits", commit, "status"], _) => {
                let statuses = self.statuses.get(*commit).cloned().unwrap_or_default();
                let any = |states: &[&str]| statuses.iter().any(|it| states.contains(&text(&it["state"])));
                let state = match () {
                    () if any(&["error", "failure"]) => "failure",
                    () if statuses.is_empty() || any(&["pending"]) => "pending",
                    () => "success",
                };
                let (total, listed) = (statuses.len(), page(statuses));
                Reply {
                    body: json!({"state": state, "total_count": total, "statuses": listed.body}),
                    ..listed
                }
            }
            ("GET", ["collaborators", login, "permission"], _) => {
                reply(200, json!({"permission": if *login == "contributor" { "write" } else { "read" }}))
            }
            ("GET", ["issues"], _) => {
                let labelled =
                    self.issues.iter().zip(1..).filter(|(issue, _)| issue.label.0 == query["labels"]);
                page(labelled.map(|(issue, number)| listed(issue, number)).collect())
            }
            ("GET", ["issues", _, "events"], _) => {
                let Issue { label: (name, by, at), renamed_at, .. } = self.issues[number.unwrap() - 1];
                let labelled = json!({"event": "labeled", "label": {"name": name}, "actor": {"login": by}, "created_at": minute(at)});
                let renamed =
                    renamed_at.map(|at| json!({"event": "renamed", "actor": null, "created_at": minute(at)}));
                page([labelled].into_iter().chain(renamed).collect())
            }
            ("POST", ["", "graphql"], _) if text(&body["query"]).contains("lastEditedAt") => {
                let number: usize = text(&body["variables"]["id"]).trim_start_matches("I_").parse().unwrap();
                let Issue { title, body, edited_at, .. } = &self.issues[number - 1];
                reply(
                    200,
                    json!({"data": {"node": {"title": title, "body": body, "lastEditedAt": edited_at.map(minute)}}}),
                )
            }
            ("GET", ["compare", range], _) => {
                let behind = self.remote.sh(&format!("git rev-list --left-only --count {range}"));
                reply(200, json!({"behind_by": behind.parse::<u64>().unwrap()}))
            }
            ("POST", ["", "graphql"], _)
                if text(&body["query"]).contains("markPullRequestReadyForReview") =>
            {
                let number: usize = text(&body["variables"]["id"]).trim_start_matches("PR_").parse().unwrap();
                self.pulls[number - 1].draft = false;
                reply(200, json!({"data": {"markPullRequestReadyForReview": {"clientMutationId": null}}}))
            }
            _ => error(404, "Not Found"),
        }
    }

    fn create(&mut self, request: &Value) -> Reply {
        let [title, body, head, base] =
            ["title", "body", "head", "base"].map(|key| text(&request[key]).to_owned());
        let exists = self.pulls.iter().any(|pull| pull.head == head && pull.closed_at.is_none());
        if exists || self.commit(&head).is_none() || self.commit(&base).is_none() {
            return error(422, "Validation Failed");
        }
        self.pulls.push(Pull { title, body, head, base, draft: request["draft"] == true, ..Pull::default() });
        reply(201, self.pull(self.pulls.len()))
    }

    fn pull(&self, number: usize) -> Value {
        let pull = &self.pulls[number - 1];
        let merge = format!(
            "git merge-tree --write-tree {} {} > /dev/null || echo conflict",
            pull.base,
            self.head_of(pull)
        );
        json!({
            "mergeable": pull.closed_at.is_none().then(|| self.remote.sh(&merge).is_empty()),
            "number": number,
            "node_id": format!("PR_{number}"),
            "html_url": self.address_of(number),
            "state": if pull.closed_at.is_some() { "closed" } else { "open" },
            "draft": pull.draft,
            "merged_at": pull.merged_as.as_ref().map(|_| "2026-01-01T00:00:00Z"),
            // Until it is merged, this is a trial merge, and means nothing.
            "merge_commit_sha": pull.merged_as.clone().unwrap_or("f".repeat(40)),
            "head": {"ref": pull.head, "sha": self.head_of(pull)},
        })
    }
}

fn listed(issue: &Issue, number: usize) -> Value {
    json!({
        "number": number,
        "node_id": format!("I_{number}"),
        "html_url": format!("https://github.com/{REPOSITORY}/issues/{number}"),
        "title": issue.title,
        "body": Some(&issue.body).filter(|body| !body.is_empty()),
        "user": {"login": issue.author},
        "author_association": if issue.author == "owner" { "OWNER" } else { "NONE" },
        "pull_request": issue.is_pull_request.then(|| json!({})),
    })
}

fn minute(minute: u8) -> String {
    format!("2026-01-01T00:{minute:02}:00Z")
}

fn page(address: &str, query: &Parameters, items: &[Value]) -> Reply {
    let number = |name: &str| query.get(name).map(|number| number.parse::<usize>().unwrap());
    let (size, page) = (number("per_page").unwrap_or(30).min(100), number("page").unwrap_or(1));
    let last = items.len().div_ceil(size);
    let filter = query.get("labels").map(|label| format!("labels={label}&")).unwrap_or_default();
    let link = |to: usize, relation: &str| {
        format!("<{address}?{filter}per_page={size}&page={to}>; rel=\"{relation}\"")
    };
    let earlier = (page > 1).then(|| link(page - 1, "prev"));
    let later = (page < last).then(|| [link(page + 1, "next"), link(last, "last")]);
    let links: Vec<String> = earlier.into_iter().chain(later.into_iter().flatten()).collect();
    Reply {
        headers: Vec::from_iter((!links.is_empty()).then(|| ("link", links.join(", ")))),
        ..reply(200, items.iter().skip((page - 1) * size).take(size).cloned().collect())
    }
}
