//! How each object reads on a terminal.

use std::time::SystemTime;

use harness_proto::{
    json,
    text::{clip, inert, one_line, some_of},
    v1,
};
use prost_types::Timestamp;

use super::{ALARM, BOLD, fields, table};

/// The lower-case word for a value of an API enum.
macro_rules! word {
    ($enum:ident, $value:expr) => {
        json::word(stringify!($enum), v1::$enum::as_str_name(&$value))
    };
}

/// The result of a command on one Work.
pub fn work_line(work: &v1::Work) -> String {
    let owner = work.owner.as_ref().map_or_else(|| "no owner".to_owned(), |owner| format!("owner {owner}"));
    format!("{BOLD}{}{BOLD:#} is {}, at version {} ({owner}).", work.handle, status(work), work.version)
}

fn status(work: &v1::Work) -> String {
    let status = word!(WorkStatus, work.status());
    let unmet = work.dependencies.iter().filter(|needed| needed.status() != v1::WorkStatus::Done);
    if work.ready || work.status() != v1::WorkStatus::Open {
        return status;
    }
    format!("{status}, waiting for {}", some_of(unmet.map(|needed| &needed.handle), 3))
}

pub fn work(work: &v1::Work) -> String {
    let dependencies =
        work.dependencies.iter().map(|d| format!("{} ({})", d.handle, word!(WorkStatus, d.status())));
    let facts = fields([
        ("status", status(work)),
        ("version", work.version.to_string()),
        (
            "owner",
            work.owner.clone().unwrap_or_else(|| format!("none ({})", word!(ClaimMode, work.claim_mode()))),
        ),
        ("priority", word!(Priority, work.priority())),
        ("roles", work.eligible_roles.join(", ")),
        ("parent", work.parent().to_owned()),
        ("depends on", dependencies.collect::<Vec<String>>().join(", ")),
        ("paths", work.paths.join(", ")),
        ("branch", work.branch().to_owned()),
        ("candidate", work.candidate_revision().to_owned()),
        ("created by", work.created_by.clone()),
        ("id", work.id.clone()),
    ]);
    let sections = [
        ("Context", &work.context),
        ("Completion criteria", &work.completion_criteria),
        ("Latest reason", &work.reason),
        ("Result summary", &work.result_summary),
        ("Artifacts (claimed)", &work.artifact_refs.join("\n")),
        ("Checks (claimed)", &work.check_refs.join("\n")),
    ];
    let sections: String = sections.iter().map(|(heading, body)| section(heading, body)).collect();
    format!("{BOLD}{}  {}{BOLD:#}\n{facts}{sections}", work.handle, one_line(&work.title))
}

fn section(heading: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n{BOLD}{heading}{BOLD:#}\n{}", indented(body)) }
}

fn indented(body: &str) -> String {
    inert(body).lines().map(|line| format!("  {line}\n")).collect()
}

pub fn works(works: &[v1::Work]) -> String {
    let rows = works.iter().map(|work| {
        let (version, priority) = (work.version.to_string(), word!(Priority, work.priority()));
        [
            work.handle.clone(),
            status(work),
            version,
            work.owner().to_owned(),
            priority,
            clip(&work.title, 120).into(),
        ]
    });
    table(["WORK", "STATUS", "VERSION", "OWNER", "PRIORITY", "TITLE"], rows)
}

pub fn works_briefly(works: &[v1::Work]) -> String {
    let line = |work: &v1::Work| {
        let (owner, title) = (work.owner.as_deref().unwrap_or("-"), one_line(&clip(&work.title, 80)));
        format!("{} v{} [{}] {owner} {title}\n", work.handle, work.version, status(work))
    };
    works.iter().map(line).collect()
}

pub fn events(events: &[v1::Event]) -> String {
    let rows = events.iter().map(|event| {
        let v1::Event { seq, actor, kind, .. } = event;
        [
            seq.to_string(),
            time(event.at),
            actor.clone(),
            kind.clone(),
            event.work().to_owned(),
            clip(&event.detail, 160).into(),
        ]
    });
    table(["SEQ", "AT", "ACTOR", "KIND", "WORK", "DETAIL"], rows)
}

/// One Work's events, each with all that was said.
pub fn history(events: &[v1::Event]) -> String {
    let entry = |event: &v1::Event| {
        let (at, kind) = (time(event.at), &event.kind);
        format!(
            "{at}  v{}  {BOLD}{kind}{BOLD:#} by {}\n{}",
            event.version(),
            event.actor,
            indented(&event.detail)
        )
    };
    events.iter().map(entry).collect()
}

pub fn run(run: &v1::Run) -> String {
    let (usage, counts) = (run.usage.unwrap_or_default(), run.works.unwrap_or_default());
    let v1::WorkCounts { open, in_progress, blocked, review, done, cancelled } = counts;
    let cost = usage.cost_usd.map_or_else(|| "cost unknown".to_owned(), |dollars| format!("${dollars:.2}"));
    let facts = fields([
        ("run", run.id.clone()),
        ("status", word!(RunStatus, run.status())),
        ("team", run.team.clone()),
        ("node", format!("{} ({})", run.node, if run.node_online { "online" } else { "offline" })),
        ("objective", clip(&run.objective, 300).into()),
        (
            "work",
            format!(
                "{open} open, {in_progress} in progress, {blocked} blocked, {review} in review, {done} done, {cancelled} cancelled"
            ),
        ),
        ("usage", format!("{} turns, {} tokens, {cost}", usage.turns, usage.tokens)),
        ("dashboard_url", run.dashboard_url().to_owned()),
    ]);
    let rows = run.members.iter().map(|member| {
        [
            member.name.clone(),
            member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind())),
            word!(MemberState, member.state()),
            member.work().to_owned(),
            member.action().to_owned(),
            ago(member.last_heartbeat),
            member.unacked.to_string(),
        ]
    });
    let members = table(["MEMBER", "PROVIDER", "STATE", "WORK", "ACTION", "HEARTBEAT", "UNACKED"], rows);
    let failures = run.members.iter().filter_map(|member| {
        Some(format!(
            "\n{ALARM}{}'s last turn failed{ALARM:#}\n{}",
            member.name,
            indented(member.failure.as_ref()?)
        ))
    });
    format!("{facts}\n{members}{}", failures.collect::<String>())
}

