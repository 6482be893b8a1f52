//! Creating Work, one at a time or as a plan whose parts refer to each other.

use std::collections::{HashMap, HashSet};

use harness_proto::{
    Code, Error, Gate, Result,
    ids::{Handle, MembershipId, RunId, Version, WorkId},
    limits,
    text::clip,
};

use super::{
    Change, ClaimMode, Holder, Source, State, Status, Submission, Terms, Work, WorkRef, WorkSummary,
    assessment::Assessment, graph, offer, terms,
};
use crate::domain::{
    budget::Usage,
    delivery::Kind,
    event::EventKind,
    team::{Member, Team},
};

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// What other drafts call it; may be empty.
    pub key: String,
    pub terms: Terms,
    pub accept_when_green: bool,
    /// `None` for the Team's default.
    pub plan_first: Option<bool>,
    pub owner: Option<String>,
    /// Keys of drafts, or ids or handles of existing Work.
    pub parent: Option<String>,
    pub depends_on: Vec<String>,
    pub source: Option<Source>,
    /// Make it anew if the Work from that source is final.
    pub again: bool,
}

/// Existing Work that a draft may refer to, and its owner.
pub type Existing = (WorkSummary, Option<MembershipId>);

/// Everything in `drafts` that could name existing Work.
pub fn references(drafts: &[Draft]) -> Vec<WorkRef> {
    let texts = drafts.iter().flat_map(|draft| draft.depends_on.iter().chain(&draft.parent));
    texts.filter_map(|text| text.parse().ok()).collect::<HashSet<WorkRef>>().into_iter().collect()
}

/// Creates all of `drafts`, in order, or none.
pub fn create(
    team: &mut Team,
    actor: &Member,
    meant: Option<RunId>,
    drafts: Vec<Draft>,
    existing: &[Existing],
) -> Result<Vec<Change>> {
    let changes = Plan::new(team, actor, meant, &drafts, &vec![None; drafts.len()], existing)?.create()?;
    team.last_handle = changes.last().map_or(team.last_handle, |change| change.work.handle);
    Ok(changes)
}

pub fn unknown(reference: &str) -> Error {
    Code::NotFound.because(
        format!("there is no Work {:?} to refer to", clip(reference, 80)),
        "Give a handle or id from `harness work list`, or the key of another Work in the same plan.",
    )
}

/// Says which of a plan's Works an error is about.
pub fn locate(error: Error, index: usize, key: &str, plan_size: usize) -> Error {
    match key {
        "" if plan_size == 1 => error,
        "" => error.within(format!("Work number {}", index + 1)),
        key => error.within(format!("Work number {} (key {:?})", index + 1, clip(key, 80))),
    }
}

pub(super) struct Plan<'a> {
    team: &'a Team,
    actor: &'a Member,
    run: RunId,
    drafts: &'a [Draft],
    /// The Work that each draft stands for. The plan's new Work counts as the actor's.
    pub links: Vec<Existing>,
    /// From a key, in lower case, to its place in `links`.
    keys: HashMap<String, usize>,
    existing: HashMap<WorkRef, Existing>,
}

impl<'a> Plan<'a> {
    /// `known` has, for each draft, the Work that is on the board for it already.
    pub fn new(
        team: &'a Team,
        actor: &'a Member,
        meant: Option<RunId>,
        drafts: &'a [Draft],
        known: &[Option<Existing>],
        existing: &[Existing],
    ) -> Result<Self> {
        let run = team.require_open(meant)?;
        let mut keys = HashMap::new();
        for (index, draft) in drafts.iter().enumerate().filter(|(_, draft)| !draft.key.is_empty()) {
            if let Some(first) = keys.insert(draft.key.to_lowercase(), index) {
                let cause = format!("Work number {} has the same key", first + 1);
                let error = Code::InvalidArgument.because(cause, "Give each Work a key of its own.");
                return Err(locate(error, index, &draft.key, drafts.len()));
            }
        }
        let mut last = team.last_handle;
        let mut next = || {
            last = last.next();
            (WorkSummary::new(last), Some(actor.id))
        };
        let links = known.iter().map(|known| known.unwrap_or_else(&mut next)).collect();
        let by_ref =
            |found: &Existing| [(WorkRef::Id(found.0.id), *found), (WorkRef::Handle(found.0.handle), *found)];
        Ok(Self {
            team,
            actor,
            run,
            drafts,
            links,
            keys,
            existing: existing.iter().flat_map(by_ref).collect(),
        })
    }

