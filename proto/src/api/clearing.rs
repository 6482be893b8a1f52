//! Adding up what has been freed.

use crate::{limits::LIST_ENTRIES, v1::ClearWorksResponse};

impl ClearWorksResponse {
    pub fn absorb(&mut self, more: Self) {
        (self.branches, self.refs) = (self.branches + more.branches, self.refs + more.refs);
        (self.worktrees, self.bytes) = (self.worktrees + more.worktrees, self.bytes + more.bytes);
        self.only_copies_count += more.only_copies_count;
        self.only_copies.extend(more.only_copies);
        self.only_copies.truncate(LIST_ENTRIES);
        self.notes.extend(more.notes);
    }

    /// Notes a ref or a folder that was left, because it is the only copy of something.
    pub fn keep(&mut self, name: String) {
        self.absorb(Self { only_copies: vec![name], only_copies_count: 1, ..Self::default() });
    }
}
