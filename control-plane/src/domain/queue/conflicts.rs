//! Works that conflict in the same file go back one at a time, so that each is resolved against all those before it,
//! and only once. Meanwhile nothing lands that would make the resolution conflict again.

use harness_proto::ids::Handle;
use serde::{Deserialize, Serialize};

use super::{Act, Board, Entry, Queue, Seconds};
use crate::domain::work::assessment::Wait;

/// How long the others wait for one resolution. Longer spares turns when its owner is busy; shorter keeps an owner who
/// is asleep from holding up a file.
const PATIENCE: Seconds = 30 * 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Resolution {
    pub work: Handle,
    round: i64,
    pub candidate: String,
    files: Vec<String>,
    /// The Works that were about to land in the same files when its turn came.
    after: Vec<Handle>,
    /// Set once it has gone back.
    pub until: Option<Seconds>,
}

impl Resolution {
    fn overlaps(&self, files: &[String]) -> bool {
        self.files.iter().any(|file| files.contains(file))
    }
}

fn conflict(entry: &Entry) -> Option<&Vec<String>> {
    if let Some(Wait::Conflict { files }) = &entry.wait { Some(files) } else { None }
}

impl Queue {
    pub(super) fn resolve_conflicts(&mut self, board: &Board) -> Vec<Act> {
        let count = self.resolutions.len();
        self.resolutions.retain(|it| match (it.until, board.entry(it.work)) {
            (None, entry) => entry.is_some_and(|entry| entry.round == it.round && conflict(entry).is_some()),
            // If it conflicts again it has another turn, which comes first.
            (Some(_), Some(entry)) if conflict(entry).is_some() => false,
            (Some(until), _) => board.now < until && board.under_way.contains(&it.work),
        });
        if self.resolutions.len() < count {
            self.tidy(board);
        }

        let is_in_a_batch = |queue: &Self, work: Handle| {
            queue.batch_of(work).is_some_and(|it| it.lands && !it.lacks_runner(board.taken))
        };
        for (entry, files) in board.entries.iter().filter_map(|entry| Some((entry, conflict(entry)?))) {
            if self.resolutions.iter().any(|it| it.work == entry.handle || it.overlaps(files)) {
                continue;
            }
            let (work, round, candidate) = (entry.handle, entry.round, entry.candidate.commit.clone());
            let mut next =
                Resolution { work, round, candidate, files: files.clone(), after: Vec::new(), until: None };
            next.after =
                board.entries.iter().filter(|it| next.overlaps(&it.files)).map(|it| it.handle).collect();
            self.resolutions.push(next);
        }

        let mut resolutions = std::mem::take(&mut self.resolutions);
        let mut acts: Vec<Act> = Vec::new();
        for resolution in resolutions.iter_mut().filter(|it| it.until.is_none()) {
            resolution.after.retain(|work| is_in_a_batch(self, *work));
            if resolution.after.is_empty() && !board.is_syncing {
                resolution.until = Some(board.now + PATIENCE);
                acts.push(Act::Resolve { work: resolution.work });
            }
        }
        self.resolutions = resolutions;
        acts
    }

    /// The Work that has to land, or be resolved, before this one goes back.
    pub(super) fn resolved_before(&self, entry: &Entry) -> Option<Handle> {
        let files = conflict(entry)?;
        let first = self.resolutions.iter().find(|it| it.overlaps(files))?;
        if first.work == entry.handle { first.after.first().copied() } else { Some(first.work) }
    }
}
