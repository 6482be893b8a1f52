//! GitHub's REST API, for one repository: its token, pages, conditional requests and rate limits.

use std::{
    collections::HashMap,
    env,
    process::Stdio,
    time::{Duration, SystemTime},
};

use harness_proto::{
    Code, Error, Result,
    text::{clip, one_line},
};
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode, Url,
    header::{ETAG, HeaderValue, IF_NONE_MATCH, LINK},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};

use super::remote::Remote;
use crate::git::Source;

const DEADLINE: Duration = Duration::from_secs(30);
const MOST_PAGES: usize = 100;
const PAGE_ITEMS: usize = 100;
/// On an `Unavailable` error: how long GitHub has asked to be left alone.
pub const WAIT_SECONDS: &str = "wait_seconds";
/// What GitHub asks for after a rate limit that names no time.
const LEAST_PAUSE: i64 = 60;

pub struct Api {
    client: Client,
    root: Url,
    /// `OWNER/NAME`.
    pub repository: String,
    token: String,
    /// By address. An answer of "not modified" does not count against the rate limit.
    cache: HashMap<Url, (HeaderValue, Page)>,
}

#[derive(Clone)]
struct Page {
    body: Value,
    next: Option<Url>,
}

impl Api {
    pub async fn connect(source: &Source) -> Result<Self> {
        let remote = source.upstream().await?.remote;
        let found = Remote::named(source.git(), &remote).await?;
        let configured = source.project.github_api.clone().or_else(|| variable("GITHUB_API_URL"));
        let on_github = found.as_ref().is_some_and(|remote| remote.on_github);
        let root = configured.or(on_github.then(|| "https://api.github.com".to_owned()));
        let (Some(root), Some(Remote { repository, .. })) = (root, found) else {
            return Err(Code::InvalidArgument.because(
                format!("the remote {remote} is not a repository on github.com"),
                "For GitHub Enterprise Server, run `harness project add PATH --github-api https://HOST/api/v3`.",
            ));
        };
        let root = parse_root(&root)?;
        let client =
            Client::builder().user_agent(concat!("harness/", env!("CARGO_PKG_VERSION"))).timeout(DEADLINE);
        Ok(Self {
            client: client.build().map_err(Error::internal)?,
            token: token(host_of(&root)).await?,
            repository,
            root,
            cache: HashMap::new(),
        })
    }

    /// `path` is under the repository's own.
    fn address(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let address = format!("{}repos/{}/{path}", self.root, self.repository);
        let mut address = Url::parse(address.trim_end_matches('/')).map_err(Error::internal)?;
        if !query.is_empty() {
            address.query_pairs_mut().extend_pairs(query);
        }
        Ok(address)
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        read(self.page(self.address(path, &[])?).await?.body)
    }

    /// Refuses unless the token may read that list.
    pub async fn probe(&mut self, path: &str) -> Result<()> {
        self.page(self.address(path, &[("per_page", "1")])?).await.map(drop)
    }

