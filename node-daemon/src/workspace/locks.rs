//! Keeps the daemon's uses of repositories and worktrees out of each other's way.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Worktree;
use crate::lock;

#[derive(Default)]
pub struct Workspaces {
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
    /// Waits until nobody else is using `path`: a repository, or anything else that is named by one.
    pub async fn lock(&self, path: &Path) -> OwnedMutexGuard<()> {
        let turn = {
            let mut paths = lock(&self.paths);
            paths.retain(|_, turn| Arc::strong_count(turn) > 1);
            paths.entry(path.to_owned()).or_default().clone()
        };
        turn.lock_owned().await
    }

    pub(super) fn occupy(&self, worktree: &Worktree) -> Occupancy {
        let occupant = Occupant::default();
        lock(&self.turns).insert(worktree.clone(), occupant.clone());
        Occupancy { evicted: occupant.evicted, _gone: occupant.gone.drop_guard() }
    }

    pub(super) async fn evict(&self, worktree: &Worktree) {
        let occupant = lock(&self.turns).remove(worktree);
        if let Some(occupant) = occupant {
            occupant.evicted.cancel();
            occupant.gone.cancelled().await;
        }
    }
}
