//! The form that starts a run. It offers only what the reader's Nodes do.

use std::collections::HashMap;

use harness_proto::{Calls, Result, plan::Plan, text::one_line, v1, word};
use maud::{Markup, html};

use super::{
    Page,
    form::{self, button, checkbox},
    parts::{badge, empty, label, sentence},
};
use crate::console::page_request::PageRequest;

const MOST_SHOWN: usize = 200;

/// Where a run can start: in a Team that has none open, or in a new one on a project.
struct Place {
    /// The Team's id, or the project's.
    id: String,
    words: String,
    node: String,
    project: String,
    team: Option<v1::Team>,
}

/// A Team's agents on its own Node, but for its Host.
pub fn workers(team: &v1::Team) -> impl Iterator<Item = &v1::Membership> {
    team.members
        .iter()
        .filter(|it| it.provider.is_some() && it.node.is_none() && !it.leaving && it.name != team.host)
}

/// The names of the other Nodes that have a project of that name.
pub fn possible_helpers<'a>(
    nodes: &'a [v1::Node],
    home: &'a str,
    project: &'a str,
) -> impl Iterator<Item = &'a String> {
    let can_help = move |node: &&v1::Node| {
        node.name != home && !node.revoked && node.projects.iter().any(|it| it.name == project)
    };
    nodes.iter().filter(can_help).map(|node| &node.name)
}

/// Those that the reader operates.
pub async fn nodes(page_request: &PageRequest) -> Result<Vec<v1::Node>> {
    let (mut nodes, mut has_more) = (Vec::<v1::Node>::new(), true);
    while has_more {
        let after = nodes.last().map(|node| node.name.clone()).unwrap_or_default();
        let page = page_request.call(v1::ListNodesRequest { after }).await?;
        has_more = page.has_more;
        nodes.extend(page.nodes);
    }
    nodes.retain(|node| !node.revoked && node.operators.contains(&page_request.around.person));
    Ok(nodes)
}

async fn places(page_request: &PageRequest, nodes: &[v1::Node]) -> Result<Vec<Place>> {
    let (mut teams, me) = (Vec::<v1::Team>::new(), &page_request.around.person);
    loop {
        let after = teams.last().map(|team| team.id.clone()).unwrap_or_default();
        let page = page_request.call(v1::ListTeamsRequest { after, archived: false }).await?;
        teams.extend(page.teams);
        if !page.has_more {
            break;
        }
    }
    teams.retain(|team| team.open_run_id.is_none() && (team.host == *me || team.owners.contains(me)));
    let in_teams = teams.into_iter().map(|team| Place {
        id: team.id.clone(),
        words: format!(
            "Team {}: {} on {}",
            team.name,
            team.project.as_deref().unwrap_or("no project"),
            team.node
        ),
        node: team.node.clone(),
        project: team.project().to_owned(),
        team: Some(team),
    });
    let new = nodes.iter().flat_map(|node| node.projects.iter().map(move |project| (node, project))).map(
        |(node, project)| Place {
            id: project.id.clone(),
            words: format!("A new Team: {} on {}", project.name, node.name),
            node: node.name.clone(),
            project: project.name.clone(),
            team: None,
        },
    );
    Ok(in_teams.chain(new).collect())
}

