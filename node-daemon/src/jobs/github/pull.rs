//! Pull requests: opening one for a candidate, and reading what has become of it.

use std::collections::BTreeMap;

use harness_proto::{
    Code, Result,
    text::{clip, some_of},
    v1,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use crate::{
    config::Landing,
    git::{Source, Upstream, Words, refs::submitted_ref},
};

/// GitHub's limit is 256 characters.
const TITLE_BYTES: usize = 250;

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
    pub node_id: String,
    pub html_url: String,
    state: String,
    #[serde(default)]
    pub draft: bool,
    /// Null while GitHub is working it out.
    mergeable: Option<bool>,
    merged_at: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub head: Head,
}

#[derive(Deserialize)]
pub struct Head {
    pub sha: String,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// Whether it cannot be merged while `commit` is its head.
    pub fn conflicts_at(&self, commit: &str) -> bool {
        self.is_open() && self.head.sha == commit && self.mergeable == Some(false)
    }

    /// In any way: after a squash or a rebase, git could not tell.
    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    commit_id: Option<String>,
    author_association: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Comment {
    path: String,
    line: Option<u64>,
    body: String,
}

#[derive(Deserialize)]
struct Comparison {
    behind_by: u64,
}

pub enum Published {
    Opened(u64),
    AlreadyInBase,
    /// The remote branch has commits that pushing would destroy.
    Obstructed(String),
}

impl Api {
    /// The number of the pull request in this repository that a URL, `OWNER/NAME#12` or `#12` refers to.
    pub fn pull_number(&self, reference: &str) -> Option<u64> {
        let reference = reference.trim().to_lowercase();
        let (place, rest) = reference.split_once("/pull/").or_else(|| reference.split_once('#'))?;
        let is_here = place.is_empty()
            || format!("/{place}").ends_with(&format!("/{}", self.repository.to_lowercase()));
        rest.split(['/', '#', '?']).next()?.parse().ok().filter(|_| is_here)
    }

    /// It looks before it acts, so that repeating it after a lost answer opens no second pull request.
    pub async fn publish(
        &mut self,
        source: &Source,
        candidate: &v1::Candidate,
        summary: &str,
    ) -> Result<Published> {
        if source.project.landing != Landing::Pr {
            return Err(Code::NotAuthorized
                .because("this Node's operator no longer allows pushing", "Submit it again."));
        }
        let (upstream, owner) =
            (source.upstream().await?, self.repository.split('/').next().unwrap_or_default());
        let head = format!("{owner}:{}", candidate.branch);
        let pulls: Vec<Pull> = self.all("pulls", &[("state", "all"), ("head", &head)], "").await?;
        if let Some(merged) = pulls.iter().find(|it| it.is_merged() && it.head.sha == candidate.revision) {
            return Ok(Published::Opened(merged.number));
        }
        let open = pulls.iter().find(|pull| pull.is_open());
        if open.is_none() && source.git().contains(&source.commit, &candidate.revision).await? {
            return Ok(Published::AlreadyInBase);
        }
        if let Some(obstacle) = push(source, &upstream.remote, candidate).await? {
            return Ok(Published::Obstructed(obstacle));
        }
        let title = clip(&candidate.title, TITLE_BYTES);
        let body = format!(
            "{summary}\n\n---\nHarness Work {}. The text above is its author's own account.",
            candidate.handle
        );
        let pull: Pull = match open {
            Some(open) => {
                let path = format!("pulls/{}", open.number);
                self.send(Method::PATCH, &path, json!({"title": title, "body": body})).await?
            }
            None => {
                let draft = json!({"title": title, "body": body, "head": candidate.branch, "base": upstream.branch, "draft": true});
                self.send(Method::POST, "pulls", draft).await?
            }
        };
        Ok(Published::Opened(pull.number))
    }

    /// Whether the pull request has the candidate, and perhaps more on top of it.
    pub async fn carries(&mut self, pull: &Pull, commit: &str) -> Result<bool> {
        let path = format!("compare/{commit}...{}", pull.head.sha);
        Ok(pull.head.sha == commit || self.get::<Comparison>(&path).await?.behind_by == 0)
    }

    /// Who wants `commit` changed, and what they wrote. Anybody can review a public repository's pull request, so
    /// only those who belong to it count.
    pub async fn objections(&mut self, number: u64, commit: &str) -> Result<Option<(String, String)>> {
        let reviews: Vec<Review> = self.all(&format!("pulls/{number}/reviews"), &[], "").await?;
        let rulings = reviews.into_iter().filter(|review| {
            matches!(&*review.author_association, "OWNER" | "MEMBER" | "COLLABORATOR")
                && matches!(&*review.state, "APPROVED" | "CHANGES_REQUESTED" | "DISMISSED")
        });
        // They come oldest first, so each reviewer's last one stays.
        let mut latest: BTreeMap<String, Review> =
            rulings.filter_map(|it| Some((it.user.as_ref()?.login.clone(), it))).collect();
        latest.retain(|_, review| {
            review.state == "CHANGES_REQUESTED" && review.commit_id.as_deref() == Some(commit)
        });
        let mut log = String::new();
        for (login, review) in &latest {
            log += &format!("{login}: {}\n", review.body.as_deref().unwrap_or_default());
            let comments: Vec<Comment> =
                self.all(&format!("pulls/{number}/reviews/{}/comments", review.id), &[], "").await?;
            for Comment { path, line, body } in comments {
                log +=
                    &format!("{path}{}: {body}\n", line.map(|line| format!(":{line}")).unwrap_or_default());
            }
        }
        Ok((!latest.is_empty())
            .then(|| (format!("{} requested changes on GitHub", some_of(latest.keys(), 5)), log)))
    }
}

/// It replaces an earlier submission, and never anybody else's commits. If there are some, it says what to do.
async fn push(source: &Source, remote: &str, candidate: &v1::Candidate) -> Result<Option<String>> {
    let (git, commit, name) = (source.git(), &candidate.revision, format!("refs/heads/{}", candidate.branch));
    let listed = git.run_retrying([&"ls-remote", &"--", &remote, &name]).await?;
    let tip = listed.split('\t').next().unwrap_or_default();
    if !tip.is_empty() && git.commit(&submitted_ref(tip)).await?.is_none() {
        let theirs = Upstream { remote: remote.to_owned(), branch: candidate.branch.clone() };
        theirs.fetch(git).await?;
        if !git.contains(commit, tip).await? {
            return Ok(Some(format!(
                "Somebody else has pushed to its branch. Run `git merge {theirs}`, and submit again."
            )));
        }
    }
    let (lease, refspec) = (format!("--force-with-lease={name}:{tip}"), format!("{commit}:{name}"));
    let flags = Words("push --quiet --no-follow-tags --no-recurse-submodules");
    git.run_retrying([&flags, &lease, &"--", &remote, &refspec]).await?;
    Ok(None)
}
