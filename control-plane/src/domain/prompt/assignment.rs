//! The part of a prompt that is about the member's own Work. It stands alone, for an agent that remembers nothing.

use harness_proto::text::{clip, one_line, quoted, some_of};

use super::{Material, news};
use crate::domain::{
    delivery::DeliveryContent,
    insight::Insight,
    message::Message,
    paths::OwnedPath,
    team::{InTurn, Member, Team},
    work::Work,
};

pub const MOST_DEPENDENCIES: usize = 4;
pub const MOST_NEIGHBOURS: usize = 6;
pub const MOST_INSIGHTS: i64 = 3;
pub const MOST_SAID: i64 = 4;

// The task's own text.
const CONTEXT_BYTES: usize = 16 << 10;
const CRITERIA_BYTES: usize = 6 << 10;
const REASON_BYTES: usize = 8 << 10;
const SAID_BYTES: usize = 1000;
// What Harness adds. With the objective and the daemon's part, it is at most 6 KB.
const DEPENDENCIES_BYTES: usize = 1000;
const NEIGHBOURS_BYTES: usize = 400;
const INSIGHT_BYTES: usize = 160;
const LIST_BYTES: usize = 300;

/// A Work, and what Harness knows around it.
pub struct Assignment {
    pub work: Work,
    pub dependencies: Vec<Work>,
    /// What other members are on.
    pub under_way: Vec<Work>,
    pub insights: Vec<Insight>,
    /// The member's latest mail about it, oldest first.
    pub conversation: Vec<Message>,
}

pub fn section(
    team: &Team,
    member: &Member,
    material: &Material,
    assignment: &Assignment,
    handovers: &[&DeliveryContent],
) -> String {
    let (work, plan) = (&assignment.work, material.plan);
    let handle = work.handle;
    let mut parts: Vec<String> = match plan.offered {
        true => vec![
            format!("# SHARED WORK AVAILABLE: {handle}\n"),
            "It is yours as soon as you begin on it. If it is not for you, end your turn without doing anything.\n".to_owned(),
        ],
        false => vec![format!("# Your Work: {handle}\n")],
    };
    parts.extend(handovers.iter().map(|handover| news::tell(team, handover, REASON_BYTES)));
    if plan.unanswered && handovers.is_empty() {
        parts.push(
            "It is still waiting for an answer. Write no RESULT line unless you can finish it without one.\n"
                .to_owned(),
        );
    }
    parts.push(terms(work, CONTEXT_BYTES, CRITERIA_BYTES));
    parts.extend(conditions(team, member, work));
    if handovers.is_empty() && !work.reason.is_empty() {
        parts.push(format!("Why it last came back, or was let go:\n{}", quoted(&work.reason, REASON_BYTES)));
    }
    if !work.submission.summary.is_empty() {
        parts.push(format!(
            "The report of its last submission, which your next replaces:\n{}",
            quoted(&work.submission.summary, SAID_BYTES)
        ));
    }
    let is_shown = |message: &&Message| {
        material.contents.iter().chain(material.owed).any(|it| it.delivery.topic == message.id.0)
    };
    parts.extend(assignment.conversation.iter().filter(|message| !is_shown(message)).map(|message| {
        let who = if message.sender.id == member.id { "You" } else { &message.sender.name };
        format!(
            "{who} wrote about it earlier, in {}:\n{}",
            message.handle(),
            quoted(&message.content.body, SAID_BYTES)
        )
    }));
    parts.extend(surroundings(team, assignment));
    parts.push(how_to_finish(team, member, material, assignment));
    parts.join("\n")
}

pub fn terms(work: &Work, context_bytes: usize, criteria_bytes: usize) -> String {
    let terms = &work.terms;
    let mut text = format!("{} created it. Its title:\n{}", work.creator.name, quoted(&terms.title, 2100));
    let sections = [
        ("context", &terms.context, context_bytes),
        ("criteria", &terms.completion_criteria, criteria_bytes),
    ];
    for (name, body, most_bytes) in sections.into_iter().filter(|(_, body, _)| !body.is_empty()) {
        let quote = quoted(body, most_bytes);
        let rest =
            super::is_cut(&quote).then(|| format!("`harness work show {}` has all of it.\n", work.handle));
        text += &format!("\nIts {name}:\n{quote}{}", rest.unwrap_or_default());
    }
    text
}

