//! The pull request of a take: one for a Team, for as long as it is open.

use harness_proto::{Code, Result, v1};
use reqwest::Method;
use serde_json::json;

use super::{
    api::Api,
    pull::Pull,
    push::{push_over, remote_tip},
};
use crate::git::{Source, Upstream};

pub struct TakePull<'a> {
    source: &'a Source,
    api: Api,
    upstream: Upstream,
    /// The one that an earlier take has opened, and its branch.
    open: Option<(Pull, String)>,
}

impl<'a> TakePull<'a> {
    /// It changes nothing. `base` is the commit that the new take starts from.
    pub async fn find(source: &'a Source, base: &str, earlier: &[v1::Take]) -> Result<Self> {
        let (mut api, upstream, mut open) = (Api::connect(source).await?, source.upstream().await?, None);
        api.probe("pulls").await?;
        if let Some(branch) = earlier.iter().rev().find_map(|take| take.pushed_to.clone()) {
            let head = format!("{}:{branch}", api.repository.split('/').next().unwrap_or_default());
            let pulls: Vec<Pull> = api.all("pulls", &[("state", "all"), ("head", &head)], "").await?;
            if let Some(Pull { html_url, merge_commit_sha: Some(merge), .. }) =
                pulls.iter().max_by_key(|pull| pull.number).filter(|pull| pull.is_merged())
                && !source.git().contains(base, merge).await?
            {
                return Err(Code::NotReady.because(
                    format!("{html_url} is merged, and the Team's Node has yet to see that, so a new one would repeat it"),
                    "Pull on that Node, or use `harness project add --follow` there; then take again.",
                ));
            }
            open = pulls.into_iter().find(Pull::is_open).map(|pull| (pull, branch));
        }
        Ok(Self { source, api, upstream, open })
    }

    /// The remote branch of the one that is open.
    pub fn branch(&self) -> Option<&str> {
        self.open.as_ref().map(|(_, branch)| &**branch)
    }

    /// Returns its address. It replaces only what one of the `earlier` takes has pushed.
    pub async fn publish(
        self,
        take: &v1::Take,
        earlier: &[v1::Take],
        title: &str,
        body: &str,
    ) -> Result<String> {
        let (git, remote, branch) = (self.source.git(), &self.upstream.remote, take.pushed_to());
        let name = format!("refs/heads/{branch}");
        let tip = remote_tip(git, remote, &name).await?;
        if !tip.is_empty() && earlier.iter().chain([take]).all(|known| known.commit != tip) {
            return Err(Code::AlreadyExists.because(
                format!(
                    "{remote}/{branch} has commits that no take has pushed, so {} was not pushed over it",
                    take.branch
                ),
                "Push it yourself; or close any pull request of that branch, and take under another name.",
            ));
        }
        push_over(git, remote, (&take.base_commit, &take.commit), (&name, &tip)).await?;
        let pull: Pull = match &self.open {
            Some((open, _)) => {
                self.api
                    .send(
                        Method::PATCH,
                        &format!("pulls/{}", open.number),
                        json!({"title": title, "body": body}),
                    )
                    .await?
            }
            None => {
                let new = json!({"title": title, "body": body, "head": branch, "base": self.upstream.branch});
                self.api.send(Method::POST, "pulls", new).await?
            }
        };
        Ok(pull.html_url)
    }
}
