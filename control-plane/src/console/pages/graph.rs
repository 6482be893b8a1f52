//! The dependency graph, as an SVG. Each Work stands to the right of all that it waits for.

use std::collections::BTreeMap;

use harness_proto::{text::one_line, v1, word};
use maud::{Markup, html};
use unicode_width::UnicodeWidthChar;

use super::parts::{empty, label, work_path};

const WIDTH: usize = 208;
const HEIGHT: usize = 52;
const COLUMN: usize = WIDTH + 56;
const ROW: usize = HEIGHT + 16;
const TITLE_CELLS: usize = 26;
/// A picture of more is no help.
const MOST_NODES: usize = 150;

#[derive(Default)]
struct Node<'a> {
    title: &'a str,
    status: v1::WorkStatus,
    needs: Vec<&'a str>,
    column: usize,
    row: usize,
}

/// By handle. It has Work that has dependencies, and those.
type Graph<'a> = BTreeMap<&'a str, Node<'a>>;

fn gather(works: &[v1::Work]) -> (Graph<'_>, bool) {
    let (works, mut graph, mut is_whole) = (works.iter(), Graph::new(), true);
    let waits =
        |work: &&v1::Work| !work.dependencies.is_empty() && work.status() != v1::WorkStatus::Cancelled;
    for work in works.clone().filter(waits) {
        if graph.len() + work.dependencies.len() >= MOST_NODES {
            is_whole = false;
            continue;
        }
        graph.entry(&work.handle).or_default().needs =
            work.dependencies.iter().map(|it| &*it.handle).collect();
        for needed in &work.dependencies {
            graph.entry(&needed.handle).or_default().status = needed.status();
        }
    }
    for work in works {
        graph.entry(&work.handle).and_modify(|node| (node.title, node.status) = (&work.title, work.status()));
    }
    (graph, is_whole)
}

/// A column is the longest way to a Work. Its row is the first free one from where its dependencies stand.
fn lay_out(graph: &mut Graph) {
    let mut handles: Vec<&str> = graph.keys().copied().collect();
    handles.sort_by_key(|handle| (handle.len(), *handle));
    for column in 0.. {
        let is_next = |handle: &&str| graph[handle].needs.iter().all(|needed| !handles.contains(needed));
        let (mut next, rest): (Vec<&str>, Vec<&str>) = handles.iter().copied().partition(is_next);
        if next.is_empty() {
            return;
        }
        let wanted = |graph: &Graph, handle: &str| {
            let needs = &graph[handle].needs;
            needs.iter().map(|needed| graph[needed].row).sum::<usize>() / needs.len().max(1)
        };
        next.sort_by_key(|handle| wanted(graph, handle));
        let mut free = 0;
        for handle in next {
            let row = wanted(graph, handle).max(free);
            graph.entry(handle).and_modify(|node| (node.column, node.row) = (column, row));
            free = row + 1;
        }
        handles = rest;
    }
}

fn shortened(title: &str) -> String {
    let (title, mut cells) = (one_line(title), 0);
    let fits = |c: &char| {
        cells += c.width().unwrap_or(0);
        cells <= TITLE_CELLS
    };
    let kept: String = title.chars().take_while(fits).collect();
    if kept.len() < title.len() { kept.trim_end().to_owned() + "…" } else { kept }
}

fn edge(from: &Node, to: &Node) -> String {
    let (x, y) = (from.column * COLUMN + WIDTH, from.row * ROW + HEIGHT / 2);
    let (end_x, end_y, bend) = (to.column * COLUMN, to.row * ROW + HEIGHT / 2, (COLUMN - WIDTH) / 2);
    if to.column == from.column + 1 {
        return format!("M{x} {y}C{} {y} {} {end_y} {end_x} {end_y}", x + bend, end_x - bend);
    }
    // A long one runs in the gap between two rows, so that it passes behind no Work.
    let lane = from.row * ROW + (HEIGHT + ROW) / 2;
    format!(
        "M{x} {y}C{0} {y} {0} {lane} {1} {lane}H{2}C{3} {lane} {3} {end_y} {end_x} {end_y}",
        x + bend,
        x + 2 * bend,
        end_x - 2 * bend,
        end_x - bend
    )
}

pub fn draw(team: &str, view: &v1::GetTeamWorkspaceResponse) -> Markup {
    let (mut graph, is_whole) = gather(&view.graph);
    if graph.is_empty() {
        let advice = "`harness work depend W2 --add W1` adds a dependency.";
        let which = if view.graph_is_partial { "unfinished or recent Work" } else { "Work in this run" };
        return empty(&format!("No {which} waits for other Work"), advice);
    }
    lay_out(&mut graph);
    let extent = |of: fn(&Node) -> usize| graph.values().map(of).max().unwrap_or_default();
    let (width, height) =
        (extent(|node| node.column * COLUMN + WIDTH) + 2, extent(|node| node.row * ROW + ROW) + 2);
    html! {
        div.graph {
            svg width=(width) height=(height) viewBox={ "-1 -1 " (width) " " (height) } role="group" aria-label="Dependencies" {
                marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for node in graph.values() { @for needed in node.needs.iter().map(|handle| &graph[handle]) {
                    path.edge.met[needed.status == v1::WorkStatus::Done] d=(edge(needed, node)) marker-end="url(#arrow)" {}
                } }
                @for (handle, node) in &graph {
                    @let status = word!(WorkStatus, node.status);
                    a.(status) href=(work_path(team, handle)) transform={ "translate(" (node.column * COLUMN) " " (node.row * ROW) ")" } {
                        title { (one_line(node.title)) @if !node.needs.is_empty() { " (after " (node.needs.join(", ")) ")" } }
                        rect width=(WIDTH) height=(HEIGHT) rx="8" {}
                        circle cx="16" cy="17" r="4" {}
                        text.faint x="26" y="21" { (handle) " · " (label(&status)) }
                        text x="12" y="40" { (shortened(node.title)) }
                    }
                }
            }
        }
        @if !is_whole || view.graph_is_partial { p.faint { "This is only a part: the most urgent of the Work that waits, and what that waits for." } }
    }
}
