//! The briefing: who a member is, whom it works with, and how.

use harness_proto::{
    limits::{BRIEFING_BYTES, INSTRUCTIONS_BYTES, MEMBER_BRIEFING_BYTES},
    text::{clip, one_line, quoted, some_of},
};

use super::{Board, board_section, instructions, news, objective_section};
use crate::domain::{
    delivery::DeliveryContent,
    team::{Member, Permission, Team},
    work::Work,
};

const MEMBER_GUIDE: &str = include_str!("member.md");
const HOST_GUIDE: &str = include_str!("host.md");
const EXTERNAL_GUIDE: &str = include_str!("external.md");
const WATCHING: &str = include_str!("watching.md");
const SANDBOX: &str = "A sandbox enforces it: use $TMPDIR, not /tmp, and report a path that it refuses you.";
const EXCERPT_BYTES: usize = 300;

pub fn briefing(team: &Team, member: &Member) -> String {
    let is_host = member.id == team.host;
    let mut facts = vec![format!(
        "You are {}, with the role {}, in the Harness Team {}. The Host is {}.",
        member.name,
        member.role,
        team.name,
        if is_host { "you" } else { team.host_name() },
    )];
    if let Some(session) = member.session() {
        facts.push(format!("Your permission ceiling is {}.", session.permission));
        facts.extend((session.permission < Permission::FullAccess).then(|| SANDBOX.to_owned()));
    }
    // A managed member has its paths with each Work.
    if !member.owned_paths.is_empty() && member.session().is_none() {
        facts.push(format!("Your paths: {}.", paths(member, 1000)));
    }
    let roster = team.members.iter().filter(|other| other.id != member.id).map(|other| match other {
        _ if !other.is_agent() => format!("{} ({}, a person)", other.name, other.role),
        _ if other.is_ci() => format!("{} (a CI runner)", other.name),
        _ if other.owned_paths.is_empty() => format!("{} ({})", other.name, other.role),
        _ => format!("{} ({}; paths: {})", other.name, other.role, paths(other, 100)),
    });
    facts.push(format!("The others: {}.", some_of(roster, 40)));
    let guide = match (member.is_ticketed(), is_host) {
        (false, true) => HOST_GUIDE.to_owned(),
        (false, false) => MEMBER_GUIDE.to_owned(),
        (true, true) => format!("{HOST_GUIDE}\n{WATCHING}"),
        (true, false) => format!("{EXTERNAL_GUIDE}\n{WATCHING}"),
    };
    let most_bytes = if guide == MEMBER_GUIDE { MEMBER_BRIEFING_BYTES } else { BRIEFING_BYTES };
    format!("# Harness briefing\n\n{}\n\n{guide}", clip(&facts.join("\n"), most_bytes - guide.len() - 32))
}

fn paths(member: &Member, most_bytes: usize) -> String {
    clip(&one_line(&some_of(&member.owned_paths, 30)), most_bytes).into_owned()
}

/// What a member that has lost its context needs besides the briefing.
pub struct Recap<'a> {
    pub objective: Option<&'a str>,
    /// For the Host.
    pub board: Option<&'a Board>,
    pub project_instructions: &'a str,
    pub works: &'a [Work],
    pub inbox: &'a [DeliveryContent],
    pub inbox_has_more: bool,
}

pub fn brief(team: &Team, member: &Member, recap: &Recap) -> String {
    let mut parts = vec![briefing(team, member)];
    parts.extend(recap.objective.map(|objective| objective_section(objective, true)));
    parts.extend(instructions(team));
    if !recap.project_instructions.is_empty() {
        let text = quoted(recap.project_instructions, 3 * INSTRUCTIONS_BYTES);
        parts.push(format!("## Standing instructions, from the project's harness.toml\n\n{text}"));
    }
    parts.extend(recap.board.map(|board| format!("#{}", board_section(team, board, false))));

    parts.push("## Your Work\n".to_owned());
    parts.extend(recap.works.iter().map(|work| {
        let title = quoted(&one_line(&work.terms.title), EXCERPT_BYTES);
        let waits = if work.is_ready() { "" } else { ", not ready" };
        format!(
            "{} is {}{waits}, at version {}. Its title:\n{title}",
            work.handle,
            work.status(),
            work.version
        )
    }));
    parts.extend(recap.works.is_empty().then(|| "You own no unfinished Work.\n".to_owned()));

    parts.push("## Your inbox\n".to_owned());
    parts.extend(recap.inbox.iter().map(|content| news::tell(team, content, EXCERPT_BYTES)));
    parts.push(match (recap.inbox.is_empty(), recap.inbox_has_more) {
        (true, _) => "Nothing is waiting for you.\n".to_owned(),
        (_, more) => {
            format!(
                "`harness member inbox` gives all this in full{}.\n",
                if more { ", and more" } else { "" }
            )
        }
    });
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{examples, paths::OwnedPath};

    #[test]
    fn the_briefings_of_the_largest_team_are_within_their_limit() {
        let mut team = examples::team();
        team.members.extend((0..251).map(|n| examples::agent(&format!("{n:語>64}"), &"役".repeat(64))));
        team.members[200].owned_paths = vec![OwnedPath::parse(&"p".repeat(4000)).unwrap(); 100];
        for (member, guide, limit) in [(200, MEMBER_GUIDE, 1500), (1, HOST_GUIDE, BRIEFING_BYTES)] {
            let text = briefing(&team, &team.members[member]);
            assert!(text.len() <= limit && text.ends_with(guide));
        }
    }
}
