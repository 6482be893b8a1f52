//! Work, its history, and what it waits for.

use harness_proto::{
    text::{clip, one_line, some_of},
    v1,
};

use super::{indented, section, time, word};
use crate::output::{BOLD, DIM, fields, table};

/// The result of a command on one Work.
pub fn work_line(work: &v1::Work) -> String {
    let owner = work.owner.as_ref().map_or_else(|| "no owner".to_owned(), |owner| format!("owner {owner}"));
    let (handle, status, version) = (&work.handle, status(work), work.version);
    let line = format!("{BOLD}{handle}{BOLD:#} is {status}, at version {version} ({owner}).\n");
    // Verdicts are news while it is in review, and on its way back from there.
    let is_news = work.status() == v1::WorkStatus::Review
        || work.gates.iter().any(|gate| gate.status() == v1::GateStatus::Failed);
    let line = if is_news { line + &gates(&work.gates) } else { line };
    line + &section("Waiting", work.waits_for()) + &warnings(work)
}

/// What whoever accepts it, or has, must know.
fn warnings(work: &v1::Work) -> String {
    let heading = match &work.tests_ruled_by {
        Some(name) => format!("Changed tests (accepted by {})", one_line(name)),
        None => {
            "Changed tests (`work accept` is the ruling on these; `work log` shows how they ran)".to_owned()
        }
    };
    let unchecked =
        if work.unchecked { "No check has passed on it: nothing has verified this commit.\n" } else { "" };
    section(&heading, &work.changed_tests.join("\n")) + unchecked
}

pub fn checked(checked: &v1::CheckWorkResponse) -> String {
    let table = match gates(&checked.gates) {
        none if none.is_empty() => format!("{} has no gates.\n", checked.work),
        table => table,
    };
    let heading = "Changed tests (it will come back once for these, and then somebody else rules on them)";
    table
        + &section(heading, &checked.changed_tests.join("\n"))
        + &section("The end of the log", &checked.log)
}

fn gates(gates: &[v1::Gate]) -> String {
    let rows = gates.iter().map(|gate| {
        let evidence = gate.evidence.map(|_| word!(Evidence, gate.evidence())).unwrap_or_default();
        [
            clip(&gate.name, 60).into(),
            word!(GateStatus, gate.status()) + if gate.flaky { ", flaky" } else { "" },
            evidence,
            gate.evaluator().to_owned(),
            gate.detail.clone(),
        ]
    });
    if gates.is_empty() { String::new() } else { table(["GATE", "STATUS", "EVIDENCE", "BY", "FOUND"], rows) }
}

fn status(work: &v1::Work) -> String {
    let status = word!(WorkStatus, work.status());
    let unmet = work.dependencies.iter().filter(|needed| needed.status() != v1::WorkStatus::Done);
    if let Some(revert) = &work.reverted_by {
        return format!("{status}, reverted by {revert}");
    }
    if work.stage() == v1::Stage::Landing {
        return format!("{status}, accepted and landing");
    }
    if work.claim_mode() == v1::ClaimMode::Proposal && work.status() == v1::WorkStatus::Open {
        return format!("{status}, proposed");
    }
    if work.ready || !matches!(work.status(), v1::WorkStatus::Open | v1::WorkStatus::Blocked) {
        return status;
    }
    format!("{status}, waiting for {}", some_of(unmet.map(|needed| &needed.handle), 3))
}

pub fn work(work: &v1::Work) -> String {
    let dependencies =
        work.dependencies.iter().map(|d| format!("{} ({})", d.handle, word!(WorkStatus, d.status())));
    let unowned = || format!("none ({})", word!(ClaimMode, work.claim_mode()));
    let facts = fields([
        ("status", status(work)),
        ("version", work.version.to_string()),
        ("owner", work.owner.clone().unwrap_or_else(unowned)),
        ("priority", word!(Priority, work.priority())),
        ("roles", work.eligible_roles.join(", ")),
        ("parent", work.parent().to_owned()),
        ("depends on", dependencies.collect::<Vec<String>>().join(", ")),
        ("paths", work.paths.join(", ")),
        ("branch", work.branch().to_owned()),
        ("candidate", work.candidate_revision().to_owned()),
        ("pull request", work.pull_request().to_owned()),
        ("landed as", work.landed_revision().to_owned()),
        ("reverts", work.reverts.join(", ")),
        ("acceptance", if work.accept_when_green { "when green" } else { "" }.to_owned()),
        ("plan", if work.plan_first { "first" } else { "" }.to_owned()),
        ("usage", work.usage.filter(|used| used.turns > 0).map(v1::Usage::describe).unwrap_or_default()),
        ("delegated in", work.request_id().to_owned()),
        ("copy of", work.source_work_id().to_owned()),
        ("source", work.source().to_owned()),
        ("created by", work.created_by.clone()),
        ("id", work.id.clone()),
    ]);
    let sections = [
        ("Context", &work.context),
        ("Completion criteria", &work.completion_criteria),
        ("Held up by", &work.trouble().to_owned()),
        ("Waiting", &work.waits_for().to_owned()),
        ("Latest reason", &work.reason),
        ("Result summary", &work.result_summary),
        ("Artifacts (claimed)", &work.artifact_refs.join("\n")),
        ("Checks (claimed)", &work.check_refs.join("\n")),
    ];
    let earlier = (1..)
        .zip(&work.earlier_summaries)
        .map(|(number, text): (u32, _)| section(&format!("Earlier attempt {number}"), text));
    let sections: String =
        sections.iter().map(|(heading, body)| section(heading, body)).chain(earlier).collect();
    let gates = if work.gates.is_empty() { String::new() } else { format!("\n{}", gates(&work.gates)) };
    let (handle, title, warnings) = (&work.handle, one_line(&work.title), warnings(work));
    format!("{BOLD}{handle}  {title}{BOLD:#}\n{facts}{gates}{warnings}{sections}")
}

