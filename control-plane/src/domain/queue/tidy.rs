//! Forgets what the board has overtaken: Work that has left, and batches whose results would be of no use.

use super::{Aside, Batch, Board, Link, Queue};

impl Queue {
    pub(super) fn tidy(&mut self, board: &Board) {
        for batch in &mut self.batches {
            let gone = batch.links.iter().position(|link| !belongs(board, batch, link));
            gone.inspect(|length| batch.truncate(*length));
            // A gate may have been waived.
            for probe in &mut batch.probes {
                let entries = || batch.links.iter().filter_map(|link| board.entry(link.work));
                probe.checks.retain(|check| entries().any(|entry| entry.duty(&check.gate).is_some()));
            }
        }
        self.batches.retain(|batch| !batch.links.is_empty() && !is_overtaken(board, batch));

        self.notes.retain(|work, note| board.entry(*work).is_some_and(|entry| entry.round == note.round));
        for note in self.notes.values_mut() {
            // It may have failed only with Work that will not land after all.
            let will_land = |work: &_| board.entry(*work).is_some_and(|it| it.lands && it.wait.is_none());
            note.suspect.take_if(|suspect| !suspect.after.iter().all(will_land));
            note.aside.take_if(|aside| match *aside {
                Aside::Batch(id) => self.batches.iter().all(|batch| batch.id != id),
                Aside::Resolution(first) => self.resolutions.iter().all(|it| it.work != first),
            });
        }
        self.red.take_if(|red| red.head.as_deref() != board.head);
        self.repair.take_if(|(work, _)| !board.under_way.contains(work));
    }
}

fn belongs(board: &Board, batch: &Batch, link: &Link) -> bool {
    board.entry(link.work).is_some_and(|entry| {
        let is_due = if batch.lands { entry.lands } else { !entry.is_checked() };
        is_due && entry.round == link.round && entry.wait.is_none() && entry.class == batch.class
    })
}

/// Once the head has moved on, a batch cannot land. It is kept only while it may show which Work is sound.
fn is_overtaken(board: &Board, batch: &Batch) -> bool {
    let is_known = || batch.works().all(|work| board.entry(work).is_some_and(|entry| entry.is_checked()));
    let is_sought = batch.failure.is_some() || batch.clash.is_some() || batch.is_doubtful;
    !board.is_under(batch) && (!batch.is_built() || (batch.lands && !is_sought && is_known()))
}
