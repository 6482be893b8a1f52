//! The counters by which a Team notices that it is going round in circles, or not moving at all.
//!
//! They belong to the Team and not to a run, so that an agent cannot escape them by opening another.

use super::{alert, event::EventKind, words, work::Status};

words! {
    /// How far up something has been reported.
    #[derive(Default)]
    pub enum Told {
        #[default]
        Nobody,
        Host,
        Owners,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopCounters {
    /// Turns caused by agents' mail since the last Work change.
    pub mail_turns: i64,
    /// The owners have heard that mail is muted.
    pub loop_reported: bool,
    /// Turns since Work was last done or a person last acted.
    pub fruitless_turns: i64,
    pub stall_told: Told,
    /// Who has heard that the board is finished.
    pub finish_told: Told,
}

impl LoopCounters {
    /// Only Work that is done shows that the turns were of use. Accepted Work may yet fail to land.
    pub fn note_outcome(&mut self, status: Status) {
        if status == Status::Done {
            self.fruitless_turns = 0;
        }
    }

    /// Takes an event into account, and returns the alerts that no longer hold.
    pub fn note(&mut self, event: EventKind, by_person: bool) -> Vec<alert::Kind> {
        let before = *self;
        if event.changes_work()
            || matches!(event, EventKind::RunCreated | EventKind::RunResumed | EventKind::HostChanged)
        {
            *self = Self { fruitless_turns: self.fruitless_turns, ..Self::default() };
        }
        if by_person {
            (self.stall_told, self.finish_told) = (Told::Nobody, self.finish_told.min(Told::Host));
            self.fruitless_turns = 0;
        }
        let lapsed = [
            (alert::Kind::MailLoop, before.loop_reported && !self.loop_reported),
            (alert::Kind::Stall, self.stall_told < before.stall_told),
            (alert::Kind::BoardFinished, self.finish_told < before.finish_told),
        ];
        lapsed.into_iter().filter_map(|(kind, lapsed)| lapsed.then_some(kind)).collect()
    }
}