pub fn works(works: &[v1::Work]) -> String {
    let rows = works.iter().map(|work| {
        let (version, priority) = (work.version.to_string(), word!(Priority, work.priority()));
        let title = clip(&work.title, 120).into();
        [work.handle.clone(), status(work), version, work.owner().to_owned(), priority, title]
    });
    table(["WORK", "STATUS", "VERSION", "OWNER", "PRIORITY", "TITLE"], rows)
}

pub fn imported(works: &[v1::ImportedWork]) -> String {
    let rows = works.iter().map(|work| {
        let why = if work.outcome() == v1::ImportOutcome::Skipped {
            format!(": {}", word!(WorkStatus, work.status()))
        } else {
            String::new()
        };
        // An item that has no key goes by its title.
        let key = if work.key.starts_with(&one_line(&work.title)) { "" } else { &work.key };
        [
            work.handle.clone(),
            key.to_owned(),
            word!(ImportOutcome, work.outcome()) + &why,
            clip(&work.title, 120).into(),
        ]
    });
    table(["WORK", "KEY", "OUTCOME", "TITLE"], rows)
}

pub fn works_briefly(works: &[v1::Work]) -> String {
    let line = |work: &v1::Work| {
        let (owner, title) = (work.owner.as_deref().unwrap_or("-"), one_line(&clip(&work.title, 80)));
        format!("{} v{} [{}] {owner} {title}\n", work.handle, work.version, status(work))
    };
    works.iter().map(line).collect()
}

/// One Work's events, each with all that was said.
pub fn history(events: &[v1::Event]) -> String {
    let entry = |event: &v1::Event| {
        let (at, version, detail) = (time(event.at), event.version(), indented(&event.detail));
        format!("{at}  v{version}  {BOLD}{}{BOLD:#} by {}\n{detail}", event.kind, event.actor)
    };
    events.iter().map(entry).collect()
}

pub fn why(why: &v1::ExplainWorkResponse) -> String {
    let reasons = why.reasons.iter().map(|reason| {
        let (awaits, who) = (one_line(&reason.awaits), some_of(&reason.who, 10));
        format!("{awaits}\n  {DIM}who{DIM:#}   {who}\n  {DIM}next{DIM:#}  {}\n", reason.next_step)
    });
    let rest = if why.reasons.is_empty() { " It waits for nothing." } else { "" };
    let (handle, status) = (&why.handle, word!(WorkStatus, why.status()));
    format!("{BOLD}{handle}{BOLD:#}: {status}.{rest}\n{}", reasons.collect::<String>())
}

pub fn integration(integration: &v1::Integration) -> String {
    let v1::Integration { branch, base, behind, remote_ahead, .. } = integration;
    let notes = [
        integration.head.as_ref().map(|head| format!(" at {head:.12}")),
        (!base.is_empty()).then(|| {
            if *behind > 0 { format!(", {behind} behind {base}") } else { format!(", from {base}") }
        }),
        (*remote_ahead > 0).then(|| format!(", whose remote is {remote_ahead} ahead of that")),
        integration.syncing.then(|| ", syncing".to_owned()),
        integration.trouble.as_ref().map(|trouble| format!(" (not moved: {trouble})")),
    ];
    one_line(&format!("{branch}{}", notes.into_iter().flatten().collect::<String>()))
}

/// `team` is for somebody who has to name it.
pub fn next_take(integration: &v1::Integration, team: Option<&str>) -> String {
    let v1::Integration { branch, trouble, .. } = integration;
    let trouble =
        trouble.as_ref().map(|trouble| format!("{branch} was not moved: {trouble}.\n")).unwrap_or_default();
    let team = team.map(|team| format!(" --team {team}")).unwrap_or_default();
    format!("{trouble}Next: `harness take{team}`, in your repository, makes a branch of what has landed.")
}