pub async fn show(page_request: PageRequest) -> Result<Page> {
    let nodes = nodes(&page_request).await?;
    let places = places(&page_request, &nodes).await?;
    let chosen = places.iter().find(|place| place.id == page_request.get("place")).or(places.first());
    let body = match chosen {
        Some(place) => html! {
            details #place {
                summary { strong { (place.words) } @if places.len() > 1 { span.faint { " Choose another" } } }
                ul.rows { @for other in &places { li {
                    a.link href={ "/start?place=" (other.id) } aria-current=[(other.id == place.id).then_some("page")] { (other.words) }
                } } }
            }
            (fields(&page_request, place, &nodes).await?)
        },
        None => empty(
            "None of your Nodes offers a project",
            "Its operator runs `harness project add .` in a repository on that machine.",
        ),
    };
    Ok(Page::new("Start a run", "/start", html! { header #head.head { h1 { "Start a run" } } (body) }))
}

async fn fields(page_request: &PageRequest, place: &Place, nodes: &[v1::Node]) -> Result<Markup> {
    let node = nodes.iter().find(|node| node.name == place.node);
    let (providers, last) = match &place.team {
        Some(team) => {
            let scope = Some(v1::Scope { team: team.id.clone(), ..Default::default() });
            let view = page_request.call(v1::GetTeamWorkspaceRequest { scope, with_graph: false }).await?;
            (view.providers, view.run.unwrap_or_default())
        }
        None => (
            node.iter().flat_map(|node| &node.providers).map(|it| it.name.clone()).collect(),
            v1::Run::default(),
        ),
    };
    if providers.is_empty() {
        let advice = "Its operator installs a coding agent there, or runs `harness provider add`.";
        return Ok(empty(&format!("Node {} offers no provider", place.node), advice));
    }
    let agents = Vec::from_iter(place.team.iter().flat_map(workers));
    let count = agents.iter().filter(|it| it.pool.is_some() && it.pool == agents[0].pool).count().max(1);
    let is_helping = |name: &String| place.team.as_ref().is_some_and(|team| team.also_on.contains(name));
    Ok(html! {
        form #start.split.wide method="post" action="/act" data-preview {
            div.stack {
                input type="hidden" name="team" value=[place.team.as_ref().map(|team| &team.id)];
                input type="hidden" name="node" value=(place.node);
                input type="hidden" name="project" value=(place.project);
                label { "Objective" textarea name="objective" rows="2" placeholder="What the Team is to do. With a backlog, you can leave it out." {} }
                label { "Backlog" textarea.code name="backlog" rows="10" placeholder="Paste a Markdown list, a CSV export or a TOML plan." {} }
                section #preview aria-live="polite" { (preview(None, &[], &[], None)) }
            }
            div.stack {
                @if place.team.is_none() { label { "The Team's name" input name="name" placeholder=(place.project); } }
                h2 { "Agents" }
                (form::agents(&providers, agents.first().copied(), count))
                @for name in possible_helpers(nodes, &place.node, &place.project) {
                    @if is_helping(name) { p.faint { "As many again run on " (name) "." } }
                    @else { (checkbox(&format!("also on {name}"), &format!("As many again on {name}"), false)) }
                }
                h2 { "Checks" }
                @for (place, check) in last.checks.iter().enumerate() {
                    textarea.code name={ "check" (place) } rows="1" aria-label="A check of the last run" { (check) }
                }
                label {
                    "A command that each Work must pass, besides the project's"
                    textarea.code name={ "check" (last.checks.len()) } rows="1" {}
                }
                (checkbox("accept_when_green", "Accept for me what passes a check", true))
                (checkbox("unattended", "Nobody will answer questions", last.settings.unwrap_or_default().unattended()))
                h2 { "Budget" }
                (form::budget(last.budget.unwrap_or_default()))
                @if node.is_some_and(|node| !node.online) { p.notice { "Node " (place.node) " is offline. The run waits for it." } }
                div.row { (button("create_run", "Start", "primary")) }
            }
        }
    })
}

/// `works` is what would become of `drafts`. `host` is another than the reader, and whether it splits the objective.
pub fn preview(
    plan: Option<&Plan>,
    drafts: &[v1::WorkDraft],
    works: &[v1::ImportedWork],
    host: Option<(&str, bool)>,
) -> Markup {
    let handles: HashMap<String, &String> =
        works.iter().map(|work| (work.key.to_lowercase(), &work.handle)).collect();
    html! {
        h2 { "The Work that it makes" @if let Some(plan) = plan { span.faint { (plan.summary(works)) } } }
        @for note in plan.iter().flat_map(|plan| &plan.notes) { p.notice { (sentence(note)) } }
        @if let Some((host, splits)) = host { p {
            strong { (host) }
            @if splits { ", an agent Host, splits the objective into Work, and reviews that." } @else { " is the Host, and reviews the Work." }
            " So nothing is accepted for you."
        } }
        @else if works.is_empty() { p.faint { "It appears here as you type." } }
        ul.rows {
            @for (draft, work) in drafts.iter().zip(works).take(MOST_SHOWN) { li {
                span.handle { (work.handle) } span.clip.grow { (one_line(&work.title)) }
                @if draft.priority() > v1::Priority::Normal { span.priority { (label(&word!(Priority, draft.priority()))) } }
                @if !draft.depends_on.is_empty() {
                    span.faint.clip { "after" @for key in &draft.depends_on { " " (handles.get(&key.to_lowercase()).unwrap_or(&key)) } }
                }
                @if work.outcome() != v1::ImportOutcome::Created { (badge(&word!(ImportOutcome, work.outcome()))) }
            } }
            @if let rest @ 1.. = works.len().saturating_sub(MOST_SHOWN) { li.faint { "And " (rest) " more" } }
        }
    }
}
