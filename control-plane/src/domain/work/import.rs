//! Importing a plan that the board may have some of already: what is new is added, and what is still open is updated.

use std::collections::{HashMap, HashSet};

use harness_proto::{
    Code, Gate, Result,
    ids::{Handle, RunId, WorkId},
    text::clip,
};

use super::{
    Change, Source, Status, Work, WorkSummary,
    draft::{Draft, Existing, Plan},
    edit::{self, DependencyEdit, Edit},
};
use crate::domain::{
    team::{Member, Team},
    words,
};

words! {
    pub enum Outcome { Created, Updated, Unchanged, Skipped }
}

/// The newest Work that stands for a draft.
#[derive(Clone, Debug)]
pub struct Known {
    pub work: Existing,
    /// Of its source, when that was last read. `None` if it has no source, and is known by its title and context.
    pub digest: Option<Vec<u8>>,
}

impl Known {
    /// Whether it is open, and its item has changed since the last import. Until then, edits on the board stay.
    pub fn is_outdated(&self, draft: &Draft) -> bool {
        self.work.0.status == Status::Open && self.digest.is_some() && !self.has_read(draft)
    }

    fn has_read(&self, draft: &Draft) -> bool {
        self.digest.as_ref() == draft.source.as_ref().map(|source| &source.digest)
    }
}

/// What the board has that bears on a plan.
#[derive(Default)]
pub struct Board {
    /// For each draft.
    pub known: Vec<Option<Known>>,
    /// Those of them that are outdated, in full.
    pub outdated: HashMap<WorkId, Work>,
    /// What the drafts refer to.
    pub existing: Vec<Existing>,
    /// The dependencies among unfinished Work, if any is outdated.
    pub edges: Vec<(Handle, Handle)>,
}

#[derive(Default)]
pub struct Import {
    /// For each draft.
    pub outcomes: Vec<(Outcome, WorkSummary)>,
    /// Each with the Work as it was before, unless that is new.
    pub changes: Vec<(Option<Work>, Change)>,
    /// The Work on the board whose source has now been read anew.
    pub read: Vec<(WorkId, Source)>,
}

/// It does all of it, or none.
pub fn import(
    team: &mut Team,
    actor: &Member,
    meant: Option<RunId>,
    drafts: &[Draft],
    board: Board,
) -> Result<Import> {
    let is_wanted = |known: &Known, draft: &Draft| !(draft.again && known.work.0.status.is_final());
    let known: Vec<Option<Known>> = board
        .known
        .into_iter()
        .zip(drafts)
        .map(|(known, draft)| known.filter(|it| is_wanted(it, draft)))
        .collect();
    let links: Vec<Option<Existing>> = known.iter().map(|known| Some(known.as_ref()?.work)).collect();
    let plan = Plan::new(team, actor, meant, drafts, &links, &board.existing)?;
    check_sources(&plan, drafts)?;
    let created = plan.create()?;
    let last_handle = created.last().map_or(team.last_handle, |change| change.work.handle);
    let mut import =
        Import { changes: created.into_iter().map(|change| (None, change)).collect(), ..Import::default() };

    let planned: HashSet<WorkId> = plan.links.iter().map(|(link, _)| link.id).collect();
    for (index, (draft, known)) in drafts.iter().zip(&known).enumerate() {
        let (link, before) = (plan.links[index].0, import.changes.len());
        if let Some(work) = board.outdated.get(&link.id) {
            import.changes.extend(plan.at(index, update(team, actor, &plan, &planned, draft, work))?);
        }
        let outcome = match known {
            None => Outcome::Created,
            Some(_) if link.status != Status::Open => Outcome::Skipped,
            Some(_) if import.changes.len() > before => Outcome::Updated,
            Some(_) => Outcome::Unchanged,
        };
        let is_read = known.as_ref().is_some_and(|known| known.digest.is_none() || known.is_outdated(draft));
        import.read.extend(draft.source.clone().filter(|_| is_read).map(|source| (link.id, source)));
        import.outcomes.push((outcome, link));
    }
    if !board.outdated.is_empty() {
        let mut edges: HashMap<Handle, Vec<Handle>> = HashMap::new();
        board.edges.into_iter().for_each(|(from, to)| edges.entry(from).or_default().push(to));
        edges.extend(import.changes.iter().map(|(_, it)| (it.work.handle, it.work.dependency_handles())));
        plan.check_acyclic(&edges, "depends on")?;
    }
    team.last_handle = last_handle;
    Ok(import)
}

fn check_sources(plan: &Plan, drafts: &[Draft]) -> Result<()> {
    let mut seen: HashSet<Vec<u8>> = HashSet::new();
    for (index, source) in
        drafts.iter().enumerate().filter_map(|(index, it)| Some((index, it.source.as_ref()?)))
    {
        if !seen.insert(source.key()) {
            let cause = format!("another item is {:?} too", clip(&source.name, 200));
            return plan.at(index, Err(Code::InvalidArgument.because(cause, "Give each a key of its own.")));
        }
    }
    Ok(())
}

/// A gate, or a dependency on Work from elsewhere, is not the plan's to drop. Nor are roles and paths, if it names none.
fn update(
    team: &Team,
    actor: &Member,
    plan: &Plan,
    planned: &HashSet<WorkId>,
    draft: &Draft,
    work: &Work,
) -> Result<Vec<(Option<Work>, Change)>> {
    let (terms, wanted) = (draft.terms.clone(), plan.dependencies(draft)?);
    let added = plan.gates(draft).into_iter().filter(|gate| !work.terms.gates.contains(gate));
    let (checks, gates): (Vec<Gate>, Vec<Gate>) =
        work.terms.gates.iter().cloned().chain(added).partition(|it| matches!(it, Gate::Check(_)));
    let edit = Edit {
        title: Some(terms.title),
        context: Some(terms.context),
        completion_criteria: Some(terms.completion_criteria),
        priority: Some(terms.priority),
        eligible_roles: Some(terms.eligible_roles).filter(|roles| !roles.is_empty()),
        paths: Some(terms.paths).filter(|paths| !paths.is_empty()),
        gates: Some(gates),
        checks: Some(checks),
        ..Edit::default()
    };
    let edited = edit::update(team, actor, work, None, edit)?;
    let after = edited.as_ref().map_or(work, |change| &change.work).clone();
    let remove = work
        .dependencies
        .iter()
        .filter(|it| planned.contains(&it.id) && !wanted.contains(it))
        .copied()
        .collect();
    let add = wanted.into_iter().filter(|link| !work.dependencies.contains(link)).collect();
    let linked =
        edit::depend(team, actor, &after, None, DependencyEdit { add, remove, reachable: Vec::new() })?;
    let steps = [(work.clone(), edited), (after, linked)];
    Ok(steps.into_iter().filter_map(|(before, change)| Some((Some(before), change?))).collect())
}