pub fn runs(runs: &[v1::RunSummary]) -> String {
    let rows = runs.iter().map(|run| {
        [run.id.clone(), word!(RunStatus, run.status()), time(run.created_at), run.objective.clone()]
    });
    table(["RUN", "STATUS", "OPENED", "OBJECTIVE"], rows)
}

pub fn team(team: &v1::Team) -> String {
    let facts = fields([
        ("team", format!("{}{}", team.name, if team.archived { " (archived)" } else { "" })),
        ("node", team.node.clone()),
        ("project", team.project.clone().unwrap_or_else(|| "none".to_owned())),
        ("host", team.host.clone()),
        ("owners", team.owners.join(", ")),
        ("open run", team.open_run_id().to_owned()),
        ("id", team.id.clone()),
    ]);
    let rows = team.members.iter().map(|member| {
        [
            member.name.clone(),
            member.role.clone(),
            member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind())),
            member.model().to_owned(),
            member.permission.map(|_| word!(Permission, member.permission())).unwrap_or_default(),
            member.owned_paths.join(", "),
        ]
    });
    format!("{facts}\n{}", table(["MEMBER", "ROLE", "PROVIDER", "MODEL", "PERMISSION", "PATHS"], rows))
}

pub fn teams(teams: &[v1::Team]) -> String {
    let rows = teams.iter().map(|team| {
        let state = if team.archived {
            "archived"
        } else if team.open_run_id.is_some() {
            "running"
        } else {
            "idle"
        };
        let members = team.members.len().to_string();
        [
            team.name.clone(),
            state.to_owned(),
            team.node.clone(),
            team.project().to_owned(),
            team.host.clone(),
            members,
        ]
    });
    table(["TEAM", "STATE", "NODE", "PROJECT", "HOST", "MEMBERS"], rows)
}

fn node_state(node: &v1::Node) -> String {
    let states = [(node.revoked, "revoked"), (!node.online, "offline"), (node.draining, "draining")];
    states.iter().find(|(holds, _)| *holds).map_or("online", |(_, state)| state).to_owned()
}

pub fn node(node: &v1::Node) -> String {
    fields([
        ("node", node.name.clone()),
        ("state", node_state(node)),
        ("generation", node.generation.to_string()),
        ("heartbeat", ago(node.last_heartbeat)),
        ("operators", node.operators.join(", ")),
        ("providers", some_of(node.providers.iter().map(|provider| &provider.name), 100)),
        (
            "projects",
            some_of(node.projects.iter().map(|project| format!("{} ({})", project.name, project.path)), 100),
        ),
        ("id", node.id.clone()),
    ])
}

pub fn nodes(nodes: &[v1::Node]) -> String {
    let rows = nodes.iter().map(|node| {
        let providers = some_of(node.providers.iter().map(|provider| &provider.name), 6);
        [
            node.name.clone(),
            node_state(node),
            node.generation.to_string(),
            ago(node.last_heartbeat),
            providers,
        ]
    });
    table(["NODE", "STATE", "GENERATION", "HEARTBEAT", "PROVIDERS"], rows)
}

pub fn people(people: &[v1::Person]) -> String {
    let rows = people.iter().map(|person| {
        let state = if person.revoked {
            "revoked"
        } else if person.admin {
            "administrator"
        } else {
            "active"
        };
        [person.name.clone(), state.to_owned(), person.focus.clone(), person.topic_preferences.join(", ")]
    });
    table(["PERSON", "STATE", "FOCUS", "TOPICS"], rows)
}

pub fn inbox(inbox: &v1::ReadInboxResponse) -> String {
    if inbox.work_deliveries.is_empty() {
        return "Nothing is waiting for you.".to_owned();
    }
    let entry = |delivery: &v1::WorkDelivery| {
        let v1::WorkDelivery { work, kind, from, version, .. } = delivery;
        let (state, title) = (word!(DeliveryState, delivery.state()), one_line(&delivery.title));
        format!(
            "{BOLD}{work}{BOLD:#} {kind} by {from} ({state}; now at version {version}): {title}\n{}",
            indented(&delivery.reason)
        )
    };
    inbox.work_deliveries.iter().map(entry).collect()
}

pub fn time(at: Option<Timestamp>) -> String {
    at.map(|at| Timestamp { nanos: 0, ..at }.to_string()).unwrap_or_default()
}

fn ago(at: Option<Timestamp>) -> String {
    let Some(then) = at.and_then(|at| SystemTime::try_from(at).ok()) else { return String::new() };
    match then.elapsed().unwrap_or_default().as_secs() {
        seconds @ ..120 => format!("{seconds}s ago"),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds => format!("{}h ago", seconds / 3600),
    }
}
