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

use super::{api::Api, push::push};
use crate::{config::Landing, git::Source, jobs::job::closing};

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

#[derive(Deserialize)]
struct Access {
    permission: String,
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
            "{}{summary}\n\n---\nHarness Work {}. The text above is its author's own account.",
            closing(candidate),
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
        self.descends(&pull.head.sha, commit).await
    }

    async fn descends(&mut self, later: &str, commit: &str) -> Result<bool> {
        if later == commit {
            return Ok(true);
        }
        match self.get::<Comparison>(&format!("compare/{commit}...{later}")).await {
            // It was replaced, and has been collected.
            Err(error) if error.code == Code::NotFound => Ok(false),
            compared => Ok(compared?.behind_by == 0),
        }
    }

    /// The association hides a membership that is private, and the permission does not.
    pub(super) async fn belongs(&mut self, login: &str, association: &str) -> Result<bool> {
        if matches!(association, "OWNER" | "MEMBER" | "COLLABORATOR") {
            return Ok(true);
        }
        match self.get::<Access>(&format!("collaborators/{login}/permission")).await {
            Err(error) if matches!(error.code, Code::NotFound | Code::NotAuthorized) => Ok(false),
            access => Ok(matches!(&*access?.permission, "admin" | "write")),
        }
    }

    /// Who wants `commit` changed, and what they wrote. Anybody can review a public repository's pull request, so
    /// only those who belong to it count.
    pub async fn objections(&mut self, number: u64, commit: &str) -> Result<Option<(String, String)>> {
        let reviews: Vec<Review> = self.all(&format!("pulls/{number}/reviews"), &[], "").await?;
        let rulings = reviews
            .into_iter()
            .filter(|it| matches!(&*it.state, "APPROVED" | "CHANGES_REQUESTED" | "DISMISSED"));
        // They come oldest first, so each reviewer's last one stays.
        let all: BTreeMap<String, Review> =
            rulings.filter_map(|it| Some((it.user.as_ref()?.login.clone(), it))).collect();
        let mut latest: BTreeMap<String, Review> = BTreeMap::new();
        for (login, review) in all.into_iter().filter(|(_, review)| review.state == "CHANGES_REQUESTED") {
            // "Update branch" puts a merge on top of the candidate.
            if let Some(reviewed) = &review.commit_id
                && self.belongs(&login, &review.author_association).await?
                && self.descends(reviewed, commit).await?
            {
                latest.insert(login, review);
            }
        }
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
