//! The open issues that have a label. Anybody can write or edit one in a public repository, so an outsider's counts only
//! as a collaborator saw it when they labelled it.

use harness_proto::Result;
use serde::{Deserialize, de::IgnoredAny};

use super::api::Api;
use crate::git::Source;

pub struct Issue {
    pub address: String,
    pub number: u64,
    pub author: String,
    /// Its title and body; or why it cannot be used.
    pub text: Result<(String, String), &'static str>,
}

#[derive(Deserialize)]
struct Listed {
    number: u64,
    node_id: String,
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    author_association: String,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

/// Its times are all in one form and in UTC, so they compare as text.
#[derive(Deserialize)]
struct Event {
    event: String,
    created_at: String,
    actor: Option<User>,
    label: Option<Label>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Node {
    node: Current,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Current {
    title: String,
    body: String,
    last_edited_at: Option<String>,
}

/// Oldest first, without pull requests.
pub async fn labelled(source: &Source, label: &str) -> Result<Vec<Issue>> {
    let (mut api, mut issues) = (Api::connect(source).await?, Vec::<Issue>::new());
    let query = [("labels", label), ("state", "open"), ("sort", "created"), ("direction", "asc")];
    for listed in api.all::<Listed>("issues", &query, "").await? {
        // One that is labelled while the pages are read moves the rest along.
        if listed.pull_request.is_some() || issues.last().is_some_and(|last| last.number == listed.number) {
            continue;
        }
        let author = listed.user.as_ref().map_or("ghost", |user| &user.login).to_owned();
        let text = match api.belongs(&author, &listed.author_association).await? {
            true => Ok((listed.title, listed.body.unwrap_or_default())),
            false => api.as_labelled(&listed, label).await?,
        };
        issues.push(Issue { address: listed.html_url, number: listed.number, author, text });
    }
    Ok(issues)
}

impl Api {
    /// The text is read after the events, and together with the time of its last edit, so that no edit can slip between.
    async fn as_labelled(
        &mut self,
        issue: &Listed,
        label: &str,
    ) -> Result<Result<(String, String), &'static str>> {
        let events: Vec<Event> = self.all(&format!("issues/{}/events", issue.number), &[], "").await?;
        let is_labelling = |it: &&Event| {
            it.event == "labeled"
                && it.label.as_ref().is_some_and(|own| own.name.to_lowercase() == label.to_lowercase())
        };
        // An issue form puts its labels on in the author's name.
        let labelled = match events.iter().filter(is_labelling).max_by_key(|event| &event.created_at) {
            Some(Event { actor: Some(actor), created_at, .. }) if self.belongs(&actor.login, "").await? => {
                created_at
            }
            _ => return Ok(Err("an outsider wrote it, and nobody with write access has labelled it")),
        };
        let query = "query($id: ID!) { node(id: $id) { ... on Issue { title body lastEditedAt } } }";
        let now = self.graphql::<Node>(query, &issue.node_id, "would not show an issue's edits").await?.node;
        let renamings = events.iter().filter(|event| event.event == "renamed").map(|event| &event.created_at);
        if now.title != issue.title || renamings.chain(&now.last_edited_at).any(|edited| edited >= labelled) {
            return Ok(Err(
                "an outsider wrote it, and it has been edited since it was labelled; read it, and label it again",
            ));
        }
        Ok(Ok((now.title, now.body)))
    }
}
