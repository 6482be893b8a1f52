//! Runs, and their events.

use harness_proto::{
    text::{clip, dollars, one_line, some_of},
    v1,
};

use super::{ago, indented, integration, queue::queue, requests, section, time, word};
use crate::output::{ALARM, BOLD, DIM, fields, table};

pub fn run(run: &v1::Run) -> String {
    let why_paused = run.pause_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let facts = fields([
        ("run", run.id.clone()),
        ("status", word!(RunStatus, run.status()) + &why_paused),
        ("team", format!("{}, hosted by {}", run.team, run.host)),
        ("node", format!("{} ({})", run.node, if run.node_online { "online" } else { "offline" })),
        ("also on", run.helpers.iter().map(helper).collect::<Vec<String>>().join(", ")),
        ("objective", clip(&run.objective, 300).into()),
        ("work", counts(run.works.unwrap_or_default(), run.partly_done)),
        ("branch", run.integration.as_ref().map(integration).unwrap_or_default()),
        ("usage", run.usage.unwrap_or_default().describe()),
        ("budget", budget(run.budget.unwrap_or_default())),
        ("attendance", attendance(run.settings.unwrap_or_default())),
        ("dashboard_url", run.dashboard_url().to_owned()),
    ]);
    let rows = run.members.iter().map(|member| {
        let used = member.usage.filter(|used| used.turns > 0);
        [
            member.name.clone(),
            member.provider.clone().unwrap_or_else(|| word!(MemberKind, member.kind())),
            word!(MemberState, member.state()),
            member.work().to_owned(),
            ago(member.last_heartbeat),
            member.unacked.to_string(),
            used.map(|used| used.turns.to_string()).unwrap_or_default(),
            used.map(|used| used.cost().replace("cost ", "")).unwrap_or_default(),
            clip(member.action(), 110).into(),
        ]
    });
    let headings = ["MEMBER", "PROVIDER", "STATE", "WORK", "HEARTBEAT", "UNACKED", "TURNS", "COST", "ACTION"];
    let failures = run.members.iter().filter_map(|member| {
        let failure = indented(member.failure.as_ref()?);
        Some(format!("\n{ALARM}{}'s last turn failed{ALARM:#}\n{failure}", member.name))
    });
    let warnings = run.warnings.iter().map(|warning| format!("\n{ALARM}Warning:{ALARM:#} {warning}\n"));
    let asked =
        if run.requests.is_empty() { String::new() } else { format!("\n{}", requests(&run.requests)) };
    let troubles: String = failures.chain(warnings).collect();
    let (proposals, summary) = (proposals(&run.proposals), section("The Host's summary", &run.summary));
    let queue = run.queue.as_ref().map(queue).unwrap_or_default();
    format!(
        "{facts}\n{}{queue}{asked}{proposals}{}{troubles}{summary}",
        table(headings, rows),
        alerts(&run.alerts)
    )
}

fn helper(v1::Helper { node, online, draining }: &v1::Helper) -> String {
    format!(
        "{node} ({})",
        if !online {
            "offline"
        } else if *draining {
            "draining"
        } else {
            "online"
        }
    )
}

fn attendance(settings: v1::RunSettings) -> String {
    let until = settings.until.map(|until| format!("no new Work after {}", time(Some(until))));
    Vec::from_iter(settings.unattended().then(|| "unattended".to_owned()).into_iter().chain(until)).join(", ")
}

fn proposals(all: &[v1::ProposedWork]) -> String {
    let rows = all.iter().map(|work| [work.handle.clone(), work.by.clone(), clip(&work.title, 100).into()]);
    if all.is_empty() { String::new() } else { format!("\n{}", table(["PROPOSED", "BY", "TITLE"], rows)) }
}

fn counts(
    v1::WorkCounts { open, in_progress, blocked, review, done, cancelled }: v1::WorkCounts,
    partly: i64,
) -> String {
    let partly =
        if partly > 0 { format!(" ({partly} only in part, by its author's word)") } else { String::new() };
    format!(
        "{open} open, {in_progress} in progress, {blocked} blocked, {review} in review, {done} done{partly}, {cancelled} cancelled"
    )
}

fn budget(v1::Budget { usd, tokens, turns, work_usd, work_turns }: v1::Budget) -> String {
    let limits = [
        usd.map(dollars),
        tokens.map(|n| format!("{n} tokens")),
        turns.map(|n| format!("{n} turns")),
        work_usd.map(|usd| format!("{} for each Work", dollars(usd))),
        work_turns.map(|n| format!("{n} turns for each Work")),
    ];
    some_of(limits.into_iter().flatten(), 5)
}

/// An alert for several members is shown once.
fn alerts(alerts: &[v1::Alert]) -> String {
    let same = alerts.chunk_by(|a, b| (&a.text, a.created_at) == (&b.text, b.created_at));
    let rows = same.map(|copies| {
        [copies[0].kind.clone(), some_of(copies.iter().map(|alert| &alert.to), 3), copies[0].text.clone()]
    });
    if alerts.is_empty() { String::new() } else { format!("\n{}", table(["ALERT", "FOR", "WHAT"], rows)) }
}

pub fn runs(runs: &[v1::RunSummary]) -> String {
    let rows = runs.iter().map(|run| {
        [run.id.clone(), word!(RunStatus, run.status()), time(run.created_at), run.objective.clone()]
    });
    table(["RUN", "STATUS", "OPENED", "OBJECTIVE"], rows)
}

pub fn events(events: &[v1::Event]) -> String {
    let rows = events.iter().map(|event| {
        let v1::Event { seq, at, actor, kind, detail, .. } = event.clone();
        [seq.to_string(), time(at), actor, kind, event.work().to_owned(), clip(&detail, 160).into()]
    });
    table(["SEQ", "AT", "ACTOR", "KIND", "WORK", "DETAIL"], rows)
}

/// For a stream of them, whose columns cannot be measured first.
pub fn event_line(event: &v1::Event) -> String {
    let v1::Event { seq, actor, kind, .. } = event;
    let (at, work, detail) = (time(event.at), event.work(), one_line(&clip(&event.detail, 160)));
    let at = at.split('T').next_back().unwrap_or_default();
    let line = format!("{DIM}{seq:>4} {at}{DIM:#} {BOLD}{actor:<10}{BOLD:#} {kind:<22} {work:<4} {detail}");
    line.trim_end().to_owned()
}
