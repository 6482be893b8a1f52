//! Keeps the daemon's uses of repositories and worktrees out of each other's way.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Worktree;
use crate::{branches::Branches, journal::Journal, machine::Activity, runner::CommandRunner, uplink::Uplink};

/// All of a Node's, and what they are made with.
pub struct Workspaces {
    pub runner: Arc<CommandRunner>,
    pub branches: Arc<Branches>,
    pub activity: Activity,
    /// Where files have been saved is put on record at once, so that no later failure can keep that back.
    pub(super) journal: Arc<Journal>,
    pub(super) uplink: Arc<Uplink>,
    /// git does not expect a repository's worktrees to be added or switched at the same time.
    paths: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
    turns: Mutex<HashMap<Worktree, Occupant>>,
}

#[derive(Clone, Default)]
struct Occupant {
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// A turn's hold on its worktree. Whoever needs the branch waits until this is dropped.
pub struct Occupancy {
    /// The branch has passed to another member, so the turn must stop.
    pub evicted: CancellationToken,
    _gone: DropGuard,
}

impl Workspaces {
    pub fn new(runner: Arc<CommandRunner>, journal: Arc<Journal>, uplink: Arc<Uplink>) -> Self {
        let (branches, activity, paths, turns) = Default::default();
        Self { runner, branches, activity, journal, uplink, paths, turns }
    }

    /// Waits until nobody else is using `path`: a repository, or anything else that is named by one.
    pub async fn lock(&self, path: &Path) -> OwnedMutexGuard<()> {
        let turn = {
            let mut paths = self.paths.lock();
            paths.retain(|_, turn| Arc::strong_count(turn) > 1);
            paths.entry(path.to_owned()).or_default().clone()
        };
        turn.lock_owned().await
    }

    pub(super) fn occupy(&self, worktree: &Worktree) -> Occupancy {
        let occupant = Occupant::default();
        self.turns.lock().insert(worktree.clone(), occupant.clone());
        Occupancy { evicted: occupant.evicted, _gone: occupant.gone.drop_guard() }
    }

    /// Does something brief to a worktree, unless somebody is in it. Nobody can enter meanwhile.
    pub(super) fn if_vacant<T>(&self, worktree: &Worktree, act: impl FnOnce() -> T) -> Option<T> {
        let turns = self.turns.lock();
        turns.get(worktree).is_none_or(|occupant| occupant.gone.is_cancelled()).then(act)
    }

    pub(super) async fn evict(&self, worktree: &Worktree) {
        let occupant = self.turns.lock().remove(worktree);
        if let Some(occupant) = occupant {
            occupant.evicted.cancel();
            occupant.gone.cancelled().await;
        }
    }
}
