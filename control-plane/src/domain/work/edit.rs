//! Changing what a Work asks for and what it waits for, without moving it.

use std::collections::HashMap;

use harness_proto::{
    Code, Gate, Name, Result,
    ids::{Handle, Version},
    text::some_of,
};

use super::{
    Change, ClaimMode, Priority, Status, Work, WorkSummary,
    draft::{cycle_error, with_added},
    graph, terms,
};
use crate::domain::{
    delivery::{Kind, Notice},
    event::EventKind,
    paths::OwnedPath,
    team::{Member, Team},
};

/// The terms to replace.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub title: Option<String>,
    pub context: Option<String>,
    pub completion_criteria: Option<String>,
    pub priority: Option<Priority>,
    pub claim_mode: Option<ClaimMode>,
    pub eligible_roles: Option<Vec<Name>>,
    pub paths: Option<Vec<OwnedPath>>,
    /// All but the inline checks.
    pub gates: Option<Vec<Gate>>,
    pub checks: Option<Vec<Gate>>,
    pub accept_when_green: Option<bool>,
    pub plan_first: Option<bool>,
}

/// `None` means that the Work already reads that way.
pub fn update(
    team: &Team,
    actor: &Member,
    work: &Work,
    expected: Option<Version>,
    edit: Edit,
) -> Result<Option<Change>> {
    fn set<T: PartialEq>(name: &'static str, field: &mut T, value: Option<T>) -> Option<&'static str> {
        *field = value.filter(|value| value != field)?;
        Some(name)
    }

    check_editable(team, actor, work, expected)?;
    let mut edited = work.clone();
    let terms = &mut edited.terms;
    let (checks, others): (Vec<Gate>, Vec<Gate>) =
        terms.gates.iter().cloned().partition(|gate| matches!(gate, Gate::Check(_)));
    let gates = (edit.gates.is_some() || edit.checks.is_some())
        .then(|| [edit.gates.unwrap_or(others), edit.checks.unwrap_or(checks)].concat());
    let pre_accepted_by =
        edit.accept_when_green.map(|yes| yes.then(|| terms.pre_accepted_by.unwrap_or(actor.id)));
    let is_adopted =
        terms.claim_mode == ClaimMode::Proposal && edit.claim_mode.is_some_and(|it| it != terms.claim_mode);
    if is_adopted {
        team.require_host(actor, "take up a proposal")?;
    }
    let needs_acceptance = edit.accept_when_green.or(is_adopted.then_some(true)).map(|yes| !yes);
    let changed = [
        set("title", &mut terms.title, edit.title),
        set("context", &mut terms.context, edit.context),
        set("completion_criteria", &mut terms.completion_criteria, edit.completion_criteria),
        set("priority", &mut terms.priority, edit.priority),
        set("claim_mode", &mut terms.claim_mode, edit.claim_mode),
        set("eligible_roles", &mut terms.eligible_roles, edit.eligible_roles),
        set("paths", &mut terms.paths, edit.paths),
        set("gates", &mut terms.gates, gates),
        set("plan_first", &mut terms.plan_first, edit.plan_first),
        set("accept_when_green", &mut terms.pre_accepted_by, pre_accepted_by).or(set(
            "accept_when_green",
            &mut terms.needs_acceptance,
            needs_acceptance,
        )
        .filter(|_| !is_adopted)),
    ];
    terms::admit(team, actor, work.owner(), Some(&work.terms), terms)?;
    let moves_paths = terms.paths != work.terms.paths;
    if work.status() == Status::Review && (moves_paths || terms.gates != work.terms.gates) {
        edited.assessment.verdicts.retain(|verdict| !moves_paths || verdict.gate != Gate::OwnedPaths);
        edited.reassess(team);
    }
    let detail = changed.into_iter().flatten().collect::<Vec<&str>>().join(", ");
    Ok((!detail.is_empty()).then(|| change(actor, edited, EventKind::WorkUpdated, detail)))
}

/// Dependencies to add and drop.
#[derive(Clone, Debug, Default)]
pub struct DependencyEdit {
    pub add: Vec<WorkSummary>,
    pub remove: Vec<WorkSummary>,
    /// Every dependency that can be reached from `add`, as (Work, what it depends on).
    pub reachable: Vec<(Handle, Handle)>,
}

/// `None` means that the Work already has those dependencies.
pub fn depend(
    team: &Team,
    actor: &Member,
    work: &Work,
    expected: Option<Version>,
    edit: DependencyEdit,
) -> Result<Option<Change>> {
    check_editable(team, actor, work, expected)?;
    let edited = with_dependencies(work, edit)?;
    if !edited.is_ready() && matches!(work.status(), Status::InProgress | Status::Review) {
        return Err(Code::InvalidTransition.because(
            format!("{} is {}, so it cannot begin to wait for unfinished Work", work.handle, work.status()),
            "Block or rebind it first.",
        ));
    }
    let detail = format!("depends on {}", some_of(edited.dependency_handles(), 20));
    Ok((edited != *work).then(|| change(actor, edited, EventKind::WorkDependenciesChanged, detail)))
}

pub fn with_dependencies(
    work: &Work,
    DependencyEdit { add, remove, reachable }: DependencyEdit,
) -> Result<Work> {
    let kept = work.dependencies.iter().filter(|link| !remove.contains(link)).copied().collect();
    let edited = Work { dependencies: with_added(kept, &add)?, ..work.clone() };
    let mut edges: HashMap<Handle, Vec<Handle>> = HashMap::new();
    for (from, to) in reachable {
        edges.entry(from).or_default().push(to);
    }
    edges.insert(work.handle, edited.dependency_handles());
    match graph::cycle([work.handle], &edges) {
        Some(cycle) => Err(cycle_error(cycle.into_iter(), "depends on")),
        None => Ok(edited),
    }
}

fn check_editable(team: &Team, actor: &Member, work: &Work, expected: Option<Version>) -> Result<()> {
    if work.creator.id != actor.id || work.status() != Status::Open {
        team.require_host(actor, "edit Work that somebody else created, or that is no longer open")?;
    }
    work.check_version(expected)?;
    if work.status().is_final() {
        return Err(Code::InvalidTransition.because(
            format!("cannot edit {}: it is {}", work.handle, work.status()),
            "That is final. Create new Work for what remains.",
        ));
    }
    Ok(())
}

fn change(actor: &Member, mut work: Work, event: EventKind, detail: String) -> Change {
    work.version = work.version.next();
    // An owner that has not started yet reads the new terms when it does.
    let told = work.owner().filter(|owner| owner.id != actor.id && work.status() != Status::Open);
    let notices = told.map(|owner| Notice { to: owner.id, kind: Kind::Updated }).into_iter().collect();
    Change { notices, ..Change::of_record(work, event, detail) }
}
