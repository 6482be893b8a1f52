//! The settings of the turn rules. Lower brings trouble to light sooner, and gives up sooner on members that were
//! only slow.

use std::time::Duration;

use super::message::Urgency;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Turns given to carry on with Work that shows no progress.
    pub continuations: i64,
    /// Turns given after one that failed.
    pub retries: i64,
    /// Times that Harness returns a submission to its owner, before it leaves one for the Host.
    pub returns: i64,
    /// Turns caused by agents' mail with no Work change, after which such mail wakes nobody.
    pub mail_turns: i64,
    /// Turns with no Work done and no person acting, after which the run pauses.
    pub fruitless_turns: i64,
    /// The wait for an idle recipient to acknowledge: before the reminder, and again before the alert.
    pub reminder: Duration,
    /// The wait for a run to move: before the Host is alerted, and again before the owners are.
    pub stall: Duration,
    /// The wait for a sign of life from a provider, before its turn is flagged.
    pub turn_stall: Duration,
    /// The first wait after a rate or quota limit whose end is not known. It doubles five times.
    pub park: Duration,
    /// How long a runner keeps a job without a word. Shorter hands a dead runner's job on sooner, and loses a live
    /// one's to a shorter outage.
    pub lease: Duration,
    /// Leases on one job that may expire, before the Host is alerted instead.
    pub expiries: i64,
    /// How long a helper's Node may be offline before its Work is taken back. Shorter hands that on sooner, and has more
    /// Work done twice.
    pub absence: Duration,
}

impl Bounds {
    pub const DEFAULT: Self = Self {
        continuations: 1,
        retries: 5,
        returns: 3,
        mail_turns: 20,
        fruitless_turns: 100,
        reminder: Duration::from_mins(10),
        stall: Duration::from_mins(10),
        turn_stall: Duration::from_mins(15),
        park: Duration::from_mins(1),
        lease: Duration::from_mins(1),
        expiries: 3,
        absence: Duration::from_mins(5),
    };

    pub fn reminder_for(self, urgency: Urgency) -> Duration {
        match urgency {
            Urgency::Low => self.reminder * 3,
            Urgency::Normal => self.reminder,
            Urgency::High => self.reminder / 5,
        }
    }

    /// Nothing that an event sets going can be due sooner than this.
    pub fn shortest_wait(self, has_helpers: bool) -> Duration {
        let for_helpers = if has_helpers { self.helper_interval() } else { Duration::MAX };
        self.stall.min(self.reminder_for(Urgency::High)).min(for_helpers)
    }

    /// A Node that goes offline leaves no event, so helpers are looked at this often.
    pub fn helper_interval(self) -> Duration {
        self.absence / 5
    }
}
