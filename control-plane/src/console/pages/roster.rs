//! Who is on a Team, where its agents run, and what they are all told.

use std::collections::BTreeMap;

use harness_proto::{Result, v1, word};
use maud::{Markup, html};

use super::{
    form::{self, Actions, button, form},
    parts::{badge, exact},
    start,
};
use crate::console::page_request::PageRequest;

pub async fn draw(
    page_request: &PageRequest,
    view: &v1::GetTeamWorkspaceResponse,
    team: &v1::Team,
) -> Result<Markup> {
    let may_change = Actions(&view.actions).allows("roster", "");
    let nodes = start::nodes(page_request).await?;
    let others = Vec::from_iter(
        start::possible_helpers(&nodes, &team.node, team.project())
            .filter(|name| !team.also_on.contains(name)),
    );
    let (about, on) = ([("team", &*team.id)], |target: &str, purpose: &str, content: Markup| {
        form(purpose, &[("team", &team.id), ("target", target)], content)
    });
    let mut pools: BTreeMap<&str, usize> = BTreeMap::new();
    for member in start::workers(team) {
        *pools.entry(member.pool.as_ref().unwrap_or(&member.name)).or_default() += 1;
    }
    Ok(html! {
        div.split.wide {
            div #people.stack {
                ul #membership.rows { @for member in &team.members { li id={ "membership-" (member.id) } {
                    strong.clip { (member.name) } span.faint.grow { (describe(team, member)) }
                    @if member.leaving { (badge("leaving")) }
                    @if may_change && member.name != team.host {
                        details.menu id={ "removal-" (member.id) } {
                            summary.button.quiet { "Remove" }
                            (on(&member.id, "remove", html! {
                                p { "Its unfinished Work goes back to the board." }
                                div.row { (button("remove_member", &format!("Remove {}", member.name), "danger")) }
                            }))
                        }
                    }
                } } }
                section #instructions {
                    h2 { "Standing instructions" span.faint { "Every member is given them" } }
                    @if may_change {
                        (form("instruct", &about, html! {
                            textarea name="text" rows="5" aria-label="Standing instructions" { (team.instructions) }
                            div.row { (button("instruct", "Save", "plain")) }
                        }))
                    } @else if team.instructions.is_empty() { p.faint { "There are none." } } @else { (exact(&team.instructions)) }
                }
            }
            @if may_change { div #changes-of-roster.stack {
                @if !pools.is_empty() { section #pools.card {
                    h2 { "Pools" span.faint { "How many agents each has on a Node" } }
                    @for (pool, size) in &pools { (on(pool, "scale", html! { div.row {
                        span.clip.grow { (pool) }
                        input.short type="number" name="agents" min="0" value=(size) aria-label={ "Size of " (pool) } required;
                        (button("scale", "Resize", "plain"))
                    } })) }
                } }
                section #add-agent.card {
                    h2 { "Add an agent" }
                    (form("add-agent", &about, html! {
                        div.fields { label { "Name" input name="target" required; } label { "Role" input name="role" placeholder="developer"; } }
                        (form::agents(&view.providers, None, 1))
                        div.row { (button("add_agent", "Add the agent", "plain")) }
                    }))
                }
                section #add-person.card {
                    h2 { "Add a person" }
                    (form("add-person", &about, html! { div.row {
                        input.grow name="target" aria-label="The person's name" placeholder="Somebody who has a login" required;
                        (button("add_person", "Add the person", "plain"))
                    } }))
                }
                @if !(others.is_empty() && team.also_on.is_empty()) { section #helpers.card {
                    h2 { "Other machines" span.faint { "Each runs as many agents again" } }
                    @for node in &team.also_on { (on(node, "remove-helper", html! { div.row { span.clip.grow { (node) } (button("remove_helper", "Stop using it", "danger")) } })) }
                    @for node in &others { (on(node, "add-helper", html! { div.row { span.clip.grow { (node) } (button("add_helper", "Use it too", "plain")) } })) }
                } }
            } }
        }
    })
}

fn describe(team: &v1::Team, member: &v1::Membership) -> String {
    let facts = [
        (member.name == team.host).then(|| "Host".to_owned()),
        Some(member.role.clone()).filter(|role| role != "host"),
        Some(member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind()))),
        member.model.clone(),
        member.node.as_ref().map(|node| format!("on {node}")),
        member.permission.map(|_| word!(Permission, member.permission()).replace('_', " ")),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join(" · ")
}