    pub fn is_new(&self, index: usize) -> bool {
        self.links[index].0.handle > self.team.last_handle
    }

    /// The Work that is not on the board yet.
    pub fn create(&self) -> Result<Vec<Change>> {
        let new = self.drafts.iter().enumerate().filter(|(index, _)| self.is_new(*index));
        let build = |(index, draft): (usize, &Draft)| self.at(index, self.build(index, draft));
        let changes: Vec<Change> = new.map(build).collect::<Result<_>>()?;
        let edges = |targets: fn(&Work) -> Vec<Handle>| {
            changes.iter().map(|it| (it.work.handle, targets(&it.work))).collect()
        };
        self.check_acyclic(&edges(Work::dependency_handles), "depends on")?;
        self.check_acyclic(&edges(|work| work.parent.into_iter().collect()), "is part of")?;
        Ok(changes)
    }

    /// Has an error say which draft it is about.
    pub fn at<T>(&self, index: usize, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| locate(error, index, &self.drafts[index].key, self.drafts.len()))
    }

    pub fn check_acyclic(&self, edges: &HashMap<Handle, Vec<Handle>>, relation: &str) -> Result<()> {
        let handles = || self.links.iter().map(|(link, _)| link.handle);
        let Some(cycle) = graph::cycle(handles(), edges) else { return Ok(()) };
        let keys: HashMap<Handle, &str> =
            handles().zip(self.drafts.iter().map(|draft| &*draft.key)).collect();
        let name = |handle: &Handle| {
            keys.get(handle).filter(|key| !key.is_empty()).map_or(handle.to_string(), ToString::to_string)
        };
        Err(cycle_error(cycle.iter().map(name), relation))
    }

    pub fn dependencies(&self, draft: &Draft) -> Result<Vec<WorkSummary>> {
        draft.depends_on.iter().map(|text| Ok(self.resolve(text)?.0)).collect()
    }

    /// A draft's own, and the run's checks.
    pub fn gates(&self, draft: &Draft) -> Vec<Gate> {
        let run_checks = self.team.run_checks.iter().filter(|check| !draft.terms.gates.contains(check));
        draft.terms.gates.iter().chain(run_checks).cloned().collect()
    }

    /// A key in the plan wins over a handle.
    fn resolve(&self, text: &str) -> Result<Existing> {
        if let Some(&index) = self.keys.get(&text.to_lowercase()) {
            return Ok(self.links[index]);
        }
        let found = text.parse().ok().and_then(|reference: WorkRef| self.existing.get(&reference));
        found.copied().ok_or_else(|| unknown(text))
    }

    fn build(&self, index: usize, draft: &Draft) -> Result<Change> {
        let (team, actor) = (self.team, self.actor);
        let owner = draft.owner.as_deref().map(|name| team.named(name)).transpose()?;
        owner.map_or(Ok(()), Member::check_present)?;
        if owner.is_some_and(|owner| owner.id != actor.id) {
            team.require_host(actor, "give Work to another member")?;
        }
        let parent = draft.parent.as_deref().map(|text| self.resolve(text)).transpose()?;
        if parent.is_some_and(|(_, owner)| owner != Some(actor.id)) {
            team.require_host(actor, "add a child to Work that is not their own")?;
        }
        let (holder, mut terms) =
            (owner.map(Holder::from), Terms { gates: self.gates(draft), ..draft.terms.clone() });
        terms.pre_accepted_by = draft.accept_when_green.then_some(actor.id);
        let is_hosts = owner.is_some_and(|owner| owner.id == team.host);
        terms.plan_first = draft.plan_first.unwrap_or(team.host_is_agent() && !is_hosts);
        if !team.governed_by(actor) {
            terms.needs_acceptance = true;
            if actor.session().is_some() && owner.is_none() && parent.is_none() {
                terms.claim_mode = ClaimMode::Proposal;
            }
        }
        terms::admit(team, actor, holder.as_ref(), None, &mut terms)?;
        let mut change = created(self.links[index].0, self.run, terms, actor.into());
        let work = &mut change.work;
        (work.state, work.parent) = (State::Open(holder), parent.map(|(link, _)| link.handle));
        work.dependencies = with_added(Vec::new(), &self.dependencies(draft)?)?;
        work.source.clone_from(&draft.source);
        change.notices.extend(owner.and_then(|owner| offer(owner, actor.into(), work, Kind::Assigned)));
        Ok(change)
    }
}