    /// Every page of a list. `within` is a JSON pointer to its items in each.
    pub async fn all<T: DeserializeOwned>(
        &mut self,
        path: &str,
        query: &[(&str, &str)],
        within: &str,
    ) -> Result<Vec<T>> {
        let (mut address, mut items) =
            (self.address(path, &[query, &[("per_page", &*PAGE_ITEMS.to_string())]].concat())?, Vec::new());
        for _ in 0..MOST_PAGES {
            let Page { mut body, next } = self.page(address.clone()).await?;
            let listed: Vec<T> = read(body.pointer_mut(within).map(Value::take).unwrap_or_default())?;
            // A full page can gain a successor and still be "not modified".
            if listed.len() == PAGE_ITEMS && next.is_none() {
                self.cache.remove(&address);
            }
            items.extend(listed);
            match next {
                None => return Ok(items),
                Some(next) if next.origin() == self.root.origin() => address = next,
                Some(_) => return Err(Error::internal("GitHub put the next page of a list on another host")),
            }
        }
        Err(Code::LimitExceeded
            .because(format!("GitHub has more than {MOST_PAGES} pages of {path}"), "Waive the gate."))
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<T> {
        let response = self.call(self.client.request(method, self.address(path, &[])?).json(&body)).await?;
        read(response.json().await.map_err(unreachable)?)
    }

    pub async fn mark_ready(&self, node_id: &str) -> Result<()> {
        let query = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
        self.graphql::<IgnoredAny>(query, node_id, "would not mark the pull request ready").await.map(drop)
    }

    /// For what the REST API cannot do. `query` is about the node `$id`, and `failure` completes "GitHub …".
    pub async fn graphql<T: DeserializeOwned>(&self, query: &str, node_id: &str, failure: &str) -> Result<T> {
        let path = if self.root.path().ends_with("/api/v3/") { "../graphql" } else { "graphql" };
        let request = self.client.post(self.root.join(path).map_err(Error::internal)?);
        let response =
            self.call(request.json(&json!({"query": query, "variables": {"id": node_id}}))).await?;
        let wait = pause(&response);
        let mut answer: Value = response.json().await.map_err(unreachable)?;
        match &answer["errors"][0] {
            Value::Null => read(answer["data"].take()),
            error if error["type"] == "RATE_LIMITED" => Err(limited(wait)),
            error => Err(refusal(Code::InvalidArgument, failure, error)),
        }
    }

    async fn page(&mut self, address: Url) -> Result<Page> {
        let (mut request, cached) = (self.client.get(address.clone()), self.cache.get(&address));
        if let Some((tag, _)) = cached {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let response = self.call(request).await?;
        if let Some((_, page)) = cached.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            return Ok(page.clone());
        }
        let tag = response.headers().get(ETAG).cloned();
        let links = response.headers().get(LINK).and_then(|links| links.to_str().ok()).unwrap_or_default();
        let next = links.split(',').find(|link| link.contains("rel=\"next\""));
        let next = next.and_then(|link| link.split(['<', '>']).nth(1)?.parse().ok());
        let page = Page { body: response.json().await.map_err(unreachable)?, next };
        self.cache.extend(tag.map(|tag| (address, (tag, page.clone()))));
        Ok(page)
    }

    /// An error is `Unavailable` if waiting may mend it.
    async fn call(&self, request: RequestBuilder) -> Result<Response> {
        let request = request
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        let response = request.bearer_auth(&self.token).send().await.map_err(unreachable)?;
        let (status, wait) = (response.status(), pause(&response));
        if !status.is_client_error() && !status.is_server_error() {
            return Ok(response);
        }
        let said: Value = response.json().await.unwrap_or_default();
        let is_limit =
            wait.is_some() || said["message"].as_str().is_some_and(|text| text.contains("rate limit"));
        let code = match status.as_u16() {
            429 => return Err(limited(wait)),
            403 if is_limit => return Err(limited(wait)),
            401 | 403 => Code::NotAuthorized,
            404 => Code::NotFound,
            500.. => Code::Unavailable,
            _ => Code::InvalidArgument,
        };
        Err(refusal(code, &format!("answered {status} for {}", self.repository), &said))
    }
}

/// The token is sent there, so it must be private on the way.
pub fn parse_root(text: &str) -> Result<Url> {
    let is_safe = |root: &Url| match root.scheme() {
        "http" => matches!(root.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")),
        scheme => scheme == "https",
    };
    Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok().filter(is_safe).ok_or_else(|| {
        Code::InvalidArgument.because(
            format!("{:?} is not an https URL", clip(text, 200)),
            "Give one like https://HOST/api/v3.",
        )
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// As `gh` has them, so that a token for github.com never goes to somebody's own server.
fn token_variables(host: &str) -> [&'static str; 2] {
    match host == "github.com" || host.ends_with(".ghe.com") {
        true => ["GH_TOKEN", "GITHUB_TOKEN"],
        false => ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
    }
}

/// The name by which `gh` knows the GitHub whose API is at `root`.
fn host_of(root: &Url) -> &str {
    let host = root.host_str().unwrap_or_default();
    host.strip_prefix("api.").filter(|_| root.path() == "/").unwrap_or(host)
}

async fn token(host: &str) -> Result<String> {
    let names = token_variables(host);
    if let Some(token) = names.into_iter().find_map(variable) {
        return Ok(token);
    }
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).stdin(Stdio::null()).kill_on_drop(true);
    match timeout(DEADLINE, gh.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        }
        _ => Err(Code::NotAuthorized.because(
            format!("there is no GitHub token for {host}"),
            format!(
                "Run `gh auth login`, or set {}. For a gate, do that on the Team's Node, for its daemon.",
                names[0]
            ),
        )),
    }
}

/// How long the headers say to wait.
fn pause(response: &Response) -> Option<i64> {
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<i64>().ok();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    number("retry-after").or(reset.map(|reset| reset.saturating_sub(now)))
}

fn limited(wait: Option<i64>) -> Error {
    Code::Unavailable
        .because("GitHub's rate limit is reached", "Wait.")
        .with(WAIT_SECONDS, wait.unwrap_or(LEAST_PAUSE))
}

fn refusal(code: Code, what: &str, said: &Value) -> Error {
    let reasons = [&said["message"], &said["errors"][0]["message"]]
        .map(|text| text.as_str().map(|text| format!(": {text}")));
    let reasons = one_line(&clip(&reasons.into_iter().flatten().collect::<String>(), 300));
    code.because(
        format!("GitHub {what}{reasons}"),
        "Check that the Node's token may read checks and actions, and write pull requests there.",
    )
}

fn unreachable(error: reqwest::Error) -> Error {
    let cause = harness_proto::text::root_cause(&error);
    Code::Unavailable.because(format!("GitHub did not answer: {cause}"), "Check the network.")
}

fn read<T: DeserializeOwned>(body: Value) -> Result<T> {
    serde_json::from_value(body)
        .map_err(|error| Error::internal(format!("GitHub's answer is not as documented: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_githubs_own_hosts_get_gh_token() {
        let variable = |root: &str| token_variables(host_of(&parse_root(root).unwrap()))[0];
        for root in ["https://api.github.com", "https://API.GitHub.com/", "https://api.acme.ghe.com"] {
            assert_eq!(variable(root), "GH_TOKEN", "{root}");
        }
        for root in [
            "https://git.example/api/v3",
            "https://api.github.com.example",
            "https://notghe.com",
            "http://127.0.0.1:1",
        ] {
            assert_eq!(variable(root), "GH_ENTERPRISE_TOKEN", "{root}");
        }
    }
}