/// The project's own checks are the daemon's to tell.
fn conditions(team: &Team, member: &Member, work: &Work) -> Vec<String> {
    let paths: &[OwnedPath] =
        if work.terms.paths.is_empty() { &member.owned_paths } else { &work.terms.paths };
    let mut gates: Vec<String> = Vec::new();
    for gate in work.terms.gates.iter().chain(&team.run_checks).map(ToString::to_string) {
        gates.extend((!gates.contains(&gate)).then_some(gate));
    }
    let paths = (!paths.is_empty())
        .then(|| format!("The paths that it may change:\n{}", quoted(&some_of(paths, 30), LIST_BYTES)));
    let gates = (!gates.is_empty())
        .then(|| format!("The gates that it must pass:\n{}", quoted(&gates.join("\n"), 2 * LIST_BYTES)));
    paths.into_iter().chain(gates).collect()
}

fn surroundings(
    team: &Team,
    Assignment { dependencies, under_way, insights, .. }: &Assignment,
) -> Vec<String> {
    let share = DEPENDENCIES_BYTES / dependencies.len().max(1);
    let built_on = dependencies.iter().map(|done| {
        let files = match &done.assessment.changes.files[..] {
            [] => String::new(),
            files => format!("{}\n", clip(&format!("Files: {}", some_of(files, 12)), share / 3)),
        };
        let told = format!("{}\n{files}{}", clip(&done.terms.title, share / 4), done.submission.summary);
        format!("It builds on {}, which is done:\n{}", done.handle, quoted(&told, share))
    });
    let neighbours: String = under_way
        .iter()
        .filter_map(|work| {
            let is_on_it =
                |it: &&Member| it.turn == InTurn::About(work.handle) || it.working_on == Some(work.handle);
            let who = team.members.iter().find(is_on_it)?;
            let paths = if work.terms.paths.is_empty() { &who.owned_paths } else { &work.terms.paths };
            let place = if paths.is_empty() { String::new() } else { format!(", in {}", some_of(paths, 3)) };
            Some(format!(
                "{} is on {}{place}: {}\n",
                who.name,
                work.handle,
                one_line(&clip(&work.terms.title, 60))
            ))
        })
        .collect();
    let neighbours = (!neighbours.is_empty())
        .then(|| format!("Others are at work:\n{}", quoted(&neighbours, NEIGHBOURS_BYTES)));
    let lessons = insights.iter().map(|insight| {
        format!(
            "The Insight {} may bear on it:\n{}",
            insight.id,
            quoted(&insight.lesson.claim, INSIGHT_BYTES)
        )
    });
    let parts: Vec<String> = built_on.chain(neighbours).chain(lessons).collect();
    (!parts.is_empty()).then(|| "## Around it\n".to_owned()).into_iter().chain(parts).collect()
}

fn how_to_finish(
    team: &Team,
    member: &Member,
    material: &Material,
    Assignment { work, conversation, .. }: &Assignment,
) -> String {
    let asked = if member.id == team.host { "the owners" } else { team.host_name() };
    let has_planned = !work.submission.summary.is_empty()
        || conversation.len() as i64 == MOST_SAID
        || conversation.iter().any(|message| message.sender.id == member.id && message.asks());
    if work.terms.plan_first && !has_planned && member.id != team.host {
        return format!(
            "## Plan first\n\nRead the code, and change nothing yet. End your turn with `RESULT: plan` on a line of its own, and \
             then your plan. Harness takes that to {asked}, and brings this Work back with the answer.\n"
        );
    }
    let question = match material.unattended && (member.id == team.host || !team.host_is_agent()) {
        true => {
            "This run is unattended, and nobody will answer tonight: ask only what you cannot go on without."
        }
        false => "This Work comes back with the answer.",
    };
    let check = match team.landing() {
        Some(_) => {
            "\nIf you want its gates run first, `harness work check` does that as Harness will, and a pass is not run again.\n"
        }
        None => "",
    };
    format!(
        "## How to finish\n\nEnd your turn with a report. Harness acts on its RESULT line, which comes first:\n\n\
         - `RESULT: done` commits and submits your changes. Go on with SUMMARY, your ASSUMPTIONS, and the COMMANDS & TESTS that you really ran.\n\
         - `RESULT: question` takes the rest to {asked}. {question}\n\
         - `RESULT: blocked`, with what you tried and what you need. `RESULT: blocked on W9` waits for that Work to land.\n{check}"
    )
}