/// Unowned Work that Harness itself puts on the board.
pub fn create_unowned(team: &mut Team, terms: Terms) -> Result<Change> {
    team.require_open(None)?;
    add(team, terms, Holder::harness())
}

/// Unowned Work in the latest run. If that has ended, the next takes it up.
pub(super) fn add(team: &mut Team, terms: Terms, creator: Holder) -> Result<Change> {
    let run = team.latest_run.map_or_else(|| team.require_open(None), Ok)?;
    team.last_handle = team.last_handle.next();
    Ok(created(WorkSummary::new(team.last_handle), run, terms, creator))
}

/// Open copies of another Team's Work, with the dependencies and parents that they have among themselves. Each
/// member's Work goes to its namesake.
pub fn copy(team: &mut Team, actor: &Member, sources: &[Work]) -> Result<Vec<Change>> {
    let run = team.require_open(None)?;
    let mut links: HashMap<WorkId, WorkSummary> = HashMap::new();
    let mut handles: HashMap<Handle, Handle> = HashMap::new();
    for source in sources {
        team.last_handle = team.last_handle.next();
        links.insert(source.id, WorkSummary::new(team.last_handle));
        handles.insert(source.handle, team.last_handle);
    }
    let copy = |source: &Work| {
        let owner = source.owner().and_then(|owner| team.named(&owner.name).ok());
        let terms =
            Terms { pre_accepted_by: source.terms.pre_accepted_by.map(|_| actor.id), ..source.terms.clone() };
        let mut change = created(links[&source.id], run, terms, actor.into());
        let work = &mut change.work;
        (work.state, work.original) = (State::Open(owner.map(Holder::from)), Some(source.id));
        work.source.clone_from(&source.source);
        work.reverts.clone_from(&source.reverts);
        work.request = source.request.filter(|_| !source.status().is_final());
        work.parent = source.parent.and_then(|parent| handles.get(&parent).copied());
        work.dependencies =
            source.dependencies.iter().filter_map(|link| links.get(&link.id).copied()).collect();
        work.dependencies.sort_by_key(|link| link.handle);
        let (handle, status, reason) = (source.handle, source.status(), &source.reason);
        work.reason = format!("It was {handle} ({status}) in the Team that this one has succeeded. {reason}");
        change.notices.extend(owner.and_then(|owner| offer(owner, actor.into(), work, Kind::Assigned)));
        change
    };
    Ok(sources.iter().map(copy).collect())
}

fn created(WorkSummary { id, handle, .. }: WorkSummary, run: RunId, terms: Terms, creator: Holder) -> Change {
    let title = terms.title.clone();
    let work = Work {
        trace: None,
        id,
        handle,
        run,
        version: Version(1),
        state: State::Open(None),
        binding: None,
        reason: String::new(),
        submission: Submission::default(),
        assessment: Assessment::default(),
        terms,
        parent: None,
        dependencies: Vec::new(),
        creator,
        request: None,
        original: None,
        source: None,
        helper_node: None,
        usage: Usage::default(),
        reverts: Vec::new(),
        reverted_by: None,
    };
    Change::of_record(work, EventKind::WorkCreated, title)
}

/// The dependencies with `added` among them, once each and in order of handle.
pub(super) fn with_added(
    mut dependencies: Vec<WorkSummary>,
    added: &[WorkSummary],
) -> Result<Vec<WorkSummary>> {
    if let Some(cancelled) = added.iter().find(|link| link.status == Status::Cancelled) {
        return Err(Code::InvalidArgument.because(
            format!("{} is cancelled, so Work that depends on it would never be ready", cancelled.handle),
            "Leave that dependency out.",
        ));
    }
    dependencies.extend(added);
    dependencies.sort_by_key(|link| link.handle);
    dependencies.dedup();
    limits::at_most("the Work", dependencies.len(), limits::DEPENDENCIES, "dependencies")?;
    Ok(dependencies)
}

pub(super) fn cycle_error<T: ToString>(cycle: impl Iterator<Item = T>, relation: &str) -> Error {
    let steps: Vec<String> = cycle.map(|step| step.to_string()).collect();
    Code::DependencyCycle.because(
        format!("this makes a cycle: {}", steps.join(&format!(" {relation} "))),
        "Drop one of those links.",
    )
}
